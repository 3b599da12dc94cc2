"""A call's arguments, cut into runs and read as tables."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from .._base import core
from .._base.options import Trials
from . import categories
from .arrays import Data, Table, names_of
from .foreign import is_dask, is_remote, is_xarray
from .grids import Dims, Flat, check_trials, flattened, named_trials, sample_dims
from .runs import holds_runs, is_list, refuse_state_vectors, run_by_run, runs_of, shared_out
from .schema import Schema
from .sources.shuffles import check_sequence
from .tables import check_width, is_frame, several_error, shape_of

T = TypeVar("T")
_UNKNOWN = Schema()


class Arguments:
    """The views, and any confounds, weights and labels, by name."""

    def __init__(
        self,
        views: Mapping[str, Data],
        others: Mapping[str, Data],
        fitted: Mapping[str, Schema] | None,
        trials: Trials,
        dim: Hashable | None,
        trajectories: bool,
        advice: str,
    ) -> None:
        self.views, self.values = list(views), {**views, **others}
        self.schemas = {name: fitted[name] for name in self.values if fitted and name in fitted}
        trajectories = trajectories or fitted is not None
        self.dims = self._flatten(dim, trials is not None, trajectories, advice)
        self.first = self._first_with_runs(trials, trajectories, advice)
        self.listed = self.first is not None

    def label(self, name: str, run: int) -> str:
        return f"{name}[{run}]" if self.listed else name

    def check_sequence(self) -> None:
        """For lags, the views' rows must be in an order that means something."""
        for name in self.views:
            values = self.values[name]
            for part in values if self.listed and is_list(values) else [values]:
                part = part.values if isinstance(part, Flat) else part
                if type(part) is not np.ndarray and is_dask(part):
                    check_sequence(part, name)

    def _flatten(self, dim: Hashable | None, trials: bool, trajectories: bool, advice: str) -> Dims:
        """Replaces xarray's arrays, and lists of them, by their `Flat` forms."""
        firsts = {name: v[0] if is_list(v) else v for name, v in self.values.items()}
        arrays = {name: values for name, values in firsts.items() if is_xarray(values)}
        if not arrays:
            if dim is not None:
                raise ValueError(f"dim is {dim!r}, but no argument is an xarray; leave it out")
            return None, None
        deciding = {name: arrays[name] for name in self.views if name in arrays} or arrays
        listed = any(is_list(self.values[name]) for name in deciding)
        grids = {name: schema.grid for name, schema in self.schemas.items()}
        dims = sample_dims(deciding, grids, dim, trials and not listed)
        if dims[0] is None and (found := named_trials(deciding, grids, dims[1])) is not None:
            if listed or not trajectories:
                remedy = "; give each trial as an entry of the list" if listed else advice
                raise ValueError(
                    f"{found[0]} has a dimension {found[1]!r}, which would be flattened into "
                    f"columns{remedy}. If it does hold columns, rename it"
                )
            dims = found[1], dims[1]
        check_trials(arrays, dims)
        sizes = {d: n for d, n in next(iter(deciding.values())).sizes.items() if d in dims}
        for name, array in arrays.items():
            values, schema = self.values[name], self.schemas.get(name, Schema())
            names = schema.names if schema.levels is None else None
            if is_list(values):
                first = flattened(array, f"{name}[0]", dims, names, schema.grid)
                self.values[name] = [first] + [
                    flattened(v, f"{name}[{i}]", dims, names, first.grid) if is_xarray(v) else v
                    for i, v in enumerate(values[1:], start=1)
                ]
            elif name not in self.views and listed and dims[1] not in array.dims:
                self.values[name] = array.to_numpy()  # One value for each run.
            else:
                if name not in self.views and dims[0] is not None:
                    array = array.expand_dims(
                        {d: n for d, n in sizes.items() if d not in array.dims}
                    )
                self.values[name] = flattened(array, name, dims, names, schema.grid)
        return dims

    def _first_with_runs(self, trials: Trials, trajectories: bool, advice: str) -> str | None:
        """The view whose runs the other arguments follow."""
        for name in self.views:
            values, width = self.values[name], self.schemas.get(name, _UNKNOWN).width
            if is_frame(values):
                continue
            if trials is None and not trajectories:
                if holds_runs(values, width=2) or len(shape_of(values)) > 3:
                    raise several_error(name, values, advice)
            elif holds_runs(values, width):
                if trials is None and width is None:
                    refuse_state_vectors(values, name)
                if not is_list(values) and values.shape[0] == 0:
                    raise ValueError(f"{name} has no trajectories or trials; give one or more")
                return name
        if trials is not None:
            raise ValueError(
                f"trials is {trials!r}, but {self.views[0]} is one table; give (trials, time, "
                "columns) or a list of trials, or leave trials out and label the rows with groups"
            )
        return None

    def read(self, place: Any) -> dict[str, list[Any]]:
        """A table for each run of each argument but the labels. Also sets the `schemas`."""
        names = [name for name in self.values if name not in ("groups", "within")]
        if self.first is None:
            return {name: self._tables(name, [self.values[name]], False, place) for name in names}
        first = self._tables(self.first, runs_of(self.values[self.first]), True, place)
        return {n: first if n == self.first else self._beside(n, first, place) for n in names}

    def _beside(self, name: str, first: list[Any], place: Any) -> list[Any]:
        values = self.values[name]
        if (parts := run_by_run(values, first)) is not None:
            return self._tables(name, parts, True, place)
        if holds_runs(values, width=2):
            count = len(values) if is_list(values) else values.shape[0]
            raise ValueError(
                f"{self.first} has {len(first)} trajectories or trials but {name} has {count}; "
                "give the same ones in each"
            )
        (whole,) = self._tables(name, [values], False, None)
        return shared_out(whole, first, name, repeat=name not in self.views)

    def _tables(self, name: str, parts: list[Data], listed: bool, place: Any) -> list[Any]:
        schema = self.schemas.get(name)
        if all(map(core.is_plain, parts)) and (schema is None or schema.levels is None):
            self.schemas[name] = schema = schema or Schema(parts[0].shape[1])
            tables = parts
            if {table.shape[1] for table in tables} != {schema.width}:
                for run, table in enumerate(tables):
                    check_width(f"{name}[{run}]" if listed else name, table.shape[1], schema.width)
        else:
            tables = self._converted(name, parts, listed, place)
        width = tables[0].shape[1]
        if name == "weights" and width != 1:
            raise ValueError(f"weights has {width} columns; give a 1-D array")
        if width == 0:
            raise ValueError(f"{name} has no columns; give at least one variable")
        return tables

    def _converted(self, name: str, parts: list[Data], listed: bool, place: Any) -> list[Any]:
        labels = [f"{name}[{run}]" for run in range(len(parts))] if listed else [name]
        fitted = name in self.schemas
        schema = self.schemas.get(name, _UNKNOWN)
        if name == "confounds" and not fitted and any(map(categories.may_hold_text, parts)):
            schema = _with_levels(parts, labels, place)
        tables = []
        for part, label in zip(parts, labels, strict=True):
            remote = place is not None and place.holds(part)
            table = place.wrap(part, label, schema) if remote else schema.table(part, label)
            if not fitted and (schema.width is None or schema.names is None):
                names = names_of(getattr(table, "sample", table))
                names = schema.names if schema.levels is not None else names
                grid = schema.grid or getattr(part, "grid", None) if type(part) is Flat else None
                schema = Schema(table.shape[1], names, grid or schema.grid, schema.levels)
            tables.append(table)
        self.schemas[name] = schema
        return tables


def _with_levels(parts: list[Data], labels: list[str], place: Any) -> Schema:
    found: list[categories.Found] = []
    for part, label in zip(parts, labels, strict=True):
        lazy = place is not None and place.holds(part)
        found += place.survey_as_given(part, label) if lazy else [categories.survey(part, label)]
    levels = categories.levels_in(found, "confounds")
    return Schema() if levels is None else Schema(names=found[0].names, levels=levels)


def place_of(given: Arguments) -> Any:
    """The `Place` where the rows are to be summed, or None if they are all in memory."""
    values = [v for name, v in given.values.items() if name not in ("groups", "within")]
    if given.listed:
        values = [part for whole in values for part in (whole if is_list(whole) else [whole])]
    if not is_remote(*values):
        return None
    values = [part.values if isinstance(part, Flat) else part for part in values]
    if any(map(is_dask, values)):
        from .sources.cluster import Cluster

        return Cluster()
    from .sources.device import Device

    return Device(values)


def surveyed(
    tables: Sequence[Any], function: Callable[[Table], T], place: Any, head: bool = False
) -> list[list[T]]:
    """For each table, what a function gives for each of its blocks; with `head`, for the first."""
    if place is None:
        return [[function(table)] for table in tables]
    found: list[list[T]] = place.surveyed(tables, function, head)
    return found
