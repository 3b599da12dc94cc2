"""What every adapter provides, and how its arguments are lined up."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..arrays import Data, Floats, Moments, Names

Preconditioner: TypeAlias = tuple[bool, Floats | None, tuple[Floats, Floats] | None]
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
    def moments(self, preconditioner: Preconditioner) -> Moments:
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
