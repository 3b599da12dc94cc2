"""Trials, and lists of trajectories in the calls that take rows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ppa_rs as ppa
import ppa_rs.plot
from oracle import assert_close, by_qr, complete, delayed, refused, reopened


@pytest.fixture
def trials(rng):
    """Twelve trials of twenty rows, which share a strong evoked response and weak noise."""
    x = rng.normal(size=(12, 20, 3))
    y = 0.5 * x[..., :2] + rng.normal(size=(12, 20, 2))
    evoked = 5 * rng.normal(size=(20, 1))
    return x + evoked, y - evoked


def pooled(array):
    return np.reshape(array, (240, -1))


def objects(runs):
    array = np.empty(len(runs), object)
    array[:] = list(runs)
    return array


@pytest.mark.parametrize("form", [np.asarray, list, objects, lambda a: list(map(pd.DataFrame, a))])
def test_pooled_and_residual_rows(form, trials):
    x, y = trials
    pairs = ppa.fit(form(x), form(y), trials="pool")
    assert_close(pairs.correlations, by_qr(pooled(x), pooled(y)))
    assert pairs.unbiased_information is None
    residual = by_qr(pooled(x - x.mean(axis=0)), pooled(y - y.mean(axis=0)))
    pairs = ppa.fit(form(x), form(y), trials="residual")
    assert_close(pairs.correlations, residual)
    assert_close(pairs.score(form(x), form(y)), residual)
    bits = ppa.mutual_information(form(x), form(y), trials="residual")
    assert bits == pytest.approx(-np.log2(1 - residual**2).sum() / 2)


def test_a_residual_fit_is_a_regression_on_the_time(trials, rng, tmp_path):
    (x, y), c, weights = trials, rng.normal(size=(12, 20)), rng.uniform(size=(12, 20))
    pairs = reopened(ppa.fit(x, y, trials="residual", confounds=c, weights=weights), tmp_path)
    design = np.column_stack([np.tile(np.eye(20), (12, 1)), pooled(c)])
    assert_close(pairs.correlations, by_qr(pooled(x), pooled(y), design, weights.ravel()))
    design, root = np.hstack([design, pooled(x)]), np.sqrt(pooled(weights))
    fitted = design @ np.linalg.lstsq(design * root, pooled(y) * root, rcond=None)[0]
    assert_close(pairs.predict(x, confounds=c), fitted.reshape(y.shape), 1e-10)
    assert_close(pairs.encode_x(x[3], confounds=c[3]), pairs.encode_x(x, confounds=c)[3])
    with refused("240 rows", "trials of 20"):
        pairs.encode_x(pooled(x), confounds=pooled(c))


def test_a_missing_cell_leaves_the_evoked_response_removed(trials):
    x, y = trials
    x[2, 5, 1] = y[7, 5, 0] = np.nan
    rows = complete(*(pooled(side - np.nanmean(side, axis=0)) for side in (x, y)))
    assert_close(ppa.fit(x, y, trials="residual", missing="drop").correlations, by_qr(*rows))
    with refused(r"x\[2\]", "row 5", "column 1"):
        ppa.fit(x, y, trials="residual")


def test_no_lag_crosses_a_trial(trials):
    x, y = trials
    copies = np.vstack([delayed(trial, [0, 3]) for trial in x])
    pairs = ppa.fit(x, y[..., 0], x_lags=[0, 3], trials="pool")
    assert_close(pairs.correlations, by_qr(*complete(copies, y[..., 0].ravel())))
    residual = x - x.mean(axis=0)
    found = ppa.fit_lagged(x, lag=2, trials="residual").correlations
    assert_close(found, by_qr(np.vstack(residual[:, :-2]), np.vstack(residual[:, 2:])))


@pytest.mark.parametrize("option", ["weights", "confounds"])
def test_a_value_for_each_trial_or_for_each_row(option, trials, rng):
    (x, y), each = trials, rng.uniform(1, 2, 12)
    every = np.repeat(each, 20)
    truth = by_qr(pooled(x), pooled(y), **{option: every})
    table = every.reshape(12, 20)
    for given in (each, each.tolist(), pd.Series(each), every, table, list(table), table.tolist()):
        assert_close(ppa.fit(x, y, trials="pool", **{option: given}).correlations, truth)
    with refused(option, "does not match"):
        ppa.fit(x, y, trials="pool", **{option: each[:5]})


def test_each_trial_is_a_group(trials):
    x, y = trials
    by_hand = ppa.fit(pooled(x), pooled(y), groups=np.repeat(range(12), 20), shrinkage="auto")
    assert ppa.fit(x, y, trials="pool", shrinkage="auto").shrinkage == by_hand.shrinkage
    assert ppa.significance(x, y, trials="pool", resamples=20).groups == 12
    few = ppa.cross_validate(x[:2], y[:2], trials="pool", folds=4)  # So few are cut into runs.
    assert np.bincount(few.folds).tolist() == [10] * 4


def test_results_come_in_the_form_of_their_trajectories(trials):
    runs = [trials[0][0], trials[0][1, :7], trials[0][2, :1]]
    pairs = ppa.fit_lagged(objects(runs), lag=2, weights=[1, 3, 2])
    assert pairs.n_samples == 18 + 3 * 5
    for method in (pairs.encode_x, pairs.encode_y, pairs.predict, pairs.decode_x):
        for form in (list, tuple, objects):
            found = method(form(runs))
            assert type(found) is list
            assert_close(np.vstack(found), method(np.vstack(runs)))
        assert_close(method(trials[0]), method(pooled(trials[0])).reshape(12, 20, 3))
    assert_close(pairs.encode_x(list(runs[0])), pairs.encode_x(runs[0]))
    assert_close(pairs.signal(runs)[1][:-2], pairs.signal(runs[1][:-2], runs[1][2:]))


@pytest.mark.parametrize("form", [np.asarray, list])
def test_a_scatter_plot_shows_the_rows_of_every_trial(form, trials):
    pairs = ppa.fit(*trials, trials="pool")
    ax = ppa.plot.scatter(pairs, *map(form, trials), pair=1, ax=Figure().subplots())
    points = np.asarray(ax.collections[0].get_offsets())
    assert len(points) == 240
    assert np.corrcoef(points.T)[0, 1] == pytest.approx(by_qr(*map(pooled, trials))[1])


def test_what_has_no_answer_is_refused(trials, rng):
    x, y = trials
    for words, call in {
        "x is one table": lambda: ppa.fit(x[0], y[0], trials="pool"),
        "12 trajectories or trials but y has 11": lambda: ppa.fit(x, y[1:], trials="pool"),
        r"x\[0\] has 20 rows but y\[0\] has 19": lambda: ppa.fit(x, y[:, 1:], trials="pool"),
        "one trial": lambda: ppa.fit(x[:1], y[:1], trials="residual"),
        "one length": lambda: ppa.fit([x[0], x[1, 1:]], [y[0], y[1, 1:]], trials="residual"),
        "4 rows left": lambda: ppa.fit(x[:2, :4], y[:2, :4], trials="residual"),
        "trials is 'mean'": lambda: ppa.fit(x, y, trials="mean"),
        "only one of them": lambda: ppa.fit(x, y, trials="pool", stack=True),
        "the fit had": lambda: ppa.fit(x, y, trials="pool").score(x, y, trials="residual"),
    }.items():
        with pytest.raises(ValueError, match=words):
            call()
