"""Dask arrays and frames, in this process and on a cluster of two worker processes."""

import itertools
import os

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ppa_rs as ppa
from oracle import by_qr
from remote_cases import RemoteCases, assert_same_pairs, ill_conditioned, series, two_views


class TestArrays(RemoteCases):
    @pytest.fixture
    def place(self):
        """Each array is chunked differently from the last, some across their columns too."""
        chunks = itertools.cycle([(97, -1, -1), (250, 2, 2), (43, -1, -1)])
        return lambda array: da.from_array(array, chunks=next(chunks)[: array.ndim])

    @pytest.fixture
    def fetch(self):
        return lambda array: array.compute()


def counted(array, rows):
    """The array in blocks, and a list that grows whenever one is read."""
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    blocks = da.from_array(array, chunks=(rows, -1))
    return blocks.map_blocks(read, meta=array[:0]), reads


def test_blocks_are_read_once_and_again_only_for_accuracy(rng):
    x, y = two_views(rng)
    joint, reads = counted(np.hstack([x, y]), 100)
    pairs = ppa.fit(joint[:, :4], joint[:, 4:])
    assert sum(reads) == 600
    pairs.encode_x(joint[:, :4]), pairs.encode_y(joint[:, 4:])
    assert sum(reads) == 600
    weak, reads = counted(ill_conditioned(x, y)[0], 100)
    ppa.fit(weak, y)
    assert sum(reads) == 1200


def test_unknown_and_empty_chunks(rng):
    x, y = two_views(rng)
    keep = (x[:, 0] > -1) & (np.arange(600) // 100 != 2)
    mask = da.from_array(keep, chunks=100)
    lazy_x, lazy_y = (da.from_array(rows, chunks=(100, -1))[mask] for rows in (x, y))
    wanted = ppa.fit(x[keep], y[keep])
    assert_same_pairs(ppa.fit(lazy_x, lazy_y), wanted)
    assert_same_pairs(ppa.fit(lazy_x, y[keep]), wanted)
    assert_same_pairs(ppa.fit_lagged(lazy_x, lag=2), ppa.fit_lagged(x[keep], lag=2))
    assert_allclose(wanted.encode_x(lazy_x).compute(), wanted.encode_x(x[keep]))


@pytest.fixture
def frame(rng):
    columns = pd.DataFrame(np.hstack(two_views(rng)), columns=list("abcduvw"))
    return columns.assign(note="text", weight=rng.uniform(1, 2, 600))


@pytest.mark.parametrize("y_divisions", [(0, 200, 400, 599), (0, 50, 500, 599), (0, 599)])
def test_frames(frame, y_divisions):
    lazy = dd.from_pandas(frame, npartitions=3)
    x, y = list("abcd"), list("uvw")
    pairs = ppa.fit(lazy[x], lazy[y].repartition(divisions=y_divisions), weights=lazy.weight)
    assert_same_pairs(pairs, ppa.fit(frame[x], frame[y], weights=frame.weight))
    assert pairs.x_names == tuple(x)
    shuffled = lazy[list(frame.columns[::-1])]
    assert_allclose(pairs.encode_x(shuffled).compute(), pairs.encode_x(frame), atol=1e-12)
    assert_allclose(pairs.score(shuffled, shuffled), pairs.score(frame, frame))
    assert_same_pairs(ppa.fit_lagged(lazy[x], lag=2), ppa.fit_lagged(frame[x], lag=2))


def test_frames_are_refused_as_in_memory(frame):
    frame.loc[451, "v"] = np.nan
    lazy = dd.from_pandas(frame, npartitions=3)
    with pytest.raises(ValueError, match=r'y has a missing .* row 451, column 1 \("v"\)'):
        ppa.fit(lazy[["a"]], lazy[["u", "v"]])
    with pytest.raises(TypeError, match="column 'note' of x holds the text"):
        ppa.fit(lazy[["a", "note"]], lazy.u)
    for backwards in (frame.u[::-1], dd.from_pandas(frame.u[::-1], npartitions=3, sort=False)):
        with pytest.raises(ValueError, match="different indexes"):
            ppa.fit(lazy[["a"]], backwards)


def test_calls_that_need_every_row_gather_only_small_arrays(rng):
    matrix = np.cov(np.hstack(two_views(rng)).T)
    bits = ppa.mutual_information(da.from_array(matrix), split=4)
    assert bits == ppa.mutual_information(matrix, split=4)
    with pytest.raises(TypeError, match=r"matrix is a Dask .*\.compute\(\)"):
        ppa.from_covariance(da.ones((20_000, 20_000)), split=4)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with dask.config.set(scheduler=client):
        yield


@pytest.mark.usefixtures("on_cluster")
def test_on_a_cluster(client, frame, rng):
    x, y = ill_conditioned(*two_views(rng))
    pairs = ppa.fit(da.from_array(x, chunks=(50, -1)), da.from_array(y, chunks=(170, 2)))
    assert_same_pairs(pairs, ppa.fit(x, y), 1e-6)
    z = series(rng, 600)
    lagged = ppa.fit_lagged(client.persist(da.from_array(z, chunks=(50, -1))), lag=3)
    assert_same_pairs(lagged, ppa.fit_lagged(z, lag=3))
    assert_allclose(
        lagged.encode_x(da.from_array(z, chunks=(70, -1))).compute(), lagged.encode_x(z)
    )
    lazy = client.persist(dd.from_pandas(frame, npartitions=3))
    found = ppa.fit(lazy[["a", "b"]], lazy.u.repartition(divisions=(0, 50, 500, 599)))
    assert_same_pairs(found, ppa.fit(frame[["a", "b"]], frame.u))
    assert list(client.run(lambda: ppa.build_info()["threads"]).values()) == [1, 1]


SHUFFLES = {
    "merge": lambda left, right, whole: left.merge(right, on="id"),
    "set_index": lambda left, right, whole: whole.set_index("id"),
    "tied set_index": lambda left, right, whole: whole.set_index("site"),
    "sort_values": lambda left, right, whole: whole.sort_values("id"),
    "tied sort_values": lambda left, right, whole: whole.sort_values("site"),
}


@pytest.fixture
def tables(frame, rng):
    """Two tables to be merged, and the whole in memory and in Dask. Only the last is in order."""
    whole = frame.assign(id=np.arange(600), site=np.arange(600) % 7)
    parts = (whole[names] for names in (["id", "a", "b", "weight"], ["id", "u"], whole.columns))
    mixed = (part.iloc[rng.permutation(600)].reset_index(drop=True) for part in parts)
    return *(dd.from_pandas(part, npartitions=3) for part in mixed), whole


@pytest.mark.parametrize(
    ("shuffle", "scheduler"),
    [*itertools.product(SHUFFLES, ["threads"]), ("merge", "cluster"), ("sort_values", "cluster")],
)
def test_shuffled_frames_keep_their_rows_paired(shuffle, scheduler, tables, request):
    if scheduler == "cluster":
        request.getfixturevalue("on_cluster")
    *lazy, whole = tables
    joined, x = SHUFFLES[shuffle](*lazy), ["a", "b"]
    pairs = ppa.fit(joined[x], joined.u * 2, weights=joined.weight)
    assert_same_pairs(pairs, ppa.fit(whole[x], whole.u * 2, weights=whole.weight))
    assert_allclose(pairs.score(joined, joined), pairs.score(whole, whole))
    u, v = dask.compute(pairs.encode_x(joined), pairs.encode_y(joined))
    assert_allclose(np.corrcoef(u.T, v.T)[0, 1], pairs.score(whole, whole))
    if shuffle in ("set_index", "sort_values"):
        assert_same_pairs(ppa.fit_lagged(joined[x], lag=2), ppa.fit_lagged(whole[x], lag=2))


@pytest.mark.parametrize("shuffle", ["merge", "tied set_index"])
def test_arguments_from_different_shuffles_are_refused(shuffle, tables):
    *lazy, whole = tables
    joined = SHUFFLES[shuffle](*lazy)
    for sides in (lambda j: (j.a.values, j.u.values), lambda j: (j.a, j.u.values)):
        with pytest.raises(ValueError, match=r"y does not share.* persist\(\)"):
            ppa.fit(*sides(joined))
        assert_same_pairs(ppa.fit(*sides(joined.persist())), ppa.fit(whole.a, whole.u))


@pytest.mark.usefixtures("on_cluster")
def test_a_worker_dies_midway(tmp_path, rng):
    x, y = two_views(rng, n=4000)
    witness = tmp_path / "died"

    def die_once(block, block_id=None):
        if block_id[0] == 20 and not witness.exists():
            witness.touch()
            os._exit(1)
        return block

    doomed = da.from_array(x, chunks=(100, -1)).map_blocks(die_once, meta=x[:0])
    assert_same_pairs(ppa.fit(doomed, da.from_array(y, chunks=(300, -1))), ppa.fit(x, y))
    assert witness.exists()


def test_inference_reads_a_tall_array_once_and_agrees_with_memory(rng):
    x, y = rng.normal(size=(2, 40_000, 3))
    y[:, 0] += 0.1 * x[:, 1]
    calls = {
        lambda *sides: ppa.significance(*sides, seed=0): "p_values",
        lambda *sides: ppa.bootstrap(*sides, seed=0, resamples=100): "correlations",
        ppa.cross_validate: "curve",
    }
    for call, name in calls.items():
        joint, reads = counted(np.hstack([x, y]), 7000)
        found = call(joint[:, :3], joint[:, 3:])
        assert sum(reads) == 40_000
        assert_allclose(getattr(found, name), getattr(call(x, y), name), atol=1e-6)


@pytest.mark.parametrize("reversible", [False, True])
def test_a_vamp_score_agrees_with_memory(rng, reversible):
    z = rng.normal(size=(500, 3)).cumsum(axis=0)
    pairs = ppa.fit_lagged(z[:200], lag=2, k=2, reversible=reversible)
    assert pairs.vamp_score(da.from_array(z, chunks=(90, -1))) == pytest.approx(pairs.vamp_score(z))


MIXES = {
    "merge": lambda left, right: left.merge(right, on="id"),
    "task merge": lambda left, right: left.merge(right, on="id", shuffle_method="tasks"),
    "broadcast": lambda left, right: left.merge(right, on="id", broadcast=True),
    "sorted too soon": lambda left, right: left.sort_values("id").merge(right, on="id"),
    "shuffle": lambda left, right: left.merge(right.compute(), on="id").shuffle("id"),
}


@pytest.mark.parametrize("mix", MIXES)
def test_lags_need_a_shuffled_frame_to_be_sorted(mix, tables):
    left, right, _, whole = tables
    joined = MIXES[mix](left, right)
    for call in (
        lambda j: ppa.fit_lagged(j[["a", "u"]], lag=1),
        lambda j: ppa.fit_lagged([j[["a", "u"]].values], lag=1),
        lambda j: ppa.fit(j.a, j.u, x_lags=[1]),
        lambda j: ppa.ARProcess.fit(j[["a", "u"]]),
        lambda j: ppa.transfer_entropy(j[["a", "u"]]),
    ):
        with pytest.raises(ValueError, match=r"arbitrary order.*set_index.*sort_values"):
            call(joined)
    z = whole[["a", "u"]].to_numpy()
    for ordered in (joined.set_index("id"), joined.sort_values("id")):
        pairs = ppa.fit_lagged(ordered[["a", "u"]] * 2, lag=1)
        assert_allclose(pairs.correlations, by_qr(z[:-1], z[1:]))


def test_advice_to_drop_an_index_works_for_frames(rng):
    z = series(rng, 100)
    lazy = dd.from_pandas(pd.DataFrame(z, pd.date_range("2000", periods=50).repeat(2)), 3)
    with pytest.raises(ValueError, match=r"z\.compute\(\)\.to_numpy\(\)"):
        ppa.fit_lagged(lazy, lag=1)
    pairs = ppa.fit_lagged(lazy.compute().to_numpy(), lag=1)
    assert_allclose(pairs.correlations, by_qr(z[:-1], z[1:]))


def test_a_merge_keeps_the_order_of_its_longer_side_only(tables):
    left, right, *_ = tables
    with pytest.raises(ValueError, match="arbitrary order"):
        ppa.fit_lagged(left.repartition(npartitions=1).merge(right, on="id")[["a"]], lag=1)
    pairs, a = ppa.fit_lagged(left.merge(right.compute(), on="id").a, lag=1), left.a.compute()
    assert_allclose(pairs.correlations, abs(np.corrcoef(a[:-1], a[1:])[0, 1]))


def test_lags_need_groups_to_be_sorted(rng):
    z = series(rng, 2000)[:, 0]
    lazy = dd.from_pandas(pd.DataFrame({"day": np.arange(6000) // 3, "a": z.repeat(3)}), 40)
    with pytest.raises(ValueError, match="sort=True"):
        ppa.fit_lagged(lazy.groupby("day").mean(), lag=1)
    pairs = ppa.fit_lagged(lazy.groupby("day", sort=True).mean(), lag=1)
    assert_allclose(pairs.correlations, abs(np.corrcoef(z[:-1], z[1:])[0, 1]))
