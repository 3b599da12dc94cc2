"""Held-out correlations, and the shrinkage and the number of components that they favour."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._base import core
from .._base.options import (
    Pca,
    Solver,
    as_solver,
    is_auto,
    per_side,
    shrinkage_per_side,
)
from .._data.arrays import Floats, read_only
from .._data.labels import Indices
from .._model.scoring import vamp_score
from . import progress
from .confirmation import held_out_scores, pairs_fitter
from .designs import places_in_levels
from .flips import check_series
from .p_values import Plan
from .results import HeldOut, bits
from .serial import MOST_SEARCHED
from .structure import FOLD_SEED, Structure
from .sums import plain_rows

GRID = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99)
FEWEST_INDEPENDENT_ROWS = 25
"""In a series that is worth fewer, a chance relation can last from one fold into the next."""

Grid = list[tuple[float, float]]


class Trial(NamedTuple):
    """One setting's correlations, with a row for each fold."""

    shrinkage: tuple[float, ...]
    held_out: Floats
    training: Floats


def held_out(
    structure: Structure,
    shrinkage: Any,
    *,
    folds: Indices | None = None,
    k: int | None = None,
    epsilon: float | None = None,
    pca: Pca = None,
    reversible: bool = False,
    cuts: list[Pca] | None = None,
    in_full: bool = False,
) -> HeldOut:
    """`cuts` is a grid in place of `pca`. Only `in_full` has each row's fold and the VAMP score."""
    rows, grid, cuts = int(structure.sizes.sum()), _as_grid(shrinkage), cuts or [pca]
    solvers = [structure.solver(as_solver(k, epsilon, 0, cut, reversible)) for cut in cuts]
    if is_auto(shrinkage) and cuts == [None] and sum(structure.rows.view_widths) >= 2 * rows:
        grid = grid[1:]  # No shrinkage would be refused, but only after costly work.
    folds = folds_to_score(structure) if folds is None else folds
    by_cut = _trials(structure, folds, solvers, grid)
    chosen = {}
    for cut, trials in by_cut.items():
        curve, tried = curve_of(trials, signed=False), [t.shrinkage[0] for t in trials]
        chosen[cut] = trials[best_of(curve, tried, rows, k is not None, is_auto(shrinkage))]
    cut_curve = curve_of(chosen.values(), signed=False)
    cut = list(chosen)[best_of(cut_curve, [], rows, k is not None, auto=False)]
    trials, best = by_cut[cut], unflattered(chosen, cut, rows, k is not None)
    x, y = best.shrinkage
    solver = structure.solver(as_solver(k, epsilon, (x, y), cuts[cut], reversible))
    innovations = _of_innovations(structure, solver, (x, y), int(folds.max()) + 1)
    if innovations is not None:
        trials, best, chosen = [innovations], innovations, {cut: innovations}
    whole = in_full and structure.lists_rows
    scored = in_full and structure.rows.lag is not None
    return HeldOut(
        correlations=read_only(best.held_out.mean(axis=0)),
        shrinkage=x if x == y else (x, y),
        folds=read_only(structure.of_rows(folds)) if whole else None,
        fold_correlations=best.held_out,
        training_correlations=read_only(best.training.mean(axis=0)),
        grid=read_only(np.array([trial.shrinkage for trial in trials])),
        curve=read_only(curve_of(trials)),
        serial=structure.is_in_runs,
        innovations=innovations is not None,
        pca=cuts[cut],
        pca_grid=tuple(cuts[cut] for cut in chosen),
        pca_curve=read_only(curve_of(chosen.values())),
        fold_vamp_scores=read_only(_vamp_scores(structure, folds, solver)) if scored else None,
    )


def folds_to_score(
    structure: Structure, count: int | None = None, seed: int = FOLD_SEED
) -> Indices:
    """A run in which one side is constant, as a class label is, has no correlation. So each fold
    takes a run from each level, if filtered rows show that the relation is no chance drift.
    """
    plain = structure.groups is None and structure.runs is None and len(structure.rows.views) == 2
    if plain and structure.is_in_runs and structure.memory:
        rows, solver = structure.series.rows, structure.solver(as_solver(1, None, 0.1, None))
        edges = itertools.pairwise(np.cumsum([0, *rows.view_widths]))
        views = (core.copied_rows(rows, *span) for span in edges if np.ptp(span) <= MOST_SEARCHED)
        found = (places_in_levels(view, count or 5) for view in views)
        places = next((places for places in found if places is not None), None)
        if places is not None and is_confirmed(structure, solver):
            return structure.folds(count, order=np.argsort(np.argsort(places, kind="stable")))
    return structure.folds(count, seed)


def is_confirmed(structure: Structure, solver: Solver) -> bool:
    """Whether the rows are a series whose filtered rows show a first pair."""
    if (memory := structure.memory) is None or not memory.is_whitened:
        return False
    return bool(check_series(structure, memory, solver, 1, Plan.quick(), 1.0)[0] <= 0.05)


def _trials(
    structure: Structure, folds: Indices, solvers: list[Solver], grid: Grid
) -> dict[int, list[Trial]]:
    """For each solver, the values of the grid for which the rows are enough."""
    blocks, found = structure.resampled(folds), dict[int, list[Trial]]()
    with progress.shown("cross-validation") as counter:
        for place, solver in enumerate(solvers):
            try:
                outcomes = zip(
                    grid, core.cross_validate(blocks, solver, grid, counter), strict=True
                )
            except ValueError as error:
                if not hasattr(error, "too_few_rows") or (place == len(solvers) - 1 and not found):
                    raise
                continue
            fitted = [(value, outcome) for value, outcome in outcomes if outcome is not None]
            pairs = min(outcome[0].shape[1] for _, outcome in fitted)
            found[place] = [Trial(value, *(t[:, :pairs] for t in both)) for value, both in fitted]
    return found


def curve_of(trials: Iterable[Trial], signed: bool = True) -> Floats:
    """Each one's mean held-out correlations, padded with zeros. Unless they are `signed`, those
    of a reversible fit are positive where they agree with the fitted rows'."""
    trials = list(trials)
    longest = max(trial.held_out.shape[1] for trial in trials)
    both = np.zeros((2, len(trials), len(trials[0].held_out), longest))
    for place, (_, *tables) in enumerate(trials):
        both[:, place, :, : tables[0].shape[1]] = tables
    return np.asarray(np.where(signed | (both[1] >= 0), both[0], -both[0]).mean(axis=1))


def unflattered(by_size: dict[int, Trial], winner: int, rows: int, all_pairs: bool) -> Trial:
    """The winner, with each fold scored at the size that the other folds favour.

    The best of a dozen counts of components shows r = 0.28 in 30 rows of noise.
    """
    trials, held_out = list(by_size.values()), np.zeros_like(by_size[winner].held_out)
    if len(trials) == 1:
        return trials[0]
    for fold, own in enumerate(held_out):
        others = (Trial((), *(np.delete(table, fold, 0) for table in t[1:])) for t in trials)
        found = trials[best_of(curve_of(others, signed=False), [], rows, all_pairs, auto=False)]
        own[: found.held_out.shape[1]] = found.held_out[fold, : len(own)]
    return by_size[winner]._replace(held_out=read_only(held_out))


def _of_innovations(
    structure: Structure, solver: Solver, shrinkage: tuple[float, float], folds: int
) -> Trial | None:
    """The check on filtered rows, if the rows themselves cannot support one."""
    memory = structure.memory if structure.is_in_runs else None
    if memory is None or memory.independent_rows >= FEWEST_INDEPENDENT_ROWS:
        return None
    if is_confirmed(structure, solver):
        return None
    *views, confounds = structure.series.innovations(memory)
    filtered = Structure(plain_rows(views, confounds))
    owners = np.arange(len(views[0])) * min(folds, len(views[0]) // 3) // len(views[0])
    return _trials(filtered, owners, [solver], [shrinkage, (0.5, 0.5)])[0][0]


def _vamp_scores(structure: Structure, folds: Indices, solver: Solver) -> Floats:
    found = []
    for scores, inside in held_out_scores(structure, folds, pairs_fitter(solver)):
        columns = np.hstack([scores.removed, scores.x, scores.y])
        sums = scores.cross(columns, columns, (~inside).astype(np.intp))[0]
        means = sums[0, 1:] / sums[0, 0]
        covariance = sums[1:, 1:] / sums[0, 0] - np.outer(means, means)
        found.append(vamp_score(covariance, means, solver is not None and solver[4]))
    return np.array(found)


def as_cuts(pca: Any, structure: Structure) -> list[Pca]:
    """A list is a grid, and a tuple is one value for each side."""
    if is_auto(pca):
        most = min(max(structure.rows.view_widths), max(int(structure.sizes.sum()) // 3, 1))
        return [int(count) for count in np.unique(np.round(np.geomspace(1, most, 12)))]
    if not isinstance(pca, list | range) and not np.ndim(pca if isinstance(pca, np.ndarray) else 0):
        return [pca]
    if not len(pca):
        raise ValueError("pca is an empty grid; give at least one count or share")
    return pca.tolist() if isinstance(pca, np.ndarray) else list(pca)


def _as_grid(shrinkage: Any) -> Grid:
    if is_auto(shrinkage):
        shrinkage = GRID
    one_per_side = isinstance(shrinkage, tuple) and len(shrinkage) == 2
    if one_per_side or isinstance(shrinkage, str) or not np.iterable(shrinkage):
        return [shrinkage_per_side(shrinkage)]
    grid = [shrinkage_per_side(per_side(value, "shrinkage")) for value in shrinkage]
    if not grid:
        raise ValueError("shrinkage is an empty grid; give at least one value in [0, 1)")
    return grid


def best_of(curve: Floats, grid: list[float], rows: int, all_pairs: bool, auto: bool) -> int:
    """The index of the setting with the most held-out bits."""
    if not all_pairs:  # Pairs that hold up nowhere on the grid would only add noise.
        holding = np.cumprod(curve > 2 / np.sqrt(rows), axis=1).sum(axis=1)
        curve = curve[:, : max(1, holding.max())]
    scores = (np.sign(curve) * bits(np.clip(curve, -1 + 1e-12, 1 - 1e-12))).sum(axis=1)
    best = int(scores.argmax())
    if not auto:
        return best
    # On a flat curve noise would pick the winner, and needless shrinkage understates the bits.
    error = np.sqrt((np.sum(curve[best] ** 2) + 4 / rows) / rows) / np.log(2)
    distance = np.abs(np.array(grid) - (0.0 if grid[0] == 0 else 0.5))
    return int(np.where(scores >= scores[best] - error / 4, distance, np.inf).argmin())
