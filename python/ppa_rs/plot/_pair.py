"""Pictures of one pair."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arrays import Floats
from .._model.decomposition import views
from .._model.pairs import Pairs
from ._style import BLUE, VERMILION, axes, plain, single

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BARS_PER_SIDE = 15
MOST_POINTS = 20_000
LONGEST_NAME = 40


def loadings(pairs: Pairs, *, pair: int = 0, ax: Axes | None = None) -> Axes:
    """Plot each variable's correlation with one pair, x above y.

    A side with more than 15 variables shows its 15 strongest, and the legend says so.

    Parameters
    ----------
    pairs : Pairs
    pair : int, default 0
        The pair's index. Labels count from 1, so index 0 is "pair 1".

    Examples
    --------
    >>> import ppa_rs as ppa, ppa_rs.plot
    >>> ppa.plot.loadings(ppa.oscillators(3).pairs(10), pair=1).get_xlabel()
    'Correlation with pair 2'
    """
    pair = _index(pairs, pair)
    ax = axes(ax)
    labels: list[str] = []
    for view, colour in zip(views(pairs), (BLUE, VERMILION), strict=True):
        side, values = view.label, view.loadings[pair]
        shown = _strongest(values)
        cut = f" (strongest {len(shown)} of {len(values):,})" if len(shown) < len(values) else ""
        ax.barh(len(labels) + np.arange(len(shown)), values[shown], color=colour, label=side + cut)
        labels += [_name(side, view.names, column) for column in shown]
    ax.set_yticks(range(len(labels)), labels, fontsize="small")
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_xlim(-1.05, 1.05)
    ax.set_xlabel(f"Correlation with pair {pair + 1}")
    ax.set_ylabel("Variable")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1.0))
    return ax


def scatter(
    pairs: Pairs, x: Any, y: Any, *, pair: int = 0, confounds: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot one pair's two latent numbers against each other, a point for each row.

    The line is the best prediction of v from u. Beyond 20,000 rows a random sample is drawn, and
    the title says so.

    Parameters
    ----------
    pairs : Pairs
    x, y : array_like of shape (n, p) and (n, q)
        The fitted rows or new ones. For lagged pairs, ``z[:-lag]`` and ``z[lag:]``.
    pair : int, default 0
        The pair's index. Labels count from 1, so index 0 is "pair 1".
    confounds : array_like of shape (n, c), optional
        Required if the fit had confounds.

    Examples
    --------
    >>> import ppa_rs as ppa, ppa_rs.plot
    >>> process = ppa.oscillators()
    >>> z = process.simulate(500, seed=0)
    >>> ppa.plot.scatter(process.pairs(10), z[:-10], z[10:]).get_title()
    'Pair 1: fitted r = 0.981, 2.35 bits'
    """
    pair = _index(pairs, pair)
    leading = pairs.top(pair + 1)
    # Scoring refuses rows that do not belong together, as fitting does.
    leading.score(x, y, confounds=confounds)
    u = leading.encode_x(x, confounds=confounds)[:, pair]
    v = leading.encode_y(y, confounds=confounds)[:, pair]
    r, bits = pairs.correlations[pair], pairs.information[pair]
    title = f"Pair {pair + 1}: fitted r = {r:.3f}, {'∞' if np.isinf(bits) else f'{bits:.3g}'} bits"
    if len(u) > MOST_POINTS:
        title += f"\n{MOST_POINTS:,} of {len(u):,} rows"
        sample = np.random.default_rng(0).choice(len(u), MOST_POINTS, replace=False)
        u, v = u[sample], v[sample]
    ax = axes(ax)
    opacity = float(np.clip(20 / np.sqrt(len(u)), 0.1, 0.8))
    ax.scatter(u, v, s=10, color=BLUE, alpha=opacity, linewidths=0, rasterized=True)
    ax.axline((0, 0), slope=r, color=VERMILION, linewidth=1)
    ax.set_xlabel("u, from x (standard deviations)")
    ax.set_ylabel("v, from y (standard deviations)")
    ax.set_title(title)
    return ax


def _index(pairs: Pairs, pair: int) -> int:
    count, pair = len(single(pairs).correlations), operator.index(pair)
    if not -count <= pair < count:
        raise ValueError(f"pair is {pair} but there are {count} pairs, indexed from 0")
    return pair % count


def _strongest(values: Floats) -> list[int]:
    """The columns to show, in their own order."""
    return sorted(np.argsort(-np.abs(values), kind="stable")[:MOST_BARS_PER_SIDE].tolist())


def _name(side: str, names: Sequence[object] | None, column: int) -> str:
    name = f"{side}[{column}]" if names is None else str(names[column])
    return plain(name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…")
