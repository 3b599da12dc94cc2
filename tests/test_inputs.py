"""Arrays in every layout and type give one result; bad ones are refused with place and cause."""

import numpy as np
import pytest

import oracle
import ppa_rs as ppa
from oracle import assert_close, assert_same_pairs, refused

BAD_INPUT = ValueError, TypeError


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


def packed_field(rows):
    """Strides that are no multiple of the item size."""
    records = np.zeros(len(rows), [("flag", "u1"), ("values", rows.dtype, rows.shape[1:])])
    records["values"] = rows
    return records["values"]


def misaligned(rows):
    return np.frombuffer(b"\0" + rows.tobytes(), rows.dtype, offset=1).reshape(rows.shape)


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "every other row": lambda a: np.repeat(a, 2, axis=0)[::2],
    "every other column": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "middle columns": lambda a: np.pad(a, 3, constant_values=np.nan)[(slice(3, -3),) * a.ndim],
    "Fortran slice": lambda a: np.asfortranarray(np.repeat(a, 3, axis=0))[1::3],
    "reversed rows": lambda a: a[::-1].copy()[::-1],
    "reversed columns": lambda a: a[..., ::-1].copy()[..., ::-1],
    "reversed Fortran": lambda a: np.flip(np.asfortranarray(np.flip(a))),
    "read-only": read_only,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "packed record": packed_field,
    "misaligned": misaligned,
    "nothing masked": np.ma.masked_array,
    "lists": lambda a: a.tolist(),
}
every_layout = pytest.mark.parametrize("arrange", LAYOUTS.values(), ids=LAYOUTS)


@every_layout
@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize("shape", [(37, 4, 3), (3001, 19, 9)])
def test_every_layout_of_rows_gives_the_plain_result(arrange, dtype, shape, rng):
    x, y = (rows.astype(dtype) for rows in oracle.ordinary(rng, *shape))
    r = oracle.correlations(oracle.joint_covariance(x, y), x.shape[1])
    plain = ppa.fit(x, y)
    for views in (arrange(x), arrange(y)), (arrange(x), y), (x, arrange(y)):
        pairs = ppa.fit(*views)
        assert_close(pairs.correlations, r)
        assert_same_pairs(pairs, plain)
        assert_close(ppa.mutual_information(*views), oracle.information(r).sum(), 1e-11)
        assert_close(plain.score(*views), r)
    assert_close(plain.encode_x(arrange(x)), (x - plain.x_mean) @ plain.x_map.T)
    assert_close(plain.predict(arrange(x)), plain.predict(x))


@every_layout
def test_every_layout_reaches_the_careful_path_too(arrange, rng):
    x, y = oracle.planted(rng, 700, 4, 3, [0.9, 0.5, 0.1], condition=1e8)
    assert_close(ppa.fit(arrange(x), arrange(y)).correlations, [0.9, 0.5, 0.1], 1e-7)


@every_layout
def test_every_layout_of_weights_and_covariances(arrange, rng):
    x, y = oracle.ordinary(rng)
    weights = rng.uniform(0.5, 2, len(x))
    matrix = oracle.joint_covariance(x, y, weights)
    r = oracle.correlations(matrix, 4)
    assert_close(ppa.fit(x, y, weights=arrange(weights)).correlations, r)
    assert_close(ppa.from_covariance(arrange(matrix), split=4).correlations, r)
    assert_close(ppa.mutual_information(arrange(matrix), split=4), oracle.information(r).sum())


def test_memory_mapped_rows(rng, tmp_path):
    x, y = oracle.ordinary(rng)
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    pairs = ppa.fit(mapped, y)
    assert_close(pairs.correlations, oracle.exact(x, y).correlations)
    assert type(pairs.encode_x(mapped)) is np.ndarray


def test_a_broadcast_column_is_a_repeated_one(rng):
    x, y = oracle.ordinary(rng, p=1)
    pairs = ppa.fit(np.broadcast_to(x, (len(x), 5)), y)
    assert tuple(pairs.rank) == (1, 3)
    assert_close(pairs.correlations, oracle.exact(x, y).correlations)


@pytest.mark.parametrize(
    "dtype", [bool, "i1", "u1", "i2", ">i4", "u4", "i8", "u8", "f2", "f4", np.longdouble]
)
def test_every_real_type_is_read_exactly(dtype, rng):
    x = rng.integers(2 if dtype is bool else 120, size=(200, 3)).astype(dtype)
    y = x[:, :2].astype(float) + rng.normal(scale=x.astype(float).std(), size=(200, 2))
    pairs = ppa.fit(x, y)
    assert_close(pairs.correlations, oracle.exact(x, y).correlations)
    assert pairs.x_map.dtype == pairs.encode_x(x).dtype == pairs.x_mean.dtype == np.float64


def test_a_one_dimensional_array_is_one_column(rng):
    x, y = oracle.ordinary(rng, p=1, q=1)
    pairs = ppa.fit(x[:, 0], y[:, 0])
    assert_close(pairs.correlations, np.abs(oracle.column_correlations(x, y)[0]))
    assert_close(ppa.mutual_information(x[:, 0], y[:, 0]), oracle.exact(x, y).bits)
    assert pairs.encode_x(x[:, 0]).shape == (len(x), 1)


def test_inputs_are_neither_changed_nor_kept(rng):
    x, y = oracle.planted(rng, 100, 4, 3, [0.9, 0.5, 0.1], condition=1e6)
    weights, matrix, mean = np.ones(100), oracle.joint_covariance(x, y), np.ones(7)
    inputs = x, y, weights, matrix, mean
    before = [array.copy() for array in inputs]
    results = ppa.fit(x, y, weights=weights), ppa.from_covariance(matrix, split=4, mean=mean)
    twins = ppa.fit(*before[:2]), ppa.from_covariance(before[3], split=4, mean=before[4])
    results[0].signal(x, y)
    ppa.signal_noise(matrix, split=4)
    for array, original in zip(inputs, before, strict=True):
        assert np.array_equal(array, original)
        array.fill(np.nan)
    for result, twin in zip(results, twins, strict=True):
        assert_same_pairs(result, twin, 1e-6)


@pytest.mark.parametrize("call", [ppa.fit, ppa.mutual_information])
class TestRefusedRows:
    @pytest.mark.parametrize("dtype", [float, np.float32])
    @pytest.mark.parametrize("side", "xy")
    @pytest.mark.parametrize(("n", "row"), [(50, 0), (50, 17), (900, 899), (70_000, 777)])
    @pytest.mark.parametrize(
        ("value", "word"), [(np.nan, "nan"), (np.inf, "inf"), (-np.inf, "inf")]
    )
    def test_a_value_that_is_not_finite(self, call, value, word, n, row, side, dtype, rng):
        views = {name: rng.random((n, 3), dtype) for name in "xy"}
        views[side][row, 2] = value
        with refused(side, f"row {row}", "column 2", word):
            call(views["x"], views["y"])

    def test_the_remedy_for_nan_is_named(self, call, rng):
        x, y = oracle.ordinary(rng)
        x[5, 1] = np.nan
        with refused("missing", "drop"):
            call(x, y)

    def test_a_masked_entry(self, call, rng):
        x, y = oracle.ordinary(rng)
        y = np.ma.masked_array(y)
        y[17, 2] = np.ma.masked
        with refused("y", "row 17", "column 2"):
            call(x, y)

    def test_more_than_two_axes(self, call, rng):
        with refused("x", "reshap"):
            call(rng.random((50, 3, 2)), rng.random((50, 3)))

    @pytest.mark.parametrize(
        ("bad", "word"),
        [
            (np.ones((20, 2), complex), "complex"),
            (np.full((20, 2), "1.5"), "text|str"),
            (np.full((20, 2), b"1.5"), "text|str|bytes"),
            ([["a", "b"]] * 20, "text|str"),
            (np.arange(20).astype("datetime64[D]"), "date"),
            (np.arange(20).astype("timedelta64[s]"), "time|duration"),
            (np.zeros(20, [("a", float), ("b", float)]), "record|struct|field"),
            ([[1.0, 2.0]] * 19 + [[1.0]], "y"),
            ({"a": 1}, "y"),
            (3.0, "y"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_what_is_not_a_table_of_real_numbers(self, call, bad, word, rng):
        with refused("y", word, error=BAD_INPUT):
            call(rng.random((20, 2)), bad)

    def test_no_rows(self, call):
        with refused("rows"):
            call(np.empty((0, 2)), np.empty((0, 3)))

    def test_one_row(self, call):
        with refused("row"):
            call(np.ones((1, 2)), np.ones((1, 3)))

    def test_no_columns(self, call, rng):
        with refused("y", "column"):
            call(rng.random((20, 2)), np.empty((20, 0)))

    def test_unequal_row_counts(self, call, rng):
        with refused("x", "y", "rows", 20, 21):
            call(rng.random((20, 2)), rng.random((21, 2)))


@pytest.mark.parametrize("call", [ppa.from_covariance, ppa.mutual_information, ppa.signal_noise])
class TestRefusedCovariances:
    @pytest.fixture(params=[(4, 3), (40, 30)], ids=["small", "large"])
    def matrix(self, request, rng):
        return oracle.joint_covariance(*oracle.ordinary(rng, 300, *request.param))

    @pytest.mark.parametrize("place", [(1, 2), (2, 1), (1, 5), (5, 1), (6, 5)])
    def test_asymmetric(self, call, matrix, place):
        matrix[place] += 1e-6
        with refused("(a|un)?symmetr"):
            call(matrix, split=4)

    def test_asymmetric_in_a_column_of_tiny_units(self, call, matrix):
        matrix[1, 5] += 0.01
        matrix[1] *= 1e-30
        matrix[:, 1] *= 1e-30
        with refused("(a|un)?symmetr"):
            call(matrix, split=4)

    @pytest.mark.parametrize("value", [np.nan, np.inf])
    @pytest.mark.parametrize("place", [(2, 2), (1, 5), (5, 1)])
    def test_not_finite(self, call, matrix, place, value):
        matrix[place] = value
        with refused("matrix", *place):
            call(matrix, split=4)

    def test_negative_variance(self, call, matrix):
        matrix[5, 5] *= -1
        with refused("negative|(semi|in)?definite"):
            call(matrix, split=4)

    @pytest.mark.parametrize("excess", [1e-6, 1])
    @pytest.mark.parametrize("place", [(0, 1), (2, 3), (0, 2)], ids=["in x", "in y", "across"])
    def test_a_correlation_above_one(self, call, place, excess):
        matrix = np.eye(4)
        matrix[place] = matrix[place[::-1]] = 1 + excess
        with refused("(semi|in)?definite|correlation|covariance"):
            call(matrix, split=2)

    def test_entries_that_are_each_possible_but_not_together(self, call):
        with refused("(semi|in)?definite|correlation|covariance"):
            call([[1, 0, 0.8], [0, 1, 0.8], [0.8, 0.8, 1]], split=2)

    @pytest.mark.parametrize(
        "impossible",
        [[[0, 0, 0.5], [0, 1, 0], [0.5, 0, 1]], [[1, 1, 0.5], [1, 1, -0.5], [0.5, -0.5, 1]]],
        ids=["constant column", "repeated column"],
    )
    def test_covariance_with_a_direction_that_does_not_vary(self, call, impossible):
        with refused("(semi|in)?definite|correlation|covariance"):
            call(impossible, split=2)

    @pytest.mark.parametrize("shape", [(4, 5), (4,), (), (0, 0)])
    def test_not_square(self, call, shape):
        with refused("matrix|split", error=BAD_INPUT):
            call(np.ones(shape), split=2)

    def test_complex(self, call):
        with refused("matrix", "complex", error=BAD_INPUT):
            call(np.eye(4, dtype=complex), split=2)

    @pytest.mark.parametrize("split", [0, 4, 5, -1, 10**30, 1.5, "2"])
    def test_a_split_that_leaves_no_two_sides(self, call, split):
        with refused("split", error=BAD_INPUT):
            call(np.eye(4), split=split)


def test_asymmetry_at_rounding_level_is_accepted(rng):
    matrix = oracle.joint_covariance(*oracle.ordinary(rng))
    jittered = matrix * (1 + 4e-16 * rng.uniform(-1, 1, matrix.shape))
    assert_close(
        ppa.from_covariance(jittered, split=4).correlations, oracle.correlations(matrix, 4)
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_float32_covariance_is_judged_at_float32_precision(seed):
    x, y = oracle.planted(np.random.default_rng(seed), 100, 4, 3, [1, 0.6, 0.2])
    matrix = oracle.joint_covariance(np.column_stack([x, x.sum(axis=1)]), y).astype(np.float32)
    matrix[0, 1] = np.nextafter(matrix[0, 1], np.float32(9))
    pairs = ppa.from_covariance(matrix, split=5)
    assert tuple(pairs.rank) == (4, 3)
    assert_close(pairs.correlations, [1, 0.6, 0.2], 1e-5)
    assert pairs.mutual_information == ppa.mutual_information(matrix, split=5) == np.inf
    assert tuple(ppa.from_covariance(matrix.astype(float), split=5).rank) == (4, 3)
    with refused("(a|un)?symmetr"):
        ppa.from_covariance(matrix.astype(float) * np.pi, split=5)


def test_mutual_information_takes_two_sides_or_a_split(rng):
    x, y = oracle.ordinary(rng)
    with refused("split", error=BAD_INPUT):
        ppa.mutual_information(np.eye(4))
    with refused("split", error=BAD_INPUT):
        ppa.mutual_information(x, y, split=2)
