"""Grids that stamps only nearly lie on, weekends, and the dates that a stream remembers."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ppa_rs as ppa
from oracle import assert_close, by_qr, complete, delayed, refused
from remote_cases import series

TICKS = np.arange(1500)
YEARS = range(1980, 2020)
JITTER = np.random.default_rng(0).normal(0, 0.04, 1500)
NEARLY = {
    **{f"{hz} Hz": pd.to_timedelta(TICKS / hz, unit="s") for hz in (30, 120, 300, 1024, 2048)},
    "microseconds": pd.to_timedelta(TICKS / 600, unit="s").round("us"),
    "milliseconds": pd.to_timedelta(TICKS / 300, unit="s").round("ms"),
    "float epoch": pd.to_datetime(1.7e9 + TICKS / 250, unit="s"),
    "jitter": pd.to_datetime(1.7e9 + TICKS + JITTER, unit="s"),
    "Berlin in UTC": pd.date_range("2000", periods=1500, tz="Europe/Berlin").tz_convert("UTC"),
    "two local hours": pd.date_range("2021-03-01 01:00", periods=1500, freq="2h").tz_localize(
        "CET"
    ),
    "8 days": pd.DatetimeIndex(
        [day for y in YEARS for day in pd.date_range(str(y), periods=46, freq="8D")]
    ),
    "10 days": pd.DatetimeIndex(
        [pd.Timestamp(y, m, d) for y in YEARS for m in range(1, 13) for d in (1, 11, 21)]
    ),
}


def assert_follows(index, kept, lag, rng):
    whole = series(rng, len(index), 2)
    pairs = ppa.fit_lagged(pd.DataFrame(whole, index)[kept], lag=lag)
    whole[~kept] = np.nan
    now, later = complete(whole, delayed(whole, [-lag]))
    assert pairs.n_samples == len(now)
    assert_close(pairs.correlations, by_qr(now, later), 1e-11)
    return pairs


@pytest.mark.parametrize("grid", NEARLY)
@pytest.mark.parametrize("lag", [1, 10])
def test_stamps_need_only_be_close_to_a_grid(grid, lag, rng):
    count = len(NEARLY[grid])
    kept = (np.arange(count) // 50 % 3 != 1) & (rng.random(count) > 0.03)
    kept[[0, -1]] = True
    absent = assert_follows(NEARLY[grid], kept, lag, rng).absent_dates
    # The short step at a year's end may hide in a gap.
    assert absent == pytest.approx(np.sum(~kept), rel=0.01 * (grid == "8 days"))


@pytest.mark.parametrize("grid", ["8 days", "10 days"])
def test_summers_of_composites(grid, rng):
    assert_follows(NEARLY[grid], NEARLY[grid].month.isin([6, 7, 8]), 2, rng)


WEEKS = {
    **{
        zone: pd.bdate_range("2000", periods=600, tz=zone).tz_convert("UTC")
        for zone in ("Asia/Tokyo", "Europe/London")
    },
    **{
        mask: pd.DatetimeIndex(pd.bdate_range("2000", periods=600, freq="C", weekmask=mask).values)
        for mask in ("Sun Mon Tue Wed Thu", "Sat Sun Mon Tue Wed Thu", "Tue Wed Thu Fri Sat")
    },
}


@pytest.mark.parametrize("week", WEEKS)
def test_any_weekend_is_no_gap(week, rng):
    index = WEEKS[week].delete([30, 100, 101])
    assert assert_follows(index, np.ones(597, bool), 5, rng).absent_dates == 0
    assert_follows(index, np.arange(597) // 20 != 9, 5, rng)
    stream, frame = ppa.LaggedCovariance(3, lag=1), pd.DataFrame(series(rng, 597), index)
    for row in range(90):
        stream.update(frame[row : row + 1])
    assert stream.n_samples == 89


def test_one_absent_day_is_no_weekend(rng):
    hours = pd.date_range("2021-01-04", periods=24 * 8, freq="h")
    assert assert_follows(hours, hours.day != 6, 1, rng).absent_dates == 24


@pytest.mark.parametrize("count", [20, 60, 1000])
def test_events_lie_on_no_grid_and_the_summary_says_so(count, rng):
    for _ in range(50):
        stamps = pd.to_timedelta(rng.exponential(size=count).cumsum(), "s")
        pairs = ppa.fit_lagged(pd.DataFrame(series(rng, count), stamps), lag=1)
        assert pairs.n_samples == count - 1 and "lags count rows" in pairs.summary()


def test_every_lagged_summary_tells_of_the_dates(rng):
    z = pd.DataFrame(series(rng, 300), pd.date_range("2000", periods=300))
    events = z.set_axis(pd.to_datetime(np.arange(300) ** 2, unit="s"))
    for call in (ppa.ARProcess.fit, ppa.transfer_entropy):
        assert "7 absent stamps" in call(z.drop(z.index[50:57]), order=2).summary()
        assert "lags count rows" in call(events, order=2).summary()
        assert "dates" not in call(z, order=2).summary()


def test_integer_years_show_their_gaps_as_periods(rng):
    z = pd.DataFrame(series(rng, 60), range(1950, 2010)).drop(1980)
    assert ppa.fit_lagged(z, lag=1).n_samples == 58
    z.index = pd.PeriodIndex(z.index.astype(str), freq="Y")
    assert ppa.fit_lagged(z, lag=1).n_samples == 57


DAYS = pd.date_range("2021-03-01", periods=100)
KINDS = {
    "days": DAYS,
    "zoned": DAYS.tz_localize("dateutil/Europe/Berlin"),
    "text": DAYS.strftime("%Y-%m-%d"),
    "dates": pd.Index(DAYS.date),
    "periods": pd.period_range("1990Q1", periods=100, freq="Q"),
    "durations": pd.to_timedelta(np.arange(100) / 300, unit="s"),
    "model days": xr.date_range("0001", periods=100, calendar="360_day"),
    "panel": pd.MultiIndex.from_product([["Ford"], DAYS]),
    "numbered panel": pd.MultiIndex.from_product([[7], DAYS.tz_localize("CET")]),
}


def from_file(stream):
    stream.save(file := io.BytesIO())
    return ppa.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("resume", [from_file, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_checkpoint_remembers_its_dates(kind, resume, rng):
    z = pd.DataFrame(rows := series(rng, 100), KINDS[kind])
    stream = ppa.LaggedCovariance(3, lag=1)
    stream.update(z[:50])
    stream = resume(resume(stream))
    with refused("dates of z", "rise"):
        stream.update(z[49:60])
    with refused("gap"):
        stream.update(z[53:54])
    stream.update(z[50:])
    assert_close(stream.pairs().correlations, by_qr(rows[:-1], rows[1:]), 1e-10)
    stream.end_trajectory()
    resume(stream).update(z)


def test_a_stream_names_its_first_gap(rng):
    z = pd.DataFrame(series(rng, 100), DAYS).drop(DAYS[[10, 11, 50]])
    with refused("between 2021-03-10 00:00:00 and 2021-03-13"):
        ppa.LaggedCovariance(3, lag=1).update(z)
