"""A test from start to finish, by whichever method was asked for."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base import core
from .._base.options import Solver, as_solver, is_auto
from .._data.arrays import Data, read_only
from .._data.labels import Indices
from .._data.rows import Rows
from .._fit.rows import fit_rows, with_input
from .._model.pairs import Pairs
from . import progress
from .carriers import carriers
from .classical import wilks
from .flips import is_shrunk
from .held_out import held_out
from .p_values import Outcome, Plan, Statistic
from .results import Significance
from .shuffles import arranged, as_orders, move_rows
from .structure import Structure
from .study import Solving
from .sums import in_memory
from .testing import FEWEST_GROUPS, MOST_INDICATORS, Test, within_labels


def of_pairs(pairs: Pairs, k: int | None, given: dict[str, Any]) -> Significance:
    """Wilks's test. `given` is all that the call was, by name."""
    for name, value in given.items():
        usual = value is None or value is False or name in ("x", "k", "resamples", "seed")
        if not usual and (name != "method" or value not in ("auto", "wilks")):
            raise TypeError(
                f"{name} needs the rows, and Pairs have only Wilks's test; give x and y"
            )
    if getattr(pairs, "grouped", False) or pairs.trials is not None:
        raise ValueError("these pairs are of groups, which Wilks's test ignores; give x and y")
    return wilks(pairs, k)


def chosen_solver(structure: Structure, solving: Solving, k: int | None = None) -> Solver:
    """With a number in place of "auto"."""
    _, shrinkage, pca, reversible = solving
    if is_auto(shrinkage):
        shrinkage = held_out(
            structure, "auto", k=solving.k, pca=pca, reversible=reversible
        ).shrinkage
    return as_solver(k, None, shrinkage, pca, reversible)


def of_rows(
    rows: Rows,
    solving: Solving,
    method: str,
    statistic: Statistic,
    draws: tuple[int, int],
    permutations: Data | None,
) -> Significance:
    labelled = rows.groups is not None or rows.within is not None
    if permutations is not None:
        if method not in ("auto", "permutation") or labelled:
            raise ValueError(
                "permutations says which rows may move; leave out method, groups and within"
            )
        method = "permutation"
    if method == "wilks":
        return _wilks(rows, solving, statistic, labelled)
    if method != "auto":
        if rows.weight_kind is not None or solving.reversible:
            raise ValueError(f'method="{method}" takes no weights or reversible; use method="auto"')
        rows = in_memory(rows)
    test, pairs, strata, copied = _prepared(rows, solving, whole=method != "auto")
    count, structure = min(len(pairs), solving.k or len(pairs)), test.structure
    groups = None if structure.groups is None else int(structure.groups.max()) + 1
    if groups is not None and groups < (2 if method == "permutation" else FEWEST_GROUPS):
        raise ValueError(
            f"groups has only {'one label' if groups == 1 else f'{groups} labels'}, and groups are "
            f"kept whole, so it takes {FEWEST_GROUPS} to reach the 5% level. If they are sites or "
            "conditions with independent rows, give them as within= or confounds= instead"
        )
    with progress.shown("significance") as counter:
        plan = Plan(*draws, statistic, counter)
        outcome = _outcome(test, count, plan, method, strata, permutations)
    bits = pairs.information
    bits = bits if statistic == "largest" else np.cumsum(bits[::-1])[::-1]
    # The rows' memory is only looked at, and so only mentioned, where it could matter.
    memory = structure.memory if "order" in vars(structure) and method != "permutation" else None
    if memory is not None and not memory.is_whitened and not outcome.candidates:
        raise ValueError(
            "the rows hold too little independent information for a test: both sides repeat a slow "
            "pattern that no filter removes, as the lines of a flattened smooth image do. Give "
            "groups of rows that are independent, or your own permutations"
        )
    return Significance(
        read_only(outcome.p_values),
        "sign-flip" if method == "auto" else method,
        pairs if count == len(pairs) else pairs.top(count),
        len(outcome.null[0]) if outcome.null else 0,
        tuple(map(read_only, outcome.null)),
        labelled=labelled,
        observed=read_only(bits[:count].copy()),
        statistic_name=statistic,
        groups=groups,
        serial=memory is not None,
        carriers=carriers(structure, test.scores, count, copied),
    )


def _wilks(rows: Rows, solving: Solving, statistic: Statistic, labelled: bool) -> Significance:
    if labelled or rows.trials is not None:
        raise ValueError(
            "Wilks's test takes all rows as independent, so it cannot honour groups, within or "
            'trials; use method="auto"'
        )
    if statistic is not None:
        raise ValueError("Wilks's test has its own statistics, in .overall; leave statistic out")
    shrinkage = 0.5 if is_auto(solving.shrinkage) else solving.shrinkage
    solver = as_solver(None, None, shrinkage, solving.pca, solving.reversible)
    return wilks(Pairs(fit_rows(rows, solver)), solving.k)


def _prepared(
    rows: Rows, solving: Solving, whole: bool
) -> tuple[Test, Pairs, Indices | None, tuple[Rows, Indices] | None]:
    """With any `within` labels of the usable rows, and what a copy of them was made from."""
    if rows.within is None:
        structure = Structure(rows, keep_rows=whole)
        solver = chosen_solver(structure, solving)
        pairs = Pairs(structure.fit(solver))
        return Test.of(structure, solver), pairs, None, None
    usable = rows.usable()
    strata = rows.labels("within", usable)
    assert strata is not None
    fitted, tested = within_labels(rows, usable, strata)
    structure = Structure(tested, keep_rows=whole)
    solver = chosen_solver(structure, solving)
    fields = core.fit(fitted, structure.solver(solver), False)
    left = len(usable) - (strata.max() + 1) - fields.get("confound_rank", 0)
    if left < 2 or (not is_shrunk(solver) and min(fields["rank"]) and sum(fields["rank"]) > left):
        raise ValueError(
            f"within leaves only {left} rows' worth of variation once each label's mean is "
            "removed, which forces a correlation of 1; use coarser labels, shrinkage or pca"
        )
    if dropped := rows.length - len(rows._replace(weights=None).usable()):
        fields["rows_dropped"] = dropped
    test = Test.of(structure, solver, strata if strata.max() >= MOST_INDICATORS else None)
    return test, Pairs(with_input(fields, rows)), strata, (rows, usable)


def _outcome(
    test: Test, count: int, plan: Plan, method: str, strata: Indices | None, orders: Data | None
) -> Outcome:
    structure, scores, shrunk = test.structure, test.scores, is_shrunk(test.solver)
    if method == "auto":
        return test.by_flips(count, plan)
    if orders is not None:
        outcome = move_rows(scores, as_orders(orders, structure), count, shrunk, plan)
        return test.checked(outcome, plan)
    outcome = move_rows(
        *arranged(structure, scores, strata, method == "shift"), count, shrunk, plan
    )
    if method == "shift":
        return outcome.and_also(test.by_flips(count, plan).p_values)
    return test.checked(outcome, plan)
