"""Redundant columns, constant sides, exact pairs and too few rows."""

import numpy as np
import pytest

import oracle
import ppa_rs as ppa
from oracle import assert_close, refused

REDUNDANT = {
    "zero": lambda x: np.zeros(len(x)),
    "constant": lambda x: np.full(len(x), 7.0),
    "constant whose mean rounds": lambda x: np.full(len(x), 0.1),
    "huge constant": lambda x: np.full(len(x), 1e100 / 3),
    "duplicate": lambda x: x[:, 1],
    "other units": lambda x: x[:, 1] * 1.8 + 32,
    "sum": lambda x: x.sum(axis=1),
    "shifted far": lambda x: x[:, 0] + 1e6,
}


@pytest.mark.parametrize("n", [30, 20_000])
@pytest.mark.parametrize("place", [0, 4])
@pytest.mark.parametrize("kind", REDUNDANT)
def test_a_redundant_column_is_dropped_and_the_rest_unchanged(kind, place, n, rng):
    x, y = oracle.ordinary(rng, n)
    r = oracle.correlations(oracle.joint_covariance(x, y), 4)
    padded = np.insert(x, place, REDUNDANT[kind](x), axis=1)
    for views, rank in ((padded, y), (4, 3)), ((y, padded), (3, 4)):
        pairs = ppa.fit(*views)
        assert tuple(pairs.rank) == rank
        assert_close(pairs.correlations, r, 1e-10)
        assert_close(ppa.mutual_information(*views), oracle.information(r).sum(), 1e-9)
        assert np.isfinite(pairs.x_loadings).all() and np.isfinite(pairs.y_loadings).all()
        oracle.assert_encodings_decorrelate(pairs, *views, 1e-9)


@pytest.mark.parametrize("kind", ["zero", "duplicate", "other units", "sum"])
def test_a_covariance_drops_a_redundant_column_too(kind, rng):
    x, y = oracle.ordinary(rng)
    matrix = oracle.joint_covariance(np.column_stack([x, REDUNDANT[kind](x)]), y)
    pairs, answer = ppa.from_covariance(matrix, split=5), oracle.exact(x, y)
    assert tuple(pairs.rank) == (4, 3)
    assert_close(pairs.correlations, answer.correlations, 1e-10)
    assert_close(ppa.mutual_information(matrix, split=5), answer.bits, 1e-9)
    oracle.assert_decorrelates(pairs, matrix)


def test_a_constant_column_has_no_say_in_new_rows(rng):
    x, y = oracle.ordinary(rng)
    pairs = ppa.fit(np.column_stack([x, np.full(len(x), 0.1)]), y)
    assert not pairs.x_map[:, 4].any()


def test_a_column_that_is_constant_where_it_has_weight(rng):
    x, y = oracle.ordinary(rng)
    weights = np.r_[0, 0, rng.uniform(0.5, 2, len(x) - 2)]
    pairs = ppa.fit(np.column_stack([x, np.where(weights > 0, 0.1, 5)]), y, weights=weights)
    assert tuple(pairs.rank) == (4, 3)
    assert_close(pairs.correlations, oracle.exact(x, y, weights).correlations, 1e-10)


@pytest.mark.parametrize("dtype", [float, np.float32, int, bool])
def test_one_hot_columns_lose_one_direction(dtype, rng):
    labels = rng.integers(5, size=400)
    x, y = np.eye(5, dtype=dtype)[labels], rng.standard_normal((400, 6)) + labels[:, None]
    pairs = ppa.fit(x, y)
    assert tuple(pairs.rank) == (4, 6)
    assert_close(pairs.correlations, oracle.exact(x[:, 1:], y).correlations, 1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [(float, 1e-10), (np.float32, 1e-6)])
@pytest.mark.parametrize("parts", [3, 8])
def test_shares_that_sum_to_one_lose_one_direction(parts, dtype, tolerance, rng):
    x = rng.dirichlet(np.full(parts, 5.0), 300).astype(dtype)
    y = rng.standard_normal((300, 2)) + 10 * x[:, :2]
    pairs = ppa.fit(x, y)
    assert tuple(pairs.rank) == (parts - 1, 2)
    assert_close(pairs.correlations, oracle.exact(x[:, 1:], y).correlations, tolerance)


def test_rounding_noise_is_judged_at_each_sides_own_precision(rng):
    x, y = oracle.ordinary(rng, 500)
    x = np.column_stack([x, x.sum(axis=1)]).astype(np.float32)
    y = np.column_stack([y, y[:, 0] + 1e-9 * rng.standard_normal(500)])
    assert tuple(ppa.fit(x, y, epsilon=0).rank) == (4, 4)
    assert tuple(ppa.fit(x.astype(float), y, epsilon=0).rank) == (4, 4)
    assert tuple(ppa.fit(x, y).rank) == (4, 3)


def test_a_small_real_direction_in_float32_is_kept(rng):
    u, y = oracle.white_views(rng, 500, 3, 2, [0.9, 0.2])
    x = ((u * [1e-5, 1, 1]) @ oracle.orthonormal(rng, 3, 3)).astype(np.float32)
    assert_close(ppa.fit(x, y).correlations, oracle.exact(x, y).correlations, 2e-10)


def test_a_column_that_varies_only_in_its_last_bit_is_dropped(rng):
    x, y = oracle.ordinary(rng)
    flicker = np.where(rng.random(len(x)) < 0.5, 0.3, 0.1 + 0.2)
    assert tuple(ppa.fit(np.column_stack([x, flicker]), y).rank) == (4, 3)


@pytest.mark.parametrize(("rank", "width"), [(3, 40), (30, 70), (100, 180)])
def test_many_redundant_columns(rank, width, rng):
    r = [0.9, 0.5, 0.2]
    u, y = oracle.white_views(rng, 400, rank, 3, r)
    x = u @ oracle.mixing(rng, rank, width) + 1
    for pairs in ppa.fit(x, y), ppa.from_covariance(oracle.joint_covariance(x, y), split=width):
        assert tuple(pairs.rank) == (rank, 3)
        assert_close(pairs.correlations, r, 1e-10)


@pytest.mark.parametrize("sides", ["x", "y", "xy"])
def test_an_all_constant_side_has_no_pairs_and_no_bits(sides, rng):
    x, y = oracle.ordinary(rng, 50)
    x, y = (
        np.full_like(v, 0.1) if name in sides else v for name, v in zip("xy", (x, y), strict=True)
    )
    pairs = ppa.fit(x, y)
    assert tuple(pairs.rank) == (0 if "x" in sides else 4, 0 if "y" in sides else 3)
    assert pairs.mutual_information == ppa.mutual_information(x, y) == 0
    assert pairs.correlations.shape == pairs.frontier.shape == pairs.score(x, y).shape == (0,)
    assert (pairs.x_map.shape, pairs.y_loadings.shape) == ((0, 4), (0, 3))
    assert pairs.encode_x(x).shape == pairs.signal(x, y).shape == (50, 0)
    assert_close(pairs.predict(x), np.tile(y.mean(axis=0), (50, 1)))
    assert pairs.top(fraction=0.9).correlations.shape == (0,)
    assert "nan" not in f"{pairs.summary()} {pairs!r} {pairs._repr_html_()}".lower()


def test_a_zero_covariance_has_no_pairs():
    assert ppa.from_covariance(np.zeros((5, 5)), split=2).correlations.shape == (0,)
    assert ppa.mutual_information(np.zeros((5, 5)), split=2) == 0


@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize("mean", [0, 100])
@pytest.mark.parametrize(("n", "p", "q"), [(10, 1, 1), (50, 4, 3), (50_000, 3, 3), (300, 40, 35)])
def test_an_exact_linear_function_has_infinite_bits(n, p, q, mean, dtype, rng):
    x = rng.standard_normal((n, p)) + mean
    x, y = x.astype(dtype), (x @ oracle.mixing(rng, q, p).T + 3).astype(dtype)
    pairs = ppa.fit(x, y)
    assert pairs.correlations.tolist() == [1] * q
    assert pairs.information.tolist() == pairs.frontier.tolist() == [np.inf] * q
    assert pairs.mutual_information == ppa.mutual_information(x, y) == np.inf
    assert_close(pairs.predict(x), y.astype(float), 1e3 * np.finfo(dtype).eps * (1 + mean))


@pytest.mark.parametrize("condition", [1, 1e3])
def test_one_exact_pair_leaves_the_others_finite(condition, rng):
    x, y = oracle.planted(rng, 200, 4, 3, [1, 0.6, 0.2], condition)
    matrix = oracle.joint_covariance(x, y)
    for pairs in ppa.fit(x, y), ppa.from_covariance(matrix, split=4):
        assert (pairs.correlations[0], pairs.information[0]) == (1, np.inf)
        assert_close(pairs.information[1:], oracle.information([0.6, 0.2]), 1e-9)
        oracle.assert_decorrelates(pairs, matrix, 1e-8)
    assert ppa.mutual_information(x, y) == ppa.mutual_information(matrix, split=4) == np.inf


def test_a_side_paired_with_itself(rng):
    x, _ = oracle.ordinary(rng)
    assert ppa.fit(x, x).information.tolist() == [np.inf] * 4
    parts = ppa.signal_noise(oracle.joint_covariance(x, x), split=4)
    assert_close(parts.x_noise_covariance, np.zeros((4, 4)))


@pytest.mark.parametrize(
    ("n", "p", "q"), [(7, 4, 3), (5, 4, 3), (2, 1, 1), (10, 50, 1), (40, 90, 70)]
)
@pytest.mark.parametrize("call", [ppa.fit, ppa.mutual_information])
def test_too_few_rows_are_refused_naming_shrinkage(call, n, p, q, rng):
    with refused("shrinkage", n):
        call(rng.standard_normal((n, p)), rng.standard_normal((n, q)))


def test_one_row_more_than_the_ranks_is_enough(rng):
    x, y = oracle.ordinary(rng, 8)
    assert_close(ppa.fit(x, y).correlations, oracle.exact(x, y).correlations, 1e-10)


def test_it_is_ranks_that_count_against_the_rows_and_not_columns(rng):
    x, y = oracle.ordinary(rng, 12)
    pairs = ppa.fit(np.tile(x, 5), np.tile(y, 5))
    assert tuple(pairs.rank) == (4, 3)
    assert_close(pairs.correlations, oracle.exact(x, y).correlations, 1e-10)


def test_only_complete_rows_of_positive_weight_count(rng):
    x, y = oracle.ordinary(rng, 50)
    with refused("shrinkage"):
        ppa.fit(x, y, weights=np.where(np.arange(50) < 7, 100.0, 0.0))
    x[7:, 0] = np.nan
    with refused("shrinkage"):
        ppa.fit(x, y, missing="drop")
