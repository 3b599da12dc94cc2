"""The rows that an inference is about, and the labels that go with them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._input import Data, Floats, Table, as_table, as_vector, check_indexes
from .._options import Missing, drops_missing

Indices = NDArray[np.intp]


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
        tables = [as_table(x, "x"), as_table(y, "y")]
        if confounds is not None:
            tables.append(as_table(confounds, "confounds"))
        named = dict(zip(("x", "y", "confounds"), tables, strict=False))
        check_indexes(**named, weights=weights, **labels)
        return cls(
            tables,
            drops_missing(missing),
            None if weights is None else as_vector(weights, "weights"),
        )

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


def label_array(values: Data, name: str) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; give a flat list of labels") from error


def as_labels(values: Data, name: str, rows: int, usable: Indices) -> Indices:
    """The labels of the usable rows, as numbers from 0 in order of first appearance."""
    labels = label_array(values, name)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"{name} has shape {labels.shape}; give one label for each of {rows} rows")
    labels = labels.reshape(-1)[usable]
    if labels.dtype.kind == "O":
        if not all(isinstance(label, Hashable) for label in labels):
            raise TypeError(f"{name} holds lists or the like; give numbers or text as labels")
        absent = np.fromiter(map(_is_absent, labels), bool, len(labels))
    else:
        absent = labels != labels
    if np.ma.isMaskedArray(values):
        absent |= np.ma.getmaskarray(values).reshape(-1)[usable]
    if absent.any():
        raise ValueError(f"{name} has no label at row {usable[absent][0]}; give every row a label")
    if labels.dtype.kind == "O":  # Objects of mixed types cannot be sorted.
        seen: dict[Any, int] = {}
        return np.array([seen.setdefault(label, len(seen)) for label in labels], dtype=np.intp)
    _, firsts, numbers = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]


def _is_absent(label: object) -> bool:
    return label is None or type(label).__name__ == "NAType" or bool(label != label)
