"""Refusing new rows whose scores would come from columns that were next to nothing when fitted.

A fit is free of units, so it magnifies such a column's noise to the size of the rest. Anything
that later lands in it is magnified as much. `View.dead_columns` says which they are.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._data.arrays import Floats
from .._data.labels import Indices
from .._data.rows import Images, Rows
from .decomposition import View

_COLUMNS_AT_ONCE = 64


class Guard(NamedTuple):
    """For one view, among the columns of a layout."""

    view: View
    dead: Indices
    first: int
    """Where the view's columns begin."""
    width: int
    coefficients: Floats | None
    """Shape (the view's columns, confounds), which come last."""
    limit: float
    """How many times the rest of a score the dead columns' part may be."""

    def _placed(self, matrix: Floats) -> Floats:
        """A map of the view's columns as one of the layout's, which removes the confounds."""
        placed = np.zeros((len(matrix), self.width))
        placed[:, self.first : self.first + matrix.shape[1]] = matrix
        if self.coefficients is not None:
            placed[:, -self.coefficients.shape[1] :] = -matrix @ self.coefficients
        return placed

    def check(self, images: Images, rows: Rows) -> None:
        def sizes(matrix: Floats) -> list[Floats]:
            return [np.abs(np.nan_to_num(run)) for run in images(self._placed(matrix))]

        own = np.zeros_like(self.view.map)
        own[:, self.dead] = self.view.map[:, self.dead]
        parts = [run.max(axis=1, initial=0) for run in sizes(own)]
        if not any(np.any(part > self.limit) for part in parts):
            return
        for run, (part, rest) in enumerate(zip(parts, sizes(self.view.map - own), strict=True)):
            swamped = np.flatnonzero(part / self.limit > rest.max(axis=1, initial=1))
            if len(swamped):
                shares = [sizes(matrix)[run][swamped[0]] for matrix in self._one_by_one()]
                column = int(self.dead[np.concatenate(shares).argmax()])
                label = self.view.label + (f"[{run}]" if rows.listed else "")
                raise self._error(label, rows.first_row + int(swamped[0]), column)

    def _one_by_one(self) -> Iterator[Floats]:
        gains = np.abs(self.view.map).max(axis=0)
        for first in range(0, len(self.dead), _COLUMNS_AT_ONCE):
            columns = self.dead[first : first + _COLUMNS_AT_ONCE, None]
            yield gains * (columns == np.arange(len(gains)))

    def _error(self, label: str, row: int, column: int) -> ValueError:
        name = f" ({self.view.names[column]!r})" if self.view.names else ""
        return ValueError(
            f"{label} has a value at row {row}, column {column}{name} that would swamp the scores: "
            f"that column varied by only {self.view.std[column]:.1e} in the fit, next to nothing "
            "beside the others; set the dead columns, which the summary names, to 0 and fit again"
        )


def check_all(guards: list[Guard], images: Images, rows: Rows) -> None:
    for guard in guards:
        guard.check(images, rows)


def limit_for(n_samples: float | None) -> float:
    """No row that was fitted has a score beyond the root of their number."""
    return 1000.0 if n_samples is None else max(2 * n_samples**0.5, 10.0)
