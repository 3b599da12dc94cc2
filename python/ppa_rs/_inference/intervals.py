"""Bootstrap intervals."""

from __future__ import annotations

import numpy as np

from .._base import core
from .._base.options import (
    Missing,
    Pca,
    Seed,
    ShrinkageOrAuto,
    as_count,
    as_real,
    as_seed,
    as_solver,
)
from .._data.arrays import Data
from .._data.reader import read_pair
from . import progress
from .results import Intervals
from .shrinkage import observed_pairs


def bootstrap(
    x: Data,
    y: Data,
    *,
    resamples: int = 1000,
    level: float = 0.95,
    block: int | None = None,
    seed: Seed = None,
    shrinkage: ShrinkageOrAuto = None,
    pca: Pca = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
) -> Intervals:
    """Confidence intervals for the correlations, the total bits and the loadings.

    Each resample is refitted, and its pairs are matched to the original ones in order and sign.
    The intervals allow for bias, so they may lie wholly below the fitted value.

    Parameters
    ----------
    x : array of shape (n, p)
    y : array of shape (n, q)
    resamples : int
        At least 20.
    level : float
        The intended coverage. It holds for the total bits and for distinct, nonzero pairs.
    block : int, optional
        Draw this many consecutive rows (or groups) together. By default blocks are used when rows
        depend on their neighbours, at a length chosen from the autocorrelation, unless the table is
        just sorted by a condition.
    seed : int or numpy.random.Generator, optional
        A seed gives the same result on any number of threads.
    groups : array of shape (n,), optional
        A label per row, such as its subject. Whole groups are drawn; or blocks of rows, if
        consecutive groups depend on each other.
    shrinkage, pca, confounds, missing
        As in `fit`. With shrinkage, the intervals are for the shrunk population's values.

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
    from .serial import Scores, groups_are_serial, sampled_scores
    from .shuffles import in_series
    from .steps import shared_steps

    resamples, level = as_count(resamples, "resamples", least=20), as_real(level, "level")
    block, key = None if block is None else as_count(block, "block"), as_seed(seed)
    study = read_pair(
        x, y, confounds=confounds, missing=missing, groups=groups, in_memory=True, advice=""
    )
    pairs, usable = observed_pairs(study, shrinkage, pca), core.usable_rows(study)
    labels = study.labels("groups", usable)
    solver = as_solver(None, None, pairs.shrinkage, pca)
    if block is None and labels is None:
        # A sample rules most tables out, but only all the rows show short-range dependence.
        stepped = shared_steps(*sampled_scores(study, usable)[0][:2])
        block = 1 if stepped and shared_steps(*core.scores(study, solver)[:2]) else None
    elif block is None and labels is not None:
        series = in_series(labels)
        if groups_are_serial(Scores(*core.scores(study, solver)), series, labels):
            study, labels = study.taking(usable[series.order]), None
    units = None if labels is None else labels.astype(np.uintp)
    with progress.shown("bootstrap") as counter:
        found = core.bootstrap(study, solver, units, (block, resamples, level, key), counter)
    return Intervals(
        *found, level=level, resamples=resamples, grouped=units is not None, pairs=pairs
    )
