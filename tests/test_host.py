"""Life inside someone else's process: fork, Ctrl-C, threads, memory caps and full disks.

Anything that could hang or abort runs as a program of `hosted.py`, under a timeout.
"""

import html
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ppa_rs as ppa

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, /proc and rlimits")

FITS = ["fit", "fit of many columns", "fit with confounds", "wide fit", "wide fit with pca"]
FITS += ["fit of many rows and columns", "fit with gaps", "fit of sparse rows"]
MATRICES = ["covariance", "components", "frontiers", "lyapunov", "unstable lyapunov", "oscillators"]
STACKS = ["stack of covariances", "stack of large covariances", "stack of rows"]
SERIES = ["lagged fit", "lags", "stream", "window", "rolling", "simulate", "transfer"]
INFERENCE = ["significance", "bootstrap", "cross-validation", "gaussianize"]
VIEWS = ["views", "shared map", "pairwise", "sparse pairs"]
NONLINEAR = ["nonlinear pairs", "bound"]
WORK = FITS + VIEWS + NONLINEAR + MATRICES + STACKS + SERIES + INFERENCE


def hosted(program, *arguments):
    """What the program printed. It must end cleanly."""
    # From 3.12 on, Python warns of the very fork that is being tested.
    python = [sys.executable, "-W", "ignore:This process:DeprecationWarning"]
    command = [*python, Path(__file__).with_name("hosted.py"), program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


@linux_only
def test_a_forked_child_computes_what_its_parent_did():
    assert hosted("fork", *WORK) == WORK


@linux_only
def test_a_limit_of_one_thread_starts_no_other():
    assert hosted("one_thread", *WORK) == WORK


@linux_only
def test_other_threads_keep_running():
    assert hosted("release", *WORK) == WORK


@linux_only
@pytest.mark.parametrize("kind", WORK)
def test_ctrl_c_stops_long_work_and_the_process_goes_on_and_exits(kind):
    [seconds] = hosted("interrupt", kind)
    assert float(seconds) < 2  # Of two threads' processor time.


@linux_only
def test_the_interpreter_exits_while_daemon_threads_are_at_work():
    assert hosted("exit_during", "fit", "covariance", "stream") == ["fit", "covariance", "stream"]


@linux_only
def test_a_signal_handler_may_itself_fit():
    assert hosted("reenter", "fit", "covariance", "bootstrap") == ["fit", "covariance", "bootstrap"]


@linux_only
@pytest.mark.parametrize("kind", WORK)
def test_a_memory_cap_gives_a_result_or_a_memory_error(kind):
    outcomes = hosted("memory", kind, 2, 8, 40, 76, 100, 150, 370, 100_000)
    assert set(outcomes) <= {"result", "MemoryError"} and outcomes[-1] == "result"


@linux_only
def test_a_small_fit_needs_little_address_space():
    assert hosted("cramped") == ["30 30"]


@linux_only
def test_a_stream_that_outlives_the_free_memory_raises_memory_errors():
    outcomes = hosted("crowded")
    assert len(outcomes) == 5 and set(outcomes) <= {"result", "MemoryError"}


@linux_only
def test_oversized_input_is_refused_before_it_is_read():
    outcomes = dict(line.rsplit(": ", 1) for line in hosted("oversized"))
    assert len(outcomes) > 20
    assert {name: how for name, how in outcomes.items() if how != "refused"} == {}


@linux_only
def test_a_full_disk_is_a_clear_error_and_the_old_file_survives(tmp_path):
    path, old = tmp_path / "model", ppa.fit([1, 2, 3], [1, 3, 2])
    old.save(path)
    errors = hosted("full_disk", path)
    assert len(errors) == 2 and all("nothing was saved" in e and str(path) in e for e in errors)
    assert list(tmp_path.iterdir()) == [path]
    assert_array_equal(ppa.load(path).x_map, old.x_map)


@pytest.mark.parametrize(
    "name",
    ["<script>alert(1)</script>", r"$\frac$", '"{0}%s', "\x1b[2J", "a\nb", "../é\0", "\ud800"],
)
def test_a_hostile_column_name_stays_text(name, rng, tmp_path):
    x = pd.DataFrame(rng.normal(size=(30, 2)), columns=pd.Index([name, name + "!"], dtype=object))
    x[name + "!"] = 1.0
    stream = ppa.Covariance(2, 2)
    stream.update(x, x**2)
    stream.save(tmp_path / "stream")
    ppa.fit(x, x**2).save(tmp_path / "pairs")
    for pairs in (ppa.load(tmp_path / "pairs"), ppa.load(tmp_path / "stream").pairs()):
        assert pairs.x_names == (name, name + "!")
        page = pairs._repr_html_()
        assert "<script" not in page and (html.escape(name) in page or not name.isprintable())
        assert all(line.isprintable() for line in pairs.summary().split("\n"))
    x.iloc[3, 0] = np.nan
    with pytest.raises(ValueError, match="row 3"):
        ppa.fit(x, x**2)
