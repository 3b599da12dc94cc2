"""The stream of one or more tables."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from ..._base.options import (
    Lags,
    Missing,
    PerView,
    WeightKind,
    as_count,
    as_lags,
    solver_for_views,
)
from ..._data.arrays import Data, Floats, Moments
from ..._data.views import view_names
from ..._model.components import Components, view_prefixes
from ..._model.decomposition import views
from ..._model.pairs import Pairs
from ..._model.pairwise import Pairwise
from ..tasks import task_of
from .stream import Stream


class Covariance(Stream):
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
