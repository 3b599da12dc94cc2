"""The components that many views share, and what can be asked of them."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._base.options import Missing, Trials, as_count
from .._base.report import Report, Tabulated, cells, counted, frame
from .._data.arrays import Data, Floats
from .._data.views import Given, Views, view_labels, view_names
from .decomposition import Decomposition, views
from .fields import Field, Fields, checked, for_views
from .model import Model
from .new_rows import NewViews, as_xarray, fitted_arguments
from .summary import by_variable, per_view, reading_notes

MOST_SHOWN_VIEWS = 6
"""With more, a summary gives the range of their shares."""
_OWN_FIELDS = {
    "information": Field("k", "array", 0, np.inf, gaps=True),
    "fitted_correlations": Field("k", "array", -1, 1),
    "shares": Field("kv", "array"),
    "view_keys": Field("v", "name", shared=True),
    "shared_map": Field("", "flag", shared=True),
}


def view_prefixes(count: int) -> list[str]:
    return [f"view{view}" for view in range(count)]


class ByView(tuple[Any, ...]):
    """A tuple with an entry for each view. If the views had names, those serve as keys too.

    If some names are whole numbers, such as depths, a number is a key and not a place.
    """

    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, entries: Iterable[Any], names: tuple[str, ...] | None) -> ByView:
        found = cls(entries)
        found.names = names or ()
        return found

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Integral) and any(name.lstrip("-").isdigit() for name in self.names):
            key = str(key)
        if isinstance(key, str) and key not in self.names:
            raise KeyError(f"no view is called {key!r}; the names are {list(self.names)}")
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)

    def items(self) -> Iterator[tuple[str, Any]]:
        return zip(self.names or view_names(len(self)), self, strict=True)


class Components(Model, Tabulated):
    """What many views share, strongest first. Immutable; made by `fit_views`.

    Component c has a score from each view i: ``maps[i][c] @ (row - means[i])``. Whatever has an
    entry for each view is a tuple, which the keys of a dict of views also index.

    Attributes
    ----------
    correlations : array of shape (k,)
        A mean of the correlations between two views' scores, weighted by their `shares`. With a
        shared map it is the inter-subject correlation, and may be negative.
    information : array of shape (k,)
        The bits that a component's scores share, ``-log2(det(R)) / 2`` for their correlation matrix
        R. They do not add up across components. They are NaN if the views outnumber the rows.
    shares : array of shape (k, views)
        How much of each component each view carries. A row sums to 1. With a shared map, a view
        that goes against the others has a negative share.
    fitted_correlations : array of shape (k,)
        With shrinkage, `correlations` and `information` are the shrunk covariance's, and these are
        the scores' own.
    held_out_correlations : array of shape (k,), or None
        With ``shrinkage="auto"``, the correlations on rows left out of the fit.
    rank : tuple of int
        The directions kept in each view.
    shrinkage : tuple of float
    shared_map : bool
    n_samples, rows_dropped
        As in `Pairs`.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.fit_views({"a": [1, 2, 3, 4, 5], "b": [1, 3, 2, 5, 4], "c": [2, 1, 3, 4, 5]})
    1 component of 3 views, from 5 rows
    component       r   bits  share of a  share of b  share of c
            1  0.7699  2.105       37.9%       29.4%       32.6%
    Chance inflates these at this size; check them by score on new rows.
    """

    _KIND, _NOUN = "components", "component"
    fitted_correlations: Floats
    shares: Floats
    view_keys: tuple[str, ...] | None = None
    shared_map: bool = False

    @classmethod
    def of(cls, fields: Fields, keys: tuple[str, ...] | None, shared_map: bool) -> Components:
        count = len(fields["rank"])
        defaults = {"doubted_directions": 0, "shrinkage": 0.0, "pca_sides": False}
        fields = {name: (value,) * count for name, value in defaults.items()} | fields
        found = cls(fields | {"view_keys": keys, "shared_map": bool(shared_map)})
        if shared_map:
            found._check_column_order()
        return found

    def _check_column_order(self) -> None:
        """One map treats the columns at one place as one variable."""
        seen: dict[tuple[str, Any], tuple[str, int]] = {}
        for view in views(self):
            grid = fitted_arguments(self)[view.label].schema.grid or {"sizes": {}, "coords": {}}
            orders = {"column": view.names or (), "dimension": grid["sizes"]}
            for dim in grid["sizes"].keys() & grid["coords"].keys():
                orders[f"{dim} entry"] = np.asarray(grid["coords"][dim]["values"]).tolist()
            for noun, names in orders.items():
                for name, place in {name: i for i, name in enumerate(names)}.items():
                    label, first = seen.setdefault((noun, name), (view.label, place))
                    if first != place:
                        raise ValueError(
                            f"shared_map=True applies one map to every view, but {name!r} is "
                            f"{noun} {first} of {label} and {noun} {place} of {view.label}; put "
                            "them in one order, or give plain arrays to match by position"
                        )

    def __getattr__(self, name: str) -> Any:
        """A view's fields have the defaults of x's."""
        if (found := re.fullmatch(r"view\d+(_\w+)", name)) and f"x{found[1]}" in vars(
            Decomposition
        ):
            return getattr(Decomposition, f"x{found[1]}")
        raise AttributeError(f"Components has no attribute {name!r}")

    @property
    def _prefixes(self) -> Mapping[str, str]:
        count = len(self.rank)
        return dict(zip(view_labels(count, self.view_keys), view_prefixes(count), strict=True))

    def _each(self, field: str) -> ByView:
        held = (getattr(self, f"{prefix}_{field}") for prefix in view_prefixes(len(self.rank)))
        return ByView.of(held, self.view_keys)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the views: the keys of a dict, or else "0", "1" and so on."""
        return self.view_keys or view_names(len(self.rank))

    @property
    def maps(self) -> ByView:
        """For each view, shape (k, columns): from its centred rows to scores of unit variance.

        A shared map gives them unit variance on average over the views.
        """
        return self._each("map")

    @property
    def loadings(self) -> ByView:
        """For each view, shape (k, columns): each variable's correlation with the view's scores."""
        return self._each("loadings")

    @property
    def means(self) -> ByView:
        """For each view, shape (columns,)."""
        return self._each("mean")

    @property
    def spreads(self) -> ByView:
        """For each view, shape (columns,): standard deviations, and 0 for a constant column."""
        return self._each("spread")

    @property
    def column_names(self) -> ByView:
        """For each view, a tuple of names, or None."""
        return self._each("names")

    def top(self, k: int) -> Components:
        """The leading `k` components.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> views = np.random.default_rng(0).normal(size=(3, 100, 4))
        >>> ppa.fit_views(views).top(2).maps[0].shape
        (2, 4)
        """
        if (count := as_count(k, "k", least=0)) > len(self):
            raise ValueError(
                f"k is {count}, but there are only {len(self)} components; ask for no more"
            )
        table = for_views(len(self.rank)) | _OWN_FIELDS
        cut = [name for name in vars(self) if "k" in table[name].axes]
        return Components(vars(self) | {name: getattr(self, name)[:count] for name in cut})

    def _matched(self, views: Views) -> dict[str, Data]:
        """By label, leaving out those that were not given."""
        (tables, keys), labels = Given.of(views), list(self._prefixes)
        if keys is None and len(tables) != len(labels):
            raise ValueError(
                f"views has {len(tables)} tables, but the fit had {len(labels)}; give them all, "
                "with None for any that these rows lack"
            )
        if unknown := [key for key in keys or () if key not in self.names]:
            raise ValueError(
                f"views has the key {unknown[0]!r}, but the fit had {list(self.names)}"
            )
        given = dict(zip(keys or self.names, tables, strict=True))
        found = zip(labels, map(given.get, self.names), strict=True)
        return {label: table for label, table in found if table is not None}

    def encode(
        self,
        views: Views,
        *,
        confounds: Data | None = None,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
        labelled: bool = False,
    ) -> ByView:
        """Each view's scores, of shape (n, k), or None for a view that is not given.

        Parameters
        ----------
        views : list or dict of tables
            A list has None, and a dict no key, for any view that these rows lack.
        confounds, missing, trials, dim, labelled
            As in `Pairs.encode_x`.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> found = ppa.fit_views({"a": [1, 2, 3], "b": [1, 3, 2], "c": [2, 3, 7]})
        >>> found.encode({"b": [4]})["b"]
        array([[2.]])
        """
        scores = {
            label: NewViews(self, {label: rows}, confounds, missing, trials, dim, labelled).encode(
                label
            )
            for label, rows in self._matched(views).items()
        }
        return ByView.of(map(scores.get, self._prefixes), self.view_keys)

    def score(
        self,
        views: Views,
        *,
        confounds: Data | None = None,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
    ) -> Floats:
        """Shape (k,): each component's correlation on these rows, which is the held-out check.

        On the fitted rows it is `fitted_correlations`.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> views = [[1, 2, 3, 4], [1, 3, 2, 4], [2, 1, 3, 4]]
        >>> ppa.fit_views(views).score(views).round(3)
        array([0.674])
        """
        given = self._matched(views)
        if absent := [label for label in self._prefixes if label not in given]:
            raise ValueError(f"score needs every view, but {absent[0]} is not given; use encode")
        covariances = NewViews(self, given, confounds, missing, trials, dim).score_covariances()
        return agreement(covariances, None if self.shared_map else self.shares)

    def _statistics(self) -> dict[str, Floats]:
        columns = {"r": self.correlations, "bits": self.information}
        if self.held_out_correlations is not None:
            columns["held-out r"] = self.held_out_correlations
        return columns

    def _shares(self) -> dict[str, Floats]:
        return {
            f"share of {name}": own for name, own in zip(self.names, self.shares.T, strict=True)
        }

    def _is_crowded(self) -> bool:
        """Whether a component's weights and correlations are many for the rows."""
        count = len(self.rank)
        weights = self.rank[0] / count if self.shared_map else sum(self.rank)
        return weights + count * (count - 1) / 2 > (self.n_samples or 0) / 10

    def _report(self, most_rows: int | None) -> Report:
        columns: dict[str, Sequence[str]] = {
            heading: cells(values, ".3f" if heading == "bits" else ".4f")
            for heading, values in self._statistics().items()
        }
        shares, notes = self._shares(), list(reading_notes(self))
        if len(shares) > MOST_SHOWN_VIEWS:
            shares = {"least share": self.shares.min(axis=1), "most": self.shares.max(axis=1)}
        columns |= {heading: cells(values, ".1%") for heading, values in shares.items()}
        if any(self.shrinkage):
            del columns["bits"]
            columns = {"shrunk r": columns.pop("r"), **columns}
            amount = per_view(self.shrinkage, (f"view {name}" for name in self.names))
            notes.append(f"With shrinkage {amount}: the components are the shrunk covariance's.")
        elif np.isnan(self.information).any():
            notes.append(
                "With no more rows than views, the bits would be infinite whatever they held."
            )
        elif len(self) > 1 and len(self.rank) > 2:
            notes.append("The bits of different components do not add up.")
        if len(self) and self.held_out_correlations is None and self._is_crowded():
            notes.append("Chance inflates these at this size; check them by score on new rows.")
        title = f"{counted(len(self), 'component')} of {len(self.rank)} views"
        title += (
            " through one map" * self.shared_map + f", from {counted(self.n_samples or 0, 'row')}"
        )
        return Report(title, columns, notes).by_pair(most_rows, "component")

    def _by_variable(self, of: str, *others: str) -> ByView:
        choices = (*others, "loadings", "maps")
        if not isinstance(of, str) or of not in choices:
            raise ValueError(f"of is {of!r}; give one of {', '.join(map(repr, choices))}")
        return self.maps if of == "maps" else self.loadings

    def to_frame(self, of: str = "components", *, backend: str = "pandas") -> Any:
        """The table of `summary` as a data frame, or every variable's loadings or maps.

        Parameters
        ----------
        of : {"components", "loadings", "maps"}
        backend : {"pandas", "polars", "pyarrow"}

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit_views({"a": [1, 2, 3], "b": [3, 1, 2]}).to_frame("loadings")
          view variable  component 1
        0    a        0          1.0
        1    b        0         -1.0
        """
        matrices = self._by_variable(of, "components")
        if of == "components":
            numbers = {"component": np.arange(1, len(self) + 1)}
            return frame(numbers | self._statistics() | self._shares(), backend)
        each = zip(self.names, views(self), strict=True)
        owners, names = zip(
            *(
                (own, str(name))
                for own, view in each
                for name in view.names or range(len(view.mean))
            ),
            strict=True,
        )
        columns = by_variable(np.hstack(matrices), names, "component")
        return frame({"view": list(owners), **columns}, backend)

    def to_xarray(self, of: str) -> ByView:
        """Each view's "loadings" or "maps", on the grid that the view was given on.

        Examples
        --------
        >>> import numpy as np, xarray as xr, ppa_rs as ppa
        >>> values = np.random.default_rng(0).normal(size=(3, 100, 2, 3))
        >>> fields = [xr.DataArray(own, dims=("time", "lat", "lon")) for own in values]
        >>> dict(ppa.fit_views(fields, k=1).to_xarray("loadings")[2].sizes)
        {'component': 1, 'lat': 2, 'lon': 3}
        """
        each = zip(self._prefixes, self._by_variable(of), strict=True)
        return ByView.of((as_xarray(self, *view, of) for view in each), self.view_keys)

    def __setstate__(self, saved: Fields) -> None:
        fields, count = {n: v for n, v in saved.items() if n != "version"}, len(saved["rank"])
        fields = checked(fields, Components({}), for_views(count) | _OWN_FIELDS, count)
        Model.__init__(self, fields)
        removed = self.confound_coefficients
        uneven = {*map(len, (self.shrinkage, self.pca_sides, self.doubted_directions))} != {count}
        if (
            uneven
            or count < 2
            or (removed is not None and removed.shape[1] != sum(map(len, self.means)))
        ):
            raise ValueError("the views do not fit the other fields")


def agreement(covariances: Floats, shares: Floats | None) -> Floats:
    """From each component's covariance of the views' scores, its correlation.

    Given `shares`, the scores are first scaled to those variances.
    """
    variances = np.einsum("kii->ki", covariances)
    if shares is not None:
        scales = np.sqrt(shares / np.where(variances > 0, variances, np.inf))
        covariances, variances = covariances * scales[:, None] * scales[..., None], shares
    count = covariances.shape[-1]
    between = np.sum(covariances * (1 - np.eye(count)), axis=(1, 2))
    within = (count - 1) * variances.sum(axis=1)
    return np.asarray(np.clip(between / np.where(within > 0, within, np.inf), -1, 1))
