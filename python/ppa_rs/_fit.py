"""Principal pairs from rows, from a time series, or from a covariance."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _ppa_core as core
from . import _stack
from ._foreign import is_remote
from ._inference.folds import chosen_shrinkage
from ._inference.study import Study, label_array
from ._input import (
    Data,
    Floats,
    Table,
    as_floats,
    as_matrix,
    as_table,
    as_trajectories,
    as_vector,
    check_indexes,
    count_axes,
    is_frame,
    names_of,
)
from ._options import (
    Missing,
    Pca,
    Shrinkage,
    ShrinkageOrAuto,
    Solver,
    as_count,
    as_flag,
    as_real,
    drops_missing,
    is_auto,
    solver_options,
)
from ._pairs import Pairs
from ._ppa_core import is_plain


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
    if is_auto(shrinkage):
        shrinkage = _auto_shrinkage(
            x, y, weights, confounds, groups, missing, stack, k=k, epsilon=epsilon, pca=pca
        )
    solver = solver_options(k, epsilon, shrinkage, pca)
    if stack is not False and as_flag(stack, "stack"):
        return Pairs(_stack.fit_tables(x, y, weights, confounds, missing, solver, bits_only=False))
    return Pairs(_fit_rows(x, y, weights, confounds, missing, solver, bits_only=False))


def _auto_shrinkage(
    x: Data,
    y: Data,
    weights: ArrayLike | None,
    confounds: Data | None,
    groups: Data | None,
    missing: Missing,
    stack: bool,
    *,
    k: int | None,
    epsilon: float | None,
    pca: Pca,
) -> Shrinkage:
    _stack.refuse_auto(stack)
    study = Study.of(x, y, confounds, missing, weights, groups=groups)
    return chosen_shrinkage(study, groups, k=k, epsilon=epsilon, pca=pca)


def _fit_rows(
    x: Data,
    y: Data,
    weights: ArrayLike | None,
    confounds: Data | None,
    missing: Missing,
    solver: Solver,
    bits_only: bool,
) -> Any:
    drop_missing = drops_missing(missing)
    if weights is None and confounds is None and is_plain(x) and is_plain(y):
        return core.fit((x, y), None, drop_missing, solver, bits_only)
    given = {"x": x, "y": y} | ({} if confounds is None else {"confounds": confounds})
    if is_remote(*given.values(), weights):
        from ._remote import rows

        result, names = rows.fit(given, weights, drop_missing, solver, bits_only)
    else:
        tables = {label: as_table(values, label) for label, values in given.items()}
        check_indexes(**tables, weights=weights)
        counts = None if weights is None else as_vector(weights, "weights")
        result = core.fit(list(tables.values()), counts, drop_missing, solver, bits_only)
        names = list(map(names_of, tables.values()))
    if not bits_only:
        result.update(zip(("x_names", "y_names", "confound_names"), names, strict=False))
    return result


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
    lag = as_count(lag, "lag")
    if not is_auto(shrinkage) and is_remote(z[0] if isinstance(z, list | tuple) and z else z):
        from ._remote import rows

        solver = solver_options(k, epsilon, shrinkage, pca, reversible)
        fields, names = rows.fit_lagged(z, lag, weights, drops_missing(missing), solver)
        return Pairs(fields | {"lag": lag, "x_names": names, "y_names": names})
    trajectories = as_trajectories(z, "z")
    longest = max(map(len, trajectories), default=lag + 1)
    if lag >= longest:
        raise ValueError(
            f"lag is {lag}, but the longest trajectory in z has only {longest} rows, so no rows "
            "pair up; use a shorter lag, and check that time runs down the rows"
        )
    counts = None if weights is None else _pair_weights(weights, trajectories, lag)
    if is_auto(shrinkage):
        study = Study(trajectories, drops_missing(missing), counts, lag)
        labels = None if groups is None else _pair_labels(groups, trajectories, lag)
        shrinkage = chosen_shrinkage(study, labels, k=k, epsilon=epsilon, pca=pca)
    solver = solver_options(k, epsilon, shrinkage, pca, reversible)
    fields = core.fit_lagged(trajectories, lag, counts, drops_missing(missing), solver)
    names = next(filter(None, map(names_of, trajectories)), None)
    return Pairs(fields | {"lag": lag, "x_names": names, "y_names": names})


def _pair_weights(weights: Data, trajectories: list[Table], lag: int) -> Floats:
    if len(trajectories) == 1 and count_axes(weights) == 1:
        weights = [weights]
    vectors = [as_vector(part, "weights") for part in weights] if np.iterable(weights) else []
    if list(map(len, vectors)) != list(map(len, trajectories)):
        raise ValueError("weights does not match z; give one weight per row of each trajectory")
    for trajectory, part in zip(trajectories, weights, strict=True):
        check_indexes(z=trajectory, weights=part)
    return np.concatenate([vector[:-lag] for vector in vectors])


def _pair_labels(groups: Data, trajectories: list[Table], lag: int) -> Data:
    labels = label_array(groups, "groups")
    if labels.shape == (len(trajectories),):
        return np.repeat(labels, [max(len(trajectory) - lag, 0) for trajectory in trajectories])
    if len(trajectories) == 1 and labels.shape == (len(trajectories[0]),):
        check_indexes(z=trajectories[0], groups=groups)
        return labels[:-lag]
    raise ValueError(
        f"groups has shape {labels.shape}; give a label per trajectory, or per row of a single one"
    )


def from_covariance(
    matrix: ArrayLike,
    *,
    split: int,
    k: int | None = None,
    epsilon: float | None = None,
    shrinkage: Shrinkage = None,
    pca: Pca = None,
    reversible: bool = False,
    mean: ArrayLike | None = None,
    n_samples: ArrayLike | None = None,
) -> Pairs:
    """Find the principal pairs of a joint covariance.

    Parameters
    ----------
    matrix : array of shape (..., p + q, p + q)
        ``[[Cx, B], [B.T, Cy]]``. It is judged at the precision of its dtype. Leading axes make a
        stack of problems; `mean` and `n_samples` may have them too, or be shared.
    split : int
        p: the first `split` columns are x.
    k, epsilon, shrinkage, pca
        As in `fit`.
    reversible : bool
        Use one map for both sides, with signed correlations. Needs p = q.
    mean : array of shape (p + q,), optional
        What encoding subtracts; zero by default.
    n_samples : float, optional
        The rows behind the matrix, for `Pairs.unbiased_information` and to refuse too few.

    Returns
    -------
    Pairs

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.from_covariance([[4.0, 1.2], [1.2, 1.0]], split=1).correlations
    array([0.6])
    """
    solver = solver_options(k, epsilon, shrinkage, pca, reversible)
    return Pairs(_fit_covariance(matrix, split, mean, n_samples, solver, bits_only=False))


def _fit_covariance(
    matrix: ArrayLike,
    split: int,
    mean: ArrayLike | None,
    n_samples: ArrayLike | None,
    solver: Solver,
    bits_only: bool,
) -> Any:
    names = None
    if type(matrix) is not np.ndarray and is_frame(matrix):
        matrix = as_table(matrix, "matrix")
        names = names_of(matrix)
        if mean is not None and is_frame(mean):
            mean = np.ravel(as_table(mean, "mean", matrix.shape[1], names))
    matrix, precision = as_floats(matrix, "matrix")
    split = as_count(split, "split")
    if matrix.ndim > 2:
        return _stack.fit_covariances(matrix, precision, split, mean, n_samples, solver, bits_only)
    if matrix.ndim < 2:
        as_matrix(matrix, "matrix")  # Refuses it.
    centre = None if mean is None else as_vector(mean, "mean")
    n = None if n_samples is None else as_real(n_samples, "n_samples")
    result = core.from_covariance(matrix, precision, split, centre, n, solver, bits_only)
    if names is not None and not bits_only:
        result["x_names"], result["y_names"] = names[:split], names[split:]
    return result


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
        shrinkage = _auto_shrinkage(
            x, y, weights, confounds, groups, missing, stack, k=k, epsilon=epsilon, pca=pca
        )
    solver = solver_options(k, epsilon, shrinkage, pca)
    if y is not None and split is None:
        fit_rows = _stack.fit_tables if as_flag(stack, "stack") else _fit_rows
        return fit_rows(x, y, weights, confounds, missing, solver, bits_only=True)
    if y is not None or split is None:
        raise TypeError("give rows as (x, y), or a covariance as (matrix, split=p), and not both")
    if weights is not None or confounds is not None or missing is not None:
        raise TypeError("weights, confounds and missing apply to rows; give x and y to use them")
    return _fit_covariance(x, split, None, None, solver, bits_only=True)
