"""Which rows are held out together, when what is fitted can learn any pattern that leaks.

`Structure` says whether rows are a series, as far as linear pairs can tell. It is asked about the
columns' normal scores, and about their sizes, since a mixture would learn a wandering volatility.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._base import core
from .._base.options import as_solver
from .._data.arrays import Floats
from .._data.labels import Indices
from .._data.reader import read_pair
from .._data.rows import Rows
from .._inference.held_out import is_confirmed
from .._inference.scores import summed
from .._inference.structure import BLOCKS, Structure

FOLDS = 5
SAMPLED_ROWS = 2048
"""Evenly spaced rows, or all, in which to look for slow changes."""
SAMPLED_COLUMNS = 32
SHORT_RUNS = 480
"""More rows than the sample are dealt out in this many runs, in case of a shorter memory."""
SHORT_MEMORY = 0.125
"""As a share of a run. Little then leaks from one run to the next, so they can be dealt out."""
LEVEL_ROWS = 4
"""A sorted column is taken to be constant for this many rows."""
MOST_CLASSES = 12
FEWEST_UNCONFIRMED = 10
"""Series worth fewer independent rows than this are little more than trends."""


class Folds(NamedTuple):
    rows: list[Indices]
    """The pooled rows of each fold."""
    units: Indices
    """For each pooled row that counts: its group, its run, or itself."""
    held_out: str
    """What was kept whole: "rows", "runs" or "groups"."""
    chance_variance: float = 0.0
    """What runs or groups add to the variance of a correlation between unrelated sides."""

    @property
    def size(self) -> int:
        return sum(map(len, self.rows))


def choose_folds(rows: Rows, fewest_folds: int, fewest_units: int) -> Folds:
    """Up to five folds, each of at least `fewest_units`; or none, if the rows are too few."""
    usable, needed = rows.usable(), fewest_folds * fewest_units
    if len(usable) < needed:
        return Folds([], usable, "rows")
    groups = _groups(rows, usable, needed)
    sampled = slice(None, None, -(-len(usable) // SAMPLED_ROWS))
    sides = core.normal_scores(rows, usable[sampled], SAMPLED_COLUMNS)
    levels = [_levels(side) for side in sides]
    chance = None
    if rows.lag is None and not any(map(_is_noise_within, levels, sides[::-1])):
        chance = _chance_in_series(sides, None if groups is None else groups[sampled])
        if chance is None and groups is None and len(usable) > SAMPLED_ROWS:
            # A memory shorter than the sample's step shows only in unbroken rows.
            unbroken = core.normal_scores(rows, usable[:SAMPLED_ROWS], SAMPLED_COLUMNS)
            if (chance := _chance_in_series(unbroken, None)) is not None:
                chance *= SAMPLED_ROWS / len(usable)

    if chance is not None and chance * FEWEST_UNCONFIRMED > 1 and not _is_more_than_drift(rows):
        chance = 1.0

    # Folds are ranges of the units, unless those are dealt out.
    if groups is not None:
        held_out, own, is_dealt = "groups", groups, chance is None
        chance = max(chance or 0.0, _chance_in_groups(sides, groups[sampled]))
    elif rows.listed or any(rows.reach):
        held_out, own, is_dealt = "runs", _runs(len(usable), BLOCKS), False
    elif chance is not None:
        # Along a finely sorted column a drift is real, and no whole stretch could be predicted.
        is_dealt = chance < SHORT_MEMORY / BLOCKS or int(np.max(levels)) >= BLOCKS
        held_out, own = "runs", _runs(len(usable), BLOCKS)
    else:
        count = len(usable) if len(usable) <= SAMPLED_ROWS else SHORT_RUNS
        held_out, own, is_dealt = "rows", _runs(len(usable), count), True
    units = np.zeros(rows.length, np.intp)
    units[usable] = own
    if is_dealt:
        structure = Structure(rows, units, keep_rows=True)
        units[usable] = structure.of_rows(structure.fold_order(FOLDS))[usable]
    total = int(units.max()) + 1
    count = min(FOLDS, total // fewest_units)
    folds = units[usable] * count // total
    return Folds([usable[folds == fold] for fold in range(count)], units, held_out, chance or 0.0)


def _groups(rows: Rows, usable: Indices, needed: int) -> Indices | None:
    groups = rows.labels("groups", usable)
    if groups is None or (count := groups.max() + 1) >= needed:
        return groups
    if rows.groups is None:  # So few trials are cut into runs.
        return None
    raise ValueError(
        f"groups has {count} label{'s' * int(count > 1)}, but to hold whole groups out takes at "
        f"least {needed}; give more, or leave groups out to hold out rows of these"
    )


def _runs(length: int, count: int) -> Indices:
    return np.arange(length) * min(count, length) // length


def _chance_in_series(sides: list[Floats], groups: Indices | None) -> float | None:
    """None unless the rows, or their groups, are a series."""
    if not all(side.size for side in sides):
        return None
    tables = sides, [np.abs(side) for side in sides]
    memories = (Structure(read_pair(x, y, groups=groups)).memory for x, y in tables)
    worth = [memory.independent_rows for memory in memories if memory is not None]
    return 1 / min(worth) - 1 / len(sides[0]) if worth else None


def _is_more_than_drift(rows: Rows) -> bool:
    """Two trends agree in every run. Only their innovations can show that it is no accident."""
    structure = Structure(rows)
    return structure.memory is None or is_confirmed(structure, as_solver(1, None, 0.1, None))


def _chance_in_groups(sides: list[Floats], groups: Indices) -> float:
    """From the largest share of a column's variance that lies between groups, on each side."""
    sizes = np.maximum(np.bincount(groups), 1)

    def between(column: Floats) -> float:
        return float(np.sum(np.bincount(groups, column) ** 2 / sizes) / (column @ column))

    x, y = (max(map(between, side.T), default=0.0) for side in sides)
    return x * y * float(sizes @ (sizes - 1)) / len(groups) ** 2


def _levels(side: Floats) -> Indices:
    """Numbers the stretches in which a side's sorted columns, if any, hardly change."""
    steps = np.diff(side, axis=0, prepend=side[:1])
    is_sorted = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    # Classes may come in any order, if each comes once.
    fewest = np.count_nonzero(np.diff(np.sort(side, axis=0), axis=0), axis=0)
    is_sorted |= (np.count_nonzero(steps, axis=0) == fewest) & (fewest < MOST_CLASSES)
    starts = np.maximum.accumulate(steps[:, is_sorted].any(axis=1) * np.arange(len(side)))
    return np.unique(starts // LEVEL_ROWS, return_inverse=True)[1]


def _is_noise_within(levels: Indices, side: Floats) -> bool:
    """Whether a sorted table explains all of a side's drift, by von Neumann's ratio.

    Rows then differ as much from their neighbours as from the rest of their level.
    """
    if not 0 < levels[-1] < len(side) - 1:
        return False
    table = np.hstack([side, np.abs(side)])
    means = summed(table, levels) / np.bincount(levels)[:, None]
    steps = np.diff(table, axis=0)[np.diff(levels) == 0]
    least = (1 - 3 / np.sqrt(len(steps))) * np.sum((table - means[levels]) ** 2, axis=0)
    return bool(np.all(np.sum(steps**2, axis=0) / 2 >= least - 1e-9))
