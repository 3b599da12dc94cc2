"""Columns that need more than reading: empty, categorical, of large integers or of short floats."""

import dask.array as da
import dask.dataframe as dd
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ppa_rs as ppa
from oracle import assert_close, by_qr, complete, ordinary, refused, reopened
from ppa_rs.sklearn import PPA


class TestEmptyColumns:
    @pytest.fixture
    def sides(self, rng):
        x, y = ordinary(rng, p=6, q=4)
        x[:, [0, 3, 4]] = y[:, 3] = x[7, 1] = x[:50, 5] = np.nan
        return x, y

    @pytest.mark.parametrize(
        "fit",
        [
            ppa.fit,
            lambda x, y, **o: ppa.fit(da.from_array(x, chunks=(25, 4)), y, **o),
            lambda x, y, **o: ppa.fit([x, x], y, stack=True, **o)[1],
            lambda x, y, **o: ppa.fit(np.split(x, 3), np.split(y, 3), trials="pool", **o),
        ],
        ids=["fit", "Dask", "stack", "trials"],
    )
    def test_they_are_left_out(self, fit, sides, tmp_path):
        x, y = sides
        pairs = reopened(fit(x, y, missing="drop"), tmp_path)
        xs, ys = complete(x[:, [1, 2, 5]], y[:, :3])
        assert_close(pairs.correlations, by_qr(xs, ys))
        assert not pairs.x_map[:, [0, 3, 4]].any()
        assert np.isnan(pairs.x_loadings).all(axis=0).tolist() == [1, 0, 0, 1, 1, 0]
        assert_close(pairs.score(x[50:], y[50:]), pairs.correlations)
        assert_close(pairs.encode_x(np.nan_to_num(x[50:], nan=9.0)), pairs.encode_x(x[50:]))
        design = np.column_stack([np.ones(70), xs])
        for rows in (x[50:], da.from_array(x[50:], chunks=(30, 4))):
            predicted = np.asarray(pairs.predict(rows))
            assert_close(
                predicted[:, :3], design @ np.linalg.lstsq(design, ys, rcond=None)[0], 1e-10
            )
            assert np.isnan(predicted[:, 3]).all()

    def test_they_are_named(self, sides):
        x, y = sides
        summary = ppa.fit(pd.DataFrame(x, columns=list("abcdef")), y, missing="drop").summary()
        assert "no value at all: a, d, e" in summary
        assert "nan" not in summary.lower()
        assert "constant" not in summary

    def test_their_cross_loadings_are_unknown(self, sides):
        for pca in (None, 2):
            found = ppa.fit(*sides, missing="drop", pca=pca).x_cross_loadings
            assert np.isnan(found).all(axis=0).tolist() == [1, 0, 0, 1, 1, 0]

    def test_wide_data_and_windows(self, sides, rng):
        x, y = rng.normal(size=(30, 400)), rng.normal(size=(30, 2))
        sea = rng.random(400) < 0.7
        pairs = ppa.fit(np.where(sea, x, np.nan), y, missing="drop", shrinkage=0.5)
        assert_close(pairs.x_map[:, sea], ppa.fit(x[:, sea], y, shrinkage=0.5).x_map)
        x, y = (side[50:] for side in sides)
        last = ppa.rolling_covariance(x, y, window=40, missing="drop")[-1]
        np.testing.assert_allclose(last, np.cov(np.hstack([x, y])[-40:].T))

    def test_an_empty_side_or_confound_is_refused(self, sides):
        x, y = sides
        with refused("y", "no value at all"):
            ppa.fit(x, y[:, 3], missing="drop")
        with refused("column 1 of confounds", "no value at all"):
            ppa.fit(x, y, confounds=x[:, 2:4], missing="drop")
        with refused("row 0", "column 0"):
            ppa.fit(x, y)

    @pytest.mark.parametrize("kept", [0, 3, 30])
    def test_too_few_complete_rows_name_imputation(self, kept, rng):
        x, y, c = np.hsplit(rng.normal(size=(300, 104)), [50, 100])
        x[np.arange(kept, 300), rng.integers(50, size=300 - kept)] = np.nan
        with refused("impute"):
            ppa.fit(x, y, confounds=c, missing="drop")


class TestCategoricalConfounds:
    @pytest.fixture
    def study(self, rng):
        (x, y), site, age = ordinary(rng), rng.integers(3, size=120), rng.normal(size=120)
        x, y = x + 3 * site[:, None], y + site[:, None] ** 2
        return x, y, np.array(["rome", "oslo", "<b>"])[site], age, np.eye(3)[site]

    @pytest.mark.parametrize(
        "form",
        [
            np.asarray,
            list,
            pd.Series,
            pd.Categorical,
            lambda site: pd.Categorical(list(map(ord, site.astype("U1")))),
            lambda site: pl.Series(site, dtype=pl.Categorical),
            pa.array,
            lambda site: pa.array(site).dictionary_encode(),
        ],
    )
    def test_one_column(self, form, study):
        x, y, site, _, indicators = study
        pairs = ppa.fit(x, y, confounds=form(site))
        assert_close(pairs.correlations, by_qr(x, y, indicators))
        assert_close(pairs.score(x, y, confounds=form(site)), pairs.correlations)

    @pytest.mark.parametrize(
        "make",
        [pd.DataFrame, pl.DataFrame, pa.table, lambda c: dd.from_pandas(pd.DataFrame(c), 3)],
    )
    def test_beside_numbers_and_on_new_rows(self, make, study, tmp_path):
        x, y, site, age, indicators = study
        pairs = reopened(ppa.fit(x, y, confounds=make({"site": site, "age": age})), tmp_path)
        assert_close(pairs.correlations, by_qr(x, y, np.column_stack([indicators, age])))
        assert pairs.confound_names == ("site=oslo", "site=rome", "age")
        design, rome = np.column_stack([indicators, age]), site == "rome"
        residual = x - design @ np.linalg.lstsq(design, x, rcond=None)[0]
        new = make({"age": age[rome], "other": site[rome], "site": site[rome]})
        found = np.asarray(pairs.encode_x(x[rome], confounds=new))
        assert_close(found, residual[rome] @ pairs.x_map.T, 1e-10)
        with refused("site", "bern", "not among"):
            np.asarray(
                pairs.encode_x(x[:3], confounds=make({"site": ["bern"] * 3, "age": age[:3]}))
            )

    def test_in_stacks_and_trials_and_with_gaps(self, study):
        x, y, site, _, indicators = study
        truth = by_qr(x, y, indicators)
        assert_close(ppa.fit([x, x], y, confounds=site, stack=True).correlations, [truth] * 2)
        runs = ([side[site == name] for name in ("rome", "oslo", "<b>")] for side in (x, y))
        assert_close(ppa.fit(*runs, confounds=["a", "b", "c"], trials="pool").correlations, truth)
        holed = [None, *site[1:]]
        found = ppa.fit(x, y, confounds=holed, missing="drop").correlations
        assert_close(found, by_qr(x[1:], y[1:], indicators[1:]))
        with refused("confounds", "row 0"):
            ppa.fit(x, y, confounds=holed)

    def test_misread_numbers_are_not_categories(self, study):
        x, y, _, age, _ = study
        for text in ([f"{a:.0f},5" for a in age], ["?", *(f"{a:.0f}" for a in age[1:])]):
            with refused("column 'age'", "decimal commas", error=TypeError):
                ppa.fit(x, y, confounds=pd.DataFrame({"age": text}))

    @pytest.mark.parametrize("form", [pd.Categorical, lambda v: pa.array(v).dictionary_encode()])
    def test_categories_are_no_side(self, form):
        with refused("y", "categories", error=TypeError):
            ppa.fit([1, 2, 4], form([1, 2, 3]))


class TestLargeIntegers:
    ORIGIN = 1_700_000_000_000_000_123

    @pytest.fixture
    def sides(self, rng):
        small = rng.integers(0, 300, (200, 2))
        return small, small @ [[1, 0], [1, 1]] + 100 * rng.normal(size=(200, 2))

    @pytest.mark.parametrize(
        "form",
        [
            np.asarray,
            lambda x: x.tolist(),
            lambda x: x.astype(np.uint64) + np.uint64(2**63),
            lambda x: x - 2 * TestLargeIntegers.ORIGIN,
            lambda x: pd.DataFrame({"a": x[:, 0], "b": (x[:, 1] - 1_700 * 10**15).astype(float)}),
            lambda x: pd.DataFrame(x).astype("Int64"),
            lambda x: pl.DataFrame(x, orient="row"),
            lambda x: da.from_array(x, chunks=(70, 1)),
        ],
    )
    def test_they_are_read_from_an_origin(self, form, sides, tmp_path):
        small, y = sides
        x = form(small + self.ORIGIN)
        pairs = reopened(ppa.fit(x, y), tmp_path)
        assert_close(pairs.correlations, by_qr(small, y))
        u = (small - small.mean(axis=0)) @ pairs.x_map.T
        assert_close(np.asarray(pairs.encode_x(x)), u)
        assert_close(np.asarray(pairs.encode_x(form(small[5:6] + self.ORIGIN))), u[5:6])

    @pytest.mark.parametrize(
        "form",
        [
            lambda v: pd.Series(v, dtype="Int64"),
            lambda v: pl.DataFrame({"t": v}),
            lambda v: pa.table({"t": v}),
            lambda v: np.ma.masked_equal([entry or 0 for entry in v], 0),
        ],
    )
    def test_with_gaps(self, form, sides):
        small, y = sides
        pairs = ppa.fit(form([None, *(small[1:, 0] + self.ORIGIN).tolist()]), y, missing="drop")
        assert_close(pairs.correlations, by_qr(small[1:, 0], y[1:]))

    def test_in_every_role(self, sides):
        small, y = sides
        x, truth = small + self.ORIGIN, by_qr(*sides)
        assert ppa.fit(x, y).x_mean == pytest.approx(self.ORIGIN + small.mean(axis=0), abs=256)
        assert_close(PPA().fit(y, x).correlations_, truth)
        stack = ppa.fit([x, small - 2**60], y, stack=True)
        assert_close(stack.correlations, [truth] * 2)
        assert_close(stack[1].score(small - 2**60, y), truth)
        assert_close(ppa.fit(y[:, 0], y[:, 1], confounds=x).correlations, by_qr(*y.T, small))
        lagged = ppa.fit_lagged([x[:100], x[100:]], lag=1, delays=2)
        assert_close(lagged.score([x[:100], x[100:]]), lagged.correlations)
        assert_close(ppa.rolling_covariance(x, y, window=200)[0], np.cov(small.T, y.T), 1e-9)

    def test_in_streams(self, sides, tmp_path):
        small, y = sides
        x, first, second = small + self.ORIGIN, ppa.Covariance(2, 2), ppa.Covariance(2, 2)
        with refused("y"):
            first.update(x[:5] * 2, y[:5] * np.nan)
        for row in range(3):
            first.update(x[row], y[row])
        first = reopened(first, tmp_path)
        first.update(x[3:100], y[3:100])
        second.update(x[100:], y[100:])
        merged = ppa.Covariance(2, 2).merge(first).merge(second)
        assert_close(merged.matrix, np.cov(small.T, y.T), 1e-9)
        assert merged.mean[:2] == pytest.approx(self.ORIGIN + small.mean(axis=0), abs=256)
        assert_close(merged.pairs().score(x, y), by_qr(small, y))
        pairs = merged.pairs()
        assert_close(pairs.encode_x(x), (small - small.mean(axis=0)) @ pairs.x_map.T)
        lagged = ppa.LaggedCovariance(2, lag=1, window=150)
        for chunk in np.split(x, 4):
            lagged.update(chunk)
        assert_close(lagged.pairs().correlations, by_qr(small[49:-1], small[50:]))


class TestDeadColumns:
    @pytest.fixture
    def sides(self, rng):
        x, y = ordinary(rng, p=8)
        return x * np.where(np.isin(range(8), [1, 4, 6]), 1e-33, 0.05), y

    @pytest.mark.parametrize("place", [np.asarray, lambda x: da.from_array(x, chunks=(50, 8))])
    @pytest.mark.parametrize("options", [{}, {"shrinkage": 0.3}, {"x_lags": [0, 1]}])
    def test_rows_that_they_would_swamp_are_refused(self, options, place, sides, rng):
        (x, y), c = sides, rng.normal(size=120)
        x[:, 4] += 1e-29 * c
        pairs, new = ppa.fit(x, y, confounds=c, **options), x.copy()
        assert_close(pairs.score(place(x), y, confounds=c), pairs.fitted_correlations, 1e-9)
        assert np.isfinite(np.asarray(pairs.encode_x(place(x * 1e6), confounds=c * 1e6))[1:]).all()
        new[77, 4] += 1e-8
        for call in (pairs.encode_x, pairs.predict, lambda x, **o: pairs.score(x, y, **o)):
            with refused("x", "row 77", "column 4", "dead"):
                np.asarray(call(place(new), confounds=c))

    def test_the_advice_works_and_pca_needs_none(self, sides):
        x, y = sides
        with refused("column [146]"):
            ppa.fit(x, y).encode_x(x[0] + 1e-8)
        for pairs in (ppa.fit(np.where(abs(x) < 1e-20, 0, x), y), ppa.fit(x, y, pca=(5, None))):
            assert_close(pairs.predict(x + 1e-8), pairs.predict(x), 1e-5)

    def test_most_columns_may_be_dead(self, sides):
        x, y = sides
        x[:, [0, 2]] *= 1e-12
        with refused("row 0"):
            ppa.fit(x, y).predict(x + 1e-8)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4])
def test_the_types_of_ml_dtypes(dtype, rng):
    x, y = ordinary(rng, n=500)
    coarse = (x - x.mean(axis=0)).clip(-7, 7).astype(dtype)
    assert_close(ppa.fit(coarse, y).correlations, by_qr(coarse.astype(float), y))


def test_bfloat16_is_judged_at_its_own_precision(rng):
    x, y = ordinary(rng, n=500)
    redundant = np.column_stack([x, x.sum(axis=1)]).astype(ml_dtypes.bfloat16)
    assert ppa.fit(redundant, y).rank == ppa.fit([redundant], y, stack=True)[0].rank == (4, 3)
