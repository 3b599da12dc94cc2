"""A stack gives what NumPy gives, and what single calls give.

Small single calls share the stack's solver, so only NumPy can show that either is right.
"""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
import ppa_rs as ppa
from ppa_rs._model.fields import FIELDS


def tables(rng, leading, n, p, q):
    x = rng.normal(size=(*leading, n, p))
    y = x @ rng.normal(size=(*leading, p, q)) / np.sqrt(p) + rng.normal(size=(*leading, n, q))
    return x + 3, y - 1


def covariances(x, y):
    z = np.concatenate([x, y], axis=-1)
    z = z - z.mean(axis=-2, keepdims=True)
    return z.swapaxes(-1, -2) @ z / (z.shape[-2] - 1)


def assert_same(member, single, tolerance=1e-9):
    for name, field in FIELDS.items():
        found, wanted = getattr(member, name), getattr(single, name)
        if field.kind == "array" and wanted is not None:
            assert_allclose(found, wanted, tolerance, tolerance, err_msg=name, strict=True)
        else:
            assert found == pytest.approx(wanted), name


def whitening(block, epsilon, pca):
    """Rows that take one side to uncorrelated variables of unit variance."""
    std = np.ones(len(block)) if pca else np.sqrt(np.diag(block))
    variances, axes = np.linalg.eigh(block / np.outer(std, std))
    kept = np.flatnonzero(variances > epsilon * variances[-1])[-pca:]
    return (axes[:, kept] / np.sqrt(variances[kept])).T / std


def textbook(matrix, p, mean, k=None, shrinkage=0.0, epsilon=0.0, pca=0, reversible=False):
    """The fields of the pairs of one covariance, by NumPy alone."""
    cx, cross, cy = oracle.blocks(matrix, p)
    sx, sy = np.broadcast_to(shrinkage, 2)
    shrunk = ((1 - s) * c + s * np.diag(np.diag(c)) for s, c in ((sx, cx), (sy, cy)))
    wx, wy = (whitening(c, epsilon, pca) for c in shrunk)
    whitened = wx @ cross @ wy.T * np.sqrt((1 - sx) * (1 - sy))
    u, r, vt = np.linalg.svd(whitened, full_matrices=False)
    if reversible:
        r, vt = r * np.sign(np.sum(u.T * vt, axis=1)), u.T
    fields = {"correlations": r[:k], "information": oracle.information(r[:k])}
    fields |= {"rank": (len(wx), len(wy)), "x_mean": mean[:p], "y_mean": mean[p:]}
    signs = None
    for side, map_, block in ("x", (u.T @ wx)[:k], cx), ("y", (vt @ wy)[:k], cy):
        std = np.sqrt(np.diag(block))
        loadings = map_ @ block / std / np.sqrt(np.diag(map_ @ block @ map_.T))[:, None]
        if signs is None:
            signs = np.sign(np.take_along_axis(loadings, abs(loadings).argmax(1)[:, None], 1))
        fields |= {f"{side}_map": signs * map_, f"{side}_loadings": signs * loadings}
        fields[f"{side}_spread"] = std
    return fields


def textbook_of_rows(x, y, weights=None, confounds=None, missing=None, **options):
    width = x.shape[1] + y.shape[1]
    rows = np.column_stack([x, y] if confounds is None else [x, y, confounds]).astype(float)
    complete = ~np.isnan(rows).any(axis=1)
    rows, weights = rows[complete], (np.ones(len(x), int) if weights is None else weights)[complete]
    mean = np.average(rows, axis=0, weights=weights)
    matrix, cross, of_confounds = oracle.blocks(np.cov(rows.T, fweights=weights), width)
    slopes = np.linalg.solve(of_confounds, cross.T)
    fields = textbook(matrix - cross @ slopes, x.shape[1], mean[:width], **options)
    if confounds is not None:
        fields |= {"confound_mean": mean[width:], "confound_coefficients": slopes}
    counts = {"n_samples": weights.sum(), "rows_dropped": np.sum(~complete)}
    return fields | counts | {"confound_rank": len(slopes)}


def assert_textbook(member, fields):
    for name, wanted in fields.items():
        assert np.shape(getattr(member, name)) == np.shape(wanted), name
        assert_allclose(getattr(member, name), wanted, rtol=1e-9, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("p, q", [(1, 1), (1, 4), (4, 4), (5, 3), (13, 17), (60, 45)])
def test_covariances_match_numpy_and_single_calls(rng, p, q):
    matrices = covariances(*tables(rng, (19,), 4 * (p + q), p, q))
    stack = ppa.from_covariance(matrices, split=p)
    wx, wy = (
        np.linalg.inv(np.linalg.cholesky(block))
        for block in (matrices[:, :p, :p], matrices[:, p:, p:])
    )
    r = np.linalg.svd(wx @ matrices[:, :p, p:] @ wy.swapaxes(1, 2), compute_uv=False)
    assert_allclose(stack.correlations, r, atol=1e-13)
    bits = -np.log2(1 - r**2).sum(axis=1) / 2
    assert_allclose(stack.mutual_information, bits, rtol=1e-11)
    assert_allclose(ppa.mutual_information(matrices, split=p), bits, rtol=1e-11)
    for member, matrix in zip(stack, matrices, strict=True):
        assert_textbook(member, textbook(matrix, p, np.zeros(p + q)))
        assert_same(member, ppa.from_covariance(matrix, split=p))


OPTIONS = [{}, {"k": 2}, {"shrinkage": (0.1, 0.4)}, {"epsilon": 0.4}, {"pca": 2}]


@pytest.mark.parametrize("options", [*OPTIONS, {"reversible": True}], ids=str)
def test_options_on_covariances(rng, options):
    matrices = covariances(*tables(rng, (11,), 30, 3, 3))
    means, counts = rng.normal(size=(11, 6)), np.arange(30, 41)
    stack = ppa.from_covariance(matrices, split=3, mean=means, n_samples=counts, **options)
    for i, matrix in enumerate(matrices):
        single = ppa.from_covariance(matrix, split=3, mean=means[i], n_samples=30 + i, **options)
        assert_same(stack[i], single)
        mean = means[i]
        if "reversible" in options:  # Pool the rows with the same rows, sides swapped.
            swap = [3, 4, 5, 0, 1, 2]
            gap, mean = (mean - mean[swap]) / 2, (mean + mean[swap]) / 2
            matrix = (matrix + matrix[swap][:, swap]) / 2 + np.outer(gap, gap) * (30 + i) / (29 + i)
        assert_textbook(stack[i], textbook(matrix, 3, mean, **options) | {"n_samples": 30 + i})
    if "reversible" not in options:
        bits = ppa.mutual_information(matrices, split=3, **options)
        assert_allclose(bits, stack.mutual_information, rtol=1e-11)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("extra", ["plain", "weights", "confounds", "missing", "float32", "int"])
def test_options_on_rows(rng, options, extra):
    x, y = tables(rng, (10,), 40, 4, 3)
    each = {}
    if extra in ("weights", "confounds"):
        each[extra] = rng.integers(0, 4, size=(10, 40) if extra == "weights" else (10, 40, 2))
    elif extra == "missing":
        x[3, 5:9, 1], options = np.nan, options | {"missing": "drop"}
    elif extra != "plain":
        x, y = (100 * x).astype(extra), (100 * y).astype(extra)
    stack = ppa.fit(x, y, stack=True, **each, **options)
    bits = ppa.mutual_information(x, y, stack=True, **each, **options)
    assert_allclose(bits, stack.mutual_information, rtol=1e-11)
    for i in range(10):
        own = {name: values[i] for name, values in each.items()} | options
        assert_textbook(stack[i], textbook_of_rows(x[i], y[i], **own))
        single = ppa.fit(x[i], y[i], **own)
        assert_same(stack[i], single)
        if stack.unbiased_information is not None:
            assert stack.unbiased_information[i] == pytest.approx(single.unbiased_information)


def awkward_tables(rng):
    x, y = tables(rng, (12,), 50, 3, 3)
    x[1, :, 0] = 0.1
    x[2, :, 2] = x[2, :, 0] + x[2, :, 1]
    y[3, :, 1] = 2 * x[3, :, 0]
    x[4] *= [1e-150, 1, 1e150]
    x[5] = 7
    x[6, :, 1] = x[6, :, 0] + 1e-6 * y[6, :, 0]
    y[7, :, 0] = x[7, :, 0] + 1e-6 * y[7, :, 0]
    x[8] += 1e9
    return x, y


def test_awkward_members_give_what_a_single_call_gives(rng):
    x, y = awkward_tables(rng)
    matrices = covariances(x - x[:, :1], y)
    from_rows, from_matrices = ppa.fit(x, y, stack=True), ppa.from_covariance(matrices, split=3)
    assert from_rows.rank[:6, 0].tolist() == [3, 2, 2, 3, 3, 0]
    assert from_rows.correlations.shape == (12, 3) and not from_rows.x_map[1, 2].any()
    assert from_rows.mutual_information[3] == from_matrices.mutual_information[3] == np.inf
    row_bits, matrix_bits = ppa.mutual_information(x, y, stack=True), []
    independent = {1: [1, 2], 2: [0, 1], 5: []}
    for i in range(12):
        bases = (
            np.linalg.qr(side - side.mean(axis=0))[0]
            for side in ((x[i] - x[i, 0])[:, independent.get(i, [0, 1, 2])], y[i])
        )
        r = np.linalg.svd(next(bases).T @ next(bases), compute_uv=False)
        oracle.assert_close(from_rows[i].correlations, r, 1e-9)
        assert_same(from_rows[i], ppa.fit(x[i], y[i]))
        assert row_bits[i] == pytest.approx(ppa.mutual_information(x[i], y[i]), rel=1e-11)
        # Moments resolve these two only to about 1e-4, on either route.
        tolerance = 1e-2 if i in (6, 7) else 1e-9
        assert_same(from_matrices[i], ppa.from_covariance(matrices[i], split=3), tolerance)
        matrix_bits.append(ppa.mutual_information(matrices[i], split=3))
    assert_allclose(ppa.mutual_information(matrices, split=3), matrix_bits, rtol=1e-3)
    assert "dropped directions: 3" in from_rows.summary()


@pytest.mark.parametrize(
    "r", [[0.5, 0.5, 0.5], [0.9, 1e-8, 2e-9], [3e-9, 2e-9, 1e-9], [0.7, 0, 0], [0, 0, 0]], ids=str
)
def test_repeated_tiny_and_zero_correlations_still_decorrelate(rng, r):
    r = np.array(r)
    u, v = np.linalg.qr(rng.normal(size=(2, 20, 3, 3)))[0]
    matrices = np.tile(np.eye(6), (20, 1, 1))
    matrices[:, :3, 3:] = cross = u * r @ v
    matrices[:, 3:, :3] = cross.swapaxes(1, 2)
    stack = ppa.from_covariance(matrices, split=3)
    f, g = stack.x_map, stack.y_map
    for product, wanted in ((f @ f.swapaxes(1, 2), np.eye(3)), (g @ g.swapaxes(1, 2), np.eye(3))):
        assert np.abs(product - wanted).max() < 1e-14
    assert np.abs(f @ cross @ g.swapaxes(1, 2) - np.diag(r)).max() <= 1e-14 * r[0]
    bits = -np.log1p(-(r**2)).sum() / np.log(4)
    assert_allclose(ppa.mutual_information(matrices, split=3), bits, rtol=1e-13)


def test_a_member_does_not_depend_on_its_neighbours(rng):
    matrices = covariances(*tables(rng, (3000,), 20, 4, 3))
    order = rng.permutation(3000)
    maps = ppa.from_covariance(matrices, split=4).x_map
    assert_array_equal(ppa.from_covariance(matrices[order], split=4).x_map, maps[order])


@pytest.mark.parametrize("options", [{}, {"shrinkage": 0.9}], ids=str)
@pytest.mark.parametrize("call", [ppa.from_covariance, ppa.mutual_information])
def test_every_invalid_member_is_listed(rng, call, options):
    matrices = covariances(*tables(rng, (30,), 20, 2, 2))
    matrices[4, 0, 3] += 0.01
    matrices[9, 1, 1] = -1
    matrices[10, 1, 2] = np.nan
    matrices[11, 2, 2] = np.inf
    matrices[29] = [[1, 0, 0.8, 0.8], [0, 1, 0, 0], [0.8, 0, 1, 0], [0.8, 0, 0, 1]]
    with pytest.raises(ValueError, match=r"stack index 4 .*not symmetric") as caught:
        call(matrices, split=2, **options)
    assert caught.value.indices == [4, 9, 10, 11, 29]
    with pytest.raises(ValueError, match=r"stack index \(0, 4\)") as caught:
        call(matrices.reshape(3, 10, 4, 4), split=2, **options)
    assert caught.value.indices == [(0, 4), (0, 9), (1, 0), (1, 1), (2, 9)]


def test_invalid_rows_means_and_counts_are_listed(rng):
    x, y = tables(rng, (9,), 20, 2, 2)
    matrices, weights = covariances(x, y), np.ones((9, 20))
    y[2, 7, 1], weights[5, 0], weights[8, 4:] = np.nan, -1, 0
    with pytest.raises(ValueError, match=r"index 2 .*y has .*row 7, column 1") as caught:
        ppa.fit(x, y, stack=True, weights=weights)
    assert caught.value.indices == [2, 5, 8]
    means, counts = np.zeros((9, 4)), [20, 4, 20, np.inf, np.nan, 20, 20, 20, 20]
    means[7, 1] = np.nan
    with pytest.raises(ValueError, match="index 1") as caught:
        ppa.from_covariance(matrices, split=2, mean=means, n_samples=counts)
    assert caught.value.indices == [1, 3, 4, 7]


def test_leading_axes_indexing_and_saving(rng, tmp_path):
    x, y = tables(rng, (3, 5), 30, 3, 2)
    stack = ppa.fit(x, y, stack=True)
    assert stack.rank.shape == (3, 5, 2) and stack.n_samples.shape == (3, 5)
    assert stack.frontier.shape == (3, 5, 2) and stack.top(1).x_map.shape == (3, 5, 1, 3)
    assert len(stack) == 3 and stack[..., 1:3].y_map.shape == (3, 2, 2, 2)
    assert stack[stack.mutual_information > 0].x_mean.shape == (15, 3)
    stack.save(tmp_path / "stack")
    for copy in (stack, ppa.load(tmp_path / "stack"), pickle.loads(pickle.dumps(stack))):
        assert_textbook(copy[2, -1], textbook_of_rows(x[2, 4], y[2, 4]))
        assert not any(v.flags.writeable for v in vars(copy).values() if hasattr(v, "flags"))
    assert_allclose(stack[1][2].encode_x(x[1, 2]).std(axis=0, ddof=1), 1)
    assert "(3, 5)" in repr(stack) and "<table>" in stack._repr_html_()
    assert_same(ppa.fit(x[0, 0], y[0, 0], stack=True), stack[0, 0])
    for key in (3, (0, 0, 0)):
        with pytest.raises(IndexError):
            stack[key]


def test_layouts_and_empty_stacks(rng):
    matrices = covariances(*tables(rng, (20,), 30, 3, 2))
    wanted = ppa.mutual_information(matrices, split=3)
    assert_array_equal(ppa.mutual_information(np.asfortranarray(matrices), split=3), wanted)
    assert_array_equal(ppa.mutual_information(matrices[::-2], split=3), wanted[::-2])
    assert_allclose(ppa.mutual_information(matrices.astype("f4"), split=3), wanted, rtol=1e-4)
    empty = ppa.from_covariance(matrices[:0], split=3, n_samples=30)
    assert empty.x_map.shape == (0, 2, 3) and empty.unbiased_information.shape == (0,)
    assert "(0,)" in empty.summary()


def test_wide_members_with_shrinkage(rng):
    x, y = tables(rng, (3,), 8, 30, 20)
    stack = ppa.fit(x, y, stack=True, shrinkage=0.5)
    assert stack.correlations.shape == (3, 20)
    assert_same(stack[1], ppa.fit(x[1], y[1], shrinkage=0.5))
    assert_textbook(stack[1], textbook_of_rows(x[1], y[1], shrinkage=0.5, k=7))


def test_refusals_give_advice(rng):
    x, y = tables(rng, (4,), 20, 2, 2)
    stack, matrices = ppa.fit(x, y, stack=True), covariances(x, y)
    calls = {
        "stack=True": lambda: ppa.fit(x, y),
        "alike in all": lambda: ppa.fit(x, y[:3], stack=True),
        "weights has shape": lambda: ppa.fit(x, y, stack=True, weights=np.ones(4)),
        "typical member": lambda: ppa.fit(x, y, stack=True, shrinkage="auto"),
        "square": lambda: ppa.from_covariance(x, split=1),
        "split is 4": lambda: ppa.from_covariance(matrices, split=4),
        "k is 3": lambda: ppa.from_covariance(matrices, split=2, k=3),
        "mean has shape": lambda: ppa.from_covariance(matrices, split=2, mean=np.ones((3, 4))),
        "takes rows": lambda: stack.encode_x(x[0]),
        "signal works": lambda: stack.signal(x[0], y[0]),
        "fraction": lambda: stack.top(fraction=0.5),
    }
    for advice, call in calls.items():
        with pytest.raises(ValueError, match=advice):
            call()
    with pytest.raises(TypeError, match="top"):
        stack[0][0]
