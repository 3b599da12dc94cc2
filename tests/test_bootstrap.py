"""Bootstrap intervals. Their coverage is measured in test_calibration.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import ppa_rs as ppa
import ridge


def width(interval):
    return np.diff(interval).squeeze()


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_with_many_rows_the_interval_is_fishers(rng, level):
    x, noise = rng.normal(size=(2, 4000))
    z = np.arctanh(np.corrcoef(x, x + noise)[0, 1])
    margin = {0.8: 1.2816, 0.95: 1.96}[level] / np.sqrt(4000 - 3)
    found = ppa.bootstrap(x, x + noise, level=level, block=1, seed=0)
    expected = np.tanh([z - margin, z + margin])
    assert_allclose(found.correlations[0], expected, atol=0.15 * width(expected) / 2)
    assert_allclose(found.mutual_information, -0.5 * np.log2(1 - expected**2), atol=0.006)
    chosen = ppa.bootstrap(x, x + noise, level=level, seed=0)
    assert 0.85 < width(chosen.correlations) / width(expected) < 1.3


def test_signs_are_aligned_when_the_largest_loading_is_a_toss_up(rng):
    shared = rng.normal(size=(500, 1))
    x, y = shared * [2, -2, 0] + rng.normal(size=(2, 500, 3))
    found = ppa.bootstrap(x, y, seed=0, resamples=200)
    assert found.x_loadings.shape == found.y_loadings.shape == (3, 3, 2)
    assert (width(found.x_loadings[0, :2]) < 0.1).all()
    assert (width(found.y_loadings[0, :2]) < 0.1).all()


def test_noise_gets_intervals_that_reach_zero(rng):
    found = ppa.bootstrap(*rng.normal(size=(2, 200, 10)), seed=0, resamples=200)
    assert found.pairs.correlations[0] > 0.3
    assert not found.correlations[:, 0].any()
    assert found.mutual_information[0] == 0
    assert found.mutual_information[1] < found.pairs.mutual_information


def test_series_get_blocks_and_wider_intervals(rng):
    x, noise = (ridge.autoregressive(rng, 2000, 2, 0.9) for _ in range(2))
    chosen, single = (
        ppa.bootstrap(x, x + noise, block=b, seed=0, resamples=200) for b in (None, 1)
    )
    assert 20 < chosen.block < 120
    assert f"blocks of {chosen.block} rows" in repr(chosen)
    assert width(chosen.mutual_information) > 2.4 * width(single.mutual_information)


def test_repeating_rows_within_groups_narrows_nothing(rng):
    x, y = ridge.views(rng, 60, 3, 2)
    subjects = np.tile(np.arange(60), 4)
    once = ppa.bootstrap(x, y, seed=0, resamples=200)
    repeated = ppa.bootstrap(x[subjects], y[subjects], groups=subjects, seed=0, resamples=200)
    assert_allclose(repeated.correlations, once.correlations, atol=1e-6)


def test_units_dropped_rows_and_redundant_columns_change_nothing(rng):
    x, y = ridge.views(rng, 120, 3, 2)
    plain = ppa.bootstrap(x[10:], y[10:], seed=0, resamples=100)
    x = np.hstack([x, x[:, :1] - x[:, 1:2], np.ones((120, 1))]) * 1e-140
    x[:10, 0] = np.nan
    awkward = ppa.bootstrap(x, y * 1e140, missing="drop", seed=0, resamples=100)
    assert_allclose(awkward.correlations, plain.correlations, atol=1e-6)
    assert_allclose(awkward.mutual_information, plain.mutual_information, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"shrinkage": 0.3}, {"pca": 3}, {"confounds": 2}])
def test_refits_from_sums_match_refits_from_rows(rng, options):
    x, y = ridge.views(rng, 300, 5, 4)
    if "confounds" in options:
        options = {"confounds": rng.normal(size=(300, 2)) + x[:, :2], "shrinkage": 0.3}
    quick = ppa.bootstrap(x, y, seed=0, resamples=60, **options)
    full = ppa.bootstrap(x * 1e160, y, seed=0, resamples=60, **options)  # Too large to square.
    for name in ("correlations", "mutual_information", "x_loadings", "y_loadings"):
        assert_allclose(getattr(quick, name), getattr(full, name), atol=1e-4, err_msg=name)


def test_a_column_with_no_value_has_no_interval(rng):
    x, y = ridge.views(rng, 200, 3, 2)
    x[:, 1] = np.nan
    found = ppa.bootstrap(x, y, missing="drop", seed=0, resamples=50)
    assert np.isnan(found.x_loadings[:, 1]).all()
    assert np.isfinite(found.x_loadings[:, ::2]).all()
    assert "nan" not in repr(found)


@pytest.mark.parametrize("reversible", [False, True])
def test_timescales_of_trajectories_are_covered(rng, reversible):
    runs = [lfilter([1], [1, -0.9], rng.normal(size=(3000, 1)), axis=0) for _ in range(10)]
    found = ppa.bootstrap(runs, lag=3, reversible=reversible, seed=0, resamples=200)
    (low, high), truth = found.timescales[0], -1 / np.log(0.9)
    assert 0.8 * truth < low < truth < high < 1.25 * truth
    assert "at most" in found.to_frame()


def test_an_exact_pair_is_exact_in_every_resample(rng):
    x, noise = rng.normal(size=(2, 80, 2))
    found = ppa.bootstrap(x, x + noise * [0, 1], seed=0, resamples=50)
    assert found.correlations[0].tolist() == [1, 1]
    assert np.isinf(found.mutual_information).all()
    assert np.isfinite(found.x_loadings).all()


def test_a_constant_side_has_no_pairs_and_no_bits(rng):
    found = ppa.bootstrap(np.ones(30), rng.normal(size=(30, 2)), resamples=20)
    assert found.correlations.shape == (0, 2)
    assert not found.mutual_information.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level is 95"),
        ({"resamples": 3}, "resamples is 3"),
        ({"block": 20}, "block is 20"),
        ({"groups": np.zeros(30)}, "too few groups"),
        ({"confounds": np.random.default_rng(1).normal(size=(30, 16))}, "distinct rows"),
    ],
)
def test_refusals(rng, options, message):
    with pytest.raises(ValueError, match=message):
        ppa.bootstrap(*rng.normal(size=(2, 30, 3)), **{"resamples": 50} | options)
