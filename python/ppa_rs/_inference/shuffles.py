"""Which rows may take each other's places."""

from typing import NamedTuple

import numpy as np

from .._data.arrays import Data, Floats
from .._data.labels import Indices, as_labels

Units = tuple[int, int, bool]
"""Consecutive interchangeable units: how many, the rows in each, and whether their signs flip."""


class Scheme(NamedTuple):
    """A permutation scheme: an order of the rows in which interchangeable units stand together."""

    order: Indices
    classes: list[Units]
    groups: Indices | None = None
    strata: Indices | None = None
    """Like `groups`, the label of each row in this order."""

    @property
    def lengths(self) -> list[int]:
        return [units * size for units, size, _ in self.classes]

    @property
    def flips(self) -> bool:
        return self.classes[0][2]

    def centred(self, table: Floats) -> Floats:
        """A table in this order, less the mean of each class."""
        lengths = np.array(self.lengths)
        means = np.add.reduceat(table, np.cumsum(lengths) - lengths) / lengths[:, None]
        return np.asarray(table - np.repeat(means, lengths, axis=0))


def arrange(groups: Data | None, within: Data | None, rows: int, usable: Indices) -> Scheme:
    """Units, which are groups or else rows, trade places if alike in size and `within` label."""
    count = len(usable)
    if groups is None and within is None:
        return Scheme(np.arange(count), [(count, 1, False)])
    units = np.arange(count) if groups is None else as_labels(groups, "groups", rows, usable)
    strata = np.zeros_like(units) if within is None else as_labels(within, "within", rows, usable)
    sizes = np.bincount(units)
    if len(sizes) < 2:
        raise ValueError(
            "groups has only one label, and a group is kept whole, so nothing can be shuffled; "
            "give a label per independent subject or trial, or leave groups out"
        )
    stratum_of = np.empty_like(sizes)
    stratum_of[units] = strata
    if (mixed := np.flatnonzero(stratum_of[units] != strata)).size:
        raise ValueError(
            f"the group of row {usable[mixed[0]]} has several within labels, but groups move "
            "whole; give each group one within label, or use only one of the two options"
        )
    kinds, members = np.unique(np.column_stack([stratum_of, sizes]), axis=0, return_counts=True)
    # Groups of odd sizes have few others to trade with, but any group can change sign. That would
    # also undo what whole strata share, which `within` is there to keep.
    flip = len(kinds) > 1 and not strata.any()
    if members.max() < 2 and not flip:
        raise ValueError(
            "within leaves nothing to shuffle: no label is shared by two rows, or by two groups of "
            "one size; use coarser labels, or pass them as confounds"
        )
    classes = [(int(n), int(size), flip) for n, (_, size) in zip(members, kinds, strict=True)]
    order = np.lexsort((units, sizes[units], strata))
    return Scheme(
        order,
        classes,
        groups=None if groups is None else units[order],
        strata=strata[order] if strata.any() else None,
    )


def in_series(groups: Indices, strata: Indices | None = None) -> Scheme:
    """Single rows, with each stratum's groups end to end in order of first appearance."""
    strata = np.zeros_like(groups) if strata is None else strata
    order = np.lexsort((groups, strata))
    classes = [(int(rows), 1, False) for rows in np.bincount(strata)]
    return Scheme(order, classes, strata=strata[order] if strata.any() else None)
