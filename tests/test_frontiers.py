"""The bits that given maps keep, and the paper's own values."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import ppa_rs as ppa

EXAMPLES = Path(__file__).parents[1] / "examples"


def covariance(rng, size):
    return np.cov(rng.normal(size=(size, 2 * size + 2)))


def by_determinants(matrix, x_map, y_map):
    k, p = x_map.shape
    both = np.zeros((k + len(y_map), len(matrix)))
    both[:k, :p], both[k:, p:] = x_map, y_map
    kept = both @ matrix @ both.T
    x, y, joint = (np.linalg.slogdet(part)[1] for part in (kept[:k, :k], kept[k:, k:], kept))
    return (x + y - joint) / (2 * np.log(2))


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 2**32))
def test_retained_information_is_the_ratio_of_determinants_and_never_beats_ppa(p, q, seed):
    rng = np.random.default_rng(seed)
    matrix = covariance(rng, p + q)
    x_map, y_map = (rng.normal(size=(rng.integers(1, width + 1), width)) for width in (p, q))
    bits = ppa.retained_information(matrix, x_map, y_map)
    assert bits == pytest.approx(by_determinants(matrix, x_map, y_map), abs=1e-8)
    best = ppa.from_covariance(matrix, split=p).frontier[min(len(x_map), len(y_map)) - 1]
    assert bits <= best + 1e-12


def test_only_the_span_of_a_map_matters(rng):
    matrix, (f, g) = covariance(rng, 10), rng.normal(size=(2, 2, 5))
    truth = by_determinants(matrix, f, g)
    same_span = {
        "repeated": np.vstack([f, f[0] + f[1], np.zeros(5), f, f]),
        "nearly parallel": np.array([f[0], f[0] + 1e-8 * f[1]]),
        "rescaled": f * [[1e-300], [1e300]],
    }
    for name, rows in same_span.items():
        assert ppa.retained_information(matrix, rows, g) == pytest.approx(truth, abs=1e-7), name
    units = 10.0 ** rng.integers(-150, 150, 10)
    found = ppa.retained_information(matrix * np.outer(units, units), f / units[:5], g / units[5:])
    assert found == pytest.approx(truth, abs=1e-12)


def test_a_map_that_keeps_nothing_keeps_no_bits(rng):
    x = rng.normal(size=(50, 2))
    matrix = np.cov(np.column_stack([x, x.sum(axis=1), x[:, 0] + rng.normal(size=50)]).T)
    for x_map in ([1, 1, -1], [0, 0, 0], np.zeros((0, 3))):
        assert ppa.retained_information(matrix, x_map, [1]) == 0


def test_tiny_correlations_keep_their_digits():
    bits = ppa.retained_information([[1, 1e-9], [1e-9, 1]], [1], [1])
    assert bits == pytest.approx(1e-18 / (2 * np.log(2)), rel=1e-12, abs=0)


@pytest.mark.parametrize("p", [1, 4, 45])
def test_frontiers_match_determinants(rng, p):
    matrix = covariance(rng, 2 * p)
    pairs, curves = ppa.from_covariance(matrix, split=p), ppa.frontiers(matrix)
    components = np.linalg.eigh(matrix[:p, :p])[1].T[::-1]
    now, cross, later = matrix[:p, :p], matrix[:p, p:], matrix[p:, p:]
    signed, vectors = scipy.linalg.eigh(cross + cross.T, now + later)
    tica = vectors.T[np.argsort(-np.abs(signed))]
    maps = {
        "ppa": (pairs.x_map, pairs.y_map),
        "pca": (components, components),
        "truncation": (np.eye(p), np.eye(p)),
        "shared": (pairs.x_map, pairs.x_map),
        "tica": (tica, tica),
    }
    assert list(curves) == list(maps)
    for name, (f, g) in maps.items():
        truth = [by_determinants(matrix, f[:k], g[:k]) for k in range(1, p + 1)]
        np.testing.assert_allclose(curves[name], truth, atol=1e-10, err_msg=name)


def test_redundant_columns_add_nothing_to_a_frontier(rng):
    matrix = covariance(rng, 6)
    widen = np.kron(np.eye(2), [[1, 0, 0], [0, 0, 0], [0, 1, 0], [0.3, 0.7, 0], [0, 0, 1]])
    plain, wide = ppa.frontiers(matrix), ppa.frontiers(widen @ matrix @ widen.T)
    np.testing.assert_allclose(wide["truncation"], plain["truncation"][[0, 0, 1, 1, 2]])
    for curve in wide.values():
        assert curve.shape == (5,)
        assert curve[-1] == pytest.approx(plain["ppa"][-1])


def test_exact_pairs_make_frontiers_infinite_and_never_nan():
    matrix = ppa.oscillators().lagged_covariance(1)
    curves = ppa.frontiers(matrix)
    assert np.isinf(curves["ppa"]).all()
    assert curves["truncation"][9] == pytest.approx(by_determinants(matrix, *[np.eye(10, 20)] * 2))
    assert all(curve[-1] == np.inf and not np.isnan(curve).any() for curve in curves.values())
    pairs = ppa.from_covariance(matrix, split=20)
    assert ppa.retained_information(matrix, pairs.x_map[0], pairs.y_map[0]) == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ppa.frontiers(np.eye(3)), r"shape \(3, 3\)"),
        (lambda: ppa.frontiers([[1, 2], [2, 1]]), "not positive semidefinite"),
        (lambda: ppa.retained_information(np.eye(3), [1], [1]), "x_map has 1 columns"),
        (lambda: ppa.retained_information(np.eye(2), [1], [np.nan]), "y_map has NaN"),
        (lambda: ppa.retained_information(1.9 * np.eye(3) - 0.9, [1, 0], [1]), "semidefinite"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_paper_is_reproduced(tmp_path, capsys):
    """The script holds every reference value, and prints one verdict for each."""
    status = runpy.run_path(str(EXAMPLES / "paper.py"))["main"](tmp_path)
    printed = capsys.readouterr().out
    assert (status, printed.count("  ok\n")) == (0, 39), printed
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"figure{i}.png" for i in (1, 2, 3)]


def test_the_slow_modes_example_finds_both_modes(tmp_path, capsys):
    runpy.run_path(str(EXAMPLES / "slow_modes.py"))["main"](tmp_path)
    assert "\n2 pairs keep 95% of the bits" in capsys.readouterr().out
