"""Fitting nonlinear pairs."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._base import core
from .._base.options import (
    Lags,
    Missing,
    Seed,
    ShrinkageOrAuto,
    Trials,
    WeightKind,
    as_count,
    as_flag,
    as_real,
    as_seed,
    check_choice,
    is_auto,
    per_side,
    shrinkage_per_side,
)
from .._data.arrays import Data, read_only
from .._data.gaps import refuse_filling
from .._data.reader import read_pair, read_series
from .._data.rows import Rows
from .._inference.contrasts import untied
from .._model.fields import Fields
from .pairs import NOTABLE_CHANCE, NonlinearPairs, chance_limit

if TYPE_CHECKING:
    from .folds import Folds

USUAL_PAIRS = 10
FEWEST_ROWS = 10


def fit_nonlinear(
    x: Data,
    y: Data | None = None,
    *,
    kind: Literal["kernel", "additive"] = "kernel",
    features: int = 256,
    k: int | None = None,
    shrinkage: ShrinkageOrAuto = "auto",
    bandwidth: float | tuple[float, float] | Literal["auto"] = "auto",
    lag: int | None = None,
    delays: int = 1,
    reversible: bool = False,
    weights: Data | None = None,
    weight_kind: WeightKind = None,
    groups: Data | None = None,
    missing: Missing = None,
    x_lags: Lags = None,
    y_lags: Lags = None,
    trials: Trials = None,
    dim: Hashable | None = None,
    seed: Seed = 0,
) -> NonlinearPairs:
    """Find the functions of x and of y that are most correlated (kernel or additive CCA).

    With `lag` and one series, it is kernel VAMP, or kernel TICA if reversible.

    Parameters
    ----------
    x : array of shape (n, p)
    y : array of shape (n, q)
        Rows are samples, in any units. With `lag`, give x alone: a series, or several.
    kind : {"kernel", "additive"}
        Any smooth functions, from Gaussian bumps on some of the rows; or sums of a cubic spline
        of each column, which suit many columns that do not interact.
    features : int
        The most bumps for each side; or about how many splines, at 4 to 64 for each column.
    k : int, optional
        The most pairs to find, by default 10. Settings are chosen to suit that many.
    shrinkage : "auto", float or (float, float)
        In [0, 1): how strongly rough functions are held down. At least 1e-6 is used.
    bandwidth : "auto", float or (float, float)
        The width of the bumps, in standard deviations. This and the shrinkage are by default
        those whose pairs are strongest on held-out rows.
    lag, delays, reversible
        As in `fit_lagged`.
    groups : array of shape (n,), optional
        A label per row. Groups are held out whole, as a series is in runs.
    weights, weight_kind, missing, x_lags, y_lags, trials, dim
        As in `fit`.
    seed : int or numpy.random.Generator
        For the rows on which the features are placed. None takes a fresh one.

    Returns
    -------
    NonlinearPairs

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 50_000))
    >>> ppa.fit_nonlinear(x, 0.8 * x + 0.6 * noise, k=3).correlations.round(1)  # r, r², r³
    array([0.8, 0.6, 0.5])
    """
    from .folds import choose_folds

    check_choice(kind, "kind", "kernel", "additive")
    settings: dict[str, Any] = {
        "additive": kind == "additive",
        "features": as_count(features, "features"),
        "k": USUAL_PAIRS if k is None else as_count(k, "k"),
        "shrinkage": _as_shrinkage(shrinkage),
        "bandwidth": _as_bandwidth(bandwidth, kind),
        "lagged": lag is not None,
        "reversible": as_flag(reversible, "reversible"),
        "seed": as_seed(seed),
    }
    refuse_filling(missing)
    reading = {"weights": weights, "weight_kind": weight_kind, "groups": groups, "missing": missing}
    reading |= {"trials": trials, "dim": dim, "in_memory": True}
    if (y is None) == (lag is None):
        raise TypeError("give two tables as (x, y), or a series as (z, lag=), and not both")
    if lag is None:
        for name in ["reversible"] * reversible + ["delays"] * (as_count(delays, "delays") > 1):
            raise TypeError(f"{name} applies to a series; give (z, lag=), or leave it out")
        rows = read_pair(x, y, x_lags=x_lags, y_lags=y_lags, **reading)
    else:
        if x_lags is not None or y_lags is not None:
            raise TypeError("x_lags and y_lags apply to two tables; with lag, use delays")
        for name in ("shrinkage", "bandwidth"):
            if reversible and len(set(settings[name] or ())) > 1:
                raise ValueError(f"reversible=True shares one map, so give one value of {name}")
        rows = read_series(x, lag, delays, **reading)

    given, rows = rows, untied(rows)
    folds = choose_folds(rows, fewest_folds=2, fewest_units=1)
    if folds.size < FEWEST_ROWS:
        raise ValueError(
            f"too few usable rows: {len(rows.usable())}; nonlinear pairs are judged on rows that "
            f"they have not seen, so give at least {FEWEST_ROWS}"
        )
    # For a series beside its own future, slowness is the finding and not a source of chance.
    chance = folds.chance_variance if lag is None else 0.0
    independent = 1 / (1 / folds.size + chance)
    found = core.fit_nonlinear(rows, folds.rows, independent_rows=independent, **settings)
    found |= {"held_out": folds.held_out, "reversible": settings["reversible"]}
    found["chance_variance"] = chance
    if np.sqrt(chance) > NOTABLE_CHANCE:
        clear = found["correlations"] > chance_limit(np.sqrt(chance))
        found["correlations"] = read_only(np.where(clear, found["correlations"], np.nan))
    return NonlinearPairs(found | _how_read(given, folds))


def _as_shrinkage(shrinkage: ShrinkageOrAuto) -> tuple[float, float] | None:
    shares = None if is_auto(shrinkage) else shrinkage_per_side(shrinkage)
    if not all(0 <= share < 1 for share in shares or ()):
        raise ValueError(f'shrinkage is {shrinkage}; give a number in [0, 1), or "auto"')
    return shares


def _as_bandwidth(bandwidth: Any, kind: str) -> tuple[float, ...] | None:
    if is_auto(bandwidth):
        return None
    if kind == "additive":
        raise TypeError('bandwidth applies to kind="kernel"; leave it out')
    widths = tuple(as_real(width, "bandwidth") for width in per_side(bandwidth, "bandwidth"))
    if not all(1e-4 <= width <= 1e4 for width in widths):
        raise ValueError(
            f'bandwidth is {bandwidth}; give standard deviations, from 1e-4 to 1e4, or "auto"'
        )
    return widths


def _how_read(rows: Rows, folds: Folds) -> Fields:
    """The fields by which new rows are read alike, and the counts of these."""
    fields: Fields = {"lag": rows.lag, "trials": rows.trials, "n_samples": folds.size}
    for side, (argument, delays), names in zip("xy", rows.views, rows.names, strict=True):
        lags = tuple(delay + (rows.lag or 0) * (side == "y") for delay in delays)
        schema = rows.schemas[argument]._replace(width=rows.widths[argument])
        fields |= {f"{side}_schema": schema.record(), f"{side}_names": names}
        fields[f"{side}_lags"] = None if lags == (0,) else lags
    if rows.weights is not None:
        weights = rows.weights[np.concatenate(folds.rows)]
        total, squares = weights.sum(), weights @ weights
        fields["n_samples"] = float(total**2 / squares if rows.weight_kind == "relative" else total)
    if rows.drop_missing:
        complete = len(rows._replace(weights=None).usable())
        fields["rows_dropped"] = rows.length - rows.count_absent() - complete
    return fields
