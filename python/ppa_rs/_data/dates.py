"""Date indexes under lags: which regular grid they lie on, and where they skip its stamps."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import Columns, Table, as_columns, is_sparse
from .labels import Indices
from .timelines import Timeline, check_one_series, timeline_of

LONGEST_HOLIDAY = 4
"""In working days."""
_FEWEST_STAMPS, _RECENT_STAMPS = 8, 64
"""How many stamps a stream needs to recognise a grid, and how many it keeps."""
_DAYS_IN_MONTHLY_GRID = 6
"""How far the day may vary: months' ends, their middles and their first working days all do."""
_LEAST_SHARE = 0.1
"""Of the steps that are the grid's own. Between events, the shortest may be commonest by chance."""
_DAY = 86_400 * 10**9


def steps_between(timelines: Sequence[Timeline]) -> list[Indices] | None:
    """For each run, the steps of their common grid from each row to the next; 0 to a new series.

    None if lags just count rows: each run is one series, with no absent stamp or with no grid.
    """
    steps = None if any(t.stamps is None for t in timelines) else _steps_on_grid(timelines)
    if steps is None and any(len(t.starts) for t in timelines):
        steps = [np.ones(max(t.length - 1, 0), np.intp) for t in timelines]
    for own, timeline in zip(steps or (), timelines, strict=False):
        own[timeline.starts - 1] = 0
    return steps


def _steps_on_grid(timelines: Sequence[Timeline]) -> list[Indices] | None:
    """The series of a panel share a calendar: a day on which any has a row is no holiday."""
    even = {None if len(t.starts) else _even_step(t.stamps) for t in timelines}
    if len(even) == 1 and None not in even:
        return None
    for way, clocks in enumerate(zip(*(_clocks(t.stamps) for t in timelines), strict=False)):
        if any(clock is None for clock in clocks):
            continue
        gaps = [np.diff(clock[t.codes]) for clock, t in zip(clocks, timelines, strict=True)]
        within = [np.delete(gap, t.starts - 1) for gap, t in zip(gaps, timelines, strict=True)]
        lengths, counts = np.unique(np.concatenate(within), return_counts=True)
        if not len(lengths) or lengths[0] <= 0 or (way == 0 and lengths[0] > _DAY):
            continue
        is_usual = counts[0] >= max(counts.max(), _LEAST_SHARE * counts.sum())
        if is_usual and not np.any(lengths % lengths[0]):
            return [gap // lengths[0] for gap in gaps] if len(lengths) > 1 else None
    return None


def check_next_dates(recent: Any, index: Any, label: str) -> Any:
    """The labels for a lagged stream to remember, once those of its next rows show no gap.

    It cannot wait to see the whole grid, as it would have to in order to skip gaps by itself.
    """
    if index is not None and not len(index):
        return recent
    if (timeline := timeline_of(both := index, label)) is not None and recent is not None:
        timeline = timeline_of(both := recent.append(index), label)
    if timeline is None:
        return None
    check_one_series(timeline, label, "give them one by one, and call end_trajectory() after each")
    if steps_between([timeline]) is not None and len(both) > _FEWEST_STAMPS:
        raise ValueError(
            f"the dates of {label} have a gap between {both[0]} and {both[-1]}, across which rows "
            "would be paired. Call end_trajectory() at each gap; or give each absent date a row of "
            f'NaN, in a stream with missing="drop"; or pass {label}.to_numpy() to count rows'
        )
    return both[-_RECENT_STAMPS:]


def _even_step(index: Any) -> Any:
    """Something that stands for the one step between all of the stamps, if there is but one."""
    if hasattr(index, "unit") and index.freq is not None:
        return index.freq
    gaps = np.diff(index.asi8)
    return (index.dtype, *gaps[:1]) if (gaps == gaps[:1]).all() else None


def _clocks(index: Any) -> Iterator[Any]:
    """The ways to count time, from working time on, as they are tried; None where one is no use."""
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
    apart = np.diff(days.view(np.int64))
    firsts = np.append(0, np.flatnonzero(apart) + 1)
    if len(days) < 2 or apart.min() > 1 or not np.is_busday(distinct := days[firsts]).all():
        return None
    working = np.busday_count(distinct[:-1], distinct[1:])
    working[(working > 1) & (working <= LONGEST_HOLIDAY + 1)] = 1
    stopped = np.append(0, np.cumsum(apart[firsts[1:] - 1] - working)).astype("m8[D]")
    return _in_nanoseconds(stamps - np.repeat(stopped, np.diff(firsts, append=len(days))))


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
    broken = (steps > stride) | (steps == 0)
    filled = np.where(broken, 1, steps)
    if not (filled > 1).any():
        return Gaps(None, (np.flatnonzero(broken) + 1).tolist())
    places = np.concatenate([[0], np.cumsum(filled)])
    return Gaps(places, places[1:][broken].tolist())


def sources_of(places: Indices, length: int) -> Indices:
    """For each filled row, the given row that it is, or else the one before it."""
    return np.asarray(np.maximum(np.bincount(places, minlength=length).cumsum() - 1, 0))


def spread(table: Table, places: Indices, length: int, filler: float = np.nan) -> Columns:
    """A copy of `length` rows, with the table's at these places."""
    table, sources = as_columns(table), sources_of(places, length)
    absent = np.flatnonzero(places[sources] != np.arange(length))
    panels = [_marked(_taken(panel, sources), absent, filler) for panel in table.panels]
    index = None if table.index is None else table.index[sources]
    return Columns(tuple(panels), table.precisions, table.names, index)


def _taken(panel: Any, rows: Indices) -> Any:
    """`take` is several times quicker than indexing, along the axis that is not contiguous."""
    if is_sparse(panel):
        return panel[rows]
    return panel.T.take(rows, axis=1).T if panel.flags.f_contiguous else panel.take(rows, axis=0)


def _marked(panel: Any, rows: Indices, filler: float) -> Any:
    if is_sparse(panel):  # One NaN is enough to drop a row.
        marks = np.full(len(rows), filler), (rows, np.zeros_like(rows))
        return panel + type(panel)(marks, panel.shape, panel.dtype)
    panel = panel.astype(np.promote_types(panel.dtype, np.float32), copy=False)
    panel[rows] = filler
    return panel
