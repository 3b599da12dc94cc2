"""Columns with no value at all, such as the land in a field of sea temperatures."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Columns, Table, as_columns, is_sparse

_CHUNK_NUMBERS = 2**20


def unobserved(table: Table) -> NDArray[np.bool_]:
    """Whether each column is all NaN. Most tables show in their first row that none is."""
    found = np.zeros(table.shape[1], bool)
    for columns, panel in as_columns(table).placed():
        if is_sparse(panel):
            found[columns] = _gaps_by_column(panel) == len(table)
            continue
        if panel.dtype.kind != "f" and len(panel):
            continue
        empty, top = np.isnan(panel[:1]).all(axis=0), 1
        while top < len(panel) and empty.any():
            end = top + min(8 * top, _CHUNK_NUMBERS // panel.shape[1] + 1)
            empty &= np.isnan(panel[top:end]).all(axis=0)
            top = end
        found[columns] = empty
    return found


def _gaps_by_column(matrix: Any) -> NDArray[np.intp]:
    return np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=matrix.shape[1])


def blanked(table: Table, empty: NDArray[np.bool_]) -> Columns:
    """Without a copy, the table with zeros in these columns; a constant changes no result."""
    table = as_columns(table)
    if is_sparse(table.panels[0]):
        matrix: Any = table.panels[0].copy()
        matrix.data[empty[matrix.indices]] = 0
        return table.holding([matrix])
    panels, precisions = [], []
    zeros = np.broadcast_to(np.uint8(0), table.shape)
    for (columns, panel), precision in zip(table.placed(), table.precisions, strict=True):
        own = empty[columns]
        edges = [0, *(np.flatnonzero(np.diff(own)) + 1).tolist(), len(own)]
        for first, end in itertools.pairwise(edges):
            panels.append((zeros if own[first] else panel)[:, first:end])
            precisions.append(precision)
    return table.holding(panels, precisions)
