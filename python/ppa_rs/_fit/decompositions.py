"""Two other readings of a covariance: signal plus noise, and principal components."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._base import core
from .._data.arrays import Floats, as_covariance, as_matrix
from .._model.decomposition import views
from .covariance import from_covariance


class SignalNoise(NamedTuple):
    """``x = x_mixing @ s + x_noise`` and likewise y, with ``cov(s) = I`` and independent noises.

    The mixings have shapes (p, k) and (q, k), and the noise covariances (p, p) and (q, q).

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.signal_noise([[1.0, 0.25], [0.25, 1.0]], split=1).y_mixing
    array([[0.5]])
    """

    x_mixing: Floats
    y_mixing: Floats
    x_noise_covariance: Floats
    y_noise_covariance: Floats


class PrincipalComponents(NamedTuple):
    """Descending `variances` (d,), an orthogonal `map` (d, d) with one component per row, and each
    component's `entropy` (d,) in bits, which is ``-inf`` for one that does not vary.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.principal_components([[1.0]]).entropy.round(3)
    array([2.047])
    """

    variances: Floats
    map: Floats
    entropy: Floats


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
