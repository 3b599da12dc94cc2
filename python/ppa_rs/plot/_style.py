"""What all the pictures share: axes, colours and safe labels."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from .._base.extras import require
from .._model.pairs import Pairs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, whose colours stay distinct for colour-blind readers.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
ORANGE = "#E69F00"
SKY = "#56B4E9"
GREY = "#666666"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
LONGEST_NAME = 40


def axes(ax: Axes | None) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is not None:
        return ax
    pyplot = require("matplotlib.pyplot", "plot", "ppa_rs.plot")
    fresh: Axes = pyplot.subplots(layout="constrained")[1]
    fresh.spines[["top", "right"]].set_visible(False)
    return fresh


def plain(label: object) -> str:
    """A user's label, escaped so that Matplotlib shows it as it is and not as mathematics."""
    return str(label).replace("$", r"\$")


def legend_above(ax: Axes, columns: int = 2) -> None:
    ax.legend(frameon=False, ncols=columns, loc="lower center", bbox_to_anchor=(0.5, 1.0))


def count_along_x(ax: Axes, label: str) -> None:
    """Label a horizontal axis that counts things, with ticks at whole numbers only."""
    from matplotlib.ticker import MaxNLocator

    ax.set_xlabel(label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def pair_index(pairs: Pairs, pair: int) -> int:
    count, pair = len(single(pairs).correlations), operator.index(pair)
    if not -count <= pair < count:
        raise ValueError(f"pair is {pair} but there are {count} pairs, indexed from 0")
    return pair % count


def shortened(label: object) -> str:
    """As `plain`, cut to a length that leaves room for the picture."""
    text = str(label)
    return plain(text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…")


def single(pairs: Pairs) -> Pairs:
    """The argument, if it is the pairs of one problem."""
    if not hasattr(pairs, "x_map"):
        raise TypeError(f"expected Pairs, as fit returns, but got {type(pairs).__name__}")
    if pairs.correlations.ndim != 1:
        raise ValueError("these pairs are a stack of problems; plot one of them, as in pairs[0]")
    return pairs
