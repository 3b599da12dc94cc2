"""Reference answers and inputs that owe nothing to ppa_rs: exact arithmetic, mpmath and NumPy."""

import pickle
import re
from contextlib import contextmanager
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppa_rs

DIGITS = 90


class Answer(NamedTuple):
    correlations: np.ndarray
    information: np.ndarray

    @property
    def bits(self):
        return self.information.sum()


def as_integers(column):
    """The same floats times one power of two, as Python integers."""
    ratios = [float(value).as_integer_ratio() for value in column]
    common = max(denominator for _, denominator in ratios)
    return [numerator * (common // denominator) for numerator, denominator in ratios]


def exact(x, y, weights=None):
    """The pairs of exactly these values. Each side must have full rank."""
    x, y = (np.reshape(rows, (len(rows), -1)) for rows in (x, y))
    columns = np.array([as_integers(column) for column in (*x.T, *y.T)], dtype=object)
    counts = np.array(as_integers(np.ones(len(x)) if weights is None else weights), dtype=object)
    sums = columns @ counts
    scatter = counts.sum() * ((columns * counts) @ columns.T) - np.outer(sums, sums)
    return exact_from_covariance(scatter, x.shape[1])


def exact_from_covariance(matrix, p):
    with mpmath.workdps(DIGITS):
        joint = mpmath.matrix(matrix.tolist())
        units = mpmath.diag([1 / mpmath.sqrt(joint[i, i]) for i in range(len(matrix))])
        joint = units * joint * units
        x_white, y_white = (mpmath.cholesky(c) ** -1 for c in (joint[:p, :p], joint[p:, p:]))
        found = mpmath.svd_r(x_white * joint[:p, p:] * y_white.T, compute_uv=False)
        r = sorted(found, reverse=True)
        bits = [-mpmath.log(1 - value**2, 2) / 2 for value in r]
        return Answer(np.array(r, dtype=float), np.array(bits, dtype=float))


def spanned(x, y, rank=(None, None)):
    """The correlations of each side's leading standardised directions, by LAPACK's SVD."""
    bases = []
    for side, count in zip((x, y), rank, strict=True):
        side = np.asarray(side, float).reshape(len(side), -1)
        side = side[:, np.ptp(side, axis=0) > 0]
        side = (side - side.mean(axis=0)) / side.std(axis=0)
        bases.append(np.linalg.svd(side, full_matrices=False)[0][:, :count])
    return np.linalg.svd(bases[0].T @ bases[1], compute_uv=False)


def joint_covariance(x, y, weights=None, counts=False):
    rows = np.column_stack([x, y]).astype(float)
    weights = np.ones(len(rows)) if weights is None else weights
    rows -= np.average(rows, axis=0, weights=weights)
    counts = counts or (weights == np.rint(weights)).all()
    spent = 1 if counts else np.sum(weights**2) / weights.sum()
    return (rows.T * weights) @ rows / (weights.sum() - spent)


def blocks(matrix, p):
    return matrix[:p, :p], matrix[:p, p:], matrix[p:, p:]


def correlations(matrix, p):
    """In float64, for well-conditioned problems too large for mpmath."""
    cx, cross, cy = blocks(matrix, p)
    half = np.linalg.solve(np.linalg.cholesky(cx), cross)
    return np.linalg.svd(np.linalg.solve(np.linalg.cholesky(cy), half.T), compute_uv=False)


def information(r):
    return -np.log1p(-np.square(r)) / (2 * np.log(2))


def determinant_bits(matrix, p):
    cx, _, cy = blocks(matrix, p)
    x, y, joint = (np.linalg.slogdet(part)[1] for part in (cx, cy, matrix))
    return (x + y - joint) / (2 * np.log(2))


def column_correlations(a, b):
    """Entry (i, j) is the correlation of a's column i with b's column j."""
    return np.corrcoef(a, b, rowvar=False)[: a.shape[1], a.shape[1] :]


def standardised_condition(rows):
    rows = rows - rows.mean(axis=0)
    return np.linalg.cond(rows / np.linalg.norm(rows, axis=0))


def orthonormal(rng, n, k):
    return np.linalg.qr(rng.standard_normal((n, k)))[0]


def mixing(rng, rank, width, condition=3.0):
    """A dense (rank, width) matrix with this condition number."""
    singular = np.geomspace(1, 1 / condition, rank)
    return orthonormal(rng, rank, rank) * singular @ orthonormal(rng, width, rank).T


def white_views(rng, n, p, q, r):
    """Centred, white rows whose sample correlations are `r` and then zeros, up to rounding."""
    basis = np.linalg.qr(np.column_stack([np.ones(n), rng.standard_normal((n, p + q))]))[0]
    u, v = np.split(basis[:, 1:] * np.sqrt(n - 1), [p], axis=1)
    r, k = np.asarray(r, dtype=float), len(r)
    v[:, :k] = r * u[:, :k] + np.sqrt((1 - r) * (1 + r)) * v[:, :k]
    return u, v


def planted(rng, n, p, q, r, condition=3.0):
    """The same with each side's columns mixed."""
    u, v = white_views(rng, n, p, q, r)
    return u @ mixing(rng, p, p, condition), v @ mixing(rng, q, q, condition)


def ordinary(rng, n=120, p=4, q=3):
    """Correlated columns with unequal standard deviations and nonzero means."""
    x = rng.standard_normal((n, p))
    y = x @ rng.standard_normal((p, q)) / np.sqrt(p) + rng.standard_normal((n, q))
    return x @ mixing(rng, p, p) + rng.normal(size=p), y @ mixing(rng, q, q) + rng.normal(size=q)


def assert_close(actual, desired, atol=1e-12):
    """Within an absolute tolerance, of the same shape, and with no NaN."""
    assert np.shape(actual) == np.shape(desired)
    assert_allclose(actual, desired, rtol=0, atol=atol, equal_nan=False)


def assert_decorrelates(pairs, matrix, atol=1e-10):
    """F Cx Fᵗ = G Cy Gᵗ = I and F B Gᵗ = R."""
    f, g, r = pairs.x_map, pairs.y_map, pairs.correlations
    cx, cross, cy = blocks(matrix, f.shape[1])
    assert_close(f @ cx @ f.T, np.eye(len(r)), atol)
    assert_close(g @ cy @ g.T, np.eye(len(r)), atol)
    assert_close(f @ cross @ g.T, np.diag(r), atol)


def assert_encodings_decorrelate(pairs, x, y, atol=1e-10):
    """The same from the rows, which keeps its digits where a covariance would not."""
    latent = np.hstack([pairs.encode_x(x), pairs.encode_y(y)])
    one, r = np.eye(len(pairs.correlations)), np.diag(pairs.correlations)
    assert_close(latent.T @ latent / (len(x) - 1), np.block([[one, r], [r, one]]), atol)


def assert_same_pairs(actual, desired, atol=1e-11):
    assert tuple(actual.rank) == tuple(desired.rank)
    for member in "correlations", "x_map", "y_map", "x_loadings", "y_loadings", "x_mean", "y_mean":
        wanted = getattr(desired, member)
        assert_close(getattr(actual, member), wanted, atol * np.abs(wanted).max(initial=1))


@contextmanager
def refused(*words, error=ValueError):
    """Expects an error whose message holds each pattern, starting at a word, in any order."""
    with pytest.raises(error) as caught:
        yield
    message = str(caught.value)
    for word in words:
        ending = r"\b" if str(word).isdigit() or len(str(word)) == 1 else ""
        assert re.search(rf"\b(?:{word}){ending}", message, re.IGNORECASE), (word, message)


def delayed(rows, lags):
    """Copies side by side, each that many rows earlier; NaN where there is no such row."""
    rows = np.asarray(rows, float).reshape(len(rows), -1)
    source = np.arange(len(rows))[:, None] - np.asarray(lags)
    inside = (source >= 0) & (source < len(rows))
    return np.where(inside[..., None], rows[source * inside], np.nan).reshape(len(rows), -1)


def complete(*tables):
    """The rows in which no table has a NaN."""
    kept = ~np.isnan(np.column_stack(tables)).any(axis=1)
    return [table[kept] for table in tables]


def by_qr(x, y, confounds=None, weights=None):
    """The canonical correlations of full-rank rows, after weighted least squares."""
    root = np.sqrt(np.ones(len(x)) if weights is None else weights)[:, None]
    design = np.column_stack([np.ones(len(x)), *([] if confounds is None else [confounds])]) * root
    sides = (np.reshape(side, (len(x), -1)) * root for side in (x, y))
    x, y = (np.linalg.qr(s - design @ np.linalg.lstsq(design, s, rcond=None)[0])[0] for s in sides)
    return np.linalg.svd(x.T @ y, compute_uv=False)


def reopened(model, folder):
    """The model after a trip through a file, and another through a pickle."""
    model.save(folder / "model")
    return pickle.loads(pickle.dumps(ppa_rs.load(folder / "model")))
