"""Files saved by earlier versions, which every later one must open.

Never rewrite one. After a change of format, run this module to add the new format's files.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ppa_rs as ppa
from ppa_rs.sklearn import PPA
from saved_rows import CONFOUND, SAVED_ROWS, X, Y, correlations, fitted, opened

FIXTURES = Path(__file__).with_name("fixtures")
LAG = 3
MEMORIES = {"plain": {}, "halflife": {"halflife": 40}, "window": {"window": 200}}


def write(folder):
    folder.mkdir(parents=True)
    x, y = pd.DataFrame(X, columns=["a", "b", "ç"]), pd.DataFrame(Y, columns=["d", "e"])
    ppa.fit(x, y, confounds=pd.Series(CONFOUND, name="age")).save(folder / "pairs.npz")
    ppa.fit_lagged(Y, lag=LAG, reversible=True).save(folder / "lagged-pairs.npz")
    ppa.fit(X.reshape(2, 2, -1, 3), Y.reshape(2, 2, -1, 2), stack=True).save(folder / "stack.npz")
    for name, memory in MEMORIES.items():
        stream, lagged = ppa.Covariance(3, 2, **memory), ppa.LaggedCovariance(2, lag=LAG, **memory)
        stream.update(x[:300], y[:300])
        lagged.update(Y[:300])
        for row in range(300, SAVED_ROWS):
            stream.update(X[row], Y[row])
            lagged.update(Y[row])
        stream.save(folder / f"stream-{name}.npz")
        lagged.save(folder / f"lagged-stream-{name}.npz")
    write_pickles(folder)


def write_pickles(folder):
    values = {
        "signal-noise": ppa.signal_noise(np.cov(X.T, Y.T), split=3),
        "components": ppa.principal_components(np.cov(X.T)),
        "stack": ppa.fit(X.reshape(2, 2, -1, 3), Y.reshape(2, 2, -1, 2), stack=True),
        "partial-fit": PPA().partial_fit(X[:SAVED_ROWS], Y[:SAVED_ROWS]),
        "exports": {name: getattr(ppa, name) for name in ppa.__all__},
    }
    for name, value in values.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))


@pytest.fixture(params=["format-1", "format-2"])
def folder(request):
    return FIXTURES / request.param


def test_pairs_with_names_and_confounds(folder):
    pairs = ppa.load(folder / "pairs.npz")
    assert (pairs.x_names, pairs.y_names) == (("a", "b", "ç"), ("d", "e"))
    assert (pairs.confound_names, pairs.rank, pairs.n_samples) == (("age",), (3, 2), 400)
    expected = correlations(X - fitted(CONFOUND, X), Y - fitted(CONFOUND, Y))
    assert_allclose(pairs.correlations, expected)
    assert_allclose(pairs.information, -0.5 * np.log2(1 - expected**2))
    assert_allclose(pairs.score(X, Y, confounds=CONFOUND), expected)
    assert_allclose(pairs.predict(X, confounds=CONFOUND), fitted(np.c_[X, CONFOUND], Y))


def test_reversible_lagged_pairs(folder):
    pairs = ppa.load(folder / "lagged-pairs.npz")
    expected = correlations(np.r_[Y[:-LAG], Y[LAG:]], np.r_[Y[LAG:], Y[:-LAG]])
    assert pairs.reversible
    assert_allclose(pairs.timescales, -LAG / np.log(expected))


@pytest.mark.parametrize("name", ["stack.npz", "stack.pickle"])
def test_a_stack(folder, name):
    stack = opened(folder / name)
    expected = list(map(correlations, np.split(X, 4), np.split(Y, 4)))
    assert_allclose(stack.correlations, np.reshape(expected, (2, 2, 2)))
    assert_allclose(stack[1, 1].predict(X[300:]), fitted(X[300:], Y[300:]))


def test_pickled_readings_of_a_covariance(folder):
    parts, components = (opened(folder / f"{n}.pickle") for n in ("signal-noise", "components"))
    assert (type(parts), type(components)) == (ppa.SignalNoise, ppa.PrincipalComponents)
    assert_allclose(parts.x_mixing @ parts.y_mixing.T, np.cov(X.T, Y.T)[:3, 3:])
    assert_allclose(parts.x_mixing @ parts.x_mixing.T + parts.x_noise_covariance, np.cov(X.T))
    assert_allclose(components.map.T * components.variances @ components.map, np.cov(X.T))


def test_a_partly_fitted_estimator_goes_on(folder):
    model = opened(folder / "partial-fit.pickle")
    assert_allclose(model.correlations_, correlations(X[:SAVED_ROWS], Y[:SAVED_ROWS]))
    assert_allclose(model.partial_fit(X[SAVED_ROWS:], Y[SAVED_ROWS:]).predict(X), fitted(X, Y))


def test_pickled_functions_and_classes(folder):
    """Pipelines hold them, as ``FunctionTransformer(ppa.gaussianize)`` does."""
    exports = opened(folder / "exports.pickle")
    assert exports and exports == {name: getattr(ppa, name) for name in exports}


def check_stream(stream, rows, memory):
    rows = rows[-memory.get("window", 0) :]
    weights = 0.5 ** (np.arange(len(rows))[::-1] / memory.get("halflife", np.inf))
    assert_allclose(stream.mean, np.average(rows, axis=0, weights=weights))
    assert_allclose(stream.matrix, np.cov(rows.T, aweights=weights))


@pytest.mark.parametrize("name", MEMORIES)
def test_a_stream_goes_on(folder, name):
    stream, rows = ppa.load(folder / f"stream-{name}.npz"), np.c_[X, Y]
    check_stream(stream, rows[:SAVED_ROWS], MEMORIES[name])
    stream.update(X[SAVED_ROWS:], Y[SAVED_ROWS:])
    check_stream(stream, rows, MEMORIES[name])
    assert stream.pairs().x_names == ("a", "b", "ç")


@pytest.mark.parametrize("name", MEMORIES)
def test_a_lagged_stream_goes_on(folder, name):
    stream, rows = ppa.load(folder / f"lagged-stream-{name}.npz"), np.c_[Y[:-LAG], Y[LAG:]]
    check_stream(stream, rows[: SAVED_ROWS - LAG], MEMORIES[name])
    stream.update(Y[SAVED_ROWS:])
    check_stream(stream, rows, MEMORIES[name])


if __name__ == "__main__":
    import test_old_files_format_2
    from ppa_rs._base import FORMAT_VERSION

    for writer in (write, test_old_files_format_2.write):
        writer(FIXTURES / f"format-{FORMAT_VERSION}")
