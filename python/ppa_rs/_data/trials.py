"""The mean over trials at each time, which ``trials="residual"`` removes."""

from collections.abc import Sequence

import numpy as np

from .arrays import Columns, Floats, Table, as_columns, dense


def trial_means(trials: Sequence[Table], weights: Sequence[Floats] | None, label: str) -> Floats:
    """Shape (time, columns): the mean of the observed cells, less each column's overall mean.

    Values keep their size, by which their rounding error is judged.
    """
    lengths = sorted(set(map(len, trials)))
    if len(lengths) > 1 or len(trials) < 2:
        found = f"trials of {lengths[0]} and of {lengths[-1]} rows" if lengths[1:] else "one trial"
        raise ValueError(
            f'{label} has {found}, but trials="residual" takes the mean over trials at each time; '
            'give two or more of one length (pad them with NaN and pass missing="drop"), or pass '
            'trials="pool"'
        )
    means, totals = np.zeros((2, *trials[0].shape))
    for i, trial in enumerate(trials):
        values = np.asarray(trial, np.float64)
        # What is not finite stays in its trial, to be dropped or refused by its place.
        counts = np.isfinite(values) * (1.0 if weights is None else weights[i][:, None])
        totals += counts
        # A running mean leaves a value that all trials share exactly as it is.
        means += np.where(counts > 0, values - means, 0) * (counts / np.where(totals, totals, 1))
    overall = np.sum(
        means * (totals / np.maximum(totals.sum(axis=0), np.finfo(float).tiny)), axis=0
    )
    return np.where(totals > 0, means - overall, 0.0)


def less_trial_means(trial: Table, means: Floats, label: str) -> Columns:
    if len(trial) != len(means):
        raise ValueError(
            f"{label} has {len(trial)} rows, but the fit removed the mean of trials of "
            f"{len(means)}; give one such trial, or several as a list or a 3-D array"
        )
    trial = as_columns(trial)
    return trial.holding(dense(panel) - means[:, columns] for columns, panel in trial.placed())
