"""Ladders of widths and row counts that cross every size threshold, at each SIMD level."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oracle
import ppa_rs as ppa
from oracle import assert_close, refused


def around(sizes):
    return [size + step for size in sizes for step in (-1, 0, 1)]


WIDTHS = [*range(1, 35), *around([40, 48, 64, 96, 128]), 191, 193, *around([256]), 385, 513, 800]
LOPSIDED = [(1, 300), (300, 1), (2, 65), (130, 7), (17, 520)]
ROW_COUNTS = around([2**power for power in range(4, 18)])
# The levels that a machine has when its best is the key.
LEVELS = {
    "portable": ["portable"],
    "neon": ["portable", "neon"],
    "avx2": ["portable", "avx2"],
    "avx512": ["portable", "avx2", "avx512"],
}


def check(n, p, q, dtype=float, order="C", weighted=False):
    """Every kernel on one problem, against NumPy."""
    rng = np.random.default_rng([n, p, q])
    x, y = rng.standard_normal((n, p)), rng.standard_normal((n, q))
    y[:, : min(p, q)] += x[:, : min(p, q)]
    x, y = ((v + v[:, :1] / 4 + rng.normal(size=v.shape[1])).astype(dtype, order) for v in (x, y))
    weights = rng.uniform(0.5, 2, n) if weighted else None
    matrix = oracle.joint_covariance(x, y, weights)
    r = oracle.correlations(matrix, p)

    pairs = ppa.fit(x, y, weights=weights)
    few = ppa.from_covariance(matrix, split=p, k=min(p, q, 3))
    for found in pairs, few:
        assert_close(found.correlations, r[: len(found.correlations)], 1e-11)
        oracle.assert_decorrelates(found, matrix)
    assert len(pairs.correlations) == min(p, q)
    totals = ppa.mutual_information(x, y, weights=weights), ppa.mutual_information(matrix, split=p)
    assert totals == pytest.approx((oracle.information(r).sum(),) * 2, rel=1e-10)
    assert_close(pairs.x_mean, np.average(x.astype(float), axis=0, weights=weights))
    assert_close(pairs.encode_x(x), (x - pairs.x_mean) @ pairs.x_map.T, 1e-11)
    assert_close(few.encode_y(y), y @ few.y_map.T, 1e-11)


def check_awkward(p, q):
    """Ill-conditioned and redundant at once, so that no short cut applies."""
    rng, r = np.random.default_rng([p, q]), np.linspace(0.9, 0.1, min(p, q))
    x, y = oracle.planted(rng, 2 * (p + q) + 11, p, q, r, condition=1e6)
    x = np.column_stack([x, x[:, 0]])
    pairs = ppa.fit(x, y)
    assert tuple(pairs.rank) == (p, q)
    assert_close(pairs.correlations, r, 1e-9)
    oracle.assert_encodings_decorrelate(pairs, x, y, 1e-8)


@pytest.mark.parametrize("p", WIDTHS)
def test_widths(p):
    check(3 * p + 20, p, p)
    if p < 300:
        check(3 * p + 21, p, max(1, 2 * p // 3), np.float32)
        check(3 * p + 22, max(1, p // 2), p, order="F", weighted=True)


@pytest.mark.parametrize(("p", "q"), LOPSIDED)
def test_lopsided_widths(p, q):
    check(2 * (p + q), p, q)
    check_awkward(p, q)


@pytest.mark.parametrize("p", [2, 3, 8, 9, 16, 17, 32, 33, 64, 65, 129, 257])
def test_widths_on_the_careful_path(p):
    check_awkward(p, p)


@pytest.mark.parametrize("n", ROW_COUNTS)
def test_row_counts(n):
    check(n, 3, 2)
    check(n, 1, 4, np.float32, "F", weighted=True)
    if 100 < n < 20_000:
        check(n, 17, 16)


@pytest.mark.parametrize(("n", "p", "q"), [(20_011, 70, 61), (5003, 200, 150)])
def test_many_rows_and_many_columns(n, p, q):
    check(n, p, q)


def climb():
    """A shorter ladder, for a process of its own."""
    for p in [*range(1, 35), 47, 65, 129, 260]:
        check(3 * p + 20, p, p // 2 + 1)
        check(3 * p + 21, p // 3 + 1, p, np.float32, "F", weighted=True)
    for n in 255, 1025, 4097, 70_001:
        check(n, 9, 8)
        check(n, 5, 11, np.float32)
    for p in 3, 17, 70:
        check_awkward(p, p + 1)
    print(ppa.build_info()["simd"])


def run_python(program, **environment):
    done = subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, **environment},
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("level", LEVELS[ppa.build_info()["simd"]])
def test_each_simd_level(level):
    assert run_python("import test_sizes; test_sizes.climb()", PPA_SIMD=level) == level


@pytest.fixture
def restore_threads():
    before = ppa.build_info()["threads"]
    yield
    ppa.set_threads(before)


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("threads", [1, 3, 7])
def test_any_thread_count(threads):
    ppa.set_threads(threads)
    assert ppa.build_info()["threads"] == threads
    check(100_003, 9, 8)
    check(700, 150, 140)


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("threads", [-1, 1.5, "2"])
def test_a_bad_thread_count_is_refused(threads):
    with refused("n|thread", error=(ValueError, TypeError)):
        ppa.set_threads(threads)


def test_build_info_gives_the_version():
    assert ppa.build_info()["version"] == ppa.__version__
