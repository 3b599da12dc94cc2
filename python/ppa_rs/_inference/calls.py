"""The three public calls. They check their options, and load the rest on first use."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .._base import core
from .._base.options import (
    Keep,
    Lags,
    Missing,
    Pca,
    PerView,
    Seed,
    ShrinkageOrAuto,
    Trials,
    WeightKind,
    as_count,
    as_real,
    as_seed,
    check_choice,
    imputes,
)
from .._data.arrays import Data, Floats
from .._data.views import Views
from .._model.pairs import Pairs
from .results import HeldOut, Intervals, Significance
from .study import read_study, refuse


def significance(
    x: Data | Pairs | None = None,
    y: Data | None = None,
    *,
    method: Literal["auto", "wilks", "permutation", "shift"] = "auto",
    statistic: Literal["bits", "largest"] | None = None,
    resamples: int = 1000,
    permutations: Data | None = None,
    seed: Seed = None,
    within: Data | None = None,
    k: int | None = None,
    shrinkage: ShrinkageOrAuto | PerView = None,
    pca: Pca | PerView = None,
    keep: Keep | None = None,
    views: Views | None = None,
    shared_map: bool = False,
    lags: Mapping[Any, Lags] | None = None,
    lag: int | None = None,
    delays: int | None = None,
    reversible: bool = False,
    weights: Data | None = None,
    weight_kind: WeightKind = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
    x_lags: Lags = None,
    y_lags: Lags = None,
    trials: Trials = None,
    dim: Hashable | None = None,
) -> Significance:
    """Test, for each pair, whether x and y are correlated in anything from that pair on.

    The default test flips the signs of blocks of rows. It holds for independent rows, time series
    and groups, and under changing volatility.

    Parameters
    ----------
    x : array of shape (n, p), or Pairs
        `Pairs`, such as those of a covariance with `n_samples`, get Wilks's test.
    y : array of shape (n, q)
    method : {"auto", "permutation", "shift", "wilks"}
        "permutation" shuffles rows or groups that you state to be independent. "wilks" gives the
        textbook tests, for independent Gaussian rows and no shrinkage. With "shift", a pair must
        also stand out as one series slides along the other.
    statistic : {"bits", "largest"}, optional
        The bits from each pair on suit many weak pairs, and the largest correlation one strong pair
        among many columns. By default both are judged, against one joint null distribution.
    resamples : int
        The smallest possible p-value is ``1 / (resamples + 1)``.
    permutations : array of shape (resamples, n), optional
        Your own orders of y's rows, for a spatial or family design. It implies "permutation".
    seed : int or numpy.random.Generator, optional
        A seed gives the same result on any number of threads.
    within : array of shape (n,), optional
        A label per row, such as its site. Each label's mean is removed, so what differs between
        labels is no evidence. Permutations and shifts keep rows among their own label.
    k : int, optional
        Test only the leading pairs.
    groups : array of shape (n,), optional
        A label per row, such as its subject. Groups are kept whole, and there must be six or more.
    keep : int, (int, int) or "auto", optional
        Test the pairs of `fit_sparse`, on rows that each search has not seen.
    views, shared_map, lags
        As in `fit_views`, in place of x and y.
    lag, delays, reversible
        As in `fit_lagged`. Leave y out: x is then one series, or a list of trajectories.
    shrinkage, pca, weights, weight_kind, confounds, missing, x_lags, y_lags, trials, dim
        As in `fit`.

    Returns
    -------
    Significance

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> ppa.significance(x, x * [1, 0, 0] + noise, seed=0).count()
    1
    """
    given = dict(locals())
    from .significance import of_model, of_pairs, of_rows

    if not isinstance(method, str) or method not in ("auto", "wilks", "permutation", "shift"):
        raise ValueError(f'method is {method!r}; give "auto", "permutation", "shift" or "wilks"')
    check_choice(statistic, "statistic", "bits", "largest")
    draws = as_count(resamples, "resamples"), as_seed(seed)
    k = given["k"] = None if k is None else as_count(k, "k")
    if isinstance(x, Pairs):
        return of_pairs(x, k, given)
    if within is not None and imputes(missing):
        raise ValueError(
            'with within, missing="impute" would fill gaps before the labels\' means are removed, '
            "which invents dependence; give the labels as confounds, as text or categories"
        )
    if views is not None or keep is not None:
        refuse(given, ("within",), "does not go with views or keep; give the labels as confounds")
        others = {"method": method != "auto", "statistic": None if keep is None else statistic}
        refuse(
            given | others,
            ("method", "statistic", "permutations"),
            "is for two sides and all their columns; leave it out",
        )
        return of_model(*read_study(given), statistic, draws)
    rows, model = read_study(given, within=within, in_memory=within is not None)
    return of_rows(rows, model, method, statistic, draws, permutations)


def bootstrap(
    x: Data | None = None,
    y: Data | None = None,
    *,
    resamples: int = 1000,
    level: float = 0.95,
    block: int | None = None,
    seed: Seed = None,
    k: int | None = None,
    shrinkage: ShrinkageOrAuto | PerView = None,
    pca: Pca | PerView = None,
    keep: Keep | None = None,
    views: Views | None = None,
    shared_map: bool = False,
    lags: Mapping[Any, Lags] | None = None,
    lag: int | None = None,
    delays: int | None = None,
    reversible: bool = False,
    weights: Data | None = None,
    weight_kind: WeightKind = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
    x_lags: Lags = None,
    y_lags: Lags = None,
    trials: Trials = None,
    dim: Hashable | None = None,
) -> Intervals:
    """Confidence intervals for the correlations, the total bits, the loadings and any timescales.

    Each resample of blocks of rows is refitted, and its pairs are matched to the original ones in
    order and sign. The intervals allow for bias, so they may lie wholly below the fitted value.

    Parameters
    ----------
    x : array of shape (n, p)
    y : array of shape (n, q)
    resamples : int
        At least 20.
    level : float
        The intended coverage. It holds for the total bits and for distinct, nonzero pairs.
    block : int, optional
        Draw this many consecutive rows (or groups) together; 1 states that they are independent. By
        default blocks are as long as the rows' dependence, or that of their volatility, needs.
    seed : int or numpy.random.Generator, optional
        A seed gives the same result on any number of threads.
    groups : array of shape (n,), optional
        A label per row, such as its subject. Groups are drawn whole.
    shrinkage : float, (float, float) or "auto", optional
        The intervals are then for the shrunk population's correlations and bits, and for the
        loadings of its real scores.
    keep : int, (int, int) or "auto", optional
        Repeat the search of `fit_sparse` in each resample, and count each variable's selections.
    views, shared_map, lags
        As in `fit_views`, in place of x and y.
    lag, delays, reversible
        As in `fit_lagged`. Leave y out: x is then one series, or a list of trajectories.
    k, pca, weights, weight_kind, confounds, missing, x_lags, y_lags, trials, dim
        As in `fit`.

    Returns
    -------
    Intervals

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> low, high = ppa.bootstrap(x, x * [1, 0, 0] + noise, seed=0).correlations[0]
    >>> print(low < np.sqrt(0.5) < high)
    True
    """
    given = dict(locals())
    from .bootstrap import intervals

    draws = as_count(resamples, "resamples", least=20), as_seed(seed)
    if not 0 < (level := as_real(level, "level")) < 1:
        raise ValueError(f"level is {level:g}; give a number in (0, 1), such as 0.95")
    block = None if block is None else as_count(block, "block")
    return intervals(*read_study(given), level, block, draws)


def cross_validate(
    x: Data | None = None,
    y: Data | None = None,
    *,
    k: int | None = None,
    folds: int | Data = 5,
    seed: Seed = None,
    shrinkage: ShrinkageOrAuto | PerView | Sequence[float] | Floats = "auto",
    pca: Pca | PerView | Sequence[Pca] | Literal["auto"] = None,
    keep: Keep | Sequence[Keep] | None = None,
    views: Views | None = None,
    shared_map: bool = False,
    lags: Mapping[Any, Lags] | None = None,
    lag: int | None = None,
    delays: int | None = None,
    reversible: bool = False,
    weights: Data | None = None,
    weight_kind: WeightKind = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
    x_lags: Lags = None,
    y_lags: Lags = None,
    trials: Trials = None,
    dim: Hashable | None = None,
) -> HeldOut:
    """Fit on some rows, and measure each pair's correlation on the others.

    A series is held out in runs. Other rows are dealt out, so that in a sorted table every fold has
    every level. Means, standard deviations, principal components and confound coefficients all come
    from the rows outside the fold.

    Parameters
    ----------
    x : array of shape (n, p)
    y : array of shape (n, q)
    k : int, optional
        How many pairs to check; by default all.
    folds : int, or array of shape (n,)
        How many, or a label per row that names its fold.
    seed : int or numpy.random.Generator, optional
        For another dealing than the fixed one that ``shrinkage="auto"`` uses in every call.
    shrinkage : "auto", float, (float, float), or a list or array of them
        A list or an array is a grid, whose best value wins; values too small for the number of
        rows are left out. A tuple of two is one value per side. "auto" tries a standard grid, and
        of the values that do about equally well takes the smallest (for wide data, the nearest
        to 0.5).
    pca : "auto", as in `fit`, or a list of such values, optional
        A list is a grid, and a tuple one value per side.
    groups : array of shape (n,), optional
        A label per row, such as its subject. No group is split between folds.
    keep : int, (int, int) or "auto", optional
        Check the pairs of `fit_sparse`. A list is a grid. ``shrinkage=None`` is that fit's default.
    views, shared_map, lags
        As in `fit_views`, in place of x and y.
    lag, delays, reversible
        As in `fit_lagged`. Leave y out: x is then one series, or a list of trajectories.
    weights, weight_kind, confounds, missing, x_lags, y_lags, trials, dim
        As in `fit`.

    Returns
    -------
    HeldOut

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 5000, 3))
    >>> ppa.cross_validate(x, x * [1.0, 0.5, 0.0] + noise, k=2).correlations.round(1)
    array([0.7, 0.4])
    """
    given = dict(locals())
    from .held_out import as_cuts, folds_to_score, held_out
    from .searches import search, structure_of
    from .structure import FOLD_SEED, fold_labels

    key = FOLD_SEED if seed is None else as_seed(seed)
    rows, model = read_study(given)
    if rows.place is None:
        core.require_room(2.0 * rows.length, "the fold of each row")
    if np.iterable(folds) and not isinstance(folds, str):
        structure = structure_of(rows, model, fold_labels(rows, folds))
        owners = structure.units
    else:
        count = as_count(folds, "folds", 2)
        structure = structure_of(rows, model)
        owners = folds_to_score(structure, count, key)
    if not model.is_of_pairs:
        check = search(structure, model, owners, in_full=True).check
        assert check is not None
        return check
    cuts = as_cuts(pca, structure)
    return held_out(
        structure, shrinkage, folds=owners, k=k, reversible=reversible, cuts=cuts, in_full=True
    )
