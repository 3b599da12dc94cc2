"""Principal pairs from rows of x and y, in memory or elsewhere."""

from typing import Any

from numpy.typing import ArrayLike

from .._base import core
from .._base.options import Missing, Solver, drops_missing
from .._data.arrays import Data
from .._data.foreign import is_remote
from .._data.rows import Rows
from .._model.fields import named


def fit_rows(
    x: Data,
    y: Data,
    weights: ArrayLike | None,
    confounds: Data | None,
    missing: Missing,
    solver: Solver,
    bits_only: bool,
) -> Any:
    """The fields of a `Pairs`, or the bits."""
    drop_missing = drops_missing(missing)
    if weights is None and confounds is None and core.is_plain(x) and core.is_plain(y):
        return core.fit(((x, y), None, None, None, drop_missing), solver, bits_only)
    given = {"x": x, "y": y} | ({} if confounds is None else {"confounds": confounds})
    if is_remote(*given.values(), weights):
        from .._data.sources.adapters import side_by_side

        remote = side_by_side(given, weights, drop_missing)
        confound_width = None if confounds is None else remote.widths[-1]
        result = core.fit_remote(remote, remote.widths[:2], confound_width, solver, bits_only)
        names = [argument.names for argument in remote.runs[0].arguments]
    else:
        rows = Rows.of(x, y, confounds, missing, weights)
        result, names = core.fit(rows, solver, bits_only), rows.names
    if not bits_only:
        result |= named(*names)
    return result
