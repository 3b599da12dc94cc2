"""Results in the kind of table that their rows came in, with its index or coordinates."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._base.extras import packages_of, require
from .arrays import Data, Floats
from .foreign import is_xarray
from .grids import Dims, Grid, as_data_array
from .tables import is_frame


def axis(name: str, labels: Sequence[Any]) -> Grid:
    """A grid of one dimension."""
    coord = {"dims": [name], "values": np.asarray(labels), "attrs": {}}
    return {"sizes": {name: len(labels)}, "coords": {name: coord}}


def product(first: Grid, second: Grid) -> Grid:
    return {part: first[part] | second[part] for part in ("sizes", "coords")}


def like(
    given: Data,
    values: Any,
    columns: Sequence[Hashable],
    grid: Grid,
    dims: Dims,
    rows: slice = slice(None),
) -> Any:
    """`values` hold a row for each of these `rows` of what was given.

    A frame gets these `columns`, and an xarray this `grid`. Other kinds have no labels to give.
    """
    if is_xarray(given):
        leading = [d for d in dims if d in given.dims]
        given = given.isel({dims[1]: rows}) if dims[1] in leading else given
        coords = {
            name: c.variable for name, c in given.coords.items() if set(c.dims) <= set(leading)
        }
        coords = {name: coord for name, coord in coords.items() if name not in grid["coords"]}
        result = as_data_array(values if leading else values[0], leading, grid)
        return result.assign_coords(coords)
    if not is_frame(given) or not isinstance(values, np.ndarray):
        return values
    if "pandas" in packages_of(given):
        index = given.index[rows]
        index = index if len(index) == len(values) else [given.name]  # A series that is one row.
        return require("pandas", "frames", "labelled").DataFrame(values, index, columns)
    return _without_index(given, dict(zip(map(str, columns), values.T, strict=True))).to_native()


def _without_index(given: Data, columns: dict[str, Any]) -> Any:
    backend = "polars" if "polars" in packages_of(given) else "pyarrow"
    return require("narwhals.stable.v2", "frames", "labelled").from_dict(columns, backend=backend)


def series_like(given: Data, values: Floats, name: str, dims: Dims, rows: slice) -> Any:
    """The same for one number for each row."""
    if is_xarray(given):
        return like(given, values[:, None], (), {"sizes": {}, "coords": {}}, dims, rows).rename(
            name
        )
    return like(given, values[:, None], [name], {}, dims, rows)[name] if is_frame(given) else values


def matrices_like(given: Data, values: Floats, names: list[str], dims: Dims, rows: slice) -> Any:
    """The same for a square matrix for each row, whose rows and columns have these names."""
    if is_xarray(given):
        grid = product(axis("row", names), axis("column", names))
        return like(given, values.reshape(len(values), len(names) ** 2), (), grid, dims, rows)
    if not is_frame(given):
        return values
    stacked = values.reshape(-1, len(names))
    if "pandas" in packages_of(given):
        pd = require("pandas", "frames", "labelled")
        index = given.index[rows].to_flat_index()
        return pd.DataFrame(stacked, pd.MultiIndex.from_product([index, names]), names)
    if len({"row", "variable", *names}) < len(names) + 2:
        raise ValueError(
            "a Polars or Arrow frame needs distinct names for the columns of x and y, none of "
            "them 'row' or 'variable'; rename them"
        )
    labels = {
        "row": np.repeat(np.arange(len(given))[rows], len(names)),
        "variable": names * len(values),
    }
    return _without_index(given, labels | dict(zip(names, stacked.T, strict=True))).to_native()
