"""A small table that prints as text or as notebook HTML."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple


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

    def by_pair(self, most_rows: int | None) -> Report:
        """With each row numbered as a pair, and no more than `most_rows` of them."""
        count, notes = len(next(iter(self.columns.values()))), self.notes
        if most_rows is not None and count > most_rows:
            notes = [f"{count - most_rows} more pairs are in summary().", *notes]
        columns = {"pair": cells(range(1, count + 1), "d"), **self.columns}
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
