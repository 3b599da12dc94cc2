"""Simulated data whose truth is known, for `calibrate`. Nothing here uses ppa-rs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter
from scipy.signal import butter, lfilter

Array = NDArray[np.float64]
Noise = Callable[[Generator, int, int], Array]


class Data(NamedTuple):
    x: Any
    y: Any
    options: dict[str, Any]
    covariance: Array | None = None
    """Of the population, where intervals have one to cover."""


Draw = Callable[[Generator], Data]


def gaussian(rng: Generator, n: int, d: int) -> Array:
    return rng.standard_normal((n, d))


def student(freedom: int) -> Noise:
    return lambda rng, n, d: rng.standard_t(freedom, (n, d)) * np.sqrt(1 - 2 / freedom)


def log_normal(width: float) -> Noise:
    return lambda rng, n, d: np.exp(width * gaussian(rng, n, d))


def events(rate: float) -> Noise:
    return lambda rng, n, d: (rng.random((n, d)) < rate).astype(float)


def autoregressive(memory: float) -> Noise:
    def draw(rng: Generator, n: int, d: int) -> Array:
        steps = gaussian(rng, n, d)
        steps[1:] *= np.sqrt(1 - memory**2)
        return np.asarray(lfilter([1], [1, -memory], steps, axis=0))

    return draw


def oscillation(period: float, radius: float, noise: float = 0.0) -> Noise:
    def draw(rng: Generator, n: int, d: int) -> Array:
        poles = [1, -2 * radius * np.cos(2 * np.pi / period), radius**2]
        series = lfilter([1], poles, gaussian(rng, n + 1500, d), axis=0)
        return np.asarray(series[1500:] / series.std() + noise * gaussian(rng, n, d))

    return draw


def walk(drift: float = 0.0, noise: float = 0.0, sums: int = 1) -> Noise:
    def draw(rng: Generator, n: int, d: int) -> Array:
        series = gaussian(rng, n, d) + drift * gaussian(rng, 1, d)
        for _ in range(sums):
            series = series.cumsum(axis=0)
        return series + noise * gaussian(rng, n, d)

    return draw


def trend(rise: float) -> Noise:
    def draw(rng: Generator, n: int, d: int) -> Array:
        return gaussian(rng, n, d) + np.linspace(0, rise, n)[:, None] * gaussian(rng, 1, d)

    return draw


def low_pass(cutoff: float) -> Noise:
    return lambda rng, n, d: lfilter(*butter(4, cutoff), gaussian(rng, n + 300, d), axis=0)[300:]


def interpolated(noise: Noise, factor: float, degree: int) -> Noise:
    """Values on a grid that is `factor` times as fine: held (degree 0), or joined by a spline."""

    def draw(rng: Generator, n: int, d: int) -> Array:
        values = noise(rng, int(n / factor) + 2, d)
        spline = make_interp_spline(np.arange(len(values)), values, k=degree)
        return np.asarray(spline(np.arange(n) / factor))

    return draw


def field(width: float) -> Noise:
    def draw(rng: Generator, n: int, d: int) -> Array:
        noise = rng.standard_normal((round(n**0.5), round(n**0.5), d))
        return np.asarray(gaussian_filter(noise, (width, width, 0)).reshape(n, d))

    return draw


def subjects(n: int) -> NDArray[np.intp]:
    """Labels for groups of 2, 3, … 10, 2, 3, … rows."""
    return np.repeat(np.arange(n), 2 + np.arange(n) % 9)[:n]


def clustered(rng: Generator, n: int, d: int) -> Array:
    return (gaussian(rng, n, d)[subjects(n)] + gaussian(rng, n, d)) / np.sqrt(2)


def stochastic_volatility(memory: float, width: float, shared: bool = False) -> Noise:
    def draw(rng: Generator, n: int, d: int) -> Array:
        logs = width * autoregressive(memory)(rng, n, 1 if shared else d)
        return np.exp(logs - width**2) * gaussian(rng, n, d)

    return draw


def garch(news: float, memory: float, shared: bool = False) -> Noise:
    def draw(rng: Generator, n: int, d: int) -> Array:
        shocks = gaussian(rng, n + 200, d)
        growth = news * (shocks[:, :1] if shared else shocks) ** 2 + memory
        products = np.cumprod(growth, axis=0)
        variances = products * (1 + (1 - news - memory) * np.cumsum(1 / products, axis=0))
        return np.asarray(np.sqrt(variances[199:-1]) * shocks[200:])

    return draw


def summed(noise: Noise) -> Noise:
    return lambda rng, n, d: noise(rng, n, d).cumsum(axis=0)


def planted(
    noise: Noise, n: int, p: int, q: int, r: tuple[float, ...] = (), c: int = 0, **options: Any
) -> Draw:
    """Each side is shared signals along random directions, plus unit noise of the same kind. The
    correlations are `r`, once `c` confounds of that kind are removed."""

    def draw(rng: Generator) -> Data:
        sizes, pairs = np.sqrt(np.divide(r, np.subtract(1, r))), len(r)
        sides = [np.linalg.qr(gaussian(rng, d, max(pairs, 1)))[0].T[:pairs] for d in (p, q)]
        mixing, given = sizes[:, None] * np.hstack(sides), dict(options)
        sources = noise(rng, n, pairs + p + q)
        rows = sources[:, :pairs] @ mixing + sources[:, pairs:]
        if c:
            given["confounds"] = noise(rng, n, c)
            rows += given["confounds"] @ gaussian(rng, c, p + q)
        if noise is clustered:
            given["groups"] = subjects(n)
        return Data(rows[:, :p], rows[:, p:], given, mixing.T @ mixing + np.eye(p + q))

    return draw


def many_views(
    noise: Noise, n: int, widths: list[int], r: tuple[float, ...] = (), **options: Any
) -> Draw:
    """As `planted`. Every two views have the correlations `r`, which are then the components'."""

    def draw(rng: Generator) -> Data:
        sizes, pairs = np.sqrt(np.divide(r, np.subtract(1, r))), len(r)
        axes = [np.linalg.qr(gaussian(rng, d, max(pairs, 1)))[0].T[:pairs] for d in widths]
        mixing = sizes[:, None] * np.hstack(
            axes[:1] * len(axes) if "shared_map" in options else axes
        )
        sources = noise(rng, n, pairs + sum(widths))
        views = np.hsplit(sources[:, :pairs] @ mixing + sources[:, pairs:], np.cumsum(widths)[:-1])
        given = options | ({"groups": subjects(n)} if noise is clustered else {})
        two = mixing[:, : widths[0] + widths[1]]
        return Data(None, None, given | {"views": views}, two.T @ two + np.eye(two.shape[1]))

    return draw


def sparse(
    noise: Noise, n: int, p: int, q: int, used: int, r: tuple[float, ...] = (), **options: Any
) -> Draw:
    """As `planted`, with each signal in `used` columns a side, which are as many as are kept."""

    def draw(rng: Generator) -> Data:
        mixing = np.zeros((len(r), p + q))
        for pair, own in enumerate(r):
            columns = pair * used + np.arange(used)
            mixing[pair, np.r_[columns, p + columns]] = np.sqrt(own / (1 - own) / used)
        sources = noise(rng, n, len(r) + p + q)
        rows = sources[:, : len(r)] @ mixing + sources[:, len(r) :]
        given = {"keep": used} | options | ({"groups": subjects(n)} if noise is clustered else {})
        return Data(rows[:, :p], rows[:, p:], given, mixing.T @ mixing + np.eye(p + q))

    return draw


def given(draw: Draw, **options: Any) -> Draw:
    def with_options(rng: Generator) -> Data:
        data = draw(rng)
        return data._replace(options=data.options | options)

    return with_options


def factors(n: int, p: int, q: int, shared: int, own: int, noise: float, **options: Any) -> Draw:
    """Every column loads on the shared factors, and on those of its own side."""

    def draw(rng: Generator) -> Data:
        mixing = gaussian(rng, shared + 2 * own, p + q)
        mixing[shared : shared + own, p:] = mixing[shared + own :, :p] = 0
        rows = gaussian(rng, n, len(mixing)) @ mixing + noise * gaussian(rng, n, p + q)
        covariance = mixing.T @ mixing + noise**2 * np.eye(p + q) if p + q < 1000 else None
        return Data(rows[:, :p], rows[:, p:], options, covariance)

    return draw


def mode(n: int, p: int, q: int, r: float, **options: Any) -> Draw:
    """Two fields whose variances fall off as 1 / rank, and whose leading modes correlate."""

    def draw(rng: Generator) -> Data:
        covariance = np.eye(p + q)
        covariance[0, p] = covariance[p, 0] = r
        sizes = np.r_[1 : p + 1, 1 : q + 1] ** -0.5
        rows = gaussian(rng, n, p + q)
        rows[:, p] = r * rows[:, 0] + np.sqrt(1 - r**2) * rows[:, p]
        rows *= sizes
        return Data(rows[:, :p], rows[:, p:], options, covariance * np.outer(sizes, sizes))

    return draw


def correlated(noise: Noise, n: int, p: int, r: float) -> Draw:
    """The first column of y is made from that of x. Each source has its own volatility."""

    def draw(rng: Generator) -> Data:
        rows, covariance = noise(rng, n, 2 * p), np.eye(2 * p)
        rows[:, p] = r * rows[:, 0] + np.sqrt(1 - r**2) * rows[:, p]
        covariance[0, p] = covariance[p, 0] = r
        return Data(rows[:, :p], rows[:, p:], {}, covariance)

    return draw


def unlike(x: Noise, y: Noise, n: int, p: int, q: int) -> Draw:
    return lambda rng: Data(x(rng, n, p), y(rng, n, q), {})


def one_slow(memory: float) -> Noise:
    return lambda rng, n, d: np.hstack([autoregressive(memory)(rng, n, 1), gaussian(rng, n, d - 1)])


def lead_lag(noise: Noise, n: int, order: int) -> Draw:
    """One series' past against another's present, given that one's own past."""

    def draw(rng: Generator) -> Data:
        z = noise(rng, n + order, 2)
        pasts = np.stack([z[order - lag : -lag] for lag in range(1, order + 1)], axis=1)
        return Data(pasts[..., 0], z[order:, 1], {"confounds": pasts[..., 1]})

    return draw


def evoked(trials: int, times: int, d: int, gaps: int) -> Draw:
    def draw(rng: Generator) -> Data:
        response = 3 * np.sin(np.arange(times) / 3)[:, None] * gaussian(rng, 1, 2 * d)
        rows = autoregressive(0.5)(rng, times, trials * 2 * d).reshape(times, trials, 2 * d)
        rows = rows.swapaxes(0, 1) + response
        rows[rng.integers(trials, size=gaps), rng.integers(times, size=gaps), 0] = np.nan
        return Data(rows[..., :d], rows[..., d:], {"trials": "residual", "missing": "drop"})

    return draw


def white_trials(count: int, length: int, p: int, trials: str) -> Draw:
    return lambda rng: Data(*rng.standard_normal((2, count, length, p)), {"trials": trials})


def uneven_groups(sizes: list[int], p: int) -> Draw:
    groups = np.repeat(np.arange(len(sizes)), sizes)

    def side(rng: Generator) -> Array:
        return gaussian(rng, len(sizes), p)[groups] + 0.5 * gaussian(rng, len(groups), p)

    return lambda rng: Data(side(rng), side(rng), {"groups": groups})


def seasons(n: int, period: int, p: int) -> Draw:
    """One series against itself a period on, with each season's mean removed."""
    options = {"lag": period, "confounds": (np.arange(n) % period).astype(str)}
    return lambda rng: Data(gaussian(rng, n, p), None, options)


def offset_trials(trials: int, times: int, d: int) -> Draw:
    def draw(rng: Generator) -> Data:
        x, y = rng.normal(size=(2, trials, times, d)) + rng.normal(size=(2, trials, 1, d))
        return Data(x, y, {"trials": "pool"})

    return draw


def shared_gaps(n: int, d: int, share: float) -> Draw:
    def draw(rng: Generator) -> Data:
        confounds, gaps = gaussian(rng, n, 2), rng.random((n, d)) < share
        sides = [3 * confounds @ gaussian(rng, 2, d) + gaussian(rng, n, d) for _ in range(2)]
        x, y = (np.where(gaps, np.nan, side) for side in sides)
        return Data(x, y, {"confounds": confounds, "missing": "impute"})

    return draw


def seasonal(size: float, period: int, periods: int) -> Draw:
    def draw(rng: Generator) -> Data:
        angles = 2 * np.pi * np.arange(period * periods) / period
        y = size * np.sin(angles + rng.uniform(0, 2 * np.pi)) + rng.standard_normal(len(angles))
        return Data(np.column_stack([np.sin(angles), np.cos(angles)]), y, {})

    return draw


def on_off(n: int, block: int, q: int, effect: float) -> Draw:
    def draw(rng: Generator) -> Data:
        on = np.arange(n) // block % 2
        return Data(on, gaussian(rng, n, q) + effect * np.outer(on, np.eye(q)[0]), {})

    return draw


def before_after(count: int, q: int, effect: float, spread: float) -> Draw:
    def draw(rng: Generator) -> Data:
        subject, after = np.divmod(np.arange(2 * count), 2)
        y = spread * gaussian(rng, count, q)[subject] + gaussian(rng, 2 * count, q)
        return Data(after, y + effect * np.outer(after, np.eye(q)[0]), {"groups": subject})

    return draw


def own_future(noise: Noise, n: int, d: int, lag: int, by_option: bool = False) -> Draw:
    def draw(rng: Generator) -> Data:
        z = noise(rng, n + lag, d)
        return Data(z, None, {"lag": lag}) if by_option else Data(z[:-lag], z[lag:], {})

    return draw


def slow_factor(n: int, d: int, memory: float, size: float) -> Draw:
    def draw(rng: Generator) -> Data:
        x, y = size * autoregressive(memory)(rng, n, 1) + rng.standard_normal((2, n, d))
        return Data(x, y, {})

    return draw


def sorted_classes(n: int, classes: int, effect: float) -> Draw:
    def draw(rng: Generator) -> Data:
        levels = effect * np.eye(classes)[np.arange(n) * classes // n]
        x, y = levels + rng.standard_normal((2, n, classes))
        return Data(x, y, {})

    return draw
