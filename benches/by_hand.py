"""What a capable NumPy user would write: quick, with no input checks and no needless work.

Covariance functions take one matrix or a stack. Pairs are (correlations, x map, y map).
"""

from collections import deque

import numpy as np

Array = np.ndarray
Blocks = tuple[Array, Array, Array]
Solution = tuple[Array, Array, Array]


def transposed(matrix: Array) -> Array:
    return matrix.swapaxes(-1, -2)


def centred(rows: Array) -> Array:
    return rows - rows.mean(axis=-2, keepdims=True)


def moments(x: Array, y: Array, weights: Array | None = None) -> Blocks:
    """The covariance of x, the cross-covariance, and the covariance of y."""
    if weights is None:
        total, x, y = x.shape[-2], centred(x), centred(y)
    else:
        total, root = weights.sum(), np.sqrt(weights)[:, None]
        x, y = (x - weights @ x / total) * root, (y - weights @ y / total) * root
    xt, yt = transposed(x), transposed(y)
    return xt @ x / (total - 1), xt @ y / (total - 1), yt @ y / (total - 1)


def blocks(matrix: Array, p: int) -> Blocks:
    return matrix[..., :p, :p], matrix[..., :p, p:], matrix[..., p:, p:]


def whitening(covariance: Array) -> Array:
    return np.linalg.inv(np.linalg.cholesky(covariance))


def leading_whitening(covariance: Array, count: int) -> Array:
    variances, directions = np.linalg.eigh(covariance)
    return (directions[:, -count:] / np.sqrt(variances[-count:])).T


def pair_up(x_white: Array, cross: Array, y_white: Array) -> Solution:
    u, r, vt = np.linalg.svd(x_white @ cross @ transposed(y_white), full_matrices=False)
    return r, transposed(u) @ x_white, vt @ y_white


def solve(cx: Array, cross: Array, cy: Array) -> Solution:
    return pair_up(whitening(cx), cross, whitening(cy))


def fit(x: Array, y: Array, weights: Array | None = None) -> Solution:
    return solve(*moments(x, y, weights))


def fit_leading(x: Array, y: Array, x_count: int, y_count: int) -> Solution:
    """A fit within each side's leading principal components; also the way round a low rank."""
    cx, cross, cy = moments(x, y)
    return pair_up(leading_whitening(cx, x_count), cross, leading_whitening(cy, y_count))


def fit_by_qr(x: Array, y: Array) -> Solution:
    """For ill-conditioned rows, where a covariance would lose the answer."""
    (qx, rx), (qy, ry) = np.linalg.qr(centred(x)), np.linalg.qr(centred(y))
    u, r, vt = np.linalg.svd(qx.T @ qy, full_matrices=False)
    scale = np.sqrt(len(x) - 1)
    return r, scale * np.linalg.solve(rx, u).T, scale * np.linalg.solve(ry, vt.T).T


def shrunk(cx: Array, cross: Array, cy: Array, shrinkage: float) -> Blocks:
    keep = 1 - shrinkage
    cx, cy = (keep * c + shrinkage * np.diag(np.diag(c)) for c in (cx, cy))
    return cx, keep * cross, cy


def fit_wide(x: Array, y: Array, shrinkage: float, k: int) -> Solution:
    """Ridge pairs through n × n Gram matrices, scaled as ours are."""
    n, keep = len(x), 1 - shrinkage
    sides = []
    for rows in (centred(x), centred(y)):
        length = np.sqrt(np.einsum("ij,ij->j", rows, rows))
        rows /= length
        variances, vectors = np.linalg.eigh(rows @ rows.T)
        real = variances > 1e-10 * variances[-1]
        variances, vectors = variances[real], vectors[:, real]
        ridge = keep * variances + shrinkage
        scores, dual = vectors * np.sqrt(variances / ridge), vectors / np.sqrt(variances * ridge)
        sides.append((scores, dual, rows, np.sqrt(n - 1) / length))
    u, r, vt = np.linalg.svd(keep * sides[0][0].T @ sides[1][0], full_matrices=False)
    x_map, y_map = (
        (dual @ turn[:, :k]).T @ rows * unit
        for (_, dual, rows, unit), turn in zip(sides, (u, vt.T), strict=True)
    )
    return r[:k], x_map, y_map


def fit_reversible(x: Array, y: Array) -> Solution:
    mean = (x.mean(axis=0) + y.mean(axis=0)) / 2
    x, y = x - mean, y - mean
    white, cross = whitening(x.T @ x + y.T @ y), x.T @ y
    r, vectors = np.linalg.eigh(white @ (cross + cross.T) @ white.T)
    order = np.argsort(-np.abs(r))
    shared = vectors[:, order].T @ white * np.sqrt(2 * len(x) - 2)
    return r[order], shared, shared


def residuals(rows: Array, confounds: Array) -> Array:
    rows, confounds = centred(rows), centred(confounds)
    return rows - confounds @ np.linalg.solve(confounds.T @ confounds, confounds.T @ rows)


def bits(matrix: Array, p: int) -> Array:
    x, y, joint = (
        np.linalg.slogdet(part)[1] for part in (matrix[..., :p, :p], matrix[..., p:, p:], matrix)
    )
    return (x + y - joint) / (2 * np.log(2))


def joined(cx: Array, cross: Array, cy: Array) -> Array:
    return np.block([[cx, cross], [cross.T, cy]])


def retained_bits(matrix: Array, x_map: Array, y_map: Array) -> Array:
    cx, cross, cy = blocks(matrix, x_map.shape[1])
    kept = joined(x_map @ cx @ x_map.T, x_map @ cross @ y_map.T, y_map @ cy @ y_map.T)
    return bits(kept, len(x_map))


def column_correlations(u: Array, v: Array) -> Array:
    u, v = centred(u), centred(v)
    uv, uu, vv = (np.einsum("ij,ij->j", a, b) for a, b in ((u, v), (u, u), (v, v)))
    return uv / np.sqrt(uu * vv)


def lyapunov(transition: Array, noise: Array) -> Array:
    """Plain doubling. The next term is of the order of the squared power, so that says when."""
    total, power = noise, transition
    while True:
        total = total + power @ total @ power.T
        power = power @ power
        if np.vdot(power, power) < 1e-16:
            return total


def rolling_covariance(x: Array, y: Array, window: int, step: int) -> Array:
    rows = centred(np.hstack([x, y]))
    n, d = rows.shape
    sums, products = np.zeros((n + 1, d)), np.zeros((n + 1, d, d))
    np.cumsum(rows, axis=0, out=sums[1:])
    np.cumsum(rows[:, :, None] * rows[:, None, :], axis=0, out=products[1:])
    sums, products = (a[window::step] - a[:-window:step] for a in (sums, products))
    products -= sums[:, :, None] * (sums[:, None, :] / window)
    return products / (window - 1)


class Stream:
    """Chan's update of a running mean and scatter matrix."""

    def __init__(self, d: int) -> None:
        self.count, self.mean, self.scatter = 0.0, np.zeros(d), np.zeros((d, d))

    def update(self, x: Array, y: Array) -> None:
        rows = np.concatenate([x, y], axis=1)
        if len(rows) == 1:
            self.absorb(1, rows[0])
            return
        mean = rows.sum(axis=0) / len(rows)
        rows -= mean
        self.scatter += rows.T @ rows
        self.absorb(len(rows), mean)

    def absorb(self, count: float, mean: Array) -> None:
        shift, total = mean - self.mean, self.count + count
        self.scatter += shift[:, None] * (shift * (self.count * count / total))
        self.mean += shift * (count / total)
        self.count = total

    @property
    def matrix(self) -> Array:
        return self.scatter / (self.count - 1)


class FadingStream(Stream):
    """The same with weights that halve every `halflife` rows, for chunks of one size."""

    def __init__(self, d: int, halflife: float, chunk: int) -> None:
        super().__init__(d)
        self.weights = 0.5 ** (np.arange(chunk)[::-1] / halflife)
        self.roots, self.fade = np.sqrt(self.weights)[:, None], 0.5 ** (chunk / halflife)
        self.chunk_count, self.chunk_squares = self.weights.sum(), self.weights @ self.weights
        self.squares = 0.0

    def update(self, x: Array, y: Array) -> None:
        rows = np.concatenate([x, y], axis=1)
        mean = self.weights @ rows / self.chunk_count
        self.scatter *= self.fade
        self.count *= self.fade
        self.squares = self.squares * self.fade**2 + self.chunk_squares
        if len(rows) > 1:
            rows = (rows - mean) * self.roots
            self.scatter += rows.T @ rows
        self.absorb(self.chunk_count, mean)

    @property
    def matrix(self) -> Array:
        return self.scatter / (self.count - self.squares / self.count)


class WindowedStream:
    """Adds each chunk's sums and subtracts the oldest: quick, though a spike leaves a trace."""

    def __init__(self, d: int, window: int) -> None:
        self.window, self.count = window, 0
        self.sums, self.products = np.zeros(d), np.zeros((d, d))
        self.chunks: deque[tuple[Array, Array]] = deque()

    def update(self, x: Array, y: Array) -> None:
        rows = np.concatenate([x, y], axis=1)
        sums, products = rows.sum(axis=0), rows.T @ rows
        self.chunks.append((sums, products))
        self.sums += sums
        self.products += products
        self.count += len(rows)
        if self.count > self.window:
            sums, products = self.chunks.popleft()
            self.sums -= sums
            self.products -= products
            self.count -= len(rows)

    @property
    def matrix(self) -> Array:
        return (self.products - np.outer(self.sums, self.sums / self.count)) / (self.count - 1)
