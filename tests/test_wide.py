"""Data with more columns than rows keep the accuracy promise, on every route."""

import mpmath
import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.linalg.lapack import dgejsv

import oracle
import ppa_rs as ppa
import ridge
import routes
from oracle import assert_close, refused

WITH_CONFOUNDS = {name: fit for name, fit in routes.FROM_ROWS.items() if name != "estimator"}


def sharing_one_signal(rng, n=40, p=60):
    signal = rng.normal(size=(n, 1))
    return signal + rng.normal(size=(n, p)), signal + rng.normal(size=(n, 3))


def leading_correlations(x, y, count, confounds=None):
    """Jacobi's SVD keeps the small components of columns in very different units."""
    x, y = ridge.residuals(x, confounds), ridge.residuals(y, confounds)
    components = dgejsv(x.T, joba=2, jobu=0, jobv=0)[2][:, :count]
    return np.linalg.svd(components.T @ np.linalg.qr(y)[0], compute_uv=False)


def shrunk_correlations(x, y, shrinkage):
    """In mpmath, through the Gram matrix of x."""
    with mpmath.workdps(60):
        n, s = len(x), mpmath.mpf(shrinkage)
        centring = mpmath.eye(n) - mpmath.ones(n) / n
        x, y = (centring * mpmath.matrix(side.tolist()) for side in (x, y))
        x, y = (t * mpmath.diag([1 / mpmath.norm(t[:, j]) for j in range(t.cols)]) for t in (x, y))
        gram = (1 - s) * x * x.T
        white = y * (mpmath.cholesky((1 - s) * y.T * y + s * mpmath.eye(y.cols)) ** -1).T
        squares = (1 - s) * white.T * gram * ((gram + s * mpmath.eye(n)) ** -1 * white)
        values = mpmath.eigsy((squares + squares.T) / 2, eigvals_only=True)
        return np.sqrt(np.array(sorted(values, reverse=True), float))


def assert_scores_its_own_rows(pairs, x, y, r, confounds=None, atol=1e-10):
    assert_close(pairs.correlations, r, atol)
    u = pairs.encode_x(x, confounds=confounds)
    assert_close(np.cov(u.T), np.eye(len(r)), 10 * atol)
    assert_close(pairs.score(x, y, confounds=confounds), r, 10 * atol)


@routes.each(routes.ALL)
@pytest.mark.parametrize("unit", [1e3, 1e8, 1e13])
def test_one_huge_column_leaves_the_other_components(fit, unit, rng):
    x, y = sharing_one_signal(rng)
    x[:, 0] = unit * rng.normal(size=40)
    pairs = fit(x, y, pca=(5, None))
    assert pairs.rank == (5, 3)
    assert_scores_its_own_rows(pairs, x, y, leading_correlations(x, y, 5))


@routes.each(WITH_CONFOUNDS)
@pytest.mark.parametrize(("kind", "count"), [("huge column", 5), ("spectra", 5), ("spectra", 22)])
def test_components_free_of_confounds(fit, kind, count, rng):
    (x, y), confounds = sharing_one_signal(rng), rng.normal(size=(40, 2))
    if kind == "spectra":
        peaks = np.linspace(0, 10, 300) - np.linspace(0, 10, 60)[:, None]
        x = x @ np.exp(-(peaks**2)) + 5
    else:
        x[:, 0] = 1e6 * rng.normal(size=40)
    pairs = fit(x, y, pca=(count, None), confounds=confounds)
    r = leading_correlations(x, y, count, confounds)
    assert_scores_its_own_rows(pairs, x, y, r, confounds)


@pytest.mark.parametrize("size", [1e7, 1e10])
def test_components_beside_an_outlying_row(size, rng):
    x, y = sharing_one_signal(rng)
    x[3] *= size
    pairs = ppa.fit(x, y, pca=(5, None))
    assert_scores_its_own_rows(pairs, x, y, leading_correlations(x, y, 5), atol=1e-15 * size)


def test_no_more_components_than_the_rank(rng):
    x, y = sharing_one_signal(rng, p=4)
    pairs = ppa.fit(x @ rng.normal(size=(4, 700)), y, pca=(9, None))
    assert pairs.rank == (4, 3)
    assert_close(pairs.correlations, oracle.exact(x, y).correlations)


@pytest.mark.parametrize(("p", "shrinkage"), [(24, 0.5), (70, 0.5), (70, 1e-4)])
def test_shrinkage_beside_an_outlying_row(p, shrinkage, rng):
    x, y = sharing_one_signal(rng, 16, p)
    x[3] *= 1e7
    r = shrunk_correlations(x, y, shrinkage)
    for fit in routes.ALL.values():
        assert_close(fit(x, y, shrinkage=shrinkage).correlations, r, 1e-10)


@routes.each(routes.ALL)
@pytest.mark.parametrize(("width", "dtype"), [(50, float), (12, float), (90, np.float32)])
def test_shrinkage_makes_no_more_pairs_than_the_rank(fit, width, dtype, rng):
    x = (rng.normal(size=(20, 2)) @ rng.normal(size=(2, width))).astype(dtype)
    y = rng.normal(size=(20, 6))
    assert_close(fit(x, y, shrinkage=0.5).correlations, ridge.solve(x, y, 0.5)[0][:2], 1e-7)


def slow_modes(z, shrinkage=0.0, count=None):
    """TICA in the span of the rows, where the standardised ridge is still a multiple of I."""
    pooled = np.vstack([z[:-1], z[1:]])
    rows = (z - pooled.mean(axis=0)) / (pooled.std(axis=0) if shrinkage else 1)
    axes = np.linalg.svd(np.vstack([rows[:-1], rows[1:]]), full_matrices=False)[2]
    rows = rows @ axes[:count].T / np.sqrt(len(pooled))
    now, later = rows[:-1], rows[1:]
    own = (1 - shrinkage) * (now.T @ now + later.T @ later) + shrinkage * np.eye(rows.shape[1])
    values = eigh((1 - shrinkage) * (now.T @ later + later.T @ now), own, eigvals_only=True)
    return values[np.argsort(-np.abs(values))]


def test_tica_of_wide_data(rng):
    z = ridge.autoregressive(rng, 30, 40_000, 0.8)  # Too wide for any square matrix.
    shrunk = ppa.fit_lagged(z, lag=1, reversible=True, shrinkage=0.5)
    assert_close(shrunk.correlations, slow_modes(z, 0.5)[:29], 1e-10)
    cut = ppa.fit_lagged(z, lag=1, reversible=True, pca=6)
    assert_close(cut.correlations, slow_modes(z, count=6), 1e-10)
    with refused("shrinkage"):
        ppa.fit_lagged(z, lag=1, reversible=True)


@routes.each(routes.LAGGED)
def test_one_shared_map_spends_the_rows_once(fit, rng):
    z = ridge.autoregressive(rng, 100, 60, 0.8)
    assert_close(fit(z, lag=1, reversible=True).correlations, slow_modes(z), 1e-10)
    with refused("shrinkage"):
        fit(z, lag=1)


def test_a_process_needs_only_the_rows_of_a_regression(rng):
    z = rng.normal(size=(17, 8))
    design = np.column_stack([z[:-1], np.ones(16)])
    assert_close(
        ppa.ARProcess.fit(z).transition, np.linalg.lstsq(design, z[1:], rcond=None)[0][:8].T, 1e-10
    )


def test_real_omics_in_float32(data_dir):
    with np.load(data_dir / "views" / "tcga.npz") as tables:
        x, y = tables["train_mrna"], tables["train_mirna"]
    r = ridge.solve(x.astype(float), y.astype(float), 0.3)[0][:149]
    for fit in routes.ALL.values():
        assert_close(fit(x, y, shrinkage=0.3).correlations, r, 1e-10)
