"""What the table of a fit says."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._base.extras import require
from .._base.report import Report, cells
from .._data.arrays import Floats
from .decomposition import Decomposition, views
from .fields import FIELDS, NAMES

_FORMATS = {"r": ".4f", "bits": ".3f", "timescale": ".4g"}


def statistics(pairs: Decomposition) -> dict[str, Floats]:
    """The numbers shown for each pair, by heading."""
    finite = np.where(np.isfinite(pairs.information), pairs.information, 0.0)
    share = np.cumsum(finite) / finite.sum() if finite.any() else np.ones(len(finite))
    columns = {"r": pairs.correlations, "bits": pairs.information, "running share": share}
    for view in views(pairs):
        varying = max(np.count_nonzero(view.std), 1)
        columns[f"{view.label} variance"] = np.sum(view.loadings**2, axis=1) / varying
    if pairs.timescales is not None:
        columns["timescale"] = pairs.timescales
    return columns


def describe(pairs: Decomposition, most_rows: int | None = None) -> Report:
    if pairs.correlations.ndim > 1:
        return _describe_stack(pairs, most_rows)
    columns: dict[str, Sequence[str]] = {
        heading: cells(values, _FORMATS.get(heading, ".1%"))
        for heading, values in statistics(pairs).items()
    }
    exact = np.isinf(pairs.information)
    columns["running share"] = np.where(exact, "-", columns["running share"]).tolist()
    columns |= _strongest(pairs)
    return Report(_title(pairs), columns, list(fit_notes(pairs))).by_pair(most_rows)


def as_frame(pairs: Decomposition, of: str, backend: str) -> Any:
    tables = ["pairs", *(name for name, field in FIELDS.items() if field.axes in ("kp", "kq"))]
    if not isinstance(of, str) or of not in tables:
        raise ValueError(f"of is {of!r}; give one of {', '.join(map(repr, tables))}")
    if not isinstance(backend, str) or backend not in ("pandas", "polars", "pyarrow"):
        raise ValueError(f"backend is {backend!r}; give 'pandas', 'polars' or 'pyarrow'")
    if pairs.correlations.ndim > 1:
        raise ValueError("a stack has a table for each problem; use pairs[i].to_frame()")
    columns: dict[str, Any]
    if of == "pairs":
        numbers = np.arange(1, len(pairs.correlations) + 1)
        columns = {"pair": numbers, **statistics(pairs), **_strongest(pairs)}
    else:
        matrix, names = getattr(pairs, of), getattr(pairs, NAMES[FIELDS[of].axes[-1]])
        columns = {"variable": list(names or map(str, range(matrix.shape[1])))}
        columns |= {f"pair {i + 1}": row for i, row in enumerate(matrix)}
    narwhals = require("narwhals.stable.v2", "frames", "to_frame")
    library = require(backend, "frames", "to_frame")
    return narwhals.from_dict(columns, backend=library).to_native()


def _strongest(pairs: Decomposition) -> dict[str, list[str]]:
    """The named variable that is most correlated with each pair."""
    return {
        f"strongest {view.label}": [view.names[i] for i in np.abs(view.loadings).argmax(axis=1)]
        for view in views(pairs)
        if view.names is not None
    }


def _counted(count: float, noun: str) -> str:
    return f"{round(count, 1):,} {noun}{'' if count == 1 else 's'}"


def _title(pairs: Decomposition) -> str:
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


def fit_notes(pairs: Decomposition) -> Iterator[str]:
    for view, rank in zip(views(pairs), pairs.rank, strict=True):
        constant, width = np.flatnonzero(view.std == 0), len(view.std)
        if rank < width:
            dropped = _counted(width - rank, "direction")
            note = f"{view.label} has rank {rank} of {width}: dropped {dropped}"
            listed = ", ".join(view.names[i] if view.names else str(i) for i in constant[:8])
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


def _describe_stack(pairs: Decomposition, most_rows: int | None) -> Report:
    """The range of each pair's r and bits over the members."""
    *leading, count = pairs.correlations.shape
    widths = pairs.x_mean.shape[-1], pairs.y_mean.shape[-1]
    each = f"{count} pair{'s' * (count != 1)} of {widths[0]} + {widths[1]} columns each"
    title = f"A stack of shape {tuple(leading)}: {each}"
    if not math.prod(leading):
        return Report(title, {})
    shown = range(count)[:most_rows]
    columns = {"pair": [str(i + 1) for i in shown]}
    for name, values in ("r", pairs.correlations), ("bits", pairs.information):
        for word, statistic in (("least", np.min), ("median", np.median), ("most", np.max)):
            columns[f"{word} {name}"] = cells(map(statistic, values.T[:most_rows]), _FORMATS[name])
    notable = {
        "Members with dropped directions": np.less(pairs.rank, widths).any(axis=-1),
        "Members with an exact pair": np.isinf(pairs.mutual_information),
        "Incomplete rows dropped": pairs.rows_dropped,
        "More pairs in summary()": count - len(shown),
    }
    notes = [f"{what}: {np.sum(found):,}." for what, found in notable.items() if np.any(found)]
    if any(pairs.shrinkage):
        notes.append("With shrinkage: r and bits are those of the shrunk covariances.")
    return Report(title, dict(columns), notes)
