"""Principal pairs from rows, in memory or elsewhere."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import core
from .._base.options import Solver, with_default_epsilon, with_weight_kind
from .._data.arrays import Floats, read_only
from .._data.gaps import FILLED_EPSILON, is_filled
from .._data.rows import Rows
from .._data.schema import Schema
from .._model.fields import Fields, named


def fit_rows(rows: Rows, solver: Solver, bits_only: bool = False, source: Any = None) -> Any:
    """The fields of a `Pairs`, or the bits. A `source` stands in for that of remote rows."""
    solver, residual = suited(solver, rows), rows.trials == "residual"
    try:
        if rows.place is None:
            found = core.fit(rows, solver, bits_only and not residual)
        else:
            found = core.fit_remote(source or rows.source(), solver, bits_only)
    except ValueError as error:
        advise_on_gaps(rows, error)
        raise
    if residual:
        _check_rows_left(rows, found)
        found = float(found["information"].sum()) if bits_only else found
    return found if bits_only else with_input(found, rows)


def suited(solver: Solver, rows: Rows) -> Solver:
    """With what the rows themselves decide."""
    solver = with_weight_kind(solver, rows.weight_kind)
    is_imputed = rows.drop_missing and is_filled(rows)
    return with_default_epsilon(solver, FILLED_EPSILON) if is_imputed else solver


def advise_on_gaps(rows: Rows, error: ValueError) -> None:
    """Raises a fuller error if rows were too few because some were dropped."""
    drops = rows.drop_missing and not is_filled(rows)
    if drops and hasattr(error, "too_few_rows") and _loses_rows(rows):
        raise ValueError(f'{error}. To keep rows that have gaps, use missing="impute"') from None


def _loses_rows(rows: Rows) -> bool:
    if rows.place is not None:
        return bool(rows.source().moments()[1] > rows.count_absent())
    return len(rows._replace(weights=None).usable()) < rows.length - rows.count_absent()


def rows_left(rows: Rows, fields: Fields) -> int:
    """Each time's mean over trials uses up a row, which the core does not know."""
    count, times = rows.length, rows.length // len(rows.tables[0])
    if rows.drop_missing or rows.weights is not None:
        usable = rows.usable()
        count, times = len(usable), int(np.count_nonzero(np.bincount(usable % times)))
    return int(count - times - fields.get("confound_rank", 0))


def _check_rows_left(rows: Rows, fields: Fields) -> None:
    left, (x, y) = rows_left(rows, fields), fields["rank"]
    if "shrinkage" not in fields and min(x, y) and (x if "reversible" in fields else x + y) > left:
        raise ValueError(
            f"x has rank {x} and y has rank {y}, with only {left} rows left after the mean over "
            "trials: such data force a correlation of 1 whatever they hold. Give more trials, or "
            "use shrinkage or pca"
        )


def with_input(fields: Fields, rows: Rows, prefixes: Sequence[str] = ("x", "y")) -> Fields:
    """Adds what the core does not know of how the rows were read."""
    lag, has_names = rows.lag, False
    for side, (argument, delays) in zip((*prefixes, "confound"), rows.parts):  # noqa: B905
        schema, shift = rows.schemas[argument], lag if lag and side == "y" else 0
        has_names = has_names or schema.names is not None or schema.levels is not None
        if len(delays) > 1 or delays[0] + shift:
            fields[f"{side}_lags"] = tuple(delay + shift for delay in delays)
        elif not (schema.grid or schema.levels or schema.filler or schema.adjusts):
            continue
        _add_schema(fields, side, schema, len(delays))
    if has_names:
        fields |= named(*rows.names, prefixes=prefixes)
    if lag:
        fields["lag"] = lag
    if rows.weight_kind:
        fields["weight_kind"] = rows.weight_kind
    if rows.groups is not None or rows.trials:
        fields["grouped"] = True
    if rows.trials:
        fields["trials"] = rows.trials
    if rows.irregular_dates:
        fields["irregular_dates"] = True
    if rows.absent_dates:
        fields["absent_dates"] = rows.absent_dates
        fields["rows_dropped"] = fields.get("rows_dropped", 0) - rows.count_absent()
    return fields


def _add_schema(fields: Fields, side: str, schema: Schema, copies: int) -> None:
    """It leaves out what other fields tell."""
    if schema.origin is not None:
        _add_origin(fields, side, np.tile(schema.origin, copies))
    if schema.empty is not None:
        empty = np.tile(schema.empty, copies)
        for name in (f"{side}_mean", f"{side}_loadings"):
            fields[name] = read_only(np.where(empty, np.nan, fields[name]))
    names = schema.names if f"{side}_lags" in fields or schema.levels else None
    if record := schema._replace(width=None, names=names, origin=None).record():
        fields[f"{side}_schema"] = record


def _add_origin(fields: Fields, side: str, origin: Floats) -> None:
    """The mean is kept as the sum of two floats, since one could not centre such integers."""
    offset = fields[f"{side}_mean"]
    fields[f"{side}_mean"] = mean = read_only(origin + offset)
    fields[f"{side}_mean_remainder"] = read_only(offset - (mean - origin))
