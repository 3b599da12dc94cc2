"""Numbers of any type as arrays that the core reads in place."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import core
from .foreign import is_foreign, to_numpy

Floats: TypeAlias = NDArray[np.float64]
Data: TypeAlias = Any
"""An array, a nested list, a data frame, or anything else that holds numbers."""
Names: TypeAlias = tuple[str, ...] | None
Moments: TypeAlias = tuple[int, int, float, float, Floats, Floats, Floats]
"""Rows, rows dropped, weight, squared weight, origin, offset and flat products, as in the core."""

EPSILON = float(np.finfo(np.float64).eps)
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)
_FLOAT64 = np.dtype(np.float64)
# Not bool: any byte but 0 is true, and some libraries write 255.
_READ_IN_PLACE = tuple(map(np.dtype, ("uint8", "int16", "int32", "float32", "int64")))
_NOT_NUMBERS = {
    "c": "complex numbers; give the real and imaginary parts as separate columns",
    "M": "dates; convert them to numbers, such as days since a start",
    "m": "durations; convert them to numbers, such as seconds",
    "V": "records; select the fields, as numpy.lib.recfunctions.structured_to_unstructured does",
}


class Columns:
    """Rows that one plain array does not describe: several panels side by side, or with names.

    `index` labels the rows. `integers` holds, by column, 64-bit ones that a panel has rounded.
    """

    def __init__(
        self,
        panels: tuple[NDArray[Any], ...],
        precisions: tuple[float, ...],
        names: Names = None,
        index: Any = None,
        integers: dict[int, NDArray[Any]] | None = None,
    ) -> None:
        self.panels = panels
        self.precisions = precisions
        self.names = names
        self.index = index
        self.integers = integers or {}
        self.shape = (panels[0].shape[0] if panels else 0, sum(panel.shape[1] for panel in panels))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Columns:
        panels = tuple(panel[rows] for panel in self.panels)
        index = None if self.index is None else self.index[rows]
        integers = {column: values[rows] for column, values in self.integers.items()}
        return Columns(panels, self.precisions, self.names, index, integers)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.concatenate([*map(dense, self.panels)] or [np.empty((0, 0))], axis=1, dtype=dtype)

    def holding(
        self, panels: Iterable[NDArray[Any]], precisions: Iterable[float] | None = None
    ) -> Columns:
        """Other numbers under the same labels."""
        return Columns(tuple(panels), tuple(precisions or self.precisions), self.names, self.index)

    def placed(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        """Each panel, after the columns that it holds."""
        first = 0
        for panel in self.panels:
            yield slice(first, first := first + panel.shape[1]), panel


Table: TypeAlias = NDArray[Any] | Columns
"""Rows ready for the core. Either kind has `shape` and `len`, and can be indexed by rows."""


def is_sparse(panel: Any) -> bool:
    return hasattr(panel, "tocsr")


def dense(panel: Any) -> NDArray[Any]:
    values: NDArray[Any] = panel.toarray() if is_sparse(panel) else panel
    return values


def as_columns(table: Table) -> Columns:
    if isinstance(table, Columns):
        return table
    return Columns((table,), (_SINGLE_EPSILON if table.dtype == np.float32 else EPSILON,))


def joined_rows(tables: Sequence[Table]) -> Table:
    """A copy of these tables, one below another."""
    if len(tables) == 1:
        return tables[0]
    parts = list(map(as_columns, tables))
    first, index = parts[0], parts[0].index
    if len({tuple(panel.shape[1] for panel in part.panels) for part in parts}) > 1:
        parts = [_column_by_column(part) for part in parts]
    panels = tuple(map(np.concatenate, zip(*(part.panels for part in parts), strict=True)))
    precisions = tuple(map(max, zip(*(part.precisions for part in parts), strict=True)))
    if any(part.index is None for part in parts):
        return Columns(panels, precisions, first.names)
    return Columns(panels, precisions, first.names, index.append([p.index for p in parts[1:]]))


def _column_by_column(table: Columns) -> Columns:
    columns = (column[:, None] for panel in table.panels for column in panel.T)
    return table.holding(columns, precision_of(table).tolist())


def as_numbers(values: ArrayLike, name: str, *, rows: bool = True) -> tuple[NDArray[Any], float]:
    """An array of a type that the core reads, copied only if need be, and its machine epsilon.

    `rows` says whether these are samples, which decides the advice in a refusal.
    """
    if type(values) is np.ndarray and values.dtype == _FLOAT64 and values.flags.aligned:
        return values, EPSILON
    _refuse_other_kinds(values, name)
    finest = EPSILON
    if is_foreign(values):
        values, coarse = to_numpy(values, name)
        finest = max(finest, coarse)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; give every row the same length") from error
    hidden = _masked_entries(values, array.shape)
    if array.dtype.kind in "OSTU":
        array = _numbers_from_objects(array, name, hidden)
    elif array.dtype.type.__module__ == "ml_dtypes" and "complex" not in array.dtype.name:
        if "float" in array.dtype.name:
            finest = float(sys.modules["ml_dtypes"].finfo(array.dtype).eps)
        array = array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        what = _NOT_NUMBERS.get(array.dtype.kind, f"{array.dtype} values; convert them to floats")
        if array.dtype.kind == "c" and not rows:
            what = "complex numbers; give real ones"
        raise TypeError(f"{name} holds {what}")
    precision = max(float(np.finfo(array.dtype).eps), finest) if array.dtype.kind == "f" else finest
    if hidden is not None:
        array = np.where(hidden, np.nan, array)
    exact = (dtype for dtype in _READ_IN_PLACE if np.can_cast(array.dtype, dtype))
    return np.require(array, next(exact, _FLOAT64), "A"), precision


def _refuse_other_kinds(values: Any, name: str) -> None:
    if is_sparse(values):
        raise TypeError(f"{name} is a sparse matrix, which is not read here; pass {name}.toarray()")
    kind = type(values).__name__
    if kind == "LazyFrame":
        raise TypeError(f"{name} is a lazy frame; pass {name}.collect()")
    if kind == "DictionaryArray" or is_categorical(getattr(values, "dtype", None)):
        raise categories_error(name)


def is_categorical(dtype: Any) -> bool:
    """Whether this is the type of pandas' categories, or of Arrow's in pandas."""
    if isinstance(dtype, np.dtype):
        return False
    return str(getattr(dtype, "name", "")).startswith(("category", "dictionary"))


def categories_error(place: str) -> TypeError:
    return TypeError(
        f"{place} holds categories; give numbers, such as the 0/1 column of each category that "
        "pandas.get_dummies makes"
    )


def _masked_entries(values: object, shape: tuple[int, ...]) -> NDArray[np.bool_] | None:
    """The mask of a masked array, or of any within nested lists, which `np.asarray` would lose."""
    if isinstance(values, np.ndarray):
        masked = hasattr(values, "mask") and values.dtype.names is None and np.ma.is_masked(values)
        return np.ma.getmaskarray(values) if masked else None
    if not isinstance(values, list | tuple) or len(shape) < 2 or "numpy.ma" not in sys.modules:
        return None
    if len(shape) == 2 and set(map(type, values)) <= {list, tuple, np.ndarray}:
        return None
    masks = [_masked_entries(entry, shape[1:]) for entry in values]
    if all(mask is None for mask in masks):
        return None
    return np.stack([np.zeros(shape[1:], bool) if mask is None else mask for mask in masks])


def _numbers_from_objects(
    array: NDArray[Any], name: str, hidden: NDArray[np.bool_] | None
) -> Floats:
    converted = np.empty(array.shape)
    for place, value in np.ndenumerate(array):
        if (
            value is None
            or type(value).__name__ == "NAType"
            or (hidden is not None and hidden[place])
        ):
            converted[place] = np.nan
        elif isinstance(value, numbers.Real | np.bool_) or type(value).__name__ == "Decimal":
            try:
                converted[place] = value
            except OverflowError:
                converted[place] = np.inf
            except ValueError:  # A signalling NaN.
                converted[place] = np.nan
        elif array.dtype.kind == "O" or not reads_as_number(value):
            raise _not_a_number(name, value, place)
    if array.dtype.kind != "O":
        raise TypeError(f"{name} holds text; convert it to numbers, as astype(float) does")
    return converted


def reads_as_number(text: str) -> bool:
    """NumPy turns a list with one word in it wholly to text; the word is the one to report."""
    try:
        float(text)
    except ValueError:
        return False
    return True


def _not_a_number(name: str, value: object, place: tuple[int, ...]) -> TypeError:
    what = (
        f"the text {str(value)[:40]!r}"
        if isinstance(value, str | bytes)
        else f"a {type(value).__name__}"
    )
    where = ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), place, strict=False))
    return TypeError(f"{name} holds {what}{' at ' + where if where else ''}; give real numbers")


def as_floats(values: ArrayLike, name: str) -> tuple[Floats, float]:
    """A plain float64 array of any shape, and the machine epsilon of what it was made from."""
    if type(values) is np.ndarray and values.dtype is _FLOAT64 and values.flags.aligned:
        return values, EPSILON
    array, precision = as_numbers(values, name, rows=False)
    return array.astype(np.float64, copy=False), precision


def as_vector(values: ArrayLike, name: str) -> Floats:
    """A 1-D float64 array; a single column counts as one."""
    vector, _ = as_floats(values, name)
    if vector.ndim > 2 or vector.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} has shape {vector.shape}; give a 1-D array")
    return vector.reshape(-1)


def as_matrix(values: ArrayLike, name: str) -> tuple[Floats, float]:
    """A 2-D float64 array and its machine epsilon."""
    matrix, precision = as_floats(values, name)
    if matrix.ndim != 2:
        raise ValueError(f"{name} has shape {matrix.shape}; give a matrix, with two axes")
    return matrix, precision


def as_covariance(values: ArrayLike, name: str) -> tuple[Floats, float]:
    """As `as_matrix`, with the epsilon of any narrower type that it was cast up from."""
    matrix, precision = as_matrix(values, name)
    return matrix, shown_precision(matrix, precision)


def shown_precision(matrices: Floats, declared: float) -> float:
    """The machine epsilon that the entries' last bits show, if it is above their type's."""
    # One entry that no float32 could hold settles it, and spares small calls the rest.
    if matrices.size < 2 or math.frexp(matrices.item(1))[0] % 2.0**-24:
        return declared
    shown = float(core.precision(matrices.reshape(-1, 1))[0])
    if shown <= declared:
        return declared
    with np.errstate(over="ignore"):  # The core looks at a sample only.
        return shown if np.array_equal(matrices.astype(np.float32), matrices) else declared


def precision_of(table: Table) -> Floats:
    """Each column's machine epsilon."""
    columns = as_columns(table)
    return np.repeat(columns.precisions, [panel.shape[1] for panel in columns.panels])


def names_of(table: Table) -> Names:
    return table.names if isinstance(table, Columns) else None


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.setflags(write=False)
    return array
