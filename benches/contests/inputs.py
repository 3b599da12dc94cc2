"""Data as people hold it. Rivals are charged for the glue that turns it into clean arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

import ppa_rs as ppa

from .. import by_hand, data, peers
from ..harness import Contest, Entry
from .fitting import after, numpy_pairs, our_pairs

Array = np.ndarray


def glued(work: str, fit: Callable[[], Any], glue: Callable[[], tuple[Array, Array]]) -> Contest:
    return Contest(
        work,
        our_pairs(fit),
        numpy_pairs(lambda: by_hand.fit(*glue())),
        lambda: after(glue, peers.fit(*glue())),
    )


def trials(count: int, times: int, p: int, q: int, residual: bool) -> Contest:
    x, y = data.stacked_views(count, times, p, q)
    kind = "residual" if residual else "pool"

    def pooled() -> tuple[Array, Array]:
        u, v = (side - side.mean(axis=0) if residual else side for side in (x, y))
        return u.reshape(-1, p), v.reshape(-1, q)

    work = f"{count:,} trials of {data.describe(times, p, q, kind)}"
    return glued(work, lambda: ppa.fit(x, y, trials=kind), pooled)


def categories(n: int, p: int, q: int, levels: int) -> Contest:
    x, y = data.two_views(n, p, q)
    sites = np.array([f"site {i}" for i in range(levels)])[np.arange(n) % levels]

    def cleaned() -> tuple[Array, Array]:
        indicators = np.eye(levels)[np.unique(sites, return_inverse=True)[1], 1:]
        return by_hand.residuals(x, indicators), by_hand.residuals(y, indicators)

    work = data.describe(n, p, q, f"a text confound of {levels} levels")
    return glued(work, lambda: ppa.fit(x, y, confounds=sites), cleaned)


def grids(n: int, p: int, q: int) -> Contest:
    """Each field has three latitudes, and a strip of land where it has no values."""
    import xarray

    def field(rows: Array) -> Any:
        cells = np.pad(rows.reshape(n, 3, -1), [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)
        return xarray.DataArray(cells, {"time": np.arange(n)}, ("time", "lat", "lon"))

    x, y = map(field, data.two_views(n, 3 * p, 3 * q))

    def sea() -> tuple[Array, Array]:
        u, v = (side.to_numpy().reshape(n, -1) for side in (x, y))
        return u[:, ~np.isnan(u).all(axis=0)], v[:, ~np.isnan(v).all(axis=0)]

    work = data.describe(n, 3 * p, 3 * q, "xarray with a land mask")
    return glued(work, lambda: ppa.fit(x, y, missing="drop"), sea)


def dates(n: int, d: int, lag: int) -> Contest:
    """Every fiftieth minute is absent."""
    import pandas

    whole = pandas.DataFrame(data.series(n, d), pandas.date_range("2020", periods=n, freq="min"))
    z = whole[np.arange(n) % 50 != 7]

    def paired() -> tuple[Array, Array]:
        rows = z.asfreq("min").to_numpy()
        present = ~np.isnan(rows[:, 0])
        both = present[:-lag] & present[lag:]
        return rows[:-lag][both], rows[lag:][both]

    return glued(f"{n:,} × {d} on dates, lag {lag}", lambda: ppa.fit_lagged(z, lag=lag), paired)


def integers(n: int, p: int, q: int, dtype: str) -> Contest:
    x, y = ((20 * side).astype(dtype) for side in data.two_views(n, p, q))
    work = data.describe(n, p, q, dtype)
    return glued(work, lambda: ppa.fit(x, y), lambda: (x.astype(float), y.astype(float)))


def copies(rows: Array, count: int) -> Array:
    """The latest first, from the first row that has them all."""
    return np.hstack([rows[count - 1 - lag : len(rows) - lag] for lag in range(count)])


def lagged_copies(n: int, p: int, q: int, lags: int) -> Contest:
    x, y = data.two_views(n, p, q)
    return glued(
        data.describe(n, p, q, f"{lags} lags of x"),
        lambda: ppa.fit(x, y, x_lags=range(lags)),
        lambda: (copies(x, lags), y[lags - 1 :]),
    )


def delays(n: int, d: int, count: int) -> Contest:
    z = data.series(n, d)

    def past_and_future() -> tuple[Array, Array]:
        windows = copies(z, count)
        return windows[:-count], windows[count:]

    work = f"{n:,} × {d}, {count} delays"
    return glued(work, lambda: ppa.fit_lagged(z, lag=1, delays=count), past_and_future)


def forecast(d: int, order: int, steps: int) -> Contest:
    z = data.series(20 * d * order + 50, d)
    process = ppa.ARProcess.fit(z, order=order)

    def ours() -> tuple[Array, Array]:
        found = process.forecast(z, steps)
        return found.mean, found.std

    def published() -> list[Entry]:
        from statsmodels.tsa.api import VAR

        model = VAR(z).fit(order)
        run = lambda: (model.forecast(z[-order:], steps), model.mse(steps))  # noqa: E731
        return [Entry("statsmodels", run, lambda found: found[0])]

    work = f"{steps} steps of {d} series, order {order}"
    return Contest(work, Entry("ppa-rs", ours, lambda found: found[0]), published=published)
