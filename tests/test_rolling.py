"""Rolling results against each window taken alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ppa_rs as ppa


def each_window(z, window, step=1):
    for start in range(0, len(z) - window + 1, step):
        rows = z[start : start + window]
        yield rows[~np.isnan(rows).any(axis=1)]


def covariances(z, window, step=1):
    return np.array([np.cov((w - np.median(w, axis=0)).T) for w in each_window(z, window, step)])


def bits(matrices, p):
    blocks = matrices[:, :p, :p], matrices[:, p:, p:], matrices
    x, y, joint = (np.linalg.slogdet(block)[1] for block in blocks)
    return (x + y - joint) / np.log(4)


def assert_rolls(z, p, window, step=1, **options):
    wanted, sides = covariances(z, window, step), np.hsplit(z, [p])
    found = ppa.rolling_covariance(*sides, window=window, step=step, **options)
    std = np.sqrt(np.diagonal(wanted, axis1=1, axis2=2))
    assert found.shape == wanted.shape
    assert np.all(np.abs(found - wanted) <= 1e-12 * std[:, :, None] * std[:, None, :])
    return wanted


@given(
    p=st.integers(1, 5),
    q=st.integers(1, 4),
    window=st.sampled_from([25, 26, 64, 257, 700]),
    step=st.sampled_from([1, 1, 2, 7, 33, 300, 10**18]),
    extra=st.integers(0, 600),
    gaps=st.booleans(),
)
def test_each_window_is_as_if_taken_alone(p, q, window, step, extra, gaps):
    rng = np.random.default_rng(extra)
    z = rng.normal(size=(window + extra, p + q)) + 1e9
    z[gaps & (rng.random(len(z)) < 0.1), -1] = np.nan
    options = {"missing": "drop" if gaps else None}
    wanted = assert_rolls(z, p, window, step, **options)
    found = ppa.rolling_information(*np.hsplit(z, [p]), window=window, step=step, **options)
    assert_allclose(found, bits(wanted, p), atol=1e-10)


@pytest.mark.parametrize(
    "n, p, q, window, step",
    [
        (40, 1, 1, 2, 1),
        (50, 2, 1, 5, 1),
        (400, 20, 17, 150, 1),
        (340, 60, 50, 300, 1),
        (420, 90, 80, 400, 1),
    ],
)
def test_tiny_windows_and_wide_rows(rng, n, p, q, window, step):
    z = rng.normal(size=(n, p + q))
    wanted = assert_rolls(z, p, window, step)
    if window > p + q:
        found = ppa.rolling_information(*np.hsplit(z, [p]), window=window, step=step)
        assert_allclose(found, bits(wanted, p), rtol=1e-9)


@pytest.mark.parametrize("window, step", [(100, 1), (30_000, 1), (30_000, 40)])
def test_long_series_across_tasks(rng, window, step):
    x, y = rng.normal(size=(2, 120_000, 2)).cumsum(axis=1)
    found = ppa.rolling_information(x, y, window=window, step=step)
    for i in [0, len(found) - 1, *rng.integers(len(found), size=40)]:
        rows = np.hstack([x, y])[i * step :][:window]
        assert found[i] == pytest.approx(bits(np.cov(rows.T)[None], 2)[0], rel=1e-9)


@pytest.mark.parametrize("step", [1, 40])
def test_spikes_and_jumps_leave_no_trace(rng, step):
    z = rng.normal(size=(1500, 4))
    z[0], z[433, 1] = 1e12, -1e12
    z[900:] += 1e9
    assert_rolls(z, 2, 200, step)


def test_windows_at_the_edge_of_a_gap(rng):
    z = rng.normal(size=(900, 4)) + 1e9
    z[300:490] = np.nan
    assert_rolls(z, 2, 200, missing="drop", min_rows=2)


def test_unbiased_bits_of_noise_average_zero(rng):
    x, y = rng.normal(size=(2, 200_000, 4))
    assert ppa.rolling_information(x, y, window=50).mean() > 0.2
    assert abs(ppa.rolling_information(x, y, window=50, unbiased=True).mean()) < 0.005


def test_units_from_tiny_to_huge(rng):
    x, y = rng.normal(size=(2, 2000, 2))
    wanted = ppa.rolling_information(x, y, window=1500)
    for units in ([1e-150, 1e150], 9.9e152 / np.abs(x).max(axis=0)):
        assert_allclose(ppa.rolling_information(x * units, y, window=1500), wanted, atol=1e-12)
    for units, advice in ((1e-170, "column 1 .*too small"), (1e160, "column 1; .*rescale")):
        with pytest.raises(ValueError, match=advice):
            ppa.rolling_information(x * [1, units], y, window=1500)


def test_refusals_give_advice(rng):
    x, y = rng.normal(size=(2, 50, 2))
    for advice, options in {
        "only 50 rows": {"window": 51},
        "window above 4": {"window": 4},
        "step is 0": {"window": 9, "step": 0},
        "not both": {"window": 9, "unbiased": True, "shrinkage": 0.1},
        "shrinkage is 1": {"window": 9, "shrinkage": 1},
    }.items():
        with pytest.raises(ValueError, match=advice):
            ppa.rolling_information(x, y, **options)
    assert np.isfinite(ppa.rolling_information(x, y, window=3, shrinkage=0.5)).all()
    y[49, 1] = np.nan
    with pytest.raises(ValueError, match=r"y has a missing .* row 49, column 1"):
        ppa.rolling_covariance(x, y, window=9, step=7)
    huge = np.broadcast_to(np.ones(100), (10**12, 100))
    with pytest.raises(MemoryError):
        ppa.rolling_covariance(huge, huge, window=9)
