"""``missing="impute"``: a view's gaps are filled from its own row, never from another view."""

import itertools
from typing import Any

import numpy as np

from .._base import core
from .._base.options import Missing, imputes
from .arrays import Floats, Table, as_columns, is_sparse
from .rows import Part, Rows
from .weights import as_weights

FILLED_EPSILON = 1e-10
"""A filler is learned from moments, so below this share of the largest eigenvalue a direction holds
little but the errors of the filled values."""


def is_filled(rows: Rows) -> bool:
    return any(schema.filler and schema.filler["filled"].any() for schema in rows.schemas)


def refuse_filling(missing: Missing) -> None:
    """For models that are not linear."""
    if imputes(missing):
        raise ValueError(
            'missing="impute" puts filled rows on planes, which a nonlinear model would take for '
            'dependence where both sides have gaps in the same rows; give "drop"'
        )


def with_gaps_filled(rows: Rows, learn: bool) -> Rows:
    """Rows in memory, by their schemas' fillers, which are first learned from them if asked."""
    tables, schemas = list(rows.tables), list(rows.schemas)
    for argument in sorted({view.argument for view in rows.views}):
        own, runs, label = _alone(rows, argument), tables[argument], rows.arguments[argument]
        sparse = any(is_sparse(as_columns(table).panels[0]) for table in runs)
        if learn and not sparse:
            learned = core.learn_filler(own._replace(weights=_weights(rows)))
            schemas[argument] = schemas[argument]._replace(filler=learned)
        if not any(map(_has_gaps, runs)):
            continue
        if sparse:
            raise TypeError(
                f"{label} is sparse, and filling its gaps needs it dense; pass {label}.toarray()"
            )
        if (filler := schemas[argument].filler) is None:
            raise ValueError(
                f"{label} has gaps, but the fit learned nothing to fill them by; pass "
                'missing="drop" here, or use a linear fit with missing="impute"'
            )
        parts = np.split(core.fill(own, filler), list(itertools.accumulate(map(len, runs[:-1]))))
        tables[argument] = list(map(_in_place_of, runs, parts))
    return rows._replace(tables=tables, schemas=schemas)


def _alone(rows: Rows, argument: int) -> Rows:
    """One argument with no delays, beside any confounds."""
    chosen = [argument] if rows.confounds is None else [argument, rows.confounds.argument]
    tables, names = [rows.tables[i] for i in chosen], [rows.arguments[i] for i in chosen]
    confounds = None if rows.confounds is None else Part(1)
    return Rows(tables, names, (), [Part(0)], confounds, rows.listed, drop_missing=True)


def _weights(rows: Rows) -> Floats | None:
    if rows.weight_tables is None:
        return None
    return np.concatenate(list(map(as_weights, rows.weight_tables)))


def _has_gaps(table: Table) -> bool:
    panels: Any = as_columns(table).panels
    return any(np.isnan((p.data if is_sparse(p) else p).min(initial=0)) for p in panels)


def _in_place_of(table: Table, filled: Floats) -> Table:
    """Filled values have all of float64's digits, so each column's own precision goes with them."""
    precision = core.precision(table)
    edges = [0, *(np.flatnonzero(np.diff(precision)) + 1).tolist(), len(precision)]
    panels = (filled[:, first:end] for first, end in itertools.pairwise(edges))
    return as_columns(table).holding(panels, precision[edges[:-1]].tolist())
