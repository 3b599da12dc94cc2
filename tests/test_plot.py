"""The pictures show the numbers they claim to, whatever the pairs or their names."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import oracle
import ppa_rs as ppa
import ridge
from ppa_rs import plot


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close(figure)


def texts(labels):
    return [label.get_text() for label in labels]


def test_frontier_draws_each_rival_from_the_origin(ax):
    curves = ppa.frontiers(ppa.oscillators().lagged_covariance(10))
    assert plot.frontier(curves, ax=ax) is ax
    for line, curve in zip(ax.lines, curves.values(), strict=True):
        np.testing.assert_array_equal(line.get_xydata(), np.c_[0:21, [0, *curve]])
    rivals = ["PCA", "Simple truncation", "Shared map", "TICA"]
    assert texts(ax.get_legend().get_texts()) == ["PPA", *rivals]


@pytest.mark.parametrize("draw", [plot.frontier, plot.information])
def test_infinite_pairs_reach_a_tick_of_their_own(ax, draw):
    draw(ppa.oscillators().pairs(1), ax=ax)
    assert texts(ax.get_yticklabels())[-1] == "∞"
    assert ax.get_yticks()[-1] < ax.get_ylim()[1] < np.inf


@pytest.mark.parametrize("draw", [plot.frontier, plot.information])
def test_no_pairs_make_an_empty_picture(ax, draw, rng):
    assert not draw(ppa.fit(np.ones(9), rng.normal(size=9)), ax=ax).patches


def test_information_bars_are_the_bits(ax):
    pairs = ppa.oscillators().pairs(10)
    heights = [bar.get_height() for bar in plot.information(pairs, ax=ax).patches]
    np.testing.assert_array_equal(heights, pairs.information)


def test_names_stay_text(ax, rng):
    x = pd.DataFrame(rng.normal(size=(30, 3)), columns=[r"$\frac$", "<script>", r"a\$b$"])
    pairs = ppa.fit(x, rng.normal(size=30))
    plot.loadings(pairs, ax=ax)
    assert texts(ax.get_yticklabels()) == [r"\$\frac\$", "<script>", r"a\\$b\$", "y[0]"]
    widths = [bar.get_width() for bar in ax.patches]
    np.testing.assert_array_equal(widths, [*pairs.x_loadings[0], *pairs.y_loadings[0]])


def test_a_wide_side_shows_its_strongest_loadings(ax, rng):
    x = rng.normal(size=(500, 60))
    plot.loadings(ppa.fit(x, x[:, 47] + rng.normal(size=500)), ax=ax)
    assert "x[47]" in texts(ax.get_yticklabels())
    assert texts(ax.get_legend().get_texts()) == ["x (strongest 15 of 60)", "y"]


def test_scatter_shows_the_latent_numbers(ax, rng):
    x, y = rng.normal(size=(2, 200, 3))
    pairs = ppa.fit(x, y)
    points = plot.scatter(pairs, x, y, pair=1, ax=ax).collections[0].get_offsets()
    assert np.corrcoef(points.T)[0, 1] == pytest.approx(pairs.correlations[1])


def test_scatter_of_many_rows_and_an_exact_pair(ax, rng):
    x = rng.normal(size=30_000)
    plot.scatter(ppa.fit(x, 2 * x), x, 2 * x, ax=ax)
    assert ax.get_title() == "Pair 1: fitted r = 1.000, ∞ bits\n20,000 of 30,000 rows"


@pytest.mark.parametrize("rows", [slice(30), slice(30, None)], ids=["fitted", "new"])
def test_scatter_of_a_shrunk_fit_has_the_real_r_and_its_line(ax, rows, rng):
    x, y = ridge.views(rng, 60, 50, 8)
    pairs = ppa.fit(x[:30], y[:30], shrinkage=0.5)
    u, v = plot.scatter(pairs, x[rows], y[rows], ax=ax).collections[0].get_offsets().T
    assert f"r = {np.corrcoef(u, v)[0, 1]:.3f}" in ax.get_title()
    assert "bits" not in ax.get_title() and "standard" not in ax.get_xlabel()
    ends = (ax.lines[0].get_transform() - ax.transData).transform(ax.lines[0].get_xydata())
    np.testing.assert_allclose(ends[:, 1], np.polyval(np.polyfit(u, v, 1), ends[:, 0]), atol=1e-9)


def test_bits_of_a_shrunk_fit_are_labelled(ax, rng):
    x, y = ridge.views(rng, 40, 50, 8)
    assert "shrunk" in plot.frontier(ppa.fit(x, y, shrinkage=0.5), ax=ax).get_ylabel()
    plot.information(ppa.fit(x, y, shrinkage="auto"), ax=ax)
    assert ax.get_ylabel() == "Held-out bits"
    heights = [bar.get_height() for bar in ax.patches]
    np.testing.assert_allclose(heights, ppa.cross_validate(x, y).information)


def test_scatter_colours_by_category_and_skips_incomplete_rows(ax, rng):
    x, y = ridge.views(rng, 30, 3, 2)
    pairs, labels = ppa.fit(x, y), pd.Series(["_b", "$a$", "_b"] * 10, name="diet")
    u = pairs.encode_x(x)[:, 0]
    x[1, 0] = np.nan
    plot.scatter(pairs, x, y, labels=labels, missing="drop", ax=ax)
    assert texts(ax.get_legend().get_texts()) == [r"\$a\$", "_b"]
    assert ax.get_legend().get_title().get_text() == "diet"
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 0], u[4::3])


def test_scatter_colours_by_number(ax, rng):
    x, y = ridge.views(rng, 30, 3, 2)
    plot.scatter(ppa.fit(x, y), x, y, labels=x[:, 0], ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_array(), x[:, 0])
    with pytest.raises(ValueError, match="30 categories"):
        plot.scatter(ppa.fit(x, y), x, y, labels=x[:, 0].astype(str))
    with pytest.raises(ValueError, match="one label for each of 30"):
        plot.scatter(ppa.fit(x, y), x, y, labels=[1, 2])


def test_scatter_takes_a_label_for_each_trial_and_greys_the_absent(ax, rng):
    x, y = (side.reshape(3, 10, -1) for side in ridge.views(rng, 30, 3, 2))
    pairs = ppa.fit(x, y, trials="pool")
    u = (x - pairs.x_mean) @ pairs.x_map[0]
    for labels in (["go", None, "go"], np.repeat([[1.0], [np.nan], [1.0]], 10, axis=1)):
        ax.clear()
        plot.scatter(pairs, x, y, labels=labels, ax=ax)
        assert texts(ax.get_legend().get_texts())[1:] == ["no label"]
        grey, rest = (points.get_offsets()[:, 0] for points in ax.collections)
        np.testing.assert_allclose(np.r_[grey, rest], u[[1, 0, 2]].ravel())


def test_scatter_pairs_no_rows_across_a_gap_in_the_dates(ax, rng):
    whole = pd.DataFrame(rng.normal(size=(60, 2)), pd.date_range("2020", periods=60))
    whole.iloc[[10, 30, 31, 32]] = np.nan
    z = whole.dropna()
    pairs = ppa.fit_lagged(z, lag=2)
    now, later = oracle.complete(whole.to_numpy(), whole.shift(-2).to_numpy())
    u, v = plot.scatter(pairs, z[:-2], z[2:], ax=ax).collections[0].get_offsets().T
    np.testing.assert_allclose(u, (now - pairs.x_mean) @ pairs.x_map[0])
    np.testing.assert_allclose(v, (later - pairs.y_mean) @ pairs.y_map[0])


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize(
    ("lon", "drawn"),
    [
        ([160, 170, -180, -170], [160, 170, 180, 190]),
        ([0, 10, 340, 350], [0, 10, -20, -10]),
        ([0, 10, 20, 30, 90, 100], [0, 10, 20, 30, 90, 100]),
    ],
)
def test_a_map_colours_no_place_that_has_no_cell(lon, drawn, stacked, ax, rng, tmp_path):
    values = rng.normal(size=(80, 2, len(lon)))
    field = xr.DataArray(values, {"lat": [0, 5], "lon": lon}, ("time", "lat", "lon"))
    field = field.stack(cell=["lat", "lon"]) if stacked else field
    pairs = oracle.reopened(ppa.fit(field, values[:, 0, 0] + rng.normal(size=80)), tmp_path)
    mesh = plot.loadings_map(pairs, ax=ax).collections[0]
    edges, row = mesh.get_coordinates()[0, :, 0], mesh.get_array()[0]
    assert np.array_equal(edges[:-1][~np.ma.getmaskarray(row)], np.sort(drawn) - 5)
    assert np.array_equal(edges[1:][~np.ma.getmaskarray(row)], np.sort(drawn) + 5)
    r = oracle.column_correlations(pairs.encode_x(field), values[:, 0])[0]
    np.testing.assert_allclose(row.compressed(), r[np.argsort(drawn)])


def test_sorted_loadings_fall_in_size(ax, rng):
    x, y = ridge.views(rng, 90, 6, 2)
    pairs = ppa.fit(x, y)
    r = oracle.column_correlations(pairs.encode_x(x), x)[0]
    plot.loadings(pairs, sort=True, ax=ax)
    order = np.argsort(-abs(r))
    assert texts(ax.get_yticklabels())[:6] == [f"x[{j}]" for j in order]
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches[:6]], r[order])


def test_the_circle_places_variables_at_their_correlations(ax, rng):
    x, y = ridge.views(rng, 90, 6, 3)
    pairs = ppa.fit(x, y)
    plot.correlation_circle(pairs, pair=(2, 0), named=1, ax=ax)
    r = oracle.column_correlations(y, pairs.encode_y(y))[:, [2, 0]]
    np.testing.assert_allclose(ax.collections[1].get_offsets(), r)
    assert len(ax.texts) == 2 and f"y[{np.hypot(*r.T).argmax()}]" in texts(ax.texts)


def test_a_map_puts_each_loading_at_its_coordinates(ax, rng):
    values, y = rng.normal(size=(80, 3, 2, 2)), rng.normal(size=80)
    values[:, 0, 1] = np.nan
    coords = {"lon": ("lon", [10, 20, 30], {"units": "$E$"}), "lat": [5, -5], "depth": [0, 50]}
    field = xr.DataArray(values, coords, ("time", "lon", "lat", "depth"))
    pairs = ppa.fit(field, y, missing="drop")
    with pytest.raises(ValueError, match="at="):
        plot.loadings_map(pairs)
    plot.loadings_map(pairs, at={"depth": 50}, ax=ax)
    u = pairs.encode_x(field)
    r = oracle.column_correlations(u, values[..., 1].reshape(80, 6)).reshape(3, 2)
    np.testing.assert_allclose(ax.collections[0].get_array().filled(np.nan), r.T[::-1])
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"lon (\$E\$)", "lat")


def test_a_map_of_one_dimension_is_a_line(ax, rng):
    x, y = ridge.views(rng, 50, 2, 3)
    pairs = ppa.fit(x, xr.DataArray(y, {"band": ["r", "g", "b"]}, ("time", "band")))
    line = plot.loadings_map(pairs, side="y", ax=ax).lines[-1]
    r = oracle.column_correlations(pairs.encode_y(y), y)[0]
    np.testing.assert_allclose(line.get_ydata(), r)
    assert texts(ax.get_xticklabels()) == ["r", "g", "b"]


def test_timescales_are_sorted_by_lag_and_survive_exact_pairs(ax):
    fits = [ppa.oscillators(2).pairs(lag) for lag in (5, 1, 2)]
    line = plot.timescales(fits, ax=ax).lines[0]
    assert list(line.get_xdata()) == [1, 2, 5]
    assert line.get_ydata()[2] == fits[0].timescales[0]


def test_bad_requests_are_refused(rng):
    x, y = rng.normal(size=(2, 20, 2))
    pairs = ppa.fit(x, y)
    with pytest.raises(ValueError, match="pair is 2 but there are 2"):
        plot.loadings(pairs, pair=2)
    with pytest.raises(ValueError, match="rows"):
        plot.scatter(pairs, x, y[1:])
    with pytest.raises(ValueError, match="no lag"):
        plot.timescales([pairs])
    with pytest.raises(TypeError, match="expected Pairs"):
        plot.information(x)


def test_each_view_is_drawn_against_the_mean_of_the_others(ax, rng):
    views = dict(
        zip(["a", r"$\frac$", "c"], rng.normal(size=(3, 50, 2)).cumsum(axis=0), strict=True)
    )
    found = ppa.fit_views(views)
    plot.view_scores(found, views, component=1, ax=ax)
    a, b, c = (scores[:, 1] for scores in found.encode(views))
    oracle.assert_close(np.asarray(ax.collections[1].get_offsets()), np.c_[(a + c) / 2, b])
    assert texts(ax.get_legend().get_texts())[2] == f"c: r = {np.corrcoef(c, a + b)[0, 1]:.2f}"


@pytest.mark.parametrize("measure", ["cka", "bits"])
def test_the_heat_map_shows_the_matrix(ax, measure, rng):
    views = dict(
        zip(["a", r"$\frac$", "c"], rng.normal(size=(3, 50, 2)).cumsum(axis=0), strict=True)
    )
    compared = ppa.pairwise(views | {"wide": rng.normal(size=(50, 60))})
    shown, matrix = (
        plot.pairwise(compared, measure, ax=ax).images[0].get_array(),
        getattr(compared, measure),
    )
    np.testing.assert_array_equal(shown.filled(-9), np.where(np.isfinite(matrix), matrix, -9))
    assert float(ax.texts[1].get_text()) == round(matrix[0, 1], 2)
