"""How close `information_bound` comes to the truth, and how seldom its lower limit is above it.

Usage: python -m benches.bounds [tasks] [others] [limits] [--seed N] [--runs N]
It fails if fewer than 36 of the 40 tasks are within 10%, or if a lower limit is too often too high.
"""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import signal, special, stats
from scipy.spatial import KDTree

import ppa_rs as ppa

from .beyond_normal import OTHER_TASKS, TASKS, Task, paired, student

Array = np.ndarray
ROWS = 10_000
FEWEST_CLOSE = 36
NEIGHBOURS = 10


def nearest_neighbours(x: Array, y: Array) -> float:
    """Kraskov, Stögbauer and Grassberger's first estimator, on standardised columns."""
    x, y = (side / side.std(axis=0) for side in (x, y))
    both = np.hstack([x, y])
    radii = KDTree(both).query(both, [NEIGHBOURS + 1], p=np.inf, workers=-1)[0][:, 0]
    nats = special.digamma(NEIGHBOURS) + special.digamma(len(x))
    for side in (x, y):
        inside = KDTree(side).query_ball_point(
            side, np.nextafter(radii, 0), p=np.inf, return_length=True, workers=-1
        )
        nats -= special.digamma(inside).mean()
    return float(nats / np.log(2))


def compare(tasks: list[Task], seed: int) -> int:
    """How many of the tasks the bound comes close to."""
    print("| task | true bits | `information_bound` | linear CCA | nearest neighbours |")
    print("|---|---|---|---|---|")
    shares = []
    for number, task in enumerate(tasks):
        x, y = task.sample(ROWS, len(tasks) * seed + number)
        found = ppa.information_bound(x, y).bits, ppa.mutual_information(x, y)
        shares.append(np.array([*found, nearest_neighbours(x, y)]) / task.bits)
        cells = " | ".join(f"{max(share, 0):.0%}" for share in shares[-1])
        print(f"| {task.name} | {task.bits:.2f} | {cells} |", flush=True)
    close = np.sum(np.abs(np.array(shares) - 1) <= 0.1, axis=0)
    print(f"| **within 10%** | | {' | '.join(f'**{count}**' for count in close)} |")
    return int(close[0])


def table(name: str, counts: Array) -> Task:
    """Two discrete columns, whose cells are as likely as these counts say."""
    joint = np.asarray(counts) / np.sum(counts)
    nats = special.rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()

    def draw(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        return np.divmod(rng.choice(joint.size, (rows, 1), p=joint.ravel()), joint.shape[1])

    return Task(name, nats / np.log(2), draw)


def unrelated(name: str, side: Callable[[np.random.Generator, int], Array]) -> Task:
    return Task(f"unrelated {name}", 0.0, lambda rng, rows: (side(rng, rows), side(rng, rows)))


def filtered(noise: Array, *feedback: float) -> Array:
    """An autoregression, less the first 500 rows, in which it settles."""
    return signal.lfilter([1], [1, *np.negative(feedback)], noise, axis=0)[500:]


def series(task: Task, memory: float) -> Task:
    """Of a normal task, whose rows keep their distribution."""

    def draw(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        x, y = task.draw(rng, rows + 500)
        return filtered(x, memory), filtered(y, memory)

    return Task(f"AR({memory}) of {task.name}", task.bits, draw)


def volatile(rng: np.random.Generator, rows: int) -> Array:
    scale = np.exp(0.2 * filtered(rng.normal(size=(rows + 500, 1)), 0.98))
    return scale * rng.normal(size=(rows, 2))


def oscillating(rng: np.random.Generator, rows: int) -> Array:
    return filtered(rng.normal(size=(rows + 500, 2)), 2 * 0.99 * np.cos(0.5), -(0.99**2))


def in_groups(between: Task, within: Task, count: int, share: float, bits: float) -> Task:
    """`share` of the variance is common to the rows of each group."""

    def draw(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        parts = zip(between.draw(rng, count), within.draw(rng, rows), strict=True)
        x, y = (share**0.5 * a[group_of(rows, count)] + (1 - share) ** 0.5 * b for a, b in parts)
        return x, y

    return Task(f"{count} groups", bits, draw)


def group_of(rows: int, count: int) -> Array:
    return np.arange(rows) * count // rows


def sorted_by_x(task: Task) -> Task:
    def draw(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        x, y = task.draw(rng, rows)
        return x[order := np.argsort(x[:, 0], kind="stable")], y[order]

    return Task(f"{task.name}, sorted by x", task.bits, draw)


def with_flag(task: Task) -> Task:
    """With a column in x that marks the later half, and so is sorted but explains no drift."""
    return task.through(
        "a flag beside x", lambda x: np.c_[group_of(len(x), 2), x], lambda y: y
    )._replace(name=f"{task.name}, with a flag")


def drifting(rng: np.random.Generator, rows: int) -> Array:
    return filtered(rng.normal(size=(rows + 500, 1)), 0.98) + 3 * rng.normal(size=(rows, 1))


def balanced_classes(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
    classes = group_of(rows, 3)[:, None]
    return classes, 20 * classes + rng.normal(size=(rows, 2))


class Case(NamedTuple):
    task: Task
    rows: int
    groups: int = 0

    def run(self, seed: int) -> ppa.InformationBound:
        groups = group_of(self.rows, self.groups) if self.groups else None
        return ppa.information_bound(*self.task.sample(self.rows, seed), groups=groups, seed=seed)


def grouped(what: str, count: int, between: float, within: float, share: float) -> Case:
    bits = paired(1, share * between + (1 - share) * within).bits
    task = in_groups(paired(1, between), paired(1, within), count, share, bits)
    return Case(task._replace(name=f"{count} groups, {what}"), 600, count)


NOISE = unrelated("normal 3+3", lambda rng, n: rng.normal(size=(n, 3)))
CLASSES = Task("three balanced classes", np.log2(3), balanced_classes)
CASES = [
    *(Case(NOISE, rows) for rows in (15, 100, 1000)),
    Case(unrelated("normal 150+150", lambda rng, n: rng.normal(size=(n, 150))), 100),
    Case(unrelated("Cauchy", lambda rng, n: rng.standard_cauchy((n, 2))), 500),
    Case(unrelated("counts", lambda rng, n: rng.poisson(1, (n, 2))), 500),
    Case(unrelated("rare events", lambda rng, n: rng.random((n, 3)) < 0.02), 500),
    Case(unrelated("tied at 0", lambda rng, n: np.maximum(rng.normal(size=(n, 2)), 0)), 500),
    *(Case(paired(1, 0.75), rows) for rows in (30, 300, 3000)),
    Case(paired(3, 0.99), 1000),
    Case(student(2, 1), 1000),
    Case(table("noisy bit", [[9, 1], [1, 9]]), 1000),
    Case(table("rare shared event", [[980, 5], [5, 10]]), 1000),
    Case(table("copy of 4 values", np.diag([4, 3, 2, 1])), 200),
    Case(CLASSES, 150),
    Case(sorted_by_x(paired(1, 0.9)), 1000),
    Case(series(NOISE, 0.5), 1000),
    Case(series(NOISE, 0.98), 1000),
    *(Case(unrelated("oscillations", oscillating), rows) for rows in (200, 1000)),
    Case(unrelated("wandering volatility", volatile), 1000),
    Case(unrelated("random walks", lambda rng, n: rng.normal(size=(n, 2)).cumsum(axis=0)), 1000),
    Case(with_flag(unrelated("noisy drifts", drifting)), 1000),
    Case(with_flag(unrelated("wandering volatility", volatile)), 1000),
    Case(with_flag(series(NOISE, 0.98)), 1000),
    Case(series(paired(1, 0.75), 0.9), 2000),
    Case(series(paired(1, 0.9), 0.99), 2000),
    grouped("unrelated", 30, 0, 0, 0.8),
    grouped("rows repeated", 30, 0.9, 0, 1),
    grouped("opposite within and between", 10, -0.9, 0.9, 0.3),
    grouped("related within", 6, 0, 0.9, 0.5),
    Case(CLASSES._replace(name="12 groups in three balanced classes"), 600, 12),
]


def check_limits(seed: int, runs: int) -> bool:
    print("| data | rows | true bits | mean `.bits` | mean `.low` | `.low` too high |")
    print("|---|---|---|---|---|---|")
    worst = 0
    for case in CASES:
        found = [case.run(seed * runs + run) for run in range(runs)]
        bits, low = np.array([[bound.bits, bound.low] for bound in found]).T
        misses = np.sum(low > case.task.bits + 1e-12)
        worst = max(worst, misses)
        numbers = f"{abs(case.task.bits):.3f} | {bits.mean():.3f} | {low.mean():.3f}"
        print(f"| {case.task.name} | {case.rows:,} | {numbers} | {misses / runs:.1%} |", flush=True)
    # What a true rate of 5% exceeds in some case once in twenty times.
    return bool(worst <= stats.binom.isf(0.05 / len(CASES), runs, 0.05))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["tasks", "others", "limits"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=400)
    asked = parser.parse_args()
    parts = {
        "tasks": lambda: compare(TASKS, asked.seed) >= FEWEST_CLOSE,
        "others": lambda: compare(OTHER_TASKS, asked.seed),
        "limits": lambda: check_limits(asked.seed, asked.runs),
    }
    if failed := [part for part in asked.parts if not parts[part]()]:
        sys.exit(f"Missed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
