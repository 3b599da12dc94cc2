"""Panels: a pandas index that names several series, and gives each row a time."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ppa_rs as ppa
from oracle import assert_close, by_qr, complete, refused
from remote_cases import series

FIRMS = ["Ford", "Acme", "Zeiss"]
TIMES = {
    "days": pd.date_range("2020", periods=50),
    "working days": pd.bdate_range("2020-01-06", periods=50),
    "quarters": pd.period_range("2000Q1", periods=50, freq="Q"),
    "text": pd.date_range("2020", periods=50, freq="ME").astype(str),
}


def panel(rng, times=TIMES["days"], firms=FIRMS):
    index = pd.MultiIndex.from_product([firms, times], names=["firm", "date"])
    return pd.DataFrame(series(rng, len(index)), index, list("abc"))


def shifted(whole, steps):
    return whole.groupby(level="firm").shift(steps).to_numpy()


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("lag", [1, 3])
@pytest.mark.parametrize("dates_first", [False, True])
def test_lags_follow_the_dates_within_each_series(times, lag, dates_first, rng):
    whole = panel(rng, TIMES[times])
    whole.iloc[[0, 1, 20, 70, 71, 72, 73, 99, 130]] = np.nan
    z = whole.dropna().swaplevel() if dates_first else whole.dropna()
    now, later = complete(whole.to_numpy(), shifted(whole, -lag))
    pairs = ppa.fit_lagged(z, lag=lag)
    assert_close(pairs.correlations, by_qr(now, later), 1e-11)
    assert (pairs.n_samples, pairs.absent_dates, pairs.rows_dropped) == (len(now), 6, 0)
    assert_close(pairs.score(z), pairs.correlations, 1e-11)
    assert_close(pairs.score(z[:-lag], z[lag:]), pairs.correlations, 1e-11)

    lead = ppa.fit(z[["a", "b"]], z["c"], x_lags=[lag])
    past = shifted(whole[["a", "b"]], lag)[whole.a.notna()]
    found = lead.encode_x(z, labelled=True)
    assert found.index.equals(z.index)
    np.testing.assert_allclose(found, (past - lead.x_mean) @ lead.x_map.T, atol=1e-11)


@pytest.mark.parametrize("times", [range(1950, 2000), pd.to_datetime(np.arange(50) ** 2 + 7)])
def test_without_a_grid_lags_count_each_series_rows(times, rng):
    z = panel(rng, times)
    expected = by_qr(*complete(z.to_numpy(), shifted(z, -2)))
    assert_close(ppa.fit_lagged(z, lag=2).correlations, expected, 1e-11)


def test_weekly_series_on_different_weekdays(rng):
    weeks = [pd.date_range(day, periods=40, freq="7D") for day in ("2020-01-06", "2020-01-07")]
    parts = [pd.DataFrame(series(rng, 39), own.delete(20)) for own in weeks]
    assert ppa.fit_lagged(pd.concat(parts, keys=["A", "B"]), lag=5).absent_dates == 2


def test_other_calls_take_a_panel_as_its_trajectories(rng):
    z = panel(rng)
    runs = [z.loc[firm] for firm in FIRMS]
    assert_close(*(ppa.transfer_entropy(v, order=2).bits for v in (z, runs)))
    assert_close(*(ppa.ARProcess.fit(v, order=2).coefficients for v in (z, runs)))
    expected = ppa.fit_lagged(runs, lag=1).correlations
    cube = xr.Dataset.from_dataframe(z).to_dataarray()
    assert_close(ppa.fit_lagged(cube, lag=1, trials="pool").correlations, expected)
    long = cube.stack(row=["firm", "date"])
    assert_close(ppa.fit_lagged(long, lag=1, dim="row").correlations, expected)


def test_what_is_unclear_is_refused_with_advice_that_works(rng):
    z = panel(rng)
    expected = ppa.fit_lagged(z, lag=1).correlations
    by_date = z.swaplevel().sort_index()
    with refused("mixed", "sort_index"):
        ppa.fit_lagged(by_date, lag=1)
    followed = by_date.sort_index(level=["firm", "date"])
    assert_close(ppa.fit_lagged(followed, lag=1).correlations, expected)

    numbered = z.set_axis(pd.MultiIndex.from_product([range(3), range(50)]))
    with refused("numbers alone", "rename", "to_numpy"):
        ppa.fit_lagged(numbered, lag=1)
    assert_close(ppa.fit_lagged(numbered.rename(str, level=0), lag=1).correlations, expected)

    for bad in (z[::-1], pd.concat([z, z[-1:]]), z.rename({TIMES["days"][0]: pd.NaT})):
        with refused("dates of z", "rise"):
            ppa.fit_lagged(bad, lag=1)
    assert ppa.fit(by_date.a, by_date.b).n_samples == 150


def test_calls_on_one_series_refuse_several(rng):
    z = panel(rng)
    with refused("several series", "stack"):
        ppa.fit([z[["a"]]], [z[["b"]]], x_lags=[1], stack=True)
    model, parts = ppa.ARProcess.fit(z), [part for _, part in z.groupby(level="firm")]
    with refused("several series", "groupby"):
        model.forecast(z, 2)
    assert model.forecast(parts, 2).mean.shape == (3, 2, 3)

    stream = ppa.LaggedCovariance(3, lag=1)
    with refused("several series", "end_trajectory"):
        stream.update(z)
    for part in parts:
        for rows in (part[:1], part[1:1], part[1:]):
            stream.update(rows)
        with refused("several series", "end_trajectory"):
            stream.update(panel(rng, firms=["Other"]))
        stream.end_trajectory()
    assert_close(stream.pairs().correlations, ppa.fit_lagged(z, lag=1).correlations)
