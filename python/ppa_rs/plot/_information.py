"""Pictures of how many bits the pairs hold."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from .._data.arrays import Floats
from .._model.pairs import Pairs
from .._model.sparse import SparsePairs
from ._style import BLUE, COLOURS, MARKERS, axes, count_along_x, plain, single

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

METHOD_NAMES = {
    "ppa": "PPA",
    "pca": "PCA",
    "truncation": "Simple truncation",
    "shared": "Shared map",
    "tica": "TICA",
}
MOST_MARKERS = 40
_SHRUNK = "Bits in the shrunk covariance"


def _is_shrunk(pairs: Pairs) -> bool:
    """The bits of sparse pairs are their scores' own, whatever the shrinkage of the search."""
    return any(pairs.shrinkage) and not isinstance(pairs, SparsePairs)


def frontier(curves: Pairs | Mapping[str, ArrayLike], *, ax: Axes | None = None) -> Axes:
    """Plot the bits kept against the count of numbers kept from each side.

    Infinite values are open markers on a line labelled ∞, above the finite ones.

    Parameters
    ----------
    curves : Pairs, or mapping from a label to an array of shape (k,)
        A fit, or rival methods as :func:`ppa_rs.frontiers` returns them.

    Examples
    --------
    >>> import ppa_rs as ppa, ppa_rs.plot
    >>> rivals = ppa.frontiers(ppa.oscillators().lagged_covariance(10))
    >>> ppa.plot.frontier(rivals).get_ylabel()
    'Mutual information kept (bits)'
    """
    label = "Mutual information kept (bits)"
    if not isinstance(curves, Mapping):
        label = _SHRUNK if _is_shrunk(single(curves)) else label
        curves = {"ppa": curves.frontier}
    bits = {name: np.asarray(curve, dtype=float) for name, curve in curves.items()}
    for name, curve in bits.items():
        if curve.ndim != 1:
            raise ValueError(f"curve {name!r} has shape {curve.shape}; give one value for each k")
    ax = axes(ax)
    ceiling = _mark_infinity(ax, np.concatenate([[0.0], *bits.values()]))
    lines = []
    for curve, colour, marker in zip(bits.values(), cycle(COLOURS), cycle(MARKERS)):
        counts, kept = np.arange(len(curve) + 1), np.concatenate([[0.0], curve])
        infinite = np.isinf(kept)
        lines += ax.plot(
            counts,
            np.where(infinite, np.nan, kept),
            color=colour,
            marker=marker,
            markersize=4,
            markevery=1 + len(curve) // MOST_MARKERS,
        )
        if infinite.any():
            heights = np.full(infinite.sum(), ceiling)
            ax.plot(counts[infinite], heights, marker, color=colour, markerfacecolor="none")
    for line, name in zip(lines, bits, strict=True):
        line.set_label(plain(METHOD_NAMES.get(name, name)))
    if len(lines) > 1:
        ax.legend(handles=lines, frameon=False)
    count_along_x(ax, "Numbers kept from each side")
    ax.set_ylabel(label)
    ax.set_ylim(bottom=0)
    return ax


def information(pairs: Pairs, *, ax: Axes | None = None) -> Axes:
    """Plot the bits in each pair as bars.

    An exact pair is a hatched bar that reaches a line labelled ∞. After ``shrinkage="auto"`` has
    chosen some, the bars are the held-out bits.

    Parameters
    ----------
    pairs : Pairs

    Examples
    --------
    >>> import ppa_rs as ppa, ppa_rs.plot
    >>> len(ppa.plot.information(ppa.oscillators().pairs(10)).patches)
    20
    """
    bits, label = single(pairs).information, "Mutual information (bits)"
    if _is_shrunk(pairs):
        held_out = pairs.held_out_information
        bits, label = (bits, _SHRUNK) if held_out is None else (held_out, "Held-out bits")
    ax = axes(ax)
    ceiling = _mark_infinity(ax, bits)
    numbers, infinite = np.arange(1, len(bits) + 1), np.isinf(bits)
    ax.bar(numbers[~infinite], bits[~infinite], color=BLUE)
    if infinite.any():
        ax.bar(numbers[infinite], ceiling, facecolor="none", edgecolor=BLUE, hatch="///")
    count_along_x(ax, "Pair")
    ax.set_xlim(0.4, max(len(bits), 1) + 0.6)
    ax.set_ylabel(label)
    return ax


def _mark_infinity(ax: Axes, bits: Floats) -> float:
    """The height that stands for infinity, which gets a line and a tick if any value needs it."""
    from matplotlib.ticker import MaxNLocator

    largest = float(bits[np.isfinite(bits)].max(initial=0.0)) or 1.0
    ceiling = 1.25 * largest
    if np.isinf(bits).any():
        ticks = [t for t in MaxNLocator(5).tick_values(0, largest) if t <= 1.1 * largest]
        ax.set_yticks([*ticks, ceiling], [*(f"{tick:g}" for tick in ticks), "∞"])
        ax.axhline(ceiling, color="black", linestyle=":", linewidth=0.8)
        ax.set_ylim(0, 1.05 * ceiling)
    return ceiling
