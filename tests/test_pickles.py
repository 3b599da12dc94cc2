"""The pickles and files that release 0.1 wrote open and go on; new pickles name public paths."""

import json
import pickle
import pickletools
import typing

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oracle
import ppa_rs as ppa
import ppa_rs.plot
import ridge
from ppa_rs.sklearn import PPA
from test_old_files import FIXTURES, fitted, opened

FOLDER = FIXTURES / "saved-0.1"
VALUES = json.loads((FOLDER / "values.json").read_text())
FILES = sorted(path.name for path in FOLDER.iterdir() if path.stem not in ("rows", "values"))
with np.load(FOLDER / "rows.npz") as archive:
    X, Y, WEIGHTS, CONFOUNDS = (archive[name] for name in ("x", "y", "weights", "confounds"))
SAVED_ROWS = 60

either_format = pytest.mark.parametrize("suffix", [".npz", ".pickle"])


@pytest.mark.parametrize("name", FILES)
def test_each_file_holds_its_recorded_values_and_pickles_again(name):
    old = opened(FOLDER / name)
    for value in old, pickle.loads(pickle.dumps(old)):
        for member, expected in VALUES[name.partition(".")[0]].items():
            assert_allclose(getattr(value, member), expected, rtol=0, atol=1e-12)


@either_format
def test_pairs_keep_their_names_and_confounds(suffix):
    pairs = opened(FOLDER / f"pairs{suffix}")
    r = ridge.solve(ridge.residuals(X, CONFOUNDS), ridge.residuals(Y, CONFOUNDS))[0]
    assert (pairs.x_names, pairs.rank, pairs.n_samples) == (("a", "b", "c"), (3, 2), 90)
    assert_allclose(pairs.score(X, Y, confounds=CONFOUNDS), r)
    assert_allclose(pairs.predict(X, confounds=CONFOUNDS), fitted(np.c_[X, CONFOUNDS], Y))


@either_format
def test_shrunk_pairs_encode(suffix):
    pairs, (r, x_map, _) = opened(FOLDER / f"shrunk{suffix}"), ridge.solve(X, Y, 0.4)
    assert pairs.shrinkage == (0.4, 0.4)
    assert_allclose(pairs.information, oracle.information(r))
    assert_allclose(abs(pairs.encode_x(X)), abs((X - X.mean(axis=0)) @ x_map.T))


COVARIANCES = {
    "stream": lambda n: np.cov(X[:n].T, Y[:n].T),
    "weighted-stream": lambda n: oracle.joint_covariance(X[:n], Y[:n], WEIGHTS[:n], counts=True),
    "window": lambda n: np.cov(X[n - 40 : n].T, Y[n - 40 : n].T),
    "halflife": lambda n: np.cov(X[:n].T, Y[:n].T, aweights=2 ** (np.arange(n) / 20)),
    "lagged-stream": lambda n: np.cov(X[: n - 2].T, X[2:n].T),
}


@either_format
@pytest.mark.parametrize("name", COVARIANCES)
def test_streams_go_on(name, suffix):
    stream, later = opened(FOLDER / f"{name}{suffix}"), slice(SAVED_ROWS, None)
    oracle.assert_close(stream.matrix, COVARIANCES[name](SAVED_ROWS))
    sides = [X[later]] if name == "lagged-stream" else [X[later], Y[later]]
    stream.update(*sides, weights=WEIGHTS[later] if name == "weighted-stream" else None)
    expected = COVARIANCES[name](len(X))
    oracle.assert_close(stream.matrix, expected)
    assert_allclose(stream.pairs().correlations, oracle.correlations(expected, 3))


def test_the_process_goes_on():
    process = opened(FOLDER / "process.pickle")
    a, c = process.transition, process.covariance
    assert_allclose(a, np.linalg.lstsq(np.c_[X[:-1], np.ones(89)], X[1:], rcond=None)[0][:3].T)
    assert_allclose(c, a @ c @ a.T + process.noise)
    oracle.assert_close(np.cov(process.simulate(100_000, seed=0).T), c, atol=0.02)


def test_the_estimator_goes_on():
    model = opened(FOLDER / "estimator.pickle")
    assert_allclose(model.predict(X), fitted(X, Y))
    x, y = np.r_[X, X[:30]], np.r_[Y, Y[30:60]]
    assert_allclose(model.partial_fit(x[90:], y[90:]).predict(x), fitted(x, y))


def test_results_of_inference_are_whole():
    test, intervals, check = (
        opened(FOLDER / f"{name}.pickle") for name in ("significance", "intervals", "held-out")
    )
    r = ridge.solve(X, Y)[0]
    assert_allclose(test.wilks_lambda, [np.prod(1 - r**2), 1 - r[1] ** 2])
    assert_allclose(intervals.pairs.score(X, Y), r)
    assert_allclose(check.fold_correlations.mean(axis=0), check.correlations)
    assert "Permutation test, 19 resamples: 2 of 2 pairs" in repr(test)
    assert "x[1] 0.89 (0.44 to 1.00)" in repr(intervals)
    assert "5 folds, with shrinkage 0.0 (chosen from 14)" in repr(check)


def one_of_every_public_class():
    stream, lagged, matrix = ppa.Covariance(3, 2), ppa.LaggedCovariance(3, lag=2), np.cov(X.T, Y.T)
    stream.update(X, Y)
    lagged.update(X)
    return [
        *(stream, lagged, ppa.fit(X, Y), ppa.fit(X[None], Y[None], stack=True)),
        *(ppa.signal_noise(matrix, split=3), ppa.principal_components(matrix)),
        *(ppa.significance(X, Y), ppa.bootstrap(X, Y), ppa.cross_validate(X, Y)),
        *(ppa.fit_views([X, Y]), ppa.pairwise([X, Y]), ppa.fit_sparse(X, Y, keep=1)),
        *(ppa.ARProcess.fit(X).forecast(X, 2), ppa.transfer_entropy(X)),
        *(ppa.fit_nonlinear(X, Y), ppa.information_bound(X, Y)),
        *(ppa.ARProcess.fit(X), PPA().fit(X, Y), PPA().partial_fit(X, Y)),
    ]


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_new_pickles_name_public_paths_only(protocol):
    values = one_of_every_public_class()
    exports = [getattr(module, name) for module in (ppa, ppa.plot) for name in module.__all__]
    assert {export for export in exports if isinstance(export, type)} <= set(map(type, values))
    operations = pickletools.genops(pickle.dumps([values, exports], protocol))
    words = {word for _, text, _ in operations if isinstance(text, str) for word in text.split()}
    paths = {word for word in words if word.startswith("ppa_rs")}
    assert paths == {"ppa_rs", "ppa_rs.plot", "ppa_rs.sklearn"}
    # A method would be reached through getattr, or by a dotted name.
    assert not [word for word in words if word == "getattr" or "_restore" in word]


@pytest.mark.parametrize("name", ppa.__all__)
def test_type_hints_resolve_under_the_public_path(name):
    export = getattr(ppa, name)
    assert typing.get_type_hints(export).keys() >= export.__annotations__.keys()
