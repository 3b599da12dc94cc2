"""Identities that hold for every shape, rank, scale and spectrum."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
import ppa_rs as ppa
from oracle import assert_close

# Zeros, repeats, near-repeats and both extremes are where solvers go wrong.
CORRELATION = st.sampled_from([0, 1e-9, 1e-4, 0.5, 0.5 + 1e-12, 0.9999]) | st.floats(0, 0.99)


class Problem(NamedTuple):
    """Rows whose ranks and correlations are known by construction."""

    x: np.ndarray
    y: np.ndarray
    rank: tuple
    correlations: np.ndarray
    seed: int

    @property
    def p(self):
        return self.x.shape[1]

    @property
    def matrix(self):
        return oracle.joint_covariance(self.x, self.y)

    def __repr__(self):
        return f"Problem({self.x.shape}, {self.y.shape}, {self[2:]})"


@st.composite
def problems(draw, full_rank=False, largest_unit=30):
    widths = draw(st.integers(1, 20)), draw(st.integers(1, 20))
    rank = tuple(d if full_rank or draw(st.booleans()) else draw(st.integers(1, d)) for d in widths)
    n = sum(rank) + draw(st.sampled_from([1, 2, 10, 100, 700]))
    r = sorted(draw(st.lists(CORRELATION, min_size=min(rank), max_size=min(rank))), reverse=True)
    seed = draw(st.integers(0, 2**32))
    rng = np.random.default_rng(seed)
    sides = []
    for white, width in zip(oracle.white_views(rng, n, *rank, r), widths, strict=True):
        rows = white @ oracle.mixing(rng, white.shape[1], width, draw(st.sampled_from([1, 30])))
        rows += draw(st.sampled_from([0, 1, 50])) * rows.std(axis=0)
        decades = draw(st.sampled_from([0, 1, largest_unit]))
        sides.append(rows * 10 ** rng.uniform(-decades, decades, width))
    return Problem(*sides, rank, np.array(r, dtype=float), seed)


def from_rows(problem, **options):
    return ppa.fit(problem.x, problem.y, **options)


def from_moments(problem, **options):
    return ppa.from_covariance(problem.matrix, split=problem.p, **options)


either_way = pytest.mark.parametrize("solve", [from_rows, from_moments])


@either_way
@given(problems())
def test_finds_the_planted_ranks_and_correlations(solve, problem):
    pairs = solve(problem)
    assert tuple(pairs.rank) == problem.rank
    assert_close(pairs.correlations, problem.correlations, 1e-10)
    assert np.all((pairs.correlations >= 0) & (pairs.correlations <= 1))
    assert np.all(np.diff(pairs.correlations) <= 0)


@either_way
@given(problems())
def test_maps_decorrelate(solve, problem):
    oracle.assert_decorrelates(solve(problem), problem.matrix, 1e-9)


@either_way
@given(problems(), st.data())
def test_fewer_pairs_are_the_leading_ones(solve, problem, data):
    k = data.draw(st.integers(1, min(problem.rank)))
    pairs = solve(problem, k=k)
    assert_close(pairs.correlations, problem.correlations[:k], 1e-10)
    oracle.assert_decorrelates(pairs, problem.matrix, 1e-9)


@given(problems())
def test_every_route_to_the_bits_gives_the_sum_over_pairs(problem):
    bits = oracle.information(problem.correlations).sum()
    pairs = from_rows(problem)
    routes = [
        pairs.mutual_information,
        pairs.information.sum(),
        from_moments(problem).mutual_information,
        ppa.mutual_information(problem.x, problem.y),
        ppa.mutual_information(problem.matrix, split=problem.p),
    ]
    assert routes == pytest.approx([bits] * 5, rel=1e-8, abs=1e-12)


@given(problems(full_rank=True, largest_unit=1))
def test_bits_equal_the_determinant_formula(problem):
    bits = oracle.determinant_bits(problem.matrix, problem.p)
    assert from_rows(problem).mutual_information == pytest.approx(bits, rel=1e-7, abs=1e-9)


@given(problems(full_rank=True, largest_unit=1))
def test_invertible_maps_and_shifts_of_either_side_change_nothing(problem):
    rng = np.random.default_rng(problem.seed + 1)
    x, y = (
        rows / rows.std(axis=0) @ oracle.mixing(rng, d, d, condition=10) + rng.normal(size=d)
        for rows, d in zip((problem.x, problem.y), problem.rank, strict=True)
    )
    for views in (x, problem.y), (problem.x, y), (x, y):
        assert_close(ppa.fit(*views).correlations, problem.correlations, 1e-10)


@given(problems())
def test_swapping_the_sides_swaps_the_result(problem):
    swapped = ppa.fit(problem.y, problem.x)
    assert tuple(swapped.rank) == problem.rank[::-1]
    assert_close(swapped.correlations, from_rows(problem).correlations, 1e-10)
    oracle.assert_encodings_decorrelate(swapped, problem.y, problem.x, 1e-9)


@given(problems())
def test_the_order_of_the_rows_changes_nothing(problem):
    order = np.random.default_rng(problem.seed).permutation(len(problem.x))
    shuffled = ppa.fit(problem.x[order], problem.y[order])
    assert_close(shuffled.correlations, problem.correlations, 1e-10)


@given(problems(full_rank=True, largest_unit=1), st.data())
def test_no_other_maps_keep_more_than_the_top_pairs(problem, data):
    k = data.draw(st.integers(1, min(problem.rank)))
    best, rng = from_rows(problem).top(k), np.random.default_rng(problem.seed + 1)

    def kept(x_map, y_map):
        matrix = oracle.joint_covariance(problem.x @ x_map.T, problem.y @ y_map.T)
        return oracle.determinant_bits(matrix, k)

    assert kept(best.x_map, best.y_map) == pytest.approx(best.mutual_information, abs=1e-7)
    for distance in 1e-3, 0.1, 1e3:  # From near the optimum to wholly random.
        rivals = (
            chosen + distance * rng.standard_normal(chosen.shape) / rows.std(axis=0)
            for chosen, rows in ((best.x_map, problem.x), (best.y_map, problem.y))
        )
        assert kept(*rivals) <= best.mutual_information + 1e-7


@given(problems())
def test_signal_plus_noise_rebuilds_the_covariance(problem):
    matrix, p, k = problem.matrix, problem.p, min(problem.rank)
    parts = ppa.signal_noise(matrix, split=p)
    assert (parts.x_mixing.shape, parts.y_mixing.shape) == ((p, k), (len(matrix) - p, k))

    std = np.sqrt(np.diag(matrix))
    units = np.outer(std, std)
    mixing, noise = np.vstack([parts.x_mixing, parts.y_mixing]), np.zeros_like(matrix)
    noise[:p, :p], noise[p:, p:] = parts.x_noise_covariance, parts.y_noise_covariance
    assert_close((mixing @ mixing.T + noise) / units, matrix / units, 1e-9)
    assert_close(noise / units, noise.T / units)
    assert np.linalg.eigvalsh(noise / units).min() > -1e-9


@either_way
@given(problems())
def test_loadings_are_correlations_and_the_largest_is_positive(solve, problem):
    pairs = solve(problem)
    x, y = problem.x, problem.y
    assert_close(pairs.x_loadings, oracle.column_correlations(x @ pairs.x_map.T, x), 1e-9)
    assert_close(pairs.y_loadings, oracle.column_correlations(y @ pairs.y_map.T, y), 1e-9)
    assert np.all(pairs.x_loadings.max(axis=1) >= -pairs.x_loadings.min(axis=1) - 1e-9)


@given(problems(), st.integers(0, 2**32))
def test_whole_weights_repeat_rows(problem, seed):
    counts = np.random.default_rng(seed).integers(1, 4, len(problem.x))
    weighted = from_rows(problem, weights=counts)
    repeated = ppa.fit(problem.x.repeat(counts, axis=0), problem.y.repeat(counts, axis=0))
    assert tuple(weighted.rank) == problem.rank
    assert_close(weighted.correlations, repeated.correlations, 1e-10)
