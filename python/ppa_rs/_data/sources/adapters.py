"""Hands arguments to the adapter for the place where they lie."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Data, Floats, Names
from ..foreign import is_dask
from ..labels import check_indexes
from ..tables import check_width, labelled_trajectories
from .remote import RemoteRows


def _adapter(values: Sequence[Data], drop_missing: bool) -> RemoteRows:
    if any(map(is_dask, values)):
        from .cluster import DaskRows

        return DaskRows(drop_missing)
    from .device import DeviceRows

    return DeviceRows(values, drop_missing)


def side_by_side(
    given: Mapping[str, Data],
    weights: Data | None,
    drop_missing: bool,
    widths: Mapping[str, int] | None = None,
    names: Mapping[str, Names] | None = None,
) -> RemoteRows:
    """Arguments by label, at least one of them remote, with any columns that are expected."""
    check_indexes(**given, weights=weights)
    rows = _adapter([*given.values(), weights], drop_missing)
    arguments = []
    for label, values in given.items():
        width = (widths or {}).get(label)
        arguments.append(rows.wrap(values, label, width, (names or {}).get(label)))
        check_width(label, arguments[-1].width, width)
    rows.add(arguments, weights)
    return rows


def lagged(z: Data, lag: int, weights: Data | None, drop_missing: bool) -> tuple[RemoteRows, Names]:
    """Each trajectory beside its own later rows, and the column names."""
    trajectories = labelled_trajectories(z, "z")
    rows = _adapter(list(trajectories.values()), drop_missing)
    names: Names = None
    for (label, values), counts in zip(
        trajectories.items(), _per_trajectory(weights, len(trajectories)), strict=True
    ):
        trajectory = rows.wrap(values, label, None, names)
        check_width(label, trajectory.width, rows.widths[0] if rows.runs else None)
        rows.add([trajectory, trajectory], counts, lag)
        names = names or trajectory.names
    if all(run.length() == 0 for run in rows.runs):
        raise ValueError(
            f"lag is {lag}, but no trajectory in z is longer than that, so no rows pair up; use a "
            "shorter lag, and check that time runs down the rows"
        )
    return rows, names


def _per_trajectory(weights: Data | None, count: int) -> list[Any]:
    if weights is None:
        return [None] * count
    listed = isinstance(weights, list | tuple)
    if listed and weights and np.isscalar(weights[0]):
        weights, listed = np.asarray(weights), False
    shape: Any = (len(weights), None) if listed else getattr(weights, "shape", ())
    if count == 1 and len(shape) == 1:
        return [weights]
    if len(shape) != 2 or shape[0] != count:
        raise ValueError("weights does not match z; give one weight per row of each trajectory")
    return list(weights) if listed else [weights[i, ...] for i in range(count)]


def column_correlations(source: RemoteRows, centre: Floats, matrix: Floats) -> Floats:
    """The correlation of each of the map's first outputs with its partner among the last."""
    latent = source.affine(centre, matrix, np.zeros(len(matrix)))
    k = len(matrix) // 2
    if k == 0:
        return np.zeros(0)
    both = side_by_side({"x": latent}, None, source.drop_missing)
    rows, *_, products = both.moments((False, None, None))
    if rows < 2:
        raise ValueError(f"x and y have {rows} usable rows; a correlation needs at least 2")
    products = products.reshape(2 * k, 2 * k)
    std = np.sqrt(np.maximum(products.diagonal(), 0))
    size = std[:k] * std[k:]
    return np.asarray(np.clip(products.diagonal(-k) / np.where(size > 0, size, np.inf), -1, 1))
