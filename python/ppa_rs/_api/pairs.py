"""The public fits. They stand above inference, which ``shrinkage="auto"`` needs."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from numpy.typing import ArrayLike

from .._base import core
from .._base.options import (
    Lags,
    Missing,
    Pca,
    ShrinkageOrAuto,
    Trials,
    WeightKind,
    as_count,
    as_flag,
    as_solver,
    is_auto,
)
from .._data.arrays import Data
from .._data.reader import POOL_TRIALS, read_pair, read_series
from .._data.rows import Rows
from .._fit.covariance import fit_covariance
from .._fit.rows import fit_rows
from .._fit.stacks import fit_row_stack
from .._model.fields import with_held_out
from .._model.pairs import Pairs


def fit(
    x: Data,
    y: Data,
    *,
    k: int | None = None,
    epsilon: float | None = None,
    shrinkage: ShrinkageOrAuto = None,
    pca: Pca = None,
    weights: ArrayLike | None = None,
    weight_kind: WeightKind = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
    x_lags: Lags = None,
    y_lags: Lags = None,
    trials: Trials = None,
    dim: Hashable | None = None,
    stack: bool = False,
) -> Pairs:
    """Find the principal pairs of two sets of variables (canonical correlation analysis).

    Parameters
    ----------
    x : array of shape (n, p)
    y : array of shape (n, q)
        Rows are samples. A 1-D array is one column. Neither is changed or copied. Data frames,
        xarrays, Dask collections and arrays on a GPU are read where they lie.
    k : int, optional
        Keep only the leading pairs. By default there are min(rank x, rank y).
    epsilon : float, optional
        Drop each side's directions whose standardised eigenvalue is below this share of the
        largest. By default only rounding noise is dropped.
    shrinkage : float, (float, float) or "auto", optional
        Use ``(1 - s) T + s diag(T)`` for the covariance ``T`` (ridge CCA), with ``s`` in [0, 1).
        Needed when there are about as many columns as rows, or more. "auto" takes the value that
        `cross_validate` chooses.
    pca : int, float or a pair of them, optional
        First cut each side to this many principal components, or to this share of its variance
        (SVCCA). Maps and loadings stay in the original variables.
    weights : array of shape (n,), optional
        Whole numbers count rows. Any others are relative, and their scale changes nothing.
    weight_kind : {"counts", "relative"}, optional
        Say which they are.
    confounds : array of shape (n, c), optional
        Regress these out of both sides. Text and categories become indicator columns. The result's
        methods on rows then need them too.
    groups : array of shape (n,), optional
        A label per row, such as its subject. With ``shrinkage="auto"``, no fold splits a group.
    missing : {"raise", "drop", "impute"}, optional
        Refuse rows that hold a NaN (the default), skip them, or fill each gap from the same side's
        other values in its row. With the last two, columns with no value at all are left out.
    x_lags, y_lags : list of int, optional
        Replace a side by its copies at these lags: lag l is the row l steps earlier, and may be
        negative. Rows that lack a copy are left out. On a date index, steps are those of its grid.
    trials : {"pool", "residual"}, optional
        x is (trials, time, p), or a list of trials. Their rows are pooled, each trial is a group,
        and no lag crosses one. "residual" first subtracts the mean over trials at each time.
    dim : str, optional
        The dimension of xarrays that holds the samples: by default "time", or the only one that x
        and y share. The others are flattened.
    stack : bool
        Fit each table in x of shape (..., n, p) and y of shape (..., n, q) on its own. The leading
        axes, which `weights` and `confounds` may have too, are broadcast.

    Returns
    -------
    Pairs

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(100_000, 3))
    >>> y = x[:, :2] * [1.0, 0.5] + rng.normal(size=(100_000, 2))
    >>> ppa.fit(x, y).correlations.round(2)
    array([0.71, 0.45])
    """
    # A small fit takes 11 µs, so arrays with no option on reading go straight to the core.
    plain = weights is None and weight_kind is None and groups is None and missing is None
    plain = plain and x_lags is None and y_lags is None and trials is None and dim is None
    if plain and stack is False and type(shrinkage) is not str:
        arrays = (x, y) if confounds is None else (x, y, confounds)
        fields = core.fit_plain(arrays, None, as_solver(k, epsilon, shrinkage, pca), False)
        if fields is not None:
            return Pairs(fields)
    reading = weights, weight_kind, confounds, groups, missing, x_lags, y_lags, trials, dim
    return Pairs(_fit_sides(x, y, (k, epsilon, shrinkage, pca), reading, stack, bits_only=False))


Solving = tuple[int | None, float | None, ShrinkageOrAuto, Pca]
"""k, epsilon, shrinkage and pca."""
_SEVERAL = f"{POOL_TRIALS}; for separate fits pass stack=True"
_READING = "weights weight_kind confounds groups missing x_lags y_lags trials dim".split()  # noqa: SIM905


def _fit_sides(
    x: Data, y: Data, solving: Solving, reading: tuple[Any, ...], stack: bool, bits_only: bool
) -> Any:
    """The fields or the bits. `reading` has a value for each of `_READING`."""
    options, auto = dict(zip(_READING, reading)), is_auto(solving[2])  # noqa: B905
    if stack is False or not as_flag(stack, "stack"):
        rows = read_pair(x, y, advice=POOL_TRIALS if auto else _SEVERAL, **options)
        return _fit_read(rows, solving, False, bits_only)
    if auto:
        raise ValueError(
            'shrinkage="auto" chooses for one problem; for a stack give a number, such as the one '
            "that cross_validate chooses for a typical member"
        )
    return fit_row_stack(x, y, as_solver(*solving), bits_only, **options)


def _fit_read(rows: Rows, solving: Solving, reversible: bool, bits_only: bool) -> Any:
    k, epsilon, shrinkage, pca = solving
    held_out = None
    if is_auto(shrinkage):
        from .._inference.shrinkage import chosen_shrinkage

        shrinkage, held_out = chosen_shrinkage(
            rows, k=k, epsilon=epsilon, pca=pca, reversible=reversible
        )
    found = fit_rows(rows, as_solver(k, epsilon, shrinkage, pca, reversible), bits_only)
    return found if bits_only else with_held_out(found, held_out)


def fit_lagged(
    z: Data,
    *,
    lag: int,
    delays: int = 1,
    reversible: bool = False,
    k: int | None = None,
    epsilon: float | None = None,
    shrinkage: ShrinkageOrAuto = None,
    pca: Pca = None,
    weights: Data | None = None,
    weight_kind: WeightKind = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
    trials: Trials = None,
    dim: Hashable | None = None,
) -> Pairs:
    """Pair a series with its own future (VAMP, or TICA if reversible).

    Parameters
    ----------
    z : array of shape (n, d), or a list or 3-D array of trajectories
        x is ``z[:-lag]`` and y is ``z[lag:]``. Trajectories are pooled, never joined end to start.
    lag : int
        In rows, or on a date index in steps of its grid.
    delays : int
        x is this many rows up to t, latest first; y is as many from t + lag on, earliest first.
    reversible : bool
        Use one map for both sides, with signed correlations.
    weights, confounds, groups : optional
        As in `fit`, for each row or for each trajectory. A pair of rows has those of its row t.
    k, epsilon, shrinkage, pca, weight_kind, missing, trials, dim
        As in `fit`. Dropping a row drops the pairs that touch it; its neighbours keep their times.

    Returns
    -------
    Pairs
        With `lag` and `timescales`.

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> noise = np.random.default_rng(0).normal(size=200_000)
    >>> z = np.convolve(noise, 0.9 ** np.arange(200), "valid")
    >>> ppa.fit_lagged(z, lag=2).correlations.round(2)
    array([0.81])
    """
    lag = as_count(lag, "lag")
    plain = weights is None and weight_kind is None and confounds is None and groups is None
    plain = plain and missing is None and trials is None and dim is None
    if plain and type(delays) is int and delays == 1 and type(shrinkage) is not str:
        solver = as_solver(k, epsilon, shrinkage, pca, reversible)
        if (fields := core.fit_plain((z,), lag, solver, False)) is not None:
            return Pairs(fields | {"lag": lag})
    rows = read_series(
        z,
        lag,
        delays,
        weights=weights,
        weight_kind=weight_kind,
        confounds=confounds,
        groups=groups,
        missing=missing,
        trials=trials,
        dim=dim,
    )
    return Pairs(_fit_read(rows, (k, epsilon, shrinkage, pca), reversible, bits_only=False))


def mutual_information(
    x: Data,
    y: Data | None = None,
    *,
    split: int | None = None,
    k: int | None = None,
    epsilon: float | None = None,
    shrinkage: ShrinkageOrAuto = None,
    pca: Pca = None,
    weights: ArrayLike | None = None,
    weight_kind: WeightKind = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
    x_lags: Lags = None,
    y_lags: Lags = None,
    trials: Trials = None,
    dim: Hashable | None = None,
    stack: bool = False,
) -> Any:
    """The bits that x and y share, without the cost of the maps.

    Call it as ``mutual_information(x, y)`` on rows, with the options of `fit`, or as
    ``mutual_information(matrix, split=p)`` on a joint covariance.

    Returns
    -------
    float, or an array with a stack's leading axes
        Exact for Gaussian data; otherwise the bits in the linear dependence. ``inf`` if some
        combination of y is exactly a combination of x.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> round(ppa.mutual_information([[1.0, 0.6], [0.6, 1.0]], split=1), 4)
    0.3219
    """
    plain = weights is None and weight_kind is None and confounds is None and groups is None
    plain = plain and missing is None and x_lags is None and y_lags is None and trials is None
    if plain and dim is None and split is None and stack is False and type(shrinkage) is not str:
        bits = core.fit_plain((x, y), None, as_solver(k, epsilon, shrinkage, pca), True)
        if bits is not None:
            return bits
    reading = weights, weight_kind, confounds, groups, missing, x_lags, y_lags, trials, dim
    if y is not None and split is None:
        return _fit_sides(x, y, (k, epsilon, shrinkage, pca), reading, stack, bits_only=True)
    if y is not None or split is None:
        raise TypeError("give rows as (x, y), or a covariance as (matrix, split=p), and not both")
    if not (plain and dim is None):
        name = next(name for name, v in zip(_READING, reading, strict=True) if v is not None)
        raise TypeError(f"{name} applies to rows; give x and y to use it, or leave it out")
    solver = as_solver(k, epsilon, shrinkage, pca)
    return fit_covariance(x, split, None, None, solver, bits_only=True)
