"""Two other readings of a covariance: signal plus noise, and principal components."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._base import core
from .._base.report import Report, Tabulated, cells, counted, frame, more_rows
from .._data.arrays import Floats, as_covariance, as_matrix
from .._model.decomposition import views
from .covariance import from_covariance


class _Parts(NamedTuple):
    x_mixing: Floats
    y_mixing: Floats
    x_noise_covariance: Floats
    y_noise_covariance: Floats


class SignalNoise(Tabulated, _Parts):
    """``x = x_mixing @ s + x_noise`` and likewise y, with ``cov(s) = I`` and independent noises.

    The mixings have shapes (p, k) and (q, k), and the noise covariances (p, p) and (q, q).

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.signal_noise([[1.0, 0.25], [0.25, 1.0]], split=1).y_mixing
    array([[0.5]])
    """

    def _columns(self) -> dict[str, Any]:
        widths = len(self.x_mixing), len(self.y_mixing)
        signal = np.sum(np.vstack([self.x_mixing, self.y_mixing]) ** 2, axis=1)
        noise = np.r_[self.x_noise_covariance.diagonal(), self.y_noise_covariance.diagonal()]
        return {
            "side": ["x"] * widths[0] + ["y"] * widths[1],
            "variable": np.concatenate(list(map(np.arange, widths))),
            "signal variance": signal,
            "noise variance": noise,
            "signal share": signal / np.where(signal + noise > 0, signal + noise, np.nan),
        }

    def _report(self, most_rows: int | None) -> Report:
        (p, k), q, styles = self.x_mixing.shape, len(self.y_mixing), ("", "d", ".4g", ".4g", ".1%")
        title = f"{counted(k, 'shared signal')} in {p} + {q} columns"
        return _table(title, self._columns(), styles, most_rows)

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """The printed table: how each variable's variance divides into signal and noise.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.signal_noise([[1.0, 0.25], [0.25, 1.0]], split=1).to_frame()
          side  variable  signal variance  noise variance  signal share
        0    x         0             0.25            0.75          0.25
        1    y         0             0.25            0.75          0.25
        """
        return frame(self._columns(), backend)


class _Spectrum(NamedTuple):
    variances: Floats
    map: Floats
    entropy: Floats


class PrincipalComponents(Tabulated, _Spectrum):
    """Descending `variances` (d,), an orthogonal `map` (d, d) with one component per row, and each
    component's `entropy` (d,) in bits, which is ``-inf`` for one that does not vary.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.principal_components([[1.0]]).entropy.round(3)
    array([2.047])
    """

    def _columns(self) -> dict[str, Any]:
        return {
            "component": np.arange(1, len(self.variances) + 1),
            "variance": self.variances,
            "running share": np.cumsum(self.variances) / (self.variances.sum() or np.nan),
            "entropy": self.entropy,
        }

    def _report(self, most_rows: int | None) -> Report:
        title = f"{counted(len(self.variances), 'principal component')}, with entropies in bits"
        return _table(title, self._columns(), ("d", ".4g", ".1%", ".3f"), most_rows)

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """The printed table: a row for each component.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.principal_components([[2.0, 1.0], [1.0, 2.0]]).to_frame().round(3)
           component  variance  running share  entropy
        0          1       3.0           0.75    2.840
        1          2       1.0           1.00    2.047
        """
        return frame(self._columns(), backend)


def _table(
    title: str, columns: dict[str, Any], styles: tuple[str, ...], most_rows: int | None
) -> Report:
    count, each = len(next(iter(columns.values()))), zip(columns.items(), styles, strict=True)
    shown = {heading: cells(values[:most_rows], style) for (heading, values), style in each}
    return Report(title, dict(shown), more_rows(count - (most_rows or count)))


def signal_noise(matrix: ArrayLike, *, split: int) -> SignalNoise:
    """Write x and y as one shared signal plus separate noises.

    Parameters
    ----------
    matrix : array of shape (p + q, p + q)
        The joint covariance. Its blocks may be singular.
    split : int
        p: the first `split` columns are x.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> parts = ppa.signal_noise([[1.0, 0.64], [0.64, 1.0]], split=1)
    >>> parts.x_mixing, parts.x_noise_covariance
    (array([[0.8]]), array([[0.36]]))
    """
    joint, _ = as_matrix(matrix, "matrix")
    pairs = from_covariance(matrix, split=split)
    strength = np.sqrt(pairs.correlations)
    x_mixing, y_mixing = ((view.loadings * view.std).T * strength for view in views(pairs))
    x_noise = joint[:split, :split] - x_mixing @ x_mixing.T
    y_noise = joint[split:, split:] - y_mixing @ y_mixing.T
    return SignalNoise(x_mixing, y_mixing, x_noise, y_noise)


def principal_components(matrix: ArrayLike) -> PrincipalComponents:
    """Split one vector's entropy among uncorrelated components, as pairs split two vectors' bits.

    Parameters
    ----------
    matrix : array of shape (d, d)
        A covariance.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.principal_components([[2.0, 1.0], [1.0, 2.0]]).variances
    array([3., 1.])
    """
    return PrincipalComponents(*core.principal_components(*as_covariance(matrix, "matrix")))
