"""Telling a table sorted by a condition from a series.

In both, neighbouring rows are alike. But a sorted table changes level in a few sharp steps, at the
same rows on both sides, and has little autocorrelation between them.
"""

from itertools import pairwise

import numpy as np

from .._data.arrays import Floats
from .surrogates import cosine_coefficients

LEADING = 4
"""How many columns of the scores are searched; shared steps are in the first pairs."""
MOST_STEPS = 24
SHORTEST_LEVEL = 4
MOST_AUTOCORRELATION = 0.2
"""The largest autocorrelation between steps. It adds under 5% to a correlation's standard error."""


def shared_steps(x: Floats, y: Floats) -> list[int]:
    """The rows at which a sorted table's condition changes; none if these scores are not of one."""
    found, acfs = [], []
    for side in (x, y):
        table = side[:, :LEADING] - side[:, :LEADING].mean(axis=0)
        table /= max(np.linalg.norm(table), 1e-12)
        steps = _steps(table)
        if not steps:
            return []
        rest = np.vstack([level - level.mean(axis=0) for level in np.split(table, steps)])
        left = np.sum(rest**2) + 1e-12
        acf = np.array([np.sum(rest[lag:] * rest[:-lag]) for lag in range(1, 9)]) / left
        # A drift can be cut into steps too, but as many slow cosines then fit it better.
        smooth = np.sum(cosine_coefficients(table, [len(table)])[2 * len(steps) + 1 :] ** 2)
        if acf[0] > MOST_AUTOCORRELATION or smooth < left:
            return []
        found.append(steps)
        acfs.append(acf)
    # One side may also step for reasons of its own. If both do, they could agree by chance.
    fewer, more = sorted(found, key=len)
    apart = np.abs(np.subtract.outer(fewer, more)).min(axis=1)
    shared = np.mean(apart <= 1 + len(x) // 200) >= 0.75
    return fewer if shared and acfs[0] @ acfs[1] < 2 * MOST_AUTOCORRELATION**2 else []


def _steps(table: Floats) -> list[int]:
    """Binary segmentation, for as long as a cut explains more than it would in noise."""
    rows, columns = table.shape
    t = np.log(rows) + 2
    threshold = columns + 2 * np.sqrt(columns * t) + 2 * t  # Laurent and Massart's bound.
    sums = np.vstack([np.zeros(columns), table.cumsum(axis=0)])
    edges, left = [0, rows], float(np.sum(table**2))
    while len(edges) - 2 < MOST_STEPS:
        gain, row = max(_best_cut(sums, start, end) for start, end in pairwise(edges))
        left -= gain
        if gain * columns * (rows - len(edges)) <= threshold * max(left, 1e-9):
            break
        edges = sorted([*edges, row])
    for i in range(1, len(edges) - 1):  # Early cuts were pulled aside by steps not yet found.
        edges[i] = _best_cut(sums, edges[i - 1], edges[i + 1])[1]
    return edges[1:-1]


def _best_cut(sums: Floats, start: int, end: int) -> tuple[float, int]:
    """The most squares that one step in these rows explains, and its row."""
    length = end - start
    before = np.arange(SHORTEST_LEVEL, length - SHORTEST_LEVEL + 1)
    if not before.size:
        return 0.0, start
    excess = sums[start + before] - sums[start] - np.outer(before / length, sums[end] - sums[start])
    gains = np.einsum("ij,ij->i", excess, excess) * length / (before * (length - before))
    return float(gains.max()), start + int(before[gains.argmax()])
