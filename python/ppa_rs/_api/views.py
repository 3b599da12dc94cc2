"""The public calls on many views."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from .._base.options import (
    Lags,
    Missing,
    PerView,
    Trials,
    WeightKind,
    check_choice,
    is_auto,
    solver_for_views,
)
from .._data.arrays import Data
from .._data.views import Given, Views
from .._fit.rows import with_input
from .._fit.tasks import solve_rows, task_of
from .._inference.shrinkage import fit_chosen
from .._inference.study import Model
from .._model.components import Components, view_prefixes
from .._model.pairwise import Pairwise


def fit_views(
    views: Views,
    *,
    k: int | None = None,
    shared_map: bool = False,
    epsilon: float | None = None,
    shrinkage: PerView | Literal["auto"] = None,
    pca: PerView = None,
    weights: ArrayLike | None = None,
    weight_kind: WeightKind = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
    lags: Mapping[Any, Lags] | None = None,
    trials: Trials = None,
    dim: Hashable | None = None,
) -> Components:
    """Find what several sets of variables share (multiset or generalised CCA, by MAXVAR).

    Two views give exactly the pairs of `fit`.

    Parameters
    ----------
    views : list or dict of arrays of shape (n, columns)
        Each is anything that `fit` takes as x. A 3-D array is a list along its first axis.
    k : int, optional
        Keep only the leading components. By default there are as many as the least rank.
    shared_map : bool
        Use one map for all views, which then need the same columns, as for subjects who saw one
        stimulus (correlated components analysis). Memory then grows only linearly with the views.
    shrinkage, pca : one value, or a tuple or a dict of one for each view
        As in `fit`.
    lags : dict, optional
        For some views, by name or place, what `x_lags` is for x.
    epsilon, weights, weight_kind, confounds, groups, missing, trials, dim
        As in `fit`.

    Returns
    -------
    Components

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> rng = np.random.default_rng(0)
    >>> shared = rng.normal(size=(100_000, 1))
    >>> views = [shared * [1, 0] + rng.normal(size=(100_000, 2)) for _ in range(4)]
    >>> ppa.fit_views(views).correlations.round(2)
    array([0.5, 0. ])
    """
    given, task = Given.of(views), task_of(shared_map)
    rows = given.read(
        lags,
        weights=weights,
        weight_kind=weight_kind,
        confounds=confounds,
        groups=groups,
        missing=missing,
        trials=trials,
        dim=dim,
    )
    if is_auto(shrinkage):
        model = Model(k, shrinkage, pca, views=given, shared_map=shared_map, epsilon=epsilon)
        found: Components = fit_chosen(rows, model)
        return found
    fields = solve_rows(rows, task, solver_for_views(given.names, k, epsilon, shrinkage, pca))
    fields = with_input(fields, rows, view_prefixes(len(given.names)))
    return Components.of(fields, given.keys, shared_map)


def pairwise(
    views: Views,
    *,
    epsilon: float | None = None,
    shrinkage: PerView = None,
    pca: PerView = None,
    weights: ArrayLike | None = None,
    weight_kind: WeightKind = None,
    confounds: Data | None = None,
    missing: Missing = None,
    trials: Literal["pool"] | None = None,
    dim: Hashable | None = None,
) -> Pairwise:
    """Compare each two views, such as a network's layers: bits, mean correlation (SVCCA) and CKA.

    Each view is whitened once. CKA needs the rows, so any on a cluster or a device are fetched; for
    rows too many for memory, use `Covariance.pairwise`.

    Parameters
    ----------
    views, epsilon, shrinkage, pca, weights, weight_kind, confounds, missing, trials, dim
        As in `fit_views`. A row that is dropped from one view is dropped from all.

    Returns
    -------
    Pairwise

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> first, noise = np.random.default_rng(0).normal(size=(2, 10_000, 4))
    >>> ppa.pairwise([first, first + noise, noise]).cka.round(1) + 0
    array([[1. , 0.5, 0. ],
           [0.5, 1. , 0.5],
           [0. , 0.5, 1. ]])
    """
    # Removing each time's mean would bias CKA by more than it corrects for.
    check_choice(trials, "trials", "pool")
    given = Given.of(views)
    rows = given.read(
        weights=weights,
        weight_kind=weight_kind,
        confounds=confounds,
        missing=missing,
        trials=trials,
        dim=dim,
        in_memory=True,
    )
    fields = solve_rows(
        rows, "pairwise", solver_for_views(given.names, None, epsilon, shrinkage, pca)
    )
    return Pairwise(names=given.names, weight_kind=rows.weight_kind, **fields)
