"""Pairs from rows, from a covariance and from stacks of either."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

import ppa_rs as ppa

from .. import by_hand, data, peers
from ..harness import Contest, Entry

LOOP_SAMPLE = 1000  # A library that must loop over a stack is timed on this many members.


def our_pairs(fit: Callable[[], Any]) -> Entry:
    """A fit includes its maps, so they are read inside the timing."""

    def run() -> by_hand.Solution:
        pairs = fit()
        return pairs.correlations, pairs.x_map, pairs.y_map

    return Entry("ppa-rs", run, itemgetter(0))


def numpy_pairs(fit: Callable[[], by_hand.Solution], k: int | None = None) -> Entry:
    return Entry("NumPy", fit, lambda solution: solution[0][..., :k])


def after(prepare: Callable[[], Any], entries: list[Entry]) -> list[Entry]:
    """Charge libraries for a step that they leave to their user."""
    return [replace(e, run=lambda run=e.run: (prepare(), run())[1]) for e in entries]


def fit(n: int, p: int, q: int, layout: str = "", k: int | None = None) -> Contest:
    x, y = map(data.LAYOUTS[layout], data.two_views(n, p, q))
    return Contest(
        data.describe(n, p, q, layout, f"k = {k}" if k else ""),
        our_pairs(lambda: ppa.fit(x, y, k=k)),
        numpy_pairs(lambda: by_hand.fit(x, y), k),
        lambda: peers.fit(x, y, k=k),
        tolerance=1e-3 if layout == "float32" else 1e-8,  # The rivals sum in float32.
        flops=n * (p + q) * (p + q + 1),
        traffic=x.nbytes + y.nbytes,
    )


def fit_csr(n: int, p: int, q: int, filled: float) -> Contest:
    """No published library takes sparse rows; the rival is SciPy's sparse product."""
    import scipy.sparse

    rng = np.random.default_rng(0)
    x, y = (
        scipy.sparse.random_array((n, d), density=filled, format="csr", rng=rng) for d in (p, q)
    )

    def covariance(a: Any, b: Any) -> np.ndarray:
        return ((a.T @ b).toarray() - n * np.outer(a.mean(axis=0), b.mean(axis=0))) / (n - 1)

    return Contest(
        data.describe(n, p, q, f"CSR, {filled:.0%} filled"),
        our_pairs(lambda: ppa.fit(x, y)),
        numpy_pairs(lambda: by_hand.solve(covariance(x, x), covariance(x, y), covariance(y, y))),
    )


def fit_container(n: int, p: int, q: int, container: str) -> Contest:
    x, y = map(data.CONTAINERS[container], data.two_views(n, p, q))

    def arrays() -> tuple[np.ndarray, np.ndarray]:
        return np.asarray(x), np.asarray(y)

    return Contest(
        data.describe(n, p, q, container),
        our_pairs(lambda: ppa.fit(x, y)),
        numpy_pairs(lambda: by_hand.fit(*arrays())),
        lambda: after(arrays, peers.fit(*arrays())),
    )


def fit_estimator(n: int, p: int, q: int) -> Contest:
    from ppa_rs.sklearn import PPA

    x, y = data.two_views(n, p, q)

    def correlations(model: Any) -> np.ndarray:
        return by_hand.column_correlations(*model.transform(x, y))

    ours = Entry("ppa-rs", lambda: PPA().fit(x, y), correlations)
    return replace(fit(n, p, q), ours=ours)


def fit_weighted(n: int, p: int, q: int) -> Contest:
    x, y = data.two_views(n, p, q)
    weights = np.random.default_rng(1).uniform(0.5, 2, n)
    return Contest(
        data.describe(n, p, q, "weights"),
        our_pairs(lambda: ppa.fit(x, y, weights=weights)),
        numpy_pairs(lambda: by_hand.fit(x, y, weights)),
        lambda: peers.fit(x, y, weights=weights),
    )


def fit_missing(n: int, p: int, q: int) -> Contest:
    x, y = data.two_views(n, p, q)
    x = x.copy()
    x[::20, -1] = np.nan

    def complete() -> tuple[np.ndarray, np.ndarray]:
        keep = ~(np.isnan(x).any(axis=1) | np.isnan(y).any(axis=1))
        return x[keep], y[keep]

    return Contest(
        data.describe(n, p, q, "5% of rows incomplete"),
        our_pairs(lambda: ppa.fit(x, y, missing="drop")),
        numpy_pairs(lambda: by_hand.fit(*complete())),
        lambda: after(complete, peers.fit(*complete())),
    )


def fit_confounded(n: int, p: int, q: int) -> Contest:
    x, y = data.two_views(n, p, q)
    confounds = np.random.default_rng(1).standard_normal((n, 2)) + x[:, :1]

    def cleaned() -> tuple[np.ndarray, np.ndarray]:
        return by_hand.residuals(x, confounds), by_hand.residuals(y, confounds)

    return Contest(
        data.describe(n, p, q, "2 confounds"),
        our_pairs(lambda: ppa.fit(x, y, confounds=confounds)),
        numpy_pairs(lambda: by_hand.fit(*cleaned())),
        lambda: after(cleaned, peers.fit(*cleaned())),
    )


def fit_redundant(n: int, p: int, q: int) -> Contest:
    x, y = data.two_views(n, p, q)
    x = np.column_stack([x, x[:, 0]])
    return Contest(
        data.describe(n, p + 1, q, "a repeated column"),
        our_pairs(lambda: ppa.fit(x, y)),
        numpy_pairs(lambda: by_hand.fit_leading(x, y, p, q)),
        lambda: [e for e in peers.fit(x, y, k=min(p, q)) if e.name != "statsmodels"],  # It refuses.
    )


def fit_ill_conditioned(n: int, p: int, q: int) -> Contest:
    x, y = data.two_views(n, p, q, condition=1e7)
    return Contest(
        data.describe(n, p, q, "condition 1e7"),
        our_pairs(lambda: ppa.fit(x, y)),
        numpy_pairs(lambda: by_hand.fit_by_qr(x, y)),
        # The others work from a covariance, and so answer wrongly.
        lambda: [e for e in peers.fit(x, y, plain=False) if e.name == "statsmodels"],
        tolerance=1e-7,
    )


def fit_pca(n: int, p: int, q: int) -> Contest:
    x, y = data.two_views(n, p, q)
    counts = (p + 1) // 2, (q + 1) // 2
    return Contest(
        data.describe(n, p, q, f"pca = {counts}"),
        our_pairs(lambda: ppa.fit(x, y, pca=counts)),
        numpy_pairs(lambda: by_hand.fit_leading(x, y, *counts)),
    )


def fit_shrunk(n: int, p: int, q: int, k: int, shrinkage: float = 0.5) -> Contest:
    x, y = data.wide_views(n, p, q, shared=k)

    def with_numpy() -> by_hand.Solution:
        if p + q > 2 * n:
            return by_hand.fit_wide(x, y, shrinkage, k)
        return by_hand.solve(*by_hand.shrunk(*by_hand.moments(x, y), shrinkage))

    return Contest(
        data.describe(n, p, q, f"shrinkage {shrinkage}", f"k = {k}"),
        our_pairs(lambda: ppa.fit(x, y, k=k, shrinkage=shrinkage)),
        numpy_pairs(with_numpy, k),
        lambda: [peers.cca_zoo(x, y, k, shrinkage=shrinkage)],
    )


def from_covariance(p: int, q: int, k: int | None = None) -> Contest:
    matrix = data.covariance(p, q)
    return Contest(
        f"one covariance, {p:,}+{q:,}" + (f", k = {k}" if k else ""),
        our_pairs(lambda: ppa.from_covariance(matrix, split=p, k=k)),
        numpy_pairs(lambda: by_hand.solve(*by_hand.blocks(matrix, p)), k),
        lambda: [peers.from_covariances([matrix], p, k, share=1)],
    )


def covariance_stack(count: int, p: int, q: int) -> Contest:
    matrices = data.covariances(count, p, q)
    sample = matrices[:LOOP_SAMPLE]
    return Contest(
        f"{count:,} covariances, {p}+{q}",
        our_pairs(lambda: ppa.from_covariance(matrices, split=p)),
        numpy_pairs(lambda: by_hand.solve(*by_hand.blocks(matrices, p))),
        lambda: [peers.from_covariances(sample, p, None, share=len(sample) / count)],
    )


def row_stack(count: int, n: int, p: int, q: int) -> Contest:
    x, y = data.stacked_views(count, n, p, q)
    sample = min(count, LOOP_SAMPLE)
    return Contest(
        f"{count:,} tables of {data.describe(n, p, q)}",
        our_pairs(lambda: ppa.fit(x, y, stack=True)),
        numpy_pairs(lambda: by_hand.fit(x, y)),
        lambda: [peers.fit_in_a_loop(x[:sample], y[:sample], share=sample / count)],
    )


def as_bits(entries: list[Entry]) -> list[Entry]:
    """No library gives the bits alone; they come from its correlations."""

    def bits(correlations: Any) -> np.ndarray:
        return -np.log2(1 - np.square(correlations)).sum(axis=-1) / 2

    return [replace(e, answer=lambda result, e=e: bits(e.answer(result))) for e in entries]


def information(n: int, p: int, q: int) -> Contest:
    x, y = data.two_views(n, p, q)
    return Contest(
        data.describe(n, p, q),
        Entry("ppa-rs", lambda: ppa.mutual_information(x, y)),
        Entry("NumPy", lambda: by_hand.bits(by_hand.joined(*by_hand.moments(x, y)), p)),
        lambda: as_bits(peers.fit(x, y)),
    )


def covariance_information(count: int, p: int, q: int) -> Contest:
    matrices = data.covariances(count, p, q)
    given, sample = matrices if count > 1 else matrices[0], matrices[:LOOP_SAMPLE]
    return Contest(
        f"{count:,} × covariance of {p}+{q}",
        Entry("ppa-rs", lambda: ppa.mutual_information(given, split=p)),
        Entry("NumPy", lambda: by_hand.bits(given, p)),
        lambda: as_bits([peers.from_covariances(sample, p, None, share=len(sample) / count)]),
    )


def signal_noise(p: int, q: int) -> Contest:
    matrix = data.covariance(p, q)

    def ours() -> tuple[np.ndarray, np.ndarray]:
        parts = ppa.signal_noise(matrix, split=p)
        return parts.x_noise_covariance, parts.y_noise_covariance

    def with_numpy() -> tuple[np.ndarray, np.ndarray]:
        cx, cross, cy = by_hand.blocks(matrix, p)
        r, x_map, y_map = by_hand.solve(cx, cross, cy)
        x_mixing, y_mixing = cx @ x_map.T * np.sqrt(r), cy @ y_map.T * np.sqrt(r)
        return cx - x_mixing @ x_mixing.T, cy - y_mixing @ y_mixing.T

    return Contest(
        f"one covariance, {p}+{q}",
        Entry("ppa-rs", ours, itemgetter(0)),
        Entry("NumPy", with_numpy, itemgetter(0)),
    )


def principal_components(d: int) -> Contest:
    matrix = data.process(d)[1]
    return Contest(
        f"one covariance of {d}",
        Entry("ppa-rs", lambda: ppa.principal_components(matrix), lambda found: found.variances),
        Entry("NumPy", lambda: np.linalg.eigh(matrix), lambda found: found[0][::-1]),
    )
