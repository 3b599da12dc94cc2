"""The Gaussian-copula route for skewed or heavy-tailed data."""

from __future__ import annotations

import numpy as np

from .._base import core
from .._base.options import Missing, drops_missing
from .._data.arrays import Data, Floats
from .._data.rows import Rows
from .._data.tables import as_table


def gaussianize(x: Data, *, missing: Missing = None) -> Floats:
    """Replace each column by the normal quantiles of its ranks.

    Pairs of the result are the same under any increasing change of a variable, and no outlier can
    dominate them. With several columns their bits can exceed the truth; see `information_bound`.

    Parameters
    ----------
    x : array of shape (n, p) or (n,)
    missing : {"raise", "drop"}, optional
        Refuse a NaN (the default), or leave it in place and rank the rest of its column, so that
        rows still pair up and a later call can drop them.

    Returns
    -------
    array of the same shape
        The standard normal quantile of ``rank / (n + 1)``. Ties share their average rank.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.gaussianize([1, 1000, 10]).round(3)
    array([-0.674,  0.674,  0.   ])
    """
    table = as_table(x, "x")
    if len(table) == 0:
        raise ValueError("x has no rows; give at least one sample")
    Rows.of_table(table, "x", drops_missing(missing)).usable()
    variables = np.array(np.asarray(table).T, dtype=np.float64, order="C")
    core.gaussianize(variables)
    return variables[0] if table.shape[1] == 1 and np.ndim(x) == 1 else variables.T
