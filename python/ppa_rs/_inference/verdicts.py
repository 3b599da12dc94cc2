"""The tests of many views' components and of sparse pairs.

If views share fewer than i factors, no two halves of them have i pairs. So the default test of a
few splits counts components. A search finds sparse pairs in any noise, so only rows that it has not
seen can test them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._base.options import as_solver
from .._data.arrays import Floats
from .confirmation import confirm, pairs_fitter
from .p_values import CHOICE, Plan
from .recombining import ManyViews, Table, recombined, splits
from .serial import Memory
from .settings import Setting
from .structure import Structure
from .sums import plain_rows
from .testing import Test, check_gaps

CROWDED_SHRINKAGE = 0.5
"""For halves that have too many columns for the rows, although no two views do."""


class Verdict(NamedTuple):
    p_values: Floats
    memory: Memory | None
    """If the rows were also tested as a series."""


def verdict(
    structure: Structure, setting: Setting, count: int, plan: Plan, tried: int, strict: bool = True
) -> Verdict:
    """Of the first `count`, at the best of `tried` settings. Only `strict` refuses rows."""
    if not count:
        return Verdict(np.ones(0), None)
    if isinstance(structure, ManyViews):
        p_values, memory = _of_views(structure, setting, count, plan, strict)
        p_values = p_values * min(tried, CHOICE)
    else:
        p_values, memory = _of_sparse(structure, setting, count, strict)
        p_values = p_values * tried
    return Verdict(np.maximum.accumulate(np.clip(p_values, np.finfo(float).tiny, 1)), memory)


def innovations(structure: Structure, memory: Memory) -> Structure:
    *views, confounds = structure.series.innovations(memory)
    rows = plain_rows(views, confounds)
    return (
        ManyViews(rows, structure.shared_map)
        if isinstance(structure, ManyViews)
        else Structure(rows)
    )


def _held_out(structure: Structure, setting: Setting, count: int, split: int = 0) -> Floats:
    halves = splits(len(structure.rows.views))[split]
    return confirm(
        structure, lambda rows: setting.maps(setting.fit(structure, rows), halves), count
    )


def _of_sparse(structure: Structure, setting: Setting, count: int, strict: bool) -> Verdict:
    p_values = _held_out(structure, setting, count)
    if (memory := _memory_of_chosen(structure, setting, strict)) is None:
        return Verdict(p_values, None)
    if structure.sums is not None:  # Only the rows themselves can be filtered.
        structure = Structure(structure.rows, keep_rows=True)
        memory = _memory_of_chosen(structure, setting, strict)
    if memory is not None:
        again = _held_out(innovations(structure, memory), setting, count)
        p_values = np.maximum(p_values, again if memory.is_whitened else 1)
    return Verdict(p_values, memory)


def _memory_of_chosen(structure: Structure, setting: Setting, strict: bool) -> Memory | None:
    """A search prefers slow columns, however few of them there are."""
    table, fields = Table.of(structure), setting.fit(structure, structure.everything())
    if not len(fields["correlations"]):
        return None
    used = (fields[name].any(axis=0) for name in ("x_map", "y_map"))
    views = [view[:, own] for view, own in zip(table.views, used, strict=True)]
    own = recombined(structure, views, table.confounds)
    if strict:
        check_gaps(own)
    return own.memory


def _of_views(
    structure: ManyViews, setting: Setting, count: int, plan: Plan, strict: bool
) -> Verdict:
    assert setting.solver is not None
    (_, epsilon, amounts, cuts, *_), table = setting.solver, Table.of(structure)
    views = list(table.views)
    for place, cut in enumerate(cuts):
        if cut is not None and not structure.shared_map:
            # A view's pairs with itself span its principal components, whatever the others hold.
            alone = recombined(structure, [views[place]] * 2, table.confounds)
            solver = alone.solver(as_solver(None, epsilon, 0.5, cut))
            maps = pairs_fitter(solver)(alone.everything())
            views[place] = views[place] @ maps.x[:, : views[place].shape[1]].T
    ridges = np.where([cut is None for cut in cuts], amounts, 0.0)
    ways, found, memory = splits(len(views)), [], None
    for way, half in enumerate(structure.halves(views, table.confounds)):
        crowded = len(views) > 2 or structure.shared_map
        least = CROWDED_SHRINKAGE * (crowded and 2 * half.width > half.sizes.sum())
        x, y = (max(float(ridges[own].max()), least) for own in (~ways[way], ways[way]))
        test = Test.of(half, as_solver(None, epsilon, (x, y), None))
        p_values = test.by_flips(count, plan, strict=strict).p_values
        if structure.shared_map and p_values[0] < 1:
            # The halves may be related in a way that no shared map can carry.
            p_values = np.maximum(p_values, _held_out(structure, setting, count, way))
        found.append(p_values)
        memory = memory or half.memory_if_known
    return Verdict(len(ways) * np.min(found, axis=0), memory)
