"""Whether weights count rows or are relative, which is decided once for a call."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._base import core
from .._base.options import WeightKind
from .arrays import Floats, Table

_LARGEST_COUNT = 2.0**53
"""Every float beyond this is a whole number, whatever it was meant to be."""
SAFE_EXPONENT = 64


class Survey(NamedTuple):
    """What some consecutive weights are like."""

    rows: int
    invalid: tuple[int, float] | None
    largest: float
    whole: bool


def as_weights(table: Table) -> Floats:
    return np.asarray(table, np.float64)[:, 0]


def survey(table: Table) -> Survey:
    return survey_vector(as_weights(table))


def survey_vector(weights: Floats) -> Survey:
    row, largest, whole = core.survey_weights(weights)
    return Survey(len(weights), None if row is None else (row, weights[row]), largest, whole)


def check_weights(blocks: Iterable[Survey], label: str) -> None:
    first = 0
    for block in blocks:
        if block.invalid is not None:
            row, weight = block.invalid
            raise ValueError(
                f"{label} has {weight:g} at row {first + row}; make every weight finite and not "
                "negative"
            )
        first += block.rows


def kind_of(blocks: list[Survey], asked: WeightKind) -> WeightKind:
    for block in blocks:
        if not block.whole or block.largest > _LARGEST_COUNT:
            return asked or "relative"
    return asked or "counts"


def exponent_of(blocks: list[Survey], kind: WeightKind) -> int:
    """The power of two that brings relative weights near 1, if their squares need that."""
    if kind != "relative":
        return 0
    _, exponent = math.frexp(max([0.0] + [block.largest for block in blocks]))
    return -exponent if abs(exponent) > SAFE_EXPONENT else 0
