"""Reading the arguments that the three calls share."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._base.options import Pca, ShrinkageOrAuto, as_flag
from .._data.reader import read_pair, read_series
from .._data.rows import Rows

_READING = "weights", "weight_kind", "confounds", "groups", "missing", "trials", "dim"


class Solving(NamedTuple):
    """What a call was told about its fit."""

    k: int | None
    shrinkage: ShrinkageOrAuto
    pca: Pca
    reversible: bool


def read_study(given: dict[str, Any], **options: Any) -> Rows:
    """Two sides, or one series with a lag, from all that a call was `given`, by name."""
    options |= {name: given[name] for name in _READING}
    x, y, lag, delays = (given[name] for name in ("x", "y", "lag", "delays"))
    lags = {name: given[name] for name in ("x_lags", "y_lags") if given[name] is not None}
    if (y is None) == (lag is None):
        raise TypeError("give two sides as (x, y), or one series as (z, lag=...), and not both")
    if lag is None:
        if delays is not None or as_flag(given["reversible"], "reversible"):
            raise TypeError("delays and reversible apply to one series; give (z, lag=...)")
        return read_pair(x, y, **lags, **options)
    if lags:
        raise TypeError("x_lags and y_lags apply to two sides; with lag, use delays")
    return read_series(x, lag, 1 if delays is None else delays, **options)
