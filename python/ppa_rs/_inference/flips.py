"""The default test, which flips the signs of one side's blocks.

If x and y are uncorrelated, the products of their rows sum to 0 on average in every block, and
either sign is about as likely. That holds whatever the volatility, and whatever happens within a
block, but needs blocks that are independent. Where they may not be, the test is made again on rows
from which the dependence has been removed, and the larger p-value counts.
"""

from __future__ import annotations

import numpy as np

from .._base import core
from .._base.options import Solver, as_solver
from .._data.arrays import Floats
from .._data.labels import Indices
from .designs import cosine_coefficients, orthonormal, unit_columns
from .p_values import Outcome, Plan, Steps, step_down
from .scores import Scores, summed
from .serial import Memory
from .structure import BLOCKS, FEWEST_RUNS, Structure
from .sums import Sums, copied, plain_rows

FLOOR = 0.9
"""The resamples vary at least this share as much as they would for independent sides."""


def is_shrunk(solver: Solver) -> bool:
    return solver is not None and any(solver[2])


def flip_blocks(
    scores: Scores,
    owners: Indices,
    count: int,
    shrunk: bool,
    plan: Plan,
    *,
    sizes: Indices | None = None,
    runs: Indices | None = None,
    inflation: float = 1.0,
) -> Outcome:
    """Given the `sizes` of the parts, the null distribution has a floor. The mean of each of any
    `runs` gets a sign of its own. `inflation` is the statistic's variance over the resamples'."""

    def resample(narrow: Floats, wide: Floats, steps: Steps) -> Floats:
        products = scores.cross(narrow, wide, owners)
        pairs = slice(steps[0] + steps[1] + steps[2], steps[0] + steps[1] + steps[3])
        scale = np.full(steps[3] - steps[2], inflation)
        if sizes is not None:
            expected = _independent_squares(scores, narrow, wide, owners, sizes)
            found = np.einsum("bij,bij->ij", products, products)[::-1, ::-1].cumsum(0).cumsum(1)
            found = np.diagonal(found[::-1, ::-1])[pairs]
            scale *= np.maximum(1, FLOOR * expected[pairs] / np.maximum(found, 1e-300))
        if runs is not None:
            products = _with_run_means_apart(
                products, runs[np.unique(owners, return_index=True)[1]]
            )
        null = core.flipped_null(products, plan.draws, steps, plan.progress)
        null[1:] *= scale[:, None]
        return null

    return step_down(scores, count, shrunk, resample, plan, ahead=1)


def _independent_squares(
    scores: Scores, narrow: Floats, wide: Floats, owners: Indices, sizes: Indices
) -> Floats:
    """From each column on, the sum of the squared products that independent sides would give.

    Skewed data, such as rare events that happen never to coincide, show far less. Their many small
    products are then all of one sign, and would look like evidence.
    """
    constant = scores.removed[:, :1]
    shares = scores.diagonal(constant, constant, owners)
    between, within = np.ones((2, narrow.shape[1]))
    for side in (narrow, wide):
        of_means = np.sum(scores.diagonal(side, constant, owners) ** 2 / shares, axis=0)
        rest = scores.diagonal(side, side, owners).sum(axis=0) - of_means
        between *= np.cumsum(of_means[::-1])[::-1][: len(between)]
        within *= np.cumsum(rest[::-1])[::-1][: len(within)]
    rows = sizes.sum() * (1 if scores.products is not None else len(narrow) // len(sizes))
    return np.asarray(between / len(shares) + within / max(rows - len(shares), 1))


def _with_run_means_apart(products: Floats, runs: Indices) -> Floats:
    """What a whole trial shares counts once, and not once for each of its blocks."""
    totals = summed(products, runs)
    left, right = totals[:, :, :1] / totals[:, :1, :1], totals[:, :1, :] / totals[:, :1, :1]
    within = products - left[runs] * products[:, :1, :]
    within -= within[:, :, :1] * right[runs]
    within[:, 0, 0] = products[:, 0, 0]
    means = left * right * totals[:, :1, :1]
    means[:, 0, 0] = 0
    return np.concatenate([within, means])


def check_series(
    structure: Structure, memory: Memory, solver: Solver, count: int, plan: Plan, inflation: float
) -> Floats:
    """The p-values of filtered rows: the larger of those from flipping blocks of them, which smooth
    series would fool, and bundles of their cosine components, which shared volatility would."""
    if memory.cycles:
        # A filter would keep only a design's switches, at which a smooth response shows nothing.
        blocks = structure.blocks(int(np.clip(memory.cycles // 2, FEWEST_RUNS, BLOCKS)))
        scores, shrunk = structure.scores(solver), is_shrunk(solver)
        return flip_blocks(scores, blocks, count, shrunk, plan, inflation=inflation).p_values
    x, y, confounds = structure.series.for_testing(memory)
    if structure.sums is None:
        scores, shrunk = _scores(x, y, confounds, solver)
        rows, cosines = np.arange(len(scores.x)), Scores(*map(cosine_coefficients, scores[:3]))
        ways = [(cosines, rows % BLOCKS), (scores, rows * min(BLOCKS, len(rows)) // len(rows))]
    else:
        sums = _with_fast_parts(structure, structure.sums, np.hstack([x, y, confounds]))
        scores, shrunk = Scores.of_sums(sums, structure.solver(solver)), is_shrunk(solver)
        ways = [(scores, np.arange(len(sums.counts)))]
    found = (flip_blocks(*way, count, shrunk, plan, inflation=inflation).p_values for way in ways)
    return np.asarray(np.max(list(found), axis=0))


def _with_fast_parts(structure: Structure, sums: Sums, filtered_means: Floats) -> Sums:
    """For a tall table: bundles of the cosines of the parts' means, and blocks of what is left."""
    weights = sums.products[:, :1, :1]
    means = sums.products[:, :1, :] / weights
    within = sums.products - weights * means.swapaxes(1, 2) * means
    within[:, 0, :] = within[:, :, 0] = 0
    # A trend goes on within each part. A row of its slopes, opposed on one side, cancels that.
    if structure.groups is None:
        slopes = np.gradient(means, axis=0)
        slopes[..., 1 : 1 + sums.rows.view_widths[0]] *= -1
        within += weights / 12 * slopes.swapaxes(1, 2) * slopes
    within[:, :1, :1] = weights
    blocks = sums._replace(products=within).merged(np.arange(len(within)) * BLOCKS // len(within))
    cosines = np.sqrt(weights.mean()) * cosine_coefficients(filtered_means)[1:]
    cosines = np.column_stack([np.zeros(len(cosines)), cosines])
    bundles = np.array([cosines[i::BLOCKS].T @ cosines[i::BLOCKS] for i in range(BLOCKS)])
    counts = np.vstack([blocks.counts, np.zeros((BLOCKS, 2))])
    return blocks._replace(products=np.concatenate([blocks.products, bundles]), counts=counts)


def check_groups(
    structure: Structure, scores: Scores, solver: Solver, count: int, plan: Plan
) -> Floats:
    """The p-values once the groups' means vary no more than their rows do.

    Removing a confound, or a mean that one large group decides, spreads each group's own effect
    over the others, alike on both sides. After this change (the random-effects transform), there
    is no such effect to spread.
    """
    if structure.sums is None:
        scores, shrunk = _scores(*_evened_rows(structure), solver)
    else:
        sums = _evened_sums(structure.sums, scores)
        scores, shrunk = Scores.of_sums(sums, structure.solver(solver)), is_shrunk(solver)
    return flip_blocks(scores, structure.blocks(), count, shrunk, plan).p_values


def _variance_ratio(share: float, free: tuple[float, float], size: float, before: float) -> float:
    """Of the groups' effects to the rows' noise, if their means hold this share of the squares."""
    excess = share / free[0] / (max(1 - share, 1e-6) / free[1])
    return max(excess * (1 + size * before) - 1, 0) / size


def _evened_rows(structure: Structure) -> tuple[Floats, Floats, Floats]:
    x, y, confounds = (table - table[:1] for table in copied(structure.rows))
    groups = structure.units
    sizes, rows = np.bincount(groups)[:, None], len(groups)
    tables, ratio = [x, y, np.column_stack([np.ones(rows), confounds])], 0.0

    def transformed(table: Floats) -> Floats:
        means = summed(table, groups) / sizes
        return np.asarray(table - (means * (1 - (1 + sizes * ratio) ** -0.5))[groups])

    def between(table: Floats) -> float:
        """The squares of the groups' means, in columns of unit length."""
        return float(np.sum(summed(table, groups) ** 2 / sizes))

    for _ in range(4):
        *sides, removed = map(transformed, tables)
        used = between(basis := orthonormal(removed))
        free = max(len(sizes) - used, 0.5), max(rows - len(sizes) - basis.shape[1] + used, 0.5)
        rests = [unit_columns(side - basis @ (basis.T @ side)) for side in sides]
        share = min(between(rest) / max(np.sum(rest**2), 1e-300) for rest in rests)
        ratio = _variance_ratio(share, free, sizes.mean(), ratio)
    x, y, confounds = map(transformed, tables)
    return x, y, confounds


def _evened_sums(sums: Sums, scores: Scores) -> Sums:
    """The same change to a tall table, each of whose parts stands for a group."""
    weights, totals, sizes = sums.products[:, 0, 0], sums.products[:, 0], sums.counts[:, 0]
    share = min(
        np.sum((totals @ side) ** 2 / weights[:, None]) / np.trace(scores.cross(side, side)[0])
        for side in scores[:2]
    )
    free = len(sizes) - 1, sizes.sum() - len(sizes)
    lost = 1 - 1 / (1 + sizes * _variance_ratio(share, free, sizes.mean(), 0))
    products = sums.products - np.einsum("b,bi,bj->bij", lost / weights, totals, totals)
    return sums._replace(products=products * (weights.sum() / products[:, 0, 0].sum()))


def check_shifted(
    shift: Floats, structure: Structure, solver: Solver, count: int, plan: Plan
) -> Floats:
    """The p-values once this has been added to y."""
    x, y, confounds = copied(structure.rows)
    scores, shrunk = _scores(x, y + shift, confounds, solver)
    owners = structure.of_rows(structure.blocks())
    return flip_blocks(scores, owners[owners >= 0], count, shrunk, plan).p_values


def _scores(x: Floats, y: Floats, confounds: Floats, solver: Solver) -> tuple[Scores, bool]:
    """And whether they are shrunk, as they must be if the filter has left too few rows."""
    rows = plain_rows([x, y], confounds)
    try:
        return Scores.of_rows(rows, solver), is_shrunk(solver)
    except ValueError as error:
        if not hasattr(error, "too_few_rows"):
            raise
        return Scores.of_rows(rows, as_solver(None, None, 0.5, None)), True
