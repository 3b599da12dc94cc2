"""The one account of which rows belong together, shared by tests, intervals and folds."""

from __future__ import annotations

import copy
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._base.options import Solver
from .._data.arrays import Data, Floats
from .._data.labels import Indices, check_indexes
from .._data.rows import Rows
from .._data.sources.remote import Blocks
from .._fit.rows import fit_rows, suited
from .._model.fields import Fields
from . import serial
from .contrasts import untied
from .scores import Maps, Scores, summed
from .sums import Summed, Sums, copied, in_memory, plain_rows

BLOCKS = 30
"""For tests. With fewer, power suffers; with more, each is too short for ordinary dependence."""
MOST_PARTS = 240
"""For a tall table, and for intervals. Most counts of folds divide it, as `BLOCKS` does."""
MOST_ROWS = 2**14
"""Beyond this many rows only sums are kept, unless they would take more room than the rows."""
MOST_SUMMED = 2**22
"""Numbers in all the parts' sums, beyond which there are fewer parts."""
FEWEST_RUNS = 8
"""Fewer trials or trajectories than this are cut into blocks."""
UNEVEN = 0.6
"""The standard deviation of blocks' sizes, over their mean."""
FEWEST_IN_FOLD = 3
"""With two rows, every correlation is 1 or −1."""
FOLD_SEED = 0x9E3779B97F4A7C15
"""No seed that a user is likely to have shuffled the rows with."""


class Structure:
    """Rows of any layout, as the *parts* that blocks and folds are made of.

    A part is a usable row. For a tall table it is a run of rows or some whole groups, of which only
    `sums` are kept, from one pass. Blocks and folds are given as *owners*: a number for each part.
    """

    sums: Sums | None = None
    """Of each part of a tall table."""
    sizes: Indices
    """The rows in each part."""
    groups: Indices | None = None
    """For each part, the group that no block or fold may split."""
    runs: Indices | None = None
    """For each part, its trial or trajectory, if those are too few to serve as groups."""
    _source: Summed | None = None

    def __init__(
        self,
        rows: Rows,
        labels: Indices | None = None,
        keep_rows: bool = False,
        mixed: bool = False,
    ) -> None:
        """`labels`, one for each pooled row, stand in for any groups, and are never merged.

        Each part of a `mixed` tall table has rows from all over it.
        """
        self._tied, rows = rows if rows.trials == "residual" else None, untied(rows)
        self.rows, self._labels, self._mixed = rows, labels, mixed
        self.width = sum(rows.widths[i] * len(delays) for i, delays in rows.parts)
        self._length, self._span = rows.length, sum(rows.reach)
        if keep_rows or self._length <= max(MOST_ROWS, BLOCKS * self.width) or not self._sum():
            self.rows, self._source = in_memory(rows), None
            self._list_rows()

    def _run_edges(self) -> Indices:
        runs = range(len(self.rows.tables[0]))
        lengths = [sum(end - top for top, end in self.rows.stretches(run)) for run in runs]
        return np.unique(np.cumsum([0, *lengths]))

    def _list_rows(self) -> None:
        # Where no row may be left out, the first fit refuses a NaN.
        filtered = self.rows.drop_missing or self.rows.weights is not None
        self.usable = self.rows.usable() if filtered else np.arange(self._length)
        self.sizes = np.ones(len(self.usable), np.intp)
        if self._labels is not None:
            self.groups = _renumbered(self._labels[self.usable])
        elif self.rows.groups is not None:
            self.groups = self.rows.labels("groups", self.usable)
        else:
            self._take_runs(self.usable)

    def _take_runs(self, first_rows: Indices) -> None:
        runs = _renumbered(np.searchsorted(self._run_edges(), first_rows, side="right"))
        self.groups = runs if runs.max(initial=0) + 1 >= FEWEST_RUNS else None
        self.runs = runs if self.groups is None and runs.any() else None

    def _sum(self) -> bool:
        """Sums the parts of a tall table, and says whether the sums serve in place of its rows."""
        rows, labels, count = self.rows, self._labels, self.most_parts
        if labels is None and rows.groups is not None:
            usable = rows.usable() if rows.place is None and rows.drop_missing else None
            labels, groups = np.full(self._length, -1), rows.labels("groups", usable)
            assert groups is not None
            labels[slice(None) if usable is None else usable] = groups
        edges = self._run_edges()
        if labels is not None:
            merge = scattered if self._mixed else _merged
            merged = merge(labels, count) if self._labels is None else labels
            self._parts = Blocks.of_labels(np.where(labels < 0, -1, merged))
        elif len(edges) > FEWEST_RUNS:
            self._parts = Blocks(edges, _merged(np.arange(len(edges) - 1), count))
        elif self._mixed:
            short = np.union1d(edges, np.arange(MOST_ROWS) * self._length // MOST_ROWS)
            self._parts = Blocks(short, scattered(np.arange(len(short) - 1), count))
        else:
            self._parts = Blocks(np.union1d(edges, np.arange(count) * self._length // count))
        self._source = None if rows.place is None else Summed(rows, self._parts)
        sums = Sums.of(rows, self._parts) if self._source is None else self._source.sums
        if not sums.suffice():
            return False
        filled, owners = sums.counts[:, 0] > 0, self._parts.owners
        self.sums = sums if filled.all() else sums.taking(filled)
        self._parts.owners = np.where(
            (owners >= 0) & filled[owners], filled.cumsum()[owners] - 1, -1
        )
        self.sizes = self.sums.counts[:, 0].astype(np.intp)
        if labels is not None or len(edges) > FEWEST_RUNS:
            self.groups = np.arange(len(self.sizes))
        elif not self._mixed:
            self._take_runs(self._parts.edges[:-1][filled])
        return True

    @property
    def most_parts(self) -> int:
        """How many blocks' sums are worth their memory."""
        return int(np.clip(MOST_SUMMED // self.width**2 // BLOCKS * BLOCKS, BLOCKS, MOST_PARTS))

    @property
    def is_wide(self) -> bool:
        """Whether the rows take less room, and less work, than their sums would."""
        return bool(2 * self.width > self.sizes.sum())

    @property
    def is_uneven(self) -> bool:
        """Whether a few blocks hold much more than their share of the rows."""
        sizes = np.bincount(self.blocks(), self.sizes)
        return bool(np.std(sizes) > UNEVEN * np.mean(sizes))

    def evened(self) -> Structure:
        """With no block weighing more than a typical one. Otherwise the largest group would decide
        the fitted means, and the others would all differ from those alike."""
        new, blocks = copy.copy(self), self.blocks()
        sizes = np.bincount(blocks, self.sizes)
        shares = np.minimum(np.median(sizes) / sizes, 1)[blocks]
        if self.sums is not None:
            products = self.sums.products * shares[:, None, None]
            counts = self.sums.counts * shares[:, None] ** [0, 2]
            new.sums = self.sums._replace(products=products, counts=counts)
        else:
            weights = np.zeros(self._length)
            weights[self.usable] = shares * self.root_weights() ** 2
            new.rows = self.rows._replace(weights=weights)
        return new

    @property
    def units(self) -> Indices:
        """For each part, the least that is kept whole: its group, or itself."""
        return np.arange(len(self.sizes)) if self.groups is None else self.groups

    def blocks(self, count: int = BLOCKS, apart: bool = True) -> Indices:
        """Owners for about this many blocks of consecutive rows, or of consecutive whole groups.

        If they are to be `apart`, they are long enough that few rows share a delayed copy with a
        row of another block.
        """
        if apart and self.groups is None and self._span:
            count = min(count, max(int(self.sizes.sum()) // (4 * self._span), FEWEST_RUNS))
        owners = _merged(self.units, count)
        return owners if self.runs is None else _renumbered(owners + self.runs)

    def folds(
        self, count: int | None, seed: int = FOLD_SEED, order: Indices | None = None
    ) -> Indices:
        """Owners for this many folds; by default five, or as many as the rows allow."""
        units = self.fold_order(count or 5, seed) if order is None else order
        return _cut(units, self.sizes, count, "rows" if self.groups is None else "groups")

    def fold_order(self, rounds: int, seed: int = FOLD_SEED) -> Indices:
        """The units, numbered so that each of this many folds is a range of them.

        A series is cut into runs. Otherwise each few consecutive rows or groups are dealt out at
        random, so that in a sorted table every fold has every level.
        """
        units = self.units
        if self.runs is not None and self.runs[-1] + 1 >= rounds:
            units = self.runs
        if not self.is_in_runs:
            total = int(units.max(initial=0)) + 1
            keys = np.random.default_rng(seed).random(total) + np.arange(total) // rounds
            hands = np.argsort(keys) % rounds
            units = np.argsort(np.argsort(hands, kind="stable"))[units]
        return units

    @property
    def is_in_runs(self) -> bool:
        """Whether folds must be runs, because rows or groups depend on the ones before them."""
        if self._labels is not None:
            return False
        lagged = self.groups is None and self._span > 0
        return lagged or self.memory is not None

    @cached_property
    def series(self) -> serial.Series:
        """The parts in order, as a short table: the rows, or each part's mean."""
        if self.sums is not None:
            starts = np.flatnonzero(np.diff([0] if self.runs is None else self.runs)) + 1
            table, usable = self.sums.means(), np.arange(len(self.sizes))
        else:
            skipped = np.diff(self.usable) > 1
            stretches = np.searchsorted(np.cumsum(self.rows.lengths), self.usable, side="right")
            broken = skipped | (np.diff(stretches) > 0)
            if self.groups is not None and self.rows.groups is None:
                broken &= np.diff(self.groups) == 0  # Trials may be epochs of one recording.
            starts = np.flatnonzero(broken) + 1
            weights, usable = self.rows.weights, self.usable
            table = self.rows._replace(weights=None if weights is None else np.sign(weights))
        return serial.Series.of(table, usable, starts)

    @cached_property
    def order(self) -> serial.Order:
        """A series beside its own future has none: there, that dependence is the question."""
        if self.rows.lag is not None:
            return serial.Order()
        found = self.series.order(self.blocks(), self.groups, may_be_sorted=self.runs is None)
        grouped = self.groups is not None and self.sums is None and not found.continues
        if found.memory is not None and self.groups is not None and grouped:
            # Each group's own effect hides the steps between the levels of a sorted table.
            sizes = np.bincount(self.groups)[:, None]
            *views, confounds = (summed(t, self.groups) / sizes for t in copied(self.rows))
            if Structure(plain_rows(views, confounds)).order.is_sorted:
                return serial.Order(None, is_sorted=True)
        return found

    @property
    def memory(self) -> serial.Memory | None:
        """How rows depend on earlier ones, if on both sides they do, even from group to group."""
        return self.order.memory

    @property
    def memory_if_known(self) -> serial.Memory | None:
        """It is only looked at, and so only mentioned, where it could matter."""
        return self.memory if "order" in vars(self) else None

    @property
    def lists_rows(self) -> bool:
        """Whether a number for each row is sure to fit in memory."""
        return self.sums is None or self.rows.place is None

    def of_rows(self, owners: Indices) -> Indices:
        """The owner of each pooled row; −1 for one that does not count."""
        if self.sums is None:
            labels = np.full(self._length, -1)
            labels[self.usable] = owners
            return labels
        labels = np.repeat(np.append(owners, -1)[self._parts.owners], np.diff(self._parts.edges))
        if self.rows.place is None and (self.rows.drop_missing or self.rows.weights is not None):
            labels[np.isin(np.arange(len(labels)), self.rows.usable(), invert=True)] = -1
        return labels

    def span(self, parts: Indices) -> tuple[int, int]:
        """The first and the last pooled row of these parts."""
        if self.sums is None:
            return int(self.usable[parts.min()]), int(self.usable[parts.max()])
        held = np.flatnonzero(np.isin(self._parts.owners, parts))
        return int(self._parts.edges[held[0]]), int(self._parts.edges[held[-1] + 1]) - 1

    def resampled(self, owners: Indices) -> tuple[Sums | None, tuple[Rows, Indices] | None]:
        """These blocks as the core counts and refits them: their sums, their rows, or both."""
        if self.sums is not None:
            return self.sums.merged(owners), None
        labels = self.of_rows(owners)
        kept = len(owners) - np.bincount(owners).max()
        narrow = max(self.rows.view_widths) <= kept and (owners.max() < BLOCKS or not self.is_wide)
        sums = Sums.of(self.rows, Blocks.of_labels(labels)) if narrow else None
        return sums, (self.rows, labels)

    def solver(self, solver: Solver) -> Solver:
        return suited(solver, self.rows)

    def fit(self, solver: Solver) -> Fields:
        """What a fit of all the rows gives. Rows that lie elsewhere are not summed again."""
        found: Fields = fit_rows(self._tied or self.rows, solver, source=self._source)
        return found

    def training(self, chosen: NDArray[np.bool_]) -> Rows | Sums:
        """Only the parts for which `chosen` is true: as weighted rows, or a tall table's sums."""
        if self.sums is not None:
            return self.sums.merged(np.where(chosen, 0, -1))
        weights = 1.0 if self.rows.weights is None else self.rows.weights
        return self.rows._replace(weights=np.where(self.of_rows(chosen - 1) < 0, 0.0, weights))

    def everything(self) -> Rows | Sums:
        return self.training(self.sizes > 0)

    def scores(self, solver: Solver) -> Scores:
        """Every whitened direction of two views, paired."""
        if self.sums is not None:
            return Scores.of_sums(self.sums, self.solver(solver))
        return Scores.of_rows(self.rows, self.solver(solver), self.root_weights())

    def projected(self, maps: Maps) -> Scores:
        """The latent numbers that some maps give, as x and y."""
        if self.sums is not None:
            return maps.of_sums(self.sums)
        return maps.of_rows(self.rows, self.usable, self.root_weights())

    def root_weights(self) -> Floats:
        weights = self.rows.weights
        return np.ones(len(self.usable)) if weights is None else np.sqrt(weights[self.usable])


def fold_labels(rows: Rows, folds: Data) -> Indices:
    """The user's own folds, numbered from 0 as they first appear."""
    check_indexes(**{rows.arguments[0]: rows.tables[0][0], "folds": None if rows.listed else folds})
    labels = rows.labels("folds", given=folds)
    assert labels is not None
    if labels.max(initial=0) == 0 or np.bincount(labels).min() < FEWEST_IN_FOLD:
        raise ValueError(
            f"folds must name two or more folds, each of at least {FEWEST_IN_FOLD} rows; give "
            "coarser labels, or a count"
        )
    if rows.groups is not None and (groups := rows.labels("groups")) is not None:
        fold_of = np.empty(groups.max() + 1, np.intp)
        fold_of[groups] = labels
        if (split := np.flatnonzero(fold_of[groups] != labels)).size:
            raise ValueError(
                f"folds splits the group of row {split[0]}; give each group one fold, or leave "
                "groups out"
            )
    return labels


def _renumbered(labels: Indices) -> Indices:
    return np.cumsum(np.bincount(labels) > 0)[labels] - 1


def _merged(units: Indices, count: int) -> Indices:
    """Consecutive units, as at most `count` blocks."""
    total = int(units.max(initial=0)) + 1
    return units * min(count, total) // total


def scattered(units: Indices, count: int) -> Indices:
    """Units from here and there, as at most `count` blocks.

    The sum of such a block varies as its units would, drawn one by one.
    """
    total = int(units.max(initial=0)) + 1
    return (
        units
        if total <= count
        else np.random.default_rng(FOLD_SEED).permutation(total)[units] % count
    )


def _cut(units: Indices, rows: Indices, folds: int | None, noun: str) -> Indices:
    """Cuts the units, in order, into folds of about equally many rows."""
    sizes, total = np.bincount(units, rows), int(rows.sum())
    most = min(len(sizes), total // FEWEST_IN_FOLD)
    count = min(5, most) if folds is None else folds
    if not 2 <= count <= most:
        raise ValueError(
            f"too few {noun} to cross-validate: {len(sizes)}, for {max(count, 2)} folds. Each fold "
            f"needs at least {FEWEST_IN_FOLD} rows and a group is never split; give more {noun}, "
            + ("or a number for shrinkage" if folds is None else "or fewer folds")
        )
    ends = np.cumsum(sizes)
    cuts = [0]
    for left in range(count, 1, -1):
        done = ends[cuts[-1] - 1] if cuts[-1] else 0
        even = np.searchsorted(ends - sizes / 2, done + (total - done) / left)
        enough = np.searchsorted(ends, done + FEWEST_IN_FOLD) + 1
        cuts.append(int(min(max(even, enough), len(sizes) - left + 1)))
    owners = np.repeat(np.arange(count), np.diff([*cuts, len(sizes)]))[units]
    if np.bincount(owners, rows).min() < FEWEST_IN_FOLD:
        if folds is None and count > 2:
            return _cut(units, rows, 2, noun)
        raise ValueError(
            f"the groups are so uneven that one of {count} folds has under {FEWEST_IN_FOLD} rows; "
            "use fewer folds, or merge the smallest groups"
        )
    return owners
