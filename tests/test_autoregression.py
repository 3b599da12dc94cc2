"""Autoregressions of any order, and their forecasts, against statsmodels and explicit copies."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tsa.api import VAR
from statsmodels.tsa.vector_ar.var_model import VARProcess

import ppa_rs as ppa


def some_process(rng, order, width):
    lags = rng.normal(size=(order, width, width))
    lags *= 0.9 / sum(np.linalg.norm(lag, 2) for lag in lags)
    root = rng.normal(size=(width, width)) + 2 * np.eye(width)
    return ppa.ARProcess(lags, root @ root.T, mean=10 * rng.normal(size=width))


def copies(runs, order):
    """The past, latest row first, and the present, in the rows that have no gap."""
    windows = [z[t - order : t + 1][::-1].ravel() for z in runs for t in range(order, len(z))]
    rows = np.array([row for row in windows if np.isfinite(row).all()])
    return rows[:, runs[0].shape[1] :], rows[:, : runs[0].shape[1]]


def side_by_side(process):
    return np.hstack(list(process.coefficients))


@pytest.fixture
def process(rng):
    return some_process(rng, 3, 4)


@pytest.mark.parametrize(("order", "width", "rows"), [(1, 2, 30), (3, 4, 200), (8, 5, 3000)])
def test_fits_and_forecasts_are_those_of_statsmodels(rng, order, width, rows):
    z = some_process(rng, order, width).simulate(rows, seed=0)
    found, truth = ppa.ARProcess.fit(z, order=order), VAR(z).fit(order)
    assert (found.order, found.n_samples, found.stable) == (order, truth.nobs, True)
    assert_allclose(found.coefficients, truth.coefs, atol=1e-11)
    assert_allclose(found.intercept, truth.intercept, atol=1e-9)
    assert_allclose(found.noise, np.cov(truth.resid.T), rtol=1e-10)
    assert_allclose(found.mean, truth.mean(), atol=1e-9)
    ahead = found.forecast(z, 12)
    mean, low, high = truth.forecast_interval(z[-order:], 12, alpha=0.1)
    reach = scipy.stats.norm.isf(0.05) * ahead.std
    assert_allclose([ahead.mean, mean - reach, mean + reach], [mean, low, high], atol=1e-9)


@pytest.mark.parametrize(("rows", "shrinkage"), [(30, None), (30, 0.05), (16, 0.5)])
def test_bands_hold_the_next_row_when_rows_are_few(process, rows, shrinkage):
    held = []
    for z in process.simulate(rows + 1, seed=0, paths=400):
        fitted = ppa.ARProcess.fit(z[:-1], order=3, shrinkage=shrinkage)
        low, high = fitted.forecast(z[:-1], 1).interval(0.9)
        held.append((low < z[-1]) & (z[-1] < high))
    assert 0.87 < np.mean(held) < (0.99 if shrinkage else 0.93)


def test_each_printed_value_has_the_digits_that_its_own_error_needs(rng):
    z = np.c_[np.arange(100.0), 1e7 + rng.normal(size=100), rng.normal(size=100)]
    ahead = ppa.ARProcess.fit(z).forecast(z, 1)
    clock, large, small = (line.split()[2] for line in repr(ahead).splitlines()[2:5])
    assert float(clock) == pytest.approx(100) and small == f"{ahead.mean[0, 2]:.4g}"
    assert float(large) == pytest.approx(ahead.mean[0, 1], abs=0.1) and len(large) < 13


@pytest.mark.parametrize("order", [1, 2])
def test_an_unstable_fit_forecasts_and_has_no_stationary_members(rng, order):
    z = 1.05 ** np.arange(120)[:, None] * [1, 2] + rng.normal(size=(120, 2))
    found, truth = ppa.ARProcess.fit(z, order=order), VAR(z).fit(order)
    ahead = found.forecast(z, 5)
    assert_allclose(ahead.mean, truth.forecast(z[-order:], 5))
    assert_allclose(ahead.std**2, truth.mse(5).diagonal(axis1=1, axis2=2))
    assert not found.stable and "no stationary state" in repr(found)
    for member in ("mean", "covariance", "pairs(1)", "lagged_covariance(1)", "simulate(5)"):
        with pytest.raises(ValueError, match=r"radius 1\.0[45].*forecast"):
            eval(f"found.{member}")
    paths = found.simulate(order + 5, seed=0, paths=20_000, start=z[-order:].squeeze())[:, order:]
    assert np.abs((paths.mean(axis=0) - ahead.mean) / ahead.std).max() < 0.03
    with pytest.raises(ValueError, match="beyond float64's range"):
        found.forecast(z, 100_000)
    with pytest.raises(ValueError, match="beyond float64's range"):
        found.simulate(100_000, start=z[-order:].squeeze())


def test_a_sinusoid_and_a_line_are_forecast_exactly():
    def series(t):
        return np.column_stack([np.sin(0.3 * t), 2.0 * t, np.full(len(t), 0.1)])

    found = ppa.ARProcess.fit(series(np.arange(200)), order="auto")
    ahead = found.forecast(series(np.arange(200)), 30)
    assert (found.order, found.stable) == (2, False)
    assert_allclose(ahead.mean, series(np.arange(200, 230)), atol=1e-8)
    assert ahead.std.max() < 1e-9


def test_trajectories_and_gaps_give_the_fit_of_explicit_copies(process):
    runs = [process.simulate(steps, seed=steps) for steps in (80, 2, 3, 4, 50)]
    runs[0][[20, 23], 1] = np.nan
    past, present = copies(runs, 3)
    line = np.linalg.lstsq(np.c_[past, np.ones(len(past))], present, rcond=None)[0]
    found = ppa.ARProcess.fit(runs, order=3, missing="drop")
    assert_allclose(np.c_[side_by_side(found), found.intercept], line.T, atol=1e-10)
    ahead = found.forecast([runs[0], runs[4]], 2)
    assert ahead.mean.shape == ahead.std.shape == (2, 2, 4)
    assert_allclose(ahead.mean[1, 0], np.r_[runs[4][:-4:-1].ravel(), 1] @ line)


def test_units_and_means_cost_no_digits(process):
    z = np.round(process.simulate(500, seed=0) * 1024) / 1024
    units, shift = 2.0 ** np.array([-300, 0, 300, 9]), np.array([0, 2.0**30, 0, 0])
    plain, found = (ppa.ARProcess.fit(rows, order=3) for rows in (z, z * units + shift))
    assert_allclose(found.coefficients / units[:, None] * units, plain.coefficients, atol=1e-12)
    assert_allclose(found.covariance / units[:, None] / units, plain.covariance, atol=1e-10)
    assert_allclose((found.mean - shift) / units, plain.mean, atol=1e-6)
    ahead, expected = found.forecast(z * units + shift, 9), plain.forecast(z, 9)
    assert_allclose((ahead.mean - shift) / units, expected.mean, atol=1e-6)
    assert_allclose(ahead.std / units, expected.std)


def test_redundant_columns_change_no_forecast(process):
    z = process.simulate(500, seed=0)
    wide = np.c_[z, z[:, 0] - z[:, 1], np.full(500, 0.1)]
    found, plain = ppa.ARProcess.fit(wide, order=3), ppa.ARProcess.fit(z, order=3)
    assert "rank 12 of 18" in repr(found)
    assert_allclose(found.forecast(wide, 9).mean[:, :4], plain.forecast(z, 9).mean)
    assert_allclose(found.forecast(wide, 9).std[:, :4], plain.forecast(z, 9).std)
    assert_allclose(found.covariance[:4, :4], plain.covariance)


@pytest.mark.parametrize("order", [1, 2, 5, 12])
def test_auto_finds_the_order_whatever_else_is_there(order):
    lags = np.zeros((order, 3, 3))
    lags[0] += 0.3 * np.eye(3)
    lags[-1, 1, 0] = 0.6
    z = ppa.ARProcess(lags, np.eye(3)).simulate(2000, seed=order)
    holed = np.where(np.random.default_rng(0).random(z.shape) < 0.005, np.nan, z)
    padded = np.c_[z * [1e-100, 1, 1e100], z.sum(axis=1), np.ones(2000)]
    for rows in (z, padded, holed, z.reshape(40, 50, 3)):
        assert ppa.ARProcess.fit(rows, order="auto", missing="drop").order == order
    assert_array_equal(
        ppa.ARProcess.fit(z, order="auto").noise, ppa.ARProcess.fit(z, order=order).noise
    )


def test_auto_takes_no_lags_for_volatility_alone(rng):
    volatility = np.exp(1.5 * np.sin(np.arange(1000) / 50) ** 5)[:, None] ** 2
    series = volatility * rng.normal(size=(20, 1000, 3))
    assert np.mean([ppa.ARProcess.fit(z, order="auto").order > 1 for z in series]) <= 0.1
    assert np.mean([VAR(z).select_order(8).bic > 1 for z in series[:5]]) > 0.5


def test_covariances_and_pairs_at_a_higher_order(process):
    acf = VARProcess(process.coefficients, None, process.noise).acf(9)
    assert_allclose(
        process.lagged_covariance(7), np.block([[acf[0], acf[7].T], [acf[7], acf[0]]]), atol=1e-11
    )
    times = [0, -1, -2, 2, 3, 4]
    blocks = [[acf[s - t] if s >= t else acf[t - s].T for t in times] for s in times]
    assert_allclose(process.lagged_covariance(2, delays=3), np.block(blocks), atol=1e-11)
    # All that the past knows of the future passes through the last rows.
    known = [process.pairs(1, delays=delays).mutual_information for delays in (1, 3, 5)]
    assert known[0] < known[1] == pytest.approx(known[2])
    z, exact = process.simulate(200_000, seed=0), process.pairs(2, delays=3)
    assert_allclose(ppa.fit_lagged(z, lag=2, delays=3).correlations, exact.correlations, atol=0.015)
    assert_allclose(exact.score(z), exact.correlations, atol=0.015)


def test_paths_at_a_higher_order(process, rng):
    z = process.simulate(5, seed=0, paths=100_000) - process.mean
    acf = VARProcess(process.coefficients, None, process.noise).acf(4)
    truth = np.block([[acf[s - t] if s >= t else acf[t - s].T for t in range(5)] for s in range(5)])
    assert_allclose(np.cov(z.reshape(-1, 20).T), truth, atol=0.02 * truth.max())
    long = process.simulate(40_000, seed=1, paths=2)
    past, present = copies(list(long), 3)
    kicks = present - process.intercept - past @ side_by_side(process).T
    assert_allclose(np.cov(kicks.T), process.noise, atol=0.03 * process.noise.max())
    assert_allclose(process.simulate(2, seed=1), long[0, :2], atol=1e-11)
    assert_allclose(process.simulate(777, seed=1), long[0, :777], atol=1e-11)
    start = rng.normal(size=(2, 3, 4))
    assert_array_equal(process.simulate(9, paths=2, start=start)[:, :3], start)
    assert process.simulate(0).shape == (0, 4) and process.simulate(9, paths=0).shape == (0, 9, 4)


def test_frames_are_matched_by_name_and_dates_are_heeded(process):
    days = pd.date_range("2020-01-01", periods=300)
    z = pd.DataFrame(process.simulate(300, seed=0), days, ["a", "<script>", "c", "d"])
    found = ppa.ARProcess.fit(z.drop(days[100]), order=3)
    assert_allclose(
        found.coefficients,
        ppa.ARProcess.fit([z.values[:100], z.values[101:]], order=3).coefficients,
    )
    ahead = found.forecast(z.iloc[:, ::-1], 4)
    assert_array_equal(ahead.mean, found.forecast(z.values, 4).mean)
    assert_array_equal(ahead.to_frame().query("variable == 'c'")["mean"], ahead.mean[:, 2])
    entry = found.to_frame("coefficients").query("lag == 2 and source == 'a' and target == 'd'")
    assert entry["coefficient"].item() == found.coefficients[1, 3, 0]
    assert all("&lt;script&gt;" in result._repr_html_() for result in (found, ahead))
    with pytest.raises(ValueError, match="2 rows after the last gap"):
        found.forecast(z.drop(days[-3]), 1)
    with pytest.raises(ValueError, match="must rise"):
        found.forecast(z[::-1], 1)


def test_an_evoked_response_is_removed_and_put_back(process, rng):
    evoked, trials = 100 * rng.normal(size=(40, 4)), process.simulate(40, seed=0, paths=50)
    found, usual = (
        ppa.ARProcess.fit(trials + evoked, order=3, trials="residual"),
        trials.mean(axis=0),
    )
    plain = ppa.ARProcess.fit(trials - usual, order=3)
    expected = plain.forecast((trials - usual)[0, :30], 10).mean + (usual + evoked)[30:]
    assert_allclose(found.forecast((trials + evoked)[0, :30], 10).mean, expected)
    with pytest.raises(ValueError, match="mean over trials of 40 rows"):
        found.forecast(trials[0], 1)


def test_saved_and_pickled_processes_are_whole(process, rng):
    z = pd.DataFrame(process.simulate(100, seed=0), columns=list("abcd"))
    growing = ppa.ARProcess.fit(z.mul(1.1 ** np.arange(100), axis=0).abs().cumsum(), order=2)
    for original in (process, ppa.ARProcess.fit(z, order="auto"), growing):
        original.save(file := io.BytesIO(), metadata={"run": 7})
        loaded = ppa.load(io.BytesIO(file.getvalue()))
        assert loaded.metadata == {"run": 7}
        for copy in (loaded, pickle.loads(pickle.dumps(original))):
            assert (repr(copy), copy.names) == (repr(original), original.names)
            assert repr(copy.forecast(z, 3)) == repr(
                pickle.loads(pickle.dumps(original.forecast(z, 3)))
            )
            assert not copy.coefficients.flags.writeable


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p, z: p.fit(z, order=0), ValueError, "order is 0"),
        (lambda p, z: p.fit(z, order=1.5), TypeError, "order is 1.5"),
        (lambda p, z: p.fit(z, order="aic"), ValueError, 'or "auto"'),
        (lambda p, z: p.fit(z, order=10**15), ValueError, "longest unbroken run in z has only 60"),
        (lambda p, z: p.fit(z.reshape(10, 6, 4), order=6), ValueError, "has only 6 rows"),
        (lambda p, z: p.fit(z, order=12), ValueError, "too few rows for order 12: 48 have"),
        (lambda p, z: p.fit(z[:5], order="auto"), ValueError, "too few rows for order 1.*shrink"),
        (lambda p, z: p.fit(np.broadcast_to(z[0], (10**7, 4)), order=9000), ValueError, "too many"),
        (lambda p, z: p.forecast(z[:2], 1), ValueError, "z has 2 rows, but a process of order 3"),
        (lambda p, z: p.forecast(z[:, :3], 1), ValueError, "z has 3 columns"),
        (lambda p, z: p.forecast(np.r_[z, z[:1] * np.nan], 1), ValueError, "nan at row 60"),
        (lambda p, z: p.forecast(z, -1), ValueError, "steps is -1"),
        (lambda p, z: p.forecast(z, 10**12), MemoryError, "steps"),
        (lambda p, z: p.forecast(z, 1).interval(95), ValueError, "level is 95"),
        (lambda p, z: p.simulate(9, start=z[0]), ValueError, r"first 3 rows, of shape \(3, 4\)"),
        (lambda p, z: p.pairs(1, delays=10**6), ValueError, "too many"),
        (lambda p, z: p.to_frame("lags"), ValueError, "of is 'lags'"),
        (lambda p, z: type(p)(np.zeros((2, 2, 3)), np.eye(2)), ValueError, r"shape \(2, 2, 3\)"),
        (lambda p, z: type(p)(p.coefficients, np.eye(2)), ValueError, r"noise has shape \(2, 2\)"),
        (lambda p, z: type(p)(p.coefficients * np.nan, p.noise), ValueError, r"nan at \[0, 0, 0\]"),
        (lambda p, z: type(p)([[[0.5]], [[0.5]]], [[1]]), ValueError, "spectral radius 1,"),
    ],
)
def test_bad_input_is_refused_by_name(process, call, error, message):
    with pytest.raises(error, match=message):
        call(process, process.simulate(60, seed=0))


def test_shrinkage_fits_an_order_that_the_rows_cannot(process):
    z = process.simulate(60, seed=0)
    past, present = copies([z], 12)
    joint = np.cov(past.T, present.T)
    joint = 0.5 * joint + 0.5 * np.diag(joint.diagonal())
    expected = np.linalg.solve(joint[:48, :48], joint[:48, 48:]).T
    assert_allclose(
        side_by_side(ppa.ARProcess.fit(z, order=12, shrinkage=0.5)), expected, atol=1e-10
    )
    assert ppa.ARProcess.fit(z, order=12, shrinkage="auto").forecast(z, 2).std.all()
