"""Bits and covariances of a window that rolls along the rows."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .._base import core
from .._base.options import Missing, Shrinkage, as_count, as_flag, drops_missing, shrinkage_per_side
from .._data.arrays import Data
from .._data.foreign import is_xarray
from .._data.reader import read_pair
from .._data.results import matrices_like, series_like
from .._data.tables import is_frame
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
    dim: Hashable | None = None,
    labelled: bool = False,
) -> Any:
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
    dim : str, optional
        As in `fit`.
    labelled : bool
        For frames or xarrays give the same kind, with each window labelled by its last row.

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
    drop_missing = drops_missing(missing)
    rows = read_pair(x, y, missing=missing, dim=dim, in_memory=True, advice="")
    tables = [table for (table,) in rows.tables]
    with _naming_windows(*spacing[:2]):
        bits = core.rolling_information(tables, drop_missing, spacing, *options)
    if not as_flag(labelled, "labelled"):
        return bits
    return series_like(_labelled_side(x, y), bits, "bits", rows.dims, _last_rows(*spacing[:2]))


def rolling_covariance(
    x: Data,
    y: Data,
    *,
    window: int,
    step: int = 1,
    min_rows: int | None = None,
    missing: Missing = None,
    dim: Hashable | None = None,
    labelled: bool = False,
) -> Any:
    """The joint covariance of each full window: a stack for `from_covariance`.

    The parameters are those of `rolling_information`.

    Returns
    -------
    array of shape ((n - window) // step + 1, p + q, p + q)
        As a frame it has a row for each window and variable, as in pandas' ``rolling().cov()``.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> matrices = ppa.rolling_covariance([1, 2, 3, 4, 5], [1, 3, 2, 5, 4], window=4)
    >>> ppa.from_covariance(matrices, split=1).correlations.round(3)
    array([[0.832],
           [0.6  ]])
    """
    spacing, drop_missing = _as_spacing(window, step, min_rows), drops_missing(missing)
    rows = read_pair(x, y, missing=missing, dim=dim, in_memory=True, advice="")
    tables = [table for (table,) in rows.tables]
    with _naming_windows(*spacing[:2]):
        matrices = core.rolling_covariance(tables, drop_missing, spacing)
    names: list[str] = []
    for label, schema, width in zip("xy", rows.schemas, rows.widths, strict=True):
        if schema.empty is not None:
            empty = len(names) + np.flatnonzero(schema.empty)
            matrices[:, empty] = matrices[:, :, empty] = np.nan
        names += schema.names or (f"{label}{i}" for i in range(width))
    if not as_flag(labelled, "labelled"):
        return matrices
    return matrices_like(_labelled_side(x, y), matrices, names, rows.dims, _last_rows(*spacing[:2]))


def _labelled_side(x: Data, y: Data) -> Data:
    return x if is_frame(x) or is_xarray(x) else y


def _last_rows(window: int, step: int) -> slice:
    return slice(window - 1, None, step)


def _as_spacing(window: int, step: int, min_rows: int | None) -> tuple[int, int, int | None]:
    least = None if min_rows is None else as_count(min_rows, "min_rows")
    return as_count(window, "window", least=2), as_count(step, "step"), least


def _naming_windows(window: int, step: int) -> AbstractContextManager[None]:
    return naming_members(lambda i: f"window {i}, of rows {i * step} up to {i * step + window}")
