"""Stacks: many problems of one shape, whose results have the same leading axes."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import core
from .._base.options import (
    Lags,
    Missing,
    Solver,
    Trials,
    WeightKind,
    as_lags,
    check_choice,
    drops_missing,
    with_weight_kind,
)
from .._data.arrays import Data, Floats, as_floats, read_only
from .._data.rows import Part, Rows
from .._data.stacks import read_stack, scaled_weights
from .._model.fields import FROM_CORE, TYPES, Fields, single
from .rows import with_input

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
    solver: Solver,
    bits_only: bool,
    *,
    weights: ArrayLike | None = None,
    weight_kind: WeightKind = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
    x_lags: Lags = None,
    y_lags: Lags = None,
    trials: Trials = None,
    dim: Hashable | None = None,
) -> Any:
    """The fields of a stack of `Pairs`, or an array of bits."""
    if trials is not None:
        raise ValueError(
            "trials pools the tables that stack=True fits apart; give only one of them"
        )
    check_choice(weight_kind, "weight_kind", "counts", "relative")
    views = Part(0, as_lags(x_lags, "x_lags")), Part(1, as_lags(y_lags, "y_lags"))
    rows = Rows([], (), (), views, None if confounds is None else Part(2), groups=groups)
    (before, after), drop_missing = rows.reach, drops_missing(missing)
    given = {"x": x, "y": y, "confounds": confounds, "weights": weights}
    given = {name: values for name, values in given.items() if values is not None or name in "xy"}
    arguments = read_stack(given, dim, drop_missing, lagged=before + after > 0)
    leading, length = _broadcast({name: layers.array for name, layers in arguments.items()})
    counts = None
    if weights is not None:
        counts, kind = scaled_weights(arguments.pop("weights").array, weight_kind)
        counts = np.broadcast_to(counts, (*leading, length))[..., before : max(length - after, 0)]
        counts, rows = _flattened(counts, leading), rows._replace(weight_kind=kind)
    tables = [
        (name, _flattened(array, array.shape[:-2]), precision, _which(array.shape[:-2], leading))
        for name, (array, precision, *_) in arguments.items()
    ]
    solver, parts = with_weight_kind(solver, rows.weight_kind), (views, rows.confounds)
    with _naming_members(leading):
        result = core.fit_stack(tables, parts, counts, drop_missing, solver, bits_only)
    if bits_only:
        return result.reshape(leading)
    schemas = [layers.schema for layers in arguments.values()]
    return with_input(_as_fields(result, leading), rows._replace(schemas=schemas))


def _broadcast(arrays: dict[str, NDArray[Any]]) -> tuple[Shape, int]:
    """The leading axes of the stack, and the rows of each table."""
    shape = arrays["x"].shape[:-1]
    for name, array in arrays.items():
        own = array.shape if name == "weights" else array.shape[:-1]
        if own == shape:
            continue
        sizes = itertools.zip_longest(reversed(own), reversed(shape), fillvalue=1)
        if own[-1:] != shape[-1:] or any(a != b and 1 not in (a, b) for a, b in sizes):
            raise ValueError(
                f"x has shape {arrays['x'].shape} and {name} has shape {array.shape}; with "
                f"stack=True give every table {shape[-1]} rows, and leading axes that are alike in "
                "all, or else 1 or absent"
            )
        shape = np.broadcast_shapes(shape, own)
    return shape[:-1], shape[-1]


def _which(own: Shape, leading: Shape) -> NDArray[np.uintp] | None:
    """The table that each member reads, where members share them."""
    if own == leading:
        return None
    return np.broadcast_to(
        np.arange(math.prod(own), dtype=np.uintp).reshape(own), leading
    ).flatten()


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
            typed = read_only(value.astype(TYPES[FROM_CORE[name].kind][0], copy=False))
            fields[name] = typed if len(leading) == 1 else typed.reshape(leading + value.shape[1:])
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
