"""Turns whatever users hold into arrays that the core reads in place, or refuses it by name."""

from __future__ import annotations

import numbers
from collections.abc import Sequence, Sized
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._extras import packages_of
from ._foreign import is_foreign, to_numpy
from ._ppa_core import is_plain

Floats: TypeAlias = NDArray[np.float64]
Data: TypeAlias = Any
"""An array, a nested list, a data frame, or anything else that holds numbers."""
Names: TypeAlias = tuple[str, ...] | None

EPSILON = float(np.finfo(np.float64).eps)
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

    `index` is the row labels of a pandas frame, for `check_indexes`.
    """

    def __init__(
        self,
        panels: tuple[NDArray[Any], ...],
        precisions: tuple[float, ...],
        names: Names = None,
        index: Any = None,
    ) -> None:
        self.panels = panels
        self.precisions = precisions
        self.names = names
        self.index = index
        self.shape = (len(panels[0]) if panels else 0, sum(panel.shape[1] for panel in panels))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Columns:
        return Columns(tuple(panel[rows] for panel in self.panels), self.precisions, self.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.concatenate(self.panels or [np.empty((0, 0))], axis=1, dtype=dtype)


Table: TypeAlias = NDArray[Any] | Columns
"""Rows ready for the core. Either kind has `shape` and `len`, and can be indexed by rows."""


def as_numbers(values: ArrayLike, name: str) -> tuple[NDArray[Any], float]:
    """An array of a type that the core reads, copied only if need be, and its machine epsilon."""
    if type(values) is np.ndarray and values.dtype == _FLOAT64 and values.flags.aligned:
        return values, EPSILON
    if hasattr(values, "tocsr"):
        raise TypeError(
            f"{name} is a sparse matrix, and centring would make it dense; pass {name}.toarray(), "
            "or feed dense chunks of rows to ppa.Covariance"
        )
    finest = EPSILON
    if is_foreign(values):
        values, coarse = to_numpy(values, name)
        finest = max(finest, coarse)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; give every row the same length") from error
    hidden = _masked_entries(values)
    if array.dtype.kind in "OSTU":
        array = _numbers_from_objects(array, name, hidden)
    if array.dtype.kind not in "biuf":
        what = _NOT_NUMBERS.get(array.dtype.kind, f"{array.dtype} values; convert them to floats")
        raise TypeError(f"{name} holds {what}")
    precision = max(float(np.finfo(array.dtype).eps), finest) if array.dtype.kind == "f" else finest
    if hidden is not None:
        array = np.where(hidden, np.nan, array)
    exact = (dtype for dtype in _READ_IN_PLACE if np.can_cast(array.dtype, dtype))
    return np.require(array, next(exact, _FLOAT64), "A"), precision


def _masked_entries(values: object) -> NDArray[np.bool_] | None:
    """The mask of a masked array, or of a list of masked rows, which `np.asarray` would lose."""
    first = values[0] if isinstance(values, list | tuple) and values else values
    if isinstance(first, np.ndarray) and hasattr(first, "mask") and first.dtype.names is None:
        mask = np.ma.getmaskarray(np.ma.asarray(values))
        return mask if mask.any() else None
    return None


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


def as_table(values: Data, name: str, width: int | None = None, names: Names = None) -> Table:
    """Rows for the core. A known `width` is checked, and above 1 makes a 1-D array one row.

    With known `names`, a data frame gives those columns in that order, and its others are ignored.
    """
    table: Table = values if is_plain(values) else _converted_table(values, name, width, names)
    if width is not None and table.shape[1] != width:
        check_width(name, table.shape[1], width)
    return table


def check_width(name: str, found: int, width: int | None) -> None:
    if width is not None and found != width:
        raise ValueError(
            f"{name} has {found} columns, but {width} are expected; "
            "give the same variables as before, with samples as rows"
        )


def _converted_table(values: Data, name: str, width: int | None, names: Names) -> Table:
    if isinstance(values, Columns):
        return values
    if is_frame(values):
        from ._frames import read_frame

        return read_frame(values, name, width, names)
    array, precision = as_numbers(values, name)
    if array.ndim == 1 or (array.ndim == 0 and width == 1):
        array = array.reshape((1, array.size) if width and width > 1 else (array.size, 1))
    if array.ndim == 0:
        raise ValueError(f"{name} is a single number; give an array with one row per sample")
    if array.ndim > 2:
        raise ValueError(
            f"{name} has {array.ndim} axes, shape {array.shape}, but rows have two. To pool the "
            f"leading axes use {name}.reshape(-1, {array.shape[-1]}); to flatten each sample use "
            f"{name}.reshape({len(array)}, -1); for separate fits pass stack=True"
        )
    coarser_than_its_type = precision > np.finfo(np.float32).eps
    return Columns((array,), (precision,)) if coarser_than_its_type else array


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


def check_indexes(**arguments: Any) -> None:
    """Refuse pandas arguments whose rows are labelled differently; position would mispair them.

    Give tables as `as_table` made them, and the rest (weights, groups, None) as the user gave them.
    """
    first_name, first = "", None
    for name, values in arguments.items():
        if values is None or type(values) is np.ndarray:
            continue
        is_pandas = "pandas" in packages_of(values) and hasattr(values, "iloc")
        index = values.index if is_pandas or isinstance(values, Columns) else None
        if first is None:
            first_name, first = name, index
        elif index is not None and len(index) == len(first) and not first.equals(index):
            _compare_labels(first_name, first, name, index)


def is_later_by(lag: int, x: Table, y: Table) -> bool:
    """Whether x and y are labelled as ``z[:-lag]`` and ``z[lag:]`` of one pandas frame are."""
    if not isinstance(x, Columns) or not isinstance(y, Columns):
        return False
    return x.index is not None and y.index is not None and x.index[lag:].equals(y.index[:-lag])


def _compare_labels(first_name: str, first: Any, name: str, index: Any) -> None:
    """Indexes of different types, such as Int64 and int64, may still hold the same labels."""
    for row, (ours, theirs) in enumerate(zip(first, index, strict=True)):
        if not (ours is theirs or (ours == theirs) is True or (ours == theirs) is np.True_):
            raise ValueError(
                f"{first_name} and {name} have different indexes: row {row} is labelled {ours} in "
                f"{first_name} and {theirs} in {name}. Line them up, as {name}.loc[{first_name}"
                f".index] does, or pass {name}.to_numpy() to pair the rows by position"
            )


def as_floats(values: ArrayLike, name: str) -> tuple[Floats, float]:
    """A plain float64 array of any shape, and the machine epsilon of what it was made from."""
    if type(values) is np.ndarray and values.dtype is _FLOAT64 and values.flags.aligned:
        return values, EPSILON
    array, precision = as_numbers(values, name)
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


def count_axes(values: Data) -> int:
    """Going by first entries. Unlike ``np.ndim`` it converts nothing and never fails."""
    depth = 0
    while depth < 3 and isinstance(values, list | tuple) and values:
        values, depth = values[0], depth + 1
    shape = getattr(values, "shape", None)
    return depth + (len(shape) if isinstance(shape, tuple) else isinstance(values, Sized))


def labelled_trajectories(values: Data, name: str) -> dict[str, Data]:
    """Each trajectory as given: a list of arrays or a 3-D array is several, a list of rows one."""
    if isinstance(values, list | tuple) and values:
        several = count_axes(values[0]) > (0 if hasattr(values[0], "shape") else 1)
        if several and count_axes(values[0]) == 1:
            _refuse_state_vectors(values, name)
    else:
        several = count_axes(values) == 3
    if not several:
        return {name: values}
    if is_foreign(values):  # The array API standard has no iteration.
        values = [values[i, ...] for i in range(values.shape[0])]
    return {f"{name}[{i}]": part for i, part in enumerate(values)}


def _refuse_state_vectors(values: Sequence[Data], name: str) -> None:
    """A simulation's list of states looks like many short trajectories of one column."""
    shape = values[0].shape
    if shape[0] < len(values) and all(getattr(part, "shape", ()) == shape for part in values):
        raise ValueError(
            f"{name} is a list of {len(values)} arrays of {shape[0]} numbers. If each is a row, "
            f"pass np.array({name}); if each is a trajectory, pass np.array({name})[..., None]"
        )


def as_trajectories(values: Data, name: str) -> list[Table]:
    """A table per trajectory."""
    if isinstance(values, list) and values and all(map(is_plain, values)):
        return list(values)
    tables: list[Table] = []
    names = None
    for label, part in labelled_trajectories(values, name).items():
        # Frames follow the first one's order. One of another width is left for the core to refuse.
        same_width = names is not None and getattr(part, "shape", ())[1:] == (len(names),)
        tables.append(as_table(part, label, names=names if same_width else None))
        names = names or names_of(tables[-1])
    return tables


def precision_of(table: Table) -> Floats:
    """Each column's machine epsilon."""
    if isinstance(table, Columns):
        return np.repeat(table.precisions, [panel.shape[1] for panel in table.panels])
    precision = float(np.finfo(np.float32).eps) if table.dtype == np.float32 else EPSILON
    return np.full(table.shape[1], precision)


def names_of(table: Table) -> Names:
    return table.names if isinstance(table, Columns) else None
