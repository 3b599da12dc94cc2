"""The rows that an inference is about, and the labels that go with them."""

from __future__ import annotations

from typing import NamedTuple

from .._base.options import Missing, drops_missing
from .._data.arrays import Data, Floats, Table, as_vector
from .._data.labels import Indices
from .._data.tables import as_tables


class Study(NamedTuple):
    """x, y and any confounds; or, with a lag, trajectories."""

    tables: list[Table]
    drop_missing: bool
    weights: Floats | None = None
    lag: int | None = None

    @classmethod
    def of(
        cls,
        x: Data,
        y: Data,
        confounds: Data | None,
        missing: Missing,
        weights: Data | None = None,
        **labels: Data,
    ) -> Study:
        """`labels`, such as groups, are only checked to be indexed as the rows are."""
        given = {"x": x, "y": y} | ({} if confounds is None else {"confounds": confounds})
        tables = as_tables(given, weights=weights, **labels)
        counts = None if weights is None else as_vector(weights, "weights")
        return cls(tables, drops_missing(missing), counts)

    def taking(self, rows: Indices) -> Study:
        """A copy of these rows of x, y and the confounds, without weights."""
        return self._replace(tables=[table[rows] for table in self.tables], weights=None)

    @property
    def rows(self) -> int:
        if self.lag is None:
            return len(self.tables[0])
        return sum(max(len(trajectory) - self.lag, 0) for trajectory in self.tables)

    @property
    def columns(self) -> int:
        """Of x and y together."""
        return int(self.tables[0].shape[1] + self.tables[0 if self.lag else 1].shape[1])
