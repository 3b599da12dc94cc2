"""Nonlinear pairs, and the bound on the information."""

from typing import Any

import numpy as np

import ppa_rs as ppa

from .. import beyond_normal, by_hand, data, peers
from ..harness import Contest, Entry, relative_cost

Array = np.ndarray
BLOCK_ROWS = 2048


def kernel(n: int, p: int, q: int, features: int = 256, k: int = 3, tuned: bool = True) -> Contest:
    """Only we search for the settings, and cross-validate. Rivals are given ours."""
    x, y = data.two_views(n, p, q)
    y = y + 0.3 * x[:, :1] ** 2
    found = ppa.fit_nonlinear(x, y, features=features, k=k)
    given = {} if tuned else {"bandwidth": found.bandwidth, "shrinkage": found.shrinkage}
    bandwidths, shrinkage = (found.x_bandwidths, found.y_bandwidths), found.shrinkage[0]

    def bumps(rows: Array, landmarks: Array) -> Array:
        exponents = rows @ landmarks.T
        exponents -= 0.5 * np.einsum("ij,ij->i", rows, rows)[:, None]
        exponents -= 0.5 * np.einsum("ij,ij->i", landmarks, landmarks)
        return np.exp(exponents, out=exponents)

    def with_numpy() -> Array:
        sides = [rows / widths for rows, widths in zip((x, y), bandwidths, strict=True)]
        picked = np.random.default_rng(0).choice(n, features, replace=False)
        sums, products = 0.0, 0.0
        for start in range(0, n, BLOCK_ROWS):
            block = np.hstack([bumps(z[start : start + BLOCK_ROWS], z[picked]) for z in sides])
            sums, products = sums + block.sum(axis=0), products + block.T @ block
        cx, cross, cy = by_hand.blocks(products / n - np.outer(sums, sums) / n**2, features)
        ridged = []
        for z, own in zip(sides, (cx, cy), strict=True):
            gram = bumps(z[picked], z[picked]) + 1e-7 * np.eye(features)
            ridged.append(own + shrinkage * np.trace(np.linalg.solve(gram, own)) * gram)
        f, g = (maps[:k] for maps in by_hand.solve(ridged[0], cross, ridged[1])[1:])
        return np.diag(f @ cross @ g.T) / np.sqrt(np.diag(f @ cx @ f.T) * np.diag(g @ cy @ g.T))

    def published() -> list[Entry]:
        from sklearn.kernel_approximation import Nystroem

        def expanded(rows: slice) -> list[Array]:
            nystroem = Nystroem(gamma=0.5, n_components=features, random_state=0)
            sides = zip((x, y), bandwidths, strict=True)
            return [nystroem.fit_transform(z[rows] / widths) for z, widths in sides]

        # Our ridge is a share of the features' total variance, and theirs is absolute.
        ridge = shrinkage * np.mean([view.var(axis=0).sum() for view in expanded(slice(2000))])

        def run() -> tuple[list[Array], Any]:
            views = expanded(slice(None))
            return views, peers.cca_zoo(*views, k, shrinkage=ridge).run()

        def answer(result: Any) -> Array:
            u, v = result[1].transform(result[0])
            return np.diag(np.corrcoef(u.T, v.T), k)

        return [Entry("Nystroem and cca-zoo", run, answer)]

    return Contest(
        data.describe(
            n, p, q, f"{features} features", f"k = {k}", *["settings given"] * (not tuned)
        ),
        Entry(
            "ppa-rs",
            lambda: ppa.fit_nonlinear(x, y, features=features, k=k, **given),
            lambda pairs: pairs.fitted_correlations,
        ),
        Entry("NumPy", with_numpy),
        published,
        tolerance=0.01,  # Everyone has their own landmarks.
        flops=n * (2 * features) ** 2,
    )


def bound_over_mixture(spiral: bool) -> float:
    """Normal rows need one component. A spiral needs all that are allowed."""
    from sklearn.mixture import GaussianMixture

    task = beyond_normal.paired(5)
    x, y = (beyond_normal.spiral(task) if spiral else task).sample(10_000, seed=0)
    mixture, both = GaussianMixture(32, random_state=0), np.hstack([x, y])
    return relative_cost(lambda: ppa.information_bound(x, y), lambda: mixture.fit(both))
