"""Arguments that hold several runs of rows: trajectories, or trials."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from .arrays import Columns, Data
from .foreign import is_foreign
from .grids import Flat
from .tables import count_axes, is_frame, shape_of

T = TypeVar("T")


def is_list(values: Data) -> bool:
    """Whether this is a list, a tuple, or an object array that stands in for one."""
    if type(values) is np.ndarray:
        return values.dtype.kind == "O" and values.ndim == 1 and len(values) > 0
    return isinstance(values, list | tuple) and len(values) > 0


def holds_runs(values: Data, width: int | None = None) -> bool:
    """A list of arrays or a 3-D array does, and a list of rows of any known `width` does not."""
    if not is_list(values):
        return len(shape_of(values)) == 3
    first, axes = values[0], count_axes(values[0])
    if axes == 1 and hasattr(first, "shape"):
        return width is None or (width == 1 and first.shape != (1,))
    return axes > 1


def runs_of(values: Data) -> list[Data]:
    if isinstance(values, Flat):
        return [Flat(v, values.names, values.grid, values.index) for v in runs_of(values.values)]
    if is_foreign(values):  # The array API standard has no iteration.
        return [values[i, ...] for i in range(values.shape[0])]
    return list(values)


def refuse_state_vectors(values: Data, name: str) -> None:
    """A simulation's list of states looks like many short trajectories of one column."""
    shape: Any = shape_of(values[0]) if is_list(values) else ()
    if len(shape) != 1 or not shape[0] < len(values):
        return
    if all(shape_of(part) == shape for part in values):
        join = "ma.stack" if any(hasattr(part, "mask") for part in values) else "array"
        raise ValueError(
            f"{name} is a list of {len(values)} arrays of {shape[0]} numbers. If each is a row, "
            f"pass np.{join}({name}); if each is a trajectory, pass np.{join}({name})[..., None]"
        )


def run_by_run(values: Data, first: Sequence[Any]) -> list[Data] | None:
    """The parts of an argument that is given for each run of the `first`, if that is how it is."""
    if is_list(values):
        if count_axes(values[0]) == 0:
            return None
        # A list of lists may be a table with a row for each run.
        is_table = count_axes(values) == 2 and isinstance(values[0], list | tuple)
        shape: Any = (len(values), len(values[0])) if is_table else (len(values), None, None)
    else:
        shape, is_table = shape_of(values), isinstance(values, Flat) or is_frame(values)
        if len(shape) < 2 + is_table:
            return None
    given = shape[0] == len(first) and (len(shape) > 2 or shape[1] == len(first[0]))
    return runs_of(values) if given else None


def shared_out(whole: Any, first: Sequence[Any], name: str, *, repeat: bool) -> list[Any]:
    """A table or an array with a row for each row of all the runs, or else for each run."""
    lengths = list(map(len, first))
    if len(whole) == sum(lengths):
        ends = np.cumsum(lengths).tolist()
        return [whole[end - length : end] for end, length in zip(ends, lengths, strict=True)]
    if len(whole) != len(lengths) or not repeat:
        raise mismatch_error(name, repeat=repeat)
    if isinstance(whole, Columns):
        whole = Columns(whole.panels, whole.precisions, whole.names, None, whole.integers)
    return [whole[np.full(length, run)] for run, length in enumerate(lengths)]


def mismatch_error(name: str, *, repeat: bool = True) -> ValueError:
    return ValueError(
        f"{name} does not match the trajectories or trials; give a list with an array for each, "
        f"of as many rows{', or one value for each' if repeat else ''}"
    )
