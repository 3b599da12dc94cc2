"""What ``shrinkage="auto"`` stands for. Other keywords are the fit's k, epsilon and pca."""

from typing import Any

import numpy as np

from .._base.options import (
    Missing,
    Pca,
    Shrinkage,
    ShrinkageOrAuto,
    as_solver,
    drops_missing,
    is_auto,
)
from .._data.arrays import Data, Floats, Table
from .._data.labels import check_indexes, label_array
from .._data.rows import Rows
from .._fit.lagged import pair_weights
from .._fit.rows import fit_rows
from .._model.fields import with_design
from .._model.pairs import Pairs
from .folds import held_out


def chosen_shrinkage(study: Rows, groups: Data | None, **options: Any) -> tuple[Shrinkage, Floats]:
    """The value, and the held-out correlations at it."""
    found = held_out(study, groups, "auto", folds=None, **options)
    return found.shrinkage, found.correlations


def observed_pairs(
    x: Data,
    y: Data,
    shrinkage: ShrinkageOrAuto,
    pca: Pca,
    confounds: Data | None,
    groups: Data | None,
    missing: Missing,
) -> Pairs:
    """The fit that a test or an interval is about."""
    if is_auto(shrinkage):
        study = Rows.of(x, y, confounds, missing, groups=groups)
        shrinkage, _ = chosen_shrinkage(study, groups, pca=pca)
    solver = as_solver(None, None, shrinkage, pca)
    fields = fit_rows(x, y, None, confounds, missing, solver, bits_only=False)
    return Pairs(with_design(fields, groups))


def shrinkage_for_series(
    trajectories: list[Table],
    lag: int,
    weights: Data | None,
    groups: Data | None,
    missing: Missing,
    **options: Any,
) -> tuple[Shrinkage, Floats]:
    counts = pair_weights(trajectories, lag, weights)
    study = Rows(trajectories, None, lag, counts, drops_missing(missing))
    labels = None if groups is None else _pair_labels(groups, trajectories, lag)
    return chosen_shrinkage(study, labels, **options)


def _pair_labels(groups: Data, trajectories: list[Table], lag: int) -> Data:
    labels = label_array(groups, "groups")
    if labels.shape == (len(trajectories),):
        return np.repeat(labels, [max(len(trajectory) - lag, 0) for trajectory in trajectories])
    if len(trajectories) == 1 and labels.shape == (len(trajectories[0]),):
        check_indexes(z=trajectories[0], groups=groups)
        return labels[:-lag]
    raise ValueError(
        f"groups has shape {labels.shape}; give a label per trajectory, or per row of a single one"
    )
