"""The matrix equation for a process's stationary covariance."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._base import core
from .._data.arrays import Floats, as_matrix


def lyapunov(a: ArrayLike, q: ArrayLike) -> Floats:
    """Solve the discrete Lyapunov equation ``C = a @ C @ a.T + q``.

    C is the stationary covariance of ``z' = a @ z + noise``. The answer is checked with each state
    measured in its own standard deviation, so small variances are as accurate as large ones.

    Parameters
    ----------
    a : array of shape (d, d)
        Its spectral radius must be below 1.
    q : array of shape (d, d)
        The covariance of the noise. It may be singular.

    Returns
    -------
    array of shape (d, d)

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.lyapunov([[0.5, 0], [1, 0]], [[3, 0], [0, 0]])
    array([[4., 2.],
           [2., 4.]])
    """
    return core.lyapunov(as_matrix(a, "a")[0], *as_matrix(q, "q"), "a", "q")
