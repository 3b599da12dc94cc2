"""Testing pairs on held-out rows, where their maps are too noisy to be removed from the rest.

With many columns for the rows, what the fitted pairs leave of a real signal looks like one more
pair. But if there are only i − 1 pairs, any i scores from each side have a singular matrix of
covariances on new rows, however those scores were found.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import core
from .._base.options import Solver
from .._data.arrays import Floats
from .._data.labels import Indices
from .._data.rows import Rows
from .scores import Maps, Scores
from .structure import Structure
from .sums import Sums

Fitter = Callable[[Rows | Sums], Maps]
"""Any solver: from some rows, or a tall table's sums, to the maps of its leading pairs."""

SHARED_TRAINING = 1.6
"""Each fold's rows also train the others' maps, which widens the statistic by √2 and skews it."""


def pairs_fitter(solver: Solver) -> Fitter:
    def fit(training: Rows | Sums) -> Maps:
        if isinstance(training, Sums):
            return Maps.of_fit(core.fit_sums(training, solver))
        return Maps.of_fit(core.fit(training, solver, False))

    return fit


class Fold(NamedTuple):
    scores: Scores
    """Of all the rows, by maps that were fitted without this fold's."""
    inside: NDArray[np.bool_]
    """Whether each part is in the fold."""


def held_out_scores(structure: Structure, folds: Indices, fitter: Fitter) -> list[Fold]:
    insides = [folds == fold for fold in range(folds.max() + 1)]
    return [Fold(structure.projected(fitter(structure.training(~own))), own) for own in insides]


def confirm(structure: Structure, fitter: Fitter, count: int) -> Floats:
    """A p-value for each of the first `count` pairs. It is 1 if the rows are too few to tell."""
    p_values, blocks = np.ones(count), structure.blocks()
    if structure.groups is not None and structure.is_uneven:
        structure = structure.evened()
    try:
        folds = held_out_scores(structure, structure.folds(None), fitter)
    except ValueError:
        return p_values
    if any(np.abs(side).max(initial=0) > 1e70 for fold in folds for side in fold.scores[:2]):
        return p_values  # One held-out row swamps all the others.
    whole = structure.projected(fitter(structure.everything()))
    count = min(count, whole.pairs, *(fold.scores.pairs for fold in folds))
    spare = blocks.max() + 1
    likenesses, products = [], []
    for scores, inside in folds:
        sides = [
            (own[:, :count], all_[:, :count])
            for own, all_ in zip(scores[:2], whole[:2], strict=True)
        ]
        crosses = [scores.cross(own, all_, inside.astype(np.intp))[0] for own, all_ in sides]
        likenesses.append(np.sum(crosses, axis=0))
        both = np.hstack([own for own, _ in sides])
        products.append(scores.cross(both, both, np.where(inside, blocks, spare))[:spare])
    for pair in range(count):
        size, pooled = pair + 1, np.zeros(())
        for likeness, own in zip(likenesses, products, strict=True):
            # Pairs may come in another order in each fold. One rotation for both sides undoes that.
            left, _, right = np.linalg.svd(likeness[:size, :size])
            turn = np.kron(np.eye(2), np.eye(count, size) @ left @ right)
            pooled = pooled + turn.T @ own @ turn
        p_values[pair] = _last_pair(pooled, size)
    return p_values


def _last_pair(products: Floats, size: int) -> float:
    """Whether the last scores still correlate once the earlier pairs are allowed for.

    Each side's earlier scores are noisy, so the other side's serve as their instruments.
    """
    cross, weights = products.sum(axis=0)[:size, size:], np.zeros((2, 2 * size))
    inverse = np.linalg.pinv(cross[:-1, :-1])
    weights[0, :size] = np.append(-cross[-1, :-1] @ inverse, 1)
    weights[1, size:] = np.append(-inverse @ cross[:-1, -1], 1)
    (uu, uv), (_, vv) = np.moveaxis(weights @ products @ weights.T, 0, -1)
    if not min(uu.sum(), vv.sum()) > 0:
        return 1.0
    uu, uv, vv = uu / uu.sum(), uv / np.sqrt(uu.sum()) / np.sqrt(vv.sum()), vv / vv.sum()
    r, freedom = np.clip(uv.sum(), 1e-12 - 1, 1 - 1e-12), max(len(uv) - size, 1)
    error = np.linalg.norm(uv - r * (uu + vv) / 2) * np.sqrt(len(uv) / freedom) / (1 - r**2)
    return core.t_tail(np.arctanh(r) / max(SHARED_TRAINING * error, 1e-300), freedom)
