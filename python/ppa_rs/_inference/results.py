"""What tests, intervals and held-out checks return, and the tables they print as."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._base.options import as_count, as_real
from .._base.report import Report, cells
from .._data.arrays import Floats
from .._data.labels import Indices
from .._model.decomposition import views
from .._model.pairs import Pairs
from .._model.summary import fit_notes

_ROWS_IN_REPR = 10


def bits(correlations: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log1p(-(correlations**2)) / (-2 * np.log(2)))


class _Tabulated(ABC):
    """A result that prints as a table with a line for each pair."""

    @abstractmethod
    def _describe(self) -> Report:
        """The whole table, with no column for the pairs' numbers."""

    def summary(self) -> str:
        """The table, with every pair.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 200, 2))
        >>> y = x * [2, 0] + noise
        >>> print(ppa.significance(x, y, seed=0).summary())
        Permutation test, 1,000 resamples: ...
        """
        return self._describe().by_pair(None).text()

    def __repr__(self) -> str:
        return self._describe().by_pair(_ROWS_IN_REPR).text()

    def _repr_html_(self) -> str:
        return self._describe().by_pair(_ROWS_IN_REPR).html()


@dataclass(frozen=True, repr=False, eq=False)
class Significance(_Tabulated):
    """The result of `significance`.

    Attributes
    ----------
    p_values : array of shape (k,)
        For "there is nothing from this pair on". They are never 0, and never fall from one pair to
        the next. With shrinkage, testing may stop once a p-value has passed 0.25, and the rest
        are then 1.
    method : {"permutation", "shift", "wilks"}
        The test that was used.
    pairs : Pairs
        The fit that was tested.
    resamples : int
        How many were made; 0 for Wilks's test.
    null : tuple of arrays
        For each pair that was resampled, the null distribution of `statistic`.
    f_values, degrees_of_freedom : arrays of shape (k,) and (k, 2), or None
        Rao's F, for Wilks's test.
    labelled : bool
        Whether `groups` or `within` was given.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.significance([1, 2, 3, 4, 5], [1, 3, 2, 5, 4], method="wilks")
    Wilks's test (Rao's F): 0 of 1 pairs at the 5% level
    pair       r  lambda     F  df1  df2      p
       1  0.8000    0.36  5.33    1    3  0.104
    """

    p_values: Floats
    method: str
    pairs: Pairs
    resamples: int = 0
    null: tuple[Floats, ...] = ()
    f_values: Floats | None = None
    degrees_of_freedom: Floats | None = None
    labelled: bool = False

    @property
    def statistic(self) -> Floats:
        """Shape (k,): the bits from each pair on."""
        return np.cumsum(self.pairs.information[::-1])[::-1]

    @property
    def wilks_lambda(self) -> Floats:
        """Shape (k,): the product of ``1 - r**2`` from each pair on."""
        return np.exp2(-2 * self.statistic)

    def count(self, level: float = 0.05) -> int:
        """How many pairs are significant at this level. It needs no further correction.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 200, 2))
        >>> y = x * [2, 0] + noise
        >>> ppa.significance(x, y, seed=0).count(0.01)
        1
        """
        if not 0 < as_real(level, "level") < 1:
            raise ValueError(f"level is {level}; give a number in (0, 1), such as 0.05")
        return int(np.count_nonzero(self.p_values <= level))

    def _describe(self) -> Report:
        columns: dict[str, Sequence[str]] = {"r": cells(self.pairs.correlations, ".4f")}
        notes = list(fit_notes(self.pairs))
        if self.f_values is not None and self.degrees_of_freedom is not None:
            name = "Wilks's test (Rao's F)"
            columns["lambda"] = cells(self.wilks_lambda, ".4g")
            columns["F"] = cells(self.f_values, ".2f")
            columns["df1"], columns["df2"] = (cells(df, ".6g") for df in self.degrees_of_freedom.T)
        else:
            name = f"{self.method.capitalize()} test, {self.resamples:,} resamples"
            chance = cells(map(np.median, self.null), ".3f")
            columns["bits from here on"] = cells(self.statistic, ".3f")
            columns["by chance"] = chance + ["-"] * (len(self.p_values) - len(chance))
        if self.method == "shift" and self.labelled:
            notes.append(
                "Rows were taken as a series, even given their labels. If they are also sorted by "
                'something else, add that to the labels, or use method="permutation".'
            )
        elif self.method == "shift":
            notes.append(
                "Rows were taken as a series. If they are only sorted by a label, pass that as "
                'within= or confounds=, or use method="permutation".'
            )
        columns["p"] = cells(self.p_values, ".3g")
        title = f"{name}: {self.count()} of {len(self.p_values)} pairs at the 5% level"
        return Report(title, columns, notes)


@dataclass(frozen=True, repr=False, eq=False)
class Intervals(_Tabulated):
    """The result of `bootstrap`. The last axis of each array holds the lower and the upper end.

    Attributes
    ----------
    correlations : array of shape (k, 2)
        The lower end is 0 for a pair that the rows left out of each resample do not confirm. The
        loadings of such a pair, or of pairs whose intervals overlap much, mean little.
    mutual_information : array of shape (2,)
    x_loadings, y_loadings : arrays of shape (k, p, 2) and (k, q, 2)
    block : int
        Consecutive rows, or groups if `grouped`, that were drawn together.
    level : float
    resamples : int
    pairs : Pairs
        The fit that the intervals belong to.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> intervals = ppa.bootstrap(x, x * [0, 2, 0] + noise, seed=0)
    >>> intervals.x_loadings.shape, intervals.largest_loadings(top=1)[0][0]
    ((3, 3, 2), 'x[1]')
    """

    correlations: Floats
    mutual_information: Floats
    x_loadings: Floats
    y_loadings: Floats
    block: int
    level: float
    resamples: int
    grouped: bool
    pairs: Pairs

    def largest_loadings(
        self, *, pair: int = 0, side: Literal["x", "y"] = "x", top: int = 10
    ) -> list[tuple[str, float, float, float]]:
        """The name, loading and interval of a pair's `top` variables. Pairs count from 0.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 200, 2))
        >>> y = x * [2, 0] + noise
        >>> [(_, loading, low, high)] = ppa.bootstrap(x, y, seed=0).largest_loadings(top=1)
        >>> bool(0.9 < low < high <= 1)
        True
        """
        if side not in ("x", "y"):
            raise ValueError(f'side is {side!r}; give "x" or "y"')
        if as_count(pair, "pair", least=0) >= len(self.pairs):
            raise ValueError(f"pair is {pair}, but there are {len(self.pairs)}, counted from 0")
        view = views(self.pairs)["xy".index(side)]
        loadings, (low, high) = view.loadings[pair], getattr(self, f"{side}_loadings")[pair].T
        order = np.argsort(-np.abs(loadings), kind="stable")[: as_count(top, "top")]
        names = [view.names[j] if view.names else f"{side}[{j}]" for j in order]
        return list(zip(names, *(a[order].tolist() for a in (loadings, low, high)), strict=True))

    def _describe(self) -> Report:
        drawn = "groups" if self.grouped else "rows"
        drawn = f"blocks of {self.block} {drawn}" if self.block > 1 else drawn
        low, high = self.mutual_information
        title = (
            f"{100 * self.level:g}% intervals, {self.resamples:,} resamples of {drawn}: "
            f"{low:.3f} to {high:.3f} bits"
        )
        columns: dict[str, Sequence[str]] = {"r": cells(self.pairs.correlations, ".4f")}
        columns["from"], columns["to"] = (cells(ends, ".4f") for ends in self.correlations.T)
        for side in ("x", "y"):
            strongest = [
                self.largest_loadings(pair=pair, side=side, top=1)[0] if low > 0 else None
                for pair, low in enumerate(self.correlations[:, 0])
            ]
            columns[f"strongest {side}"] = [
                "{} {:.2f} ({:.2f} to {:.2f})".format(*entry) if entry else "-"
                for entry in strongest
            ]
        notes = list(fit_notes(self.pairs))
        if self.block > 1 and not self.grouped:
            notes.append("Rows were taken as a series. If they are only sorted, pass block=1.")
        return Report(title, columns, notes)


@dataclass(frozen=True, repr=False, eq=False)
class HeldOut(_Tabulated):
    """The result of `cross_validate`.

    Attributes
    ----------
    correlations : array of shape (k,)
        Each pair's signed correlation on held-out rows, averaged over the folds. As the best of a
        grid they are slightly flattering; `significance` is the test.
    shrinkage : float or (float, float)
        The value chosen, at which the other attributes are given.
    folds : array of shape (n,)
        The fold of each row, from 0; −1 if it was dropped.
    fold_correlations : array of shape (folds, k)
    training_correlations : array of shape (k,)
        The same average on the rows that were fitted.
    grid : array of shape (g, 2)
        The shrinkages tried, for x and for y.
    curve : array of shape (g, k)
        The held-out correlations at each.
    serial : bool
        Whether the rows were found to be a series, and so were held out in runs.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> ppa.cross_validate(x, x + noise, k=2, shrinkage=[0.0, 0.1, 0.5]).curve.shape
    (3, 2)
    """

    correlations: Floats
    shrinkage: float | tuple[float, float]
    folds: Indices
    fold_correlations: Floats
    training_correlations: Floats
    grid: Floats
    curve: Floats
    serial: bool = False

    @property
    def information(self) -> Floats:
        """Shape (k,): the bits in each held-out correlation; 0 where that is negative."""
        return bits(np.maximum(self.correlations, 0.0))

    @property
    def mutual_information(self) -> float:
        """Their sum."""
        return float(self.information.sum())

    def _describe(self) -> Report:
        title = f"Held out in {len(self.fold_correlations)} folds, with shrinkage {self.shrinkage}"
        if len(self.grid) > 1:
            title += f" (chosen from {len(self.grid)})"
        columns: dict[str, Sequence[str]] = {
            "fitted r": cells(self.training_correlations, ".4f"),
            "held-out r": cells(self.correlations, ".4f"),
            "worst fold": cells(self.fold_correlations.min(axis=0), ".4f"),
            "best fold": cells(self.fold_correlations.max(axis=0), ".4f"),
            "bits": cells(self.information, ".3f"),
        }
        note = "These are correlations of the latent numbers, not those of the shrunk covariance."
        notes = [note] if np.any(self.shrinkage) else []
        if self.serial:
            notes.append(
                "Rows were taken as a series. If they are only sorted, shuffle them first."
            )
        return Report(title, columns, notes)
