"""What tests, intervals and held-out checks return, and the tables they print as."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._base.options import Pca, as_count, as_real
from .._base.report import Report, Tabulated, cells, frame
from .._data.arrays import Floats
from .._data.labels import Indices
from .._model.components import ByView, Components
from .._model.decomposition import views
from .._model.pairs import Pairs
from .._model.sparse import SparsePairs
from .._model.summary import fit_notes, reading_notes

_MOST_VIEWS_SHOWN = 4
_CRITERIA = {"pillai": "Pillai's trace", "hotelling": "Hotelling–Lawley trace", "roy": "Roy's root"}


def bits(correlations: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log1p(-(correlations**2)) / (-2 * np.log(2)))


def _carrier_notes(carriers: dict[int, str] | None) -> list[str]:
    return [
        f"Over half of pair {pair + 1} comes from {name} alone; check it, or fit without it."
        for pair, name in (carriers or {}).items()
    ]


def _notes(pairs: Pairs | Components | SparsePairs) -> list[str]:
    if isinstance(pairs, Pairs):
        return list(fit_notes(pairs))
    shrunk = isinstance(pairs, Components) and any(pairs.shrinkage)
    return [
        *reading_notes(pairs),
        *["The correlations are those of the shrunk covariance."] * shrunk,
    ]


class _Tabulated(Tabulated):
    """A result that prints as a table with a line for each pair."""

    @abstractmethod
    def _describe(self) -> Report:
        """The whole table, with no column for the pairs' numbers."""

    @abstractmethod
    def _numbers(self) -> dict[str, Floats]:
        """The same as numbers."""

    @property
    def _noun(self) -> str:
        return "component" if isinstance(getattr(self, "pairs", None), Components) else "pair"

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """The numbers for each pair, as a "pandas", "polars" or "pyarrow" data frame.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> list(ppa.significance([1, 2, 3, 4, 5], [1, 3, 2, 5, 4], method="wilks").to_frame())
        ['pair', 'r', 'lambda', 'F', 'df1', 'df2', 'p']
        """
        numbers = self._numbers()
        count = len(next(iter(numbers.values())))
        return frame({self._noun: np.arange(1, count + 1), **numbers}, backend)

    def _report(self, most_rows: int | None) -> Report:
        return self._describe().by_pair(most_rows, self._noun)


@dataclass(frozen=True, repr=False, eq=False)
class Significance(_Tabulated):
    """The result of `significance`.

    Attributes
    ----------
    p_values : array of shape (k,)
        For "x and y are uncorrelated from this pair on". They are never 0. Except in Wilks's test,
        they never fall from one pair to the next; and with over 32 pairs, testing stops once one
        has passed 0.25, and the rest are 1.
    method : {"sign-flip", "permutation", "shift", "wilks", "held-out"}
        The test that was used. The last is that of sparse pairs.
    pairs : Pairs, Components or SparsePairs
        The fit that was tested.
    resamples : int
        How many were made; 0 for Wilks's test and the held-out one.
    null : tuple of arrays
        For each pair that was resampled, the null distribution of `statistic`. A p-value can be
        larger than this alone suggests, since a pair may have further checks to pass. Many
        views and sparse pairs have none.
    f_values, degrees_of_freedom : arrays of shape (k,) and (k, 2), or None
        Rao's F, for Wilks's test.
    overall : dict or None
        For Wilks's test, the tests of all the pairs together: "wilks", "pillai", "hotelling" and
        "roy", each with `value`, `f`, `degrees_of_freedom` and `p`. Roy's p is a lower bound.
    labelled : bool
        Whether `groups` or `within` was given.
    groups : int or None
        How many groups, trials or trajectories were kept whole.
    serial : bool
        Whether the rows were also tested as a series.
    carriers : dict
        For each pair (from 0) of which one row or block holds over half, the name of that.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.significance([1, 2, 3, 4, 5], [1, 3, 2, 5, 4], method="wilks")
    Wilks's test (Rao's F): 0 of 1 pairs at the 5% level
    pair       r  lambda     F  df1  df2      p
       1  0.8000    0.36  5.33    1    3  0.104
    ...
    """

    p_values: Floats
    method: str
    pairs: Pairs | Components | SparsePairs
    resamples: int = 0
    null: tuple[Floats, ...] = ()
    f_values: Floats | None = None
    degrees_of_freedom: Floats | None = None
    labelled: bool = False
    observed: Floats | None = None
    statistic_name: str | None = None
    overall: dict[str, SimpleNamespace] | None = None
    groups: int | None = None
    serial: bool = False
    carriers: dict[int, str] | None = None

    @property
    def statistic(self) -> Floats:
        """Shape (k,): the bits from each pair on; with ``statistic="largest"``, the pair's own.

        For many views and for sparse pairs it is each one's own too.
        """
        return self._bits_onward() if self.observed is None else self.observed

    @property
    def wilks_lambda(self) -> Floats:
        """Shape (k,): the product of ``1 - r**2`` from each pair on."""
        onward = self._bits_onward() if self.statistic_name == "largest" else self.statistic
        return np.exp2(-2 * onward)

    def _bits_onward(self) -> Floats:
        return np.cumsum(self.pairs.information[::-1])[::-1]

    def count(self, level: float = 0.05) -> int:
        """How many pairs are significant before the first that is not. It needs no correction.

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
        return int(np.argmin(np.append(self.p_values <= level, False)))

    def _numbers(self) -> dict[str, Floats]:
        numbers = {"r": self.pairs.correlations}
        if self.f_values is not None and self.degrees_of_freedom is not None:
            above, below = self.degrees_of_freedom.T
            numbers |= {"lambda": self.wilks_lambda, "F": self.f_values, "df1": above, "df2": below}
        elif isinstance(self.pairs, Pairs):
            chance = np.full(len(self.p_values), np.nan)
            chance[: len(self.null)] = list(map(np.median, self.null))
            name = "bits" if self.statistic_name == "largest" else "bits from here on"
            numbers |= {name: self.statistic, "by chance": chance}
        return numbers | {"p": self.p_values}

    def _describe(self) -> Report:
        styles = {"r": ".4f", "lambda": ".4g", "F": ".2f", "df1": ".6g", "df2": ".6g", "p": ".3g"}
        columns: dict[str, Sequence[str]] = {
            name: cells(values, styles.get(name, ".3f")) for name, values in self._numbers().items()
        }
        name = f"{self.method.capitalize()} test, {self.resamples:,} resamples"
        name = "Wilks's test (Rao's F)" if self.method == "wilks" else name
        name = "Test on held-out rows" if self.method == "held-out" else name
        title = f"{name}: {self.count()} of {len(self.p_values)} {self._noun}s at the 5% level"
        notes = [self._hypothesis(), *_notes(self.pairs), *_carrier_notes(self.carriers)]
        if self.serial:
            notes.append(
                "Rows depend on their neighbours, so each pair was also tested on filtered rows."
                + ' If they are independent and only sorted, use method="permutation".'
                * isinstance(self.pairs, Pairs)
            )
        notes += [
            f"{_CRITERIA[name]} {test.value:.6g}: F = {test.f:.2f}, "
            f"p {'≥' if name == 'roy' else '='} {test.p:.3g}."
            for name, test in (self.overall or {}).items()
            if name in _CRITERIA
        ]
        return Report(title, columns, notes)

    def _hypothesis(self) -> str:
        units = "groups" if self.groups else "rows"
        if self.method == "permutation":
            return (
                f"Null hypothesis: from that pair on, x and y are independent, as the {units} are."
            )
        stated = "Null hypothesis: from that pair on, x and y are uncorrelated."
        if isinstance(self.pairs, Components):
            stated = "Null hypothesis: from that component on, the views are uncorrelated."
        if self.method == "wilks":
            return f"{stated} Rows are taken to be independent and Gaussian."
        return stated + f" The {self.groups} groups are kept whole." * bool(self.groups)


@dataclass(frozen=True, repr=False, eq=False)
class Intervals(_Tabulated):
    """The result of `bootstrap`. The last axis of each array holds the lower and the upper end.

    Attributes
    ----------
    correlations : array of shape (k, 2)
        The lower end is 0 for a pair that the default test, or the rows left out of each resample,
        do not confirm. The loadings of such a pair, or of pairs whose intervals overlap much, mean
        little.
    mutual_information : array of shape (2,), or None
        None for many views and for sparse pairs, whose bits do not add up.
    x_loadings, y_loadings : arrays of shape (k, p, 2) and (k, q, 2)
        For many views, those of the first two; see `loadings`.
    block : int
        Consecutive rows, or groups if `grouped`, that were drawn together.
    level : float
    resamples : int
    pairs : Pairs, Components or SparsePairs
        The fit that the intervals belong to.
    serial : bool
        Whether the rows were found to be a series.
    carriers : dict
        For each pair (from 0) of which one row or block holds over half, the name of that.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> intervals = ppa.bootstrap(x, x * [0, 2, 0] + noise, seed=0)
    >>> intervals.x_loadings.shape, intervals.largest_loadings(top=1)[0][0]
    ((3, 3, 2), 'x[1]')
    """

    correlations: Floats
    mutual_information: Floats | None
    x_loadings: Floats
    y_loadings: Floats
    block: int
    level: float
    resamples: int
    grouped: bool
    pairs: Pairs | Components | SparsePairs
    carriers: dict[int, str] | None = None
    serial: bool = False
    other_loadings: tuple[Floats, ...] = ()
    selection: tuple[Floats, ...] | None = None

    @property
    def loadings(self) -> ByView:
        """For each view, shape (k, columns, 2). The keys of a dict of views also index it."""
        names = self.pairs.view_keys if isinstance(self.pairs, Components) else ("x", "y")
        return ByView.of((self.x_loadings, self.y_loadings, *self.other_loadings), names)

    @property
    def x_selection(self) -> Floats | None:
        """Shape (k, p): with `keep`, the share of resamples in which each pair takes each variable.

        Even in noise some variable comes first, so read it only for pairs that are `confirmed`.
        """
        return None if self.selection is None else self.selection[0]

    @property
    def y_selection(self) -> Floats | None:
        """Shape (k, q): the same for y."""
        return None if self.selection is None else self.selection[1]

    def _view(self, pair: int, side: str | int) -> int:
        """The place of a side or a view, once it and the pair are known to exist."""
        names = self.pairs.names if isinstance(self.pairs, Components) else ("x", "y")
        if as_count(pair, "pair", least=0) >= len(self.pairs):
            raise ValueError(f"pair is {pair}, but there are {len(self.pairs)}, counted from 0")
        if isinstance(side, int) and 0 <= side < len(names):
            return side
        if side not in (*names, "x", "y"):
            raise ValueError(f"side is {side!r}; give " + " or ".join(f'"{n}"' for n in names))
        return names.index(side) if side in names else "xy".index(str(side))

    def most_selected(
        self, *, pair: int = 0, side: Literal["x", "y"] = "x", top: int = 10
    ) -> list[tuple[str, float]]:
        """The name and the share of resamples of the `top` variables that a sparse pair takes most.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 30))
        >>> y[:, 7] += 2 * x[:, 3]
        >>> ppa.bootstrap(x, y, keep=2, resamples=50, seed=0).most_selected(top=1)
        [('x[3]', 1.0)]
        """
        if self.selection is None:
            raise ValueError("these intervals are of no sparse pairs; give bootstrap keep=")
        place = self._view(pair, side)
        shares = self.selection[place][pair]
        order = np.argsort(-shares, kind="stable")[: as_count(top, "top")]
        return list(zip(self._names(place, order), shares[order].tolist(), strict=True))

    def _names(self, place: int, columns: Indices) -> list[str]:
        view = views(self.pairs)[place]
        return [view.names[j] if view.names else f"{view.label}[{j}]" for j in columns]

    @property
    def confirmed(self) -> NDArray[np.bool_]:
        """Shape (k,): whether each pair's interval leaves out 0."""
        return np.asarray(np.abs(self.correlations).min(axis=1) > 0)

    @property
    def timescales(self) -> Floats | None:
        """Shape (k, 2): the intervals of `Pairs.timescales`, or None without a lag.

        With shrinkage, the ends of `correlations` are first scaled up to the real scores' size.
        """
        if not isinstance(self.pairs, Pairs) or self.pairs.lag is None:
            return None
        shrunk, real = np.abs(self.pairs.correlations), np.abs(self.pairs.fitted_correlations)
        ends = np.sort(np.abs(self.correlations)) * (real / np.maximum(shrunk, 1e-300))[:, None]
        with np.errstate(divide="ignore"):
            return np.asarray(self.pairs.lag / np.abs(np.log(np.minimum(ends, 1))))

    def largest_loadings(
        self, *, pair: int = 0, side: str | int = "x", top: int = 10
    ) -> list[tuple[str, float, float, float]]:
        """The name, loading and interval of a pair's `top` variables. Pairs count from 0.

        `side` is "x" or "y", or a view's name or place.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 200, 2))
        >>> y = x * [2, 0] + noise
        >>> [(_, loading, low, high)] = ppa.bootstrap(x, y, seed=0).largest_loadings(top=1)
        >>> bool(0.9 < low < high <= 1)
        True
        """
        place = self._view(pair, side)
        loadings, (low, high) = (
            views(self.pairs)[place].loadings[pair],
            self.loadings[place][pair].T,
        )
        order = np.argsort(-np.abs(loadings), kind="stable")[: as_count(top, "top")]
        names = self._names(place, order)
        return list(zip(names, *(a[order].tolist() for a in (loadings, low, high)), strict=True))

    def _numbers(self) -> dict[str, Floats]:
        low, high = self.correlations.T
        numbers = {"r": self.pairs.correlations, "from": low, "to": high}
        if self.timescales is not None:
            shortest, longest = self.timescales.T
            numbers |= {
                "timescale": np.asarray(getattr(self.pairs, "timescales", None)),
                "at least": shortest,
                "at most": longest,
            }
        return numbers

    def _describe(self) -> Report:
        drawn = "groups" if self.grouped else "rows"
        drawn = f"blocks of {self.block} {drawn}" if self.block > 1 else drawn
        title = f"{100 * self.level:g}% intervals, {self.resamples:,} resamples of {drawn}"
        if self.mutual_information is not None:
            title += ": {:.3f} to {:.3f} bits".format(*self.mutual_information)
        columns: dict[str, Sequence[str]] = {
            name: cells(values, ".4f" if name in ("r", "from", "to") else ".4g")
            for name, values in self._numbers().items()
        }
        names = self.pairs.names if isinstance(self.pairs, Components) else ("x", "y")
        heading = "strongest" if self.selection is None else "most selected"
        for place, name in enumerate(names if len(names) <= _MOST_VIEWS_SHOWN else ()):
            columns[f"{heading} {'of ' * isinstance(self.pairs, Components)}{name}"] = [
                self._highlight(pair, place) if confirmed else "-"
                for pair, confirmed in enumerate(self.confirmed)
            ]
        notes = [*_notes(self.pairs), *_carrier_notes(self.carriers)]
        if self.serial:
            notes.append("Rows were taken as a series. If they are only sorted, pass block=1.")
        return Report(title, columns, notes)

    def _highlight(self, pair: int, place: int) -> str:
        if self.selection is None:
            [entry] = self.largest_loadings(pair=pair, side=place, top=1)
            return "{} {:.2f} ({:.2f} to {:.2f})".format(*entry)
        return "{} ({:.0%})".format(*self.most_selected(pair=pair, side="y" if place else "x")[0])


@dataclass(frozen=True, repr=False, eq=False)
class HeldOut(_Tabulated):
    """The result of `cross_validate`.

    Attributes
    ----------
    correlations : array of shape (k,)
        Each pair's signed correlation on held-out rows, averaged over the folds. With a grid for
        `pca` or `keep`, each fold is scored at the value that the other folds favour. The best of
        a grid of shrinkages is slightly flattering; `significance` is the test.
    shrinkage : float or (float, float)
        The value chosen, at which the other attributes are given.
    pca : int, float, a pair of them, or None
        Likewise.
    folds : array of shape (n,), or None
        The fold of each row that has all its delayed copies, from 0; −1 if it was dropped. None for
        a tall table that is not in memory.
    fold_correlations : array of shape (folds, k)
    training_correlations : array of shape (k,)
        The same average on the rows that were fitted.
    grid : array of shape (g, views)
        The shrinkages tried, for x and for y, or for each view.
    curve : array of shape (g, k)
        The held-out correlations at each.
    pca_grid : tuple
    pca_curve : array of shape (len(pca_grid), k)
        The same for `pca`, each at its best shrinkage; 0 for a pair that it leaves out.
    keep, keep_grid, keep_curve
        For sparse pairs, the same for the counts of variables in x and in y.
    serial : bool
        Whether the rows are a series, and so were held out in runs.
    innovations : bool
        Whether that series was too short for its memory to support a check. The correlations are
        then those of what is new in each row, given the rows before it.
    fold_vamp_scores : array of shape (folds,), or None
        With a lag, each fold's `vamp_score`.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> ppa.cross_validate(x, x + noise, k=2, shrinkage=[0.0, 0.1, 0.5]).curve.shape
    (3, 2)
    """

    correlations: Floats
    shrinkage: float | tuple[float, ...]
    folds: Indices | None
    fold_correlations: Floats
    training_correlations: Floats
    grid: Floats
    curve: Floats
    serial: bool = False
    innovations: bool = False
    pca: Pca = None
    pca_grid: tuple[Pca, ...] = ()
    pca_curve: Floats | None = None
    fold_vamp_scores: Floats | None = None
    keep: tuple[int, int] | None = None
    keep_grid: tuple[tuple[int, int], ...] = ()
    keep_curve: Floats | None = None

    @property
    def _noun(self) -> str:
        return "component" if self.grid.shape[1] > 2 else "pair"

    @property
    def information(self) -> Floats:
        """Shape (k,): the bits in each held-out correlation; 0 where that has the wrong sign.

        For many views, these are what two scores would share at that correlation.
        """
        signs = np.where(self.training_correlations < 0, -1, 1)
        return bits(np.maximum(self.correlations * signs, 0.0))

    @property
    def vamp_score(self) -> float | None:
        """With a lag, the held-out VAMP-2 score of the k pairs, averaged over the folds.

        As in deeptime, it is the sum of the squared correlations between the held-out latent
        numbers' spans, plus 1 for the constant function.
        """
        return None if self.fold_vamp_scores is None else float(self.fold_vamp_scores.mean())

    @property
    def mutual_information(self) -> float:
        """Their sum."""
        return float(self.information.sum())

    def _numbers(self) -> dict[str, Floats]:
        return {
            "fitted r": self.training_correlations,
            "held-out r": self.correlations,
            "worst fold": self.fold_correlations.min(axis=0),
            "best fold": self.fold_correlations.max(axis=0),
        } | ({"bits": self.information} if self._noun == "pair" else {})

    def _describe(self) -> Report:
        def chosen(name: str, value: object, count: int) -> str:
            return f"{name} {value}" + f" (chosen from {count})" * (count > 1)

        amount = self.shrinkage if isinstance(self.shrinkage, tuple) else round(self.shrinkage, 6)
        title = f"Held out in {len(self.fold_correlations)} folds, with "
        title += chosen("shrinkage", amount, len(self.grid))
        if self.pca is not None:
            title += " and " + chosen("pca", self.pca, len(self.pca_grid))
        if self.keep is not None:
            title += " and " + chosen("keep", "{} + {}".format(*self.keep), len(self.keep_grid))
        if self.vamp_score is not None:
            title += f": VAMP-2 score {self.vamp_score:.4f}"
        columns: dict[str, Sequence[str]] = {
            name: cells(values, ".3f" if name == "bits" else ".4f")
            for name, values in self._numbers().items()
        }
        note = "These are correlations of the latent numbers, not those of the shrunk covariance."
        notes = [note] if np.any(self.shrinkage) and self.keep is None else []
        if self.innovations:
            notes.append(
                "The rows hold too little independent information to support a held-out check: a "
                "chance relation would last from fold to fold. So these are the correlations of "
                "the innovations, which are what is new in each row given those before it."
            )
        if self.serial:
            advice = " If they are only sorted, give your own folds."
            notes.append("Rows were taken as a series." + advice * (self.fold_vamp_scores is None))
        return Report(title, columns, notes)
