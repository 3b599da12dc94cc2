"""Many views, and sparse pairs."""

import itertools
from operator import attrgetter
from typing import Any

import numpy as np
import scipy.linalg

import ppa_rs as ppa

from .. import by_hand, data
from ..harness import Contest, Entry

Array = np.ndarray
LOOP_SAMPLE = 3  # A library that must loop over each two views is timed on this many.


def many_views(count: int, n: int, p: int, mixed: bool = True) -> list[Array]:
    """Their i-th latent columns correlate at 0.9 × 0.8ⁱ."""
    rng, r = np.random.default_rng(0), 0.9 * 0.8 ** np.arange(p)
    shared, common = np.sqrt(r) * rng.standard_normal((n, p)), data.mixing(rng, p)
    latent = (shared + np.sqrt(1 - r) * rng.standard_normal((n, p)) for _ in range(count))
    return [own @ (data.mixing(rng, p) if mixed else common) + 1 for own in latent]


def whitened_covariance(views: list[Array]) -> tuple[Array, Array]:
    """As (view, view, direction, direction), with each view's whitening."""
    rows, (m, p) = by_hand.centred(np.hstack(views)), (len(views), views[0].shape[1])
    blocks = (rows.T @ rows / (len(rows) - 1)).reshape(m, p, m, p).swapaxes(1, 2)
    white = by_hand.whitening(blocks[range(m), range(m)])
    return blocks, white


def fit_views(count: int, n: int, p: int, k: int) -> Contest:
    views = many_views(count, n, p)

    def by_numpy() -> tuple[Array, Array]:
        blocks, white = whitened_covariance(views)
        joint = (white[:, None] @ blocks @ by_hand.transposed(white)).swapaxes(1, 2)
        values, vectors = np.linalg.eigh(joint.reshape(count * p, -1))
        parts = vectors.T[: -k - 1 : -1].reshape(k, count, p).swapaxes(0, 1)
        maps = parts / np.linalg.norm(parts, axis=-1, keepdims=True) @ white
        return (values[: -k - 1 : -1] - 1) / (count - 1), maps

    def correlations(model: Any) -> Array:
        scores = np.transpose(model.transform(views), (2, 0, 1))
        return np.array([np.linalg.eigvalsh(np.corrcoef(s))[-1] - 1 for s in scores]) / (count - 1)

    def published() -> list[Entry]:
        from cca_zoo.linear import MCCA

        return [
            Entry("cca-zoo", lambda pca=pca: MCCA(k, pca=pca).fit(views), correlations)
            for pca in (False, True)
        ]

    return Contest(
        f"{count} views of {n:,} × {p}, k = {k}",
        Entry("ppa-rs", lambda: ppa.fit_views(views, k=k), attrgetter("correlations")),
        Entry("NumPy", by_numpy, lambda found: found[0]),
        published,
        flops=n * count * p * (count * p + 1),
        traffic=count * views[0].nbytes,
    )


def shared_map(count: int, n: int, p: int, k: int) -> Contest:
    """No published library does this. NumPy gives the correlations and the map, but no bits."""
    views = many_views(count, n, p, mixed=False)

    def by_numpy() -> tuple[Array, Array]:
        within, total = np.zeros((p, p)), np.zeros((n, p))
        for view in map(by_hand.centred, views):
            within += view.T @ view
            total += view
        values, vectors = scipy.linalg.eigh((total.T @ total - within) / (count - 1), within)
        return values[: -k - 1 : -1], vectors

    return Contest(
        f"one map for {count} views of {n:,} × {p}, k = {k}",
        Entry(
            "ppa-rs", lambda: ppa.fit_views(views, k=k, shared_map=True), attrgetter("correlations")
        ),
        Entry("NumPy", by_numpy, lambda found: found[0]),
    )


def pairwise(count: int, n: int, p: int) -> Contest:
    """Only the mean correlations are asked of the rivals; ours gives the bits and CKA as well."""
    views, above = many_views(count, n, p), np.triu_indices(count, 1)
    pairs = list(itertools.combinations(views, 2))

    def by_numpy() -> Array:
        blocks, white = whitened_covariance(views)
        cross = white[above[0]] @ blocks[above] @ by_hand.transposed(white[above[1]])
        return np.linalg.svd(cross, compute_uv=False).mean(axis=1)

    def published() -> list[Entry]:
        from cca_zoo.linear import CCA

        def loop() -> list[float]:
            return [CCA(p).fit(list(two)).score(list(two)) for two in pairs[:LOOP_SAMPLE]]

        return [Entry("cca-zoo", loop, share=LOOP_SAMPLE / len(pairs))]

    return Contest(
        f"mean r among {count} views of {n:,} × {p}",
        Entry("ppa-rs", lambda: ppa.pairwise(views), lambda found: found.mean_correlation[above]),
        Entry("NumPy", by_numpy),
        published,
        flops=n * count * p * (count * p + 1),
    )


def sparse(n: int, p: int, q: int, keep: int, k: int, alpha: tuple[float, float]) -> Contest:
    """The methods differ, so their pairs' correlations on new rows are compared, in any order.

    `alpha` is the penalty of IPLS, for x and for y.
    """
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((n + 2000, k)) * 0.7 ** np.arange(k)
    x, y = (rng.standard_normal((n + 2000, width)) for width in (p, q))
    for side in (x, y):
        side[:, : k * keep] += np.repeat(factors, keep, axis=1)
    training = [data.standardise(x)[:n], data.standardise(y)[:n]]
    x, y = data.standardise(x)[n:], data.standardise(y)[n:]

    def held_out(model: Any) -> Array:
        u, v = model.transform([x, y])
        return np.sort(np.corrcoef(u.T, v.T).diagonal(k))

    def published() -> list[Entry]:
        from cca_zoo.sparse import IPLSCCA

        model = IPLSCCA(k, alpha=list(alpha), random_state=0)
        return [Entry("cca-zoo", lambda: model.fit(training), held_out)]

    return Contest(
        data.describe(n, p, q, f"{keep} variables each", f"k = {k}"),
        Entry(
            "ppa-rs",
            lambda: ppa.fit_sparse(*training, keep=keep, k=k),
            lambda fit: np.sort(fit.score(x, y)),
        ),
        published=published,
        tolerance=0.02,
        higher_is_better=True,
    )
