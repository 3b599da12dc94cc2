"""Tests of whether there is anything from each pair on."""

from __future__ import annotations

from typing import Literal

import numpy as np  # noqa: F401 (typing.get_type_hints needs it for `Seed`)

from .._base import core
from .._base.options import Missing, Pca, Seed, ShrinkageOrAuto, as_count, as_seed
from .._data.arrays import Data
from .._data.reader import read_pair
from .._model.pairs import Pairs
from .results import Significance
from .shrinkage import observed_pairs

Method = Literal["auto", "wilks", "permutation", "shift"]


def significance(
    x: Data,
    y: Data,
    *,
    method: Method = "auto",
    resamples: int = 1000,
    seed: Seed = None,
    within: Data | None = None,
    shrinkage: ShrinkageOrAuto = None,
    pca: Pca = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
) -> Significance:
    """Test, for each pair, whether x and y share anything from that pair on.

    Parameters
    ----------
    x : array of shape (n, p)
    y : array of shape (n, q)
    method : {"auto", "permutation", "shift", "wilks"}
        "permutation" shuffles independent rows or groups. "shift" slides one time series along the
        other. "auto" shifts when both sides' rows (or groups) depend on their neighbours, and
        otherwise permutes. "wilks" is Rao's F approximation, for independent Gaussian rows and no
        shrinkage.
    resamples : int
        The smallest possible p-value is ``1 / (resamples + 1)``. A series has only n − 1 shifts.
    seed : int or numpy.random.Generator, optional
        A seed gives the same result on any number of threads.
    within : array of shape (n,), optional
        A label per row, such as its site. Rows move only among those with the same label, so what
        differs between labels is no evidence.
    groups : array of shape (n,), optional
        A label per row, such as its subject. Groups move whole. If consecutive groups depend on
        each other, a pair must also pass the shift test.
    shrinkage, pca, confounds, missing
        As in `fit`.

    Returns
    -------
    Significance

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> test = ppa.significance(x, x * [1, 0, 0] + noise, seed=0)
    >>> test.method, test.count()
    ('permutation', 1)
    """
    if not isinstance(method, str) or method not in ("auto", "wilks", "permutation", "shift"):
        raise ValueError(f'method is {method!r}; give "auto", "permutation", "shift" or "wilks"')
    draws = (as_count(resamples, "resamples"), as_seed(seed))
    study = read_pair(
        x,
        y,
        confounds=confounds,
        missing=missing,
        groups=groups,
        within=within,
        in_memory=True,
        advice="",
    )
    pairs = observed_pairs(study, shrinkage, pca)
    if method == "wilks":
        if any(pairs.shrinkage) or isinstance(shrinkage, str):
            raise ValueError('Wilks\'s test does not hold with shrinkage; use method="auto"')
        if groups is not None or within is not None:
            raise ValueError(
                "Wilks's test takes all rows as independent, so it cannot honour groups or within; "
                'use method="auto"'
            )
        return _wilks(pairs)

    from .resampling import resampled_test

    return resampled_test(pairs, study, pca, groups, within, method, draws)


def _wilks(pairs: Pairs) -> Significance:
    residual_df = (pairs.n_samples or 0) - 1 - pairs.confound_rank
    table = core.wilks(pairs.information.tolist(), pairs.rank, residual_df)
    return Significance(
        table[:, 4], "wilks", pairs, f_values=table[:, 1], degrees_of_freedom=table[:, 2:4]
    )
