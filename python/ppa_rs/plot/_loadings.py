"""Pictures of how the variables correlate with the pairs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._base.options import as_count, as_flag
from .._data.arrays import Floats
from .._model.decomposition import View, views
from .._model.pairs import Pairs
from ._style import BLUE, GREY, VERMILION, axes, legend_above, pair_index, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BARS_PER_SIDE = 15


def loadings(pairs: Pairs, *, pair: int = 0, sort: bool = False, ax: Axes | None = None) -> Axes:
    """Plot each variable's correlation with one pair, x above y.

    A side with more than 15 variables shows its 15 strongest, and the legend says so.

    Parameters
    ----------
    pairs : Pairs
    pair : int, default 0
        The pair's index. Labels count from 1, so index 0 is "pair 1".
    sort : bool
        Put each side's strongest variable first, not its first column.

    Examples
    --------
    >>> import ppa_rs as ppa, ppa_rs.plot
    >>> ppa.plot.loadings(ppa.oscillators(3).pairs(10), pair=1, sort=True).get_xlabel()
    'Correlation with pair 2'
    """
    pair, sort = pair_index(pairs, pair), as_flag(sort, "sort")
    ax = axes(ax)
    labels: list[str] = []
    for view, colour in zip(views(pairs), (BLUE, VERMILION), strict=True):
        values = view.loadings[pair]
        shown = _strongest(np.abs(values), MOST_BARS_PER_SIDE)
        shown = shown if sort else sorted(shown)
        cut = f" (strongest {len(shown)} of {len(values):,})" if len(shown) < len(values) else ""
        places = len(labels) + np.arange(len(shown))
        ax.barh(places, values[shown], color=colour, label=view.label + cut)
        labels += [_name(view, column) for column in shown]
    ax.set_yticks(range(len(labels)), labels, fontsize="small")
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_xlim(-1.05, 1.05)
    ax.set_xlabel(f"Correlation with pair {pair + 1}")
    ax.set_ylabel("Variable")
    legend_above(ax)
    return ax


def correlation_circle(
    pairs: Pairs, *, pair: tuple[int, int] = (0, 1), named: int = 10, ax: Axes | None = None
) -> Axes:
    """Plot each variable at its correlations with two pairs' scores from its own side.

    The nearer a variable is to the unit circle, the more of it those scores hold. Variables that
    lie in one direction rise together. The inner circle is at 0.5.

    Parameters
    ----------
    pairs : Pairs
    pair : (int, int), default (0, 1)
        The indices of the pairs along the horizontal and the vertical axis.
    named : int, default 10
        How many variables of each side to name, the outermost first. A name that would cover
        another is left out.

    Examples
    --------
    >>> import ppa_rs as ppa, ppa_rs.plot
    >>> ppa.plot.correlation_circle(ppa.oscillators(3).pairs(10)).get_ylabel()
    'Correlation with pair 2'
    """
    if np.shape(pair) != (2,):
        raise ValueError(f"pair is {pair!r}; give two indices, such as (0, 1)")
    both, named = [pair_index(pairs, index) for index in pair], as_count(named, "named", least=0)
    ax = axes(ax)
    angles = np.linspace(0, 2 * np.pi, 200)
    for radius, style in (1.0, "-"), (0.5, ":"):
        ax.plot(radius * np.cos(angles), radius * np.sin(angles), style, color=GREY, linewidth=0.8)
    ax.axhline(0, color=GREY, linewidth=0.4)
    ax.axvline(0, color=GREY, linewidth=0.4)
    names = []
    for view, colour, marker in zip(views(pairs), (BLUE, VERMILION), "o^", strict=True):
        points = view.loadings[both]
        radii, size = np.hypot(*points), float(np.clip(1500 / points.shape[1], 3, 20))
        ax.scatter(points[0], points[1], size, colour, marker=marker, lw=0, label=view.label)
        names += [
            (radii[j], _name(view, j), points[:, j], colour) for j in _strongest(radii, named)
        ]
    ax.set(xlim=(-1.25, 1.25), ylim=(-1.1, 1.1), aspect="equal")
    ax.set(xticks=np.linspace(-1, 1, 5), yticks=np.linspace(-1, 1, 5))
    ax.set_xlabel(f"Correlation with pair {both[0] + 1}")
    ax.set_ylabel(f"Correlation with pair {both[1] + 1}")
    legend_above(ax)
    ax.apply_aspect()
    for _, name, point, colour in sorted(names, key=lambda entry: -entry[0]):
        _annotate(ax, name, point, colour)
    return ax


def _annotate(ax: Axes, name: str, point: Floats, colour: str) -> None:
    """Writes the name beside its point, outwards if there is room, and where it covers no other."""
    taken = [text.get_window_extent() for text in ax.texts]
    outwards = 1 if point[0] >= 0 else -1
    for right, up in (outwards, 0), (-outwards, 0), (outwards, 1), (outwards, -1):
        text = ax.annotate(
            name,
            (point[0], point[1]),
            (4 * right, 6 * up),
            textcoords="offset points",
            horizontalalignment="left" if right > 0 else "right",
            verticalalignment="center",
            fontsize="x-small",
            color=colour,
        )
        if not text.get_window_extent().count_overlaps(taken):
            return
        text.remove()


def _strongest(sizes: Floats, count: int) -> list[int]:
    """The columns of the largest sizes, descending. A column that had no value has none."""
    order = np.argsort(-sizes, kind="stable")[:count]
    return [int(column) for column in order if not np.isnan(sizes[column])]


def _name(view: View, column: int) -> str:
    return shortened(f"{view.label}[{column}]" if view.names is None else view.names[column])
