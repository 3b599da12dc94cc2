"""The public call for sparse pairs."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np  # noqa: F401 (`Seed` names it.)
from numpy.typing import ArrayLike

from .._base.options import (
    Keep,
    Lags,
    Missing,
    Seed,
    ShrinkageOrAuto,
    Trials,
    WeightKind,
    as_keep,
    as_seed,
    is_auto,
    sparse_solver,
)
from .._data.arrays import Data
from .._data.reader import read_pair
from .._fit.rows import with_input
from .._fit.tasks import solve_rows
from .._inference import progress
from .._inference.shrinkage import fit_chosen
from .._inference.study import Model
from .._model.sparse import SparsePairs


def fit_sparse(
    x: Data,
    y: Data,
    *,
    keep: Keep,
    k: int = 1,
    shrinkage: ShrinkageOrAuto = None,
    weights: ArrayLike | None = None,
    weight_kind: WeightKind = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
    x_lags: Lags = None,
    y_lags: Lags = None,
    trials: Trials = None,
    dim: Hashable | None = None,
    seed: Seed = None,
) -> SparsePairs:
    """Find pairs that each use only `keep` of the variables (sparse CCA).

    It searches for the subsets with the largest shrunk canonical correlation. Units do not matter,
    and correlations within a side are allowed for. Each later pair is sought in what the earlier
    ones leave.

    Parameters
    ----------
    x : array of shape (n, p)
    y : array of shape (n, q)
        As in `fit`, and of any width.
    keep : int, (int, int) or "auto"
        How many variables each map has. "auto" takes the count that `cross_validate` chooses.
    k : int
        The number of pairs.
    shrinkage : float, (float, float) or "auto", optional
        As in `fit`. Less suits variables that matter only together, and more suits those that each
        show the signal. By default it is next to nothing for many rows, and 0.5 for few.
    weights, weight_kind, confounds, groups, missing, x_lags, y_lags, trials, dim
        As in `fit`.
    seed : int or numpy.random.Generator, optional
        For the folds of "auto", which are otherwise fixed. The search draws no random numbers.

    Returns
    -------
    SparsePairs

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 500))
    >>> y[:, 7] += 2 * x[:, 3] + x[:, 40]
    >>> found = ppa.fit_sparse(x, y, keep=(2, 1))
    >>> found.x_selected, found.y_selected
    ([[3, 40]], [[7]])
    """
    as_seed(seed)
    rows = read_pair(
        x,
        y,
        weights=weights,
        weight_kind=weight_kind,
        confounds=confounds,
        groups=groups,
        missing=missing,
        x_lags=x_lags,
        y_lags=y_lags,
        trials=trials,
        dim=dim,
    )
    if is_auto(keep) or is_auto(shrinkage):
        found: SparsePairs = fit_chosen(rows, Model(k, shrinkage, keep=keep), seed)
        return found
    counts = as_keep(keep)
    with progress.shown("sparse pairs") as counter:
        try:
            fields = solve_rows(rows, counts, sparse_solver(k, shrinkage), counter)
        except ValueError as error:
            if not hasattr(error, "too_few_rows") or shrinkage is None:
                raise
            raise ValueError(
                f"keep is {keep}, but x and y have so few usable rows that as many variables force "
                "a correlation of 1; give more rows or a smaller keep, or leave shrinkage out"
            ) from None
    return SparsePairs(with_input(fields, rows) | {"keep": counts})
