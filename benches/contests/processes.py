"""Lagged pairs, Lyapunov equations, autoregressions and transfer entropy."""

import numpy as np

import ppa_rs as ppa

from .. import by_hand, data, peers
from ..harness import Contest, Entry
from .fitting import numpy_pairs, our_pairs

Array = np.ndarray


def lagged(
    n: int, d: int, lag: int, trajectories: int = 1, reversible: bool = False, layout: str = ""
) -> Contest:
    whole = data.LAYOUTS[layout](data.series(n * trajectories, d))
    z = whole if trajectories == 1 else np.split(whole, trajectories)
    solve = by_hand.fit_reversible if reversible else by_hand.fit

    def with_numpy() -> by_hand.Solution:
        if trajectories == 1:
            return solve(whole[:-lag], whole[lag:])
        now = np.concatenate([part[:-lag] for part in z])
        return solve(now, np.concatenate([part[lag:] for part in z]))

    count = f"{trajectories:,} trajectories of " if trajectories > 1 else ""
    notes = [f"{count}{n:,} × {d}", f"lag {lag}", "reversible" * reversible, layout]
    return Contest(
        ", ".join(filter(None, notes)),
        our_pairs(lambda: ppa.fit_lagged(z, lag=lag, reversible=reversible)),
        numpy_pairs(with_numpy),
        lambda: peers.lagged(z, lag, reversible),
        tolerance=1e-3 if layout == "float32" else 1e-8,
        flops=len(whole) * (2 if reversible else 3) * d * d,
        traffic=whole.nbytes,
    )


def lags(n: int, widths: tuple[int, int], counts: tuple[int, int]) -> Contest:
    """Each side is its copies at lags from 0 up to its count."""
    sides, first = data.two_views(n, *widths), max(counts) - 1
    x_lags, y_lags = map(range, counts)

    def with_numpy() -> by_hand.Solution:
        x, y = (
            np.hstack([side[first - lag : n - lag] for lag in range(count)])
            for side, count in zip(sides, counts, strict=True)
        )
        return by_hand.fit(x, y)

    def published() -> list[Entry]:
        from meegkit.cca import nt_cca
        from meegkit.utils import multishift

        def fit() -> tuple[Array, Array, Array]:
            x, y = (
                multishift(side - side.mean(axis=0), np.arange(count)).reshape(n, -1)[first:]
                for side, count in zip(sides, counts, strict=True)
            )
            return nt_cca(x, y)

        return [Entry("meegkit", fit, lambda found: found[2])]

    return Contest(
        f"{data.describe(n, *widths)}, {counts[0]} and {counts[1]} lags",
        our_pairs(lambda: ppa.fit(*sides, x_lags=x_lags, y_lags=y_lags)),
        numpy_pairs(with_numpy),
        published,
        tolerance=1e-5,  # meegkit's copies are centred as whole series, before they are cut.
    )


def lyapunov(d: int, radius: float = 0.97) -> Contest:
    transition, noise = data.process(d, radius)
    return Contest(
        f"{d:,} states, dense, radius {radius}",
        Entry("ppa-rs", lambda: ppa.lyapunov(transition, noise)),
        Entry("NumPy", lambda: by_hand.lyapunov(transition, noise)),
        lambda: peers.lyapunov(transition, noise),
    )


def continuous_lyapunov(d: int) -> Contest:
    from scipy.linalg import solve_continuous_lyapunov

    transition, noise = data.process(d)
    drift = transition - np.eye(d)
    return Contest(
        f"{d:,} states, dense, continuous",
        Entry("ppa-rs", lambda: ppa.lyapunov(drift, noise, continuous=True)),
        published=lambda: [Entry("SciPy", lambda: solve_continuous_lyapunov(drift, -noise))],
    )


def simulate(steps: int, d: int, paths: int | None = None) -> Contest:
    """Everyone draws their own noise inside the timing."""
    transition, noise = data.process(d)
    process = ppa.ARProcess(transition, noise)
    root, rng = np.linalg.cholesky(noise), np.random.default_rng(0)

    def innovations(z: Array) -> Array:
        """The covariance of the noise that drove the paths: right only if the dynamics are."""
        kicks = (z[..., 1:, :] - z[..., :-1, :] @ transition.T).reshape(-1, d)
        return kicks.T @ kicks / len(kicks)

    def with_numpy() -> Array:
        z = (rng.standard_normal((steps * paths, d)) @ root.T).reshape(steps, paths, d)
        for t in range(1, steps):
            z[t] += z[t - 1] @ transition.T
        return z.swapaxes(0, 1)

    def published() -> list[Entry]:
        from quantecon._lss import simulate_linear_model
        from statsmodels.tsa.vector_ar.util import varsim

        def one_path(length: int) -> Array:
            kicks = root @ rng.standard_normal((d, length - 1))
            return simulate_linear_model(transition, np.zeros(d), kicks, length).T

        def many_paths() -> Array:
            return varsim(transition[None], None, noise, steps, rng=rng, nsimulations=paths)

        one_path(3)  # Numba compiles on the first call.
        looped = Entry(
            "QuantEcon",
            lambda: [one_path(steps) for _ in range(paths or 1)],
            lambda z: innovations(np.array(z)),
        )
        return [looped, Entry("statsmodels", many_paths, innovations)] if paths else [looped]

    return Contest(
        (f"{paths:,} paths of " if paths else "") + f"{steps:,} steps × {d}, dense noise",
        Entry("ppa-rs", lambda: process.simulate(steps, seed=0, paths=paths), innovations),
        Entry("NumPy", with_numpy, innovations) if paths else None,
        published,
        tolerance=12 / np.sqrt((steps - 1) * (paths or 1)),  # Six standard errors.
    )


def past_and_present(z: Array, order: int) -> tuple[Array, Array]:
    return np.hstack([z[order - lag : -lag] for lag in range(1, order + 1)]), z[order:]


def fit_process(n: int, d: int, order: int = 1) -> Contest:
    z = data.series(n, d)

    def with_numpy() -> tuple[Array, Array]:
        past, present = (z[:-1], z[1:]) if order == 1 else past_and_present(z, order)
        now, cross, later = by_hand.moments(past, present)
        lags = np.linalg.solve(now, cross).T
        return lags.reshape(d, order, d).swapaxes(0, 1), later - lags @ cross

    def published() -> list[Entry]:
        from statsmodels.tsa.api import VAR

        return [Entry("statsmodels", lambda: VAR(z).fit(order), lambda model: model.coefs)]

    return Contest(
        f"{n:,} × {d}, order {order}",
        Entry("ppa-rs", lambda: ppa.ARProcess.fit(z, order=order), lambda fit: fit.coefficients),
        Entry("NumPy", with_numpy, lambda found: found[0]),
        published if d > 1 else tuple,
    )


def transfer(n: int, d: int, order: int) -> Contest:
    """Each column drives the next. Memories are short, since pyMVGC's time grows with them."""
    z = np.random.default_rng(0).standard_normal((n, d))
    z[1:, 1:] += 0.3 * z[:-1, :-1]
    z -= z.mean(axis=0)  # pyMVGC would do this in place.

    def with_numpy() -> Array:
        now, cross, later = by_hand.moments(*past_and_present(z, order))
        inverse = np.linalg.inv(now)
        slopes = inverse @ cross
        own = slopes.reshape(order, d, d).swapaxes(0, 1)
        blocks = np.einsum("aibi->iab", inverse.reshape(order, d, order, d))
        rise = np.sum(own * np.linalg.solve(blocks, own), axis=1) * (1 - np.eye(d))
        return np.log2(1 + rise / (later.diagonal() - np.sum(slopes * cross, axis=0))) / 2

    def published() -> list[Entry]:
        from pyMVGC import ts_to_pMVGC

        def bits(nats: Array) -> Array:
            return np.nan_to_num(nats.T) / np.log(4)

        return [Entry("pyMVGC", lambda: ts_to_pMVGC(z, order), bits)]

    return Contest(
        f"bits of all pairs, {n:,} × {d}, order {order}",
        Entry("ppa-rs", lambda: ppa.transfer_entropy(z, order=order).bits),
        Entry("NumPy", with_numpy),
        published,
        tolerance=0.01,  # pyMVGC leaves a source out of the fitted model, and not out of the rows.
    )


def process_pairs(d: int, lag: int) -> Contest:
    transition, noise = data.process(d)

    def with_numpy() -> by_hand.Solution:
        still = by_hand.lyapunov(transition, noise)
        return by_hand.solve(still, (np.linalg.matrix_power(transition, lag) @ still).T, still)

    return Contest(
        f"{d} states, lag {lag}",
        our_pairs(lambda: ppa.ARProcess(transition, noise).pairs(lag)),
        numpy_pairs(with_numpy),
    )


def retained_information(p: int, q: int, k: int) -> Contest:
    matrix, rng = data.covariance(p, q), np.random.default_rng(1)
    x_map, y_map = data.mixing(rng, p)[:k], data.mixing(rng, q)[:k]
    return Contest(
        f"{p}+{q}, k = {k}",
        Entry("ppa-rs", lambda: ppa.retained_information(matrix, x_map, y_map)),
        Entry("NumPy", lambda: by_hand.retained_bits(matrix, x_map, y_map)),
    )


def frontiers(d: int) -> Contest:
    matrix = data.covariance(d, d)

    def with_numpy() -> dict[str, Array]:
        r, x_map, _ = by_hand.solve(*by_hand.blocks(matrix, d))
        components = np.linalg.eigh(matrix[:d, :d])[1].T[::-1]
        curves = {"ppa": np.cumsum(-np.log2(1 - r**2) / 2)}
        now, cross, later = by_hand.blocks(matrix, d)
        whitening = np.linalg.inv(np.linalg.cholesky(now + later))
        signed, axes = np.linalg.eigh(whitening @ (cross + cross.T) @ whitening.T)
        tica = axes.T[np.argsort(-np.abs(signed))] @ whitening
        rivals = {"pca": components, "truncation": np.eye(d), "shared": x_map, "tica": tica}
        for name, shared in rivals.items():
            # With the two sides interleaved, one Cholesky factor holds every leading determinant.
            both = np.zeros((2 * d, 2 * d))
            both[::2, :d] = both[1::2, d:] = shared
            kept = both @ matrix @ both.T
            x, y, joint = (
                np.log2(np.diag(np.linalg.cholesky(part))).cumsum()
                for part in (kept[::2, ::2], kept[1::2, 1::2], kept)
            )
            curves[name] = x + y - joint[1::2]
        return curves

    def compared(curves: dict[str, Array]) -> list[Array]:
        return [curves[name] for name in ("ppa", "truncation", "shared", "tica")]

    return Contest(
        f"{d}+{d}",
        Entry("ppa-rs", lambda: ppa.frontiers(matrix), compared),
        Entry("NumPy", with_numpy, compared),
        tolerance=1e-6,
    )
