"""Held-out correlations of many views and of sparse pairs, and the options that they favour."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._base.options import (
    as_keep,
    is_auto,
    solver_for_views,
    sparse_solver,
)
from .._data.arrays import Floats, read_only
from .._data.labels import Indices
from .._data.rows import Rows
from .._fit.rows import with_input
from .._fit.tasks import solve_rows, task_of
from .._model.components import Components, view_prefixes
from .._model.fields import Fields, with_held_out
from .._model.sparse import SparsePairs
from .held_out import (
    FEWEST_INDEPENDENT_ROWS,
    GRID,
    Trial,
    as_cuts,
    best_of,
    curve_of,
    folds_to_score,
    unflattered,
)
from .p_values import Plan
from .recombining import ManyViews, Table
from .results import HeldOut
from .settings import Setting
from .structure import Structure
from .study import Model
from .verdicts import innovations, verdict

SPARSE_GRID = (0.01, 0.1, 0.3, 0.5, 0.8)
"""A search costs far more than a fit, so there are fewer shrinkages."""
MOST_KEPT = 100
KEEP_COUNTS = 8


class Choice(NamedTuple):
    setting: Setting
    check: HeldOut | None = None
    tried: int = 1
    """How many settings were tried."""


def structure_of(
    rows: Rows, model: Model, labels: Indices | None = None, mixed: bool = False
) -> Structure:
    if model.views is None:
        return Structure(rows, labels, mixed=mixed)
    return ManyViews(rows, task_of(model.shared_map) == "shared map", labels, mixed)


def chosen(structure: Structure, model: Model, folds: Indices | None = None) -> Choice:
    """With numbers in place of "auto"."""
    size = model.pca if model.keep is None else model.keep
    if is_auto(model.shrinkage) or is_auto(model.keep):
        # Only cross_validate takes a grid, which this refuses.
        amount = None if is_auto(model.shrinkage) else model.shrinkage
        _setting(model, amount, 1 if is_auto(model.keep) else size)
        return search(structure, model, folds_to_score(structure) if folds is None else folds)
    return Choice(_setting(model, model.shrinkage, size))


def fitted(rows: Rows, model: Model, choice: Choice) -> Components | SparsePairs:
    (setting, check, _), views = choice, model.views
    fields: Fields = solve_rows(rows, *setting)
    if check is not None:
        with_held_out(fields, check.correlations * (np.nan if check.innovations else 1))
    if views is not None:
        fields = with_input(fields, rows, view_prefixes(len(views.names)))
        return Components.of(fields, views.keys, model.shared_map)
    if check and check.keep_curve is not None and check.keep_curve.size and is_auto(model.keep):
        fields["keep_grid"] = read_only(np.array(check.keep_grid, float))
        fields["keep_curve"] = read_only(check.keep_curve[:, 0].copy())
    return SparsePairs(with_input(fields, rows) | {"keep": setting.task})


def search(structure: Structure, model: Model, folds: Indices, in_full: bool = False) -> Choice:
    """The size, which is `keep` or `pca`, and the shrinkage that hold out the most bits."""
    sparse, auto, rows = (
        model.keep is not None,
        is_auto(model.shrinkage),
        int(structure.sizes.sum()),
    )
    sizes = _counts(model.keep, structure) if sparse else as_cuts(model.pca, structure)
    grid = _grid(model.shrinkage, SPARSE_GRID if sparse else GRID)
    staged, all_pairs = sparse and auto and len(sizes) > 1, sparse or model.k is not None
    table, errors, settings = Table.of(structure), list[ValueError](), dict[int, Setting]()

    def tried(size: Any, shrinkages: list[Any]) -> list[Trial]:
        """Those for which the rows are enough."""
        found = []
        for setting in [_setting(model, shrinkage, size) for shrinkage in shrinkages]:
            try:
                found.append(_trial(structure, table, folds, setting))
                settings[id(found[-1])] = setting
            except ValueError as error:
                if not hasattr(error, "too_few_rows"):
                    raise
                errors.append(error)
        return found

    def best(trials: list[Trial]) -> Trial:
        values = [trial.shrinkage[0] for trial in trials]
        return trials[best_of(curve_of(trials, signed=False), values, rows, all_pairs, auto)]

    # A search for each count and each shrinkage would take too long, so the count comes first.
    by_size = {place: tried(size, [None] if staged else grid) for place, size in enumerate(sizes)}
    if not (bests := {place: best(trials) for place, trials in by_size.items() if trials}):
        raise ValueError(f"with a fold held out, {errors[-1]}")
    curve, places = curve_of(bests.values(), signed=False), [float(i) for i in range(len(bests))]
    place = list(bests)[best_of(curve, places, rows, all_pairs, is_auto(model.keep))]
    trials = tried(sizes[place], grid) if staged else by_size[place]
    winner = best(trials)
    setting, count = settings[id(winner)], len(settings)
    winner = unflattered(bests | {place: winner}, place, rows, all_pairs)
    if (filtered := _of_innovations(structure, setting, count)) is not None:
        trials, winner, bests = [filtered], filtered, {place: filtered}
    name, amounts = "keep" if sparse else "pca", winner.shrinkage
    searched: dict[str, Any] = {
        name: sizes[place],
        f"{name}_grid": tuple(sizes[place] for place in bests),
        f"{name}_curve": read_only(curve_of(bests.values())),
    }
    check = HeldOut(
        correlations=read_only(winner.held_out.mean(axis=0)),
        shrinkage=amounts if len(set(amounts)) > 1 else amounts[0],
        folds=read_only(structure.of_rows(folds)) if in_full and structure.lists_rows else None,
        fold_correlations=read_only(winner.held_out),
        training_correlations=read_only(winner.training.mean(axis=0)),
        grid=read_only(np.array([trial.shrinkage for trial in trials])),
        curve=read_only(curve_of(trials)),
        serial=structure.is_in_runs,
        innovations=filtered is not None,
        **searched,
    )
    return Choice(setting, check, count)


def _setting(model: Model, shrinkage: Any, size: Any) -> Setting:
    if model.views is None:
        return Setting(as_keep(size), sparse_solver(model.k, shrinkage))
    solver = solver_for_views(model.views.names, model.k, model.epsilon, shrinkage, size)
    return Setting(task_of(model.shared_map), solver)


def _trial(structure: Structure, table: Table, folds: Indices, setting: Setting) -> Trial:
    held_out, training, amounts = list[Floats](), list[Floats](), []
    for inside in (folds == fold for fold in range(folds.max() + 1)):
        fields = setting.fit(structure, structure.training(~inside))
        held_out.append(setting.correlations(structure, table, fields, inside))
        training.append(fields["correlations" if setting.is_sparse else "fitted_correlations"])
        amounts.append(fields.get("shrinkage", (0.0,) * len(table.views)))
    pairs = min(map(len, held_out))
    both = (np.array([own[:pairs] for own in kind]) for kind in (held_out, training))
    # The default for sparse pairs follows the number of rows, which folds need not share.
    return Trial(min(amounts), *both)


def _of_innovations(structure: Structure, setting: Setting, tried: int) -> Trial | None:
    """The check on filtered rows, if the rows themselves cannot support one."""
    memory = structure.memory if structure.is_in_runs else None
    if memory is None or memory.independent_rows >= FEWEST_INDEPENDENT_ROWS:
        return None
    if verdict(structure, setting, 1, Plan.quick(), tried, strict=False).p_values[0] <= 0.05:
        return None
    filtered = innovations(structure, memory)
    return _trial(filtered, Table.of(filtered), filtered.folds(None), setting)


def _is_grid(values: Any) -> bool:
    return isinstance(values, list | range) or (isinstance(values, np.ndarray) and values.ndim > 0)


def _grid(values: Any, standard: tuple[float, ...]) -> list[Any]:
    if not _is_grid(values):
        return list(standard) if is_auto(values) else [values]
    if not len(values):
        raise ValueError("shrinkage is an empty grid; give at least one value in [0, 1)")
    return [tuple(value) if _is_grid(value) else value for value in values]


def _counts(keep: Any, structure: Structure) -> list[tuple[int, int]]:
    p, q = structure.rows.view_widths
    if is_auto(keep):
        most = min(max(p, q), max(int(structure.sizes.sum()) // 3, 1), MOST_KEPT)
        counts = np.unique(np.round(np.geomspace(1, most, KEEP_COUNTS))).astype(int).tolist()
        return [(min(count, p), min(count, q)) for count in counts]
    if _is_grid(keep) and not len(keep):
        raise ValueError("keep is an empty grid; give at least one count")
    return list(map(as_keep, _grid(keep, ())))
