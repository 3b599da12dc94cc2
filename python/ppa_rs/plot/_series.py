"""Pictures of time series: responses over lags, who predicts whom, and forecasts."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.options import as_real
from .._data.arrays import Data
from .._data.reader import read_rows
from .._data.schema import Schema
from .._model.decomposition import views
from .._model.new_rows import fitted_arguments
from .._model.pairs import Pairs
from .._process.forecasts import Forecast, variable_names
from .._process.transfer import TransferEntropy
from ._style import (
    BLUE,
    COLOURS,
    GREY,
    VERMILION,
    axes,
    count_along_x,
    legend_above,
    pair_index,
    shortened,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 32


def response(pairs: Pairs, *, pair: int = 0, of: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot one pair's loadings, or weights, against the lag, a line for each variable.

    Of many variables, the strongest are named and the rest are grey.

    Parameters
    ----------
    pairs : Pairs
        Fitted with ``x_lags``, ``y_lags`` or ``delays``.
    pair : int
        Counted from 0.
    of : {"x_map", "y_map", "x_loadings", "y_loadings"}, optional
        By default the loadings of the side with more lags: the response function, blurred by the
        variable's own autocorrelation. A map, drawn per standard deviation, undoes the blur, but
        for a smooth variable it is mostly noise unless the fit had shrinkage.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa, ppa_rs.plot
    >>> x = np.random.default_rng(0).normal(size=5000)
    >>> pairs = ppa.fit(x[2:], x[:-2] + 0.1 * x[2:] ** 2, x_lags=range(4))
    >>> ppa.plot.response(pairs).lines[0].get_ydata().round(1) + 0
    array([0., 0., 1., 0.])
    """
    pair = pair_index(pairs, pair)
    if of is None:
        of = "y_loadings" if len(pairs.y_lags or ()) > len(pairs.x_lags or ()) else "x_loadings"
    if not isinstance(of, str) or of not in ("x_map", "y_map", "x_loadings", "y_loadings"):
        raise ValueError(f"of is {of!r}; give 'x_map', 'y_map', 'x_loadings' or 'y_loadings'")
    side, is_map = of[0], of.endswith("map")
    if getattr(pairs, f"{side}_lags") is None:
        raise ValueError(f"{side} was fitted without lags; pass {side}_lags= to fit")
    view, (schema, lags, _) = views(pairs)["xy".index(side)], fitted_arguments(pairs)[side]
    values = view.map[pair] * view.std if is_map else view.loadings[pair]
    curves = values.reshape(len(lags), -1)[np.argsort(lags)].T
    names, steps = variable_names(schema.names, len(curves)), np.sort(lags)
    ranked = np.argsort(-np.nan_to_num(np.abs(curves)).max(axis=1), kind="stable")
    ax = axes(ax)
    marker = "o" if len(lags) <= 40 else None
    named = np.sort(ranked[: len(COLOURS)])
    lines = [
        ax.plot(steps, curves[i], color=colour, marker=marker, markersize=3)[0]
        for i, colour in zip(named, COLOURS, strict=False)
    ]
    if len(rest := ranked[len(COLOURS) :]):
        ax.plot(steps, curves[rest].T, color=GREY, alpha=0.3, linewidth=0.7, zorder=1)
    ax.axhline(0, color="black", linewidth=0.8, zorder=0)
    if len(curves) > 1:
        labels = [shortened(names[i]) if schema.names else f"{side}[{i}]" for i in named]
        ax.legend(
            lines, labels, frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1)
        )
    count_along_x(ax, f"Lag of {side} (rows earlier)")
    what = "Weight in pair {} (per standard deviation)" if is_map else "Correlation with pair {}"
    ax.set_ylabel(what.format(pair + 1))
    return ax


def transfer(
    result: TransferEntropy, *, level: float | None = 0.05, ax: Axes | None = None
) -> Axes:
    """Plot the bits from each source (a row) to each target (a column).

    Parameters
    ----------
    result : TransferEntropy
    level : float or None
        A dot marks each p-value that is at most this over the number of pairs, so that any false
        dot has about this probability. None draws no dots, and needs no p-values.

    Examples
    --------
    >>> import ppa_rs as ppa, ppa_rs.plot
    >>> z = ppa.ARProcess([[0, 0], [0.5, 0]], [[1, 0], [0, 1]]).simulate(500, seed=0)
    >>> ppa.plot.transfer(ppa.transfer_entropy(z)).get_ylabel()
    'Source'
    """
    _check_kind(result, TransferEntropy, "transfer_entropy")
    if level is not None and not 0 < as_real(level, "level") < 1:
        raise ValueError(f"level is {level}; give a probability between 0 and 1, or None")
    bits, count, ax = result.bits, len(result.labels), axes(ax)
    largest = bits[np.isfinite(bits)].max() or 1.0
    shown = np.ma.masked_where(np.eye(count, dtype=bool), np.minimum(bits, largest))
    image = ax.imshow(shown, cmap="Blues", vmin=0, vmax=largest, interpolation="nearest")
    image.set_cmap(image.get_cmap().with_extremes(bad="0.85"))
    ax.figure.colorbar(image, ax=ax, label=f"Transfer entropy at order {result.order} (bits)")
    size = min(36, (120 / count) ** 2)
    if np.isinf(bits).any():
        sources, targets = np.nonzero(np.isinf(bits))
        ax.scatter(targets, sources, 3 * size, "white", marker=r"$\infty$", linewidths=0)
    if level is not None:
        tests = count * (count - 1)
        sources, targets = np.nonzero((result.p_values <= level / tests) & np.isfinite(bits))
        label = f"p ≤ {level:g} / {tests:,} pairs"
        ax.scatter(targets, sources, size, VERMILION, linewidths=0, label=label)
        legend_above(ax)
    ticks = range(0, count, -(-count // MOST_TICKS))
    labels = [shortened(result.labels[i]) for i in ticks]
    slanted = len(labels) * max(map(len, labels)) > 36
    ax.set_xticks(ticks, labels, rotation=90 * slanted, fontsize="small" if count > 16 else None)
    ax.set_yticks(ticks, labels, fontsize="small" if count > 16 else None)
    ax.set(xlabel="Target", ylabel="Source")
    return ax


def forecast(
    result: Forecast,
    z: Data | None = None,
    *,
    variable: int | str = 0,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot one variable's forecast and its band, after the rows that led up to it.

    Parameters
    ----------
    result : Forecast
        Of one series.
    z : array of shape (n, d), optional
        The rows to draw before it, such as the last hundred of those that it goes on from.
    variable : int or str
        A column's number or name.
    level : float
        As in `Forecast.interval`.

    Examples
    --------
    >>> import ppa_rs as ppa, ppa_rs.plot
    >>> ahead = ppa.ARProcess([[0.5]], [[1.0]]).forecast([3.0, 8.0], 3)
    >>> ppa.plot.forecast(ahead, [3.0, 8.0]).lines[-1].get_ydata()
    array([8., 4., 2., 1.])
    """
    _check_kind(result, Forecast, "ARProcess.forecast")
    if result.mean.ndim != 2:
        raise ValueError("this is a forecast of several trajectories; forecast one, and plot that")
    names = variable_names(result.names, result.mean.shape[1])
    column = _column(variable, names)
    curves = np.stack([result.mean, *result.interval(level)])[..., column]
    past = np.empty(0)
    if z is not None:
        rows = read_rows({"z": z}, in_memory=True, fitted={"z": Schema(len(names), result.names)})
        if rows.listed:
            raise ValueError("z holds several trajectories; give the one that was forecast")
        past = np.asarray(rows.tables[0][0], dtype=float)[:, column]
    ax = axes(ax)
    if len(past):
        ax.plot(np.arange(1 - len(past), 1), past, color="black", linewidth=1, label="Observed")
        curves = np.insert(curves, 0, past[-1], axis=1)
    steps = np.arange(len(result.mean) + 1)[0 if len(past) else 1 :]
    ax.plot(steps, curves[0], color=BLUE, marker="o" * (len(steps) == 1), label="Forecast")
    ax.fill_between(
        steps, *curves[1:], color=BLUE, alpha=0.2, linewidth=0, label=f"{100 * level:g}% band"
    )
    count_along_x(ax, "Steps after the last row")
    ax.set_ylabel(shortened(names[column]) if result.names else f"Column {column}")
    legend_above(ax, 3)
    return ax


def _column(variable: int | str, names: Sequence[str]) -> int:
    if isinstance(variable, str) and variable in names:
        return names.index(variable)
    if isinstance(variable, str) or not -len(names) <= operator.index(variable) < len(names):
        raise ValueError(
            f"variable is {variable!r}; give a column's name, or its number below {len(names)}"
        )
    return variable % len(names)


def _check_kind(result: Any, kind: type, maker: str) -> None:
    if not isinstance(result, kind):
        raise TypeError(f"expected what {maker} returns, but got {type(result).__name__}")
