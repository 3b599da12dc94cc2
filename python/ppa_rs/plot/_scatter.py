"""The picture of one pair's scores."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._base.options import Missing
from .._data.arrays import Data, Floats
from .._data.labels import as_labels, check_indexes, label_array
from .._model.decomposition import views
from .._model.pairs import Pairs
from ._style import BLUE, COLOURS, MARKERS, VERMILION, axes, pair_index, shortened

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
        What to colour the points by: up to 20 categories, or numbers.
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
    leading = pairs.top(pair + 1)
    # Scoring refuses rows that do not belong together, as fitting does.
    r = leading.score(x, y, confounds=confounds, missing=missing)[pair]
    u = _pooled(leading.encode_x(x, confounds=confounds, missing=missing))
    v = _pooled(leading.encode_y(y, confounds=confounds, missing=missing))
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
        codes = as_labels(labels, "labels", len(u), shown)
        values, name = label_array(labels, "labels").ravel()[shown], getattr(labels, "name", None)
        style["alpha"] = max(opacity, 0.4)
        ax = _by_label(ax, (u[shown], v[shown]), values, codes, name, style)
    slope = r * v[rows].std() / u[rows].std() if r else 0.0
    colour = VERMILION if labels is None else "black"
    ax.axline((u[rows].mean(), v[rows].mean()), slope=slope, color=colour, linewidth=1)
    x_unit, y_unit = ("" if view.ridge else " (standard deviations)" for view in views(pairs))
    ax.set(xlabel=f"u, from x{x_unit}", ylabel=f"v, from y{y_unit}", title=title)
    return ax


def _pooled(latent: Any) -> Any:
    """The last pair's numbers, with any trials one after another."""
    runs = latent if isinstance(latent, list) else [latent]
    return np.concatenate([np.asarray(run)[..., -1].ravel() for run in runs])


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
    ax: Axes | None,
    points: tuple[Floats, Floats],
    values: NDArray[Any],
    codes: NDArray[np.intp],
    name: object,
    style: dict[str, Any],
) -> Axes:
    firsts = np.unique(codes, return_index=True)[1]
    heading, numeric = "" if name is None else shortened(name), values.dtype.kind in "iuf"
    if len(firsts) > MOST_LABELS and not numeric:
        raise ValueError(
            f"labels has {len(firsts):,} categories, and over {MOST_LABELS} cannot be told apart; "
            "merge the rare ones, or give numbers"
        )
    ax = axes(ax)
    if len(firsts) > MOST_LABELS:
        ax.figure.colorbar(ax.scatter(*points, c=values, **style), ax=ax, label=heading)
        return ax
    # Sorted, so that a category has one colour in the pictures of different rows.
    order = sorted(firsts, key=lambda row: values[row] if numeric else str(values[row]))
    drawn = [
        ax.scatter(*(axis[codes == codes[row]] for axis in points), color=c, marker=m, **style)
        for row, c, m in zip(order, cycle(COLOURS), cycle(MARKERS))
    ]
    texts = [shortened(values[row]) for row in order]
    ax.legend(drawn, texts, title=heading, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
