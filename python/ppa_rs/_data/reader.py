"""The one way in: what a row is, how the arguments' rows align, and where a series breaks."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base import core
from .._base.options import (
    Lags,
    Missing,
    Trials,
    WeightKind,
    as_count,
    as_delays,
    as_lags,
    check_choice,
    drops_missing,
    imputes,
)
from . import weights as weighing
from .arguments import Arguments, place_of, surveyed
from .arrays import Data, Table
from .dates import check_one_rate, gaps_of, spacing_of, spread
from .empty import unobserved
from .gaps import with_gaps_filled
from .integers import holds_long_integers, origin_of
from .labels import compare_indexes, index_of, is_later_by
from .rows import Part, Rows
from .runs import is_list
from .schema import Schema
from .tables import check_lengths
from .timelines import may_tell_time, timeline_of
from .trials import trial_means

POOL_TRIALS = '; for trials pass trials="pool"'
Parts = Sequence[tuple[str, Sequence[int]]]
"""For each view, the argument that it is made of, and the delays of its copies."""


def read_pair(
    x: Data, y: Data, *, x_lags: Lags = None, y_lags: Lags = None, **options: Any
) -> Rows:
    """Two sides, with the options of `read_rows`."""
    if x_lags is None and y_lags is None:
        return read_rows({"x": x, "y": y}, **options)
    parts = ("x", as_lags(x_lags, "x_lags")), ("y", as_lags(y_lags, "y_lags"))
    rows = read_rows({"x": x, "y": y}, parts, **options)
    if not _has_pooled_rows(rows):
        raise _too_short(rows, f"x_lags and y_lags span {sum(rows.reach)} steps")
    return rows


def read_series(z: Data, lag: int, delays: int = 1, **options: Any) -> Rows:
    """The `delays` rows up to t, latest first, beside as many from t + lag on, earliest first."""
    lag, delays = as_count(lag, "lag"), as_delays(delays)
    parts = ("z", range(delays)), ("z", range(-lag, -lag - delays, -1))
    rows = read_rows({"z": z}, parts, trajectories=True, **options)
    if not _has_pooled_rows(rows):
        raise _too_short(rows, f"lag is {lag}" + (f" and delays is {delays}" * (delays > 1)))
    return rows


def _has_pooled_rows(rows: Rows) -> bool:
    if rows.place is None and rows.breaks is None:
        return max(map(len, rows.tables[0])) > sum(rows.reach)
    return rows.length > 0


def _too_short(rows: Rows, asked: str) -> ValueError:
    longest = max(rows._replace(views=[Part(0)]).lengths, default=0)
    return ValueError(
        f"{asked}, but the longest unbroken run in {rows.arguments[0]} has only {longest} rows, so "
        "no rows pair up; use a shorter lag, and check that time runs down the rows"
    )


def read_rows(
    views: Mapping[str, Data],
    parts: Parts | None = None,
    *,
    confounds: Data | None = None,
    weights: Data | None = None,
    weight_kind: WeightKind = None,
    groups: Data | None = None,
    within: Data | None = None,
    missing: Missing = None,
    trials: Trials = None,
    dim: Hashable | None = None,
    trajectories: bool = False,
    in_memory: bool = False,
    fitted: Mapping[str, Schema] | None = None,
    lag: int | None = None,
    advice: str = POOL_TRIALS,
) -> Rows:
    """Read the arguments of a call. Those not described here are the user's, as in `fit`.

    Parameters
    ----------
    views
        Any number of arguments, by the names that messages are to use.
    parts
        By default each argument is one view, with no delay.
    trajectories
        Whether a list or a 3-D array holds several runs even without `trials`.
    in_memory
        Whether to fetch the rows from a cluster or a device, and refuse them if they are too many.
    fitted
        For new rows, the `Rows.schemas` of the fit, by argument.
    lag
        For new rows of a lagged fit: y may be labelled this many rows later than the rest.
    advice
        What else the caller offers for several tables where one is expected.
    """
    fills = missing is not None and imputes(missing)
    drop_missing = fills or (missing is not None and drops_missing(missing))
    has_fillers = fitted is not None and any(schema.filler for schema in fitted.values())
    if weight_kind is not None or trials is not None:
        check_choice(weight_kind, "weight_kind", "counts", "relative")
        check_choice(trials, "trials", "pool", "residual")
    names = [*views] if confounds is None else [*views, "confounds"]
    layout: Sequence[Part]
    if parts is None:
        layout = _one_each(len(views))
    else:
        layout = [Part(names.index(name), delays) for name, delays in parts]
    removed = None if confounds is None else Part(len(views))
    if (
        trials is None
        and dim is None
        and groups is None
        and within is None
        and not (fills or has_fillers)
    ):
        arrays = [*views.values()] if confounds is None else [*views.values(), confounds]
        rows = _plain_rows(arrays, names, layout, removed, drop_missing, fitted)
        if rows is not None and weights is None:
            return rows
        if rows is not None and (found := _with_plain_weights(rows, weights, weight_kind)):
            return found
    others = {"confounds": confounds, "weights": weights, "groups": groups, "within": within}
    others = {name: values for name, values in others.items() if values is not None}
    given = Arguments(views, others, fitted, trials, dim, trajectories, advice)
    if parts is not None and any(any(delays) for _, delays in parts):
        given.check_sequence()
    by_time = trials == "residual" or any(s.trial_means is not None for s in given.schemas.values())
    place = None if in_memory or by_time or fills else place_of(given)
    if has_fillers and missing is None and place is None:
        fills = drop_missing = True
    tables = given.read(place)
    if place is not None:
        place.join(tables)
        if fitted is None and _are_wide(tables, names, layout):
            tables, place = place.gathered(tables), None
    _check_alignment(tables, given, lag)
    rows = Rows(
        [tables[name] for name in names],
        names,
        [given.schemas[name] for name in names],
        layout,
        removed,
        given.listed,
        drop_missing,
        weight_tables=tables.get("weights"),
        groups=given.values.get("groups"),
        within=given.values.get("within"),
        trials=trials,
        dims=given.dims,
        place=place,
    )
    if weights is not None:
        rows = _with_weight_kind(rows, weight_kind)
    rows = _as_fitted(rows) if fitted is not None else _with_columns_judged(rows)
    if fills:  # After the trial means have gone, and before absent dates become rows of gaps.
        rows = with_gaps_filled(rows, learn=fitted is None)
    if parts is not None or lag is not None:
        rows = _on_their_dates(rows, lag)
    return rows.weighted()


@functools.lru_cache(maxsize=16)
def _one_each(count: int) -> tuple[Part, ...]:
    return tuple(map(Part, range(count)))


def _plain_rows(
    arrays: list[Data],
    names: list[str],
    layout: Sequence[Part],
    confounds: Part | None,
    drop_missing: bool,
    fitted: Mapping[str, Schema] | None,
) -> Rows | None:
    """Arrays about which there is nothing to decide. The whole way takes five times a small fit."""
    tables, schemas = [], []
    for name, array in zip(names, arrays):  # noqa: B905
        if type(array) is not np.ndarray:
            return None
        schema = fitted[name] if fitted else None
        if array.ndim == 1:
            array = array[None] if schema and schema.width != 1 else array[:, None]
        if not core.is_plain(array) or not array.size:
            return None
        if schema is None:
            if drop_missing and math.isnan(sum(array[0].tolist())):  # A column may be empty.
                return None
            schema = _of_width(array.shape[1])
        elif schema.width != array.shape[1] or schema.adjusts or schema.levels is not None:
            return None
        tables.append([array])
        schemas.append(schema)
    return Rows(tables, names, schemas, layout, confounds, False, drop_missing)


_of_width = functools.lru_cache(maxsize=64)(Schema)


def _with_plain_weights(rows: Rows, weights: Data, asked: WeightKind) -> Rows | None:
    if type(weights) is not np.ndarray or weights.shape != (len(rows.tables[0][0]),):
        return None
    if weights.dtype != np.float64 or not weights.flags.aligned:
        return None
    blocks = [weighing.survey_vector(weights)]
    kind, (before, after) = weighing.kind_of(blocks, asked), rows.reach
    if blocks[0].invalid or weighing.exponent_of(blocks, kind) or before + after >= len(weights):
        return None
    return Rows(*rows[:7], weights[before : len(weights) - after], kind)


def _are_wide(tables: Mapping[str, list[Any]], names: list[str], layout: Sequence[Part]) -> bool:
    """Rows fewer than a view's columns take less room than its covariance would."""
    lengths = [table.shape[0] for runs in tables.values() for table in runs]
    widest = max(tables[names[i]][0].shape[1] * len(delays) for i, delays in layout)
    return None not in lengths and sum(lengths) < widest * len(tables)


def _check_alignment(tables: Mapping[str, list[Any]], given: Arguments, lag: int | None) -> None:
    if len(given.values) == 1:
        return
    for run, row in enumerate(zip(*tables.values(), strict=True)):
        unlabelled = len(row) == len(given.values) and set(map(type, row)) == {np.ndarray}
        if unlabelled and len(set(map(len, row))) == 1:
            continue
        labels = [given.label(name, run) for name in tables]
        check_lengths(row, labels)
        indexes = dict(zip(labels, map(index_of, row), strict=True))
        for name in ("groups", "within"):
            if (values := given.values.get(name)) is None:
                continue
            if given.listed:
                values = values[run] if is_list(values) and run < len(values) else None
            indexes[name] = index_of(values)
        if lag is not None and "y" in tables:
            later = indexes.pop(given.label("y", run))
            if not any(is_later_by(lag, index, later) for index in indexes.values()):
                indexes[given.label("y", run)] = later
        compare_indexes(indexes)


def _with_weight_kind(rows: Rows, asked: WeightKind) -> Rows:
    by_run = surveyed(rows.weight_tables or [], weighing.survey, rows.place)
    for run, blocks in enumerate(by_run):
        weighing.check_weights(blocks, f"weights[{run}]" if rows.listed else "weights")
    blocks = list(itertools.chain(*by_run))
    kind = weighing.kind_of(blocks, asked)
    return rows._replace(weight_kind=kind, weight_exponent=weighing.exponent_of(blocks, kind))


def _with_columns_judged(rows: Rows) -> Rows:
    """Finds the origins of large integers, the empty columns and the trial means, in that order."""
    schemas = list(rows.schemas)
    for i, runs in enumerate(rows.tables):
        if (origin := _origin(runs, rows.place)) is not None:
            schemas[i] = schemas[i]._replace(origin=origin)
        if rows.drop_missing and (empty := _empty_columns(rows, i)) is not None:
            schemas[i] = schemas[i]._replace(empty=empty)
        if rows.trials == "residual":
            label = rows.arguments[i]
            trials = [schemas[i].adjusted(table, label) for table in runs]
            alone = Rows([trials], [label], (), [Part(0)], weight_tables=rows.weight_tables)
            means = trial_means(alone._replace(weight_exponent=rows.weight_exponent).weighted())
            schemas[i] = schemas[i]._replace(trial_means=means)
    return (
        rows if all(not s.adjusts for s in schemas) else _as_fitted(rows._replace(schemas=schemas))
    )


def _origin(runs: list[Any], place: Any) -> Any:
    table = next((table for table in runs if table.shape[0] != 0), runs[0])
    if isinstance(table, np.ndarray) and core.is_plain(table):
        return None
    if not holds_long_integers(getattr(table, "sample", table)):
        return None
    for head in (True, False):
        for length, origin in surveyed([table], _length_and_origin, place, head)[0]:
            if length:
                return origin
    return None


def _length_and_origin(table: Table) -> tuple[int, Any]:
    return len(table), origin_of(table)


def _empty_columns(rows: Rows, argument: int) -> Any:
    runs, label = rows.tables[argument], rows.arguments[argument]
    if not any(found.any() for found in surveyed(runs[:1], unobserved, rows.place, True)[0]):
        return None
    empty = np.all(list(itertools.chain(*surveyed(runs, unobserved, rows.place))), axis=0)
    if not empty.any() or not any(map(len, runs)):
        return None
    if empty.all():
        raise ValueError(f"{label} has no value at all, only missing ones; give it some")
    if rows.confounds is not None and argument == rows.confounds.argument:
        column, names = int(empty.argmax()), rows.schemas[argument].column_names
        raise ValueError(
            f"column {repr(names[column]) if names else column} of confounds has no value at all, "
            "so its effect cannot be removed; leave it out"
        )
    return empty


def _as_fitted(rows: Rows) -> Rows:
    tables = list(rows.tables)
    for i, (schema, label) in enumerate(zip(rows.schemas, rows.arguments, strict=True)):
        if schema.adjusts:
            adjust = Schema.adjusted if rows.place is None else rows.place.adjusted
            tables[i] = [adjust(schema, table, label) for table in tables[i]]
    return rows._replace(tables=tables)


def _on_their_dates(rows: Rows, lag: int | None) -> Rows:
    """Absent stamps are missing rows. Where no lag reaches across them, the run just breaks."""
    if rows.place is not None and rows.reach != (0, 0):
        rows.place.measure(rows)
    for argument, runs in enumerate(rows.tables):
        may_tell = all(may_tell_time(index_of(table)) for table in runs)
        if may_tell and (found := _on_dates_of(argument, rows, lag)) is not None:
            return found
    return rows


def _on_dates_of(argument: int, rows: Rows, lag: int | None) -> Rows | None:
    """None if this argument's index tells nothing of time."""
    indexes, views, shift = list(map(index_of, rows.tables[argument])), rows.views, 0
    if lag is not None and rows.arguments[:2] == ["x", "y"]:
        later = list(map(index_of, rows.tables[1]))
        if all(is_later_by(lag, *both) for both in zip(indexes, later, strict=True)):
            # These are z[:-lag] and z[lag:], whose rows are `lag` steps apart only between gaps.
            indexes = [own.append(rest[-lag:]) for own, rest in zip(indexes, later, strict=True)]
            views, shift = [views[0], Part(1, [delay - lag for delay in views[1].delays])], lag
    delays = {delay for view in views for delay in view.delays}
    if delays == {0}:
        return rows
    label, timelines = rows.arguments[argument], []
    for run, index in enumerate(indexes):
        if (timeline := timeline_of(index, f"{label}[{run}]" if rows.listed else label)) is None:
            return None
        timelines.append(timeline)
    steps, irregular = spacing_of(timelines)
    rows = rows._replace(irregular_dates=irregular)
    if steps is None:
        return rows
    check_one_rate(steps, label)
    stride = int(np.diff(sorted(delays | {0})).max())
    gaps = [gaps_of(own, stride) for own in steps]
    absent = sum(int(own.sum()) - int(np.count_nonzero(own)) for own in steps)
    places = [gap.places for gap in gaps]
    if shift:
        places = [
            np.arange(len(i)) if at is None else at for i, at in zip(indexes, places, strict=True)
        ]
    if any(at is not None for at in places):
        rows = _filled(rows, places, shift, own_row_is_read=0 in delays)
    return rows._replace(views=views, breaks=[gap.breaks for gap in gaps], absent_dates=absent)


def _filled(rows: Rows, places: list[Any], shift: int, own_row_is_read: bool) -> Rows:
    """With rows of NaN in the gaps. Any NaN of the user's is refused first, by its own row."""
    plain = rows._replace(views=[Part(i) for i in range(len(rows.tables))], confounds=None)
    if rows.place is None:
        plain.usable()
    elif not rows.drop_missing:
        plain.source().magnitudes()

    def filled(runs: list[Any], late: bool, filler: float = np.nan) -> list[Any]:
        fill = spread if rows.place is None else rows.place.spread
        own = slice(shift, None) if late else slice(-shift or None)
        pairs = zip(runs, places, strict=True)
        return [t if at is None else fill(t, at[own], int(at[-1]) + 1, filler) for t, at in pairs]

    weights = rows.weight_tables
    if weights is None and not own_row_is_read:  # Nothing else would drop the rows that fill gaps.
        weights = [np.ones((len(table), 1)) for table in rows.tables[0]]
    return rows._replace(
        tables=[filled(runs, late=i == 1) for i, runs in enumerate(rows.tables)],
        weight_tables=None if weights is None else filled(weights, False, 0.0),
        places=[None if at is None else at[: -shift or None] for at in places],
        drop_missing=True,
    )
