"""The mean over trials at each time, which ``trials="residual"`` removes."""

from typing import Any

import numpy as np

from .._base import core
from .arrays import Floats, Table, as_columns, dense


def trial_means(trials: Any) -> Floats:
    """Shape (time, columns): the mean of the observed cells, less each column's overall mean.

    `trials` are the `Rows` of one argument. Values keep their size, by which their rounding
    error is judged.
    """
    lengths, (label,) = sorted(set(map(len, trials.tables[0]))), trials.arguments
    if len(lengths) > 1 or len(trials.tables[0]) < 2:
        found = f"trials of {lengths[0]} and of {lengths[-1]} rows" if lengths[1:] else "one trial"
        raise ValueError(
            f'{label} has {found}, but trials="residual" takes the mean over trials at each time; '
            'give two or more of one length (pad them with NaN and pass missing="drop"), or pass '
            'trials="pool"'
        )
    # What is not finite stays in its trial, to be dropped or refused by its place.
    means, totals = core.trial_means(trials, lengths[0])
    overall = np.sum(
        means * (totals / np.maximum(totals.sum(axis=0), np.finfo(float).tiny)), axis=0
    )
    return np.where(totals > 0, means - overall, 0.0)


def less_trial_means(trial: Table, means: Floats, label: str) -> Table:
    if len(trial) != len(means):
        raise ValueError(
            f"{label} has {len(trial)} rows, but the fit removed the mean of trials of "
            f"{len(means)}; give one such trial, or several as a list or a 3-D array"
        )
    if type(trial) is np.ndarray and trial.dtype == np.float64:
        return trial - means
    trial = as_columns(trial)
    return trial.holding(dense(panel) - means[:, columns] for columns, panel in trial.placed())
