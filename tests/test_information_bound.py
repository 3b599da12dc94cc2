"""The bound against distributions whose bits are known, and short runs of `make bounds`."""

import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, special, stats

import ppa_rs as ppa

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from benches import beyond_normal as tasks  # noqa: E402
from benches import bounds  # noqa: E402


def hidden(name, function, width, noise=0.4):
    """One column of y is a function of a unit normal combination of x, plus noise."""
    grid, values = np.linspace(-4, 25, 3000), function(special.ndtri(np.linspace(0, 1, 4001)[1::2]))
    density = stats.norm.pdf(grid[:, None], values, noise).mean(axis=1)
    nats = integrate.trapezoid(special.entr(density), grid) - stats.norm(0, noise).entropy()

    def draw(rng, rows):
        x, y = rng.normal(size=(rows, 12)), rng.normal(size=(rows, 3))
        y[:, 1] = function(x[:, -width:].sum(axis=1) / np.sqrt(width)) + noise * y[:, 1]
        return x, y

    return tasks.Task(name, nats / np.log(2), draw)


# None of these is among the 40, or was used to choose a default.
UNSEEN = [
    tasks.half_cube(tasks.paired(7, 0.65, pairs=3)),
    tasks.asinh(tasks.student(4, 1.5)),
    tasks.uniform_noise(0.3),
    tasks.swiss_roll(tasks.paired(1, 0.9)),
    tasks.spiral(tasks.paired(3, 0.85), speed=0.3),
    bounds.table("table", [[9, 1, 0, 4], [0, 7, 1, 0], [6, 0, 8, 1]]),
    hidden("a wave in one column of 12", lambda z: 2 * np.cos(3 * z), 1),
    hidden("the size of a sum of 8 columns", lambda z: 2 * np.abs(z), 8),
]


@pytest.mark.parametrize("task", UNSEEN, ids=lambda task: task.name)
def test_it_comes_close_from_below(task):
    bound = ppa.information_bound(*task.sample(6000, seed=0))
    assert 0.85 * task.bits < bound.bits < 1.05 * task.bits
    assert bound.bits - 0.08 < bound.low < min(bound.bits, 1.01 * task.bits)
    assert bound.linear < bound.bits + 0.02 and not bound.saturated


def test_the_tasks_have_the_bits_that_nearest_neighbours_find_in_few_dimensions():
    assert len({task.name for task in tasks.TASKS}) == 40
    for task in [*tasks.TASKS[:9], tasks.asinh(tasks.student(1, 1))]:
        found = bounds.nearest_neighbours(*task.sample(4000, seed=0))
        assert found == pytest.approx(task.bits, abs=0.08), task.name


def test_the_lower_limit_is_seldom_above_the_truth():
    cases, runs = [case for case in bounds.CASES if case.rows <= 600 or not case.task.bits], 5
    misses = [sum(c.run(seed).low > c.task.bits + 1e-12 for seed in range(runs)) for c in cases]
    assert max(misses) <= 2 and sum(misses) <= 0.05 * runs * len(cases)


def test_linear_bits_and_the_overstatement_of_normal_scores():
    task = tasks.paired(1, 0.9)
    x, y = (np.hstack([side, np.abs(side)]) for side in task.sample(5000, seed=0))
    assert ppa.mutual_information(ppa.gaussianize(x), ppa.gaussianize(y)) > 1.3 * task.bits
    bound = ppa.information_bound(x, y)
    assert max(bound.bits, bound.linear) < 1.03 * task.bits
    assert ppa.information_bound(x[:, 0], y[:, 0]).linear == pytest.approx(task.bits, rel=0.05)


def test_wide_sides_show_their_shared_factor():
    rng = np.random.default_rng(0)
    x, y = 0.15 * rng.normal(size=(300, 1)) + rng.normal(size=(2, 300, 200))
    r = 4.5 / 5.5  # Between the sides' means: the factor's variance is 4.5 times their noise's.
    assert 0.15 < ppa.information_bound(x, y).bits < -np.log2(1 - r**2) / 2


@pytest.mark.parametrize("rows", [2, 5, 6, 10, 40])
def test_few_rows_show_few_bits(rows):
    x, y = np.random.default_rng(rows).normal(size=(2, rows, 3))
    assert ppa.information_bound(x, y).low == 0
    copied = ppa.information_bound(x, x)
    assert copied.bits <= copied.ceiling <= max(np.log2(rows / 5), 1)


@pytest.mark.parametrize("function", [lambda x: x, np.square])
def test_it_says_when_there_is_more_than_the_rows_can_show(function):
    x = np.random.default_rng(0).normal(size=2000)
    bound = ppa.information_bound(x, function(x))
    assert bound.saturated and 2 < bound.bits <= bound.ceiling == pytest.approx(np.log2(400))
    assert "too few to show it all" in repr(bound)


def test_groups_are_held_out_whole():
    rng, groups = np.random.default_rng(0), np.arange(1200) % 20
    x, y = rng.normal(size=(2, 20, 1))[:, groups] + 0.01 * rng.normal(size=(2, 1200, 1))
    assert ppa.information_bound(x, y, groups=np.arange(1200)).low > 2
    bound = ppa.information_bound(x, y, groups=groups)
    assert bound.bits < 0.2 and (bound.low, bound.held_out) == (0, "groups")
    with pytest.raises(ValueError, match=r"groups has 5 labels, but .* at least 6"):
        ppa.information_bound(x, y, groups=groups % 5)


def test_a_sorted_flag_does_not_excuse_a_series():
    task = bounds.with_flag(bounds.unrelated("drifts", bounds.drifting))
    found = [ppa.information_bound(*task.sample(1000, seed)) for seed in range(3)]
    assert {(bound.low, bound.held_out) for bound in found} == {(0, "runs")}
    assert "shuffle them first" in repr(found[0])


def test_classes_that_come_one_after_another_are_no_series():
    classes = np.repeat([0, 2, 1, 3], 100)
    bound = ppa.information_bound(classes, 9 * classes + np.random.default_rng(0).normal(size=400))
    assert bound.held_out == "rows" and 1.8 < bound.low < 2


def test_it_follows_more_turns_than_a_mixture_can():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(-np.pi, np.pi, 3000), stats.norm(0, 0.3)
    grid = np.linspace(-3, 3, 600)
    density = noise.pdf(grid[:, None] - np.sin(np.linspace(0, 2 * np.pi, 500)[1:])).mean(axis=1)
    bits = (integrate.trapezoid(special.entr(density), grid) - noise.entropy()) / np.log(2)
    found = ppa.information_bound(x, np.sin(10 * x) + noise.rvs(3000, rng))
    assert 0.8 * bits < found.bits < 1.05 * bits


def test_ranks_alone_matter_and_a_seed_gives_one_result_on_any_threads():
    x, y = tasks.student(2, 2).sample(500, seed=0)
    bound = ppa.information_bound(x, y)
    assert ppa.information_bound(np.c_[1e150 * x**3, np.ones(500)], np.arctan(y)) == bound
    gappy = np.insert(x, 7, [np.nan, 0], axis=0), np.insert(y, 7, 0, axis=0)
    assert ppa.information_bound(*gappy, missing="drop") == bound
    with pytest.raises(ValueError, match="row 7, column 0"):
        ppa.information_bound(*gappy)
    ppa.set_threads(1)
    try:
        assert ppa.information_bound(x, y) == bound != ppa.information_bound(x, y, seed=1)
    finally:
        ppa.set_threads(None)
    assert pickle.loads(pickle.dumps(bound)) == bound and "<table>" in bound._repr_html_()
    assert bound.to_frame(backend="polars")["low"][0] == bound.low > 0
    assert ppa.information_bound(x, np.ones(500)).bits == 0


def test_two_maps_beat_one_only_when_the_process_is_driven():
    bits_kept = runpy.run_path(str(ROOT / "examples" / "one_map_or_two.py"))["bits_kept"]
    (_, two, one), (whole, driven_two, driven_one) = (bits_kept(d, count=4000) for d in (0, 2))
    assert abs(two - one) < 0.05 < driven_two - driven_one and driven_two < whole
