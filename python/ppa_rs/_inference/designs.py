"""Patterns along the rows that were chosen, not drawn: an experiment's design, or a sorted table.

Neighbouring rows are then alike, as in a series, but two sides that share the pattern do not do so
by chance.
"""

import numpy as np
from numpy.typing import NDArray

from .._data.arrays import Floats

LEADING = 4
"""How many columns of the scores are searched; shared steps are in the first pairs."""
MOST_STEPS = 24
FEWEST_CYCLES = 12
MARGIN = 4.0
"""Steps must explain this many noise variances more than a smooth curve does."""


def unit_columns(table: Floats) -> Floats:
    """Columns of unit length, whatever their units."""
    table = table / np.maximum(np.abs(table).max(axis=0), np.finfo(float).tiny)
    return np.asarray(table / np.maximum(np.linalg.norm(table, axis=0), 1))


def orthonormal(table: Floats) -> Floats:
    basis, lengths, _ = np.linalg.svd(unit_columns(table), full_matrices=False)
    return np.asarray(basis[:, lengths > 1e-8])


def residuals(table: Floats, regressors: Floats) -> Floats:
    """Of centred columns, on regressors in any units."""
    if not regressors.size:
        return table
    regressors = unit_columns(regressors - regressors[:1])
    regressors -= regressors.mean(axis=0)
    return np.asarray(table - regressors @ np.linalg.lstsq(regressors, table, rcond=1e-10)[0])


def _at_an_end(table: Floats) -> NDArray[np.bool_]:
    """Whether each value is its column's least or greatest, as all of an indicator's are."""
    return np.asarray((table == table.min(axis=0)) | (table == table.max(axis=0)))


def fixed_columns(table: Floats) -> Floats:
    """The columns that hold no noise: indicators, sorted values and pure sinusoids."""
    steps = np.diff(table / np.maximum(np.abs(table).max(axis=0), np.finfo(float).tiny), axis=0)
    monotone = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    own, around = steps[1:-1], steps[2:] + steps[:-2]
    lengths = np.sum(own**2, axis=0) * np.sum(around**2, axis=0)
    sinusoid = np.sum(own * around, axis=0) ** 2 >= (1 - 1e-6) * lengths
    sinusoid |= np.abs(around).max(axis=0) < 1e-6  # Its period is four rows.
    return table[:, (_at_an_end(table).mean(axis=0) > 0.9) | monotone | sinusoid]


def design_cycles(table: Floats) -> int:
    """How often every column switches on and off, if it does so many times and by the clock."""
    if not _at_an_end(table).all():
        return 0
    spans = [np.diff(np.flatnonzero(np.diff(column))) for column in table.T]
    cycles = min(map(len, spans)) // 2 + 1
    return cycles if cycles >= FEWEST_CYCLES and all(len(set(own)) <= 2 for own in spans) else 0


def less_levels(side: Floats, other: Floats) -> Floats:
    """One side's scores, less the levels between the other's steps if it has those same steps.

    A drift can be cut into steps too, but twice as many slow cosines then fit it better.
    """
    steps = _steps(other[:, :LEADING])
    if not steps.size:
        return side
    rest = residuals(side, steps)
    left = np.sum(rest[:, :LEADING] ** 2)
    smooth = np.sum(cosine_coefficients(side[:, :LEADING])[2 * steps.shape[1] + 1 :] ** 2)
    noise = np.mean(rest[:, :LEADING] ** 2, axis=0).max()
    # Rows count equally too, or a walk's one burst of volatility would hide its calm drift.
    even = rest / np.maximum(np.linalg.norm(rest, axis=1, keepdims=True), 1e-150)
    is_white = all(np.sum(own[1:] * own[:-1]) < 0.3 * np.sum(own**2) for own in (rest, even))
    return rest if is_white and left + MARGIN * noise < smooth else side


def _steps(table: Floats) -> Floats:
    """A column for each step that binary segmentation finds, by the Bayesian criterion."""
    (rows, columns), at = table.shape, np.arange(len(table))
    sums = np.vstack([np.zeros(columns), np.cumsum(table, axis=0)])
    edges, left = np.array([0, rows]), float(np.sum(table**2))
    least_share = -np.expm1(-(columns + 2) * np.log(rows) / table.size)
    for _ in range(min(MOST_STEPS, rows // 8)):
        level = np.searchsorted(edges, at, side="right")
        top, end = edges[level - 1], edges[level]
        excess = (
            sums[at] - sums[top] - ((at - top) / (end - top))[:, None] * (sums[end] - sums[top])
        )
        gains = np.sum(excess**2, axis=1) * (end - top) / np.maximum((at - top) * (end - at), 1)
        if gains.max() <= least_share * left + 1e-12:
            break
        edges, left = np.union1d(edges, gains.argmax()), left - gains.max()
    return (at[:, None] >= edges[1:-1]).astype(float)


def cosine_coefficients(table: Floats) -> Floats:
    """The orthonormal cosine transform (DCT-II) of each column, whose first row is its mean.

    Cosines are the principal components of a random walk, and nearly those of stationary series.
    """
    n = len(table)
    spectrum = np.fft.rfft(np.concatenate([table[::2], table[1::2][::-1]]), axis=0)
    phase = np.sqrt(2 / n) * np.exp(-0.5j * np.pi / n * np.arange(len(spectrum)))
    phase[0] /= np.sqrt(2)
    spectrum *= phase[:, None]
    return np.concatenate([spectrum.real, -spectrum.imag[(n - 1) // 2 : 0 : -1]])


def places_in_levels(view: Floats, folds: int) -> Floats | None:
    """How far through its level each row is, from 0 to 1, if a fold in one run would lack levels.

    A level is a stretch in which the view is constant. It counts if it could fill half a fold, or
    if it is the only stretch of its class. What lies between such levels counts as one more.
    """
    starts = np.flatnonzero(np.append(True, (view[1:] != view[:-1]).any(axis=1)))
    sizes, values = np.diff(starts, append=len(view)), view[starts]
    counts = sizes >= len(view) / (2 * folds)
    if _at_an_end(values).all() and len(starts) <= view.shape[1] + 1:
        counts |= sizes >= folds
    if not counts.any():
        return None
    starts = starts[counts | np.append(True, counts[:-1])]
    sizes = np.diff(starts, append=len(view))
    return np.asarray((np.arange(len(view)) - np.repeat(starts, sizes) + 0.5) / sizes.repeat(sizes))
