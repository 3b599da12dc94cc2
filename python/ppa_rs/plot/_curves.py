"""The picture of what nonlinear pairs have learned."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

import numpy as np

from .._data.schema import Schema
from .._nonlinear.pairs import NonlinearPairs, values_at
from ._style import COLOURS, axes, legend_above, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LINES = ("-", "--", "-.", ":")
POINTS = 400


def curves(
    pairs: NonlinearPairs, *, side: str = "x", column: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Plot the leading pairs' functions along one column, with any others at typical values.

    Up to four are drawn, over the range of the landmarks or knots. ``pairs.top(k)`` draws fewer.

    Parameters
    ----------
    pairs : NonlinearPairs
    side : {"x", "y"}
    column : int or str
        Its index or its name.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa, ppa_rs.plot
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    >>> ppa.plot.curves(ppa.fit_nonlinear(x, x**2 + noise, k=2)).get_xlabel()
    'Column 0 of x'
    """
    if not isinstance(pairs, NonlinearPairs):
        raise TypeError(f"expected the result of fit_nonlinear, but got {type(pairs).__name__}")
    if side not in ("x", "y"):
        raise ValueError(f'side is {side!r}; give "x" or "y"')
    points, names = getattr(pairs, f"{side}_points"), getattr(pairs, f"{side}_names") or ()
    width = points.shape[1]
    if isinstance(column, str) and column in names:
        column = names.index(column)
    if isinstance(column, str) or not -width <= operator.index(column) < width:
        raise ValueError(
            f"column is {column!r}; give an index from 0 to {width - 1}"
            + (", or the name of a column" if names else "")
        )
    grid = np.tile(np.median(points, axis=0), (POINTS, 1))
    grid[:, column] = np.linspace(points[:, column].min(), points[:, column].max(), POINTS)
    origin = Schema.of(getattr(pairs, f"{side}_schema")).origin
    along = grid[:, column] + (0 if origin is None else np.resize(origin, width)[column])
    ax = axes(ax)
    drawn = zip(values_at(pairs, side, grid).T, pairs.correlations, COLOURS, LINES, strict=False)
    for number, (values, r, colour, line) in enumerate(drawn, start=1):
        label = f"Pair {number}, " + ("within chance" if np.isnan(r) else f"held-out r = {r:.2f}")
        ax.plot(along, values, color=colour, linestyle=line, label=label)
    ax.set_xlabel(shortened(names[column]) if names else f"Column {column % width} of {side}")
    ax.set_ylabel("Score (standard deviations)")
    if len(pairs):
        legend_above(ax)
    return ax
