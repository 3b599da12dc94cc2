"""The published libraries, each called in the quickest way that it documents.

A library is left out at sizes where another always beats it and it would take many seconds.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from . import by_hand
from .harness import Entry

Array = np.ndarray
singular_values = attrgetter("singular_values")

# deeptime's own eigensolver is unblocked: past this width the other libraries are ahead.
DEEPTIME_WIDEST = 700
# Up to this width it is several times quicker than they are on many rows.
DEEPTIME_UNRIVALLED = 150
MANY_VALUES = 5_000_000


def fit(
    x: Array, y: Array, *, k: int | None = None, weights: Array | None = None, plain: bool = True
) -> list[Entry]:
    """Everyone who fits two views. `plain` data are of full rank and well conditioned."""
    from deeptime.decomposition import VAMP
    from statsmodels.multivariate.cancorr import CanCorr

    (n, p), q = x.shape, y.shape[1]
    deeptime = Entry(
        "deeptime",
        lambda: VAMP(lagtime=1, dim=k).fit((x, y), weights=weights).fetch_model(),
        lambda model: model.singular_values[:k],
    )
    if plain and max(p, q) <= DEEPTIME_UNRIVALLED and n * (p + q) > MANY_VALUES:
        return [deeptime]
    entries = [cca_zoo(x, y, k or min(p, q), weights=weights)]
    if max(p, q) <= DEEPTIME_WIDEST:
        entries.append(deeptime)
    if weights is None and max(p, q) > 1:
        views = wider_first(x, y)
        entries.append(Entry("statsmodels", lambda: CanCorr(*views), lambda cca: cca.cancorr[:k]))
    if weights is None and min(k or p, p, q) == 1:
        entries.append(scikit_learn(x, y))
    return entries


def wider_first(x: Array, y: Array) -> tuple[Array, Array]:
    """statsmodels fails when its first view has one column."""
    return (x, y) if x.shape[1] >= y.shape[1] else (y, x)


def cca_zoo(
    x: Array, y: Array, k: int, *, shrinkage: float = 0.0, weights: Array | None = None
) -> Entry:
    from cca_zoo.linear import RidgeCCA

    def correlations(model: Any) -> Array:
        u, v = model.transform([x, y])
        counts = np.ones(len(x)) if weights is None else weights
        return (1 - shrinkage) * counts @ (u * v) / (counts.sum() - 1)

    model = RidgeCCA(n_components=k, shrinkage=shrinkage)
    return Entry("cca-zoo", lambda: model.fit([x, y], sample_weight=weights), correlations)


def scikit_learn(x: Array, y: Array) -> Entry:
    """It iterates for each pair in turn, so it is in the running only for one."""
    from sklearn.cross_decomposition import CCA

    def correlations(model: Any) -> Array:
        return by_hand.column_correlations(*model.transform(x, y))

    return Entry("scikit-learn", lambda: CCA(n_components=1, tol=1e-10).fit(x, y), correlations)


def from_covariances(matrices: Sequence[Array], p: int, k: int | None, share: float) -> Entry:
    from deeptime.covariance import CovarianceModel
    from deeptime.decomposition import VAMP

    means = np.zeros(p), np.zeros(len(matrices[0]) - p)
    models = [CovarianceModel(*by_hand.blocks(matrix, p), *means) for matrix in matrices]
    vamp = VAMP(dim=k)

    def correlations(results: list[Any]) -> Array:
        stacked = np.array([result.singular_values[:k] for result in results])
        return stacked if len(results) > 1 else stacked[0]

    return Entry(
        "deeptime" if len(models) == 1 else "deeptime in a loop",
        lambda: [vamp.fit_from_covariances(model).fetch_model() for model in models],
        correlations,
        share,
    )


def fit_in_a_loop(x: Array, y: Array, share: float) -> Entry:
    from deeptime.decomposition import VAMP

    return Entry(
        "deeptime in a loop",
        lambda: [VAMP(lagtime=1).fit(views).fetch_model() for views in zip(x, y, strict=True)],
        lambda models: [model.singular_values for model in models],
        share,
    )


def lagged(z: Array | list[Array], lag: int, reversible: bool) -> list[Entry]:
    from deeptime.decomposition import TICA, VAMP

    estimator = TICA if reversible else VAMP
    return [Entry("deeptime", lambda: estimator(lagtime=lag).fit(z).fetch_model(), singular_values)]


def deeptime_stream() -> Any:
    from deeptime.covariance import Covariance

    return Covariance(lagtime=1, compute_c0t=True, compute_ctt=True, remove_data_mean=True)


def deeptime_matrix(stream: Any) -> Array:
    model = stream.fetch_model()
    return by_hand.joined(model.cov_00, model.cov_0t, model.cov_tt)


def pandas_rolling(x: Array, y: Array, window: int, step: int) -> Array:
    import pandas

    d = x.shape[1] + y.shape[1]
    table = pandas.DataFrame(np.hstack([x, y])).rolling(window).cov()
    return table.to_numpy().reshape(-1, d, d)[window - 1 :: step]


def lyapunov(transition: Array, noise: Array) -> list[Entry]:
    import quantecon
    import scipy.linalg
    import slycot

    def bartels_stewart() -> Array:
        _, _, solution, scale, *_ = slycot.sb03md57(transition.T.copy(), C=-noise, dico="D")
        return solution / scale

    entries = [Entry("QuantEcon", lambda: quantecon.solve_discrete_lyapunov(transition, noise))]
    if len(noise) <= 300:  # The Schur form then costs several times the whole of doubling.
        entries += [
            Entry("SciPy", lambda: scipy.linalg.solve_discrete_lyapunov(transition, noise)),
            Entry("Slycot", bartels_stewart),
        ]
    return entries
