"""Seeded inputs with dense covariances, nonzero means and pairs of every strength."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

Array = np.ndarray


def mixing(rng: np.random.Generator, d: int, condition: float = 3.0) -> Array:
    """A dense square matrix with this condition number."""
    left, right = np.linalg.qr(rng.standard_normal((2, d, d)))[0]
    return left * np.geomspace(1, 1 / condition, d) @ right


def planted(rng: np.random.Generator, n: int, p: int, q: int) -> tuple[Array, Array]:
    """White rows whose i-th columns have correlation 0.9 × 0.8ⁱ."""
    x, y = rng.standard_normal((n, p)), rng.standard_normal((n, q))
    k = min(p, q)
    r = 0.9 * 0.8 ** np.arange(k)
    y[:, :k] = r * x[:, :k] + np.sqrt(1 - r**2) * y[:, :k]
    return x, y


@lru_cache(maxsize=1)
def two_views(n: int, p: int, q: int, condition: float = 3.0) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    x, y = planted(rng, n, p, q)
    return x @ mixing(rng, p, condition) + 1, y @ mixing(rng, q, condition) - 1


def standardise(rows: Array) -> Array:
    return (rows - rows.mean(axis=0)) / rows.std(axis=0, ddof=1)


def wide_views(n: int, p: int, q: int, shared: int) -> tuple[Array, Array]:
    """Unit-variance columns, on which every library's ridge penalty means what ours does."""
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((n, shared)) * np.linspace(0.5, 0.1, shared)
    x, y = (signal @ rng.standard_normal((shared, d)) + rng.standard_normal((n, d)) for d in (p, q))
    return standardise(x), standardise(y)


def covariance(p: int, q: int) -> Array:
    return np.cov(np.hstack(two_views(4 * (p + q) + 20, p, q)), rowvar=False)


def stacked_views(count: int, n: int, p: int, q: int) -> tuple[Array, Array]:
    x, y = two_views(count * n, p, q)
    return x.reshape(count, n, p), y.reshape(count, n, q)


def covariances(count: int, p: int, q: int) -> Array:
    n = 3 * (p + q)
    rows = np.concatenate(stacked_views(count, n, p, q), axis=2)
    rows -= rows.mean(axis=1, keepdims=True)
    return rows.swapaxes(1, 2) @ rows / (n - 1)


@lru_cache(maxsize=1)
def series(n: int, d: int) -> Array:
    """A mixture of d modes that relax at different rates."""
    from scipy.signal import lfilter

    rng = np.random.default_rng(0)
    modes = [
        lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(n))
        for memory in np.linspace(0.99, 0.7, d)
    ]
    return np.array(modes).T @ mixing(rng, d) + 1


def process(d: int, radius: float = 0.97) -> tuple[Array, Array]:
    """A dense transition matrix with this spectral radius, and a dense noise covariance."""
    rng = np.random.default_rng(0)
    transition = rng.standard_normal((d, d))
    transition *= radius / np.abs(np.linalg.eigvals(transition)).max()
    root = mixing(rng, d)
    return transition, root @ root.T


def as_pandas(rows: Array) -> Any:
    import pandas

    return pandas.DataFrame(rows).add_prefix("c")


def as_polars(rows: Array) -> Any:
    import polars

    return polars.from_numpy(rows, orient="row")


def as_arrow(rows: Array) -> Any:
    import pyarrow

    return pyarrow.table({f"c{j}": column.copy() for j, column in enumerate(rows.T)})


def as_dask(rows: Array) -> Any:
    import dask.array

    return dask.array.from_array(rows, chunks=(-(-len(rows) // 4), -1))


def as_array_api(rows: Array) -> Any:
    import array_api_strict

    return array_api_strict.asarray(rows)


LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "": np.asarray,
    "float32": lambda rows: rows.astype(np.float32),
    "Fortran order": np.asfortranarray,
    "every other row": lambda rows: np.repeat(rows, 2, axis=0)[::2],
    "every other column": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    "reversed rows": lambda rows: rows[::-1].copy()[::-1],
}
CONTAINERS: dict[str, Callable[[Array], Any]] = {
    "pandas": as_pandas,
    "Polars": as_polars,
    "Arrow": as_arrow,
    "Dask": as_dask,
    "array API": as_array_api,
}


def describe(n: int, p: int, q: int, *notes: str) -> str:
    return ", ".join(filter(None, [f"{n:,} × ({p:,}+{q:,})", *notes]))
