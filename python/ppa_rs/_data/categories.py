"""Text and categories among the confounds, as 0/1 columns for every level but the first."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.extras import packages_of
from .arrays import EPSILON, Columns, Data, Names, as_columns, is_categorical, reads_as_number
from .foreign import is_foreign
from .frames import (
    column_name,
    column_names,
    column_place,
    in_narwhals,
    places_of,
    without_index,
)
from .grids import Flat
from .labels import Indices, index_of, is_absent, label_array
from .tables import as_table, is_frame, several_error

Levels: TypeAlias = Sequence[Sequence[str] | None]
"""For each column as given, its levels, or None if it holds numbers."""


class Found(NamedTuple):
    """What one part of an argument holds."""

    names: Names
    levels: list[set[str] | None]
    declared: list[bool]
    """Whether each column's type is categorical. Text may instead be numbers that were misread."""
    rows: int


def may_hold_text(values: Data) -> bool:
    """Going by types alone, where there are any."""
    values = values.values if isinstance(values, Flat) else getattr(values, "_meta", values)
    if isinstance(values, np.ndarray):
        return values.dtype.kind in "OSTU"
    if "pandas" in packages_of(values):
        types = values.dtypes if values.ndim == 2 else [values.dtype]
        return any(dtype.kind in "OSU" for dtype in types)
    return not (is_foreign(values) or isinstance(values, Columns) or hasattr(values, "tocsr"))


def survey(values: Data, label: str) -> Found:
    names, columns = _split(values, label, None)
    declared = list(map(_is_declared, columns))
    levels = [
        _distinct(column) if categorical or _is_text(column) else None
        for column, categorical in zip(columns, declared, strict=True)
    ]
    return Found(names, levels, declared, len(columns[0]) if columns else 0)


def levels_in(parts: Sequence[Found], label: str) -> Levels | None:
    """None if every column holds numbers."""
    first = parts[0]
    found: list[set[str] | None] = [None] * len(first.levels)
    for part in parts:
        places = places_of(first.names, part.names, label) or range(len(part.levels))
        for column, place in zip(range(len(found)), places, strict=False):
            if (levels := part.levels[place]) is not None:
                found[column] = (found[column] or set()) | levels
    rows = sum(part.rows for part in parts)
    for column, levels in enumerate(found):
        if levels and not first.declared[column]:
            _refuse_numbers(
                levels, rows, column_place(label, first.names[column] if first.names else None)
            )
    if all(levels is None for levels in found):
        return None
    return [None if levels is None else sorted(levels) for levels in found]


def _refuse_numbers(levels: Iterable[str], rows: int, place: str) -> None:
    """As categories, a column of misread measurements would silently use up the rows."""
    texts = sorted(levels)
    numeric = sum(reads_as_number(text.replace(",", ".").split(" ")[0]) for text in texts)
    looks_numeric = 2 * numeric > len(texts) and not all(map(str.isdigit, texts))
    if looks_numeric or (len(texts) > 20 and 3 * len(texts) > 2 * rows):
        shown = next((text for text in texts if not reads_as_number(text)), texts[0])
        raise TypeError(
            f"{place} holds the text {shown[:40]!r}, but with {len(texts)} such values in {rows} "
            "rows it does not look like categories; convert it to numbers (look for decimal "
            "commas, units and marks for missing values), or to a categorical type if they are"
        )


def indicator_names(names: Names, levels: Levels) -> tuple[str, ...]:
    found: list[str] = []
    for name, own in zip(names or map(str, range(len(levels))), levels, strict=True):
        found += [name] if own is None or len(own) < 2 else [f"{name}={level}" for level in own[1:]]
    return tuple(found)


def with_indicators(values: Data, label: str, names: Names, levels: Levels) -> Columns:
    found, columns = _split(values, label, len(levels))
    if (places := places_of(names, found, label)) is not None:
        columns = [columns[place] for place in places]
    if len(columns) != len(levels):
        raise ValueError(
            f"{label} has {len(columns)} columns, but {len(levels)} are expected; give the same "
            "variables as before, with samples as rows"
        )
    parts = []
    for i, (column, own) in enumerate(zip(columns, levels, strict=True)):
        place = column_place(label, names[i] if names else None)
        parts.append(as_table(column, label) if own is None else _indicators(column, own, place))
    tables = list(map(as_columns, parts))
    firsts = np.cumsum([0, *(table.shape[1] for table in tables)]).tolist()
    return Columns(
        tuple(table.panels[0] for table in tables),
        tuple(table.precisions[0] for table in tables),
        indicator_names(names, levels),
        index_of(values),
        {firsts[i]: table.integers[0] for i, table in enumerate(tables) if table.integers},
    )


def _indicators(column: Any, levels: Sequence[str], place: str) -> Columns:
    codes, found = _coded(column)
    number = {level: i for i, level in enumerate(levels)}
    if unknown := [level for level in found if level not in number]:
        raise ValueError(
            f"{place} holds {unknown[0][:40]!r}, which was not among the fitted categories, so its "
            "effect is unknown; leave those rows out, or fit again with them"
        )
    codes = np.array([*map(number.__getitem__, found), -1])[codes]
    absent, rows = codes < 0, np.flatnonzero(codes > 0)
    panel = np.zeros((len(codes), max(len(levels) - 1, 1)), "f4" if absent.any() else "u1")
    panel[rows, codes[rows] - 1] = 1
    if absent.any():
        panel[absent] = np.nan
    return Columns((panel,), (EPSILON,))


def _split(values: Data, label: str, width: int | None) -> tuple[Names, list[Any]]:
    """Each column as a series or a 1-D array."""
    if isinstance(values, Flat):
        return values.names, _split(values.values, label, width)[1]
    if "pandas" in packages_of(values):
        if values.ndim == 2:
            return column_names(values.columns), [column for _, column in values.items()]
        name = getattr(values, "name", None)
        if (width or 1) > 1:
            return _split(values.to_frame().T.infer_objects(), label, width)
        return (None if name is None or width else (column_name(name),)), [values]
    if is_frame(values):
        frame = in_narwhals(without_index(values, None), label)
        if hasattr(frame, "columns"):
            return tuple(frame.columns), list(frame.iter_columns())
        return ((frame.name,) if frame.name and not width else None), [frame]
    if type(values).__name__ == "DictionaryArray":
        return None, [values]
    array = (
        np.array(values, object) if isinstance(values, list | tuple) else label_array(values, label)
    )
    if array.ndim > 2:
        raise several_error(label, array)
    if array.ndim < 2:
        array = array.reshape((1, -1) if (width or 1) > 1 else (-1, 1))
    return None, list(array.T)


def _is_declared(column: Any) -> bool:
    dtype = getattr(column, "dtype", None)
    named = type(dtype).__name__ in ("Categorical", "Enum")
    return named or is_categorical(dtype) or type(column).__name__ == "DictionaryArray"


def _is_text(column: Any) -> bool:
    kind = getattr(column.dtype, "kind", None)
    if kind == "O" and isinstance(column.dtype, np.dtype):
        return any(isinstance(value, str | bytes) for value in column)
    return kind in ("S", "T", "U") or type(column.dtype).__name__ in ("String", "StringDtype")


def _coded(column: Any) -> tuple[Indices, list[str]]:
    """Each row's place among the distinct values, or −1 if it has none; and those values."""
    if hasattr(column, "factorize"):
        codes, distinct = column.factorize()
        return codes, list(map(_text, distinct))
    values = _as_list(column)
    number = dict.fromkeys(values, -1)
    distinct = [value for value in number if not is_absent(value)]
    number |= {value: i for i, value in enumerate(distinct)}
    places: NDArray[np.intp] = np.fromiter(map(number.__getitem__, values), np.intp, len(values))
    return places, list(map(_text, distinct))


def _distinct(column: Any) -> set[str]:
    values = column.factorize()[1] if hasattr(column, "factorize") else set(_as_list(column))
    return {_text(value) for value in values if not is_absent(value)}


def _as_list(column: Any) -> list[Any]:
    listing = getattr(column, "to_pylist", None) or getattr(column, "to_list", None)
    return listing() if listing else column.tolist()  # type: ignore[no-any-return]


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
