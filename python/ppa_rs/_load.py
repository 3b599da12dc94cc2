"""Opening whatever was saved."""

from __future__ import annotations

from os import PathLike
from typing import Any

from ._fit.streams import Covariance, LaggedCovariance
from ._model.pairs import Pairs


def load(path: str | PathLike[str]) -> Any:
    """Open a file written by a ``save`` method. It runs no code from the file.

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

    streams = {kind._KIND: kind._restore for kind in (Covariance, LaggedCovariance)}
    return read(path, {**streams, "pairs": Pairs._restore})
