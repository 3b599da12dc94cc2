"""How PPA compares with other ways of keeping a few numbers."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._base import core
from .._base.options import as_solver
from .._data.arrays import Floats, as_covariance, as_floats, as_matrix


def retained_information(matrix: ArrayLike, x_map: ArrayLike, y_map: ArrayLike) -> float:
    """The bits that ``x_map @ x`` and ``y_map @ y`` share.

    Parameters
    ----------
    matrix : array of shape (p + q, p + q)
        The joint covariance of x and y.
    x_map, y_map : arrays of shape (k, p) and (m, q)
        One row for each number kept; a 1-D array is one row. Only the rows' span matters.

    Returns
    -------
    float
        ``inf`` if the numbers kept hold an exact pair.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> matrix = [[1, 0.5, 0.5], [0.5, 1, 0], [0.5, 0, 1]]
    >>> [round(ppa.retained_information(matrix, f, [1]), 4) for f in ([1, 0], [2, -1])]
    [0.2075, 0.2925]
    """
    joint, precision = as_covariance(matrix, "matrix")
    x_rows, y_rows = _as_map(x_map, "x_map"), _as_map(y_map, "y_map")
    p, q = x_rows.shape[1], y_rows.shape[1]
    if p + q != len(joint):
        raise ValueError(
            f"x_map has {p} columns and y_map has {q}, but matrix has {len(joint)}; give each map "
            "one row per number kept and one column per variable of its side"
        )
    return core.retained_information(joint, precision, x_rows, y_rows)


def _as_map(values: ArrayLike, name: str) -> Floats:
    return as_matrix(np.atleast_2d(as_floats(values, name)[0]), name)[0]


def frontiers(matrix: ArrayLike) -> dict[str, Floats]:
    """The bits that PPA and four rivals keep in k = 1 … p numbers from each side.

    Parameters
    ----------
    matrix : array of shape (2p, 2p)
        A joint covariance whose sides are equally wide, such as a present and a future state.

    Returns
    -------
    dict of arrays of shape (p,)
        ``"ppa"`` uses the two maps of the principal pairs, which no others beat. The rest use one
        map for both sides: ``"pca"`` the principal components of x, ``"truncation"`` the first k
        variables, ``"shared"`` the x map of PPA, and ``"tica"`` the map of a reversible fit.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> curves = ppa.frontiers(ppa.oscillators().lagged_covariance(10))
    >>> {name: round(float(bits[4]), 2) for name, bits in curves.items()}
    {'ppa': 5.93, 'pca': 1.23, 'truncation': 1.06, 'shared': 1.06, 'tica': 3.34}
    """
    joint, precision = as_covariance(matrix, "matrix")
    p = len(joint) // 2
    if p == 0 or joint.shape != (2 * p, 2 * p):
        raise ValueError(
            f"matrix has shape {joint.shape}, but the rivals use one map for both sides; give a "
            "joint covariance of shape (2p, 2p), or use retained_information"
        )
    pairs = core.from_covariance(joint, precision, p, None, None, None, False)
    _, components, _ = core.principal_components(joint[:p, :p], precision)
    reversible = as_solver(None, None, None, None, reversible=True)
    tica_map = core.from_covariance(joint, precision, p, None, None, reversible, False)["x_map"]
    # Beyond the rank there is nothing left to keep.
    rank, bits, (shared, tica) = len(pairs["information"]), np.zeros(p), np.zeros((2, p, p))
    bits[:rank], shared[:rank] = pairs["information"], pairs["x_map"]
    tica[: len(tica_map)] = tica_map
    rivals = {"pca": components, "truncation": np.eye(p), "shared": shared, "tica": tica}
    curves = core.retained_frontiers(joint, precision, list(rivals.values()))
    return {"ppa": bits.cumsum()} | dict(zip(rivals, curves, strict=True))
