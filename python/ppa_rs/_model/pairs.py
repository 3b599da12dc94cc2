"""The result of a fit, and what can be asked of it."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._base import core
from .._base.options import Missing, Trials, as_count, as_real
from .._data.arrays import Data, Floats
from .decomposition import Decomposition
from .fields import Fields, checked, leading_pairs, migrated, select, swapped
from .new_rows import NewRows, decoded, decoding, on_grid, signal_map, takes_plain_rows
from .summary import as_frame, describe


class Pairs(Decomposition):
    """Principal pairs, most informative first. Immutable; made by `fit` and its relatives.

    Pair i is ``u[i] = x_map[i] @ (x - x_mean)`` and ``v[i] = y_map[i] @ (y - y_mean)``. Each has
    unit variance, and is correlated only with its partner.

    For a stack, the arrays, `rank`, the counts and the bits have its leading axes, missing pairs
    are padded with zeros, and ``pairs[i]`` is one problem.

    Attributes
    ----------
    correlations : array of shape (k,)
        In [0, 1], descending. For a reversible fit, signed and by descending size.
    information : array of shape (k,)
        Bits per pair, ``-log2(1 - r**2) / 2``; ``inf`` for an exact pair.
    x_map, y_map : arrays of shape (k, p) and (k, q)
    x_loadings, y_loadings : arrays of shape (k, p) and (k, q)
        Each variable's correlation with each pair. A pair's largest x loading is positive.
    x_mean, y_mean, x_spread, y_spread : arrays of shape (p,) and (q,)
        Means and standard deviations; the latter are 0 for a constant column.
    rank : (int, int)
        The directions kept on each side.
    doubted_directions : (int, int)
        Those dropped as likely rounding error from an earlier step; ``epsilon=0`` keeps them.
    held_out_correlations : array of shape (k,), or None
        With ``shrinkage="auto"``, each pair's correlation on rows left out of the fit; NaN for
        pairs that the folds had too few rows to give.
    n_samples : int, float or None
        The rows used, counted by their weights.
    rows_dropped : int
        Incomplete rows skipped.
    x_names, y_names : tuple of str, or None
    shrinkage : (float, float)
        With shrinkage, correlations and bits are those of the shrunk covariance.
    lag : int or None
    x_lags, y_lags : tuple of int, or None
        The lags of a side's copies, which then lie side by side in its maps and loadings.
    absent_dates : int
        The stamps that a date index skipped, under lags.
    reversible : bool

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.fit([1, 2, 3, 4, 5], [1, 3, 2, 5, 4])
    1 principal pair of 1 + 1 columns, from 5 rows: 0.737 bits (0.458 unbiased)
    pair       r   bits  running share  x variance  y variance
       1  0.8000  0.737         100.0%      100.0%      100.0%
    The correction for bias holds only for independent rows.
    """

    _KIND = "pairs"

    def __getitem__(self, key: Any) -> Pairs:
        return Pairs(select(vars(self), key))

    def _refuse_stack(self, what: str) -> None:
        if self.correlations.ndim > 1:
            raise ValueError(f"{what} works on one problem, not a stack; pick one with pairs[i]")

    def top(self, k: int | None = None, *, fraction: float | None = None) -> Pairs:
        """The leading `k` pairs, or the fewest that keep `fraction` of the bits.

        With infinite pairs, `fraction` keeps those and that share of the finite rest.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> matrix = np.eye(4) + np.diag([0.9, 0.1], 2) + np.diag([0.9, 0.1], -2)
        >>> ppa.from_covariance(matrix, split=2).top(fraction=0.9).correlations
        array([0.9])
        """
        if (k is None) == (fraction is None):
            raise TypeError("top needs either a number of pairs or fraction=, and not both")
        count = self._count_for(fraction) if k is None else as_count(k, "k", least=0)
        held = self.correlations.shape[-1]
        if count > held:
            raise ValueError(f"k is {count}, but there are only {held} pairs; ask for no more")
        return Pairs(leading_pairs(vars(self), count))

    def swapped(self) -> Pairs:
        """The same pairs from y to x, with the same signs: its `predict` takes y and gives x.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [10, 30, 20]).swapped().predict([40])
        array([[3.]])
        """
        return Pairs(swapped(vars(self)))

    def _count_for(self, fraction: float | None) -> int:
        self._refuse_stack("top(fraction=)")
        fraction = as_real(fraction, "fraction")
        if not 0 < fraction <= 1:
            raise ValueError(f"fraction is {fraction}; give a share of the bits in (0, 1]")
        finite = self.information[np.isfinite(self.information)]
        kept = np.concatenate([[0.0], np.cumsum(finite)])
        return len(self.information) - len(finite) + int(np.searchsorted(kept, fraction * kept[-1]))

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
        """The latent numbers u of rows of x: shape (n, p) to (n, k).

        Here and in `encode_y`, `predict` and `signal`, every result lines up with its rows. A row
        that lacks a lagged copy gives NaN, and so does an incomplete one with ``missing="drop"``;
        after a fit with ``missing="impute"`` its gaps are filled as the fit's were.
        A list of trajectories or trials gives a list, and a 3-D array a 3-D array.

        Parameters
        ----------
        x : array of shape (n, p), or several
        confounds, missing, trials, dim
            As in `fit`. The last two are needed only where the input leaves them in doubt.
        labelled : bool
            For a frame or an xarray give one of the same kind, with its index or coordinates.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [1, 3, 2]).encode_x([2, 4])
        array([[0.],
               [2.]])
        """
        usual = confounds is None and missing is None and trials is None and dim is None
        if usual and labelled is False and (rows := self._plain(x, self.x_mean)) is not None:
            return core.affine((rows,), ("x",), self.x_mean, self.x_map, None)
        return self._read({"x": x}, confounds, missing, trials, dim, labelled).encode("x")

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
        """The latent numbers v of rows of y: shape (n, q) to (n, k).

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [1, 3, 2]).encode_y([1])
        array([[-1.]])
        """
        usual = confounds is None and missing is None and trials is None and dim is None
        if usual and labelled is False and (rows := self._plain(y, self.y_mean)) is not None:
            return core.affine((rows,), ("y",), self.y_mean, self.y_map, None)
        return self._read({"y": y}, confounds, missing, trials, dim, labelled).encode("y")

    def _plain(self, rows: Data, mean: Floats) -> Any:
        """A call on a few rows is all overhead, so arrays that need no reading skip the reader."""
        if type(rows) is np.ndarray and rows.shape == mean.shape:
            rows = rows[None]
        plain = core.is_plain(rows) and rows.shape[1:] == mean.shape and takes_plain_rows(self)
        return rows if plain else None

    def decode_x(self, u: Data, *, labelled: bool = False) -> Any:
        """Rows of x as well as their latent numbers can tell them: shape (n, k) to (n, p).

        With as many pairs as columns this undoes `encode_x`, but what the fit removed (confounds,
        the mean over trials) stays removed.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [1, 3, 2]).decode_x([2.0])
        array([[4.]])
        """
        self._refuse_stack("decode_x")
        return decoded(self, "x", u, labelled)

    def decode_y(self, v: Data, *, labelled: bool = False) -> Any:
        """The same for y: shape (n, k) to (n, q).

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [10, 30, 20]).decode_y([-1.0])
        array([[10.]])
        """
        self._refuse_stack("decode_y")
        return decoded(self, "y", v, labelled)

    def predict(
        self,
        x: Data,
        *,
        confounds: Data | None = None,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
        labelled: bool = False,
    ) -> Any:
        """y as well as these pairs can tell it: shape (n, p) to (n, q).

        With all the pairs this is least squares. The most informative pairs need not explain the
        most variance; `summary` shows both.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [1, 3, 2]).predict([4])
        array([[3.]])
        """
        usual = confounds is None and missing is None and trials is None and dim is None
        rows = self._plain(x, self.x_mean) if usual and labelled is False else None
        if rows is not None and len(self) > 0:
            latent = core.affine((rows,), ("x",), self.x_mean, self.x_map, None)
            return core.affine((latent,), ("x",), *decoding(self), self.y_mean)
        return self._read({"x": x}, confounds, missing, trials, dim, labelled).predict()

    def score(
        self,
        x: Data,
        y: Data | None = None,
        *,
        confounds: Data | None = None,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
    ) -> Floats:
        """Shape (k,): each pair's signed correlation on these rows, which is the held-out check.

        A pair that does not vary on these rows scores 0. For a lagged fit, leave y out to pair x
        with its own future, here and in `signal`.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [1, 3, 2]).score([1, 2, 3], [6, 5, 4]).round(6)
        array([-1.])
        """
        usual = confounds is None and missing is None and trials is None and dim is None
        if usual and (rows := self._both_plain(x, y)) and len(rows[0]) == len(rows[1]) > 1:
            return core.column_correlations(self.encode_x(rows[0]), self.encode_y(rows[1]))
        return self._read({"x": x, "y": y}, confounds, missing, trials, dim).score()

    def vamp_score(
        self,
        z: Data,
        *,
        confounds: Data | None = None,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
    ) -> float:
        """The VAMP-2 score of lagged pairs on this series or these trajectories, as in deeptime.

        It is the sum of the squared correlations between the spans of the latent numbers now and
        `lag` rows later, plus 1 for the constant function.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> process = ppa.ARProcess([[0.5]], [[1.0]])
        >>> z, new = (process.simulate(1_000_000, seed=seed) for seed in (0, 1))
        >>> round(ppa.fit_lagged(z, lag=1).vamp_score(new), 2)
        1.25
        """
        if self.lag is None:
            raise ValueError("a VAMP score is for the pairs of fit_lagged; use score(x, y)")
        return self._read({"x": z, "y": None}, confounds, missing, trials, dim).vamp_score()

    def signal(
        self,
        x: Data,
        y: Data | None = None,
        *,
        confounds: Data | None = None,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
        labelled: bool = False,
    ) -> Any:
        """Shape (n, k): the best estimate of the signal that x and y share (see `signal_noise`).

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.from_covariance([[1, 0.25], [0.25, 1]], split=1).signal([1.0], [1.0])
        array([[0.8]])
        """
        self._refuse_stack("signal")
        usual = confounds is None and missing is None and trials is None and dim is None
        if usual and labelled is False and (rows := self._both_plain(x, y)):
            return core.affine(rows, ("x", "y"), *signal_map(self), None)
        return self._read({"x": x, "y": y}, confounds, missing, trials, dim, labelled).signal()

    def _both_plain(self, x: Data, y: Data) -> tuple[Any, Any] | None:
        x, y = self._plain(x, self.x_mean), self._plain(y, self.y_mean)
        return None if x is None or y is None else (x, y)

    def _read(self, sides: dict[str, Data], *options: Any) -> NewRows:
        self._refuse_stack("a method that takes rows")
        return NewRows(self, sides, *options)

    def summary(self) -> str:
        """A table of each pair's r, bits, running share, and the variance that it explains.

        The variance is a share of each side's, with every column standardised. A shrunk fit shows
        no bits but held-out ones. Notes below the table say when rows or directions were dropped.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> print(ppa.from_covariance([[1, 0.6], [0.6, 1]], split=1).summary())
        1 principal pair of 1 + 1 columns: 0.322 bits
        pair       r   bits  running share  x variance  y variance
           1  0.6000  0.322         100.0%      100.0%      100.0%
        """
        return describe(self).text()

    def to_frame(self, of: str = "pairs", *, backend: str = "pandas") -> Any:
        """The table of `summary` as a data frame, or the loadings or maps by variable.

        Parameters
        ----------
        of : {"pairs", "x_loadings", "x_cross_loadings", "x_map", or one of y's}
            ``"pairs"`` has a row per pair; the others a row per variable and a column per pair.
            Its "r" and "bits" are always `correlations` and `information`.
        backend : {"pandas", "polars", "pyarrow"}

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [1, 3, 2]).to_frame().round(3)
           pair    r   bits  running share  x variance  y variance
        0     1  0.5  0.208            1.0         1.0         1.0
        """
        return as_frame(self, of, backend)

    def to_xarray(self, of: str) -> Any:
        """A member with an entry for each variable, on the grid that its side was given on.

        Parameters
        ----------
        of : {"x_loadings", "x_cross_loadings", "x_map", "x_mean", "x_spread", or one of y's}
            The first three have a dimension "pair", counted from 1. Copies add one called "lag".

        Examples
        --------
        >>> import numpy as np, xarray as xr, ppa_rs as ppa
        >>> values = np.random.default_rng(0).normal(size=(100, 2, 3))
        >>> field = xr.DataArray(values, dims=("time", "lat", "lon"))
        >>> dict(ppa.fit(field, values[:, 0, 0]).to_xarray("x_loadings").sizes)
        {'pair': 1, 'lat': 2, 'lon': 3}
        """
        self._refuse_stack("to_xarray")
        return on_grid(self, of)

    def __repr__(self) -> str:
        return describe(self, most_rows=20).text()

    def _repr_html_(self) -> str:
        return describe(self, most_rows=20).html()

    def __setstate__(self, saved: Fields) -> None:
        fields = checked({name: v for name, v in saved.items() if name != "version"}, Pairs)
        super().__init__(migrated(fields) if saved.get("version", 1) == 1 else fields)
