"""Normal scores against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppa_rs as ppa


def test_matches_scipy_with_ties_and_leaves_the_input_alone(rng):
    x = np.asfortranarray(rng.standard_cauchy((501, 3)))
    x[:, 1], x[:, 2] = x[:, 1].round(), 4.0  # Rounding makes ties, among them -0.0 with 0.0.
    before = x.copy()
    expected = stats.norm.ppf(stats.rankdata(x, axis=0) / 502)
    assert_allclose(ppa.gaussianize(x), expected, atol=1e-12)
    assert_allclose(ppa.gaussianize(x[:, 0]), expected[:, 0], atol=1e-12)
    assert_array_equal(x, before)


def test_undoes_any_increasing_change(rng):
    x, noise = rng.normal(size=(2, 20_000))
    u, v = ppa.gaussianize(np.exp(3 * x)), ppa.gaussianize((x + noise) ** 3)
    assert ppa.mutual_information(u, v) == pytest.approx(0.5, abs=0.02)


def test_gaps_are_refused_or_kept_in_place():
    with pytest.raises(ValueError, match="row 1"):
        ppa.gaussianize([3, np.nan, 1])
    with pytest.raises(ValueError, match="inf"):
        ppa.gaussianize([3, np.inf, 1], missing="drop")
    with pytest.raises(ValueError, match="no rows"):
        ppa.gaussianize([])
    expected = stats.norm.ppf([2 / 3, np.nan, 1 / 3])
    assert_allclose(ppa.gaussianize([3, np.nan, 1], missing="drop"), expected)
