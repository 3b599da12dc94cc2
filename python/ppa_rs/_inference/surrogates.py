"""Bases in which a time series' coefficients can change sign without changing its distribution.

A circular shift joins the end of a series to its start. If the series is slow, or has many columns,
that seam alone makes every shifted copy fit worse than the original: two unrelated random walks of
five columns come out significant most of the time. Flipping signs in these bases leaves no seam.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_FITTING_ROUNDS = 60


def cosine_coefficients(table: Array, lengths: list[int]) -> Array:
    """The orthonormal cosine transform (DCT-II) of each run of rows, whose first row is its mean.

    Cosines are the principal components of a random walk, and nearly those of stationary series.
    """
    coefficients = np.empty_like(table)
    for start, end in pairwise(np.cumsum([0, *lengths])):
        run, n = table[start:end], end - start
        spectrum = np.fft.fft(np.concatenate([run[::2], run[1::2][::-1]]), axis=0)
        turn = np.sqrt(2 / n) * np.exp(-0.5j * np.pi * np.arange(n) / n)
        turn[0] /= np.sqrt(2)
        coefficients[start:end] = (turn[:, None] * spectrum).real
    return coefficients


def stationary_basis(sides: list[Array], fixed: Array, lengths: list[int]) -> Array:
    """The principal components of the stationary process that best fits the rows, (n, n − f).

    With many columns the slight misfit of cosines adds up, but the autocovariance is then known
    well enough to use instead. The basis is orthogonal to the f orthonormal columns of `fixed`.
    """
    n = len(fixed)

    def projected(square: Array) -> Array:
        square = square - fixed @ (fixed.T @ square)
        return square - (square @ fixed) @ fixed.T

    observed = np.zeros((n, n))
    for side in sides:
        scaled = side - side[0]
        scaled /= np.maximum(np.abs(scaled).max(axis=0), np.finfo(float).tiny)
        scaled -= fixed @ (fixed.T @ scaled)
        scaled /= np.maximum(np.linalg.norm(scaled, axis=0), 1e-8)
        observed += scaled @ scaled.T / side.shape[1]

    run = np.repeat(np.arange(len(lengths)), lengths)
    lag = np.where(run[:, None] == run, np.abs(np.arange(n)[:, None] - np.arange(n)), n)
    counts = np.maximum(np.bincount(lag.ravel()), 1)
    model = np.zeros((n, n))
    for _ in range(_FITTING_ROUNDS):  # Least squares, through the projection.
        misfit = observed - projected(model)
        model += (np.bincount(lag.ravel(), misfit.ravel()) / counts)[lag]
    # Pushed below every other eigenvalue, the fixed directions come first.
    _, vectors = np.linalg.eigh(projected(model) - (1 + np.linalg.norm(model)) * fixed @ fixed.T)
    return np.asarray(vectors[:, fixed.shape[1] :], dtype=np.float64)
