"""What a stream's and a window's numbers mean, and what a checkpoint gives away."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oracle
import ppa_rs as ppa


def feed(stream, *tables, chunk, weights=None):
    for start in range(0, len(tables[0]), chunk):
        part = slice(start, start + chunk)
        stream.update(
            *(t[part] for t in tables), weights=None if weights is None else weights[part]
        )
    return stream


def bits(x, y):
    return oracle.information(oracle.correlations(oracle.joint_covariance(x, y), x.shape[1])).sum()


@pytest.mark.parametrize("chunk", [1, 50, 1000])
@pytest.mark.parametrize("scale", [1e-60, 1e-3, 1, 1e6])
def test_the_scale_of_relative_weights_changes_nothing(scale, chunk, rng):
    (x, y), weights = oracle.ordinary(rng, 400), rng.lognormal(size=400)
    stream = feed(ppa.Covariance(4, 3), x, y, chunk=chunk, weights=scale * weights)
    assert_allclose(stream.matrix, np.cov(x.T, y.T, aweights=weights))
    assert stream.n_samples == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    pairs = pickle.loads(pickle.dumps(stream)).pairs()
    assert (pairs.weight_kind, pairs.unbiased_information) == ("relative", None)
    assert_allclose(np.diag(np.cov(pairs.encode_x(x).T, aweights=weights)), 1)


def test_weights_count_until_one_is_fractional(rng):
    (x, y), weights = oracle.ordinary(rng, 101), np.append(rng.integers(1, 4, 100), 0.5)
    stream = feed(ppa.Covariance(4, 3), x[:100], y[:100], chunk=7, weights=weights[:100])
    with pytest.raises(ValueError, match="NaN"):
        stream.update(x[100:] * np.nan, y[100:], weights=weights[100:])
    assert (stream.n_samples, stream.pairs().weight_kind) == (weights[:100].sum(), "counts")
    stream.update(x[100:], y[100:], weights=weights[100:])
    assert_allclose(stream.matrix, np.cov(x.T, y.T, aweights=weights))

    counting = feed(ppa.Covariance(4, 3, weight_kind="counts"), x, y, chunk=7, weights=weights)
    assert counting.n_samples == weights.sum()
    with pytest.raises(ValueError, match="one weight_kind"):
        counting.merge(stream)
    assert ppa.Covariance(4, 3).merge(counting).n_samples == weights.sum()


@pytest.mark.parametrize(("gap", "halflife"), [(400, 20), (90, 5), (3000, 100)])
def test_a_faded_stream_waits_for_effective_rows(gap, halflife, rng):
    stream = ppa.Covariance(2, 2, halflife=halflife, missing="drop")
    stream.update(*rng.normal(size=(2, 200, 2)))
    stream.update(*np.full((2, gap, 2), np.nan))
    stream.update(*rng.normal(size=(2, 3, 2)))
    assert not stream.ready
    with pytest.raises(ValueError, match="effective rows"):
        _ = stream.mutual_information
    stream.update(*rng.normal(size=(2, 10, 2)))
    assert stream.ready and stream.n_samples > 4


@pytest.mark.parametrize("rows", [40, 700, 5000])
@pytest.mark.parametrize("chunk", [1, 64, 5000])
@pytest.mark.parametrize("halflife", [None, 300])
def test_a_checkpoint_holds_no_value_of_any_row(rows, chunk, halflife, rng):
    z = rng.normal(size=(rows, 5))
    plain = feed(ppa.Covariance(3, 2, halflife=halflife), z[:, :3], z[:, 3:], chunk=chunk)
    lagged = feed(ppa.LaggedCovariance(5, lag=4, halflife=halflife), z, chunk=chunk)
    for stream, kept in (plain, z[:0]), (lagged, z[-4:]):
        arrays = [v for v in stream.__getstate__().values() if isinstance(v, np.ndarray)]
        numbers = np.concatenate(arrays)
        assert set(numbers) & set(z.flat) == set(kept.flat)
        assert len(numbers) < 200
        resumed = pickle.loads(pickle.dumps(stream))
        assert resumed.rows_seen == rows
        assert_allclose(resumed.matrix, stream.matrix, rtol=0, atol=1e-12)


@pytest.mark.parametrize("chunk", [1, 20, 2000])
@pytest.mark.parametrize("rows", [100, 2000])
def test_an_upcast_changes_nothing(rows, chunk, rng):
    x = rng.dirichlet(np.full(5, 2000), rows).astype(np.float32)
    y = x[:, :1] + 0.003 * rng.normal(size=(rows, 1))
    narrow, wide = (
        feed(ppa.Covariance(5, 1), x.astype(dtype), y, chunk=chunk).pairs() for dtype in "fd"
    )
    assert narrow.rank == wide.rank == (4, 1)
    assert_allclose(wide.x_map, narrow.x_map, rtol=1e-6)


@pytest.mark.parametrize("widths", [(3,), (2, 1, 3), (1, 1, 1, 2)])
@pytest.mark.parametrize("chunk", [1, 300])
def test_any_number_of_tables(widths, chunk, rng):
    z = rng.normal(size=(300, sum(widths)))
    tables = np.hsplit(z, np.cumsum(widths)[:-1])
    stream = feed(ppa.Covariance(*widths, window=200), *tables, chunk=chunk)
    stream = pickle.loads(pickle.dumps(stream))
    assert_allclose(stream.matrix, np.cov(z[100:].T))
    assert (stream.rows_seen, stream.n_samples, stream.window) == (300, 200, 200)
    with pytest.raises(TypeError, match="tables"):
        stream.update(z[:, :1], z[:, 1:])
    with pytest.raises(ValueError, match="two views"):
        stream.pairs()


@pytest.mark.parametrize(
    ("window", "step", "p"), [(40, 1, 2), (41, 7, 3), (100, 40, 2), (250, 50, 90)]
)
@pytest.mark.parametrize("min_rows", [None, 2, 35])
def test_only_thin_windows_are_nan(window, step, p, min_rows, rng):
    x, y = rng.normal(size=(2, 900, p))
    x[:130, 0] = y[400:700] = np.nan
    options = {"window": window, "step": step, "min_rows": min_rows, "missing": "drop"}
    found, matrices = (
        ppa.rolling_information(x, y, **options),
        ppa.rolling_covariance(x, y, **options),
    )
    least = min_rows or window / 2
    for i, (value, matrix) in enumerate(zip(found, matrices, strict=True)):
        z = np.hstack([x, y])[i * step : i * step + window]
        z = z[~np.isnan(z).any(axis=1)]
        assert_allclose(matrix, np.cov(z.T) if len(z) >= least else np.nan, atol=1e-12)
        enough = len(z) >= max(least, 2 * p + 1)
        assert_allclose(value, bits(z[:, :p], z[:, p:]) if enough else np.nan, rtol=1e-6)


@pytest.mark.parametrize("chunk", [1, 13, 700, 2500])
@pytest.mark.parametrize("window", [None, 900])
def test_lags_span_chunks_and_checkpoints(chunk, window, rng):
    x, y = rng.normal(size=(2, 2500, 5))
    y[3:] += x[:-3]
    x[2000, 1], weights = np.nan, rng.integers(1, 3, 2500) if chunk < 2500 else np.ones(2500, int)
    options = {"x_lags": [3, 0, 1, 9], "y_lags": [0, -2], "missing": "drop"}
    stream = ppa.Covariance(5, 5, window=window, **options)
    for part in slice(None, 1100), slice(1100, None):
        stream = feed(stream, x[part], y[part], chunk=chunk, weights=weights[part])
        stream = pickle.loads(pickle.dumps(stream))
    now = np.arange(9, 2498)[-(window or 0) :]
    copies = np.hstack([x[now - 3], x[now], x[now - 1], x[now - 9], y[now], y[now + 2]])
    kept = ~np.isnan(copies).any(axis=1)
    assert_allclose(stream.matrix, np.cov(copies[kept].T, fweights=weights[now][kept]), atol=1e-12)
    pairs = stream.pairs()
    centred = copies[kept, :20] - pairs.x_mean
    assert_allclose(
        pairs.encode_x(x, missing="drop")[now][kept], centred @ pairs.x_map.T, atol=1e-9
    )


def test_delays_give_the_past_against_the_future(rng):
    z = rng.normal(size=(2, 1500, 2)).cumsum(axis=1)
    stream = ppa.LaggedCovariance(2, lag=2, delays=3)
    for run in z:
        feed(stream, run, chunk=601).end_trajectory()
    now = np.arange(2, 1496)
    copies = np.concatenate([z[:, now + step] for step in (0, -1, -2, 2, 3, 4)], axis=2)
    copies, pairs = copies.reshape(-1, 12), stream.pairs()
    assert_allclose(pairs.correlations, oracle.correlations(np.cov(copies.T), 6), atol=1e-9)
    assert (pairs.lag, pairs.x_lags) == (2, (0, 1, 2))
