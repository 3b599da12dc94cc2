"""Shrinkage, wide data, principal components, confounds and unbiased bits, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import digamma

import ppa_rs as ppa
import ridge

SHAPES = [(200, 7, 4), (30, 28, 9), (25, 60, 8), (25, 300, 70)]


def assert_same_maps(found, expected):
    signs = np.sign((found * expected).sum(axis=1, keepdims=True))
    assert_allclose(found, signs * expected, atol=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("shrinkage", [0.01, 0.5, (0.9, 0.2)])
@pytest.mark.parametrize("confounds", [0, 3])
def test_shrinkage_is_ridge_cca_on_either_route(rng, shape, shrinkage, confounds):
    x, y = ridge.views(rng, *shape)
    z = rng.normal(size=(len(x), confounds)) + x[:, :confounds] if confounds else None
    r, x_map, y_map = ridge.solve(ridge.residuals(x, z), ridge.residuals(y, z), shrinkage)
    pairs = ppa.fit(x, y, k=3, shrinkage=shrinkage, confounds=z)
    assert_allclose(pairs.correlations, r[:3], atol=1e-10)
    assert_same_maps(pairs.x_map, x_map[:3])
    assert_same_maps(pairs.y_map, y_map[:3])


@pytest.mark.parametrize("p", [41, 75, 76])
def test_nearly_square_rows_on_both_sides_of_the_change_of_route(rng, p):
    x, y = ridge.views(rng, 40, p, 5)
    r, x_map, _ = ridge.solve(x, y, 0.2)
    pairs = ppa.fit(x, y, shrinkage=0.2)
    assert pairs.rank == (p, 5)
    assert_allclose(pairs.correlations, r, atol=1e-10)
    assert_same_maps(pairs.x_map, x_map)


def test_the_wide_route_equals_the_covariance_route(rng):
    x, y = ridge.views(rng, 20, 90, 45)
    wide = ppa.fit(x, y, shrinkage=(0.3, 0.6))
    assert len(wide) == 19
    square = ppa.from_covariance(np.cov(x, y, rowvar=False), split=90, shrinkage=(0.3, 0.6), k=19)
    for name in ("correlations", "information", "x_map", "y_map", "x_loadings", "y_loadings"):
        assert_allclose(getattr(wide, name), getattr(square, name), atol=1e-8, err_msg=name)


def test_wide_data_needs_no_square_matrix(rng):
    x, y = ridge.views(rng, 12, 40_000, 3)
    assert ppa.fit(x, y, shrinkage=0.5, k=2).x_map.shape == (2, 40_000)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("shrinkage", [0.0, 0.4])
def test_pca_is_svcca_in_the_original_variables(rng, shape, shrinkage):
    x, y = ridge.views(rng, *shape)
    r, x_map, _ = ridge.solve(x, y, shrinkage, pca=3)
    pairs = ppa.fit(x, y, pca=3, shrinkage=shrinkage)
    assert_allclose(pairs.correlations, r, atol=1e-10)
    assert_same_maps(pairs.x_map, x_map)
    loadings = np.corrcoef(pairs.encode_x(x), x, rowvar=False)[:3, 3:]
    assert_allclose(pairs.x_loadings, loadings, atol=1e-9)


def test_pca_by_share_of_variance(rng):
    x, y = ridge.views(rng, 300, 12, 6)
    variances = np.linalg.eigvalsh(np.cov(x, rowvar=False))[::-1]
    needed = 1 + np.searchsorted(np.cumsum(variances) / variances.sum(), 0.8)
    assert ppa.fit(x, y, pca=(0.8, None)).rank == (needed, 6)


@pytest.mark.parametrize("shape", [(100, 5, 4), (30, 50, 4)])
def test_confounds_leave_new_rows_by_the_fitted_coefficients(rng, shape):
    x, y = ridge.views(rng, *shape)
    z, fitted, new = rng.normal(size=(len(x), 2)) + y[:, :2], slice(20), slice(20, None)
    pairs = ppa.fit(x[fitted], y[fitted], confounds=z[fitted], shrinkage=0.2)
    expected = ridge.residuals(x, z, fitted)[new] @ pairs.x_map.T
    assert_allclose(pairs.encode_x(x[new], confounds=z[new]), expected, atol=1e-9)
    with pytest.raises(ValueError, match="confounds"):
        pairs.encode_x(x)


def test_confounds_use_up_rows(rng):
    x, y, z = rng.normal(size=(3, 12, 4))
    assert len(ppa.fit(x, y)) == 4
    with pytest.raises(ValueError, match="left after the confounds"):
        ppa.fit(x, y, confounds=z)


def test_unbiased_information_follows_the_digamma_formula(rng):
    x, y = ridge.views(rng, 80, 6, 3)

    def b(d):
        return digamma((80 - np.arange(1, d + 1)) / 2).sum()

    pairs = ppa.fit(x, y)
    expected = pairs.mutual_information - (b(6) + b(3) - b(9)) / (2 * np.log(2))
    assert pairs.unbiased_information == pytest.approx(expected, abs=1e-10)
    assert f"{expected:.3f} unbiased" in pairs.summary()
    assert pairs.top(2).unbiased_information is None
    assert ppa.fit(x, y, shrinkage=0.1).unbiased_information is None


@pytest.mark.parametrize("confounds", [0, 60])
def test_noise_averages_no_unbiased_bits(rng, confounds):
    def noise():
        z = rng.normal(size=(200, confounds)) if confounds else None
        return ppa.fit(*rng.normal(size=(2, 200, 10)), confounds=z)

    fits = [noise() for _ in range(150)]
    assert np.mean([pairs.mutual_information for pairs in fits]) > 0.35
    assert abs(np.mean([pairs.unbiased_information for pairs in fits])) < 0.02
