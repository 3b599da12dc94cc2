"""Opening what was saved or pickled, by this release or an earlier one."""

from __future__ import annotations

import sys
from functools import partial
from types import ModuleType
from typing import Any

from ._base import File
from ._fit.streams import Covariance, LaggedCovariance
from ._model.components import Components
from ._model.pairs import Pairs
from ._model.sparse import SparsePairs
from ._nonlinear.pairs import NonlinearPairs
from ._process.autoregressive import ARProcess

_MODELS: tuple[Any, ...] = (
    Pairs,
    Components,
    SparsePairs,
    NonlinearPairs,
    Covariance,
    LaggedCovariance,
    ARProcess,
)


def load(path: File) -> Any:
    """Open a file written by a ``save`` method. It runs no code from the file.

    Parameters
    ----------
    path : path, or a file opened with mode "rb"
        Anything that was saved as ``metadata=`` is the result's ``.metadata``.

    Raises
    ------
    ValueError
        If the file is damaged, foreign, or from a newer version.
    MemoryError
        If it holds, or claims to hold, more than fits in memory.

    Examples
    --------
    >>> import pathlib, tempfile, ppa_rs as ppa
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pairs.npz")
    ...     ppa.fit([1, 2, 3], [1, 3, 2]).save(path)
    ...     ppa.load(path).correlations
    array([0.5])
    """
    from ._base.storage import read

    return read(path, {kind._KIND: partial(_restored, kind) for kind in _MODELS})


def _restored(kind: Any, saved: dict[str, Any]) -> Any:
    model = object.__new__(kind)
    model.__setstate__(saved)
    return model


def publish(package: str) -> None:
    """Give a package's exports its own path, by which pickles then outlive any move of a file."""
    for name in sys.modules[package].__all__:
        export = getattr(sys.modules[package], name)
        home = export.__module__
        # doctest passes over a method whose module is not its class's.
        for member in (export, *vars(export).values()):
            member = getattr(member, "__func__", member)
            if getattr(member, "__module__", None) == home:
                member.__module__ = package


def accept_format_1_pickles(exports: dict[str, Any]) -> None:
    """The migration of format 1, whose pickles name these private modules and `_restore`."""
    moved = "_decompositions _fit _frontiers _load _pairs _process _rolling _runtime _streams"
    moved += " _inference.folds _inference.intervals _inference.step_down"
    for path in (f"ppa_rs.{module}" for module in moved.split()):
        vars(sys.modules.setdefault(path, ModuleType(path))).update(exports)
    for kind in _MODELS:
        kind._restore = classmethod(_restored)
