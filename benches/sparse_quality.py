"""Held-out correlations of sparse pairs, beside cca-zoo's estimators with as many variables.

Each of those has its penalties bisected until it keeps the count, or comes as near as it can.
The real data sets are read from the folder that ``PPA_TEST_DATA`` names.
"""

import argparse
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ppa_rs as ppa

Array = np.ndarray
Split = tuple[Array, Array, Array, Array]
"""x and y to fit, and x and y to score."""
BISECTIONS = 8
# The parameter, its range, and whether more of it keeps more variables.
PENALTIES = {
    "IPLSCCA": ("alpha", 0.003, 0.8, False),
    "ElasticNetCCA": ("alpha", 0.003, 10, False),
    "ADMMCCA": ("alpha", 0.003, 1, False),
    "ParkhomenkoCCA": ("alpha", 0.01, 10, False),
    "PMDCCA": ("l1_bound", 0.03, 1, True),
}
COUNTS = {"SpanCCA": "span", "OrthogonalMatchingPursuitCCA": "n_nonzero_coefs"}


def tumours() -> Iterator[Split]:
    data = np.load(Path(os.environ["PPA_TEST_DATA"], "views/tcga.npz"))
    yield tuple(
        data[f"{part}_{view}"].astype(float)
        for part in ("train", "test")
        for view in ("mrna", "mirna")
    )


def mice() -> Iterator[Split]:
    path = Path(os.environ["PPA_TEST_DATA"], "two_view/nutrimouse.csv")
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    for seed in (100, 101):
        for fold in np.random.default_rng(seed).permutation(40).reshape(4, 10):
            yield *np.hsplit(np.delete(rows, fold, axis=0), [120]), *np.hsplit(rows[fold], [120])


def planted(neighbours: float | None) -> Iterator[Split]:
    """Five true variables of 300 a side, r = 0.9 and 200 rows.

    Columns correlate at `neighbours` to the power of their distance. With None, the true ones are
    instead noisy copies of one factor.
    """
    for seed in range(100, 104):
        rng, sides = np.random.default_rng(seed), []
        first, second = rng.standard_normal((2, 2200))
        for score in (first, 0.9 * first + np.sqrt(0.19) * second):
            covariance = (neighbours or 0.0) ** np.abs(np.subtract.outer(range(300), range(300)))
            weights = np.isin(range(300), rng.choice(300, 5, replace=False)) * rng.choice(
                [-1, 1], 300
            )
            if neighbours is None:
                covariance += np.outer(weights, weights)
            weights = weights / np.sqrt(weights @ covariance @ weights)
            rows = rng.standard_normal((2200, 300)) @ np.linalg.cholesky(covariance).T
            sides.append(rows + np.outer(score - rows @ weights, covariance @ weights))
        yield sides[0][:200], sides[1][:200], sides[0][200:], sides[1][200:]


CASES: dict[str, tuple[Callable[[], Iterator[Split]], tuple[int, int]]] = {
    "tumours": (tumours, (20, 20)),
    "mice": (mice, (10, 5)),
    "independent": (lambda: planted(0.0), (5, 5)),
    "correlated": (lambda: planted(0.8), (5, 5)),
    "factor": (lambda: planted(None), (5, 5)),
}


def zoo_weights(name: str, views: list[Array], keep: tuple[int, int]) -> list[Array]:
    from cca_zoo import sparse

    def fit(**settings: Any) -> list[Array]:
        return [
            w[:, 0] for w in getattr(sparse, name)(random_state=0, **settings).fit(views).weights_
        ]

    if name in COUNTS:
        return fit(**{COUNTS[name]: list(keep)})
    parameter, least, most, adds = PENALTIES[name]
    low, high, tried = np.full(2, least), np.full(2, most), []
    for _ in range(BISECTIONS):
        middle = np.sqrt(low * high)
        weights = fit(**{parameter: list(middle)}, max_iter=100)
        excess = np.array([np.count_nonzero(own) for own in weights]) - keep
        tried.append((np.abs(excess).sum() + 1e6 * np.any(excess == np.negative(keep)), weights))
        if not excess.any():
            break
        higher = (excess < 0) == adds
        low, high = np.where(higher, middle, low), np.where(higher, high, middle)
    return min(tried, key=lambda trial: trial[0])[1]


def scores(split: Split, keep: tuple[int, int], names: list[str]) -> Iterator[tuple[float, float]]:
    """The held-out r and the number of variables: ours, and then each rival's."""
    x, y, new_x, new_y = split
    found = ppa.fit_sparse(x, y, keep=keep)
    yield (
        found.score(new_x, new_y)[0],
        np.count_nonzero(found.x_map) + np.count_nonzero(found.y_map),
    )
    for name in names:
        a, b = zoo_weights(name, [x / x.std(axis=0), y / y.std(axis=0)], keep)
        r = np.corrcoef(new_x / x.std(axis=0) @ a, new_y / y.std(axis=0) @ b)[0, 1]
        yield np.nan_to_num(r), np.count_nonzero(a) + np.count_nonzero(b)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rivals", nargs="*", default=[*PENALTIES, *COUNTS])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for case in arguments.cases:
        splits, keep = CASES[case]
        means = np.mean([list(scores(s, keep, arguments.rivals)) for s in splits()], axis=0)
        for name, (r, count) in zip(["ppa-rs", *arguments.rivals], means, strict=True):
            print(f"{case:12} {name:30} r = {r:.3f} with {count:.1f} variables", flush=True)


if __name__ == "__main__":
    main()
