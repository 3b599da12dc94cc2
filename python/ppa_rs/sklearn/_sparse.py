"""The estimator for sparse pairs."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._api.deferred import fit_sparse
from .._base.options import (
    Keep,
    ShrinkageOrAuto,
    WeightKind,
    as_count,
    as_keep,
    is_auto,
)
from .._data.arrays import Data
from ._input import checked, features, unlabelled


class SparsePPA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Sparse canonical correlation analysis as a transformer; see `ppa_rs.fit_sparse`.

    Parameters
    ----------
    n_components : int
    keep : int, (int, int) or "auto"
        The variables in each map; all of a side's, if it has fewer.
    shrinkage, weight_kind
        As in `ppa_rs.fit_sparse`.

    Attributes
    ----------
    pairs_ : SparsePairs
        The whole result.
    support_ : array of shape (p,)
        Whether some pair uses each column of X.

    Examples
    --------
    >>> from ppa_rs.sklearn import SparsePPA
    >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 5], [4, 3]], [1, 1, 4, 8, 6]
    >>> SparsePPA(keep=1).fit(X, y).support_
    array([False,  True])
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        keep: Keep = 10,
        shrinkage: ShrinkageOrAuto = None,
        weight_kind: WeightKind = None,
    ) -> None:
        self.n_components = n_components
        self.keep = keep
        self.shrinkage = shrinkage
        self.weight_kind = weight_kind

    def fit(self, X: Data, y: Data, sample_weight: ArrayLike | None = None) -> SparsePPA:
        """Find the pairs of X, of shape (n, p), and y, of shape (n, q) or (n,).

        Examples
        --------
        >>> from ppa_rs.sklearn import SparsePPA
        >>> SparsePPA().fit([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0]).pairs_.correlations
        array([0.5])
        """
        if y is None:
            raise ValueError("SparsePPA requires y to be passed, but the target y is None")
        X, y = features(self, X, reset=True, least=2), checked(y, "y", least=2)
        widths = self.n_features_in_, (*getattr(y, "shape", (0,)), 1)[1]
        keep = self.keep if is_auto(self.keep) else tuple(map(min, as_keep(self.keep), widths))
        self.pairs_ = fit_sparse(
            unlabelled(X, "X"),
            y,
            keep=keep,  # type: ignore[arg-type]
            k=as_count(self.n_components, "n_components"),
            shrinkage=self.shrinkage,
            weights=unlabelled(sample_weight, "sample_weight"),
            weight_kind=self.weight_kind,
        )
        self.support_, self._n_features_out = self.pairs_.x_map.any(axis=0), len(self.pairs_)
        return self

    def transform(self, X: Data, y: Data | None = None) -> Any:
        """The scores of X, of shape (n, k); with y, the scores of X and of y.

        Examples
        --------
        >>> from ppa_rs.sklearn import SparsePPA
        >>> SparsePPA().fit([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0]).transform([[4.0]])
        array([[2.]])
        """
        check_is_fitted(self)
        scores = self.pairs_.encode_x(features(self, X))
        return scores if y is None else (scores, self.pairs_.encode_y(checked(y, "y")))

    def score(self, X: Data, y: Data) -> float:
        """The mean of the pairs' correlations on these rows.

        Examples
        --------
        >>> from ppa_rs.sklearn import SparsePPA
        >>> x, y = [[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0]
        >>> round(SparsePPA().fit(x, y).score(x, y), 2)
        0.5
        """
        check_is_fitted(self)
        found = self.pairs_.score(unlabelled(features(self, X), "X"), checked(y, "y"))
        return float(found.mean()) if len(found) else 0.0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags
