"""The solvers for many views and for sparse pairs, on rows in memory or elsewhere."""

from __future__ import annotations

import re

import numpy as np

from .._base import core
from .._base.options import Solver, Task, as_flag
from .._data.rows import Rows
from .._model.fields import Fields
from .rows import advise_on_gaps, rows_left, suited


def task_of(shared_map: bool) -> Task:
    return "shared map" if as_flag(shared_map, "shared_map") else "views"


def solve_rows(
    rows: Rows, task: Task, solver: Solver, progress: core.Progress | None = None
) -> Fields:
    """The core's fields."""
    solver, progress = suited(solver, rows), progress or core.Progress()
    try:
        if rows.place is None:
            fields = core.solve_rows(rows, task, solver, progress)
        else:
            fields = core.solve_remote(rows.source(), task, solver, progress)
    except ValueError as error:
        _name_views(rows, error)
        advise_on_gaps(rows, error)
        raise
    if rows.trials == "residual":
        _check_rows_left(rows, task, fields)
    return fields


def _name_views(rows: Rows, error: ValueError) -> None:
    """The core calls views by their places, or two of them x and y."""
    if hasattr(error, "too_few_rows") and rows.arguments[0] != "views[0]":
        labels = [rows.arguments[view.argument] for view in rows.views]
        names = dict(zip("xy", labels, strict=False))
        names |= {f"view {place}": label for place, label in enumerate(labels)}
        called = r"\b(view \d+|[xy])(?= has rank)"
        error.args = (re.sub(called, lambda found: names[found[0]], str(error)),)


def _check_rows_left(rows: Rows, task: Task, fields: Fields) -> None:
    ranks = (
        np.minimum(fields["rank"], task) if isinstance(task, tuple) else np.array(fields["rank"])
    )
    plain = np.sort(ranks[np.equal(fields.get("shrinkage", [0] * len(ranks)), 0) & (ranks > 0)])
    if len(plain) < 2:
        return
    spent = plain[0] / (len(ranks) - 1) if task == "shared map" else plain[-2:].sum()
    if spent > (left := rows_left(rows, fields)):
        raise ValueError(
            f"two views have ranks {plain[-2]} and {plain[-1]}, with only {left} rows left after "
            "the mean over trials: such data force a correlation of 1 whatever they hold. Give "
            "more trials, or use shrinkage"
        )
