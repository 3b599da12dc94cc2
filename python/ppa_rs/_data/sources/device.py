"""Arrays on a GPU or another device, through the array API standard.

Moments are summed on the device in float64, a block at a time, and only they come to the host.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._base import core
from ..._base.extras import packages_of, require
from ..arrays import EPSILON, Columns, Data, Floats, Moments, Table, as_columns
from ..dates import spread
from ..foreign import is_on_device, to_numpy
from ..grids import Flat
from ..labels import Indices
from ..rows import LinearMap, Rows
from ..schema import Schema
from ..tables import as_table, check_width
from .remote import Blocks, Place, Preconditioner, RemoteRows, RemoteTable, Tables

compat = require("array_api_compat", "arrays", "an array on a device")

T = TypeVar("T")
BLOCK_NUMBERS = 2**26
"""The size of a block: 512 MB, which is enough to hide the cost of launching kernels."""

_BATCH_ROWS = 2048
_LARGEST_BATCHED = 256 * 256
_SHIFT_SAMPLE = 1024
_SURVEYED_ROWS = 32
"""As many as the core looks at to judge a column's precision."""
# Sums about a shift this many variances from the mean lose four bits; beyond it, sum again.
_FARTHEST_SQUARED_OFFSET = 16.0


class Block(NamedTuple):
    """The rows that count, an array per argument: joining them would be another pass over memory.

    They may be views of the user's arrays.
    """

    parts: list[Any]
    weights: Any | None
    dropped: int


Span = tuple[int, int, int]
"""A run, and the first and the end of some of its pooled rows."""


class DeviceTable(RemoteTable):
    def __init__(self, array: Any, label: str, sample: Table, index: Any) -> None:
        super().__init__(label, sample, array.shape[0], index)
        self.array = array

    def fetched(self, rows: slice = slice(None)) -> Table:
        """Some rows, in memory."""
        rows = slice(*rows.indices(len(self)))
        values, _ = to_numpy(self.array[rows, :])
        table, sample = as_columns(as_table(values, self.label)), as_columns(self.sample)
        index = None if self.index is None else self.index[rows]
        return Columns(table.panels, sample.precisions, sample.names, index, table.integers)


def _in_memory(table: Any, rows: slice = slice(None)) -> Any:
    return table.fetched(rows) if isinstance(table, DeviceTable) else table[rows]


class Device(Place):
    """What only the host can do, such as to subtract an origin exactly, is done there."""

    def __init__(self, values: Sequence[Data]) -> None:
        first, *others = filter(is_on_device, values)
        self.xp, self.device = compat.array_namespace(first), compat.device(first)
        for other in others:
            if compat.array_namespace(other) is not self.xp or compat.device(other) != self.device:
                raise ValueError(
                    f"the arrays are on different devices, or from different libraries "
                    f"({self.device} and {compat.device(other)}); move them to one"
                )
        self.is_jax = not packages_of(first).isdisjoint({"jax", "jaxlib"})
        # JAX moves a constant to whichever devices need it, and its arrays may span several.
        self.device = None if self.is_jax else self.device
        floats = self.xp.__array_namespace_info__().dtypes(device=self.device)
        self.result_type = floats.get("float64", self.xp.float32)

    def in_float64(self) -> contextlib.AbstractContextManager[Any]:
        """JAX rounds to float32 unless told otherwise; CuPy computes on the current device."""
        if self.is_jax:
            jax = require("jax", "arrays", "a JAX array")
            switch = (
                jax if hasattr(jax, "enable_x64") else require("jax.experimental", "arrays", "")
            )
            return switch.enable_x64(True)  # type: ignore[no-any-return]
        return self.device if compat.is_cupy_namespace(self.xp) else contextlib.nullcontext()

    def send(self, array: Any) -> Any:
        return self.xp.asarray(np.array(array, order="C"), device=self.device)

    def holds(self, values: Data) -> bool:
        return is_on_device(values.values if isinstance(values, Flat) else values)

    def wrap(self, values: Data, label: str, schema: Schema) -> Any:
        if schema.levels is not None:
            return schema.table(as_table(values, label), label)
        xp = self.xp
        flat, values = (values, values.values) if isinstance(values, Flat) else (None, values)
        values = values.detach() if hasattr(values, "detach") else values
        if xp.isdtype(values.dtype, "complex floating") or values.ndim not in (1, 2):
            kind = complex if xp.isdtype(values.dtype, "complex floating") else float
            as_table(np.broadcast_to(kind(), values.shape), label)  # Refused as on the host.
        if values.ndim == 1:
            values = values[None, :] if (schema.width or 1) > 1 else values[:, None]
        check_width(label, values.shape[1], schema.width)
        is_float = xp.isdtype(values.dtype, "real floating")
        precision = float(xp.finfo(values.dtype).eps) if is_float else EPSILON
        long = xp.isdtype(values.dtype, "integral") and xp.iinfo(values.dtype).bits == 64
        empty = np.empty((0, values.shape[1]), np.int64 if long else np.float64)
        sample = Columns((empty,), (precision,), None if flat is None else flat.names)
        return DeviceTable(values, label, sample, None if flat is None else flat.index)

    def surveyed(
        self, tables: Sequence[Any], function: Callable[[Table], T], head: bool
    ) -> list[list[T]]:
        def blocks(table: Any) -> Iterable[slice]:
            step = _SURVEYED_ROWS if head else BLOCK_NUMBERS // table.shape[1] + 1
            return (
                slice(top, top + step) for top in range(0, 1 if head else len(table) or 1, step)
            )

        return [[function(_in_memory(table, rows)) for rows in blocks(table)] for table in tables]

    def gathered(self, tables: Tables) -> Tables:
        return {name: list(map(_in_memory, runs)) for name, runs in tables.items()}

    def adjusted(self, schema: Schema, table: Any, label: str) -> Table:
        return schema.adjusted(_in_memory(table), label)

    def spread(self, table: Any, places: Indices, length: int, filler: float) -> Table:
        return spread(_in_memory(table), places, length, filler)

    def source(self, rows: Rows) -> DeviceRows:
        return DeviceRows(rows)

    def stacked(self, results: list[Any]) -> Any:
        return self.xp.stack(results)


class DeviceRows(RemoteRows):
    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self.place: Device = rows.place
        self.xp, self.device, self._send = self.place.xp, self.place.device, self.place.send
        with self.place.in_float64():
            self.arrays = [list(map(self._array, runs)) for runs in rows.tables]
            self.weights = rows.weight_tables and list(map(self._array, rows.weight_tables))
        self.spans = [(r, *span) for r in range(len(rows.tables[0])) for span in rows.stretches(r)]

    def _array(self, table: Any) -> Any:
        if isinstance(table, DeviceTable):
            return table.array
        return self._send(np.asarray(table, dtype=np.float64))

    def _blocks(self, spans: Iterable[Span], check: bool, whole: bool = False) -> Iterator[Block]:
        """Unless `check` is set or rows must be filtered, a NaN is left to show in the result.

        With `whole`, incomplete rows stay in their blocks.
        """
        step = max(BLOCK_NUMBERS // self.width // _BATCH_ROWS, 1) * _BATCH_ROWS
        for run, first, end in spans:
            for top in range(first, end, step):
                yield self._block(run, top, min(top + step, end), check, whole)

    def _block(self, run: int, top: int, end: int, check: bool, whole: bool) -> Block:
        xp, drop_missing, parts, weights = self.xp, self.rows.drop_missing, [], None
        for argument, delays in self.rows.parts:
            copies = [self.arrays[argument][run][top - d : end - d, :] for d in delays]
            parts.append(self._as_floats(xp.concat(copies, axis=1) if copies[1:] else copies[0]))
        if self.weights:
            weights = xp.astype(self.weights[run][top:end, 0], xp.float64)
            if exponent := self.rows.weight_exponent:  # In halves, since 2**1074 is no float.
                weights = weights * 2.0 ** (exponent // 2) * 2.0 ** (exponent - exponent // 2)
        if weights is None and not (check or drop_missing):
            return Block(parts, None, 0)
        kept = complete = _in_every([xp.all(xp.isfinite(part), axis=1) for part in parts])
        allowed = complete
        if drop_missing:
            allowed = _in_every([~xp.any(xp.isinf(part), axis=1) for part in parts])
        if weights is not None:
            kept = kept & (weights > 0)
        if not xp.all(allowed):
            self._refuse(run, top + int(xp.nonzero(~allowed)[0][0]))
        if whole or xp.all(kept):
            return Block(parts, weights, 0)
        weights = None if weights is None else weights[kept]
        return Block([part[kept] for part in parts], weights, int(xp.count_nonzero(~complete)))

    def _as_floats(self, part: Any) -> Any:
        """float32 is left to the next operation to widen, which saves a pass."""
        xp = self.xp
        return part if part.dtype == xp.float32 else xp.astype(part, xp.float64, copy=False)

    def _split(self, vector: Any, parts: list[Any]) -> list[Any]:
        """The entries, or a matrix's rows, that belong to each part's columns."""
        edges = [0, *itertools.accumulate(part.shape[1] for part in parts)]
        return [vector[first:end, ...] for first, end in itertools.pairwise(edges)]

    def _shifted(self, parts: list[Any], shift: Any | None) -> list[Any]:
        if shift is None:
            return [self.xp.astype(part, self.xp.float64, copy=False) for part in parts]
        return list(map(operator.sub, parts, self._split(shift, parts)))

    def _refuse(self, run: int, row: int) -> None:
        """Show a bad row to the core, which says what is wrong with it."""
        rows = self.rows
        for argument, delays in rows.parts:
            label = rows.arguments[argument] + (f"[{run}]" if rows.listed else "")
            for at in (row - delay for delay in delays):
                table = _in_memory(rows.tables[argument][run], slice(at, at + 1))
                Rows.of_table(table, label, rows.drop_missing)._replace(first_row=at).usable()

    def _sum(self, blocks: Blocks | None, preconditioner: Preconditioner) -> dict[int, Moments]:
        by_block: dict[int, list[Span]] = {0: self.spans} if blocks is None else {}
        done = 0
        for run, top, end in self.spans if blocks is not None else ():
            for block, first, last in blocks.within(done, done := done + end - top):  # type: ignore[union-attr]
                by_block.setdefault(block, []).append((run, top + first, top + last))
        if not preconditioner[0] and preconditioner[2] is None:
            self.precision = self._precision()
        with self.place.in_float64(), np.errstate(all="ignore"):
            change = _DeviceTransform(self, preconditioner)
            return {block: self._moments(spans, change) for block, spans in by_block.items()}

    def _precision(self) -> Floats:
        """From evenly spaced rows of each table, whose last bits show whether they were cast up."""

        def judged(table: Any) -> Floats:
            return core.precision(
                _in_memory(table, slice(0, None, -(-len(table) // _SURVEYED_ROWS) or 1))
            )

        found = [np.max(list(map(judged, runs)), axis=0) for runs in self.rows.tables]
        return np.concatenate([np.tile(found[i], len(delays)) for i, delays in self.rows.parts])

    def _moments(self, spans: list[Span], change: _DeviceTransform) -> Moments:
        moments = self._sum_about(spans, None, change)
        # The shift is a guess at the mean, made before the rows are read and judged after.
        for _ in range(3):
            *_, origin, offset, products = moments
            far = offset**2 > _FARTHEST_SQUARED_OFFSET * products[:: len(origin) + 1]
            if not np.any(far & (origin + offset != origin)):
                break
            moments = self._sum_about(spans, self._send(origin + offset), change)
        return moments

    def _sum_about(self, spans: list[Span], shift: Any | None, change: _DeviceTransform) -> Moments:
        xp, width = self.xp, self.width
        rows = dropped = 0
        weight = squared_weight = 0.0
        total: Any = None
        for parts, weights, skipped in self._blocks(spans, check=False):
            count = parts[0].shape[0]
            rows, dropped = rows + count, dropped + skipped
            if count == 0:
                continue
            parts = change.apply(parts)
            if total is None and shift is None:
                shift = self._guess_shift(parts)
            weight += count if weights is None else float(xp.sum(weights))
            squared_weight += count if weights is None else float(xp.sum(weights * weights))
            sums = self._sums(self._shifted(parts, shift), weights)
            total = sums if total is None else list(map(operator.add, total, sums))
        if total is None:
            return 0, dropped, 0.0, 0.0, np.zeros(width), np.zeros(width), np.zeros(width * width)
        found = self._lower_triangle(total) / weight
        origin = xp.zeros_like(found[-1, :]) if shift is None else shift
        offset = found[-1:, :]
        centred = found[:-1, :] - xp.matrix_transpose(offset) * offset
        host, _ = to_numpy(xp.concat([centred, origin[None, :], offset]))
        return rows, dropped, weight, squared_weight, host[-2], host[-1], host[:-2].ravel()

    def _guess_shift(self, parts: list[Any]) -> Any | None:
        """The mean of some of the rows, or None if 0 is near enough to save the subtraction."""
        xp, step = self.xp, max(parts[0].shape[0] // _SHIFT_SAMPLE, 1)
        sample = xp.concat([xp.astype(part[::step, :], xp.float64) for part in parts], axis=1)
        # Measured from one row, a constant column becomes exactly 0.
        mean = sample[0, :] + xp.mean(sample - sample[0, :], axis=0)
        return None if xp.all(mean * mean <= xp.mean((sample - mean) ** 2, axis=0)) else mean

    def _sums(self, parts: list[Any], weights: Any | None) -> list[Any]:
        """Each part's products with the parts up to itself, and then the sums of all columns."""
        xp = self.xp
        weighted = parts if weights is None else [part * weights[:, None] for part in parts]
        products = [
            xp.concat([self._product(left, right) for right in parts[: i + 1]], axis=1)
            for i, left in enumerate(weighted)
        ]
        return [*products, xp.concat([xp.sum(part, axis=0) for part in weighted])[None, :]]

    def _lower_triangle(self, strips: list[Any]) -> Any:
        """What `_sums` gave as one matrix, with zeros above the diagonal blocks."""
        xp, width = self.xp, self.width
        gaps = [(strip.shape[0], width - strip.shape[1]) for strip in strips]
        zeros = [xp.zeros(gap, dtype=xp.float64, device=self.device) for gap in gaps]
        return xp.concat([xp.concat(row, axis=1) for row in zip(strips, zeros, strict=True)])

    def _product(self, left: Any, right: Any) -> Any:
        """``left.T @ right``. One small result cannot occupy a GPU, but a batch of them can."""
        xp, count = self.xp, left.shape[0]
        whole = count - count % _BATCH_ROWS
        if whole == 0 or left.shape[1] * right.shape[1] > _LARGEST_BATCHED:
            return xp.matrix_transpose(left) @ right
        first, second = (
            xp.reshape(part[:whole, :], (-1, _BATCH_ROWS, part.shape[1])) for part in (left, right)
        )
        product = xp.sum(xp.matrix_transpose(first) @ second, axis=0)
        if whole < count:
            product += xp.matrix_transpose(left[whole:, :]) @ right[whole:, :]
        return product

    def magnitudes(self) -> Floats:
        xp, largest = self.xp, np.zeros(self.width)
        with self.place.in_float64():
            for parts, _, _ in self._blocks(self.spans, check=True):
                if parts[0].shape[0]:
                    sizes = [to_numpy(xp.max(xp.abs(part), axis=0))[0] for part in parts]
                    largest = np.maximum(largest, np.concatenate(sizes))
        return largest

    def images(self, linear: LinearMap, columns: Sequence[str] | None = None) -> list[Any]:
        xp, runs = self.xp, range(len(self.arrays[0]))
        with self.place.in_float64():
            images = [self._image(run, linear) for run in runs]
            if linear.guard is not None:

                def on_host(matrix: Floats) -> list[Floats]:
                    return [
                        to_numpy(self._image(r, LinearMap(linear.centre, matrix)))[0] for r in runs
                    ]

                linear.guard(on_host, self.rows)
            results = [xp.astype(image, self.place.result_type, copy=False) for image in images]
            if any(xp.any(xp.isinf(result)) for result in results):
                raise self._overflow()
        return results

    def _image(self, run: int, linear: LinearMap) -> Any:
        xp, outputs = self.xp, len(linear.matrix)
        shift, matrix = self._send(linear.centre), self._send(linear.matrix.T)
        images: list[Any] = []
        done, width = 0, outputs if linear.then is None else len(linear.then)

        def skip_to(row: int) -> None:
            if row > done or not images:
                images.append(self._send(np.full((row - done, width), np.nan)))

        for top, end in self.rows.stretches(run):
            if top:
                skip_to(top)
            for parts, _, _ in self._blocks([(run, top, end)], check=outputs == 0, whole=True):
                terms = map(
                    operator.matmul, self._shifted(parts, shift), self._split(matrix, parts)
                )
                image = functools.reduce(operator.add, terms)
                if not self.rows.drop_missing and xp.any(~xp.isfinite(image)):
                    raise self._overflow()
                if linear.then is not None:
                    image = image @ self._send(linear.then.T)
                images.append(image if linear.offset is None else image + self._send(linear.offset))
            done = end
        skip_to(self.arrays[0][run].shape[0])
        result = xp.concat(images) if images[1:] else images[0]
        places = self.rows.places[run] if self.rows.places else None
        return result if places is None else xp.take(result, self._send(places), axis=0)

    def _overflow(self) -> ValueError:
        self.magnitudes()
        return ValueError("the result overflows; give rows in the units that were fitted")


class _DeviceTransform:
    """A `Preconditioner` with its arrays on the device."""

    def __init__(self, rows: DeviceRows, preconditioner: Preconditioner) -> None:
        self.xp, (self.swap_sides, scale, whitening) = rows.xp, preconditioner
        self.scale = None if scale is None else rows._send(scale)
        self.whitening = None
        if whitening is not None:
            centre, lower = whitening
            # An upper triangle is inverted with no pivoting, so the columns' units do not matter.
            self.whitening = [rows._send(v) for v in (centre, lower.T, np.linalg.inv(lower.T))]

    def apply(self, parts: list[Any]) -> list[Any]:
        xp = self.xp
        if not self.swap_sides and self.scale is None and self.whitening is None:
            return parts
        parts = parts[::-1] if self.swap_sides else parts
        values = xp.concat([xp.astype(part, xp.float64, copy=False) for part in parts], axis=1)
        if self.scale is not None:
            values *= self.scale
        if self.whitening is None:
            return [values]
        centre, upper, inverse = self.whitening
        values -= centre
        # The standard has no triangular solve. Refined once, the inverse is as accurate as one.
        whitened = values @ inverse
        values -= whitened @ upper
        whitened += values @ inverse
        return [whitened]


def _in_every(masks: list[Any]) -> Any:
    return functools.reduce(operator.and_, masks)
