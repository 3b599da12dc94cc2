"""What all the resampling calls share: seeds, Ctrl-C, progress bars, tables and plots."""

import io
import pickle
import signal
import sys
import threading

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import ppa_rs as ppa
import ppa_rs.plot
import ridge
from ppa_rs._data.arrays import Columns
from ppa_rs._inference import progress


@pytest.fixture
def study(rng):
    return ridge.views(rng, 600, 9, 6, strength=0.3)


@pytest.mark.parametrize("shape", [(600, 9, 6), (30, 80, 50)])
def test_a_seed_gives_one_result_on_any_thread_count(rng, shape):
    x, y = ridge.views(rng, *shape)
    options = {"resamples": 100, "shrinkage": 0.5 if shape[0] == 30 else None}

    def results(threads, seed):
        ppa.set_threads(threads)
        try:
            test = ppa.significance(x, y, seed=seed, **options)
            intervals = ppa.bootstrap(x, y, seed=seed, **options)
            curve = ppa.cross_validate(x, y).curve
        finally:
            ppa.set_threads(None)
        return np.concatenate([*test.null, intervals.x_loadings.ravel(), curve.ravel()])

    assert_array_equal(results(1, 7), results(3, 7))
    assert not np.array_equal(results(3, 7), results(3, 8))


@pytest.mark.parametrize("call", [ppa.significance, ppa.bootstrap])
def test_ctrl_c_stops_the_work(rng, call):
    x, y = rng.normal(size=(2, 20_000, 4))
    alarm = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    alarm.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call(x, y, resamples=3_000_000)
    finally:
        alarm.cancel()


@pytest.mark.parametrize("watched", [True, False])
def test_a_bar_appears_only_for_a_terminal(monkeypatch, study, watched):
    screen = io.StringIO()
    monkeypatch.setattr(screen, "isatty", lambda: watched)
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "DELAY", 0.0)
    ppa.bootstrap(*study, resamples=3000)
    assert ("bootstrap" in screen.getvalue()) == watched


def test_results_print_and_pickle(study):
    results = ppa.significance(*study), ppa.bootstrap(*study), ppa.cross_validate(*study)
    for result in results:
        assert len(result.summary().splitlines()) >= 2 + 6
        assert result._repr_html_().count("<tr>") == 1 + 6
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_plots_show_the_results(study):
    test, check = ppa.significance(*study, seed=0), ppa.cross_validate(*study, k=2)
    ax = ppa.plot.null_distribution(test, pair=1, ax=Figure().subplots())
    assert ax.lines[0].get_xdata()[0] == test.statistic[1]
    assert sum(bar.get_height() for bar in ax.patches) == 1000
    ax = ppa.plot.held_out(check, ax=Figure().subplots())
    assert_array_equal(ax.lines[1].get_ydata(), check.curve[:, 1])
    single = ppa.cross_validate(*study, shrinkage=0.1)
    assert ppa.plot.held_out(single, ax=Figure().subplots()).get_xlabel() == "pair"
    with pytest.raises(ValueError, match="pair is 6"):
        ppa.plot.null_distribution(test, pair=6)
    with pytest.raises(ValueError, match="no resamples"):
        ppa.plot.null_distribution(ppa.significance(*study, method="wilks"))


def test_column_names_stay_text(rng):
    x, noise = rng.normal(size=(2, 200, 2))
    named = Columns((x,), (np.finfo(float).eps,), ("<script>", r"$\frac$"))
    intervals = ppa.bootstrap(named, x * [3, 1] + noise, seed=0, resamples=50)
    assert "&lt;script&gt;" in intervals._repr_html_()
    ax = ppa.plot.loading_intervals(intervals, ax=Figure().subplots())
    assert_array_equal(ax.lines[0].get_xdata(), intervals.x_loadings[0, 0])
    ax.figure.savefig(io.BytesIO(), format="png")
