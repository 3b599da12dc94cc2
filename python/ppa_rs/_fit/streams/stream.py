"""What every stream does: take rows, give pairs, merge and save."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..._base import File, core
from ..._base.options import (
    Missing,
    Pca,
    Shrinkage,
    WeightKind,
    as_count,
    as_real,
    as_solver,
    check_choice,
    drops_missing,
)
from ..._data.arrays import Data, Floats, Names, Table, as_vector, names_of
from ..._data.foreign import is_xarray
from ..._data.integers import check_near, holds_long_integers, less_origin, origin_of
from ..._data.labels import check_indexes, index_of
from ..._data.recent import Recent, as_record, check_next_dates
from ..._data.rows import Part, Rows
from ..._data.schema import Schema
from ..._data.tables import as_table, is_frame
from ..._model.fields import Fields
from ..._model.pairs import Pairs
from ..rows import with_input

Kind = TypeVar("Kind", bound="Stream")
_FIRST_ROWS = threading.Lock()


class Stream:
    """What both kinds of stream share. The core holds all that changes, but for column names."""

    _KIND: ClassVar[str]
    _core: core.Stream
    _settings: dict[str, Any]
    """The arguments that make an empty stream like this one."""
    _widths: dict[str, int]
    """The tables of an update."""
    _views: list[tuple[int, list[int]]]
    """The table that each view reads, and its delays."""
    _names: dict[str, Names]
    _origins: dict[str, Floats]
    """What is subtracted from the tables whose first rows held large integers."""
    _dates: tuple[int | None, Recent | None] = (None, None)
    """A count of rows seen, and the last labels of a lagged stream's trajectory at that count."""
    _metadata_json = "{}"

    def _start(
        self,
        shape: dict[str, Any],
        halflife: float | None,
        window: int | None,
        missing: Missing,
        weight_kind: WeightKind,
    ) -> None:
        if halflife is not None and window is not None:
            raise ValueError("halflife and window are two ways to forget; give one, not both")
        check_choice(weight_kind, "weight_kind", "counts", "relative")
        self._settings = shape | {
            "halflife": None if halflife is None else as_real(halflife, "halflife"),
            "window": None if window is None else as_count(window, "window", least=2),
            "missing": "drop" if drops_missing(missing) else None,
            "weight_kind": weight_kind,
        }
        self._names, self._origins = {}, {}
        self._core = self._new_core(None)

    def _new_core(self, saved: dict[str, Any] | None) -> core.Stream:
        tables, forgetting = list(self._widths.items()), (self.halflife, self.window)
        drop, kind = drops_missing(self._settings["missing"]), self._settings["weight_kind"]
        return core.Stream(tables, self._views, forgetting, drop, kind, saved)

    def _convert_and_update(self, given: tuple[Data, ...], weights: ArrayLike | None) -> None:
        if len(given) != len(self._widths):
            raise TypeError(
                f"update got {len(given)} of the stream's {len(self._widths)} tables; give rows "
                f"of {', '.join(self._widths)}"
            )
        tables = {
            name: as_table(rows, name, width, self._names.get(name))
            for (name, width), rows in zip(self._widths.items(), given, strict=True)
        }
        if is_frame(weights) or is_xarray(weights):
            weights = as_table(weights, "weights")
        check_indexes(**tables, weights=weights)
        (label, first), *_ = tables.items()
        is_lagged = any(any(delays) for _, delays in self._views)
        dates = None
        if is_lagged:
            dates = check_next_dates(self._recent(self.rows_seen), index_of(first), label)
        counts = None if weights is None else as_vector(weights, "weights")
        if self._core.rows_seen() == 0 and any(map(holds_long_integers, tables.values())):
            with _FIRST_ROWS:
                aligned = counts is not None and {len(counts)} == set(map(len, tables.values()))
                kept = np.flatnonzero(counts) if counts is not None and aligned else slice(None)
                found = {name: origin_of(table[kept]) for name, table in tables.items()}
                found = {name: origin for name, origin in found.items() if origin is not None}
                self._add(tables, counts, self._origins if self._core.rows_seen() else found)
        else:
            self._add(tables, counts, self._origins)
        self._dates = self.rows_seen, dates
        for name, table in tables.items():
            if names := names_of(table):
                self._names.setdefault(name, names)

    def _recent(self, rows_seen: int | None) -> Recent | None:
        """Labels are stale after unlabelled rows, or when a signal handler saves mid-update."""
        count, recent = self._dates
        return recent if count == rows_seen else None

    def _add(
        self, tables: dict[str, Table], counts: Floats | None, origins: dict[str, Any]
    ) -> None:
        if self.window is not None or self.halflife is not None:
            for name in origins.keys() & self._origins.keys():
                check_near(tables[name], origins[name], name)
        shifted = [less_origin(t, origins[n]) if n in origins else t for n, t in tables.items()]
        # They are set first, so that no other thread's rows slip past them.
        before, self._origins = self._origins, origins
        try:
            self._core.update(shifted, counts)
        except BaseException:
            self._origins = before
            raise

    def _view_origins(self) -> list[Floats]:
        labels = [list(self._widths)[table] for table, delays in self._views for _ in delays]
        return [self._origins.get(label, np.zeros(self._widths[label])) for label in labels]

    def _with_origins(self: Kind, other: Kind) -> Kind:
        """The same moments, from the origins of another stream."""
        shift = np.concatenate(self._view_origins()) - np.concatenate(other._view_origins())
        saved = self.__getstate__()
        if not shift.any() or "origin" not in saved:
            return self
        moved = object.__new__(type(self))
        moved.__setstate__(saved | {"origin": saved["origin"] + shift, "origins": other._origins})
        return moved

    @property
    def matrix(self) -> Floats:
        """The joint covariance of the tables side by side, as ``np.cov`` gives it."""
        return self._core.matrix()

    @property
    def mean(self) -> Floats:
        """The means of the tables side by side, in one vector."""
        return self._core.mean() + np.concatenate(self._view_origins())

    @property
    def n_samples(self) -> float:
        """The rows held: their total weight, or ``sum(w)**2 / sum(w**2)`` if relative or fading."""
        count = self._core.n_samples()
        return int(count) if count.is_integer() else count

    @property
    def rows_seen(self) -> int | None:
        """All the rows given so far, whether or not they count now: where to resume a feed.

        It is None for a windowed or lagged stream that version 0.1 saved.
        """
        return self._core.rows_seen()

    @property
    def window(self) -> int | None:
        """The most rows held, if old ones are dropped."""
        window: int | None = self._settings["window"]
        return window

    @property
    def halflife(self) -> float | None:
        """The rows over which a weight halves, if old rows fade."""
        halflife: float | None = self._settings["halflife"]
        return halflife

    @property
    def ready(self) -> bool:
        """Whether the usable rows, or their effective number, exceed the columns, as pairs need."""
        return self._core.ready()

    @property
    def mutual_information(self) -> float:
        """The bits that x and y share now, without the cost of the maps."""
        return self._core.bits()

    def pairs(
        self,
        *,
        k: int | None = None,
        epsilon: float | None = None,
        shrinkage: Shrinkage = None,
        pca: Pca = None,
        reversible: bool = False,
    ) -> Pairs:
        """The principal pairs of the rows held now, with the options of `from_covariance`.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> stream = ppa.Covariance(1, 1)
        >>> stream.update([1, 2, 3], [1, 3, 2])
        >>> stream.pairs().correlations
        array([0.5])
        """
        fields = self._core.pairs(as_solver(k, epsilon, shrinkage, pca, reversible))
        return Pairs(self._with_input(fields, ("x", "y")))

    def _with_input(self, fields: Fields, prefixes: Sequence[str]) -> Fields:
        schemas = [
            Schema(width, self._names.get(label), origin=self._origins.get(label))
            for label, width in self._widths.items()
        ]
        layout = Rows([], list(self._widths), schemas, [Part(*view) for view in self._views])
        return with_input(fields, layout, prefixes) | {"decayed": self.halflife is not None}

    def end_trajectory(self) -> None:
        """Start afresh: later rows are not paired with earlier ones.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> stream = ppa.LaggedCovariance(1, lag=1)
        >>> for trajectory in ([1, 2, 3], [7, 5]):
        ...     stream.update(trajectory)
        ...     stream.end_trajectory()
        >>> stream.n_samples
        3
        """
        self._core.end_trajectory()
        self._dates = None, None

    def merge(self: Kind, other: Kind) -> Kind:
        """A new stream that holds the rows of both; neither changes.

        It has this stream's `missing`, and a lagged one starts a new trajectory. Streams with a
        `halflife` or a `window` cannot be merged.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> first, second = ppa.Covariance(1, 1), ppa.Covariance(1, 1)
        >>> first.update([1, 2], [1, 3])
        >>> second.update([3], [2])
        >>> first.merge(second).mean
        array([2., 2.])
        """
        if not isinstance(other, Stream) or other._KIND != self._KIND:
            raise TypeError(f"other is a {type(other).__name__}; give a {type(self).__name__}")
        for side, names in other._names.items():
            if self._names.get(side, names) != names:
                raise ValueError(
                    f"the columns of {side} are {self._names[side]} in one stream and {names} in "
                    "the other; feed both the same columns in the same order"
                )
        merged, source = object.__new__(type(self)), self if self.rows_seen != 0 else other
        if self._widths == other._widths and (self._origins or other._origins):
            other = other._with_origins(source)
        merged._origins = source._origins
        merged._core, merged._names = self._core.merge(other._core), other._names | self._names
        merged._widths, merged._views = self._widths, self._views
        merged._settings = self._settings | {"weight_kind": merged._core.weight_kind()}
        return merged

    @property
    def metadata(self) -> dict[str, Any]:
        """What was given to `save` as ``metadata=``, if this stream was loaded from that file."""
        import json

        return dict(json.loads(self._metadata_json))

    def save(self, path: File, *, metadata: dict[str, Any] | None = None) -> None:
        """Write a checkpoint to a binary file, or at exactly `path`, replacing any atomically.

        `metadata`, such as a feed's offset, describes this checkpoint and is not passed on to later
        ones. It is a dict of anything that JSON can hold.

        The stream that `load` gives goes on as if never stopped, up to rounding. Without a window
        the file holds moments and no rows, but for the last few that lags still need, and their
        dates.

        Examples
        --------
        >>> import pathlib, tempfile, ppa_rs as ppa
        >>> stream = ppa.Covariance(1, 1, window=2)
        >>> stream.update([1, 2, 4], [1, 3, 2])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     stream.save(pathlib.Path(folder, "stream.npz"))
        ...     ppa.load(pathlib.Path(folder, "stream.npz")).mean
        array([3. , 2.5])
        """
        from ..._base.storage import metadata_fields, write

        write(path, self._KIND, self.__getstate__() | metadata_fields(metadata or {}))

    def __getstate__(self) -> dict[str, Any]:
        own: dict[str, Any] = {"settings": self._settings, "names": dict(self._names)}
        own |= {"origins": self._origins} if self._origins else {}
        saved = self._core.checkpoint()
        if recent := self._recent(saved["rows_seen"]):
            own["dates"] = list(map(as_record, recent))
        return saved | own | {"metadata_json": self._metadata_json}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        saved = saved if "weights_seen" in saved else _from_format_1(saved)
        settings = dict(saved["settings"])
        type(self).__init__(self, *settings.pop("widths", ()), **settings)
        for side, names in saved["names"].items():
            if len(names) != self._widths.get(side) or not all(isinstance(n, str) for n in names):
                raise ValueError(f"the saved names of {side} do not fit the stream")
            self._names[side] = tuple(names)
        for side, origin in saved.get("origins", {}).items():
            self._origins[side] = np.reshape(origin, self._widths[side]).astype(np.float64)
        state = {
            name: np.require(value, np.float64, ["A", "E"])
            if isinstance(value, np.ndarray)
            else value
            for name, value in saved.items()
        }
        # JSON has turned these tuples into lists.
        state |= {name: tuple(state[name]) for name in ("blocks", "totals") if name in state}
        self._core, self._metadata_json = self._new_core(state), saved.get("metadata_json", "{}")
        self._dates = self.rows_seen, [dict(level) for level in saved.get("dates", ())] or None

    def __repr__(self) -> str:
        given = [
            ", ".join(map(str, value)) if name == "widths" else f"{name}={value!r}"
            for name, value in self._settings.items()
            if value is not None
        ]
        return f"<{type(self).__name__}({', '.join(given)}) of {round(self.n_samples, 1):,} rows>"


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Its weights were always counts, and it did not say whether there had been any."""
    rows, _, weight, *_ = saved.get("totals", (0, 0, 0))
    weighted = np.any(saved["weights"] != 1) or (
        weight != rows and not saved["settings"]["halflife"]
    )
    settings = saved["settings"] | {"weight_kind": "counts"}
    return saved | {"settings": settings, "weights_seen": int(weighted), "rows_seen": None}
