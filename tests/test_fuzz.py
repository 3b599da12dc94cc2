"""Every public function on awkward arguments: a right result or a clear refusal, and nothing else.

`make fuzz` runs many more cases. A failure shows the seed of its `Awkward`.
"""

import contextlib
import io
import json
import pickle
import re
import tempfile
import traceback
import warnings
import zipfile
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppa_rs as ppa
from awkward import ABSURD, ABSURD_NUMBERS, EXTREMES, Awkward
from ppa_rs.sklearn import PPA

SHRINKAGES = [0, 0.3, 0.99, (0.1, 0.6)]
CASES = []
ANSWERED = defaultdict(list)
"""For each function by name, whether each call of it so far gave a result."""


def case(function):
    CASES.append(function)
    return function


class Refused(Exception):
    """Ends a case whose call was refused as it should be."""


def call(function, *arguments, answerable=False, **options):
    """The result, which no NumPy warning may accompany, or else a refusal in our own words."""
    outcomes = ANSWERED[arguments[1] if function is getattr else function.__qualname__]
    outcomes.append(False)
    try:
        with np.errstate(all="raise", under="ignore"):
            result = function(*arguments, **options)
    except (ValueError, TypeError, MemoryError) as error:
        if answerable:
            raise AssertionError(f"a fair call was refused: {error}") from error
        place = traceback.extract_tb(error.__traceback__, -1)[0].filename
        # Ours give the cause and then the remedy, which those of NumPy and PyO3 do not.
        ours = "ppa_rs" in place and re.search(
            "; |must hold|and not both|(?i:give|use|compute) ", str(error)
        )
        if not (ours or isinstance(error, MemoryError)):
            raise AssertionError(f"an unclear message: {error}") from error
        raise Refused from error
    outcomes[-1] = True
    return result


def assert_near(found, expected, tolerance=1e-7):
    assert np.shape(found) == np.shape(expected)
    assert np.all(np.abs(found - expected) <= tolerance), f"{found} is not {expected}"


def assert_no_nan(*arrays):
    assert not any(np.isnan(array).any() for array in arrays)


def bits(correlations):
    return -0.5 * np.log2(1 - correlations**2).sum()


def plain_covariance(draw, rows, weights=None):
    """In units of each column's largest entry, without incomplete rows. None if it is delicate."""
    weights = np.ones(len(rows)) if weights is None else weights
    if not draw.understood or not ((weights == 0) | (abs(np.log(weights)) < 9)).all():
        return None
    kept = np.isfinite(rows).all(axis=1) & (weights > 0)
    rows, weights = rows[kept], weights[kept]
    if len(rows) <= rows.shape[1] + 1 or not rows.size:
        return None
    if np.abs(rows).max(axis=0).min() < 1e-320:  # All of such a column is rounding error.
        return None
    rows = rows / np.abs(rows).max(axis=0)
    rows -= weights @ rows / weights.sum()
    matrix = (rows.T * weights) @ rows / (weights.sum() - 1)
    clear = np.isfinite(matrix).all() and np.linalg.eigvalsh(matrix)[0] > 1e-6
    return matrix if clear and np.linalg.eigvalsh(matrix)[0] > 1e4 * draw.precision**2 else None


def plain_correlations(draw, matrix, p, options):
    """By the textbook. None if the matrix is delicate, or for options that it does not cover."""
    if matrix is None or not draw.understood or not 0 < p < len(matrix):
        return None
    shrinkage, k = options.get("shrinkage", 0), options.get("k", 0)
    if options.keys() & {"pca", "epsilon"} or shrinkage == "auto" or k > min(p, len(matrix) - p):
        return None
    std = np.sqrt(np.diag(matrix))
    matrix = matrix / std / std[:, None]
    if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix)[0] < 1e-5:
        return None
    sx, sy = np.broadcast_to(shrinkage, 2)
    x = np.linalg.cholesky((1 - sx) * matrix[:p, :p] + sx * np.eye(p))
    y = np.linalg.cholesky((1 - sy) * matrix[p:, p:] + sy * np.eye(len(matrix) - p))
    cross = np.linalg.solve(y, np.linalg.solve(x, matrix[:p, p:]).T) * np.sqrt((1 - sx) * (1 - sy))
    return np.linalg.svd(cross, compute_uv=False)[: k or None]


def all_plain(draw, matrices, p, options):
    """Whether there are matrices, and the textbook has an answer for each."""
    answers = [plain_correlations(draw, matrix, p, options) for matrix in matrices]
    return bool(answers) and all(answer is not None for answer in answers)


def check_pairs(pairs, expected=None):
    for name, value in vars(pairs).items():
        if isinstance(value, np.ndarray) and name not in ("information", "held_out_correlations"):
            # Only a column that had no value, and so has no spread, may hold NaN.
            empty = name[1:] in ("_mean", "_loadings") and getattr(pairs, f"{name[0]}_spread") == 0
            empty = np.expand_dims(empty, -2) if name[1:] == "_loadings" else empty
            assert (np.isfinite(value) | (np.isnan(value) & empty)).all(), name
    sizes = np.abs(pairs.correlations)
    assert (sizes <= 1).all() and (np.diff(sizes) <= 0).all() and (pairs.information >= 0).all()
    assert_near(1 - np.exp2(-2 * pairs.information), sizes**2, 1e-9)
    unbiased = call(getattr, pairs, "unbiased_information", answerable=True)
    assert unbiased is None or not np.isnan(unbiased).any()
    if expected is not None:
        assert_near(sizes, expected)


def solver_options(draw, *more_shrinkages):
    options = draw.options(k=[1, 2], shrinkage=SHRINKAGES + list(more_shrinkages))
    if draw.chance(0.3):
        options |= draw.options(epsilon=[0, 1e-8, 0.5], pca=[1, 3, 0.9, (2, 0.5)])
    return options


def two_sides(draw, *leading):
    n, p, q = draw.height(), draw.width(), draw.width()
    x, x_exact = draw.rows(*leading, n, p)
    y = draw.numbers(*leading, n, q)
    if p and q and draw.chance(0.3):
        y[..., 0] = x_exact[..., 0] + draw.pick(0, 1e-8, 1, 1) * y[..., 0]
        draw.fair &= bool(np.abs(y).max(initial=0) < 1e20)
    y, y_exact = draw.given(y)
    return x, y, np.concatenate([x_exact, y_exact], axis=-1), p


@case
def fit(draw):
    x, y, rows, p = two_sides(draw)
    options = solver_options(draw, "auto") | draw.options(missing=["drop", "raise"], stack=[False])
    options["weights"], weights = draw.weights(len(rows))
    width = rows.shape[1]
    if draw.chance(0.2):
        options["confounds"], confounds = draw.rows(len(rows), draw.width())
        rows = np.hstack([rows, confounds])
    matrix = plain_covariance(draw, rows, weights)
    if matrix is not None:
        matrix = np.linalg.inv(np.linalg.inv(matrix)[:width, :width])
    expected = plain_correlations(draw, matrix, p, options)
    answerable = draw.fair and expected is not None
    pairs = call(ppa.fit, x, y, answerable=answerable, **options)
    check_pairs(pairs, expected)
    total = call(ppa.mutual_information, x, y, answerable=answerable, **options)
    assert total >= 0
    if expected is not None:
        assert_near(total, bits(expected), 1e-6)


@case
def methods_of_pairs(draw):
    x, y, rows, p = two_sides(draw)
    given, confounds = draw.rows(len(rows), 2) if draw.chance(0.2) else (None, rows[:, :0])
    extra = {} if given is None else {"confounds": given}
    clear = draw.fair and plain_covariance(draw, np.hstack([rows, confounds])) is not None
    pairs = call(ppa.fit, x, y, missing="drop", answerable=clear, **extra)
    answerable = draw.fair
    assert "nan" not in call(pairs.summary, answerable=True)
    pairs = call(
        pairs.top, **draw.pick({"k": draw.option(0, 1)}, {"fraction": draw.option(1, 0.5)})
    )
    if draw.chance(0.5):
        (x, x_new), (y, y_new) = (draw.rows(len(rows), w) for w in (p, rows.shape[1] - p))
        rows, answerable = np.hstack([x_new, y_new]), False
    extra |= draw.options(missing=["drop"])
    answerable &= draw.fair
    u = call(pairs.encode_x, x, answerable=answerable, **extra)
    v = call(pairs.encode_y, y, answerable=answerable, **extra)
    # A row that is skipped keeps its place, as NaN.
    skipped = np.isnan(np.hstack([rows, confounds])).any(axis=1).sum() if "missing" in extra else 0
    predicted = call(pairs.predict, x, answerable=answerable, **extra)
    for result in u, v, predicted, call(pairs.signal, x, y, answerable=answerable, **extra):
        assert np.isnan(result).any(axis=1).sum() <= skipped
    score = call(pairs.score, x, y, answerable=answerable and clear, **extra)
    assert (np.abs(score) <= 1).all()
    if draw.fair and "confounds" not in extra:
        scale = np.abs(rows[:, :p]) @ np.abs(pairs.x_map.T) + 1
        assert_near(u, (rows[:, :p] - pairs.x_mean) @ pairs.x_map.T, 1e-6 * scale)
    if answerable and plain_covariance(draw, rows) is not None:
        assert_near(score, pairs.correlations, 1e-5)


@case
def fit_lagged(draw):
    width, lag = draw.width(), draw.pick(1, 2, 7)
    parts = [draw.rows(draw.height(), width) for _ in range(draw.pick(1, 1, 2, 3))]
    options = solver_options(draw, "auto") | draw.options(missing=["drop"], reversible=[True])
    z, weights = [part for part, _ in parts], [draw.weights(len(exact)) for _, exact in parts]
    counts = None
    if all(some is not None for some, _ in weights):
        options["weights"] = [some for some, _ in weights]
        counts = np.concatenate([exact[:-lag] for _, exact in weights])
    if draw.chance(0.1):
        options["groups"] = draw.labels(draw.pick(len(parts), len(parts[0][1])))
    rows = np.vstack([np.hstack([exact[:-lag], exact[lag:]]) for _, exact in parts])
    lag = draw.option(lag)
    if draw.understood and options.get("reversible"):
        if plain_covariance(draw, rows, counts) is None or options.get("shrinkage") == (0.1, 0.6):
            draw.understood = False
        rows = np.vstack([rows, np.roll(rows, width, axis=1)])
        counts = None if counts is None else np.tile(counts, 2)
    expected = plain_correlations(draw, plain_covariance(draw, rows, counts), width, options)
    pairs = call(
        ppa.fit_lagged, z, lag=lag, answerable=draw.fair and expected is not None, **options
    )
    check_pairs(pairs, expected)
    assert (call(getattr, pairs, "timescales") >= 0).all()


@case
def from_covariance(draw):
    p, q, leading = draw.width(), draw.width(), draw.pick((), (), (), (0,), (1,), (5,), (2, 3))
    matrix, exact = draw.matrix(draw.covariance(p + q, leading))
    options, split = solver_options(draw), draw.option(p)
    extra = draw.options(n_samples=[100, 1e6], mean=[draw.sprinkled(np.ones(p + q))])
    if draw.spoils():
        extra["reversible"], draw.understood = draw.option(True), False
    members = [exact[index] for index in np.ndindex(leading)]
    answerable = draw.fair and p + q < 100 and all_plain(draw, members, p, options)
    pairs = call(
        ppa.from_covariance, matrix, split=split, answerable=answerable, **options, **extra
    )
    total = call(ppa.mutual_information, matrix, split=split, answerable=answerable, **options)
    check_pairs(pairs)
    assert np.all(total >= 0) and "nan" not in call(repr, pairs, answerable=True)
    for index in np.ndindex(leading):
        if np.diag(exact[index]).min() < 1e-30 * draw.precision or "mean" in extra:
            continue
        expected = plain_correlations(draw, exact[index], p, options)
        if expected is not None and (draw.precision < 1e-9 or expected[0] < 0.99):
            assert_near(pairs.correlations[index], expected)
            assert_near(np.asarray(total)[index], bits(expected), 1e-6)


@case
def stacks_of_rows(draw):
    leading = draw.pick((0,), (1,), (3,), (9,), (2, 2))
    x, y, rows, p = two_sides(draw, *leading)
    options = solver_options(draw) | draw.options(missing=["drop"])
    options["weights"], weights = draw.weights(*rows.shape[:-1])
    if draw.chance(0.1):
        options["confounds"], draw.understood = draw.rows(*rows.shape[:-1], 1)[0], False
    members = (plain_covariance(draw, rows[i], weights[i]) for i in np.ndindex(leading))
    draw.fair &= not hasattr(options["weights"], "iloc")  # A frame's rows are samples, not members.
    answerable = draw.fair and all_plain(draw, members, p, options)
    stack = call(ppa.fit, x, y, stack=True, answerable=answerable, **options)
    check_pairs(stack)
    total = call(ppa.mutual_information, x, y, stack=True, answerable=answerable, **options)
    assert np.all(total >= 0)
    if draw.understood and len(rows):
        index = tuple(map(draw.random.randrange, leading))
        matrix = plain_covariance(draw, rows[index], weights[index])
        check_pairs(stack[index], plain_correlations(draw, matrix, p, options))


@case
def readings_of_a_covariance(draw):
    p = draw.width()
    matrix, exact = draw.matrix(draw.covariance(2 * p))
    std = np.sqrt(np.diag(exact))
    tolerance = 1e4 * draw.precision**0.75 * (std * std[:, None])
    expected = plain_correlations(draw, exact, p, {}) if draw.precision < 1e-9 else None
    ordinary = draw.fair and p > 0
    reading = draw.pick("components", "signal", "frontiers", "retained")
    if reading == "components":
        found = call(ppa.principal_components, matrix, answerable=ordinary)
        assert_no_nan(*found)
        if ordinary:
            assert_near(found.map.T * found.variances @ found.map, exact, tolerance.max())
    elif reading == "signal":
        found = call(ppa.signal_noise, matrix, split=draw.option(p), answerable=draw.fair and p > 0)
        assert_no_nan(*found)
        if ordinary and draw.fair:
            assert_near(found.x_mixing @ found.y_mixing.T, exact[:p, p:], tolerance[:p, p:])
    elif reading == "frontiers":
        curves = call(ppa.frontiers, matrix, answerable=ordinary)
        assert all((curve >= 0).all() for curve in curves.values())
        if expected is not None and ordinary:
            assert all((curve <= curves["ppa"] + 1e-6).all() for curve in curves.values())
            assert_near(curves["truncation"][-1], bits(expected), 1e-6)
    else:
        (f, _), (g, _) = draw.rows(draw.width(), p), draw.rows(draw.width(), p)
        kept = call(ppa.retained_information, matrix, f, g)
        assert kept >= 0
        if expected is not None and draw.understood and ordinary:
            assert kept <= bits(expected) + 1e-6


@case
def streams(draw):
    p, q, lag = draw.width(), draw.width(), draw.pick(0, 0, 1, 3)
    settings = draw.pick({}, {"window": draw.pick(2, 30, 70)}, {"halflife": draw.pick(0.5, 40)})
    settings = {name: draw.option(value) for name, value in settings.items()}
    settings |= draw.options(missing=["drop"])
    if lag:
        stream = call(ppa.LaggedCovariance, draw.option(p), lag=draw.option(lag), **settings)
    else:
        stream = call(ppa.Covariance, draw.option(p), draw.option(q), **settings)
    history = [np.zeros((0, 1 + p + (0 if lag else q)))]
    for _ in range(draw.pick(0, 1, 2, 4)):
        n = draw.pick(1, draw.height(), draw.height())
        sides, exact = zip(*(draw.rows(n, w) for w in ((p,) if lag else (p, q))), strict=True)
        weights, counts = draw.weights(n)
        # A stream that forgets refuses small values after huge integers, from which it measures.
        began_far = settings.keys() - {"missing"} and (abs(np.vstack(history)) > 2**52).any()
        try:
            call(stream.update, *sides, weights=weights, answerable=draw.fair and not began_far)
            history.append(np.column_stack([counts, *exact]))
        except Refused:
            pass  # It must then have left no trace.
    if draw.chance(0.2):
        stream = call(pickle.loads, call(pickle.dumps, stream), answerable=True)
    if draw.chance(0.1):
        other, forgets = draw.option(stream), settings.keys() - {"missing"}
        stream = call(stream.merge, other, answerable=draw.fair and not forgets)
        draw.understood = False
    assert stream.n_samples >= 0 and "nan" not in call(repr, stream, answerable=True)
    options, matrix = solver_options(draw), None
    if draw.understood:
        table = np.vstack(history)
        table = np.hstack([table[:-lag], table[lag:, 1:]]) if lag else table
        table = table[-settings.get("window", 0) :]
        decay = 0.5 ** (np.arange(len(table))[::-1] / settings.get("halflife", np.inf))
        matrix = plain_covariance(draw, table[:, 1:], table[:, 0] * decay)
    expected = plain_correlations(draw, matrix, p, options)
    if "halflife" in settings and any(((abs(h) > 0) & (abs(h) < 1e-150)).any() for h in history):
        expected = None  # A column that fades from ordinary values to such ones becomes constant.
    answerable = draw.fair and expected is not None and "halflife" not in settings
    check_pairs(call(stream.pairs, answerable=answerable, **options), expected)
    assert_no_nan(
        *(call(getattr, stream, read) for read in ("matrix", "mean", "mutual_information"))
    )


@case
def rolling(draw):
    x, y, rows, p = two_sides(draw)
    window, step = draw.option(2, 12, 30), draw.option(1, 3, 50)
    shared = {"window": window, "step": step} | draw.options(missing=["drop"])
    options = draw.options(shrinkage=SHRINKAGES, unbiased=[True])
    complete = draw.fair or "missing" not in shared  # Thin windows and empty columns give NaN.
    starts = range(0, len(rows) - window + 1, step) if draw.fair else ()
    if draw.chance(0.4):
        matrices = call(ppa.rolling_covariance, x, y, answerable=bool(starts), **shared)
        if complete:
            assert_no_nan(matrices)
        if draw.fair:
            expected = np.cov(rows[(len(matrices) - 1) * step :][:window].T)
            assert_near(matrices[-1], expected, 1e-6 * (1 + np.abs(expected).max()))
        return
    windows = (plain_covariance(draw, rows[start:][:window]) for start in starts)
    answerable = len(options) < 2 and all_plain(draw, windows, p, options)
    found = call(ppa.rolling_information, x, y, answerable=answerable, **shared, **options)
    if complete:
        assert_no_nan(found)
    if draw.understood and "unbiased" not in options:
        assert len(found) == (len(rows) - window) // step + 1
        i = draw.random.randrange(len(found))
        matrix = plain_covariance(draw, rows[i * step :][:window])
        if (expected := plain_correlations(draw, matrix, p, options)) is not None:
            assert_near(found[i], bits(expected), 1e-6)


def transition(draw, d):
    a = draw.rng.normal(size=(d, d))
    a = draw.pick(a, a, np.triu(a), np.eye(d) + np.eye(d, k=1), np.roll(np.eye(d), 1, axis=0))
    a *= draw.pick(0, 0.5, 0.9) / np.abs(a).sum(axis=1).max(initial=1)
    if draw.spoils(3):
        a *= draw.pick(1e-310, 1 / 0.9, (1 - 1e-12) / 0.9, 3, 1e150, 1e308)
    return draw.matrix(draw.sprinkled(a))


@case
def processes(draw):
    d = draw.width()
    (a, a_exact), (q, q_exact) = transition(draw, d), draw.matrix(draw.covariance(d))
    found = call(ppa.lyapunov, a, q, answerable=draw.fair)
    assert np.isfinite(found).all()
    if draw.fair:
        tolerance = 1e3 * draw.precision * found.max()
        assert_near(found, a_exact @ found @ a_exact.T + q_exact, tolerance)
    options = draw.options(mean=[draw.sprinkled(np.ones(d))])
    process = call(ppa.ARProcess, a, q, answerable=draw.fair, **options)
    assert (np.diag(process.covariance) >= 0).all()
    steps, options = draw.option(0, 1, 40), draw.options(seed=[0], paths=[0, 1, 3])
    options |= draw.options(start=[draw.sprinkled(np.ones(d))])
    drawn = call(process.simulate, steps, answerable=draw.fair, **options)
    assert drawn.shape[-2:] == (steps, len(found))
    assert_no_nan(drawn, call(process.lagged_covariance, draw.option(0, 1, 1000)))
    check_pairs(call(process.pairs, draw.option(1, 5), **solver_options(draw)))


@case
def other_ways_to_a_process(draw):
    d = draw.width()
    way = draw.pick("fit", "continuous", "oscillators")
    if way == "fit":
        z, exact = draw.rows(draw.height(), d)
        options = draw.options(shrinkage=[0.5], missing=["drop"])
        process = call(ppa.ARProcess.fit, z, **options)
        rows = np.hstack([exact[:-1], exact[1:]])
        if draw.fair and not options and plain_covariance(draw, rows) is not None:
            now, later = np.hsplit(rows - rows.mean(axis=0), 2)
            expected = (basis := np.linalg.qr(now)[0]) @ (basis.T @ later)
            assert_near(now @ process.transition.T, expected, 1e-6 * np.abs(later).max(axis=0))
    elif way == "continuous":
        drift = draw.matrix(transition(draw, d)[1] - np.eye(d))[0]
        noise, step = draw.matrix(draw.covariance(d))[0], draw.option(0.1, 1, 1e4)
        process = call(ppa.ARProcess.from_continuous, drift, noise, step=step, answerable=draw.fair)
    else:
        names = [
            "step",
            "friction",
            "coupling",
            "self_coupling",
            "position_noise",
            "momentum_noise",
        ]
        options = draw.options(**dict.fromkeys(names, (0.01, 1, 20)))
        process = call(ppa.oscillators, draw.option(1, 2, 5), **options)
    a, found = process.transition, call(getattr, process, "covariance")
    assert np.isfinite([a, process.noise, found]).all() and np.isfinite(process.mean).all()
    if draw.fair:
        assert_near(
            found,
            a @ found @ a.T + process.noise,
            1e-8 * np.max(abs(a) @ abs(found) @ abs(a.T) + found),
        )


@case
def continuous_equations(draw):
    d = draw.width()
    a, exact = draw.matrix(transition(draw, d)[1] - np.eye(d))
    q, q_exact = draw.matrix(draw.covariance(d) - draw.pick(0, 1) * draw.covariance(d))
    found = call(ppa.lyapunov, a, q, continuous=True, answerable=draw.fair)
    assert np.isfinite(found).all()
    if draw.fair:
        assert_near(
            exact @ found + found @ exact.T, -q_exact, 1e3 * draw.precision * abs(found).max()
        )


@case
def lagged_copies(draw):
    x, y, _, _ = two_sides(draw)
    lags = draw.options(x_lags=[[1], range(3), [2, -1]], y_lags=[[0, 1], [-3]], missing=["drop"])
    pairs = call(ppa.fit, x, y, **lags)
    assert_no_nan(pairs.correlations, pairs.x_map, pairs.y_map)
    assert call(pairs.summary)


@case
def forecasts(draw):
    z, _ = draw.rows(draw.height(), draw.width())
    options = draw.options(order=[2, 3, "auto"], shrinkage=[0.5], missing=["drop"])
    process = call(ppa.ARProcess.fit, z, **options)
    ahead = call(process.forecast, z, draw.option(1, 5))
    assert np.isfinite([ahead.mean, ahead.std]).all()
    assert call(ahead.summary) and call(process.summary)
    assert_no_nan(call(process.simulate, 9))


@case
def nonlinear(draw):
    x, y, rows, _ = two_sides(draw)
    options = draw.options(missing=["drop"], seed=[1])
    options |= {"groups": draw.labels(len(rows))} if draw.chance(0.2) else {}
    if draw.chance(0.5):
        bound = call(ppa.information_bound, x, y, **options)
        assert 0 <= bound.low <= bound.bits <= bound.ceiling and call(bound.summary)
        return
    options |= draw.options(kind=["additive"], k=[1], shrinkage=[0, 0.3], bandwidth=[1])
    pairs = call(ppa.fit_nonlinear, x, y, features=draw.pick(1, 8), **options)
    withheld = np.isnan(pairs.correlations)
    assert not withheld.any() or "may be chance" in call(pairs.summary)
    assert (np.abs([*pairs.correlations[~withheld], *pairs.fitted_correlations]) <= 1).all()
    assert call(pairs.summary) and not np.isinf(call(pairs.encode_x, x, missing="drop")).any()


@case
def transfer(draw):
    z, _ = draw.rows(draw.height(), d := 1 + draw.width())
    options = draw.options(order=[1, 2], sets=[np.arange(d) % 2], missing=["drop"])
    found = call(ppa.transfer_entropy, z, **options)
    assert call(found.summary) and (found.bits >= 0).all() and (found.f >= 0).all()
    assert ((found.p_values >= 0) & (found.p_values <= 1)).all()


@case
def inference(draw):
    x, y, rows, p = two_sides(draw)
    options = draw.options(shrinkage=[*SHRINKAGES, "auto"], missing=["drop"], pca=[2, 0.9])
    plain = not options
    if draw.chance(0.2):
        options["confounds"], plain = draw.rows(len(rows), 1)[0], False
    if draw.chance(0.3):
        options["groups"] = draw.labels(len(rows))
    expected = plain_correlations(draw, plain_covariance(draw, rows), p, {}) if plain else None
    ample = expected is not None and len(rows) >= 20 + 4 * rows.shape[1]
    kind = draw.pick("significance", "significance", "bootstrap", "cross_validate")
    if kind == "significance":
        options |= {"resamples": draw.option(1, 9), "seed": draw.option(0)}
        options |= {"method": draw.option("auto", "wilks", "permutation", "shift")}
        options |= {"within": draw.labels(len(rows))} if draw.chance(0.2) else {}
        expected = None if "within" in options else expected  # The labels' means are removed.
        result = call(
            ppa.significance, x, y, answerable=draw.fair and expected is not None, **options
        )
        assert ((result.p_values >= 0) & (result.p_values <= 1)).all()
        check_pairs(result.pairs, expected)
    elif kind == "bootstrap":
        # Any count takes the same memory, so a huge one would be obeyed.
        options |= {"resamples": draw.pick(0, 2.5) if draw.spoils(3) else 20}
        options |= {"seed": draw.option(0)} | draw.options(level=[0.5], block=[1, 4])
        result = call(ppa.bootstrap, x, y, answerable=draw.fair and ample, **options)
        for low_high in (result.correlations, result.mutual_information, result.x_loadings):
            assert (low_high[..., 0] <= low_high[..., 1]).all()
        check_pairs(result.pairs, expected)
    else:
        options |= draw.options(k=[1], folds=[2, 3])
        result = call(ppa.cross_validate, x, y, answerable=draw.fair and ample, **options)
        assert (np.abs(result.correlations) <= 1).all()
        assert_no_nan(result.information, result.curve)
    assert "nan" not in call(repr, result, answerable=True)


@case
def inference_on_models(draw):
    x, y, rows, _ = two_sides(draw)
    options = draw.options(missing=["drop"], k=[1]) | {"shrinkage": draw.option(0.0, 0.3)}
    options |= {"groups": draw.labels(len(rows))} if draw.chance(0.2) else {}
    if draw.chance(0.7):
        options["views"] = [x, y, draw.rows(len(rows), 2)[0]]
    else:
        options |= {"x": x, "y": y, "keep": draw.option(1), "shrinkage": 0.3}
    function = draw.pick(ppa.significance, ppa.bootstrap, ppa.cross_validate)
    options |= {} if function is ppa.cross_validate else {"resamples": 20, "seed": 0}
    table = call(function, answerable=False, **options).to_frame()
    assert_no_nan(table.to_numpy(float))


@case
def estimator(draw):
    x, y, rows, p = two_sides(draw)
    weights, counts = draw.weights(len(rows))
    options = solver_options(draw)
    expected = plain_correlations(draw, plain_covariance(draw, rows, counts), p, options)
    model = PPA(options.pop("k", None), **options)
    try:
        draw.pick(model.fit, model.partial_fit)(x, y, weights)
        found = model.predict(x), *model.transform(x, y), model.correlations_
    except (ValueError, TypeError) as error:  # Many are in scikit-learn's words, as it requires.
        assert not draw.fair or expected is None
        raise Refused from error
    assert_no_nan(*found)
    check_pairs(model.pairs_, expected)


@case
def views_and_sparse_pairs(draw):
    x, y, rows, p = two_sides(draw)
    kind, options = draw.pick("views", "shared map", "pairwise", "sparse"), {}
    options["weights"], weights = draw.weights(len(rows))
    options |= draw.options(shrinkage=[0, 0.3], missing=["drop"])
    expected = plain_correlations(draw, plain_covariance(draw, rows, weights), p, options)
    answerable = draw.fair and expected is not None
    if kind == "sparse":
        options |= {"keep": draw.option(1, 2), "k": draw.option(1, 2)}
        found = call(ppa.fit_sparse, x, y, **options)
        assert (np.abs(found.correlations) <= 1).all() and (found.information >= 0).all()
        if expected is not None and not options.get("shrinkage"):
            assert (found.correlations <= expected[0] + 1e-7).all()
    elif kind == "pairwise":
        found = call(ppa.pairwise, [x, y, x], answerable=answerable, **options)
        if expected is not None:
            assert_near(found.mean_correlation[1, 2], expected.mean())
    else:
        found = call(ppa.fit_views, [x, y, x], shared_map=kind == "shared map", **options)
        assert (np.abs(found.correlations) <= 1).all()
        assert_no_nan(found.shares, *found.maps)
    assert "nan" not in call(repr, found, answerable=True)


@case
def gaussianize(draw):
    x, exact = draw.rows(draw.height(), draw.width())
    options = draw.options(missing=["drop"])
    found = call(ppa.gaussianize, x, answerable=draw.fair and exact.size > 0, **options)
    if draw.understood and exact.size:
        assert (np.isnan(found) == np.isnan(exact)).all()
        column, entry = exact[:, -1], exact[0, -1]
        if not np.isnan(entry):
            rank = (column < entry).sum() + ((column == entry).sum() + 1) / 2
            assert_near(found[0, -1], NormalDist().inv_cdf(rank / (np.isfinite(column).sum() + 1)))


def something_to_save(draw):
    x, y = draw.rng.normal(size=(2, 2, 40, 2))
    models = "kernel", "additive", "views", "sparse"
    kind = draw.pick("pairs", "lagged", "stack", "stream", "lagged stream", *models)
    if kind in ("kernel", "additive"):
        return ppa.fit_nonlinear(x[0], y[0], kind=kind, features=8)
    if kind in ("views", "sparse"):
        return ppa.fit_views([*x, *y]) if kind == "views" else ppa.fit_sparse(*x, keep=1, k=2)
    if kind == "pairs":
        return ppa.fit(x[0], y[0], confounds=draw.pick(None, x[1]))
    if kind in ("lagged", "stack"):
        return ppa.fit(x, y, stack=True) if kind == "stack" else ppa.fit_lagged(x, lag=1)
    memory = draw.pick({}, {"window": 25}, {"halflife": 9})
    lagged = kind == "lagged stream"
    stream = ppa.LaggedCovariance(2, lag=3, **memory) if lagged else ppa.Covariance(2, 2, **memory)
    for _ in range(draw.pick(1, 9)):
        stream.update(*(x[0], y[0])[lagged:])
    return stream


def changed_json(draw, value):
    """One entry replaced or removed, at any depth."""
    if isinstance(value, dict | list) and value and draw.chance(0.95):
        key = draw.pick(*(value if isinstance(value, dict) else range(len(value))))
        value[key] = changed_json(draw, value[key])
        if draw.chance(0.05):
            del value[key]
        return value
    absurd = draw.pick(*ABSURD[:4], [], {}, ["a"], [[1]], [-1, 5], *ABSURD_NUMBERS[:24])
    return draw.pick(absurd, absurd, [value], value * 2 if isinstance(value, int) else absurd)


def damaged(draw, path):
    """The bytes of an archive with one fault. Most keep their checksums, so they get further."""
    whole, out = bytearray(path.read_bytes()), io.BytesIO()
    if draw.chance(0.2):
        start = draw.random.randrange(len(whole))
        whole[start : start + draw.pick(1, 4, 10**6)] = draw.pick(b"", b"\xff" * 4, b"\0")
        return whole
    with np.load(path) as archive:
        arrays = dict(archive)
    name, enormous = draw.pick(*arrays), draw.chance(0.1)
    if enormous:
        del arrays[name]
    elif name == "manifest" or draw.chance(0.6):
        manifest = json.loads(arrays["manifest"].item())
        part = draw.pick("values", "values", "values", *manifest)
        manifest[part] = changed_json(draw, manifest[part])
        arrays["manifest"] = np.array(json.dumps(manifest))
    else:
        array = arrays[name].astype(float)
        array.flat[:1] = draw.pick(*EXTREMES, -3.0)
        arrays[name] = draw.pick(array, draw.pick(*draw.mangled(arrays[name])))
    np.savez(out, **arrays)
    if enormous:
        header = {"descr": "<f8", "fortran_order": False, "shape": (draw.pick(2**40, 2**62), 2)}
        with zipfile.ZipFile(out, "a") as archive, archive.open(f"{name}.npy", "w") as member:
            np.lib.format.write_array_header_1_0(member, header)
    return out.getvalue()


@case
def load_process(draw):
    z = draw.rng.normal(size=(40, 2))
    with tempfile.TemporaryDirectory() as folder:
        ppa.ARProcess.fit(z, order=2).save(path := Path(folder, "saved.npz"))
        path.write_bytes(damaged(draw, path))
        loaded = call(ppa.load, path)
    assert "nan" not in call(repr, loaded, answerable=True)
    assert_no_nan(*call(call(loaded.forecast, z, 3).interval))


@case
def load(draw):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "saved.npz")
        something_to_save(draw).save(path)
        path.write_bytes(damaged(draw, path))
        try:
            loaded = call(ppa.load, path)
        except Refused as refusal:
            assert type(refusal.__cause__.__cause__) is not RuntimeError
            return
    # A change that cannot be told from real values must leave something that works.
    assert "nan" not in call(repr, loaded, answerable=True)
    if isinstance(loaded, ppa.NonlinearPairs):
        return assert_no_nan(call(loaded.encode_x, np.ones((1, 2))))
    if isinstance(loaded, ppa.Components):
        call(loaded.encode, draw.rng.normal(size=(4, 30, 2)))
        return
    if isinstance(loaded, ppa.SparsePairs):
        call(loaded.score, *draw.rng.normal(size=(2, 30, 2)))
        return
    if not isinstance(loaded, ppa.Pairs):
        rows = draw.rng.normal(size=(2, 30, 2))
        call(loaded.update, *rows[isinstance(loaded, ppa.LaggedCovariance) :])
        loaded = call(loaded.pairs)
    assert_no_nan(loaded.mutual_information, loaded.frontier, loaded.x_map)
    if loaded.correlations.ndim == 1 and loaded.confound_mean is None:
        assert_no_nan(call(loaded.predict, np.ones(2)))


def run(function, draw):
    # The oracles and the generators overflow freely; `call` is strict again.
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*converting a masked element to nan")
        with contextlib.suppress(Refused):
            function(draw)


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
@settings(max_examples=4 * settings.default.max_examples)
@given(random=st.randoms(use_true_random=True))
def test_a_right_result_or_a_clear_refusal(function, random):
    run(function, Awkward(random))


# A damaged file deserves no answer, and the estimator judges its refusals without `call`.
@pytest.mark.parametrize(
    "function",
    [f for f in CASES if f not in (load, load_process, estimator)],
    ids=lambda f: f.__name__,
)
def test_ordinary_calls_are_mostly_answered(function):
    """Where no oracle knows if one call deserves an answer, refusing them all must still fail."""
    ANSWERED.clear()
    for seed in range(150):
        draw = Awkward(Random(seed))
        draw.mischief = 0
        run(function, draw)
    shares = {name: np.mean(outcomes) for name, outcomes in ANSWERED.items()}
    assert min(shares.values()) >= 0.25, shares
