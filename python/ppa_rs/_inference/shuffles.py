"""Tests that move rows: permutations and circular shifts."""

from __future__ import annotations

import math

import numpy as np

from .._base import core
from .._data.arrays import Data, Floats
from .._data.labels import Indices
from .p_values import Outcome, Plan, Steps, step_down
from .scores import Scores
from .structure import Structure

FEWEST_ORDERS = 20
"""With fewer, no p-value reaches 5%."""

Classes = list[tuple[int, int]]
"""For each class of consecutive interchangeable units: how many, and the rows in each."""


def move_rows(
    scores: Scores, moves: tuple[Classes, bool] | Indices, count: int, shrunk: bool, plan: Plan
) -> Outcome:
    """`moves` are classes and whether to shift them, or else the orders of y's rows."""
    if isinstance(moves, np.ndarray):
        # The core moves the narrower side, and x by the inverse order is the same pairing.
        moves = np.argsort(moves, axis=1) if scores.x.shape[1] <= scores.y.shape[1] else moves
        moves = moves.astype(np.uintp)

    def resample(narrow: Floats, wide: Floats, steps: Steps) -> Floats:
        return core.permuted_null(narrow, wide, moves, plan.draws, steps, plan.progress)

    # No order of the rows moves the constant.
    return step_down(
        scores._replace(removed=scores.removed[:, 1:]), count, shrunk, resample, plan, 4
    )


def arranged(
    structure: Structure, scores: Scores, strata: Indices | None, shift: bool
) -> tuple[Scores, tuple[Classes, bool]]:
    """The scores in an order in which interchangeable units stand together, and their classes.

    Units, which are groups or else rows, trade places if they have one `within` label and the same
    rows. A group that lacks a row keeps to others that lack that row: times then stay aligned, and
    what every group does at one time stays out of the evidence.
    """
    groups = structure.runs if structure.groups is None else structure.groups
    units = np.arange(len(scores.x)) if shift or groups is None else groups
    strata = np.zeros_like(units) if strata is None else strata
    sizes, kinds = np.bincount(units), np.empty(units.max() + 1, np.intp)
    kinds[units] = strata
    if (mixed := np.flatnonzero(kinds[units] != strata)).size:
        raise ValueError(
            f"the group of row {structure.usable[mixed[0]]} has several within labels, but a "
            'permutation moves groups whole; give each group one within label, or use method="auto"'
        )
    if units is groups:
        gaps = np.diff(
            structure.usable, prepend=structure.usable[0] - 1, append=structure.rows.length
        )
        each = np.split(np.argsort(units, kind="stable"), np.cumsum(sizes)[:-1])
        keys = zip(kinds, (gaps[[*rows, rows[-1] + 1]].tobytes() for rows in each), strict=True)
        seen: dict[tuple[int, bytes], int] = {}
        kinds = np.array([seen.setdefault(key, len(seen)) for key in keys])
    members = np.bincount(kinds)
    few_orders = units is groups and sum(map(math.lgamma, members + 1)) < math.log(FEWEST_ORDERS)
    if members.max() < 2 or few_orders:
        raise ValueError(
            "too little can be shuffled: only rows, or groups of the same rows, trade places, and "
            'only if they share any within label; use method="auto", which takes any groups'
        )
    order = np.lexsort((units, kinds[units]))
    lengths = sizes[np.unique(kinds, return_index=True)[1]]
    classes = list(zip(members.tolist(), lengths.tolist(), strict=True))
    if np.any(order[1:] < order[:-1]):
        scores = Scores(*(table[order] for table in scores[:3]))
    return scores, (classes, shift)


def as_orders(permutations: Data, structure: Structure) -> Indices:
    """The user's orders of all the rows, as orders of the usable ones."""
    orders, length = np.asarray(permutations), structure.rows.length
    if (
        orders.dtype.kind not in "iu"
        or orders.ndim != 2
        or orders.shape[1] != length
        or not len(orders)
    ):
        raise ValueError(
            f"permutations has shape {orders.shape} and type {orders.dtype}; give whole numbers of "
            f"shape (resamples, {length}), each row an order of the rows"
        )
    if (wrong := np.flatnonzero((np.sort(orders) != np.arange(length)).any(axis=1))).size:
        raise ValueError(
            f"row {wrong[0]} of permutations is no order of the rows; it must hold each of 0 to "
            f"{length - 1} once"
        )
    places = structure.of_rows(np.arange(len(structure.usable)))
    found = orders[:, structure.usable]
    # A row whose partner was dropped takes the partner's partner.
    while (lost := np.nonzero(places[found] < 0))[0].size:
        found[lost] = orders[lost[0], found[lost]]
    return np.asarray(places[found])
