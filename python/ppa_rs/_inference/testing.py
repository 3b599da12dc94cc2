"""Which tests a pair must pass, given the structure of the rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._base.options import Solver
from .._data.labels import Indices
from .._data.rows import Rows
from .confirmation import confirm, pairs_fitter
from .flips import check_groups, check_series, check_shifted, flip_blocks, is_shrunk
from .lag_ties import LagTies
from .p_values import Outcome, Plan
from .scores import Scores, summed
from .structure import FEWEST_RUNS, Structure
from .sums import copied, plain_rows

FEWEST_GROUPS = 6
"""G groups give no p-value under 2 ** (1 - G)."""
ROWS_PER_COLUMN = 10
"""With fewer, shrunk maps are noisy enough for later pairs to need held-out rows."""
MOST_INDICATORS = 64
"""Up to this many `within` labels are removed as confounds are."""


class Test(NamedTuple):
    """The rows of a test, and their scores."""

    structure: Structure
    solver: Solver
    scores: Scores
    strata: Indices | None = None
    """For each pooled row, a label whose mean was removed in a way that the scores do not know."""
    copy_of: tuple[Rows, Indices] | None = None
    """The rows that these were copied from, if they were, and which of them."""

    @classmethod
    def of(cls, structure: Structure, solver: Solver) -> Test:
        return cls(structure, solver, structure.scores(solver))

    def by_flips(self, count: int, plan: Plan, series: bool = True, strict: bool = True) -> Outcome:
        """The default test of the first `count` pairs. Unless `strict`, it refuses no rows."""
        structure, blocks = self.structure, self.structure.blocks()
        if series and strict:
            check_gaps(structure)
        inflation, shrunk = self._inflation(blocks), is_shrunk(self.solver)
        if structure.runs is not None and structure.sums is None:  # Their means are set apart.
            inflation *= _tied_share(
                structure.of_rows(structure.runs), structure.of_rows(blocks), 1
            )
        rest = {"sizes": structure.sizes, "runs": structure.runs}
        outcome = flip_blocks(self.scores, blocks, count, shrunk, plan, inflation=inflation, **rest)
        if series and outcome.candidates and (memory := structure.memory) is not None:
            found = np.ones(count)
            if memory.is_whitened:
                inflation = self._inflation(None)
                wanted = outcome.candidates
                found = check_series(structure, memory, self.solver, wanted, plan, inflation)
            outcome = outcome.and_also(found)
        return self.checked(outcome, plan)

    def checked(self, outcome: Outcome, plan: Plan) -> Outcome:
        """Adds the checks that any resampling of these rows needs."""
        structure = self.structure
        grouped = structure.groups is not None and self.strata is None
        confounded = structure.rows.confounds is not None
        if outcome.candidates and grouped and (confounded or structure.is_uneven):
            found = check_groups(structure, self.scores, self.solver, outcome.candidates, plan)
            outcome = outcome.and_also(found)
        if outcome.candidates and (ties := self.lag_ties()) is not None:
            found = check_shifted(ties.remedy(), structure, self.solver, outcome.candidates, plan)
            outcome = outcome.and_also(found)
        few_rows = structure.sizes.sum() < ROWS_PER_COLUMN * sum(structure.rows.view_widths)
        if outcome.candidates > 1 and few_rows and self.solver and is_shrunk(self.solver):
            fitter = pairs_fitter(structure.solver(_steadier(self.solver, structure, outcome)))
            outcome = outcome.and_also(
                np.append(0, confirm(structure, fitter, outcome.candidates)[1:])
            )
        return outcome

    def _inflation(self, blocks: Indices | None) -> float:
        if self.strata is None:
            return 1.0
        each = np.arange(len(self.strata))
        return _tied_share(self.strata, each if blocks is None else self.structure.of_rows(blocks))

    def lag_ties(self) -> LagTies | None:
        """None unless lagged rows have had more than their mean removed."""
        return LagTies.of(self.structure, self.copy_of, self.strata)


def _tied_share(labels: Indices, owners: Indices, kept: int = 0) -> float:
    """The variance of a sum of products, over that with a random sign for each owner's rows.

    Removing a label's mean ties its rows, alike on both sides, and signs cut some of the ties.
    `kept` is 1 if the means still count, with signs of their own.
    """
    labels, owners = labels[owners >= 0], owners[owners >= 0]
    sizes, count = np.bincount(labels), owners.max() + 1
    cells, counts = np.unique(labels * count + owners, return_counts=True)
    together = np.bincount(cells // count, counts**2.0, len(sizes))[sizes > 1]
    whole = np.sum(sizes[sizes > 1] - 1 + kept)
    return float(whole / max(whole - np.sum(1 - together / sizes[sizes > 1] ** 2), 1e-300))


def _steadier(solver: Solver, structure: Structure, outcome: Outcome) -> Solver:
    """Any maps serve for a held-out test. These have a ridge at least noise's eigenvalues."""
    assert solver is not None
    rows, views = structure.sizes.sum(), zip(*solver[2:4], structure.rows.view_widths, strict=True)
    shrinkage = (own if cut else max(own, width / (width + rows)) for own, cut, width in views)
    return (outcome.candidates, solver[1], tuple(map(float, shrinkage)), *solver[3:])


def check_gaps(structure: Structure) -> None:
    """A filled value is a jump towards the mean, and gaps that two series share align those."""
    fillers = [schema.filler for schema in structure.rows.schemas if schema.filler]
    several = sum(filler["filled"].any() for filler in fillers) > 1
    if several and structure.memory is not None:
        raise ValueError(
            'these rows are a series with gaps on both sides, and missing="impute" fills gaps with '
            'no regard to time, which invents dependence; use missing="drop", or interpolate'
        )


def within_labels(rows: Rows, usable: Indices, labels: Indices) -> tuple[Rows, Rows]:
    """Copies of the usable rows: less each label's mean, and as they are to be tested."""
    weights = None if rows.weights is None else rows.weights[usable]
    shares = (np.ones(len(labels)) if weights is None else weights)[:, None]
    tables = copied(rows)
    for table in tables:
        exponents = np.frexp(np.abs(table).max(axis=0))[1]
        np.ldexp(table, -exponents, out=table)
        first = table[0].copy()
        table -= first
        overall = np.sum(shares * table, axis=0) / shares.sum()
        table -= (summed(shares * table, labels) / summed(shares, labels))[labels]
        with np.errstate(over="ignore"):  # The fit refuses what is then infinite.
            np.ldexp(table + (first + overall), exponents, out=table)
    *views, confounds = tables
    fitted = tested = plain_rows(views, confounds)
    if labels.max() < MOST_INDICATORS:
        indicators = labels[:, None] == np.arange(1, labels.max() + 1)
        tested = plain_rows(views, np.hstack([confounds, indicators]))
    groups = rows.labels("groups", usable)
    if rows.groups is None and groups is not None and groups.max() + 1 < FEWEST_RUNS:
        groups = None
    tested = tested._replace(weights=weights, weight_kind=rows.weight_kind, groups=groups)
    return fitted._replace(weights=weights), tested
