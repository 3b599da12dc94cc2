"""Stacks: many problems of one shape, whose results have the same leading axes."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import core
from .._base.options import Missing, Solver, drops_missing
from .._data.arrays import Data, Floats, as_floats, as_numbers, as_vector, read_only
from .._data.labels import check_indexes
from .._data.tables import as_trajectories, is_frame
from .._model.fields import FROM_CORE, TYPES, Fields, single

Shape = tuple[int, ...]


def fit_covariance_stack(
    matrices: Floats,
    precision: float,
    split: int,
    mean: ArrayLike | None,
    n_samples: ArrayLike | None,
    solver: Solver,
    bits_only: bool,
) -> Any:
    """The fields of a stack of `Pairs`, or an array of bits."""
    leading, width = matrices.shape[:-2], matrices.shape[-1]
    if matrices.shape[-2] != width:
        raise ValueError(
            f"matrix has shape {matrices.shape}, but a stack of covariances is square in its last "
            "two axes; for stacks of rows, call fit(x, y, stack=True)"
        )
    if split >= width:
        raise ValueError(
            f"split is {split}, but the matrices have {width} columns; give the number that "
            "belong to x, leaving at least one for each side"
        )
    means = None if mean is None else _for_each_member(mean, "mean", leading, (width,))
    counts = None if n_samples is None else _for_each_member(n_samples, "n_samples", leading, ())
    with _naming_members(leading):
        result = core.from_covariance_stack(
            _flattened(matrices, leading),
            precision,
            (split, width - split),
            None if means is None else _flattened(means, leading),
            None if counts is None else _flattened(counts, leading),
            solver,
            bits_only,
        )
    if bits_only:
        return result.reshape(leading)
    fields = _as_fields(result, leading)
    if not fields.get("reversible"):
        means = read_only(np.zeros((*leading, width)) if means is None else means.copy())
        fields["x_mean"], fields["y_mean"] = means[..., :split], means[..., split:]
    if counts is not None:
        fields["n_samples"] = read_only(counts.copy())
    return fields


def fit_row_stack(
    x: Data,
    y: Data,
    weights: ArrayLike | None,
    confounds: Data | None,
    missing: Missing,
    solver: Solver,
    bits_only: bool,
) -> Any:
    """The fields of a stack of `Pairs`, or an array of bits."""
    x, y, confounds, weights = _without_labels(x=x, y=y, confounds=confounds, weights=weights)
    tables = [_as_members(x, "x"), _as_members(y, "y")]
    x_shape, y_shape = (array.shape for array, _ in tables)
    if x_shape[:-1] != y_shape[:-1]:
        raise ValueError(
            f"x has shape {x_shape} and y has shape {y_shape}; with stack=True give (..., n, p) "
            "and (..., n, q), alike in all but the last axis"
        )
    leading, rows = x_shape[:-2], x_shape[-2]
    if confounds is not None:
        array, precision = as_floats(confounds, "confounds")
        array = array[:, None] if array.ndim == 1 else array
        trailing = (rows, *array.shape[-1:])
        tables.append((_for_each_member(array, "confounds", leading, trailing), precision))
    if weights is not None:
        weights = _flattened(_for_each_member(weights, "weights", leading, (rows,)), leading)
    flat = [(_flattened(array, leading), precision) for array, precision in tables]
    with _naming_members(leading):
        result = core.fit_stack(
            flat[:2],
            None if confounds is None else flat[2],
            weights,
            drops_missing(missing),
            solver,
            bits_only,
        )
    return result.reshape(leading) if bits_only else _as_fields(result, leading)


def _without_labels(**arguments: Data) -> list[Data]:
    """Frames, and lists of them, as numbers, once their columns and rows are known to line up."""
    members: dict[str, list[Data]] = {}
    for name, values in arguments.items():
        listed = isinstance(values, list | tuple)
        if is_frame(values[0] if listed and values else values):
            members[name] = as_trajectories(values, name)
            arrays = [np.asarray(table) for table in members[name]]
            arrays = [as_vector(a, name) for a in arrays] if name == "weights" else arrays
            arguments[name] = arrays if listed else arrays[0]
    for i in range(max(map(len, members.values()), default=0)):
        check_indexes(**{name: tables[i % len(tables)] for name, tables in members.items()})
    return list(arguments.values())


def _as_members(values: Data, name: str) -> tuple[NDArray[Any], float]:
    array, precision = as_numbers(values, name)
    if array.ndim < 2 or not array.shape[-1]:
        raise ValueError(
            f"{name} has shape {array.shape}, but with stack=True its last two axes are rows and "
            f"at least one column; for a single column give {name}[..., None]"
        )
    return (array if array.dtype.kind == "f" else array.astype(np.float64)), precision


def _for_each_member(values: ArrayLike, name: str, leading: Shape, trailing: Shape) -> Floats:
    """A value that is given for each member, or once for all."""
    array, _ = as_floats(values, name)
    try:
        if array.shape[max(array.ndim - len(trailing), 0) :] == trailing:
            return np.broadcast_to(array, leading + trailing)
    except ValueError:
        pass
    raise ValueError(
        f"{name} has shape {array.shape}; give {leading + trailing}, or {trailing} for all members"
    )


def _flattened(array: NDArray[Any], leading: Shape) -> NDArray[Any]:
    return array.reshape(math.prod(leading), *array.shape[len(leading) :])


def _as_fields(found: Fields, leading: Shape) -> Fields:
    """The core gives each field that is not shared as floats, along one leading axis."""
    fields = dict(found)
    for name, value in found.items():
        if not FROM_CORE[name].shared:
            typed = value.astype(TYPES[FROM_CORE[name].kind][0], copy=False)
            fields[name] = read_only(typed).reshape(leading + value.shape[1:])
    return fields if leading else single(fields)


@contextmanager
def naming_members(
    place: Callable[[Any], str], locate: Callable[[list[int]], list[Any]] = list
) -> Iterator[None]:
    """Say where the first invalid member is, and list them all in the error's ``indices``."""
    try:
        yield
    except ValueError as error:
        if (flat := getattr(error, "indices", None)) is not None:
            indices = error.indices = locate(flat)  # type: ignore[attr-defined]
            others = f" (the first of {len(flat):,}; .indices lists them)" if flat[1:] else ""
            error.args = (f"{place(indices[0])}{others}: {error}",)
        raise


def _naming_members(leading: Shape) -> Any:
    def locate(flat: list[int]) -> list[Any]:
        if len(leading) < 2:
            return flat
        return list(zip(*(axis.tolist() for axis in np.unravel_index(flat, leading)), strict=True))

    return naming_members(lambda index: f"stack index {index}", locate)
