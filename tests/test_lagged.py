"""Lagged fits: against reference answers, deeptime, and the rows paired by hand."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import ppa_rs as ppa


def series(rng, n, d):
    modes = [
        scipy.signal.lfilter([1], [1, -keep], rng.normal(size=n))
        for keep in np.linspace(0.95, -0.6, d)
    ]
    return np.transpose(modes) @ np.linalg.qr(rng.normal(size=(d, d)))[0] + rng.normal(size=d)


def paired(trajectories, lag):
    now = np.concatenate([z[:-lag] for z in trajectories])
    later = np.concatenate([z[lag:] for z in trajectories])
    complete = ~np.isnan(now + later).any(axis=1)
    return now[complete], later[complete]


def by_qr(x, y):
    x, y = (np.linalg.qr(side - side.mean(axis=0))[0] for side in (x, y))
    return np.linalg.svd(x.T @ y, compute_uv=False)


def by_symmetric_eigenproblem(x, y):
    mean = (x.mean(axis=0) + y.mean(axis=0)) / 2
    x, y = x - mean, y - mean
    values = scipy.linalg.eigvalsh(x.T @ y + y.T @ x, x.T @ x + y.T @ y)
    return values[np.argsort(-np.abs(values))]


@pytest.mark.parametrize(
    "name",
    [
        "us_macro_levels_lag1",
        "us_macro_rates_lag4",
        "eeg_lag1",
        "eeg_lag16",
        "colvar_lag1",
        "colvar_lag10",
        "colvar_redundant_lag1",
    ],
)
def test_recorded_series(data_dir, expected, name):
    case = expected[name]
    path, options = data_dir / case["file"], {"dtype": str}
    if path.name == "COLVAR":
        fields = path.read_text().partition("\n")[0].split()[2:]
        options |= {"sep": r"\s+", "comment": "#", "names": fields}
    # Parsed by Python, because pandas' own parser may be off in the last bit.
    frame = pd.read_csv(path, **options)[case["columns"]].map(float)
    pairs = ppa.fit_lagged(frame, lag=case["lag"])
    np.testing.assert_allclose(
        pairs.correlations, case["correlations"], rtol=0, atol=case["tolerance"]
    )
    assert pairs.mutual_information == pytest.approx(case["bits"], abs=case["bits_tolerance"])
    assert pairs.n_samples == case["rows"]
    assert pairs.rank == (case.get("rank", len(case["columns"])),) * 2
    assert pairs.x_names == tuple(case["columns"])


@pytest.mark.parametrize("lengths", [[5000], [900, 40, 2500]])
def test_agrees_with_deeptime(rng, lengths):
    from deeptime.decomposition import TICA, VAMP

    z = np.split(series(rng, sum(lengths), 6), np.cumsum(lengths)[:-1])
    vamp, ours = VAMP(lagtime=3).fit_fetch(z), ppa.fit_lagged(z, lag=3)
    np.testing.assert_allclose(ours.correlations, vamp.singular_values, atol=1e-11)
    np.testing.assert_allclose(
        np.abs(ours.x_map), np.abs(vamp.instantaneous_coefficients.T), rtol=1e-3
    )
    np.testing.assert_allclose(
        np.abs(ours.y_map), np.abs(vamp.timelagged_coefficients.T), rtol=1e-3
    )
    tica, ours = TICA(lagtime=3).fit_fetch(z), ppa.fit_lagged(z, lag=3, reversible=True)
    np.testing.assert_allclose(ours.correlations, tica.singular_values, atol=1e-11)
    np.testing.assert_allclose(ours.timescales, tica.timescales(lagtime=3), rtol=1e-9)
    np.testing.assert_array_equal(ours.x_map, ours.y_map)


@given(
    st.lists(st.integers(0, 60) | st.integers(0, 3000), max_size=6),
    st.integers(1, 35),
    st.sampled_from([1, 2, 10, 57, 700]),
    st.sampled_from([0, 0.01]),
    st.booleans(),
)
def test_no_pair_is_lost_or_invented(lengths, d, lag, share_missing, reversible):
    rng = np.random.default_rng(d)
    lengths = [*lengths[:2], lag + 5 * d + 20, *lengths[2:]]
    whole = series(rng, sum(lengths), d)
    whole[rng.random(len(whole)) < share_missing, rng.integers(d)] = np.nan
    z = np.split(whole, np.cumsum(lengths)[:-1])
    x, y = paired(z, lag)
    pairs = ppa.fit_lagged(z, lag=lag, reversible=reversible, missing="drop")
    truth = by_symmetric_eigenproblem(x, y) if reversible else by_qr(x, y)
    np.testing.assert_allclose(pairs.correlations, truth, atol=1e-11)
    assert pairs.n_samples == len(x)


def test_a_thousand_short_trajectories_as_one_array_or_a_list(rng):
    z = series(rng, 12_000, 4).reshape(1000, 12, 4) + rng.normal(size=(1000, 1, 4))
    truth = by_qr(*paired(z, 5))
    for given_as in (z, list(z), np.asfortranarray(z), z.tolist()):
        np.testing.assert_allclose(ppa.fit_lagged(given_as, lag=5).correlations, truth, atol=1e-13)


@pytest.mark.parametrize("n", [300, 50_000])
@pytest.mark.parametrize("row", [0, 2, -3, -1])
def test_an_outlier_on_one_side_leaves_no_trace_in_the_other(rng, n, row):
    z = series(rng, n, 4)
    z[row, 1] = 1e12
    x, y, pairs = z[:-3], z[3:], ppa.fit_lagged(z, lag=3)
    clean, mean, latent = (
        (y, pairs.y_mean, pairs.encode_y(y)) if row >= 0 else (x, pairs.x_mean, pairs.encode_x(x))
    )
    np.testing.assert_allclose(mean, clean.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(np.cov(latent.T), np.eye(4), atol=1e-11)
    np.testing.assert_allclose(pairs.correlations, by_qr(x, y), atol=1e-10)


def test_rows_that_pair_with_nothing_leave_no_trace(rng):
    z = series(rng, 100, 2)
    truth = by_qr(z[:-70], z[70:])
    z[50] = 1e200
    pairs = ppa.fit_lagged([np.full((5, 2), 1e200), z], lag=70)
    np.testing.assert_allclose(pairs.correlations, truth, atol=1e-13)


@pytest.mark.parametrize("reversible", [False, True])
def test_offsets_units_and_float32(rng, reversible):
    solve = by_symmetric_eigenproblem if reversible else by_qr
    z = series(rng, 20_000, 3)
    far, single = z + 1e9, (z + 1000).astype(np.float32)
    cases = [(far, far - 1e9), (single, single.astype(float) - 1000), (z * [1e-150, 1, 1e150], z)]
    for given_as, same in cases:
        found = ppa.fit_lagged(given_as, lag=2, reversible=reversible).correlations
        np.testing.assert_allclose(found, solve(same[:-2], same[2:]), atol=1e-10)


def test_a_faint_direction_that_only_predicts_itself_needs_epsilon_zero(rng):
    loud, faint = rng.normal(size=5000), series(rng, 5000, 1)[:, 0]
    z = np.column_stack([loud, loud + 1e-9 * faint])
    apart = np.column_stack([loud, (z[:, 1] - loud) * 1e9])
    assert tuple(ppa.fit_lagged(z, lag=1).rank) == (1, 1)
    found = ppa.fit_lagged(z, lag=1, epsilon=0).correlations
    np.testing.assert_allclose(found, by_qr(apart[:-1], apart[1:]), atol=1e-6)


def test_a_noiseless_rotation_is_exact_and_never_relaxes():
    angles = 0.1 * np.arange(1000)
    pairs = ppa.fit_lagged(np.column_stack([np.cos(angles), np.sin(angles)]), lag=1)
    assert pairs.correlations.tolist() == [1, 1]
    assert np.isinf(pairs.timescales).all()


def test_bad_series_are_refused_with_the_place(rng):
    z = series(rng, 50, 3)
    holed, infinite = z.copy(), z.copy()
    holed[49, 2], infinite[7, 1] = np.nan, np.inf
    for series_given, options, message in [
        (holed, {}, "row 49, column 2"),
        ([z, holed], {}, r"z\[1\].*row 49, column 2"),
        (infinite, {"missing": "drop"}, "row 7, column 1"),
        ([z, z[:, :2]], {}, r"z\[1\]"),
        (z, {"lag": 50}, "lag is 50"),
        (z, {"lag": 0}, "lag is 0"),
        (z, {"lag": 45}, "shrinkage"),
    ]:
        with pytest.raises(ValueError, match=message):
            ppa.fit_lagged(series_given, **{"lag": 2} | options)


def test_only_a_reversible_fit_speaks_of_relaxation(rng):
    z = rng.normal(size=(50, 2))
    assert "relaxation time" in ppa.fit_lagged(z, lag=1, reversible=True).summary()
    assert "relaxation" not in ppa.fit_lagged(z, lag=1).summary()
