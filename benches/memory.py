"""Peak memory beyond the input, as the operating system sees it, so that Rust's share counts."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import ppa_rs as ppa

MEGABYTE = 1e6 if sys.platform == "darwin" else 1e6 / 1024  # In the units of ru_maxrss.


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MEGABYTE


def feed_stream(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    stream = ppa.Covariance(x.shape[1], y.shape[1])
    for start in range(0, len(x), 4096):
        stream.update(x[start : start + 4096], y[start : start + 4096])
    return stream.matrix


def growth(job: str, n: int, p: int, q: int) -> float:
    # The input is made with no temporary array, whose peak would hide the job's.
    rng = np.random.default_rng(0)
    dtype = np.float32 if job == "float32" else np.float64
    x, y = (rng.random((d, n)).T if job == "Fortran" else rng.random((n, d), dtype) for d in (p, q))
    run = {
        "lagged": lambda: ppa.fit_lagged(x, lag=10),
        "lags": lambda: ppa.fit(x, y, x_lags=range(8), y_lags=range(32)),
        "var": lambda: ppa.ARProcess.fit(x, order=8),
        "transfer": lambda: ppa.transfer_entropy(x, order=8).p_values,
        "stream": partial(feed_stream, x, y),
        "shared map": lambda: ppa.fit_views(np.hsplit(x, p // q), k=3, shared_map=True),
        "test": lambda: ppa.significance(x, y),
        "bootstrap": lambda: ppa.bootstrap(x, y),
        "wide": lambda: ppa.fit(x, y, k=10, shrinkage=0.5),
    }.get(job, lambda: ppa.fit(x, y))
    before = peak()
    run()
    return peak() - before


def megabytes(job: str, n: int, p: int, q: int) -> float:
    """Runs the job in a new process. A fork server's children inherit no earlier peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(growth, job, n, p, q).result()
