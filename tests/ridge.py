"""Ridge CCA, principal components and regression in plain NumPy: the oracle for the fit options."""

import numpy as np


def views(rng, n, p, q, strength=1.0, signals=2):
    """Two sides in mixed units that share some signals."""
    shared = rng.normal(size=(n, signals)) * strength / np.arange(1, signals + 1)
    sides = [shared @ rng.normal(size=(signals, d)) + rng.normal(size=(n, d)) for d in (p, q)]
    return [side * rng.uniform(0.5, 3, side.shape[1]) + 5 for side in sides]


def residuals(table, confounds, fitted=slice(None)):
    """Free of the mean and the confounds, as learned from the rows `fitted`."""
    design = np.ones((len(table), 1))
    design = design if confounds is None else np.column_stack([design, confounds])
    return table - design @ np.linalg.lstsq(design[fitted], table[fitted], rcond=None)[0]


def solve(x, y, shrinkage=0.0, pca=None):
    """Correlations and both maps, through full covariance matrices."""
    whitenings, shares = [], np.broadcast_to(shrinkage, 2)
    for side, share in zip((x, y), shares, strict=True):
        axes = np.eye(side.shape[1])
        if pca is not None:
            axes = np.linalg.svd(side - side.mean(axis=0), full_matrices=False)[2][:pca]
        covariance = np.atleast_2d(np.cov(side @ axes.T, rowvar=False))
        covariance = (1 - share) * covariance + share * np.diag(np.diag(covariance))
        whitenings.append(np.linalg.solve(np.linalg.cholesky(covariance), axes))
    cross = np.cov(x, y, rowvar=False)[: x.shape[1], x.shape[1] :] * np.sqrt(np.prod(1 - shares))
    u, r, vt = np.linalg.svd(whitenings[0] @ cross @ whitenings[1].T, full_matrices=False)
    return r, u.T @ whitenings[0], vt @ whitenings[1]


def correlations(u, v):
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(u.T, v.T, strict=True)])


def autoregressive(rng, n, d, memory):
    series = rng.normal(size=(n, d))
    for row in range(1, n):
        series[row] = memory * series[row - 1] + np.sqrt(1 - memory**2) * series[row]
    return series
