"""Held-out correlations against a NumPy loop, and the choice of shrinkage."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import ppa_rs as ppa
import ridge


def by_hand(x, y, folds, shrinkage, pca=None, confounds=None, k=2):
    found = []
    for inside in (folds == fold for fold in np.unique(folds)):
        u, v = (ridge.residuals(side, confounds, ~inside) for side in (x, y))
        _, x_map, y_map = ridge.solve(u[~inside], v[~inside], shrinkage, pca)
        found.append(ridge.correlations(u[inside] @ x_map[:k].T, v[inside] @ y_map[:k].T))
    return np.array(found)


@pytest.mark.parametrize("shape", [(200, 7, 4), (40, 31, 9), (30, 70, 5), (30, 90, 60)])
@pytest.mark.parametrize("pca", [None, 3])
@pytest.mark.parametrize("confounds", [0, 2])
def test_every_grid_value_matches_refitting_each_fold(rng, shape, pca, confounds):
    x, y = ridge.views(rng, *shape)
    z = rng.normal(size=(len(x), confounds)) + x[:, :confounds] if confounds else None
    grid = [0.0, 0.01, 0.6, (0.9, 0.2)]
    found = ppa.cross_validate(x, y, k=2, shrinkage=grid, pca=pca, confounds=z)
    assert len(found.grid) == (4 if pca or shape[0] == 200 else 3)
    folds = found.folds
    assert np.bincount(folds).tolist() == [len(x) // 5] * 5
    expected = np.array([by_hand(x, y, folds, tuple(s), pca, z) for s in found.grid])
    assert_allclose(found.curve, expected.mean(axis=1), atol=1e-8)
    best = np.flatnonzero((found.grid == found.shrinkage).all(axis=1))[0]
    assert_allclose(found.fold_correlations, expected[best], atol=1e-8)
    assert_allclose(found.information, -0.5 * np.log2(1 - found.correlations.clip(0) ** 2))
    if pca is None:
        assert best == (np.sign(found.curve) * -np.log(1 - found.curve**2)).sum(axis=1).argmax()


def test_series_are_cut_into_runs(rng):
    x, y = (ridge.autoregressive(rng, 200, 3, 0.8) for _ in range(2))
    assert ppa.cross_validate(x, y).folds.tolist() == [row // 40 for row in range(200)]


def test_nutrimouse_sorted_by_genotype_keeps_its_first_pair(data_dir):
    table = np.loadtxt(data_dir / "two_view" / "nutrimouse.csv", delimiter=",", skiprows=1)
    genes, lipids = np.hsplit(table, [120])
    found = ppa.cross_validate(genes, lipids, k=2, shrinkage=0.5)
    assert_allclose(found.fold_correlations, by_hand(genes, lipids, found.folds, 0.5), atol=1e-8)
    in_runs = by_hand(genes, lipids, np.arange(40) // 8, 0.5).mean(axis=0)
    assert in_runs[0] < 0.5 < 0.8 < found.correlations[0]
    assert ppa.significance(genes, lipids, shrinkage="auto", seed=0).count() >= 3


def test_scattered_groups_are_never_split(rng):
    x, y = ridge.views(rng, 90, 4, 3)
    groups = np.tile(list("cab"), 30)
    found = ppa.cross_validate(x, y, k=2, folds=3, shrinkage=(0.3, 0.0), groups=groups)
    assert len(set(zip(groups, found.folds, strict=True))) == 3
    assert_allclose(found.fold_correlations, by_hand(x, y, found.folds, (0.3, 0)), atol=1e-9)


def test_awkward_columns_give_what_a_fit_would(rng):
    x, y = ridge.views(rng, 100, 3, 3)
    hidden = x @ np.array([[1, 1, 1], [0, 1e-5, 0], [0, 0, 1]])
    redundant = np.hstack([x, x[:, :1] + x[:, 1:2], np.full((100, 1), 0.1)])
    for awkward in (hidden, redundant, x * 1e160, x * 1e-160):
        found = ppa.cross_validate(awkward, y, k=2, shrinkage=0)
        assert_allclose(found.fold_correlations, by_hand(x, y, found.folds, 0.0), atol=1e-6)


def test_incomplete_rows_are_refused_or_dropped(rng):
    x, y = ridge.views(rng, 110, 4, 3)
    complete = np.arange(110) % 11 != 7
    x[~complete, 2] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        ppa.cross_validate(x, y)
    found = ppa.cross_validate(x, y, k=2, shrinkage=0.1, missing="drop")
    expected = by_hand(x[complete], y[complete], found.folds[complete], 0.1)
    assert (found.folds[~complete] == -1).all()
    assert_allclose(found.fold_correlations, expected, atol=1e-9)


def test_noise_does_not_hold_up(rng):
    checks = [ppa.cross_validate(*rng.normal(size=(2, 60, 40)), k=1) for _ in range(30)]
    assert np.mean([check.training_correlations for check in checks]) > 0.8
    assert abs(np.mean([check.correlations for check in checks])) < 0.15


def test_auto_shrinks_only_when_that_helps(rng):
    plenty = ridge.views(rng, 20_000, 4, 4)
    assert ppa.fit(*plenty, shrinkage="auto").shrinkage == (0, 0)
    x, y = ridge.views(rng, 1060, 25, 20, strength=0.5)
    auto, plain = (ppa.fit(x[:60], y[:60], shrinkage=s, k=1) for s in ("auto", None))
    assert auto.score(x[60:], y[60:]) > plain.score(x[60:], y[60:]) + 0.3


def test_auto_means_the_same_in_every_call(rng):
    x, y = ridge.views(rng, 60, 70, 12)
    options = {"confounds": rng.normal(size=60), "groups": np.arange(60) % 20, "shrinkage": "auto"}
    chosen = ppa.cross_validate(x, y, **options).shrinkage
    pairs = ppa.fit(x, y, **options)
    assert pairs.shrinkage == (chosen, chosen)
    assert ppa.mutual_information(x, y, **options) == pytest.approx(pairs.mutual_information)
    assert ppa.significance(x, y, resamples=20, **options).pairs.shrinkage == pairs.shrinkage
    assert ppa.bootstrap(x, y, resamples=20, **options).pairs.shrinkage == pairs.shrinkage


def test_lagged_rows_are_checked_as_the_pairs_they_make(rng):
    runs = [ridge.autoregressive(rng, n, 2, 0.9) @ rng.normal(size=(2, 15)) for n in (40, 1, 30)]
    runs = [run + rng.normal(size=run.shape) for run in runs]
    x, y = np.vstack([run[:-2] for run in runs]), np.vstack([run[2:] for run in runs])
    found = ppa.cross_validate(runs, lag=2, k=2)
    assert (np.diff(found.folds) >= 0).all()
    assert_allclose(found.fold_correlations, by_hand(x, y, found.folds, found.shrinkage), atol=1e-8)
    assert ppa.fit_lagged(runs, lag=2, k=2, shrinkage="auto").shrinkage[0] == found.shrinkage > 0


def test_delayed_copies_are_checked_as_if_built(rng):
    x, y = ridge.views(rng, 200, 3, 2)
    found = ppa.cross_validate(x, y, k=2, x_lags=[0, 2], y_lags=[-1], shrinkage=0.1)
    copies = np.hstack([x[2:-1], x[:-3]])
    assert_allclose(found.fold_correlations, by_hand(copies, y[3:], found.folds, 0.1), atol=1e-8)


@pytest.mark.parametrize("length", [60, 3000])
def test_vamp_scores_are_those_of_held_out_trajectories(rng, length):
    mixing = rng.normal(size=(4, 4))
    runs = [ridge.autoregressive(rng, length, 4, 0.8) @ mixing for _ in range(10)]
    found = ppa.cross_validate(runs, lag=3, k=2, shrinkage=0)
    owners = found.folds.reshape(10, -1)
    assert (owners == owners[:, :1]).all()

    def split(chosen):
        kept = [run for run, own in zip(runs, chosen, strict=True) if own]
        return kept, np.vstack([z[:-3] for z in kept]), np.vstack([z[3:] for z in kept])

    for fold, score in enumerate(found.fold_vamp_scores):
        (training, *seen), (test, x, y) = split(owners[:, 0] != fold), split(owners[:, 0] == fold)
        _, x_map, y_map = ridge.solve(*seen)
        expected = 1 + np.sum(ridge.solve(x @ x_map[:2].T, y @ y_map[:2].T)[0] ** 2)
        assert score == pytest.approx(expected)
        assert ppa.fit_lagged(training, lag=3, k=2).vamp_score(test) == pytest.approx(expected)
    with pytest.raises(ValueError, match="fit_lagged"):
        ppa.fit(x, y).vamp_score(x)


@pytest.mark.parametrize("rows", [120, 20_000])
def test_given_folds_are_used_as_they_are(rng, rows):
    x, y = ridge.views(rng, rows, 4, 3)
    sites = rng.choice(list("abc"), rows)
    found = ppa.cross_validate(x, y, k=2, folds=sites, shrinkage=0.1)
    assert len(set(zip(sites, found.folds, strict=True))) == 3
    assert_allclose(found.fold_correlations, by_hand(x, y, found.folds, 0.1), atol=1e-9)


def test_a_seed_deals_other_folds_and_no_shuffle_of_the_users_undoes_the_fixed_ones(rng):
    x, y = rng.normal(size=(2, 200, 2))
    fixed, first, again = (ppa.cross_validate(x, y, seed=s).folds for s in (None, 1, 1))
    assert (first == again).all() and (first != fixed).any()
    places = np.random.default_rng(0).permutation(200)
    assert abs(np.corrcoef(fixed, places)[0, 1]) < 0.25


def test_a_list_for_pca_is_a_grid(rng):
    x, y = ridge.views(rng, 80, 30, 20)
    found = ppa.cross_validate(x, y, k=2, pca=[2, 5, 15], shrinkage=0)
    expected = [by_hand(x, y, found.folds, 0.0, cut).mean(axis=0) for cut in (2, 5, 15)]
    assert_allclose(found.pca_curve, expected, atol=1e-8)
    assert found.pca == (2, 5, 15)[np.argmax(-np.log(1 - np.square(expected)).sum(axis=1))]
    assert ppa.cross_validate(x, y, k=2, pca="auto").pca <= 26


def test_unrelated_oscillations_are_said_to_support_no_check(rng):
    poles = [1, -1.99 * np.cos(np.pi / 6), 0.995**2]
    x, y = lfilter([1], poles, rng.normal(size=(2, 1200, 8)), axis=1)[:, 1000:]
    found = ppa.cross_validate(x, y, k=1)
    assert found.innovations and abs(found.correlations[0]) < 0.3
    assert "too little independent information" in repr(found)


def test_auto_ignores_rows_of_no_weight(rng):
    x, y = ridge.views(rng, 80, 30, 20)
    weights = np.arange(80) % 4 > 0
    x[~weights] *= 100
    expected = ppa.fit(x[weights], y[weights], shrinkage="auto").correlations
    assert_allclose(ppa.fit(x, y, shrinkage="auto", weights=weights).correlations, expected)


def test_auto_needs_rows():
    with pytest.raises(ValueError, match="needs rows"):
        ppa.from_covariance(np.eye(2), split=1, shrinkage="auto")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds is 1"),
        ({"folds": 11}, "too few rows"),
        ({"groups": np.zeros(30)}, "too few groups"),
        ({"groups": [0] * 29 + [1], "folds": 2}, "uneven"),
        ({"shrinkage": [0.1, 0.5, 1.0]}, "shrinkage is 1"),
        ({"shrinkage": [np.nan]}, "shrinkage is NaN"),
        ({"shrinkage": []}, "empty grid"),
        ({"shrinkage": "best"}, "shrinkage is 'best'"),
        ({"shrinkage": 0}, "with a fold held out"),
        ({"k": 14}, "k is 14"),
    ],
)
def test_refusals(rng, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ppa.cross_validate(*rng.normal(size=(2, 30, 13)), **options)
