"""Removing directions from rows that vary at two levels: between clusters, and within them.

A confound usually varies at both. Regressing it out then leaks each level into the other, in the
same way on both sides, and shuffles that undo the leak would make it look like a shared signal. So
the few directions that hold the leak are set aside as extra rows, and the rest has clean levels.
"""

import numpy as np

from .._data.arrays import Floats
from .._data.labels import Indices
from .serial import Scores
from .shuffles import Scheme, Units
from .surrogates import components, orthonormal

MOST_SIZES = 12
"""Beyond this many sizes of group, neighbouring sizes count as one."""


def separated(scores: Scores, scheme: Scheme) -> tuple[Scores, list[Units]]:
    """The same dot products, over rows that may be shuffled as the classes returned say."""
    classes, of_strata, levels = scheme.classes, [], [scores.removed]
    if scheme.strata is not None:
        means, rest = _split(scores.removed, scheme.strata)
        of_strata, levels = [means], [rest]
    if scheme.groups is not None:
        means, rest = _split(levels[0], scheme.groups)
        levels = [rest, *_by_size(means, scheme.groups)]
    span = np.zeros((len(scores.x), 0))
    for level in of_strata + levels:  # One at a time, so that no column mixes two levels.
        span = np.hstack([span, orthonormal(level - span @ (span.T @ level))])
    if span.shape[1] == 0:
        return scores, classes

    # What strata hold is no evidence, so its leak stays put. What groups hold may change sign, in
    # the directions that a random effect of the group leaves independent.
    fixed, aside = span.shape[1], span
    if scheme.groups is not None:
        held = orthonormal(span.T @ np.hstack([scores.removed, *of_strata]))
        sums = _sums(span, scheme.groups)
        fixed, aside = held.shape[1], span @ components(sums.T @ sums, held)
    x, y = (np.vstack([side - span @ (span.T @ side), aside.T @ side]) for side in scores[:2])
    removed = np.vstack([span, np.zeros((span.shape[1],) * 2)])
    extra = [(1, 1, row >= fixed) for row in range(span.shape[1])]
    return Scores(x, y, removed), classes + extra


def _by_size(means: Floats, groups: Indices) -> list[Floats]:
    """A group's effect weighs more the larger the group is, so each size is a level of its own."""
    sizes, ranks = np.unique(np.bincount(groups), return_inverse=True)
    count = min(len(sizes), MOST_SIZES)
    bins = (ranks * count // len(sizes))[groups]
    return [means * (bins == size)[:, None] for size in range(count)]


def _sums(table: Floats, labels: Indices) -> Floats:
    sums = np.zeros((labels.max() + 1, table.shape[1]))
    np.add.at(sums, labels, table)
    return sums


def _split(table: Floats, labels: Indices) -> tuple[Floats, Floats]:
    """Each row's cluster mean, and the rest."""
    means = (_sums(table, labels) / np.bincount(labels)[:, None])[labels]
    return means, table - means
