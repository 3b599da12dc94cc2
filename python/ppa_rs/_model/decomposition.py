"""The numbers that a fit holds, and those that follow from them alone."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import core
from .._data.arrays import Floats, Names
from .model import Model

DEAD_BELOW = 1e-9
"""A column this much smaller than the upper quartile may hold nothing but what underflow left."""
_VIEW_FIELDS = ("map", "loadings", "mean", "spread", "names")


class Decomposition(Model):
    """The part of `Pairs` that summaries and the methods on rows read.

    Each field is described in `fields.FIELDS`, and has its type and any default here.
    """

    rank: tuple[int, int]
    shrinkage: tuple[float, float] = (0.0, 0.0)
    doubted_directions: tuple[int, int] = (0, 0)
    pca_sides: tuple[bool, bool] = (False, False)
    x_map: Floats
    y_map: Floats
    x_loadings: Floats
    y_loadings: Floats
    x_mean: Floats
    y_mean: Floats
    x_spread: Floats
    y_spread: Floats
    x_cut_cross_loadings: Floats | None = None
    y_cut_cross_loadings: Floats | None = None
    """Held only where `pca` or `epsilon` cut a side; otherwise they follow from the loadings."""
    x_names: Names = None
    y_names: Names = None
    reversible: bool = False
    x_lags: tuple[int, ...] | None = None
    y_lags: tuple[int, ...] | None = None
    x_schema: dict[str, Any] | None = None
    y_schema: dict[str, Any] | None = None
    """What it takes to read new rows, beyond the other fields: see `_data.schema.Schema`."""
    x_mean_remainder: Floats | None = None
    y_mean_remainder: Floats | None = None
    """What rounding took from a mean, where columns hold integers too large for float64."""

    @property
    def mutual_information(self) -> Any:
        """The bits in the pairs held; ``inf`` when one is exact. An array for a stack."""
        bits = self.information.sum(axis=-1)
        return bits if bits.ndim else float(bits)

    @property
    def frontier(self) -> Floats:
        """Shape (k,): the running sum of the bits. No k numbers from each side keep more."""
        return np.cumsum(self.information, axis=-1)

    @property
    def unbiased_information(self) -> Any:
        """The bits less their small-sample bias, which is exact for independent Gaussian rows.

        It can be negative. It is None where the bias is unknown: with no sample count, with pairs
        cut off, with shrinkage, relative weights or filled gaps, and for grouped, lagged or decayed
        rows.
        """
        uncounted = self.n_samples is None or self.decayed or self.weight_kind == "relative"
        uncounted = uncounted or bool(np.any(self.fractional_weights))
        if uncounted or self.grouped or any(self.shrinkage):
            return None
        filled = any(np.any(filled_shares(self, side)) for side in "xy")
        if filled or self.lag or self.x_lags or self.y_lags:
            return None
        if self.correlations.ndim > 1:
            return _unbiased_for_stack(self)
        bias = core.bias_in_bits((self.n_samples or 0) - self.confound_rank, *self.rank)
        if bias is None or len(self.correlations) < min(self.rank):
            return None
        return self.mutual_information - bias

    @property
    def timescales(self) -> Floats | None:
        """Shape (k,): ``-lag / ln|r|`` in rows, or None without a lag.

        These are relaxation times only if the dynamics are reversible. With shrinkage, r is the
        latent numbers' own correlation, not the shrunk one.
        """
        if self.lag is None:
            return None
        if any(self.shrinkage):
            with np.errstate(divide="ignore"):
                return self.lag / np.abs(np.log(np.abs(self.fitted_correlations)))
        # Near r = 1 the bits know 1 - r² better than r does.
        with np.errstate(divide="ignore", over="ignore"):
            near_one = 0.5 * np.log1p(-np.exp2(-2 * self.information))
            logs = np.where(self.information > 1, near_one, np.log(np.abs(self.correlations)))
            return self.lag / np.abs(logs)

    @property
    def fitted_correlations(self) -> Floats:
        """Shape (k,): the correlation of each pair's scores on the rows that were fitted.

        They equal `correlations` without shrinkage, and are larger with it.
        """
        if not any(self.shrinkage):
            return self.correlations
        x, y = (view.score_std() for view in views(self))
        scale = x * y * np.sqrt((1 - self.shrinkage[0]) * (1 - self.shrinkage[1]))
        return np.asarray(np.clip(self.correlations / np.where(scale > 0, scale, np.inf), -1, 1))

    @property
    def held_out_information(self) -> Floats | None:
        """Shape (k,): the bits in each of `held_out_correlations`; 0 where that is negative."""
        if self.held_out_correlations is None:
            return None
        with np.errstate(divide="ignore"):
            logs = np.log1p(-(np.maximum(self.held_out_correlations, 0) ** 2))
        return np.asarray(np.abs(logs) / (2 * np.log(2)))

    @property
    def x_cross_loadings(self) -> Floats:
        """Shape (k, p): the correlation of each variable of x with each pair's scores from y."""
        return _cross_loadings(self, 0, self.x_cut_cross_loadings)

    @property
    def y_cross_loadings(self) -> Floats:
        """Shape (k, q): the correlation of each variable of y with each pair's scores from x."""
        return _cross_loadings(self, 1, self.y_cut_cross_loadings)

    @property
    def redundancy(self) -> Floats:
        """Shape (k, 2): the share of x's variance that each pair's scores from y explain, and the
        reverse. Every column is standardised, as in Stewart and Love's index.
        """
        x, y = views(self)
        return np.stack([x.share(self.x_cross_loadings), y.share(self.y_cross_loadings)], axis=-1)


class View(NamedTuple):
    """The fields of one set of variables."""

    label: str
    map: Floats
    loadings: Floats
    mean: Floats
    std: Floats
    names: Names
    ridge: float
    """The shrinkage, unless it came after `pca`, whose components it leaves as they are."""

    def score_std(self) -> Floats:
        """Shape (k,): 1 without a ridge, which otherwise makes up part of the unit variance."""
        return np.asarray(np.nansum(self.map * self.std[..., None, :] * self.loadings, axis=-1))

    def shrunk_loadings(self) -> Floats:
        """Shape (k, columns): the loadings in the shrunk matrix."""
        if not self.ridge:
            return self.loadings
        own = self.loadings * self.score_std()[..., None]
        return (1 - self.ridge) * own + self.ridge * self.map * self.std[..., None, :]

    def mixing(self) -> Floats:
        """Shape (k, columns): each score's covariance with each variable, in the shrunk matrix."""
        return self.shrunk_loadings() * self.std

    def share(self, loadings: Floats) -> Floats:
        """Shape (k,): the share of the standardised variance in scores with these loadings."""
        varying = np.maximum(np.sum(self.std > 0, axis=-1, keepdims=True), 1)
        return np.asarray(np.nansum(loadings**2, axis=-1) / varying)

    def dead_columns(self) -> NDArray[np.intp]:
        """Those that vary, but are next to nothing beside the rest, like a network's idle units."""
        varying = np.flatnonzero(self.std)
        sizes = np.maximum(self.std, np.abs(self.mean))[varying]
        quartile = np.sort(sizes)[3 * len(sizes) // 4] if len(sizes) else 0
        return varying[sizes < DEAD_BELOW * quartile]


def views(model: Model) -> tuple[View, ...]:
    """Of pairs, x is view 0 and y is view 1."""
    found = []
    for view, (label, prefix) in enumerate(model._prefixes.items()):
        held = [getattr(model, f"{prefix}_{field}") for field in _VIEW_FIELDS]
        found.append(
            View._make([label, *held, 0.0 if model.pca_sides[view] else model.shrinkage[view]])
        )
    return tuple(found)


def filled_shares(pairs: Model, side: str) -> Floats:
    """The share of each of a side's columns that was imputed; empty if that was not asked for."""
    side = pairs._prefixes[side]
    filler = (getattr(pairs, f"{side}_schema") or {}).get("filler")
    return (
        np.resize(filler["filled"], len(getattr(pairs, f"{side}_mean"))) if filler else np.zeros(0)
    )


def _cross_loadings(pairs: Decomposition, side: int, held: Floats | None) -> Floats:
    own, other = views(pairs)[side], views(pairs)[1 - side]
    if held is None and pairs.pca_sides[side]:
        raise ValueError(
            f"ppa-rs 0.1 kept nothing of what pca cut from {own.label}, which the cross-loadings "
            "need; fit again"
        )
    scale = other.score_std() * np.sqrt((1 - pairs.shrinkage[0]) * (1 - pairs.shrinkage[1]))
    gain = pairs.correlations / np.where(scale > 0, scale, np.inf)
    implied = np.clip(own.shrunk_loadings() * gain[..., None], -1, 1)
    # A stack holds zeros for its members from which nothing was cut.
    if held is None:
        return implied
    return np.where(held.any(axis=-1, keepdims=True) & ~np.isnan(implied), held, implied)


def _unbiased_for_stack(pairs: Decomposition) -> Floats | None:
    """None if the bias of any member is unknown."""
    ranks = np.reshape(pairs.rank, (-1, 2))
    if pairs.n_samples is None or np.any(pairs.correlations.shape[-1] < ranks.min(axis=1)):
        return None
    cases = np.column_stack([np.ravel(pairs.n_samples - pairs.confound_rank), ranks])
    # Members nearly always share a case, and sorting them all would cost more than the fit.
    if (cases == cases[:1]).all():
        distinct, which = cases[:1], np.zeros(len(cases), np.intp)
    else:
        distinct, which = np.unique(cases, axis=0, return_inverse=True)
    biases = [core.bias_in_bits(n, int(x), int(y)) for n, x, y in distinct]
    if None in biases:
        return None
    bits = pairs.mutual_information
    return np.asarray(bits - np.array(biases, float)[which].reshape(bits.shape))
