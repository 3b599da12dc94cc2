"""What ``shrinkage="auto"`` and ``keep="auto"`` stand for in a fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.options import Seed, as_seed
from .._data.arrays import Floats
from .._data.rows import Rows
from .study import Model


def chosen_shrinkage(study: Rows, **options: Any) -> tuple[Any, Floats]:
    """The value, and the held-out correlations at it. The options are the fit's."""
    from .held_out import held_out
    from .structure import Structure

    found = held_out(Structure(study), "auto", **options)
    # Those of innovations are not what the fit's rows hold.
    return found.shrinkage, found.correlations * (np.nan if found.innovations else 1)


def fit_chosen(rows: Rows, model: Model, seed: Seed = None) -> Any:
    """The `Components` or `SparsePairs` at the options that hold out best."""
    from .held_out import folds_to_score
    from .searches import chosen, fitted, structure_of
    from .structure import FOLD_SEED

    structure = structure_of(rows, model)
    folds = folds_to_score(structure, None, FOLD_SEED if seed is None else as_seed(seed))
    return fitted(rows, model, chosen(structure, model, folds))
