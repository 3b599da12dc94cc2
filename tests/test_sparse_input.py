"""SciPy's sparse matrices give what their dense copies give."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import oracle
import ppa_rs as ppa


def gappy(rng, n, p, q):
    """Columns from empty to full, of which the full ones lie far from zero."""
    z = rng.normal(size=(n, p + q)) + rng.normal(size=(n, 1))
    shares = rng.choice([0, 0.03, 0.1, 0.14, 0.5, 1], p + q, p=[0.05, 0.3, 0.25, 0.2, 0.1, 0.1])
    z = np.where(shares == 1, z + 1e6, z) * (rng.random(z.shape) < shares)
    return np.hsplit(z * 10 ** rng.uniform(-3, 3, p + q), [p])


def assert_same(found, wanted):
    assert (found.rank, found.rows_dropped) == (wanted.rank, wanted.rows_dropped)
    assert_allclose(found.correlations, wanted.correlations, rtol=0, atol=1e-10)
    assert_allclose(found.x_loadings[0], wanted.x_loadings[0], rtol=0, atol=1e-7)
    assert_allclose(found.x_spread, wanted.x_spread, rtol=1e-11)
    assert_allclose(found.y_mean, wanted.y_mean, rtol=1e-11)


def test_the_accuracy_promise(rng):
    x, y = (side[:, side.any(axis=0)] for side in gappy(rng, 400, 9, 6))
    pairs = ppa.fit(sp.csr_array(x), sp.csr_array(y))
    assert_allclose(pairs.correlations, oracle.exact(x, y).correlations, rtol=0, atol=1e-12)


def test_a_faint_direction_is_found(rng):
    x, faint = rng.normal(size=(2, 600, 3)) * (rng.random((600, 3)) < 0.1)
    x, y = np.column_stack([x, x[:, 0] + 1e-7 * faint[:, 0]]), faint[:, :1] + 0.1 * x[:, 1:2] ** 2
    found = ppa.fit(sp.csr_array(x), y).correlations
    assert_allclose(found, oracle.exact(x, y).correlations, rtol=0, atol=1e-8)


@given(st.data(), st.integers(0, 2**32))
def test_every_option_tall_and_wide(data, seed):
    rng, draw = np.random.default_rng(seed), lambda *values: data.draw(st.sampled_from(values))
    n, p, q = draw((900, 30, 12), (5000, 20, 8), (60, 700, 9), (50, 300, 400))
    x, y = gappy(rng, n, p, q)
    options = draw({"shrinkage": 0.3}, {"pca": 3}) if p > n else draw({}, {"shrinkage": 0.3})
    options |= draw({}, {"weights": rng.integers(0, 4, n)}, {"confounds": rng.normal(size=(n, 2))})
    if draw(False, True):
        x[3, 1] = y[n // 2, 0] = np.nan
        options["missing"] = "drop"
    wanted = ppa.fit(x, y, **options)
    found = ppa.fit(sp.csr_array(x), draw(np.array, sp.csr_array)(y), **options)
    assert_same(found, wanted)
    given_too = {key: options[key] for key in ("confounds", "missing") if key in options}
    scores = wanted.encode_x(x, **given_too)
    assert_allclose(wanted.encode_x(sp.csr_array(x), **given_too), scores, rtol=0, atol=1e-9)
    assert_allclose(found.encode_x(x, **given_too)[:, 0], scores[:, 0], rtol=0, atol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "i8", "u1", bool])
@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_array, sp.coo_array, sp.lil_matrix])
def test_any_format_and_type(kind, dtype, rng):
    x = rng.poisson(0.1, (500, 12)).astype(dtype)
    y = x[:, :3] + rng.normal(size=(500, 3))
    assert_same(ppa.fit(kind(x), y), ppa.fit(x, y))


def test_repeated_and_unsorted_entries_add_up_and_stay_as_given(rng):
    columns, values = rng.integers(0, 40, 1200), rng.normal(size=1200)
    x = sp.csr_array((values, columns, np.arange(0, 1201, 4)), shape=(300, 40))
    y, before = rng.normal(size=300), x.indices.copy()
    assert_same(ppa.fit(x, y), ppa.fit(x.toarray(), y))
    assert np.array_equal(x.indices, before)


def test_one_hot_columns_lose_one_direction(rng):
    x = np.eye(20)[rng.integers(0, 20, 2000)]
    y = x @ rng.normal(size=(20, 2)) + rng.normal(size=(2000, 2))
    pairs = ppa.fit(sp.csr_array(x), y)
    assert pairs.rank == (19, 2)
    assert_allclose(pairs.correlations, oracle.exact(x[:, 1:], y).correlations, atol=1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("shape", [(800, 20, 5), (40, 200, 5)])
def test_extreme_units(unit, shape, rng):
    x, y = gappy(rng, *shape)
    found = ppa.fit(sp.csr_array(x * unit), y, shrinkage=0.2).correlations
    assert_allclose(found, ppa.fit(x, y, shrinkage=0.2).correlations, atol=1e-9)


def test_lags_and_streams(rng):
    z, _ = gappy(rng, 3000, 15, 1)
    assert_same(ppa.fit_lagged(sp.csr_array(z), lag=3), ppa.fit_lagged(z, lag=3))
    stream, rows = ppa.Covariance(10, 5), sp.csr_array(z)
    for part in (slice(0, 1), slice(1, 70), slice(70, None)):
        stream.update(rows[part, :10], rows[part, 10:])
    std = np.maximum(z.std(axis=0), 1e-9)
    assert_allclose((stream.matrix - np.cov(z.T)) / np.outer(std, std), 0, atol=1e-11)


@pytest.mark.parametrize("shape", [(800, 20, 5), (40, 200, 5)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_is_refused_by_its_place(shape, bad, rng):
    x, y = gappy(rng, *shape)
    x[17, 11] = bad
    with pytest.raises(ValueError, match="row 17, column 11"):
        ppa.fit(sp.csr_array(x), y, shrinkage=0.2)


def test_damaged_indices_are_refused(rng):
    x = sp.csr_array(np.eye(30)[:, :5])
    x.indices[2] = 99
    with pytest.raises(ValueError, match="out of range"):
        ppa.fit(x, rng.normal(size=30))
