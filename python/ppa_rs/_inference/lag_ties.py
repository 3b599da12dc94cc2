"""What removing means or confounds does to lagged rows (Nickell's bias).

A mean holds both a value and the one that follows it, which then seem to be opposed. That is
notable where there is a mean for every few rows, as for the subjects of a panel.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.arrays import Floats
from .._data.labels import Indices
from .._data.rows import Part, Rows
from .designs import orthonormal
from .structure import Structure
from .sums import copied

NOTABLE = 0.1
"""In standard errors. A tall table is copied only for a bias that may be above this."""


class LagTies(NamedTuple):
    rows: Rows
    usable: Indices
    shares: Floats
    """For each copy of x and of y, the share of the covariance at one time that their own lacks."""

    @classmethod
    def of(
        cls, structure: Structure, copy_of: tuple[Rows, Indices] | None, strata: Indices | None
    ) -> LagTies | None:
        """`strata` are labels whose means were removed, but are not among the confounds."""
        rows = structure.rows if copy_of is None else copy_of[0]
        distances = np.subtract.outer(*(list(view.delays) for view in rows.views))
        removed = structure.width - sum(structure.rows.view_widths)
        if not distances.all() or rows.place is not None or not (removed or strata is not None):
            return None
        most = removed * np.sqrt(rows.widths[0] / structure.sizes.sum())
        if structure.sums is not None and strata is None and most < NOTABLE:
            return None
        usable = rows.usable() if copy_of is None else copy_of[1]
        times = usable + sum(rows.reach) * np.searchsorted(np.cumsum(rows.lengths), usable, "right")
        confounds = copied(structure.rows)[-1]
        basis = orthonormal(np.column_stack([np.ones(len(times)), confounds - confounds[:1]]))
        free = len(times) - basis.shape[1] - (0 if strata is None else strata.max())

        def tie(distance: int) -> float:
            _, early, late = np.intersect1d(times + distance, times, True, return_indices=True)
            if strata is None:
                return float(np.vdot(basis[early], basis[late]))
            return float(
                np.sum((strata[early] == strata[late]) / np.bincount(strata)[strata[early]])
            )

        ties = {distance: tie(distance) / max(free, 1) for distance in np.unique(distances)}
        return cls(rows, usable, np.vectorize(ties.get)(distances))

    def remedy(self) -> Floats:
        """What to add to y to make up for it: those shares of y's own values at x's times."""
        rows, (x, y) = self.rows, self.rows.views
        wider = rows._replace(views=[Part(y.argument, x.delays), x, y], drop_missing=True)
        values = copied(wider)[0]
        early = np.tile(values.mean(axis=0), (len(self.usable), 1))
        early[np.isin(self.usable, wider.usable())] = values
        early = early.reshape(len(early), len(self.shares), -1)
        return np.asarray((self.shares.T @ early).reshape(len(early), -1))

    def bias(self, r: Floats) -> Floats:
        """How far each correlation may be off: (1 + r) / (T − 1), for a mean of every T rows."""
        share = min(float(np.abs(self.shares).sum(axis=0).max()), 0.5)
        return np.asarray(share * (1 + np.abs(r)) / (1 - share))
