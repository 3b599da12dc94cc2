"""Processes: their covariances, their pairs, their paths and their estimation."""

import pickle

import mpmath
import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import ppa_rs as ppa
from test_lyapunov import dense, exact, jordan, precise, relative_error, rotated


@pytest.fixture
def process(rng):
    return ppa.ARProcess(*dense(rng, 5, 0.9), mean=10.0 * np.arange(5))


def kicks(process, z):
    """The noise that must have driven these paths."""
    centred = z - process.mean
    return centred[..., 1:, :] - centred[..., :-1, :] @ process.transition.T


@pytest.mark.parametrize("lag", [0, 1, 7, 64, 2**62])
def test_lagged_covariance(process, lag):
    c = scipy.linalg.solve_discrete_lyapunov(process.transition, process.noise)
    later = np.linalg.matrix_power(process.transition, lag) @ c
    assert (
        relative_error(process.lagged_covariance(lag), np.block([[c, later.T], [later, c]])) < 1e-13
    )


def test_lagged_covariance_of_a_nearly_defective_process(rng):
    a, q = rotated(rng, jordan(6, 0.9)), np.eye(6)
    with mpmath.workdps(60):
        later = (np.linalg.matrix_power(precise(a), 200) @ precise(exact(a, q))).astype(float)
    found = ppa.ARProcess(a, q).lagged_covariance(200)
    assert np.abs(found[6:, :6] - later).max() < 1e-12 * found.max()


def test_pairs_carry_the_lag_and_the_mean():
    process = ppa.ARProcess(np.diag([0.9, -0.5]), np.eye(2), mean=[1, 2])
    pairs = process.pairs(3, reversible=True)
    np.testing.assert_allclose(pairs.correlations, [0.9**3, -(0.5**3)])
    np.testing.assert_allclose(pairs.timescales, -1 / np.log([0.9, 0.5]))
    np.testing.assert_allclose(pairs.predict([2, 3]), [[1 + 0.9**3, 2 - 0.5**3]])


@pytest.mark.parametrize("step", [1e-3, 1.0, 300.0, 1e20])
def test_from_continuous(rng, step):
    spin = rng.normal(size=(6, 6))
    drift = spin - spin.T - 0.05 * np.eye(6)
    found = ppa.ARProcess.from_continuous(drift, np.eye(6), step=step).transition
    truth = scipy.linalg.expm(step * drift) if step < 1e3 else np.zeros((6, 6))
    assert np.abs(found - truth).max() <= 1e-11 * np.abs(truth).max()


@pytest.mark.parametrize("n", [1, 2, 5])
def test_every_oscillator_parameter_is_open(n):
    options = {"step": 0.3, "friction": 0.2, "coupling": 0.7, "self_coupling": 0.4}
    process = ppa.oscillators(n, **options, position_noise=2, momentum_noise=3)
    springs = (0.2 + 0.7) * np.eye(n)
    for i in range(n):
        springs[i, (i + 1) % n] -= 0.35
        springs[i, (i - 1) % n] -= 0.35
    drift = np.block([[np.zeros((n, n)), np.eye(n)], [-springs, -0.2 * np.eye(n)]])
    np.testing.assert_allclose(process.transition, scipy.linalg.expm(0.3 * drift), atol=1e-15)
    np.testing.assert_array_equal(process.noise, np.diag([4] * n + [9] * n))


def test_a_process_is_immutable_and_owns_its_arrays(rng):
    a, q = dense(rng, 3, 0.5)
    process = ppa.ARProcess(a, q)
    path = process.simulate(50, seed=1)
    a[:] = 0
    for copy in (process, pickle.loads(pickle.dumps(process))):
        assert copy.transition.all()
        assert not copy.covariance.flags.writeable
        np.testing.assert_array_equal(copy.simulate(50, seed=1), path)
    with pytest.raises(AttributeError, match="immutable"):
        process.mean = np.ones(3)


def test_singular_float32_noise_is_judged_at_its_own_precision(rng):
    root = rng.normal(size=(8, 3))
    process = ppa.ARProcess(dense(rng, 8, 0.8)[0], (root @ root.T).astype(np.float32))
    assert relative_error(process.noise, root @ root.T) < 1e-5
    assert process.pairs(1).correlations[0] == pytest.approx(1, abs=1e-6)


def test_the_noise_is_white_and_normal_with_the_right_covariance(process):
    noise = kicks(process, process.simulate(400_001, seed=0))
    white = np.linalg.solve(np.linalg.cholesky(process.noise), noise.T).T
    limit = 5 / np.sqrt(len(white))
    assert np.abs(white.T @ white / len(white) - np.eye(5)).max() < 1.5 * limit
    for lag in (1, 2, 32, 1440):
        assert np.abs(white[lag:].T @ white[:-lag] / len(white)).max() < limit
    assert scipy.stats.kstest(white.ravel(), "norm").pvalue > 1e-3
    for tail in (3, 4):
        expected = 2 * scipy.stats.norm.sf(tail) * white.size
        assert abs((np.abs(white) > tail).sum() - expected) < 4.5 * np.sqrt(expected)


def test_paths_are_independent_and_stationary_from_the_first_row(process):
    z = process.simulate(3, seed=0, paths=100_000) - process.mean
    both_ends = np.hstack([z[:, 0], z[:, 2]])
    assert relative_error(both_ends.T @ both_ends / len(z), process.lagged_covariance(2)) < 0.02
    neighbours = np.corrcoef(z[1:, 0], z[:-1, 2], rowvar=False)[:5, 5:]
    assert np.abs(neighbours).max() < 0.015


@given(
    st.integers(2, 40),
    st.sampled_from([2, 31, 33, 97, 1000, 9001]),
    st.sampled_from([1, 2, 13]),
    st.sampled_from([0.0, 0.9, 0.99999]),
)
def test_no_noise_leaks_into_quiet_directions_at_any_step(size, steps, paths, radius):
    rng = np.random.default_rng(size)
    basis = np.linalg.qr(rng.normal(size=(size, size)))[0]
    loud, quiet = basis[:, : size // 2], basis[:, size // 2 :]
    process = ppa.ARProcess(dense(rng, size, radius)[0], loud @ loud.T)
    z = process.simulate(steps, seed=0, paths=paths)
    assert np.abs(kicks(process, z) @ quiet).max() < 1e-12 * np.abs(z).max()


def test_the_oscillators_momenta_get_no_noise():
    process = ppa.oscillators()
    noise = kicks(process, process.simulate(100_000, seed=0))
    assert np.abs(noise[:, 10:]).max() < 1e-12
    np.testing.assert_allclose(noise[:, :10].std(axis=0), 1, atol=0.015)


def test_a_nearly_defective_process_has_no_seams(rng):
    process = ppa.ARProcess(rotated(rng, jordan(4, 0.99)), np.eye(4))
    assert np.abs(kicks(process, process.simulate(20_000, seed=0))).max() < 6


def test_states_in_mixed_units(process):
    units = 2.0 ** np.array([-300, 0, 300, -40, 7])
    a, q = process.transition * units[:, None] / units, process.noise * np.outer(units, units)
    z = ppa.ARProcess(a, q).simulate(200_000, seed=0) / units
    assert relative_error(np.cov(z.T), process.covariance) < 0.04


@pytest.mark.parametrize(
    ("size", "steps", "paths"), [(7, 300_000, None), (120, 3000, 3), (3, 50, 9000), (2, 300_000, 2)]
)
def test_a_seed_gives_the_same_paths_on_any_thread_count(rng, size, steps, paths):
    a, q = dense(rng, size, 0.99)
    results = []
    try:
        for threads in (1, 2, 5):
            ppa.set_threads(threads)
            results.append(ppa.ARProcess(a, q).simulate(steps, seed=3, paths=paths))
    finally:
        ppa.set_threads(None)
    assert all(np.array_equal(results[0], other) for other in results[1:])


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_long_paths_of_few_states_have_no_seams(rng, size):
    a, q = dense(rng, size, 0.9999)
    process = ppa.ARProcess(a, q, mean=np.arange(size))
    z = process.simulate(100_000, seed=1)
    white = np.linalg.solve(np.linalg.cholesky(q), kicks(process, z).reshape(-1, size).T)
    assert np.abs(white).max() < 6
    np.testing.assert_allclose(white @ white.T / white.shape[1], np.eye(size), atol=0.03)
    np.testing.assert_allclose(process.simulate(20, seed=1), z[:20], atol=1e-9)


def test_more_steps_or_paths_extend_the_same_draw(process):
    many = process.simulate(20_000, seed=4, paths=3)
    np.testing.assert_allclose(process.simulate(777, seed=4), many[0, :777], atol=1e-11)
    assert not np.allclose(process.simulate(5, seed=5), many[0, :5])
    assert not np.allclose(process.simulate(5), process.simulate(5))


def test_start_is_the_first_row(process, rng):
    starts = rng.normal(size=(4, 5))
    z = process.simulate(500, seed=0, paths=4, start=starts)
    np.testing.assert_array_equal(z[:, 0], starts)
    free = process.simulate(500, seed=0, paths=4)
    np.testing.assert_allclose(kicks(process, z), kicks(process, free), atol=1e-11)


def test_without_noise_a_path_is_a_plain_decay():
    z = ppa.ARProcess([[0.999]], [[0.0]]).simulate(50_000, start=[3.0])
    np.testing.assert_allclose(z[:, 0], 3 * 0.999 ** np.arange(50_000), rtol=1e-11)


def test_empty_requests_give_empty_arrays(process):
    assert process.simulate(0).shape == (0, 5)
    assert process.simulate(4, paths=0).shape == (0, 4, 5)


@pytest.mark.parametrize("size", [{"steps": 10**12}, {"steps": 2**62, "paths": 2**62}])
def test_impossible_sizes_are_refused(process, size):
    with pytest.raises(MemoryError, match="steps"):
        process.simulate(**size)


def test_sample_pairs_converge_to_the_process_s_own():
    process = ppa.oscillators()
    truth = process.pairs(10).correlations
    errors = [
        np.abs(ppa.fit_lagged(process.simulate(n, seed=0), lag=10).correlations - truth).max()
        for n in (4000, 400_000)
    ]
    assert errors[1] < min(errors[0] / 4, 0.01)


def test_fit_is_least_squares(process):
    z = process.simulate(300, seed=0, paths=2)
    now, later = z[:, :-1].reshape(-1, 5), z[:, 1:].reshape(-1, 5)
    design = np.column_stack([now, np.ones(len(now))])
    line = np.linalg.lstsq(design, later, rcond=None)[0]
    found = ppa.ARProcess.fit(z)
    np.testing.assert_allclose(found.transition, line[:5].T, atol=1e-11)
    np.testing.assert_allclose(found.noise, np.cov((later - design @ line).T), atol=1e-11)
    np.testing.assert_allclose(found.mean - found.transition @ found.mean, line[5], atol=1e-9)


def test_fit_finds_singular_noise_and_survives_redundant_columns():
    process = ppa.oscillators(3)
    z = process.simulate(50_000, seed=0)
    found = ppa.ARProcess.fit(z)
    np.testing.assert_allclose(found.transition[3:], process.transition[3:], atol=1e-10)
    assert np.abs(found.noise[3:, 3:]).max() < 1e-20
    padded = ppa.ARProcess.fit(np.column_stack([z, z[:, 0], np.full(len(z), 0.1)]))
    assert relative_error(padded.covariance[:6, :6], found.covariance) < 1e-9
    again = padded.simulate(100, seed=0)
    np.testing.assert_allclose(again[:, 6], again[:, 0], atol=1e-9)
    np.testing.assert_allclose(again[:, 7], 0.1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: ppa.ARProcess([[1.0]], [[1.0]]), ValueError, "transition has spectral radius 1"),
        (lambda p: ppa.ARProcess([[0.5]], [[-1.0]]), ValueError, "noise must be a covariance"),
        (lambda p: ppa.ARProcess([[0.5]], [[1.0]], mean=[1, 2]), ValueError, "mean must hold 1"),
        (
            lambda p: p.fit(1.1 ** np.arange(50)).mean,
            ValueError,
            "fit to z has spectral radius 1.1",
        ),
        (lambda p: p.from_continuous([[1e300]], [[1]], step=1), ValueError, "overflows"),
        (lambda p: p.from_continuous([[0.1]], [[1]], step=1), ValueError, "radius 1.105"),
        (lambda p: p.from_continuous([[-1]], [[1]], step=0), ValueError, "step is 0"),
        (lambda p: p.pairs(0), ValueError, "lag is 0"),
        (lambda p: p.lagged_covariance(1.5), TypeError, "lag is 1.5"),
        (lambda p: p.simulate(-1), ValueError, "steps is -1"),
        (lambda p: p.simulate(5, seed=-1), ValueError, "seed is -1"),
        (lambda p: p.simulate(5, start=[1, 2]), ValueError, "start has shape"),
        (lambda p: p.simulate(5, start=[0, 0, np.nan, 0, 0]), ValueError, r"nan at \[2\]"),
        (lambda p: ppa.oscillators(friction=0), ValueError, "spectral radius 1,"),
        (lambda p: ppa.oscillators(self_coupling=0), ValueError, "spectral radius 1,"),
        (lambda p: ppa.oscillators(coupling=np.nan), ValueError, "coupling is nan"),
        (lambda p: ppa.oscillators(100_000), ValueError, "too many"),
    ],
)
def test_bad_input_is_refused_by_name(process, call, error, message):
    with pytest.raises(error, match=message):
        call(process)


def test_a_fit_may_choose_its_shrinkage(rng):
    z = rng.normal(size=(30, 40))
    chosen = ppa.fit_lagged(z, lag=1, shrinkage="auto").shrinkage[0]
    joint = np.cov(z[:-1].T, z[1:].T)
    joint = (1 - chosen) * joint + chosen * np.diag(np.diag(joint))
    expected = np.linalg.solve(joint[:40, :40], joint[:40, 40:]).T
    assert chosen > 0
    assert ppa.ARProcess.fit(z, shrinkage="auto").transition == pytest.approx(expected, abs=1e-10)
