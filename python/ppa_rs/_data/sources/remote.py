"""What every place provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..._base import core
from ..arrays import EPSILON, Data, Floats, Moments, Table
from ..labels import Indices
from ..rows import LinearMap, Rows
from ..schema import Schema

T = TypeVar("T")
Preconditioner: TypeAlias = tuple[bool, Floats | None, tuple[Floats, Floats] | None]
"""Whether to swap the sides, a scale, and a whitening's centre and lower factor, as in the core."""
AS_THEY_ARE: Preconditioner = (False, None, None)
Tables: TypeAlias = dict[str, list[Any]]
"""For each argument, a table for each run."""


class RemoteTable:
    """One run of one argument. `sample` is a table of no rows with its columns and types."""

    def __init__(self, label: str, sample: Table, length: int | None, index: Any) -> None:
        self.label, self.sample, self.length, self.index = label, sample, length, index

    @property
    def shape(self) -> tuple[int | None, int]:
        """The length is None while it would take a computation to find it."""
        return self.length, self.sample.shape[1]

    def __len__(self) -> int:
        return self.length or 0


class Place(ABC):
    """A cluster or a device, as the reader needs it. Tables in memory may stand among its own."""

    @abstractmethod
    def holds(self, values: Data) -> bool: ...

    @abstractmethod
    def wrap(self, values: Data, label: str, schema: Schema) -> RemoteTable:
        """What `schema.table` gives for values in memory."""

    @abstractmethod
    def surveyed(
        self, tables: Sequence[Any], function: Callable[[Table], T], head: bool
    ) -> list[list[T]]: ...

    @abstractmethod
    def gathered(self, tables: Tables) -> Tables:
        """The same in memory."""

    @abstractmethod
    def adjusted(self, schema: Schema, table: Any, label: str) -> Any: ...

    @abstractmethod
    def spread(self, table: Any, places: Indices, length: int, filler: float) -> Any: ...

    @abstractmethod
    def source(self, rows: Rows) -> RemoteRows: ...

    @abstractmethod
    def stacked(self, results: list[Any]) -> Any:
        """The results for runs of one length, along a new first axis."""

    def join(self, tables: Tables) -> None:  # noqa: B027
        """Told of all the tables that are to be read together."""

    def measure(self, rows: Rows) -> None:  # noqa: B027
        """Find every table's length, and its index if that holds dates that lags are to follow."""

    def check_order(self, rows: Rows, name: str) -> None:  # noqa: B027
        """Refuse labels, which are read on their own, if the rows have no lasting order."""


class Blocks:
    """Sets of pooled rows: those from each edge to the next belong to that entry of `owners`."""

    def __init__(self, edges: Sequence[int] | Indices, owners: Indices | None = None) -> None:
        self.edges = np.asarray(edges, np.intp)
        self.owners = np.arange(len(edges) - 1) if owners is None else np.asarray(owners)

    @classmethod
    def of_labels(cls, labels: Indices) -> Blocks:
        """From a number for each pooled row. Rows whose number is negative are in no block."""
        starts = np.flatnonzero(np.diff(labels, prepend=labels[:1] - 1))
        return cls(np.append(starts, len(labels)), labels[starts])

    def within(self, top: int, end: int) -> Iterator[tuple[int, int, int]]:
        """The block, first row and end of each share of these rows, counting from `top`."""
        first = max(int(np.searchsorted(self.edges, top, side="right")) - 1, 0)
        last = min(int(np.searchsorted(self.edges, end)), len(self.owners))
        edges = (np.clip(self.edges[first : last + 1], top, end) - top).tolist()
        shares = zip(self.owners[first:last].tolist(), edges, edges[1:], strict=False)
        return (share for share in shares if share[0] >= 0 and share[1] < share[2])


class RemoteRows(ABC):
    """Sums `Rows` where they lie. The core's `Source` calls `moments` and `magnitudes`."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.width = sum(rows.widths[i] * len(delays) for i, delays in rows.parts)
        self.precision = np.full(self.width, EPSILON)
        """Each column's machine epsilon, by type and by value, once moments have been taken."""

    def moments(self, preconditioner: Preconditioner = AS_THEY_ARE) -> Moments:
        """Of all the transformed rows. A NaN need only make them not finite."""
        return self._sum(None, preconditioner).get(0) or self._no_moments()

    def block_moments(
        self, blocks: Blocks, preconditioner: Preconditioner = AS_THEY_ARE
    ) -> list[Moments]:
        """Those of each block, in one pass."""
        found = self._sum(blocks, preconditioner)
        count = int(blocks.owners.max(initial=-1)) + 1
        return [found.get(block) or self._no_moments() for block in range(count)]

    def _no_moments(self) -> Moments:
        return core.merge_moments([], self.width)

    @abstractmethod
    def _sum(self, blocks: Blocks | None, preconditioner: Preconditioner) -> dict[int, Moments]:
        """The moments of each block that has rows; None is one block of all. Sets `precision`."""

    @abstractmethod
    def magnitudes(self) -> Floats:
        """Each column's largest absolute value. Refuses a NaN or an infinity, by its place."""

    @abstractmethod
    def images(self, linear: LinearMap, columns: Sequence[str] | None = None) -> list[Any]:
        """The map of each run's rows, as their kind of array; NaN for those that are not pooled.

        With `columns`, Dask frames give frames.
        """
