"""The pictures show the numbers they claim to, whatever the pairs or their names."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import ppa_rs as ppa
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
    assert texts(ax.get_legend().get_texts()) == ["PPA", "PCA", "Simple truncation", "Shared map"]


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
