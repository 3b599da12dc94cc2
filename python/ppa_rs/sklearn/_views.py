"""The estimator for many views."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from .._api.deferred import fit_views
from .._base.options import (
    PerView,
    WeightKind,
    as_count,
)
from .._data.arrays import Data, Floats
from ._input import features, unlabelled


class MultisetPPA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Multiset canonical correlation analysis as a transformer; see `ppa_rs.fit_views`.

    X holds the views side by side, so that splitters and pipelines treat them as one table.

    Parameters
    ----------
    n_components : int, optional
    views : int, or list of int
        Into how many views of nearly equal width to cut X, or the width of each.
    shared_map, shrinkage, epsilon, pca, weight_kind
        As in `ppa_rs.fit_views`.

    Attributes
    ----------
    result_ : Components
        The whole result.

    Examples
    --------
    >>> import numpy as np
    >>> from ppa_rs.sklearn import MultisetPPA
    >>> X = np.random.default_rng(0).normal(size=(100, 12))
    >>> MultisetPPA(2, views=[3, 4, 5]).fit_transform(X).shape
    (100, 6)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        views: int | Sequence[int] = 2,
        shared_map: bool = False,
        shrinkage: PerView | Literal["auto"] = None,
        epsilon: float | None = None,
        pca: PerView = None,
        weight_kind: WeightKind = None,
    ) -> None:
        self.n_components = n_components
        self.views = views
        self.shared_map = shared_map
        self.shrinkage = shrinkage
        self.epsilon = epsilon
        self.pca = pca
        self.weight_kind = weight_kind

    def fit(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> MultisetPPA:
        """Find the components of the views in X. y is ignored.

        Examples
        --------
        >>> from ppa_rs.sklearn import MultisetPPA
        >>> MultisetPPA().fit([[1, 1], [2, 3], [3, 2]]).result_.correlations
        array([0.5])
        """
        X, width = features(self, X, reset=True, least=2), self.n_features_in_
        if isinstance(self.views, Sequence | np.ndarray):
            edges = np.cumsum([0, *(as_count(own, "a width in views") for own in self.views)])
        else:
            count = min(as_count(self.views, "views"), width + 1)
            edges = np.arange(count + 1) * width // count
        if edges[-1] != width or not np.diff(edges).all():
            raise ValueError(
                f"views is {self.views!r}, but X has {width} feature(s); give widths that add up "
                "to that, or a count of views no larger"
            )
        self._edges, k = edges.tolist(), self.n_components
        self.result_ = fit_views(
            self._views(X),
            k=None if k is None else as_count(k, "n_components"),
            shared_map=self.shared_map,
            shrinkage=self.shrinkage,
            epsilon=self.epsilon,
            pca=self.pca,
            weights=unlabelled(sample_weight, "sample_weight"),
            weight_kind=self.weight_kind,
        )
        self._n_features_out = len(self.result_) * len(self.result_.rank)
        return self

    def _views(self, X: Data) -> list[Data]:
        parts = (slice(*ends) for ends in itertools.pairwise(self._edges))
        return [_safe_indexing(X, part, axis=1) for part in parts]

    def transform(self, X: Data) -> Floats:
        """Shape (n, views × k): each view's scores in turn.

        Examples
        --------
        >>> from ppa_rs.sklearn import MultisetPPA
        >>> MultisetPPA().fit([[1, 1], [2, 3], [3, 2]]).transform([[4, 1]])
        array([[ 2., -1.]])
        """
        check_is_fitted(self)
        return np.hstack(self.result_.encode(self._views(features(self, X))))

    def score(self, X: Data, y: None = None) -> float:
        """The mean of the components' correlations on these rows.

        Examples
        --------
        >>> from ppa_rs.sklearn import MultisetPPA
        >>> X = [[1, 1], [2, 3], [3, 2]]
        >>> round(MultisetPPA().fit(X).score(X), 2)
        0.5
        """
        check_is_fitted(self)
        found = self.result_.score(self._views(features(self, X)))
        return float(found.mean()) if len(found) else 0.0
