"""The Lyapunov solver against mpmath, on the equations that break other solvers."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import ppa_rs as ppa


def precise(matrix):
    return np.vectorize(mpmath.mpf, otypes=[object])(np.asarray(matrix, dtype=float))


def exact(a, q):
    """The series summed with 150 digits."""
    with mpmath.workdps(150):
        power, total = precise(a), precise(q)
        while np.abs(power).max() > 1e-60:
            assert np.abs(power).max() < 1e60, "the test's own matrix is unstable"
            total = total + power @ total @ power.T
            power = power @ power
        return total.astype(float)


def relative_error(found, truth):
    """The worst entry's error, against the standard deviations of its own two states."""
    std = np.sqrt(np.diag(truth))
    return np.max(np.abs(found - truth) / np.outer(std, std))


def dense(rng, size, radius):
    a, root = rng.normal(size=(2, size, size))
    return a * radius / np.abs(np.linalg.eigvals(a)).max(), root @ root.T


def rotated(rng, matrix):
    basis = np.linalg.qr(rng.normal(size=matrix.shape))[0]
    return basis @ matrix @ basis.T


def jordan(size, eigenvalue, coupling=1.0):
    return eigenvalue * np.eye(size) + coupling * np.eye(size, k=1)


@pytest.mark.parametrize("size", [1, 2, 7, 23, 80, 81, 97, 131])
@pytest.mark.parametrize("radius", [0.3, 0.97, 0.999])
def test_agrees_with_scipy_at_every_kind_of_size(rng, size, radius):
    a, q = dense(rng, size, radius)
    found = ppa.lyapunov(a, q)
    assert relative_error(found, scipy.linalg.solve_discrete_lyapunov(a, q)) < 1e-10
    assert relative_error(a @ found @ a.T + q, found) < 3e-13
    assert np.array_equal(found, found.T)


@pytest.mark.parametrize("radius", [0.5, 0.9, 0.95, 0.97, 0.99])
def test_the_single_precision_tail_costs_little_accuracy(rng, radius):
    a, q = dense(rng, 100, radius)
    power, total = a, q
    for _ in range(13):
        total, power = total + power @ total @ power.T, power @ power
    assert relative_error(ppa.lyapunov(a, q), total) < 4e-15 / (1 - radius)


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-10])
def test_slow_processes_with_eigenvalues_near_minus_one(rng, gap):
    a = rotated(rng, np.diag([gap - 1, 2 * gap - 1, 0.3, 1 - gap]))
    error = relative_error(ppa.lyapunov(a, np.eye(4)), exact(a, np.eye(4)))
    assert error < min(1e-15 / gap, 1e-9)


@pytest.mark.parametrize(
    ("size", "eigenvalue", "coupling"),
    [
        (2, 0.9, 30),
        (2, 0.9999, 30),
        (3, -0.99, 30),
        (3, 0.9999, 1),
        (4, 0.9, 30),
        (6, 0.9, 1),
        (6, -0.99, 1),
        (10, 0.5, 1),
        (10, 0.9, 1),
        (12, 0.9, 1),
    ],
)
def test_rotated_jordan_blocks(rng, size, eigenvalue, coupling):
    a, q = rotated(rng, jordan(size, eigenvalue, coupling)), np.eye(size)
    assert relative_error(ppa.lyapunov(a, q), exact(a, q)) < 1e-12


@pytest.mark.parametrize(("order", "root"), [(2, 0.99), (4, 0.99), (8, 0.9), (12, 0.5)])
def test_autoregressions_with_a_repeated_root(order, root):
    a = scipy.linalg.companion(np.poly([root] * order))
    q = np.diag(np.arange(order) == 0).astype(float)
    assert relative_error(ppa.lyapunov(a, q), exact(a, q)) < 1e-12


@pytest.mark.parametrize("transpose", [False, True])
def test_triangular_chains_are_right_in_every_entry(transpose):
    a = jordan(10, 0.99).T if transpose else jordan(10, 0.99)
    np.testing.assert_allclose(ppa.lyapunov(a, np.eye(10)), exact(a, np.eye(10)), rtol=1e-12)


def test_a_large_equation_with_a_hard_part(rng):
    hard, (easy, _) = rotated(rng, jordan(10, 0.9)), dense(rng, 90, 0.9)
    found = ppa.lyapunov(scipy.linalg.block_diag(hard, easy), np.eye(100))
    parts = exact(hard, np.eye(10)), scipy.linalg.solve_discrete_lyapunov(easy, np.eye(90))
    assert relative_error(found, scipy.linalg.block_diag(*parts)) < 1e-11


@pytest.mark.parametrize("kind", ["dense", "large", "jordan"])
@pytest.mark.parametrize("reach", [30, 400])
def test_units_do_not_matter(rng, kind, reach):
    if kind == "jordan":
        a, q = rotated(rng, jordan(10, 0.9)), np.eye(10)
    else:
        a, q = dense(rng, 100 if kind == "large" else 6, 0.97)
    units = 2.0 ** rng.integers(-reach, reach, len(a))
    found = ppa.lyapunov(a * units[:, None] / units, q * np.outer(units, units))
    assert relative_error(found / np.outer(units, units), ppa.lyapunov(a, q)) < 1e-12


@pytest.mark.parametrize("scale", [1e-290, 1e-20, 1e290])
def test_there_is_no_absolute_stopping_rule(rng, scale):
    a, _ = dense(rng, 4, 0.99)
    assert relative_error(ppa.lyapunov(a, scale * np.eye(4)) / scale, exact(a, np.eye(4))) < 1e-13


def test_a_faint_slow_state_beside_a_loud_fast_one():
    a, q = [[0.1, 0.0], [1e-30, 0.9999]], np.diag([1.0, 0.0])
    np.testing.assert_allclose(ppa.lyapunov(a, q), exact(a, q), rtol=1e-11)


def test_states_that_the_noise_never_reaches_have_no_variance():
    assert np.array_equal(ppa.lyapunov(jordan(3, 0.5), np.zeros((3, 3))), np.zeros((3, 3)))
    found = ppa.lyapunov(jordan(3, 0.5), np.diag([3.0, 0, 0]))
    np.testing.assert_allclose(found, np.diag([4.0, 0, 0]), rtol=1e-15)


def test_a_state_whose_inputs_cancel_is_never_negative():
    a = np.array([[0.7, 0, 0], [0, 0.7, 0], [0.3, -0.1, 0.9]])
    q = np.outer([0.1, 0.3, 0], [0.1, 0.3, 0])
    found = ppa.lyapunov(a, q)
    assert 0 <= found[2, 2] < 1e-16
    np.testing.assert_allclose(found, exact(a, q), rtol=1e-14, atol=1e-16)


@given(st.integers(1, 30), st.floats(0, 0.9999), st.integers(0, 30), st.integers(0, 2**32))
def test_the_answer_is_a_covariance_that_solves_the_equation(size, radius, rank, seed):
    rng = np.random.default_rng(seed)
    a, root = dense(rng, size, radius)[0], rng.normal(size=(size, rank))
    found = ppa.lyapunov(a, root @ root.T)
    assert np.array_equal(found, found.T)
    assert np.linalg.eigvalsh(found)[0] >= -1e-13 * np.trace(found)
    assert np.abs(a @ found @ a.T + root @ root.T - found).max() <= 1e-13 * found.max()


@pytest.mark.parametrize(
    ("a", "radius"),
    [
        ([[1.0]], "1,"),
        ([[-1.5]], "1.5,"),
        ([[1e200]], "1.000000e200"),
        ([[1 - 1e-16]], "1,"),
        (np.diag([0.5, 1.001]), "1.001,"),
        ([[np.cos(1), np.sin(1)], [-np.sin(1), np.cos(1)]], "1,"),
        ([[0, 2e100], [2e-100, 0]], "2,"),
        (jordan(3, 1.0), "1,"),
        (np.roll(np.eye(7), 1, axis=0), "1,"),
        (np.full((3, 3), 1 / 3), "1,"),
        (np.full((70, 70), 1 / 70), "1,"),
        (np.full((70, 70), 1 / 35), "2,"),
    ],
)
@pytest.mark.parametrize("noise", ["everywhere", "first state", "nowhere"])
def test_unstable_and_marginal_matrices_are_refused_with_their_radius(a, radius, noise):
    reached = {"everywhere": len(a), "first state": 1, "nowhere": 0}[noise]
    q = np.diag(np.arange(len(a)) < reached)
    if (radius, noise) == ("1,", "nowhere"):
        assert not ppa.lyapunov(a, q).any()
        return
    with pytest.raises(ValueError, match=f"a has spectral radius {radius}"):
        ppa.lyapunov(a, q)


@pytest.mark.parametrize(
    ("a", "q", "error", "message"),
    [
        (np.zeros((2, 3)), np.eye(2), ValueError, r"a has shape \(2, 3\)"),
        (np.zeros((0, 0)), np.zeros((0, 0)), ValueError, r"a has shape \(0, 0\)"),
        (np.zeros((2, 2)), np.eye(3), ValueError, r"q has shape \(3, 3\)"),
        (0.5, 1.0, ValueError, "give a matrix"),
        ([[0, np.nan], [0, 0]], np.eye(2), ValueError, "a has NaN at row 0, column 1"),
        (np.zeros((2, 2)), [[1, 0], [np.inf, 1]], ValueError, "q has inf at row 1, column 0"),
        (np.zeros((2, 2)), [[1, 0.5], [0, 1]], ValueError, "q must .* not symmetric"),
        ([[0.5j]], [[1]], TypeError, "a holds complex"),
        ([[0.99]], [[1e308]], ValueError, "overflow"),
        (np.broadcast_to(0.0, (200_000, 200_000)), np.eye(2), ValueError, "too many"),
    ],
)
def test_bad_input_is_refused_by_name(a, q, error, message):
    with pytest.raises(error, match=message):
        ppa.lyapunov(a, q)


def test_any_layout_gives_the_same_answer(rng):
    a, q = dense(rng, 9, 0.9)
    plain = ppa.lyapunov(a, q)
    for layout in (np.asfortranarray, lambda m: m[::-1].copy()[::-1], lambda m: m.astype(">f8")):
        np.testing.assert_array_equal(ppa.lyapunov(layout(a), layout(q)), plain)
