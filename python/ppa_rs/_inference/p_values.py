"""From resamples of whitened sides to a p-value for "is there anything from this pair on?"."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from .._base import core
from .._base.options import is_auto
from .._data.arrays import Floats
from .scores import Scores
from .structure import FOLD_SEED

Statistic = Literal["bits", "largest"] | None
Steps = tuple[int, int, int, int]
"""The core's `Steps`: the removed and the departing directions, the first pair and the end."""
Resampler = Callable[[Floats, Floats, Steps], Floats]
"""Takes the narrower and the wider side's columns, and gives the core's null distribution."""

ALWAYS_TESTED = 32
"""Each pair costs a factorisation per resample. Up to this many are all tested..."""
HOPELESS = 0.25
"""...and otherwise testing goes on in rounds, until a p-value has passed this."""
CHOICE = 1.5
"""The shrinkage that holds out best also flatters a test, about as the best of this many would."""
MOST_BITS = 1e4
"""Counts for an exact pair's infinite bits."""


class Plan(NamedTuple):
    resamples: int
    seed: int
    statistic: Statistic
    progress: core.Progress

    @classmethod
    def quick(cls) -> Plan:
        """For a verdict at the 5% level that is always the same."""
        return cls(199, FOLD_SEED, None, core.Progress())

    @property
    def draws(self) -> tuple[int, int]:
        return self.resamples, self.seed


class Outcome(NamedTuple):
    p_values: Floats
    """They never fall, and are 1 for the pairs that were not reached."""
    null: list[Floats]
    """For each pair that was, the resamples' bits from there on, or those of the largest pair."""

    @property
    def candidates(self) -> int:
        """The leading pairs that a further test could still confirm."""
        return int(np.count_nonzero(self.p_values <= HOPELESS))

    def and_also(self, p_values: Floats) -> Outcome:
        """The larger p-value of two tests, which is valid if either of them is."""
        joint = self.p_values.copy()
        joint[: len(p_values)] = np.maximum(joint[: len(p_values)], p_values)
        return self._replace(p_values=np.maximum.accumulate(joint))


def step_down(
    scores: Scores, count: int, shrunk: bool, resampler: Resampler, plan: Plan, ahead: int
) -> Outcome:
    """Tests the first `count` pairs; if there are many, `ahead` of them in each round."""
    p_values, nulls = np.ones(count), list[Floats]()
    count, sides = min(count, scores.pairs), sorted(scores[:2], key=lambda side: side.shape[1])
    while len(nulls) < count and p_values[: len(nulls)].max(initial=0) <= HOPELESS:
        first = len(nulls)
        end = count if scores.pairs <= ALWAYS_TESTED else min(count, first + ahead)
        departing = end - 1 if shrunk else 0
        tables = [np.hstack([scores.removed, _departing(scores, s, departing), s]) for s in sides]
        null = resampler(tables[0], tables[1], (scores.removed.shape[1], departing, first, end))
        p_values[first:end] = _p_values(null, plan.statistic)
        nulls += list(np.ascontiguousarray(null[1:, :, int(plan.statistic == "largest")].T))
        if end < count:
            # Chance gives less from each pair on, so a pair beyond all of these needs no draws.
            later = slice(end, scores.pairs)
            r = np.diagonal(scores.cross(scores.x[:, later], scores.y[:, later])[0])
            own = -0.5 * np.log2(np.maximum(1 - r**2, 1e-300))
            beyond = np.c_[np.cumsum(own[::-1])[::-1], own] > null[1:, -1].max(axis=0)
            clear = min(int(np.argmin(np.append(beyond.all(axis=1), False))), count - end)
            p_values[end : end + clear] = 1 / len(null)
            nulls += [nulls[-1]] * clear
    return Outcome(np.maximum.accumulate(p_values), nulls)


def after_choice(p_values: Floats, shrinkage: object) -> Floats:
    return np.minimum(CHOICE * p_values, 1) if is_auto(shrinkage) else p_values


def _departing(scores: Scores, side: Floats, count: int) -> Floats:
    """For each of the first columns, the unit vector that leaves the span of the columns from there
    on when that one is dropped. Without shrinkage it is the column itself."""
    if not count:
        return side[:, :0]
    backwards = side[:, ::-1]
    # Shrinkage may leave next to nothing of some directions.
    overlaps = scores.cross(backwards, backwards)[0] + 1e-10 * np.eye(side.shape[1])
    last = np.eye(side.shape[1])[:, ::-1][:, :count]
    return np.asarray(backwards @ np.linalg.solve(np.linalg.cholesky(overlaps).T, last))


def _p_values(null: Floats, statistic: Statistic) -> Floats:
    """The first row is observed. Two statistics are judged by the one that stands out more."""
    chosen = null if statistic is None else null[..., [int(statistic == "largest")]]
    roots = np.sqrt(np.minimum(chosen, MOST_BITS))
    mean = roots.mean(axis=0)
    roots -= mean
    spread = np.sqrt(np.einsum("rij,rij->ij", roots, roots) / len(roots))
    standing = roots / (spread + 1e-5 * mean + 1e-7)
    standing = np.maximum(standing[..., 0], standing[..., -1])
    # Resamples that change nothing must count as ties, whatever their rounding.
    return np.asarray(np.mean(standing >= standing[0] - 1e-4, axis=0))
