"""Dask arrays and frames: moments per block on the workers, merged in a tree.

The arguments are cut wherever any of them has a block boundary, so that each task reads views of
single blocks. Nothing is rechunked, and lagged pairs that span two blocks get a small task.
"""

import bisect
import functools
import itertools
import math
import uuid
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..._base import core
from ..._base.extras import require
from ..arrays import Columns, Data, Floats, Moments, Names, Table, as_vector, names_of, precision_of
from ..foreign import is_dask
from ..labels import check_indexes
from ..tables import as_table, with_dropped_rows
from .remote import Argument, Preconditioner, RemoteRows, Run
from .shuffles import check_shuffles, shuffles_in

dask = require("dask", "dask", "a Dask collection")
Delayed = require("dask.delayed", "dask", "a Dask collection").Delayed

_BRANCHES = 8
"""How many partial results one task merges."""


class Blocks(NamedTuple):
    """An argument's blocks, top to bottom. Each is a list of pieces, left to right.

    The pieces are keys of a collection's graph, or, with no collection, one local table.
    """

    pieces: list[list[Any]]
    lengths: list[int] | None
    collection: Any = None
    indexed: bool = False


class Layer:
    """Tasks on the arguments' blocks, as one layer of a graph.

    `dask.delayed` would make a layer of each, which costs time quadratic in the number of blocks.
    """

    def __init__(self, purpose: str, arguments: Iterable[Argument]) -> None:
        self.name = f"ppa-{purpose}-{uuid.uuid4().hex}"
        self.tasks: dict[Any, Any] = {}
        collections = (argument.data.collection for argument in arguments)
        self.inputs = [collection for collection in collections if collection is not None]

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

    def compute(self, key: tuple[str, int]) -> Any:
        return Delayed(key, self.graph(), layer=self.name).compute()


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
            blocks = Blocks([[sample]], [len(sample)])
        elif hasattr(values, "chunks"):
            blocks, sample = _array_blocks(values, label, width)
        else:
            sample = as_table(values._meta, label, None, names)
            if values.ndim == 2 and len(values.columns) > sample.shape[1]:
                values = values[[name for name in values.columns if str(name) in (names or ())]]
            # Optimised alone, each argument would get a shuffle of its own.
            values = values if shuffles_in(values.__dask_graph__()) else values.optimize()
            keys = values.__dask_keys__()
            collection = Delayed(keys[0], values.__dask_graph__())
            blocks = Blocks([[key] for key in keys], None, collection, values.known_divisions)
        length = None if blocks.lengths is None else sum(blocks.lengths)
        return Argument(label, blocks, length, precision_of(sample), names_of(sample))

    def add(self, arguments: list[Argument], weights: Data | None, lag: int = 0) -> None:
        super().add(arguments, weights, lag)
        blocks = {argument.label: argument.data for argument, _ in self.runs[-1].placed()}
        graphs = {label: getattr(b.collection, "dask", {}) for label, b in blocks.items()}
        indexed = [label for label, found in blocks.items() if found.indexed]
        check_shuffles({label: shuffles_in(graph) for label, graph in graphs.items()}, indexed)

    def moments(self, preconditioner: Preconditioner) -> Moments:
        merge = functools.partial(_merged, width=sum(self.widths))
        moments: Moments = _aligned(self._reduce(_block_moments, merge, preconditioner))
        return moments

    def magnitudes(self) -> Floats:
        largest = functools.partial(np.max, axis=0, initial=0.0)
        return np.full(sum(self.widths), self._reduce(_block_magnitudes, largest))

    def affine(self, centre: Floats, matrix: Floats, offset: Floats) -> Any:
        array = require("dask.array", "dask", "a Dask collection")
        (run,) = self.runs
        if len(run.arguments) > 1:
            self._measure()
        layer = Layer("encode", run.arguments)
        shared, segments = layer.constant((centre, matrix, offset)), _segments(run, layer)
        if not segments:
            return array.zeros((0, len(matrix)))
        for i, segment in enumerate(segments):
            task = self._task(_block_affine, run, segment)
            layer.tasks[layer.name, i, 0] = (task, segment.pieces, shared)
        lengths = [s.length or np.nan for s in segments]
        chunks = (tuple(lengths), (len(matrix),))
        return array.Array(layer.graph(), layer.name, chunks, meta=np.empty((0, 0)))

    def _task(self, job: Callable[..., Any], run: Run, segment: Segment) -> Callable[..., Any]:
        reader = _SegmentReader(segment.rows, segment.shares, run.weights is not None)
        return functools.partial(job, reader, self.drop_missing)

    def _arguments(self) -> list[Argument]:
        return list({id(a): a for run in self.runs for a, _ in run.placed()}.values())

    def _reduce(self, job: Callable[..., Any], merge: Callable[..., Any], *extra: Any) -> Any:
        def compute() -> Any:
            layer = Layer("fit", self._arguments())
            shared = list(map(layer.constant, extra))
            level = [
                layer.add("block", self._task(job, run, segment), segment.pieces, *shared)
                for run in self.runs
                for segment in _segments(run, layer)
            ]
            while len(level) > _BRANCHES:
                starts = range(0, len(level), _BRANCHES)
                level = [layer.add("merge", merge, level[i : i + _BRANCHES]) for i in starts]
            return layer.compute(layer.add("merge", merge, level))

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
        unknown = [argument for argument in self._arguments() if argument.length is None]
        if not unknown:
            return
        layer = Layer("lengths", unknown)
        counts = [[layer.add("len", len, block[0]) for block in a.data.pieces] for a in unknown]
        found = layer.compute(layer.add("list", list, counts))
        for argument, lengths in zip(unknown, found, strict=True):
            argument.data, argument.length = argument.data._replace(lengths=lengths), sum(lengths)


def _array_blocks(array: Any, label: str, width: int | None) -> tuple[Blocks, Table]:
    """The blocks of an array, and a table of no rows with its columns."""
    if array.ndim == 1:
        array = array[None, :] if (width or 1) > 1 else array[:, None]
    if any(map(math.isnan, array.shape[1:])):
        array = array.copy().compute_chunk_sizes()
    sample = as_table(np.empty((0, *array.shape[1:]) if array.ndim else (), array.dtype), label)
    # The graph is taken unoptimised: fusing x's and y's apart would repeat the work they share.
    lengths = None if math.isnan(array.shape[0]) else list(array.chunks[0])
    return Blocks(array.__dask_keys__(), lengths, array), sample


def _may_pair(run: Run) -> bool:
    blocks = [argument.data for argument, _ in run.placed()]
    remote = all(b.collection is not None for b in blocks)
    return remote and not run.lag and len({len(b.pieces) for b in blocks}) == 1


def _segments(run: Run, layer: Layer) -> list[Segment]:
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
            if argument.data.collection is None:
                pieces, rows = [layer.constant(_local_rows(pieces[0], rows))], slice(None)
            elif 2 * (end - top) < argument.data.lengths[block]:
                # Cut a small share out where its block lies, so that only the share travels.
                cut = functools.partial(_copy_of, rows=rows)
                pieces, rows = [layer.add("cut", cut, piece) for piece in pieces], slice(None)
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


class _SegmentReader:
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


def _block_moments(
    reader: _SegmentReader, drop: bool, pieces: Any, preconditioner: Preconditioner
) -> Any:
    return reader.apply(core.block_moments, pieces, drop, _aligned(preconditioner))


def _block_magnitudes(reader: _SegmentReader, drop: bool, pieces: Any) -> Any:
    return reader.apply(core.block_magnitudes, pieces, drop)


def _block_affine(reader: _SegmentReader, drop: bool, pieces: Any, map_: tuple[Floats, ...]) -> Any:
    def image(parts: list[tuple[Table, str, int]], _: None) -> Floats:
        tables, labels = [part[0] for part in parts], [part[1] for part in parts]
        try:
            if not drop:
                return core.affine(tables, labels, *_aligned(map_))
            complete = core.complete_rows(tables, labels, True)
            result = core.affine([table[complete] for table in tables], labels, *_aligned(map_))
            return with_dropped_rows(result, complete, len(tables[0]))
        except ValueError:
            # This names a bad value by its row in the whole array.
            core.block_magnitudes(parts, None, drop)
            raise

    return reader.apply(image, pieces)
