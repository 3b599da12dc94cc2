"""xarray's arrays, read by the names of their dimensions."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._base.extras import require
from .arrays import Names
from .frames import column_names, listed, places_of
from .labels import compare_indexes

Grid: TypeAlias = dict[str, Any]
"""Where columns came from, in a form that can be saved: the "sizes" of the flattened dimensions,
and their "coords", each with its dimensions, values, attributes and any stacked "levels"."""
Dims: TypeAlias = tuple[Hashable | None, Hashable | None]
"""The dimension of the trials, if there are any, and that of the samples."""
_TRIALS = ("trial", "trials")


class Flat:
    """An array as (samples, columns), or (trials, samples, columns). Lazy values are still so."""

    def __init__(self, values: Any, names: Names, grid: Grid | None, index: Any) -> None:
        self.values, self.names, self.grid, self.index = values, names, grid, index
        self.shape = tuple(values.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.values, dtype)


def sample_dims(
    arrays: Mapping[str, Any], grids: Mapping[str, Grid | None], dim: Hashable | None, trials: bool
) -> Dims:
    """Dimensions of the `grids` that were fitted hold columns, and so cannot hold samples."""
    free = []
    for label, array in arrays.items():
        _refuse_dataset(array, label)
        taken = (grids.get(label) or {}).get("sizes", ())
        free.append([d for d in array.dims if str(d) not in taken])
    shared = [d for d in free[0] if all(d in others for others in free)]
    if dim is None and any(free):
        dim = _default_dim(arrays, shared, trials)
    others = [d for d in shared if d != dim]
    if not others or not (trials or any(grids.get(label) for label in arrays)):
        return None, dim
    # `Dataset.to_dataarray` puts its columns first, along "variable".
    return min(others, key=lambda d: (d not in _TRIALS, d == "variable")), dim


def named_trials(
    arrays: Mapping[str, Any], grids: Mapping[str, Grid | None], dim: Hashable | None
) -> tuple[str, Hashable] | None:
    """An argument and its dimension of trials, unless that holds the samples or fitted columns."""
    for label, array in arrays.items():
        for d in array.dims:
            fitted = (grids.get(label) or {}).get("sizes", ())
            if d in _TRIALS and d != dim and array.sizes[d] > 1 and d not in fitted:
                return label, d
    return None


def _refuse_dataset(array: Any, label: str) -> None:
    if hasattr(array, "data_vars"):
        raise TypeError(
            f"{label} is a Dataset; pass one of its variables, or {label}.to_dataarray() for all"
        )


def _default_dim(arrays: Mapping[str, Any], shared: list[Hashable], trials: bool) -> Hashable:
    first = next(iter(arrays.values()))
    if "time" in shared:
        return "time"
    dated = [d for d in shared if d in first.indexes and hasattr(first.indexes[d], "month")]
    for found in (shared, dated):
        if len(found) == 1:
            return found[0]
    leading = first.dims[:1]
    if shared and not trials and all(a.ndim < 3 and a.dims[:1] == leading for a in arrays.values()):
        return shared[0]
    described = " and ".join(f"{label} has dimensions {a.dims}" for label, a in arrays.items())
    remedy = "rename that of the samples to 'time'"
    raise ValueError(f"{described}, so it is not clear which holds the samples; {remedy}")


def check_trials(arrays: Mapping[str, Any], dims: Dims) -> None:
    if dims[0] is not None:
        compare_indexes({label: array.indexes.get(dims[0]) for label, array in arrays.items()})


def flattened(array: Any, label: str, dims: Dims, names: Names, grid: Grid | None) -> Flat:
    """With the `names` or the `grid` of a fit, its columns are picked by their coordinates."""
    _refuse_dataset(array, label)
    leading = [d for d in dims if d is not None]
    if absent := [d for d in leading if d not in array.dims]:
        raise ValueError(
            f"{label} has no dimension {absent[0]!r}, but only {array.dims}; rename the one that "
            "holds the samples"
        )
    rest = [d for d in array.dims if d not in leading]
    if grid is not None:
        array, rest = _on_grid(array, label, rest, grid)
    found = None
    if len(rest) == 1 and rest[0] in array.indexes and grid is None:
        found = column_names(array.indexes[rest[0]])
        if (places := places_of(names, found, label)) is not None:
            array, found = array.isel({rest[0]: places}), names
    if array.dims != (*leading, *rest):
        array = array.transpose(*leading, *rest)
    shape = (*(array.shape[: len(leading)] or [1]), math.prod(array.shape[len(leading) :]))
    values = _reshaped(array.data, shape)
    return Flat(values, found, grid or _grid_of(array, rest), array.indexes.get(dims[1]))


def _reshaped(values: Any, shape: tuple[int, ...]) -> Any:
    if hasattr(values, "reshape"):
        return values.reshape(shape)
    return values.__array_namespace__().reshape(values, shape)


def _plain(values: Any) -> Any:
    """Objects, which cannot be saved, as text."""
    values = np.asarray(values)
    if values.dtype.kind in "OT":
        return np.array(list(map(str, values.flat))).reshape(values.shape)
    return values.copy()


def _grid_of(array: Any, dims: list[Hashable]) -> Grid | None:
    if not dims:
        return None
    coords = {
        str(name): {
            "dims": list(map(str, coord.dims)),
            "values": _plain(coord.values),
            "attrs": {str(key): v for key, v in coord.attrs.items() if type(v) is str},
        }
        for name, coord in array.coords.variables.items()
        if coord.dims and set(coord.dims) <= set(dims)
    }
    for d, index in array.indexes.items():
        if d in dims and index.nlevels > 1:
            coords[str(d)]["levels"] = list(map(str, index.names))
    return {"sizes": {str(d): array.sizes[d] for d in dims}, "coords": coords}


def _on_grid(array: Any, label: str, dims: list[Hashable], grid: Grid) -> tuple[Any, list[Any]]:
    by_name = {str(d): d for d in dims}
    if by_name.keys() != grid["sizes"].keys():
        raise ValueError(
            f"{label} has dimensions {array.dims}, but was fitted on {tuple(grid['sizes'])}; give "
            "those and one for the samples"
        )
    for name, size in grid["sizes"].items():
        d = by_name[name]
        if name in grid["coords"] and d in array.indexes:
            wanted, found = grid["coords"][name]["values"], _plain(array[d].values)
            if not np.array_equal(wanted, found):
                array = array.isel({d: _places_on_axis(wanted, found, label, name)})
        if array.sizes[d] != size:
            raise ValueError(
                f"{label} has {array.sizes[d]} entries along {name!r}, but {size} were fitted; "
                "give the same grid as before"
            )
    return array, [by_name[name] for name in grid["sizes"]]


def _places_on_axis(wanted: Any, found: Any, label: str, name: str) -> list[int]:
    if wanted.dtype.kind == found.dtype.kind == "f":  # Files often hold coordinates as float32.
        coarser = min(wanted.dtype, found.dtype, key=lambda dtype: dtype.itemsize)
        wanted, found = wanted.astype(coarser), found.astype(coarser)
    place = {value: i for i, value in enumerate(found.tolist())}
    if absent := [str(value) for value in wanted.tolist() if value not in place]:
        raise ValueError(
            f"{label} has no {name} {listed(absent)}; give it on the grid that was fitted"
        )
    return [place[value] for value in wanted.tolist()]


def as_data_array(values: Any, leading: Sequence[Hashable], grid: Grid) -> Any:
    """Values whose last axis holds a grid's columns, back on it. `leading` names the other axes."""
    coords = {name: (c["dims"], c["values"], c["attrs"]) for name, c in grid["coords"].items()}
    values = _reshaped(values, (*values.shape[:-1], *grid["sizes"].values()))
    xarray = require("xarray", "xarray", "a result on a grid")
    array = xarray.DataArray(values, coords, [*leading, *grid["sizes"]])
    stacked = {name: c["levels"] for name, c in grid["coords"].items() if "levels" in c}
    return array.drop_vars(stacked).set_index(stacked) if stacked else array
