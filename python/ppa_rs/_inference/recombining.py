"""Other views of the same rows: halves of many views, or a few chosen columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.arrays import Floats
from .._data.labels import Indices
from .._data.rows import Rows
from . import serial
from .structure import Structure
from .sums import Sums, copied, plain_rows

WIDEST_SUMMED = 256
"""Views that share a map are not summed beyond this many columns, which would take their square."""


class Table(NamedTuple):
    """A copy of the usable rows; or, for a tall table, combinations of what its sums are of."""

    views: list[Floats]
    confounds: Floats
    constant: Floats

    @classmethod
    def of(cls, structure: Structure) -> Table:
        if structure.sums is None:
            *views, confounds = copied(structure.rows)
            return cls(views, confounds, np.ones((len(confounds), 1)))
        columns = np.vstack([structure.sums.centre, np.eye(structure.width)])
        *views, confounds = np.hsplit(columns, np.cumsum(structure.rows.view_widths))
        return cls(views, confounds, np.eye(len(columns), 1))


def recombined(structure: Structure, views: list[Floats], confounds: Floats) -> Structure:
    """The same parts and groups, for views that were made from those of its `Table`."""
    new, old, sums = Structure.__new__(Structure), structure.rows, structure.sums
    vars(new).update(vars(structure))
    for cached in ("order", "series"):
        vars(new).pop(cached, None)
    if sums is None:
        tables = [np.zeros((old.length, table.shape[1])) for table in (*views, confounds)]
        for table, own in zip(tables, (*views, confounds), strict=True):
            table[structure.usable] = own
        left_out = structure.of_rows(structure.sizes) < 0
        tables[0][left_out] = np.nan
        new.rows = plain_rows(tables[:-1], tables[-1])._replace(
            weights=old.weights,
            drop_missing=bool(left_out.any()),
            breaks=[np.cumsum(old.lengths)[:-1].tolist()],
        )
    else:
        columns = np.hstack([np.eye(len(confounds), 1), *views, confounds])
        centre, columns[0, 1:] = columns[0, 1:].copy(), 0
        new.rows, precision = plain_rows(views, confounds), [max(sums.precision)] * len(centre)
        products = columns.T @ sums.products @ columns
        new.sums = Sums(new.rows, precision, centre, products, sums.counts)
    new.rows = new.rows._replace(
        schemas=old.schemas, weight_kind=old.weight_kind, groups=old.groups
    )
    new.width = sum(new.rows.widths)
    return new


def splits(views: int) -> list[NDArray[np.bool_]]:
    """The fewest ways to halve the views such that any two of them are apart in one."""
    return [np.arange(views) >> bit & 1 == 1 for bit in range((views - 1).bit_length())]


class ManyViews(Structure):
    """Rows of two or more views, which are a series if those of some two halves are."""

    def __init__(
        self, rows: Rows, shared_map: bool, labels: Indices | None = None, mixed: bool = False
    ) -> None:
        self.shared_map = shared_map
        self._unsummed = shared_map and sum(rows.view_widths) > WIDEST_SUMMED
        super().__init__(rows, labels, self._unsummed, mixed)

    def halves(self, views: Sequence[Floats], confounds: Floats) -> Iterator[Structure]:
        """For each split: each half's views side by side, or their sum if they share a map."""
        for split in splits(len(views)):
            halves = ([views[i] for i in np.flatnonzero(own).tolist()] for own in (~split, split))
            sides = [np.sum(own, axis=0) if self.shared_map else np.hstack(own) for own in halves]
            yield recombined(self, sides, confounds)

    @cached_property
    def order(self) -> serial.Order:
        table = Table.of(self)
        orders = [half.order for half in self.halves(table.views, table.confounds)]
        series = [own for own in orders if own.memory is not None]
        if series:
            return min(series, key=lambda own: own.memory.independent_rows if own.memory else 0)
        return serial.Order(None, any(own.is_sorted for own in orders))

    def resampled(self, owners: Indices) -> tuple[Sums | None, tuple[Rows, Indices] | None]:
        if self._unsummed:
            return None, (self.rows, self.of_rows(owners))
        return super().resampled(owners)
