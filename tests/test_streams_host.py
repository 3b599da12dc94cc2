"""Streams in a real process: threads, signals, kills and damaged checkpoints."""

import json
import runpy
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ppa_rs as ppa

needs_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")


@pytest.mark.parametrize("memory", [{}, {"window": 10**5}], ids=str)
@pytest.mark.parametrize("side", [2, 40])
def test_threads_count_every_row_once(rng, memory, side):
    z, stream = rng.normal(size=(24_000, 2 * side)), ppa.Covariance(side, side, **memory)

    def work(part):
        for chunk in np.split(part, np.cumsum([1] * 200 + [50] * 20 + [1500] * 2)):
            stream.update(*np.hsplit(chunk, 2))
            assert stream.n_samples > 0

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, np.split(z, 4)))
    assert stream.n_samples == len(z)
    assert_allclose(stream.matrix, np.cov(z.T), atol=1e-13)


@pytest.fixture
def alarm():
    def set_alarm(handler):
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)

    before = signal.getsignal(signal.SIGALRM)
    yield set_alarm
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


@needs_timers
@pytest.mark.parametrize("memory", [{}, {"halflife": 50}, {"window": 50}], ids=str)
def test_ctrl_c_leaves_the_stream_as_it_was_and_a_handler_may_save_it(rng, alarm, memory, tmp_path):
    stream = ppa.Covariance(8, 8, **memory)
    stream.update(*rng.normal(size=(2, 70, 8)))
    before, endless = stream.matrix, np.broadcast_to(np.ones(8), (10**11, 8))

    def save_and_stop(*_):
        stream.save(tmp_path / "stream")
        raise KeyboardInterrupt

    alarm(save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        stream.update(endless, endless)
    assert_array_equal(stream.matrix, before)
    assert_array_equal(ppa.load(tmp_path / "stream").matrix, before)


@needs_timers
@pytest.mark.parametrize("work", ["rolling", "stack"])
def test_ctrl_c_stops_long_work(rng, alarm, work):
    rows = np.lib.stride_tricks.sliding_window_view(rng.normal(size=10**6), 150)
    matrices = np.broadcast_to(np.cov(rows[:400].T), (10**6, 150, 150))
    alarm(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        if work == "stack":
            ppa.mutual_information(matrices, split=70)
        ppa.rolling_information(rows[:, :70], rows[:, 70:], window=200, shrinkage=0.1)


SAVER = """
import sys, numpy as np, ppa_rs as ppa
stream = ppa.load(sys.argv[1])
print(flush=True)
for _ in range(10_000):
    rows = stream.mean[0] + 2500.5 + np.arange(100.0)
    stream.update(np.round(rows), np.round(rows))
    stream.save(sys.argv[1])
"""


def test_a_checkpoint_always_loads_after_a_kill(rng, tmp_path):
    stream, path = ppa.Covariance(1, 1, window=5000), tmp_path / "stream"
    stream.update(np.arange(5000.0), np.arange(5000.0))
    stream.save(path)
    for delay in rng.uniform(0.02, 0.08, size=8):
        with subprocess.Popen([sys.executable, "-c", SAVER, path], stdout=subprocess.PIPE) as saver:
            assert saver.stdout.readline()
            time.sleep(delay)
            saver.kill()
        # The window holds 5000 consecutive whole numbers, unless a row was lost or repeated.
        assert_allclose(ppa.load(path).matrix, 5000 * 5001 / 12, rtol=1e-12)
    assert ppa.load(path).mean[0] > stream.mean[0]


def damaged_copies(fields):
    """The fields of a checkpoint, with one thing wrong in each."""
    manifest = json.loads(fields["manifest"].item())
    for name in manifest["arrays"]:
        if fields[name].size:
            for wrong in (
                fields[name][1:],
                fields[name] + np.inf,
                fields[name][None],
                np.array("a"),
            ):
                yield fields | {name: wrong}
    values = manifest["values"]
    changes = [{"blocks": [[2**63, 2**63], 1]}, {"blocks": [[0], 0]}, {"names": {"z": ["a"]}}]
    changes += [{"settings": values["settings"] | change} for change in ({"d": 3}, {"lag": 1})]
    if "totals" in values:
        rows, dropped, weight, squares, flags = values["totals"]
        changes += [{"totals": [0, dropped, weight, squares, flags]}]
        changes += [{"totals": [2**64 - 1, dropped, weight, squares, flags]}]
        changes += [{"totals": [rows, dropped, -weight, squares, flags]}]
        changes += [{"totals": [rows, dropped, weight, 0.0, flags]}]
        changes += [{"totals": [rows, dropped, weight, squares, []]}]
        changes += [{"settings": values["settings"] | {"window": 9, "halflife": None}}]
        yield fields | {"products": -fields["products"]}
    else:
        changes += [{"blocks": [values["blocks"][0], 99]}]
    for change in changes:
        yield fields | {"manifest": np.array(json.dumps(manifest | {"values": values | change}))}


def test_damaged_running_sums_of_format_1_are_a_value_error():
    stream = ppa.Covariance(1, 1)
    # The rows multiplied, the shift, their sums and products, and one row more.
    run = np.array([2, 5, 5, 0, 0, 2, 0, 1, 2, 0, 0.0])
    fields = stream.__getstate__()
    stream.__setstate__(fields | {"run": run})
    assert np.allclose(stream.matrix, [[1, 0.5], [0.5, 1]])
    for damaged in (
        run[1:],
        run[:1],
        run * np.nan,
        np.append(-1, run[1:]),
        np.append(run, [1e200, 1.0]),
    ):
        with pytest.raises(ValueError, match="saved"):
            stream.__setstate__(fields | {"run": damaged})


@pytest.mark.parametrize("memory", [{}, {"halflife": 50}, {"window": 200}], ids=str)
def test_a_damaged_checkpoint_is_a_value_error(rng, tmp_path, memory):
    stream, path = ppa.LaggedCovariance(2, lag=3, **memory), tmp_path / "stream.npz"
    for n in (400, 20):
        stream.update(rng.normal(size=(n, 2)))
    stream.save(path)
    with np.load(path) as archive:
        fields = dict(archive)
    for damaged in damaged_copies(fields):
        np.savez(path, **damaged)
        with pytest.raises(ValueError, match="is damaged") as caught:
            ppa.load(path)
        assert not isinstance(caught.value.__cause__, RuntimeError)


def test_the_example_resumes_exactly(tmp_path, capsys):
    pytest.importorskip("matplotlib").use("Agg")
    example = Path(__file__).parents[1] / "examples" / "watch_coupling.py"
    runpy.run_path(str(example))["main"](tmp_path)
    assert "never stopped: True" in capsys.readouterr().out
    assert (tmp_path / "watch_coupling.png").stat().st_size
