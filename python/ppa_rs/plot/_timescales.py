"""The picture by which a lag is chosen."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from .._model.pairs import Pairs
from .._nonlinear.pairs import NonlinearPairs
from ._style import COLOURS, GREY, MARKERS, axes, count_along_x, legend_above, single

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def timescales(fits: Iterable[Pairs | NonlinearPairs], *, ax: Axes | None = None) -> Axes:
    """Plot the implied timescales of lagged fits against their lag.

    A mode is resolved where its curve is level. The shaded region holds timescales shorter than
    the lag, which a fit cannot resolve. Infinite timescales are left out.

    Parameters
    ----------
    fits : iterable of Pairs or NonlinearPairs
        Lagged fits of one series. The pairs that all of them have are drawn.

    Examples
    --------
    >>> import ppa_rs as ppa, ppa_rs.plot
    >>> process = ppa.ARProcess([[0.99, 0.0], [0.0, 0.9]], [[1.0, 0.0], [0.0, 1.0]])
    >>> ax = ppa.plot.timescales(process.pairs(lag) for lag in (1, 5, 20))
    >>> ax.lines[0].get_ydata().round(1)
    array([99.5, 99.5, 99.5])
    """
    curves = []
    for fit in (fit if isinstance(fit, NonlinearPairs) else single(fit) for fit in fits):
        if fit.lag is None:
            raise ValueError("fits holds pairs with no lag; make them with fit_lagged")
        curves.append((fit.lag, np.asarray(fit.timescales)))
    if not curves:
        raise ValueError("fits is empty; give one lagged fit for each lag")
    lags, rows = zip(*sorted(curves, key=lambda curve: curve[0]), strict=True)
    ax = axes(ax)
    modes = enumerate(zip(*rows, strict=False), start=1)
    for (number, mode), colour, marker in zip(modes, cycle(COLOURS), cycle(MARKERS)):
        label = f"Pair {number}" if number <= len(COLOURS) else None
        ax.plot(lags, np.array(mode), color=colour, marker=marker, markersize=4, label=label)
    span = np.linspace(lags[0], lags[-1], 200)
    ax.fill_between(span, span, color=GREY, alpha=0.2, linewidth=0, label="Below the lag")
    ax.set_yscale("log")
    count_along_x(ax, "Lag (rows)")
    ax.set_ylabel("Implied timescale (rows)")
    legend_above(ax, columns=4)
    return ax
