"""Every way from the same rows to their pairs, so that a test can ask one question of them all."""

import array_api_strict as xp
import dask.array as da
import numpy as np
import pytest

import ppa_rs as ppa
from ppa_rs.sklearn import PPA


def on_dask(rows):
    return da.from_array(rows, chunks=(len(rows) // 3 + 1, *rows.shape[1:]))


def on_device(rows):
    if rows.dtype.itemsize < 4:  # The array API has no half precision.
        rows = rows.astype(np.float32)
    return xp.asarray(rows, device=xp.Device("device1"))


def fed(stream, tables, chunk):
    for top in range(0, len(tables[0]), chunk):
        stream.update(*(table[top : top + chunk] for table in tables))
    return stream


def streamed(chunk, windowed=False):
    def fit(x, y, **options):
        stream = ppa.Covariance(x.shape[1], y.shape[1], window=len(x) if windowed else None)
        if windowed:
            stream.update(x[::-3], y[::-3])
        return fed(stream, (x, y), chunk).pairs(**options)

    return fit


def stacked(x, y, **options):
    count = 8 if x.shape[1] + y.shape[1] <= 72 else 2  # Enough to fill the SIMD lanes.
    x, y = (np.broadcast_to(side, (count, *side.shape)) for side in (x, y))
    return ppa.fit(x, y, stack=True, **options)[1]


FROM_ROWS = {
    "single": ppa.fit,
    "stack": stacked,
    "dask": lambda x, y, **options: ppa.fit(on_dask(x), on_dask(y), **options),
    "device": lambda x, y, **options: ppa.fit(on_device(x), on_device(y), **options),
    "estimator": lambda x, y, **options: PPA(**options).fit(x, y).pairs_,
}
FROM_MOMENTS = {
    "stream": streamed(700),
    "row by row": streamed(1),
    "window": streamed(300, windowed=True),
}
ALL = FROM_ROWS | FROM_MOMENTS


def lagged_stream(z, lag, **options):
    return fed(ppa.LaggedCovariance(z.shape[1], lag=lag), (z,), 700).pairs(**options)


LAGGED = {
    "single": ppa.fit_lagged,
    "dask": lambda z, **options: ppa.fit_lagged(on_dask(z), **options),
    "device": lambda z, **options: ppa.fit_lagged(on_device(z), **options),
    "stream": lagged_stream,
}


def each(routes):
    """Runs a test once for each route, which it takes as `fit`."""
    return pytest.mark.parametrize("fit", routes.values(), ids=routes)
