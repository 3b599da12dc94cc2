"""The one table of a model's fields, and the slicing and checking that it drives."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .._base import core
from .._data.arrays import Floats, Names, read_only
from .._data.schema import Schema


class Field(NamedTuple):
    """How one problem holds a field. A stack holds an array, with its own axes first."""

    axes: Sequence[str]
    """k pairs; p, q and c columns of x, y and the confounds; d = p + q; v views; l and m lags."""
    kind: Literal["array", "real", "count", "flag", "name", "word", "record"]
    """A float64 array, or else a plain value, or a tuple of them along the one axis."""
    least: float = -sys.float_info.max
    most: float = sys.float_info.max
    shared: bool = False
    """Whether a stack holds one plain value for all its members instead."""
    gaps: bool = False
    """Whether an entry may be NaN."""


FROM_CORE = {name: Field(*declared) for name, declared in core.FIELDS}
FROM_PYTHON = {
    "x_names": Field("p", "name", shared=True),
    "y_names": Field("q", "name", shared=True),
    "confound_names": Field("c", "name", shared=True),
    "backward": Field("", "flag", shared=True),
    "x_lags": Field("l", "count", shared=True),
    "y_lags": Field("m", "count", shared=True),
    "trials": Field("", "word", shared=True),
    "absent_dates": Field("", "count", 0, shared=True),
    "irregular_dates": Field("", "flag", shared=True),
    "x_schema": Field("", "record", shared=True),
    "y_schema": Field("", "record", shared=True),
    "confound_schema": Field("", "record", shared=True),
    "x_mean_remainder": Field("p", "array"),
    "y_mean_remainder": Field("q", "array"),
    "confound_mean_remainder": Field("c", "array"),
    "lag": Field("", "count", 1, 2**62, shared=True),
    "weight_kind": Field("", "word", shared=True),
    "decayed": Field("", "flag", shared=True),
    "grouped": Field("", "flag", shared=True),
    "held_out_correlations": Field("k", "array", -1, 1, gaps=True),
    "metadata_json": Field("", "word", shared=True),
}
FIELDS = FROM_CORE | FROM_PYTHON

_BY_PAIR = [(n, [slice(None)] * len(f.axes[1:])) for n, f in FIELDS.items() if f.axes[:1] == "k"]
"""The fields with an entry for each pair, and a whole slice of each later axis."""
# A stack's array has the first type of its kind.
TYPES: dict[str, tuple[type, ...]] = {
    "array": (float,),
    "real": (float, int),
    "count": (int,),
    "flag": (bool,),
    "name": (str,),
    "word": (str,),
    "record": (dict,),
}

Fields = dict[str, Any]
"""Values by name. Those that have their default may be absent."""


def named(*names: Names, prefixes: Sequence[str] = ("x", "y")) -> Fields:
    """The column names of each view and of any confounds, as fields."""
    return {f"{p}_names": own for p, own in zip([*prefixes, "confound"], names, strict=False)}


def with_held_out(fields: Fields, held_out: Floats | None) -> Fields:
    """Adds any held-out correlations, one for each pair."""
    if held_out is not None:
        count = len(fields["correlations"])
        fields["held_out_correlations"] = read_only(np.append(held_out, [np.nan] * count)[:count])
    return fields


def leading_pairs(fields: Fields, count: int) -> Fields:
    held = (entry for entry in _BY_PAIR if entry[0] in fields)
    return fields | {name: fields[name][(..., slice(count), *rest)] for name, rest in held}


def swapped(fields: Fields) -> Fields:
    """With x and y exchanged."""
    exchanged, other = {}, {"x_": "y_", "y_": "x_"}
    for name, value in fields.items():
        axes = FIELDS[name].axes
        if "d" in axes:
            value = read_only(np.roll(value, -fields["x_mean"].shape[-1], axis=-1))
        elif axes == "v":
            value = value[::-1] if isinstance(value, tuple) else value[..., ::-1]
        exchanged[other.get(name[:2], name[:2]) + name[2:]] = value
    if fields.get("lag") and not exchanged.pop("backward", False):
        exchanged["backward"] = True
    return exchanged


def select(fields: Fields, key: Any) -> Fields:
    """The members that `key` picks from a stack's leading axes."""
    leading = fields["correlations"].shape[:-1]
    if not leading:
        raise TypeError("only a stack can be indexed; for the leading pairs use top(k)")
    key = key if isinstance(key, tuple) else (key,)
    picked = np.broadcast_to(False, leading)[key]  # Raises in terms of the leading axes.
    fields = fields | {
        name: read_only(np.asarray(value[key + (slice(None),) * len(FIELDS[name].axes)]))
        for name, value in fields.items()
        if isinstance(value, np.ndarray)
    }
    return fields if picked.ndim else single(fields)


def single(fields: Fields) -> Fields:
    """A stack with no leading axes as a single call gives it: plain values, and no padding."""
    fields = leading_pairs(fields, int(np.count_nonzero(fields["x_map"].any(axis=1))))
    for name, value in fields.items():
        if isinstance(value, np.ndarray) and FIELDS[name].kind != "array":
            plain = tuple(value.tolist()) if value.ndim else value.item()
            fields[name] = int(plain) if isinstance(plain, float) and plain.is_integer() else plain
    return fields


def migrated(fields: Fields) -> Fields:
    """Format 1 held, as loadings, the covariances of the shrunk matrix: ``(1 - s) C f + s f``."""
    shrinkages, cuts = fields.get("shrinkage", (0, 0)), fields.get("pca_sides", (False, False))
    fields = dict(fields)
    for side, ridge, cut in zip("xy", shrinkages, cuts, strict=True):
        if ridge and not cut:
            weights = fields[f"{side}_map"] * fields[f"{side}_spread"][..., None, :]
            covariances = (fields[f"{side}_loadings"] - ridge * weights) / (1 - ridge)
            variances = np.sum(weights * covariances, axis=-1, keepdims=True)
            loadings = covariances / np.sqrt(np.where(variances > 1e-13, variances, np.inf))
            fields[f"{side}_loadings"] = read_only(np.clip(loadings, -1, 1))
    return fields


def for_views(count: int) -> dict[str, Field]:
    """The table for this many views. Each has the fields of x, along axes of its own."""
    table = {name: field for name, field in FIELDS.items() if name[:2] not in ("x_", "y_")}
    del table["reversible"]
    for view, (name, field) in itertools.product(range(count), FIELDS.items()):
        if name.startswith("x_"):
            axes = [f"{axis}{view}" if axis in "pl" else axis for axis in field.axes]
            table[f"view{view}{name[1:]}"] = field._replace(axes=axes)
    return table


def checked(saved: Fields, model: Any, table: dict[str, Field] = FIELDS, views: int = 2) -> Fields:
    """Saved fields as `model` holds them. A damaged file must fail when opened, not when used."""
    if not saved.keys() <= table.keys():
        raise ValueError("the fields are not those of this kind of model")
    leading = range(np.ndim(saved["correlations"]) - 1)
    sizes: dict[str | int, int] = {"v": views}
    fields = dict(saved)
    for name, (axes, kind, least, most, shared, gaps) in table.items():
        default = getattr(model, name, ...)
        if default is not ... and saved.get(name, default) is default:
            continue
        value, stacked = saved[name], () if shared else leading
        if kind == "array" or stacked:
            value = np.asarray(value).astype(TYPES[kind][0], casting="same_kind", copy=False)
            value = read_only(np.require(value, requirements="A").view())
        else:
            value = tuple(value) if isinstance(value, list) else value
            if not all(type(entry) in TYPES[kind] for entry in (value if axes else [value])):
                raise ValueError(f"{name} holds a value of the wrong type")
        for axis, size in zip([*stacked, *axes], np.shape(value), strict=True):
            if sizes.setdefault(axis, size) != size:
                raise ValueError(f"{name} does not fit the other fields")
        if TYPES[kind][0] not in (str, dict):
            entries, gaps = np.asarray(value), gaps | _is_empty(saved, name)
            if not np.all((entries >= least) & (entries <= most) | (gaps & (entries != entries))):
                raise ValueError(f"{name} holds what no fit gives")
        if name.endswith("_schema") and not isinstance(Schema.of(value).width, int | None):
            raise ValueError(f"{name} holds what no fit gives")
        fields[name] = value
    return fields


def _is_empty(saved: Fields, name: str) -> Any:
    """Which of a field's columns had no value, and so hold NaN."""
    prefix, _, field = name.partition("_")
    empty = Schema.of(saved.get(f"{prefix}_schema") or {}).empty
    if empty is None or field not in ("mean", "loadings"):
        return False
    return np.resize(empty, np.shape(saved[name])[-1])
