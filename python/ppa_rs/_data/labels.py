"""The labels of rows: pandas indexes, and groups."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.extras import packages_of
from .arrays import Columns, Data, Table

Indices = NDArray[np.intp]


def check_indexes(**arguments: Any) -> None:
    """Refuse pandas arguments whose rows are labelled differently; position would mispair them.

    Give tables as `as_table` made them, and the rest (weights, groups, None) as the user gave them.
    """
    first_name, first = "", None
    for name, values in arguments.items():
        if values is None or type(values) is np.ndarray:
            continue
        is_pandas = "pandas" in packages_of(values) and hasattr(values, "iloc")
        index = values.index if is_pandas or isinstance(values, Columns) else None
        if first is None:
            first_name, first = name, index
        elif index is not None and len(index) == len(first) and not first.equals(index):
            _compare_labels(first_name, first, name, index)


def is_later_by(lag: int, x: Table, y: Table) -> bool:
    """Whether x and y are labelled as ``z[:-lag]`` and ``z[lag:]`` of one pandas frame are."""
    if not isinstance(x, Columns) or not isinstance(y, Columns):
        return False
    return x.index is not None and y.index is not None and x.index[lag:].equals(y.index[:-lag])


def _compare_labels(first_name: str, first: Any, name: str, index: Any) -> None:
    """Indexes of different types, such as Int64 and int64, may still hold the same labels."""
    for row, (ours, theirs) in enumerate(zip(first, index, strict=True)):
        if not (ours is theirs or (ours == theirs) is True or (ours == theirs) is np.True_):
            raise ValueError(
                f"{first_name} and {name} have different indexes: row {row} is labelled {ours} in "
                f"{first_name} and {theirs} in {name}. Line them up, as {name}.loc[{first_name}"
                f".index] does, or pass {name}.to_numpy() to pair the rows by position"
            )


def label_array(values: Data, name: str) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; give a flat list of labels") from error


def as_labels(values: Data, name: str, rows: int, usable: Indices) -> Indices:
    """The labels of the usable rows, as numbers from 0 in order of first appearance."""
    labels = label_array(values, name)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"{name} has shape {labels.shape}; give one label for each of {rows} rows")
    labels = labels.reshape(-1)[usable]
    if labels.dtype.kind == "O":
        if not all(isinstance(label, Hashable) for label in labels):
            raise TypeError(f"{name} holds lists or the like; give numbers or text as labels")
        absent = np.fromiter(map(_is_absent, labels), bool, len(labels))
    else:
        absent = labels != labels
    if np.ma.isMaskedArray(values):
        absent |= np.ma.getmaskarray(values).reshape(-1)[usable]
    if absent.any():
        raise ValueError(f"{name} has no label at row {usable[absent][0]}; give every row a label")
    if labels.dtype.kind == "O":  # Objects of mixed types cannot be sorted.
        seen: dict[Any, int] = {}
        return np.array([seen.setdefault(label, len(seen)) for label in labels], dtype=np.intp)
    _, firsts, numbers = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]


def _is_absent(label: object) -> bool:
    return label is None or type(label).__name__ == "NAType" or bool(label != label)
