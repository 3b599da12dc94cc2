"""What must hold wherever the rows lie. A subclass gives `place` and `fetch` fixtures.

Each result is compared with the in-memory fit, which the other tests hold to independent oracles.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ppa_rs as ppa
from ppa_rs._data.reader import read_series
from ppa_rs._data.sources.remote import Blocks


def two_views(rng, n=600, p=4, q=3):
    x = rng.normal(size=(n, p))
    return x, x @ rng.normal(size=(p, q)) * 0.4 + rng.normal(size=(n, q))


def series(rng, n, d=3):
    noise = rng.normal(size=(n + 5, d))
    return noise[5:] + noise[2:-3] @ rng.normal(size=(d, d)) + noise[:-5]


def assert_same_pairs(found, wanted, tolerance=1e-11):
    assert (found.rank, found.rows_dropped) == (wanted.rank, wanted.rows_dropped)
    assert found.n_samples == pytest.approx(wanted.n_samples, rel=1e-13)
    assert_allclose(found.correlations, wanted.correlations, rtol=0, atol=tolerance)
    assert_allclose(found.x_loadings, wanted.x_loadings, rtol=0, atol=1e3 * tolerance)
    assert_allclose(found.y_mean, wanted.y_mean, rtol=1e-10)


def ill_conditioned(x, y):
    """The shared signal is in a direction 1e-9 times the largest: one pass cannot see it."""
    return np.column_stack([x[:, 0], x[:, 0] + 1e-9 * y[:, 0] + 1e-9 * x[:, 1]]), y


HARD = {
    "plain": (lambda x, y: (x, y), 1e-12),
    "large mean": (lambda x, y: (x + 1e9, y - 1e9), 1e-10),
    "float32": (lambda x, y: (np.float32(x + 1000), np.float32(y)), 1e-10),
    "mixed types": (lambda x, y: (np.int32(x * 100), y > 0), 1e-12),
    "wild units": (lambda x, y: (x * [1e-150, 1e150, 1, 1e-170], y * 1e160), 1e-12),
    "constant": (lambda x, y: (np.column_stack([x, np.full(len(x), 0.1), 0 * y]), y), 1e-12),
    "redundant float32": (lambda x, y: (np.float32(x @ np.eye(4, 5) + x[:, :1]), y), 1e-6),
    "cast up": (lambda x, y: (np.float64(np.float16(x @ np.eye(4, 5) + x[:, :1])), y), 1e-6),
    "large integers": (lambda x, y: (np.int64(x * 100) + 2**60, y), 1e-12),
    "far first row": (lambda x, y: (np.vstack([[1e6, 0, 0, 0], x[1:]]), y), 1e-10),
    "ill-conditioned": (ill_conditioned, 1e-6),
}


class RemoteCases:
    @pytest.mark.parametrize("case", HARD)
    def test_fit(self, case, place, rng):
        change, tolerance = HARD[case]
        x, y = change(*two_views(rng))
        assert_same_pairs(ppa.fit(place(x), place(y)), ppa.fit(x, y), tolerance)

    def test_exact_and_nearly_exact_pairs(self, place, rng):
        x, y = two_views(rng)
        weak, _ = ill_conditioned(x, y)
        assert ppa.mutual_information(place(x), place(x @ [1, 2, 3, 4.0])) == np.inf
        assert ppa.mutual_information(place(weak), place(weak[:, 1] - weak[:, 0])) == np.inf
        near = x[:, 0] + 1e-6 * y[:, 0]
        bits = ppa.mutual_information(place(x), place(near))
        assert bits == pytest.approx(ppa.mutual_information(x, near), abs=1e-6)

    @pytest.mark.parametrize("options", [{}, {"shrinkage": 0.2, "k": 2}, {"pca": 2}])
    def test_weights_confounds_and_missing_rows(self, options, place, rng):
        x, y = two_views(rng)
        c, weights = rng.normal(size=(len(x), 2)) + x[:, :2], rng.integers(0, 4, len(x)) / 2
        x[5, 1] = y[400:470, 0] = c[599, 1] = np.nan
        x[weights == 0] = 1e30
        options = options | {"missing": "drop"}
        found = ppa.fit(place(x), place(y), weights=place(weights), confounds=place(c), **options)
        assert_same_pairs(found, ppa.fit(x, y, weights=weights, confounds=c, **options))

    def test_host_arguments_can_join_in(self, place, rng):
        (x, y), weights = two_views(rng), rng.uniform(1, 2, 600)
        found = ppa.fit(x, place(y), weights=weights.tolist())
        assert_same_pairs(found, ppa.fit(x, y, weights=weights))

    @pytest.mark.parametrize("reversible", [False, True])
    @pytest.mark.parametrize("lag", [1, 3, 250])
    def test_lagged(self, lag, reversible, place, rng):
        z = series(rng, 600)
        z[:, 2] = z[:, 1] + 1e-5 * z[:, 2]
        options = {"lag": lag, "reversible": reversible}
        assert_same_pairs(ppa.fit_lagged(place(z), **options), ppa.fit_lagged(z, **options), 1e-9)

    def test_trajectories(self, place, rng):
        parts = [series(rng, n) for n in (300, 2, 150)]
        parts[0][100, 1] = np.nan
        weights = [rng.uniform(1, 2, len(part)) for part in parts]
        options = {"lag": 3, "missing": "drop"}
        found = ppa.fit_lagged([*map(place, parts)], weights=[*map(place, weights)], **options)
        assert_same_pairs(found, ppa.fit_lagged(parts, weights=weights, **options))
        block = series(rng, 600).reshape(3, 200, 3)
        assert_same_pairs(ppa.fit_lagged(place(block), lag=3), ppa.fit_lagged(block, lag=3))

    @pytest.mark.parametrize("lags", [([0, 1, 2], [0]), ([3, -2], [120])])
    def test_copies(self, lags, place, fetch, rng):
        x, y, c = np.hsplit(series(rng, 600, 5), [2, 4])
        options = {"x_lags": lags[0], "y_lags": lags[1], "weights": rng.uniform(size=600) * 1e-200}
        pairs = ppa.fit(x, y, confounds=c, **options)
        assert_same_pairs(ppa.fit(place(x), place(y), confounds=place(c), **options), pairs)
        found = fetch(pairs.predict(place(x), confounds=c))
        assert_allclose(found, pairs.predict(x, confounds=c), atol=self.encoding_tolerance)
        found = pairs.score(place(x), place(y), confounds=c)
        assert_allclose(found, pairs.score(x, y, confounds=c), atol=self.encoding_tolerance)

    def test_copies_on_dates_with_gaps(self, place, fetch, rng):
        days = pd.date_range("2020", periods=700).delete([5, 96, 97, *range(300, 397)])
        x, y = np.hsplit(series(rng, 600), [2])
        y, options = pd.DataFrame(y, days), {"x_lags": [0, 4], "y_lags": [-1]}
        pairs = ppa.fit(x, y, **options)
        assert_same_pairs(ppa.fit(place(x), y, **options), pairs)
        assert_allclose(fetch(pairs.signal(place(x), y)), pairs.signal(x, y), atol=1e-5)

    @pytest.mark.parametrize("trials", ["pool", "residual"])
    def test_trials(self, trials, place, fetch, rng):
        x, y = (side.reshape(4, 150, -1) for side in two_views(rng))
        pairs = ppa.fit(x, y, trials=trials, weights=[1, 2, 3, 1])
        assert_same_pairs(ppa.fit(place(x), y, trials=trials, weights=[1, 2, 3, 1]), pairs)
        found = pairs.encode_x(place(x))
        found = fetch(found) if trials == "pool" else found
        assert_allclose(found, pairs.encode_x(x), atol=self.encoding_tolerance)

    def test_moments_block_by_block(self, place, rng):
        runs = [series(rng, n) for n in (300, 2, 150)]
        rows = read_series(
            [*map(place, runs)], 3, groups=[np.arange(len(z)) // 40 % 3 for z in runs]
        )
        assert rows.lengths == [297, 147]
        pooled = np.vstack([np.hstack([z[:-3], z[3:]]) for z in runs])
        labels = rows.labels("groups")
        for block, found in enumerate(rows.source().block_moments(Blocks.of_labels(labels))):
            count, *_, products = found
            assert count == np.sum(labels == block)
            expected = np.cov(pooled[labels == block].T, bias=True)
            assert_allclose(np.tril(products.reshape(6, 6)), np.tril(expected), atol=1e-12)

    @pytest.mark.parametrize("missing", [None, "drop"])
    @pytest.mark.parametrize("confounded", [False, True])
    def test_methods_on_rows(self, missing, confounded, place, fetch, rng):
        x, y = two_views(rng)
        c = rng.normal(size=(len(x), 2)) + x[:, :2] if confounded else None
        pairs = ppa.fit(x, y, confounds=c, k=2)
        if missing:
            x[7, 0] = y[300, 1] = np.nan
        local = {"missing": missing, "confounds": c}
        remote = local | {"confounds": place(c) if confounded else None}
        calls = {"encode_x": [x], "encode_y": [y], "predict": [x], "signal": [x, y]}
        for name, arrays in calls.items():
            method = getattr(pairs, name)
            found = fetch(method(*map(place, arrays), **remote))
            assert_allclose(found, method(*arrays, **local), atol=self.encoding_tolerance)
        found = pairs.score(place(x), place(y), **remote)
        assert_allclose(found, pairs.score(x, y, **local), atol=1e-12)

    encoding_tolerance = 1e-12

    def test_dead_columns(self, place, fetch, rng):
        x, y = two_views(rng)
        pairs = ppa.fit(x * [1, 1, 1e-33, 1], y)
        with pytest.raises(ValueError, match="column 2 that would swamp"):
            fetch(pairs.encode_x(place(x)))

    def test_one_row_and_no_pairs(self, place, fetch, rng):
        x, y = two_views(rng)
        pairs = ppa.fit(x, y)
        found = fetch(pairs.encode_x(place(x[3])))
        assert_allclose(found, pairs.encode_x(x[3:4]), atol=self.encoding_tolerance)
        assert fetch(pairs.top(0).encode_x(place(x))).shape == (600, 0)

    def test_bad_values_are_refused_by_their_place(self, place, fetch, rng):
        x, y = two_views(rng)
        pairs, holed, endless = ppa.fit(x, y), y.copy(), y.copy()
        holed[451, 2], endless[452, 1], endless[452, 0] = np.nan, np.inf, np.nan
        with pytest.raises(ValueError, match=r"y has a missing value .* row 451, column 2"):
            ppa.fit(place(x), place(holed))
        with pytest.raises(ValueError, match=r"y has a missing value .* row 451, column 2"):
            fetch(pairs.encode_y(place(holed)))
        with pytest.raises(ValueError, match=r"z has a missing value .* row 451, column 2"):
            ppa.fit_lagged(place(holed), lag=200)
        with pytest.raises(ValueError, match=r"y has an infinite value at row 452, column 1"):
            ppa.fit(place(x), place(endless), missing="drop")
        with pytest.raises(ValueError, match="weights has -1 at row 500"):
            ppa.fit(place(x), y, weights=place(np.where(np.arange(600) == 500, -1.0, 1.0)))

    def test_bad_shapes_and_types_are_refused(self, place, rng):
        x, y = two_views(rng)
        for error, message, call in [
            (ValueError, "x has 600 rows but y has 599", lambda: ppa.fit(place(x), place(y[1:]))),
            (ValueError, "x has 3 axes", lambda: ppa.fit(place(x.reshape(600, 2, 2)), y)),
            (ValueError, "x has no columns", lambda: ppa.fit(place(x[:, :0]), y)),
            (ValueError, "too few usable rows", lambda: ppa.fit(place(x[:0]), y[:0])),
            (ValueError, "shrinkage", lambda: ppa.fit(place(x[:6]), y[:6])),
            (ValueError, "no rows pair up", lambda: ppa.fit_lagged(place(x), lag=600)),
            (
                ValueError,
                "weights is a single number",
                lambda: ppa.fit_lagged(place(x), lag=1, weights=2.0),
            ),
            (ValueError, "4 are expected", lambda: ppa.fit(x, y).encode_x(place(y))),
            (TypeError, "x holds complex", lambda: ppa.fit(place(x + 1j), y)),
        ]:
            with pytest.raises(error, match=message):
                call()

    def test_the_input_is_unchanged(self, place, fetch, rng):
        x, y = two_views(rng)
        placed = place(x.copy())
        ppa.fit(placed, y).encode_x(placed)
        assert np.array_equal(fetch(placed), x)
