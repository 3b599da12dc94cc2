"""The migration of format 1, whose pickles name private modules and `_restore`."""

import sys
from types import ModuleType
from typing import Any

from .._fit.streams import Covariance, LaggedCovariance
from .._model.pairs import Pairs
from .._process import __name__ as _process

_MOVED = (
    "_decompositions _fit _frontiers _load _pairs _rolling _runtime _streams _inference.folds "
    "_inference.intervals _inference.step_down"
)


def restored(kind: Any, saved: dict[str, Any]) -> Any:
    model = object.__new__(kind)
    model.__setstate__(saved)
    return model


def _export(name: str) -> Any:
    if name not in sys.modules["ppa_rs"].__all__:
        raise AttributeError(f"ppa_rs exports no {name!r}")
    return getattr(sys.modules["ppa_rs"], name)


def accept_format_1_pickles() -> None:
    for path in (_process, *(f"ppa_rs.{module}" for module in _MOVED.split())):
        vars(sys.modules.setdefault(path, ModuleType(path)))["__getattr__"] = _export
    for kind in (Pairs, Covariance, LaggedCovariance):
        kind._restore = classmethod(restored)  # type: ignore[union-attr]
