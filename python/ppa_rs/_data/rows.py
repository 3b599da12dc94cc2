"""The rows of a call, once they have been read. `reader` makes them, and the core takes them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import core
from .._base.options import Trials, WeightKind
from .arrays import Data, Floats, Names, Table
from .dates import sources_of
from .labels import Indices, as_labels, label_array
from .runs import mismatch_error, run_by_run, shared_out
from .schema import Schema
from .weights import as_weights


class Part(NamedTuple):
    """A view, or the confounds: an argument's copies side by side, each that many rows earlier."""

    argument: int
    delays: Sequence[int] = (0,)


class Rows(NamedTuple):
    """Runs of rows (one table, trajectories or trials), which are pooled.

    A pooled row is a row of a run that has all its delayed copies within one unbroken stretch.
    They are numbered run by run, and include rows that are incomplete or have no weight.
    """

    tables: list[list[Any]]
    """For each argument, a table for each run. With a `place`, some are `RemoteTable`s."""
    arguments: Sequence[str]
    schemas: Sequence[Schema]
    views: Sequence[Part]
    confounds: Part | None = None
    listed: bool = False
    """Whether runs were given as a list or along a leading axis, even if there is but one."""
    drop_missing: bool = False
    weights: Floats | None = None
    """Of each pooled row in memory."""
    weight_kind: WeightKind = None
    weight_tables: list[Any] | None = None
    """For each run, as given: they are yet to be multiplied by ``2**weight_exponent``."""
    weight_exponent: int = 0
    groups: Data | None = None
    within: Data | None = None
    """These two are as given; `labels` reads them."""
    trials: Trials = None
    dims: tuple[Hashable | None, Hashable | None] = (None, None)
    """Of the trials and of the samples, in any xarray arguments."""
    breaks: list[list[int]] | None = None
    """For each run, the rows that follow a gap in its dates which no lag crosses."""
    places: list[Indices | None] | None = None
    """For each run whose other gaps were filled with NaN, where the given rows now are."""
    absent_dates: int = 0
    irregular_dates: bool = False
    first_row: int = 0
    """Where a block's rows begin in the whole, for messages."""
    place: Any = None
    """The `Place` where rows lie, unless all are in memory."""

    @classmethod
    def of_table(cls, table: Table, label: str, drop_missing: bool) -> Rows:
        return cls([[table]], [label], (), [Part(0)], drop_missing=drop_missing)

    @property
    def parts(self) -> list[Part]:
        return [*self.views] if self.confounds is None else [*self.views, self.confounds]

    @property
    def widths(self) -> list[int]:
        """Of each argument."""
        return [runs[0].shape[1] for runs in self.tables]

    @property
    def view_widths(self) -> list[int]:
        return [self.tables[i][0].shape[1] * len(delays) for i, delays in self.views]

    @property
    def names(self) -> list[Names]:
        """Of the columns of each view, and then of any confounds. A copy is named by its time."""
        found = []
        for argument, delays in self.parts:
            names = self.schemas[argument].column_names
            if names and (len(delays) > 1 or (delays[0] and self.lag is None)):
                times = [f"[t{-delay:+}]" if delay else "[t]" for delay in delays]
                names = tuple(name + time for time in times for name in names)
            found.append(names)
        return found

    @property
    def lag(self) -> int | None:
        """From the last row of one view to the first of the other, if both are one series."""
        if len(self.views) != 2 or self.views[0].argument != self.views[1].argument:
            return None
        return min(self.views[0].delays) - max(self.views[1].delays)

    @property
    def reach(self) -> tuple[int, int]:
        """How many rows before it, and how many after it, a pooled row needs."""
        before = after = 0
        for _, delays in self.parts:
            for delay in delays:
                if delay > before:
                    before = delay
                elif -delay > after:
                    after = -delay
        return before, after

    def stretches(self, run: int) -> Iterator[tuple[int, int]]:
        """The first and the end of the pooled rows in each unbroken stretch of a run, if any."""
        before, after = self.reach
        edges = [0, *(self.breaks[run] if self.breaks else ()), len(self.tables[0][run])]
        spans = ((top + before, end - after) for top, end in itertools.pairwise(edges))
        return ((top, end) for top, end in spans if top < end)

    def _all_stretches(self) -> list[tuple[int, int, int]]:
        if self.place is not None:
            self.place.measure(self)
        if self.breaks:
            return [(r, *span) for r in range(len(self.tables[0])) for span in self.stretches(r)]
        (top, after), lengths = self.reach, enumerate(map(len, self.tables[0]))
        return [(run, top, length - after) for run, length in lengths if top < length - after]

    @property
    def lengths(self) -> list[int]:
        """The pooled rows of each unbroken stretch that has any: a series breaks between them."""
        return [end - top for _, top, end in self._all_stretches()]

    @property
    def length(self) -> int:
        return sum(self.lengths)

    def count_absent(self) -> int:
        """The pooled rows that the core drops only because they read a row that fills a gap."""
        count, delays = 0, {delay for part in self.parts for delay in part.delays}
        for run, places in enumerate(self.places or ()):
            if places is not None:
                absent = np.ones(len(self.tables[0][run]), bool)
                absent[places] = False
                touched = functools.reduce(np.logical_or, (np.roll(absent, d) for d in delays))
                count += sum(int(touched[top:end].sum()) for top, end in self.stretches(run))
        return count

    def pooled(self, values: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """From an entry for each row of each run, one for each pooled row."""
        parts = [values[run][top:end] for run, top, end in self._all_stretches()]
        return parts[0] if len(parts) == 1 else np.concatenate(parts or [values[0][:0]])

    def unpooled(self, values: Floats) -> list[Floats]:
        """From a result for each pooled row, one for each given row of each run, or else NaN."""
        lengths = list(map(len, self.tables[0]))
        if sum(lengths) == len(values) and self.places is None:
            return np.split(values, np.cumsum(lengths)[:-1]) if len(lengths) > 1 else [values]
        runs, done = [np.full((length, values.shape[1]), np.nan) for length in lengths], 0
        for run, top, end in self._all_stretches():
            runs[run][top:end] = values[done : (done := done + end - top)]
        pairs = zip(runs, self.places or [None] * len(runs), strict=True)
        return [run if places is None else run[places] for run, places in pairs]

    def weighted(self) -> Rows:
        """With `weights`, once its tables are all in memory."""
        if self.weight_tables is None or self.place is not None:
            return self
        weights = self.pooled(list(map(as_weights, self.weight_tables)))
        scaled = np.ldexp(weights, self.weight_exponent) if self.weight_exponent else weights
        return self._replace(weights=scaled)

    def usable(self) -> Indices:
        """The pooled rows in memory that are complete and have weight."""
        return core.complete_rows(self)

    def labels(
        self, name: str, usable: Indices | None = None, given: Data = None
    ) -> Indices | None:
        """The "groups" or "within" of these pooled rows, or of all, numbered as they first appear.

        Unless groups are given, each trial is one. Labels of any other name must be `given`.
        """
        given = {"groups": self.groups, "within": self.within}.get(name, given)
        if given is None and (name != "groups" or self.trials is None):
            return None
        if self.place is not None and given is not None:
            self.place.check_order(self, name)
        if given is None:
            runs, top, end = np.reshape(self._all_stretches(), (-1, 3)).T
            pooled = np.repeat(runs, end - top)
        else:
            pooled = self.pooled(self._labels_by_run(given, name))
        usable = np.arange(len(pooled)) if usable is None else usable
        return as_labels(pooled, name, len(pooled), usable)

    def _labels_by_run(self, given: Data, name: str) -> list[NDArray[Any]]:
        if self.place is not None:
            self.place.measure(self)
        places = self.places or [None] * len(self.tables[0])
        rows = [t if at is None else at for t, at in zip(self.tables[0], places, strict=True)]
        parts = run_by_run(given, rows) if self.listed else [given]
        if parts is None:
            whole = label_array(given, name)
            parts = shared_out(whole, rows, name, repeat=True) if whole.ndim else [whole]
        found = []
        for part, own, at in zip(parts, rows, places, strict=False):
            labels = label_array(part, name)
            if labels.shape not in ((len(own),), (len(own), 1)):
                if self.listed:
                    raise mismatch_error(name)
                raise ValueError(
                    f"{name} has shape {labels.shape}; give one label for each of {len(own)} rows"
                )
            labels = labels.reshape(-1)
            found.append(labels if at is None else labels[sources_of(at, at[-1] + 1)])
        return found

    def source(self) -> Any:
        """The `RemoteRows` that sum these rows where they lie."""
        return self.place.source(self)

    def taking(self, rows: Indices) -> Rows:
        """A copy of these rows of a single run in memory that has no delays, without weights."""
        tables = [[table[rows]] for (table,) in self.tables]
        return self._replace(tables=tables, weights=None, weight_tables=None)

    def choosing(self, arguments: Sequence[str]) -> Rows:
        """The rows of some arguments alone, each of them a view with its own delays."""
        chosen = [self.arguments.index(argument) for argument in arguments]
        delays: Mapping[int, Sequence[int]] = dict(self.parts)
        return self._replace(
            tables=[self.tables[i] for i in chosen],
            arguments=arguments,
            schemas=[self.schemas[i] for i in chosen],
            views=[Part(place, delays[i]) for place, i in enumerate(chosen)],
            confounds=None,
        )


Images = Callable[[Floats], list[Floats]]
"""Applies a matrix to the centred rows, and gives the result for each run as a NumPy array."""


class LinearMap(NamedTuple):
    """``(row - centre) @ matrix.T``, times any ``then.T``, plus any `offset` (NaN is allowed)."""

    centre: Floats
    matrix: Floats
    offset: Floats | None = None
    then: Floats | None = None
    guard: Callable[[Images, Rows], None] | None = None
    """Refuses rows that the map is not fit for."""

    def apply(self, rows: Rows) -> Floats:
        """To each pooled row in memory. One that is dropped gives NaN."""
        centre, matrix, offset = self.centre, self.matrix, self.offset
        if self.guard is not None:
            self.guard(lambda other: rows.unpooled(LinearMap(centre, other).apply(rows)), rows)
        if self.then is not None:
            inner = LinearMap(centre, matrix).apply(rows)
            middle = Rows.of_table(inner, "x", drop_missing=True)
            return LinearMap(np.zeros(len(matrix)), self.then, offset).apply(middle)
        if offset is None or not (unknown := np.isnan(offset)).any():
            return core.affine_of_rows(rows, centre, matrix, offset)
        result = core.affine_of_rows(rows, centre, matrix, np.where(unknown, 0, offset))
        result[:, unknown] = np.nan
        return result
