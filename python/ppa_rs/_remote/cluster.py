"""Dask arrays and frames: moments per block on the workers, merged in a tree.

The arguments are cut wherever any of them has a block boundary, so that each task reads views of
single blocks. Nothing is rechunked, and lagged pairs that span two blocks get a small task.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _ppa_core as core
from .._extras import require
from .._foreign import is_dask
from .._input import (
    Columns,
    Data,
    Floats,
    Names,
    Table,
    as_table,
    as_vector,
    check_indexes,
    names_of,
    precision_of,
)
from .rows import Argument, Moments, RemoteRows, Run, Transform

dask = require("dask", "dask", "a Dask collection")

_BRANCHES = 8
"""How many partial results one task merges."""


class Blocks(NamedTuple):
    """An argument's blocks, top to bottom. Each is a list of pieces, left to right."""

    pieces: list[list[Any]]
    lengths: list[int] | None
    is_local: bool = False


class Share(NamedTuple):
    """What a task knows of one argument's rows besides their values."""

    label: str
    names: Names
    first_row: int


class Segment(NamedTuple):
    """Rows that lie within one block of every argument. Any weights come last."""

    pieces: list[list[Any]]
    rows: list[slice]
    shares: list[Share]
    length: int | None


class DaskRows(RemoteRows):
    def wrap(self, values: Data, label: str, width: int | None, names: Names) -> Argument:
        if not is_dask(values):
            sample = as_table(values, label, width, names)
            blocks = Blocks([[sample]], [len(sample)], is_local=True)
        elif hasattr(values, "chunks"):
            blocks, sample = _array_blocks(values, label, width)
        else:
            sample = as_table(values._meta, label, None, names)
            if values.ndim == 2 and len(values.columns) > sample.shape[1]:
                values = values[[name for name in values.columns if str(name) in (names or ())]]
            blocks = Blocks([[partition] for partition in values.to_delayed()], None)
        length = None if blocks.lengths is None else sum(blocks.lengths)
        return Argument(label, blocks, length, precision_of(sample), names_of(sample))

    def moments(self, transform: Transform) -> Moments:
        merge = functools.partial(_merged, width=sum(self.widths))
        # As a task's result the transform is sent to each worker once, and not with every task.
        shared = dask.delayed(transform, traverse=False)
        moments: Moments = _aligned(self._reduce(_block_moments, merge, shared))
        return moments

    def magnitudes(self) -> Floats:
        largest = functools.partial(np.max, axis=0, initial=0.0)
        return np.full(sum(self.widths), self._reduce(_block_magnitudes, largest))

    def affine(self, centre: Floats, matrix: Floats, offset: Floats) -> Any:
        array = require("dask.array", "dask", "a Dask collection")
        (run,) = self.runs
        if len(run.arguments) > 1:
            self._measure()
        shared = dask.delayed((centre, matrix, offset), traverse=False)
        images = [array.zeros((0, len(matrix)))]
        for segment in _segments(run):
            length = np.nan if self.drop_missing or segment.length is None else segment.length
            image = self._task(_block_affine, run, segment, shared)
            images.append(array.from_delayed(image, (length, len(matrix)), np.float64))
        return array.concatenate(images[1:] or images)

    def _task(self, job: Callable[..., Any], run: Run, segment: Segment, *extra: Any) -> Any:
        reading = _Reading(segment.rows, segment.shares, run.weights is not None)
        task = functools.partial(job, reading, self.drop_missing)
        return dask.delayed(task, name=job.__name__.strip("_"), pure=False)(segment.pieces, *extra)

    def _reduce(self, job: Callable[..., Any], merge: Callable[..., Any], *extra: Any) -> Any:
        def compute() -> Any:
            level = [self._task(job, run, s, *extra) for run in self.runs for s in _segments(run)]
            merged = dask.delayed(merge, name="merge", pure=False)
            while len(level) > _BRANCHES:
                level = [merged(level[i : i + _BRANCHES]) for i in range(0, len(level), _BRANCHES)]
            return merged(level).compute()

        # Finding the blocks' lengths reads the data, so frames that are partitioned alike are
        # first taken block by block. If that fails, so may the rows: the second try tells which.
        if any(run.length() is None for run in self.runs) and all(map(_may_pair, self.runs)):
            try:
                return compute()
            except _BlockRefused:
                pass
        self._measure()
        return compute()

    def _measure(self) -> None:
        """Find the lengths of the blocks that Dask does not know."""
        placed = (argument for run in self.runs for argument, _ in run.placed())
        unknown = list({id(a): a for a in placed if a.length is None}.values())
        counts = [[dask.delayed(len)(pieces[0]) for pieces in a.data.pieces] for a in unknown]
        for argument, lengths in zip(unknown, dask.compute(*counts), strict=True):
            argument.data, argument.length = argument.data._replace(lengths=lengths), sum(lengths)


def _array_blocks(array: Any, label: str, width: int | None) -> tuple[Blocks, Table]:
    """The blocks of an array, and a table of no rows with its columns."""
    if array.ndim == 1:
        array = array[None, :] if (width or 1) > 1 else array[:, None]
    if any(map(math.isnan, array.shape[1:])):
        array = array.copy().compute_chunk_sizes()
    sample = as_table(np.empty((0, *array.shape[1:]) if array.ndim else (), array.dtype), label)
    # Optimising each array alone would repeat the work that x and y have in common.
    pieces = array.to_delayed(optimize_graph=False).tolist()
    return Blocks(pieces, None if math.isnan(array.shape[0]) else list(array.chunks[0])), sample


def _may_pair(run: Run) -> bool:
    blocks = [argument.data for argument, _ in run.placed()]
    return not run.lag and len({len(b.pieces) for b in blocks}) == 1


def _segments(run: Run) -> list[Segment]:
    placed, length = run.placed(), run.length()
    if length is None:
        shares = [Share(argument.label, argument.names, _UNPLACED) for argument, _ in placed]
        blocks = zip(*(argument.data.pieces for argument, _ in placed), strict=True)
        return [Segment(list(b), [slice(None)] * len(placed), shares, None) for b in blocks]
    edges = [[0, *itertools.accumulate(argument.data.lengths)] for argument, _ in placed]
    cuts = {edge - start for own, (_, start) in zip(edges, placed, strict=True) for edge in own}
    segments = []
    for top, end in itertools.pairwise(sorted({min(max(cut, 0), length) for cut in cuts})):
        segment = Segment([], [], [], end - top)
        for own, (argument, start) in zip(edges, placed, strict=True):
            block = bisect.bisect_right(own, top + start) - 1
            rows = slice(top + start - own[block], end + start - own[block])
            pieces = argument.data.pieces[block]
            if argument.data.is_local:
                pieces, rows = [_local_rows(pieces[0], rows)], slice(None)
            elif 2 * (end - top) < argument.data.lengths[block]:
                # Cut a small share out where its block lies, so that only the share travels.
                pieces, rows = [dask.delayed(_copy_of)(p, rows) for p in pieces], slice(None)
            segment.pieces.append(pieces)
            segment.rows.append(rows)
            segment.shares.append(Share(argument.label, argument.names, top + start))
        segments.append(segment)
    return segments


def _local_rows(table: Table, rows: slice) -> Table:
    part = table[rows]
    if isinstance(part, Columns) and isinstance(table, Columns) and table.index is not None:
        part.index = table.index[rows]
    return part


# The rest runs on the workers.

_UNPLACED = -1


class _BlockRefused(ValueError):
    """A refusal from a block whose place among the rows is unknown."""


def _aligned(value: Any) -> Any:
    """Arrays from the network may lie at any address, but the core reads only aligned ones."""
    if isinstance(value, tuple | list):
        return tuple(map(_aligned, value))
    if isinstance(value, Columns):
        return Columns(_aligned(value.panels), value.precisions, value.names, value.index)
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value


def _merged(blocks: list[Moments], width: int) -> Moments:
    return core.merge_moments(_aligned(blocks), width)


def _rows_of(piece: Any, rows: slice) -> Any:
    if rows == slice(None):
        return _aligned(piece)
    return piece.iloc[rows] if hasattr(piece, "iloc") else piece[rows]


def _copy_of(piece: Any, rows: slice) -> Any:
    return _rows_of(piece, rows).copy()


class _Reading:
    """Turns a segment's pieces into the core's tables."""

    def __init__(self, rows: list[slice], shares: list[Share], weighted: bool) -> None:
        self.rows, self.shares, self.weighted = rows, shares, weighted

    def apply(self, job: Callable[..., Any], pieces: list[list[Any]], *arguments: Any) -> Any:
        try:
            return job(*self._read(pieces), *arguments)
        except (TypeError, ValueError) as error:
            if self.shares[0].first_row != _UNPLACED:
                raise
            raise _BlockRefused(f"{error} (rows are counted within one block)") from None

    def _read(self, pieces: list[list[Any]]) -> tuple[list[tuple[Table, str, int]], Floats | None]:
        tables = list(map(_table, pieces, self.rows, self.shares))
        labelled: dict[str, Table] = {}
        for share, table in zip(self.shares, tables, strict=True):
            labelled.setdefault(
                share.label, table
            )  # A trajectory's later rows are meant to differ.
        check_indexes(**labelled)
        weights = as_vector(np.asarray(tables.pop()), "weights") if self.weighted else None
        parts = zip(tables, self.shares, strict=False)
        return [(table, share.label, max(share.first_row, 0)) for table, share in parts], weights


def _table(pieces: list[Any], rows: slice, share: Share) -> Table:
    try:
        tables = [
            as_table(_rows_of(piece, rows), share.label, None, share.names) for piece in pieces
        ]
    except TypeError as error:
        if share.first_row <= 0:
            raise
        raise TypeError(f"{error} (counting from row {share.first_row})") from None
    if len(tables) == 1:
        return tables[0]
    panels = tuple(np.asarray(table) for table in tables)
    return Columns(panels, tuple(float(precision_of(table).max(initial=0)) for table in tables))


def _block_moments(reading: _Reading, drop: bool, pieces: Any, transform: Transform) -> Any:
    return reading.apply(core.block_moments, pieces, drop, _aligned(transform))


def _block_magnitudes(reading: _Reading, drop: bool, pieces: Any) -> Any:
    return reading.apply(core.block_magnitudes, pieces, drop)


def _block_affine(reading: _Reading, drop: bool, pieces: Any, map_: tuple[Floats, ...]) -> Any:
    def image(parts: list[tuple[Table, str, int]], _: None) -> Floats:
        tables, labels = [part[0] for part in parts], [part[1] for part in parts]
        try:
            if drop:
                complete = core.complete_rows(tables, labels, True)
                tables = [table[complete] for table in tables]
            return core.affine(tables, labels, *_aligned(map_))
        except ValueError:
            # This names a bad value by its row in the whole array.
            core.block_magnitudes(parts, None, drop)
            raise

    return reading.apply(image, pieces)
