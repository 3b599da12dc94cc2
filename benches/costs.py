"""Costs that are held to a limit, not raced: overheads, growth with rows, and the import."""

import subprocess
import sys
import tempfile

import numpy as np

import ppa_rs as ppa

from . import data
from .harness import relative_cost

TALL = 1_000_000, 16, 16


def ill_conditioned(n: int, p: int, q: int) -> float:
    plain, awkward = data.two_views(n, p, q), data.two_views(n, p, q, condition=1e7)
    return relative_cost(lambda: ppa.fit(*awkward).x_map, lambda: ppa.fit(*plain).x_map)


def ill_conditioned_wide(**options: float) -> float:
    """One row is 1e7 times the rest, so the Gram matrix of one pass holds nothing of theirs."""
    plain = data.wide_views(200, 20_000, 5000, shared=10)
    awkward = [np.vstack([1e7 * rows[:1], rows[1:]]) for rows in plain]
    return relative_cost(
        lambda: ppa.fit(*awkward, k=10, **options).x_map,
        lambda: ppa.fit(*plain, k=10, **options).x_map,
    )


def imputed(n: int, p: int, q: int, **options: float) -> float:
    complete, rng = data.wide_views(n, p, q, shared=10), np.random.default_rng(0)
    gapped = [np.where(rng.random(rows.shape) < 0.05, np.nan, rows) for rows in complete]
    return relative_cost(
        lambda: ppa.fit(*gapped, k=10, missing="impute", **options).x_map,
        lambda: ppa.fit(*complete, k=10, **options).x_map,
    )


def container(kind: str) -> float:
    arrays = data.two_views(*TALL)
    wrapped = [data.CONTAINERS[kind](rows) for rows in arrays]
    return relative_cost(lambda: ppa.fit(*wrapped).x_map, lambda: ppa.fit(*arrays).x_map)


def estimator() -> float:
    from ppa_rs.sklearn import PPA

    arrays = data.two_views(*TALL)
    return relative_cost(lambda: PPA().fit(*arrays), lambda: ppa.fit(*arrays).x_map)


def few_pairs(d: int, k: int) -> float:
    matrix = data.covariance(d, d)
    return relative_cost(
        lambda: ppa.from_covariance(matrix, split=d, k=k).x_map,
        lambda: ppa.from_covariance(matrix, split=d).x_map,
    )


def ten_times_the_rows() -> float:
    """Both inputs are far larger than a cache, so only the method's growth shows."""
    small = data.two_views(*TALL)
    large = [np.tile(rows, (10, 1)) for rows in small]
    return relative_cost(lambda: ppa.fit(*large).x_map, lambda: ppa.fit(*small).x_map)


def longer_window() -> float:
    x, y = data.two_views(200_000, 4, 4)
    return relative_cost(
        lambda: ppa.rolling_information(x, y, window=10_000),
        lambda: ppa.rolling_information(x, y, window=100),
    )


def import_milliseconds() -> float:
    program = (
        "import time, numpy, threadpoolctl; start = time.perf_counter(); import ppa_rs; "
        "print(time.perf_counter() - start)"
    )
    # An installed package has its bytecode, so -E overrides PYTHONDONTWRITEBYTECODE.
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-E", "-X", f"pycache_prefix={cache}", "-c", program]
        return 1e3 * min(float(subprocess.check_output(command)) for _ in range(7))
