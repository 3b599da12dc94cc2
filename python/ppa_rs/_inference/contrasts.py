"""Trials less their mean at each time, in a form whose trials are uncorrelated.

Removing the mean ties each trial to all the others, so a fit of some would have seen the rest.
Each trial less the mean of those before it (Helmert's contrasts) has no such ties, and together
they have the same moments. The first trial has no contrast, so its rows do not count.
"""

from __future__ import annotations

import numpy as np

from .._data.arrays import Floats, Table, as_columns
from .._data.rows import Rows
from .._data.weights import as_weights


def untied(rows: Rows) -> Rows:
    """Any rows, with contrasts in place of those of ``trials="residual"``."""
    if rows.trials != "residual":
        return rows
    rows.usable()  # Refuses a NaN now, if it is not to be dropped.
    tables = [_contrasts(rows, trials) for trials in rows.tables]
    return rows._replace(tables=tables, trials="pool", drop_missing=True)


def _contrasts(rows: Rows, trials: list[Table]) -> list[Table]:
    """By Welford's recursion in each cell, over the trials that have it."""
    places = [slice(None) if own is None else own for own in rows.places or [None] * len(trials)]
    found: list[Floats] = [np.array(trial, np.float64) for trial in trials]
    mean, total = np.zeros((2, *found[0][places[0]].shape))
    for run, (table, own) in enumerate(zip(found, places, strict=True)):
        weight = np.isfinite(table[own]).astype(float)
        if rows.weight_tables is not None:
            weight *= np.ldexp(as_weights(rows.weight_tables[run])[own, None], rows.weight_exponent)
        news = np.where(weight > 0, table[own] - mean, 0)
        share = weight / np.maximum(total + weight, np.finfo(float).tiny)
        table[own] = np.where((weight > 0) & (total > 0), news * np.sqrt(1 - share), np.nan)
        mean, total = mean + share * news, total + weight
    # Values keep their size, by which their rounding error is judged.
    size = mean[total.argmax(axis=0), np.arange(mean.shape[1])]
    columns = map(as_columns, trials)
    return [
        trial.holding(table[:, span] + size[span] for span, _ in trial.placed())
        for trial, table in zip(columns, found, strict=True)
    ]
