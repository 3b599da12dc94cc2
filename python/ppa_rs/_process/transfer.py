"""Transfer entropy, or Granger causality: whose past helps to predict whom."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._base import core
from .._base.options import Missing, Trials
from .._base.report import Report, Tabulated, cells, counted, frame, more_rows
from .._data.arrays import Data, Floats, Names, read_only
from .._data.dates import date_notes
from .._data.frames import column_name, listed
from .._data.labels import is_absent
from .._data.rows import Rows
from .orders import (
    Order,
    at_order,
    count_means,
    explaining_few_rows,
    order_notes,
    order_of,
    read_past,
    too_few_rows,
)

_LARGEST_COPIED = 2**18
"""Up to this many values, a copy to take the p-values from later costs next to nothing."""
_UNIT_ROOT = 20
"""Dickey and Fuller's 1% point for rows × (1 − autocorrelation)."""


def transfer_entropy(
    z: Data,
    *,
    order: Order = "auto",
    sets: Sequence[Hashable] | Mapping[Hashable, Hashable] | None = None,
    missing: Missing = None,
    trials: Trials = None,
    dim: Hashable | None = None,
) -> TransferEntropy:
    """The bits that each column's past adds about each other's next value, given all other pasts.

    This is conditional Granger causality in a vector autoregression (VAR): half the base-2
    logarithm of the residual variance without the source's lags, over that with them. It is the
    transfer entropy of Gaussian series, and measures linear prediction in any others.

    Parameters
    ----------
    z : array of shape (n, d), or a list or 3-D array of trajectories
    order : int or "auto"
        The lags of each column, as in `ARProcess.fit`.
    sets : sequence of d labels, or a mapping from each column's name to a label, optional
        Columns with the same label act as one source and as one target. Sets are in the order in
        which they first appear, or in rising order if the labels are whole numbers.
    missing, trials, dim
        As in `fit_lagged`.

    Returns
    -------
    TransferEntropy

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> z = ppa.ARProcess([[0, 0], [1, 0]], [[1, 0], [0, 1]]).simulate(100_000, seed=0)
    >>> ppa.transfer_entropy(z).bits.round(2)
    array([[0. , 0.5],
           [0. , 0. ]])
    """
    rows, highest = read_past(z, order, missing=missing, trials=trials, dim=dim, in_memory=True)
    members = _members(sets, rows.schemas[0].names, rows.widths[0])
    if _spare_rows(rows, members) < 0:
        raise too_few_rows(rows)
    if sum(map(len, rows.tables[0])) * rows.widths[0] <= _LARGEST_COPIED:
        rows = rows._replace(tables=[[table[np.arange(len(table))] for table in rows.tables[0]]])
    return TransferEntropy(rows, members, highest)


def _members(sets: Any, names: Names, width: int) -> dict[Hashable, list[int]]:
    """The columns of each set, by its label."""
    columns: Sequence[Hashable] = names or range(width)
    if sets is None and width > 1:
        if len(set(columns)) < width:
            raise ValueError("z has columns of the same name; rename them, or join them by sets=")
        return {label: [column] for column, label in enumerate(columns)}
    if sets is None:
        raise ValueError("z has one column, and transfer needs two; give the series side by side")
    if hasattr(sets, "items"):  # Also a pandas Series.
        given = {column_name(key): label for key, label in sets.items()}
        keys = next((k for k in (columns, range(width)) if set(map(str, k)) <= set(given)), None)
        if keys is None:
            lacking = [str(column) for column in columns if str(column) not in given]
            raise ValueError(f"sets has no label for {listed(lacking)}; map each column to a label")
        sets = [given[str(key)] for key in keys]
    labels = [] if isinstance(sets, set | bytes) or not np.iterable(sets) else list(sets)
    labels = [
        label.item() if hasattr(label, "item") and not np.ndim(label) else label for label in labels
    ]
    if len(labels) != width or not all(isinstance(label, Hashable) for label in labels):
        raise ValueError(
            f'sets must hold one label for each of the {width} columns, such as ["left", "left", '
            '"right"] for three'
        )
    members: dict[Hashable, list[int]] = {}
    for column, label in enumerate(labels):
        if is_absent(label):
            raise ValueError(f"sets has no label for column {columns[column]!r}; give each one")
        members.setdefault(label, []).append(column)
    if len(members) < 2:
        raise ValueError("sets has only one label, and transfer needs two; split the columns")
    return dict(sorted(members.items())) if all(type(k) is int for k in members) else members


def _spare_rows(rows: Rows, members: Mapping[Hashable, list[int]]) -> int:
    return rows.length - rows.view_widths[0] - count_means(rows) - max(map(len, members.values()))


def _solved(rows: Rows, members: list[list[int]], lags: int, test: bool) -> dict[str, Any]:
    with explaining_few_rows(rows):
        return core.transfer_entropy(rows, members, lags, count_means(rows), test)


class TransferEntropy(Tabulated):
    """What `transfer_entropy` returns. Each matrix is indexed ``[source, target]``.

    Where a source can add nothing, as on the diagonal, bits and F are 0 and p is 1. Where it makes
    the prediction exact, bits and F are ``inf`` and p is 0. The printed table names such columns.

    Attributes
    ----------
    bits : array of shape (m, m)
        For each row. Unrelated columns show about 0.72 × order / rows.
    f : array of shape (m, m)
        The classical F statistic; Rao's, for a target of several columns.
    labels : tuple
        The m columns' names or numbers, or the sets' labels.
    order : int
    n_samples : int
        The rows that have all their lags.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> z = ppa.ARProcess([[0, 0], [0.3, 0]], [[1, 0], [0, 1]]).simulate(500, seed=0)
    >>> ppa.transfer_entropy(z, order=1, sets=["cause", "effect"])
    Transfer entropy at order 1, from 499 rows
    source  target ...
     cause  effect ...
    """

    bits: Floats
    f: Floats
    labels: tuple[object, ...]
    order: int
    n_samples: int

    def __init__(self, rows: Rows, members: dict[Hashable, list[int]], highest: int) -> None:
        self.labels, self.order = tuple(members), order_of(rows)
        self._rows, self._members = rows, list(members.values())
        found = _solved(rows, self._members, self.order, test=False)
        self.bits, self.n_samples = read_only(found["bits"]), found["rows"]
        ranks = np.array(found["source_ranks"]), np.array(found["target_ranks"])
        self.f = read_only(_rao_f(self.bits, *ranks, found["freedom"]))
        drifts = 1 - found["autocorrelations"] < min(_UNIT_ROOT / self.n_samples, 0.3)
        self._wanders = np.zeros(len(members), bool)
        if drifts.any() and _spare_rows(at_order(rows, self.order + 1), members) >= 0:
            self._wanders = np.array([drifts[columns].any() for columns in self._members])
        self._notes = [*order_notes(self.order, highest), *self._column_notes(found)]
        self._notes += date_notes(rows.absent_dates, rows.irregular_dates)
        if dropped := rows.length - self.n_samples:
            self._notes.append(f"Dropped {counted(dropped, 'incomplete row')}.")

    @cached_property
    def p_values(self) -> Floats:
        """Shape (m, m): for no linear effect, valid under changing volatility and filtering.

        They are not adjusted for the number of pairs. They take another pass over the rows, which
        is made when they are first read or printed; a large `z` must not be changed before that.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> z = ppa.ARProcess([[0, 0], [0.3, 0]], [[1, 0], [0, 1]]).simulate(500, seed=0)
        >>> ppa.transfer_entropy(z).p_values < 0.001
        array([[False,  True],
               [False, False]])
        """
        rows, wanders = self._rows, self._wanders[:, None]
        found = _solved(rows, self._members, self.order, test=True)
        if not np.allclose(found["bits"], self.bits, rtol=1e-9, atol=1e-15):
            raise ValueError(
                "z has changed since transfer_entropy read it, and the p-values need its rows; "
                "read p_values before changing z, or pass z.copy()"
            )
        p_values = found["p_values"]
        if wanders.any():
            # With one more lag that is not tested, a unit root does no harm (Toda and Yamamoto).
            surplus = _solved(at_order(rows, self.order + 1), self._members, self.order, test=True)
            # That fit is not the one whose bits are shown, so alone it could call 0 bits real.
            p_values = np.maximum(p_values, surplus["p_values"] * (wanders & (self.bits < np.inf)))
        vars(self)["p_values"] = p_values = read_only(p_values)
        vars(self).pop("_rows", None)
        return p_values

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """The printed table, whole: a row for each source and target, the most bits first.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> list(ppa.transfer_entropy(ppa.oscillators(2).simulate(100, seed=0)).to_frame())
        ['source', 'target', 'bits', 'F', 'p']
        """
        return frame(self._columns(None), backend)

    def _columns(self, most_rows: int | None) -> dict[str, Any]:
        sources, targets = np.nonzero(~np.eye(len(self.labels), dtype=bool))
        shown = np.argsort(-self.bits[sources, targets], kind="stable")[:most_rows]
        sources, targets = sources[shown], targets[shown]
        columns: dict[str, Any] = {
            heading: [str(self.labels[i]) for i in places]
            for heading, places in (("source", sources), ("target", targets))
        }
        matrices = {"bits": self.bits, "F": self.f, "p": self.p_values}
        return columns | {heading: matrix[sources, targets] for heading, matrix in matrices.items()}

    def _report(self, most_rows: int | None) -> Report:
        columns, count = self._columns(most_rows), len(self.labels) * (len(self.labels) - 1)
        for heading, style in ("bits", ".4g"), ("F", ".2f"), ("p", ".2g"):
            columns[heading] = cells(columns[heading], style)
        notes = [
            *more_rows(count - len(columns["p"])),
            f"Each source is given all other pasts. p allows for changing volatility, and not for "
            f"making {count:,} tests.",
        ]
        title = f"Transfer entropy at order {self.order}, from {self.n_samples:,} rows"
        return Report(title, columns, notes + self._notes)

    def _column_notes(self, found: Mapping[str, Any]) -> Iterator[str]:
        sizes = np.array([sum(found["varies"][i] for i in columns) for columns in self._members])
        sources, targets = np.array(found["source_ranks"]), np.array(found["target_ranks"])
        remarks = {
            "Constant or empty, so with no bits either way: {}.": sizes == 0,
            "The other columns hold all the past of {}, so it adds 0 bits whatever its influence. "
            "Drop a redundant column, or join such columns by sets=.": (sources == 0) & (sizes > 0),
            "Some lags of {} repeat other lags or columns, and count as given.": (
                (sources > 0) & (sources < sizes * self.order)
            ),
            "Exactly predictable or redundant, wholly or in part: {}.": targets < sizes,
            "May wander like a random walk: {}. Their p-values as sources must also hold in a fit "
            "with one more, untested lag; differencing the series gives more power.": self._wanders,
        }
        for remark, chosen in remarks.items():
            if chosen.any():
                yield remark.format(listed([str(self.labels[i]) for i in np.flatnonzero(chosen)]))

    def __getstate__(self) -> dict[str, Any]:
        return {"p_values": self.p_values} | vars(self)  # In this order, the rows are gone.


def _rao_f(bits: Floats, source_ranks: Any, target_ranks: Any, freedom: float) -> Floats:
    """From Wilks's lambda, which is 4^−bits. It is exactly F for one or two columns on a side."""
    k, q = np.maximum(source_ranks, 1)[:, None], np.maximum(target_ranks, 1)
    power = np.sqrt(np.where(k * q > 2, (k * k * q * q - 4) / np.maximum(k * k + q * q - 5, 1), 1))
    denominator = power * (freedom + (k - q - 1) / 2) - k * q / 2 + 1
    return np.asarray(np.expm1(np.log(4) * bits / power) * denominator / (k * q))
