"""Every member of `Pairs`, and the other views of a covariance."""

import html.parser
import re

import mpmath
import numpy as np
import pytest

import oracle
import ppa_rs as ppa
from oracle import assert_close, refused

BAD_INPUT = ValueError, TypeError
R = np.array([0.9, 0.6, 0.3])
ARRAYS = {
    "correlations": (3,),
    "information": (3,),
    "frontier": (3,),
    "x_map": (3, 4),
    "y_map": (3, 3),
    "x_loadings": (3, 4),
    "y_loadings": (3, 3),
    "x_mean": (4,),
    "y_mean": (3,),
}


@pytest.fixture
def views(rng):
    x, y = oracle.planted(rng, 137, 4, 3, R)
    return x * [1, 2, 3, 4] + [1, -2, 3, 0], y + 5


@pytest.fixture
def pairs(views):
    return ppa.fit(*views)


@pytest.fixture
def fresh():
    """Rows that no fit has seen."""
    return oracle.ordinary(np.random.default_rng(1), 40)


@pytest.mark.parametrize("member", ARRAYS)
def test_arrays_are_float64_and_cannot_change_the_result(member, pairs):
    array = getattr(pairs, member)
    assert (type(array), array.dtype, array.shape) == (np.ndarray, np.float64, ARRAYS[member])
    before = array.copy()
    if array.flags.writeable:
        array.fill(7)
    assert np.array_equal(getattr(pairs, member), before)


@pytest.mark.parametrize("member", [*ARRAYS, "mutual_information", "rank", "n_samples"])
def test_members_cannot_be_assigned(member, pairs):
    with pytest.raises(AttributeError):
        setattr(pairs, member, 0)


def test_what_was_fitted(pairs, views):
    assert isinstance(pairs, ppa.Pairs)
    assert (pairs.n_samples, pairs.rank) == (137, (4, 3))
    assert all(type(rank) is int for rank in pairs.rank)
    assert_close(pairs.x_mean, views[0].mean(axis=0))
    assert_close(pairs.y_mean, views[1].mean(axis=0))
    assert (pairs.x_names, pairs.y_names, pairs.lag) == (None, None, None)


def test_bits(pairs):
    bits = -np.log2(1 - R**2) / 2
    assert_close(pairs.information, bits)
    assert_close(pairs.frontier, bits.cumsum())
    assert isinstance(pairs.mutual_information, float)
    assert_close(pairs.mutual_information, bits.sum())


def test_unbiased_information_subtracts_the_digamma_bias(views):
    def b(d):
        return sum(float(mpmath.digamma((137 - i) / 2)) for i in range(1, d + 1))

    x, y = views
    bits = oracle.information(R).sum() - (b(4) + b(3) - b(7)) / (2 * np.log(2))
    assert_close(ppa.fit(x, y).unbiased_information, bits)
    assert_close(ppa.fit(np.tile(x, 2), y).unbiased_information, bits)  # Ranks count, not widths.
    matrix = oracle.joint_covariance(x, y)
    assert_close(ppa.from_covariance(matrix, split=4, n_samples=137).unbiased_information, bits)


def test_unbiased_information_is_none_where_it_is_unknown(pairs, views):
    unknown = [
        pairs.top(2),
        ppa.fit(*views, k=2),
        ppa.fit(*views, shrinkage=0.1),
        ppa.from_covariance(oracle.joint_covariance(*views), split=4),
    ]
    assert [result.unbiased_information for result in unknown] == [None] * 4


class TestTop:
    @pytest.mark.parametrize("k", [1, 2, 3])
    def test_keeps_the_leading_pairs_and_the_rest_of_the_fit(self, k, pairs, fresh):
        top = pairs.top(k)
        for member in ARRAYS:
            kept = slice(None) if member.endswith("mean") else slice(k)
            assert_close(getattr(top, member), getattr(pairs, member)[kept], 1e-14)
        assert (top.rank, top.n_samples) == ((4, 3), 137)
        assert_close(top.mutual_information, oracle.information(R[:k]).sum())
        assert_close(top.encode_y(fresh[1]), pairs.encode_y(fresh[1])[:, :k])
        assert len(pairs.correlations) == 3

    def test_fraction_keeps_the_fewest_that_reach_it(self, pairs):
        first, second, _ = oracle.information(R).cumsum() / oracle.information(R).sum()
        fractions = [1e-9, first - 1e-9, first + 1e-9, second - 1e-9, second + 1e-9, 1]
        assert [len(pairs.top(fraction=f).correlations) for f in fractions] == [1, 1, 2, 2, 3, 3]

    def test_fraction_keeps_infinite_pairs_and_that_share_of_the_rest(self, rng):
        pairs = ppa.fit(*oracle.planted(rng, 100, 5, 5, [1, 1, *R]))
        assert [len(pairs.top(fraction=f).correlations) for f in (0.5, 0.9, 1)] == [3, 4, 5]

    @pytest.mark.parametrize("fraction", [-0.1, 1.1, np.nan, "half"])
    def test_a_fraction_out_of_range_is_refused(self, fraction, pairs):
        with refused("fraction", error=BAD_INPUT):
            pairs.top(fraction=fraction)

    @pytest.mark.parametrize("options", [{}, {"k": 1, "fraction": 0.5}, {"k": -1}, {"k": 0.9}])
    def test_needs_one_count_or_one_fraction(self, options, pairs):
        with refused("k|number of pairs", error=BAD_INPUT):
            pairs.top(**options)


class TestRows:
    def test_encodings_are_the_maps_of_centred_rows(self, pairs, views, fresh):
        x, y = fresh
        assert_close(pairs.encode_x(x), (x - views[0].mean(axis=0)) @ pairs.x_map.T)
        assert_close(pairs.encode_y(y), (y - views[1].mean(axis=0)) @ pairs.y_map.T)
        oracle.assert_encodings_decorrelate(pairs, *views)

    def test_a_one_dimensional_array_is_one_row_once_the_width_is_known(self, pairs, fresh):
        x, y = fresh
        assert_close(pairs.encode_x(x[0]).ravel(), pairs.encode_x(x)[0])
        assert_close(pairs.encode_y(y[0]).ravel(), pairs.encode_y(y)[0])
        assert_close(pairs.predict(x[0]).ravel(), pairs.predict(x)[0])

    @pytest.mark.parametrize(("p", "q"), [(4, 3), (2, 5), (1, 1)])
    def test_prediction_from_all_pairs_is_least_squares(self, p, q, rng):
        x, y = oracle.ordinary(rng, 150, p, q)
        design = np.column_stack([np.ones(150), x])
        coefficients = np.linalg.lstsq(design[:100], y[:100], rcond=None)[0]
        assert_close(ppa.fit(x[:100], y[:100]).predict(x[100:]), design[100:] @ coefficients)

    def test_prediction_from_fewer_is_least_squares_on_their_encodings(self, pairs, views):
        top = pairs.top(2)
        design = np.column_stack([np.ones(137), top.encode_x(views[0])])
        coefficients = np.linalg.lstsq(design, views[1], rcond=None)[0]
        assert_close(top.predict(views[0]), design @ coefficients)

    def test_score_is_each_pairs_signed_correlation_on_these_rows(self, pairs, views, fresh):
        x, y = fresh
        held_out = np.diag(oracle.column_correlations(x @ pairs.x_map.T, y @ pairs.y_map.T))
        assert_close(pairs.score(x, y), held_out)
        assert_close(pairs.score(*views), R)
        assert_close(pairs.score(views[0], -views[1]), -R)

    def test_score_of_rows_that_do_not_vary_is_never_nan(self, pairs, fresh):
        try:
            scores = pairs.score(np.ones((40, 4)), fresh[1])
        except ValueError:
            return
        assert_close(scores, np.zeros(3))

    def test_signal_is_the_conditional_mean_of_the_shared_part(self, pairs, views, fresh):
        matrix = oracle.joint_covariance(*views)
        parts = ppa.signal_noise(matrix, split=4)
        gain = np.linalg.solve(matrix, np.vstack([parts.x_mixing, parts.y_mixing]))
        centred = np.hstack(fresh) - np.hstack(views).mean(axis=0)
        assert_close(pairs.signal(*fresh), centred @ gain, 1e-10)

    @pytest.mark.parametrize("method", ["encode_x", "encode_y", "predict", "score", "signal"])
    def test_bad_rows_are_refused_with_their_place(self, method, pairs, fresh):
        x, y = fresh
        name, good = ("y", y) if method == "encode_y" else ("x", x)
        others = [y] if method in ("score", "signal") else []
        with refused(name, "column", 2, good.shape[1]):
            getattr(pairs, method)(good[:, :2], *others)
        for value in np.nan, np.inf:
            good[17, 2] = value
            with refused(name, "row 17", "column 2"):
                getattr(pairs, method)(good, *others)

    @pytest.mark.parametrize("method", ["score", "signal"])
    def test_unequal_row_counts_are_refused(self, method, pairs, fresh):
        with refused("rows", 40, 39):
            getattr(pairs, method)(fresh[0], fresh[1][:39])


class VisibleText(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.pieces = []
        self.feed(page)

    def handle_data(self, data):
        self.pieces.append(data)


def shows(text, value):
    """Whether the text has this number, plain or as a percentage, to the digits that it prints."""
    for number, decimals, percent in re.findall(r"(\d+(?:\.(\d+))?) ?(%?)", text):
        wanted = 100 * value if percent else value
        if (decimals or percent) and abs(float(number) - wanted) <= 0.51 * 10.0 ** -len(decimals):
            return True
    return False


class TestSummary:
    @pytest.mark.parametrize("form", ["summary", "repr", "html"])
    def test_shows_r_bits_share_and_the_variance_explained(self, form, views):
        # With unit variances, explained variance is the same in raw and standardised terms.
        pairs = ppa.fit(*(rows / rows.std(axis=0) for rows in views))
        text = {
            "summary": str(pairs.summary()),
            "repr": repr(pairs),
            "html": " ".join(VisibleText(pairs._repr_html_()).pieces),
        }[form]
        bits = oracle.information(R)
        explained = [np.mean(side**2, axis=1) for side in (pairs.x_loadings, pairs.y_loadings)]
        for value in np.hstack([R, bits, bits.sum(), bits.cumsum() / bits.sum(), *explained]):
            assert shows(text, value), (value, text)
        assert "137" in text
        assert not re.search("drop|shr[iu]nk", text, re.IGNORECASE)

    def test_says_when_columns_or_rows_were_dropped_or_shrunk(self, views):
        x, y = views
        assert "drop" in str(ppa.fit(np.tile(x, 2), y).summary()).lower()
        assert re.search("shr[iu]nk", str(ppa.fit(x, y, shrinkage=0.1).summary()), re.IGNORECASE)
        x[:13, 0] = np.nan
        assert re.search(r"drop.*\b13\b", str(ppa.fit(x, y, missing="drop").summary()).lower())

    @pytest.mark.parametrize("r", [[1, 0.5], [1, 1], [0, 0]])
    def test_has_no_nan_with_infinite_or_no_bits(self, r):
        matrix = np.eye(4) + np.diag(r, 2) + np.diag(r, -2)
        pairs = ppa.from_covariance(matrix, split=2)
        text = f"{pairs.summary()} {pairs._repr_html_()}".lower()
        assert not re.search(r"\bnan\b", text)
        assert bool(re.search(r"\binf\b|∞", text)) == (r[0] == 1)


def test_mixing_matrices_follow_their_formula(pairs, views):
    matrix = oracle.joint_covariance(*views)
    parts, (cx, _, cy) = ppa.signal_noise(matrix, split=4), oracle.blocks(matrix, 4)
    assert_close(parts.x_mixing, cx @ pairs.x_map.T * np.sqrt(R), 1e-11)
    assert_close(parts.y_mixing, cy @ pairs.y_map.T * np.sqrt(R), 1e-11)


class TestPrincipalComponents:
    @pytest.mark.parametrize("d", [1, 2, 7, 40, 150])
    def test_diagonalises_the_matrix(self, d, rng):
        variances, axes = np.geomspace(50, 0.01, d), oracle.orthonormal(rng, d, d)
        matrix = axes * variances @ axes.T
        found = ppa.principal_components(matrix)
        assert_close(found.variances, variances)
        assert_close(np.abs(found.map @ axes), np.eye(d), 1e-9)
        assert_close(found.entropy, np.log2(2 * np.pi * np.e * variances) / 2, 1e-10)

    def test_a_singular_matrix_gives_no_nan_or_negative_variance(self, rng):
        root = rng.standard_normal((6, 2))
        found = ppa.principal_components(root @ root.T)
        assert_close(found.variances[:2], np.linalg.eigvalsh(root.T @ root)[::-1])
        assert np.all((found.variances[2:] >= 0) & (found.variances[2:] < 1e-14))
        assert not np.isnan(found.entropy).any()

    @pytest.mark.parametrize(
        "matrix", [[[1, 2], [2, 1]], [[1, 0.5], [0.1, 1]], [[1, 0], [0, np.nan]], [[1, 0]]]
    )
    def test_what_is_no_covariance_is_refused(self, matrix):
        with refused("matrix"):
            ppa.principal_components(matrix)
