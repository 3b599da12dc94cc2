"""The estimator, against scikit-learn's own checks and its CCA."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.cross_decomposition import CCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, permutation_test_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import ppa_rs as ppa
from ppa_rs.sklearn import PPA, MultisetPPA, SparsePPA
from remote_cases import assert_same_pairs, ill_conditioned, two_views

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")


@pytest.fixture
def views(rng):
    x, y = two_views(rng)
    return x * [1, 10, 100, 0.1] + 5, y * [3, 1, 0.2] - 2


def test_passes_every_estimator_check_with_shrinkage():
    results = check_estimator(PPA(shrinkage=0.1))
    assert sum(result["status"] == "passed" for result in results) > 50


def test_without_shrinkage_it_fails_only_the_checks_that_fit_too_few_rows():
    failed = [r for r in check_estimator(PPA(), on_fail=None) if r["status"] == "failed"]
    assert len(failed) <= 3
    for result in failed:
        assert "force a correlation of 1" in str(result["exception"]), result["check_name"]


def test_agrees_with_cca_up_to_each_components_scale(views):
    x, y = views
    ours, theirs = PPA(2).fit(x, y), CCA(2, tol=1e-22, max_iter=20_000).fit(x, y)
    for side, own, other in zip("xy", ours.transform(x, y), theirs.transform(x, y), strict=True):
        scale = np.sum(own * other, axis=0) / (len(x) - 1)
        assert_allclose(own * scale, other, atol=1e-7)
        for name, factor in [
            ("rotations", scale),
            ("loadings", 1 / scale),
            ("weights", np.sign(scale)),
        ]:
            attribute = f"{side}_{name}_"
            assert_allclose(
                getattr(ours, attribute) * factor, getattr(theirs, attribute), atol=1e-6
            )
    rebuilt = [model.inverse_transform(*model.transform(x, y)) for model in (ours, theirs)]
    assert_allclose(np.hstack(rebuilt[0]), np.hstack(rebuilt[1]), atol=1e-5)


@pytest.mark.parametrize("target", [0, slice(None)])
def test_with_all_pairs_it_is_weighted_least_squares(target, views, rng):
    x, y, weights = views[0], views[1][:, target], rng.uniform(0, 3, 600)
    ours, theirs = PPA().fit(x, y, weights), LinearRegression().fit(x, y, weights)
    assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-9)
    assert_allclose(ours.coef_, np.atleast_2d(theirs.coef_), atol=1e-9)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-9)
    assert ours.score(x, y, weights) == pytest.approx(theirs.score(x, y, weights))


def test_pipeline_and_parallel_grid_search(rng):
    x = rng.normal(size=(300, 6))
    y = x[:, :2] * 3 + rng.normal(size=(300, 2))
    pipeline = make_pipeline(StandardScaler(), PPA(), LinearRegression())
    search = GridSearchCV(pipeline, {"ppa__n_components": [1, 2]}, n_jobs=2).fit(x, y)
    assert search.best_params_ == {"ppa__n_components": 2}
    assert search.best_score_ == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(("output", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output_and_names(output, kind, views):
    x = kind(dict(zip("abcd", views[0].T, strict=True)))
    model = clone(PPA(2).set_output(transform=output))
    scores = model.fit_transform(x, views[1])
    assert isinstance(scores, kind)
    assert list(scores.columns) == ["ppa0", "ppa1"]
    assert_allclose(scores, ppa.fit(*views, k=2).encode_x(views[0]), atol=1e-12)
    assert list(model.feature_names_in_) == list(model.pairs_.x_names) == list("abcd")
    with pytest.raises(ValueError, match="feature names"):
        model.transform(x[list("dcba")])


def test_frames_follow_the_rules_of_fit(views):
    x, y = pd.DataFrame(views[0]), pd.DataFrame(views[1], columns=list("uvw"))
    model = PPA().fit(x, y)
    assert model.score(x, y[list("wvu")]) == pytest.approx(model.score(*views))


def test_rows_pair_by_position_whatever_their_labels(views, rng):
    weights = rng.uniform(1, 2, 600)
    x, y, w = (
        pd.DataFrame(views[0]),
        pd.DataFrame(views[1], range(600, 0, -1)),
        pd.Series(weights, range(1, 601)),
    )
    for model in (PPA().fit(x, y, w), PPA().partial_fit(x, y, w)):
        assert_allclose(model.correlations_, ppa.fit(*views, weights=weights).correlations)
        assert_allclose(model.transform(x, y), model.transform(*views))
        assert model.score(x, y, w) == pytest.approx(model.score(*views, weights))
    assert permutation_test_score(PPA(), x, y, n_permutations=4)[2] == 1 / 5


def test_shapes_of_frames_and_too_many_components(views):
    x, y = views
    assert PPA().fit(x, pa.chunked_array([y[:, 0]])).predict(x).shape == (600,)
    with pytest.raises(ValueError, match="Reshape your data"):
        PPA().fit(pd.Series(x[:, 0]), y)
    with pytest.raises(ValueError, match=r"n_components is 4, .* at most 3"):
        PPA(4).fit(x, y)


def test_fit_is_as_accurate_and_as_careful_as_the_function(views):
    x, y = ill_conditioned(*two_views(np.random.default_rng(1)))
    assert_same_pairs(PPA().fit(x, y).pairs_, ppa.fit(x, y), 1e-15)
    automatic = PPA(shrinkage="auto").fit(*views).pairs_
    assert automatic.shrinkage == ppa.fit(*views, shrinkage="auto").shrinkage
    with pytest.raises(ValueError, match="missing value"):
        PPA().fit(np.ma.masked_greater(x, 2), y)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_partial_fit_goes_on_from_what_was_seen(start, views, rng):
    (x, y), weights = views, rng.integers(0, 4, 600)
    model = getattr(PPA(2, shrinkage=0.1), start)(x[:100], y[:100], weights[:100])
    for rows in (slice(100, 101), slice(101, 600)):
        model = pickle.loads(pickle.dumps(model)).partial_fit(x[rows], y[rows], weights[rows])
    assert_same_pairs(model.pairs_, ppa.fit(x, y, k=2, shrinkage=0.1, weights=weights))
    assert model.fit(x[:50], y[:50]).partial_fit(x[:5], y[:5]).pairs_.n_samples == 55


def test_partial_fit_waits_for_enough_rows_and_survives_a_bad_chunk(views):
    x, y = views
    model = PPA().partial_fit(x[:3], y[:3])
    with pytest.raises(NotFittedError):
        model.transform(x)
    with pytest.raises(ValueError, match="missing value"):
        model.partial_fit(x[:5] * np.nan, y[:5])
    assert_same_pairs(model.partial_fit(x[3:], y[3:]).pairs_, ppa.fit(x, y))


def test_partial_fit_never_forgets_a_fit_in_silence(views):
    x, y = views
    wide, lazy = PPA(shrinkage=0.5).fit(x[:3], y[:3]), PPA().fit(da.from_array(x), y)
    assert_same_pairs(lazy.pairs_, ppa.fit(x, y))
    for model in (wide, lazy):
        with pytest.raises(ValueError, match="cannot go on"):
            model.partial_fit(x, y)


@pytest.mark.parametrize(
    "estimator", [SparsePPA(keep=2), MultisetPPA(1, shrinkage=0.1)], ids=["sparse", "multiset"]
)
def test_the_other_estimators_pass_every_check(estimator):
    assert sum(result["status"] == "passed" for result in check_estimator(estimator)) > 40


def test_a_grid_search_finds_how_many_variables_matter(rng):
    x = pd.DataFrame(rng.normal(size=(120, 40))).add_prefix("g")
    y = x[["g3", "g8", "g30"]].sum(axis=1) + 0.5 * rng.normal(size=120)
    best = GridSearchCV(SparsePPA(), {"keep": [1, 3, 30]}, cv=3).fit(x, y).best_estimator_
    assert list(x.columns[best.support_]) == best.pairs_.x_selected[0] == ["g3", "g8", "g30"]


def test_the_multiset_estimator_cuts_x_into_its_views(rng):
    x = pd.DataFrame(rng.normal(size=(80, 9)).cumsum(axis=1)).add_prefix("c")
    views = np.hsplit(x.to_numpy(), [2, 6])
    found, expected = MultisetPPA(views=[2, 4, 3]).fit(x), ppa.fit_views(views)
    assert_allclose(found.transform(x), np.hstack(expected.encode(views)), atol=1e-10)
    assert_allclose(found.score(x), expected.correlations.mean())
    with pytest.raises(ValueError, match="X has 9 feature"):
        MultisetPPA(views=[2, 4]).fit(x)
