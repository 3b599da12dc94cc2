"""Bootstrap intervals that allow for bias.

Sample correlations are too high, by some b, and resamples are higher again by about b. So one
estimate of the truth is the sample value less that rise. Rows left out of a resample fall short of
the truth by about 2b, which gives a second. With plenty of rows the two agree. With many columns
the rise misjudges b, which moves them in opposite directions, so the interval spans both.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import core
from .._base.options import as_solver
from .._data.arrays import EPSILON, Floats, read_only
from .._data.labels import Indices
from .._data.rows import Rows
from .._model.components import Components
from .._model.decomposition import views
from .._model.pairs import Pairs
from .._model.sparse import SparsePairs
from . import progress
from .carriers import carriers
from .flips import is_shrunk
from .lag_ties import LagTies
from .p_values import Plan, after_choice
from .results import Intervals, bits
from .scores import Scores, summed
from .searches import chosen, fitted, structure_of
from .significance import chosen_solver
from .structure import Structure, scattered
from .study import Model
from .sums import Sums, plain_rows
from .testing import Test
from .verdicts import verdict

FEWEST_BLOCKS = 5
"""Fewer groups or blocks than this say too little about the spread."""
FEWEST_CHOSEN = 8
"""Blocks of a length that is chosen here are at least this many."""
BIAS_DOUBT = 0.5
"""The share of an estimated bias that is itself taken to be uncertain."""
HELD_OUT_SCATTER = 1.31
"""Held-out correlations vary from one resample to the next by this many of their own standard
errors: each rests on 1/e of the rows."""
MOST_BITS = 50.0
"""What the core counts for an exact pair."""
CLEARLY = 1.2
"""Standard errors by which longer runs must show more variance. Runs that are too long cost a
little width, and runs that are too short cost coverage, so this is low."""
SHORT_SERIES = 10
"""A series worth only this many independent rows has twice the bias and variance that its own
blocks show, since it has not yet wandered as far as it will."""


class Design(NamedTuple):
    """What is drawn: circular runs of blocks."""

    owners: Indices
    run: int
    inflation: float
    """By how much resamples fall short of the true variance and bias."""
    freedom: Floats
    """Degrees of freedom for the spread of each pair, and then of the total bits."""


def intervals(
    rows: Rows, model: Model, level: float, block: int | None, draws: tuple[int, int]
) -> Intervals:
    structure, stated = structure_of(rows, model), block
    if model.is_of_pairs:
        task, solver = None, chosen_solver(structure, model, model.k)
        pairs: Any = Pairs(structure.fit(solver))
        test = Test.of(structure, solver and (None, *solver[1:]))
    else:
        choice = chosen(structure, model)
        (task, solver), pairs = choice.setting, fitted(rows, model, choice)

    def scores_of(own: Structure) -> Scores:
        if task is not None:
            return choice.setting.scores(own)
        return test.scores if own is structure else own.scores(test.solver)

    count, missed = len(pairs), 1.0
    if block is None and (structure.order.is_sorted or structure.order.is_nearly_sorted):
        # Runs would leave whole levels out. Single rows miss what Bartlett's formula puts back.
        block, memory = 1, structure.memory
        missed = 1.0 if memory is None else len(structure.sizes) / memory.independent_rows
    mixed = block == 1 and structure.sums is not None
    drawn = structure_of(rows, model, mixed=True) if mixed else structure
    scores = scores_of(drawn)
    design = _design(drawn, scores, pairs.correlations, block)
    design = design._replace(inflation=missed * design.inflation)
    with progress.shown("bootstrap") as counter:
        plan = Plan(int(min(10 / (1 - level), 10**5)) - 1, draws[1], None, counter)
        if task is None:
            p_values = test.by_flips(count, plan, series=stated != 1).p_values
            p_values = after_choice(p_values, model.shrinkage)
        else:
            p_values = verdict(structure, choice.setting, count, plan, choice.tried).p_values
        sums, labelled = drawn.resampled(design.owners)
        # Rows left out of a resample are scored from the sums, if there are any.
        blocks = sums if labelled is None or (sums and sums.suffice()) else None, labelled
        found = core.bootstrap(blocks, task, structure.solver(solver), design.run, draws, counter)
        if task is None and solver is not None and any(solver[3]) and not is_shrunk(solver):
            rise = _bits_on_fixed_components(drawn, scores, design, count, draws, counter)
            found[0][:, count] = rise
    confirmed = p_values <= (1 - level) * (1 + 1e-9)
    units = structure.sizes.sum() if structure.groups is None else structure.groups.max() + 1
    length = round(design.run * units / (design.owners.max() + 1))
    correlations, total, loadings = _ends(pairs, found, design, level, confirmed)
    if task is None and (ties := test.lag_ties()) is not None:
        correlations, total = _widened(correlations, total, pairs.correlations, ties)
    edges = np.cumsum(rows.view_widths)[:-1]
    x, y, *others = (read_only(own.copy()) for own in np.split(loadings, edges, axis=1))
    selection = None
    if model.keep is not None:
        shares = np.split(found[2][0].reshape(loadings.shape[:2]), edges, axis=1)
        selection = tuple(read_only(own.copy()) for own in shares)
    return Intervals(
        read_only(correlations),
        read_only(total) if task is None else None,
        x,
        y,
        block=block if block and design.run == 1 and (block == 1 or not structure.sums) else length,
        level=level,
        resamples=draws[0],
        grouped=structure.groups is not None,
        pairs=pairs,
        carriers=carriers(structure, scores_of(structure) if mixed else scores, count),
        serial=block is None and structure.memory is not None,
        other_loadings=tuple(others),
        selection=selection,
    )


def _widened(ends: Floats, total: Floats, r: Floats, ties: LagTies) -> tuple[Floats, Floats]:
    """By a bias that every resample shares, and whose sign the pairs do not show."""
    reach, size = ties.bias(r)[:, None] * [-1, 1], np.minimum(np.sort(np.abs(ends)), 1 - 1e-12)
    change = np.sum(bits(np.clip(size + reach, 0, 1)) - bits(size), axis=0)
    signs = (r[:, None] < 0) * -1.0
    return np.clip(ends + reach, signs, signs + 1), np.maximum(total + change, 0)


def _bits_on_fixed_components(
    structure: Structure,
    scores: Scores,
    design: Design,
    k: int,
    draws: tuple[int, int],
    counter: core.Progress,
) -> Floats:
    """The mean and variance of their rise. Components that are found anew in a resample pick out
    its repeated rows on both sides, and so rise far more than the sample's own did."""
    if not (k := min(k, scores.pairs)):
        return np.zeros(2)
    columns = np.hstack([scores.removed[:, :1], scores.x, scores.y])
    products = scores.cross(columns, columns, design.owners) * structure.sizes.sum()
    counts = np.bincount(design.owners, structure.sizes)[:, None] * np.ones(2)
    rows = plain_rows([scores.x, scores.y], scores.x[:, :0])
    width = columns.shape[1] - 1
    sums = Sums(rows, [EPSILON] * width, np.zeros(width), products, counts)
    solver = as_solver(k, None, None, None)
    return core.bootstrap((sums, None), None, solver, design.run, draws, counter)[0][:, k]


def _design(structure: Structure, scores: Scores, r: Floats, block: int | None) -> Design:
    grouped, units = structure.groups is not None, structure.units
    count = int(units.max()) + 1 if grouped else int(structure.sizes.sum())
    name, longest = "groups" if grouped else "rows", count // FEWEST_BLOCKS
    if count < FEWEST_BLOCKS:
        raise ValueError(
            f"too few {name} to resample: {count}; a bootstrap needs at least {FEWEST_BLOCKS}, and "
            "is trustworthy from about 20"
        )
    if block is not None and block > longest:
        raise ValueError(
            f"block is {block}, but {count} {name} must make at least {FEWEST_BLOCKS} blocks; give "
            f"1 to {longest}, or leave it out"
        )
    owners = structure.blocks(structure.most_parts, apart=False)
    if block is not None and structure.sums is None and block * (owners.max() + 1) < 4 * count:
        owners, block = scattered(units // block, structure.most_parts), 0
    blocks = int(owners.max()) + 1
    influence, missed = _influence(scores, np.abs(r), owners), 1.0
    run = max(round((block or 0) * blocks / count), 1)
    if block is None and (not grouped or structure.memory is not None):
        run, missed = _run_length(structure, influence)
    runs = summed(influence, np.arange(blocks) // run)
    # They are few when runs are few, or a few of them hold most of the influence (Satterthwaite).
    squares, fourths = np.sum(runs**2, axis=0) ** 2, np.sum(runs**4, axis=0)
    freedom = 2 * squares / np.maximum(fourths - squares / len(runs), 1e-300)
    return Design(owners, run, missed / (1 - run / blocks), np.clip(freedom, 3, len(runs) - 1))


def _influence(scores: Scores, r: Floats, owners: Indices) -> Floats:
    """How each block pulls on each pair's correlation, and then on the total bits."""
    count = min(len(r), scores.pairs)
    u, v = scores.x[:, :count], scores.y[:, :count]
    uu, uv, vv = (scores.diagonal(a, b, owners) for a, b in ((u, u), (u, v), (v, v)))
    x, y = (np.maximum(squares.sum(axis=0), 1e-150) for squares in (uu, vv))
    uv = uv / np.sqrt(x * y)
    pulls = np.zeros((len(uv), len(r)))
    pulls[:, :count] = uv - uv.sum(axis=0) * (uu / x + vv / y) / 2
    return np.column_stack([pulls, pulls @ (r / np.maximum(1 - r**2, 1e-12))])


def _run_length(structure: Structure, influence: Floats) -> tuple[int, float]:
    """How many blocks to draw together, and by how much their variance still falls short.

    Runs double for as long as longer ones show clearly more variance in the influence on the first
    pair or on the bits. That also finds the dependence that only volatility has.
    """
    blocks, leading = len(influence), influence[:, [0, -1]]
    longest = max(blocks // FEWEST_CHOSEN, 1)
    lengths = np.unique(np.minimum(2 ** np.arange(longest.bit_length() + 1), longest))
    sums = np.cumsum(np.vstack([leading, leading]), axis=0)
    variances = np.array(
        [np.mean((sums[n:][:blocks] - sums[:blocks]) ** 2, axis=0) for n in lengths]
    )
    variances /= (lengths * (1 - lengths / blocks))[:, None]
    variances = (variances / np.maximum(variances[0], 1e-300)).max(axis=1) + 1e-9
    errors = np.sqrt(4 / 3 * np.maximum(lengths - lengths[:, None], 0) / blocks)
    short = np.triu(variances > variances[:, None] * (1 + CLEARLY * errors), 1).any(axis=1)
    run = 1 if not short[0] else 2 * lengths[np.argmin(short)]
    worth = np.inf if structure.memory is None else structure.memory.independent_rows
    run = max(run, round(3 * blocks / worth))
    run = min(int(run), longest)
    half, whole = np.interp([run / 2, run], lengths, variances)
    return run, float(np.clip(whole / half, 1, 2) * (1 + (SHORT_SERIES / worth) ** 2))


def _ends(
    pairs: Pairs | Components | SparsePairs,
    found: list[Floats],
    design: Design,
    level: float,
    confirmed: NDArray[np.bool_],
) -> list[Floats]:
    """Of the correlations, the total bits and all the views' loadings."""
    count, r = len(pairs), np.abs(pairs.correlations)
    loadings = np.hstack([view.loadings for view in views(pairs)])
    bias, variance = found[0] * design.inflation
    quantiles = np.array([core.t_quantile((1 - level) / 2, freedom) for freedom in design.freedom])
    # A sample that lacks the rare large rows shows too little dependence, and too little doubt.
    skews = 1 + design.freedom**-0.5

    z = np.arctanh(np.minimum(r, 1 - np.finfo(float).eps))
    margin = quantiles[:-1] * np.sqrt(variance[:count] + (BIAS_DOUBT * bias[:count]) ** 2)
    unseen = found[1][0] * np.where(pairs.correlations < 0, -1, 1)
    unseen_margin = quantiles[:-1] * np.sqrt(found[1][1] * design.inflation) / HELD_OUT_SCATTER
    first, second = z - bias[:count], np.minimum(unseen + 2 * np.maximum(bias[:count], 0), z)
    holds = confirmed & (unseen > unseen_margin)
    low = np.tanh(np.maximum(np.minimum(first, second) - margin, 0)) * holds
    high = np.tanh(np.maximum(np.maximum(first, second) + skews[:-1] * margin, 0))
    if isinstance(pairs, SparsePairs):
        # Resamples cannot tell how much the search gained, so these are bounds on the best subsets:
        # those that were found do no better on new rows, and no worse on the fitted ones.
        low = np.tanh(np.minimum(unseen - unseen_margin, z)) * holds + 0.0
        high = np.tanh(z + quantiles[:-1] * np.sqrt(variance[:count]))
    low, high = np.where((r == 1) & (unseen > 5) & confirmed, 1, low), np.where(r == 1, 1, high)

    centre = np.minimum(pairs.information, MOST_BITS).sum() - bias[count]
    reach = quantiles[-1] * np.sqrt(variance[count] + (0.2 * BIAS_DOUBT * bias[count]) ** 2)
    least, most = centre - reach, centre + skews[-1] * reach
    if any(pairs.shrinkage):
        # The rise now understates the bias, and only rows left out bound the bits from below.
        middles, lows = (bits(np.tanh(ends[holds])) for ends in (unseen, unseen - unseen_margin))
        least = min(least, middles.sum() - np.linalg.norm(middles - lows))
    if count:
        most = np.inf if high[0] == 1 else max(most, bits(low[0]), bits(np.tanh(first[0])))
        least = np.inf if low[0] == 1 else least * confirmed[0]

    shift, spread = (values[count + 1 :].reshape(loadings.shape) for values in (bias, variance))
    spread = quantiles[:-1, None] * np.sqrt(spread + (BIAS_DOUBT * shift) ** 2)
    ends = [loadings - np.maximum(shift, 0) - spread, loadings - np.minimum(shift, 0) + spread]
    # A reversible fit's negative correlation has its nearer end to 0 on top.
    signed = np.where(pairs.correlations[:, None] < 0, -np.c_[high, low], np.c_[low, high]) + 0.0
    return [signed, np.maximum([least, most], 0), np.clip(np.stack(ends, axis=-1), -1, 1)]
