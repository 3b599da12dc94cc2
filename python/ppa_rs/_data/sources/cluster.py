"""Dask arrays and frames: moments per block on the workers, merged in a tree.

A run is cut wherever any argument has a block boundary, so that most tasks read views of single
blocks. Nothing is rechunked. Rows whose delayed copies lie in two blocks get a small task.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._base.extras import require
from .. import categories
from ..arrays import EPSILON, Columns, Data, Floats, Moments, Table, as_columns, joined_rows
from ..dates import spread
from ..foreign import is_dask
from ..frames import column_name
from ..grids import Flat
from ..labels import Indices
from ..rows import LinearMap, Rows
from ..schema import Schema
from ..tables import check_lengths, check_width
from ..timelines import may_tell_time
from . import segments
from .remote import Blocks, Place, Preconditioner, RemoteRows, RemoteTable, Tables
from .segments import Segment, Share
from .shuffles import check_shuffles, shuffles_in

dask = require("dask", "dask", "a Dask collection")
Delayed = require("dask.delayed", "dask", "a Dask collection").Delayed

T = TypeVar("T")
_BRANCHES = 8
"""How many partial results one task merges."""


class Keys(NamedTuple):
    """A table's blocks in a graph, top to bottom. Each is a list of pieces, left to right."""

    blocks: list[list[Any]]
    collection: Any
    shuffles: frozenset[str]


class DaskTable(RemoteTable):
    keys: Keys
    """In the graph that it shares with the call's other tables."""

    def __init__(self, values: Any, label: str, schema: Schema, sample: Table, index: Any) -> None:
        self.is_frame = not hasattr(values, "chunks")
        known = not self.is_frame and not math.isnan(values.shape[0])
        super().__init__(label, sample, values.shape[0] if known else None, index)
        self.values, self.schema = values, schema
        self.lengths: list[int] | None = list(values.chunks[0]) if known else None

    def __len__(self) -> int:
        if self.length is None:
            values = self.values if self.is_frame else self.values.copy().compute_chunk_sizes()
            self.length = len(values)
        return self.length

    def share(self, rows: slice = slice(None), first_row: int = 0) -> Share:
        return Share(self.label, self.schema, rows, first_row)


class Layer:
    """Tasks on the tables' blocks, as one layer of a graph.

    `dask.delayed` would make a layer of each, which costs time quadratic in the number of blocks.
    """

    def __init__(self, purpose: str, inputs: Iterable[Keys]) -> None:
        self.name = f"ppa-{purpose}-{uuid.uuid4().hex}"
        self.tasks: dict[Any, Any] = {}
        self.inputs = list({id(keys.collection): keys.collection for keys in inputs}.values())

    def add(self, kind: str, function: Callable[..., Any], *keys: Any) -> tuple[str, int]:
        """Add a task, whose arguments are keys or lists of them, and return its key."""
        key = (f"{kind}-{self.name}", len(self.tasks))
        self.tasks[key] = (function, *keys)
        return key

    def constant(self, value: Any) -> tuple[str, int]:
        """As a task's result, a value goes to each worker once, and not with every task."""
        return self.add("constant", dask.core.literal(value))

    def graph(self) -> Any:
        layered = dask.highlevelgraph.HighLevelGraph
        return layered.from_collections(self.name, self.tasks, self.inputs)

    def compute(self, keys: Any) -> Any:
        """The values of a key, or of nested lists of them."""
        return Delayed(self.add("result", _same, keys), self.graph(), layer=self.name).compute()


def _same(value: T) -> T:
    return value


def _keys_of(tables: Sequence[DaskTable]) -> list[Keys]:
    """Optimised apart, tables would each repeat the work that they share, shuffles included."""
    frames = [table.values for table in tables if table.is_frame]
    graphs = [frame.__dask_graph__() for frame in frames]
    shuffles = list(map(shuffles_in, graphs))
    if any(shuffles) or not frames:  # Even together, the optimiser need not keep a shuffle single.
        graph = {key: task for own in graphs for key, task in own.items()}
        keys = [frame.__dask_keys__() for frame in frames]
    else:
        together = dask.base.collections_to_expr(frames).optimize()
        graph, keys = together.__dask_graph__(), together.__dask_keys__()
    collection = Delayed(keys[0][0], graph) if frames else None
    of_frames = (
        Keys([[k] for k in own], collection, s) for own, s in zip(keys, shuffles, strict=True)
    )
    return [
        next(of_frames)
        if table.is_frame
        else Keys(table.values.__dask_keys__(), table.values, shuffles_in(table.values.dask))
        for table in tables
    ]


def _lazy(tables: Iterable[Any]) -> list[DaskTable]:
    return [table for table in tables if isinstance(table, DaskTable)]


def _runs(rows: Rows) -> list[tuple[Any, ...]]:
    """Each run's tables, with any weights last."""
    weights = [] if rows.weight_tables is None else [rows.weight_tables]
    return list(zip(*rows.tables, *weights, strict=True))


def _check_shuffles(run: dict[str, Any]) -> None:
    lazy = {label: table for label, table in run.items() if isinstance(table, DaskTable)}
    found = {label: lazy[label].keys.shuffles if label in lazy else frozenset() for label in run}
    check_shuffles(found, [k for k, t in lazy.items() if t.is_frame and t.values.known_divisions])


class Cluster(Place):
    def holds(self, values: Data) -> bool:
        return is_dask(values.values if isinstance(values, Flat) else values)

    def wrap(self, values: Data, label: str, schema: Schema) -> DaskTable:
        schema = Schema(schema.width, schema.names, levels=schema.levels)
        flat, values = (values, values.values) if isinstance(values, Flat) else (None, values)
        if not hasattr(values, "chunks"):
            if values.ndim == 1 and schema.levels is None:  # A lazy series is never one row.
                check_width(label, 1, schema.width)
            sample = schema.table(values._meta, label)
            if values.ndim == 2 and schema.names and len(values.columns) > len(schema.names):
                values = values[
                    [name for name in values.columns if column_name(name) in schema.names]
                ]
            return DaskTable(values, label, schema, sample, None)
        if values.ndim == 1:
            values = (
                values[None, :]
                if (schema.width or 1) > 1 and not schema.levels
                else values[:, None]
            )
        if any(map(math.isnan, values.shape[1:])):
            values = values.copy().compute_chunk_sizes()
        sample = schema.table(
            np.empty((0, *values.shape[1:]) if values.ndim else (), values.dtype), label
        )
        if flat is not None:
            columns = as_columns(sample)
            sample = Columns(columns.panels, columns.precisions, flat.names, None, columns.integers)
        return DaskTable(values, label, schema, sample, flat and flat.index)

    def survey_as_given(self, values: Data, label: str) -> list[categories.Found]:
        """The levels in each block, which must be known before any is read as numbers."""
        flat, values = (values, values.values) if isinstance(values, Flat) else (None, values)
        if hasattr(values, "chunks"):
            values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
        survey = dask.delayed(categories.survey)
        found = dask.compute(*(survey(block, label) for block in np.ravel(values.to_delayed())))
        return [part if flat is None else part._replace(names=flat.names) for part in found]

    def join(self, tables: Tables) -> None:
        lazy = _lazy(itertools.chain(*tables.values()))
        for table, keys in zip(lazy, _keys_of(lazy), strict=True):
            table.keys = keys
        for run in zip(*tables.values(), strict=True):
            _check_shuffles(dict(zip(tables, run, strict=True)))

    def check_order(self, rows: Rows, name: str) -> None:
        for run in _runs(rows):
            _check_shuffles(dict(zip(rows.arguments, run, strict=False)) | {name: None})

    def surveyed(
        self, tables: Sequence[Any], function: Callable[[Table], T], head: bool
    ) -> list[list[T]]:
        # In a graph of their own, a Parquet file's other columns are not read.
        return self._each_block(tables, _keys_of(_lazy(tables)), function, 1 if head else None)

    def _each_block(
        self,
        tables: Sequence[Any],
        keys: list[Keys],
        function: Callable[[Table], T],
        most: int | None,
    ) -> list[list[T]]:
        layer, tasks = Layer("survey", keys), []
        for table, own in zip(_lazy(tables), keys, strict=True):
            task = functools.partial(table.share().survey, function)
            tasks.append([layer.add("survey", task, block) for block in own.blocks[:most]])
        found = iter(layer.compute(tasks) if tasks else ())
        return [next(found) if isinstance(t, DaskTable) else [function(t)] for t in tables]

    def gathered(self, tables: Tables) -> Tables:
        every = list(itertools.chain(*tables.values()))
        blocks = iter(self._each_block(every, [t.keys for t in _lazy(every)], _same, None))

        def whole(table: Any) -> Table:
            found = joined_rows(segments.aligned(next(blocks)))
            if not isinstance(table, DaskTable) or table.index is None:
                return found
            columns = as_columns(found)
            return Columns(columns.panels, columns.precisions, None, table.index, columns.integers)

        return {name: list(map(whole, runs)) for name, runs in tables.items()}

    def adjusted(self, schema: Schema, table: Any, label: str) -> Any:
        if not isinstance(table, DaskTable):
            return schema.adjusted(table, label)
        table.schema = schema._replace(grid=None)
        return table

    def measure(self, rows: Rows) -> None:
        unknown = [table for run in _runs(rows) for table in _lazy(run) if table.lengths is None]
        if not unknown:
            return
        layer, tasks = Layer("lengths", (table.keys for table in unknown)), []
        for table in unknown:
            dated = (
                rows.reach != (0, 0) and table.is_frame and may_tell_time(table.values._meta.index)
            )
            task = functools.partial(segments.length_and_index, dated=dated)
            tasks.append([layer.add("len", task, block[0]) for block in table.keys.blocks])
        for table, found in zip(unknown, layer.compute(tasks), strict=True):
            table.lengths, (index, *others) = map(list, zip(*found, strict=True))
            table.length = sum(table.lengths)
            table.index = table.index if index is None else index.append(others)
        for run in _runs(rows):
            check_lengths(run, [*rows.arguments, "weights"][: len(run)])

    def spread(self, table: Any, places: Indices, length: int, filler: float) -> Any:
        if not isinstance(table, DaskTable):
            return spread(table, places, length, filler)
        layer, blocks, lengths, top = Layer("spread", [table.keys]), [], [], 0
        edges = [0, *itertools.accumulate(table.lengths or ())]
        for pieces, (first, end) in zip(table.keys.blocks, itertools.pairwise(edges), strict=True):
            if first < end:
                lengths.append((int(places[end]) if end < len(places) else length) - top)
                task = table.share(first_row=first).spread
                task = functools.partial(task, places[first:end] - top, lengths[-1], filler)
                blocks.append([layer.add("spread", task, pieces)])
                top += lengths[-1]
        collection = Delayed(blocks[0][0], layer.graph(), layer=layer.name)
        table.keys = table.keys._replace(blocks=blocks, collection=collection)
        table.schema, table.lengths, table.length = Schema(), lengths, length
        return table

    def source(self, rows: Rows) -> DaskRows:
        return DaskRows(rows)

    def stacked(self, results: list[Any]) -> Any:
        return require("dask.array", "dask", "a Dask collection").stack(results)


class DaskRows(RemoteRows):
    def _sum(self, blocks: Blocks | None, preconditioner: Preconditioner) -> dict[int, Moments]:
        if blocks is not None:
            self.rows.place.measure(self.rows)
        merge = functools.partial(segments.merged, width=self.width)
        found, precision = self._reduce(Segment.sums, merge, blocks, preconditioner)
        self.precision = np.maximum(precision, EPSILON)
        return {block: segments.aligned(moments) for block, moments in found.items()}

    def magnitudes(self) -> Floats:
        largest = functools.partial(np.max, axis=0, initial=0.0)
        return np.full(self.width, self._reduce(Segment.magnitudes, largest))

    def _reduce(self, job: Callable[..., Any], merge: Callable[..., Any], *extra: Any) -> Any:
        runs = _runs(self.rows)

        def compute() -> Any:
            layer = Layer("fit", (table.keys for run in runs for table in _lazy(run)))
            shared = list(map(layer.constant, extra))
            level = [
                layer.add("block", functools.partial(job, segment), pieces, *shared)
                for segment, pieces in self._segments(range(len(runs)), layer)
            ]
            while len(level) > _BRANCHES:
                starts = range(0, len(level), _BRANCHES)
                level = [layer.add("merge", merge, level[i : i + _BRANCHES]) for i in starts]
            return layer.compute(layer.add("merge", merge, level))

        # Finding the blocks' lengths reads the data, so frames that are partitioned alike are
        # first taken block by block. If that fails, so may the rows: the second try tells which.
        if not all(map(_is_measured, runs)) and all(map(_may_pair, runs)):
            try:
                return compute()
            except segments.BlockRefused:
                pass
        self.rows.place.measure(self.rows)
        return compute()

    def images(self, linear: LinearMap, columns: Sequence[str] | None = None) -> list[Any]:
        if len(self.rows.tables) > 1:
            self.rows.place.measure(self.rows)
        return [self._image(run, linear, columns) for run in range(len(self.rows.tables[0]))]

    def _image(self, run: int, linear: LinearMap, columns: Sequence[str] | None) -> Any:
        array, tables = require("dask.array", "dask", "a Dask collection"), _runs(self.rows)[run]
        if not getattr(tables[0], "is_frame", False):
            columns = None
        layer = Layer("encode", (table.keys for table in _lazy(tables)))
        shared, lengths = (layer.constant(linear), layer.constant(columns)), []
        for i, (segment, pieces) in enumerate(self._segments([run], layer)):
            layer.tasks[layer.name, i, 0] = (
                functools.partial(Segment.image, segment),
                pieces,
                *shared,
            )
            lengths.append(np.nan if segment.length is None else segment.length)
        if not lengths:
            return array.zeros((0, len(linear.matrix)))
        graph = layer.graph()
        if columns is None:
            chunks = (tuple(lengths), (len(linear.matrix),))
            return array.Array(graph, layer.name, chunks, meta=np.empty((0, 0)))
        frame = tables[0].values
        meta = require("pandas", "dask", "").DataFrame([], frame._meta.index, columns, float)
        blocks = [Delayed((layer.name, i, 0), graph, layer=layer.name) for i in range(len(lengths))]
        alike = (
            frame.known_divisions and self.rows.reach == (0, 0) and len(blocks) == frame.npartitions
        )
        alike = alike and (tables[0].lengths is None or tables[0].lengths == lengths)
        from_delayed = require("dask.dataframe", "dask", "a Dask frame").from_delayed
        return from_delayed(blocks, meta, frame.divisions if alike else None, verify_meta=False)

    def _segments(self, runs: Iterable[int], layer: Layer) -> Iterator[tuple[Segment, Any]]:
        rows, pooled, every = self.rows, 0, _runs(self.rows)
        before, after = rows.reach
        for run in runs:
            tables = every[run]
            names = [*rows.arguments, "weights"]
            names = [f"{name}[{run}]" if rows.listed else name for name in names]
            bare = Rows([], names[: len(rows.tables)], (), rows.views, rows.confounds)
            bare = bare._replace(
                drop_missing=rows.drop_missing, weight_exponent=rows.weight_exponent
            )
            if not _is_measured(tables):
                segment = Segment(bare, [[t.share()] for t in tables], slice(None), 0, None)
                for blocks in zip(*(table.keys.blocks for table in tables), strict=True):
                    yield segment, [[block] for block in blocks]
                continue
            length, breaks = len(tables[0]), rows.breaks[run] if rows.breaks else []
            places = rows.places[run] if rows.places else None
            edges = [[0, *itertools.accumulate(getattr(t, "lengths", [length]))] for t in tables]
            for top, end in itertools.pairwise(_cuts(edges, before, after)):
                low, high = max(top - before, 0), min(end + after, length)
                inner = breaks[bisect.bisect_right(breaks, low) : bisect.bisect_left(breaks, high)]
                own: Any = slice(top - low, end - low)
                if places is not None:
                    own = places[slice(*np.searchsorted(places, [top, end]))] - low
                found = [
                    _shares(*t, low, high, layer) for t in zip(tables, names, edges, strict=False)
                ]
                part = bare._replace(first_row=low, breaks=[[row - low for row in inner]])
                count = end - top if places is None else len(own)
                shares, pieces = map(list, zip(*found, strict=True))
                yield Segment(part, shares, own, pooled, count), pieces
                stretches = np.diff([low, *inner, high]) - before - after
                pooled += int(stretches[stretches > 0].sum())


def _is_measured(run: Sequence[Any]) -> bool:
    return all(table.lengths is not None for table in _lazy(run))


def _may_pair(run: Sequence[Any]) -> bool:
    return len(_lazy(run)) == len(run) and len({len(table.keys.blocks) for table in run}) == 1


def _cuts(edges: list[list[int]], before: int, after: int) -> list[int]:
    """Around each edge of a block. No segment is shorter than the rows that it borrows."""
    length, cuts = edges[0][-1], [0]
    for cut in sorted(
        {edge + step for own in edges for edge in own[1:-1] for step in (-after, before)}
    ):
        if cuts[-1] + max(before + after, 1) <= cut < length:
            cuts.append(cut)
    return [*cuts, length] if length else []


def _shares(
    table: Any, label: str, edges: list[int], low: int, high: int, layer: Layer
) -> tuple[list[Share], list[list[Any]]]:
    """What a task needs to read these rows of a table: its shares, and the keys of their pieces."""
    if not isinstance(table, DaskTable):
        return [Share(label, Schema())], [[layer.constant(table[low:high])]]
    shares, keys = [], []
    for block in range(bisect.bisect_right(edges, low) - 1, bisect.bisect_left(edges, high)):
        first, end = edges[block : block + 2]
        top, pieces = max(low, first), table.keys.blocks[block]
        rows = slice(top - first, min(high, end) - first)
        if first == end:
            continue
        if 2 * (rows.stop - rows.start) < end - first:
            # Cut a small share out where its block lies, so that only the share travels.
            cut = functools.partial(segments.copy_of, rows=rows)
            pieces, rows = [layer.add("cut", cut, piece) for piece in pieces], slice(None)
        shares.append(table.share(rows, top))
        keys.append(pieces)
    return shares, keys
