"""Any argument as one table of rows."""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from .._base import core
from .._base.extras import packages_of
from .arrays import Columns, Data, Names, Table, as_columns, as_numbers, is_sparse
from .foreign import is_xarray
from .grids import Flat, flattened, named_trials, sample_dims


def as_table(values: Data, name: str, width: int | None = None, names: Names = None) -> Table:
    """Rows for the core. A known `width` is checked, and above 1 makes a 1-D array one row.

    With known `names`, a data frame gives those columns in that order, and its others are ignored.
    """
    table: Table = values if core.is_plain(values) else _converted_table(values, name, width, names)
    if width is not None and table.shape[1] != width:
        check_width(name, table.shape[1], width)
    return table


def check_width(name: str, found: int, width: int | None) -> None:
    if width is not None and found != width:
        raise ValueError(
            f"{name} has {found} columns, but {width} are expected; "
            "give the same variables as before, with samples as rows"
        )


def check_lengths(tables: Sequence[Any], labels: Sequence[str]) -> None:
    """Of those tables whose lengths are known."""
    first, expected = "", None
    for label, table in zip(labels, tables, strict=True):
        length = table.shape[0]
        if expected is None:
            first, expected = label, length
        elif length not in (expected, None):
            raise ValueError(
                f"{first} has {expected} rows but {label} has {length}; rows are samples and must "
                "pair up (transpose the arrays if the samples are in columns)"
            )


def _converted_table(values: Data, name: str, width: int | None, names: Names) -> Table:
    if isinstance(values, Columns):
        return values
    if is_frame(values):
        from .frames import read_frame

        return read_frame(values, name, width, names)
    if "scipy" in packages_of(values) and hasattr(values, "tocsr"):
        from .sparse import read_sparse

        return read_sparse(values, name, width)
    if is_xarray(values):
        one_row = len(values.dims) == 1 and (width or 1) > 1
        dims = (None, None) if one_row else sample_dims({name: values}, {}, None, trials=False)
        if (found := named_trials({name: values}, {}, dims[1])) is not None:
            raise ValueError(
                f"{name} has a dimension {found[1]!r}, which would be flattened into columns; give "
                "one trial at a time, or all of them one below another as a plain array"
            )
        values = flattened(values, name, dims, names, None)
    if isinstance(values, Flat):
        table = as_columns(as_table(values.values, name))
        return Columns(table.panels, table.precisions, values.names, values.index, table.integers)
    if isinstance(values, list | tuple) and values and len(shape_of(values[0])) == 2:
        raise several_error(name, values)
    array, precision = as_numbers(values, name)
    if array.ndim == 1 or (array.ndim == 0 and width == 1):
        array = array.reshape((1, array.size) if width and width > 1 else (array.size, 1))
    if array.ndim == 0:
        raise ValueError(f"{name} is a single number; give an array with one row per sample")
    if array.ndim > 2:
        raise several_error(name, array)
    if array.dtype.kind == "f" and isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        exact = np.asarray(values).reshape(array.shape).T if values.itemsize == 8 else ()
        return Columns((array,), (precision,), integers=dict(enumerate(exact)))
    coarser_than_its_type = precision > np.finfo(np.float32).eps
    return Columns((array,), (precision,)) if coarser_than_its_type else array


def several_error(name: str, values: Data, advice: str = "") -> ValueError:
    """For a list of tables, or an array of them. `advice` is what else the caller offers."""
    if len(shape := shape_of(values)) > 2:
        return ValueError(
            f"{name} has {len(shape)} axes, shape {shape}, but rows have two. To pool the leading "
            f"axes use np.reshape({name}, (-1, {shape[-1]})); to flatten each sample use "
            f"np.reshape({name}, ({shape[0]}, -1)){advice}"
        )
    return ValueError(
        f"{name} is a list of tables, but rows have two axes. To pool them use "
        f"{_joining(values)}({name}){advice}"
    )


def _joining(tables: list[Data]) -> str:
    """NumPy's own way would lose masks and the names of columns, and fails on sparse matrices."""
    if is_frame(tables[0]) and "pandas" in packages_of(tables[0]):
        return "pandas.concat"
    if any(map(is_sparse, tables)):
        return "scipy.sparse.vstack"
    masked = any(isinstance(table, np.ndarray) and hasattr(table, "mask") for table in tables)
    return "np.ma.concatenate" if masked else "np.concatenate"


def is_frame(values: object) -> bool:
    """Whether this is a table or a series of pandas, Polars or Arrow."""
    kind = type(values)
    if kind is np.ndarray:
        return False
    packages = packages_of(values)
    if "pandas" in packages:
        return hasattr(kind, "iloc")
    if "pyarrow" in packages:
        return hasattr(kind, "column_names") or hasattr(kind, "chunks")
    return "polars" in packages or "narwhals" in packages


def count_axes(values: Data) -> int:
    """Going by first entries. Unlike ``np.ndim`` it converts nothing and never fails."""
    depth = 0
    while depth < 3 and isinstance(values, list | tuple) and values:
        values, depth = values[0], depth + 1
    if isinstance(values, str | bytes):
        return depth
    return depth + (
        len(shape_of(values)) if hasattr(values, "shape") else isinstance(values, Sized)
    )


def shape_of(values: Data) -> tuple[Any, ...]:
    shape = getattr(values, "shape", ())
    return shape if isinstance(shape, tuple) else ()
