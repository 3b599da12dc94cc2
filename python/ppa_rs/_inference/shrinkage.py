"""What ``shrinkage="auto"`` stands for in a fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.options import Shrinkage
from .._data.arrays import Floats
from .._data.rows import Rows


def chosen_shrinkage(study: Rows, **options: Any) -> tuple[Shrinkage, Floats]:
    """The value, and the held-out correlations at it. The options are the fit's."""
    from .held_out import held_out
    from .structure import Structure

    found = held_out(Structure(study), "auto", **options)
    # Those of innovations are not what the fit's rows hold.
    return found.shrinkage, found.correlations * (np.nan if found.innovations else 1)
