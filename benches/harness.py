"""Checks that contestants agree, then times them side by side."""

import time
import timeit
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

PAUSE = 0.12  # Seconds for the last contestant's idle BLAS threads to stop spinning.
# A first run can lose seconds to touching fresh memory, so it stands alone only when far longer.
ONE_RUN = 12.0  # Seconds from which a rival's first run is its only one.
TWO_RUNS = 1.0  # Seconds from which its second is its last.
SHORTEST_SAMPLE = 1e-3  # Quicker calls are timed in batches, so the clock's cost vanishes.


@dataclass(frozen=True)
class Entry:
    """One contestant. `run` is timed; `answer` turns its result into numbers to compare.

    A slow loop may do only the first part of the work: `share` is that part, and scales its time.
    """

    name: str
    run: Callable[[], Any]
    answer: Callable[[Any], Any] = np.asarray
    share: float = 1.0


@dataclass(frozen=True)
class Contest:
    """One piece of work, and everyone who can do it.

    `published` is a function so that slow imports wait until the libraries are wanted.
    `tolerance` is relative to the largest number of the answer. Times are divided by `calls`.
    Where methods differ and `higher_is_better`, a rival may fall short of us, but not we of it.
    `flops` and `traffic` (bytes) are the least that any method must compute and move.
    """

    work: str
    ours: Entry
    numpy: Entry | None = None
    published: Callable[[], Sequence[Entry]] = tuple
    tolerance: float = 1e-8
    higher_is_better: bool = False
    calls: int = 1
    flops: float = 0.0
    traffic: float = 0.0


@dataclass(frozen=True)
class Effort:
    """Each contestant gets `rounds` turns of at least `seconds`."""

    rounds: int
    seconds: float


THOROUGH = Effort(rounds=3, seconds=0.1)
QUICK = Effort(rounds=1, seconds=0.03)


@dataclass
class Outcome:
    """Best times in seconds, and a line for each rival that answered differently or not at all."""

    work: str
    ours: float
    flops: float
    traffic: float
    numpy: float | None = None
    published: float | None = None
    library: str = ""
    disputes: list[str] = field(default_factory=list)

    @property
    def over_published(self) -> float | None:
        return None if self.published is None else self.published / self.ours

    @property
    def over_numpy(self) -> float | None:
        return None if self.numpy is None else self.numpy / self.ours


def first_run(entry: Entry) -> tuple[np.ndarray, float]:
    """The entry's answer, and how long it took to get."""
    time.sleep(PAUSE)
    start = time.perf_counter()
    result = entry.run()
    seconds = time.perf_counter() - start
    return np.atleast_1d(np.asarray(entry.answer(result), dtype=float)), seconds


def best_time(run: Callable[[], Any], seconds: float) -> float:
    """The least time per call seen in one turn."""
    time.sleep(PAUSE)
    timer = timeit.Timer(run)
    deadline = time.perf_counter() + seconds
    best = timer.timeit(1)
    while time.perf_counter() < deadline:
        batch = max(1, int(SHORTEST_SAMPLE / best))
        best = min(best, timer.timeit(batch) / batch)
    return best


def require_agreement(ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> None:
    if ours.shape != theirs.shape:
        raise ValueError(f"its answer has shape {theirs.shape}, and ours {ours.shape}")
    gap = np.max(np.abs(ours - theirs))
    if not gap <= tolerance * np.max(np.abs(theirs)):
        raise ValueError(f"its answer differs from ours by {gap:.1e}")


def race(contest: Contest, effort: Effort, *, alone: bool = False) -> Outcome:
    """Time us, the fastest library that agrees with us, and hand-written NumPy."""
    answer, seconds = first_run(contest.ours)
    best = {contest.ours: seconds}
    disputes = []

    libraries = [] if alone else list(contest.published())
    by_hand = [] if alone or contest.numpy is None else [contest.numpy]
    for rival in libraries + by_hand:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                theirs, seconds = first_run(rival)
            ours = answer if rival.share == 1 else answer[: len(theirs)]
            theirs = np.maximum(theirs, ours) if contest.higher_is_better else theirs
            require_agreement(ours, theirs, contest.tolerance)
            best[rival] = seconds
        except Exception as error:  # Libraries fail on awkward data in every way there is.
            disputes.append(f"{rival.name}: {error}")

    def whole(entry: Entry) -> float:
        return best[entry] / entry.share

    libraries = [entry for entry in libraries if entry in best]
    by_hand = [entry for entry in by_hand if entry in best]
    rivals = [entry for entry in libraries + by_hand if best[entry] < ONE_RUN]
    for _ in range(effort.rounds):
        for entry in (contest.ours, *rivals):
            best[entry] = min(best[entry], best_time(entry.run, effort.seconds))
        hopeless = 1.5 * min(map(whole, libraries), default=0)
        rivals = [
            entry
            for entry in rivals
            if best[entry] < TWO_RUNS and (entry in by_hand or whole(entry) <= hopeless)
        ]

    calls = contest.calls
    outcome = Outcome(contest.work, whole(contest.ours) / calls, contest.flops, contest.traffic)
    outcome.disputes = disputes
    if libraries:
        fastest = min(libraries, key=whole)
        outcome.library, outcome.published = fastest.name, whole(fastest) / calls
    if by_hand:
        outcome.numpy = whole(by_hand[0]) / calls
    return outcome


def relative_cost(variant: Callable[[], Any], plain: Callable[[], Any]) -> float:
    """How many times as long `variant` takes as `plain`."""
    turns = [[best_time(run, THOROUGH.seconds) for run in (variant, plain)] for _ in range(3)]
    variant_time, plain_time = np.min(turns, axis=0)
    return float(variant_time / plain_time)
