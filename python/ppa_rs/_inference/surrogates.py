"""Bases in which a time series' coefficients can change sign without changing its distribution.

A circular shift joins the end of a series to its start. If the series is slow, or has many columns,
that jump alone makes every shifted copy fit worse than the original: two unrelated random walks of
five columns come out significant most of the time. Flipping signs in these bases makes no jump.
"""

from itertools import accumulate, pairwise

import numpy as np

from .._data.arrays import Floats

_FITTING_ROUNDS = 60
_SLOWEST = 64
"""How many cosines are slow enough for a removed direction to tie them together."""


def orthonormal(columns: Floats) -> Floats:
    """A basis of the span of columns that are at most of about unit length."""
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(basis[:, lengths > 1e-8], dtype=np.float64)


def cosine_coefficients(table: Floats, lengths: list[int]) -> Floats:
    """The orthonormal cosine transform (DCT-II) of each run of rows, whose first row is its mean.

    Cosines are the principal components of a random walk, and nearly those of stationary series.
    """
    coefficients = np.empty_like(table)
    for start, end in pairwise(accumulate(lengths, initial=0)):
        run, n = table[start:end], end - start
        spectrum = np.fft.rfft(np.concatenate([run[::2], run[1::2][::-1]]), axis=0)
        phase = np.sqrt(2 / n) * np.exp(-0.5j * np.pi / n * np.arange(len(spectrum)))
        phase[0] /= np.sqrt(2)
        spectrum *= phase[:, None]
        coefficients[start:end] = np.concatenate(
            [spectrum.real, -spectrum.imag[(n - 1) // 2 : 0 : -1]]
        )
    return coefficients


def roughness(lengths: list[int]) -> Floats:
    """Each cosine's sum of squared steps; 0 for a run's mean."""
    return np.concatenate([4 * np.sin(np.pi * np.arange(n) / (2 * n)) ** 2 for n in lengths])


def decorrelated(coefficients: Floats, removed: Floats, rough: Floats, rho: float) -> Floats:
    """Cosine coefficients, rotated to be independent again after `removed` was regressed out.

    Regressing out a slow direction ties together the few slow cosines that hold most of a series.
    This undoes that for an AR(1) series of autocorrelation `rho`, where 1 is a random walk.
    The first rows of the result are along the orthonormal columns of `removed`.
    """
    count, order = removed.shape[1], np.argsort(rough, kind="stable")
    slow = min(max(_SLOWEST, 4 * count), len(rough) - count)
    variances = 1 / ((1 - rho) ** 2 + rho * rough[order])
    table = np.hstack([removed, coefficients])[order]
    # Reflections gather what `removed` has among the fast cosines into the next few rows.
    fast = np.linalg.qr(table[slow:, :count])[0]
    covariance = np.diag(variances[: slow + count])
    covariance[slow:, slow:] = (fast.T * variances[slow:]) @ fast
    rest = np.hstack([fast, table[slow:]])
    for row in range(count):
        reflector = rest[:, row].copy()
        sign = np.copysign(1.0, reflector[row])
        reflector[row] += sign
        rest -= np.outer(reflector, reflector @ rest / abs(reflector[row]))
        rest[row] *= -sign
    table[slow:] = rest[:, count:]
    head = table[: slow + count]
    head[:] = components(covariance, head[:, :count]).T @ head
    return table[:, count:]


def _projected(square: Floats, fixed: Floats) -> Floats:
    square = square - fixed @ (fixed.T @ square)
    return square - (square @ fixed) @ fixed.T


def components(covariance: Floats, fixed: Floats) -> Floats:
    """A basis: the span of `fixed`, then the principal components of what is left."""
    # Pushed below every other eigenvalue, the fixed directions come first.
    below = (1 + np.linalg.norm(covariance)) * fixed @ fixed.T
    return np.asarray(np.linalg.eigh(_projected(covariance, fixed) - below)[1], dtype=np.float64)


def stationary_basis(sides: list[Floats], fixed: Floats, lengths: list[int]) -> Floats:
    """The principal components of the stationary process that best fits the rows.

    With many columns the slight misfit of cosines adds up, but the autocovariance is then known
    well enough to use instead. The basis starts with the span of `fixed`.
    """
    n = len(fixed)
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
        misfit = observed - _projected(model, fixed)
        model += (np.bincount(lag.ravel(), misfit.ravel()) / counts)[lag]
    return components(model, fixed)
