"""A small table that prints as text or as notebook HTML."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import NamedTuple


class Report(NamedTuple):
    """A title, columns of formatted cells by heading, and notes below."""

    title: str
    columns: dict[str, Sequence[str]]
    notes: Sequence[str] = ()

    def _rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    def text(self) -> str:
        widths = [max(map(len, [heading, *cells])) for heading, cells in self.columns.items()]
        rows = [tuple(self.columns), *self._rows()] if self._rows() else []
        lines = ("  ".join(map(str.rjust, row, widths)) for row in rows)
        return "\n".join([self.title, *lines, *self.notes])

    def html(self) -> str:
        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in self._rows())
        head = f"<thead><tr>{tagged('th', list(self.columns))}</tr></thead>"
        table = f"<table>{head}<tbody>{body}</tbody></table>"
        # These classes keep notebooks' MathJax from typesetting dollar signs in column names.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}{tagged('p', [self.title])}{table}{tagged('p', self.notes)}</div>"
