"""Pairs whose maps each use a few of the variables."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.options import Missing, Trials, as_count
from .._base.report import Report, Tabulated, cells, counted, frame
from .._data.arrays import Data, Floats
from .decomposition import Decomposition, View, views
from .fields import FIELDS, Field, Fields, checked, leading_pairs
from .new_rows import NewRows, on_grid
from .summary import as_frame, listed, per_view, reading_notes

CHANCE = 4.5
"""In standard errors: in noise, the best of many held-out correlations seldom gets there."""
_TABLE = FIELDS | {
    "joint_information": Field("k", "array", 0, np.inf, gaps=True),
    "keep": Field("v", "count", 1, 2**62, shared=True),
    "keep_grid": Field("gv", "array", 1, 2**62),
    "keep_curve": Field("g", "array", -1, 1),
}


def strongest_first(view: View, pair: int) -> NDArray[np.intp]:
    """The columns that a pair's map uses, by descending standardised weight."""
    columns = np.flatnonzero(view.map[pair])
    with np.errstate(over="ignore"):  # A damaged file may hold any weights.
        return columns[np.argsort(-np.abs(view.map[pair] * view.std)[columns], kind="stable")]


class SparsePairs(Decomposition, Tabulated):
    """Pairs that each use a few variables, in the order found. Immutable; made by `fit_sparse`.

    The scores have unit variance. Unlike ordinary pairs, they may correlate a little across pairs.

    Attributes
    ----------
    correlations, information : arrays of shape (k,)
        The scores' own on the fitted rows, which the choice of variables flatters.
    held_out_correlations : array of shape (k,), or None
        If `keep` or `shrinkage` was "auto", the correlations on rows left out of the search.
    x_map, y_map : arrays of shape (k, p) and (k, q)
        Zero but for the chosen variables.
    x_loadings, y_loadings : arrays of shape (k, p) and (k, q)
        Every variable's correlation with the scores, chosen or not.
    keep : (int, int)
    keep_grid, keep_curve : arrays of shape (g, 2) and (g,), or None
        With ``keep="auto"``, the counts that were tried, and the first pair's held-out r at each.
    shrinkage : (float, float)
        What the search used.
    x_mean, y_mean, x_spread, y_spread, x_names, y_names, n_samples, rows_dropped
        As in `Pairs`.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 50))
    >>> y[:, 7] += 2 * x[:, 3] + x[:, 4]
    >>> ppa.fit_sparse(x, y, keep=(2, 1))
    1 sparse pair of 2 + 1 among 50 + 50 columns, from 100 rows
    pair  fitted r  x, strongest first  y, strongest first
       1    0.9154                3, 4                   7
    Searched with shrinkage 0.118.
    The choice inflates r, even in noise; cross_validate gives what holds up.
    """

    _KIND = "sparse pairs"
    joint_information: Floats
    keep: tuple[int, int]
    keep_grid: Floats | None = None
    keep_curve: Floats | None = None

    def _selected(self, side: int) -> list[list[Any]]:
        view = views(self)[side]
        labels = view.names or range(len(view.mean))
        return [[labels[column] for column in np.flatnonzero(weights)] for weights in view.map]

    @property
    def x_selected(self) -> list[list[Any]]:
        """For each pair, the names of the chosen columns of x, or else their indices, in order."""
        return self._selected(0)

    @property
    def y_selected(self) -> list[list[Any]]:
        """The same for y."""
        return self._selected(1)

    @property
    def frontier(self) -> Floats:
        """Shape (k,): the bits that the first 1, 2, … pairs keep together.

        They are NaN once the scores are as many as the rows, which would make them infinite.
        """
        return self.joint_information

    @property
    def mutual_information(self) -> float:
        """The bits that all the pairs keep together."""
        return float(self.frontier[-1]) if len(self) else 0.0

    @property
    def unbiased_information(self) -> None:
        """None, since the bias from choosing the variables is unknown."""
        return None

    @property
    def fitted_correlations(self) -> Floats:
        """The same as `correlations`."""
        return self.correlations

    @property
    def x_cross_loadings(self) -> Floats:
        """Shape (k, p): the correlation of each variable of x with each pair's scores from y."""
        return np.where(np.isnan(self.x_loadings), np.nan, np.asarray(self.x_cut_cross_loadings))

    @property
    def y_cross_loadings(self) -> Floats:
        """Shape (k, q): the correlation of each variable of y with each pair's scores from x."""
        return np.where(np.isnan(self.y_loadings), np.nan, np.asarray(self.y_cut_cross_loadings))

    def top(self, k: int) -> SparsePairs:
        """The first `k` pairs.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 8))
        >>> len(ppa.fit_sparse(x, y, keep=2, k=3).top(2).frontier)
        2
        """
        if (count := as_count(k, "k", least=0)) > len(self):
            raise ValueError(f"k is {count}, but there are only {len(self)} pairs; ask for no more")
        return SparsePairs(
            leading_pairs(vars(self), count) | {"joint_information": self.frontier[:count]}
        )

    def encode_x(
        self,
        x: Data,
        *,
        confounds: Data | None = None,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
        labelled: bool = False,
    ) -> Any:
        """The scores of rows of x, which has all its columns, as in `Pairs.encode_x`.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit_sparse([[1, 5], [2, 0], [3, 5]], [1, 2, 4], keep=1).encode_x([[4, 9]])
        array([[2.]])
        """
        return NewRows(self, {"x": x}, confounds, missing, trials, dim, labelled).encode("x")

    def encode_y(
        self,
        y: Data,
        *,
        confounds: Data | None = None,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
        labelled: bool = False,
    ) -> Any:
        """The same for y.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit_sparse([1, 2, 4], [[1, 5], [2, 0], [3, 5]], keep=1).encode_y([[4, 9]])
        array([[2.]])
        """
        return NewRows(self, {"y": y}, confounds, missing, trials, dim, labelled).encode("y")

    def score(
        self,
        x: Data,
        y: Data,
        *,
        confounds: Data | None = None,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
    ) -> Floats:
        """Shape (k,): each pair's signed correlation on these rows, which is the held-out check.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit_sparse([1, 2, 3], [1, 3, 2], keep=1).score([1, 2, 3], [6, 5, 4]).round(6)
        array([-1.])
        """
        return NewRows(self, {"x": x, "y": y}, confounds, missing, trials, dim).score()

    def _statistics(self) -> dict[str, Floats]:
        held_out = self.held_out_correlations
        return {"fitted r": self.correlations} | (
            {} if held_out is None else {"held-out r": held_out}
        )

    def _notes(self) -> Iterator[str]:
        yield from reading_notes(self)
        for view, keep in zip(views(self), self.keep, strict=True):
            if (fewest := np.count_nonzero(view.map, axis=1).min(initial=keep)) < keep:
                yield f"A map of {view.label} has only {fewest} variables: no other adds anything."
        yield f"Searched with shrinkage {per_view(self.shrinkage, 'xy')}."
        if self.held_out_correlations is None:
            yield "The choice inflates r, even in noise; cross_validate gives what holds up."
        elif (self.held_out_correlations > CHANCE / np.sqrt(self.n_samples or 1)).any():
            yield "The held-out r also chose the settings, so it runs a little high."
        elif len(self):
            yield "No pair holds up clearly on rows left out, so these variables may be noise."

    def _report(self, most_rows: int | None) -> Report:
        columns: dict[str, Sequence[str]] = {
            heading: cells(values, ".4f") for heading, values in self._statistics().items()
        }
        for view in views(self):
            chosen = (listed(view, strongest_first(view, pair)) for pair in range(len(self)))
            columns[f"{view.label}, strongest first"] = list(chosen)
        title = (
            f"{counted(len(self), 'sparse pair')} of {self.keep[0]} + {self.keep[1]} among "
            f"{len(self.x_mean):,} + {len(self.y_mean):,} columns, from "
            f"{counted(self.n_samples or 0, 'row')}"
        )
        return Report(title, columns, list(self._notes())).by_pair(most_rows)

    def to_frame(self, of: str = "selected", *, backend: str = "pandas") -> Any:
        """The chosen variables as a data frame, or another table.

        Parameters
        ----------
        of : {"selected", "pairs", "x_loadings", "x_cross_loadings", "x_map", or one of y's}
            ``"selected"`` has a row for each chosen variable of each pair, strongest first. Its
            weights apply to standardised variables. The others are as in `Pairs.to_frame`.
        backend : {"pandas", "polars", "pyarrow"}

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit_sparse([[5, 1], [0, 2], [5, 3]], [1, 2, 4], keep=1).to_frame().round(3)
           pair side variable  weight  loading
        0     1    x        1     1.0      1.0
        1     1    y        0     1.0      1.0
        """
        if isinstance(of, str) and of == "pairs":
            numbers = {"pair": np.arange(1, len(self) + 1)}
            return frame(numbers | self._statistics() | {"bits together": self.frontier}, backend)
        if not isinstance(of, str) or of != "selected":
            return as_frame(self, of, backend)
        entries = [
            (
                pair + 1,
                view.label,
                view.names[j] if view.names else str(j),
                view.map[pair, j] * view.std[j],
                view.loadings[pair, j],
            )
            for pair in range(len(self))
            for view in views(self)
            for j in strongest_first(view, pair)
        ]
        headings = enumerate(["pair", "side", "variable", "weight", "loading"])
        return frame({heading: [entry[i] for entry in entries] for i, heading in headings}, backend)

    def to_xarray(self, of: str) -> Any:
        """A member with an entry for each variable, on its side's grid, as in `Pairs.to_xarray`.

        Examples
        --------
        >>> import numpy as np, xarray as xr, ppa_rs as ppa
        >>> values = np.random.default_rng(0).normal(size=(100, 2, 3))
        >>> field = xr.DataArray(values, dims=("time", "lat", "lon"))
        >>> ppa.fit_sparse(field, values[:, 1, 0], keep=1).to_xarray("x_map").values[0] != 0
        array([[False, False, False],
               [ True, False, False]])
        """
        return on_grid(self, of)

    def __setstate__(self, saved: Fields) -> None:
        fields = {name: value for name, value in saved.items() if name != "version"}
        super().__init__(checked(fields, SparsePairs, _TABLE))
