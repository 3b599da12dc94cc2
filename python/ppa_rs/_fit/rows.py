"""Principal pairs from rows of x and y, in memory or elsewhere."""

from typing import Any

from numpy.typing import ArrayLike

from .._base import core
from .._base.options import Missing, Solver, drops_missing
from .._data.arrays import Data, as_vector, names_of
from .._data.foreign import is_remote
from .._data.tables import as_tables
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
        return core.fit((x, y), None, drop_missing, solver, bits_only)
    given = {"x": x, "y": y} | ({} if confounds is None else {"confounds": confounds})
    if is_remote(*given.values(), weights):
        from .._data.sources.adapters import side_by_side

        rows = side_by_side(given, weights, drop_missing)
        result = core.fit_remote(rows, solver, bits_only)
        names = [argument.names for argument in rows.runs[0].arguments]
    else:
        tables = as_tables(given, weights=weights)
        counts = None if weights is None else as_vector(weights, "weights")
        result = core.fit(tables, counts, drop_missing, solver, bits_only)
        names = list(map(names_of, tables))
    if not bits_only:
        result |= named(*names)
    return result
