"""The options of a fit: k, epsilon, weights, missing and a numeric shrinkage."""

import numpy as np
import pytest

import oracle
import ppa_rs as ppa
from oracle import assert_close, assert_same_pairs, refused

BAD_INPUT = ValueError, TypeError


def from_moments(x, y, **options):
    mean = np.r_[x.mean(axis=0), y.mean(axis=0)]
    matrix = oracle.joint_covariance(x, y)
    return ppa.from_covariance(matrix, split=x.shape[1], mean=mean, n_samples=len(x), **options)


either_way = pytest.mark.parametrize("solve", [ppa.fit, from_moments], ids=["rows", "moments"])


def test_options_are_keyword_only(rng):
    x, y = oracle.ordinary(rng)
    with pytest.raises(TypeError):
        ppa.fit(x, y, 2)
    with pytest.raises(TypeError):
        ppa.from_covariance(np.eye(4), 2)


@either_way
@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("k", [-1, 1.5, "2"]),
        ("epsilon", [-1e-3, 2, np.nan, np.inf, "small"]),
        ("shrinkage", [-0.1, 1, 1.5, np.nan, (0.1, 1), (0.1, 0.2, 0.3), "lots"]),
    ],
    ids=["k", "epsilon", "shrinkage"],
)
def test_an_option_out_of_range_is_refused_by_name(solve, option, values, rng):
    x, y = oracle.ordinary(rng)
    for value in values:
        with refused(option, error=BAD_INPUT):
            solve(x, y, **{option: value})


def test_a_covariance_with_its_mean_and_count_gives_the_fit(rng):
    x, y = oracle.ordinary(rng)
    given, fitted = from_moments(x, y), ppa.fit(x, y)
    assert_same_pairs(given, fitted)
    assert given.n_samples == 120
    assert_close(given.predict(x), fitted.predict(x))


def test_a_bare_covariance_is_centred_on_zero_and_has_no_count(rng):
    x, y = oracle.ordinary(rng)
    pairs = ppa.from_covariance(oracle.joint_covariance(x, y), split=4)
    assert pairs.n_samples is None
    assert_close(pairs.encode_x(x), x @ pairs.x_map.T)


@pytest.mark.parametrize(
    "options",
    [{"mean": np.zeros(3)}, {"mean": [0, np.nan, 0, 0]}, {"n_samples": -5}, {"n_samples": np.nan}],
)
def test_a_bad_mean_or_count_is_refused(options):
    with refused(*options, error=BAD_INPUT):
        ppa.from_covariance(np.eye(4), split=2, **options)


class TestK:
    @either_way
    @pytest.mark.parametrize(("p", "q"), [(4, 3), (30, 45), (150, 140)])
    @pytest.mark.parametrize("k", [1, np.int64(3)])
    def test_is_the_top_of_the_whole_fit(self, solve, k, p, q, rng):
        x, y = oracle.planted(rng, 400, p, q, np.linspace(0.9, 0.1, min(p, q)))
        pairs = solve(x, y, k=k)
        assert_close(pairs.correlations, np.linspace(0.9, 0.1, min(p, q))[:k])
        assert_same_pairs(pairs, solve(x, y).top(k), 1e-9)
        assert_close(pairs.mutual_information, pairs.information.sum())

    @either_way
    def test_past_the_rank_invents_no_pairs(self, solve, rng):
        x, y = oracle.ordinary(rng, p=2)
        assert len(solve(np.tile(x, 2), y, k=3).correlations) == 2


class TestEpsilon:
    @pytest.fixture
    def views(self, rng):
        """x has unit variances, and eigenvalues in the ratios 1e-6 : 1e-2 : 0.5 : 1."""
        u, y = oracle.white_views(rng, 200, 4, 3, [0.9, 0.6, 0.3])
        hadamard = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]])
        return (u * np.sqrt([1e-6, 1e-2, 0.5, 1])) @ hadamard, y

    @either_way
    @pytest.mark.parametrize("units", [1, [1e-8, 1, 1e5, 3]], ids=["common", "mixed"])
    @pytest.mark.parametrize(
        ("epsilon", "rank", "r"),
        [
            (0, 4, [0.9, 0.6, 0.3]),
            (0.9e-6, 4, [0.9, 0.6, 0.3]),
            (1.1e-6, 3, [0.6, 0.3, 0]),
            (0.9e-2, 3, [0.6, 0.3, 0]),
            (1.1e-2, 2, [0.3, 0]),
            (0.6, 1, [0]),
        ],
    )
    def test_floors_standardised_eigenvalues(self, solve, epsilon, rank, r, units, views):
        x, y = views[0] * units, views[1]
        pairs = solve(x, y, epsilon=epsilon)
        assert tuple(pairs.rank) == (rank, 3)
        assert_close(pairs.correlations, r, 1e-9)
        assert tuple(solve(y, x, epsilon=epsilon).rank) == (3, rank)
        oracle.assert_encodings_decorrelate(pairs, x, y, 1e-8)

    def test_means_the_same_for_the_bits_alone(self, views):
        bits, matrix = oracle.information([0.6, 0.3]).sum(), oracle.joint_covariance(*views)
        assert_close(ppa.mutual_information(*views, epsilon=1e-4), bits, 1e-9)
        assert_close(ppa.mutual_information(matrix, split=4, epsilon=1e-4), bits, 1e-9)

    @either_way
    def test_zero_is_safe_with_a_repeated_column(self, solve, rng):
        x, y = oracle.ordinary(rng)
        pairs = solve(np.column_stack([x, x[:, 0]]), y, epsilon=0)
        assert np.isfinite(pairs.x_map).all()
        assert np.all(pairs.correlations <= 1)


class TestWeights:
    @pytest.mark.parametrize("n", [60, 20_000])
    def test_whole_numbers_repeat_rows(self, n, rng):
        x, y = oracle.ordinary(rng, n)
        counts = rng.integers(0, 4, n)
        repeated = x.repeat(counts, axis=0), y.repeat(counts, axis=0)
        pairs = ppa.fit(x, y, weights=counts)
        assert pairs.n_samples == counts.sum()
        assert_same_pairs(pairs, ppa.fit(*repeated))
        oracle.assert_decorrelates(pairs, np.cov(np.hstack([x, y]).T, fweights=counts))

    @pytest.mark.parametrize("scale", [0.05, 1, 1e12])
    def test_fractions(self, scale, rng):
        x, y = oracle.ordinary(rng)
        weights = scale * rng.exponential(size=len(x))
        pairs, answer = ppa.fit(x, y, weights=weights), oracle.exact(x, y, weights)
        assert_close(pairs.correlations, answer.correlations)
        assert_close(ppa.mutual_information(x, y, weights=weights), answer.bits)
        assert_close(pairs.y_mean, np.average(y, axis=0, weights=weights))
        oracle.assert_decorrelates(pairs, oracle.joint_covariance(x, y, weights))

    def test_a_mask_selects_rows(self, rng):
        x, y = oracle.ordinary(rng)
        chosen = rng.random(len(x)) < 0.5
        assert_same_pairs(ppa.fit(x, y, weights=chosen), ppa.fit(x[chosen], y[chosen]))

    @pytest.mark.parametrize("ignored", [1, 5000])
    def test_rows_of_no_weight_leave_no_trace(self, ignored, rng):
        x, y = oracle.ordinary(rng, ignored + 100)
        x[:ignored] = 1e100
        pairs = ppa.fit(x, y, weights=np.arange(len(x)) >= ignored)
        assert_same_pairs(pairs, ppa.fit(x[ignored:], y[ignored:]))

    @pytest.mark.parametrize("each", [1 / 128, 1e-4])
    def test_counts_that_total_one_or_less_are_refused(self, each, rng):
        with refused("weights", "rescal"):
            ppa.fit(*oracle.ordinary(rng, 128), weights=np.full(128, each), weight_kind="counts")

    @pytest.mark.parametrize("n", [10, 49, 120, 1000, 1237])
    def test_counts_normalised_to_one_are_refused_however_their_sum_rounds(self, n, rng):
        with refused("weights", "rescal"):
            ppa.fit(*oracle.ordinary(rng, n), weights=np.full(n, 1 / n), weight_kind="counts")

    @pytest.mark.parametrize("value", [-1, np.nan, np.inf])
    def test_a_bad_weight_is_refused_with_its_row(self, value, rng):
        weights = np.ones(120)
        weights[17] = value
        with refused("weights", 17):
            ppa.fit(*oracle.ordinary(rng), weights=weights)

    @pytest.mark.parametrize("weights", [np.zeros(120), np.ones(119), np.ones((120, 2)), "equal"])
    def test_anything_but_one_number_per_row_is_refused(self, weights, rng):
        with refused("weight", error=BAD_INPUT):
            ppa.fit(*oracle.ordinary(rng), weights=weights)


class TestMissing:
    @pytest.mark.parametrize("dtype", [float, np.float32])
    @pytest.mark.parametrize("order", "CF")
    @pytest.mark.parametrize("n", [80, 30_000])
    def test_drop_skips_rows_incomplete_on_either_side(self, n, order, dtype, rng):
        x, y = (rows.astype(dtype, order) for rows in oracle.ordinary(rng, n))
        x[rng.random(x.shape) < 0.03] = y[rng.random(y.shape) < 0.03] = np.nan
        x[: n // 3, 1] = y[-1, 0] = np.nan  # Whole blocks go, the first among them.
        whole = ~np.isnan(np.hstack([x, y])).any(axis=1)
        r = oracle.correlations(oracle.joint_covariance(x[whole], y[whole]), 4)
        pairs = ppa.fit(x, y, missing="drop")
        assert pairs.n_samples == whole.sum()
        assert_close(pairs.correlations, r)
        assert_same_pairs(pairs, ppa.fit(x[whole], y[whole]))
        assert_close(ppa.mutual_information(x, y, missing="drop"), oracle.information(r).sum())

    @pytest.mark.parametrize("dtype", [float, int])
    def test_drop_skips_masked_entries(self, dtype, rng):
        x, y = oracle.ordinary(rng)
        x = np.ma.masked_array((100 * x).astype(dtype))
        x[0, 2] = np.ma.masked
        assert_same_pairs(ppa.fit(x, y, missing="drop"), ppa.fit(x.data[1:], y[1:]))

    def test_drop_with_weights_on_ill_conditioned_rows(self, rng):
        x, y = oracle.planted(rng, 200, 4, 3, [0.9, 0.5, 0.1], condition=1e7)
        weights = rng.uniform(0.5, 2, 200)
        x[:10, 0], y[:10] = np.nan, 1e12
        pairs = ppa.fit(x, y, weights=weights, missing="drop")
        assert_close(
            pairs.correlations, oracle.exact(x[10:], y[10:], weights[10:]).correlations, 1e-8
        )
        assert pairs.n_samples == pytest.approx(weights[10:].sum() ** 2 / np.sum(weights[10:] ** 2))

    @pytest.mark.parametrize("also_nan", [False, True], ids=["alone", "in an incomplete row"])
    def test_infinity_is_always_refused(self, also_nan, rng):
        x, y = oracle.ordinary(rng)
        x[17 if also_nan else 3, 0], y[17, 2] = np.nan, np.inf
        with refused("y", "row 17", "column 2", "inf"):
            ppa.fit(x, y, missing="drop")

    def test_no_complete_row_is_refused(self, rng):
        x, y = oracle.ordinary(rng)
        x[::2, 1] = y[1::2, 0] = np.nan
        with refused("row"):
            ppa.fit(x, y, missing="drop")

    def test_an_unknown_policy_is_refused(self, rng):
        with refused("missing", "drop"):
            ppa.fit(*oracle.ordinary(rng), missing="mean")


def shrunk(matrix, p, shrinkage):
    amounts = np.repeat(np.broadcast_to(shrinkage, 2), [p, len(matrix) - p])
    keep = np.sqrt(1 - amounts)
    return matrix * np.outer(keep, keep) + np.diag(amounts * np.diag(matrix))


class TestShrinkage:
    @either_way
    @pytest.mark.parametrize("shrinkage", [0, 1e-8, 0.1, 0.999, (0.3, 0.05), (0, 0.5)])
    def test_gives_the_pairs_of_the_shrunk_covariance(self, solve, shrinkage, rng):
        x, y = oracle.ordinary(rng)
        x *= [1e-20, 1, 1e20, 5]
        matrix = shrunk(oracle.joint_covariance(x, y), 4, shrinkage)
        pairs, answer = solve(x, y, shrinkage=shrinkage), oracle.exact_from_covariance(matrix, 4)
        assert_close(pairs.correlations, answer.correlations)
        assert_close(pairs.information, answer.information)
        oracle.assert_decorrelates(pairs, matrix)

    def test_means_the_same_for_the_bits_alone(self, rng):
        x, y = oracle.ordinary(rng)
        matrix = oracle.joint_covariance(x, y)
        bits = oracle.determinant_bits(shrunk(matrix, 4, 0.2), 4)
        assert_close(ppa.mutual_information(x, y, shrinkage=0.2), bits)
        assert_close(ppa.mutual_information(matrix, split=4, shrinkage=0.2), bits)

    @pytest.mark.parametrize(("n", "p", "q"), [(7, 4, 3), (10, 30, 4), (6, 12, 9)])
    def test_allows_too_few_rows_and_gives_at_most_n_minus_1_pairs(self, n, p, q, rng):
        x, y = oracle.ordinary(rng, n, p, q)
        matrix = shrunk(oracle.joint_covariance(x, y), p, 0.3)
        pairs = ppa.fit(x, y, shrinkage=0.3)
        assert_close(pairs.correlations, oracle.correlations(matrix, p)[: n - 1])
        oracle.assert_decorrelates(pairs, matrix)

    def test_makes_an_exact_pair_finite(self, rng):
        x = rng.standard_normal(50)
        assert_close(ppa.fit(x, 2 * x, shrinkage=0.25).information, oracle.information([0.75]))

    def test_still_drops_a_constant_column(self, rng):
        x, y = oracle.ordinary(rng)
        r = oracle.correlations(shrunk(oracle.joint_covariance(x, y), 4, 0.2), 4)
        pairs = ppa.fit(np.column_stack([x, np.full(120, 0.1)]), y, shrinkage=0.2)
        assert tuple(pairs.rank) == (4, 3)
        assert_close(pairs.correlations, r)

    def test_with_weights_and_missing_rows(self, rng):
        x, y = oracle.ordinary(rng)
        x[0, 0], weights = np.nan, rng.uniform(0.5, 2, 120)
        matrix = shrunk(oracle.joint_covariance(x[1:], y[1:], weights[1:]), 4, 0.2)
        pairs = ppa.fit(x, y, weights=weights, missing="drop", shrinkage=0.2, k=2)
        assert_close(pairs.correlations, oracle.correlations(matrix, 4)[:2])
