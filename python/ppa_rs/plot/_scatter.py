"""The picture of one pair's scores."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._base.options import Missing
from .._data.arrays import Data, Floats
from .._data.labels import as_labels, check_indexes, is_absent, label_array
from .._data.runs import run_by_run, shared_out
from .._model.decomposition import views
from .._model.new_rows import NewRows
from .._model.pairs import Pairs
from ._style import BLUE, COLOURS, GREY, MARKERS, VERMILION, axes, pair_index, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 20_000
MOST_LABELS = 20
"""With more than this many, numbers get a colour bar in place of a legend."""


def scatter(
    pairs: Pairs,
    x: Data,
    y: Data,
    *,
    pair: int = 0,
    labels: Data | None = None,
    confounds: Data | None = None,
    missing: Missing = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one pair's two latent numbers against each other, a point for each row.

    The line is the least-squares one for these rows, and the title has their correlation. Beyond
    20,000 rows a random sample is drawn, and the title says so.

    Parameters
    ----------
    pairs : Pairs
    x, y : array_like of shape (n, p) and (n, q)
        The fitted rows or new ones. For lagged pairs, ``z[:-lag]`` and ``z[lag:]``.
    pair : int, default 0
        The pair's index. Labels count from 1, so index 0 is "pair 1".
    labels : array_like of shape (n,), optional
        What to colour the points by: up to 20 categories, or numbers; for trials, one for each row
        or for each trial. Rows with no label are grey.
    confounds, missing
        As in `Pairs.score`.

    Examples
    --------
    >>> import ppa_rs as ppa, ppa_rs.plot
    >>> x, y = [1, 2, 3, 4, 5], [1, 3, 2, 5, 4]
    >>> ppa.plot.scatter(ppa.fit(x, y), x, y, labels=["a", "a", "b", "b", "b"]).get_title()
    'Pair 1: fitted r = 0.800, 0.737 bits'
    """
    pair = pair_index(pairs, pair)
    points = _Points(pairs.top(pair + 1), {"x": x, "y": y}, confounds, missing)
    r, u, v = points.score()[pair], points.last("x"), points.last("y")
    rows = shown = np.flatnonzero(np.isfinite(u + v))
    title = _title(pairs, pair, r)
    if len(rows) > MOST_POINTS:
        title += f"\n{MOST_POINTS:,} of {len(rows):,} rows"
        shown = np.random.default_rng(0).choice(rows, MOST_POINTS, replace=False)
    opacity = float(np.clip(20 / np.sqrt(len(shown)), 0.1, 0.8))
    style: dict[str, Any] = {"linewidths": 0, "rasterized": True}
    style["s"] = 25 if len(shown) < 300 else 10
    if labels is None:
        ax = axes(ax)
        ax.scatter(u[shown], v[shown], color=BLUE, alpha=opacity, **style)
    else:
        check_indexes(x=x, labels=labels)
        values, name = points.by_row(labels)[shown], getattr(labels, "name", None)
        style["alpha"] = max(opacity, 0.4)
        ax = _by_label(ax, np.array([u[shown], v[shown]]), values, name, style)
    slope = r * v[rows].std() / u[rows].std() if r else 0.0
    colour = VERMILION if labels is None else "black"
    ax.axline((u[rows].mean(), v[rows].mean()), slope=slope, color=colour, linewidth=1)
    x_unit, y_unit = ("" if view.ridge else " (standard deviations)" for view in views(pairs))
    ax.set(xlabel=f"u, from x{x_unit}", ylabel=f"v, from y{y_unit}", title=title)
    return ax


class _Points(NewRows):
    """Both sides are read together, so that dates pair their rows as in the fit."""

    in_memory = True

    def last(self, side: str) -> Floats:
        """The last pair's number for each given row, with any trials one after another."""
        return self._latent(side, getattr(self.pairs, f"{side}_map")[-1:])[:, 0]

    def by_row(self, labels: Data) -> NDArray[Any]:
        runs = self.rows.unpooled(np.empty((self.rows.length, 0)))
        parts = run_by_run(labels, runs) if self.rows.listed else None
        whole = np.concatenate([label_array(part, "labels").ravel() for part in parts or [labels]])
        if self.rows.listed:
            return np.concatenate(shared_out(whole, runs, "labels", repeat=True))
        if len(whole) != (count := len(runs[0])):
            raise ValueError(f"labels has {len(whole)}; give one label for each of {count} rows")
        return whole


def _title(pairs: Pairs, pair: int, r: float) -> str:
    fitted, bits = f"{pairs.fitted_correlations[pair]:.3f}", pairs.information[pair]
    if f"{r:.3f}" != fitted:
        return f"Pair {pair + 1}: r = {r:.3f} on these rows, {fitted} as fitted"
    title = f"Pair {pair + 1}: fitted r = {fitted}"
    if not any(pairs.shrinkage):
        return f"{title}, {'∞' if np.isinf(bits) else f'{bits:.3g}'} bits"
    held_out = np.nan if pairs.held_out_correlations is None else pairs.held_out_correlations[pair]
    return title if np.isnan(held_out) else f"{title}, held-out r = {held_out:.3f}"


def _by_label(
    ax: Axes | None, points: Floats, values: NDArray[Any], name: object, style: dict[str, Any]
) -> Axes:
    absent = np.fromiter(map(is_absent, values), bool, len(values))
    unlabelled, points, values = points[:, absent], points[:, ~absent], values[~absent]
    codes = as_labels(values, "labels", len(values), np.arange(len(values)))
    firsts = np.unique(codes, return_index=True)[1]
    heading, numeric = "" if name is None else shortened(name), values.dtype.kind in "iuf"
    if len(firsts) > MOST_LABELS and not numeric:
        raise ValueError(
            f"labels has {len(firsts):,} categories, and over {MOST_LABELS} cannot be told apart; "
            "merge the rare ones, or give numbers"
        )
    ax = axes(ax)
    grey = [ax.scatter(*unlabelled, color=GREY, **style)] if absent.any() else []
    if len(firsts) > MOST_LABELS:
        ax.figure.colorbar(
            ax.scatter(points[0], points[1], c=values, **style), ax=ax, label=heading
        )
        return ax
    # Sorted, so that a category has one colour in the pictures of different rows.
    order = sorted(firsts, key=lambda row: values[row] if numeric else str(values[row]))
    drawn = [
        ax.scatter(*points[:, codes == codes[row]], color=c, marker=m, **style)
        for row, c, m in zip(order, cycle(COLOURS), cycle(MARKERS))
    ]
    drawn, texts = (
        drawn + grey,
        [shortened(values[row]) for row in order] + ["no label"] * len(grey),
    )
    ax.legend(drawn, texts, title=heading, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
