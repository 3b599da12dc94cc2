"""Rank and exact pairs follow the real rounding of the values, on every route."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, signal

import oracle
import ppa_rs as ppa
import ridge
import routes
from oracle import assert_close
from ppa_rs.sklearn import PPA

HALVES = {
    "float16": lambda rows: rows.astype(np.float16),
    "bfloat16": lambda rows: rows.astype(ml_dtypes.bfloat16).astype(np.float32),
}
each_half = pytest.mark.parametrize("rounded", HALVES.values(), ids=HALVES)


def assert_finds(pairs, x, y, rank, atol=1e-9):
    assert pairs.rank == rank
    r = oracle.spanned(x, y, rank)
    assert_close(pairs.correlations, r, atol)
    assert pairs.mutual_information == pytest.approx(oracle.information(r).sum(), rel=1e3 * atol)


@routes.each(routes.ALL)
@each_half
@pytest.mark.parametrize(("width", "mean"), [(8, 30), (64, 0)])
def test_half_precision_gives_no_false_exact_pairs(fit, rounded, width, mean, rng):
    x = rng.normal(size=(600, width)) + mean
    x, y = rounded(x), rounded(x + 0.1 * rng.normal(size=x.shape))
    assert_finds(fit(x, y), x, y, (width, width))


@routes.each(routes.ALL)
@each_half
def test_layers_that_share_a_massive_activation_are_not_exact(fit, rounded, rng):
    """In a language model, one unit of each text's first token is thousands of times the rest."""
    x = rng.normal(size=(640, 12))
    y = x + 0.5 * rng.normal(size=x.shape)
    x[::32, 0] = y[::32, 0] = 8000
    x, y = rounded(x), rounded(y)
    assert_finds(fit(x, y), x, y, (12, 12))


@routes.each(routes.ALL)
@pytest.mark.parametrize("rounded", [*HALVES.values(), np.float32])
def test_a_rounded_linear_function_is_exact_in_float32_but_not_in_half_precision(fit, rounded, rng):
    x = rounded(rng.normal(size=(400, 6)))
    y = rounded(x @ oracle.mixing(rng, 4, 6).T)
    x, y = x.astype(float), y.astype(float)
    # In half precision, real pairs come as near as that.
    bits = np.inf if rounded is np.float32 else oracle.information(oracle.by_qr(x, y))
    np.testing.assert_allclose(fit(x, y).information, np.broadcast_to(bits, 4), rtol=1e-6)


@routes.each(routes.ALL)
@pytest.mark.parametrize(("mean", "width"), [(1e5, 20), (1e4, 90)])
def test_a_large_mean_in_float32_gives_no_false_exact_pairs(fit, mean, width, rng):
    x = rng.normal(size=(600, width)) + mean
    x, y = np.float32(x), np.float32(x + 0.1 * rng.normal(size=x.shape))
    assert_finds(fit(x, y), x, y, (width, width))


@routes.each(routes.ALL)
def test_constant_columns_do_not_loosen_exactness(fit, rng):
    x = np.float32(1e4 + rng.normal(size=(500, 1)))
    y = np.float32(x + 0.02 * rng.normal(size=x.shape))
    assert_finds(fit(np.hstack([x, np.zeros((500, 300), np.float32)]), y), x, y, (1, 1))


@pytest.mark.parametrize(("width", "r"), [(300, 0.995), (300, 0.9999), (20, 0.9999)])
def test_a_float32_covariance_of_similar_channels_keeps_its_rank(width, r, rng):
    rows = np.sqrt(r) * rng.normal(size=(1500, 1)) + np.sqrt(1 - r) * rng.normal(size=(1500, width))
    matrix, split = np.cov(rows.T), width // 2
    bits = oracle.determinant_bits(matrix, split)
    stack = ppa.from_covariance(np.float32([matrix] * 8), split=split)
    for pairs in ppa.from_covariance(np.float32(matrix), split=split), stack[7]:
        assert pairs.rank == (split, split)
        assert pairs.mutual_information == pytest.approx(bits, rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_a_float32_covariance_cast_up_gains_no_direction(seed):
    rng = np.random.default_rng(seed)
    x, y = oracle.ordinary(rng)
    single = np.float32(np.cov(np.hstack([x, x @ rng.normal(size=(4, 3)), y]).T))
    for matrix in single.astype(float), single.tolist(), np.float64([single] * 2):
        pairs = ppa.from_covariance(matrix, split=7)
        assert np.all(np.equal(pairs.rank, (4, 3)))
        assert np.allclose(pairs.correlations, oracle.by_qr(x, y), rtol=0, atol=1e-5)


def test_one_precise_entry_keeps_a_covariance_precise(rng):
    matrix = np.diag(np.float32(rng.uniform(1, 2, 12))).astype(float)
    matrix[3, 7] = matrix[7, 3] = (1 - 1e-9) * np.sqrt(matrix[3, 3] * matrix[7, 7])
    bits = ppa.mutual_information(matrix, split=6)
    assert bits == pytest.approx(oracle.information(1 - 1e-9), rel=1e-6)


def test_the_estimator_reads_bfloat16(rng):
    x, y = (side.astype(ml_dtypes.bfloat16) for side in oracle.ordinary(rng))
    estimator = PPA().fit(x, y)
    assert_finds(estimator.pairs_, np.float32(x), np.float32(y), (4, 3))
    assert_close(np.cov(estimator.transform(x).T), np.eye(3), 1e-10)
    assert estimator.score(x, y) == pytest.approx(estimator.score(x, np.float64(y)))


def referenced(rng, width, offset, dtype):
    x = (rng.normal(size=(800, width)) + offset).astype(dtype)
    x -= x.mean(axis=1, keepdims=True)
    return x, x[:, :1] + rng.normal(size=(800, 1))


@routes.each(routes.ALL)
@pytest.mark.parametrize(
    ("width", "offset", "dtype"), [(8, 100, "f8"), (40, 1e7, "f8"), (8, 100, "f4"), (64, 300, "f4")]
)
def test_an_average_reference_takes_one_direction(fit, width, offset, dtype, rng):
    x, y = referenced(rng, width, offset, dtype)
    pairs = fit(x, y)
    assert_finds(pairs, x, y, (width - 1, 1), 1e-6)
    assert_close(pairs.score(np.float32(x), y), pairs.correlations, 1e-6)


@routes.each(routes.ALL)
@pytest.mark.parametrize("kind", ["proportions", "referenced"])
def test_a_cast_to_float64_adds_no_direction(fit, kind, rng):
    x, y = referenced(rng, 10, 100, "f4")
    x = np.float32(rng.dirichlet(np.full(10, 2.0), len(y))) if kind == "proportions" else x
    pairs = fit(x.astype(float), y)
    assert_finds(pairs, x, y, (9, 1), 1e-6)
    assert_close(pairs.encode_x(x.round(4)), pairs.encode_x(x), 0.01)


def test_exact_powers_on_a_binary_grid_are_not_taken_for_float32(rng):
    t = np.linspace(0, 1, 257)
    x, y = np.vander(t, 13)[:, :-1], np.sin(20 * t) + 0.1 * rng.normal(size=257)
    assert_close(ppa.fit(x, y).correlations, oracle.exact(x, y).correlations, 1e-7)


def test_real_eeg_after_an_average_reference(data_dir):
    rows = np.loadtxt(data_dir / "timeseries" / "eeg_eye_state.csv", delimiter=",", skiprows=1)
    for dtype in float, np.float32:
        x, y = rows[:, :14].astype(dtype), rows[:, 14:]
        x -= x.mean(axis=1, keepdims=True)
        for fit in routes.ALL.values():
            assert_finds(fit(x, y), x, y, (13, 1), 1e-5)
        assert ppa.fit_lagged(x, lag=5, reversible=True).rank == (13, 13)


def band_passed(rows, band):
    return signal.sosfiltfilt(signal.butter(4, band, "band", fs=128, output="sos"), rows, axis=0)


@routes.each(routes.LAGGED)
@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize("options", [{"lag": 1}, {"lag": 3}, {"lag": 6, "reversible": True}])
@pytest.mark.parametrize("band", [[9, 11], [0.5, 1.5]])
def test_filtered_rounding_is_no_rhythm(fit, dtype, options, band, rng):
    """EEG's usual steps: an average reference in float32, and then a narrow band."""
    z = np.float32(rng.normal(size=(4000, 10)) + 300)
    z -= z.mean(axis=1, keepdims=True)
    z = band_passed(z, band)
    pairs = fit(z.astype(dtype), **options)
    assert (pairs.rank, pairs.doubted_directions) == ((9, 9), (1, 1))
    assert_close(pairs.correlations, ppa.fit_lagged(z[:, 1:], **options).correlations, 1e-4)


@pytest.mark.parametrize("fit", [ppa.fit, routes.stacked])
@pytest.mark.parametrize("band", [[9, 11], [1, 4], [20, 24]])
def test_filtered_rounding_is_not_borne_out_by_chance(fit, band, rng):
    x = np.float32(rng.normal(size=(4000, 10)) + 300)
    x = band_passed(x - x.mean(axis=1, keepdims=True), band)
    y = band_passed(rng.normal(size=(4000, 3)), band)
    assert_finds(fit(x, y), x, y, (9, 3), 1e-4)


@pytest.mark.parametrize("order", ["as drawn", "sorted", "filtered"])
def test_a_weak_faint_signal_is_kept_in_any_order(order, rng):
    u, y = oracle.white_views(rng, 4000, 3, 1, [0.6 if order == "filtered" else 0.15])
    if order == "filtered":
        u, y = band_passed(u, [8, 13]), band_passed(y, [8, 13])
    rows = np.argsort(y[:, 0]) if order == "sorted" else slice(None)
    x = (u * [1e-9, 1, 1]) @ oracle.orthonormal(rng, 3, 3)
    assert_close(ppa.fit(x[rows], y[rows]).correlations, oracle.by_qr(u, y), 1e-6)


@routes.each(routes.ALL)
def test_shares_rounded_to_six_decimals_lose_one_direction(fit, rng):
    x = rng.dirichlet(np.ones(8), 500).round(6)
    y = rng.normal(size=(500, 2)) + 5 * x[:, :2]
    assert_finds(fit(x, y), x, y, (7, 2), 1e-6)


@routes.each(routes.ALL)
@pytest.mark.parametrize(("mean", "std", "dtype"), [(2000, 1.2, "f2"), (1.7e9, 100, "f4")])
def test_a_column_that_varies_by_one_rounding_step_is_a_variable(fit, mean, std, dtype, rng):
    x = rng.normal(size=(300, 3))
    y = x[:, :1] + 0.3 * rng.normal(size=(300, 1))
    x[:, 0] = mean + std * x[:, 0]
    x, coarse = x.astype(dtype), (mean + std * y).astype(dtype)
    for other in y, coarse:
        assert_finds(fit(x, other), np.float64(x), np.float64(other), (3, 1))
    centred = np.float64(x) - np.float64(x).mean(axis=0)
    shrunk = fit(x, y, shrinkage=0.1).correlations
    assert_close(shrunk, ppa.fit(centred, y, shrinkage=0.1).correlations, 1e-9)


@routes.each(routes.ALL)
def test_a_direction_within_rounding_stays_only_if_it_is_borne_out(fit, rng):
    """The start and end of events in float32 Unix seconds, which come in steps of 128."""
    start, duration, noise = rng.normal(size=(3, 500, 1))
    x = np.float32(1.7e9 + 1e5 * start + [0, 150] * duration)
    y = duration + 0.3 * noise
    assert_finds(fit(x, y), np.float64(x), y, (2, 1), 1e-8)
    assert fit(x, noise).rank == (1, 1)


@routes.each(routes.ALL)
def test_a_float32_total_of_shares_is_no_variable(fit, rng):
    shares = np.float32(rng.dirichlet(np.ones(6), 500))
    x, y = np.column_stack([shares[:, :2], shares.sum(axis=1)]), rng.normal(size=(500, 2))
    pairs = fit(x, y)
    assert pairs.rank == (2, 2)
    assert_close(pairs.encode_x(x + np.float32([0, 0, 1e-7])), pairs.encode_x(x), 1e-4)
    assert_close(pairs.correlations, oracle.by_qr(np.float64(x[:, :2]), y), 1e-6)


def test_a_faint_series_that_drives_the_others_is_kept(rng):
    u = rng.normal(size=(1000, 3))
    u[1:, 1] += u[:-1, 0]
    u[1:, 0] += u[:-1, 2]
    z = (u * [1e-8, 1, 1]) @ oracle.orthonormal(rng, 3, 3)
    assert_close(ppa.fit_lagged(z, lag=1).correlations, oracle.by_qr(u[:-1], u[1:]), 1e-6)


@routes.each(routes.LAGGED)
@pytest.mark.parametrize("dtype", [float, np.float32])
def test_rounding_that_repeats_with_a_sine_is_no_slow_mode(fit, dtype):
    z = np.sin(np.linspace(0, 300, 6000)[:, None] + [0, 0.3, 0.45, 0.6]).astype(dtype)
    pairs = fit(z, lag=1, reversible=True)
    assert pairs.rank == (2, 2)
    both = np.vstack([z[:-1], z[1:]]), np.vstack([z[1:], z[:-1]])
    assert_close(pairs.correlations, oracle.spanned(*both, (2, 2)), 1e-8)


@routes.each(routes.ALL)
def test_a_doubted_direction_is_reported_and_epsilon_keeps_it(fit, rng):
    x, y = oracle.ordinary(rng, 300)
    x = np.column_stack([x, x[:, 0] + 1e-6 * rng.normal(size=300)])
    pairs, kept = fit(x, y), fit(x, y, epsilon=0)
    assert (pairs.rank, pairs.doubted_directions) == ((4, 3), (1, 0))
    assert "x has rank 4 of 5" in pairs.summary() and "epsilon=0 keeps it" in pairs.summary()
    assert (kept.rank, kept.doubted_directions) == ((5, 3), (0, 0))


def test_epsilon_is_not_advised_where_it_would_keep_nothing(rng):
    x, y = oracle.ordinary(rng)
    summary = ppa.fit(np.column_stack([x, x.sum(axis=1)]), y).summary()
    assert "x has rank 4 of 5" in summary and "epsilon" not in summary


@routes.each(routes.FROM_ROWS)
@pytest.mark.parametrize("size", [1e-5, 1e-9])
def test_a_faint_direction_that_the_other_side_bears_out_is_kept(fit, size, rng):
    u, y = oracle.white_views(rng, 300, 3, 2, [0.6, 0.2])
    x = (u * [size, 1, 1]) @ oracle.orthonormal(rng, 3, 3)
    assert_close(fit(x, y).correlations, oracle.exact(x, y).correlations, 1e-15 / size)


@pytest.mark.parametrize("size", [1e7, 1e10])
def test_a_glitch_in_one_row_does_not_make_the_others_rounding_error(size, rng):
    x, y = oracle.ordinary(rng, 200)
    x[17], y[17] = size * rng.normal(size=4), size * rng.normal(size=3)
    assert_close(ppa.fit(x, y).correlations, oracle.exact(x, y).correlations, 1e-15 * size)


def test_dead_columns_are_named(rng):
    x, y = oracle.ordinary(rng, p=6)
    assert "dead" not in ppa.fit(x * [1, 1e-6, 1, 1, 1e6, 1], y).summary()
    assert "(1, 4). If they are dead" in ppa.fit(x * [1, 1e-33, 1, 0, 1e-30, 1], y).summary()


def test_a_slow_series_in_half_precision_has_no_exact_pair(rng):
    z = np.float16(
        40 + 0.02 * rng.normal(size=(8000, 3)).cumsum(axis=0) + np.linspace(0, 9, 8000)[:, None]
    )
    expected = oracle.by_qr(np.float64(z[:-1]), np.float64(z[1:]))
    assert_close(ppa.fit_lagged(z, lag=1).correlations, expected, 1e-9)


def test_an_artefact_that_swamps_half_precision_is_refused(rng):
    x = rng.normal(size=(5000, 8))
    y = x[:, :2] - x[:, 2:4] + rng.normal(size=(5000, 2))
    x[900, 0] = 1e5
    x -= x.mean(axis=1, keepdims=True)
    half = x.astype(ml_dtypes.bfloat16)
    with pytest.raises(ValueError, match="leave those rows out"):
        ppa.fit(half, y)
    x, half, y = (np.delete(table, 900, axis=0) for table in (x, half, y))
    angles = linalg.subspace_angles(x[:, :7] - x[:, :7].mean(0), y - y.mean(0))
    assert_allclose(ppa.fit(half, y).correlations, np.cos(angles[::-1]), atol=1e-3)


def spiked(rng, noise, size):
    x = rng.normal(size=(200, 4)).astype("f4")
    y = (x[:, :3] + noise * rng.normal(size=(200, 3))).astype("f4")
    x[50] = size
    return x, y


def bits_by_angles(x, y):
    angles = linalg.subspace_angles(*(side - side.mean(0, dtype=float) for side in (x, y)))
    return -np.log2(np.sin(angles)).sum()


def test_a_spike_in_every_channel_hides_no_pair_from_a_window(rng):
    x, y = spiked(rng, 0.3, 1e6)
    y[50] = 1e6
    assert_allclose(ppa.rolling_information(x, y, window=200), bits_by_angles(x, y), rtol=1e-3)


def test_a_spike_makes_no_pair_exact(rng):
    x, y = spiked(rng, 0.01, 1e6)
    assert_allclose(ppa.mutual_information(x, y), bits_by_angles(x, y), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_fill_value_is_refused(dtype, rng):
    x, y = spiked(rng, 0.3, 9.97e36)
    with pytest.raises(ValueError, match="once a fill value is NaN"):
        ppa.fit(x.astype(dtype), y)
    found = ppa.mutual_information(np.where(x > 1e36, np.nan, x), y, missing="drop")
    assert_allclose(found, bits_by_angles(*(np.delete(side, 50, 0) for side in (x, y))))


def test_a_wide_shrunk_fit_in_half_precision_keeps_its_faint_pairs(rng):
    x, y = (10 + rng.normal(size=(60, d)) for d in (70, 62))
    x, y = (side.astype(ml_dtypes.bfloat16) for side in (x, y))
    expected = ridge.solve(x.astype(float), y.astype(float), 0.01)[0][:59]
    assert_allclose(ppa.fit(x, y, shrinkage=0.01).correlations, expected, atol=1e-8)
