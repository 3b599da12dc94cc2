"""Nonlinear pairs, against Hermite polynomials, exact kernel CCA, SciPy's splines and deeptime."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, linalg, signal, sparse, special
from scipy.spatial.distance import cdist

import ppa_rs as ppa
import ppa_rs.plot

KINDS = ["kernel", "additive"]
SMALL = {"features": 32, "k": 2}


def curved(rows=400, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows, 2))
    return x, np.column_stack([x[:, 0] ** 2, np.sin(2 * x[:, 1])]) + [0.3, 0.6] * noise


def agreement(u, v):
    return np.abs(np.corrcoef(u.T, v.T).diagonal(u.shape[1]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_normal_pair_has_the_hermite_polynomials_and_the_powers_of_r(kind):
    x, noise = np.random.default_rng(1).normal(size=(2, 60_000))
    pairs = ppa.fit_nonlinear(x, 0.8 * x + 0.6 * noise, kind=kind, k=3)
    np.testing.assert_allclose(pairs.correlations, 0.8 ** np.arange(1, 4), atol=0.03)
    hermite = special.eval_hermitenorm(np.arange(1, 4), x[:, None])
    u = pairs.encode_x(x)
    assert agreement(u, hermite).min() > 0.95
    np.testing.assert_allclose([u.mean(axis=0), u.std(axis=0)], [[0] * 3, [1] * 3], atol=1e-7)


def test_with_every_row_a_landmark_it_is_exact_kernel_cca():
    (x, y), shrinkage, n = curved(90), 0.01, 90
    pairs = ppa.fit_nonlinear(x, y, features=n, k=3, bandwidth=0.4, shrinkage=shrinkage)
    centring, smoothers = np.eye(n) - 1 / n, []
    for rows in (x / pairs.x_bandwidths, y / pairs.y_bandwidths):
        gram = centring @ np.exp(-cdist(rows, rows, "sqeuclidean") / 2) @ centring
        ridge = shrinkage / (1 - shrinkage) * np.trace(gram)
        smoothers.append(np.linalg.solve(gram + ridge * np.eye(n), gram))
    for scores, product in (
        (pairs.encode_x(x), smoothers[0] @ smoothers[1]),
        (pairs.encode_y(y), smoothers[1] @ smoothers[0]),
    ):
        values, vectors = linalg.eig(product)
        exact = vectors[:, np.argsort(-values.real)[:3]].real
        np.testing.assert_allclose(agreement(scores, exact), 1, atol=1e-8)
    np.testing.assert_allclose(pairs.x_bandwidths, 0.4 * x.std(axis=0), rtol=0.1)


def test_additive_functions_are_sums_of_cubic_splines():
    x, y = curved()
    pairs, new = ppa.fit_nonlinear(x, y, kind="additive", **SMALL), 1.5 * curved(seed=1)[0]
    u, columns = pairs.encode_x(new), [np.ones((len(new), 1))]
    for knots, values in zip(pairs.x_points.T, new.T, strict=True):
        inside, clamped = np.clip(values, knots[0], knots[-1]), np.pad(knots, 3, mode="edge")
        columns.append(interpolate.BSpline.design_matrix(inside, clamped, 3).toarray())
    basis = np.hstack(columns)
    np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, u, rcond=None)[0], u, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_noise_has_no_pair_and_held_out_correlations_hold_on_new_rows(kind):
    found = [
        ppa.fit_nonlinear(*np.random.default_rng(seed).normal(size=(2, 300, 3)), kind=kind, **SMALL)
        for seed in range(12)
    ]
    assert abs(np.mean([pairs.correlations for pairs in found])) < 0.05
    assert np.mean([pairs.fitted_correlations for pairs in found]) > 0.15
    pairs = ppa.fit_nonlinear(*curved(1000), kind=kind, k=2)
    np.testing.assert_allclose(pairs.correlations, pairs.score(*curved(20_000, 1)), atol=0.07)
    assert pairs.correlations[0] > 0.95


@pytest.mark.parametrize("rate", [0.5, 10])
def test_the_bandwidth_follows_the_data_even_in_a_sorted_table(rate):
    x = np.linspace(-3, 3, 1500)
    clean = np.sin(rate * x)
    y = clean + 0.3 * np.random.default_rng(0).normal(size=len(x))
    pairs = ppa.fit_nonlinear(x, y, k=1)
    assert pairs.correlations[0] > np.corrcoef(clean, y)[0, 1] - 0.01


def test_an_extreme_held_out_row_makes_no_pair():
    for seed in range(6):
        x, noise = np.random.default_rng(seed).normal(size=(2, 200))
        pairs = ppa.fit_nonlinear(x, x**2 + 0.3 * noise, bandwidth=2, shrinkage=1e-3)
        assert np.all(pairs.correlations < pairs.fitted_correlations + 0.35)


def test_groups_and_series_do_not_leak():
    rng, groups, found = np.random.default_rng(0), np.arange(600) % 30, []
    for _ in range(6):
        x, y = rng.normal(size=(2, 30, 2))[:, groups] + 0.05 * rng.normal(size=(2, 600, 2))
        slow = signal.lfilter([1], [1, -0.97], rng.normal(size=(2, 600, 2)), axis=1)
        fits = (x, y, groups), (*slow, None), (x, y, np.arange(600))
        found.append([ppa.fit_nonlinear(a, b, groups=g, **SMALL).correlations for a, b, g in fits])
    grouped, series, leaking = np.mean(found, axis=(0, 2))
    assert not abs(grouped) >= 0.25 and not abs(series) >= 0.15 and leaking > 0.9  # NaN passes.


def test_a_short_memory_is_found_in_a_long_series():
    x, y = np.repeat(np.random.default_rng(0).normal(size=(2, 2000, 2)), 8, axis=1)
    pairs = ppa.fit_nonlinear(x, y, **SMALL)
    assert pairs.held_out == "runs" and np.abs(pairs.correlations).max() < 0.1


@pytest.mark.parametrize("dimensions", [1, 2])
def test_it_finds_the_triple_wells_slow_modes_that_linear_tica_misses(dimensions):
    """In one dimension the highest barrier is crossed so seldom that most folds never see it."""
    from deeptime import data, decomposition

    well = {1: data.triple_well_1d(n_steps=200), 2: data.triple_well_2d(h=1e-3, n_steps=100)}
    z = well[dimensions].trajectory([[0.5] * dimensions], 20_000, seed=1)
    cells = np.floor((z - z.min(axis=0)) / np.ptp(z, axis=0) * (28 / dimensions - 0.01))
    states = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    indicators = np.eye(states.max() + 1)[states]
    truth = decomposition.TICA(lagtime=2).fit_fetch(indicators).timescales(2, lagtime=2)
    pairs = ppa.fit_nonlinear(z, lag=2, k=2, reversible=True)
    np.testing.assert_allclose(pairs.timescales, truth, rtol=0.2)
    np.testing.assert_allclose(pairs.correlations[0], pairs.score(z)[0], atol=0.02)
    np.testing.assert_array_equal(pairs.encode_x(z[:50]), pairs.encode_y(z[:50]))
    linear = ppa.fit_lagged(z, lag=2, reversible=True).timescales
    assert np.all(linear < 0.5 * truth[:dimensions])
    assert len(ppa.plot.timescales([pairs]).lines) == 2


def test_a_reversible_fit_keeps_signs_and_no_lag_crosses_a_trajectory():
    noise = np.random.default_rng(0).normal(size=(4000, 30, 1))
    z = signal.lfilter([1], [1, 0.8], noise, axis=1)[:, -3:]
    pairs = ppa.fit_nonlinear(z, lag=1, k=2, reversible=True)
    np.testing.assert_allclose(pairs.correlations, [-0.8, 0.64], atol=0.04)
    assert (pairs.n_samples, pairs.encode_x(z).shape) == (8000, (4000, 3, 2))


def test_delayed_copies_are_read_alike_in_new_rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    y = np.roll(x, 2) ** 2 + 0.2 * noise
    pairs = ppa.fit_nonlinear(x, y, x_lags=[0, 2], **SMALL)
    u = pairs.encode_x(x)
    assert np.isnan(u[:2]).all() and np.isfinite(u[2:]).all() and pairs.correlations[0] > 0.9
    np.testing.assert_allclose(pairs.score(x, y), pairs.fitted_correlations, atol=1e-8)
    lagged = ppa.fit_nonlinear(np.column_stack([x, y]), lag=1, delays=2, **SMALL)
    z = np.column_stack([x, y])
    np.testing.assert_allclose(lagged.score(z), lagged.fitted_correlations, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_units_layouts_and_constant_columns_change_nothing(kind):
    x, y = (np.round(side * 1024) for side in curved())
    expected = ppa.fit_nonlinear(x, y, kind=kind, **SMALL).correlations
    forms = [x * [1e-150, 1e150], x + 1e9, np.asfortranarray(x, np.float32), sparse.csr_array(x)]
    forms += [x.astype(int) + 2**60, pd.DataFrame(x)]
    forms += [np.column_stack([x, np.full(len(x), 0.1)])] * (kind == "kernel")
    for form in forms:
        pairs = ppa.fit_nonlinear(form, y, kind=kind, **SMALL)
        np.testing.assert_allclose(pairs.correlations, expected, atol=1e-5)
        np.testing.assert_allclose(pairs.score(form, y), pairs.fitted_correlations, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_outliers_few_values_and_constant_sides(kind):
    x, y = curved()
    spiked = np.vstack([[1e200, -1e12], x[1:]])
    assert ppa.fit_nonlinear(spiked, y, kind=kind, k=1).correlations[0] > 0.9
    classes = np.digitize(np.abs(x[:, 0]), [0.5, 1])
    pairs = ppa.fit_nonlinear(x, classes, kind=kind, k=2**62)
    assert len(pairs) == 2 and pairs.correlations.min() > 0.8
    nothing = ppa.fit_nonlinear(x, np.ones(len(x)), kind=kind)
    assert nothing.encode_y(y[:, 0]).shape == (len(x), 0) and len(nothing.score(x, y[:, 0])) == 0
    assert "0 " in repr(pickle.loads(pickle.dumps(nothing)))


def test_missing_rows_and_weights():
    x, y = curved()
    gappy = np.where(np.arange(len(x))[:, None] % 7 == [0, 9], np.nan, x)
    kept = ~np.isnan(gappy).any(axis=1)
    clean = ppa.fit_nonlinear(x[kept], y[kept], **SMALL)
    dropped = ppa.fit_nonlinear(gappy, y, missing="drop", **SMALL)
    for pairs in (dropped, ppa.fit_nonlinear(x, y, weights=3 * kept, **SMALL)):
        np.testing.assert_allclose(pairs.correlations, clean.correlations, atol=1e-5)
    assert dropped.rows_dropped == np.sum(~kept)
    np.testing.assert_array_equal(np.isnan(dropped.encode_x(gappy, missing="drop"))[:, 0], ~kept)
    for call in (lambda: ppa.fit_nonlinear(gappy, y), lambda: clean.encode_x(gappy)):
        with pytest.raises(ValueError, match="row 0, column 0"):
            call()
    weights = np.exp(x[:, 0] / 2)
    pairs = ppa.fit_nonlinear(x, y, weights=weights, **SMALL)
    both = np.cov(pairs.encode_x(x).T, pairs.encode_y(y).T, aweights=weights, ddof=0)
    np.testing.assert_allclose(both.diagonal(2), pairs.fitted_correlations, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_prints_saves_and_draws(kind):
    x, y = curved()
    x = pd.DataFrame(x, columns=["<script>", r"$\frac$"], index=np.arange(len(x)) + 5)
    pairs, file = ppa.fit_nonlinear(x, y, kind=kind, **SMALL), io.BytesIO()
    pairs.save(file, metadata={"run": 3})
    loaded = ppa.load(io.BytesIO(file.getvalue()))
    for copy in (loaded, pickle.loads(pickle.dumps(pairs))):
        np.testing.assert_array_equal(copy.encode_x(x.iloc[:, ::-1]), pairs.encode_x(x))
        assert repr(copy) == pairs.summary()
    assert loaded.metadata == {"run": 3} and loaded.kind == kind
    assert "bits" not in pairs.summary() and "<table>" in pairs._repr_html_()
    np.testing.assert_array_equal(pairs.to_frame()["held-out r"], pairs.correlations)
    assert pairs.top(1).encode_x(x, labelled=True).index.equals(x.index)

    ax = ppa.plot.curves(pairs, column=r"$\frac$")
    ax.figure.canvas.draw()
    along, drawn = ax.lines[1].get_data()
    rows = np.column_stack([np.full(len(along), np.median(pairs.x_points[:, 0])), along])
    np.testing.assert_allclose(drawn, pairs.encode_x(rows)[:, 1], atol=1e-9)

    damaged = pairs.__getstate__() | {"x_coefficients": pairs.x_coefficients[:, 1:]}
    with pytest.raises(ValueError, match="do not fit"):
        object.__new__(ppa.NonlinearPairs).__setstate__(damaged)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"kind": "rbf"}, ValueError, "kind is"),
        ({"features": 0}, ValueError, "features is 0"),
        ({"shrinkage": 1}, ValueError, "shrinkage is 1"),
        ({"bandwidth": np.nan}, ValueError, "bandwidth is nan"),
        ({"bandwidth": 1, "kind": "additive"}, TypeError, "bandwidth applies"),
        ({"lag": 1}, TypeError, "not both"),
        ({"reversible": True}, TypeError, "reversible applies"),
        ({"groups": np.zeros(400)}, ValueError, "groups has 1 label,"),
        ({"weights": np.arange(400) < 9}, ValueError, "too few usable rows: 9"),
    ],
)
def test_refusals(options, error, words):
    with pytest.raises(error, match=words):
        ppa.fit_nonlinear(*curved(), **options)


def test_too_many_features_are_refused_before_any_work():
    with pytest.raises(ValueError, match="features"):
        ppa.fit_nonlinear(*curved(40_000), features=10**9)
