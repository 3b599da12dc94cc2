"""The matrix equations for a process's stationary covariance."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._base import core
from .._base.options import as_flag
from .._data.arrays import Floats, as_matrix


def lyapunov(a: ArrayLike, q: ArrayLike, *, continuous: bool = False) -> Floats:
    """Solve the Lyapunov equation ``C = a @ C @ a.T + q``, or ``a @ C + C @ a.T + q = 0``.

    C is the stationary covariance of ``z' = a @ z + noise``, or of ``dz = a @ z dt + noise``. The
    answer is checked with each state measured in its own standard deviation, so small variances
    are as accurate as large ones.

    Parameters
    ----------
    a : array of shape (d, d)
        Its modes must decay: eigenvalues inside the unit circle, or with negative real parts if
        `continuous`. A mode that q never reaches, such as a constant or a conserved total, may lie
        on the boundary, and gets no variance.
    q : array of shape (d, d)
        Any symmetric matrix; usually the covariance of the noise.
    continuous : bool
        Solve the second equation.

    Returns
    -------
    array of shape (d, d)

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.lyapunov([[0.5, 0], [1, 0]], [[3, 0], [0, 0]])
    array([[4., 2.],
           [2., 4.]])
    >>> ppa.lyapunov([[-2.0]], [[1.0]], continuous=True)
    array([[0.25]])
    """
    return core.lyapunov(
        as_matrix(a, "a")[0], *as_matrix(q, "q"), as_flag(continuous, "continuous")
    )
