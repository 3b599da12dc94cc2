"""Arrays on a GPU or another device, through the array API standard.

Moments are summed on the device in float64, a block at a time, and only they come to the host.
"""

import contextlib
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base import core
from ..._base.extras import packages_of, require
from ..arrays import EPSILON, Data, Floats, Moments, Names, names_of, precision_of
from ..foreign import is_on_device, to_numpy
from ..tables import as_table
from .remote import Argument, Preconditioner, RemoteRows, Run

compat = require("array_api_compat", "arrays", "an array on a device")

BLOCK_NUMBERS = 2**26
"""The size of a block: 512 MB, which is enough to hide the cost of launching kernels."""

_BATCH_ROWS = 2048
_LARGEST_BATCHED = 256 * 256
_SHIFT_SAMPLE = 1024
# Sums about a shift this many variances from the mean lose four bits; beyond it, sum again.
_FARTHEST_SQUARED_OFFSET = 16.0


class Block(NamedTuple):
    """The rows that count, an array per argument: joining them would be another pass over memory.

    They may be views of the user's arrays.
    """

    parts: list[Any]
    weights: Any | None
    dropped: int


class DeviceRows(RemoteRows):
    def __init__(self, values: Sequence[Data], drop_missing: bool) -> None:
        super().__init__(drop_missing)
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

    def _in_float64(self) -> contextlib.AbstractContextManager[Any]:
        """JAX rounds to float32 unless told otherwise; CuPy computes on the current device."""
        if self.is_jax:
            jax = require("jax", "arrays", "a JAX array")
            switch = (
                jax if hasattr(jax, "enable_x64") else require("jax.experimental", "arrays", "")
            )
            return switch.enable_x64(True)  # type: ignore[no-any-return]
        return self.device if compat.is_cupy_namespace(self.xp) else contextlib.nullcontext()

    def _send(self, array: Any) -> Any:
        return self.xp.asarray(np.array(array, order="C"), device=self.device)

    def wrap(self, values: Data, label: str, width: int | None, names: Names) -> Argument:
        xp = self.xp
        if not is_on_device(values):
            table = as_table(values, label, width, names)
            with self._in_float64():
                array = self._send(np.asarray(table, dtype=np.float64))
            return Argument(label, array, len(table), precision_of(table), names_of(table))
        values = values.detach() if hasattr(values, "detach") else values
        if xp.isdtype(values.dtype, "complex floating") or values.ndim not in (1, 2):
            kind = complex if xp.isdtype(values.dtype, "complex floating") else float
            as_table(np.broadcast_to(kind(), values.shape), label)  # Refused as on the host.
        if values.ndim == 1:
            values = values[None, :] if (width or 1) > 1 else values[:, None]
        is_float = xp.isdtype(values.dtype, "real floating")
        precision = float(xp.finfo(values.dtype).eps) if is_float else EPSILON
        return Argument(label, values, values.shape[0], np.full(values.shape[1], precision))

    def _blocks(self, check: bool, whole: bool = False) -> Iterator[Block]:
        """Unless `check` is set or rows must be filtered, a NaN is left to show in the result.

        With `whole`, incomplete rows stay in their blocks.
        """
        step = max(BLOCK_NUMBERS // sum(self.widths) // _BATCH_ROWS, 1) * _BATCH_ROWS
        for run in self.runs:
            length = run.length() or 0
            for top in range(0, length, step):
                yield self._block(run, top, min(top + step, length), check, whole)

    def _block(self, run: Run, top: int, end: int, check: bool, whole: bool) -> Block:
        xp = self.xp
        parts = [argument.data[top + start : end + start, :] for argument, start in run.placed()]
        weights = None if run.weights is None else xp.astype(parts.pop()[:, 0], xp.float64)
        parts = list(map(self._as_floats, parts))
        if weights is None and not (check or self.drop_missing):
            return Block(parts, None, 0)
        kept = complete = _in_every([xp.all(xp.isfinite(part), axis=1) for part in parts])
        allowed = complete
        if self.drop_missing:
            allowed = _in_every([~xp.any(xp.isinf(part), axis=1) for part in parts])
        if weights is not None:
            allowed, kept = allowed & xp.isfinite(weights) & (weights >= 0), kept & (weights > 0)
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

    def _refuse(self, run: Run, row: int) -> None:
        """Show a bad row to the core, which says what is wrong with it."""
        parts = []
        for argument, start in run.placed():
            values, _ = to_numpy(argument.data[row + start : row + start + 1, :])
            parts.append((values.astype(np.float64), argument.label, row + start))
        weights = None if run.weights is None else parts.pop()[0][0]
        core.block_magnitudes(parts, weights, self.drop_missing)

    def moments(self, preconditioner: Preconditioner) -> Moments:
        with self._in_float64(), np.errstate(all="ignore"):
            moments = self._sum_about(None, preconditioner)
            # The shift is a guess at the mean, made before the rows are read and judged after.
            for _ in range(3):
                *_, origin, offset, products = moments
                far = offset**2 > _FARTHEST_SQUARED_OFFSET * products[:: len(origin) + 1]
                if not np.any(far & (origin + offset != origin)):
                    break
                moments = self._sum_about(self._send(origin + offset), preconditioner)
        return moments

    def _sum_about(self, shift: Any | None, preconditioner: Preconditioner) -> Moments:
        xp, width, change = self.xp, sum(self.widths), _DeviceTransform(self, preconditioner)
        rows = dropped = 0
        weight = squared_weight = 0.0
        total: Any = None
        for parts, weights, skipped in self._blocks(check=False):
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
        xp, width = self.xp, sum(self.widths)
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
        xp, largest = self.xp, np.zeros(sum(self.widths))
        with self._in_float64():
            for parts, _, _ in self._blocks(check=True):
                if parts[0].shape[0]:
                    sizes = [to_numpy(xp.max(xp.abs(part), axis=0))[0] for part in parts]
                    largest = np.maximum(largest, np.concatenate(sizes))
        return largest

    def affine(self, centre: Floats, matrix: Floats, offset: Floats) -> Any:
        xp = self.xp
        with self._in_float64():
            shift, map_, added = self._send(centre), self._send(matrix.T), self._send(offset)
            images = [self._send(np.zeros((0, len(matrix))))]
            for parts, _, _ in self._blocks(check=len(matrix) == 0, whole=True):
                terms = map(operator.matmul, self._shifted(parts, shift), self._split(map_, parts))
                image = functools.reduce(operator.add, terms)
                images.append(image + added if offset.any() else image)
            result = images[1] if len(images) == 2 else xp.concat(images)
            result = xp.astype(result, self.result_type, copy=False)
            if xp.any(xp.isinf(result) if self.drop_missing else ~xp.isfinite(result)):
                self.magnitudes()
                raise ValueError("the result overflows; give rows in the units that were fitted")
        return result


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
