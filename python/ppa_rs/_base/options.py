"""Checks the types of options. The core checks their ranges, where it knows the data's shape."""

import itertools
import numbers
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Missing: TypeAlias = Literal["raise", "drop", "impute"] | None
WeightKind: TypeAlias = Literal["counts", "relative"] | None
Trials: TypeAlias = Literal["pool", "residual"] | None
Lags: TypeAlias = Sequence[int] | NDArray[np.integer[Any]] | None
Shrinkage: TypeAlias = float | tuple[float, float] | None
ShrinkageOrAuto: TypeAlias = Shrinkage | Literal["auto"]
Seed: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"
Cut: TypeAlias = int | float | None
Pca: TypeAlias = Cut | tuple[Cut, Cut]
PerView: TypeAlias = Cut | tuple[Cut, ...] | Mapping[Any, Cut]
"""One value for all the views, or one for each."""
Keep: TypeAlias = int | tuple[int, int] | Literal["auto"]
Task: TypeAlias = Literal["views", "shared map", "pairwise"] | tuple[int, int]
"""A solver other than that of ordinary pairs; for sparse pairs, how many variables to keep."""
Solver: TypeAlias = (
    tuple[int | None, float | None, tuple[float, ...], tuple[Cut, ...], bool, bool, bool] | None
)
"""k, epsilon, shrinkage, pca, reversible, regression and relative weights; None by default."""

_DEFAULTS = None, None, (0.0, 0.0), (None, None), False, False, False
_LARGEST_COUNT = 2**62
_MOST_COPIES = 100_000


def as_count(value: Any, name: str, least: int = 1) -> int:
    """A whole number, at least `least`."""
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} is {value!r}; give a whole number")
        value = operator.index(value)
    if not least <= value <= _LARGEST_COUNT:
        raise ValueError(f"{name} is {value}; give a whole number from {least} to 2**62")
    return int(value)


def as_real(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, float | numbers.Real):
        raise TypeError(f"{name} is {value!r}; give a number")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for float64; give a smaller number") from None


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} is {value!r}; give True or False")
    return bool(value)


def imputes(missing: Missing) -> bool:
    return isinstance(missing, str) and missing == "impute"


def drops_missing(missing: Missing) -> bool:
    """For the calls that fill no gaps."""
    if missing is None:
        return False
    if imputes(missing):
        raise ValueError(
            'missing="impute" learns from all the rows of one fit, so streams, windows, stacks and '
            'gaussianize cannot take it; give "drop", or call fit on each table'
        )
    if not isinstance(missing, str) or missing not in ("raise", "drop"):
        raise ValueError(
            f'missing is {missing!r}; give "drop" to skip incomplete rows, or leave it out'
        )
    return missing == "drop"


def check_choice(value: Any, name: str, *choices: str) -> None:
    """One of these words, or None."""
    if value is not None and not (isinstance(value, str) and value in choices):
        words = " or ".join(f'"{choice}"' for choice in choices)
        raise ValueError(f"{name} is {value!r}; give {words}, or leave it out")


def as_lags(lags: Any, name: str) -> tuple[int, ...]:
    """Distinct whole numbers; (0,) for None."""
    if lags is None:
        return (0,)
    if isinstance(lags, numbers.Integral):
        raise TypeError(
            f"{name} is {lags}; give a list of lags, such as [{lags}] for that one alone or "
            f"range({lags}) for that many"
        )
    if isinstance(lags, str | set | dict) or not np.iterable(lags):
        raise TypeError(f"{name} is {lags!r}; give a list of whole numbers, such as [0, 1, 2]")
    entries = itertools.islice(lags, _MOST_COPIES + 1)
    found = tuple(as_count(lag, f"a lag in {name}", -_LARGEST_COUNT // 2) for lag in entries)
    if not 0 < len(found) <= _MOST_COPIES:
        raise ValueError(f"{name} has no lags, or too many; give from 1 to {_MOST_COPIES:,}")
    if len(set(found)) < len(found):
        raise ValueError(f"{name} holds a lag more than once; give each once")
    return found


def as_delays(delays: Any) -> int:
    if (count := as_count(delays, "delays")) > _MOST_COPIES:
        raise ValueError(f"delays is {count}; give from 1 to {_MOST_COPIES:,}")
    return count


def as_seed(seed: Seed) -> int:
    """64 bits for the core's generators; fresh ones if there is no seed."""
    try:
        return int(np.random.default_rng(seed).integers(2**64, dtype=np.uint64))
    except (TypeError, ValueError) as error:
        message = f"seed is {seed!r}; give a whole number from 0 up, or a numpy.random.Generator"
        raise type(error)(message) from None


def is_auto(shrinkage: object) -> bool:
    return isinstance(shrinkage, str) and shrinkage == "auto"


def per_side(value: Any, name: str) -> tuple[Any, Any]:
    """One value for both sides, or one each."""
    shape = getattr(value, "shape", ())
    if not isinstance(value, tuple | list) and not (isinstance(shape, tuple) and shape):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} has {len(value)} values; give one, or one for x and one for y")
    return value[0], value[1]


def shrinkage_per_side(shrinkage: ShrinkageOrAuto) -> tuple[float, float]:
    if is_auto(shrinkage):
        raise ValueError('shrinkage="auto" needs rows to hold out; here, give a number in [0, 1)')
    if isinstance(shrinkage, str):
        raise ValueError(f'shrinkage is {shrinkage!r}; give a number in [0, 1), or "auto"')
    if isinstance(shrinkage, list) or (isinstance(shrinkage, np.ndarray) and shrinkage.ndim):
        raise ValueError(
            "shrinkage is a list or an array, which is a grid that only cross_validate searches; "
            "give one number, or a tuple of one for x and one for y"
        )
    x, y = (0.0 if s is None else as_real(s, "shrinkage") for s in per_side(shrinkage, "shrinkage"))
    return x, y


def per_view(value: Any, name: str, views: Sequence[str]) -> tuple[Any, ...]:
    """One value for all the views, or one each: in a tuple, or in a dict by their names."""
    if isinstance(value, Mapping):
        given = {str(view): own for view, own in value.items()}
        if unknown := sorted(given.keys() - set(views)):
            raise ValueError(f"{name} has the key {unknown[0]!r}, but the views are {list(views)}")
        return tuple(map(given.get, views))
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim):
        raise ValueError(
            f"{name} is a list or an array, which is a grid that only cross_validate searches; "
            "give one value, or a tuple or a dict of one for each view"
        )
    if isinstance(value, tuple) and len(value) != len(views):
        raise ValueError(
            f"{name} has {len(value)} values; give one, or one for each of {len(views)} views"
        )
    return value if isinstance(value, tuple) else (value,) * len(views)


def solver_for_views(
    views: Sequence[str], k: int | None, epsilon: float | None, shrinkage: Any, pca: Any
) -> Solver:
    """`as_solver` for any number of views, which have these names."""
    shrinkages = (shrinkage_per_side(s)[0] for s in per_view(shrinkage, "shrinkage", views))
    cuts = tuple(map(_as_cut, per_view(pca, "pca", views)))
    common = as_solver(k, epsilon, 0, None)
    assert common is not None
    return (*common[:2], tuple(shrinkages), cuts, False, False, False)


def _as_cut(cut: Any) -> Cut:
    if cut is None:
        return None
    return as_count(cut, "pca") if isinstance(cut, numbers.Integral) else as_real(cut, "pca")


def as_solver(
    k: int | None,
    epsilon: float | None,
    shrinkage: ShrinkageOrAuto,
    pca: Pca,
    reversible: bool = False,
    *,
    regression: bool = False,
) -> Solver:
    plain = k is None and epsilon is None and shrinkage is None and pca is None
    if plain and reversible is False and not regression:
        return None
    x_cut, y_cut = (None, None) if pca is None else map(_as_cut, per_side(pca, "pca"))
    return (
        None if k is None else as_count(k, "k"),
        None if epsilon is None else as_real(epsilon, "epsilon"),
        (0.0, 0.0) if shrinkage is None else shrinkage_per_side(shrinkage),
        (x_cut, y_cut),
        as_flag(reversible, "reversible"),
        regression,
        False,
    )


def as_keep(keep: Any) -> tuple[int, int]:
    if isinstance(keep, list) or (isinstance(keep, np.ndarray) and keep.ndim):
        raise ValueError(
            "keep is a list or an array, which is a grid that only cross_validate searches; give "
            "one count, or a tuple of one for x and one for y"
        )
    if isinstance(keep, str):
        raise ValueError(
            f'keep is {keep!r}; give a count of variables, one for each side, or "auto"'
        )
    x, y = (as_count(count, "keep") for count in per_side(keep, "keep"))
    return x, y


def sparse_solver(k: int | None, shrinkage: ShrinkageOrAuto) -> Solver:
    """With no shrinkage for either view, the core takes its default for sparse pairs."""
    amounts = () if shrinkage is None else shrinkage_per_side(shrinkage)
    count = 1 if k is None else as_count(k, "k")
    return (count, None, amounts, (None,) * len(amounts), False, False, False)


def with_weight_kind(solver: Solver, kind: WeightKind) -> Solver:
    if kind != "relative":
        return solver
    return (*(solver or _DEFAULTS)[:6], True)


def with_default_epsilon(solver: Solver, epsilon: float) -> Solver:
    k, given, *_ = solver = solver or _DEFAULTS
    return (k, epsilon if given is None else given, *solver[2:])
