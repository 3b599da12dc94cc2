"""Bits and covariances of a window that rolls along the rows."""

from __future__ import annotations

from contextlib import AbstractContextManager

from .._base import core
from .._base.options import Missing, Shrinkage, as_count, as_flag, drops_missing, shrinkage_per_side
from .._data.arrays import Data, Floats
from .._data.tables import as_tables
from .stacks import naming_members


def rolling_information(
    x: Data,
    y: Data,
    *,
    window: int,
    step: int = 1,
    min_rows: int | None = None,
    unbiased: bool = False,
    shrinkage: Shrinkage = None,
    missing: Missing = None,
) -> Floats:
    """The bits that x and y share in each full window. A longer window costs no more.

    Parameters
    ----------
    x, y : arrays of shape (n, p) and (n, q)
    window, step : int
        Entry i covers rows ``i * step`` up to ``i * step + window``.
    min_rows : int, optional
        A window with fewer usable rows gives NaN. By default it is half the window. Without
        shrinkage, bits always need more rows than x and y have columns.
    unbiased : bool
        Subtract each window's small-sample bias, as `Pairs.unbiased_information` does.
    shrinkage : float or (float, float), optional
        As in `fit`.
    missing : {"raise", "drop"}, optional
        Refuse a NaN (the default), or skip its row; windows keep their places.

    Returns
    -------
    array of shape ((n - window) // step + 1,)

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.rolling_information([1, 2, 3, 4, 5], [1, 3, 2, 5, 4], window=4).round(3)
    array([0.848, 0.322])
    """
    spacing = _as_spacing(window, step, min_rows)
    options = shrinkage_per_side(shrinkage), as_flag(unbiased, "unbiased")
    tables = as_tables({"x": x, "y": y})
    with _naming_windows(*spacing[:2]):
        return core.rolling_information(tables, drops_missing(missing), spacing, *options)


def rolling_covariance(
    x: Data,
    y: Data,
    *,
    window: int,
    step: int = 1,
    min_rows: int | None = None,
    missing: Missing = None,
) -> Floats:
    """The joint covariance of each full window: a stack for `from_covariance`.

    The parameters are those of `rolling_information`.

    Returns
    -------
    array of shape ((n - window) // step + 1, p + q, p + q)

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> matrices = ppa.rolling_covariance([1, 2, 3, 4, 5], [1, 3, 2, 5, 4], window=4)
    >>> ppa.from_covariance(matrices, split=1).correlations.round(3)
    array([[0.832],
           [0.6  ]])
    """
    spacing = _as_spacing(window, step, min_rows)
    tables = as_tables({"x": x, "y": y})
    with _naming_windows(*spacing[:2]):
        return core.rolling_covariance(tables, drops_missing(missing), spacing)


def _as_spacing(window: int, step: int, min_rows: int | None) -> tuple[int, int, int | None]:
    least = None if min_rows is None else as_count(min_rows, "min_rows")
    return as_count(window, "window", least=2), as_count(step, "step"), least


def _naming_windows(window: int, step: int) -> AbstractContextManager[None]:
    return naming_members(lambda i: f"window {i}, of rows {i * step} up to {i * step + window}")
