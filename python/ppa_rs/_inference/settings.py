"""The solvers for many views and for sparse pairs, as held-out checks and tests refit them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import core
from .._base.options import Solver, Task
from .._data.arrays import Floats
from .._data.rows import Rows
from .._model.components import view_prefixes
from .._model.fields import Fields
from .recombining import Table, splits
from .scores import Maps, Scores
from .structure import Structure
from .sums import Sums


class Setting(NamedTuple):
    """A solver, with numbers for all its options."""

    task: Task
    solver: Solver

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.task, tuple)

    def prefixes(self, views: int) -> list[str]:
        return ["x", "y"] if self.is_sparse else view_prefixes(views)

    def fit(self, structure: Structure, training: Rows | Sums) -> Fields:
        solve = core.solve_sums if isinstance(training, Sums) else core.solve_rows
        return solve(training, self.task, structure.solver(self.solver), core.Progress())

    def maps(self, fields: Fields, split: NDArray[np.bool_]) -> Maps:
        """To the summed scores of each half of the views."""
        return Maps.of_fit(fields, self.prefixes(len(split)), split)

    def scores(self, structure: Structure) -> Scores:
        """Of the fit of all the rows, as two sides."""
        fields = self.fit(structure, structure.everything())
        return structure.projected(self.maps(fields, splits(len(structure.rows.views))[0]))

    @np.errstate(over="ignore", invalid="ignore")
    def correlations(
        self, structure: Structure, table: Table, fields: Fields, inside: NDArray[np.bool_]
    ) -> Floats:
        """What the fit's `score` gives on the parts that are `inside`; 0 if one overflows."""
        latent, first = [], 0
        for view, prefix in zip(table.views, self.prefixes(len(table.views)), strict=True):
            matrix, end = fields[f"{prefix}_map"].T, first + view.shape[1]
            own = (view - table.constant * fields[f"{prefix}_mean"]) @ matrix
            if table.confounds.size:
                confounds = table.confounds - table.constant * fields["confound_mean"]
                own -= confounds @ (fields["confound_coefficients"][:, first:end] @ matrix)
            latent.append(own)
            first = end
        roots = 1.0 if structure.sums is not None else structure.root_weights()[:, None]
        constant, owners = table.constant * roots, (~inside).astype(np.intp)
        products = None if structure.sums is None else structure.sums.products
        summing = Scores(constant, constant, constant, products)

        def variances(scores: Floats) -> Floats:
            scores = scores * roots
            weight, sums, squares = (
                summing.diagonal(a, b, owners)[0]
                for a, b in ((constant, constant), (scores, constant), (scores, scores))
            )
            return np.asarray(np.maximum(squares / weight - (sums / weight) ** 2, 0))

        each = np.array(list(map(variances, latent)))
        scales = np.ones_like(each)
        if self.task != "shared map":
            shares = 0.5 if self.is_sparse else fields["shares"].T
            scales = np.sqrt(shares / np.where(each > 1e-14, each, np.inf))
        within = np.sum(each * scales**2, axis=0)
        between = variances(np.einsum("vnk,vk->nk", np.array(latent), scales)) - within
        found = np.nan_to_num(between / np.maximum((len(each) - 1) * within, 1e-14))
        return np.asarray(np.clip(found, -1, 1))
