"""Date indexes under lags: which regular grid they lie on, and where they skip its stamps."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.report import counted
from .arrays import Columns, Floats, Table, as_columns, is_sparse
from .labels import Indices
from .timelines import Timeline

LONGEST_HOLIDAY = 4
"""In working days."""
FORTNIGHT = 14
"""The days that it takes to tell an unusual weekend from a gap."""
_DAYS_IN_MONTHLY_GRID = 6
"""How far the day may vary: months' ends, their middles and their first working days all do."""
_LEAST_SHARE = 0.1
"""Of the steps that are the grid's own. Between events, the shortest may be commonest by chance."""
_ODD_SHARE = 0.1
"""Of the steps that may be off the grid, like the short one that ends a year of composites."""
_DAY = 86_400 * 10**9


class Spacing(NamedTuple):
    steps: list[Indices] | None
    """For each run, the steps of their common grid from each row to the next; 0 to a new series.

    None if lags just count rows: each run is one series, with no absent stamp or with no grid.
    """
    irregular: bool = False
    """Whether there are dates, but on no grid."""


def spacing_of(timelines: Sequence[Timeline]) -> Spacing:
    undated = any(t.stamps is None for t in timelines)
    steps, irregular = Spacing(None) if undated else _on_grid(timelines)
    if steps is None and any(len(t.starts) for t in timelines):
        steps = [np.ones(max(t.length - 1, 0), np.intp) for t in timelines]
    for own, timeline in zip(steps or (), timelines, strict=False):
        own[timeline.starts - 1] = 0
    return Spacing(steps, irregular)


def _on_grid(timelines: Sequence[Timeline]) -> Spacing:
    """The series of a panel share a calendar: a day on which any has a row is no holiday."""
    even = {None if len(t.starts) else _even_step(t.stamps) for t in timelines}
    if (len(even) == 1 and None not in even) or all(
        t.length <= len(t.starts) + 1 for t in timelines
    ):
        return Spacing(None)
    for clock in (_working_time, _months, _elapsed):
        if (times := clock([t.stamps for t in timelines])) is None:
            continue
        gaps = [np.diff(own[t.codes]) for own, t in zip(times, timelines, strict=True)]
        within = np.concatenate(
            [np.delete(gap, t.starts - 1) for gap, t in zip(gaps, timelines, strict=True)]
        )
        step = _grid_step(within)
        if step is not None and not (clock is _working_time and step > 1.5 * _DAY):
            has_gaps = _multiples(within.max(keepdims=True) / step)[0] > 1
            return Spacing([_multiples(gap / step) for gap in gaps] if has_gaps else None)
    return Spacing(None, irregular=True)


def _grid_step(gaps: Indices) -> float | None:
    """The typical short gap, if it is the commonest and nearly all are close to its multiples."""
    if (least := gaps.min()) <= 0:
        return None
    place = int(len(gaps) * _LEAST_SHARE / 2)
    # Many ties make a partition slow, and needless.
    short = least if np.count_nonzero(gaps == least) > place else np.partition(gaps, place)[place]
    # In a mean, the errors of neighbouring stamps cancel, so that long gaps are counted right.
    step = float(gaps[(gaps >= 0.75 * short) & (gaps < 1.5 * short)].mean())
    multiples = _multiples(ratios := gaps / step)
    _, counts = np.unique(multiples[multiples > 1], return_counts=True)
    singles = len(gaps) - counts.sum()
    if singles < max(counts.max(initial=0), _LEAST_SHARE * len(gaps)):
        return None
    # A grid may start afresh after a long gap. Fewer single steps are less evidence of a grid, and
    # earn less tolerance: otherwise a few random events would often pass.
    tolerance = np.maximum(0.25, multiples / 20) * (singles / len(gaps))
    return step if np.mean(np.abs(ratios - multiples) > tolerance) <= _ODD_SHARE else None


def _multiples(ratios: Floats) -> Indices:
    """Halves round down: a change of clocks makes three hours of a two-hour step."""
    return np.maximum((ratios + 0.45).astype(np.intp), 1)


def _even_step(index: Any) -> Any:
    """Something that stands for the one step between all of the stamps, if there is but one."""
    if hasattr(index, "unit") and index.freq is not None:
        return index.freq
    gaps = np.diff(index.asi8)
    return (index.dtype, *gaps[:1]) if (gaps == gaps[:1]).all() else None


def _elapsed(indexes: list[Any]) -> list[Indices]:
    """Periods and a model's calendar have no unit, and count in their own way."""
    return [
        _in_nanoseconds(i.asi8.view(ticks_of(i))) if hasattr(i, "unit") else i.asi8 for i in indexes
    ]


def ticks_of(index: Any) -> str:
    """The NumPy type that the `asi8` of dates or durations stands for; zoned dates are in UTC."""
    return f"{index.dtype.kind}8[{index.unit}]"


def _in_nanoseconds(stamps: Any) -> Any:
    """Since the first, so that runs in different units agree; in seconds if that would overflow."""
    elapsed = stamps - stamps[:1]
    coarse = len(elapsed) and elapsed[-1] > np.timedelta64(100_000, "D")
    return elapsed.astype("m8[s]" if coarse else "m8[ns]").astype(np.int64)


def wall_clock(index: Any) -> Any:
    """The local dates and times, if the stamps fall on days of the week."""
    if hasattr(index, "asfreq"):
        return index.to_timestamp().to_numpy() if index.freqstr == "D" else None
    return index.tz_localize(None).to_numpy() if hasattr(index, "tz") else None


def _working_time(indexes: list[Any]) -> list[Indices] | None:
    """Time that stops on weekends and holidays, if there is a weekend."""
    walls = list(map(wall_clock, indexes))
    if any(wall is None for wall in walls):
        return None
    days = [wall.astype("M8[D]") for wall in walls]
    firsts = [np.flatnonzero(np.append(len(own) > 0, own[1:] != own[:-1])) for own in days]
    distinct = [own[first] for own, first in zip(days, firsts, strict=True)]
    aparts = [np.diff(own.view(np.int64)) for own in distinct]
    if (week := _working_week(np.concatenate(distinct))) is None:
        return None
    times = []
    for wall, first, own, apart in zip(walls, firsts, distinct, aparts, strict=True):
        if len(wall) == len(own):
            if len(apart) and apart.min() > 1:
                return None
            wall = own  # Daily stamps that were converted to UTC may move across midnight.
        working = np.busday_count(own[:-1], own[1:], week)
        working[working <= LONGEST_HOLIDAY + 1] = 1
        stopped = np.append(0, np.cumsum(apart - working))[: len(own)].astype("m8[D]")
        times.append(_in_nanoseconds(wall - np.repeat(stopped, np.diff(first, append=len(wall)))))
    return times


def _working_week(days: Any) -> list[bool] | None:
    """From Monday on. The weekend is the one day, or two adjacent ones, with next to no stamps."""
    counts = np.bincount((days.view(np.int64) + 3) % 7, minlength=7)  # 1970 began on Thursday.
    worked = counts > _ODD_SHARE * counts.max()
    if not worked[5:].any():
        return [True] * 5 + [False] * 2
    free = np.flatnonzero(~worked)
    is_weekend = len(free) == 1 or (len(free) == 2 and free[1] - free[0] in (1, 6))
    return worked.tolist() if is_weekend and np.ptp(days.view(np.int64)) >= FORTNIGHT else None


def _months(indexes: list[Any]) -> list[Indices] | None:
    times = []
    for index in indexes:
        if not hasattr(type(index), "month") or hasattr(index, "asfreq"):
            return None
        if len(index):  # The count rules out most stamps, before the cost of finding their days.
            most = 12 * (index[-1].year - index[0].year + 1) * (_DAYS_IN_MONTHLY_GRID + 1)
            if len(index) > most or np.ptp(np.asarray(index.day)) > _DAYS_IN_MONTHLY_GRID:
                return None
        times.append(12 * np.asarray(index.year, np.int64) + np.asarray(index.month))
    return times


def check_one_rate(steps: list[Indices], label: str) -> None:
    """A run that is sampled more slowly than the rest would be all gaps, and so be lost."""
    for run, own in enumerate(steps):
        if len(own) >= FORTNIGHT and (least := own.min()) > 1:
            raise ValueError(
                f"the dates of {label}[{run}] are {least} or more steps of the others apart, so a "
                "lag would mean another time in each; resample them all to one rate"
            )


def date_notes(absent: int, irregular: bool) -> Iterator[str]:
    if absent:
        yield f"Lags follow the dates, with {counted(absent, 'absent stamp')}."
    if irregular:
        yield "The dates lie on no regular grid, so lags count rows."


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
