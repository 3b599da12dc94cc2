"""Streams against `np.cov` of the rows that they accepted."""

import copy
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from numpy.testing import assert_allclose

import ppa_rs as ppa

MEMORIES = [{}, {"halflife": 40.0}, {"window": 7}, {"window": 300}]


def reference(z, weights=None, halflife=None, window=None):
    """The covariance, mean and sample count of rows z, or None if they are too few."""
    weights = np.ones(len(z)) if weights is None else weights
    if window:
        z, weights = z[-window:], weights[-window:]
    if halflife:
        weights = weights * 0.5 ** (np.arange(len(z))[::-1] / halflife)
    used = ~np.isnan(z).any(axis=1) & (weights > 0)
    z, weights = z[used], weights[used]
    if len(z) < 2:
        return None
    origin, total = np.median(z, axis=0), weights.sum()
    mean = origin + np.average(z - origin, axis=0, weights=weights)
    if halflife:
        return np.cov((z - origin).T, aweights=weights), mean, total**2 / (weights @ weights)
    return np.cov((z - origin).T, fweights=weights.astype(int)), mean, total


def assert_covariance(found, wanted, tolerance=1e-12):
    std = np.sqrt(np.diag(wanted))
    assert np.all(np.abs(found - wanted) <= tolerance * np.outer(std, std))


def feed(stream, z, sizes, split=2):
    for part in np.split(z, np.cumsum(sizes)):
        stream.update(part[:, :split], part[:, split:])
    return stream


class StreamMachine(RuleBasedStateMachine):
    """`stream` is read, refused, saved and loaded; `twin` only gets the good updates."""

    @initialize(memory=st.sampled_from(MEMORIES), lag=st.sampled_from([None, None, 1, 5, 150]))
    def start(self, memory, lag):
        self.memory, self.lag, self.rng = memory, lag, np.random.default_rng(0)
        self.stream, self.twin = self.new(), self.new()
        self.rows, self.weights = np.empty((0, 4)), np.empty(0)
        self.end_trajectory()

    def new(self):
        if self.lag:
            return ppa.LaggedCovariance(2, lag=self.lag, missing="drop", **self.memory)
        return ppa.Covariance(2, 2, missing="drop", **self.memory)

    def draw(self, n):
        return self.rng.normal(size=(n, 2 if self.lag else 4)) + 1e6

    def send(self, stream, z, weights=None):
        stream.update(*([z] if self.lag else np.hsplit(z, 2)), weights=weights)

    def record(self, z, weights):
        if self.lag:
            z, weights = np.vstack([self.tail, z]), np.append(self.tail_weights, weights)
            self.tail, self.tail_weights = z[-self.lag :], weights[-self.lag :]
            z, weights = np.hstack([z[: -self.lag], z[self.lag :]]), weights[: -self.lag]
        self.rows, self.weights = np.vstack([self.rows, z]), np.append(self.weights, weights)

    SIZES = st.sampled_from([0, 1, 2, 9, 100, 128, 129, 200, 1100])

    @rule(n=SIZES, weighted=st.booleans(), gaps=st.booleans())
    def update(self, n, weighted, gaps):
        z, weights = self.draw(n), self.rng.integers(0, 4, n) if weighted else None
        z[gaps & (self.rng.random(n) < 0.1), 1] = np.nan
        self.record(z, weights if weighted else np.ones(n))
        for stream in (self.stream, self.twin):
            self.send(stream, z, weights)
        z[:] = 0  # The caller reuses its buffer.

    @rule(n=SIZES.filter(bool), fault=st.sampled_from(["inf", "huge", "weight", "width"]))
    def bad_update(self, n, fault):
        z, weights, row = self.draw(n), None, self.rng.integers(n)
        if fault == "weight":
            weights = np.where(np.arange(n) == row, -1.0, 1.0)
        elif fault == "width":
            z = np.hstack([z, z])
        else:
            z[row, -1] = np.inf if fault == "inf" else 1e200
        with pytest.raises(ValueError, match="columns" if fault == "width" else f"row {row}"):
            self.send(self.stream, z, weights)

    @rule()
    def end_trajectory(self):
        self.tail, self.tail_weights = np.empty((0, 2)), np.empty(0)
        if self.lag:
            self.stream.end_trajectory()
            self.twin.end_trajectory()

    @precondition(lambda self: not self.memory)
    @rule(n=SIZES)
    def merge(self, n):
        other, z = self.new(), self.draw(n)
        self.send(other, z)
        self.stream, self.twin = self.stream.merge(other), self.twin.merge(other)
        self.tail, self.tail_weights = np.empty((0, 2)), np.empty(0)
        self.record(z, np.ones(n))
        self.tail, self.tail_weights = np.empty((0, 2)), np.empty(0)

    @rule(how=st.sampled_from(["file", "pickle", "copy"]))
    def save_and_load(self, how):
        if how == "file":
            with tempfile.TemporaryDirectory() as folder:
                self.stream.save(Path(folder, "stream"))
                self.stream = ppa.load(Path(folder, "stream"))
        else:
            copier = copy.copy if how == "copy" else lambda s: pickle.loads(pickle.dumps(s))
            self.stream = copier(self.stream)

    @invariant()
    def matches_numpy(self):
        wanted = reference(self.rows, self.weights, **self.memory)
        if wanted is None:
            assert not self.stream.ready
            with pytest.raises(ValueError, match="too few"):
                _ = self.stream.matrix
            return
        assert_covariance(self.stream.matrix, wanted[0], 1e-11)
        assert_allclose(self.stream.mean, wanted[1], rtol=1e-15)
        assert self.stream.n_samples == pytest.approx(wanted[2], rel=1e-12)

    def teardown(self):
        if hasattr(self, "twin") and self.twin.ready:
            # Only a window's checkpoint holds its rows, and so resumes to the last bit.
            error = 0 if self.stream.window else 1e-12
            assert_covariance(self.stream.matrix, self.twin.matrix, error)


TestStreamMachine = StreamMachine.TestCase
TestStreamMachine.settings = settings(stateful_step_count=25)


@pytest.mark.parametrize("memory", [*MEMORIES, {"window": 5000}, {"halflife": 900}], ids=str)
@pytest.mark.parametrize("sizes", [[], [1] * 700, [61] * 90, [3, 4096, 1, 129, 2000]], ids=len)
def test_any_chunks_give_the_whole(rng, memory, sizes):
    z = rng.normal(size=(9000, 5)) @ rng.normal(size=(5, 5)) + 1e9
    stream = feed(ppa.Covariance(2, 3, **memory), z, np.array(sizes, int))
    assert_covariance(stream.matrix, reference(z, **memory)[0])


@pytest.mark.parametrize("memory", [{}, {"halflife": 500}, {"window": 900}], ids=str)
def test_wide_streams(rng, memory):
    z = rng.normal(size=(2500, 330)) + 50
    stream = feed(ppa.Covariance(200, 130, **memory), z, [1, 1200, 100, 300, 300, 300], 200)
    assert_covariance(stream.matrix, reference(z, **memory)[0])


def test_merges_in_any_order_give_the_whole_and_change_nothing(rng):
    z = rng.normal(size=(1000, 4)) + 1e9
    parts = [feed(ppa.Covariance(2, 2), part, [0]) for part in np.split(z, [0, 1, 50, 600])]
    total = ppa.Covariance(2, 2)
    for index in rng.permutation(5):
        total = parts[index].merge(total)
    assert_covariance(total.matrix, reference(z)[0])
    assert [part.n_samples for part in parts] == [0, 1, 49, 550, 400]
    assert total.merge(total).n_samples == 2000


def test_a_stream_that_refuses_gaps_merges_with_one_that_dropped_some(rng):
    z = rng.normal(size=(30, 4))
    z[20, 1] = np.nan
    strict, lenient = ppa.Covariance(2, 2), ppa.Covariance(2, 2, missing="drop")
    strict.update(z[:15, :2], z[:15, 2:])
    lenient.update(z[15:, :2], z[15:, 2:])
    for merged in (strict.merge(lenient), lenient.merge(strict)):
        assert_covariance(merged.matrix, np.cov(np.delete(z, 20, axis=0), rowvar=False))
        assert merged.pairs().rows_dropped == 1


@pytest.mark.parametrize("options", [{}, {"k": 1}, {"shrinkage": 0.3}, {"pca": 2}], ids=str)
def test_pairs_are_those_of_fit(rng, options):
    z = rng.normal(size=(500, 6)) @ rng.normal(size=(6, 6)) + 4
    stream, fitted = (
        feed(ppa.Covariance(3, 3), z, [7, 300], 3),
        ppa.fit(*np.hsplit(z, 2), **options),
    )
    pairs = stream.pairs(**options)
    for name in ("correlations", "x_map", "y_loadings", "y_mean", "n_samples"):
        assert_allclose(getattr(pairs, name), getattr(fitted, name), rtol=1e-9)
    assert pairs.unbiased_information == pytest.approx(fitted.unbiased_information)
    assert stream.mutual_information == pytest.approx(ppa.mutual_information(*np.hsplit(z, 2)))


@pytest.mark.parametrize("reversible", [False, True])
@pytest.mark.parametrize("size", [1, 3, 170, 5000])
def test_lagged_pairs_are_those_of_fit_lagged(rng, reversible, size):
    trajectories = [rng.normal(size=(n, 9)).cumsum(axis=0) for n in (400, 3, 5, 2100)]
    stream = ppa.LaggedCovariance(9, lag=4)
    for z in trajectories:
        for start in range(0, len(z), size):
            stream.update(z[start : start + size])
        stream.end_trajectory()
    pairs = stream.pairs(reversible=reversible)
    fitted = ppa.fit_lagged(trajectories, lag=4, reversible=reversible)
    assert pairs.n_samples == 396 + 1 + 2096 and pairs.unbiased_information is None
    assert_allclose(pairs.timescales, fitted.timescales, rtol=1e-8)
    assert_allclose(pairs.x_map, fitted.x_map, atol=1e-7)


def test_one_row_in_any_form(rng):
    z = rng.integers(0, 9, size=(30, 4))
    stream = ppa.Covariance(1, 3)
    forms = [np.asarray, np.ndarray.tolist, np.atleast_2d, lambda row: row.astype(">f4")]
    for i, row in enumerate(z):
        stream.update(row[0] if i % 3 else row[:1], forms[i % 4](row[1:]))
    stream.update(np.ma.masked_array([5.0]), np.ones(3), weights=0)
    assert_covariance(stream.matrix, np.cov(z.T))
    with pytest.raises(ValueError, match="x has 3 rows but y has 1"):
        stream.update(np.ones(3), np.ones(3))
    with pytest.raises(ValueError, match=r"missing value .*row 0, column 1"):
        stream.update(1.0, np.ma.masked_array([1.0, 2, 3], [0, 1, 0]))


@pytest.mark.parametrize("sizes", [[1] * 999, [50] * 19, [0]], ids=len)
@pytest.mark.parametrize("row", [0, 130, 699])
def test_a_spike_that_has_left_the_window_leaves_no_trace(rng, sizes, row):
    z = rng.normal(size=(1000, 4))
    z[row] = 1e12
    assert_covariance(feed(ppa.Covariance(2, 2, window=300), z, sizes).matrix, np.cov(z[700:].T))


@pytest.mark.parametrize("size", [1, 64])
def test_jumps_and_spikes_cost_no_digits(rng, size):
    z, stream = rng.normal(size=(1280, 4)), ppa.Covariance(2, 2)
    z[200:, 0] += 1e9
    z[300, 1], z[400:, 2], z[700, 3] = 1e12, 0.1, -1e151
    for end in range(size, len(z) + 1, size):
        stream.update(z[end - size : end, :2], z[end - size : end, 2:])
        if end % 64 == 0:
            assert_covariance(stream.matrix, reference(z[:end])[0], 1e-13)


def test_a_far_first_row_costs_no_digits(rng):
    z, weights = rng.normal(size=(600, 4)), np.ones(600)
    z[0], weights[0] = 1e12, 1e-60
    fading, weighted = ppa.Covariance(2, 2, halflife=3), ppa.Covariance(2, 2)
    for row, weight in zip(z, weights, strict=True):
        fading.update(row[:2], row[2:])
        weighted.update(row[:2], row[2:], weights=weight)
    assert_covariance(fading.matrix, reference(z[1:], halflife=3)[0])
    assert_covariance(weighted.matrix, np.cov(z[1:].T))


@pytest.mark.parametrize("memory", [{}, {"halflife": 900}, {"window": 3000}], ids=str)
@pytest.mark.parametrize("sizes", [[1] * 300, [0]], ids=len)
def test_units_from_tiny_to_huge(rng, memory, sizes):
    z = rng.normal(size=(20_000, 4)) @ rng.normal(size=(4, 4))
    plain = feed(ppa.Covariance(2, 2, **memory), z, sizes).pairs()
    for units in ([1e-150, 1e150, 1e150, 1e-150], 9.9e152 / np.abs(z).max(axis=0)):
        scaled = feed(ppa.Covariance(2, 2, **memory), z * units, sizes).pairs()
        assert_allclose(scaled.correlations, plain.correlations, atol=1e-12)
    with pytest.raises(ValueError, match=r"y has a value beyond .* row 0, column 1; .*rescale"):
        feed(ppa.Covariance(2, 2, **memory), z * [1, 1, 1, 1e160], sizes)
    for column in (z[:, 1] * 1e-158, z[:, 1] * 1e-170, np.resize([0, 1e-170, -1e-170, 0], len(z))):
        z[:, 1] = column
        with pytest.raises(ValueError, match=r"column 1 .*too small"):
            feed(ppa.Covariance(2, 2, **memory), z, sizes).pairs()


@pytest.mark.parametrize("memory", [{}, {"halflife": 90}, {"window": 300}], ids=str)
def test_dropped_directions_are_reported(rng, memory):
    z = rng.normal(size=(1000, 7))
    z[:, 0], z[:, 1], z[:, 6] = 0.1, 0, z[:, 4] + z[:, 5]
    pairs = feed(ppa.Covariance(4, 3, **memory), z, [5] * 90, 4).pairs()
    assert pairs.rank == (2, 2) and "x has rank 2 of 4" in pairs.summary()
    assert pairs.decayed == ("halflife" in memory) == (pairs.unbiased_information is None)


@pytest.mark.parametrize("last", range(900, 1150, 25))
def test_a_channel_that_falls_silent_fades_to_a_constant(rng, last):
    z = rng.normal(size=(100 + 5 * last, 4))
    z[100:, 0] = 0
    for sizes in ([0], [64] * 70):
        assert np.isfinite(feed(ppa.Covariance(2, 2, halflife=5), z, sizes).mutual_information)


def test_a_stream_recovers_from_a_gap_that_outlasts_its_memory(rng):
    z = rng.normal(size=(9000, 4))
    z[50:8900] = np.nan
    for memory in ({"halflife": 5}, {"window": 200}):
        stream = feed(ppa.Covariance(2, 2, missing="drop", **memory), z[:8900], [50])
        assert not stream.ready and stream.n_samples == 0
        stream = feed(pickle.loads(pickle.dumps(stream)), z[8900:], [0])
        assert_covariance(stream.matrix, reference(z, **memory)[0])


def test_early_reads_are_errors_until_ready(rng):
    stream = ppa.Covariance(2, 2)
    for name in ("mean", "matrix", "mutual_information"):
        with pytest.raises(ValueError, match="usable rows"):
            getattr(stream, name)
    stream.update(*rng.normal(size=(2, 4, 2)))
    assert not stream.ready and len(stream.pairs(shrinkage=0.5)) == 2
    with pytest.raises(ValueError, match="shrinkage"):
        stream.pairs()
    stream.update(*rng.normal(size=(2, 2)))
    assert stream.ready and np.isfinite(stream.mutual_information)
    assert repr(stream) == "<Covariance(2, 2) of 5 rows>"


def test_frames_are_matched_by_name(rng, tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(rng.normal(size=(40, 4)), columns=list("abcd"))
    stream, other = ppa.Covariance(2, 2), ppa.Covariance(2, 2)
    stream.update(frame[["a", "b"]][:20], frame[["c", "d"]][:20])
    stream.save(tmp_path / "stream")
    stream = ppa.load(tmp_path / "stream")
    stream.update(frame[["b", "a"]][20:39], frame[20:39])
    stream.update(frame.loc[39, ["b", "a"]], frame.loc[39, ["c", "d"]])
    assert_covariance(stream.matrix, np.cov(frame.T))
    assert (stream.pairs().x_names, stream.pairs().y_names) == (("a", "b"), ("c", "d"))
    with pytest.raises(ValueError, match="different indexes"):
        stream.update(frame[:5], frame[5:10])
    other.update(frame[["b", "a"]], frame[["c", "d"]])
    with pytest.raises(ValueError, match="same order"):
        stream.merge(other)


@pytest.mark.parametrize(
    "error, advice, call",
    [
        (ValueError, "not both", lambda: ppa.Covariance(1, 1, halflife=5, window=5)),
        (ValueError, "halflife is", lambda: ppa.Covariance(1, 1, halflife=float("nan"))),
        (ValueError, "window is 1", lambda: ppa.Covariance(1, 1, window=1)),
        (TypeError, "whole number", lambda: ppa.Covariance(1, 1, window=2.5)),
        (ValueError, "q is 0", lambda: ppa.Covariance(1, 0)),
        (ValueError, "too many", lambda: ppa.Covariance(200_000, 2**62)),
        (MemoryError, "window", lambda: ppa.Covariance(9, 9, window=10**15)),
        (MemoryError, "lag", lambda: ppa.LaggedCovariance(9, lag=2**62)),
        (ValueError, "rescale", lambda: ppa.Covariance(1, 1).update(1, 1, weights=1e200)),
        (ValueError, "2 entries", lambda: ppa.Covariance(1, 1).update(1, 1, weights=[1, 2])),
        (ValueError, "same variables", lambda: ppa.Covariance(1, 2).merge(ppa.Covariance(2, 1))),
        (ValueError, "merged", lambda: ppa.Covariance(1, 1).merge(ppa.Covariance(1, 1, window=5))),
        (
            TypeError,
            "give a Cov",
            lambda: ppa.Covariance(1, 1).merge(ppa.LaggedCovariance(1, lag=1)),
        ),
        (
            ValueError,
            "one lag",
            lambda: ppa.LaggedCovariance(1, lag=2).merge(ppa.LaggedCovariance(1, lag=1)),
        ),
    ],
)
def test_refusals_give_advice(error, advice, call):
    with pytest.raises(error, match=advice):
        call()
