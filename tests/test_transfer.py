"""Transfer entropy against one regression for each pair, statsmodels and a wild bootstrap."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.signal
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.multivariate.manova import MANOVA

import ppa_rs as ppa
from test_autoregression import copies, some_process


def residuals(design, targets):
    basis = scipy.linalg.orth(design - design.mean(axis=0), rcond=1e-13)
    centred = targets - targets.mean(axis=0)
    return centred - basis @ (basis.T @ centred)


def pair_by_pair(runs, order, labels=None):
    past, present = copies(runs, order)
    labels = np.arange(present.shape[1]) if labels is None else np.array(labels)
    bits = np.zeros((labels.max() + 1,) * 2)
    for source, target in np.argwhere(~np.eye(len(bits), dtype=bool)):
        for sign, kept in (1, np.tile(labels != source, order)), (-1, slice(None)):
            left = residuals(past[:, kept], present[:, labels == target])
            bits[source, target] += sign * np.log2(scipy.linalg.svdvals(left)).sum()
    return bits


@pytest.fixture
def z(rng):
    return some_process(rng, 2, 4).simulate(400, seed=0)


@pytest.mark.parametrize("labels", [None, [0, 1, 2, 0, 1, 1, 3], [1, 1, 1, 0, 0, 0, 0]])
@pytest.mark.parametrize("order", [1, 4])
def test_bits_are_those_of_separate_regressions(rng, order, labels):
    process = some_process(rng, 2, 7)
    runs = [process.simulate(steps, seed=steps) for steps in (700, 3, 90)]
    runs[0][[30, 400], 2] = np.nan
    found = ppa.transfer_entropy(runs, order=order, sets=labels, missing="drop")
    assert_allclose(found.bits, pair_by_pair(runs, order, labels), atol=1e-12)
    assert found.n_samples == len(copies(runs, order)[0])


def test_f_is_that_of_statsmodels(rng):
    z = some_process(rng, 2, 5).simulate(100, seed=0)
    past, present = copies([z], 2)
    design, lags_of = sm.add_constant(past, prepend=False), np.eye(11)
    single = sm.OLS(present[:, 3], design).fit().f_test(lags_of[[1, 6]])
    expected = single.fvalue, sm.tsa.VAR(z).fit(2).test_causality(3, 1).test_statistic
    assert_allclose(ppa.transfer_entropy(z, order=2).f[1, 3], expected)
    joint = MANOVA(present[:, 2:], design).mv_test([("source", lags_of[[0, 1, 5, 6]])])
    wilks = joint.results["source"]["stat"].loc["Wilks' lambda", "F Value"]
    assert ppa.transfer_entropy(z, order=2, sets="aabbb").f[0, 1] == pytest.approx(wilks)


def test_consumption_leads_output(data_dir):
    levels = pd.read_csv(data_dir / "timeseries/us_macro.csv")[["realgdp", "realcons", "realinv"]]
    found = ppa.transfer_entropy(np.log(levels).diff().dropna(), order=3)
    assert (found.bits[1, 0], found.f[1, 0]) == pytest.approx((0.12546648, 11.96851354), abs=1e-8)
    assert found.labels == tuple(levels) and found.p_values[1, 0] < 1e-4


@given(st.integers(2, 6), st.integers(1, 4), st.integers(2, 200), st.integers(0, 2**32))
def test_it_is_never_negative_and_ignores_units(width, order, spare, seed):
    rng = np.random.default_rng(seed)
    z = some_process(rng, 2, width).simulate((width + 1) * order + 1 + spare, seed=seed)
    units, moved = (
        rng.choice([-1, 1], width) * 10.0 ** rng.integers(-200, 200, width),
        rng.permutation(width),
    )
    plain = ppa.transfer_entropy(z, order=order)
    found = ppa.transfer_entropy(((z + 1000) * units)[:, moved], order=order)
    assert (plain.bits >= 0).all() and not plain.bits.diagonal().any()
    assert ((plain.p_values >= 0) & (plain.p_values <= 1)).all()
    assert_allclose(found.bits, plain.bits[np.ix_(moved, moved)], atol=1e-8)
    assert_allclose(found.p_values, plain.p_values[np.ix_(moved, moved)], atol=1e-6)


@pytest.mark.parametrize("labels", [[0, 1, 2, 3], [0, 0, 1, 1]])
def test_p_values_are_those_of_a_wild_bootstrap(rng, labels):
    volatility = np.exp(
        scipy.signal.lfilter([0.15], [1, -0.95], rng.normal(size=(6000, 1)), axis=0)
    )
    z, labels = volatility * rng.normal(size=(6000, 4)), np.array(labels)
    found, (past, present) = ppa.transfer_entropy(z, order=3, sets=labels), copies([z], 3)
    signs = rng.choice([-1.0, 1.0], (2000, len(past)))
    for source, target in np.argwhere(found.bits > 0):
        own = np.tile(labels == source, 3)
        r, u = (
            np.linalg.qr(residuals(past[:, ~own], part))[0]
            for part in (past[:, own], present[:, labels == target])
        )
        terms = (r[:, :, None] * u[:, None]).reshape(len(r), -1)
        drawn = np.mean(np.sum((signs @ terms) ** 2, axis=1) >= np.sum(terms.sum(axis=0) ** 2))
        assert found.p_values[source, target] == pytest.approx(drawn, abs=0.04)


def test_false_alarms_are_rare_where_the_f_test_fails():
    """A short, seeded run of `make calibrate`, in which only the total can tell 10% from 5%."""
    script = runpy.run_path(str(Path(__file__).parents[1] / "benches" / "calibrate_transfer.py"))
    cases, runs = [case for case in script["TUNED"] if case.n * case.d <= 3000], 60
    ours, _, classical = np.sum([case.rates(runs) for case in cases], axis=0) * runs
    limit = scipy.stats.binom.isf(0.001, runs * len(cases), 0.05)
    assert scipy.stats.binom.cdf(limit, runs * len(cases), 0.10) < 0.01
    assert ours <= limit < classical / 2
    assert np.mean([case.rates(8, case.effect)[0] for case in cases]) > 0.7


def test_random_walks_get_a_spare_lag(rng):
    found = [
        ppa.transfer_entropy(rng.normal(size=(100, 4)).cumsum(axis=0), order=1) for _ in range(100)
    ]
    assert np.mean([result.p_values <= 0.05 for result in found]) * 4 / 3 < 0.08
    assert "random walk" in repr(found[0])
    assert all((result.f[result.p_values <= 0.05] > 1).all() for result in found)


@pytest.mark.parametrize("order", ["auto", 6])
def test_unrelated_filtered_series_raise_few_false_alarms(rng, order):
    sections = scipy.signal.butter(4, [8, 30], "bandpass", fs=128, output="sos")
    runs = scipy.signal.sosfiltfilt(sections, rng.normal(size=(30, 700, 4)), axis=1)[:, 100:-100]
    found = [ppa.transfer_entropy(z, order=order).p_values for z in runs]
    assert np.mean(np.less_equal(found, 0.05)) * 4 / 3 < 0.09


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_redundant_and_constant_columns(z, dtype):
    wide = np.c_[z, 3 * z[:, 0] - z[:, 1], np.full(400, 0.1)].astype(dtype)
    found, plain = ppa.transfer_entropy(wide, order=2), ppa.transfer_entropy(z, order=2)
    assert_allclose(found.bits[2:4, :4], plain.bits[2:], atol=1e-6)
    assert_allclose(found.f[2:4, :4], plain.f[2:], rtol=1e-4)
    assert_allclose(found.p_values[2:4, :4], plain.p_values[2:], atol=1e-4)
    assert not found.bits[[0, 1, 4, 5]].any() and (found.p_values[[0, 1, 4, 5]] == 1).all()
    assert "hold all the past of '0', '1', '4'" in repr(found) and "Constant" in repr(found)
    joined = ppa.transfer_entropy(wide, order=2, sets=[0, 0, 1, 1, 0, 1])
    sets = ppa.transfer_entropy(z, order=2, sets=[0, 0, 1, 1])
    assert_allclose([joined.bits, joined.f], [sets.bits, sets.f], rtol=1e-4)


def test_a_delayed_copy_is_predicted_exactly(z):
    wide = np.c_[z[2:], z[:-2, 0]]
    found = ppa.transfer_entropy(wide, order=2)
    assert_array_equal(found.bits[:, 4], [np.inf, 0, 0, 0, 0])
    assert_array_equal(found.p_values[:, 4], [0, 1, 1, 1, 1])
    assert "Exactly predictable or redundant, wholly or in part: '4'" in repr(found)
    for order in (2, 3):  # At the second, some lags repeat others.
        bits = ppa.transfer_entropy(wide, order=order).bits
        assert_allclose(bits[:, :4], pair_by_pair([wide], order)[:, :4], atol=1e-10)
    assert ppa.transfer_entropy(wide, order=2, sets=[0, 1, 1, 1, 1]).bits[0, 1] == np.inf


def test_nothing_flows_into_a_sinusoid_or_a_line(z):
    wide = np.c_[z, np.sin(0.4 * np.arange(400)), np.arange(400)]
    found = ppa.transfer_entropy(wide, order=3)
    assert not found.bits[:, 4:].any() and (found.p_values[:, 4:] == 1).all()
    assert_allclose(found.bits[:, :4], pair_by_pair([wide], 3)[:, :4], atol=1e-10)


def test_nearly_exact_and_very_smooth_series_keep_their_digits(z, rng):
    echo = np.c_[z[1:], z[:-1, 0] + 1e-8 * rng.normal(size=399)]
    assert_allclose(ppa.transfer_entropy(echo, order=1).bits, pair_by_pair([echo], 1), atol=1e-6)
    smooth = scipy.signal.sosfilt(
        scipy.signal.butter(6, 0.05, output="sos"), rng.normal(size=(3000, 3)), axis=0
    )
    assert_allclose(
        ppa.transfer_entropy(smooth, order=6).bits, pair_by_pair([smooth], 6), atol=1e-7
    )


def test_filtered_float32_series_are_not_called_exact(rng):
    noise = rng.normal(size=(5000, 3))
    noise[3:, 1] += 0.5 * noise[:-3, 0]
    z = scipy.signal.sosfilt(scipy.signal.butter(8, 0.1, output="sos"), noise, axis=0)
    found = ppa.transfer_entropy(z.astype(np.float32), order=20)
    assert np.isfinite(found.bits).all() and "Exactly" not in repr(found)
    assert found.p_values[0, 1] < 1e-6 < found.p_values[[0, 1, 2, 2], [2, 2, 0, 1]].min()


def test_sets_are_read_by_position_or_by_name(z):
    table, expected = pd.DataFrame(z, columns=list("abcd")), pair_by_pair([z], 1, [0, 1, 1, 0])
    by_name = {"c": "y", "d": "z", "a": "z", "b": "y"}
    for sets in (list("zyyz"), by_name, pd.Series(by_name), pd.Series(list("zyyz"))):
        found = ppa.transfer_entropy(table, order=1, sets=sets)
        assert found.labels == ("z", "y")
        assert_allclose(found.bits, expected)
    assert_allclose(ppa.transfer_entropy(z, order=1, sets=np.array([9, 5, 5, 9])).bits, expected.T)


def test_tables_and_pickles_hold_the_numbers_and_not_the_rows(rng):
    z = pd.DataFrame(some_process(rng, 1, 6).simulate(5000, seed=0), columns=[*"abcde", "<script>"])
    found = ppa.transfer_entropy(z)
    data = pickle.dumps(found)
    assert len(data) < 5000 and pickle.loads(data).summary() == found.summary()
    table = found.to_frame().set_index(["source", "target"])
    assert table.loc["b", "d"].tolist() == [found.bits[1, 3], found.f[1, 3], found.p_values[1, 3]]
    assert "10 more rows" in repr(found) and "&lt;script&gt;" in found._repr_html_()


def test_changing_the_rows_never_gives_wrong_p_values(z, rng):
    expected, found = ppa.transfer_entropy(z.copy(), order=2), ppa.transfer_entropy(z, order=2)
    z[:] = 0
    assert_array_equal(found.p_values, expected.p_values)
    large = rng.normal(size=(150_000, 2))
    found = ppa.transfer_entropy(large, order=1)
    rng.shuffle(large[:, 0])
    with pytest.raises(ValueError, match="z has changed"):
        _ = found.p_values


def test_a_shared_evoked_response_is_no_transfer(rng):
    evoked = np.sin(np.arange(60)[:, None] ** 1.5 / 9 - [0, 1])
    trials = 3 * evoked + rng.normal(size=(30, 60, 2))
    assert ppa.transfer_entropy(trials, order=2).p_values.min() < 1e-6
    found = ppa.transfer_entropy(trials, order=2, trials="residual")
    assert_allclose(found.bits, pair_by_pair(list(trials - trials.mean(axis=0)), 2), atol=1e-12)
    assert found.p_values.min() > 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 0}, "order is 0"),
        ({"order": 80}, "too few rows for order 80: 320 have"),
        ({"order": 400}, "longest unbroken run in z has only 400"),
        ({"sets": [0, 1]}, "one label for each of the 4"),
        ({"sets": 2}, "one label for each of the 4"),
        ({"sets": [[0, 1], [2, 3]]}, "one label for each of the 4"),
        ({"sets": [0, 0, 0, 0]}, "only one label"),
        ({"sets": [0, 1, None, 1]}, "no label for column 2"),
        ({"sets": {0: "a", 1: "b"}}, "no label for '2', '3'"),
        ({"z": np.arange(50.0)}, "z has one column"),
        ({"z": np.eye(5), "order": 1}, "too few rows for order 1"),
        ({"z": np.where(np.eye(40, 2, -9), np.nan, np.eye(40, 2))}, r"NaN\) at row 9"),
        (
            {
                "z": np.where(np.arange(80).reshape(40, 2) % 6, 1.0, np.nan),
                "order": 3,
                "missing": "drop",
            },
            "order 3: 0 have",
        ),
    ],
)
def test_bad_input_is_refused_by_name(z, options, message):
    with pytest.raises(ValueError, match=message):
        ppa.transfer_entropy(**{"z": z} | options)
