"""The VAMP-2 score of latent numbers."""

import numpy as np

from .._data.arrays import Floats


def vamp_score(covariance: Floats, means: Floats, reversible: bool) -> float:
    """From the joint covariance of k latent numbers of x and k of y, as deeptime defines it.

    It is the sum of their squared canonical correlations, plus 1 for the constant function.
    """
    k = len(means) // 2
    if reversible:
        gap = np.r_[means[:k] - means[k:], means[k:] - means[:k]] / 2
        covariance = (covariance + np.roll(covariance, k, axis=(0, 1))) / 2 + np.outer(gap, gap)
    x, y = (np.linalg.pinv(covariance[own, own], 1e-10, True) for own in (slice(k), slice(k, None)))
    return 1 + float(np.sum((x @ covariance[:k, k:]) * (covariance[:k, k:] @ y)))
