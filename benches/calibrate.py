"""Measures false alarms, power and interval coverage on simulated data whose truth is known.

Prints the tables of docs/inference.md, and fails if a promise is broken.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

import ppa_rs as ppa

Array = NDArray[np.float64]
Noise = Callable[[np.random.Generator, int, int], Array]

MOST_FALSE_ALARMS = 0.075
LEAST_COVERAGE = 0.90


def gaussian(rng: np.random.Generator, n: int, d: int) -> Array:
    return rng.standard_normal((n, d))


def student(freedom: int) -> Noise:
    return lambda rng, n, d: rng.standard_t(freedom, (n, d)) * np.sqrt(1 - 2 / freedom)


def autoregressive(memory: float) -> Noise:
    def draw(rng: np.random.Generator, n: int, d: int) -> Array:
        steps = gaussian(rng, n, d)
        steps[1:] *= np.sqrt(1 - memory**2)
        return np.asarray(lfilter([1], [1, -memory], steps, axis=0))

    return draw


def random_walk(rng: np.random.Generator, n: int, d: int) -> Array:
    return gaussian(rng, n, d).cumsum(axis=0)


def subjects(n: int) -> NDArray[np.intp]:
    """Labels for groups of 2, 3, … 10, 2, 3, … rows."""
    return np.repeat(np.arange(n), 2 + np.arange(n) % 9)[:n]


def clustered(rng: np.random.Generator, n: int, d: int) -> Array:
    return (gaussian(rng, n, d)[subjects(n)] + gaussian(rng, n, d)) / np.sqrt(2)


@dataclass(frozen=True)
class Scenario:
    """Each side is shared signals along random directions, plus unit noise of the same kind."""

    name: str
    n: int
    p: int
    q: int
    noise: Noise = gaussian
    correlations: tuple[float, float] = (0.8, 0.5)
    confounds: int = 0
    shrinkage: float | str = 0.0
    pca: int | None = None
    has_population: bool = True

    def mixing(self, rng: np.random.Generator, pairs: int) -> Array:
        r = np.array(self.correlations[:pairs])
        sides = [np.linalg.qr(gaussian(rng, d, 2))[0].T[:pairs] for d in (self.p, self.q)]
        return np.asarray(np.sqrt(r / (1 - r))[:, None] * np.hstack(sides))

    def draw(self, rng: np.random.Generator, mixing: Array) -> tuple[Array, Array, dict[str, Any]]:
        pairs, d = mixing.shape
        sources = self.noise(rng, self.n, pairs + d)
        rows = sources[:, :pairs] @ mixing + sources[:, pairs:]
        options: dict[str, Any] = {"shrinkage": self.shrinkage, "pca": self.pca}
        if self.confounds:
            options["confounds"] = self.noise(rng, self.n, self.confounds)
            rows += options["confounds"] @ gaussian(rng, self.confounds, d)
        if self.noise is clustered:
            options["groups"] = subjects(self.n)
        return rows[:, : self.p], rows[:, self.p :], options

    def truth(self, mixing: Array) -> tuple[Array, Array]:
        """The (shrunk) population's correlations and x loadings, by NumPy alone."""
        joint = mixing.T @ mixing + np.eye(self.p + self.q)
        joint /= np.sqrt(np.outer(np.diag(joint), np.diag(joint)))
        s, p = float(self.shrinkage), self.p
        joint = (1 - s) * joint + s * np.eye(len(joint))
        x_root, y_root = np.linalg.cholesky(joint[:p, :p]), np.linalg.cholesky(joint[p:, p:])
        u, r, _ = np.linalg.svd(np.linalg.solve(x_root, np.linalg.solve(y_root, joint[p:, :p]).T))
        return r, (x_root @ u).T


WIDE = (0.97, 0.9)
SCENARIOS = [
    Scenario("independent", 200, 5, 5),
    Scenario("few rows", 60, 8, 6, correlations=(0.9, 0.7)),
    Scenario("heavy tails (t, 3 d.f.)", 200, 5, 5, student(3)),
    Scenario("autocorrelated (0.9)", 600, 4, 4, autoregressive(0.9)),
    Scenario("random walks", 300, 4, 4, random_walk, WIDE, has_population=False),
    Scenario("autocorrelated, 5 confounds", 300, 4, 4, autoregressive(0.8), confounds=5),
    Scenario("random walks, 3 confounds", 300, 4, 4, random_walk, WIDE, 3, has_population=False),
    Scenario("40 confounds", 150, 5, 5, confounds=40),
    Scenario("groups of 2 to 10", 216, 4, 4, clustered),
    Scenario("groups, 10 confounds", 108, 3, 3, clustered, (0.9, 0.7), confounds=10),
    Scenario("wide, shrinkage 0.5", 30, 60, 40, gaussian, WIDE, shrinkage=0.5),
    Scenario("wide, 5 confounds", 30, 60, 40, gaussian, WIDE, confounds=5, shrinkage=0.5),
    Scenario("wide, autocorrelated (0.6)", 40, 60, 45, autoregressive(0.6), WIDE, shrinkage=0.5),
    Scenario('wide, "auto"', 30, 60, 15, gaussian, WIDE, shrinkage="auto", has_population=False),
    Scenario("wide, pca=5", 30, 60, 40, gaussian, WIDE, pca=5, has_population=False),
]


def rejections(
    scenario: Scenario, pairs: int, runs: int, method: str = "auto", resamples: int = 99
) -> Array:
    """How often each of the first two pairs is found at the 5% level, when `pairs` are real."""
    rng, found = np.random.default_rng(pairs), np.zeros(2)
    for seed in range(runs):
        x, y, options = scenario.draw(rng, scenario.mixing(rng, pairs))
        if method == "wilks":
            options.pop("groups", None)
        test = ppa.significance(x, y, method=method, resamples=resamples, seed=seed, **options)
        found += test.p_values[:2] <= 0.05
    return found / runs


def coverage(scenario: Scenario, runs: int, resamples: int = 100) -> tuple[Array, Array]:
    """How often 95% intervals cover r₁, r₂, the bits and each pair's loadings; and their widths."""
    rng, covered, widths = np.random.default_rng(3), [], []
    for seed in range(runs):
        mixing = scenario.mixing(rng, 2)
        x, y, options = scenario.draw(rng, mixing)
        found = ppa.bootstrap(x, y, resamples=resamples, seed=seed, **options)
        r, loadings = scenario.truth(mixing)
        signs = np.sign((loadings[:2] * found.pairs.x_loadings[:2]).sum(axis=1, keepdims=True))
        truths = [*r[:2], -0.5 * np.log2(1 - r**2).sum(), *(signs * loadings[:2])]
        bounds = [*found.correlations[:2], found.mutual_information, *found.x_loadings[:2]]
        covered.append(
            [np.mean((b.T[0] <= t) & (t <= b.T[1])) for t, b in zip(truths, bounds, strict=True)]
        )
        widths.append([np.mean(np.diff(b)) for b in bounds])
    return np.mean(covered, axis=0), np.median(widths, axis=0)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def calibrate_tests(scenarios: list[Scenario], runs: int) -> list[str]:
    broken = []
    alarms = ("false alarms, pair 1", "pair 2")
    print_header(
        "data", "rows × columns", *alarms, "power, pair 1", "pair 2", "Wilks's false alarms"
    )
    for s in scenarios:
        false = [rejections(s, pairs, runs)[pairs] for pairs in (0, 1)]
        rates = [f"{rate:.1%}" for rate in (*false, *rejections(s, 2, runs // 4))]
        wilks = "" if s.shrinkage else f"{rejections(s, 0, runs, 'wilks')[0]:.1%}"
        print_row(s.name, f"{s.n} × ({s.p}+{s.q})", *rates, wilks)
        if max(false) > MOST_FALSE_ALARMS:
            broken.append(f"{s.name}: {max(false):.1%} false alarms")
    return broken


def calibrate_intervals(scenarios: list[Scenario], runs: int) -> list[str]:
    broken = []
    print_header("data", "r₁", "r₂", "total bits", "loadings, pair 1", "pair 2")
    for s in (s for s in scenarios if s.has_population):
        covered, widths = coverage(s, runs)
        print_row(s.name, *(f"{c:.1%} ({w:.2f})" for c, w in zip(covered, widths, strict=True)))
        if covered.min() < LEAST_COVERAGE:
            broken.append(f"{s.name}: {covered.min():.1%} coverage")
    return broken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only scenarios whose names hold these words")
    parser.add_argument("--tests", type=int, default=1000, help="data sets for each rate")
    parser.add_argument("--intervals", type=int, default=400, help="data sets for each coverage")
    arguments = parser.parse_args()
    chosen = [s for s in SCENARIOS if any(name in s.name for name in arguments.names or [""])]
    broken = calibrate_tests(chosen, arguments.tests) if arguments.tests else []
    broken += calibrate_intervals(chosen, arguments.intervals) if arguments.intervals else []
    if broken:
        sys.exit("Promises broken: " + "; ".join(broken))


if __name__ == "__main__":
    main()
