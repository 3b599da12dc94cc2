"""Fitting an autoregression: the pairs of past and present, read as a regression."""

from __future__ import annotations

from typing import Any

from .._base import core
from .._base.options import ShrinkageOrAuto, as_solver, is_auto, shrinkage_per_side
from .._base.report import counted
from .._data.arrays import Data
from .._data.dates import date_notes
from .._fit.rows import fit_rows
from .._inference.shrinkage import chosen_shrinkage
from .._model.decomposition import views
from .._model.pairs import Pairs
from .orders import (
    Order,
    count_means,
    explaining_few_rows,
    order_notes,
    order_of,
    read_past,
    too_few_rows,
)

# A process is held as covariances, whose rounding would swamp any weaker direction, and the
# coefficients would then amplify that error to the size of the states.
_EPSILON = 1e-12


def _spent(rank: int, count: int, shrinkage: float) -> float:
    """The degrees of freedom that the slopes take from the noise.

    With shrinkage it is the most that any columns could take, which uncorrelated ones do.
    """
    if not shrinkage or not rank:
        return rank
    directions, kept = min(rank, count - 1), (1 - shrinkage) * rank
    return (1 - shrinkage) * directions * kept / (kept + shrinkage * directions)


def estimate(z: Data, order: Order, shrinkage: ShrinkageOrAuto, **options: Any) -> dict[str, Any]:
    """The fields of an `ARProcess`. Other keywords are those of `read_rows`."""
    shrunk = is_auto(shrinkage) or any(shrinkage_per_side(shrinkage))
    in_memory = is_auto(shrinkage) or is_auto(order)
    remedy = None if shrunk else '; or use shrinkage="auto"'
    rows, highest = read_past(z, order, remedy, in_memory=in_memory, **options)
    (schema,), (width,), order = rows.schemas, rows.widths, order_of(rows)
    if schema.empty is not None:
        column = int(schema.empty.argmax())
        label = repr(schema.names[column]) if schema.names else column
        raise ValueError(f"column {label} of z has no value at all; leave it out")
    if is_auto(shrinkage):
        shrinkage, _ = chosen_shrinkage(rows, epsilon=_EPSILON)
    solver = as_solver(None, _EPSILON, shrinkage, None, regression=True)
    with explaining_few_rows(rows, remedy or ""):
        # Without their origin, the means of large integers keep the digits that tell them apart.
        bare = rows._replace(schemas=[schema._replace(origin=None)], trials=None)
        pairs = Pairs(fit_rows(bare, solver))
    count, rank = int(pairs.n_samples or 0), pairs.rank[0]
    freedom = count - count_means(rows) - _spent(rank, count, max(pairs.shrinkage))
    if freedom < 1 and not any(pairs.shrinkage):
        raise too_few_rows(rows, remedy or "")
    lags, offset, noise = core.fitted_process(pairs, views(pairs)[1].mixing())
    notes = [*order_notes(order, highest), *date_notes(rows.absent_dates, rows.irregular_dates)]
    if rank < order * width:
        notes.append(
            f"The lags have rank {rank} of {order * width}, not counting combinations that vary "
            "by under 1e-6 of the largest."
        )
    if pairs.rows_dropped:
        notes.append(f"Dropped {counted(pairs.rows_dropped, 'incomplete row')}.")
    if any(pairs.shrinkage):
        notes.append(f"Fitted with shrinkage {max(pairs.shrinkage):.3g}.")
    return {
        "coefficients": lags.reshape(width, order, width).swapaxes(0, 1).copy(),
        "noise": noise,
        "names": schema.names,
        "n_samples": count,
        "_centre": pairs.y_mean if schema.origin is None else pairs.y_mean + schema.origin,
        "_offset": offset,
        "_inflation": (count - 1) / max(freedom, 1),
        "_schema": schema._replace(width=None, names=None, origin=None).record(),
        "_notes": tuple(notes),
    }
