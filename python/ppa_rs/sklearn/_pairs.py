"""The estimator for ordinary pairs."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    MultiOutputMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_array, check_is_fitted

from .._base import core
from .._base.options import (
    Pca,
    ShrinkageOrAuto,
    WeightKind,
    as_count,
    as_solver,
    is_auto,
    with_weight_kind,
)
from .._data.arrays import Data, Floats, Moments
from .._data.reader import read_pair
from .._data.tables import as_table
from .._fit.rows import fit_rows, with_input
from .._fit.streams import Covariance
from .._inference.shrinkage import chosen_shrinkage
from .._model.fields import with_held_out
from .._model.new_rows import decoding
from .._model.pairs import Pairs
from ._input import checked, features, needs_our_reader, unlabelled


class PPA(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    RegressorMixin,  # type: ignore[misc]
    MultiOutputMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """Canonical correlation analysis as a transformer and a regressor.

    It stands in for ``sklearn.cross_decomposition.CCA``, but is solved exactly, its scores have
    unit variance, and `fit_transform` returns the x scores alone, so that pipelines work.

    Parameters
    ----------
    n_components : int, optional
        The number of pairs, if the ranks allow that many. By default, all.
    shrinkage, epsilon, pca, weight_kind
        As in `ppa_rs.fit`.

    Attributes
    ----------
    pairs_ : Pairs
        The whole result.
    correlations_ : array of shape (k,)
    x_rotations_, y_rotations_ : arrays of shape (p, k) and (q, k)
        From standardised variables to scores.
    x_loadings_, y_loadings_ : arrays of shape (p, k) and (q, k)
        Each variable's correlation with each pair's scores.
    x_weights_, y_weights_ : arrays of shape (p, k) and (q, k)
        The rotations made orthonormal, one after another.
    coef_, intercept_ : arrays of shape (q, p) and (q,)
        ``predict(X)`` is ``X @ coef_.T + intercept_``.

    Examples
    --------
    >>> from ppa_rs.sklearn import PPA
    >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 5], [4, 3]], [1, 1, 4, 8, 6]
    >>> PPA().fit(X, y).predict([[2, 3]]).round(2)
    array([4.92])
    """

    pairs_: Pairs
    weight_kind: WeightKind = None  # The pickles of 0.1 have none.
    # What `partial_fit` goes on from: its own stream, or else the moments that `fit` took, with
    # each column's precision.
    _stream: Covariance | None = None
    _moments: tuple[Moments, Floats] | None = None

    def __init__(
        self,
        n_components: int | None = None,
        *,
        shrinkage: ShrinkageOrAuto = None,
        epsilon: float | None = None,
        pca: Pca = None,
        weight_kind: WeightKind = None,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.epsilon = epsilon
        self.pca = pca
        self.weight_kind = weight_kind

    def fit(self, X: Data, y: Data, sample_weight: ArrayLike | None = None) -> PPA:
        """Find the pairs of X, of shape (n, p), and y, of shape (n, q) or (n,).

        `sample_weight`, of shape (n,), is as `weights` in `ppa_rs.fit`.

        Examples
        --------
        >>> from ppa_rs.sklearn import PPA
        >>> x, y = [[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0]
        >>> PPA().fit(x, y).correlations_
        array([0.5])
        """
        X, y = self._training_rows(X, y, reset=True, least=2)
        options, weights = self._options(), unlabelled(sample_weight, "sample_weight")
        auto = is_auto(shrinkage := options.pop("shrinkage"))
        reading = {"weights": weights, "weight_kind": self.weight_kind}
        rows = read_pair(X, y, advice="", **reading)
        held_out = None
        if auto:
            shrinkage, held_out = chosen_shrinkage(rows, **options)
        solver = with_weight_kind(as_solver(shrinkage=shrinkage, **options), rows.weight_kind)
        if rows.place is not None or rows.weight_exponent or any(s.adjusts for s in rows.schemas):
            fields = fit_rows(rows, solver)
        else:
            fields, self._moments = core.fit_keeping_moments(rows, solver)
            fields = with_input(fields, rows)
        self.pairs_ = Pairs(with_held_out(fields, held_out))
        return self

    def partial_fit(self, X: Data, y: Data, sample_weight: ArrayLike | None = None) -> PPA:
        """Add rows to those seen so far, by `fit` too, and find the pairs of them all.

        The estimator counts as fitted once there are rows enough. A refused chunk changes nothing.

        Examples
        --------
        >>> from ppa_rs.sklearn import PPA
        >>> x, y = [[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0]
        >>> PPA().partial_fit(x, y).partial_fit(x, y).pairs_.n_samples
        6
        """
        if is_auto(self.shrinkage):
            raise ValueError('shrinkage="auto" needs all the rows; give partial_fit a number')
        first = self._stream is None and not self.__sklearn_is_fitted__()
        X, y = self._training_rows(X, y, reset=first, least=1)
        if first:
            widths = self.n_features_in_, 1 if self._flat_target else y.shape[1]
            stream = Covariance(*widths, weight_kind=self.weight_kind)
        else:
            stream = self._resumed() if self._stream is None else copy.deepcopy(self._stream)
        stream.update(X, y, weights=unlabelled(sample_weight, "sample_weight"))
        options = self._options()
        regularised = self.pca is not None or np.any(self.shrinkage)
        # Until two rows differ, there is nothing for even a regularised fit to find. Once fitted it
        # is solved or refused, since heavy weights can make a stream unready again.
        if self.__sklearn_is_fitted__() or stream.ready or (regularised and _varies(stream)):
            self.pairs_ = stream.pairs(**options)
        self._stream, self._moments = stream, None
        return self

    def _resumed(self) -> Covariance:
        """A stream that holds the rows which `fit` saw."""
        if self._moments is None:
            raise ValueError(
                "partial_fit cannot go on from this fit, which kept no covariance (its rows were "
                "wide, remote or in extreme units); give every chunk to partial_fit of a clone"
            )
        return Covariance._from_moments(*self._moments, self.pairs_, self.weight_kind)

    def transform(self, X: Data, y: Data | None = None) -> Any:
        """The scores of X, of shape (n, k); with y, the scores of X and of y.

        Examples
        --------
        >>> from ppa_rs.sklearn import PPA
        >>> x, y = [[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0]
        >>> PPA().fit(x, y).transform([[4.0]])
        array([[2.]])
        """
        check_is_fitted(self)
        scores = self.pairs_.encode_x(features(self, X))
        return scores if y is None else (scores, self.pairs_.encode_y(checked(y, "y")))

    def inverse_transform(self, X: Data, y: Data | None = None) -> Any:
        """Rows of X from their scores, of shape (n, k); with y's scores, rows of X and of y.

        Examples
        --------
        >>> from ppa_rs.sklearn import PPA
        >>> x, y = [[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0]
        >>> PPA().fit(x, y).inverse_transform([[2.0]])
        array([[4.]])
        """
        check_is_fitted(self)
        x_rows = self.pairs_.decode_x(check_array(X, input_name="X"))
        return (
            x_rows if y is None else (x_rows, self.pairs_.decode_y(check_array(y, input_name="y")))
        )

    def predict(self, X: Data) -> Floats:
        """y as well as the pairs can tell it, shaped as in `fit`. With all, it is least squares.

        Examples
        --------
        >>> from ppa_rs.sklearn import PPA
        >>> x, y = [[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0]
        >>> PPA().fit(x, y).predict([[4.0]])
        array([3.])
        """
        check_is_fitted(self)
        predicted: Floats = self.pairs_.predict(features(self, X))
        return predicted[:, 0] if self._flat_target else predicted

    def score(self, X: Data, y: Data, sample_weight: ArrayLike | None = None) -> float:
        """The R² of `predict`, averaged over y's columns. ``pairs_.score`` gives correlations.

        Examples
        --------
        >>> from ppa_rs.sklearn import PPA
        >>> x, y = [[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0]
        >>> round(PPA().fit(x, y).score(x, y), 2)
        0.25
        """
        check_is_fitted(self)
        if needs_our_reader(y):
            y = np.asarray(as_table(y, "y", len(self.pairs_.y_mean), self.pairs_.y_names))
        return float(super().score(X, y, sample_weight))

    @property
    def correlations_(self) -> Floats:
        """Shape (k,): the correlation of each pair."""
        return self.pairs_.correlations

    @property
    def x_rotations_(self) -> Floats:
        """Shape (p, k): the map from standardised X to its scores."""
        return (self.pairs_.x_map * self.pairs_.x_spread).T

    @property
    def y_rotations_(self) -> Floats:
        """Shape (q, k): the map from standardised y to its scores."""
        return (self.pairs_.y_map * self.pairs_.y_spread).T

    @property
    def x_loadings_(self) -> Floats:
        """Shape (p, k): the correlation of each column of X with its scores."""
        return self.pairs_.x_loadings.T

    @property
    def y_loadings_(self) -> Floats:
        """Shape (q, k): the correlation of each column of y with its scores."""
        return self.pairs_.y_loadings.T

    @property
    def x_weights_(self) -> Floats:
        """Shape (p, k): `x_rotations_`, made orthonormal."""
        return _orthonormal(self.x_rotations_)

    @property
    def y_weights_(self) -> Floats:
        """Shape (q, k): `y_rotations_`, made orthonormal."""
        return _orthonormal(self.y_rotations_)

    @property
    def coef_(self) -> Floats:
        """Shape (q, p): the linear part of `predict`."""
        _, decoder = decoding(self.pairs_)
        return decoder @ self.pairs_.x_map

    @property
    def intercept_(self) -> Floats:
        """Shape (q,): the constant part of `predict`."""
        return np.ravel(self.pairs_.predict(np.zeros((1, self.n_features_in_))))

    @property
    def _n_features_out(self) -> int:
        return len(self.pairs_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "pairs_")

    def _options(self) -> dict[str, Any]:
        k = None if self.n_components is None else as_count(self.n_components, "n_components")
        return {"k": k, "shrinkage": self.shrinkage, "epsilon": self.epsilon, "pca": self.pca}

    def _training_rows(self, X: Data, y: Data, reset: bool, least: int) -> tuple[Data, Data]:
        if y is None:
            raise ValueError("PPA requires y to be passed, but the target y is None")
        if reset:
            for learned in ("pairs_", "_stream", "_moments"):
                self.__dict__.pop(learned, None)
        X, y = features(self, X, reset, least), checked(y, "y", least)
        if reset:
            self._flat_target = len(getattr(y, "shape", ())) < 2  # An Arrow column has no shape.
        most = min(self.n_features_in_, 1 if self._flat_target else y.shape[1])
        if (self._options()["k"] or 0) > most > 0:
            raise ValueError(
                f"n_components is {self.n_components}, but the narrower of X and y allows at most "
                f"{most}; lower it, or leave it out"
            )
        return unlabelled(X, "X"), y


def _varies(stream: Covariance) -> bool:
    try:
        return bool(stream.matrix.any())
    except ValueError:  # Too few rows for a covariance.
        return False


def _orthonormal(columns: Floats) -> Floats:
    basis, triangle = np.linalg.qr(columns)
    return np.asarray(basis * np.copysign(1.0, triangle.diagonal()))
