"""Rows in memory, as the core takes them."""

from __future__ import annotations

from typing import NamedTuple

from .._base.options import Missing, drops_missing
from .arrays import Data, Floats, Names, Table, as_vector, names_of
from .labels import Indices
from .tables import as_tables


class Rows(NamedTuple):
    """A table for each view, and any confounds. With a lag, the tables are trajectories."""

    tables: list[Table]
    confounds: Table | None
    lag: int | None
    weights: Floats | None
    drop_missing: bool

    @classmethod
    def of(
        cls,
        x: Data,
        y: Data,
        confounds: Data | None,
        missing: Missing,
        weights: Data | None = None,
        **labels: Data,
    ) -> Rows:
        """`labels`, such as groups, are only checked to be indexed as the rows are."""
        given = {"x": x, "y": y} | ({} if confounds is None else {"confounds": confounds})
        x, y, *rest = as_tables(given, weights=weights, **labels)
        counts = None if weights is None else as_vector(weights, "weights")
        return cls([x, y], rest[0] if rest else None, None, counts, drops_missing(missing))

    def taking(self, rows: Indices) -> Rows:
        """A copy of these rows of the views and the confounds, without weights."""
        confounds = None if self.confounds is None else self.confounds[rows]
        tables = [table[rows] for table in self.tables]
        return self._replace(tables=tables, confounds=confounds, weights=None)

    @property
    def names(self) -> list[Names]:
        """The column names of each table, and then of any confounds."""
        return [names_of(table) for table in (*self.tables, self.confounds) if table is not None]

    @property
    def length(self) -> int:
        if self.lag is None:
            return len(self.tables[0])
        return sum(max(len(trajectory) - self.lag, 0) for trajectory in self.tables)

    @property
    def columns(self) -> int:
        """Of x and y together."""
        return int(self.tables[0].shape[1] + self.tables[0 if self.lag else 1].shape[1])
