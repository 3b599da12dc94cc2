"""The labels of rows: pandas indexes, and groups."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.extras import packages_of
from .arrays import Columns, Data
from .foreign import is_xarray

Indices = NDArray[np.intp]


def index_of(values: Any) -> Any:
    """The labels of the rows of a table, of a pandas object or of a 1-D xarray, if it has any."""
    if values is None or type(values) is np.ndarray:
        return None
    if type(values) is Columns:
        return values.index
    if is_xarray(values):
        return values.indexes.get(values.dims[0]) if values.dims else None
    packages = packages_of(values)
    labelled = "ppa_rs" in packages or ("pandas" in packages and hasattr(values, "iloc"))
    return getattr(values, "index", None) if labelled else None


def without_index(name: str) -> str:
    """For advice: an argument's bare rows. A Dask frame has no `to_numpy`."""
    return f"{name}.to_numpy() (in Dask, {name}.compute().to_numpy())"


def check_indexes(**arguments: Any) -> None:
    """Refuse arguments whose rows are labelled differently; position would mispair them."""
    compare_indexes({name: index_of(values) for name, values in arguments.items()})


def compare_indexes(indexes: Mapping[str, Any]) -> None:
    first_name, first = "", None
    for name, index in indexes.items():
        if first is None:
            first_name, first = name, index
        elif index is not None and len(index) == len(first) and not first.equals(index):
            _compare_labels(first_name, first, name, index)


def is_later_by(lag: int, first: Any, second: Any) -> bool:
    """Whether these are the indexes of ``z[:-lag]`` and ``z[lag:]``."""
    if first is None or second is None or first.equals(second):
        return False
    return bool(first[lag:].equals(second[:-lag]))


def _compare_labels(first_name: str, first: Any, name: str, index: Any) -> None:
    """Indexes of different types, such as Int64 and int64, may still hold the same labels."""
    for row, (ours, theirs) in enumerate(zip(first, index, strict=True)):
        if not (ours is theirs or (ours == theirs) is True or (ours == theirs) is np.True_):
            raise ValueError(
                f"{first_name} and {name} have different indexes: row {row} is labelled {ours} in "
                f"{first_name} and {theirs} in {name}. Line them up, as {name}.loc[{first_name}"
                f".index] does (or sel in xarray), or pass {without_index(name)} to pair by "
                "position"
            )


def label_array(values: Data, name: str) -> NDArray[Any]:
    """Labels as an array, in which a masked one is None."""
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.astype(object))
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
        absent = np.fromiter(map(is_absent, labels), bool, len(labels))
    else:
        absent = labels != labels
    if absent.any():
        raise ValueError(f"{name} has no label at row {usable[absent][0]}; give every row a label")
    if labels.dtype.kind == "O":  # Objects of mixed types cannot be sorted.
        seen: dict[Any, int] = {}
        return np.array([seen.setdefault(label, len(seen)) for label in labels], dtype=np.intp)
    _, firsts, numbers = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]


def is_absent(label: object) -> bool:
    return label is None or type(label).__name__ == "NAType" or bool(label != label)
