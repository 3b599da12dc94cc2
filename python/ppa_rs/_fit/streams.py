"""Covariances of rows that keep arriving."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._base import File, core
from .._base.options import (
    Lags,
    Missing,
    Pca,
    PerView,
    Shrinkage,
    WeightKind,
    as_count,
    as_delays,
    as_lags,
    as_real,
    as_solver,
    check_choice,
    drops_missing,
    solver_for_views,
)
from .._data.arrays import Data, Floats, Moments, Names, Table, as_vector, names_of
from .._data.dates import check_next_dates
from .._data.foreign import is_xarray
from .._data.integers import holds_long_integers, less_origin, origin_of
from .._data.labels import check_indexes, index_of
from .._data.rows import Part, Rows
from .._data.schema import Schema
from .._data.tables import as_table, is_frame
from .._data.views import view_names
from .._model.components import Components, view_prefixes
from .._model.decomposition import views
from .._model.fields import Fields
from .._model.pairs import Pairs
from .._model.pairwise import Pairwise
from .rows import with_input
from .tasks import task_of

Kind = TypeVar("Kind", bound="_Stream")
_FIRST_ROWS = threading.Lock()


class _Stream:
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
    _dates: Any = None
    """The last few stamps of a lagged stream's trajectory, if it has been given any."""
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
        dates = check_next_dates(self._dates, index_of(first), label) if is_lagged else None
        counts = None if weights is None else as_vector(weights, "weights")
        if self._core.rows_seen() == 0 and any(map(holds_long_integers, tables.values())):
            with _FIRST_ROWS:
                found = {name: origin_of(table) for name, table in tables.items()}
                found = {name: origin for name, origin in found.items() if origin is not None}
                self._add(tables, counts, self._origins if self._core.rows_seen() else found)
        else:
            self._add(tables, counts, self._origins)
        self._dates = dates
        for name, table in tables.items():
            if names := names_of(table):
                self._names.setdefault(name, names)

    def _add(
        self, tables: dict[str, Table], counts: Floats | None, origins: dict[str, Any]
    ) -> None:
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
        self._dates = None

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
        if not isinstance(other, _Stream) or other._KIND != self._KIND:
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
        the file holds moments and no rows, but for the last few that lags still need.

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
        from .._base.storage import metadata_fields, write

        write(path, self._KIND, self.__getstate__() | metadata_fields(metadata or {}))

    def __getstate__(self) -> dict[str, Any]:
        own = {"settings": self._settings, "names": dict(self._names)}
        own |= {"origins": self._origins} if self._origins else {}
        return self._core.checkpoint() | own | {"metadata_json": self._metadata_json}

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


class Covariance(_Stream):
    """The running joint covariance of x and y, for rows that arrive one by one or in chunks.

    Reads change nothing, and several threads may update one stream.

    Parameters
    ----------
    p, q, *more : int
        The columns of each table: of x and y, of one table alone, or of more than two.
    x_lags, y_lags : lists of int, optional
        As in `fit`. The copies span chunks, until `end_trajectory`.
    halflife : float, optional
        Halve a row's weight each time this many more have arrived.
    window : int, optional
        Keep only this many of the latest rows.
    missing : {"raise", "drop"}, optional
        Refuse a chunk that holds a NaN (the default), or skip its incomplete rows. Skipped rows,
        and rows of zero weight, still advance time.
    weight_kind : {"counts", "relative"}, optional
        By default weights count rows, until the first that is not a whole number makes them all
        relative.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> stream = ppa.Covariance(1, 1)
    >>> stream.update([1, 2, 3, 4], [1, 3, 2, 5])
    >>> stream.update(5, 4)
    >>> stream.matrix.round(6)
    array([[2.5, 2. ],
           [2. , 2.5]])
    >>> stream.n_samples, stream.ready, round(stream.mutual_information, 3)
    (5, True, 0.737)
    """

    _KIND = "covariance"

    def __init__(
        self,
        p: int,
        q: int | None = None,
        *more: int,
        x_lags: Lags = None,
        y_lags: Lags = None,
        halflife: float | None = None,
        window: int | None = None,
        missing: Missing = None,
        weight_kind: WeightKind = None,
    ) -> None:
        given = {"p": p} | ({} if q is None and not more else {"q": q})
        given |= {f"width {i}": width for i, width in enumerate(more, start=2)}
        widths = [as_count(width, name) for name, width in given.items()]
        labels = [f"table {i}" for i in range(len(widths))] if more else ["x", "y"]
        self._widths = dict(zip(labels, widths, strict=False))
        self._views = [(table, [0]) for table in range(len(widths))]
        shape: dict[str, Any] = {"widths": widths}
        for table, (name, lags) in enumerate({"x_lags": x_lags, "y_lags": y_lags}.items()):
            if lags is not None:
                if len(widths) != 2:
                    raise ValueError(
                        f"{name} needs a stream of two tables, x and y; give two widths"
                    )
                shape[name] = list(as_lags(lags, name))
                self._views[table] = table, shape[name]
        self._start(shape, halflife, window, missing, weight_kind)

    @classmethod
    def _from_moments(
        cls, moments: Moments, precision: Floats, pairs: Pairs, weight_kind: WeightKind
    ) -> Covariance:
        """A stream that holds the rows behind a fit, from the moments that the fit took."""
        stream = cls(len(pairs.x_mean), len(pairs.y_mean), weight_kind=weight_kind)
        fields = stream.__getstate__()
        *counts, origin, offset, products = moments
        fields |= {"origin": origin, "offset": offset, "products": products, "precision": precision}
        fields["totals"] = (*counts, fields["totals"][-1])
        fields["rows_seen"] = counts[0] + counts[1]
        fields["weights_seen"] = (None, "counts", "relative").index(pairs.weight_kind)
        fields["names"] = {view.label: view.names for view in views(pairs) if view.names}
        stream.__setstate__(fields)
        return stream

    def update(
        self, x: Data, y: Data | None = None, *more: Data, weights: ArrayLike | None = None
    ) -> None:
        """Add rows. If they are refused, or the call is interrupted, the stream is as it was.

        Parameters
        ----------
        x, y, *more : arrays of shape (n, p) and (n, q), or (p,) and (q,) for one row
            One for each table. Data frames are matched by name to the first one given.
        weights : array of shape (n,), optional
            See `weight_kind`.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> stream = ppa.Covariance(2, 1)
        >>> stream.update([[1, 2], [3, 5]], [0, 1])
        >>> stream.update([2, 2], [2])
        >>> stream.mean
        array([2., 3., 1.])
        """
        if weights is not None or more or self._origins or not self._core.try_update(x, y):
            self._convert_and_update((x,) if y is None else (x, y, *more), weights)

    def views(
        self,
        *,
        k: int | None = None,
        epsilon: float | None = None,
        shrinkage: PerView = None,
        pca: PerView = None,
        shared_map: bool = False,
    ) -> Components:
        """The components that the tables share in the rows held now, as `fit_views` gives them.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> stream = ppa.Covariance(1, 1, 1)
        >>> stream.update([1, 2, 3, 4], [1, 3, 2, 4], [2, 1, 3, 4])
        >>> stream.views().correlations.round(3)
        array([0.674])
        """
        names, prefixes = view_names(len(self._widths)), view_prefixes(len(self._widths))
        solver = solver_for_views(names, k, epsilon, shrinkage, pca)
        fields = self._core.solve(task_of(shared_map), solver)
        return Components.of(self._with_input(fields, prefixes), None, shared_map)

    def pairwise(
        self, *, epsilon: float | None = None, shrinkage: PerView = None, pca: PerView = None
    ) -> Pairwise:
        """How alike each two tables are, as `pairwise` gives it, but for CKA, which needs the rows.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> stream = ppa.Covariance(1, 1, 1)
        >>> stream.update([1, 2, 3, 4], [1, 3, 2, 4], [2, 1, 3, 4])
        >>> stream.pairwise().mean_correlation[1].round(3)
        array([0.8, 1. , 0.4])
        """
        names = view_names(len(self._widths))
        solver = solver_for_views(names, None, epsilon, shrinkage, pca)
        return Pairwise(names=names, **self._core.solve("pairwise", solver))


class LaggedCovariance(_Stream):
    """The running covariance of a series with its own future: x is each row, y the one `lag` later.

    It has the reads of `Covariance`. ``pairs(reversible=True)`` is TICA for trajectories of any
    length.

    Parameters
    ----------
    d : int
        The columns of the series.
    lag : int
        In rows.
    delays : int
        As in `fit_lagged`.
    halflife, window, missing, weight_kind
        As in `Covariance`, counting pairs of rows: each row after a trajectory's first `lag`
        completes one. Skipping a row skips the two pairs that touch it.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> stream = ppa.LaggedCovariance(1, lag=2)
    >>> for value in [1, 2, 4, 8, 16]:
    ...     stream.update(value)
    >>> stream.n_samples, stream.pairs().correlations
    (3, array([1.]))
    """

    _KIND = "lagged covariance"

    def __init__(
        self,
        d: int,
        *,
        lag: int,
        delays: int = 1,
        halflife: float | None = None,
        window: int | None = None,
        missing: Missing = None,
        weight_kind: WeightKind = None,
    ) -> None:
        d, lag, delays = as_count(d, "d"), as_count(lag, "lag"), as_delays(delays)
        self._widths = {"z": d}
        self._views = [(0, [*range(delays)]), (0, [*range(-lag, -lag - delays, -1)])]
        shape = {"d": d, "lag": lag} | ({"delays": delays} if delays > 1 else {})
        self._start(shape, halflife, window, missing, weight_kind)

    def update(self, z: Data, *, weights: ArrayLike | None = None) -> None:
        """Add the next rows of the trajectory. Pairs that span chunks are kept.

        Parameters
        ----------
        z : array of shape (n, d), or (d,) for one row
        weights : array of shape (n,), optional
            A pair of rows has the weight of its earlier row.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> stream = ppa.LaggedCovariance(1, lag=1)
        >>> stream.update([1, 2])
        >>> stream.update([6])
        >>> stream.mean
        array([1.5, 4. ])
        """
        if weights is not None or self._origins or not self._core.try_update(z):
            self._convert_and_update((z,), weights)
