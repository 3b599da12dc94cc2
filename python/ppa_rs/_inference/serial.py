"""Whether rows are to be taken as a series."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import _ppa_core as core
from .._input import Floats
from . import surrogates
from .shuffles import Layout

DEPENDENT = 2.2
"""Standard deviations of evidence needed on each side. Treating independent rows as a series is
still valid, and the reverse is not, so the bar is low."""


class Scores(NamedTuple):
    """Whitened sides, and orthonormal columns for what was removed from both."""

    x: Floats
    y: Floats
    removed: Floats

    def from_pair(self, pair: int) -> Scores:
        """With the pairs before this one counted as removed."""
        earlier = self.x[:, :pair] + self.y[:, :pair]
        removed = surrogates.orthonormal(np.hstack([self.removed, earlier]))
        return Scores(self.x[:, pair:], self.y[:, pair:], removed)


def are_serial(scores: Scores, layout: Layout) -> bool:
    """Whether, on both sides, rows that could trade places depend on their neighbours."""
    *sides, removed = scores
    if len(layout.classes) > 1:
        removed = surrogates.orthonormal(layout.centred(removed))
        sides = [layout.centred(side) - removed @ (removed.T @ side) for side in sides]
    return all(core.serial_evidence(side, removed, layout.lengths) > DEPENDENT for side in sides)
