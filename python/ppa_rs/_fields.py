"""The shapes and ranges of the fields of `Pairs`, by which saved ones are checked."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from . import _stack
from ._options import as_count

# The trailing axes of each array field: k pairs, p and q variables, c confounds, d = p + q.
AXES = {
    "correlations": "k",
    "information": "k",
    "x_map": "kp",
    "y_map": "kq",
    "x_loadings": "kp",
    "y_loadings": "kq",
    "x_mean": "p",
    "y_mean": "q",
    "x_spread": "p",
    "y_spread": "q",
    "confound_mean": "c",
    "confound_coefficients": "cd",
}
_FINITE = (-sys.float_info.max, sys.float_info.max)
_RANGES = {
    **dict.fromkeys(("correlations", "loadings"), (-1.000001, 1.000001)),
    **dict.fromkeys(("rank", "rows_dropped", "confound_rank", "lag"), (0, 2**62)),
    **dict.fromkeys(("shrinkage", "reversible", "decayed"), (0, 1)),
    **dict.fromkeys(("fractional_weights", "pca_sides"), (0, 1)),
    **dict.fromkeys(("spread", "n_samples"), (0, sys.float_info.max)),
    "information": (0, np.inf),
}
_ONE_PER_SIDE = ("rank", "shrinkage", "pca_sides")


def checked_fields(saved: dict[str, Any], kind: type) -> dict[str, Any]:
    """Saved fields as `kind` holds them. A damaged file must fail when opened, not when used."""
    fields = {name: tuple(v) if isinstance(v, list) else v for name, v in saved.items()}
    sizes: dict[str | int, int] = {}
    leading = range(np.ndim(fields["correlations"]) - 1)
    for name, axes in AXES.items():
        if name in fields or not hasattr(kind, name):
            array = fields[name] = np.require(np.asarray(fields[name]), np.float64, "A").view()
            array.flags.writeable = False
            for axis, size in zip([*leading, *axes], array.shape, strict=True):
                if sizes.setdefault(axis, size) != size:
                    raise ValueError(f"{name} does not fit the other arrays")
    if leading:
        _stack.restore_counts(fields)
    if np.shape(fields["rank"])[-1] != 2 or not fields.keys() <= kind.__annotations__.keys():
        raise ValueError("the fields are not those of Pairs")
    for name, values in fields.items():
        if not (getattr(kind, name) is None if values is None else _is_possible(name, fields)):
            raise ValueError(f"{name} holds what no fit gives")
    for count in (*np.ravel(fields["rank"])[:2], fields.get("lag") or 1):
        as_count(count, "a rank or the lag", least=0)
    return fields


def _is_possible(name: str, fields: dict[str, Any]) -> bool:
    values = fields[name]
    if name.endswith("_names"):
        width = np.shape(fields[name.replace("names", "mean")])[-1]
        return bool([type(label) for label in values] == [str] * width)
    shape = (2,) if name in _ONE_PER_SIDE else ()
    if not isinstance(values, np.ndarray) and np.shape(values) != shape:
        return False
    least, most = _RANGES.get(name.removeprefix("x_").removeprefix("y_"), _FINITE)
    return bool(np.all((np.asarray(values) >= least) & (np.asarray(values) <= most)))
