"""Opening what was saved, by this release or an earlier one."""

from __future__ import annotations

from functools import partial
from typing import Any

from .._base import File
from .._fit.streams import Covariance, LaggedCovariance
from .._model.components import Components
from .._model.pairs import Pairs
from .._model.sparse import SparsePairs
from .._nonlinear.pairs import NonlinearPairs
from .._process.autoregressive import ARProcess
from .old_pickles import restored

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
    from .._base.storage import read

    return read(path, {kind._KIND: partial(restored, kind) for kind in _MODELS})
