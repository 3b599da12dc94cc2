"""What the table of a fit says."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _stack
from ._extras import require
from ._input import Floats
from ._report import Report

if TYPE_CHECKING:
    from ._pairs import Pairs

_FORMATS = {"r": ".4f", "bits": ".3f", "timescale": ".4g"}


def statistics(pairs: Pairs) -> dict[str, Floats]:
    """The numbers shown for each pair, by heading."""
    finite = np.where(np.isfinite(pairs.information), pairs.information, 0.0)
    share = np.cumsum(finite) / finite.sum() if finite.any() else np.ones(len(finite))
    columns = {"r": pairs.correlations, "bits": pairs.information, "running share": share}
    for side, loadings, spread, _, _ in _sides(pairs):
        columns[f"{side} variance"] = np.sum(loadings**2, axis=1) / max(np.count_nonzero(spread), 1)
    if pairs.timescales is not None:
        columns["timescale"] = pairs.timescales
    return columns


def describe(pairs: Pairs, most_rows: int | None = None) -> Report:
    if pairs.correlations.ndim > 1:
        return _stack.describe(pairs, most_rows)
    count = len(pairs.correlations)
    shown = slice(most_rows)
    columns: dict[str, Sequence[str]] = {"pair": [str(i + 1) for i in range(count)[shown]]}
    for heading, values in statistics(pairs).items():
        columns[heading] = [format(value, _FORMATS.get(heading, ".1%")) for value in values[shown]]
    exact = np.isinf(pairs.information[shown])
    columns["running share"] = np.where(exact, "-", columns["running share"]).tolist()
    columns |= _strongest(pairs, shown)
    notes = list(fit_notes(pairs))
    if most_rows is not None and count > most_rows:
        notes.insert(0, f"{count - most_rows} more pairs are in summary().")
    return Report(_title(pairs), columns, notes)


def as_frame(pairs: Pairs, of: str, backend: str) -> Any:
    tables = ("pairs", "x_loadings", "y_loadings", "x_map", "y_map")
    if not isinstance(of, str) or of not in tables:
        raise ValueError(f"of is {of!r}; give one of {', '.join(map(repr, tables))}")
    if not isinstance(backend, str) or backend not in ("pandas", "polars", "pyarrow"):
        raise ValueError(f"backend is {backend!r}; give 'pandas', 'polars' or 'pyarrow'")
    if pairs.correlations.ndim > 1:
        raise ValueError("a stack has a table for each problem; use pairs[i].to_frame()")
    columns: dict[str, Any]
    if of == "pairs":
        numbers = np.arange(1, len(pairs.correlations) + 1)
        columns = {"pair": numbers, **statistics(pairs), **_strongest(pairs, slice(None))}
    else:
        matrix, names = getattr(pairs, of), getattr(pairs, f"{of[0]}_names")
        columns = {"variable": list(names or map(str, range(matrix.shape[1])))}
        columns |= {f"pair {i + 1}": row for i, row in enumerate(matrix)}
    narwhals = require("narwhals.stable.v2", "frames", "to_frame")
    library = require(backend, "frames", "to_frame")
    return narwhals.from_dict(columns, backend=library).to_native()


def _strongest(pairs: Pairs, shown: slice) -> dict[str, list[str]]:
    """The named variable that is most correlated with each pair."""
    return {
        f"strongest {side}": [names[i] for i in np.abs(loadings[shown]).argmax(axis=1)]
        for side, loadings, _, names, _ in _sides(pairs)
        if names is not None
    }


def _sides(pairs: Pairs) -> Iterator[tuple[str, Floats, Floats, tuple[str, ...] | None, int]]:
    yield "x", pairs.x_loadings, pairs.x_spread, pairs.x_names, pairs.rank[0]
    yield "y", pairs.y_loadings, pairs.y_spread, pairs.y_names, pairs.rank[1]


def _counted(count: float, noun: str) -> str:
    return f"{round(count, 1):,} {noun}{'' if count == 1 else 's'}"


def _title(pairs: Pairs) -> str:
    kind = "reversible pair" if pairs.reversible else "principal pair"
    widths = f"{len(pairs.x_mean)} + {len(pairs.y_mean)}"
    title = f"{_counted(len(pairs.correlations), kind)} of {widths} columns"
    if pairs.lag is not None:
        title += f" at lag {pairs.lag}"
    if pairs.n_samples is not None:
        title += f", from {_counted(pairs.n_samples, 'row')}"
    title += f": {pairs.mutual_information:.3f} bits"
    unbiased = pairs.unbiased_information
    return title if unbiased is None or np.isinf(unbiased) else f"{title} ({unbiased:.3f} unbiased)"


def fit_notes(pairs: Pairs) -> Iterator[str]:
    for side, _, spread, names, rank in _sides(pairs):
        constant, width = np.flatnonzero(spread == 0), len(spread)
        if rank < width:
            note = (
                f"{side} has rank {rank} of {width}: dropped {_counted(width - rank, 'direction')}"
            )
            listed = ", ".join(names[i] if names else str(i) for i in constant[:8])
            more = ", ..." if len(constant) > 8 else ""
            yield f"{note} (constant columns: {listed}{more})." if len(constant) else f"{note}."
    if pairs.rows_dropped:
        yield f"Dropped {_counted(pairs.rows_dropped, 'incomplete row')}."
    if pairs.confound_mean is not None:
        yield f"Removed {_counted(len(pairs.confound_mean), 'confound')} from both sides."
    if any(pairs.shrinkage):
        x, y = pairs.shrinkage
        amount = f"{x:.3g}" if x == y else f"{x:.3g} for x and {y:.3g} for y"
        yield f"With shrinkage {amount}: r and bits are those of the shrunk covariance."
    if exact := int(np.isinf(pairs.information).sum()):
        yield f"{_counted(exact, 'exact pair')}, of infinite bits; shares are of the rest."
