"""pandas, Polars and Arrow frames: names, indexes, types and reading in place."""

import datetime
import decimal
import pickle
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import ppa_rs as ppa
import ppa_rs.plot
from ppa_rs._data.tables import as_table

MAKERS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
READERS = {
    "pandas": lambda path, columns: pd.read_csv(path)[columns],
    "nullable": lambda path, columns: pd.read_csv(path, dtype_backend="numpy_nullable")[columns],
    "arrow-backed": lambda path, columns: pd.read_csv(path, dtype_backend="pyarrow")[columns],
    "polars": lambda path, columns: pl.read_csv(path, null_values="NA")[columns],
    "arrow": lambda path, columns: pyarrow.csv.read_csv(path).select(columns),
}


@pytest.fixture(params=[*MAKERS, "batch"])
def make(request):
    return MAKERS.get(request.param, pa.record_batch)


def named(array, names):
    return dict(zip(names, np.ascontiguousarray(array.T), strict=True))


@pytest.fixture(params=[60, 5000])
def views(request, rng):
    x = rng.normal(size=(request.param, 3))
    return x, x[:, :2] + rng.normal(size=(request.param, 2))


def test_a_frame_gives_the_arrays_answer_with_names(make, views, tmp_path):
    x, y = views
    pairs = ppa.fit(make(named(x, "abc")), make(named(y, "uv")))
    assert_allclose(pairs.x_map, ppa.fit(x, y).x_map, atol=1e-12)
    assert (pairs.x_names, pairs.y_names) == (("a", "b", "c"), ("u", "v"))
    assert "strongest x" in pairs.summary()
    pairs.save(tmp_path / "pairs")
    assert ppa.load(tmp_path / "pairs").y_names == ("u", "v")


def test_columns_are_matched_by_name_and_others_ignored(make, views, rng):
    x, y = views
    c = rng.normal(size=(len(x), 2))
    pairs = ppa.fit(make(named(x, "abc")), make(named(y, "uv")), confounds=make(named(c, "gh")))
    columns = named(np.hstack([x, y, c]), "abcuvgh") | {"note": ["text"] * len(x)}
    whole = make(dict(reversed(columns.items())))
    for method, arrays in [("encode_x", [x]), ("encode_y", [y]), ("predict", [x])] + [
        (method, [x, y]) for method in ("score", "signal")
    ]:
        call = getattr(pairs, method)
        by_name = call(*[whole] * len(arrays), confounds=whole)
        assert_allclose(by_name, call(*arrays, confounds=c), atol=1e-12)


def test_a_missing_column_is_named(make, views):
    x, y = views
    with pytest.raises(ValueError, match="x has no column 'c'"):
        ppa.fit(make(named(x, "abc")), y).encode_x(make(named(x, "abd")))


def test_trajectories_are_matched_by_name(make, rng):
    first, second = rng.normal(size=(2, 80, 3))
    parts = [make(named(first, "abc")), make(named(second[:, ::-1], "cba"))]
    pairs = ppa.fit_lagged(parts, lag=2)
    assert_allclose(pairs.x_map, ppa.fit_lagged([first, second], lag=2).x_map, atol=1e-12)
    assert pairs.x_names == pairs.y_names == ("a", "b", "c")


def test_one_row_of_a_pandas_frame_is_matched_by_name(views):
    x, y = pd.DataFrame(named(views[0], "abc")), pd.DataFrame(named(views[1][:, :1], "u"))
    pairs = ppa.fit(x, y)
    assert_allclose(pairs.signal(x.iloc[4][::-1], y.iloc[4]), pairs.signal(x, y)[4:5])


def test_integer_and_repeated_labels(views):
    x, y = views
    frame = pd.DataFrame(x)
    pairs = ppa.fit(frame, y)
    assert_allclose(pairs.encode_x(frame[[2, 0, 1]]), pairs.encode_x(x), atol=1e-12)
    repeated = pd.DataFrame(x, columns=["a", "a", "b"])
    pairs = ppa.fit(repeated, y)
    assert_allclose(pairs.encode_x(repeated), pairs.encode_x(x), atol=1e-12)
    with pytest.raises(ValueError, match="more than one column is called 'a'"):
        pairs.encode_x(repeated.iloc[:, ::-1])


@pytest.mark.parametrize("argument", ["y", "weights", "confounds"])
def test_differing_indexes_are_refused(argument, views, rng):
    x, y = map(pd.DataFrame, views)
    extras = pd.DataFrame(rng.uniform(1, 2, size=(len(x), 2)))
    given = {"y": y, "weights": extras[0], "confounds": extras[[1]]}
    ppa.fit(x, **given)
    given[argument] = given[argument][::-1]
    for function in (ppa.fit, ppa.mutual_information):
        with pytest.raises(ValueError, match=f"x and {argument} have different indexes: row 0"):
            function(x, **given)


def test_differing_indexes_are_refused_on_new_rows_and_lagged_weights(views):
    x, y = map(pd.DataFrame, views)
    with pytest.raises(ValueError, match="different indexes"):
        ppa.fit(x, y).score(x, y[::-1])
    with pytest.raises(ValueError, match="different indexes"):
        ppa.fit_lagged(x, lag=1, weights=y[0].abs()[::-1])


def test_equal_labels_of_another_type_are_the_same_index(views):
    x, y = map(pd.DataFrame, views)
    pairs = ppa.fit(x, y.set_axis(y.index.astype("Int64")))
    assert_allclose(pairs.correlations, ppa.fit(*views).correlations)


def test_text_is_refused_by_column_and_value(make):
    frame = make({"a": [1.0, 2.0, 4.0], "mass": ["1.5", "2,5", "3"]})
    with pytest.raises(TypeError, match="column 'mass' of x holds the text '2,5' at row 1"):
        ppa.fit(frame, [1, 2, 3])


def test_dates_are_refused_by_column(make):
    days = [datetime.datetime(2020, 1, day, tzinfo=datetime.timezone.utc) for day in (1, 2, 3)]
    with pytest.raises(TypeError, match="column 'day' of y holds dates"):
        ppa.fit([1, 2, 3], make({"day": days}))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"site": pd.Categorical([1, 2, 3])}),
        pl.DataFrame({"site": ["a", "b", "c"]}, schema={"site": pl.Categorical}),
        pa.table({"site": pa.array([1, 2, 3]).dictionary_encode()}),
    ],
)
def test_categories_are_not_taken_for_numbers(frame):
    with pytest.raises(TypeError, match="column 'site' of x holds categories"):
        ppa.fit(frame, [1, 2, 3])


def test_what_is_no_table_of_numbers_is_refused(make):
    with pytest.raises(TypeError, match="column 'a' of x holds"):
        ppa.fit(make({"a": [[1.0], [2.0], [3.0]]}), [1, 2, 3])
    with pytest.raises(ValueError, match="x has no columns"):
        ppa.fit(make({}), [1, 2, 3])


def test_lazy_input_is_refused():
    with pytest.raises(TypeError, match="collect"):
        ppa.fit(pl.LazyFrame({"a": [1.0, 2.0, 3.0]}), [1, 2, 3])


@pytest.mark.parametrize(
    "convert", [lambda t: t, pl.from_arrow, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_nullable_types_keep_their_values_and_precision(convert):
    table = pa.table(
        {
            "flag": [True, None, False],
            "small": pa.array([30001, 2, None], pa.int16()),
            "single": pa.array([None, 0.5, 2], pa.float32()),
            "money": [decimal.Decimal("1.25"), None, decimal.Decimal("3.50")],
        }
    )
    read = as_table(convert(table), "x")
    values = [[1, 30001, np.nan, 1.25], [np.nan, 2, 0.5, np.nan], [0, np.nan, 2, 3.5]]
    assert_array_equal(np.asarray(read), values)
    assert read.precisions == (2**-52, 2**-52, 2**-23, 2**-52)


def test_a_redundant_float32_column_is_dropped_beside_float64_ones(make, views):
    x, y = views
    a, b = np.float32(x[:, 0]), np.float32(x[:, 1])
    assert ppa.fit(make({"a": a, "b": b, "sum": a + b, "c": x[:, 2].copy()}), y).rank == (3, 2)


@pytest.mark.parametrize(
    "series", [pd.Series, pl.Series, pa.array, lambda v: pa.chunked_array([v])]
)
def test_a_series_is_one_column(series, views):
    x, y = views
    pairs = ppa.fit(x, series(y[:, 0].copy()))
    assert_allclose(pairs.correlations, ppa.fit(x, y[:, 0]).correlations)


def test_float_columns_are_read_in_place(make, rng):
    frame = make(named(rng.normal(size=(5000, 3)), "abc"))
    panels = as_table(frame, "x").panels
    for label in "abc":
        assert any(np.shares_memory(panel, np.asarray(frame[label])) for panel in panels)


@pytest.mark.parametrize("order", "CF")
def test_scattered_columns_of_one_block_are_read_rightly(order, rng):
    array = np.asarray(rng.normal(size=(10_000, 9)), order=order)
    places = [0, 1, 2, 8, 6, 4, 3, 3]
    columns = {f"c{i}": array[::2, place] for i, place in enumerate(places)}
    read = as_table(pd.DataFrame(columns, copy=False), "x")
    assert_array_equal(np.asarray(read), array[::2, places])


@pytest.mark.parametrize("reader", READERS)
def test_penguins(reader, data_dir, expected):
    case = next(case for case in expected.values() if "penguins" in case["file"])
    x, y = (READERS[reader](data_dir / case["file"], case[side]) for side in "xy")
    with pytest.raises(ValueError, match=r"missing value \(NaN\) at row \d+, column \d+ \(\""):
        ppa.fit(x, y)
    pairs = ppa.fit(x, y, missing="drop")
    assert pairs.n_samples == case["rows"]
    assert_allclose(pairs.correlations, case["correlations"], rtol=0, atol=case["tolerance"])


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_to_frame(backend, views):
    pairs = ppa.fit(pd.DataFrame(named(views[0], "abc")), views[1])
    table = pairs.to_frame(backend=backend)
    assert type(table).__module__.startswith(backend)
    assert_array_equal(table["bits"], pairs.information)
    loadings = pairs.to_frame("x_loadings", backend=backend)
    assert np.asarray(loadings["variable"]).tolist() == ["a", "b", "c"]
    assert_array_equal(loadings["pair 2"], pairs.x_loadings[1])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "narwhals.stable.v2", None)
    with pytest.raises(ImportError, match=r"ppa-rs\[frames\]"):
        ppa.fit(pl.DataFrame({"a": [1, 2, 4]}), [1, 2, 3])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("rows", [7, 3000])
def test_many_separate_columns_are_read_rightly(dtype, rows, rng):
    """Neighbouring columns are copied in fours, unless their types differ."""
    x, y = rng.normal(size=(rows, 611 if rows == 7 else 11)).astype(dtype), rng.normal(size=rows)
    x[:, 5] = np.arange(rows)
    columns = named(x, map(str, range(x.shape[1]))) | {"5": np.arange(rows)}
    found, wanted = (ppa.fit(given, y, shrinkage=0.1) for given in (pa.table(columns), x))
    assert_allclose(found.x_map, wanted.x_map, atol=1e-12)
    assert_allclose(found.encode_x(pa.table(columns)), wanted.encode_x(x), atol=1e-12)


@pytest.fixture
def labelled(rng):
    """x, y and a column of small positive integers, on one index that is not the default."""
    rows = pd.DataFrame(rng.normal(size=(120, 5)), columns=list("abcuv"), index=range(500, 620))
    rows["u"] += rows["a"]
    return rows[list("abc")], rows[list("uv")], pd.Series(np.arange(120) // 10 + 1, rows.index)


def on_stream(x, y, **options):
    ppa.Covariance(3, 2).update(x, y, **options)


CALLS_ON_TWO_SIDES = {
    "auto": (partial(ppa.fit, shrinkage="auto"), ["weights", "confounds", "groups"]),
    "auto bits": (partial(ppa.mutual_information, shrinkage="auto"), ["groups"]),
    "stack": (partial(ppa.fit, stack=True), ["weights", "confounds"]),
    "stream": (on_stream, ["weights"]),
    "rolling bits": (partial(ppa.rolling_information, window=30), []),
    "rolling covariance": (partial(ppa.rolling_covariance, window=30), []),
    "significance": (partial(ppa.significance, resamples=20), ["confounds", "groups", "within"]),
    "bootstrap": (partial(ppa.bootstrap, resamples=200), ["confounds", "groups"]),
    "cross_validate": (ppa.cross_validate, ["confounds", "groups"]),
}


@pytest.mark.parametrize("name", CALLS_ON_TWO_SIDES)
def test_every_call_on_rows_keeps_the_rules(name, labelled):
    (call, options), (x, y, column) = CALLS_ON_TWO_SIDES[name], labelled
    call(x, y)
    with pytest.raises(ValueError, match="x and y have different indexes"):
        call(x, y[::-1])
    for option in options:
        with pytest.raises(ValueError, match=f"x and {option} have different indexes"):
            call(x, y, **{option: column[::-1]})
    with pytest.raises(TypeError, match="column 'v' of y holds the text '3,5'"):
        call(x, y.assign(v="3,5"))


def test_every_call_on_a_series_refuses_a_differing_index(labelled):
    z, _, column = labelled
    with pytest.raises(ValueError, match="z and groups have different indexes"):
        ppa.fit_lagged(z, lag=1, shrinkage="auto", groups=column[::-1])
    with pytest.raises(ValueError, match="z and weights have different indexes"):
        ppa.LaggedCovariance(3, lag=1).update(z, weights=column[::-1])


def test_streams_match_chunks_and_single_rows_by_name(labelled):
    x, y, _ = labelled
    stream, lagged = ppa.Covariance(3, 2), ppa.LaggedCovariance(3, lag=2)
    shuffled = x[list("cab")]
    for own, other in [(x[:50], y[:50]), (shuffled.iloc[50], y.iloc[50]), (shuffled[51:], y[51:])]:
        stream.update(own, other)
        lagged.update(own)
    assert_allclose(stream.matrix, np.cov(np.hstack([x, y]).T), atol=1e-13)
    assert_allclose(lagged.matrix, np.cov(np.hstack([x[:-2], x[2:]]).T), atol=1e-13)
    assert stream.pairs().x_names == lagged.pairs().y_names == ("a", "b", "c")


def test_lagged_pairs_take_a_frame_beside_its_own_future(labelled):
    z, _, _ = labelled
    pairs = ppa.fit_lagged(z, lag=2)
    assert_allclose(pairs.score(z[:-2], z[2:]), pairs.correlations)
    with pytest.raises(ValueError, match="different indexes"):
        pairs.score(z[:-2], z[2:][::-1])


def test_a_covariance_frame_gives_its_names(labelled):
    rows = pd.concat(labelled[:2], axis=1)
    pairs = ppa.from_covariance(rows.cov(), split=3, mean=rows.mean()[::-1])
    assert_allclose(pairs.encode_y(rows), ppa.fit(*labelled[:2]).encode_y(rows), atol=1e-12)


def test_a_fitted_process_keeps_the_names(labelled):
    z, _, _ = labelled
    process = pickle.loads(pickle.dumps(ppa.ARProcess.fit(z)))
    assert process.names == process.pairs(3).y_names == ("a", "b", "c")
    for start in (z.iloc[-1][::-1], z[list("cab")][-1:]):
        assert_array_equal(process.simulate(2, start=start, paths=2)[:, 0], [z.iloc[-1]] * 2)


def test_gaussianize_takes_frames(make, views):
    assert_array_equal(ppa.gaussianize(make(named(views[0], "abc"))), ppa.gaussianize(views[0]))


def test_names_reach_plots(labelled):
    x, y, _ = labelled
    pairs = ppa.fit(x, y)
    ax = ppa.plot.loadings(pairs, ax=Figure().subplots())
    labels = " ".join(label.get_text() for label in ax.get_yticklabels()).split()
    assert set("abcuv") <= set(labels)
    with pytest.raises(ValueError, match="different indexes"):
        ppa.plot.scatter(pairs, x, y[::-1], ax=Figure().subplots())


def test_a_stack_of_frames_is_matched_by_name_and_index(labelled):
    x, y, weights = labelled
    xs, ys = [x[:60], x[list("cab")][60:]], [y[:60], y[60:]]
    stack = ppa.fit(xs, ys, weights=[weights[:60], weights[60:]], stack=True)
    assert_allclose(stack[1].x_map, ppa.fit(x[60:], y[60:], weights=weights[60:]).x_map, atol=1e-12)
    with pytest.raises(ValueError, match="different indexes"):
        ppa.fit(xs, ys[::-1], stack=True)
