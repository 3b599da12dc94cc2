"""The public fits. They stand above inference, which ``shrinkage="auto"`` needs."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from ._base.options import Missing, Pca, ShrinkageOrAuto, as_count, as_flag, as_solver, is_auto
from ._data.arrays import Data
from ._data.rows import Rows
from ._data.tables import as_trajectories
from ._fit.covariance import fit_covariance
from ._fit.lagged import fit_series
from ._fit.rows import fit_rows
from ._fit.stacks import fit_row_stack
from ._inference.shrinkage import chosen_shrinkage, shrinkage_for_series
from ._model.fields import with_design
from ._model.pairs import Pairs


def fit(
    x: Data,
    y: Data,
    *,
    k: int | None = None,
    epsilon: float | None = None,
    shrinkage: ShrinkageOrAuto = None,
    pca: Pca = None,
    weights: ArrayLike | None = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
    stack: bool = False,
) -> Pairs:
    """Find the principal pairs of two sets of variables (canonical correlation analysis).

    Parameters
    ----------
    x : array of shape (n, p)
    y : array of shape (n, q)
        Rows are samples. A 1-D array is one column. Neither is changed or copied. Data frames,
        Dask collections and arrays on a GPU are read where they lie.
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
        Count each row this many times.
    confounds : array of shape (n, c), optional
        Regress these out of both sides. The result's methods on rows then need them too.
    groups : array of shape (n,), optional
        A label per row, such as its subject. With ``shrinkage="auto"``, no fold splits a group.
    missing : {"raise", "drop"}, optional
        Refuse rows that hold a NaN (the default), or skip them.
    stack : bool
        Fit each table in x of shape (..., n, p) and y of shape (..., n, q) on its own. The result
        has the same leading axes. `weights` and `confounds` may have them too, or be shared.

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
    held_out = None
    if is_auto(shrinkage):
        _refuse_stack(stack)
        study = Rows.of(x, y, confounds, missing, weights, groups=groups)
        shrinkage, held_out = chosen_shrinkage(study, groups, k=k, epsilon=epsilon, pca=pca)
    solver = as_solver(k, epsilon, shrinkage, pca)
    fields_of = fit_row_stack if stack is not False and as_flag(stack, "stack") else fit_rows
    fields = fields_of(x, y, weights, confounds, missing, solver, bits_only=False)
    return Pairs(with_design(fields, groups, held_out))


def fit_lagged(
    z: Data,
    *,
    lag: int,
    reversible: bool = False,
    k: int | None = None,
    epsilon: float | None = None,
    shrinkage: ShrinkageOrAuto = None,
    pca: Pca = None,
    weights: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
) -> Pairs:
    """Pair a series with its own future (VAMP, or TICA if reversible).

    Parameters
    ----------
    z : array of shape (n, d), or a list or 3-D array of trajectories
        x is ``z[:-lag]`` and y is ``z[lag:]``. Trajectories are pooled, never joined end to start.
    lag : int
        In rows.
    reversible : bool
        Use one map for both sides, with signed correlations.
    weights : array of shape (n,), or one per trajectory, optional
        A pair of rows counts as many times as the weight of its earlier row.
    groups : array with one label per trajectory, or per row of a single one, optional
        With ``shrinkage="auto"``, no fold splits a group.
    k, epsilon, shrinkage, pca, missing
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
    lag, held_out = as_count(lag, "lag"), None
    if is_auto(shrinkage):
        z = as_trajectories(z, "z")
        shrinkage, held_out = shrinkage_for_series(
            z, lag, weights, groups, missing, k=k, epsilon=epsilon, pca=pca
        )
    solver = as_solver(k, epsilon, shrinkage, pca, reversible)
    return Pairs(with_design(vars(fit_series(z, lag, weights, missing, solver)), groups, held_out))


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
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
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
    if is_auto(shrinkage) and y is not None:
        _refuse_stack(stack)
        study = Rows.of(x, y, confounds, missing, weights, groups=groups)
        shrinkage, _ = chosen_shrinkage(study, groups, k=k, epsilon=epsilon, pca=pca)
    solver = as_solver(k, epsilon, shrinkage, pca)
    if y is not None and split is None:
        bits_of = fit_row_stack if as_flag(stack, "stack") else fit_rows
        return bits_of(x, y, weights, confounds, missing, solver, bits_only=True)
    if y is not None or split is None:
        raise TypeError("give rows as (x, y), or a covariance as (matrix, split=p), and not both")
    if weights is not None or confounds is not None or missing is not None:
        raise TypeError("weights, confounds and missing apply to rows; give x and y to use them")
    return fit_covariance(x, split, None, None, solver, bits_only=True)


def _refuse_stack(stack: bool) -> None:
    if as_flag(stack, "stack"):
        raise ValueError(
            'shrinkage="auto" chooses for one problem; for a stack give a number, such as the one '
            "that cross_validate chooses for a typical member"
        )
