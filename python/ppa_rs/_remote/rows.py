"""What the adapters share: lining arguments up, and the calls that a fit or a `Pairs` makes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _ppa_core as core
from .._foreign import is_dask
from .._input import Data, Floats, Names, check_indexes, check_width, labelled_trajectories
from .._options import Solver

Moments: TypeAlias = tuple[int, int, float, float, Floats, Floats, Floats]
"""Rows, rows dropped, weight, squared weight, origin, offset and flat products, as in the core."""

Transform: TypeAlias = tuple[bool, Floats | None, tuple[Floats, Floats] | None]
"""Whether to swap the sides, a scale, and a whitening's centre and lower factor, as in the core."""


@dataclass
class Argument:
    """One argument's rows, in the form that its adapter keeps them."""

    label: str
    data: Any
    length: int | None
    precision: Floats
    names: Names = None

    @property
    def width(self) -> int:
        return len(self.precision)


class Run(NamedTuple):
    """Arguments side by side. With a lag, they are one trajectory twice, the second that far on."""

    arguments: list[Argument]
    weights: Argument | None
    lag: int = 0

    def placed(self) -> list[tuple[Argument, int]]:
        """Each argument, and then any weights, with the row at which it starts."""
        first, *others = self.arguments
        weights = [] if self.weights is None else [(self.weights, 0)]
        return [(first, 0), *((other, self.lag) for other in others), *weights]

    def length(self) -> int | None:
        """The rows that pair up, or None while some argument's length is unknown."""
        known = [argument for argument, _ in self.placed() if argument.length is not None]
        for other in known[1:]:
            if other.length != known[0].length:
                raise ValueError(
                    f"{known[0].label} has {known[0].length} rows but {other.label} has "
                    f"{other.length}; rows are samples and must pair up"
                )
        if len(known) < len(self.placed()):
            return None
        return max((known[0].length or 0) - self.lag, 0)


class RemoteRows(ABC):
    """Runs of rows that are pooled: one of x, y and any confounds, or one per trajectory."""

    def __init__(self, drop_missing: bool) -> None:
        self.drop_missing = drop_missing
        self.runs: list[Run] = []

    @abstractmethod
    def wrap(self, values: Data, label: str, width: int | None, names: Names) -> Argument:
        """Any argument, local ones included, as `as_table` would read it."""

    @abstractmethod
    def moments(self, transform: Transform) -> Moments:
        """The moments of the transformed rows. A NaN need only make them not finite."""

    @abstractmethod
    def magnitudes(self) -> Floats:
        """Each column's largest absolute value. Refuses a NaN or an infinity, by its place."""

    @abstractmethod
    def affine(self, centre: Floats, matrix: Floats, offset: Floats) -> Floats:
        """``(rows - centre) @ matrix.T + offset``, as the rows' kind of array; NaN if dropped."""

    @property
    def widths(self) -> list[int]:
        return [argument.width for argument in self.runs[0].arguments]

    @property
    def precision(self) -> Floats:
        """Each column's machine epsilon; the coarsest, if trajectories differ."""
        per_run = [np.concatenate([a.precision for a in run.arguments]) for run in self.runs]
        return np.asarray(np.max(per_run, axis=0))

    def add(self, arguments: list[Argument], weights: Data | None, lag: int = 0) -> None:
        for argument in arguments:
            if argument.width == 0:
                raise ValueError(f"{argument.label} has no columns; give at least one variable")
        counts = None if weights is None else self.wrap(weights, "weights", None, None)
        if counts is not None and counts.width != 1:
            raise ValueError(f"weights has {counts.width} columns; give a 1-D array")
        self.runs.append(Run(arguments, counts, lag))
        self.runs[-1].length()

    def column_correlations(self, centre: Floats, matrix: Floats) -> Floats:
        """The correlation of each of the map's first outputs with its partner among the last."""
        latent = self.affine(centre, matrix, np.zeros(len(matrix)))
        k = len(matrix) // 2
        if k == 0:
            return np.zeros(0)
        both = side_by_side({"x": latent}, None, self.drop_missing)
        rows, *_, products = both.moments((False, None, None))
        if rows < 2:
            raise ValueError(f"x and y have {rows} usable rows; a correlation needs at least 2")
        products = products.reshape(2 * k, 2 * k)
        spread = np.sqrt(np.maximum(products.diagonal(), 0))
        size = spread[:k] * spread[k:]
        return np.asarray(np.clip(products.diagonal(-k) / np.where(size > 0, size, np.inf), -1, 1))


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


def fit(
    given: Mapping[str, Data],
    weights: Data | None,
    drop_missing: bool,
    solver: Solver,
    bits_only: bool,
) -> tuple[Any, list[Names]]:
    """What `core.fit` would return, and each argument's column names."""
    rows = side_by_side(given, weights, drop_missing)
    names = [argument.names for argument in rows.runs[0].arguments]
    return core.fit_remote(rows, solver, bits_only), names


def fit_lagged(
    z: Data, lag: int, weights: Data | None, drop_missing: bool, solver: Solver
) -> tuple[Any, Names]:
    """What `core.fit_lagged` would return, and the column names."""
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
    return core.fit_remote(rows, solver, False), names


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
