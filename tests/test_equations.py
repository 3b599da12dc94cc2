"""Continuous, indefinite and marginal Lyapunov equations, against SciPy and mpmath."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import ppa_rs as ppa
from test_lyapunov import dense, jordan, precise, relative_error, rotated

either_time = pytest.mark.parametrize("continuous", [False, True])


def by_elimination(a, q, continuous):
    """The equation as one linear system in the entries, with 150 digits."""
    with mpmath.workdps(150):
        a, same = precise(a), precise(np.eye(len(a)))
        terms = (
            (np.kron(a, same), np.kron(same, a))
            if continuous
            else (np.kron(a, a), -np.kron(same, same))
        )
        found = mpmath.lu_solve(mpmath.matrix(sum(terms).tolist()), (-precise(q)).ravel().tolist())
        return np.array(found.tolist(), dtype=float).reshape(len(a), -1)


def by_scipy(a, q, continuous):
    if continuous:
        return scipy.linalg.solve_continuous_lyapunov(a, -q)
    return scipy.linalg.solve_discrete_lyapunov(a, q)


def stable(rng, size, continuous, gap=0.05):
    a, q = dense(rng, size, 1 - gap)
    return a - continuous * np.eye(size), q


@pytest.mark.parametrize("size", [1, 2, 7, 40, 97])
@pytest.mark.parametrize("speed", [1e-100, 1, 1e100])
def test_continuous_equations_agree_with_scipy(rng, size, speed):
    a, q = stable(rng, size, True)
    found = ppa.lyapunov(speed * a, q, continuous=True)
    assert relative_error(speed * found, by_scipy(a, q, True)) < 1e-12
    assert_array_equal(found, found.T)


HARD = {
    "stiff": lambda rng: np.diag([-1e-8, -1, -1e8]) + np.eye(3, k=-1),
    "stiff and mixed": lambda rng: rotated(rng, np.diag([-1e-3, -1, -1e3])),
    "lightly damped": lambda rng: np.array([[0, 1], [-1, -1e-9]]),
    "defective": lambda rng: rotated(rng, jordan(5, -0.01)),
    "strongly coupled": lambda rng: rotated(rng, jordan(4, -0.1, 30)),
    "a faint state": lambda rng: np.array([[-1, 0], [1e-30, -1e-4]]),
    "a loud state": lambda rng: np.array([[-1, 0], [1e30, -1e-4]]),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_continuous_equations(rng, name):
    a = HARD[name](rng)
    q = np.diag(np.arange(len(a)) == 0) * 1.0
    assert relative_error(ppa.lyapunov(a, q, continuous=True), by_elimination(a, q, True)) < 1e-9


@either_time
@pytest.mark.parametrize("kind", ["covariance", "indefinite", "negative", "hollow", "low rank"])
@pytest.mark.parametrize("reach", [1, 200])
def test_any_symmetric_q_in_any_units(rng, continuous, kind, reach):
    (a, q), (b, c) = stable(rng, 6, continuous), rng.normal(size=(2, 6, 6))
    q = {
        "covariance": q,
        "indefinite": b + b.T,
        "negative": -q,
        "hollow": np.triu(b, 1) + np.triu(b, 1).T,
        "low rank": np.outer(b[0], b[0]) - np.outer(c[0], c[0]),
    }[kind]
    units, truth = 2.0 ** rng.integers(-reach, reach, 6), by_scipy(a, q, continuous)
    square = np.outer(units, units)
    found = ppa.lyapunov(a * units[:, None] / units, q * square, continuous=continuous)
    assert_allclose(found / square, truth, atol=1e-12 * np.abs(truth).max())
    assert_array_equal(found, found.T)


@either_time
def test_small_entries_survive_beside_large_ones_of_the_other_sign(continuous):
    a, q = np.diag([0.5, 0.25]) - continuous * np.eye(2), np.array([[1e-20, 1], [1, -1]])
    found = ppa.lyapunov(a, q, continuous=continuous)
    assert_allclose(found, by_elimination(a, q, continuous), rtol=1e-12)


@either_time
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("marginal", [[[1.0]], jordan(3, 1.0), [[0.6, 0.8], [-0.8, 0.6]]])
def test_constants_trends_and_seasons_that_no_noise_reaches(rng, continuous, sign, marginal):
    marginal = np.array(marginal)
    marginal -= continuous * np.diag(marginal.diagonal())
    a, q = stable(rng, 4, continuous)
    whole = scipy.linalg.block_diag(a, marginal)
    whole[:4, 4:] = rng.normal(size=(4, len(marginal)))
    order = np.ix_(*[rng.permutation(len(whole))] * 2)
    padded = [np.pad(sign * m, (0, len(marginal)))[order] for m in (q, by_scipy(a, q, continuous))]
    assert_allclose(
        ppa.lyapunov(whole[order], padded[0], continuous=continuous), padded[1], rtol=1e-10
    )


@either_time
@pytest.mark.parametrize("size", [2, 5, 70])
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, -1)])
def test_a_conserved_total(rng, continuous, size, signs):
    """Matter moves between compartments, and so does the noise."""
    flows = rng.random((size, size))
    a = flows / flows.sum(axis=0) - continuous * np.eye(size)
    basis, kicks = scipy.linalg.null_space(np.ones((1, size))), rng.normal(size=(size - 1, 2))
    inner = (kicks * signs) @ kicks.T
    truth = basis @ by_scipy(basis.T @ a @ basis, inner, continuous) @ basis.T
    units = 2.0 ** rng.integers(-50, 50, size)
    a, square = a * units[:, None] / units, np.outer(units, units)
    found = ppa.lyapunov(a, basis @ inner @ basis.T * square, continuous=continuous)
    assert_allclose(found / square, truth, atol=1e-12 * np.abs(truth).max())
    if size < 10:
        leaky = basis @ inner @ basis.T + 1e-9
        with pytest.raises(ValueError, match="no stationary state"):
            ppa.lyapunov(a, leaky * square, continuous=continuous)


def test_a_process_may_hold_a_constant():
    process = ppa.ARProcess([[0.5, 1], [0, 1]], [[3, 0], [0, 0]])
    assert_allclose(process.covariance, [[4, 0], [0, 0]])
    path = process.simulate(50_000, seed=0, start=[0, 7])
    assert_allclose([path[:, 0].mean(), path[:, 1].min(), path[:, 1].max()], [14, 7, 7], rtol=0.01)


@pytest.mark.parametrize(
    ("a", "q", "message"),
    [
        ([[0.0]], [[1]], "real part 0, so"),
        ([[0.5]], [[0]], "real part 0.5, so"),
        ([[1.0]], [[1]], "real part 1, so"),
        ([[0, 1], [-1, 0]], np.eye(2), "no stationary state"),
        ([[-1, 0], [1e-40, 0]], np.diag([1, 0]), "no stationary state"),
        ([[-0.3, 0.1], [0.3, -0.1]], np.eye(2), "no stationary state"),
        (np.eye(70) / 4, np.eye(70), "real part 0.25, so"),
        ([[-1e-300]], [[1e300]], "overflow"),
        (-np.eye(2), [[-1, 1], [0, 1]], "q must be symmetric"),
    ],
)
def test_bad_continuous_equations_are_refused(a, q, message):
    with pytest.raises(ValueError, match=message):
        ppa.lyapunov(a, q, continuous=True)
