"""Measures false alarms, power, interval coverage and held-out correlations on simulated data.

Prints the tables of docs/calibration.md, and fails if a promise is broken.
"""

from __future__ import annotations

import argparse
import itertools
import re
import sys
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import ppa_rs as ppa

from .scenarios import TUNED, UNSEEN, Case
from .simulations import Array, Data

MOST_FALSE_ALARMS = 0.075
LEAST_POWER = 0.8
LEAST_COVERAGE = 0.88
MOST_HELD_OUT = 0.15
QUANTITIES = "r₁", "r₂", "total bits", "loadings, pair 1", "pair 2"
SETS = {"tuned": TUNED, "unseen": UNSEEN}

Row = tuple[int, list[str], bool]
"""The number of data sets, a table's cells, and whether the promise is kept."""


def data_sets(case: Case, runs: int) -> Iterator[tuple[int, Data]]:
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    return ((seed, case.draw(rng)) for seed in range(runs))


def rejections(case: Case, runs: int, resamples: int = 199, method: str = "auto") -> Array:
    """How often the case's pair is found at the 5% level, and how often the test is refused."""
    outcomes = np.zeros(2)
    for seed, (x, y, options, _) in data_sets(case, runs):
        try:
            test = ppa.significance(x, y, method=method, resamples=resamples, seed=seed, **options)
        except ValueError as error:
            if "too little independent information" not in str(error):
                raise
            outcomes[1] += 1
        else:
            outcomes[0] += test.count() > case.pair
    return outcomes / runs


def truth(covariance: Array, p: int, shrinkage: float) -> tuple[Array, Array]:
    """The shrunk population's correlations, and its real scores' x loadings, by NumPy alone."""
    joint = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    shrunk = (1 - shrinkage) * joint + shrinkage * np.eye(len(joint))
    x_root, y_root = np.linalg.cholesky(shrunk[:p, :p]), np.linalg.cholesky(shrunk[p:, p:])
    u, r, _ = np.linalg.svd(np.linalg.solve(x_root, np.linalg.solve(y_root, shrunk[p:, :p]).T))
    maps = np.linalg.solve(x_root.T, u).T
    covariances = maps @ joint[:p, :p]
    return r, covariances / np.sqrt(np.sum(covariances * maps, axis=1, keepdims=True))


def coverage(case: Case, runs: int, resamples: int = 100) -> tuple[Array, Array]:
    """How often 95% intervals cover each of `QUANTITIES` that the case has; and their widths."""
    covered, widths = np.full((2, runs, len(QUANTITIES)), np.nan)
    for seed, (x, y, options, covariance) in data_sets(case, runs):
        assert covariance is not None
        found = ppa.bootstrap(x, y, resamples=resamples, seed=seed, **options)
        r, loadings = truth(covariance, found.x_loadings.shape[1], options.get("shrinkage", 0.0))
        checks = {}
        if found.mutual_information is not None:
            checks[2] = -0.5 * np.log2(1 - r**2).sum(), found.mutual_information
        for pair in range(case.pair):
            sign = np.sign(loadings[pair] @ found.x_loadings[pair].mean(axis=1))
            checks[pair] = r[pair], found.correlations[pair]
            checks[3 + pair] = sign * loadings[pair], found.x_loadings[pair]
        for column, (value, ends) in checks.items():
            low, high = ends.T
            covered[seed, column] = np.mean((low - 1e-12 <= value) & (value <= high + 1e-12))
            widths[seed, column] = np.mean(high - low)
    return covered.mean(axis=0), np.median(widths, axis=0)


def held_out(case: Case, runs: int) -> Array:
    """The mean held-out r of the first pair, and how often it is that of the innovations."""
    checks = (
        ppa.cross_validate(x, y, **options) for _, (x, y, options, _) in data_sets(case, runs)
    )
    return np.asarray(np.mean([(c.correlations[0], c.innovations) for c in checks], axis=0))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def measure(kind: str, case: Case, runs: int) -> tuple[list[str], bool]:
    """A table's cells, and whether the promise is kept."""
    if kind == "coverage":
        shares, widths = coverage(case, runs)
        cells = (
            f"{c:.1%} ({w:.2f})" if c == c else "" for c, w in zip(shares, widths, strict=True)
        )
        return list(cells), bool(np.nanmin(shares) >= LEAST_COVERAGE)
    if kind == "held_out":
        mean, filtered = held_out(case, runs)
        return [f"{mean:.2f}", f"{filtered:.0%}"], abs(mean) <= MOST_HELD_OUT
    rate, refused = rejections(case, runs)
    cell = f"{rate:.1%}" + (f" ({refused:.1%} refused)" if refused else "")
    return [cell], rate <= MOST_FALSE_ALARMS if kind == "false_alarms" else rate >= LEAST_POWER


def affordable(kind: str, case: Case, runs: int, seconds: float | None) -> int:
    """As many data sets as take about this much processor time, in fifties."""
    if seconds is None:
        return runs
    measure(kind, case, 1)
    start = time.process_time()
    measure(kind, case, 5)
    return min(runs, 50 * max(round(seconds / (time.process_time() - start) / 10), 1))


def measured(name: str, kind: str, place: int, runs: int, seconds: float | None) -> Row:
    """Cases hold closures, so a worker is told where to find its own."""
    ppa.set_threads(1)
    case = getattr(SETS[name], kind)[place]
    runs = affordable(kind, case, runs, seconds)
    return runs, *measure(kind, case, runs)


def main() -> None:
    headings = {
        "false_alarms": ["false alarms"],
        "power": ["power"],
        "coverage": list(QUANTITIES),
        "held_out": ["mean held-out r₁", "of innovations"],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only cases whose names match")
    parser.add_argument("--runs", type=int, default=1000, help="data sets for each case")
    parser.add_argument("--seconds", type=float, help="use fewer for a case that would take longer")
    parser.add_argument("--only", choices=headings, help="run only this table")
    parser.add_argument("--cases", choices=SETS, help="run only this set")
    arguments, broken, pool = parser.parse_args(), [], ProcessPoolExecutor()
    tables = {
        (name, kind): [
            (case, pool.submit(measured, name, kind, place, arguments.runs, arguments.seconds))
            for place, case in enumerate(getattr(SETS[name], kind))
            if re.search(arguments.pattern, case.name)
        ]
        for name, kind in itertools.product(SETS, headings)
        if arguments.only in (None, kind) and arguments.cases in (None, name)
    }
    for (name, kind), rows in tables.items():
        if rows:
            print()
            print_row(f"{name} cases", "data sets", *headings[kind])
            print_row(*["---"] * (2 + len(headings[kind])))
        for case, row in rows:
            runs, cells, kept = row.result()
            print_row(case.name, f"{runs:,}", *cells)
            broken += [] if kept else [f"{case.name}: {', '.join(filter(None, cells))}"]
    if broken:
        sys.exit("Promises broken:\n" + "\n".join(broken))


if __name__ == "__main__":
    main()
