"""Sends a billion rows of mean 1e6 through a plain and a windowed stream.

Every value is a whole number of 1/1024ths, so integer arithmetic gives the exact answer. The exit
status is 1 if a result strays from it, or if memory grows.
"""

import argparse
import sys
import time
from fractions import Fraction
from itertools import accumulate, cycle, pairwise, takewhile

import numpy as np

import ppa_rs as ppa

from .memory import peak

P, Q = 4, 4
MEAN, GRID = 10**6, 1024
POOL = 1_000_000  # The rows of one round. Each round shifts them by amounts of its own.
WINDOW = 250_001
CHUNKS = (1, 7, 100, 100, 100, 128, 1000, 4096, 20_000)
TOLERANCE = 1e-10
MOST_GROWTH = 8  # Megabytes, after the first tenth of the rounds.


def exact_covariance(rows: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """The covariance of `rows + shift` for all the shifts together, rounded only at the end."""
    n, rounds = len(rows), len(shifts)
    products, sums = (rows.T @ rows).astype(object), rows.sum(axis=0).astype(object)
    moved = shifts.astype(object)
    cross = np.outer(sums, moved.sum(axis=0))
    products = rounds * products + cross + cross.T + n * (moved.T @ moved)
    sums, total = rounds * sums + n * moved.sum(axis=0), n * rounds
    scale = Fraction(1, total * (total - 1) * GRID**2)
    return ((total * products - np.outer(sums, sums)) * scale).astype(float)


def soak(name: str, stream: ppa.Covariance, rows: np.ndarray, shifts: np.ndarray) -> float:
    """Feeds every round, and returns the growth of the peak memory in megabytes."""
    ends = [0, *takewhile(lambda end: end < POOL, accumulate(cycle(CHUNKS))), POOL]
    centred, z, seconds, early = rows / GRID, np.empty(rows.shape), 0.0, 0.0
    for done, shift in enumerate(shifts):
        np.add(centred, MEAN + shift / GRID, out=z)
        start = time.perf_counter()
        for first, last in pairwise(ends):
            stream.update(z[first:last, :P], z[first:last, P:])
        seconds += time.perf_counter() - start
        if done == len(shifts) // 10:
            early = peak()
    print(f"{name}: {POOL * len(shifts):,} rows in {seconds:.1f} s", end="")
    return peak() - early


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benches.soak", description=__doc__)
    parser.add_argument("--millions", type=int, default=1000, help="rows for each stream")
    rng = np.random.default_rng(0)
    mixing = rng.integers(-3, 4, size=(P + Q, P + Q))
    rows = rng.integers(-GRID // 4, GRID // 4, size=(POOL, P + Q)) @ mixing
    shifts = rng.integers(-GRID, GRID, size=(parser.parse_args().millions, P + Q))
    failed = False
    for name, window in (("plain", None), (f"window of {WINDOW:,}", WINDOW)):
        stream = ppa.Covariance(P, Q, window=window)
        growth = soak(name, stream, rows, shifts)
        exact = exact_covariance(*((rows[-window:], shifts[-1:]) if window else (rows, shifts)))
        std = np.sqrt(np.diag(exact))
        error = np.abs((stream.matrix - exact) / np.outer(std, std)).max()
        print(f", relative error {error:.1e}, peak memory grew {growth:.1f} MB")
        failed |= not (error <= TOLERANCE and growth <= MOST_GROWTH)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
