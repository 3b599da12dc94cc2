"""What the table of a fit says."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.report import Report, cells, counted, frame
from .._data.arrays import Floats, Names
from .._data.dates import date_notes
from .decomposition import DEAD_BELOW, Decomposition, View, filled_shares, views
from .model import Model

_FORMATS = {"r": ".4f", "bits": ".3f", "timescale": ".4g"}
"""By a heading's last word; the rest are shares."""
_MOST_LISTED = 8
_BY_VARIABLE = [f"{side}_{what}" for what in ("loadings", "cross_loadings", "map") for side in "xy"]


def statistics(pairs: Decomposition) -> dict[str, Floats]:
    """The numbers shown for each pair, by heading."""
    finite = np.where(np.isfinite(pairs.information), pairs.information, 0.0)
    share = np.cumsum(finite) / finite.sum() if finite.any() else np.ones(len(finite))
    columns = {"r": pairs.correlations, "bits": pairs.information, "running share": share}
    if pairs.held_out_correlations is not None:
        columns["held-out r"] = pairs.held_out_correlations
        columns["held-out bits"] = np.asarray(pairs.held_out_information)
    columns |= {f"{view.label} variance": view.share(view.loadings) for view in views(pairs)}
    if pairs.timescales is not None:
        columns["timescale"] = pairs.timescales
    return columns


def describe(pairs: Decomposition, most_rows: int | None = None) -> Report:
    if pairs.correlations.ndim > 1:
        return _describe_stack(pairs, most_rows)
    columns: dict[str, Sequence[str]] = {
        heading: cells(values, _FORMATS.get(heading.split()[-1], ".1%"))
        for heading, values in statistics(pairs).items()
    }
    exact = np.isinf(pairs.information)
    columns["running share"] = np.where(exact, "-", columns["running share"]).tolist()
    notes = list(fit_notes(pairs))
    if any(pairs.shrinkage):
        # The shrunk covariance's bits say more about the shrinkage and the shape than the data.
        del columns["bits"], columns["running share"]
        columns = {"shrunk r": columns.pop("r"), **columns}
        if pairs.held_out_correlations is None and pairs.n_samples is not None:
            notes.append("cross_validate gives the r and bits that hold up on new rows.")
    if pairs.lag is not None:
        meaning = "a relaxation time" if pairs.reversible else "how long a pair stays predictable"
        notes.append(f"A timescale is {meaning}, in rows.")
    title, unbiased = _title(pairs), pairs.unbiased_information
    if unbiased is not None and np.isfinite(unbiased):
        title += f" ({unbiased:.3f} unbiased)"
        notes.append("The correction for bias holds only for independent rows.")
    return Report(title, columns | strongest(pairs), notes).by_pair(most_rows)


def as_frame(pairs: Decomposition, of: str, backend: str) -> Any:
    tables = ["pairs", *_BY_VARIABLE]
    if not isinstance(of, str) or of not in tables:
        raise ValueError(f"of is {of!r}; give one of {', '.join(map(repr, tables))}")
    if pairs.correlations.ndim > 1:
        raise ValueError("a stack has a table for each problem; use pairs[i].to_frame()")
    if of == "pairs":
        numbers = np.arange(1, len(pairs.correlations) + 1)
        return frame({"pair": numbers, **statistics(pairs), **strongest(pairs)}, backend)
    return frame(by_variable(getattr(pairs, of), getattr(pairs, f"{of[0]}_names"), "pair"), backend)


def by_variable(matrix: Floats, names: Names, noun: str) -> dict[str, Any]:
    columns = {"variable": list(names or map(str, range(matrix.shape[1])))}
    return columns | {f"{noun} {i + 1}": row for i, row in enumerate(matrix)}


def strongest(pairs: Decomposition) -> dict[str, list[str]]:
    """The named variable that is most correlated with each pair."""
    return {
        f"strongest {view.label}": [
            view.names[i] for i in np.nanargmax(np.abs(view.loadings), axis=1)
        ]
        for view in views(pairs)
        if view.names is not None
    }


def _title(pairs: Decomposition) -> str:
    kind = "reversible pair" if pairs.reversible else "principal pair"
    widths = f"{len(pairs.x_mean)} + {len(pairs.y_mean)}"
    title = f"{counted(len(pairs.correlations), kind)} of {widths} columns"
    if pairs.lag is not None:
        title += f" at lag {pairs.lag}"
    if pairs.n_samples is not None:
        title += f", from {counted(pairs.n_samples, 'row')}"
    return title if any(pairs.shrinkage) else f"{title}: {pairs.mutual_information:.3f} bits"


def listed(view: View, columns: NDArray[np.intp]) -> str:
    names = [view.names[i] if view.names else str(i) for i in columns[:_MOST_LISTED]]
    return ", ".join(names) + (", ..." if len(columns) > _MOST_LISTED else "")


def _rank_notes(view: View, rank: int, doubted: int) -> Iterator[str]:
    if len(empty := np.flatnonzero(np.isnan(view.mean))):
        left_out = f"Left out {counted(len(empty), 'column')} of {view.label}"
        yield f"{left_out} with no value at all: {listed(view, empty)}."
    constant, width = np.setdiff1d(np.flatnonzero(view.std == 0), empty), len(view.std) - len(empty)
    if rank < width:
        dropped = counted(width - rank, "direction")
        note = f"{view.label} has rank {rank} of {width}: dropped {dropped}"
        yield note + (f" (constant columns: {listed(view, constant)})." if len(constant) else ".")
    if doubted:
        yield (
            f"{doubted} of those looked like rounding error from an earlier step; epsilon=0 keeps "
            f"{'it' if doubted == 1 else 'them'}."
        )
    if len(dead := view.dead_columns()):
        yield (
            f"{view.label} has {counted(len(dead), 'column')} under {DEAD_BELOW:g} times the size "
            f"of the rest ({listed(view, dead)}). If they are dead units, leave them out."
        )


def reading_notes(pairs: Model) -> Iterator[str]:
    """What became of the rows and the columns."""
    for side in zip(views(pairs), pairs.rank, pairs.doubted_directions, strict=True):
        yield from _rank_notes(*side)
    if pairs.weight_kind == "relative":
        yield "The weights are relative, so the count of rows is an effective one."
    elif pairs.weight_kind:
        yield "The weights are counts of rows."
    for view in views(pairs):
        if (shares := filled_shares(pairs, view.label)).any():
            note = f"Filled {100 * shares[~np.isnan(view.mean)].mean():.2g}% of {view.label}"
            mostly = listed(view, np.flatnonzero(shares > 0.5))
            yield f"{note} (over half in columns: {mostly})." if mostly else f"{note}."
    if pairs.rows_dropped:
        yield f"Dropped {counted(pairs.rows_dropped, 'incomplete row')}."
    yield from date_notes(pairs.absent_dates, pairs.irregular_dates)
    if pairs.trials == "residual":
        yield "Removed the mean over trials at each time."
    if pairs.confound_mean is not None:
        sides = "both sides" if len(pairs.rank) == 2 else "every view"
        yield f"Removed {counted(len(pairs.confound_mean), 'confound')} from {sides}."


def per_view(amounts: Sequence[float], labels: Iterable[str]) -> str:
    if len(set(amounts)) == 1:
        return f"{amounts[0]:.3g}"
    return " and ".join(f"{s:.3g} for {label}" for s, label in zip(amounts, labels, strict=True))


def fit_notes(pairs: Decomposition) -> Iterator[str]:
    yield from reading_notes(pairs)
    if any(pairs.shrinkage):
        amount = per_view(pairs.shrinkage, "xy")
        yield f"With shrinkage {amount}: the pairs are those of the shrunk covariance."
    if exact := int(np.isinf(pairs.information).sum()):
        yield f"{counted(exact, 'exact pair')}, of infinite bits; shares are of the rest."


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
    ranged = {"r": pairs.correlations, "bits": pairs.information}
    for name, values in (
        {"shrunk r": pairs.correlations} if any(pairs.shrinkage) else ranged
    ).items():
        for word, statistic in (("least", np.min), ("median", np.median), ("most", np.max)):
            found: Any = map(statistic, values.T[:most_rows])
            columns[f"{word} {name}"] = cells(found, _FORMATS[name.split()[-1]])
    notable = {
        "Members with dropped directions": np.less(pairs.rank, widths).any(axis=-1),
        "Members with faint ones that epsilon=0 would keep": np.any(pairs.doubted_directions, -1),
        "Members with an exact pair": np.isinf(pairs.mutual_information),
        "Incomplete rows dropped": pairs.rows_dropped,
        "More pairs in summary()": count - len(shown),
    }
    notes = [f"{what}: {np.sum(found):,}." for what, found in notable.items() if np.any(found)]
    notes += [f"The weights are {pairs.weight_kind}."] if pairs.weight_kind else []
    return Report(title, dict(columns), notes)
