"""Date indexes under lags: which regular grid they lie on, and where they skip its stamps."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.extras import packages_of, require
from .arrays import Columns, Table, as_columns, is_sparse
from .labels import Indices

LONGEST_HOLIDAY = 4
"""In working days."""
_FEWEST_STAMPS, _RECENT_STAMPS = 8, 64
"""How many stamps a stream needs to recognise a grid, and how many it keeps."""
_DAYS_IN_MONTHLY_GRID = 6
"""How far the day may vary: months' ends, their middles and their first working days all do."""


def is_dated(index: Any) -> bool:
    """Whether this is an index of dates, periods or durations; xarray's of model calendars too."""
    if index is None or index.nlevels > 1 or index.dtype.kind in "biuf":
        return False
    kinds = ("datetime64", "datetime", "date", "period", "timedelta64")
    return index.inferred_type in kinds or type(index).__name__ == "CFTimeIndex"


def steps_between(indexes: Sequence[Any], labels: Sequence[str]) -> list[Indices] | None:
    """For each run, the steps of their common grid from each row to the next.

    None if no stamp is absent, or if there is no grid, so that lags count rows.
    """
    indexes = list(map(_as_stamps, indexes, labels))
    if len(steps := set(map(_even_step, indexes))) == 1 and None not in steps:
        return None
    for clocks in zip(*map(_clocks, indexes), strict=False):
        if any(clock is None for clock in clocks):
            continue
        gaps = [np.diff(clock) for clock in clocks]
        lengths, counts = np.unique(np.concatenate(gaps), return_counts=True)
        if not len(lengths) or lengths[0] <= 0:
            continue
        if counts[0] == counts.max() and not np.any(lengths % lengths[0]):
            return [gap // lengths[0] for gap in gaps] if len(lengths) > 1 else None
    return None


def check_next_dates(recent: Any, index: Any, label: str) -> Any:
    """The stamps for a lagged stream to remember, once those of its next rows show no gap.

    It cannot wait to see the whole grid, as it would have to in order to skip gaps by itself.
    """
    if not is_dated(index):
        return None
    both = index if recent is None else recent.append(index)
    if steps_between([both], [label]) is not None and len(both) > _FEWEST_STAMPS:
        raise ValueError(
            f"the dates of {label} have a gap between {both[0]} and {both[-1]}, across which rows "
            "would be paired. Call end_trajectory() at each gap; or give each absent date a row of "
            f'NaN, in a stream with missing="drop"; or pass {label}.to_numpy() to count rows'
        )
    return both[-_RECENT_STAMPS:]


def _as_stamps(index: Any, label: str) -> Any:
    """An index of pandas or xarray that has `asi8`, once it is known to rise."""
    if len(index) and "cftime" in packages_of(index[0]):
        index = require("xarray", "xarray", "a model's calendar").CFTimeIndex(index)
    elif not hasattr(index, "asi8"):
        import pandas as pd  # type: ignore[import-untyped]

        index = pd.to_datetime(index, utc=getattr(index[0], "tzinfo", None) is not None)
    if not (index.is_monotonic_increasing and index.is_unique):
        row = min(int(np.append(index[1:] > index[:-1], False).argmin()) + 1, len(index) - 1)
        raise ValueError(
            f"the dates of {label} must rise for lags to count time, but {index[row]} comes after "
            f"{index[row - 1]}. Sort the rows and give each date once; give separate series as "
            f"separate trajectories; or pass {label}.to_numpy() to count rows"
        )
    return index


def _even_step(index: Any) -> Any:
    """Something that stands for the one step between all of the stamps, if there is but one."""
    if hasattr(index, "unit") and index.freq is not None:
        return index.freq
    gaps = np.diff(index.asi8)
    return (index.dtype, *gaps[:1]) if (gaps == gaps[:1]).all() else None


def _clocks(index: Any) -> Iterator[Any]:
    """The ways to count time, in the order in which they are tried; None where one is no use."""
    if not hasattr(index, "month") or hasattr(index, "asfreq"):  # Durations and periods.
        daily = getattr(index, "freqstr", None) == "D" and hasattr(index, "asfreq")
        yield _working_time(index.to_timestamp().to_numpy()) if daily else None
        yield index.asi8
        return
    if not hasattr(index, "tz"):  # A model's calendar.
        yield from (None, index.asi8, None, _months(index))
        return
    # Daily stamps are a day apart on the wall clock, and hourly ones an hour apart in UTC.
    wall = index.tz_localize(None).to_numpy()
    yield _working_time(wall)
    yield _in_nanoseconds(index.to_numpy(wall.dtype))
    yield _in_nanoseconds(wall)
    yield _months(index)


def _in_nanoseconds(stamps: Any) -> Any:
    """Since the first, so that runs in different units agree; in seconds if that would overflow."""
    elapsed = stamps - stamps[:1]
    coarse = len(elapsed) and elapsed[-1] > np.timedelta64(100_000, "D")
    return elapsed.astype("m8[s]" if coarse else "m8[ns]").astype(np.int64)


def _working_time(stamps: Any) -> Any:
    """Time that stops on weekends and holidays, if no weekend holds a stamp."""
    days = stamps.astype("M8[D]")
    if (
        len(days) < 2
        or np.diff(days).min() > np.timedelta64(1, "D")
        or not np.is_busday(days).all()
    ):
        return None
    working = np.busday_count(days[:-1], days[1:])
    working[(working > 1) & (working <= LONGEST_HOLIDAY + 1)] = 1
    elapsed = np.concatenate([[0], np.cumsum(working)]).astype("m8[D]")
    return _in_nanoseconds(days[0] + elapsed + (stamps - days))


def _months(index: Any) -> Any:
    if len(index) and np.ptp(np.asarray(index.day)) > _DAYS_IN_MONTHLY_GRID:
        return None
    return 12 * np.asarray(index.year, np.int64) + np.asarray(index.month)


class Gaps(NamedTuple):
    """How one run's rows lie once its absent stamps count as missing rows."""

    places: Indices | None
    """Where each row goes, if rows of NaN must fill gaps that some lag reaches across."""
    breaks: list[int]
    """The rows, counted after filling, that come after the other gaps."""


def gaps_of(steps: Indices, stride: int) -> Gaps:
    """`stride` is the most steps from one row that is read to the next."""
    broken = steps > stride
    filled = np.where(broken, 1, steps)
    if not (filled > 1).any():
        return Gaps(None, (np.flatnonzero(broken) + 1).tolist())
    places = np.concatenate([[0], np.cumsum(filled)])
    return Gaps(places, places[1:][broken].tolist())


def sources_of(places: Indices, length: int) -> Indices:
    """For each filled row, the given row that it is, or else the one before it."""
    return np.maximum(np.searchsorted(places, np.arange(length), side="right") - 1, 0)


def spread(table: Table, places: Indices, length: int, filler: float = np.nan) -> Columns:
    """A copy of `length` rows, with the table's at these places."""
    table, sources = as_columns(table), sources_of(places, length)
    absent = np.flatnonzero(places[sources] != np.arange(length))
    panels = [_marked(panel[sources], absent, filler) for panel in table.panels]
    index = None if table.index is None else table.index[sources]
    return Columns(tuple(panels), table.precisions, table.names, index)


def _marked(panel: Any, rows: Indices, filler: float) -> Any:
    if is_sparse(panel):  # One NaN is enough to drop a row.
        marks = np.full(len(rows), filler), (rows, np.zeros_like(rows))
        return panel + type(panel)(marks, panel.shape, panel.dtype)
    panel = panel.astype(np.promote_types(panel.dtype, np.float32), copy=False)
    panel[rows] = filler
    return panel
