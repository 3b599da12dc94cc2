"""Reference answers for many views, straight from their definitions, and the ways to fit them."""

from typing import NamedTuple

import mpmath
import numpy as np
import scipy.linalg

import ppa_rs as ppa
from oracle import DIGITS, as_integers, mixing
from routes import fed, on_dask, on_device


class Answer(NamedTuple):
    correlations: np.ndarray
    information: np.ndarray
    shares: np.ndarray
    maps: list


def related(rng, n=150, widths=(4, 3, 5), factors=2):
    """Views of shared factors, with mixed columns, unequal units and nonzero means."""
    shared = rng.normal(size=(n, factors))
    views = [shared @ rng.normal(size=(factors, p)) + rng.normal(size=(n, p)) for p in widths]
    return [views[i] @ mixing(rng, p, p) * rng.uniform(0.2, 5, p) + 3 for i, p in enumerate(widths)]


def residuals(views, confounds):
    design = np.column_stack([np.ones(len(confounds)), confounds])
    return [view - design @ np.linalg.lstsq(design, view, rcond=None)[0] for view in views]


def bits_of(covariance):
    return (np.log(np.diag(covariance)).sum() - np.linalg.slogdet(covariance)[1]) / np.log(4)


def maxvar(views, shrinkage=0.0):
    """The generalised eigenproblem of the joint covariance against its diagonal blocks."""
    widths = [view.shape[1] for view in views]
    owner, joint = np.repeat(range(len(views)), widths), np.cov(np.hstack(views).T)
    kept = np.sqrt(1 - np.resize(shrinkage, len(views)))[owner]
    joint = joint * np.outer(kept, kept) + np.diag(np.diag(joint) * (1 - kept**2))
    values, vectors = scipy.linalg.eigh(joint, joint * (owner == owner[:, None]))
    count = min(*widths, len(views[0]) - 1)
    parts = vectors.T[::-1][:count, None] * (owner == np.arange(len(views))[:, None])
    covariances = parts @ joint @ parts.swapaxes(1, 2)
    shares = np.einsum("kii->ki", covariances)
    maps = [parts[:, i, owner == i] / np.sqrt(shares[:, [i]]) for i in range(len(views))]
    correlations = (values[::-1][:count] - 1) / (len(views) - 1)
    return Answer(correlations, np.array([*map(bits_of, covariances)]), shares, maps)


def exact_maxvar(views):
    """The first component's correlation and bits, for exactly these values."""
    columns = np.array([as_integers(column) for column in np.hstack(views).T], dtype=object)
    sums = columns.sum(axis=1)
    scatter = columns.shape[1] * (columns @ columns.T) - np.outer(sums, sums)
    owner = np.repeat(range(len(views)), [view.shape[1] for view in views])
    with mpmath.workdps(DIGITS):
        units = mpmath.diag([1 / mpmath.sqrt(entry) for entry in scatter.diagonal()])
        joint = units * mpmath.matrix(scatter.tolist()) * units
        own = mpmath.matrix((np.array(joint.tolist()) * (owner == owner[:, None])).tolist())
        white = mpmath.cholesky(own) ** -1
        joint = white * joint * white.T
        values, vectors = mpmath.eigsy(joint)
        top = np.array(vectors.tolist())[:, -1]
        parts = mpmath.matrix((top * (owner == np.arange(len(views))[:, None])).tolist())
        scores = parts * joint * parts.T
        ratio = mpmath.det(scores) / mpmath.fprod(scores[i, i] for i in range(len(views)))
        return float((max(values) - 1) / (len(views) - 1)), float(-mpmath.log(ratio, 2) / 2)


def correlated_components(views, shrinkage=0.0):
    """From the covariance of every two views, which the product never forms."""
    m, p = len(views), views[0].shape[1]
    blocks = np.cov(np.hstack(views).T).reshape(m, p, m, p)
    blocks = (1 - shrinkage) * blocks + shrinkage * blocks * np.eye(m * p).reshape(blocks.shape)
    within = np.einsum("ipiq->pq", blocks)
    values, vectors = scipy.linalg.eigh((blocks.sum(axis=(0, 2)) - within) / (m - 1), within / m)
    maps = vectors.T[::-1]
    covariances = np.einsum("kp,ipjq,kq->kij", maps, blocks, maps)
    shares = covariances.sum(axis=1) / covariances.sum(axis=(1, 2))[:, None]
    return Answer(values[::-1] / m, np.array([*map(bits_of, covariances)]), shares, [maps] * m)


def cka(x, y):
    """From the U-centred kernels, as Székely and Rizzo define them."""

    def centred(rows):
        kernel, n = rows @ rows.T, len(rows)
        np.fill_diagonal(kernel, 0)
        sums = kernel.sum(axis=0) / (n - 2)
        kernel += sums.sum() / (n - 1) - sums - sums[:, None]
        np.fill_diagonal(kernel, 0)
        return kernel / np.linalg.norm(kernel)

    return np.sum(centred(x) * centred(y))


def stream_of(views, **settings):
    return fed(ppa.Covariance(*(view.shape[1] for view in views), **settings), views, 64)


FROM_ROWS = {
    "memory": ppa.fit_views,
    "dask": lambda views, **options: ppa.fit_views([*map(on_dask, views)], **options),
    "device": lambda views, **options: ppa.fit_views([*map(on_device, views)], **options),
}
ROUTES = FROM_ROWS | {"stream": lambda views, **options: stream_of(views).views(**options)}
