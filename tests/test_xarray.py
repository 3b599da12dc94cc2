"""xarray's arrays by the names of their dimensions, and results that keep their labels."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import ppa_rs as ppa
from oracle import assert_close, by_qr, complete, delayed, refused, reopened
from remote_cases import series

TIME = pd.date_range("2000-01-01", periods=120, freq="MS")


@pytest.fixture
def rows(rng):
    return np.hsplit(series(rng, 120, 10), [6])


@pytest.fixture
def fields(rows):
    coords = {"time": TIME, "lat": ("lat", [10.1, 20.1], {"units": "north"}), "lon": [0, 5, 10]}
    x = xr.DataArray(rows[0].reshape(120, 2, 3), coords, ("time", "lat", "lon"))
    return x, xr.DataArray(rows[1].T, {"station": list("abcd"), "time": TIME})


def test_samples_are_found_by_name_and_results_go_back_on_the_grid(rows, fields, tmp_path):
    x, y = fields
    pairs = reopened(ppa.fit(x.transpose("lat", "time", "lon"), y), tmp_path)
    assert_close(pairs.correlations, by_qr(*rows))
    assert pairs.y_names == tuple("abcd")
    u = pairs.encode_x(x, labelled=True)
    xr.testing.assert_allclose(pairs.to_xarray("x_loadings"), xr.corr(u, x, "time"))
    xr.testing.assert_allclose(pairs.to_xarray("y_mean"), y.mean("time"))
    assert pairs.to_xarray("x_map").lat.attrs == {"units": "north"}
    turned = x.transpose("lon", "lat", "time")[::-1]
    turned = turned.assign_coords(lat=turned.lat.astype(np.float32))
    assert_close(pairs.encode_x(turned), u)
    assert_close(pairs.encode_x(x.isel(time=4)), u[4:5])
    assert_close(pairs.encode_y(y.to_pandas().T.iloc[:, ::-1]), pairs.encode_y(rows[1]))
    with refused("no lon '10'"):
        pairs.encode_x(x[..., :2])


def test_the_sample_dimension(rows, fields):
    x, y = (field.rename(time="draw").drop_vars("draw") for field in fields)
    assert_close(ppa.fit(x, y).correlations, by_qr(*rows))
    with refused("not clear"):
        ppa.fit_lagged(x, lag=1)
    truth = by_qr(rows[0][:-1], rows[0][1:])
    for pairs in (ppa.fit_lagged(x, lag=1, dim="draw"), ppa.fit_lagged(fields[0], lag=1)):
        assert_close(pairs.correlations, truth)
    assert_close(
        ppa.fit_lagged(fields[0].rename(time="date").T, lag=1).correlations.sum(), truth.sum()
    )
    with refused("no dimension 'day'"):
        ppa.fit(x, y, dim="day")
    with refused("dim", "no argument"):
        ppa.fit(*rows, dim="time")
    with refused("Dataset", "to_dataarray", error=TypeError):
        ppa.fit(x.to_dataset(name="t"), y)


def test_rows_must_be_labelled_alike(fields):
    x, y = fields
    backwards = y.isel(time=slice(None, None, -1))
    for call in (
        lambda: ppa.fit(x, backwards),
        lambda: ppa.fit(x, backwards.to_pandas().T),
        lambda: ppa.fit(x.chunk(time=50), backwards),
        lambda: ppa.fit(x, y, weights=abs(backwards[0])),
        lambda: ppa.fit(x, y).score(x, backwards),
        lambda: ppa.fit(x, backwards.T, stack=True),
        lambda: ppa.Covariance(6, 4).update(x, backwards),
        lambda: ppa.rolling_information(x, backwards, window=50),
    ):
        with refused("different indexes"):
            call()


def test_a_lazy_field_stays_lazy(rows, fields):
    sizes = []

    def read(block):
        sizes.append(len(block))
        return block

    x, y = fields
    lazy = x.copy(data=da.from_array(x.data, (40, 1, 3)).map_blocks(read, meta=x.data[:0]))
    pairs = ppa.fit(lazy, y)
    assert_close(pairs.correlations, by_qr(*rows))
    sizes.clear()
    predicted = pairs.predict(lazy, labelled=True)
    assert not sizes
    xr.testing.assert_allclose(predicted.compute(), pairs.predict(x, labelled=True))
    assert predicted.dims == ("time", "station")


def test_a_lazy_field_may_be_wider_than_any_covariance(rng):
    x, y = rng.normal(size=(12, 40_000)), rng.normal(size=12)
    lazy = xr.DataArray(x.reshape(12, 200, 200), dims=("time", "lat", "lon")).chunk(time=5)
    assert_close(ppa.fit(lazy, y, shrinkage=0.5).x_map, ppa.fit(x, y, shrinkage=0.5).x_map)


def test_lags_on_summers_and_a_land_mask(rows, fields):
    x, y = fields
    summer = TIME.month.isin([6, 7, 8])
    masked = x.where(x.lon > 0)[summer]
    pairs = ppa.fit(masked, y[0, summer], x_lags=[0, 1], missing="drop")
    sea = np.where(summer[:, None], rows[0][:, [1, 2, 4, 5]], np.nan)
    assert_close(pairs.correlations, by_qr(*complete(delayed(sea, [0, 1]), rows[1][:, 0])))
    loadings = pairs.to_xarray("x_loadings")
    assert loadings.dims == ("pair", "lag", "lat", "lon")
    assert (loadings.isnull() == (loadings.lon == 0)).all()


def test_trials_and_stacks_by_name(rng):
    x, y = np.split(rng.normal(size=(5, 30, 4)), 2, axis=-1)
    coords = {"trial": list("abcde")}
    xs = xr.DataArray(x, coords, ("trial", "time", "unit")).transpose("unit", "time", "trial")
    ys = xr.DataArray(y, coords, ("trial", "time", "unit"))
    each = xr.DataArray([1, 2, 3, 1, 2], coords)
    pairs = ppa.fit(xs, ys, trials="pool", weights=each)
    assert_close(
        pairs.correlations, by_qr(np.vstack(x), np.vstack(y), None, np.repeat(each.data, 30))
    )
    u = pairs.encode_x(xs, labelled=True)
    assert u.dims == ("trial", "time", "pair")
    assert_close(u.sel(trial="c"), pairs.encode_x(x[2]))
    stack = ppa.fit(xs.transpose("time", "trial", "unit"), ys[0].drop_vars("trial"), stack=True)
    assert_close(stack.correlations[3], by_qr(x[3], y[0]))
    for options in ({"trials": "pool"}, {"stack": True}):
        with refused("different indexes"):
            ppa.fit(xs.T, ys[::-1], **options)


@pytest.mark.parametrize(
    "make", [lambda t: t, pl.from_pandas, pa.table, lambda t: dd.from_pandas(t, npartitions=3)]
)
def test_frames_come_back_as_their_own_kind(make, rows):
    table = pd.DataFrame(np.hstack(rows), TIME, list("abcdefuvwz")).drop(TIME[50:53])
    x, y = make(table.iloc[:, :6]), make(table.iloc[:, 6:])
    pairs = ppa.fit(x, y, k=2, x_lags=[0, 4])
    assert len(pairs.x_mean) == 12
    for method, columns in ((pairs.encode_x, ["pair 1", "pair 2"]), (pairs.predict, list("uvwz"))):
        found = method(x, labelled=True)
        assert type(found) is type(x)
        found = found.compute() if isinstance(found, dd.DataFrame) else found
        values = np.column_stack([found[name] for name in columns])
        np.testing.assert_allclose(values, np.asarray(method(x)))
        assert not isinstance(found, pd.DataFrame) or found.index.equals(table.index)


def test_decoding_is_least_squares_from_the_latent_numbers(rows, fields):
    pairs = ppa.fit(*fields, k=2)
    for side, encode, decode in zip(
        rows, (pairs.encode_x, pairs.encode_y), (pairs.decode_x, pairs.decode_y), strict=True
    ):
        design = np.column_stack([np.ones(120), encode(side)])
        assert_close(decode(encode(side)), design @ np.linalg.lstsq(design, side, rcond=None)[0])
    assert np.isnan(pairs.decode_x([[np.nan, np.nan], [0, 1]])).all(axis=1).tolist() == [1, 0]
    whole = ppa.fit(*fields)
    rebuilt = whole.decode_y(whole.encode_y(fields[1], labelled=True), labelled=True)
    xr.testing.assert_allclose(rebuilt, fields[1].T)


def test_a_window_is_labelled_by_its_last_row(rows, fields):
    table = pd.DataFrame(np.hstack(rows), TIME, list("abcdefuvwz"))
    x, y, options = table.iloc[:, :6], table.iloc[:, 6:], {"window": 50, "labelled": True}
    expected = table.rolling(50).cov().loc[TIME[49] :]
    pd.testing.assert_frame_equal(ppa.rolling_covariance(x, y, **options), expected)
    polars = ppa.rolling_covariance(pl.from_pandas(x), y, **options)
    assert polars.row(11) == pytest.approx((50, "b", *expected.iloc[11]))
    bits = ppa.rolling_information(x, y, step=7, **options)
    assert bits.index.equals(TIME[49::7])
    assert bits[TIME[56]] == pytest.approx(ppa.mutual_information(x[7:57], y[7:57]))
    gridded = ppa.rolling_information(*fields, step=7, **options)
    pd.testing.assert_series_equal(gridded.to_series(), bits, check_names=False)
    assert ppa.rolling_covariance(*fields, **options).dims == ("time", "row", "column")


def test_a_dimension_of_trials_is_never_flattened(rng):
    values = rng.normal(size=(6, 200, 2)).cumsum(axis=1)
    z = xr.DataArray(values, dims=("trial", "time", "ch")).transpose("time", "ch", "trial")
    pairs = ppa.fit_lagged(z, lag=1)
    now, later = values[:, :-1].reshape(-1, 2), values[:, 1:].reshape(-1, 2)
    assert_close(pairs.correlations, by_qr(now, later), 1e-10)
    assert_close(pairs.encode_x(z), pairs.encode_x(values))
    assert ppa.fit_lagged(z[:, 0], lag=1).encode_x(z[:, 0]).shape == (6, 200, 1)
    assert_close(*(ppa.ARProcess.fit(v).coefficients for v in (z, values)))
    assert_close(*(ppa.transfer_entropy(v, order=1).bits for v in (z, values)))
    assert_close(*(ppa.cross_validate(v, lag=1, seed=0).correlations for v in (z, values)))
    for call in (ppa.fit, lambda *views: ppa.fit_views(views)):
        with refused("dimension 'trial", "pass trials", "rename"):
            call(z[:, 0], z[:, 1])
    assert ppa.fit(z[:, 0].rename(trial="a"), z[:, 1].rename(trial="a")).rank == (6, 6)
    assert ppa.fit(z[0], z[1, 0], dim="trial").n_samples == 6


def test_single_trials_are_read_and_several_are_never_one_table(rng):
    z = rng.normal(size=(4, 50, 2))
    trials = xr.DataArray(z, dims=("trial", "time", "channel"))
    pairs = ppa.fit_lagged([trials[[i]] for i in range(4)], lag=1)
    np.testing.assert_allclose(pairs.correlations, ppa.fit_lagged(z, lag=1).correlations)
    for call in (ppa.gaussianize, ppa.LaggedCovariance(8, lag=1).update):
        with pytest.raises(ValueError, match="one trial at a time"):
            call(trials)
