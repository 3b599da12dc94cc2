"""A series beside its own last rows, and how many of those to take."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from .._base import core
from .._base.options import as_count, as_solver, check_choice, is_auto
from .._data.arrays import Data, Floats
from .._data.reader import read_rows
from .._data.rows import LinearMap, Part, Rows

Order: TypeAlias = int | Literal["auto"]
_WIDEST_SEARCH = 2048
"""Columns in the past of the highest order that is tried."""


def read_past(z: Data, order: Order, remedy: str | None = "", **options: Any) -> tuple[Rows, int]:
    """Each row after the rows before it, latest first; and the highest order tried, or 0.

    `remedy` ends the refusal of too few rows, and is None if shrinkage lets few rows do. Other
    keywords are those of `read_rows`.
    """
    if isinstance(order, str) and not is_auto(order):
        raise ValueError(f'order is {order!r}; give a whole number of lags, or "auto"')
    count = 1 if is_auto(order) else as_count(order, "order")
    # Filled values have no noise of their own, and would pass for good predictions.
    check_choice(options["missing"], "missing", "drop", "raise")
    rows = read_rows({"z": z}, [("z", (0,)), ("z", (-1,))], trajectories=True, **options)
    if not rows.length:
        raise ValueError(
            "z has no two rows in succession; give more rows, and check that time runs down them"
        )
    highest = _highest_order(rows) if is_auto(order) else 0
    if highest > 1:
        count = _best_order(at_order(rows, highest))
    if count == 1:
        return rows, highest
    _check_order(rows, count, remedy)
    return at_order(rows, count), highest


def at_order(rows: Rows, order: int) -> Rows:
    return rows._replace(views=[Part(0, range(order)), Part(0, (-1,))])


def order_of(rows: Rows) -> int:
    return len(rows.views[0].delays)


def count_means(rows: Rows) -> int:
    """The degrees of freedom that centring takes: one, or one for each time of the trials."""
    return max(rows.length // len(rows.tables[0]), 1) if rows.trials == "residual" else 1


def _check_order(rows: Rows, order: int, remedy: str | None) -> None:
    """Before any row is summed. `rows` are at order 1."""
    (width,), lengths = rows.widths, rows.lengths
    if order > max(lengths):
        raise ValueError(
            f"order is {order}, but the longest unbroken run in z has only {max(lengths) + 1} "
            "rows; use a lower order, and check that time runs down the rows"
        )
    if remedy is not None and sum(max(n + 1 - order, 0) for n in lengths) <= order * width + 1:
        raise too_few_rows(at_order(rows, order), remedy)
    try:
        core.check_states(order * width)
    except ValueError as error:
        raise ValueError(f"order is {order}, for {width} columns: {error}") from None


def too_few_rows(rows: Rows, remedy: str = "") -> ValueError:
    order, (width,) = order_of(rows), rows.widths
    advice = (
        "more rows, fewer columns or a lower order" if order > 1 else "more rows or fewer columns"
    )
    if width > max(rows.lengths, default=0):
        advice += ", and check that time runs down the rows"
    return ValueError(
        f"z has too few rows for order {order}: {_complete(rows):,} have all their lags, and each "
        f"column is fitted by {order * width + count_means(rows):,} numbers, which leaves too "
        f"little to measure the noise by. Give {advice}{remedy}"
    )


@contextlib.contextmanager
def explaining_few_rows(rows: Rows, remedy: str = "") -> Iterator[None]:
    """The core's own refusal speaks of an x and a y."""
    try:
        yield
    except ValueError as error:
        if not hasattr(error, "too_few_rows"):
            raise
        raise too_few_rows(rows, remedy) from None


def _complete(rows: Rows) -> int:
    return len(rows.usable()) if rows.drop_missing and rows.place is None else rows.length


def _highest_order(rows: Rows) -> int:
    """Schwert's rule, as far as it keeps half the rows, and three of them for each coefficient."""
    (width,), total = rows.widths, _complete(rows)
    order = max(min(round(12 * (total / 100) ** 0.25), _WIDEST_SEARCH // width), 1)
    while order > 1:
        longer = at_order(rows, order)
        kept = _complete(longer)
        if 2 * kept >= total and kept - count_means(longer) >= 3 * order * width:
            break
        order -= max(order // 8, 1)
    return order


def _best_order(rows: Rows) -> int:
    """By AIC corrected for few rows, plus ln(rows) for each lag.

    AIC alone takes needless lags of one or two columns. BIC leaves out real lags of many columns,
    which then look like influence between them.
    """
    count, ranks, log_determinants, targets = core.compare_orders(rows)
    count, regressors = count - count_means(rows) + 1, np.array(ranks)
    prices = 2 * targets * regressors / (count - regressors - targets - 2)
    prices += np.arange(len(ranks)) * np.log(count) / count
    first = int(np.argmin(log_determinants + prices)) + 1
    if first == 1:
        return 1
    gains = np.diff(log_determinants)[: first - 1] / _chance_inflation(at_order(rows, first))[1:]
    return int(np.argmin(np.r_[0, gains.cumsum()] + prices[:first])) + 1


def _chance_inflation(rows: Rows) -> Floats:
    """For each lag, the factor by which changing volatility enlarges what it gains by chance.

    Without it, the order follows chance effects, which are then tested as if nobody had looked.
    """
    pairs = core.fit(rows, as_solver(None, None, None, None, regression=True), False)
    # The least predictable pairs' residuals stand for all; none of those is rounding error.
    chosen = np.flatnonzero(np.isfinite(pairs["information"]))[-8:]
    if not len(chosen):
        return np.ones(order_of(rows))
    matrix = np.hstack([-pairs["correlations"][:, None] * pairs["x_map"], pairs["y_map"]])
    matrix = matrix[chosen] * np.exp2(pairs["information"][chosen, None])
    residuals = LinearMap(np.r_[pairs["x_mean"], pairs["y_mean"]], matrix).apply(rows)
    sizes = np.einsum("ij,ij->i", residuals, residuals)
    sizes = np.nan_to_num(sizes / np.nanmean(sizes), nan=1)
    products = [np.mean(sizes[lag:] * sizes[:-lag]) for lag in range(1, order_of(rows) + 1)]
    return np.maximum(products, 1.0)


def order_notes(order: int, highest: int) -> Iterator[str]:
    if highest:
        yield f"The order was chosen from 1 to {highest}." + (
            " A higher one may fit better." * (order == highest)
        )
