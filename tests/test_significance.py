"""The step-down tests: their arithmetic, their choice of method and their refusals."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft, stats

import ppa_rs as ppa
import ridge
from ppa_rs._inference import surrogates


def bits(x, y, shrinkage=0.0):
    return -0.5 * np.log2(1 - ridge.solve(x, y, shrinkage)[0] ** 2).sum()


def test_wilks_matches_the_published_table(data_dir, expected):
    case = expected["mmreg"]
    table = np.genfromtxt(data_dir / case["file"], delimiter=",", names=True)
    x, y = (np.column_stack([table[name] for name in case[side]]) for side in "xy")
    test = ppa.significance(x, y, method="wilks")
    for i, line in enumerate(line["published"] for line in case["wilks"]):
        found = [test.wilks_lambda[i], test.f_values[i], *test.degrees_of_freedom[i]]
        assert_allclose(found, [line[name] for name in ("lambda", "F", "df1", "df2")], rtol=1e-6)
        assert test.p_values[i] == pytest.approx(line["p"], rel=1e-5, abs=0)


def test_wilks_with_one_y_is_the_partial_f_test(rng):
    x, y = ridge.views(rng, 60, 4, 1, strength=0.3)
    z = rng.normal(size=(60, 7))
    full, reduced = (np.sum(ridge.residuals(y, d) ** 2) for d in (np.hstack([x, z]), z))
    expected = stats.f.sf((reduced - full) / 4 / (full / 48), 4, 48)
    found = ppa.significance(x, y, confounds=z, method="wilks").p_values
    assert_allclose(found, [expected], rtol=1e-9)


def test_wilks_tails_hold_at_large_degrees_of_freedom(rng):
    test = ppa.significance(*rng.normal(size=(2, 4000, 250)), method="wilks")
    tails = stats.f.sf(test.f_values, *test.degrees_of_freedom.T)
    assert_allclose(test.p_values, np.maximum.accumulate(tails), rtol=1e-6)


@pytest.mark.parametrize(("p", "shrinkage"), [(2, 0.0), (2, (0.3, 0.0)), (9, 0.5)])
def test_resampled_bits_are_those_of_refitting_shuffled_rows(rng, p, shrinkage):
    x, y = ridge.views(rng, 5, p, 1)
    possible = np.array([bits(x, y[list(i)], shrinkage) for i in itertools.permutations(range(5))])
    test = ppa.significance(x, y, method="permutation", shrinkage=shrinkage, resamples=5000, seed=0)
    assert np.abs(test.null[0][:, None] - possible).min(axis=1).max() < 1e-8
    assert test.p_values[0] == pytest.approx(np.mean(possible >= possible[0] - 1e-9), abs=0.025)


@pytest.mark.parametrize("noise", [1e-4, 1.0])
def test_single_precision_never_decides_a_tie(rng, noise):
    """Only two rows can trade places, so every resample is the original or one other."""
    x, y = rng.normal(size=(2, 300, 3))
    y, order = 0.2 * x + noise * y, [1, 0, *range(2, 300)]
    if bits(x, y[order]) > bits(x, y):
        y = y[order]
    test = ppa.significance(
        x, y, within=np.maximum(np.arange(300), 1), method="permutation", seed=0
    )
    unmoved = np.isclose(test.null[0], bits(x, y), rtol=1e-7)
    assert 400 < unmoved.sum() < 600
    assert_allclose(test.null[0][~unmoved], bits(x, y[order]), rtol=1e-5)
    assert test.p_values[0] == (1 + unmoved.sum()) / 1001


def test_permuted_bits_follow_wilks_for_every_pair(rng):
    """With the earlier pairs and the confounds removed, the same rows are left as Wilks counts."""
    x, y = ridge.views(rng, 40, 7, 5)
    options = {"confounds": rng.normal(size=(40, 12))}
    permuted = ppa.significance(x, y, method="permutation", resamples=20_000, seed=0, **options)
    for pair, null in enumerate(permuted.null):
        free = 40 - 1 - 12 - pair - (7 - pair) - np.arange(5 - pair)
        draws = rng.beta(free / 2, (7 - pair) / 2, size=(20_000, 5 - pair))
        assert null.mean() == pytest.approx(-0.5 * np.log2(draws).sum(axis=1).mean(), rel=0.03)


@pytest.mark.parametrize("method", ["wilks", "permutation", "shift"])
@pytest.mark.parametrize("noise", [0.0, 1e-9, 1.0])
def test_p_values_are_positive_and_never_fall(rng, method, noise):
    x = rng.normal(size=(300, 4))
    y = np.hstack([x[:, :2] + noise * rng.normal(size=(300, 2)), rng.normal(size=(300, 3))])
    test = ppa.significance(x, y, method=method, seed=0, resamples=199)
    assert 0 < test.p_values[0] <= test.p_values[1] <= 0.02 < test.p_values[2] <= 1
    assert (np.diff(test.p_values) >= 0).all()
    assert "2 of 4 pairs" in repr(test)


def test_auto_shifts_only_when_both_sides_are_series(rng):
    slow, other = (ridge.autoregressive(rng, 400, 3, 0.8) for _ in range(2))
    fast = rng.normal(size=(400, 3))
    seasons = np.tile(rng.normal(size=(2, 12, 3)), (1, 34, 1))[:, :400] + [fast, fast[::-1]]
    sites = np.repeat(np.arange(8), 50)
    by_site = rng.normal(size=(2, 8, 3))[:, sites] + rng.normal(size=(2, 400, 3))

    def method(x, y, **options):
        return ppa.significance(x, y, resamples=20, seed=0, **options).method

    assert method(slow, other) == method(*seasons) == method(*by_site) == "shift"
    assert method(slow, other, within=sites) == "shift"
    assert method(slow, fast) == method(fast, slow) == "permutation"
    assert method(*by_site, within=sites) == method(*by_site, groups=sites) == "permutation"
    assert method(*by_site, confounds=np.eye(8)[sites]) == "permutation"


def test_within_discounts_what_sites_share(rng):
    sites = rng.integers(6, size=240)
    x, y = 2 * rng.normal(size=(2, 6, 2))[:, sites] + rng.normal(size=(2, 240, 2))
    names = np.array(list("abcdef"), dtype=object)[sites]
    assert ppa.significance(x, y, seed=0).p_values[0] < 0.002
    assert ppa.significance(x, y, seed=0, within=names).p_values[0] > 0.05
    assert ppa.significance(x, y + x, seed=0, within=names).p_values[0] < 0.002


@pytest.mark.parametrize("option", ["within", "groups"])
def test_confounds_that_vary_at_both_levels_raise_no_false_alarms(rng, option):
    sizes, columns = ([20] * 4, 3) if option == "within" else (2 + np.arange(10) % 4, 100)
    labels = np.repeat(np.arange(len(sizes)), sizes)

    def clustered(d):
        return 2 * rng.normal(size=(len(sizes), d))[labels] + rng.normal(size=(len(labels), d))

    def tested():
        options = {option: labels, "confounds": clustered(3), "shrinkage": 0.5, "seed": rng}
        return ppa.significance(clustered(columns), clustered(columns), resamples=19, **options)

    assert np.mean([tested().count() > 0 for _ in range(60)]) < 0.15


def test_repeating_rows_within_groups_adds_no_evidence(rng):
    x, y = ridge.views(rng, 30, 3, 2, strength=0.4)
    subjects = rng.permutation(np.repeat(np.arange(30), 5))
    once = ppa.significance(x, y, seed=0, resamples=5000)
    repeated = ppa.significance(x[subjects], y[subjects], groups=subjects, seed=0, resamples=5000)
    assert_allclose(repeated.p_values, once.p_values, atol=0.03)


def test_dropped_rows_take_their_labels_with_them(rng):
    x, y = ridge.views(rng, 90, 3, 3, strength=0.3)
    labels, complete = np.repeat(np.arange(30.0), 3), np.arange(90) % 7 > 0
    x[~complete, 1] = labels[~complete] = np.nan
    dropped = ppa.significance(x, y, groups=labels, missing="drop", seed=0)
    cut = ppa.significance(x[complete], y[complete], groups=labels[complete], seed=0)
    assert_array_equal(dropped.p_values, cut.p_values)


def test_wide_data_is_tested_until_nothing_is_left(rng):
    shared = rng.normal(size=(60, 6))
    x, y = (shared @ rng.normal(size=(6, d)) + rng.normal(size=(60, d)) for d in (200, 150))
    test = ppa.significance(x, y, shrinkage=0.5, resamples=199, seed=0)
    assert (test.count(0.01), len(test.p_values), test.p_values[-1]) == (6, 59, 1.0)


def test_a_constant_side_has_nothing_to_test(rng):
    for method in ("auto", "wilks", "shift"):
        test = ppa.significance(np.ones(30), rng.normal(size=(30, 2)), method=method)
        assert test.p_values.shape == (0,)
        assert "0 of 0" in repr(test)


def test_untying_is_a_rotation_that_makes_a_residual_walk_independent(rng):
    n = 50
    cosines = surrogates.cosine_coefficients(np.eye(n), [n])[1:]
    removed = surrogates.orthonormal(cosines @ rng.normal(size=(n, 2)).cumsum(axis=0))
    turn = surrogates.decorrelated(cosines, removed, surrogates.roughness([n])[1:], 1.0)
    assert_allclose(turn @ turn.T, np.eye(n - 1), atol=1e-12)
    walk = ridge.residuals(np.tri(n), cosines.T @ removed)
    covariance = turn @ walk @ walk.T @ turn.T
    assert_allclose(covariance, np.diag(np.diag(covariance)), atol=1e-9)


def test_the_cosine_transform_is_scipys(rng):
    table = rng.normal(size=(24, 3))
    expected = [fft.dct(run, axis=0, norm="ortho") for run in np.split(table, [1, 8])]
    assert_allclose(surrogates.cosine_coefficients(table, [1, 7, 16]), np.vstack(expected))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "exact"}, "method is 'exact'"),
        ({"method": "wilks", "shrinkage": 0.1}, "does not hold with shrinkage"),
        ({"method": "wilks", "groups": np.arange(20)}, "cannot honour groups"),
        ({"resamples": 0}, "resamples is 0"),
        ({"groups": np.zeros(20)}, "only one label"),
        ({"groups": np.arange(19)}, "one label for each of 20 rows"),
        ({"groups": [None, *range(19)]}, "no label at row 0"),
        ({"within": np.arange(20)}, "nothing to shuffle"),
        ({"groups": np.arange(20) // 2, "within": np.arange(20) % 2}, "several within labels"),
        ({"confounds": np.eye(20)[:, :16]}, "rows left after the confounds"),
    ],
)
def test_refusals(rng, options, message):
    with pytest.raises(ValueError, match=message):
        ppa.significance(*rng.normal(size=(2, 20, 2)), **options)


def test_too_many_resamples_to_hold_are_refused(rng):
    with pytest.raises(MemoryError, match="resamples"):
        ppa.significance(*rng.normal(size=(2, 20, 2)), resamples=10**15)
