"""The kinds of model that format 2 added. `test_old_files` writes these files too."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import ppa_rs as ppa
from saved_rows import CONFOUND, SAVED_ROWS, X, Y, correlations, fitted, opened

SITES = np.array(["north", "south", "west"])[np.arange(400) % 3]
WEIGHTS = 0.1 + CONFOUND / 1009
VIEWS = {"genes": X, "lipids": Y, "age": CONFOUND[:, None] + X[:, :1]}
GAPPY = np.where(np.arange(X.size).reshape(X.shape) % 37 == 0, np.nan, X)
FIELD = xr.DataArray(np.c_[X, np.full(400, np.nan)].reshape(400, 2, 2), dims=("time", "lat", "lon"))


def models():
    tables = ppa.Covariance(3, 2, 1)
    tables.update(*(view[:SAVED_ROWS] for view in VIEWS.values()), weights=WEIGHTS[:SAVED_ROWS])
    delayed = ppa.Covariance(3, 2, x_lags=[0, 2])
    delayed.update(X[:SAVED_ROWS], Y[:SAVED_ROWS])
    return {
        "views": ppa.fit_views(VIEWS),
        "sparse": ppa.fit_sparse(pd.DataFrame(X, columns=["a", "b", "ç"]), Y, keep=1),
        "kernel": ppa.fit_nonlinear(X, Y, features=16, k=2),
        "additive": ppa.fit_nonlinear(X, Y, kind="additive", features=16, k=2),
        "var": ppa.ARProcess.fit(Y, order=2),
        "imputed": ppa.fit(GAPPY, Y, missing="impute"),
        "sites-and-lags": ppa.fit(X, Y, confounds=SITES, x_lags=[0, 2]),
        "trials": ppa.fit(X.reshape(8, 50, 3), Y.reshape(8, 50, 2), trials="residual"),
        "field": ppa.fit(FIELD, Y, missing="drop"),
        "stream-of-tables": tables,
        "stream-with-lags": delayed,
    }


def write(folder):
    for name, model in models().items():
        model.save(folder / f"{name}.npz", metadata={"name": name})
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
    results = {
        "pairwise": ppa.pairwise(VIEWS),
        "transfer": ppa.transfer_entropy(Y, order=1),
        "forecast": ppa.ARProcess.fit(Y).forecast(Y, 1),
        "bound": ppa.information_bound(X, Y),
        "significance": ppa.significance(X, Y),
        "intervals": ppa.bootstrap(X, Y),
        "held-out": ppa.cross_validate(X, Y),
    }
    (folder / "results.pickle").write_bytes(pickle.dumps(results))


FOLDER = Path(__file__).with_name("fixtures") / "format-2"


@pytest.fixture(params=["npz", "pickle"])
def saved(request):
    return lambda name: opened(FOLDER / f"{name}.{request.param}")


def test_metadata():
    assert ppa.load(FOLDER / "var.npz").metadata == {"name": "var"}


def test_many_views(saved):
    model = saved("views")
    bases = np.hstack([np.linalg.qr(view - view.mean(axis=0))[0] for view in VIEWS.values()])
    expected = (np.linalg.svd(bases, compute_uv=False)[0] ** 2 - 1) / 2
    assert_allclose([model.correlations[0], model.score(VIEWS)[0]], expected)


def test_sparse_pairs(saved):
    model, cross = saved("sparse"), np.abs(np.corrcoef(X.T, Y.T)[:3, 3:])
    assert_allclose(model.score(X, Y), [cross.max()])
    assert list(model.x_selected[0]) == ["abç"[cross.max(axis=1).argmax()]]


@pytest.mark.parametrize("kind", ["kernel", "additive"])
def test_nonlinear_pairs(saved, kind):
    model = saved(kind)
    u, v = model.encode_x(X), model.encode_y(Y)
    assert model.kind == kind
    assert_allclose(np.c_[u, v].std(axis=0), 1, rtol=2e-3)
    assert_allclose(np.diag(np.corrcoef(u.T, v.T), 2), model.fitted_correlations, rtol=1e-6)


def test_an_autoregression(saved):
    assert_allclose(
        saved("var").forecast(Y[:-1], 1).mean[0], fitted(np.c_[Y[1:-1], Y[:-2]], Y[2:])[-1]
    )


def test_gaps_are_filled_as_they_were(saved):
    model = saved("imputed")
    assert_allclose(model.score(GAPPY, Y), model.correlations)
    assert_allclose(model.correlations, correlations(X, Y), atol=0.03)


def test_categories_and_lags(saved):
    sites = np.eye(3)[np.arange(2, 400) % 3]
    x, y = np.c_[X[2:], X[:-2]], Y[2:]
    expected = correlations(x - fitted(sites, x), y - fitted(sites, y))
    assert_allclose(saved("sites-and-lags").score(X, Y, confounds=SITES), expected)


def test_trial_means(saved):
    x, y = X.reshape(8, 50, 3), Y.reshape(8, 50, 2)
    expected = correlations(*((side - side.mean(axis=0)).reshape(400, -1) for side in (x, y)))
    assert_allclose(saved("trials").score(x, y), expected)


def test_a_grid_with_an_empty_cell(saved):
    model = saved("field")
    assert_allclose(model.predict(FIELD), fitted(X, Y))
    assert np.isnan(model.to_xarray("x_loadings").isel(lat=1, lon=1)).all()


def test_streams_go_on(saved):
    tables, delayed = saved("stream-of-tables"), saved("stream-with-lags")
    tables.update(*(view[SAVED_ROWS:] for view in VIEWS.values()), weights=WEIGHTS[SAVED_ROWS:])
    assert_allclose(tables.matrix, np.cov(np.hstack([*VIEWS.values()]).T, aweights=WEIGHTS))
    delayed.update(X[SAVED_ROWS:], Y[SAVED_ROWS:])
    assert_allclose(delayed.matrix, np.cov(np.c_[X[2:], X[:-2], Y[2:]].T))


def test_results():
    results, expected = opened(FOLDER / "results.pickle"), correlations(X, Y)
    assert_allclose(results["pairwise"].mean_correlation[0, 1], expected.mean())
    alone, both = (Y[1:, 1] - fitted(past, Y[1:, 1]) for past in (Y[:-1, 1], Y[:-1]))
    assert_allclose(results["transfer"].bits[0, 1], np.log2(alone.std() / both.std()))
    assert results["significance"].count() == 2
    low, high = results["intervals"].correlations.T
    assert np.all((low < expected) & (expected < high))
    for result in results.values():
        assert len(result.to_frame()) and "<table>" in result._repr_html_()
