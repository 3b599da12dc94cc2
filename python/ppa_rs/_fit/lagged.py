"""Principal pairs of a time series and its own future."""

import numpy as np

from .._base import core
from .._base.options import Missing, Solver, drops_missing
from .._data.arrays import Data, Floats, Table, as_vector, names_of
from .._data.foreign import is_remote
from .._data.labels import check_indexes
from .._data.tables import as_trajectories, count_axes
from .._model.fields import named
from .._model.pairs import Pairs


def fit_series(z: Data, lag: int, weights: Data | None, missing: Missing, solver: Solver) -> Pairs:
    drop_missing = drops_missing(missing)
    if is_remote(z[0] if isinstance(z, list | tuple) and z else z):
        from .._data.sources.adapters import lagged

        rows, names = lagged(z, lag, weights, drop_missing)
        fields = core.fit_remote(rows, rows.widths, None, solver, False)
    else:
        trajectories = as_trajectories(z, "z")
        counts = pair_weights(trajectories, lag, weights)
        fields = core.fit((trajectories, None, lag, counts, drop_missing), solver, False)
        names = next(filter(None, map(names_of, trajectories)), None)
    return Pairs(fields | named(names, names) | {"lag": lag})


def pair_weights(trajectories: list[Table], lag: int, weights: Data | None) -> Floats | None:
    """The weight of each pair of rows, if they have any. Refuses a lag that leaves no pairs."""
    longest = max(map(len, trajectories), default=lag + 1)
    if lag >= longest:
        raise ValueError(
            f"lag is {lag}, but the longest trajectory in z has only {longest} rows, so no rows "
            "pair up; use a shorter lag, and check that time runs down the rows"
        )
    if weights is None:
        return None
    if len(trajectories) == 1 and count_axes(weights) == 1:
        weights = [weights]
    vectors = [as_vector(part, "weights") for part in weights] if np.iterable(weights) else []
    if list(map(len, vectors)) != list(map(len, trajectories)):
        raise ValueError("weights does not match z; give one weight per row of each trajectory")
    for trajectory, part in zip(trajectories, weights, strict=True):
        check_indexes(z=trajectory, weights=part)
    return np.concatenate([vector[:-lag] for vector in vectors])
