"""How rows depend on earlier ones, and the filter that leaves only what is new in each."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._base import core
from .._base.options import as_solver
from .._data.arrays import Floats
from .._data.labels import Indices
from .._data.rows import Rows
from .designs import design_cycles, fixed_columns, less_levels, residuals, unit_columns
from .scores import Maps, Scores, summed
from .sums import copied

HIGHEST_ORDER = 32
LEADING_PAIRS = 8
"""Chance relations between slow series are strong, so they are among the first pairs."""
FEWEST_ROWS = 12
MOST_SEARCHED = 256
"""The most columns of a side in which to look for a design."""
SMOOTHED_ROWS = 50
"""Smoothing leaves at least about this many independent rows, unless it is slight anyway."""
SLIGHT_SMOOTHING = 0.4
VOLATILITY_ROWS = 7
UNBROKEN_SHARE = 0.2
"""Groups with effects of their own leave more of their first rows unpredicted than this."""
ROOT_BIAS = 7
"""A root near 1 is underestimated by about this much, over the number of rows."""
FEWEST_THINNED = 16
NO_NEWS = 1e-4
"""A squared change under this share of a large one is none, or rounding."""


class Memory(NamedTuple):
    """An autoregression for the less predictable side, on which a test's validity can rest."""

    side: int
    step: int
    """Of an oversampled series, such as an interpolated one, one row in this many is filtered."""
    filter: Floats
    """A row's innovation is the sum of these times that row and the rows before it."""
    autocorrelation: float
    """At a lag of one step."""
    independent_rows: float
    """About how many the series is worth, for a correlation between the sides (Bartlett)."""
    is_whitened: bool
    """False if even the innovations repeat a pattern, as the lines of a flattened image do."""
    cycles: int
    """Those of a side that is a block design, or 0."""


class Order(NamedTuple):
    """What the order of the rows holds."""

    memory: Memory | None = None
    """None unless both sides depend on their past, within blocks or from each to the next."""
    is_sorted: bool = False
    """Whether a design, or levels that the sides share, is all that makes neighbours alike."""
    continues: bool = False
    """Whether each group goes on from where the one before it ended."""
    is_nearly_sorted: bool = False
    """Whether a design or levels leave only a slight memory, as that of batches within a class."""


class Series(NamedTuple):
    """A table in order of time, as unbroken stretches of usable rows."""

    rows: Rows
    usable: Indices
    lengths: list[int]

    @classmethod
    def of(cls, rows: Rows, usable: Indices, starts: Any) -> Series:
        """Where breaks leave no stretch long enough to filter, they are closed up."""
        starts = starts if 4 * len(starts) < len(usable) else []
        return cls(rows, usable, np.diff([0, *starts, len(usable)]).tolist())

    @property
    def ages(self) -> Indices:
        """How many rows of its stretch come before each row."""
        return np.concatenate([np.arange(length) for length in self.lengths])

    def filtered(self, table: Floats, weights: Floats) -> Floats:
        """Of the rows that have enough of their stretch before them."""
        kept = np.flatnonzero(self.ages >= len(weights) - 1)
        return np.asarray(sum(weight * table[kept - lag] for lag, weight in enumerate(weights)))

    def thinned(self, step: int, *tables: Floats) -> tuple[Series, list[Floats]]:
        """One row in every `step`, of the series and of these tables."""
        kept = slice(None) if step == 1 else self.ages % step == 0
        series = Series(self.rows, self.usable[kept], [-(-own // step) for own in self.lengths])
        return series, [table[kept] for table in tables]

    @property
    def highest_order(self) -> int:
        return min(HIGHEST_ORDER, sum(self.lengths) // max(6, 2 * len(self.lengths)))

    def autoregression(self, side: Floats) -> tuple[Floats, float]:
        """The filter, and the share of the variance that it leaves."""
        weights, share = core.autoregression(side, self.lengths, self.highest_order)
        return np.array(weights), share

    def corrected(
        self, fit: tuple[Floats, float], side: Floats, confounds: Floats
    ) -> tuple[Floats, float]:
        """The `autoregression` of a side, less the biases that make its memory seem short."""
        weights, share = fit
        # Slow confounds take up some of a slow series by chance, but not once both are filtered.
        for _ in range(2 if confounds.size else 0):
            causes, effects = (self.filtered(table, weights) for table in (confounds, side))
            rest = side - confounds @ np.linalg.lstsq(causes, effects, rcond=None)[0]
            weights, share = self.autoregression(rest - rest.mean(axis=0))
        if len(weights) > 1:
            # A short series always seems to forget sooner than it does, so the roots move outward.
            growth = min(1 + ROOT_BIAS / len(side), 1 / np.abs(np.roots(weights)).max())
            weights = weights * growth ** np.arange(len(weights))
        return weights, share

    def order(self, blocks: Indices, groups: Indices | None, may_be_sorted: bool) -> Order:
        length = sum(self.lengths)
        if length < FEWEST_ROWS or (found := self._variates(self.highest_order)) is None:
            return Order()
        sides, confounds, gains = found

        def is_slow(side: Floats) -> bool:
            means = summed(side, blocks) / np.sqrt(np.bincount(blocks))[:, None]
            return core.autoregression(means, [len(means)], 1)[0][-1] < 0

        if any(gain <= 0 and not is_slow(side) for gain, side in zip(gains, sides, strict=True)):
            return Order()
        # An experiment's design, or the order of a sorted table, is no chance drift. What matters
        # then is whether the other side's residuals are a series.
        edges, squares = np.cumsum([0, *self.rows.view_widths]), [np.sum(s**2) for s in sides]
        cycles = 0
        for view in (0, 1):
            if edges[view + 1] - edges[view] <= MOST_SEARCHED:
                table = core.copied_rows(self.rows, *edges[view : view + 2])
                design, cycles = fixed_columns(table), cycles or design_cycles(table)
                sides[1 - view] = residuals(sides[1 - view], np.hstack([confounds, design]))
        if may_be_sorted:
            sides = [less_levels(*sides), less_levels(*sides[::-1])]
        patterned = any(np.sum(s**2) < 0.95 * own for s, own in zip(sides, squares, strict=True))
        fits, slow = list(map(self.autoregression, sides)), list(map(is_slow, sides))
        if any(len(fit[0]) == 1 and not own for fit, own in zip(fits, slow, strict=True)):
            return Order(None, patterned)
        side = int(fits[1][1] > fits[0][1])
        own = sides[side]
        weights, share = self.corrected(fits[side], own, confounds)
        innovations = self.filtered(own, weights)
        continues = False
        if groups is not None:
            kept = self.ages >= len(weights) - 1
            first = np.diff(groups, prepend=groups[0])[kept] != 0
            starts = own[kept][first], innovations[first]
            if not all(slow) and not _are_predicted(*starts, (1 + share) / 2):
                return Order()
            continues = _are_predicted(*starts, UNBROKEN_SHARE)
        x, y, left = (_autocorrelations(t, length // 3, pooled=True) for t in (*sides, innovations))
        longest = length // FEWEST_THINNED
        step = min(_rows_per_value(own, len(weights)), longest) if longest > 1 else 1
        # A pattern that repeats scores of times is no chance either.
        repeats = left[max(1, length // 40) :].max(initial=0) > max(0.3, 4 * np.sqrt(step / length))
        repeats &= weights.sum() < 1  # Otherwise nothing is slow, as when means were removed.
        if repeats and groups is not None and not continues:
            return Order()  # A panel: each group runs through the same times.
        independent = length / max(1 + 2 * float(x @ y), 1)
        if patterned and independent > 0.8 * length:
            return Order(None, is_sorted=True)
        if step > 1:
            series, (own, confounds) = self.thinned(step, own, confounds)
            own = _centred(own)
            weights, _ = series.corrected(series.autoregression(own), own, confounds)
        alike = float((x, y)[side][step - 1])
        memory = Memory(side, step, weights, alike, independent, cycles > 0 or not repeats, cycles)
        return Order(memory, False, continues, patterned and independent > length / 4)

    def _variates(self, order: int) -> tuple[list[Floats], Floats, list[float]] | None:
        """Both sides' leading scores, weighted by how much they matter; the confounds; and for
        each side, the evidence that it is not white, which is positive if it counts.
        """
        rows, length, widths = self.rows, sum(self.lengths), self.rows.view_widths
        shrinkage = min(0.5, sum(widths) / (4 * length))
        try:
            if 2 * sum(widths) > length:
                scores = Scores.of_rows(rows, as_solver(None, None, shrinkage, None))
                r = np.sum(scores.x[:, : scores.pairs] * scores.y[:, : scores.pairs], axis=0)
            else:
                solver = as_solver(min(LEADING_PAIRS, *widths), None, shrinkage, None)
                fields = core.fit(rows, solver, False)
                scores = Maps.of_fit(fields).of_rows(rows, self.usable, np.ones(length))
                r = fields["correlations"]
        except ValueError:  # The call's own fit says what is wrong with these rows.
            return None
        if not np.any(r > 0):
            return None
        x, y = (np.ascontiguousarray(side[:, : len(r)].T) for side in scores[:2])
        x, y = (s / np.maximum(np.linalg.norm(s, axis=1, keepdims=True), 1e-150) for s in (x, y))
        own = [_autocorrelations(side.T, order) for side in (x, y)]
        inflation = np.maximum(1 + 2 * np.sum(own[0] * own[1], axis=0), 1)
        shares = np.abs(r) / np.sqrt(1 - r**2) * inflation
        shares /= shares.sum()
        # For a side that is nearly white, this is the gain by which its order would be chosen.
        count = length / np.sum(shares**2)
        gains = [np.cumsum(count * (lags @ shares) ** 2 - np.log(count)).max() for lags in own]
        confounds = np.zeros((length, 0))
        if rows.confounds is not None:
            confounds = unit_columns(_centred(core.copied_rows(rows, sum(widths), 2**62)))
        return [side.T * np.sqrt(shares) for side in (x, y)], confounds, gains

    def innovations(self, memory: Memory) -> list[Floats]:
        """Each view and then the confounds, filtered."""
        series, tables = self.thinned(memory.step, *copied(self.rows))
        return [series.filtered(_centred(table), memory.filter) for table in tables]

    def for_testing(self, memory: Memory) -> list[Floats]:
        """The same, made ready for `cosine_coefficients` and random signs.

        One side is white and of even volatility, so its coefficients are exchangeable whatever the
        other holds. The other is smoothed, or the filter would also remove any relation between
        rows that are a few steps apart.
        """
        series, tables = self.thinned(memory.step, *copied(self.rows))
        *sides, confounds = map(_centred, tables)
        other = residuals(sides[1 - memory.side], confounds)
        white, other, confounds = (
            _centred(series.filtered(table, memory.filter))
            for table in (sides[memory.side], other, confounds)
        )
        ratio = len(white) / SMOOTHED_ROWS
        most = max(SLIGHT_SMOOTHING, np.sqrt(max(ratio - 1, 0) / (ratio + 1)))
        decay = np.clip(memory.autocorrelation, -most, most)
        kernel = decay ** np.abs(np.arange(1 - len(white), len(white)))
        other = _smoothed(other, kernel / np.linalg.norm(kernel))
        sizes = np.linalg.norm(unit_columns(white), axis=1, keepdims=True)
        window = np.ones(VOLATILITY_ROWS)
        volatility = _smoothed(sizes, window) / _smoothed(np.ones_like(sizes), window)
        steady = 1 / (volatility / max(sizes.mean(), 1e-150) + 0.05)
        # Bursts make the plain mean's error large, and rescaling would turn that into a pattern.
        white = white - np.sum(white * steady**2, axis=0) / np.sum(steady**2)
        sides = [other, white * steady] if memory.side else [white * steady, other]
        return [*sides, confounds * steady]


def _centred(table: Floats) -> Floats:
    """Measured from one row, a constant column becomes exactly 0."""
    table = table - table[:1]
    return np.asarray(table - table.mean(axis=0))


def _rows_per_value(side: Floats, order: int) -> int:
    """How many rows were made of each measured value, which a filter would take for as many values.

    Held or linearly interpolated rows are flat or straight between values. Others lie on one smooth
    stroke, and need a filter as long. Summed noise is smooth too, but its filter's `order` is low.
    """
    slopes = np.diff(side, axis=0)
    sizes = (np.sum(change**2, axis=1) for change in (slopes, np.diff(slopes, axis=0)))
    with_news = min(np.mean(size >= NO_NEWS * np.sort(size)[-FEWEST_THINNED]) for size in sizes)
    alike = _autocorrelations(_centred(slopes), max(order // 2 - 1, 0), pooled=True)
    return max(int(1.1 / with_news), 1 + int(np.argmax(np.append(alike, 0) <= 0)))


def _are_predicted(values: Floats, innovations: Floats, share: float) -> bool:
    """Whether the rows before these leave under this share of their variance, beyond chance."""
    if len(values) < 3:
        return False
    values, innovations = _centred(values), _centred(innovations)
    predicted, whole = values - innovations, np.sum(values**2)
    chance = 2 * np.sqrt(whole * np.sum(predicted**2) / len(values))
    helps = np.sum(innovations**2) < share * whole
    return bool(helps and np.sum(predicted * values) > chance)


def _smoothed(table: Floats, kernel: Floats) -> Floats:
    """Each column convolved with a centred kernel."""
    size = 1 << (len(table) + len(kernel)).bit_length()
    spectrum = np.fft.rfft(table, size, axis=0) * np.fft.rfft(kernel, size)[:, None]
    return np.fft.irfft(spectrum, size, axis=0)[len(kernel) // 2 :][: len(table)]


def _autocorrelations(table: Floats, lags: int, pooled: bool = False) -> Floats:
    """From a lag of 1 on: of each column, or of all together."""
    size = 1 << (len(table) + lags - 1).bit_length()
    spectrum = np.fft.rfft(table.T, size)
    power = spectrum.real**2 + spectrum.imag**2
    sums = np.fft.irfft(power.sum(axis=0) if pooled else power, size).T
    return np.asarray(sums[1 : lags + 1] / np.maximum(sums[0], 1e-300))
