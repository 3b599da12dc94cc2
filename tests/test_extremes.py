"""Arguments at the edges of float64, or of the wrong kind, that random search has tripped on."""

import decimal
import json

import numpy as np
import pandas
import polars
import pyarrow
import pytest
from numpy.testing import assert_allclose

import ppa_rs as ppa


@pytest.fixture
def sides(rng):
    x, noise, confounds = rng.normal(size=(3, 70, 2))
    return x, x + noise, confounds


def test_coefficients_that_would_overflow_are_refused(sides):
    x, y, confounds = sides
    with pytest.raises(ValueError, match="coefficients overflow"):
        ppa.fit(x * 1e200, y, confounds=confounds * 1e-200)


def test_confounds_do_not_make_a_tiny_column_pass_for_constant(sides):
    x, y, confounds = sides
    with pytest.raises(ValueError, match="map overflows"):
        ppa.fit(x * 1e-315, y, confounds=confounds)


@pytest.mark.parametrize("unit", [1e-170, 1e160])
def test_a_process_whose_variance_float64_cannot_hold_is_refused(sides, unit):
    with pytest.raises(ValueError, match="z has a column whose variance"):
        ppa.ARProcess.fit(sides[0] * [1, unit])


@pytest.mark.parametrize("difference", [1e-5, 1e-7, 1e-8, 1e-9, 1e-11])
def test_a_process_fitted_to_nearly_equal_columns_has_their_covariance(rng, difference):
    z = rng.normal(size=(2000, 3))
    z[:, 2] = z[:, 0] + difference * z[:, 2]
    process = ppa.ARProcess.fit(z)
    assert_allclose(process.covariance, np.cov(z.T), atol=0.01)
    assert_allclose(process.mean, z.mean(axis=0), atol=0.01)


def test_a_boolean_is_true_whatever_its_byte(rng, sides):
    raw = rng.choice(np.array([0, 1, 255], np.uint8), size=(70, 2))
    assert_allclose(ppa.fit(raw.view(bool), sides[1]).x_mean, (raw > 0).mean(axis=0))


def test_what_narwhals_refuses_is_refused_by_name(sides):
    x, y, _ = sides
    with pytest.raises(ValueError, match="x has several columns of one name"):
        ppa.fit(pyarrow.table(list(x.T), names=["a", "a"]), y)
    with pytest.raises(TypeError, match="y is a Expr"):
        ppa.fit(x, polars.col("a"))


def test_endless_resamples_of_no_pairs_take_no_time(sides):
    test = ppa.significance(sides[0], np.zeros(70), resamples=2**62, method="permutation")
    assert test.p_values.shape == (0,)


def test_an_empty_frame_in_a_stack_is_refused_by_name(sides):
    with pytest.raises(ValueError, match="y has no columns"):
        ppa.fit(sides[0], pandas.DataFrame(), stack=True)


def test_odd_arguments_to_a_lagged_fit_are_refused_by_name(sides):
    with pytest.raises(ValueError, match="weights is ragged"):
        ppa.fit_lagged(sides[0], lag=1, weights=[[[1], 2]])
    with pytest.raises(TypeError, match="z holds a type"):
        ppa.fit_lagged(np.ndarray, lag=1)


def test_stack_must_be_a_flag_with_any_shrinkage(sides):
    with pytest.raises(TypeError, match="stack is"):
        ppa.fit(*sides[:2], shrinkage="auto", stack=pandas.NA)


def test_a_frame_of_several_columns_is_not_the_weights_of_a_stack(sides):
    x, y, _ = sides
    with pytest.raises(ValueError, match="weights has 2 columns"):
        ppa.fit(x[None], y[None], stack=True, weights=pandas.DataFrame(x**2))


def test_endless_paths_from_one_start_are_refused():
    with pytest.raises(MemoryError, match="paths"):
        ppa.oscillators(1).simulate(2, paths=2**62, start=[0, 0])


def test_a_signalling_nan_is_a_missing_value():
    with pytest.raises(ValueError, match="row 1"):
        ppa.fit([1, decimal.Decimal("sNaN"), 3, 4], [1, 3, 2, 4])


def test_a_class_is_not_a_pair_of_options(sides):
    with pytest.raises(TypeError, match="shrinkage is"):
        ppa.fit(*sides[:2], shrinkage=np.ndarray)


@pytest.mark.parametrize("groups", [[[1], *range(69)], [{}] * 70], ids=["ragged", "unhashable"])
def test_groups_that_are_not_labels_are_refused_by_name(sides, groups):
    with pytest.raises((ValueError, TypeError), match="groups"):
        ppa.cross_validate(*sides[:2], groups=groups)
    with pytest.raises((ValueError, TypeError), match="groups"):
        ppa.fit_lagged(sides[0], lag=1, shrinkage="auto", groups=groups)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_samples", [70]),
        ("n_samples", "many"),
        ("rank", [0.5, 2]),
        ("rank", [-1, 2]),
        ("lag", float("nan")),
        ("shrinkage", 0.5),
        ("x_names", ["one"]),
        ("x_loadings", np.full((2, 2), 1e308)),
        ("x_map", np.full((2, 2), np.inf)),
    ],
)
def test_saved_values_that_no_fit_gives_are_refused(sides, tmp_path, name, value):
    path = tmp_path / "pairs.npz"
    ppa.fit(*sides[:2]).save(path)
    with np.load(path) as archive:
        arrays = dict(archive)
    manifest = json.loads(arrays["manifest"].item())
    (arrays if name in arrays else manifest["values"])[name] = value
    np.savez(path, **arrays | {"manifest": np.array(json.dumps(manifest))})
    with pytest.raises(ValueError, match="is damaged"):
        ppa.load(path)
