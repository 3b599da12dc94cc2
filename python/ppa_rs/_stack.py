"""Stacks: many problems of one shape, whose results have the same leading axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _ppa_core as core
from ._input import (
    Data,
    Floats,
    as_floats,
    as_numbers,
    as_trajectories,
    as_vector,
    check_indexes,
    is_frame,
)
from ._options import Missing, Solver, as_flag, drops_missing

if TYPE_CHECKING:
    from ._pairs import Pairs
    from ._report import Report

Shape = tuple[int, ...]

COUNTS = ("rank", "n_samples", "rows_dropped", "confound_rank")
"""The fields that are numbers for one problem, and may be arrays for a stack."""


def fit_covariances(
    matrices: Floats,
    precision: float,
    split: int,
    mean: ArrayLike | None,
    n_samples: ArrayLike | None,
    solver: Solver,
    bits_only: bool,
) -> Any:
    """The fields of a stack of `Pairs`, or an array of bits."""
    leading, width = matrices.shape[:-2], matrices.shape[-1]
    if matrices.shape[-2] != width:
        raise ValueError(
            f"matrix has shape {matrices.shape}, but a stack of covariances is square in its last "
            "two axes; for stacks of rows, call fit(x, y, stack=True)"
        )
    if split >= width:
        raise ValueError(
            f"split is {split}, but the matrices have {width} columns; give the number that "
            "belong to x, leaving at least one for each side"
        )
    means = None if mean is None else _for_each_member(mean, "mean", leading, (width,))
    counts = None if n_samples is None else _for_each_member(n_samples, "n_samples", leading, ())
    with _naming_members(leading):
        result = core.from_covariance_stack(
            _flattened(matrices, leading),
            precision,
            split,
            None if means is None else _flattened(means, leading),
            None if counts is None else _flattened(counts, leading),
            solver,
            bits_only,
        )
    if bits_only:
        return result.reshape(leading)
    fields = _as_fields(result, leading, solver)
    if not fields.get("reversible"):
        means = _frozen(np.zeros((*leading, width)) if means is None else means.copy())
        fields["x_mean"], fields["y_mean"] = means[..., :split], means[..., split:]
    if counts is not None:
        fields["n_samples"] = _frozen(counts.copy())
    return fields


def fit_tables(
    x: Data,
    y: Data,
    weights: ArrayLike | None,
    confounds: Data | None,
    missing: Missing,
    solver: Solver,
    bits_only: bool,
) -> Any:
    """The fields of a stack of `Pairs`, or an array of bits."""
    x, y, confounds, weights = _without_labels(x=x, y=y, confounds=confounds, weights=weights)
    tables = [_as_tables(x, "x"), _as_tables(y, "y")]
    x_shape, y_shape = (array.shape for array, _ in tables)
    if x_shape[:-1] != y_shape[:-1]:
        raise ValueError(
            f"x has shape {x_shape} and y has shape {y_shape}; with stack=True give (..., n, p) "
            "and (..., n, q), alike in all but the last axis"
        )
    leading, rows = x_shape[:-2], x_shape[-2]
    if confounds is not None:
        array, precision = as_floats(confounds, "confounds")
        array = array[:, None] if array.ndim == 1 else array
        trailing = (rows, *array.shape[-1:])
        tables.append((_for_each_member(array, "confounds", leading, trailing), precision))
    if weights is not None:
        weights = _flattened(_for_each_member(weights, "weights", leading, (rows,)), leading)
    flat = [(_flattened(array, leading), precision) for array, precision in tables]
    with _naming_members(leading):
        result = core.fit_stack(flat, weights, drops_missing(missing), solver, bits_only)
    return result.reshape(leading) if bits_only else _as_fields(result, leading, solver)


def _without_labels(**arguments: Data) -> list[Data]:
    """Frames, and lists of them, as numbers, once their columns and rows are known to line up."""
    members: dict[str, list[Data]] = {}
    for name, values in arguments.items():
        listed = isinstance(values, list | tuple)
        if is_frame(values[0] if listed and values else values):
            members[name] = as_trajectories(values, name)
            arrays = [np.asarray(table) for table in members[name]]
            arrays = [as_vector(a, name) for a in arrays] if name == "weights" else arrays
            arguments[name] = arrays if listed else arrays[0]
    for i in range(max(map(len, members.values()), default=0)):
        check_indexes(**{name: tables[i % len(tables)] for name, tables in members.items()})
    return list(arguments.values())


def refuse_auto(stack: bool) -> None:
    if as_flag(stack, "stack"):
        raise ValueError(
            'shrinkage="auto" chooses for one problem; for a stack give a number, such as the one '
            "that cross_validate chooses for a typical member"
        )


def _as_tables(values: Data, name: str) -> tuple[NDArray[Any], float]:
    array, precision = as_numbers(values, name)
    if array.ndim < 2 or not array.shape[-1]:
        raise ValueError(
            f"{name} has shape {array.shape}, but with stack=True its last two axes are rows and "
            f"at least one column; for a single column give {name}[..., None]"
        )
    return (array if array.dtype.kind == "f" else array.astype(np.float64)), precision


def _for_each_member(values: ArrayLike, name: str, leading: Shape, trailing: Shape) -> Floats:
    """A value that is given for each member, or once for all."""
    array, _ = as_floats(values, name)
    try:
        if array.shape[max(array.ndim - len(trailing), 0) :] == trailing:
            return np.broadcast_to(array, leading + trailing)
    except ValueError:
        pass
    raise ValueError(
        f"{name} has shape {array.shape}; give {leading + trailing}, or {trailing} for all members"
    )


def _flattened(array: NDArray[Any], leading: Shape) -> NDArray[Any]:
    return array.reshape(math.prod(leading), *array.shape[len(leading) :])


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def _as_fields(arrays: dict[str, Floats], leading: Shape, solver: Solver) -> dict[str, Any]:
    fields: dict[str, Any] = {name: _frozen(array) for name, array in arrays.items()}
    if len(leading) != 1:
        fields = {name: array.reshape(leading + array.shape[1:]) for name, array in fields.items()}
    counts = fields.pop("counts")
    fields["rank"] = _frozen(counts[..., :2].astype(np.intp))
    if counts.shape[-1] > 2:
        fields["n_samples"] = counts[..., 2]
        fields["rows_dropped"] = _frozen(counts[..., 3].astype(np.intp))
    if fields["confound_mean"].shape[-1]:
        fields["confound_rank"] = _frozen(counts[..., 4].astype(np.intp))
    else:
        del fields["confound_mean"], fields["confound_coefficients"]
    if solver is not None:
        _, _, fields["shrinkage"], _, fields["reversible"] = solver
    return fields if leading else _single(fields)


@contextmanager
def naming_members(
    place: Callable[[Any], str], locate: Callable[[list[int]], list[Any]] = list
) -> Iterator[None]:
    """Say where the first invalid member is, and list them all in the error's ``indices``."""
    try:
        yield
    except ValueError as error:
        if (flat := getattr(error, "indices", None)) is not None:
            indices = error.indices = locate(flat)  # type: ignore[attr-defined]
            others = f" (the first of {len(flat):,}; .indices lists them)" if flat[1:] else ""
            error.args = (f"{place(indices[0])}{others}: {error}",)
        raise


def _naming_members(leading: Shape) -> Any:
    def locate(flat: list[int]) -> list[Any]:
        if len(leading) < 2:
            return flat
        return list(zip(*(axis.tolist() for axis in np.unravel_index(flat, leading)), strict=True))

    return naming_members(lambda index: f"stack index {index}", locate)


def select(pairs: Pairs, key: Any) -> dict[str, Any]:
    """The fields of the members that `key` picks from the leading axes."""
    leading = pairs.correlations.shape[:-1]
    if not leading:
        raise TypeError("only a stack can be indexed; for the leading pairs use top(k)")
    key = key if isinstance(key, tuple) else (key,)
    np.broadcast_to(False, leading)[key]  # Raises in terms of the leading axes.
    fields = dict(vars(pairs))
    for name, value in vars(pairs).items():
        if isinstance(value, np.ndarray):
            trailing = (slice(None),) * (value.ndim - len(leading))
            fields[name] = _frozen(np.asarray(value[key + trailing]))
    return fields if fields["correlations"].ndim > 1 else _single(fields)


def _single(fields: dict[str, Any]) -> dict[str, Any]:
    """One member as a single call gives it: with plain numbers, and no padding."""
    count = np.count_nonzero(fields["x_map"].any(axis=1))
    for name in ("correlations", "information", "x_map", "y_map", "x_loadings", "y_loadings"):
        fields[name] = fields[name][:count]
    fields["rank"] = tuple(fields["rank"].tolist())
    for name in COUNTS[1:]:
        if isinstance(fields.get(name), np.ndarray):
            number = float(fields[name])
            fields[name] = int(number) if number.is_integer() else number
    return fields


def restore_counts(fields: dict[str, Any]) -> None:
    """Check that a saved stack's counts have an entry for each member, and freeze them."""
    leading = fields["correlations"].shape[:-1]
    for name in COUNTS:
        if name == "rank" or isinstance(fields.get(name), np.ndarray):
            array = fields[name] = _frozen(fields[name].view())
            if array.shape != ((*leading, 2) if name == "rank" else leading):
                raise ValueError(f"{name} does not fit the other arrays")


def unbiased_information(pairs: Pairs) -> Floats | None:
    """None if the bias of any member is unknown."""
    ranks = np.reshape(pairs.rank, (-1, 2))
    if pairs.n_samples is None or np.any(pairs.correlations.shape[-1] < ranks.min(axis=1)):
        return None
    cases = np.column_stack([np.ravel(pairs.n_samples - pairs.confound_rank), ranks])
    # Members nearly always share a case, and sorting them all would cost more than the fit.
    if (cases == cases[:1]).all():
        distinct, which = cases[:1], np.zeros(len(cases), np.intp)
    else:
        distinct, which = np.unique(cases, axis=0, return_inverse=True)
    biases = [core.bias_in_bits(n, int(x), int(y)) for n, x, y in distinct]
    if None in biases:
        return None
    bits = pairs.mutual_information
    return np.asarray(bits - np.array(biases, float)[which].reshape(bits.shape))


def describe(pairs: Pairs, most_rows: int | None) -> Report:
    """The range of each pair's r and bits over the members."""
    from ._report import Report

    *leading, count = pairs.correlations.shape
    widths = pairs.x_mean.shape[-1], pairs.y_mean.shape[-1]
    title = (
        f"A stack of shape {tuple(leading)}: {count} pair{'' if count == 1 else 's'} "
        f"of {widths[0]} + {widths[1]} columns each"
    )
    if not math.prod(leading):
        return Report(title, {})
    shown = range(count)[:most_rows]
    columns = {"pair": [str(i + 1) for i in shown]}
    for name, values, form in (
        ("r", pairs.correlations, ".4f"),
        ("bits", pairs.information, ".3f"),
    ):
        for word, statistic in (("least", np.min), ("median", np.median), ("most", np.max)):
            columns[f"{word} {name}"] = [format(statistic(values[..., i]), form) for i in shown]
    notable = {
        "Members with dropped directions": np.less(pairs.rank, widths).any(axis=-1),
        "Members with an exact pair": np.isinf(pairs.mutual_information),
        "Incomplete rows dropped": pairs.rows_dropped,
        "More pairs in summary()": count - len(shown),
    }
    notes = [f"{what}: {np.sum(found):,}." for what, found in notable.items() if np.any(found)]
    if any(pairs.shrinkage):
        notes.append("With shrinkage: r and bits are those of the shrunk covariances.")
    return Report(title, dict(columns), notes)
