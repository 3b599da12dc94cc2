"""Tests, intervals and held-out checks of many views and of sparse pairs."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import ppa_rs as ppa
import ppa_rs.plot
import ridge
from views_oracle import related

CALLS = ppa.significance, ppa.bootstrap, ppa.cross_validate


def planted(rng, n=120, p=30, q=20):
    """Columns 0 and 1 of each side share a factor, at a correlation of 8 / 9."""
    factor = 2 * rng.normal(size=(n, 1))
    return [rng.normal(size=(n, d)) + factor * (np.arange(d) < 2) for d in (p, q)]


@pytest.mark.parametrize("options", [{}, {"shrinkage": 0.3}, {"pca": 3}])
def test_two_views_give_what_two_sides_do(rng, options):
    x, y = ridge.views(rng, 200, 5, 4, strength=0.4)
    options = {"confounds": rng.normal(size=200), "shrinkage": 0.0, "seed": 0} | options
    names = "p_values", "correlations", "fold_correlations"
    for call, name in zip(CALLS, names, strict=True):
        views, sides = call(views=[x, y], **options), call(x, y, **options)
        assert_allclose(getattr(views, name), getattr(sides, name), atol=0.005, err_msg=name)


@pytest.mark.parametrize("rows", [150, 20_000])
@pytest.mark.parametrize("shared_map", [False, True])
def test_held_out_components_are_the_scores_of_each_folds_fit(rng, rows, shared_map):
    views, z = related(rng, rows, (4, 4, 4)), rng.normal(size=(rows, 2))
    options = {"k": 2, "shared_map": shared_map, "shrinkage": 0.2}
    found = ppa.cross_validate(views=views, confounds=z, **options)
    for fold, held_out in enumerate(found.fold_correlations):
        inside = found.folds == fold
        fit = ppa.fit_views([view[~inside] for view in views], confounds=z[~inside], **options)
        assert_allclose(held_out, fit.score([v[inside] for v in views], confounds=z[inside]))


@pytest.mark.parametrize("rows", [200, 20_000])
def test_components_are_counted_and_covered(rng, rows):
    """Every two views correlate at 0.8 in one factor, and two of them at 0.5 in another."""
    common, partial = rng.normal(size=(2, rows))
    views = {name: rng.normal(size=(rows, 3)) for name in "abcde"}
    for name, view in views.items():
        view[:, 0] += 2 * common
        view[:, 1] += partial * (name in "ae")
    test = ppa.significance(views=views, seed=0)
    assert test.count() == 2 and "2 of 3 components" in repr(test)
    found = ppa.bootstrap(views=views, seed=0, level=0.99, resamples=200)
    low, high = found.correlations.T
    assert 0.7 < low[0] < 0.8 < high[0] < 0.9
    assert low[1] < 0.5 / 4 < high[1] and low[2] == 0
    assert found.mutual_information is None
    assert found.loadings["d"].shape == (3, 3, 2)
    assert found.largest_loadings(side="d", top=1)[0][0] == "views['d'][0]"


def test_a_relation_that_no_shared_map_carries_is_no_component(rng):
    a, b, c = rng.normal(size=(3, 400, 2))
    b += a @ [[0, 1], [-1, 0]]
    assert ppa.significance(views=[a, b, c], seed=0).count() == 2
    assert ppa.significance(views=[a, b, c], shared_map=True, seed=0).count() == 0


def test_auto_for_views_means_the_same_in_every_call(rng):
    views = related(rng, 50, (40, 30, 6))
    check = ppa.cross_validate(views=views, k=2)
    found = ppa.fit_views(views, k=2, shrinkage="auto")
    assert found.shrinkage == (check.shrinkage,) * 3 and check.shrinkage > 0
    assert_array_equal(found.held_out_correlations, check.correlations)
    test = ppa.significance(views=views, k=2, shrinkage="auto", seed=0)
    assert (test.pairs.shrinkage, test.count()) == (found.shrinkage, 2)


def test_views_with_lags_gaps_and_trials(rng):
    views = rng.normal(size=(3, 10, 60, 2))
    views[1, :, 2:, 0] += views[0, :, :-2, 1]
    views += np.sin(np.arange(60) / 3)[:, None]
    views[0, 4, 9, 0] = np.nan
    options = {"views": list(views), "trials": "residual", "missing": "drop", "seed": 0}
    assert ppa.significance(**options).count() == 0
    assert ppa.significance(lags={0: [1, 2]}, **options).count() == 1


def test_tall_views_on_dask_agree_with_memory(rng):
    views = related(rng, 20_000)
    lazy = [da.from_array(view, chunks=(7000, -1)) for view in views]
    for call, name in zip(CALLS, ("p_values", "correlations", "curve"), strict=True):
        found, expected = (getattr(call(views=own, seed=0), name) for own in (lazy, views))
        assert_allclose(found, expected, atol=1e-6)


def test_held_out_sparse_pairs_repeat_the_search_in_each_fold(rng):
    x, y = planted(rng)
    found = ppa.cross_validate(x, y, keep=[1, 2, (8, 3)], shrinkage=0.1)
    assert found.keep == (2, 2) and found.keep_grid == ((1, 1), (2, 2), (8, 3))
    for keep, mean in zip(found.keep_grid, found.keep_curve, strict=True):
        scores = [
            ppa.fit_sparse(x[~own], y[~own], keep=keep, shrinkage=0.1).score(x[own], y[own])
            for own in (found.folds == fold for fold in range(5))
        ]
        assert_allclose(mean, np.mean(scores, axis=0))
    ax = ppa.plot.held_out(found, ax=Figure().subplots())
    assert (ax.get_xlabel(), ax.lines[0].get_xdata().tolist()) == ("variables kept", [1, 2, 8])


def test_keep_auto_finds_the_planted_variables(rng):
    x, y = planted(rng, 100, 12, 8)
    found = ppa.fit_sparse(x, y, keep="auto")
    assert found.x_selected == found.y_selected == [[0, 1]]
    check = ppa.cross_validate(x, y, keep="auto", shrinkage=None)
    assert_array_equal(found.keep_curve, check.keep_curve[:, 0])
    assert_array_equal(pickle.loads(pickle.dumps(found)).keep_grid, check.keep_grid)
    assert ppa.fit_sparse(x, y, keep=2, shrinkage="auto").held_out_correlations > 0.8


def test_planted_variables_are_stable_and_their_pair_is_real(rng):
    x, y = planted(rng)
    x = pd.DataFrame(x).add_prefix("$g")
    assert ppa.significance(x, y, keep=3, k=2).count() == 1
    found = ppa.bootstrap(x, y, keep=(3, 2), resamples=40, seed=0)
    assert_allclose([found.x_selection.sum(), found.y_selection.sum()], [3, 2])
    assert (found.x_selection[0, :2] == 1).all() and found.x_selection[0, 2:].max() < 0.7
    assert 0.7 < found.correlations[0, 0] < 8 / 9 < found.correlations[0, 1]
    ax = ppa.plot.selection(found, top=3, ax=Figure().subplots())
    assert [bar.get_width() for bar in ax.patches] == sorted(found.x_selection[0])[:-4:-1]
    ax.figure.canvas.draw()


def test_noise_has_no_sparse_pair_and_no_stable_variable(rng):
    x, y = rng.normal(size=(2, 60, 60))
    test = ppa.significance(x, y, keep=3)
    assert test.pairs.correlations[0] > 0.6 and test.count() == 0
    found = ppa.bootstrap(x, y, keep=3, resamples=40, seed=0)
    assert not found.confirmed[0] and max(found.x_selection.max(), found.y_selection.max()) < 0.6
    assert "%)" not in repr(found)
    ax = ppa.plot.selection(found, ax=Figure().subplots())
    red, green, blue = (to_hex(ax.patches[0].get_facecolor())[i : i + 2] for i in (1, 3, 5))
    assert red == green == blue and "not confirmed" in ax.get_xlabel()


@pytest.mark.parametrize("call", CALLS)
def test_results_print_pickle_and_make_frames(rng, call):
    x, y = planted(rng, 60, 4, 3)
    few = {} if call is ppa.cross_validate else {"resamples": 20}
    for result, noun in (
        (call(views=[x, y, x + rng.normal(size=x.shape)], k=2, **few), "component"),
        (call(x, y, keep=2, k=2, **few), "pair"),
    ):
        assert result.to_frame()[noun].tolist() == [1, 2]
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert result._repr_html_().count("<tr>") == 3


@pytest.mark.parametrize("call", CALLS)
def test_a_constant_view_has_nothing_to_find(rng, call):
    x, y = rng.normal(size=(2, 40, 2))
    assert len(call(views=[x, y, np.ones(40)]).to_frame()) == 0
    assert len(call(x, np.ones(40), keep=1).to_frame()) == 0


X, Y = np.random.default_rng(1).normal(size=(2, 40, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give two sides"),
        ({"x": X, "views": [X, Y]}, "x does not go with views"),
        ({"views": [X, Y], "keep": 1}, "keep does not go with views"),
        ({"views": [X]}, "one table"),
        ({"x": X, "y": Y, "shared_map": True}, "shared_map applies to many views"),
        ({"x": X, "y": Y, "keep": 1, "pca": 2}, "pca does not go with keep"),
        ({"x": X, "lag": 1, "keep": 1}, "lag does not go with keep"),
        ({"x": X, "y": Y, "keep": 4}, "keep is 4"),
        ({"x": X, "y": Y, "keep": "best"}, "keep is 'best'"),
    ],
)
@pytest.mark.parametrize("call", CALLS)
def test_refusals(call, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"views": [X, Y], "method": "wilks"}, "method is for two sides"),
        ({"views": [X, Y], "within": np.arange(40) % 2}, "give the labels as confounds"),
        ({"views": [X, Y, X[::-1]], "groups": np.arange(40) % 6}, "takes 7"),
        ({"x": X, "y": Y, "keep": 1, "statistic": "bits"}, "statistic is for two sides"),
        ({"x": X, "y": Y, "keep": [1, 2]}, "only cross_validate"),
    ],
)
def test_refusals_of_the_test(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ppa.significance(**options)
