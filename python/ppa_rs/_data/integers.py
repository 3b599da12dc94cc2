"""Integers too large for float64 to tell apart, such as nanosecond stamps, read from an origin."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import core
from .arrays import Columns, Floats, Table, as_columns

_SAMPLED_ROWS = 15
_FAR_BELOW = 1e-6
_LOW_BITS = 2**11 - 1
"""Without these, any 64-bit integer is a float64."""


def holds_long_integers(table: Table) -> bool:
    if isinstance(table, Columns):
        return bool(table.integers) or any(panel.dtype == np.int64 for panel in table.panels)
    return bool(table.dtype == np.int64)


def origin_of(table: Table) -> Floats | None:
    """A typical value of each column of large integers, and 0 for the rest; None if it has none."""
    if not holds_long_integers(table) or not len(table):
        return None
    table, origin = as_columns(table), np.zeros(table.shape[1])
    for columns, panel in table.placed():
        if panel.dtype == np.int64:
            origin[columns] = typical(panel)
        elif columns.start in table.integers:
            present = (column[~np.isnan(column)] for column in panel.T)
            origin[columns] = [typical(values[:, None])[0] for values in present]
    return origin if origin.any() else None


def typical(values: NDArray[Any]) -> Floats:
    """The median of a few rows, which are along the last axis but one, where it is large; or 0."""
    rows = values.shape[-2]
    if not rows:
        return np.zeros(values.shape[:-2] + values.shape[-1:])
    sample = np.sort(values[..., :: -(-rows // _SAMPLED_ROWS), :], axis=-2)
    median = sample[..., sample.shape[-2] // 2, :].astype(np.float64)
    return np.where(np.abs(median) >= core.LARGE_INTEGER, median, 0.0)


def differences(values: NDArray[Any], origin: Floats) -> Floats:
    """``values - origin``, rounded only once it is small, and with no overflow."""
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return np.asarray(values - origin)
    low = values & values.dtype.type(_LOW_BITS)
    return np.asarray((values - low) - origin + low)


def check_near(table: Table, origin: Floats, label: str) -> None:
    """A stream that forgets its first rows must not lose the later ones to their origin."""
    sizes = np.abs(np.asarray(table, np.float64))
    if len(sizes) and (lost := (sizes < _FAR_BELOW * np.abs(origin)).all(axis=0)).any():
        raise ValueError(
            f"column {lost.argmax()} of {label} began with integers near {origin[lost][0]:.3g}, "
            "from which it is measured, and these values would round away; if either is a mark "
            "for a missing value, leave its rows out, in a new stream if they were the first"
        )


def less_origin(table: Table, origin: Floats) -> Columns:
    table = as_columns(table)
    panels = []
    for columns, panel in table.placed():
        own = origin[columns]
        shifted = differences(panel, own) if own.any() else panel
        for j in np.flatnonzero(own).tolist():
            if (exact := table.integers.get(columns.start + j)) is not None:
                shifted[:, j] = np.where(np.isnan(panel[:, j]), np.nan, differences(exact, own[j]))
        panels.append(shifted)
    return table.holding(panels)
