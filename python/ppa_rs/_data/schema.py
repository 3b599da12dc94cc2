"""What a fit has learned about one argument's columns, by which later rows are read alike."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Data, Floats, Names, Table
from .categories import Levels, indicator_names, with_indicators
from .empty import blanked
from .grids import Grid
from .integers import less_origin
from .tables import as_table
from .trials import less_trial_means


class Schema(NamedTuple):
    width: int | None = None
    """Of the table that is read, in which each category has its indicators."""
    names: Names = None
    """Of the columns as given."""
    grid: Grid | None = None
    levels: Levels | None = None
    origin: Floats | None = None
    """Subtracted from columns of large integers."""
    empty: NDArray[np.bool_] | None = None
    """Columns that had no value, and are read as zeros."""
    trial_means: Floats | None = None
    filler: dict[str, Floats] | None = None
    """What fills the gaps of the adjusted numbers; "filled" is each column's share of them."""

    @property
    def column_names(self) -> Names:
        return self.names if self.levels is None else indicator_names(self.names, self.levels)

    @property
    def adjusts(self) -> bool:
        return self.origin is not None or self.empty is not None or self.trial_means is not None

    def table(self, values: Data, label: str) -> Table:
        """The numbers as given, in the right columns."""
        if self.levels is not None:
            return with_indicators(values, label, self.names, self.levels)
        return as_table(values, label, self.width, self.names)

    def adjusted(self, table: Table, label: str) -> Table:
        """The numbers as they are fitted."""
        if self.origin is not None:
            table = less_origin(table, self.origin)
        if self.empty is not None:
            table = blanked(table, self.empty)
        if self.trial_means is not None:
            table = less_trial_means(table, self.trial_means, label)
        return table

    def record(self) -> dict[str, Any]:
        """What is known, as plain values and arrays. ``Schema.of`` reads it."""
        return {name: value for name, value in self._asdict().items() if value is not None}

    @classmethod
    def of(cls, record: dict[str, Any]) -> Schema:
        names = record.get("names")
        return cls(**record)._replace(names=None if names is None else tuple(names))
