"""The step-down tests: their arithmetic, their designs and their refusals."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft, stats
from sklearn.datasets import load_iris, load_linnerud

import ppa_rs as ppa
import ridge
from ppa_rs._inference.designs import cosine_coefficients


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


def test_the_classical_report_of_linnerud_also_comes_from_its_covariance():
    x, y = load_linnerud(return_X_y=True)
    given = ppa.from_covariance(np.cov(x.T, y.T), split=3, n_samples=20)
    for test in (ppa.significance(x, y, method="wilks"), ppa.significance(given)):
        # As SAS prints them. The second p-value is above the third.
        assert_allclose(test.p_values, [0.0635, 0.9491, 0.7748], atol=5e-5)
        values = [test.overall[name].value for name in ("pillai", "hotelling", "roy")]
        assert_allclose(values, [0.678482, 1.771941, 1.724739], atol=1e-6)
        assert test.overall["pillai"].p == pytest.approx(0.155108, abs=1e-6)
        assert (test.count(), test.count(0.8)) == (0, 1)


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
    assert_allclose(test.p_values, tails, rtol=1e-6)


@pytest.mark.parametrize(("p", "shrinkage"), [(2, 0.0), (2, (0.3, 0.0)), (9, 0.5)])
def test_resampled_bits_are_those_of_refitting_shuffled_rows(rng, p, shrinkage):
    x, y = ridge.views(rng, 5, p, 1)
    possible = np.array([bits(x, y[list(i)], shrinkage) for i in itertools.permutations(range(5))])
    options = {"method": "permutation", "statistic": "bits", "shrinkage": shrinkage}
    test = ppa.significance(x, y, resamples=5000, seed=0, **options)
    assert np.abs(test.null[0][:, None] - possible).min(axis=1).max() < 1e-8
    assert test.p_values[0] == pytest.approx(np.mean(possible >= possible[0] - 1e-9), abs=0.025)


@pytest.mark.parametrize("noise", [1e-4, 1.0])
def test_given_permutations_are_used_and_single_precision_never_decides_a_tie(rng, noise):
    x, y = rng.normal(size=(2, 300, 3))
    y, order = 0.2 * x + noise * y, np.r_[1, 2, 0, 3:300]
    if bits(x, y[order]) > bits(x, y):
        y, order = y[order], np.argsort(order)
    moved = rng.random(200) < 0.5
    orders = np.where(moved[:, None], order, np.arange(300))
    test = ppa.significance(x, y, permutations=orders, statistic="bits")
    assert_allclose(test.null[0], np.where(moved, bits(x, y[order]), bits(x, y)), rtol=1e-5)
    assert test.p_values[0] == (1 + np.sum(~moved)) / 201


def test_the_largest_statistic_is_the_first_pair_of_each_refit(rng):
    x, y = ridge.views(rng, 50, 4, 6)
    orders = np.array([rng.permutation(50) for _ in range(30)])
    test = ppa.significance(x, y, permutations=orders, statistic="largest")
    largest = np.array([ridge.solve(x, y[order])[0][0] for order in orders])
    assert_allclose(test.null[0], -0.5 * np.log2(1 - largest**2), rtol=0.01)


def test_flips_of_few_groups_are_the_exact_sign_test(rng):
    """Both sides sum to 0 in each group, so a flip leaves nothing to centre again."""
    x, y = rng.normal(size=(2, 8, 40))
    x, y = (side - side.mean(axis=1, keepdims=True) for side in (x, y + 0.1 * x))
    signs = np.array(list(itertools.product([1, -1], repeat=8)))
    r = signs @ np.sum(x * y, axis=1) / np.linalg.norm(x) / np.linalg.norm(y)
    test = ppa.significance(x.ravel(), y.ravel(), groups=np.arange(320) // 40)
    assert test.resamples == 127
    ratios = np.sort(test.null[0]) / np.sort(-0.5 * np.log2(1 - r[1:128] ** 2))
    assert_allclose(ratios, max(ratios[-1], 1), rtol=1e-6)  # A floor may widen the null.
    assert test.p_values[0] >= np.mean(np.abs(r) >= abs(r[0]) - 1e-12)


def test_permuted_bits_follow_wilks_for_every_pair(rng):
    """With the earlier pairs and the confounds removed, the same rows are left as Wilks counts."""
    x, y = ridge.views(rng, 40, 7, 5)
    options = {"confounds": rng.normal(size=(40, 12))}
    permuted = ppa.significance(x, y, method="permutation", resamples=20_000, seed=0, **options)
    for pair, null in enumerate(permuted.null):
        free = 40 - 1 - 12 - pair - (7 - pair) - np.arange(5 - pair)
        draws = rng.beta(free / 2, (7 - pair) / 2, size=(20_000, 5 - pair))
        assert null.mean() == pytest.approx(-0.5 * np.log2(draws).sum(axis=1).mean(), rel=0.03)


@pytest.mark.parametrize("method", ["auto", "permutation", "shift"])
@pytest.mark.parametrize("noise", [0.0, 1e-9, 1.0])
def test_p_values_are_positive_and_never_fall(rng, method, noise):
    x = rng.normal(size=(300, 4))
    y = np.hstack([x[:, :2] + noise * rng.normal(size=(300, 2)), rng.normal(size=(300, 3))])
    test = ppa.significance(x, y, method=method, seed=0, resamples=199)
    assert 0 < test.p_values[0] <= test.p_values[1] <= 0.02 < test.p_values[2] <= 1
    assert (np.diff(test.p_values) >= 0).all()
    assert "2 of 4 pairs" in repr(test)


def test_the_default_states_its_hypothesis_and_filters_only_two_series(rng):
    slow, other = (ridge.autoregressive(rng, 400, 3, 0.8) for _ in range(2))
    series = ppa.significance(slow, slow + other, seed=0)
    assert (series.method, series.serial, series.count()) == ("sign-flip", True, 3)
    assert "x and y are uncorrelated" in repr(series)
    fast, noise = rng.normal(size=(2, 400, 3))
    assert not ppa.significance(fast, fast + noise, seed=0).serial


def test_shifts_never_report_less_than_the_default(rng):
    for _ in range(10):
        x, y = rng.normal(size=(2, 100, 2)).cumsum(axis=1)
        default, shift = (ppa.significance(x, y, method=m, seed=0) for m in ("auto", "shift"))
        assert (shift.p_values >= default.p_values).all()


def test_iris_sorted_by_species_has_both_pairs():
    x, species = load_iris(return_X_y=True)
    assert (ppa.significance(x, np.eye(3)[species], seed=0).p_values < 0.005).all()


@pytest.mark.parametrize("call", [ppa.significance, ppa.bootstrap])
def test_the_row_or_block_that_carries_a_pair_is_named(rng, call):
    for rows, name in ((300, "row 123 alone"), (30_000, "the block from row 0 to row 124 alone")):
        x, y = rng.normal(size=(2, rows, 2))
        assert not call(x, y + x, seed=0, resamples=50).carriers
        x[123, 0] = y[123, 1] = 1e4
        assert name in repr(call(x, y, seed=0, resamples=50))


def test_one_artefact_carries_the_first_pair_of_the_eeg(data_dir):
    table = pd.read_csv(data_dir / "timeseries" / "eeg_eye_state.csv").to_numpy()
    left, right = table[:, :7], table[:, 7:14]
    worst = np.abs(left - np.median(left, axis=0)).max(axis=1).argmax()
    assert ppa.significance(left, right, seed=0).carriers[0] == f"row {worst}"


def test_a_shared_evoked_response_is_evidence_unless_it_is_removed(rng):
    x, y = 2 * np.sin(np.arange(40) / 3)[:, None] + rng.normal(size=(2, 20, 40, 2))
    x[3, 7, 0] = np.nan
    pooled, residual = (
        ppa.significance(x, y, trials=trials, missing="drop", seed=0)
        for trials in ("pool", "residual")
    )
    assert (pooled.count(), residual.count()) == (1, 0)
    assert (
        ppa.significance(x, y, trials="pool", missing="drop", method="permutation", seed=0).count()
        == 0
    )


def test_two_series_with_filled_gaps_are_refused(rng):
    x, y = rng.normal(size=(2, 300, 3)).cumsum(axis=1)
    gaps = rng.random(x.shape) < 0.05
    x[gaps] = np.nan
    assert ppa.significance(x, y, missing="impute", seed=0).count() == 0
    y[gaps] = np.nan
    for call in (ppa.significance, ppa.bootstrap):
        with pytest.raises(ValueError, match='use missing="drop"'):
            call(x, y, missing="impute", resamples=20)
    assert ppa.significance(x, y, missing="drop", seed=0).count() == 0


def test_lags_find_a_delayed_relation(rng):
    x, y = rng.normal(size=(2, 500, 2))
    y[3:, 0] += 0.5 * x[:-3, 1]
    assert ppa.significance(x, y, x_lags=range(2), seed=0).count() == 0
    assert ppa.significance(x, y, x_lags=range(5), seed=0).count() == 1
    z = np.hstack([x, y])
    assert ppa.significance(z, lag=1, delays=2, seed=0).count() >= 1
    assert ppa.significance(z, lag=3, k=1, seed=0).p_values.tolist() == [1 / 1001]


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
    assert_allclose(repeated.p_values, once.p_values, atol=0.04)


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


@pytest.mark.parametrize("rows", [1, 7, 16])
def test_the_cosine_transform_is_scipys(rng, rows):
    table = rng.normal(size=(rows, 3))
    assert_allclose(cosine_coefficients(table), fft.dct(table, axis=0, norm="ortho"))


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
        ({"groups": np.arange(20) % 5}, "give them as within= or confounds="),
        ({"within": np.arange(20)}, "within leaves only 0 rows"),
        ({"within": np.arange(20) % 2, "missing": "impute"}, "give the labels as confounds"),
        (
            {"groups": np.arange(20) // 2, "within": np.arange(20) % 2, "method": "permutation"},
            "several within labels",
        ),
        ({"statistic": "trace"}, "statistic is 'trace'"),
        ({"permutations": np.zeros((3, 20), int)}, "row 0 of permutations"),
        ({"permutations": np.arange(20)}, "permutations has shape"),
        ({"confounds": np.eye(20)[:, :16]}, "rows left after the confounds"),
    ],
)
def test_refusals(rng, options, message):
    with pytest.raises(ValueError, match=message):
        ppa.significance(*rng.normal(size=(2, 20, 2)), **options)


def test_too_many_resamples_to_hold_are_refused(rng):
    with pytest.raises(MemoryError, match="resamples"):
        ppa.significance(*rng.normal(size=(2, 20, 2)), method="permutation", resamples=10**15)
