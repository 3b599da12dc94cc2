"""An estimate from below of the mutual information of any distribution."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base import core
from .._base.options import Lags, Missing, Seed, Trials, as_seed
from .._base.report import Report, Tabulated, cells, frame
from .._data.arrays import Data
from .._data.gaps import refuse_filling
from .._data.reader import read_pair
from .._inference.contrasts import untied
from . import IN_RUNS

CHANCE_MULTIPLES = 1, 4
"""Of its variance: the square of a chance correlation on average, and once in twenty times."""


@dataclass(frozen=True, repr=False)
class InformationBound(Tabulated):
    """The result of `information_bound`.

    Attributes
    ----------
    bits : float
        On average no more than the mutual information, and close to it where the rows suffice.
    low : float
        The mutual information is above this with 95% confidence.
    linear : float
        What the linear pairs of the columns' normal scores show by the same measure. With few
        rows it can exceed `bits`, which pays for choosing among more ways.
    ceiling : float
        The most bits that these rows could show.
    saturated : bool
        The dependence is stronger or finer than the rows can show, so the truth may be far higher.
    n_samples : int
        The rows that were used. Each was held out once.
    held_out : {"rows", "runs", "groups"}
        What was held out whole.
    """

    bits: float
    low: float
    linear: float
    ceiling: float
    saturated: bool
    n_samples: int
    held_out: str

    def _numbers(self) -> dict[str, list[float]]:
        return {name: [getattr(self, name)] for name in ("bits", "low", "linear", "ceiling")}

    def _report(self, most_rows: int | None) -> Report:
        title = f"Mutual information from below, on held-out {self.held_out}"
        notes = ["The truth is above low with 95% confidence."]
        if self.saturated:
            notes.append("These rows are too few to show it all: the truth may be far higher.")
        elif self.low == 0:
            notes = ["These rows show no dependence for certain, which does not rule any out."]
        notes += [IN_RUNS] * (self.held_out == "runs")
        columns = {name: cells(values, ".3f") for name, values in self._numbers().items()}
        return Report(title, {**columns, "rows": [f"{self.n_samples:,}"]}, notes)

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """One row of the numbers, for "pandas", "polars" or "pyarrow".

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> list(ppa.information_bound([1, 2, 3], [1, 3, 2]).to_frame())
        ['bits', 'low', 'linear', 'ceiling', 'saturated']
        """
        return frame({**self._numbers(), "saturated": [self.saturated]}, backend)


def information_bound(
    x: Data,
    y: Data,
    *,
    groups: Data | None = None,
    missing: Missing = None,
    x_lags: Lags = None,
    y_lags: Lags = None,
    trials: Trials = None,
    dim: Hashable | None = None,
    seed: Seed = 0,
) -> InformationBound:
    """Estimate from below the bits that x and y share, whatever their distribution.

    Some rows distil each side to a few numbers and fit Gaussian mixtures to them. Other rows then
    measure how well the mixtures tell true pairs of rows from mismatched ones. A poor fit can only
    lower the result. No increasing change of a column changes it.

    Parameters
    ----------
    x : array of shape (n, p)
    y : array of shape (n, q)
        Continuous, discrete or mixed. A series is held out in runs.
    groups : array of shape (n,), optional
        A label per row, such as its subject. Groups are held out whole, and at least 6 are needed.
    missing, x_lags, y_lags, trials, dim
        As in `fit`.
    seed : int or numpy.random.Generator
        For the order in which rows are fitted and mismatched. None takes a fresh one.

    Returns
    -------
    InformationBound

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    >>> bound = ppa.information_bound(x, x**2 + 0.3 * noise)  # The truth is 1.63 bits.
    >>> round(bound.bits, 1), round(bound.linear, 1)
    (1.6, 0.0)
    """
    from .folds import choose_folds

    drawn = as_seed(seed)
    refuse_filling(missing)
    reading = {"groups": groups, "missing": missing, "trials": trials, "dim": dim}
    rows = untied(read_pair(x, y, x_lags=x_lags, y_lags=y_lags, in_memory=True, **reading))
    folds = choose_folds(rows, fewest_folds=3, fewest_units=2)
    if not folds.rows:
        if (count := len(rows.usable())) < 2:
            raise ValueError(f"x and y have {count} usable rows; give more")
        return InformationBound(0.0, 0.0, 0.0, 0.0, False, count, folds.held_out)
    found = core.information_bound(rows, folds.rows, folds.units, drawn)
    bits, low, linear, ceiling, saturated = found
    # A chance relation between slow series lasts from fold to fold, and so passes for a real one.
    chance = folds.chance_variance if folds.held_out == "runs" else 0.0
    usual, unusual = (_bits(times * chance) for times in CHANCE_MULTIPLES)
    bits, low, linear = max(bits - usual, 0.0), max(low - unusual, 0.0), max(linear - usual, 0.0)
    saturated &= low > 0
    return InformationBound(bits, low, linear, ceiling, saturated, folds.size, folds.held_out)


def _bits(squared_correlation: float) -> float:
    return float(-np.log2(1 - squared_correlation) / 2) if squared_correlation < 1 else np.inf
