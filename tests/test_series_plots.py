"""The pictures of responses, transfer entropy and forecasts show the numbers they claim to."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ppa_rs as ppa
from ppa_rs import plot
from test_plot import ax, texts  # noqa: F401

# ruff: noqa: F811
NAMES = ["_first", r"$\frac$", "third"]


@pytest.fixture
def z(rng):
    z = rng.normal(size=(2000, 3))
    z[2:, 2] += z[:-2, 1]
    return pd.DataFrame(z * [1, 100, 1], columns=NAMES)


def test_a_response_is_drawn_in_the_order_of_its_lags(ax, z):
    pairs = ppa.fit(z["third"], z[NAMES[:2]], y_lags=[2, -1, 0])
    plot.response(pairs, of="y_map", ax=ax)
    assert_allclose(ax.lines[1].get_xydata(), [[-1, 0], [0, 0], [2, 1]], atol=0.08)
    assert texts(ax.get_legend().get_texts()) == ["_first", r"\$\frac\$"]
    with pytest.raises(ValueError, match="x was fitted without lags"):
        plot.response(pairs, of="x_loadings", ax=ax)


def test_the_response_to_a_smooth_stimulus_peaks_at_its_delay(ax, rng):
    stimulus = np.convolve(rng.normal(size=5000), np.hanning(12), "same")
    response = np.roll(stimulus, 9) + 2 * rng.normal(size=5000)
    plot.response(ppa.fit(stimulus, response, x_lags=range(30)), ax=ax)
    assert np.abs(ax.lines[0].get_ydata()).argmax() == 9


def test_sources_are_rows_and_dots_mark_real_transfer(ax, z):
    found = ppa.transfer_entropy(z)
    plot.transfer(found, ax=ax)
    assert_array_equal(ax.images[0].get_array().filled(0), found.bits)
    assert_array_equal(ax.collections[0].get_offsets(), [[2, 1]])
    assert texts(ax.get_yticklabels())[1] == r"\$\frac\$"


def test_infinite_bits_are_marked(ax, z):
    plot.transfer(ppa.transfer_entropy(np.c_[z["third"][1:], z["third"][:-1]], order=1), ax=ax)
    assert_array_equal(ax.collections[0].get_offsets(), [[1, 0]])


def test_a_forecast_goes_on_from_the_last_row(ax, z):
    ahead = ppa.ARProcess.fit(z, order=2).forecast(z, 5)
    plot.forecast(ahead, z.iloc[-9:, ::-1], variable="third", level=0.6827, ax=ax)
    assert_array_equal(ax.lines[0].get_xydata(), np.c_[-8:1, z["third"][-9:]])
    assert_array_equal(ax.lines[1].get_xydata()[1:], np.c_[1:6, ahead.mean[:, 2]])
    band = ax.collections[0].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 5, 1]) == pytest.approx(2 * ahead.std[4, 2], rel=0.01)
    with pytest.raises(ValueError, match="variable is 'fourth'"):
        plot.forecast(ahead, variable="fourth", ax=ax)
    with pytest.raises(TypeError, match="expected what transfer_entropy returns"):
        plot.transfer(ahead, ax=ax)
