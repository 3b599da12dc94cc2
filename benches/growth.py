"""How time and memory grow with each size, and how much of each large job stays on one thread."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import ppa_rs as ppa

from . import cases, harness, machine, memory, report

Job = Callable[[], Any]
LARGE = 5e-3  # Seconds from which a case should gain from threads.


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).random(shape)


def sides(n: int, p: int, q: int) -> tuple[np.ndarray, np.ndarray]:
    return noise(n, p), np.random.default_rng(0).random((n, q))


def grouped(groups: int) -> Job:
    labels = np.arange(100_000, dtype=np.int32) % groups
    return partial(ppa.significance, *sides(100_000, 16, 16), groups=labels)


# What grows, its smaller value, and the job at a value.
JOBS: dict[str, tuple[int, Callable[[int], Job]]] = {
    "rows: fit, 16+16": (10**6, lambda n: partial(ppa.fit, *sides(n, 16, 16))),
    "rows: significance": (10**6, lambda n: partial(ppa.significance, *sides(n, 16, 16))),
    "rows: bootstrap": (10**6, lambda n: partial(ppa.bootstrap, *sides(n, 16, 16))),
    "rows: transfer_entropy, 16 at order 4": (
        10**5,
        lambda n: partial(ppa.transfer_entropy, noise(n, 16), order=4),
    ),
    "rows: fit_nonlinear, 8+8": (10**5, lambda n: partial(ppa.fit_nonlinear, *sides(n, 8, 8))),
    "rows: information_bound, 2+2": (
        10**4,
        lambda n: partial(ppa.information_bound, *sides(n, 2, 2)),
    ),
    "columns a side: fit, 50,000 rows": (50, lambda p: partial(ppa.fit, *sides(50_000, p, p))),
    "columns of x: wide fit, 200 rows": (
        20_000,
        lambda p: partial(ppa.fit, *sides(200, p, 500), shrinkage=0.5, k=3),
    ),
    "columns of x: fit_sparse, 150 rows": (
        2000,
        lambda p: partial(ppa.fit_sparse, *sides(150, p, 200), keep=20),
    ),
    "groups: significance, 100,000 rows": (100, grouped),
    "lags of x: fit, 100,000 × (16+4)": (
        8,
        lambda lags: partial(ppa.fit, *sides(100_000, 16, 4), x_lags=range(lags)),
    ),
    "views: fit_views, 20,000 × 16": (
        5,
        lambda count: partial(ppa.fit_views, noise(count, 20_000, 16), k=3),
    ),
    "views: the same with shared_map": (
        5,
        lambda count: partial(ppa.fit_views, noise(count, 20_000, 16), k=3, shared_map=True),
    ),
}


def measure(name: str, factor: int) -> list[str]:
    size, make = JOBS[name]
    job = make(size * factor)
    before = memory.peak()
    job()
    megabytes = memory.peak() - before
    return [report.duration(harness.best_time(job, 0.3)), f"{megabytes:.0f} MB"]


def in_a_new_process(name: str, factor: int) -> list[str]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(measure, name, factor).result()


def serial_share(job: Job) -> tuple[float, float, float]:
    """By Amdahl's law, so waiting for memory that the cores share counts as serial too."""
    threads, one, every = ppa.build_info()["threads"], np.inf, np.inf
    for _ in range(3):
        every = min(every, harness.best_time(job, 0.1))
        with threadpool_limits(1):
            one = min(one, harness.best_time(job, 0.1))
    return one, every, max(threads * every / one - 1, 0) / (threads - 1)


def main() -> None:
    print(machine.description())
    widths = 38, 10, 9, 8, 12, 0
    report.show(("what grows", "from", "time", "memory", "tenfold", "memory"), widths)
    for name, (size, _) in JOBS.items():
        measured = (*in_a_new_process(name, 1), *in_a_new_process(name, 10))
        report.show((name, f"{size:,}", *measured), widths)

    widths = 20, 11, 12, 0
    print()
    report.show(("case", "one thread", "all threads", "serial share"), widths)
    for race in cases.HEADLINES:
        contest = race.contest()
        contest.ours.run()
        if harness.first_run(contest.ours)[1] / contest.calls > LARGE:
            one, every, share = serial_share(contest.ours.run)
            report.show((race.name, *map(report.duration, (one, every)), f"{share:.0%}"), widths)


if __name__ == "__main__":
    main()
