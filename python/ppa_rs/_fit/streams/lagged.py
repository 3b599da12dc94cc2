"""The stream of a series and its own future."""

from __future__ import annotations

from numpy.typing import ArrayLike

from ..._base.options import (
    Missing,
    WeightKind,
    as_count,
    as_delays,
)
from ..._data.arrays import Data
from .stream import Stream


class LaggedCovariance(Stream):
    """The running covariance of a series with its own future: x is each row, y the one `lag` later.

    It has the reads of `Covariance`. ``pairs(reversible=True)`` is TICA for trajectories of any
    length.

    Parameters
    ----------
    d : int
        The columns of the series.
    lag : int
        In rows.
    delays : int
        As in `fit_lagged`.
    halflife, window, missing, weight_kind
        As in `Covariance`, counting pairs of rows: each row after a trajectory's first `lag`
        completes one. Skipping a row skips the two pairs that touch it.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> stream = ppa.LaggedCovariance(1, lag=2)
    >>> for value in [1, 2, 4, 8, 16]:
    ...     stream.update(value)
    >>> stream.n_samples, stream.pairs().correlations
    (3, array([1.]))
    """

    _KIND = "lagged covariance"

    def __init__(
        self,
        d: int,
        *,
        lag: int,
        delays: int = 1,
        halflife: float | None = None,
        window: int | None = None,
        missing: Missing = None,
        weight_kind: WeightKind = None,
    ) -> None:
        d, lag, delays = as_count(d, "d"), as_count(lag, "lag"), as_delays(delays)
        self._widths = {"z": d}
        self._views = [(0, [*range(delays)]), (0, [*range(-lag, -lag - delays, -1)])]
        shape = {"d": d, "lag": lag} | ({"delays": delays} if delays > 1 else {})
        self._start(shape, halflife, window, missing, weight_kind)

    def update(self, z: Data, *, weights: ArrayLike | None = None) -> None:
        """Add the next rows of the trajectory. Pairs that span chunks are kept.

        Parameters
        ----------
        z : array of shape (n, d), or (d,) for one row
        weights : array of shape (n,), optional
            A pair of rows has the weight of its earlier row.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> stream = ppa.LaggedCovariance(1, lag=1)
        >>> stream.update([1, 2])
        >>> stream.update([6])
        >>> stream.mean
        array([1.5, 4. ])
        """
        if weights is not None or self._origins or not self._core.try_update(z):
            self._convert_and_update((z,), weights)
