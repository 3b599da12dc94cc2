"""The arguments of a stack of fits, whose leading axes are broadcast."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.options import WeightKind
from . import weights as weighing
from .arguments import Arguments
from .arrays import Data, Floats, as_numbers, is_sparse, precision_of
from .categories import may_hold_text
from .dates import spacing_of
from .foreign import is_xarray
from .frames import column_names
from .grids import sample_dims
from .integers import differences, origin_of, typical
from .labels import compare_indexes, index_of, label_array
from .runs import is_list
from .schema import Schema
from .tables import is_frame
from .timelines import check_one_series, timeline_of


class Layers(NamedTuple):
    """One argument's tables, along any leading axes. Weights have no axis of columns."""

    array: NDArray[Any]
    precision: float
    schema: Schema
    indexes: list[Any]
    """Of the rows: one for each table, one for all, or none."""


def read_stack(
    given: dict[str, Data], dim: Hashable | None, drop_missing: bool, lagged: bool
) -> dict[str, Layers]:
    found = _from_xarray(given, dim)
    found = {name: found.get(name) or _layers(values, name) for name, values in given.items()}
    for i in range(max(len(layers.indexes) for layers in found.values())):
        indexes = {name: layers.indexes for name, layers in found.items() if layers.indexes}
        compare_indexes({name: own[i % len(own)] for name, own in indexes.items()})
    for name, layers in found.items():
        dated = [t for index in layers.indexes if lagged and (t := timeline_of(index, name))]
        for timeline in dated:
            check_one_series(timeline, name, "make each a table of the stack, or leave out stack")
        if dated and spacing_of(dated).steps is not None:
            raise ValueError(
                f"the dates of {name} have gaps, which a stack cannot skip; give each absent date "
                'a row of NaN, as asfreq does, and pass missing="drop"'
            )
        if name != "weights":
            found[name] = _judged(layers, name, drop_missing)
    return found


def _from_xarray(given: dict[str, Data], dim: Hashable | None) -> dict[str, Layers]:
    """The last dimension but that of the samples holds columns. The rest are matched by name."""
    arrays = {name: values for name, values in given.items() if is_xarray(values)}
    if not arrays:
        if dim is not None:
            raise ValueError(f"dim is {dim!r}, but no argument is an xarray; leave it out")
        return {}
    _, dim = sample_dims(arrays, {}, dim, trials=False)
    others = {name: [d for d in array.dims if d != dim] for name, array in arrays.items()}
    columns = {name: [] if name == "weights" else own[-1:] for name, own in others.items()}
    leading = [*dict.fromkeys(d for n, own in others.items() for d in own if d not in columns[n])]
    for d in leading:
        compare_indexes({name: array.indexes.get(d) for name, array in arrays.items()})
    found = {}
    for name, array in arrays.items():
        if dim not in array.dims or set(columns[name]) & set(leading):
            raise ValueError(
                f"{name} has dimensions {array.dims}; for a stack give any of {leading}, {dim!r}, "
                "and last one for the columns"
            )
        labels = array.indexes.get(columns[name][0]) if columns[name] else None
        whole = array.expand_dims([d for d in leading if d not in array.dims])
        values = whole.transpose(*leading, dim, *columns[name]).data
        values = values if columns[name] or name == "weights" else values[..., None]
        schema = Schema(names=None if labels is None else column_names(labels))
        found[name] = Layers(*as_numbers(values, name), schema, [array.indexes.get(dim)])
    return found


def _layers(values: Data, name: str) -> Layers:
    first = values[0] if is_list(values) else values
    if is_list(values) and any(map(is_sparse, values)):
        raise TypeError(
            f"{name} is a list of sparse matrices, but a stack is one dense array; pass "
            f"[table.toarray() for table in {name}], or call fit on each"
        )
    if not (is_frame(first) or is_xarray(first) or (name == "confounds" and _holds_text(values))):
        array, precision = as_numbers(list(values) if is_list(values) else values, name)
        array = array[:, None] if name == "confounds" and array.ndim == 1 else array
        return Layers(array, precision, Schema(), [])
    given = Arguments({name: values}, {}, None, None, None, trajectories=True, advice="")
    tables = given.read(None)[name]
    schema = given.schemas[name]._replace(
        origin=None if name == "weights" else origin_of(tables[0])
    )
    arrays = [np.asarray(schema.adjusted(table, name)) for table in tables]
    array, _ = as_numbers(arrays if given.listed else arrays[0], name)
    precision = max(float(precision_of(table).max()) for table in tables)
    array = array[..., 0] if name == "weights" else array
    return Layers(array, precision, schema, list(map(index_of, tables)))


def _holds_text(values: Data) -> bool:
    return may_hold_text(label_array(values, "confounds") if is_list(values) else values)


def _judged(layers: Layers, name: str, drop_missing: bool) -> Layers:
    """As floats, from their origins, and with zeros in columns that no member has a value in."""
    array, schema = layers.array, layers.schema
    if array.ndim < 2 or not array.shape[-1]:
        raise ValueError(
            f"{name} has shape {array.shape}, but with stack=True its last two axes are rows and "
            f"at least one column; for a single column give {name}[..., None]"
        )
    if array.dtype == np.int64 and (origin := typical(array)).any():
        array, schema = differences(array, origin[..., None, :]), schema._replace(origin=origin)
    elif array.dtype.kind != "f":
        array = array.astype(np.float64)
    elif drop_missing and name != "confounds" and np.isnan(array[..., :1, :]).any():
        empty = np.isnan(array).all(axis=tuple(range(array.ndim - 1)))
        if empty.any() and not empty.all():
            array, schema = np.where(empty, 0, array), schema._replace(empty=empty)
    return Layers(array, layers.precision, schema, layers.indexes)


def scaled_weights(weights: NDArray[Any], asked: WeightKind) -> tuple[Floats, WeightKind]:
    """All members have one kind of weights, but relative ones each have their own scale."""
    weights = weights.astype(np.float64, copy=False)
    kind = weighing.kind_of([weighing.survey_vector(weights.reshape(-1))], asked)
    if kind == "relative" and weights.size:
        _, exponents = np.frexp(weights.max(axis=-1, keepdims=True))
        if np.abs(exponents).max() > weighing.SAFE_EXPONENT:
            weights = np.ldexp(weights, -exponents)
    return weights, kind
