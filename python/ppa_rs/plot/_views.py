"""Pictures of many views, and of sparse pairs."""

from __future__ import annotations

import operator
from itertools import cycle
from typing import TYPE_CHECKING, Literal

import numpy as np

from .._base.options import Missing
from .._data.arrays import Data
from .._data.views import Views
from .._model.components import Components
from .._model.pairwise import MEASURES, Pairwise
from .._model.sparse import SparsePairs
from ._scatter import MOST_LABELS, MOST_POINTS
from ._style import BLUE, COLOURS, GREY, MARKERS, axes, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ANNOTATED = 10
MOST_TICKS = 40


def view_scores(
    components: Components,
    views: Views,
    *,
    component: int = 0,
    confounds: Data | None = None,
    missing: Missing = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each view's scores on one component against the mean of the other views' scores.

    The legend has each view's correlation with that mean, for up to 20 views. Beyond 20,000 points
    a random sample of the rows is drawn, and the title says so.

    Parameters
    ----------
    components : Components
    views : list or dict of tables
        The fitted rows or new ones.
    component : int, default 0
        Its index. Labels count from 1, so index 0 is "component 1".
    confounds, missing
        As in `Components.score`.

    Examples
    --------
    >>> import ppa_rs as ppa, ppa_rs.plot
    >>> views = [[1, 2, 3, 4], [1, 3, 2, 4], [2, 1, 3, 4]]
    >>> ppa.plot.view_scores(ppa.fit_views(views), views).get_title()
    'Component 1: r = 0.674 on these rows'
    """
    if not isinstance(components, Components):
        raise TypeError(f"expected the result of fit_views, but got {type(components).__name__}")
    count, component = len(components), operator.index(component)
    if not -count <= component < count:
        raise ValueError(f"component is {component} but there are {count}, indexed from 0")
    leading = components.top(component % count + 1)
    r = leading.score(views, confounds=confounds, missing=missing)[-1]
    encoded = leading.encode(views, confounds=confounds, missing=missing)
    scores = np.column_stack([_last_column(own) for own in encoded])
    scores = scores[np.isfinite(scores).all(axis=1)]
    others = (scores.sum(axis=1, keepdims=True) - scores) / (len(encoded) - 1)
    title = f"Component {len(leading)}: r = {r:.3f} on these rows"
    shown = np.arange(len(scores))
    if scores.size > MOST_POINTS:
        shown = np.random.default_rng(0).choice(
            shown, -(-MOST_POINTS // len(encoded)), replace=False
        )
        title += f"\n{len(shown):,} of {len(scores):,} rows"
    ax, drawn, texts = axes(ax), [], []
    opacity = float(np.clip(20 / np.sqrt(len(shown) * len(encoded)), 0.2, 0.8))
    each = zip(components.names, others.T, scores.T, cycle(COLOURS), cycle(MARKERS))
    for name, rest, own, colour, marker in each:
        style = {"color": colour, "marker": marker, "alpha": opacity, "rasterized": True}
        drawn.append(ax.scatter(rest[shown], own[shown], s=14, linewidths=0, **style))  # type: ignore[arg-type]
        varies = np.ptp(own) > 0 and np.ptp(rest) > 0
        texts.append(f"{shortened(name)}: r = {np.corrcoef(own, rest)[0, 1] if varies else 0:.2f}")
    if len(drawn) <= MOST_LABELS:
        ax.legend(
            drawn, texts, title="View", frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
        )
    ax.set(xlabel="Mean score of the other views", ylabel="The view's own score", title=title)
    return ax


def _last_column(scores: Data) -> Data:
    """With any trials one below another."""
    runs = scores if isinstance(scores, list) else [scores]
    return np.concatenate([np.asarray(run)[..., -1].ravel() for run in runs])


def pairwise(
    compared: Pairwise,
    measure: Literal["cka", "mean_correlation", "bits"] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot how alike each two views are, as a heat map.

    Grey cells have no finite value. With up to ten views, each cell shows its number.

    Parameters
    ----------
    compared : Pairwise
    measure : {"cka", "mean_correlation", "bits"}, optional
        By default CKA, or for a stream the mean correlation.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa, ppa_rs.plot
    >>> layers = np.random.default_rng(0).normal(size=(4, 100, 3)).cumsum(axis=0)
    >>> ppa.plot.pairwise(ppa.pairwise(layers), "bits").images[0].get_array().shape
    (4, 4)
    """
    if not isinstance(compared, Pairwise):
        raise TypeError(f"expected the result of pairwise, but got {type(compared).__name__}")
    measure = measure or ("mean_correlation" if compared.cka is None else "cka")
    values, count = compared._measure(measure), len(compared.names)
    ax = axes(ax)
    ax.set_facecolor("0.85")
    finite = np.ma.masked_invalid(values)
    top = (finite.filled(0).max() or 1) if measure == "bits" else 1
    image = ax.imshow(finite, cmap="viridis", vmin=0, vmax=top, interpolation="nearest")
    shrunk = ", of the shrunk covariance" if compared.shrinkage and measure != "cka" else ""
    ax.figure.colorbar(image, ax=ax, label=MEASURES[measure] + shrunk)
    ticks = range(0, count, -(-count // MOST_TICKS))
    names = [shortened(compared.names[view]) for view in ticks]
    ax.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(ticks, names)
    ax.set(xlabel="View", ylabel="View")
    for (row, column), value in np.ndenumerate(values) if count <= MOST_ANNOTATED else ():
        text = "" if np.isnan(value) else "∞" if np.isinf(value) else f"{round(value, 2) + 0:.3g}"
        colour = "white" if value < 0.6 * top else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
    return ax


def keep_path(pairs: SparsePairs, *, ax: Axes | None = None) -> Axes:
    """Plot the first pair's held-out correlation against the number of variables.

    Parameters
    ----------
    pairs : SparsePairs
        The result of `fit_sparse` with ``keep="auto"``.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa, ppa_rs.plot
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200, 4))
    >>> found = ppa.fit_sparse(x, x[:, :2].sum(axis=1) + noise[:, 0], keep="auto")
    >>> ppa.plot.keep_path(found).get_title()
    'Chosen: 2 of x and 1 of y'
    """
    if not isinstance(pairs, SparsePairs):
        raise TypeError(f"expected the result of fit_sparse, but got {type(pairs).__name__}")
    if pairs.keep_grid is None or pairs.keep_curve is None:
        raise ValueError('this fit tried only one count; give fit_sparse keep="auto"')
    ax, counts = axes(ax), pairs.keep_grid.max(axis=1)
    ax.plot(counts, pairs.keep_curve, "o-", color=BLUE, markersize=4)
    ax.axvline(max(pairs.keep), color=GREY, linestyle=":")
    ax.set_xscale("log")
    ax.set_xticks(counts, [f"{count:g}" for count in counts])
    ax.set_xticks([], minor=True)
    ax.set(
        xlabel="Variables kept of each side, at most",
        ylabel="Held-out correlation of pair 1",
        title=f"Chosen: {pairs.keep[0]} of x and {pairs.keep[1]} of y",
    )
    return ax
