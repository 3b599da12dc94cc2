"""The arrays that define a process: checking them, and its last rows as one first-order state."""

from __future__ import annotations

import operator
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import core
from .._data.arrays import Floats, as_floats, as_matrix
from .._data.schema import Schema
from .._data.tables import count_axes, is_frame


def as_coefficients(values: ArrayLike, name: str) -> Floats:
    """Shape (order, d, d). At order 1, the core checks the one matrix."""
    if count_axes(values) != 3:
        return as_matrix(values, name)[0][None]
    if isinstance(values, list | tuple):
        values = as_floats(values, name)[0]
    order, rows, columns = np.shape(values)
    if rows != columns or not order * rows:
        raise ValueError(
            f"{name} has shape {(order, rows, columns)}; give (order, d, d), with a square matrix "
            "for each lag"
        )
    core.check_states(order * rows)
    return _finite(as_floats(values, name)[0], name)


def _finite(values: Floats, name: str) -> Floats:
    if not np.isfinite(values).all():
        place = np.argwhere(~np.isfinite(values))[0].tolist()
        raise ValueError(f"{name} has {values[tuple(place)]} at {place}; give finite numbers")
    return values


def companion(coefficients: Floats) -> Floats:
    order, width, _ = coefficients.shape
    if order == 1:
        return coefficients[0, ...]
    matrix = np.eye(order * width, k=-width)
    matrix[:width] = coefficients.swapaxes(0, 1).reshape(width, -1)
    return matrix


def embedded(noise: Floats, coefficients: Floats) -> Floats:
    """The noise of the companion form, in which only the latest row gets any."""
    order, width, _ = coefficients.shape
    if order == 1:
        return noise
    if noise.shape != (width, width):
        raise ValueError(
            f"noise has shape {noise.shape}, but each lag's matrix has shape {(width, width)}; "
            "they must be the same"
        )
    return np.pad(noise, (0, (order - 1) * width))


def as_start(start: ArrayLike, schema: Schema, order: int, paths: int) -> Floats:
    """Shape (paths, order, d)."""
    width = schema.width or 0
    if is_frame(start):
        table = np.asarray(schema.table(start, "start"))
        start = table[0] if len(table) == 1 else table
    rows = np.atleast_1d(as_floats(start, "start")[0])
    one = (width,) if order == 1 else (order, width)
    rows = rows[:, None] if width == 1 < order and rows.ndim == 1 else rows
    if rows.shape not in (one, (paths, *one)):
        wanted = "one state" if order == 1 else f"the first {order} rows"
        raise ValueError(
            f"start has shape {rows.shape}; give {wanted}, of shape {one}, or that for each path, "
            f"of shape {(paths, *one)}"
        )
    if paths * order * width >= 2**60:  # NumPy could not even describe the array.
        raise MemoryError(f"paths is {paths}, more than any memory holds; ask for fewer")
    return np.broadcast_to(_finite(rows, "start").reshape(-1, order, width), (paths, order, width))


def checked_fields(saved: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The fields of a process from a file or a pickle."""
    if "transition" in saved:  # Format 1, in which every process was stable and of order 1.
        saved = saved | {"coefficients": saved["transition"][None], "_centre": saved["mean"]}
    fields = {name: value for name, value in saved.items() if name in known and value is not None}
    order, width, _ = fields["coefficients"].shape
    shapes = {"coefficients": (order, width, width), "noise": (width, width), "_centre": (width,)}
    for name, shape in (shapes | ({"_offset": (width,)} if "_offset" in fields else {})).items():
        fields[name] = _finite(np.array(fields[name], dtype=float), name)
        if fields[name].shape != shape or not fields[name].size:
            raise ValueError(f"{name} has shape {fields[name].shape} and not {shape}")
    fields |= {
        name: tuple(map(str, fields[name])) for name in ("names", "_notes") if name in fields
    }
    if (fields["noise"].diagonal() < 0).any():
        raise ValueError("noise has a negative variance")
    schema = Schema.of(fields.get("_schema", {}))
    if schema.trial_means is not None and np.shape(schema.trial_means)[1:] != (width,):
        raise ValueError("the mean over trials does not fit the coefficients")
    rows, inflation = operator.index(fields.get("n_samples", 2)), fields.get("_inflation", 1)
    has_freedom = 2 <= rows < 2**63 and 1 <= inflation <= rows
    if len(fields.get("names", range(width))) != width or not has_freedom:
        raise ValueError("the names or the degrees of freedom do not fit the coefficients")
    return fields
