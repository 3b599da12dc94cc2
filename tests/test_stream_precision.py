"""Streams and windows know how coarsely their rows were rounded, as `fit` does."""

import pickle

import numpy as np
import pandas as pd
import pytest

import oracle
import ppa_rs as ppa
from oracle import assert_close
from ppa_rs.sklearn import PPA

ROUNDINGS = [(np.float32, 0.0), (np.float32, 1000.0), (np.float64, 1e10)]


def fed(x, y, chunk=50, **settings):
    stream = ppa.Covariance(x.shape[1], y.shape[1], **settings)
    for start in range(0, len(x), chunk):
        stream.update(x[start : start + chunk], y[start : start + chunk])
    return stream


def referenced(rng, dtype, mean, p=6, n=600):
    """Channels less their average, which leaves one direction that is only rounding."""
    x, y = oracle.ordinary(rng, n, p, 3)
    return (x - x.mean(axis=1, keepdims=True) + mean).astype(dtype), y


def determined(rng, dtype, mean):
    x, y = oracle.ordinary(rng, 600)
    y[:, 0] = x[:, 0] - 0.3 * x[:, 1]
    return (x + mean).astype(dtype), (y + mean).astype(dtype)


@pytest.mark.parametrize(("dtype", "mean"), ROUNDINGS)
@pytest.mark.parametrize("p", [6, 40])
@pytest.mark.parametrize("chunk", [1, 50, 600])
def test_a_direction_of_rounding_is_dropped(dtype, mean, p, chunk, rng):
    x, y = referenced(rng, dtype, mean, p)
    pairs = fed(x, y, chunk).pairs()
    assert pairs.rank == (p - 1, 3)
    expected = oracle.correlations(oracle.joint_covariance(x[:, 1:].astype(float), y), p - 1)
    assert_close(pairs.correlations, expected, 1e-4)


@pytest.mark.parametrize(("dtype", "mean"), ROUNDINGS)
@pytest.mark.parametrize("settings", [{}, {"window": 200}, {"halflife": 100}])
def test_a_pair_exact_but_for_rounding_has_infinite_bits(dtype, mean, settings, rng):
    stream = fed(*determined(rng, dtype, mean), **settings)
    assert stream.mutual_information == np.inf
    assert np.isinf(stream.pairs().information).tolist() == [True, False, False]


@pytest.mark.parametrize(("dtype", "mean"), ROUNDINGS)
def test_rolling_windows_follow_the_same_rules(dtype, mean, rng):
    assert np.isinf(ppa.rolling_information(*determined(rng, dtype, mean), window=100)).all()
    x, y = referenced(rng, dtype, mean)
    windows = [slice(start, start + 100) for start in range(0, 501, 20)]
    matrices = [oracle.joint_covariance(x[rows, 1:].astype(float), y[rows]) for rows in windows]
    expected = [oracle.determinant_bits(matrix, 5) for matrix in matrices]
    assert_close(ppa.rolling_information(x, y, window=100, step=20), expected, 1e-3)


def test_a_weak_direction_well_above_the_rounding_is_kept(rng):
    x, y = oracle.ordinary(rng, 600)
    x[:, 3] = x[:, 0] + 1e-4 * y[:, 0] + 1e-4 * x[:, 3]
    x = x.astype(np.float32)
    pairs = fed(x, y).pairs()
    assert pairs.rank == (4, 3)
    assert_close(pairs.correlations, oracle.exact(x.astype(float), y).correlations, 1e-6)


def test_float32_columns_do_not_raise_the_floor_for_the_others(rng):
    x = rng.normal(size=(3000, 300)) + 3 * rng.normal(size=(3000, 1))
    y = (x + rng.normal(size=x.shape)).astype(np.float32)
    plain = oracle.determinant_bits(oracle.joint_covariance(x, y.astype(float)), 300)
    x[:, 3] = x[:, 0] + 1e-4 * x[:, 3]
    pairs = fed(x, y, 3000).pairs()
    assert pairs.rank == (300, 300)
    assert_close(pairs.mutual_information, plain, 1e-3)


@pytest.mark.parametrize("options", [{}, {"pca": 4}, {"epsilon": 0.0}], ids=str)
def test_the_rules_for_moments_still_hold_beside_a_float32_column(options, rng):
    x, y = oracle.ordinary(rng, 600)
    y[:, 0] = x[:, 0] - 0.3 * x[:, 1]
    x[:, 3] = x[:, 1] + x[:, 2]
    frame = pd.DataFrame(y).astype({2: np.float32})
    pairs = fed(x, frame, 600).pairs(**options)
    assert pairs.rank == (3, 3)
    assert np.isinf(pairs.information).tolist() == [True, False, False]


def test_precision_survives_saving_merging_weights_and_frames(rng, tmp_path):
    x, y = referenced(rng, np.float32, 1000.0)
    stream, weighted = fed(x, y), ppa.Covariance(6, 3)
    weighted.update(x[:99], y[:99], weights=np.full(99, 2.0))
    stream.save(tmp_path / "stream.npz")
    for kept in (
        ppa.load(tmp_path / "stream.npz"),
        pickle.loads(pickle.dumps(stream)),
        stream.merge(ppa.Covariance(6, 3)),
        ppa.Covariance(6, 3).merge(stream),
        fed(pd.DataFrame(x), pd.DataFrame(y)),
        weighted,
    ):
        assert kept.pairs().rank == (5, 3)
    assert PPA().fit(x, y).partial_fit(x[:9].astype(float), y[:9]).pairs_.rank == (5, 3)


@pytest.mark.parametrize("reversible", [False, True])
def test_a_lagged_stream_knows_it_on_both_sides(reversible, rng):
    stream = ppa.LaggedCovariance(6, lag=2)
    stream.update(referenced(rng, np.float32, 1000.0)[0])
    assert stream.pairs(reversible=reversible).rank == (5, 5)


def test_chunks_that_add_no_rows_change_no_precision(rng):
    x, y = oracle.ordinary(rng, 600)
    stream = fed(x + 1e8, y)
    stream.update(np.empty((0, 4), np.float32), np.empty((0, 3), np.float32))
    with oracle.refused("NaN"):
        stream.update(np.full((1, 4), np.nan, np.float32), y[:1])
    assert stream.pairs().rank == (4, 3)


def test_a_row_of_no_weight_sets_no_origin(rng):
    stream, (x, y) = ppa.Covariance(1, 1), rng.normal(size=(2, 50, 1))
    stream.update(np.array([[2**63 - 1]]), [[0.0]], weights=[0])
    stream.update(x, y)
    np.testing.assert_allclose(stream.matrix, np.cov(x.T, y.T))


def test_a_window_refuses_rows_that_its_origin_would_round_away(rng):
    stream = ppa.Covariance(1, 1, window=30)
    stream.update(np.array([[-(2**63)]]), [[0.0]])
    with pytest.raises(ValueError, match="mark for a missing value"):
        stream.update(*rng.normal(size=(2, 50, 1)))
    assert stream.rows_seen == 1
