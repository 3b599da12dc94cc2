"""`fit_sparse`: pairs that each use a few of the variables."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import ppa_rs as ppa
from oracle import (
    assert_close,
    by_qr,
    column_correlations,
    complete,
    determinant_bits,
    exact,
    information,
    refused,
    reopened,
)
from routes import on_dask, on_device
from views_oracle import related, residuals


def every_subset(x, y, keep, shrinkage):
    """The subsets with the largest shrunk canonical correlation, and their weights."""
    p, matrix = x.shape[1], np.corrcoef(x, y, rowvar=False)
    matrix = (1 - shrinkage) * matrix + shrinkage * np.eye(len(matrix))
    a, b = (
        np.array(list(itertools.combinations(own, count)))
        for own, count in zip((range(p), range(p, len(matrix))), keep, strict=True)
    )
    wa, wb = (np.linalg.inv(np.linalg.cholesky(matrix[s[..., None], s[:, None]])) for s in (a, b))
    cross = wa[:, None] @ matrix[a[:, None, :, None], b[:, None]] @ wb.swapaxes(1, 2)
    i, j = np.unravel_index(
        np.linalg.svd(cross, compute_uv=False)[..., 0].argmax(), cross.shape[:2]
    )
    return a[i].tolist(), (b[j] - p).tolist(), np.linalg.svd(cross[i, j])[0][:, 0] @ wa[i]


def planted(rng, n, p, true, r, neighbours=0.0):
    """Each side has one direction, of the `true` columns, and those correlate at r."""
    first, second = rng.normal(size=(2, n))
    covariance = neighbours ** np.abs(np.subtract.outer(range(p), range(p)))
    weights = np.isin(range(p), true) / np.sqrt(covariance[np.ix_(true, true)].sum())
    sides = rng.normal(size=(2, n, p)) @ np.linalg.cholesky(covariance).T
    scores = np.array([first, r * first + np.sqrt(1 - r * r) * second])
    return sides + (scores - sides @ weights)[..., None] * (covariance @ weights)


@pytest.mark.parametrize("seed", range(4))
def test_small_problems_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    for n, shrinkage, kind in itertools.product((25, 300), (0, 0.3), range(3)):
        (p, q), keep = rng.integers(5, 10, 2), tuple(rng.integers(1, 5, 2).tolist())
        rows = rng.normal(size=(n, p + q))
        rows = [rows, rows @ rng.normal(size=(p + q, p + q)), rows.cumsum(axis=1)][kind]
        x, y = np.hsplit(rng.permuted(rows, axis=1) if kind == 0 else rows, [p])
        found = ppa.fit_sparse(x, y, keep=keep, shrinkage=shrinkage)
        a, b, weights = every_subset(x, y, keep, shrinkage)
        best = ppa.fit(x[:, a], y[:, b], shrinkage=shrinkage).correlations[0]
        own = x[:, found.x_selected[0]], y[:, found.y_selected[0]]
        assert_close(ppa.fit(*own, shrinkage=shrinkage).correlations[0], best, 1e-7)
        if (found.x_selected, found.y_selected) == ([a], [b]):
            ratios = (found.x_map * found.x_spread)[0, a] / weights
            assert_close(ratios / ratios[0], np.ones(len(a)), 1e-6)


@pytest.mark.parametrize("neighbours", [0, 0.8])
def test_five_true_variables_of_300_are_found(neighbours, rng):
    true = [3, 70, 71, 150, 299]
    x, y = planted(rng, 1200, 300, true, 0.9, neighbours)
    found = ppa.fit_sparse(x[:200], y[:200], keep=5)
    assert found.score(x[200:], y[200:])[0] > 0.87
    assert found.x_selected == found.y_selected == [true]


def test_variables_that_matter_only_together(rng):
    x, y = rng.normal(size=(2, 5000, 80))
    signal = rng.normal(size=5000)
    x[:, 11], y[:, 5] = x[:, 60] + 0.05 * signal, signal + 0.3 * y[:, 5]
    x[:, 20:60] += 0.3 * signal[:, None]
    assert ppa.fit_sparse(x, y, keep=(2, 1)).x_selected == [[11, 60]]


def test_twenty_thousand_columns(rng):
    x, y = rng.normal(size=(60, 40_000)), rng.normal(size=(60, 300))
    y[:, 17] = x[:, 39_999] + 0.3 * y[:, 17]
    found = ppa.fit_sparse(x, y, keep=1)
    assert (found.x_selected, found.y_selected) == ([[39_999]], [[17]])


def test_breast_tumours(data_dir):
    data = np.load(data_dir / "views/tcga.npz")
    found = ppa.fit_sparse(data["train_mrna"], data["train_mirna"], keep=20)
    assert found.score(data["test_mrna"], data["test_mirna"])[0] > 0.92


@pytest.mark.parametrize("n", [30, 400])
def test_the_numbers_are_the_scores_own(n, rng):
    x, y = related(rng, n, (40, 25), factors=3)
    found = ppa.fit_sparse(x, y, keep=(6, 4), k=3)
    assert [*np.count_nonzero(found.x_map, axis=1), *map(len, found.y_selected)] == [6] * 3 + [
        4
    ] * 3
    u, v = found.encode_x(x), found.encode_y(y)
    assert_close(np.hstack([u, v]).std(axis=0, ddof=1), np.ones(6), 1e-10)
    assert_close(found.correlations, np.diag(column_correlations(u, v)), 1e-10)
    assert_close(found.score(x, y), found.correlations, 1e-10)
    assert_close(found.information, information(found.correlations), 1e-9)
    assert_close(found.x_loadings, column_correlations(u, x), 1e-10)
    assert_close(found.y_cross_loadings, column_correlations(u, y), 1e-10)
    together = [determinant_bits(np.cov(u[:, :j].T, v[:, :j].T), j) for j in (1, 2, 3)]
    assert_close(found.frontier, together, 1e-9)
    assert (found.x_loadings.max(axis=1) == np.abs(found.x_loadings).max(axis=1)).all()
    assert_close(found.top(2).x_map, ppa.fit_sparse(x, y, keep=(6, 4), k=2).x_map, 0)


def test_later_pairs_are_new(rng):
    factors, x, y = rng.normal(size=(150, 2)), *rng.normal(size=(2, 150, 100))
    for side in (x, y):  # The first factor has variables to spare.
        side[:, :30] += 3 * factors[:, :1]
        side[:, 30:35] += factors[:, 1:]
    found = ppa.fit_sparse(x, y, keep=5, k=2)
    assert max(found.x_selected[0]) < 30
    assert len({*found.x_selected[1]} & {*range(30, 35)}) >= 4


@pytest.mark.parametrize("shrinkage", [0, 0.3])
def test_keeping_everything_gives_the_ordinary_pairs(shrinkage, rng):
    x, y = related(rng, 100, (5, 4))
    found = ppa.fit_sparse(x, y, keep=(5, 4), k=4, shrinkage=shrinkage)
    pairs = ppa.fit(x, y, shrinkage=shrinkage)
    assert_close(found.correlations, pairs.fitted_correlations, 1e-10)
    assert_close(found.y_loadings, pairs.y_loadings, 1e-9)
    assert_close(found.x_cross_loadings, pairs.x_cross_loadings, 1e-9)


def assert_same(found, expected, atol=1e-9):
    assert (found.x_selected, found.y_selected) == (expected.x_selected, expected.y_selected)
    assert_close(found.correlations, expected.correlations, atol)


@pytest.mark.parametrize("n", [30, 400])
def test_units_types_and_places_change_nothing(n, rng):
    x, y = (np.round(side * 64) / 64 for side in related(rng, n, (24, 12)))
    x[rng.random(x.shape) < 0.5] = 0
    expected = ppa.fit_sparse(x, y, keep=3, k=2)
    for sides in (
        (x * 10.0 ** rng.integers(-150, 150, 24), y + 1e9),
        ((x + 1000).astype(np.float32), np.asfortranarray(y).astype(">f8")),
        (np.column_stack([x, np.full(n, 0.1)]), y.tolist()),
        (scipy.sparse.csr_array(x), y),
        (on_dask(x), on_dask(y)),
        (on_device(x), on_device(y)),
    ):
        assert_same(ppa.fit_sparse(*sides, keep=3, k=2), expected)


@pytest.mark.parametrize("n", [30, 400])
@pytest.mark.parametrize("strength", [1, 1e5])
def test_weights_confounds_and_gaps_together(n, strength, rng):
    (x, y), confounds = related(rng, n, (24, 12)), rng.normal(size=(n, 2))
    x, y = x + strength * confounds[:, :1], y - strength * confounds[:, 1:]
    counts, x[4, 1] = rng.integers(0, 4, n), np.nan
    options = {"keep": 3, "k": 2, "shrinkage": 0.2}
    found = ppa.fit_sparse(x, y, weights=counts, confounds=confounds, missing="drop", **options)
    *sides, removed = complete(*(np.repeat(table, counts, axis=0) for table in (x, y, confounds)))
    assert_same(found, ppa.fit_sparse(*residuals(sides, removed), **options))
    assert_close(found.score(*sides, confounds=removed), found.correlations, 1e-9)


def test_dependent_and_constant_columns(rng):
    x, y = related(rng, 100, (3, 3))
    padded = np.column_stack([x, x[:, 0], 1 - x.sum(axis=1), np.full(100, 0.1)])
    found = ppa.fit_sparse(padded, y, keep=(4, 3), shrinkage=0)
    assert_close(found.correlations, by_qr(x, y)[:1], 1e-9)
    assert "only 3 variables" in found.summary()
    assert ppa.fit_sparse(padded, y, keep=(6, 3)).x_selected == [[0, 1, 2, 3, 4]]
    none = ppa.fit_sparse(np.full((100, 2), 0.1), y, keep=2)
    assert (len(none), none.mutual_information, none.x_selected) == (0, 0, [])
    assert "0 sparse pairs" in none.summary()
    assert len(ppa.fit_sparse(x[:, [0, 0]], y, keep=1, k=2, shrinkage=0)) == 1


@pytest.mark.parametrize("n", [30, 400])
def test_exact_and_nearly_exact_pairs(n, rng):
    x, y = rng.normal(size=(2, n, 12))
    noise, y[:, 3] = y[:, 3].copy(), x[:, 1] - 2 * x[:, 8]
    for dtype in (np.float64, np.float32):
        found = ppa.fit_sparse(x.astype(dtype), y.astype(dtype), keep=(2, 1), k=2, shrinkage=0)
        assert (found.x_selected[0], found.correlations[0]) == ([1, 8], 1)
        assert found.frontier.tolist() == [np.inf] * 2
    y[:, 3] += 3e-6 * noise
    found = ppa.fit_sparse(x, y, keep=(2, 1), shrinkage=0)
    assert_close(found.frontier, exact(x[:, [1, 8]], y[:, 3]).information, 1e-3)


def test_refusals(rng):
    x, y = rng.normal(size=(10, 30)), rng.normal(size=(10, 6))
    with refused("keep is 7 for y", "6 columns", "one count for each side"):
        ppa.fit_sparse(x, y, keep=7)
    with refused("keep is 0"):
        ppa.fit_sparse(x, y, keep=0)
    with refused("keep", "whole number", error=TypeError):
        ppa.fit_sparse(x, y, keep=0.5)
    with refused("keep has 3 values"):
        ppa.fit_sparse(x, y, keep=(1, 2, 3))
    with refused("force a correlation of 1", "shrinkage"):
        ppa.fit_sparse(x, y, keep=5, shrinkage=0)
    with refused("k is 7"):
        ppa.fit_sparse(x, y, keep=2, k=7)
    y[3, 2] = np.inf
    with refused("y", "row 3", "column 2"):
        ppa.fit_sparse(x, y, keep=2)


def test_names_frames_and_files(rng, tmp_path):
    x, y = (pd.DataFrame(side).add_prefix("<g>") for side in related(rng, 60, (20, 9)))
    x["empty"] = np.nan
    found = reopened(ppa.fit_sparse(x, y, keep=3, k=2, missing="drop"), tmp_path)
    assert found.x_selected[1] == list(x.columns[found.x_map[1] != 0])
    assert_close(found.score(x.iloc[:, ::-1], y), found.correlations)
    table = found.to_frame().query("pair == 2 and side == 'y'")
    assert_close(
        ((y - y.mean()) / y.std())[table.variable] @ table.weight.values, found.encode_y(y)[:, 1]
    )
    assert table.weight.abs().is_monotonic_decreasing
    assert_close(found.to_frame("pairs")["bits together"], found.frontier)
    assert "&lt;g&gt;" in found._repr_html_()
    assert "bits" not in found.summary()


def test_any_number_of_threads_gives_the_same_pairs(rng):
    x, y = rng.normal(size=(2, 50, 700))
    found = ppa.fit_sparse(x, y, keep=8, k=2)
    with pytest.importorskip("threadpoolctl").threadpool_limits(1):
        assert_close(ppa.fit_sparse(x, y, keep=8, k=2).x_map, found.x_map, 0)


def test_scores_as_many_as_the_rows_have_no_frontier(rng, tmp_path):
    x, y = rng.normal(size=(2, 12, 40))
    found = reopened(ppa.fit_sparse(x, y, keep=2, k=7), tmp_path)
    scores = np.hstack([found.encode_x(x)[:, :5], found.encode_y(y)[:, :5]])
    assert_close(found.frontier[4], determinant_bits(np.cov(scores.T), 5), 1e-7)
    assert np.isnan(found.frontier[5:]).all()


def test_pictures_call_the_bits_the_scores_own(rng):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    from ppa_rs import plot

    found = ppa.fit_sparse(*related(rng, 60, (20, 9)), keep=3, k=2)
    for draw in (plot.frontier, plot.information):
        assert draw(found, ax=pyplot.Figure().subplots()).get_ylabel().startswith("Mutual")


def test_auto_finds_the_count_and_a_correlation_that_holds(rng, tmp_path):
    x, y = rng.normal(size=(2, 2200, 12))
    y[:, 0] += x[:, :3].sum(axis=1) - y[:, 1] - y[:, 2]
    confounds = rng.normal(size=(2200, 1))
    x, y = x + 3 * confounds, y - 3 * confounds
    found = ppa.fit_sparse(x[:200], y[:200], keep="auto", k=2, confounds=confounds[:200])
    found = reopened(found, tmp_path)
    assert found.keep == (3, 3)
    assert found.x_selected[0] == found.y_selected[0] == [0, 1, 2]
    assert_close(found.held_out_correlations[0], np.sqrt(3 / 4), 0.05)
    assert abs(found.held_out_correlations[1]) < 0.25
    assert found.keep_grid[found.keep_curve.argmax()].tolist() == [3, 3]
    assert "noise" not in found.summary()
    assert len(found.top(1).keep_curve) == len(found.keep_grid)


def test_auto_sees_through_noise_and_keeps_groups_whole(rng):
    x, y = rng.normal(size=(2, 30, 15)).repeat(3, axis=1)
    options = {"keep": 5, "shrinkage": "auto", "groups": np.arange(90) // 3}
    found = ppa.fit_sparse(x, y, **options)
    assert found.correlations[0] > 0.7 > 0.45 > found.held_out_correlations[0]
    assert "may be noise" in ppa.fit_sparse(*rng.normal(size=(2, 60, 8)), keep="auto").summary()
    with refused("too few rows", "give more rows"):
        ppa.fit_sparse(x[:4], y[:4], keep="auto")
