"""Any argument as a table of rows, or as a table for each trajectory."""

from collections.abc import Mapping, Sequence, Sized

import numpy as np
from numpy.typing import NDArray

from .._base import core
from .._base.extras import packages_of
from .arrays import Columns, Data, Floats, Names, Table, as_numbers, names_of
from .foreign import is_foreign
from .labels import check_indexes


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


def _converted_table(values: Data, name: str, width: int | None, names: Names) -> Table:
    if isinstance(values, Columns):
        return values
    if is_frame(values):
        from .frames import read_frame

        return read_frame(values, name, width, names)
    if "scipy" in packages_of(values) and hasattr(values, "tocsr"):
        from .sparse import read_sparse

        return read_sparse(values, name, width)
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
    if isinstance(values, list) and values and all(map(core.is_plain, values)):
        return list(values)
    tables: list[Table] = []
    names = None
    for label, part in labelled_trajectories(values, name).items():
        # Frames follow the first one's order. One of another width is left for the core to refuse.
        same_width = names is not None and getattr(part, "shape", ())[1:] == (len(names),)
        tables.append(as_table(part, label, names=names if same_width else None))
        names = names or names_of(tables[-1])
    return tables


def as_tables(given: Mapping[str, Data], **others: Data) -> list[Table]:
    """Arguments whose rows pair up. `others`, such as weights, only have their indexes checked."""
    tables = {label: as_table(values, label) for label, values in given.items()}
    check_indexes(**tables, **others)
    return list(tables.values())


def with_dropped_rows(result: Floats, rows: NDArray[np.intp], length: int) -> Floats:
    """Gives skipped rows their places back, as NaN, so that results for x and for y line up."""
    whole = np.full((length, result.shape[1]), np.nan)
    whole[rows] = result
    return whole
