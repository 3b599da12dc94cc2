"""``missing="impute"`` finds the complete data's pairs, and invents none."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import oracle
import ppa_rs as ppa
import ridge
import routes
from oracle import assert_close, refused


def with_gaps(rng, *sides, share=0.05):
    return [np.where(rng.random(side.shape) < share, np.nan, side) for side in sides]


def filled_by(pairs, x, **options):
    """With a pair for every column of x, decoding undoes encoding."""
    return pairs.decode_x(pairs.encode_x(x, **options))


@pytest.mark.parametrize(("n", "p", "shrinkage"), [(2000, 100, 0), (150, 100, 0.3), (50, 600, 0.5)])
def test_scattered_gaps_give_nearly_the_complete_pairs(n, p, shrinkage, rng):
    x, y = ridge.views(rng, n, p, p, strength=0.5)
    r, f, _ = ridge.solve(x, y, shrinkage)
    gapped = with_gaps(rng, x, y)
    pairs = ppa.fit(*gapped, k=2, shrinkage=shrinkage, missing="impute")
    assert (pairs.n_samples, pairs.unbiased_information) == (n, None)
    assert_close(pairs.correlations, r[:2], 0.01)
    assert np.all(np.abs(ridge.correlations(pairs.encode_x(gapped[0]), x @ f[:2].T)) > 0.99)
    assert_close(pairs.score(*gapped), pairs.fitted_correlations, 1e-10)
    assert f"Filled {100 * np.isnan(gapped[0]).mean():.2g}% of x" in pairs.summary()


@pytest.mark.parametrize("gaps", [[2], [0, 3], [0, 1, 2, 4]])
def test_a_gap_gets_its_conditional_mean(gaps, rng):
    covariance = 0.7 ** np.abs(np.subtract.outer(range(6), range(6)))
    x = rng.multivariate_normal(np.arange(6), covariance, 30_000)
    pairs = ppa.fit(*with_gaps(rng, x), rng.normal(size=x.shape), missing="impute")
    new, seen = x[:50].copy(), np.setdiff1d(range(6), gaps)
    slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[np.ix_(seen, gaps)])
    expected = new.copy()
    new[:, gaps], expected[:, gaps] = np.nan, gaps + (new[:, seen] - seen) @ slopes
    assert_close(filled_by(pairs, new), expected, 0.12)  # The rest of each is 0.6 or more.


def test_what_the_other_columns_determine_is_restored(rng):
    x, y = rng.dirichlet(np.ones(6), 300), rng.normal(size=(300, 2))
    y += 5 * x[:, :2]
    gapped = x.copy()
    gapped[[3, 50, 77], [0, 0, 4]] = np.nan
    pairs = ppa.fit(gapped, y, missing="impute")
    assert pairs.rank == (5, 2)
    assert_close(pairs.correlations, oracle.exact(x[:, 1:], y).correlations, 1e-8)


SIDES = {
    "noise": lambda normal: normal(size=(1000, 12)) + 1e6,
    "factors": lambda normal: (
        normal(size=(1000, 2)) @ normal(size=(2, 12)) + normal(size=(1000, 12))
    ),
    "low rank": lambda normal: normal(size=(1000, 3)) @ normal(size=(3, 12)),
    "duplicates": lambda normal: np.tile(normal(size=(1000, 6)), 2),
    "smooth": lambda normal: np.cos(normal(size=(1000, 1)) * np.linspace(0, 1, 12)),
}
GAPS = {
    "rare": lambda random: random((1000, 12)) < 0.001,
    "scattered": lambda random: random((1000, 12)) < 0.15,
    "in a few rows": lambda random: (random((1000, 12)) < 0.4) & (random((1000, 1)) < 0.03),
    "a block": lambda random: (random((1000, 1)) < 0.3) & (np.arange(12) < 5),
}


@pytest.mark.parametrize("strength", [0, 1e3])
@pytest.mark.parametrize("pattern", GAPS)
@pytest.mark.parametrize("kind", SIDES)
def test_shared_gaps_in_unrelated_sides_give_no_pair(kind, pattern, strength, rng):
    gaps, confounds = GAPS[pattern](rng.random), rng.normal(size=(1000, 2))
    x, y = (SIDES[kind](rng.normal) + strength * confounds @ rng.normal(size=(2, 12)) for _ in "xy")
    x[gaps] = y[gaps] = np.nan
    pairs = ppa.fit(x, y, confounds=confounds if strength else None, missing="impute")
    assert pairs.correlations[0] < 0.3  # Chance gives about 2 √(12 / 1000) = 0.22.


def test_gaps_that_follow_a_strong_categorical_confound_give_no_pair(rng):
    site = rng.integers(4, size=1000)
    x, y = (rng.normal(size=(1000, 8)) + 1e4 * rng.normal(size=(4, 8))[site] for _ in "xy")
    gaps = rng.random(x.shape) < 0.1 * site[:, None]
    gaps[site == 1, 2] = True
    x[gaps] = y[gaps] = np.nan
    pairs = ppa.fit(x, y, confounds=np.array(list("abcd"))[site], missing="impute")
    assert pairs.correlations[0] < 0.25


def test_shared_gaps_in_trials_with_a_strong_mean_give_no_pair(rng):
    x, y = (rng.normal(size=(40, 25, 8)) + 1e3 * rng.normal(size=(25, 8)) for _ in "xy")
    gaps = rng.random(x.shape) < 0.1
    x[gaps] = y[gaps] = np.nan
    pairs = ppa.fit(x, y, trials="residual", missing="impute")
    assert pairs.correlations[0] < 0.25
    assert_close(pairs.score(x, y), pairs.correlations, 1e-9)


def test_shared_gaps_in_wide_sides_hold_up_nowhere(rng):
    confounds = rng.normal(size=(100, 2))
    x, y = (rng.normal(size=(100, 400)) + 100 * confounds @ rng.normal(size=(2, 400)) for _ in "xy")
    gaps = rng.random(x.shape) < 0.3 * rng.random((100, 1))
    x[gaps] = y[gaps] = np.nan
    pairs = ppa.fit(x, y, k=1, shrinkage="auto", confounds=confounds, missing="impute")
    assert abs(pairs.held_out_correlations[0]) < 0.3


def test_rows_with_nothing_to_go_by_are_dropped(rng):
    (x, y), confounds = with_gaps(rng, *ridge.views(rng, 200, 5, 4)), rng.normal(size=(200, 1))
    x[:, 1] = x[7] = y[8] = confounds[9] = np.nan
    x[:, 2] = 0.1
    pairs = ppa.fit(x, y, confounds=confounds, missing="impute")
    assert (pairs.rank, pairs.rows_dropped) == ((3, 4), 3)
    encoded = pairs.encode_x(x, confounds=confounds)
    assert np.flatnonzero(np.isnan(encoded[:, 0])).tolist() == [7, 9]


def test_units_layout_order_and_weightless_rows_change_nothing(rng):
    x, y = with_gaps(rng, *ridge.views(rng, 300, 7, 4))
    r, order = ppa.fit(x, y, missing="impute").correlations, rng.permutation(300)
    padded = [np.vstack([side, np.full((5, side.shape[1]), 1e200)]) for side in (x, y)]
    for pairs in (
        ppa.fit(x * np.geomspace(1e-150, 1e150, 7), np.asfortranarray(y) + 1e4, missing="impute"),
        ppa.fit(x[order, ::-1], y[order], missing="impute"),
        ppa.fit(*padded, weights=np.r_[np.full(300, 0.3), np.zeros(5)], missing="impute"),
        ppa.fit(pd.DataFrame(x).astype("Float64"), np.ma.masked_invalid(y), missing="impute"),
        ppa.fit(routes.on_dask(x), routes.on_device(y), missing="impute"),
        ppa.fit(np.split(x, 3), np.split(y, 3), trials="pool", missing="impute"),
    ):
        assert_close(pairs.correlations, r, 1e-9)


def test_float32_is_still_judged_as_float32(rng):
    x, y = np.float32(rng.dirichlet(np.ones(6), 500)), rng.normal(size=500)
    x[5, 2] = np.nan
    assert ppa.fit(x.astype(float), y, epsilon=0, missing="impute").rank == (5, 1)


def test_complete_rows_are_fitted_as_they_are_and_teach_a_filler(rng):
    x, y = oracle.ordinary(rng)
    pairs = ppa.fit(scipy.sparse.csr_array(x), y, missing="impute")
    assert_close(pairs.correlations, oracle.exact(x, y).correlations)
    assert pairs.unbiased_information is not None and "Filled" not in pairs.summary()
    assert np.isfinite(pairs.encode_y([1, np.nan, 2])).all()


def test_a_saved_model_fills_new_rows_in_the_same_way(rng):
    (x, y), confounds = with_gaps(rng, *ridge.views(rng, 200, 5, 4)), rng.normal(size=(200, 2))
    pairs, file = ppa.fit(x, y, confounds=confounds, missing="impute"), io.BytesIO()
    pairs.save(file)
    for copy in ppa.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(pairs)):
        assert_close(copy.swapped().score(y, x, confounds=confounds), pairs.correlations)
    row = np.flatnonzero(np.isnan(x[:, 0]))[0]
    alone = pairs.predict(x[row], confounds=confounds[row], missing="impute")
    assert_close(alone[0], pairs.predict(x, confounds=confounds)[row])
    assert np.isnan(pairs.predict(x, confounds=confounds, missing="drop")[row]).all()
    with refused("row"):
        pairs.predict(x, confounds=confounds, missing="raise")


def test_a_series_is_filled_from_its_own_time_alone(rng):
    slow, noise = ridge.autoregressive(rng, 3000, 1, 0.9), rng.normal(size=(3000, 8))
    z = slow + noise
    runs = np.split(with_gaps(rng, z)[0], 2)
    pairs = ppa.fit_lagged(runs, lag=1, missing="impute")
    assert pairs.n_samples == 2998
    assert_close(pairs.correlations[:1], oracle.spanned(z[:-1], z[1:])[:1], 0.015)
    assert_close(pairs.score(runs), pairs.correlations, 1e-10)
    assert (
        ppa.fit_lagged(*with_gaps(rng, noise, share=0.3), lag=1, missing="impute")
        .top(1)
        .correlations
        < 0.13
    )


def test_inference_takes_it(rng):
    x, y = with_gaps(rng, *ridge.views(rng, 300, 30, 20, signals=1))
    assert ppa.significance(x, y, missing="impute", resamples=200, seed=0).count(0.01) == 1
    assert ppa.cross_validate(x, y, missing="impute").correlations[0] > 0.85
    assert ppa.bootstrap(x, y, missing="impute", resamples=100, seed=0).correlations[0, 0] > 0.85


def test_what_cannot_be_filled_is_refused(rng):
    complete = ridge.views(rng, 60, 3, 2)
    x, y = with_gaps(rng, *complete)
    for call in (
        lambda: ppa.Covariance(3, 2, missing="impute"),
        lambda: ppa.rolling_information(x, y, window=20, missing="impute"),
        lambda: ppa.fit([x, x], [y, y], stack=True, missing="impute"),
        lambda: ppa.fit(*complete).encode_x(x, missing="impute"),
    ):
        with refused("impute", "drop"):
            call()
    with refused("toarray", error=TypeError):
        ppa.fit(scipy.sparse.csr_array(x), y, missing="impute")
    with refused("x has 60 rows", "confounds"):
        ppa.fit(x, y, confounds=np.ones(9), missing="impute")
    x[41, 2] = np.inf
    with refused("inf", "row 41", "column 2"):
        ppa.fit(x, y, missing="impute")
