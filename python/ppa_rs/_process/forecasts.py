"""Where a series goes next, and how surely."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._base import core
from .._base.options import as_real
from .._base.report import Report, Tabulated, cells, counted, frame, more_rows
from .._data.arrays import Data, Floats, Names, read_only
from .._data.labels import index_of
from .._data.reader import read_rows
from .._data.rows import Rows
from .._data.schema import Schema
from .._data.timelines import check_one_series, timeline_of


class Forecast(Tabulated):
    """What `ARProcess.forecast` returns.

    Attributes
    ----------
    mean, std : arrays of shape (steps, d), or (trajectories, steps, d)
        The expected rows, and the standard deviations of their errors. Those count the noise to
        come; `interval` also allows for the error in fitted coefficients.
    names : tuple of str, or None

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.ARProcess([[0.5]], [[1.0]]).forecast([4.0], 2)
    Forecast of 1 column, 2 steps ahead
    step  variable  mean    std  95% low  95% high
       1         0     2      1  0.04004      3.96
       2         0     1  1.118   -1.191     3.191
    """

    mean: Floats
    std: Floats
    names: Names

    def __init__(
        self, mean: Floats, std: Floats, names: Names, fitted_rows: int | None, inflation: float
    ) -> None:
        """`inflation` is the fitted rows, less one, over the degrees of freedom that they left."""
        self.mean, self.std, self.names = read_only(mean), np.broadcast_to(std, mean.shape), names
        self._freedom = (fitted_rows - 1) / inflation if fitted_rows else np.inf
        self._widening = np.sqrt(fitted_rows / self._freedom) if fitted_rows else 1.0

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The ends of the band that holds each value with this probability, for Gaussian noise.

        For a fitted process it uses Student's t, and `std` enlarged by the share that the error in
        the coefficients adds to the first step.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> low, high = ppa.ARProcess([[0.5]], [[1.0]]).forecast([4.0], 1).interval(0.9)
        >>> print(low.round(2), high.round(2))
        [[0.36]] [[3.64]]
        """
        if not 0 < (level := as_real(level, "level")) < 1:
            raise ValueError(f"level is {level}; give a probability between 0 and 1, such as 0.95")
        reach = core.t_quantile((1 - level) / 2, self._freedom) * self._widening * self.std
        return self.mean - reach, self.mean + reach

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """The printed table, whole: a row for each step of each variable.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.oscillators(2).forecast([1, 0, 0, 0], 10).to_frame().shape
        (40, 6)
        """
        return frame(self._columns(None), backend)

    def _columns(self, most_rows: int | None) -> dict[str, Any]:
        places = np.unravel_index(np.arange(self.mean.size)[:most_rows], self.mean.shape)
        columns: dict[str, Any] = {"trajectory": places[0]} if len(places) == 3 else {}
        names = variable_names(self.names, self.mean.shape[-1])
        columns |= {"step": places[-2] + 1, "variable": [names[i] for i in places[-1]]}
        values = self.mean, self.std, *self.interval()
        headings = "mean", "std", "95% low", "95% high"
        return columns | {name: v[places] for name, v in zip(headings, values, strict=True)}

    def _report(self, most_rows: int | None) -> Report:
        *_, steps, width = self.mean.shape
        columns = self._columns(most_rows)
        shown = {heading: list(map(str, values)) for heading, values in columns.items()}
        shown |= {h: located(columns[h], columns["std"]) for h in ("mean", "95% low", "95% high")}
        shown["std"] = cells(columns["std"], ".4g")
        title = f"Forecast of {counted(width, 'column')}, {counted(steps, 'step')} ahead"
        notes = [*more_rows(self.mean.size - len(shown["std"]))]
        if np.isfinite(self._freedom):
            notes.append("The band allows for error in the fitted coefficients; std does not.")
        return Report(title, dict(shown), notes)


def variable_names(names: Names, width: int) -> list[str]:
    return list(names or map(str, range(width)))


def located(values: Floats, stds: Floats) -> list[str]:
    """Cells with enough digits to show a tenth of each value's standard deviation."""
    with np.errstate(over="ignore"):
        ratios = np.fmax(np.abs(values) / np.where(stds > 0, stds, np.inf), 1)
    digits = np.clip(np.log10(ratios) + 3, 4, 15).astype(int)
    return [cells([value], f".{count}g")[0] for value, count in zip(values, digits, strict=True)]


def forecast_from(
    z: Data,
    schema: Schema,
    dim: Hashable | None,
    recursion: core.Recursion,
    order: int,
    noise: Floats,
    steps: int,
) -> tuple[Floats, Floats]:
    """The means and the standard deviations."""
    # The lag makes the reader heed dates. Only the rows that are then used need be complete.
    parts, fitted = [("z", (0, 1))], {"z": schema._replace(trial_means=None)}
    rows = read_rows({"z": z}, parts, missing="drop", dim=dim, in_memory=True, fitted=fitted)
    recent = _last_rows(rows, order)
    if (usual := schema.trial_means) is None:
        mean, std = recursion.forecast(recent, noise, steps)
    else:
        ends = np.array([len(table) for table in rows.tables[0]])[:, None]
        if ends.max() + steps > len(usual):
            raise ValueError(
                f"the fit removed the mean over trials of {len(usual)} rows, so it cannot forecast "
                f"{steps} steps after row {ends.max() - 1}; give the first rows of a trial"
            )
        mean, std = recursion.forecast(recent - usual[ends + np.arange(-order, 0)], noise, steps)
        mean += usual[ends + np.arange(steps)]
    return mean if rows.listed else mean[0], std


def _last_rows(rows: Rows, order: int) -> Floats:
    """Shape (trajectories, order, d)."""
    found = []
    for run, table in enumerate(rows.tables[0]):
        label = f"z[{run}]" if rows.listed else "z"
        remedy = "give one, or a list with a table for each, as groupby makes them"
        check_one_series(timeline_of(index_of(table), label), label, remedy)
        unbroken = len(table) - max(rows.breaks[run] if rows.breaks else (), default=0)
        if unbroken < order:
            gap = " after the last gap in its dates" * (unbroken < len(table))
            raise ValueError(
                f"{label} has {counted(unbroken, 'row')}{gap}, but a process of order {order} goes "
                f"on from its last {order}; give at least that many in a row"
            )
        found.append(recent := np.asarray(table[len(table) - order :], dtype=float))
        if not np.isfinite(recent).all():
            row, column = np.argwhere(~np.isfinite(recent))[-1]
            names = rows.schemas[0].names
            raise ValueError(
                f"{label} has {recent[row, column]} at row {len(table) - order + row}, column "
                f"{repr(names[column]) if names else column}, and a forecast goes on from the last "
                f"{counted(order, 'row')}; fill it in, or forecast from before that row"
            )
    return np.stack(found)
