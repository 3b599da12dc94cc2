"""Which rows are held out together, when what is fitted can learn any pattern that leaks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._base import core
from .._data.arrays import Floats
from .._data.labels import Indices
from .._data.reader import read_pair
from .._data.rows import Rows

FOLDS = 5
RUNS = 30
"""A series is cut into this many, which are then taken to be independent."""
SAMPLED_ROWS = 2048
"""Evenly spaced rows, or all, in which to look for slow changes."""
SAMPLED_COLUMNS = 32
SHORT_RUNS = 480
"""More rows than the sample are dealt out in this many runs, in case of a shorter memory."""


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
    groups = rows.labels("groups", usable) if len(usable) else None
    if groups is not None and (count := groups.max() + 1) < needed:
        if rows.groups is not None:
            raise ValueError(
                f"groups has {count} label{'s' * int(count > 1)}, but to hold whole groups out "
                f"takes at least {needed}; give more, or leave groups out to hold out rows of these"
            )
        groups = None  # So few trials are cut into runs.
    if len(usable) < needed:
        return Folds([], usable, "rows")
    sampled = slice(None, None, -(-len(usable) // SAMPLED_ROWS))
    sides = core.normal_scores(rows, usable[sampled], SAMPLED_COLUMNS)
    if groups is None:
        order, held_out = _ungrouped(sides, len(usable), rows.listed or any(rows.reach))
        chance = _chance_in_series(sides) if held_out == "runs" else 0.0
    else:
        order, held_out = _in_fold_order(rows, usable, groups), "groups"
        chance = _chance_in_groups(sides, groups[sampled])
    total = int(order.max()) + 1
    count = min(FOLDS, total // fewest_units)
    folds = order * count // total
    units = np.zeros(rows.length, np.intp)
    units[usable] = order
    return Folds([usable[folds == fold] for fold in range(count)], units, held_out, chance)


def _in_fold_order(rows: Rows, usable: Indices, groups: Indices) -> Indices:
    """The groups, numbered so that the folds of `cross_validate` are ranges of them."""
    from .._inference.structure import Structure

    structure = Structure(rows)
    if structure.groups is None:  # A few trials.
        return groups
    return structure.of_rows(structure.fold_order(FOLDS))[usable]


def _ungrouped(sides: list[Floats], length: int, is_series: bool) -> tuple[Indices, str]:
    """Each row's unit, numbered so that folds are ranges, and what the units are."""
    # Linear checks miss a volatility that wanders, which a mixture would learn.
    if is_series or _is_series(sides) or _is_series([np.abs(side) for side in sides]):
        others = [other for own, other in (sides, sides[::-1]) if _has_sorted_column(own)]
        if is_series or not others:
            return _runs(length, RUNS), "runs"
        # A fold that took a whole stretch of a sorted column would have to be extrapolated to.
        if not any(map(_is_trend_and_noise, others)):
            return _dealt(_runs(length, RUNS)), "runs"
    return _dealt(_runs(length, length if length <= SAMPLED_ROWS else SHORT_RUNS)), "rows"


def _chance_in_series(sides: list[Floats]) -> float:
    """Bartlett's formula, for the two columns whose spectra are most alike."""
    powers = (np.abs(np.fft.fft(side - side.mean(axis=0), axis=0)) ** 2 for side in sides)
    x, y = (power / power.sum(axis=0) for power in powers)
    return max(float((x.T @ y).max(initial=0)) - 1 / len(x), 0.0)


def _chance_in_groups(sides: list[Floats], groups: Indices) -> float:
    """From the largest share of a column's variance that lies between groups, on each side."""
    sizes = np.maximum(np.bincount(groups), 1)

    def between(column: Floats) -> float:
        return float(np.sum(np.bincount(groups, column) ** 2 / sizes) / (column @ column))

    x, y = (max(map(between, side.T), default=0.0) for side in sides)
    return x * y * float(sizes @ (sizes - 1)) / len(groups) ** 2


def _runs(length: int, count: int) -> Indices:
    return np.arange(length) * min(count, length) // length


def _dealt(units: Indices) -> Indices:
    """Renumbered so that each fold gets one of every few consecutive units, at random."""
    total = int(units[-1]) + 1
    keys = np.random.default_rng(0).random(total) + np.arange(total) // FOLDS
    hands = (np.argsort(keys) % FOLDS).astype(np.uint8)
    numbers = np.empty(total, np.intp)
    numbers[np.argsort(hands, kind="stable")] = np.arange(total)
    return numbers[units]


def _is_series(sides: list[Floats]) -> bool:
    from .._inference.structure import Structure

    if not all(side.size and np.ptp(side, axis=0).any() for side in sides):
        return False
    return Structure(read_pair(*sides)).is_in_runs


def _has_sorted_column(side: Floats) -> bool:
    steps = np.diff(side, axis=0)
    return bool(np.any((steps > 0).any(axis=0) != (steps < 0).any(axis=0)))


def _is_trend_and_noise(side: Floats) -> bool:
    """Steps between rows of independent noise have a correlation of −½, whatever the trend."""
    steps = np.diff(side, axis=0)
    limit = -0.45 + 2 / np.sqrt(len(steps))
    return bool(np.all(np.sum(steps[1:] * steps[:-1], axis=0) <= limit * np.sum(steps**2, axis=0)))
