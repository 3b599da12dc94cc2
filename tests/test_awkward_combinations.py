"""Options and data that are each ordinary, but easy to get wrong together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppa_rs as ppa


def correlations(x, y):
    bases = [np.linalg.qr(rows - rows.mean(axis=0))[0] for rows in (x, y)]
    return np.linalg.svd(bases[0].T @ bases[1])[1]


@pytest.mark.parametrize(("dtype", "unit", "tolerance"), [("f8", 1e12, 1e-9), ("f4", 1e4, 1e-5)])
@pytest.mark.parametrize("count", [2, 3])
def test_pca_of_a_covariance_keeps_small_components_among_mixed_units(
    rng, dtype, unit, tolerance, count
):
    x = rng.normal(size=(500, 3)) @ (np.eye(3) + 0.3 * rng.normal(size=(3, 3)))
    y = x[:, 1:] + rng.normal(size=(500, 2))
    x *= [unit, 2, 1]
    scores = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[0][:, :count]
    pairs = ppa.from_covariance(np.cov(x.T, y.T).astype(dtype), split=3, pca=(count, None))
    assert pairs.rank == (count, 2)
    assert_allclose(pairs.correlations, correlations(scores, y), atol=tolerance)


@pytest.mark.parametrize(("dtype", "mean", "std"), [("f4", 1e4, 0.01), ("f2", 100, 1)])
def test_many_coarse_but_independent_columns_are_all_kept(rng, dtype, mean, std):
    x = (mean + std * rng.normal(size=(2000, 100))).astype(dtype)
    y = (x[:, :2].astype(float) - mean) / std + rng.normal(size=(2000, 2))
    pairs = ppa.fit(x, y)
    assert pairs.rank == (100, 2)
    assert_allclose(pairs.correlations, correlations(x.astype(float), y), atol=1e-10)


def test_skipped_rows_keep_their_places(rng):
    x = rng.normal(size=(500, 2))
    y = x + rng.normal(size=(500, 2))
    x[3, 0] = y[400, 0] = np.nan
    pairs = ppa.fit(x, y, missing="drop")
    assert_allclose(pairs.encode_x(x, missing="drop"), (x - pairs.x_mean) @ pairs.x_map.T)
    assert_allclose(pairs.encode_y(y, missing="drop"), (y - pairs.y_mean) @ pairs.y_map.T)
    assert np.isnan(pairs.predict(x, missing="drop")).any(axis=1).nonzero()[0].tolist() == [3]
    assert np.isnan(pairs.signal(x, y, missing="drop")[:, 0]).nonzero()[0].tolist() == [3, 400]
    assert_allclose(pairs.score(x, y, missing="drop"), pairs.correlations)


@pytest.mark.parametrize("pca", [None, 2, (None, 2)])
def test_timescales_with_shrinkage_are_those_of_the_latent_numbers(rng, pca):
    z = ppa.ARProcess(np.diag([0.99, 0.8, 0.3]), np.eye(3)).simulate(5000, seed=0)
    z = z @ rng.normal(size=(3, 3))
    pairs = ppa.fit_lagged(z, lag=2, shrinkage=0.1, pca=pca)
    u, v = pairs.encode_x(z[:-2]), pairs.encode_y(z[2:])
    own = [np.corrcoef(a, b)[0, 1] for a, b in zip(u.T, v.T, strict=True)]
    assert_allclose(pairs.timescales, -2 / np.log(own), rtol=1e-8)


@pytest.mark.parametrize("weight", [0.01, 0.0102, 0.5])
def test_the_bias_is_unknown_when_weights_cannot_be_counts(rng, weight):
    x, y = rng.normal(size=(500, 3)), rng.normal(size=(500, 2))
    assert ppa.fit(x, y, weights=np.full(500, weight)).unbiased_information is None


def test_a_list_of_state_vectors_is_not_taken_for_many_trajectories(rng):
    z = rng.normal(size=(300, 3))
    with pytest.raises(ValueError, match=r"np\.array\(z\)"):
        ppa.fit_lagged(list(z), lag=1)
    assert ppa.fit_lagged(list(z.T), lag=1).n_samples == 3 * 299
    assert ppa.fit_lagged(z[..., None], lag=1).n_samples == 300 * 2


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("width", [5, 31, 32, 70, 150, 300])
def test_redundant_columns_anywhere_among_many_change_nothing(rng, width, dtype):
    x = (rng.normal(size=(4 * width + 50, width)) + 3).astype(dtype)
    y = x[:, -3:].astype(float) + rng.normal(size=(len(x), 3))
    extras = np.column_stack([x[:, 0], x[:, 0] + x[:, 1], 3 * x[:, 2], x[:, 1] - x[:, -1]])
    padded = np.insert(x, [1, 2, width // 2 + 1, width], extras, axis=1)
    pairs = ppa.fit(padded, y)
    assert pairs.rank == (width, 3)
    tolerance = 1e-12 if dtype == "f8" else 1e-6
    assert_allclose(pairs.correlations, correlations(x.astype(float), y), atol=tolerance, rtol=0)
    u, v = pairs.encode_x(padded), pairs.encode_y(y)
    assert_allclose(np.cov(u.T), np.eye(3), atol=1e-11)
    assert_allclose(u.T @ v / (len(x) - 1), np.diag(pairs.correlations), atol=1e-11)
