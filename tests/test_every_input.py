"""Each public call on each kind of input: the result of plain arrays, or advice that works."""

import io
import pickle
import re

import array_api_strict as strict
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr

import ppa_rs as ppa
from ppa_rs.sklearn import PPA
from remote_cases import series

ROWS = 96
DATES = pd.date_range("2020", periods=ROWS, name="time")


def frame(array):
    return pd.DataFrame(array, DATES).rename(columns=str)


def field(array):
    return xr.DataArray(array.T, {"time": DATES}, (f"of {array.shape[1]}", "time"))


KINDS = {
    "lists": np.ndarray.tolist,
    "masked": lambda a: np.ma.masked_equal(np.nan_to_num(a, nan=-9999), -9999),
    "masked rows": lambda a: [
        np.ma.masked_invalid(row) if np.isnan(row).any() else row for row in a
    ],
    "pandas": frame,
    "panel": lambda a: pd.concat({"one firm": frame(a)}),
    "nullable": lambda a: frame(a).astype("Float64"),
    "Polars": lambda a: pl.from_pandas(frame(a)),
    "lazy Polars": lambda a: pl.from_pandas(frame(a)).lazy(),
    "Arrow with an index": lambda a: pa.table(frame(a)),
    "xarray": field,
    "Dataset": lambda a: field(a).to_dataset(f"of {a.shape[1]}"),
    "lazy xarray": lambda a: field(a).chunk(time=50),
    "Dask": lambda a: da.from_array(a, chunks=(50, 2)),
    "Dask frame": lambda a: dd.from_pandas(frame(a), npartitions=2),
    "device": lambda a: strict.asarray(a, device=strict.Device("device1")),
    "sparse": scipy.sparse.csr_array,
}
SEVERAL = {"3-D": lambda a: a.reshape(4, ROWS // 4, -1), "list of tables": lambda a: np.split(a, 4)}
SEVERAL |= {
    f"list of {kind}": lambda a, kind=kind: [KINDS[kind](a)[i : i + 24] for i in range(0, ROWS, 24)]
    for kind in ("masked", "pandas", "sparse")
}

ADVICE = {
    r"\.collect\(\)": lambda v: v.collect(),
    r"\.compute\(\)": lambda v: v.compute(),
    r"\.toarray\(\)": lambda v: v.toarray(),
    r"\.to_dataarray\(\)": lambda v: v.to_dataarray(),
    r"np\.reshape\(\S+, \(-1": lambda v: np.reshape(v, (ROWS, -1)),
    r"np\.concatenate\(": np.concatenate,
    r"np\.ma\.concatenate\(": np.ma.concatenate,
    r"pandas\.concat\(": pd.concat,
    r"scipy\.sparse\.vstack\(": scipy.sparse.vstack,
    r"\.toarray\(\) for table in": lambda v: [table.toarray() for table in v],
    r"row, pass np\.array\(": np.array,
    r"row, pass np\.ma\.stack\(": np.ma.stack,
    r"transpose the arrays": lambda v: v.T,
}


def numbers(result):
    if isinstance(result, list | tuple):
        return np.concatenate(list(map(numbers, result)))
    if hasattr(result, "n_samples") and hasattr(result, "correlations"):
        return np.append(result.correlations, result.n_samples)
    if hasattr(result, "to_device") and not isinstance(result, np.ndarray):
        result = result.to_device(strict.Device("CPU_DEVICE"))
    return np.asarray(result).ravel()


def streamed(stream, *tables, **options):
    stream.update(*tables, **options)
    return stream.matrix


def on_rows(method, sides=1):
    """A method of a fit to plain arrays, whose columns are therefore matched by position."""

    def call(x, y, fitted, x_lags=None, weights=None, **options):
        tables = {"encode_y": [y]}.get(method, [x, y][:sides])
        tables = [tables] if isinstance(fitted, ppa.Components) else tables
        return getattr(fitted, method)(*tables, **options)

    return call


def views(x, y, x_lags=None, **options):
    return ppa.fit_views([x, y], lags=x_lags and {0: x_lags}, **options)


def sparse_pairs(x, y, **options):
    return ppa.fit_sparse(x, y, keep=2, seed=0, **options)


def nonlinear(x, y, **options):
    return ppa.fit_nonlinear(x, y, features=8, shrinkage=0.1, bandwidth=1.0, **options)


def process(x, y, **options):
    return ppa.ARProcess.fit(x, order=2, **options)


FIT = "weights confounds groups missing x_lags"
CALLS = {
    "fit": (ppa.fit, FIT),
    "auto": (lambda x, y, **o: ppa.fit(x, y, shrinkage="auto", **o), FIT),
    "bits": (ppa.mutual_information, FIT),
    "stack": (lambda x, y, **o: ppa.fit(x, y, stack=True, **o), "confounds missing x_lags"),
    "lagged": (lambda x, y, **o: ppa.fit_lagged(x, lag=2, **o), "weights confounds missing"),
    "process": (lambda x, y, **o: process(x, y, **o).coefficients, "missing"),
    "forecast": (lambda x, y, fitted, missing=None: fitted.forecast(x, 2).mean, "missing"),
    "transfer": (lambda x, y, **o: ppa.transfer_entropy(x, order=2, **o).bits, "missing"),
    "views": (views, FIT),
    "views encode": (on_rows("encode", 2), "confounds missing x_lags"),
    "views score": (on_rows("score", 2), "confounds missing x_lags"),
    "pairwise": (lambda x, y, **o: ppa.pairwise([x, y], **o).cka, "weights confounds missing"),
    "sparse": (sparse_pairs, FIT),
    "sparse encode": (on_rows("encode_x"), "confounds missing x_lags"),
    "sparse score": (on_rows("score", 2), "confounds missing x_lags"),
    "nonlinear": (nonlinear, "weights groups missing x_lags"),
    "nonlinear encode": (on_rows("encode_x"), "missing x_lags"),
    "nonlinear score": (on_rows("score", 2), "missing x_lags"),
    "bound": (lambda x, y, **o: ppa.information_bound(x, y, **o).bits, "groups missing x_lags"),
    "encode_x": (on_rows("encode_x"), "confounds missing x_lags"),
    "encode_y": (on_rows("encode_y"), "confounds missing"),
    "predict": (on_rows("predict"), "confounds missing x_lags"),
    "score": (on_rows("score", 2), "confounds missing x_lags"),
    "signal": (on_rows("signal", 2), "confounds missing x_lags"),
    "stream": (lambda x, y, **o: streamed(ppa.Covariance(3, 2), x, y, **o), "weights"),
    "stream with lags": (
        lambda x, y, **o: streamed(ppa.Covariance(3, 2, x_lags=[0, 3]), x, y, **o),
        "weights",
    ),
    "lagged stream": (
        lambda x, y, **o: streamed(ppa.LaggedCovariance(3, lag=2), x, **o),
        "weights",
    ),
    "rolling bits": (lambda x, y, **o: ppa.rolling_information(x, y, window=90, **o), "missing"),
    "rolling": (lambda x, y, **o: ppa.rolling_covariance(x, y, window=90, **o), "missing"),
    "gaussianize": (lambda x, y, **o: ppa.gaussianize(x, **o), "missing"),
    "significance": (
        lambda x, y, **o: ppa.significance(x, y, resamples=40, seed=0, **o).p_values,
        "confounds groups missing",
    ),
    "bootstrap": (
        lambda x, y, **o: ppa.bootstrap(x, y, resamples=40, seed=0, **o).correlations,
        "confounds groups missing",
    ),
    "cross_validate": (
        lambda x, y, **o: ppa.cross_validate(x, y, shrinkage=0.1, **o).correlations,
        "confounds groups missing",
    ),
    "estimator": (lambda x, y, weights=None: PPA().fit(x, y, weights).pairs_, "weights"),
}
METHODS = {
    **dict.fromkeys(("encode_x", "encode_y", "predict", "score", "signal"), ppa.fit),
    **dict.fromkeys(("views encode", "views score"), views),
    **dict.fromkeys(("sparse encode", "sparse score"), sparse_pairs),
    **dict.fromkeys(("nonlinear encode", "nonlinear score"), nonlinear),
    "forecast": process,
}
"""The fit whose result each of these is a method of."""
TAKE_ONE = sorted(CALLS.keys() - {"stack", "lagged", "process", "transfer", "estimator", *METHODS})
TAKE_GAPS = [name for name, (_, options) in CALLS.items() if "missing" in options]
CANNOT_FILL = {"stack", "rolling", "rolling bits", "gaussianize", "process", "forecast", "transfer"}
CANNOT_FILL |= {"nonlinear", "nonlinear encode", "nonlinear score", "bound"}


def arguments(name, missing):
    """The tables, and the other options; without `missing`, none of those."""
    rng = np.random.default_rng(0)
    x, y, c = np.hsplit(series(rng, ROWS, 6), [3, 5])
    names = CALLS[name][1].split() if missing else []
    if "missing" in names:
        x[40, 1] = y[3, 0] = np.nan
    tables = {"x": x, "y": y, "confounds": c, "weights": rng.uniform(1, 2, (ROWS, 1))}
    tables = {key: table for key, table in tables.items() if key in ("x", "y", *names)}
    options = {"groups": np.arange(ROWS) // 6, "missing": missing, "x_lags": [0, 3]}
    options = {key: value for key, value in options.items() if key in names}
    if name in METHODS:
        options["fitted"] = METHODS[name](**tables, **options)
    return tables, options


def following_advice(call, tables, options):
    for _ in range(2):
        try:
            return call(**tables, **options)
        except (TypeError, ValueError) as error:
            remedies = [remedy for words, remedy in ADVICE.items() if re.search(words, str(error))]
            if not remedies:
                raise
        tables = {key: remedies[0](table) for key, table in tables.items()}
    return call(**tables, **options)


@pytest.mark.parametrize(
    ("name", "missing"),
    [(name, None) for name in CALLS if name not in METHODS]
    + [(name, "drop") for name in CALLS]
    + [(name, "impute") for name in TAKE_GAPS if name not in CANNOT_FILL],
)
def test_every_kind_of_input(name, missing):
    call = CALLS[name][0]
    kinds = KINDS | SEVERAL if name in TAKE_ONE else KINDS
    if name == "estimator":  # It reads as scikit-learn does, which has its own errors for these.
        kinds = {kind: make for kind, make in kinds.items() if kind not in ("Dataset", "sparse")}
    tables, options = arguments(name, missing)
    expected, failures = numbers(call(**tables, **options)), []
    for kind, make in kinds.items():
        given = {key: make(table) for key, table in tables.items()}
        try:
            with dask.config.set(scheduler="synchronous"):
                found = numbers(following_advice(call, given, options))
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
        except Exception as error:
            failures.append(f"{kind}: {error!r:.300}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("name", sorted(CANNOT_FILL - {"forecast"}))
def test_a_call_that_cannot_fill_gaps_offers_to_drop_them(name):
    tables, options = arguments(name, "drop")
    with pytest.raises(ValueError, match='"drop"'):
        CALLS[name][0](**tables, **options | {"missing": "impute"})


@pytest.mark.parametrize("name", sorted(METHODS.keys() - CANNOT_FILL))
def test_a_reopened_model_fills_new_rows_unasked(name):
    tables, options = arguments(name, "impute")
    call, fitted, file = CALLS[name][0], options.pop("fitted"), io.BytesIO()
    expected = numbers(call(**tables, **options, fitted=fitted))
    dropped = numbers(call(**tables, **options | {"missing": "drop"}, fitted=fitted))
    assert not np.allclose(expected, dropped, equal_nan=True)
    fitted.save(file)
    del options["missing"]
    for model in (ppa.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(numbers(call(**tables, **options, fitted=model)), expected)


@pytest.mark.parametrize("name", TAKE_ONE)
def test_every_option_that_a_refusal_names_exists(name):
    tables, options = arguments(name, None)
    given = {key: SEVERAL["3-D"](table) for key, table in tables.items()}
    with pytest.raises(ValueError, match="axes") as caught:
        CALLS[name][0](**given)
    for option, value in (("trials", "pool"), ("stack", True)):
        if f"{option}=" in str(caught.value):  # Eight trials are enough for any test.
            eight = {key: table.reshape(8, ROWS // 8, -1) for key, table in tables.items()}
            CALLS[name][0](**eight, **options, **{option: value})


def test_what_is_no_sample_gets_no_advice_on_columns():
    with pytest.raises(TypeError, match="q holds complex numbers; give real ones"):
        ppa.lyapunov(np.eye(2) / 2, np.eye(2) * 1j)


def test_a_mask_counts_at_any_depth(rng):
    x, y = np.hsplit(series(rng, ROWS, 5), [3])
    masked = np.ma.masked_equal(np.where(np.arange(ROWS)[:, None] == 7, -9999, x), -9999)
    expected = ppa.fit(np.delete(x, 7, axis=0), np.delete(y, 7, axis=0)).correlations
    for nested, member in (([x, masked], 1), ([[x, x], [x, list(masked)]], (1, 1))):
        stack = ppa.fit(nested, y, stack=True, missing="drop")
        np.testing.assert_allclose(stack[member].correlations, expected)


def test_a_stack_is_broadcast(rng):
    x, y = rng.normal(size=(3, 1, 40, 2)), rng.normal(size=(4, 40, 3))
    c = rng.normal(size=(3, 1, 40, 1))
    stack = ppa.fit(x, y, confounds=c, stack=True)
    assert stack.correlations.shape == (3, 4, 2)
    alone = ppa.fit(x[2, 0], y[1], confounds=c[2, 0])
    np.testing.assert_allclose(stack[2, 1].x_map, alone.x_map)


def test_a_column_of_a_multiindex_is_found_again(rng):
    columns = pd.MultiIndex.from_product([["x", "y"], [1, 2]])
    table = pd.DataFrame(series(rng, ROWS, 4), columns=columns)
    pairs = ppa.fit(table[["x"]], table["y", 1])
    np.testing.assert_allclose(pairs.score(table, table), pairs.correlations)


def test_sparse_rows_with_gaps_dates_and_trials(rng):
    x, y = np.hsplit(series(rng, ROWS, 7), [5])
    x[rng.random(x.shape) < 0.7], x[:, 2], x[[9, 60], 0] = 0, np.nan, np.nan
    dated = pd.DataFrame(y, pd.date_range("2020", periods=ROWS + 2).delete([20, 50]))
    sparse, options = scipy.sparse.csr_array(x), {"missing": "drop", "x_lags": [0, 2]}
    pairs = ppa.fit(sparse, dated, **options)
    np.testing.assert_allclose(numbers(pairs), numbers(ppa.fit(x, dated, **options)))
    np.testing.assert_allclose(*(pairs.signal(v, dated, missing="drop") for v in (sparse, x)))
    trials, options = [sparse[i : i + 24] for i in range(0, ROWS, 24)], {"missing": "drop"}
    fits = (
        ppa.fit(v, np.split(y, 4), trials="residual", **options) for v in (trials, np.split(x, 4))
    )
    np.testing.assert_allclose(*map(numbers, fits))
