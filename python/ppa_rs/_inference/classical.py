"""The textbook tests, for independent Gaussian rows, each by its usual F approximation."""

from types import SimpleNamespace

import numpy as np

from .._base import core
from .._data.arrays import Floats, read_only
from .._model.decomposition import filled_shares
from .._model.pairs import Pairs
from .results import Significance


def check_not_filled(pairs: Pairs, method: str) -> None:
    """A row with gaps on both sides varies less on both, so the rows are not exchangeable."""
    if all(filled_shares(pairs, side).any() for side in "xy"):
        raise ValueError(
            f'method="{method}" gives false alarms where gaps were filled on both sides; give the '
            'rows with method="auto", or use missing="drop"'
        )


def wilks(pairs: Pairs, count: int | None) -> Significance:
    if any(pairs.shrinkage):
        raise ValueError(
            'Wilks\'s test does not hold with shrinkage; give the rows, and use method="auto"'
        )
    if pairs.n_samples is None:
        raise ValueError("Wilks's test needs the count of rows; give from_covariance n_samples")
    if pairs.reversible or pairs.correlations.ndim > 1 or len(pairs) < min(pairs.rank):
        raise ValueError(
            "Wilks's test needs all the pairs of one fit with two maps; fit without k or "
            "reversible, and test each problem of a stack as pairs[i]"
        )
    check_not_filled(pairs, "wilks")
    (p, q), freedom = pairs.rank, pairs.n_samples - 1 - pairs.confound_rank
    bits, steps = np.cumsum(pairs.information[::-1])[::-1], np.arange(len(pairs))
    a, b = (p - steps).astype(float), (q - steps).astype(float)
    root = np.sqrt(np.where(a**2 + b**2 > 5, (a * b) ** 2 - 4, 1) / np.maximum(a**2 + b**2 - 5, 1))
    above, below = a * b, root * (freedom - (p + q + 1) / 2) - a * b / 2 + 1
    if np.any(below <= 0) or (len(pairs) and freedom < p + q):
        raise ValueError("there are too few rows for Wilks's test; use fewer columns")
    with np.errstate(over="ignore"):
        f = np.expm1(2 * np.log(2) * bits / root) * below / above
    p_values = np.array(list(map(_tail, f, above, below)))
    overall = None
    if len(pairs):
        first = _criterion(np.exp2(-2 * bits[0]), f[0], above[0], below[0])
        overall = {"wilks": first, **_traces(pairs.information, p, q, freedom)}
    shown = slice(count)
    return Significance(
        read_only(p_values[shown]),
        "wilks",
        pairs if count is None else pairs.top(min(count, len(pairs))),
        f_values=read_only(f[shown]),
        degrees_of_freedom=read_only(np.column_stack([above, below])[shown]),
        observed=read_only(bits[shown]),
        overall=overall,
    )


def _traces(bits: Floats, p: int, q: int, freedom: float) -> dict[str, SimpleNamespace]:
    """Pillai's trace, the Hotelling–Lawley trace and Roy's root, as R's manova tests them."""
    with np.errstate(over="ignore", divide="ignore"):
        ratios, left = np.expm1(2 * np.log(2) * bits), np.exp2(-2 * bits)
        few, many, spare = min(p, q), max(p, q), freedom - p - q - 1
        pillai = -np.expm1(-2 * np.log(2) * bits).sum()
        tests = {
            "pillai": (pillai, pillai / left.sum(), p * q, few * (spare + few + 1)),
            "hotelling": (ratios.sum(), ratios.sum() / few, p * q, few * spare + 2),
            "roy": (ratios[0], ratios[0], many, freedom - many),
        }
    return {
        name: _criterion(value, ratio * below / above, above, below)
        for name, (value, ratio, above, below) in tests.items()
    }


def _criterion(value: float, f: float, above: float, below: float) -> SimpleNamespace:
    freedom = float(above), float(below)
    return SimpleNamespace(
        value=float(value), f=float(f), degrees_of_freedom=freedom, p=_tail(f, above, below)
    )


def _tail(f: float, above: float, below: float) -> float:
    return max(core.f_tail(f, above, below), float(np.finfo(float).tiny)) if below > 0 else 1.0
