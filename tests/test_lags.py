"""Delayed copies and date indexes, against rows that are lined up by hand."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import ppa_rs as ppa
from oracle import assert_close, by_qr, complete, delayed, refused, reopened
from remote_cases import series

lags = st.lists(st.integers(-6, 6), min_size=1, max_size=3, unique=True)


def assert_same(found, wanted, atol=1e-10):
    """With NaN in the same places."""
    np.testing.assert_allclose(found, wanted, rtol=0, atol=atol)


@given(lags, lags, st.booleans(), st.booleans(), st.booleans())
def test_a_side_becomes_its_copies(x_lags, y_lags, confounded, weighted, holed):
    rng = np.random.default_rng(len(x_lags))
    x, y, c = np.hsplit(series(rng, 150, 5), [2, 4])
    weights = rng.integers(1, 4, 150) if weighted else np.ones(150)
    x[[40, 90], 1] = np.nan if holed else 0
    options = {"confounds": c if confounded else None, "missing": "drop" if holed else None}
    pairs = ppa.fit(x, y, x_lags=x_lags, y_lags=y_lags, weights=weights, **options)
    xs, ys, cs, ws = complete(delayed(x, x_lags), delayed(y, y_lags), c, weights)
    assert_close(pairs.correlations, by_qr(xs, ys, cs if confounded else None, ws), 1e-10)
    assert pairs.n_samples == ws.sum()
    if not confounded:
        u = (delayed(x, x_lags) - pairs.x_mean) @ pairs.x_map.T
        assert_same(pairs.encode_x(x, **options), u)
    if not weighted:
        assert_close(pairs.score(x, y, **options), pairs.correlations, 1e-10)


def test_prediction_from_copies_is_least_squares(rng):
    x, y, c = np.hsplit(series(rng, 200, 5), [2, 4])
    pairs = ppa.fit(x, y, x_lags=[2, 0], y_lags=[-1], confounds=c)
    design = np.column_stack([np.ones(200), delayed(x, [2, 0]), c])
    coefficients = np.linalg.lstsq(*complete(design, delayed(y, [-1])), rcond=None)[0]
    assert_same(pairs.predict(x, confounds=c), design @ coefficients)


@pytest.mark.parametrize(("lag", "delays"), [(1, 1), (1, 3), (4, 2)])
def test_a_past_against_a_future(lag, delays, rng, tmp_path):
    runs = [series(rng, n, 3) for n in (200, 3, 120)]
    z, c = [run[:, :2] for run in runs], [run[:, 2] for run in runs]
    past = np.vstack([delayed(own, range(delays)) for own in z])
    future = np.vstack([delayed(own, -lag - np.arange(delays)) for own in z])
    pairs = reopened(ppa.fit_lagged(z, lag=lag, delays=delays, confounds=c), tmp_path)
    truth = by_qr(*complete(past, future, np.concatenate(c)))
    assert_close(pairs.correlations, truth, 1e-11)
    assert_close(pairs.score(z, confounds=c), truth, 1e-11)
    pairs = ppa.fit_lagged(z, lag=lag, delays=delays)
    assert_same(np.vstack(pairs.encode_x(z)), (past - pairs.x_mean) @ pairs.x_map.T)
    assert_close(reopened(pairs.swapped(), tmp_path).score(z), pairs.correlations, 1e-11)
    assert_close(pairs.swapped().swapped().score(z), pairs.correlations, 1e-11)
    early, late = [own[:-lag] for own in z], [own[lag:] for own in z]
    assert_close(pairs.score(early, late), by_qr(*complete(past, future)), 1e-11)


def test_copies_are_named_by_their_time(rng, tmp_path):
    frame = pd.DataFrame(series(rng, 99), columns=list("abc"))
    pairs = reopened(ppa.fit(frame[["a", "b"]], frame.c, x_lags=[1, -2]), tmp_path)
    assert pairs.x_names == ("a[t-1]", "b[t-1]", "a[t+2]", "b[t+2]")
    assert (pairs.y_names, pairs.x_lags, pairs.y_lags) == (("c",), (1, -2), None)
    assert pairs.unbiased_information is None
    assert_same(pairs.encode_x(frame.iloc[:, ::-1]), pairs.encode_x(frame.to_numpy()[:, :2]))
    lagged = ppa.fit_lagged(frame.a, lag=3, delays=2)
    assert (lagged.x_names, lagged.y_names) == (("a[t]", "a[t-1]"), ("a[t+3]", "a[t+4]"))


def test_a_stack_takes_lags(rng):
    x, y = np.split(series(rng, 300, 4).reshape(3, 100, 4), 2, axis=-1)
    weights = rng.uniform(size=(3, 100))
    stack = ppa.fit(x, y, x_lags=[0, 2], y_lags=[-1], weights=weights, stack=True)
    xs, ys, ws = complete(delayed(x[1], [0, 2]), delayed(y[1], [-1]), weights[1])
    assert_close(stack.correlations[1], by_qr(xs, ys, weights=ws), 1e-11)
    assert_same(stack[1].encode_x(x[1])[2:-1], (xs - stack.x_mean[1]) @ stack.x_map[1].T)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x_lags": 3}, r"range\(3\)"),
        ({"x_lags": []}, "no lags"),
        ({"x_lags": [1, 1]}, "more than once"),
        ({"x_lags": [0.5]}, "whole number"),
        ({"y_lags": range(10**12)}, "too many"),
        ({"x_lags": [30], "y_lags": [-20]}, "span 50 steps"),
    ],
)
def test_bad_lags_are_refused(options, words, rng):
    with pytest.raises((TypeError, ValueError), match=words):
        ppa.fit(*rng.normal(size=(2, 50)), **options)


def on_grid(index, rng):
    """A frame of which a stretch and some single rows are absent, and its rows with NaN there."""
    whole = series(rng, len(index), 2)
    absent = (rng.random(len(index)) < 0.08) | (np.arange(len(index)) // 30 == 3)
    absent[[0, -1]] = False
    return pd.DataFrame(whole, index)[~absent], np.where(absent[:, None], np.nan, whole)


GRIDS = {
    "seconds": pd.date_range("2020-01-01", periods=300, freq="s"),
    "hours over a clock change": pd.date_range("2021-03-20", periods=300, freq="h", tz="CET"),
    "days over a clock change": pd.date_range("2021-01-01", periods=300, tz="CET"),
    "plain dates": pd.Index(pd.date_range("2021-01-01", periods=300).date),
    "dates as text": pd.date_range("2021-01-01", periods=300).strftime("%Y-%m-%d"),
    "months as text": pd.period_range("1990-01", periods=300, freq="M").astype(str),
    "quarters as text": pd.period_range("1940Q1", periods=300, freq="Q").astype(str),
    "Arrow's": pd.date_range("2021", periods=300, tz="CET").astype("timestamp[s, tz=CET][pyarrow]"),
    "categories": pd.CategoricalIndex(pd.date_range("2021-01-01", periods=300)),
    "periods as objects": pd.period_range("1950", periods=300, freq="M").astype(object),
    "one level": pd.MultiIndex.from_arrays([pd.date_range("2021", periods=300)]),
    "beside row numbers": pd.MultiIndex.from_arrays([range(300), pd.date_range("2021", None, 300)]),
    "weeks": pd.date_range("2000-01-03", periods=300, freq="W-MON"),
    "month ends": pd.date_range("1990-01-01", periods=300, freq="ME"),
    "last working days": pd.date_range("1990-01-01", periods=300, freq="BME"),
    "mid-months": pd.date_range("1990-01-01", periods=300, freq="MS") + pd.Timedelta("14.5D"),
    "quarters": pd.period_range("1950Q1", periods=300, freq="Q"),
    "years": pd.date_range("1700-01-01", periods=300, freq="YS"),
    "durations": pd.to_timedelta(np.arange(300) * 4, "ms"),
    "model months": xr.date_range("0001", periods=300, freq="MS", calendar="noleap"),
    "model days": xr.date_range("0001", periods=300, calendar="360_day"),
}


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("lag", [1, 3])
def test_absent_stamps_are_missing_rows(grid, lag, rng):
    frame, whole = on_grid(GRIDS[grid], rng)
    pairs = ppa.fit_lagged(frame, lag=lag)
    now, later = complete(whole, delayed(whole, [-lag]))
    assert_close(pairs.correlations, by_qr(now, later), 1e-11)
    assert (pairs.n_samples, pairs.rows_dropped) == (len(now), 0)
    assert pairs.absent_dates == len(whole) - len(frame)
    assert f"{pairs.absent_dates} absent" in pairs.summary()
    assert_close(pairs.score(frame), pairs.correlations, 1e-11)
    assert_close(pairs.score(frame[:-lag], frame[lag:]), pairs.correlations, 1e-11)
    assert ppa.fit_lagged(frame.to_numpy(), lag=lag).n_samples == len(frame) - lag


@given(lags, lags, st.booleans())
def test_copies_weights_and_gaps_follow_the_dates(x_lags, y_lags, holed):
    rng = np.random.default_rng(len(y_lags))
    frame, whole = on_grid(GRIDS["weeks"], rng)
    present = ~np.isnan(whole[:, 0])
    if holed:
        frame.iloc[0, 0] = whole[0, 0] = np.nan
    weights, missing = np.where(present, rng.integers(1, 4, 300), np.nan), "drop" if holed else None
    options = {"x_lags": x_lags, "y_lags": y_lags, "missing": missing}
    x, y = delayed(whole[:, 0], x_lags), delayed(whole[:, 1], y_lags)
    xs, ys, ws = complete(x, y, weights)
    pairs = ppa.fit(frame[0], frame[1], weights=weights[present], **options)
    assert_close(pairs.correlations, by_qr(xs, ys, weights=ws), 1e-10)
    assert ppa.fit(frame[0], frame[1], **options).n_samples == len(xs)
    u = (x[present] - pairs.x_mean) @ pairs.x_map.T
    assert_same(pairs.encode_x(frame[0], missing=missing), u)


def test_weekends_and_short_holidays_are_no_gaps(rng):
    days = pd.bdate_range("2020-01-01", periods=400).delete([17, 60, 61, 200, 201, 202, 203])
    frame = pd.DataFrame(series(rng, len(days)), days)
    pairs = ppa.fit_lagged(frame, lag=2)
    assert (pairs.n_samples, pairs.absent_dates) == (len(frame) - 2, 0)
    closed = frame.drop(days[100:115])
    pairs = ppa.fit_lagged(closed, lag=2)
    assert (pairs.n_samples, pairs.absent_dates) == (len(closed) - 4, 15)
    hours = pd.date_range("2020-01-06", periods=24 * 14, freq="h")
    hours = hours[(hours.day_of_week < 5) & (hours.hour >= 9) & (hours.hour < 17)]
    assert ppa.fit_lagged(pd.DataFrame(series(rng, 80), hours), lag=1).n_samples == 10 * 7


def test_an_irregular_index_counts_rows_and_only_lags_read_dates(rng):
    stamps = pd.Timestamp("2020") + pd.to_timedelta(np.cumsum(rng.exponential(size=200)), "D")
    frame = pd.DataFrame(series(rng, 200), stamps)
    assert ppa.fit_lagged(frame, lag=2).n_samples == 198
    events = frame.set_axis(pd.to_datetime(np.arange(200) ** 2, unit="s"))
    assert ppa.fit_lagged(events, lag=2).n_samples == 198
    assert ppa.fit(frame[0][::-1], frame[1][::-1]).n_samples == 200


def test_trajectories_share_one_grid(rng):
    days = pd.date_range("2020-01-01", periods=100)
    runs = [pd.DataFrame(series(rng, len(own)), own) for own in (days, days[:20:2])]
    assert ppa.fit_lagged(runs, lag=1).n_samples == 99


def test_bad_dates_and_values_are_refused_by_their_row(rng):
    frame, _ = on_grid(GRIDS["weeks"], rng)
    for bad in (
        frame[::-1],
        pd.concat([frame, frame[-1:]]),
        frame.rename({frame.index[5]: pd.NaT}),
    ):
        with refused("dates of z", "rise", "to_numpy"):
            ppa.fit_lagged(bad, lag=1)
    with refused("dates of x have gaps", "asfreq"):
        ppa.fit([frame[[0]]], [frame[[1]]], x_lags=[1], stack=True)
    frame.iloc[200, 1] = np.nan
    with refused("z", "row 200", "column 1"):
        ppa.fit_lagged(frame, lag=3)


@pytest.mark.parametrize("grid", ["weeks", "dates as text"])
def test_a_lagged_stream_refuses_to_pair_rows_across_a_gap(grid, rng):
    frame = pd.DataFrame(series(rng, 300), GRIDS[grid])
    stream = ppa.LaggedCovariance(3, lag=2)
    stream.update(frame[:100])
    stream.update(frame[:0])
    for chunk, words in ((frame[150:151], "end_trajectory"), (frame[99:120], "rise")):
        with refused("dates of z", words):
            stream.update(chunk)
    stream.end_trajectory()
    stream.update(frame[150:])
    whole = ppa.fit_lagged(frame.drop(frame.index[100:150]), lag=2)
    assert_close(stream.pairs().correlations, whole.correlations)


def test_a_few_special_sessions_leave_the_weekend(rng):
    days = pd.bdate_range("2010", periods=998).union(pd.to_datetime(["2011-03-19", "2012-10-28"]))
    z = rng.normal(size=1000).cumsum()
    pairs = ppa.fit_lagged(pd.Series(z, days), lag=5)
    assert pairs.correlations[0] == pytest.approx(np.corrcoef(z[:-5], z[5:])[0, 1])


def test_trajectories_at_different_rates_are_refused(rng):
    runs = [
        pd.Series(rng.normal(size=100), pd.date_range("2020", periods=100, freq=rate))
        for rate in ("10min", "20min")
    ]
    with pytest.raises(ValueError, match=r"z\[1\].*resample"):
        ppa.fit_lagged(runs, lag=1)
    assert ppa.fit_lagged([run.resample("20min").mean() for run in runs], lag=1).n_samples == 148
