"""Latent numbers, whose products can be summed block by block with or without the rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base import core
from .._base.options import Solver
from .._data.arrays import Floats
from .._data.labels import Indices
from .._data.rows import Rows
from .._model.fields import Fields
from .sums import Sums


class Scores(NamedTuple):
    """Columns over the rows; or, given each part's `products`, combinations of what those are of.

    Whitened sides face each other, so that ``xᵗ y`` is diagonal and holds the correlations. The
    rows of a reversible fit are followed by their time reversals.
    """

    x: Floats
    y: Floats
    removed: Floats
    """Orthonormal columns for what was taken out of both sides: the constant, then confounds."""
    products: Floats | None = None

    @classmethod
    def of_rows(cls, rows: Rows, solver: Solver, root_weights: Floats | None = None) -> Scores:
        x, y, confounds = core.scores(rows, solver)
        constant = np.ones(len(x)) if root_weights is None else np.resize(root_weights, len(x))
        return cls(x, y, np.column_stack([constant / np.linalg.norm(constant), confounds]))

    @classmethod
    def of_sums(cls, sums: Sums, solver: Solver) -> Scores:
        products, (p, q) = sums.products, sums.rows.view_widths
        if solver is not None and solver[4]:
            # Both halves of a reversible row are measured from one centre, and then change places.
            shift = np.eye(1 + 2 * p)
            shift[1 + p :, 0] = sums.centre[p:] - sums.centre[:p]
            products, swap = shift @ products @ shift.T, np.r_[0, 1 + p : 1 + 2 * p, 1 : 1 + p]
            products = (products + products[:, swap][:, :, swap]) / 2
        total, maps = products.sum(axis=0), core.score_maps(sums, solver)
        others = np.r_[0, 1 + p + q : len(total)]
        removed = np.zeros((len(total), 0))
        for column in np.eye(len(total))[others]:  # Gram and Schmidt's way, twice over.
            size = column @ total @ column
            for _ in range(2):
                column = column - removed @ (removed.T @ (total @ column))
            if (left := column @ total @ column) > 1e-12 * size:
                removed = np.column_stack([removed, column / np.sqrt(left)])
        x, y = np.zeros((len(total), maps[0].shape[1])), np.zeros((len(total), maps[1].shape[1]))
        x[1 : 1 + p], y[1 + p : 1 + p + q] = maps
        weight, squares = total[0, 0], sums.counts[:, 1].sum()
        count = weight**2 / squares if solver is not None and solver[6] else weight
        scale = (weight * (1 - 1 / count)) ** -0.5
        x, y = (scale * (side - removed @ (removed.T @ (total @ side))) for side in (x, y))
        return cls(x, y, removed, products)

    @property
    def pairs(self) -> int:
        return int(min(self.x.shape[1], self.y.shape[1]))

    def cross(self, a: Floats, b: Floats, owners: Indices | None = None) -> Floats:
        """For each block (by default one), the products of each column of `a` with each of `b`."""
        if self.products is not None:
            owners = np.zeros(len(self.products), np.intp) if owners is None else owners
            members = (owners == owner for owner in range(owners.max() + 1))
            return np.array([a.T @ self.products[own].sum(axis=0) @ b for own in members])
        if owners is None:
            return np.asarray(a.T @ b)[None]
        owners = np.resize(owners, len(a))
        order = np.argsort(owners, kind="stable")
        edges = np.searchsorted(owners[order], np.arange(owners.max() + 2))
        found = np.empty((len(edges) - 1, a.shape[1], b.shape[1]))
        for own, out in zip(np.split(order, edges)[1:], found, strict=False):
            np.matmul(a[own].T, b[own], out=out)
        return found

    def diagonal(self, a: Floats, b: Floats, owners: Indices) -> Floats:
        """For each block, the products of each column of `a` with the same column of `b`."""
        terms = a * b if self.products is None else np.sum(a * (self.products @ b), axis=1)
        return summed(terms, np.resize(owners, len(terms)))


def summed(terms: Floats, owners: Indices) -> Floats:
    """The sum of each block's rows. Every block must have some."""
    if np.any(owners[1:] < owners[:-1]):
        order = np.argsort(owners, kind="stable")
        terms, owners = terms[order], owners[order]
    starts = np.flatnonzero(np.append(True, owners[1:] != owners[:-1]))
    return terms if len(starts) == len(terms) else np.asarray(np.add.reduceat(terms, starts))


class Maps(NamedTuple):
    """Any solver's maps, as matrices that take a whole centred row, confounds included."""

    centre: Floats
    x: Floats
    y: Floats

    @classmethod
    def of_fit(
        cls, fields: Fields, prefixes: Sequence[str] = ("x", "y"), in_y: Any = (False, True)
    ) -> Maps:
        """Each side is the sum of some views' scores."""
        maps = [fields[f"{prefix}_map"] for prefix in prefixes]
        k, columns = len(maps[0]), np.repeat(in_y, [own.shape[1] for own in maps])
        both = np.vstack([np.hstack(maps) * own for own in (~columns, columns)])
        means = [fields[f"{prefix}_mean"] for prefix in prefixes]
        if fields.get("confound_mean") is not None:
            both = np.hstack([both, -both @ fields["confound_coefficients"].T])
            means.append(fields["confound_mean"])
        return cls(np.concatenate(means), both[:k], both[k:])

    def of_rows(self, rows: Rows, usable: Indices, root_weights: Floats) -> Scores:
        both = core.affine_of_rows(rows, self.centre, np.vstack([self.x, self.y]), None)
        x, y = np.hsplit(both[usable] * root_weights[:, None], [len(self.x)])
        return Scores(x, y, root_weights[:, None])

    def of_sums(self, sums: Sums) -> Scores:
        x, y = (np.vstack([m @ (sums.centre - self.centre), m.T]) for m in (self.x, self.y))
        return Scores(x, y, np.eye(len(x), 1), sums.products)
