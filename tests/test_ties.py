"""Means that are removed tie rows together, which must not pass for a relation or hide one."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal, stats

import ppa_rs as ppa
from ppa_rs._data.reader import read_pair
from ppa_rs._inference.contrasts import untied


def false_alarms(draw, runs=60):
    """Whether they are too many for a true 5%."""
    tests = (
        ppa.significance(**draw(np.random.default_rng(s)), resamples=39, seed=s)
        for s in range(runs)
    )
    return sum(test.count() > 0 for test in tests) > stats.binom.isf(0.005, runs, 0.05)


@pytest.mark.parametrize("weighted", [False, True])
def test_contrasts_have_the_moments_of_residual_trials(weighted, rng):
    x = rng.normal(size=(5, 30, 3)) + rng.normal(size=(30, 3))
    x[0, :4] = x[3, 2:9] = np.nan
    weights = rng.uniform(0.2, 2, (5, 30)) if weighted else np.ones((5, 30))
    rows = read_pair(x, x, trials="residual", missing="drop", weights=list(weights))
    shares = (weights * np.isfinite(x[..., 0]))[..., None]
    residuals = np.nan_to_num(x - np.nansum(shares * x, axis=0) / shares.sum(axis=0))
    found = np.array([np.asarray(trial) for trial in untied(rows).tables[0]])
    found = np.nan_to_num(found - np.nansum(shares * x, axis=(0, 1)) / shares.sum())
    moments = (np.einsum("gti,gtj->ij", shares * own, own) for own in (found, residuals))
    assert_allclose(*moments, rtol=1e-10)


@pytest.mark.parametrize("options", [{}, {"keep": 3, "shrinkage": 0.3}])
def test_residual_trials_do_not_leak_into_held_out_rows(options, rng):
    x, y = rng.normal(size=(2, 2, 100, 30))
    assert abs(ppa.cross_validate(x, y, trials="residual", k=1, **options).correlations[0]) < 0.35
    y[..., 0] += 2 * x[..., 0]
    assert ppa.cross_validate(x, y, trials="residual", k=1, **options).correlations[0] > 0.5
    assert ppa.significance(x, y, trials="residual", k=1, seed=0, **options).count() == 1


def test_residual_trials_give_no_bits_in_noise(rng):
    for x, y in rng.normal(size=(5, 2, 2, 300, 2)):
        assert ppa.information_bound(x, y, trials="residual").low == 0


@pytest.mark.parametrize("scale", [1, 100])
def test_one_large_group_is_no_evidence(scale):
    groups = np.repeat(np.arange(31), [100 * scale] + [5 * scale] * 30)

    def draw(rng):
        x, y = rng.normal(size=(2, 31, 2))[:, groups] + 0.5 * rng.normal(size=(2, len(groups), 2))
        return {"x": x, "y": y, "groups": groups}

    assert not false_alarms(draw)
    given = draw(np.random.default_rng(0))
    assert ppa.significance(given["x"], given["x"] + given["y"], groups=groups).count() > 0


@pytest.mark.parametrize("subjects", [30, 100])
def test_a_panel_of_noise_does_not_predict_itself(subjects, rng):
    options = {"lag": 1, "within": [np.full(10, subject) for subject in range(subjects)]}
    assert not false_alarms(lambda rng: {"x": list(rng.normal(size=(subjects, 10, 1)))} | options)
    walks = list(rng.normal(size=(subjects, 10, 1)).cumsum(axis=1))
    assert ppa.significance(walks, seed=0, **options).count() == 1


def test_a_table_sorted_by_a_skewed_column_keeps_its_effect():
    table = sm.datasets.cancer.load_pandas().data
    assert ppa.significance(table.population, table.cancer, seed=0).p_values[0] < 0.005
    low, high = ppa.bootstrap(table.population, table.cancer, seed=0).correlations[0]
    assert 0.9 < low < stats.pearsonr(table.population, table.cancer).statistic < high


def test_classes_with_batches_have_narrow_intervals(rng):
    classes = np.repeat(np.eye(3), 120, axis=0)[:, :2]
    x = 3 * classes + rng.normal(size=(360, 2)) + np.repeat(0.3 * rng.normal(size=(12, 2)), 30, 0)
    assert np.ptp(ppa.bootstrap(x, classes, seed=0).correlations, axis=1).max() < 0.3


def test_trends_alone_share_no_bits():
    for seed in range(4):
        x, y = np.cumsum(1 + np.random.default_rng(seed).normal(size=(2, 200)), axis=1)
        assert ppa.information_bound(x, y).bits == 0
        assert np.isnan(ppa.fit_nonlinear(x, y, k=1).correlations[0])
    assert ppa.information_bound(x, x + np.sin(y)).low > 0


def test_the_best_count_of_components_is_not_flattered(rng):
    sides = rng.normal(size=(40, 2, 30, 20)) / np.arange(1, 21)
    checks = (ppa.cross_validate(x, y, k=1, pca="auto", shrinkage=0) for x, y in sides)
    held_out, best = np.mean([(c.correlations[0], c.pca_curve[:, 0].max()) for c in checks], axis=0)
    assert held_out < 0.15 < best


def test_groups_that_cannot_be_shuffled_are_refused(rng):
    groups = np.repeat(np.arange(20), [2, *range(2, 21)])
    x, y = rng.normal(size=(2, len(groups)))
    with pytest.raises(ValueError, match='method="auto"'):
        ppa.significance(x, y, method="permutation", groups=groups)


def test_one_large_group_gives_no_sparse_pair():
    groups = np.repeat(np.arange(20), [200] + [5] * 19)

    def draw(rng):
        x, y = rng.normal(size=(2, 20, 5))[:, groups] + 0.5 * rng.normal(size=(2, len(groups), 5))
        return {"x": x, "y": y, "groups": groups, "keep": 2}

    assert not false_alarms(draw, 40)


def test_a_response_at_the_same_time_is_no_lagged_one():
    def draw(rng):
        x, noise = rng.normal(size=(2, 300, 2))
        return {"x": x, "y": x + noise / 3, "x_lags": [1, 2], "within": np.arange(300) // 10}

    assert not false_alarms(draw)


def test_intervals_allow_for_a_mean_in_every_few_rows(rng):
    labels = (np.arange(600) // 10).astype(str)
    for z in signal.lfilter([0.8], [1, -0.6], rng.normal(size=(4, 600))):
        found = ppa.bootstrap(z, lag=1, confounds=labels, resamples=100, seed=0)
        assert 0 < found.correlations[0, 0] < 0.6 < found.correlations[0, 1] < 0.8
        assert found.mutual_information[0] < -np.log2(0.8) < found.mutual_information[1]
