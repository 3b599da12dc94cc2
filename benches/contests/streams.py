"""Running covariances and rolling windows. A stream's time is per update."""

from collections.abc import Callable
from typing import Any

import numpy as np

import ppa_rs as ppa

from .. import by_hand, data, peers
from ..harness import Contest, Entry

Array = np.ndarray
Chunks = list[tuple[Array, Array]]


def update_count(rows: int, d: int) -> int:
    """Enough updates to spread the cost of starting and reading a stream thinly."""
    return int(np.clip(2_000_000 // (rows * d + d * d), 8, 1000))


def chunked(rows: int, p: int, q: int) -> Chunks:
    count = update_count(rows, p + q)
    return list(zip(*data.stacked_views(count, rows, p, q), strict=True))


def feeding(name: str, start: Callable[[], Any], chunks: Chunks) -> Entry:
    """The final read is timed too, so that work put off until then still counts."""

    def run() -> Array:
        stream = start()
        update = stream.update
        for x, y in chunks:
            update(x, y)
        return stream.matrix

    return Entry(name, run)


def feeding_deeptime(chunks: Chunks) -> list[Entry]:
    def run() -> Array:
        stream = peers.deeptime_stream()
        for chunk in chunks:
            stream.partial_fit(chunk)
        return peers.deeptime_matrix(stream)

    peers.deeptime_stream()  # Import it before the clock starts.
    return [Entry("deeptime", run)]


def plain(rows: int, p: int, q: int) -> Contest:
    chunks = chunked(rows, p, q)
    return Contest(
        f"per update of {data.describe(rows, p, q)}",
        feeding("ppa-rs", lambda: ppa.Covariance(p, q), chunks),
        feeding("NumPy", lambda: by_hand.Stream(p + q), chunks),
        lambda: feeding_deeptime(chunks),
        calls=len(chunks),
    )


def fading(rows: int, p: int, q: int) -> Contest:
    chunks = chunked(rows, p, q)
    halflife = len(chunks) // 4 * rows
    return Contest(
        f"per update of {data.describe(rows, p, q)}, half-life {halflife:,}",
        feeding("ppa-rs", lambda: ppa.Covariance(p, q, halflife=halflife), chunks),
        feeding("NumPy", lambda: by_hand.FadingStream(p + q, halflife, rows), chunks),
        calls=len(chunks),
    )


def windowed(rows: int, p: int, q: int) -> Contest:
    chunks = chunked(rows, p, q)
    window = len(chunks) // 4 * rows
    return Contest(
        f"per update of {data.describe(rows, p, q)}, window {window:,}",
        feeding("ppa-rs", lambda: ppa.Covariance(p, q, window=window), chunks),
        feeding("NumPy", lambda: by_hand.WindowedStream(p + q, window), chunks),
        calls=len(chunks),
    )


def update_and_read(rows: int, p: int, q: int) -> Contest:
    chunks = chunked(rows, p, q)[:200]
    history = data.two_views(4 * (p + q), p, q)

    def watching(name: str, start: Callable[[], Any], add: Any, read: Any) -> Entry:
        def run() -> list[float]:
            stream, bits = start(), []
            add(stream, history)
            for chunk in chunks:
                add(stream, chunk)
                bits.append(read(stream))
            return bits

        return Entry(name, run)

    def update(stream: Any, chunk: tuple[Array, Array]) -> None:
        stream.update(*chunk)

    def published() -> list[Entry]:
        add = type(peers.deeptime_stream()).partial_fit

        def read(stream: Any) -> Array:  # Determinants are quicker than its own solver.
            return by_hand.bits(peers.deeptime_matrix(stream), p)

        return [watching("deeptime", peers.deeptime_stream, add, read)]

    return Contest(
        f"per update of {data.describe(rows, p, q)} and read of the bits",
        watching("ppa-rs", lambda: ppa.Covariance(p, q), update, lambda s: s.mutual_information),
        watching(
            "NumPy", lambda: by_hand.Stream(p + q), update, lambda s: by_hand.bits(s.scatter, p)
        ),
        published,
        calls=len(chunks),
    )


def lagged(rows: int, d: int, lag: int) -> Contest:
    """The rivals are handed ready-made pairs of rows; we carry them from chunk to chunk."""
    count = update_count(rows, 2 * d)
    z = data.series(count * rows + lag, d)
    now, later = np.split(z[:-lag], count), np.split(z[lag:], count)
    chunks = list(zip(now, later, strict=True))

    def ours() -> Array:
        stream = ppa.LaggedCovariance(d, lag=lag)
        stream.update(z[:lag])
        for chunk in later:
            stream.update(chunk)
        return stream.matrix

    return Contest(
        f"per update of {rows:,} × {d}, lag {lag}",
        Entry("ppa-rs", ours),
        feeding("NumPy", lambda: by_hand.Stream(2 * d), chunks),
        lambda: feeding_deeptime(chunks),
        calls=count,
    )


def merge(p: int, q: int) -> Contest:
    x, y = data.two_views(40, p, q)
    ours = [ppa.Covariance(p, q), ppa.Covariance(p, q)]
    theirs = [by_hand.Stream(p + q), by_hand.Stream(p + q)]
    for first, second in (ours, theirs):
        first.update(x[:15], y[:15])
        second.update(x[15:], y[15:])

    def with_numpy() -> Array:
        first, second = theirs
        shift, total = second.mean - first.mean, first.count + second.count
        between = shift[:, None] * (shift * (first.count * second.count / total))
        return (first.scatter + second.scatter + between) / (total - 1)

    return Contest(
        f"merge and read, {p}+{q}",
        Entry("ppa-rs", lambda: ours[0].merge(ours[1]).matrix),
        Entry("NumPy", with_numpy),
    )


def rolling(n: int, p: int, q: int, window: int, step: int = 1, bits: bool = True) -> Contest:
    x, y = data.two_views(n, p, q)
    ours = ppa.rolling_information if bits else ppa.rolling_covariance

    def rival(name: str, covariances: Callable[..., Array]) -> Entry:
        def run() -> Array:
            matrices = covariances(x, y, window, step)
            return by_hand.bits(matrices, p) if bits else matrices

        return Entry(name, run)

    notes = f"window {window:,}", f"step {step}" if step > 1 else ""
    return Contest(
        f"{'bits' if bits else 'covariances'} of {data.describe(n, p, q, *notes)}",
        Entry("ppa-rs", lambda: ours(x, y, window=window, step=step)),
        rival("NumPy", by_hand.rolling_covariance),
        lambda: [rival("pandas", peers.pandas_rolling)],
        tolerance=1e-6,
    )
