"""Applying fitted pairs to rows, wherever the rows are."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from .._base import core
from .._base.options import Missing, drops_missing
from .._data.arrays import Data, Floats, Table
from .._data.foreign import is_remote
from .._data.labels import check_indexes, is_later_by
from .._data.tables import as_table, with_dropped_rows
from .decomposition import Decomposition, views

if TYPE_CHECKING:
    from .._data.sources.remote import RemoteRows

T = TypeVar("T")
Maps = dict[str, Floats]
"""A matrix for each argument that is to be read, by the argument's name."""


def _cached(derive: Callable[[Decomposition], T]) -> Callable[[Decomposition], T]:
    """Derives a value once for each fit, since that takes longer than applying it to a row."""
    known: WeakKeyDictionary[Decomposition, T] = WeakKeyDictionary()

    def value(pairs: Decomposition) -> T:
        found = known.get(pairs)
        return known.setdefault(pairs, derive(pairs)) if found is None else found

    return value


@_cached
def decoding(pairs: Decomposition) -> tuple[Floats, Floats]:
    """The centre of x's latent numbers, and the map from them to the centred y."""
    decoder = views(pairs)[1].mixing().T * pairs.correlations
    return np.zeros(len(pairs)), decoder


@_cached
def signal_map(pairs: Decomposition) -> tuple[Floats, Floats]:
    """The centre of x and y side by side, and the map from them to the signal."""
    size = np.abs(pairs.correlations)[:, None]
    gain, sign = np.sqrt(size) / (1 + size), np.copysign(1.0, pairs.correlations)[:, None]
    centre = np.concatenate([pairs.x_mean, pairs.y_mean])
    return centre, np.hstack([gain * pairs.x_map, gain * sign * pairs.y_map])


class NewRows:
    """Rows of x, y or both, checked against the columns that were fitted."""

    def __init__(
        self, pairs: Decomposition, confounds: Data | None, missing: Missing, **sides: Data
    ) -> None:
        self.pairs = pairs
        self.centres = {"x": pairs.x_mean, "y": pairs.y_mean}
        if pairs.confound_mean is not None:
            if confounds is None:
                raise ValueError("this fit removed confounds; pass confounds= for these rows too")
            sides["confounds"], self.centres["confounds"] = confounds, pairs.confound_mean
        elif confounds is not None:
            raise ValueError("confounds were given, but the fit had none; leave them out")
        widths = {side: len(centre) for side, centre in self.centres.items()}
        names = {"x": pairs.x_names, "y": pairs.y_names, "confounds": pairs.confound_names}
        self.drops = drops_missing(missing)
        self.remote: RemoteRows | None = None
        if is_remote(*sides.values()):
            from .._data.sources.adapters import side_by_side

            self.remote = side_by_side(sides, None, self.drops, widths, names)
            return
        tables = {side: as_table(v, side, widths[side], names[side]) for side, v in sides.items()}
        if len(tables) > 1 and not (pairs.lag and is_later_by(pairs.lag, *tables.values())):
            check_indexes(**tables)
        if self.drops:
            self.length = len(next(iter(tables.values())))
            self.complete = core.complete_rows(list(tables.values()), list(tables), True)
            tables = {side: table[self.complete] for side, table in tables.items()}
        self.tables = tables

    def encode(self, maps: Maps) -> Floats:
        """The sum of each side's map applied to its rows, centred and free of the confounds."""
        if self.remote is not None:
            return self._remote_image(self.remote, self._adjusted(maps), None)
        return self._in_place(self._latent(maps))

    def predict(self) -> Floats:
        pairs = self.pairs
        origin, decoder = decoding(pairs)
        if self.remote is not None:
            maps = self._adjusted({"x": decoder @ pairs.x_map})
            if "confounds" in maps:
                maps["confounds"] += self._coefficients("y")
            return self._remote_image(self.remote, maps, pairs.y_mean)
        # Through the latent numbers, since one p × q matrix could be enormous.
        latent = self._latent({"x": pairs.x_map})
        parts: list[tuple[Table, Floats, Floats]] = []
        if latent.shape[1]:
            parts.append((latent, origin, decoder))
        if "confounds" in self.tables:
            confounds = self.tables["confounds"]
            parts.append((confounds, self.centres["confounds"], self._coefficients("y")))
        if not parts:
            return self._in_place(np.tile(pairs.y_mean, (len(latent), 1)))
        tables, centres, matrices = zip(*parts, strict=True)
        centre, matrix = np.concatenate(centres), np.concatenate(matrices, axis=1)
        return self._in_place(core.affine(tables, ["x"] * len(parts), centre, matrix, pairs.y_mean))

    def signal(self) -> Floats:
        x_map, y_map = np.hsplit(signal_map(self.pairs)[1], [len(self.pairs.x_mean)])
        return self.encode({"x": x_map, "y": y_map})

    def score(self) -> Floats:
        x_map, y_map = self.pairs.x_map, self.pairs.y_map
        if self.remote is not None:
            from .._data.sources.adapters import column_correlations

            both = {
                "x": np.vstack([x_map, np.zeros_like(x_map)]),
                "y": np.vstack([np.zeros_like(y_map), y_map]),
            }
            return column_correlations(self.remote, *self._joined(self._adjusted(both)))
        u, v = self._latent({"x": x_map}), self._latent({"y": y_map})
        if len(u) < 2:
            raise ValueError(f"x and y have {len(u)} usable rows; a correlation needs at least 2")
        return core.column_correlations(u, v)

    def _coefficients(self, side: str) -> Floats:
        """Shape (columns of that side, confounds)."""
        split, both = len(self.pairs.x_mean), np.asarray(self.pairs.confound_coefficients).T
        return both[:split] if side == "x" else both[split:]

    def _adjusted(self, maps: Maps) -> Maps:
        """The maps, and one for the confounds that takes out their part."""
        if "confounds" not in self.centres:
            return maps
        removed = sum(matrix @ self._coefficients(side) for side, matrix in maps.items())
        return maps | {"confounds": np.negative(removed)}

    def _joined(self, maps: Maps) -> tuple[Floats, Floats]:
        centres = [self.centres[side] for side in maps]
        return np.concatenate(centres), np.concatenate(list(maps.values()), axis=1)

    def _latent(self, maps: Maps) -> Floats:
        maps = self._adjusted(maps)
        tables = [self.tables[side] for side in maps]
        return core.affine(tables, list(maps), *self._joined(maps), None)

    def _in_place(self, result: Floats) -> Floats:
        return with_dropped_rows(result, self.complete, self.length) if self.drops else result

    def _remote_image(self, rows: RemoteRows, maps: Maps, offset: Floats | None) -> Floats:
        centre, matrix = self._joined(maps)
        return rows.affine(centre, matrix, np.zeros(len(matrix)) if offset is None else offset)
