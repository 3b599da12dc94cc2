"""Applying fitted pairs to rows, wherever the rows are."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from .._base import core
from .._base.options import Missing, Trials, as_flag
from .._data.arrays import Data, Floats
from .._data.grids import Grid, as_data_array
from .._data.labels import Indices
from .._data.reader import read_rows
from .._data.results import axis, like, product
from .._data.rows import LinearMap, Rows
from .._data.runs import is_list
from .._data.schema import Schema
from .dead_columns import Guard, check_all, limit_for
from .decomposition import Decomposition, View, views
from .model import Model
from .scoring import vamp_score

T = TypeVar("T")
M = TypeVar("M", bound=Model)
Maps = dict[str, Floats]
"""A matrix for each argument that is to be read, by the argument's name."""
Labels = tuple[Sequence[Hashable], Grid]
"""Of a result's columns, in a frame and in an xarray."""
_PREPARED = (
    "confound_mean",
    *(f"{s}_{f}" for s in "xy" for f in ("lags", "schema", "mean_remainder")),
)
"""With any of these fields, not even a plain array goes to the core as it is."""


def _cached(derive: Callable[[M], T]) -> Callable[[M], T]:
    """Derives a value once for each fit, since that takes longer than applying it to a row."""
    known: WeakKeyDictionary[M, T] = WeakKeyDictionary()

    def value(pairs: M) -> T:
        found = known.get(pairs)
        return known.setdefault(pairs, derive(pairs)) if found is None else found

    return value


@_cached
def takes_plain_rows(pairs: Decomposition) -> bool:
    return all(vars(pairs).get(name) is None for name in _PREPARED) and not _dead(pairs)


@_cached
def _dead(pairs: Model) -> dict[str, tuple[View, Indices]]:
    """The views that have dead columns, and those columns."""
    found = ((view, view.dead_columns()) for view in views(pairs))
    return {view.label: (view, dead) for view, dead in found if len(dead)}


@_cached
def decoding(pairs: Decomposition) -> tuple[Floats, Floats]:
    """The centre of x's latent numbers, and the map from them to the centred y."""
    decoder = np.nan_to_num(views(pairs)[1].mixing().T) * pairs.correlations
    return np.zeros(len(pairs)), decoder


@_cached
def signal_map(pairs: Decomposition) -> tuple[Floats, Floats]:
    """The centre of x and y side by side, and the map from them to the signal."""
    size = np.abs(pairs.correlations)[:, None]
    gain, sign = np.sqrt(size) / (1 + size), np.copysign(1.0, pairs.correlations)[:, None]
    centre = np.concatenate([pairs.x_mean, pairs.y_mean])
    return centre, np.hstack([gain * pairs.x_map, gain * sign * pairs.y_map])


class Fitted(NamedTuple):
    """How a fit read one argument."""

    schema: Schema
    lags: Sequence[int]
    centre: Floats
    """The mean of what the schema gives."""


@_cached
def fitted_arguments(pairs: Model) -> dict[str, Fitted]:
    found = {}
    for name, prefix in {**pairs._prefixes, "confounds": "confound"}.items():
        if (mean := getattr(pairs, f"{prefix}_mean")) is None:
            continue
        lags, record = getattr(pairs, f"{prefix}_lags", None), getattr(pairs, f"{prefix}_schema")
        schema = Schema.of(record or {})._replace(width=len(mean) // len(lags or [0]))
        if lags is None and schema.levels is None:
            schema = schema._replace(names=getattr(pairs, f"{prefix}_names"))
        mean = mean if schema.empty is None else np.nan_to_num(mean)
        if (remainder := getattr(pairs, f"{prefix}_mean_remainder")) is not None:
            origin = np.where(np.abs(mean) < core.LARGE_INTEGER, 0, mean)[: schema.width]
            schema, mean = schema._replace(origin=origin), mean - np.resize(origin, len(mean))
            mean += remainder
        found[name] = Fitted(schema, lags or (0,), mean)
    return found


def pair_axis(pairs: Model) -> Labels:
    numbers = range(1, len(pairs) + 1)
    return [f"{pairs._NOUN} {number}" for number in numbers], axis(pairs._NOUN, numbers)


def variable_axis(pairs: Model, label: str) -> Labels:
    (schema, lags, centre), side = fitted_arguments(pairs)[label], pairs._prefixes[label]
    grid = schema.grid or axis(f"{side}_variable", schema.names or range(schema.width or 0))
    if getattr(pairs, f"{side}_lags") is not None:
        grid = product(axis("lag", lags), grid)
    return getattr(pairs, f"{side}_names") or range(len(centre)), grid


class NewViews:
    """Rows of some of a model's views, read as those that were fitted.

    For a lagged fit, x beside a y of None is a series, to be paired with its own future.
    """

    arguments_of = staticmethod(fitted_arguments)
    in_memory = False

    def __init__(
        self,
        pairs: Model,
        sides: dict[str, Data],
        confounds: Data | None = None,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
        labelled: bool = False,
    ) -> None:
        self.pairs, self.fitted = pairs, self.arguments_of(pairs)
        self.given, self.labelled = sides, as_flag(labelled, "labelled")
        if confounds is None and "confounds" in self.fitted:
            raise ValueError("this fit removed confounds; pass confounds= for these rows too")
        if confounds is not None and "confounds" not in self.fitted:
            raise ValueError("confounds were given, but the fit had none; leave them out")
        if trials in ("pool", "residual") and (trials == "residual") != (
            pairs.trials == "residual"
        ):
            raise ValueError(
                f"trials is {trials!r}, but the fit had {pairs.trials!r}; leave it out"
            )
        parts = [(side, self.fitted[side].lags) for side in sides]
        if len(sides) == 2 and sides.get("y", ...) is None:
            if pairs.lag is None:
                raise TypeError("y is needed, since these pairs are not of a series and its future")
            later = 0 if pairs.backward else 1
            parts[later] = parts[later][0], [lag - pairs.lag for lag in parts[later][1]]
            sides = sides | {"y": sides["x"]}
        delayed = pairs.lag is not None or any(own.lags != (0,) for own in self.fitted.values())
        self.rows = read_rows(
            sides,
            parts if delayed else None,
            confounds=confounds,
            missing=missing,
            trials=trials,
            dim=dim,
            fitted={name: fitted.schema for name, fitted in self.fitted.items()},
            lag=None if pairs.backward else pairs.lag,
            in_memory=self.in_memory,
        )

    def encode(self, side: str) -> Any:
        return self._encoded({side: getattr(self.pairs, f"{self.pairs._prefixes[side]}_map")})

    def _encoded(self, maps: Maps) -> Any:
        """The sum of each side's map applied to its rows, centred and free of the confounds."""
        labels = pair_axis(self.pairs) if self.labelled else None
        runs = _images(self.rows, self._linear(self._adjusted(maps)), labels)
        return as_given(runs, self.rows, self.given[next(iter(maps))], labels)

    def score_covariances(self) -> Floats:
        """Shape (k, views, views): how each component's scores covary on these rows."""
        maps = {view.label: view.map for view in views(self.pairs)}
        k, count = len(self.pairs), len(maps)
        if k == 0:
            return np.zeros((0, count, count))
        if self.rows.place is not None:
            places = np.eye(count)[..., None]
            apart = {
                side: np.kron(at, own) for at, (side, own) in zip(places, maps.items(), strict=True)
            }
            found, _ = _remote_moments(self.rows, self._linear(self._adjusted(apart)))
            return np.asarray(np.einsum("ikjk->kij", found.reshape(count, k, count, k)))
        scores = np.stack([self._latent(side, own).T for side, own in maps.items()], axis=1)
        scores = scores[..., ~np.isnan(scores[0]).any(axis=0)]
        check_enough(scores.shape[-1])
        scores -= scores[..., :1]
        scores -= scores.mean(axis=-1, keepdims=True)
        return np.asarray(scores @ scores.swapaxes(1, 2))

    def _latent(self, side: str, matrix: Floats) -> Floats:
        """One side's latent numbers for every given row, with the runs one below another."""
        maps = self._adjusted({side: matrix})
        rows = self.rows.choosing(list(maps))
        latent = self._linear(maps).apply(rows)
        return latent if self.rows.reach == (0, 0) else np.concatenate(rows.unpooled(latent))

    def _coefficients(self, side: str) -> Floats:
        """Shape (columns of that side, confounds)."""
        ends = np.cumsum([len(own.centre) for own in self.fitted.values()])
        parts = np.split(np.asarray(self.pairs.confound_coefficients).T, ends)
        return parts[list(self.fitted).index(side)]

    def _adjusted(self, maps: Maps) -> Maps:
        """The maps, and one for the confounds that takes out their part."""
        if "confounds" not in self.fitted:
            return maps
        removed = sum(matrix @ self._coefficients(side) for side, matrix in maps.items())
        return maps | {"confounds": np.negative(removed)}

    def _linear(self, maps: Maps) -> LinearMap:
        centre = np.concatenate([self.fitted[side].centre for side in maps])
        matrix, guards, first = np.concatenate(list(maps.values()), axis=1), [], 0
        for side, own in maps.items():
            if (found := _dead(self.pairs).get(side)) is not None:
                removed = self._coefficients(side) if "confounds" in maps else None
                limit = limit_for(self.pairs.n_samples)
                guards.append(Guard(*found, first, len(centre), removed, limit))
            first += own.shape[1]
        return LinearMap(centre, matrix, None, None, partial(check_all, guards) if guards else None)


class NewRows(NewViews):
    """The same for two sides."""

    pairs: Decomposition

    def predict(self) -> Any:
        pairs, (_, decoder) = self.pairs, decoding(self.pairs)
        maps = self._adjusted({"x": pairs.x_map})
        if "confounds" in maps:  # They pass through beside the latent numbers.
            own = np.eye(maps["confounds"].shape[1])
            maps["x"] = np.vstack([maps["x"], np.zeros((len(own), len(pairs.x_mean)))])
            maps["confounds"] = np.vstack([maps["confounds"], own])
            decoder = np.hstack([decoder, self._coefficients("y")])
        elif not len(pairs):
            maps, decoder = {"x": np.zeros((1, len(pairs.x_mean)))}, np.zeros((len(decoder), 1))
        # In two steps, since one p × q matrix could be enormous.
        linear = self._linear(maps)._replace(then=decoder, offset=pairs.y_mean)
        labels = variable_axis(pairs, "y") if self.labelled else None
        runs = _images(self.rows, linear, labels)
        if (means := self.fitted["y"].schema.trial_means) is not None:
            runs = [run + self._at_predicted_times(means) for run in runs]
        return as_given(runs, self.rows, self.given["x"], labels)

    def signal(self) -> Any:
        x_map, y_map = np.hsplit(signal_map(self.pairs)[1], [len(self.pairs.x_mean)])
        return self._encoded({"x": x_map, "y": y_map})

    def score(self) -> Floats:
        rows, x_map, y_map = self.rows, self.pairs.x_map, self.pairs.y_map
        if rows.place is not None:
            return _remote_correlations(rows, self._side_by_side())
        u, v = self._latent("x", x_map), self._latent("y", y_map)
        if (rows.drop_missing or rows.reach != (0, 0)) and len(x_map):
            complete = ~np.isnan(u[:, 0] + v[:, 0])
            u, v = u[complete], v[complete]
        check_enough(len(u))
        return core.column_correlations(u, v)

    def vamp_score(self) -> float:
        if not len(self.pairs):
            return 1.0
        if self.rows.place is not None:
            covariance, means = _remote_moments(self.rows, self._side_by_side())
        else:
            latent = self._side_by_side().apply(self.rows)
            latent = latent[~np.isnan(latent[:, 0])]
            check_enough(len(latent))
            covariance, means = np.cov(latent.T, bias=True), latent.mean(axis=0)
        return vamp_score(covariance, means, self.pairs.reversible)

    def _side_by_side(self) -> LinearMap:
        """To the latent numbers of x and then of y."""
        x_map, y_map = self.pairs.x_map, self.pairs.y_map
        both = {
            "x": np.vstack([x_map, np.zeros_like(x_map)]),
            "y": np.vstack([np.zeros_like(y_map), y_map]),
        }
        return self._linear(self._adjusted(both))

    def _at_predicted_times(self, means: Floats) -> Floats:
        """The mean over trials that the fit took from y; NaN beyond a trial's ends."""
        ahead = (self.pairs.lag or 0) * (-1 if self.pairs.backward else 1)
        times = np.arange(len(means))[:, None] + ahead - self.fitted["y"].lags
        inside = (times >= 0) & (times < len(means))
        return np.where(inside[..., None], means[times * inside], np.nan).reshape(len(means), -1)


def _images(rows: Rows, linear: LinearMap, labels: Labels | None) -> list[Any]:
    """For each run, a result for each of its given rows."""
    if rows.place is None:
        return rows.unpooled(linear.apply(rows))
    return list(rows.source().images(linear, labels[0] if labels else None))


def as_given(runs: list[Any], rows: Rows, given: Data, labels: Labels | None) -> Any:
    """A list for a list, and a 3-D array for one."""
    if rows.listed and is_list(given):
        both = zip(given, runs, strict=True)
        return [like(own, run, *labels, rows.dims) for own, run in both] if labels else runs
    result = runs[0]
    if rows.listed:
        result = np.stack(runs) if rows.place is None else rows.place.stacked(runs)
    return like(given, result, *labels, rows.dims) if labels else result


def check_enough(rows: int) -> None:
    if rows < 2:
        raise ValueError(f"x and y have {rows} usable rows; a correlation needs at least 2")


def _remote_moments(rows: Rows, linear: LinearMap) -> tuple[Floats, Floats]:
    """The covariance and the means of the map's outputs."""
    latent, width = rows.source().images(linear), len(linear.matrix)
    both = read_rows({"x": latent}, missing="drop", fitted={"x": Schema(width)})
    count, *_, origin, offset, products = both.source().moments()
    check_enough(count)
    lower = np.tril(products.reshape(width, width))
    return lower + np.tril(lower, -1).T, origin + offset


def _remote_correlations(rows: Rows, linear: LinearMap) -> Floats:
    """Of each of the map's first outputs with its partner among the last."""
    if (k := len(linear.matrix) // 2) == 0:
        return np.zeros(0)
    products = _remote_moments(rows, linear)[0]
    std = np.sqrt(np.maximum(products.diagonal(), 0))
    size = std[:k] * std[k:]
    return np.asarray(np.clip(products.diagonal(-k) / np.where(size > 0, size, np.inf), -1, 1))


def decoded(pairs: Decomposition, side: str, latent: Data, labelled: bool) -> Any:
    """Rows of one side from their own latent numbers. Encoding may have left NaN among those."""
    view, name = {"x": (views(pairs)[0], "u"), "y": (views(pairs)[1], "v")}[side]
    labels = variable_axis(pairs, side) if as_flag(labelled, "labelled") else None
    if not len(pairs):
        return np.broadcast_to(view.mean, (*np.shape(latent)[:-1], len(view.mean))).copy()
    schema = Schema(len(pairs), grid=pair_axis(pairs)[1])
    rows = read_rows({name: latent}, missing="drop", fitted={name: schema})
    linear = LinearMap(np.zeros(len(pairs)), np.nan_to_num(view.mixing().T), view.mean)
    return as_given(_images(rows, linear, labels), rows, latent, labels)


def on_grid(pairs: Decomposition, name: str) -> Any:
    """A member whose last axis holds one side's variables, as an xarray."""
    members = ("loadings", "cross_loadings", "map", "mean", "spread")
    names = [f"{side}_{member}" for side in "xy" for member in members]
    if not isinstance(name, str) or name not in names:
        raise ValueError(f"of is {name!r}; give one of {', '.join(map(repr, names))}")
    return as_xarray(pairs, name[0], getattr(pairs, name), name)


def as_xarray(pairs: Model, view: str, values: Floats, name: str) -> Any:
    grid = variable_axis(pairs, view)[1]
    if values.ndim == 2:
        values, grid = values.reshape(-1), product(pair_axis(pairs)[1], grid)
    return as_data_array(values.copy(), [], grid).rename(name)
