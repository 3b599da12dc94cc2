"""Tests, intervals and held-out checks. Everyone draws their own resamples."""

from typing import Any

import numpy as np

import ppa_rs as ppa

from .. import by_hand, data, peers
from ..harness import Contest, Entry

Array = np.ndarray
SHUFFLE_SAMPLE = 99  # cca-zoo refits once per shuffle, so this many of them give its rate.


def rejects(result: Any) -> bool:
    """Random p-values from different statistics can only be compared by their verdict."""
    return bool(result.p_values[0] < 0.05)


def permutation(
    n: int, p: int, q: int, resamples: int = 1000, method: Any = "permutation", groups: int = 0
) -> Contest:
    """The rivals shuffle single rows, whatever our `method` and `groups`."""
    x, y = data.two_views(n, p, q)
    shift, options = method == "shift", {"method": method, "resamples": resamples, "seed": 0}
    work = f"{resamples:,} {dict(shift='shifts', auto='resamples').get(method, 'shuffles')}"
    work += f" of {data.describe(n, p, q)}"
    if groups:
        options["groups"] = np.sort(np.random.default_rng(0).integers(groups, size=n))
        work += f" in {groups} unequal groups"

    def first_pair_only() -> float:
        rng = np.random.default_rng(0)
        u, v = (
            rows @ by_hand.whitening(rows.T @ rows).T
            for rows in (by_hand.centred(x), by_hand.centred(y))
        )
        crosses = np.empty((resamples + 1, p, q))
        crosses[0] = u.T @ v
        for cross in crosses[1:]:
            moved = np.roll(v, rng.integers(1, n), 0) if shift else v.take(rng.permutation(n), 0)
            np.matmul(u.T, moved, out=cross)
        unexplained = np.linalg.slogdet(np.eye(q) - crosses.swapaxes(1, 2) @ crosses)[1]
        return np.mean(unexplained <= unexplained[0])

    def published() -> list[Entry]:
        from cca_zoo.linear import CCA
        from cca_zoo.model_selection import permutation_test_significance as test

        model, sample = CCA(n_components=min(p, q)), min(resamples, SHUFFLE_SAMPLE)
        share = (sample + 1) / (resamples + 1)
        return [Entry("cca-zoo", lambda: test(model, [x, y], sample, 0), rejects, share)]

    return Contest(
        work,
        Entry("ppa-rs", lambda: ppa.significance(x, y, **options), rejects),
        Entry("NumPy", first_pair_only, lambda p_value: p_value < 0.05),
        tuple if shift else published,
    )


def tall(call: str, n: int, p: int, q: int) -> Contest:
    """A thousand resamples against a single fit. The answer is the first correlation."""
    x, y = data.two_views(n, p, q)
    return Contest(
        f"{call} of {data.describe(n, p, q)}, against one fit",
        Entry(
            "ppa-rs", lambda: getattr(ppa, call)(x, y, seed=0), lambda r: r.pairs.correlations[0]
        ),
        Entry("NumPy", lambda: by_hand.fit(x, y), lambda fitted: fitted[0][0]),
    )


def vamp_cv(trajectories: int, n: int, d: int, k: int, lag: int = 10, folds: int = 5) -> Contest:
    """The answer is the mean held-out VAMP-2 score, on the same folds."""
    rng = np.random.default_rng(0)
    memories, mixing = np.linspace(0.99, 0.5, d), data.mixing(rng, d)
    process = ppa.ARProcess(np.diag(memories), np.diag(1 - memories**2))
    runs = [process.simulate(n, seed=seed) @ mixing for seed in range(trajectories)]

    def ours() -> Any:
        return ppa.cross_validate(runs, lag=lag, k=k, folds=folds, shrinkage=0)

    def published() -> list[Entry]:
        from deeptime.decomposition import VAMP

        owners = ours().folds[:: n - lag]

        def score(fold: int) -> float:
            training, test = (
                VAMP(lagtime=lag, dim=k).fit_fetch([runs[i] for i in np.flatnonzero(chosen)])
                for chosen in (owners != fold, owners == fold)
            )
            return float(training.score(2, test_model=test, dim=k))

        return [Entry("deeptime", lambda: np.mean([score(fold) for fold in range(folds)]))]

    return Contest(
        f"{folds} folds of {trajectories} trajectories of {n:,} × {d}, k = {k}",
        Entry("ppa-rs", ours, lambda check: check.vamp_score),
        published=published,
    )


def wilks(n: int, p: int, q: int) -> Contest:
    x, y = data.two_views(n, p, q)

    def published() -> list[Entry]:
        from statsmodels.multivariate.cancorr import CanCorr

        def verdict(result: Any) -> bool:
            return bool(result.stats["Pr > F"][0] < 0.05)

        views = peers.wider_first(x, y)
        return [Entry("statsmodels", lambda: CanCorr(*views).corr_test(), verdict)]

    return Contest(
        data.describe(n, p, q),
        Entry("ppa-rs", lambda: ppa.significance(x, y, method="wilks"), rejects),
        published=published,
    )


def bootstrap(n: int, p: int, q: int, resamples: int = 1000) -> Contest:
    x, y = data.two_views(n, p, q)

    def with_numpy() -> list[Array]:
        rng, draws = np.random.default_rng(0), []
        reference = by_hand.fit(x, y)[1]
        for _ in range(resamples):
            rows = rng.integers(n, size=n)
            cx, cross, cy = by_hand.moments(x.take(rows, 0), y.take(rows, 0))
            r, x_map, y_map = by_hand.solve(cx, cross, cy)
            x_covariances, y_covariances = x_map @ cx, y_map @ cy
            signs = np.sign((x_covariances * reference).sum(axis=1, keepdims=True))
            x_loadings = signs * x_covariances / np.sqrt(np.diag(cx))
            draws.append((r, x_loadings, signs * y_covariances / np.sqrt(np.diag(cy))))
        return [np.percentile(part, [2.5, 97.5], axis=0) for part in zip(*draws, strict=True)]

    return Contest(
        f"{resamples:,} resamples of {data.describe(n, p, q)}",
        Entry(
            "ppa-rs",
            lambda: ppa.bootstrap(x, y, resamples=resamples, seed=0),
            lambda intervals: intervals.correlations[0],
        ),
        Entry("NumPy", with_numpy, lambda intervals: intervals[0][:, 0]),
        tolerance=(p + q) / n + 0.5 / np.sqrt(n),  # Plain percentiles keep their bias.
    )


def shrinkage_grid(n: int, p: int, q: int, k: int, values: int = 20, folds: int = 5) -> Contest:
    """The answer is the mean held-out correlation at the best shrinkage."""
    x, y = map(data.standardise, data.two_views(n, p, q))
    grid = np.linspace(0, 0.95, values).tolist()

    def with_numpy() -> float:
        held_out = np.zeros(values)
        for test in np.array_split(np.arange(n), folds):
            cx, cross, cy = by_hand.moments(np.delete(x, test, 0), np.delete(y, test, 0))
            (x_spread, x_axes), (y_spread, y_axes) = np.linalg.eigh(cx), np.linalg.eigh(cy)
            cross, x_test, y_test = x_axes.T @ cross @ y_axes, x[test] @ x_axes, y[test] @ y_axes
            for i, s in enumerate(grid):
                x_white, y_white = (((1 - s) * v + s) ** -0.5 for v in (x_spread, y_spread))
                u, _, vt = np.linalg.svd(x_white[:, None] * cross * y_white, full_matrices=False)
                latent = x_test @ (u.T[:k] * x_white).T, y_test @ (vt[:k] * y_white).T
                held_out[i] += by_hand.column_correlations(*latent).mean() / folds
        return held_out.max()

    def published() -> list[Entry]:
        from cca_zoo.linear import RidgeCCA
        from cca_zoo.model_selection import GridSearchCV

        search = GridSearchCV(RidgeCCA(n_components=k), {"shrinkage": grid}, cv=folds, refit=False)
        return [Entry("cca-zoo", lambda: search.fit([x, y]), lambda done: done.best_score_)]

    return Contest(
        f"{values} values, {folds} folds of {data.describe(n, p, q, f'k = {k}')}",
        Entry(
            "ppa-rs",
            lambda: ppa.cross_validate(x, y, k=k, folds=folds, shrinkage=grid),
            lambda result: result.correlations.mean(),
        ),
        Entry("NumPy", with_numpy),
        published,
        tolerance=1.5 / np.sqrt(n),  # The folds need not be the same.
    )


def gaussianize(n: int, d: int) -> Contest:
    from scipy.special import ndtri
    from scipy.stats import rankdata

    x = data.two_views(n, d, 1)[0]
    return Contest(
        f"{n:,} × {d}",
        # Conventions differ in the far tails, so the order is what must agree.
        Entry("ppa-rs", lambda: ppa.gaussianize(x), lambda z: z.argsort(axis=0)),
        published=lambda: [
            Entry("SciPy", lambda: ndtri(rankdata(x, axis=0) / (n + 1)), lambda z: z.argsort(0))
        ],
    )
