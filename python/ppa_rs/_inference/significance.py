"""A test from start to finish, by whichever method was asked for."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base import core
from .._base.options import Solver, as_solver, is_auto
from .._data.arrays import Data, Floats, read_only
from .._data.labels import Indices
from .._data.rows import Rows
from .._fit.rows import fit_rows, with_input
from .._model.pairs import Pairs
from . import progress
from .carriers import carriers
from .classical import check_not_filled, wilks
from .contrasts import untied
from .flips import is_shrunk
from .held_out import held_out
from .p_values import HOPELESS, Outcome, Plan, Statistic, after_choice
from .recombining import splits
from .results import Significance
from .searches import chosen, fitted, structure_of
from .serial import Memory, Order
from .shuffles import arranged, as_orders, move_rows
from .structure import Structure
from .study import Model
from .sums import in_memory
from .testing import FEWEST_GROUPS, MOST_INDICATORS, Test, within_labels
from .verdicts import verdict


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


def chosen_solver(structure: Structure, model: Model, k: int | None = None) -> Solver:
    """With a number in place of "auto"."""
    _, shrinkage, pca, reversible, *_ = model
    if is_auto(shrinkage):
        shrinkage = held_out(structure, "auto", k=model.k, pca=pca, reversible=reversible).shrinkage
    return as_solver(k, None, shrinkage, pca, reversible)


def of_rows(
    rows: Rows,
    model: Model,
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
        return _wilks(rows, model, statistic, labelled)
    if method != "auto":
        if rows.weight_kind is not None or model.reversible:
            raise ValueError(f'method="{method}" takes no weights or reversible; use method="auto"')
        rows = in_memory(rows)
    test, pairs, strata = _prepared(rows, model, whole=method != "auto")
    if method == "permutation":
        check_not_filled(pairs, method)
    count, structure = min(len(pairs), model.k or len(pairs)), test.structure
    groups = _count_groups(structure, 2 if method == "permutation" else FEWEST_GROUPS)
    with progress.shown("significance") as counter:
        plan = Plan(*draws, statistic, counter)
        outcome = _outcome(test, count, plan, method, strata, permutations)
    bits = pairs.information
    bits = bits if statistic == "largest" else np.cumsum(bits[::-1])[::-1]
    memory = None if method == "permutation" else structure.memory_if_known
    _check_information(memory, outcome.p_values)
    return Significance(
        read_only(after_choice(outcome.p_values, model.shrinkage)),
        "sign-flip" if method == "auto" else method,
        pairs if count == len(pairs) else pairs.top(count),
        len(outcome.null[0]) if outcome.null else 0,
        tuple(map(read_only, outcome.null)),
        labelled=labelled,
        observed=read_only(bits[:count].copy()),
        statistic_name=statistic,
        groups=groups,
        serial=memory is not None,
        carriers=carriers(structure, test.scores, count, test.copy_of),
    )


def of_model(
    rows: Rows, model: Model, statistic: Statistic, draws: tuple[int, int]
) -> Significance:
    """Of many views, or of sparse pairs."""
    structure = structure_of(rows, model)
    choice, ways = chosen(structure, model), splits(len(rows.views))
    found = fitted(rows, model, choice)
    groups = _count_groups(structure, FEWEST_GROUPS + (len(ways) - 1).bit_length())
    with progress.shown("significance") as counter:
        plan = Plan(*draws, statistic, counter)
        p_values, memory = verdict(structure, choice.setting, len(found), plan, choice.tried)
    _check_information(memory, p_values)
    return Significance(
        read_only(p_values),
        "held-out" if model.views is None else "sign-flip",
        found,
        0 if model.views is None else draws[0],
        labelled=rows.groups is not None,
        observed=found.information,
        groups=groups,
        serial=memory is not None,
        carriers=carriers(structure, choice.setting.scores(structure), len(found)),
    )


def _count_groups(structure: Structure, fewest: int) -> int | None:
    groups = None if structure.groups is None else int(structure.groups.max()) + 1
    if groups is not None and groups < fewest:
        raise ValueError(
            f"groups has only {'one label' if groups == 1 else f'{groups} labels'}, and groups are "
            f"kept whole, so it takes {max(fewest, FEWEST_GROUPS)} to reach the 5% level. If they "
            "are sites or conditions with independent rows, give them as within= or confounds= "
            "instead"
        )
    return groups


def _check_information(memory: Memory | None, p_values: Floats) -> None:
    if memory is not None and not memory.is_whitened and not np.any(p_values <= HOPELESS):
        raise ValueError(
            "the rows hold too little independent information for a test: both sides repeat a slow "
            "pattern that no filter removes, as the lines of a flattened smooth image do. Give "
            "groups of rows that are independent, or your own permutations. If the rows were "
            "interpolated, test the values that were measured"
        )


def _wilks(rows: Rows, model: Model, statistic: Statistic, labelled: bool) -> Significance:
    if labelled or rows.trials is not None:
        raise ValueError(
            "Wilks's test takes all rows as independent, so it cannot honour groups, within or "
            'trials; use method="auto"'
        )
    if statistic is not None:
        raise ValueError("Wilks's test has its own statistics, in .overall; leave statistic out")
    shrinkage = 0.5 if is_auto(model.shrinkage) else model.shrinkage
    solver = as_solver(None, None, shrinkage, model.pca, model.reversible)
    return wilks(Pairs(fit_rows(rows, solver)), model.k)


def _prepared(rows: Rows, model: Model, whole: bool) -> tuple[Test, Pairs, Indices | None]:
    """With any `within` labels of the usable rows."""
    if rows.within is None:
        structure = Structure(rows, keep_rows=whole)
        solver = chosen_solver(structure, model)
        pairs = Pairs(structure.fit(solver))
        return Test.of(structure, solver), pairs, None
    rows = untied(rows)
    usable = rows.usable()
    if len(usable) < 2:
        fit_rows(rows, None)  # Refuses them.
    strata = rows.labels("within", usable)
    assert strata is not None
    centred, tested = within_labels(rows, usable, strata)
    structure = Structure(tested, keep_rows=whole)
    if rows.lag is not None:  # The copy no longer shows that its sides are one series.
        structure.order = Order()
    solver = chosen_solver(structure, model)
    fields = core.fit(centred, structure.solver(solver), False)
    left = len(usable) - (strata.max() + 1) - fields.get("confound_rank", 0)
    if left < 2 or (not is_shrunk(solver) and min(fields["rank"]) and sum(fields["rank"]) > left):
        raise ValueError(
            f"within leaves only {left} rows' worth of variation once each label's mean is "
            "removed, which forces a correlation of 1; use coarser labels, shrinkage or pca"
        )
    if dropped := rows.length - len(rows._replace(weights=None).usable()):
        fields["rows_dropped"] = dropped
    unlisted = strata if strata.max() >= MOST_INDICATORS else None
    test = Test(structure, solver, structure.scores(solver), unlisted, (rows, usable))
    return test, Pairs(with_input(fields, rows)), strata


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
