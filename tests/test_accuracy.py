"""The accuracy promise, against exact arithmetic on the values given.

Each correlation is within 1e-10, or 1e-15 times the condition number of the standardised data.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
import ppa_rs as ppa
from oracle import assert_close


def assert_promise_kept(x, y, weights=None, **options):
    pairs, answer = ppa.fit(x, y, weights=weights, **options), oracle.exact(x, y, weights)
    condition = max(oracle.standardised_condition(rows.astype(float)) for rows in (x, y))
    assert tuple(pairs.rank) == (x.shape[1], y.shape[1])
    assert_close(pairs.correlations, answer.correlations, max(1e-10, 1e-15 * condition))
    return pairs, answer


def test_ordinary_data_come_out_near_rounding_error(rng):
    x, y = oracle.ordinary(rng, 500, 6, 5)
    pairs, answer = ppa.fit(x, y), oracle.exact(x, y)
    assert_close(pairs.correlations, answer.correlations, 2e-14)
    assert_close(pairs.information, answer.information, 1e-13)


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("decades", range(1, 12))
def test_the_promise_at_every_condition_number(decades, weighted, rng):
    x, y = oracle.planted(rng, 150, 5, 4, [0.95, 0.6, 0.3, 0.01], condition=10.0**decades)
    assert_promise_kept(x, y, rng.uniform(0.5, 2, 150) if weighted else None)


@given(st.data(), st.integers(0, 2**32))
def test_the_promise_with_every_difficulty_at_once(data, seed):
    rng = np.random.default_rng(seed)
    p, q = data.draw(st.integers(1, 6)), data.draw(st.integers(1, 6))
    n = p + q + data.draw(st.sampled_from([1, 5, 60, 600]))
    strengths = st.sampled_from([0, 1e-8, 0.3, 0.9, 1 - 1e-4, 1 - 1e-8])
    r = [data.draw(strengths) for _ in range(min(p, q))]
    sides = []
    for white in oracle.white_views(rng, n, p, q, r):
        # Conditioning and a large mean use up the same digits, so they share a budget.
        d, lost = white.shape[1], data.draw(st.floats(0, 8))
        mean = 10 ** data.draw(st.floats(-1, 8 - lost)) * rng.standard_normal(d)
        units = 10 ** (data.draw(st.sampled_from([0, 3, 140])) * rng.uniform(-1, 1, d))
        sides.append((white @ oracle.mixing(rng, d, d, 10**lost) + mean) * units)
    # Unequal weights leave fewer effective rows, which the shortest tables cannot spare.
    weights = rng.uniform(0.5, 2, n) if n > p + q + 1 and data.draw(st.booleans()) else None
    # A lone faint direction with no signal in it would be taken for rounding error.
    pairs, answer = assert_promise_kept(*sides, weights, epsilon=0)
    assert_close(pairs.information, answer.information, 1e-2)
    assert_close(ppa.mutual_information(*sides, weights=weights, epsilon=0), answer.bits, 1e-2)


@pytest.mark.parametrize("condition", [3e2, 1e3, 3e3, 1e5, 1e8])
@pytest.mark.parametrize(("n", "p", "q"), [(100_000, 3, 2), (1500, 40, 33), (600, 140, 130)])
def test_the_promise_on_larger_problems(n, p, q, condition, rng):
    # Rounding the planted rows moves the answer by less than a tenth of what is allowed.
    r = np.linspace(0.9, 0.05, q)
    pairs = ppa.fit(*oracle.planted(rng, n, p, q, r, condition))
    assert_close(pairs.correlations, r, max(1e-10, 1e-15 * condition))


@pytest.mark.parametrize("swap", [False, True], ids=["in-x", "in-y"])
@pytest.mark.parametrize("size", [1e-5, 1e-7, 1e-9, 1e-11])
def test_a_signal_in_a_tiny_direction_is_found(size, swap, rng):
    u, y = oracle.white_views(rng, 200, 4, 2, [0.9, 0.2])
    x = (u * [size, 1, 1, 1]) @ oracle.orthonormal(rng, 4, 4)
    x, y = (y, x) if swap else (x, y)
    pairs, answer = assert_promise_kept(x, y)
    assert_close(pairs.correlations, [0.9, 0.2], 1e-4)
    assert_close(ppa.mutual_information(x, y), answer.bits, max(1e-9, 1e-14 / size))
    oracle.assert_encodings_decorrelate(pairs, x, y, 1e-14 / size)


def test_a_covariance_keeps_what_is_above_its_floor_and_no_more(rng):
    u, y = oracle.white_views(rng, 200, 4, 2, [0.9, 0.2])
    turn = oracle.orthonormal(rng, 4, 4)
    above, below = (
        ppa.from_covariance(oracle.joint_covariance((u * [size, 1, 1, 1]) @ turn, y), split=4)
        for size in (1e-6, 1e-10)
    )
    assert (tuple(above.rank), tuple(below.rank)) == ((4, 2), (3, 2))
    assert_close(above.correlations, [0.9, 0.2], 1e-3)
    assert_close(below.correlations, [0.2, 0], 1e-8)


@pytest.mark.parametrize(
    ("x_units", "y_units"),
    [
        (1e150, 1e150),
        (1e-150, 1e-150),
        (1e150, 1e-150),
        ([1e-150, 1e150, 1, 1e-40], [1e150, 1e-150, 1e70]),
    ],
)
class TestUnits:
    def test_from_rows(self, x_units, y_units, rng):
        x, y = oracle.ordinary(rng, 3000)
        common = oracle.correlations(oracle.joint_covariance(x, y), 4)
        x, y = x * x_units, y * y_units
        pairs = ppa.fit(x, y)
        assert_close(pairs.correlations, common, 1e-12)
        assert_close(ppa.mutual_information(x, y), oracle.information(common).sum(), 1e-11)
        assert_close(pairs.score(x, y), common, 1e-12)
        oracle.assert_encodings_decorrelate(pairs, x, y)

    def test_from_a_covariance(self, x_units, y_units, rng):
        x, y = oracle.ordinary(rng)
        answer, matrix = oracle.exact(x, y), oracle.joint_covariance(x * x_units, y * y_units)
        assert_close(ppa.from_covariance(matrix, split=4).correlations, answer.correlations)
        assert_close(ppa.mutual_information(matrix, split=4), answer.bits, 1e-11)

    def test_with_an_ill_conditioned_side(self, x_units, y_units, rng):
        x, y = oracle.planted(rng, 100, 4, 3, [0.9, 0.5, 0.1], condition=1e8)
        assert_close(ppa.fit(x * x_units, y * y_units).correlations, [0.9, 0.5, 0.1], 1e-7)


@pytest.mark.parametrize("unit", [1e-300, 1e-170, 1e-160, 1e160, 1e300])
def test_units_whose_squares_leave_float64_are_right_or_refused(unit, rng):
    x, y = oracle.ordinary(rng)
    try:
        pairs = ppa.fit(x * [unit, 1, 1, 1], y)
    except ValueError as error:
        assert "scal" in str(error) or "unit" in str(error)
    else:
        assert_close(pairs.correlations, oracle.exact(x, y).correlations)


@pytest.mark.parametrize("n", [50, 5000])
@pytest.mark.parametrize(("mean", "dtype"), [(1e9, float), (-1e12, float), (1000, np.float32)])
def test_a_large_mean_costs_no_digits(mean, dtype, n, rng):
    x, y = ((rows + mean).astype(dtype) for rows in oracle.ordinary(rng, n))
    pairs, answer = assert_promise_kept(x, y)
    assert_close(ppa.mutual_information(x, y), answer.bits, 1e-9)
    assert_close(pairs.score(x, y), answer.correlations, 1e-10)
    assert_close(pairs.x_mean, mean + (x.astype(float) - mean).mean(axis=0), abs(mean) * 4e-16)


def test_encoding_subtracts_a_large_mean_before_it_multiplies(rng):
    x, y = (rows + 1e9 for rows in oracle.ordinary(rng))
    pairs = ppa.fit(x, y)
    assert_close(pairs.encode_x(x), (x - pairs.x_mean) @ pairs.x_map.T)


@pytest.mark.parametrize("row", [0, 1, 1500, 2999])
@pytest.mark.parametrize("size", [1e4, 1e8])
def test_one_far_row_costs_no_more_than_its_conditioning(row, size, rng):
    x, y = oracle.ordinary(rng, 3000, 3, 2)
    x[row] += size
    assert_promise_kept(x, y)


def test_a_mean_that_jumps_midway(rng):
    x, y = oracle.ordinary(rng, 6000, 3, 2)
    x[3000:, 0] += 1e7
    y[:40, 1] -= 1e7
    assert_promise_kept(x, y)


def test_a_far_first_row_of_negligible_weight(rng):
    x, y = oracle.ordinary(rng, 300)
    x[0], weights = 1e9, np.r_[1e-25, np.ones(299)]
    pairs = ppa.fit(x, y, weights=weights)
    assert_close(pairs.correlations, oracle.exact(x, y, weights).correlations, 1e-10)


@pytest.mark.parametrize("gap", [1e-6, 1e-9, 1e-12, 1e-15, 1e-20])
@pytest.mark.parametrize(("p", "q"), [(1, 1), (4, 3), (3, 5)])
def test_bits_of_a_nearly_exact_pair_come_from_its_residual(p, q, gap, rng):
    u, v = oracle.white_views(rng, 300, p, q, [0, 0.5, 0.1][: min(p, q)])
    v[:, 0] = u[:, 0] + np.sqrt(2 * gap) * v[:, 0]  # So r = 1 − gap.
    x, y = u @ oracle.mixing(rng, p, p), v @ oracle.mixing(rng, q, q)
    pairs, answer = assert_promise_kept(x, y)
    assert_close(pairs.information, answer.information, 1e-3)
    assert_close(ppa.mutual_information(x, y), answer.bits, 1e-3)
    assert_close(ppa.fit(x, y, k=1).mutual_information, answer.information[0], 1e-3)


def test_several_nearly_exact_pairs_are_told_apart(rng):
    u, v = oracle.white_views(rng, 300, 4, 4, [])
    x, y = u @ oracle.mixing(rng, 4, 4), (u + v * [1e-10, 1e-8, 1e-6, 1]) @ oracle.mixing(rng, 4, 4)
    answer = oracle.exact(x, y)
    assert_close(ppa.fit(x, y).information, answer.information, 1e-3)
    assert_close(ppa.mutual_information(x, y), answer.bits, 1e-3)


@pytest.mark.parametrize("d", [1, 3, 20, 70, 150])
def test_tiny_correlations_keep_their_relative_accuracy(d, rng):
    r = 1e-9 * np.linspace(2, 1, d)
    x, y = oracle.planted(rng, 2 * d + 100, d, d + 1, r)
    matrix, bits = oracle.joint_covariance(x, y), oracle.information(r)
    for pairs in ppa.fit(x, y), ppa.from_covariance(matrix, split=d):
        np.testing.assert_allclose(pairs.information, bits, rtol=1e-5)
        oracle.assert_decorrelates(pairs, matrix, 1e-12)
    totals = [ppa.mutual_information(x, y), ppa.mutual_information(matrix, split=d)]
    np.testing.assert_allclose(totals, bits.sum(), rtol=1e-5)


SPECTRA = {
    "all equal": lambda d: np.full(d, 0.7),
    "two levels": lambda d: np.where(np.arange(d) < d // 2, 0.9, 0.3),
    "nearly equal": lambda d: 0.5 - 1e-13 * np.arange(d),
    "all zero": np.zeros,
    "one and zeros": lambda d: np.r_[0.8, np.zeros(d - 1)],
    "strong and tiny": lambda d: np.r_[0.99, 1e-9 * np.linspace(2, 1, d - 1)],
    "graded": lambda d: np.geomspace(0.9, 1e-12, d),
}


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("d", [2, 5, 16, 33, 70, 130, 260])
def test_repeated_and_graded_correlations_still_decorrelate(d, spectrum, rng):
    r = SPECTRA[spectrum](d)
    x, y = oracle.planted(rng, 2 * d + 20, d + 2, d, r)
    matrix = oracle.joint_covariance(x, y)
    for pairs in ppa.fit(x, y), ppa.from_covariance(matrix, split=d + 2), ppa.fit(x, y, k=2):
        assert_close(pairs.correlations, r[: len(pairs.correlations)], 1e-12)
        oracle.assert_decorrelates(pairs, matrix)


@pytest.mark.parametrize("r", [0, 0.5])
@pytest.mark.parametrize("d", [1, 4, 40, 200])
def test_a_covariance_that_is_already_diagonal(d, r):
    matrix = np.kron([[1, r], [r, 1]], np.eye(d))
    pairs = ppa.from_covariance(matrix, split=d)
    assert_close(pairs.correlations, np.full(d, r), 1e-14)
    oracle.assert_decorrelates(pairs, matrix, 1e-12)
