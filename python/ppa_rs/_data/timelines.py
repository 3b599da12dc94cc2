"""What an index tells of time: each row's date, and where a panel's next series begins."""

import re
from typing import Any, NamedTuple

import numpy as np

from .._base.extras import packages_of, require
from .labels import Indices, without_index

_ISO_DATE = re.compile(r"\d{4}-[01]\d(-[0-3]\d([ T]\d.*)?)?")
_QUARTER = re.compile(r"\d{4}-?Q[1-4]")
_NO_ROWS = np.zeros(0, np.intp)


class Timeline(NamedTuple):
    length: int
    stamps: Any
    """The dates, rising, as an index that has `asi8`; or None."""
    codes: Indices | slice = slice(None)
    """Which of them each row has."""
    starts: Indices = _NO_ROWS
    """The rows at which another series begins."""


def may_tell_time(index: Any) -> bool:
    """Going by its type alone."""
    return index is not None and index.dtype.kind not in "biuf"


def timeline_of(index: Any, label: str) -> Timeline | None:
    """None if the index tells nothing. Dates that do not rise within a series are refused."""
    if not may_tell_time(index):
        return None
    if hasattr(index, "levels"):
        return _of_panel(index, label)
    if (stamps := as_stamps(index)) is None:
        return None
    if not (stamps.is_monotonic_increasing and stamps.is_unique):
        row = int(np.append(stamps[1:] > stamps[:-1], False).argmin()) + 1
        raise _order_error(index, min(row, len(index) - 1), label)
    return Timeline(len(index), stamps)


def check_one_series(timeline: Timeline | None, label: str, remedy: str) -> None:
    if timeline is not None and len(timeline.starts):
        raise ValueError(f"the index of {label} names several series; {remedy}")


def as_stamps(index: Any) -> Any:
    """Dates, periods or durations, in any of the forms that an index holds them in; or None."""
    if hasattr(index, "asi8") and index.dtype.kind not in "biuf":
        return index
    if not len(index) or not may_tell_time(index):
        return None
    if "cftime" in packages_of(first := index[0]):
        return require("xarray", "xarray", "a model's calendar").CFTimeIndex(index)
    import pandas as pd  # type: ignore[import-untyped]

    if index.dtype.kind in "mM":  # Arrow's types.
        return pd.DatetimeIndex(index) if index.dtype.kind == "M" else pd.TimedeltaIndex(index)
    if index.inferred_type in ("categorical", "period", "timedelta"):
        typed = pd.Index(index.tolist())
        return None if typed.dtype == index.dtype else as_stamps(typed)
    if index.inferred_type in ("datetime", "date"):
        return pd.to_datetime(index, utc=getattr(first, "tzinfo", None) is not None)
    if all(isinstance(label, str) and _QUARTER.fullmatch(label) for label in index):
        return pd.PeriodIndex(index.astype(object), freq="Q")
    if not (isinstance(first, str) and _ISO_DATE.fullmatch(first)):
        return None
    stamps = pd.to_datetime(index, errors="coerce", utc=True)
    return None if stamps.hasnans else stamps


def _of_panel(index: Any, label: str) -> Timeline | None:
    """One level is time: the last of dates, or else of numbers. The others name each series."""
    index = index.remove_unused_levels()
    dates = list(map(as_stamps, index.levels))
    numeric = [level.dtype.kind in "iuf" for level in index.levels]
    time = max(range(index.nlevels), key=lambda i: (dates[i] is not None, numeric[i], i))
    # A level that only numbers the rows names nothing.
    naming = [i for i, level in enumerate(index.levels) if i != time and len(level) < len(index)]
    codes = np.array([index.codes[i] for i in naming], np.intp).reshape(len(naming), len(index))
    starts = np.flatnonzero((codes[:, 1:] != codes[:, :-1]).any(axis=0)) + 1
    if len(starts):
        is_clear = dates[time] is not None or not all(numeric[i] for i in naming)
        _check_series(index, codes[:, np.r_[0, starts]], [*naming, time], is_clear, label)
    if (stamps := dates[time]) is None:
        return Timeline(len(index), None, starts=starts)
    order, own = stamps.argsort(), index.codes[time]
    ranks = np.where(own < 0, -1, np.argsort(order)[own])
    rises = np.diff(ranks) > 0
    rises[starts - 1] = True
    if not (rises := rises & (np.minimum(own[1:], own[:-1]) >= 0)).all():
        raise _order_error(index, int(rises.argmin()) + 1, label)
    return Timeline(len(index), stamps[order], ranks, starts)


def _check_series(index: Any, names: Indices, levels: list[int], clear: bool, label: str) -> None:
    """`names` has a column for each stretch of rows. The last of the `levels` is time."""
    *naming, _ = called = [i if index.names[i] is None else index.names[i] for i in levels]
    otherwise = f"If the rows are one series in order, pass {without_index(label)} to count them"
    if not clear:
        raise ValueError(
            f"the index of {label} has levels of numbers alone, so it is not clear whether lags "
            f"may cross them. If one names separate series, make it text in each argument, as "
            f"{label}.rename(str, level={naming[0]!r}) does in pandas; unstack an xarray. "
            f"{otherwise}"
        )
    if np.unique(names, axis=1).shape != names.shape:
        raise ValueError(
            f"the index of {label} names several series by level {naming[0]!r}, and their rows are "
            f"mixed, so lags would cross them. Sort each argument as {label}.sort_index(level="
            f"{called}) does. {otherwise}"
        )


def _order_error(index: Any, row: int, label: str) -> ValueError:
    return ValueError(
        f"the dates of {label} must rise for lags to count time, but {index[row]} comes after "
        f"{index[row - 1]}. Sort the rows and give each date once; name separate series in another "
        f"level of the index; or pass {without_index(label)} to count rows"
    )
