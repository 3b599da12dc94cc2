"""Data frames as named columns, read in place where their memory allows it.

Polars and Arrow go through narwhals, unless all their columns are plain floats. pandas is read
directly: narwhals scans each of its columns for NaN, which takes longer than the fit, and refuses
the repeated names that pandas allows.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.extras import packages_of, require
from .arrays import (
    EPSILON,
    Columns,
    Names,
    as_numbers,
    categories_error,
    is_categorical,
    reads_as_number,
)

# With fewer rows than this, copying a column is quicker than asking its frame for it.
_SHORT = 4096
_FLOATS = ("Float64", "Float32", "double", "float")


def read_frame(frame: Any, name: str, width: int | None, wanted: Names) -> Columns:
    """A frame or a series as `Columns`: those that are `wanted`, in that order, or else all."""
    if "pandas" in packages_of(frame):
        return _read_pandas(frame, name, width, wanted)
    frame = without_index(frame, wanted)
    if (floats := _read_floats(frame, name, wanted)) is not None:
        return floats
    frame = in_narwhals(frame, name)
    if not hasattr(frame, "columns"):
        label = frame.name or None
        table = _read_series(_narwhals_column(frame, column_place(name, label)), label, width, None)
        return _with_integers(table, [frame], _narwhals_integers)
    names = tuple(frame.columns)
    places = places_of(wanted, names, name)
    names = names if places is None else tuple(names[place] for place in places)
    # Wrapping a column costs more than fitting a few thousand of its rows, so floats skip that.
    native, schema = frame.to_native(), frame.schema
    direct = frame.implementation.is_polars() or frame.implementation.is_pyarrow()
    wrapped = [None if direct and schema[n].is_float() else frame.get_column(n) for n in names]
    columns = [
        as_numbers(native[label].to_numpy(), name)
        if series is None
        else _narwhals_column(series, column_place(name, label))
        for label, series in zip(names, wrapped, strict=True)
    ]
    return _with_integers(_side_by_side(columns, names, None), wrapped, _narwhals_integers)


def without_index(frame: Any, wanted: Names) -> Any:
    """An Arrow or Polars table without the columns in which pandas stored its index."""
    if hasattr(type(frame), "get_columns"):
        stored = [label for label in frame.columns if label.startswith("__index_level_")]
        return frame.drop(stored) if stored and wanted is None else frame
    notes = frame.schema.pandas_metadata if hasattr(type(frame), "column_names") else None
    if not notes or wanted is not None:
        return frame
    kept = [i for i, label in enumerate(frame.column_names) if label not in notes["index_columns"]]
    return frame.select(kept) if kept else frame


def in_narwhals(frame: Any, name: str) -> Any:
    narwhals = require("narwhals.stable.v2", "frames", f"reading {name}, a Polars or Arrow frame,")
    if type(frame).__name__ == "RecordBatch":
        frame = require("pyarrow", "frames", "an Arrow batch").table(frame)
    try:
        frame = narwhals.from_native(frame, allow_series=True)
    except narwhals.exceptions.DuplicateError as error:
        raise ValueError(f"{name} has several columns of one name; rename them") from error
    except TypeError as error:
        raise TypeError(f"{name} is a {type(frame).__name__}; give a frame or a series") from error
    if isinstance(frame, narwhals.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; pass {name}.collect()")
    return frame


def _read_floats(frame: Any, name: str, wanted: Names) -> Columns | None:
    """A Polars or Arrow frame of float64 alone, or of float32: narwhals would outlast the fit."""
    if hasattr(type(frame), "get_columns"):
        names, columns, types = tuple(frame.columns), frame.get_columns(), frame.dtypes
    elif hasattr(type(frame), "combine_chunks") and hasattr(frame, "column_names"):
        names, columns, types = tuple(frame.column_names), frame.columns, frame.schema.types
    else:
        return None
    kinds = [str(kind) for kind in set(types)]
    if len(kinds) != 1 or kinds[0] not in _FLOATS or len(set(names)) < len(names):
        return None
    if (places := places_of(wanted, names, name)) is not None:
        names, columns = tuple(names[i] for i in places), [columns[i] for i in places]
    elif len(frame) < _SHORT and hasattr(frame, "to_numpy"):
        return _side_by_side([as_numbers(frame.to_numpy(), name)], names, None)
    return _side_by_side([as_numbers(c.to_numpy(), name) for c in columns], names, None)


def places_of(wanted: Names, names: Names, name: str) -> list[int] | None:
    """Where each wanted column is, or None if the columns are to be taken as they stand."""
    if wanted is None or names is None or wanted == names:
        return None
    counts = Counter(names)
    if absent := [label for label in wanted if label not in counts]:
        raise ValueError(
            f"{name} has no column {listed(absent)}; its columns are {listed(names)}. Columns "
            "are matched by name, so rename them, or pass a plain array to match by position"
        )
    repeated = [label for label, times in Counter(wanted).items() if max(times, counts[label]) > 1]
    if repeated:
        raise ValueError(
            f"{name} cannot be matched by name, as more than one column is called "
            f"{listed(repeated)}; give the same columns in the same order as before"
        )
    place = {label: i for i, label in enumerate(names)}
    return [place[label] for label in wanted]


def listed(labels: Sequence[str]) -> str:
    more = f" and {len(labels) - 5} more" if len(labels) > 5 else ""
    return ", ".join(map(repr, labels[:5])) + more


def column_place(name: str, label: str | None) -> str:
    return name if label is None else f"column {label!r} of {name}"


def column_name(label: object) -> str:
    """pandas gives the entries of one MultiIndex label now as NumPy's numbers, now as Python's."""
    if isinstance(label, tuple):
        label = tuple(part.item() if isinstance(part, np.generic) else part for part in label)
    return str(label)


def column_names(index: Any) -> tuple[str, ...]:
    # `tolist` takes longer than a small fit to decide on a type for text.
    return tuple(map(str if index.nlevels == 1 else column_name, index.to_numpy(object)))


def _read_pandas(frame: Any, name: str, width: int | None, wanted: Names) -> Columns:
    index = frame.index
    if frame.ndim == 1:
        # A series can be one row of a frame, labelled with the frame's column names.
        if (width or 1) == 1 and not (len(frame) == 1 and wanted == (column_name(index[0]),)):
            label = None if frame.name is None else column_name(frame.name)
            column = _pandas_column(frame, column_place(name, label))
            table = _read_series(column, label, width, index)
            return _with_integers(table, [frame], _pandas_integers)
        frame, index = frame.to_frame().T, None
    names = column_names(frame.columns)
    if (places := places_of(wanted, names, name)) is not None:
        frame, names = frame.iloc[:, places], tuple(names[place] for place in places)
    if (array := _as_one_array(frame)) is not None:
        array, precision = as_numbers(array, name)
        return Columns((array,), (precision,), names, index)
    series = [column for _, column in frame.items()]
    columns = [_pandas_column(s, column_place(name, n)) for s, n in zip(series, names, strict=True)]
    return _with_integers(_side_by_side(columns, names, index), series, _pandas_integers)


def _as_one_array(frame: Any) -> NDArray[Any] | None:
    """The numbers of a frame whose columns have one type, if they are one array or are few."""
    # Asking a few rows whether `to_numpy` is a view costs little if it is a copy.
    head = frame if len(frame.index) * len(frame.columns) < 8 * _SHORT else frame.iloc[:2]
    array: NDArray[Any] = head.to_numpy()
    if array.dtype.kind not in "biuf" or array.dtype == np.uint64:
        return None
    is_view = np.may_share_memory(array, head.to_numpy())
    if is_view and head is frame:
        return array
    types = set(frame.dtypes.tolist())
    alike = len(types) == 1 and isinstance(types.pop(), np.dtype)
    return frame.to_numpy() if alike and (is_view or len(frame) < _SHORT) else None


Column = tuple[NDArray[Any], float]
"""One column's numbers and their machine epsilon."""


def _read_series(column: Column, label: str | None, width: int | None, index: Any) -> Columns:
    values, precision = column
    if (width or 1) > 1:
        return Columns((values[None, :],), (precision,))
    return Columns((values[:, None],), (precision,), None if label is None else (label,), index)


def _pandas_column(series: Any, place: str) -> Column:
    dtype = series.dtype
    if is_categorical(dtype):
        raise categories_error(place)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        floats = dtype.numpy_dtype if dtype.kind == "f" else np.float64
        return as_numbers(series.to_numpy(dtype=floats, na_value=np.nan), place)
    if dtype.kind in "mM":
        return as_numbers(np.empty(0, f"{dtype.kind}8[s]"), place)
    return _numbers(series.to_numpy(), place)


def _narwhals_column(series: Any, place: str) -> Column:
    import narwhals.stable.v2 as narwhals

    dtype = series.dtype
    if dtype.is_float():
        return as_numbers(np.asarray(series.to_native()), place)
    if dtype in (narwhals.Categorical, narwhals.Enum):
        raise categories_error(place)
    if dtype.is_nested():
        raise TypeError(f"{place} holds {dtype} values; give each number a column of its own")
    if dtype in (narwhals.Int64, narwhals.UInt64) and series.null_count():
        # Arrow refuses to round these itself.
        return np.where(series.is_null().to_numpy(), np.nan, _narwhals_integers(series)), EPSILON
    if dtype.is_numeric() or dtype == narwhals.Boolean:
        # Left to themselves, these would become Python objects, or be rounded to float32.
        awkward = series.null_count() or dtype in (narwhals.Int128, narwhals.UInt128)
        if dtype.is_decimal() or awkward:
            series = series.cast(narwhals.Float64)
    values, precision = _numbers(np.asarray(series.to_native()), place)
    return values, precision if dtype == narwhals.Unknown else EPSILON


def _with_integers(table: Columns, series: list[Any], fetch: Callable[[Any], Any]) -> Columns:
    """Adds the exact values of the 64-bit integers that nulls, or their type, made floats of."""
    for column, (panel, values) in enumerate(zip(table.panels, series, strict=True)):
        if values is not None and panel.dtype.kind == "f" and panel.shape[1] == 1:
            kind = str(values.dtype).lower()
            if kind.startswith(("int64", "uint64")):
                table.integers[column] = fetch(values)
    return table


def _pandas_integers(series: Any) -> Any:
    return series.to_numpy(dtype=f"{series.dtype.kind}8", na_value=0)


def _narwhals_integers(series: Any) -> Any:
    return series.fill_null(0).to_numpy()


def _numbers(values: NDArray[Any], place: str) -> Column:
    if values.dtype.kind in "OU":
        _refuse_text(values, place)
    return as_numbers(values, place)


def _refuse_text(values: Iterable[object], place: str) -> None:
    """One stray entry makes a reader take a whole column for text; that is the one to show."""
    shown = None
    for row, value in enumerate(values):
        if isinstance(value, str):
            shown = shown or (row, value)
            if not reads_as_number(value):
                shown = (row, value)
                break
    if shown is not None:
        raise TypeError(
            f"{place} holds the text {str(shown[1])[:40]!r} at row {shown[0]}; leave the column "
            "out, or convert it to numbers (look for decimal commas, units and marks for missing "
            "values)"
        )


def _side_by_side(columns: list[Column], names: Names, index: Any) -> Columns:
    panels = tuple(values if values.ndim > 1 else values[:, None] for values, _ in columns)
    return Columns(panels, tuple(precision for _, precision in columns), names, index)
