"""Principal pairs from a joint covariance."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import core
from .._base.options import Pca, Shrinkage, Solver, as_count, as_real, as_solver
from .._data.arrays import as_floats, as_matrix, as_vector, names_of, shown_precision
from .._data.tables import as_table, is_frame
from .._model.fields import named
from .._model.pairs import Pairs
from .stacks import fit_covariance_stack


def from_covariance(
    matrix: ArrayLike,
    *,
    split: int,
    k: int | None = None,
    epsilon: float | None = None,
    shrinkage: Shrinkage = None,
    pca: Pca = None,
    reversible: bool = False,
    mean: ArrayLike | None = None,
    n_samples: ArrayLike | None = None,
) -> Pairs:
    """Find the principal pairs of a joint covariance.

    Parameters
    ----------
    matrix : array of shape (..., p + q, p + q)
        ``[[Cx, B], [B.T, Cy]]``. Leading axes make a stack of problems; `mean` and `n_samples` may
        have them too, or be shared.
    split : int
        p: the first `split` columns are x.
    k, epsilon, shrinkage, pca
        As in `fit`.
    reversible : bool
        Use one map for both sides, with signed correlations. Needs p = q.
    mean : array of shape (p + q,), optional
        What encoding subtracts; zero by default.
    n_samples : float, optional
        The rows behind the matrix, for `Pairs.unbiased_information` and to refuse too few.

    Returns
    -------
    Pairs

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.from_covariance([[4.0, 1.2], [1.2, 1.0]], split=1).correlations
    array([0.6])
    """
    solver = as_solver(k, epsilon, shrinkage, pca, reversible)
    return Pairs(fit_covariance(matrix, split, mean, n_samples, solver, bits_only=False))


def fit_covariance(
    matrix: ArrayLike,
    split: int,
    mean: ArrayLike | None,
    n_samples: ArrayLike | None,
    solver: Solver,
    bits_only: bool,
) -> Any:
    names = None
    if type(matrix) is not np.ndarray and is_frame(matrix):
        matrix = as_table(matrix, "matrix")
        names = names_of(matrix)
        if mean is not None and is_frame(mean):
            mean = np.ravel(as_table(mean, "mean", matrix.shape[1], names))
    matrix, precision = as_floats(matrix, "matrix")
    precision, split = shown_precision(matrix, precision), as_count(split, "split")
    if matrix.ndim > 2:
        return fit_covariance_stack(matrix, precision, split, mean, n_samples, solver, bits_only)
    if matrix.ndim < 2:
        as_matrix(matrix, "matrix")  # Refuses it.
    centre = None if mean is None else as_vector(mean, "mean")
    n = None if n_samples is None else as_real(n_samples, "n_samples")
    result = core.from_covariance(matrix, precision, split, centre, n, solver, bits_only)
    if names is not None and not bits_only:
        result |= named(names[:split], names[split:])
    return result
