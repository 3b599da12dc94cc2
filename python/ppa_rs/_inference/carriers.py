"""Finding the one row or block, such as an artefact, on which a pair rests."""

from __future__ import annotations

import numpy as np

from .._data.labels import Indices
from .._data.rows import Rows
from .scores import Scores, summed
from .structure import Structure

LEADING = 32
"""How many pairs are looked at."""


def carriers(
    structure: Structure, scores: Scores, count: int, given: tuple[Rows, Indices] | None = None
) -> dict[int, str]:
    """For each pair of which one row, or else one block, holds over half: its name.

    If the structure is of a copy, `given` is the original and the pooled rows that were copied.
    """
    x, y = (side[:, : min(count, scores.pairs, LEADING)] for side in scores[:2])
    found: dict[int, str] = {}
    lengths = np.sqrt(np.diagonal(scores.cross(x, x)[0]) * np.diagonal(scores.cross(y, y)[0]))
    each = scores.diagonal(x, y, np.arange(len(structure.sizes))) / np.maximum(lengths, 1e-300)
    for owners in (np.arange(len(structure.sizes)), structure.blocks()):
        products = summed(each, owners)
        if not products.max(initial=0) > 0.25:
            continue
        usual = np.bincount(owners, structure.sizes)[:, None] / structure.sizes.sum()
        # Any block may hold half of a faint correlation, so it must hold much of a perfect one.
        alone = products > np.maximum(np.maximum(0.25, 5 * usual), 0.5 * products.sum(axis=0))
        for owner, pair in np.argwhere(alone).tolist():
            rows, span = structure.rows, structure.span(np.flatnonzero(owners == owner))
            if given is not None:
                rows, span = given[0], (int(given[1][span[0]]), int(given[1][span[1]]))
            first, last = (_name(rows, row) for row in span)
            name = f"the block from {first} to {last}"
            if structure.groups is not None and np.ptp(structure.groups[owners == owner]) == 0:
                name = f"the group of {first}"
            found.setdefault(pair, first if first == last else name)
    return dict(sorted(found.items()))


def _name(rows: Rows, pooled: int) -> str:
    """A pooled row, as the user counts it."""
    for run in range(len(rows.tables[0])):
        for top, end in rows.stretches(run):
            if pooled < end - top:
                places, row = rows.places and rows.places[run], top + pooled
                row = int(np.searchsorted(places, row)) if isinstance(places, np.ndarray) else row
                return f"row {row}" + f" of {rows.arguments[0]}[{run}]" * rows.listed
            pooled -= end - top
    raise AssertionError("a pooled row lies in some stretch")
