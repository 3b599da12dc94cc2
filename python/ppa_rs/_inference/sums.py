"""Each block's moments, which stand in for its rows wherever those lie."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._base import core
from .._base.options import with_weight_kind
from .._data.arrays import Floats, Moments
from .._data.labels import Indices
from .._data.rows import Part, Rows
from .._data.sources.remote import Blocks, Preconditioner

MOST_CONDITION = 1e7
"""Up to this condition number of a correlation matrix, one pass leaves eight digits."""


class Sums(NamedTuple):
    """The core's `BlockSums`, for any layout of `rows`."""

    rows: Rows
    precision: Any
    centre: Floats
    products: Floats
    """For each block, the weighted sum of z zᵗ, where z is 1 and then the row less the centre."""
    counts: Floats
    """For each block, its rows and the sum of their squared weights."""

    @classmethod
    def of(cls, rows: Rows, blocks: Blocks) -> Sums:
        """Of rows in memory."""
        precision, found = core.block_sums(rows, blocks.edges, blocks.owners)
        return cls(rows, precision, *found)

    def taking(self, blocks: Any) -> Sums:
        return self._replace(products=self.products[blocks], counts=self.counts[blocks])

    def merged(self, owners: Indices) -> Sums:
        """Those of larger blocks. A negative owner leaves a block out."""
        members = [owners == owner for owner in range(owners.max() + 1)]
        products, counts = (np.array([a[m].sum(axis=0) for m in members]) for a in self[3:])
        return self._replace(products=products, counts=counts)

    def means(self) -> Rows:
        """A row for each block, less the centre."""
        means = self.products[:, 0, 1:] / self.products[:, 0, :1]
        *views, confounds = np.hsplit(means, np.cumsum(self.rows.view_widths))
        return plain_rows(views, confounds)

    def suffice(self) -> bool:
        """Whether the sums hold all that a fit finds in the rows. Refuses what a fit refuses."""
        rows, variances = self.rows, np.einsum("bii->i", self.products)
        if not np.isfinite(variances).all():
            _ = rows.usable() if rows.place is None else rows.source().magnitudes()
            return False
        tiny = (variances[1:] < 1e-250) & (np.abs(self.centre) < 1e-100)
        if variances.max() > 1e250 or np.any(tiny & (self.centre != 0)) or not variances[0]:
            return False
        if rows.place is not None or len(rows.views) != 2:
            return True
        solver = with_weight_kind(None, rows.weight_kind)
        try:
            found = core.fit_sums(self, solver)
            weights = np.hstack([found["x_map"], found["y_map"]])
            weights *= np.sqrt(variances[1 : 1 + weights.shape[1]] / variances[0])
            plain = np.sum(weights**2) < MOST_CONDITION
            if plain and list(found["rank"]) == rows.view_widths:
                return True
            exact = core.fit(rows, solver, False)
        except ValueError:
            return False
        alike = all(found.get(name) == exact.get(name) for name in ("rank", "confound_rank"))
        return alike and np.allclose(found["correlations"], exact["correlations"], 0, 1e-7)


class Summed:
    """Remote rows that remember their first pass, so that a fit of them need not repeat it."""

    def __init__(self, rows: Rows, blocks: Blocks) -> None:
        self.rows, self._source = rows, rows.source()
        moments = self._source.block_moments(blocks)
        self.precision, self.magnitudes = self._source.precision, self._source.magnitudes
        self.sums = Sums(rows, self.precision.tolist(), *core.as_sums(moments, self._source.width))
        self._total = core.merge_moments(moments, self._source.width)

    def moments(self, preconditioner: Preconditioner) -> Moments:
        swap, scale, whitening = preconditioner
        plain = not swap and scale is None and whitening is None
        return self._total if plain else self._source.moments(preconditioner)


def plain_rows(views: list[Floats], confounds: Floats) -> Rows:
    """Of arrays that hold complete rows. The confounds may have no columns."""
    tables = [*views, confounds] if confounds.shape[1] else views
    parts = [Part(i) for i in range(len(tables))]
    names = [*(f"view {i}" for i in range(len(views))), "confounds"][: len(tables)]
    rest = parts[-1] if confounds.shape[1] else None
    return Rows([[table] for table in tables], names, (), parts[: len(views)], rest)


def copied(rows: Rows) -> list[Floats]:
    """The usable rows of each view, with any delayed copies, and then of any confounds."""
    return np.hsplit(core.copied_rows(rows, 0, 2**62), np.cumsum(rows.view_widths))


def in_memory(rows: Rows) -> Rows:
    if rows.place is None:
        return rows
    weights = {} if rows.weight_tables is None else {"weights": rows.weight_tables}
    found = rows.place.gathered(dict(zip(rows.arguments, rows.tables, strict=True)) | weights)
    tables = [found[argument] for argument in rows.arguments]
    return rows._replace(tables=tables, weight_tables=found.get("weights"), place=None).weighted()
