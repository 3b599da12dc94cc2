"""How the estimators read their arguments, by scikit-learn's rules."""

from __future__ import annotations

import numpy as np
from sklearn.base import (
    BaseEstimator,
)
from sklearn.utils.validation import check_array, validate_data

from .._base import core
from .._data.arrays import Data, as_columns
from .._data.foreign import is_foreign
from .._data.labels import index_of
from .._data.tables import as_table, is_frame


def features(estimator: BaseEstimator, X: Data, reset: bool = False, least: int = 1) -> Data:
    """X, once its columns have been recorded, or compared with those that were."""
    rows = checked(X, "X", least)
    validate_data(estimator, rows, reset=reset, skip_check_array=True)
    return rows


def checked(values: Data, name: str, least: int = 1) -> Data:
    """scikit-learn's checks, short of any that would copy or scan what the core reads in place."""
    if core.is_plain(values) and len(values) >= least and values.size:
        return values
    if needs_our_reader(values) or is_foreign(values) or isinstance(values, np.ma.MaskedArray):
        if type(values).__name__ == "LazyFrame":
            raise TypeError(f"{name} is a lazy frame; pass {name}.collect()")
        if name == "X" and len(getattr(values, "shape", ())) != 2:
            raise ValueError(
                "Expected X to have two axes. Reshape your data to (samples, features)"
            )
        return values
    return check_array(
        values,
        input_name=name,
        ensure_2d=name == "X",
        ensure_all_finite=False,
        ensure_min_samples=least,
    )


def needs_our_reader(values: Data) -> bool:
    """scikit-learn would ignore a frame's names, and take bfloat16 and its kin for text."""
    is_array = isinstance(values, np.ndarray)
    return values.dtype.type.__module__ == "ml_dtypes" if is_array else is_frame(values)


def unlabelled(values: Data, name: str) -> Data:
    """scikit-learn pairs rows by position, and its splitters and transformers change indexes."""
    if index_of(values) is None:
        return values
    table = as_columns(as_table(values, name))
    table.index = None
    return table
