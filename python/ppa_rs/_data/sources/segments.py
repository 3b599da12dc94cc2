"""The tasks that Dask's workers run, each on one segment of a run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base import core
from ..arrays import Columns, Floats, Moments, Table, as_columns, joined_rows
from ..dates import spread
from ..labels import Indices, compare_indexes, index_of
from ..rows import LinearMap, Rows
from ..schema import Schema
from ..tables import as_table, check_lengths
from .remote import Blocks, Preconditioner

Sums = tuple[dict[int, Moments], Floats]
"""The moments of some blocks of pooled rows, and each column's machine epsilon."""


class BlockRefused(ValueError):
    """A refusal from a block whose place among the rows is unknown."""


def aligned(value: Any) -> Any:
    """Arrays from the network may lie at any address, but the core reads only aligned ones."""
    if isinstance(value, tuple | list):
        return tuple(map(aligned, value))
    if isinstance(value, Columns):
        panels = aligned(value.panels)
        return Columns(panels, value.precisions, value.names, value.index, value.integers)
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value


def rows_of(piece: Any, rows: slice) -> Any:
    if rows == slice(None):
        return aligned(piece)
    return piece.iloc[rows] if hasattr(piece, "iloc") else aligned(piece[rows])


def copy_of(piece: Any, rows: slice) -> Any:
    part = rows_of(piece, rows)
    return part.holding(map(np.copy, part.panels)) if type(part) is Columns else part.copy()


def length_and_index(piece: Any, dated: bool) -> tuple[int, Any]:
    return len(piece), piece.index if dated else None


class Share(NamedTuple):
    """Some rows of one block of one table, whose pieces lie side by side."""

    label: str
    schema: Schema
    rows: slice = slice(None)
    first_row: int = 0

    def read(self, pieces: list[Any]) -> Table:
        parts = [rows_of(piece, self.rows) for piece in pieces]
        try:
            if len(parts) > 1:
                tables = [as_columns(as_table(part, self.label)) for part in parts]
                panels, precisions = zip(
                    *((t.panels[0], t.precisions[0]) for t in tables), strict=True
                )
                parts = [Columns(panels, precisions)]
            return self.schema.adjusted(self.schema.table(parts[0], self.label), self.label)
        except TypeError as error:
            if not self.first_row:
                raise
            raise TypeError(f"{error} (counting from row {self.first_row})") from None

    def survey(self, function: Any, pieces: list[Any]) -> Any:
        return function(self.read(pieces))

    def spread(self, places: Indices, length: int, filler: float, pieces: list[Any]) -> Table:
        return spread(self.read(pieces), places, length, filler)


class Segment(NamedTuple):
    """Consecutive rows of a run, with as many on either side as their delayed copies need."""

    rows: Rows
    """All but their tables."""
    shares: list[list[Share]]
    """For each argument, and then any weights: top to bottom."""
    own: slice | Indices
    """The given rows among them that are not a neighbour's."""
    first_pooled: int
    length: int | None
    """Of its own rows; None if neither that nor their place in the run is known."""

    @contextlib.contextmanager
    def reading(self, pieces: list[list[list[Any]]]) -> Iterator[Rows]:
        try:
            tables = [
                joined_rows(list(map(Share.read, shares, blocks)))
                for shares, blocks in zip(self.shares, pieces, strict=True)
            ]
            labels = [shares[0].label for shares in self.shares]
            check_lengths(tables, labels)
            compare_indexes(dict(zip(labels, map(index_of, tables), strict=True)))
            count = len(self.rows.arguments)
            runs, weights = [[table] for table in tables[:count]], tables[count:] or None
            yield self.rows._replace(tables=runs, weight_tables=weights).weighted()
        except (TypeError, ValueError) as error:
            if self.length is not None:
                raise
            raise BlockRefused(f"{error} (rows are counted within one block)") from None

    def sums(self, pieces: Any, blocks: Blocks | None, preconditioner: Preconditioner) -> Sums:
        with self.reading(pieces) as rows:
            ranges: dict[int, list[tuple[int, int]]] = {}
            top, length = self.first_pooled, rows.length
            for block, *span in blocks.within(top, top + length) if blocks else [(0, 0, length)]:
                ranges.setdefault(block, []).append((span[0], span[1]))
            found, precision = core.block_moments(rows, [*ranges.values()], aligned(preconditioner))
        return dict(zip(ranges, found, strict=True)), precision

    def magnitudes(self, pieces: Any) -> Floats:
        with self.reading(pieces) as rows:
            return core.block_magnitudes(rows)

    def image(self, pieces: Any, linear: LinearMap, columns: Sequence[str] | None) -> Any:
        with self.reading(pieces) as rows:
            (whole,) = rows.unpooled(
                LinearMap._make((*aligned(linear[:-1]), linear.guard)).apply(rows)
            )
        if columns is None:
            return whole[self.own]
        import pandas as pd  # type: ignore[import-untyped]

        return pd.DataFrame(whole[self.own], rows.tables[0][0].index[self.own], columns)


def merged(results: list[Sums], width: int) -> Sums:
    blocks: dict[int, list[Moments]] = {}
    for found, _ in results:
        for block, moments in found.items():
            blocks.setdefault(block, []).append(moments)
    totals = {block: core.merge_moments(aligned(own), width) for block, own in blocks.items()}
    return totals, np.max([np.zeros(width), *(precision for _, precision in results)], axis=0)
