"""The last labels of a lagged stream's trajectory, against which its next rows are checked."""

from typing import Any, TypeAlias

import numpy as np

from .._base.extras import require
from .dates import FORTNIGHT, spacing_of, ticks_of, wall_clock
from .labels import Indices
from .timelines import Timeline, as_stamps, check_one_series, timeline_of

_FEWEST_STAMPS, _RECENT_STAMPS = 8, 64
"""How many stamps a stream needs to recognise a grid, and how many it keeps."""

Recent: TypeAlias = list[Any]
"""For each level of the index: its stamps, numbers or text, or a checkpoint's record of them."""


def check_next_dates(recent: Recent | None, index: Any, label: str) -> Recent | None:
    """The labels for a lagged stream to remember, once those of its next rows show no gap.

    It cannot wait to see the whole grid, as it would have to in order to skip gaps by itself.
    """
    if index is not None and not len(index):
        return recent
    if (timeline := timeline_of(both := index, label)) is None:
        return None
    levels = [_plain(index.get_level_values(i)) for i in range(index.nlevels)]
    if recent is not None and len(recent) == len(levels):
        levels = list(map(_joined, recent, levels))
        both = type(index).from_arrays(levels, names=index.names) if levels[1:] else levels[0]
        if (timeline := timeline_of(both, label)) is None:
            return None
    check_one_series(timeline, label, "give them one by one, and call end_trajectory() after each")
    if (steps := spacing_of([timeline]).steps) is not None and _is_certain(timeline, steps[0]):
        row = int(np.argmax(steps[0] > 1))
        raise ValueError(
            f"the dates of {label} have a gap between {both[row]} and {both[row + 1]}, across "
            "which rows would be paired. Call end_trajectory() at each gap; or give each absent "
            f'date a row of NaN, in a stream with missing="drop"; or pass {label}.to_numpy() to '
            "count rows"
        )
    return [level[-_RECENT_STAMPS:] for level in levels]


def _is_certain(timeline: Timeline, steps: Indices) -> bool:
    """A gap of a day or two in the first fortnight may yet prove to be the weekend."""
    if steps.sum() >= FORTNIGHT or steps.max() > 3 or (wall := wall_clock(timeline.stamps)) is None:
        return timeline.length > _FEWEST_STAMPS
    is_daily = np.timedelta64(23, "h") <= np.diff(wall).min() <= np.timedelta64(25, "h")
    return timeline.length > _FEWEST_STAMPS and not is_daily


def _plain(level: Any) -> Any:
    if (stamps := as_stamps(level)) is not None:
        return stamps
    return level if level.dtype.kind in "iuf" else level.astype(str)


def _joined(earlier: Any, later: Any) -> Any:
    earlier = _restored(earlier) if isinstance(earlier, dict) else earlier
    if getattr(earlier, "tz", None) and getattr(later, "tz", None):
        earlier = earlier.tz_convert(later.tz)
    return earlier.append(later)


def as_record(level: Any) -> dict[str, Any]:
    """In JSON's types. It is restored only by the next dated rows, so loading needs no pandas."""
    if isinstance(level, dict):
        return level
    if hasattr(level, "calendar"):
        fields = [[*stamp.timetuple()[:6], stamp.microsecond] for stamp in level]
        return {"calendar": level.calendar, "values": fields}
    if hasattr(level, "unit"):
        utc = getattr(level, "tz", None) is not None
        return {"dtype": ticks_of(level), "utc": utc, "values": level.asi8.tolist()}
    if hasattr(level, "asfreq"):
        return {"period": str(level.dtype), "values": level.asi8.tolist()}
    return {"values": level.to_numpy(object, na_value=None).tolist()}


def _restored(record: dict[str, Any]) -> Any:
    pd, values = require("pandas", "frames", "an index of dates"), record["values"]
    if "calendar" in record:
        cftime = require("cftime", "xarray", "a model's calendar")
        kind = type(cftime.num2date(0, "days since 2000-01-01", record["calendar"]))
        return as_stamps(pd.Index([kind(*fields) for fields in values]))
    if "dtype" in record:
        stamps = pd.Index(np.array(values, np.int64).view(record["dtype"]))
        return stamps.tz_localize("UTC") if record["utc"] else stamps
    if "period" in record:
        return pd.Index(pd.arrays.PeriodArray(np.array(values, np.int64), dtype=record["period"]))
    return pd.Index(values)
