"""Whether rows are to be taken as a series."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._base import core
from .._base.options import as_solver
from .._data.arrays import Floats
from .._data.labels import Indices
from .._data.rows import Rows
from . import surrogates
from .shuffles import Scheme
from .steps import shared_steps

SERIAL_THRESHOLD = 2.2
"""Standard deviations of evidence needed on each side. Treating independent rows as a series is
still valid, and the reverse is not, so this is low."""
MOST_SAMPLED = 1000
"""Rows enough to show any order that lasts."""
REFERENCE_GROUPS = 32
"""How many other groups each is compared with, to learn how far apart unrelated groups lie."""


class Scores(NamedTuple):
    """Whitened sides, and orthonormal columns for what was removed from both."""

    x: Floats
    y: Floats
    removed: Floats

    def taking(self, rows: Indices) -> Scores:
        return Scores(*(table[rows] for table in self))

    def from_pair(self, pair: int) -> Scores:
        """With the pairs before this one counted as removed."""
        earlier = self.x[:, :pair] + self.y[:, :pair]
        removed = surrogates.orthonormal(np.hstack([self.removed, earlier]))
        return Scores(self.x[:, pair:], self.y[:, pair:], removed)


def sampled_scores(study: Rows, usable: Indices) -> tuple[Scores, int]:
    """The scores of evenly spaced rows, shrunk so that any shape will do; and their spacing."""
    stride = -(-len(usable) // MOST_SAMPLED)
    sample = study if stride == 1 else study.taking(usable[::stride])
    return Scores(*core.scores(sample, as_solver(None, None, 0.5, None))), stride


def are_serial(scores: Scores, scheme: Scheme) -> bool:
    """Whether, on both sides, rows that could trade places depend on their neighbours."""
    *sides, removed = scores
    if len(scheme.classes) > 1:
        removed = surrogates.orthonormal(scheme.centred(removed))
        sides = [scheme.centred(side) - removed @ (removed.T @ side) for side in sides]
    return all(core.serial_evidence(s, removed, scheme.lengths) > SERIAL_THRESHOLD for s in sides)


def groups_are_serial(scores: Scores, series: Scheme, groups: Indices) -> bool:
    """Whether, on both sides, each group depends on the one that first appears before it.

    `groups` labels the rows of `scores`, and `series` is their scheme from `in_series`.
    """
    starts = np.flatnonzero(np.diff(groups[series.order], prepend=-1))
    if len(starts) < 4:
        return False
    sizes = np.diff(starts, append=len(groups))
    counts = np.diff(np.searchsorted(starts, np.cumsum([0, *series.lengths])))
    of_means = Scheme(np.arange(len(starts)), [(int(count), 1, False) for count in counts])
    tables = [series.centred(table) for table in scores.taking(series.order)]
    *means, removed = (
        of_means.centred(np.add.reduceat(table, starts) / np.sqrt(sizes)[:, None])
        for table in tables
    )
    removed = surrogates.orthonormal(removed)
    for table, mean in zip(tables, means, strict=False):
        free = mean - removed @ (removed.T @ mean)
        evidence = core.serial_evidence(free, removed, of_means.lengths)
        if max(evidence, _continuity(table[starts + sizes - 1], table[starts])) <= SERIAL_THRESHOLD:
            return False
    return not shared_steps(*means)


def _continuity(lasts: Floats, firsts: Floats) -> float:
    """The evidence, in standard deviations, that each group starts where the one before it ended.

    This finds a series cut into so few groups that their means say little.
    """
    count = len(lasts)
    offsets = np.unique(np.linspace(1, count - 1, REFERENCE_GROUPS).astype(int))
    gaps = np.array([np.sum((np.roll(firsts, -by, axis=0) - lasts) ** 2, axis=1) for by in offsets])
    gaps = np.log(gaps + 1e-3 * gaps.mean() + np.finfo(float).tiny)
    neighbours, others = gaps[0, :-1], gaps[1:]
    return float((others.mean() - neighbours.mean()) * np.sqrt(count - 1) / (gaps.std() + 1e-9))
