"""The F, chi-squared and t tails against SciPy, and mpmath where SciPy itself loses digits."""

import itertools

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ppa_rs as ppa
from ppa_rs._base import core

FREEDOMS = [0.5, 1, 2, 3.7, 29, 31, 1000, 4e6, 1.7e7, 1e10]
TAILS = np.array([1 - 1e-9, 0.99, 0.7, 0.5, 0.49, 0.2, 0.05, 1e-3, 1e-12, 1e-60])


def test_f_tails():
    for above, below in itertools.product(FREEDOMS, FREEDOMS):
        spread = np.sqrt(2 / above + 2 / below)
        values = np.exp(spread * np.array([-8, -2, -0.3, -1e-3, 0, 1e-3, 0.3, 1, 2, 5, 20]))
        found = [core.f_tail(f, above, below) for f in values]
        tolerance = 1e-12 + 1e-15 * max(above, below)  # SciPy rounds the argument first.
        assert_allclose(found, stats.f.sf(values, above, below), rtol=tolerance, atol=1e-300)


@pytest.mark.parametrize("freedom", FREEDOMS)
def test_chi_squared_tails(freedom):
    values = stats.chi2.isf(TAILS[1:], freedom)
    found = [core.chi_squared_tail(value, freedom) for value in values]
    assert_allclose(found, stats.chi2.sf(values, freedom), rtol=1e-12 + 1e-14 * freedom**0.5)


@pytest.mark.parametrize("freedom", [*FREEDOMS, np.inf])
def test_t_tails_and_their_inverse(freedom):
    values = [core.t_quantile(tail, freedom) for tail in TAILS]
    assert_allclose(stats.t.sf(values, freedom), TAILS, rtol=1e-11)
    assert_allclose([core.t_tail(t, freedom) for t in values], TAILS, rtol=1e-11)


def test_a_far_tail_keeps_its_digits():
    with mpmath.workdps(50):
        expected = mpmath.betainc(500, 1.5, 0, mpmath.mpf(1000) / 3400, regularized=True)
    assert core.f_tail(800, 3, 1000) == pytest.approx(float(expected), rel=1e-12, abs=0)


def test_ends_and_bad_arguments():
    assert [core.f_tail(f, 3, 9) for f in (-1, 0, np.inf)] == [1, 1, 0]
    assert [core.t_quantile(tail, 4) for tail in (0, 0.5, 1)] == [np.inf, 0, -np.inf]
    bad = core.f_tail(np.nan, 1, 1), core.f_tail(1, 0, 1), core.t_quantile(0.1, np.nan)
    assert np.isnan(bad).all()


def test_the_normal_quantiles_and_digammas_taken_from_statrs():
    n = 300_000
    assert_allclose(
        ppa.gaussianize(np.arange(n)), special.ndtri(np.arange(1, n + 1) / (n + 1)), atol=1e-11
    )
    for n in (4, 5, 30, 10**4, 10**7):
        pairs = ppa.from_covariance(np.eye(2), split=1, n_samples=n)
        bias = (special.digamma((n - 1) / 2) - special.digamma((n - 2) / 2)) / (2 * np.log(2))
        assert pairs.unbiased_information == pytest.approx(-bias, abs=1e-13)
