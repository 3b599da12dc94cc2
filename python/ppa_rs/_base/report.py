"""A small table that prints as text or as notebook HTML."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .extras import require


def _printable(text: str) -> str:
    """Spells out the control characters in a column name, which a terminal would obey."""
    return text if text.isprintable() else repr(text)[1:-1]


def cells(values: Iterable[float], style: str) -> list[str]:
    return [format(value, style) if value == value else "-" for value in values]


class Report(NamedTuple):
    """A title, columns of formatted cells by heading, and notes below."""

    title: str
    columns: dict[str, Sequence[str]]
    notes: Sequence[str] = ()

    def by_pair(self, most_rows: int | None, noun: str = "pair") -> Report:
        """With each row numbered as a pair, and no more than `most_rows` of them."""
        count, notes = len(next(iter(self.columns.values()))), self.notes
        if most_rows is not None and count > most_rows:
            notes = [f"{count - most_rows} more {noun}s are in summary().", *notes]
        columns = {noun: cells(range(1, count + 1), "d"), **self.columns}
        return Report(self.title, {name: c[:most_rows] for name, c in columns.items()}, notes)

    def _rows(self) -> list[tuple[str, ...]]:
        return [tuple(map(_printable, row)) for row in zip(*self.columns.values(), strict=True)]

    def text(self) -> str:
        rows = [tuple(self.columns), *self._rows()] if self._rows() else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.rjust, row, widths)) for row in rows)
        return "\n".join([self.title, *lines, *map(_printable, self.notes)])

    def html(self) -> str:
        from html import escape

        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{escape(_printable(text))}</{tag}>" for text in texts)

        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in self._rows())
        head = f"<thead><tr>{tagged('th', list(self.columns))}</tr></thead>"
        table = f"<table>{head}<tbody>{body}</tbody></table>"
        # These classes keep notebooks' MathJax from typesetting dollar signs in column names.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}{tagged('p', [self.title])}{table}{tagged('p', self.notes)}</div>"


class Tabulated(ABC):
    """A result that prints as a table, of which a prompt or a notebook shows the first rows."""

    @abstractmethod
    def _report(self, most_rows: int | None) -> Report: ...

    def summary(self) -> str:
        """The printed table, with every row."""
        return self._report(None).text()

    def __repr__(self) -> str:
        return self._report(20).text()

    def _repr_html_(self) -> str:
        return self._report(20).html()


def frame(columns: Mapping[str, Any], backend: str) -> Any:
    if not isinstance(backend, str) or backend not in ("pandas", "polars", "pyarrow"):
        raise ValueError(f"backend is {backend!r}; give 'pandas', 'polars' or 'pyarrow'")
    narwhals = require("narwhals.stable.v2", "frames", "to_frame")
    library = require(backend, "frames", "to_frame")
    return narwhals.from_dict(columns, backend=library).to_native()


def counted(count: float, noun: str) -> str:
    return f"{round(count, 1):,} {noun}{'' if count == 1 else 's'}"


def more_rows(count: int) -> list[str]:
    return [f"{count:,} more rows are in summary()."] if count > 0 else []
