"""Reading the arguments that the three calls share."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._base.options import as_flag
from .._data.reader import read_pair, read_series
from .._data.rows import Rows
from .._data.views import Given

_READING = "weights", "weight_kind", "confounds", "groups", "missing", "trials", "dim"


class Model(NamedTuple):
    """What a call was told about its fit."""

    k: int | None
    shrinkage: Any
    pca: Any = None
    reversible: bool = False
    views: Given | None = None
    shared_map: bool = False
    keep: Any = None
    epsilon: float | None = None

    @property
    def is_of_pairs(self) -> bool:
        """Whether it is the fit of `fit` or of `fit_lagged`."""
        return self.views is None and self.keep is None


def read_study(given: dict[str, Any], **options: Any) -> tuple[Rows, Model]:
    """Two sides, one series with a lag, or many views, from all that a call was `given`."""
    options |= {name: given[name] for name in _READING}
    x, y, lag, delays = (given[name] for name in ("x", "y", "lag", "delays"))
    views = None if given["views"] is None else Given.of(given["views"])
    flags = (as_flag(given[name], name) for name in ("reversible", "shared_map"))
    model = Model(given["k"], given["shrinkage"], given["pca"], next(flags), views, next(flags))
    if views is not None:
        others = "x", "y", "x_lags", "y_lags", "lag", "delays", "reversible", "keep"
        refuse(given, others, "does not go with views; give all the tables, and any lags, by view")
        return views.read(given["lags"], **options), model
    refuse(
        given, ("shared_map", "lags"), "applies to many views; give views=[...], or leave it out"
    )
    if x is None or (y is None) == (lag is None):
        raise TypeError("give two sides as (x, y), one series as (z, lag=...), or views=[...]")
    if given["keep"] is not None:
        refuse(given, ("pca", "lag"), "does not go with keep, which chooses columns of x and y")
    if lag is None:
        refuse(given, ("delays", "reversible"), "applies to one series; give (z, lag=...)")
        rows = read_pair(x, y, x_lags=given["x_lags"], y_lags=given["y_lags"], **options)
        return rows, model._replace(keep=given["keep"])
    refuse(given, ("x_lags", "y_lags"), "applies to two sides; with lag, use delays")
    return read_series(x, lag, 1 if delays is None else delays, **options), model


def refuse(given: dict[str, Any], names: tuple[str, ...], why: str) -> None:
    for name in names:
        if given[name] is not None and given[name] is not False:
            raise TypeError(f"{name} {why}")
