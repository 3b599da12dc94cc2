"""Held-out correlations, and the shrinkage that they favour."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import core
from .._base.options import (
    Missing,
    Pca,
    ShrinkageOrAuto,
    as_count,
    as_solver,
    is_auto,
    per_side,
    shrinkage_per_side,
    with_weight_kind,
)
from .._data.arrays import Data, Floats, read_only
from .._data.labels import Indices
from .._data.reader import read_pair
from .._data.rows import Rows
from . import progress
from .results import HeldOut, bits

GRID = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99)
FEWEST_IN_FOLD = 3
"""With two rows, every correlation is 1 or −1."""


def cross_validate(
    x: Data,
    y: Data,
    *,
    k: int | None = None,
    folds: int = 5,
    shrinkage: ShrinkageOrAuto | Sequence[float] | Floats = "auto",
    pca: Pca = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
) -> HeldOut:
    """Fit on some rows, and measure each pair's correlation on the others.

    Folds are runs of consecutive rows if rows may depend on their neighbours, and otherwise are
    dealt out in a fixed, patternless way. In a table sorted by a condition, every fold gets rows of
    each level. Means, standard deviations, principal components and confound coefficients all come
    from the rows outside the fold.

    Parameters
    ----------
    x : array of shape (n, p)
    y : array of shape (n, q)
    k : int, optional
        How many pairs to check; by default all.
    folds : int
    shrinkage : "auto", float, (float, float), or a list or array of them
        A list or an array is a grid, whose best value wins; values too small for the number of
        rows are left out. A tuple of two is one value per side. "auto" tries a standard grid, and
        of the values that do about equally well takes the smallest (for wide data, the nearest
        to 0.5).
    groups : array of shape (n,), optional
        A label per row, such as its subject. No group is split between folds.
    pca, confounds, missing
        As in `fit`.

    Returns
    -------
    HeldOut

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 5000, 3))
    >>> ppa.cross_validate(x, x * [1.0, 0.5, 0.0] + noise, k=2).correlations.round(1)
    array([0.7, 0.4])
    """
    study = read_pair(
        x, y, confounds=confounds, missing=missing, groups=groups, in_memory=True, advice=""
    )
    return held_out(study, shrinkage, k=k, pca=pca, folds=as_count(folds, "folds", 2))


def held_out(
    study: Rows,
    shrinkage: Any,
    *,
    folds: int | None,
    k: int | None = None,
    epsilon: float | None = None,
    pca: Pca = None,
) -> HeldOut:
    """`folds` of None means five, or as many as the rows allow."""
    solver = with_weight_kind(as_solver(k, epsilon, None, pca), study.weight_kind)
    usable = core.usable_rows(study)
    grid = _as_grid(shrinkage)
    if is_auto(shrinkage) and pca is None and sum(study.view_widths) >= 2 * len(usable):
        grid = grid[1:]  # No shrinkage would be refused, but only after costly work.
    groups = study.labels("groups", usable)
    units, serial = _in_fold_order(study, usable, groups)
    labels = np.zeros(study.length, np.uintp)
    labels[usable] = _fold_labels(units, folds, "rows" if groups is None else "groups")
    if len(usable) < study.length and (np.diff(units) >= 0).all():
        # Dropped rows join their neighbours, so that folds are read in one run.
        np.maximum.accumulate(labels, out=labels)
    with progress.shown("cross-validation") as counter:
        outcomes = core.cross_validate(study, solver, labels, grid, counter)

    fitted = [i for i, outcome in enumerate(outcomes) if outcome is not None]
    pairs = min(outcomes[i][0].shape[1] for i in fitted)
    curve = np.array([outcomes[i][0][:, :pairs].mean(axis=0) for i in fitted])
    tried = np.array(grid)[fitted]
    best = _best(curve, tried[:, 0], len(usable), all_pairs=k is not None, auto=is_auto(shrinkage))
    by_fold, training = (table[:, :pairs] for table in outcomes[fitted[best]])
    x_shrinkage, y_shrinkage = grid[fitted[best]]
    assignment = np.full(study.length, -1)
    assignment[usable] = labels[usable]
    return HeldOut(
        correlations=read_only(curve[best]),
        shrinkage=x_shrinkage if x_shrinkage == y_shrinkage else (x_shrinkage, y_shrinkage),
        folds=read_only(assignment),
        fold_correlations=by_fold,
        training_correlations=read_only(training.mean(axis=0)),
        grid=read_only(tried),
        curve=read_only(curve),
        serial=serial,
    )


def _in_fold_order(study: Rows, usable: Indices, groups: Indices | None) -> tuple[Indices, bool]:
    """Each row's unit, numbered so that folds are ranges; and whether the rows are a series."""
    from .serial import are_serial, groups_are_serial, sampled_scores
    from .shuffles import in_series
    from .steps import shared_steps

    rows = len(usable)
    units = np.arange(rows) if groups is None else groups
    if study.listed or any(study.reach) or rows < 2 * FEWEST_IN_FOLD:
        return (units if groups is None else _shuffled(units)), False
    scores, stride = sampled_scores(study, usable)
    if groups is not None:
        serial = groups_are_serial(scores, in_series(groups[::stride]), groups[::stride])
        return (units if serial else _shuffled(units)), serial
    serial = are_serial(scores, in_series(units[::stride]))
    steps = shared_steps(scores.x, scores.y) if serial else []
    if stride == 1 and (steps or not serial):
        return _shuffled(units), False
    if not steps:
        return units, serial
    # The sample cannot show short-range dependence, so each fold takes a run from every level.
    lengths = np.diff([0, *np.multiply(steps, stride), rows])
    places = np.concatenate([np.arange(length) / length for length in lengths])
    return np.argsort(np.argsort(places, kind="stable"), kind="stable"), False


def _shuffled(units: Indices) -> Indices:
    """A table is often sorted by a condition, and a fold with only one would miss its effect."""
    return np.random.default_rng(0).permutation(units.max(initial=0) + 1)[units]


def _as_grid(shrinkage: Any) -> list[tuple[float, float]]:
    if is_auto(shrinkage):
        shrinkage = GRID
    one_per_side = isinstance(shrinkage, tuple) and len(shrinkage) == 2
    if one_per_side or isinstance(shrinkage, str) or not np.iterable(shrinkage):
        return [shrinkage_per_side(shrinkage)]
    grid = [shrinkage_per_side(per_side(value, "shrinkage")) for value in shrinkage]
    if not grid:
        raise ValueError("shrinkage is an empty grid; give at least one value in [0, 1)")
    return grid


def _fold_labels(units: Indices, folds: int | None, noun: str) -> Indices:
    """Cuts the units, in order, into folds of about equally many rows."""
    sizes, rows = np.bincount(units), len(units)
    most = min(len(sizes), rows // FEWEST_IN_FOLD)
    count = min(5, most) if folds is None else folds
    if not 2 <= count <= most:
        raise ValueError(
            f"too few {noun} to cross-validate: {len(sizes)}, for {max(count, 2)} folds. Each fold "
            f"needs at least {FEWEST_IN_FOLD} rows and a group is never split; give more {noun}, "
            + ("or a number for shrinkage" if folds is None else "or fewer folds")
        )
    ends = np.cumsum(sizes)
    cuts = [0]
    for left in range(count, 1, -1):
        done = ends[cuts[-1] - 1] if cuts[-1] else 0
        even = np.searchsorted(ends - sizes / 2, done + (rows - done) / left)
        enough = np.searchsorted(ends, done + FEWEST_IN_FOLD) + 1
        cuts.append(int(min(max(even, enough), len(sizes) - left + 1)))
    labels = np.repeat(np.arange(count), np.diff([*cuts, len(sizes)]))[units]
    if np.bincount(labels).min() < FEWEST_IN_FOLD:
        if folds is None and count > 2:
            return _fold_labels(units, 2, noun)
        raise ValueError(
            f"the groups are so uneven that one of {count} folds has under {FEWEST_IN_FOLD} rows; "
            "use fewer folds, or merge the smallest groups"
        )
    return labels


def _best(curve: Floats, grid: Floats, rows: int, *, all_pairs: bool, auto: bool) -> int:
    """The index of the shrinkage with the most held-out bits."""
    if not all_pairs:  # Pairs that hold up nowhere on the grid would only add noise.
        holding = np.cumprod(curve > 2 / np.sqrt(rows), axis=1).sum(axis=1)
        curve = curve[:, : max(1, holding.max())]
    scores = (np.sign(curve) * bits(np.clip(curve, -1 + 1e-12, 1 - 1e-12))).sum(axis=1)
    best = int(scores.argmax())
    if not auto:
        return best
    # On a flat curve noise would pick the winner, and needless shrinkage understates the bits.
    error = np.sqrt((np.sum(curve[best] ** 2) + 4 / rows) / rows) / np.log(2)
    distance = np.abs(grid - (0.0 if grid[0] == 0 else 0.5))
    return int(np.where(scores >= scores[best] - error / 4, distance, np.inf).argmin())
