"""What is asked of fitted pairs: encodings, predictions and scores."""

from typing import Any

import numpy as np

import ppa_rs as ppa

from .. import by_hand, data
from ..harness import Contest, Entry

Array = np.ndarray


class Fitted:
    """Rows, and pairs that we and NumPy have each fitted to the first of them."""

    def __init__(self, n: int, p: int, q: int, k: int, layout: str) -> None:
        self.x, self.y = map(data.LAYOUTS[layout], data.two_views(n, p, q))
        head = 50 * (p + q)
        self.training = [self.x[:head].astype(float), self.y[:head].astype(float)]
        self.pairs = ppa.fit(*self.training, k=k)
        self.x_mean, self.y_mean = (rows.mean(axis=0) for rows in self.training)
        self.r, self.x_map, self.y_map = (part[:k] for part in by_hand.fit(*self.training))
        self.work = data.describe(n, p, q, layout, f"k = {k}")

    def encode_x(self) -> Array:
        return (self.x - self.x_mean) @ self.x_map.T

    def encode_y(self) -> Array:
        return (self.y - self.y_mean) @ self.y_map.T


def sizes(encodings: Any) -> Array:
    """Each library chooses its own signs."""
    return np.abs(np.hstack(encodings))


def encode(n: int, p: int, q: int, k: int, layout: str = "") -> Contest:
    fitted = Fitted(n, p, q, k, layout)
    x, y, pairs = fitted.x, fitted.y, fitted.pairs

    def published() -> list[Entry]:
        from cca_zoo.linear import CCA

        model = CCA(n_components=k).fit(fitted.training)
        return [Entry("cca-zoo", lambda: model.transform([x, y]), sizes)]

    return Contest(
        f"{fitted.work}, both sides",
        Entry("ppa-rs", lambda: (pairs.encode_x(x), pairs.encode_y(y)), sizes),
        Entry("NumPy", lambda: (fitted.encode_x(), fitted.encode_y()), sizes),
        published,
        tolerance=1e-6,
        flops=2 * n * (p + q) * k,
        traffic=x.nbytes + y.nbytes + 2 * n * k * 8,
    )


def predict(n: int, p: int, q: int, k: int, layout: str = "") -> Contest:
    fitted = Fitted(n, p, q, k, layout)
    decoder = fitted.r[:, None] * fitted.y_map @ by_hand.moments(*fitted.training)[2]
    return Contest(
        fitted.work,
        Entry("ppa-rs", lambda: fitted.pairs.predict(fitted.x)),
        Entry("NumPy", lambda: fitted.encode_x() @ decoder + fitted.y_mean),
    )


def score(n: int, p: int, q: int, k: int, layout: str = "") -> Contest:
    fitted = Fitted(n, p, q, k, layout)
    return Contest(
        fitted.work,
        Entry("ppa-rs", lambda: fitted.pairs.score(fitted.x, fitted.y)),
        Entry("NumPy", lambda: by_hand.column_correlations(fitted.encode_x(), fitted.encode_y())),
    )


def signal(n: int, p: int, q: int, k: int, layout: str = "") -> Contest:
    fitted = Fitted(n, p, q, k, layout)
    gain = np.sqrt(fitted.r) / (1 + fitted.r)
    return Contest(
        fitted.work,
        Entry("ppa-rs", lambda: fitted.pairs.signal(fitted.x, fitted.y), np.abs),
        Entry("NumPy", lambda: (fitted.encode_x() + fitted.encode_y()) * gain, np.abs),
        tolerance=1e-6,
    )
