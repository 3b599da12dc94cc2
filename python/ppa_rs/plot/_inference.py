"""Pictures of tests, intervals and held-out checks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._data.arrays import Floats
from .._inference.results import HeldOut, Intervals, Significance
from .._model.pairs import Pairs
from . import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def null_distribution(test: Significance, *, pair: int = 0, ax: Axes | None = None) -> Axes:
    """The observed bits from one pair on, against their null distribution.

    Parameters
    ----------
    test : Significance
        The result of a test that makes resamples.
    pair : int
        Which pair, counted from 0.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa, ppa_rs.plot
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100, 3))
    >>> ppa.plot.null_distribution(ppa.significance(x, x + noise, seed=0)).get_xlabel()
    'bits from pair 1 on'
    """
    if not isinstance(test.pairs, Pairs):
        raise ValueError(
            "the tests of many views and of sparse pairs have no one null distribution"
        )
    if test.method == "wilks":
        raise ValueError('Wilks\'s test makes no resamples to draw; use method="permutation"')
    if not 0 <= pair < (count := len(test.null)):
        raise ValueError(f"pair is {pair}, but {count} pairs were resampled, counted from 0")
    ax = _style.axes(ax)
    null, observed = test.null[pair], test.statistic[pair]
    ax.hist(null[np.isfinite(null)], bins=30, color=_style.SKY, label=f"by chance ({test.method})")
    label = f"observed, p = {test.p_values[pair]:.2g}"
    if test.p_values[pair] > 3 * np.mean(np.append(null, np.inf) >= observed):
        label += " after further checks"
    if np.isfinite(observed):
        ax.axvline(observed, color=_style.VERMILION, label=label)
    else:
        ax.plot([], [], color=_style.VERMILION, label=f"{label}, at infinity")
    name = "bits of pair {}" if test.statistic_name == "largest" else "bits from pair {} on"
    ax.set(xlabel=name.format(pair + 1), ylabel="resamples")
    ax.margins(y=0.25)
    ax.legend(loc="upper center", framealpha=1, edgecolor="none")
    return ax


def loading_intervals(
    intervals: Intervals,
    *,
    pair: int = 0,
    side: str | int = "x",
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """One pair's largest loadings with their intervals, in grey where these include zero.

    All are grey if the pair itself is not confirmed.

    Parameters
    ----------
    intervals : Intervals
        The result of `bootstrap`.
    pair : int
        Which pair, counted from 0.
    side : "x", "y", or a view's name or place
        Whose variables to show.
    top : int
        The most variables to show.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa, ppa_rs.plot
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100, 3))
    >>> intervals = ppa.bootstrap(x, x * [2, 0, 0] + noise, seed=0)
    >>> ppa.plot.loading_intervals(intervals, side="y").get_xlabel()
    'correlation with pair 1 (95% interval)'
    """
    largest = intervals.largest_loadings(pair=pair, side=side, top=top)
    ax = _style.axes(ax)
    for place, (_, loading, low, high) in enumerate(largest):
        colour = _style.BLUE if intervals.confirmed[pair] and not low <= 0 <= high else _style.GREY
        ax.plot([low, high], [place, place], color=colour)
        ax.plot(loading, place, "o", color=colour)
    ax.axvline(0, color=_style.GREY, linewidth=0.5)
    ax.set_yticks(range(len(largest)), [_style.plain(name) for name, *_ in largest])
    ax.set(xlim=(-1.02, 1.02), ylim=(len(largest) - 0.5, -0.5))
    ax.set_xlabel(f"correlation with pair {pair + 1} ({100 * intervals.level:g}% interval)")
    return ax


def selection(
    intervals: Intervals,
    *,
    pair: int = 0,
    side: Literal["x", "y"] = "x",
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """How often a sparse pair takes each of its `top` variables; in grey if it is not confirmed.

    Parameters
    ----------
    intervals : Intervals
        The result of `bootstrap` with `keep`.
    pair, side, top
        As in `loading_intervals`.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa, ppa_rs.plot
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100, 8))
    >>> intervals = ppa.bootstrap(x, x * np.eye(8)[0] * 2 + noise, keep=2, resamples=50, seed=0)
    >>> ppa.plot.selection(intervals).get_xlabel()
    'share of resamples in which pair 1 takes it'
    """
    names, shares = zip(*intervals.most_selected(pair=pair, side=side, top=top), strict=True)
    ax, confirmed = _style.axes(ax), intervals.confirmed[pair]
    ax.barh(range(len(names)), shares, color=_style.BLUE if confirmed else _style.GREY)
    ax.set_yticks(range(len(names)), list(map(_style.plain, names)))
    ax.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
    doubt = "" if confirmed else " (not confirmed)"
    ax.set_xlabel(f"share of resamples in which pair {pair + 1}{doubt} takes it")
    return ax


def held_out(check: HeldOut, *, ax: Axes | None = None) -> Axes:
    """The leading held-out correlations across the grid; without a grid, every pair's.

    A grid for `keep` or `pca` is drawn in preference to one for the shrinkage.

    Parameters
    ----------
    check : HeldOut
        The result of `cross_validate`.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa, ppa_rs.plot
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100, 3))
    >>> ppa.plot.held_out(ppa.cross_validate(x, x + noise, k=2)).get_xlabel()
    'shrinkage'
    """
    ax = _style.axes(ax)
    name, values, curves, best = _searched(check)
    if len(values) > 1:
        order = np.argsort(values, kind="stable")
        for pair, (curve, colour) in enumerate(zip(curves.T[:4], _style.COLOURS, strict=False)):
            marker, label = _style.MARKERS[pair], f"pair {pair + 1}"
            ax.plot(values[order], curve[order], marker=marker, ms=4, color=colour, label=label)
        ax.axvline(best, color=_style.GREY, linestyle=":", label="best")
        ax.set(xlabel=name, ylabel="held-out correlation")
    else:
        pairs = np.arange(1, len(check.correlations) + 1)
        ax.plot(pairs, check.training_correlations, "s--", color=_style.GREY, label="fitted rows")
        ax.plot(pairs, check.fold_correlations.T, ".", color=_style.SKY)
        ax.plot(pairs, check.correlations, "o-", color=_style.BLUE, label="held-out rows")
        ax.set_ylabel("correlation")
        _style.count_along_x(ax, "pair")
    ax.axhline(0, color=_style.GREY, linewidth=0.5)
    ax.legend(ncols=2, framealpha=1, edgecolor="none")
    return ax


def _searched(check: HeldOut) -> tuple[str, Floats, Floats, float]:
    """An option's name, its values for the first side, the correlations at each, and the best."""
    if len(check.keep_grid) > 1 and check.keep is not None and check.keep_curve is not None:
        return "variables kept", np.max(check.keep_grid, axis=1), check.keep_curve, max(check.keep)
    if len(check.pca_grid) > 1 and check.pca_curve is not None:
        given: list[Any] = [*check.pca_grid, check.pca]
        cuts = (cut.values() if isinstance(cut, dict) else np.ravel(cut) for cut in given)
        *values, best = (next((c for c in cut if c is not None), np.nan) for cut in cuts)
        return "pca", np.array(values), check.pca_curve, best
    return "shrinkage", check.grid[:, 0], check.curve, np.ravel(check.shrinkage)[0]
