"""The programs that `test_host.py` runs, each in a process of its own."""

import os
import pickle
import resource
import signal
import sys
import threading
import time
import traceback

import numpy as np
from numpy.random import default_rng  # Now, since loading it under a memory cap would fail.

import ppa_rs as ppa


def rows(*shape):
    """Overlapping windows on a short series, so that even a huge table takes no time to make."""
    steps = (7919, 1009, 1)[-len(shape) :]
    series = default_rng(shape).normal(size=np.dot(shape, steps))
    return np.lib.stride_tricks.as_strided(series, shape, np.multiply(steps, 8))


def tall(n, p):
    """x and y, likewise."""
    series = default_rng(0).normal(size=(2, n + p))
    return np.lib.stride_tricks.sliding_window_view(series, p, axis=1)[:, :n]


def sparse(n, p):
    import scipy.sparse

    return scipy.sparse.csr_array(np.maximum(rows(n // 8, p) - 1.6, 0))[np.arange(n) % (n // 8)]


def covariance(d):
    matrix = np.add.outer(*2 * [np.arange(d) / d]) ** 0.5 * (0.1 / d)
    np.fill_diagonal(matrix, 1 + np.arange(d) / d)
    return matrix


def transition(d, radius=0.99):
    return np.roll(np.eye(d), 1, axis=0) * radius + rows(d, d) * (1e-3 / d)


def refuse(function, *arguments):
    try:
        function(*arguments)
    except ValueError:
        return 0.0
    raise AssertionError("it was not refused")


def fed(stream, *sides):
    stream.update(*sides)
    return stream.mutual_information


def work(kind, s):
    """A call with its input ready. It takes some milliseconds at s = 1, and seconds at 10."""
    d, n = 192 * s, 4000 * s * s
    many = (n, 12 * s)
    wide = lambda: (rows(d, 10 * d), rows(d, 11 * d))  # noqa: E731
    repeated = lambda: np.broadcast_to(covariance(8 * s), (n // 4, 8 * s, 8 * s))  # noqa: E731
    fit = lambda *sides, **options: ppa.fit(*sides, **options).correlations  # noqa: E731
    calls = {
        "fit": lambda: (fit, *tall(*many)),
        "fit of many columns": lambda: (fit, *tall(3 * d, d)),
        "fit of many rows and columns": lambda: (fit, *tall(20 * d * s, 384)),
        "fit with confounds": lambda: (lambda x, y: fit(x, y, confounds=x[:, 0]), *tall(3 * d, d)),
        "fit with gaps": lambda: (
            lambda x, y: fit(x, y, missing="impute"),
            *(np.where(side > 1.5, np.nan, side) for side in tall(3 * d, d // 3)),
        ),
        "fit of sparse rows": lambda: (fit, sparse(4000 * s, d), sparse(4000 * s, d + 1)),
        "wide fit": lambda: (lambda x, y: fit(x, y, shrinkage=0.5), *wide()),
        "wide fit with pca": lambda: (lambda x, y: fit(x, y, pca=5), *wide()),
        "lagged fit": lambda: (lambda z: ppa.fit_lagged(z, lag=200 * s).x_map, tall(*many)[0]),
        "covariance": lambda: (lambda m: ppa.from_covariance(m, split=d).x_map, covariance(2 * d)),
        "components": lambda: (lambda m: ppa.principal_components(m).variances, covariance(2 * d)),
        "frontiers": lambda: (lambda m: ppa.frontiers(m)["pca"], covariance(2 * d)),
        "stack of covariances": lambda: (
            lambda stack: ppa.mutual_information(stack, split=4 * s),
            repeated(),
        ),
        "stack of large covariances": lambda: (
            lambda stack: ppa.mutual_information(stack, split=d, k=d // 2),
            np.broadcast_to(covariance(2 * d), (2, 2 * d, 2 * d)),
        ),
        "stack of rows": lambda: (
            lambda x, y: ppa.mutual_information(x, y, stack=True),
            *(np.broadcast_to(side, (4, *many)) for side in tall(*many)),
        ),
        "stream": lambda: (lambda *sides: fed(ppa.Covariance(*2 * many[1:]), *sides), *tall(*many)),
        "window": lambda: (
            lambda *sides: fed(ppa.Covariance(d, d, window=5 * d), *sides),
            *tall(6 * d, d),
        ),
        "rolling": lambda: (
            lambda x, y: ppa.rolling_information(x, y, window=100 * s),
            *tall(n, 4 * s),
        ),
        "lyapunov": lambda: (ppa.lyapunov, transition(d), np.eye(d)),
        "unstable lyapunov": lambda: (refuse, ppa.lyapunov, transition(d, 1.5), np.eye(d)),
        "lags": lambda: (
            lambda x, y: fit(x, y, x_lags=range(8 * s), y_lags=range(16)),
            *tall(n // 2, 4 * s),
        ),
        "transfer": lambda: (
            lambda z: ppa.transfer_entropy(z, order=s + 2).p_values,
            rows(4000 * s, 12 * s),
        ),
        "oscillators": lambda: (lambda: ppa.oscillators(d // 2).covariance,),
        "simulate": lambda: (lambda p: p.simulate(n // 2, seed=0), ppa.oscillators(4 + 12 * s)),
        "significance": lambda: (
            lambda x, y: ppa.significance(x, y, resamples=20 * s * s, seed=0).p_values,
            *tall(2000 * s, 12 * s),
        ),
        "bootstrap": lambda: (
            lambda x, y: ppa.bootstrap(x, y, resamples=20 * s, seed=0).correlations,
            *tall(2000 * s, 12 * s),
        ),
        "cross-validation": lambda: (
            lambda x, y: ppa.cross_validate(x, y).correlations,
            *tall(3 * d, d // 3),
        ),
        "views": lambda: (
            lambda *views: ppa.fit_views(views).correlations,
            *rows(3, 2 * d, d // 2),
        ),
        "shared map": lambda: (
            lambda views: ppa.fit_views(views, shared_map=True).correlations,
            rows(8 * s, 100 * s * s, 12 * s),
        ),
        "pairwise": lambda: (lambda views: ppa.pairwise(views).cka, rows(4, 2 * d, d // 3)),
        "sparse pairs": lambda: (
            lambda x, y: ppa.fit_sparse(x, y, keep=3 * s * s, k=s).correlations,
            *(rows(60, d * s), rows(60, d * s + 1)),
        ),
        "nonlinear pairs": lambda: (
            lambda x, y: ppa.fit_nonlinear(x, y, features=60 * s, k=2).correlations,
            *rows(2, 1500 * s, 3),
        ),
        "bound": lambda: (
            lambda x, y: ppa.information_bound(x, x * y).bits,
            *rows(2, 300 * s * s, 2),
        ),
        "gaussianize": lambda: (ppa.gaussianize, tall(10 * n, 2)[0]),
    }
    function, *arguments = calls[kind]()
    return lambda: function(*arguments)


def in_a_child(job, *arguments):
    """Prints what `job` returns in a forked copy of this process, or how that copy died."""
    if child := os.fork():
        if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            print(f"died with {code}")
        return
    signal.alarm(200)
    try:
        print(job(*arguments))
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def each(check):
    """A program that checks several kinds of work, and prints the name of each that passes."""

    def program(*kinds):
        for kind in kinds:
            check(work(kind, 1))
            print(kind)

    return program


@each
def fork(job):
    before = job()
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
    else:
        signal.alarm(200)
        os._exit(not np.allclose(job(), before))


@each
def one_thread(job):
    ppa.set_threads(1)
    job()
    assert len(os.listdir("/proc/self/task")) == 1


@each
def release(job):
    """No thread is ever made to yield here, so the other runs only if the call lets go."""
    sys.setswitchinterval(1e3)
    started, seen = threading.Event(), []
    other = threading.Thread(target=lambda: seen.append(started.wait()))
    other.start()
    started.set()
    assert any(job() is None or seen for _ in range(1000))


@each
def exit_during(job):
    done = threading.Event()

    def repeat():
        while True:
            job()
            done.set()

    threading.Thread(target=repeat, daemon=True).start()
    done.wait()


@each
def reenter(job):
    before, inner = job(), []
    signal.signal(signal.SIGPROF, lambda *_: inner.append(job()))
    for _ in range(3):
        signal.setitimer(signal.ITIMER_PROF, 0.002)
        count = len(inner)
        while len(inner) == count:
            assert np.allclose(job(), before)
    assert np.allclose(inner, before)


def interrupt(kind):
    """Prints the delay in the processor's time, which a busy machine does not lengthen."""
    job = work(kind, 10)
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    sent = time.process_time() + 0.2
    signal.setitimer(signal.ITIMER_PROF, 0.2)
    try:
        while True:
            job()
    except KeyboardInterrupt:
        print(time.process_time() - sent)
    assert ppa.fit(*tall(4000, 30)).rank == (30, 30)


def leave_spare(megabytes):
    with open("/proc/self/statm") as sizes:
        cap = int(sizes.read().split()[0]) * resource.getpagesize() + (int(megabytes) << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


def capped(job, megabytes):
    leave_spare(megabytes)
    try:
        job()
    except MemoryError:
        return "MemoryError"
    return "result"


def memory(kind, *spare_megabytes):
    job = work(kind, 1)
    for megabytes in spare_megabytes:
        in_a_child(capped, job, megabytes)


def cramped():
    rows = tall(200, 30)
    leave_spare(50)
    print(*ppa.fit(*rows).rank)


def crowded():
    """Streams that were made while there was room, and are used after it has gone."""
    broad, long = ppa.Covariance(800, 800), ppa.Covariance(4, 4, window=2 * 10**6)
    broad.update(*tall(3, 800))
    long.update(*tall(10**6, 4))
    rows, more = tall(2000, 800), tall(2 * 10**6, 4)
    uses = [lambda: broad.update(*rows), lambda: broad.matrix, lambda: broad.pairs(shrinkage=0.5)]
    for use in [*uses, lambda: long.update(*more), lambda: pickle.dumps(long)]:
        in_a_child(capped, use, 1)


def oversized():
    """Each input is one number repeated, so only a call that copied it would use memory."""
    ones = lambda *shape: np.broadcast_to(1.0, shape)  # noqa: E731
    long, broad, square = ones(10**11, 2), ones(300_000, 100_000), ones(30_000, 30_000)
    small, pairs = tall(50, 2), ppa.fit(*tall(50, 2))
    calls = {
        "fit": lambda: ppa.fit(broad, broad),
        "wide fit": lambda: ppa.fit(*2 * [ones(100, 10**10)], shrinkage=0.5),
        "wide fit with missing rows": lambda: ppa.fit(*2 * [ones(9, 10**10)], missing="drop"),
        "chosen shrinkage": lambda: ppa.fit(broad, broad, shrinkage="auto"),
        "stack of rows": lambda: ppa.fit(*2 * [ones(10**10, 9, 2)], stack=True),
        "stack of broad rows": lambda: ppa.mutual_information(*2 * [broad[None]], stack=True),
        "lagged fit": lambda: ppa.fit_lagged(broad, lag=1),
        "covariance": lambda: ppa.from_covariance(square, split=5),
        "stack of covariances": lambda: ppa.from_covariance(ones(10**11, 2, 2), split=1),
        "components": lambda: ppa.principal_components(square),
        "signal and noise": lambda: ppa.signal_noise(square, split=5),
        "frontiers": lambda: ppa.frontiers(square),
        "retained": lambda: ppa.retained_information(np.eye(4), long, long),
        "encode": lambda: pairs.encode_x(long),
        "encode complete rows": lambda: pairs.encode_x(long, missing="drop"),
        "stream": lambda: ppa.Covariance(100_000, 100_000),
        "window": lambda: ppa.Covariance(2, 2, window=10**12),
        "lag": lambda: ppa.LaggedCovariance(2, lag=10**12),
        "rolling": lambda: ppa.rolling_information(long, long, window=10),
        "rolling covariance": lambda: ppa.rolling_covariance(broad, broad, window=10),
        "lyapunov": lambda: ppa.lyapunov(square, square),
        "continuous": lambda: ppa.ARProcess.from_continuous(square, square, step=1),
        "oscillators": lambda: ppa.oscillators(10_000),
        "order": lambda: ppa.ARProcess.fit(long, order=10**5),
        "transfer": lambda: ppa.transfer_entropy(broad, order=2),
        "nonlinear pairs": lambda: ppa.fit_nonlinear(long, long),
        "bound": lambda: ppa.information_bound(long, long),
        "views": lambda: ppa.fit_views([broad] * 3),
        "pairwise": lambda: ppa.pairwise([broad] * 3),
        "sparse pairs": lambda: ppa.fit_sparse(broad, broad, keep=3),
        "forecast": lambda: ppa.oscillators().forecast(np.ones(20), 10**12),
        "steps": lambda: ppa.oscillators().simulate(10**12),
        "paths": lambda: ppa.oscillators().simulate(2, paths=10**12),
        "permutations": lambda: ppa.significance(*small, method="permutation", resamples=10**12),
        "significance": lambda: ppa.significance(long, long, method="permutation"),
        "bootstrap": lambda: ppa.bootstrap(broad, broad),
        "cross-validation": lambda: ppa.cross_validate(long, long),
        "gaussianize": lambda: ppa.gaussianize(ones(10**8)),
    }

    def attempt(call):
        leave_spare(1000)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        try:
            call()
        except (ValueError, MemoryError):
            return "refused"
        return "accepted"

    for name, call in calls.items():
        print(name, end=": ", flush=True)
        in_a_child(attempt, call)


def full_disk(path):
    stream = ppa.Covariance(40, 40)
    stream.update(*tall(500, 40))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    for saveable in (stream, stream.pairs()):
        try:
            saveable.save(path)
        except OSError as error:
            print(error)


if __name__ == "__main__":
    ppa.set_threads(2)
    sys.stdout.reconfigure(line_buffering=True)
    globals()[sys.argv[1]](*sys.argv[2:])
