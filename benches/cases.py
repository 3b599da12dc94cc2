"""The fixed cases and their targets."""

from collections.abc import Callable
from dataclasses import dataclass

from . import costs, memory
from .contests import fitting, inference, nonlinear, processes, streams, using, views
from .harness import Contest


@dataclass(frozen=True)
class Race:
    """A contest, with the ratios wanted over the fastest library and over hand-written NumPy."""

    name: str
    contest: Callable[[], Contest]
    over_published: float | None = None
    over_numpy: float | None = None


@dataclass(frozen=True)
class Cost:
    """A measurement, with the most that it may be."""

    name: str
    work: str
    measure: Callable[[], float]
    limit: float
    unit: str


MILLION = 1_000_000

HEADLINES = [
    Race("fit-small", lambda: fitting.fit(200, 5, 5), 10, 5),
    Race("fit-tall", lambda: fitting.fit(MILLION, 16, 16), 13, 12),
    Race("fit-tall-f32", lambda: fitting.fit(MILLION, 16, 16, "float32"), 13, 9),
    Race("fit-medium", lambda: fitting.fit(100_000, 128, 128), 4, 3),
    Race("fit-large", lambda: fitting.fit(10_000, 1024, 1024), 8, 1.8),
    Race("fit-wide", lambda: fitting.fit_shrunk(200, 20_000, 5000, k=10), 10),
    Race("csr", lambda: fitting.fit_csr(200_000, 1000, 300, 0.02), None, 5),
    Race("cov-4", lambda: fitting.from_covariance(4, 4), 15, 8),
    Race("cov-32", lambda: fitting.from_covariance(32, 32), 4, 2),
    Race("cov-256", lambda: fitting.from_covariance(256, 256), 25, 2.5),
    Race("cov-1024", lambda: fitting.from_covariance(1024, 1024), 20, 2),
    Race("encode", lambda: using.encode(500_000, 64, 64, k=8), 6, 5),
    Race("lagged", lambda: processes.lagged(MILLION, 32, lag=10), 9, 9),
    Race("lyapunov-20", lambda: processes.lyapunov(20), 4, 3),
    Race("lyapunov-200", lambda: processes.lyapunov(200), 2, 1.8),
    Race("lyapunov-1000", lambda: processes.lyapunov(1000), 2, 1.8),
    Race("simulate", lambda: processes.simulate(MILLION, 20), 12),
    Race("lags", lambda: processes.lags(100_000, (64, 4), (8, 32)), 20, 10),
    Race("var", lambda: processes.fit_process(100_000, 20, order=8), 50, 8),
    Race("transfer", lambda: processes.transfer(50_000, 32, order=6), 50, 5),
    Race("stream-1", lambda: streams.plain(1, 16, 16), 200, 25),
    Race("stream-64", lambda: streams.plain(64, 16, 16), 25, 8),
    Race("stream-4096", lambda: streams.plain(4096, 16, 16), 7, 5),
    Race("stack-4", lambda: fitting.covariance_stack(100_000, 4, 4), 600, 25),
    Race("stack-16", lambda: fitting.covariance_stack(10_000, 16, 16), 60, 12),
    Race("rolling", lambda: streams.rolling(100_000, 4, 4, window=250), 35, 25),
    Race("views", lambda: views.fit_views(5, 50_000, 48, k=5), 5, 2),
    Race("pairwise", lambda: views.pairwise(8, 10_000, 256), 20, 1.7),
    Race("sparse", lambda: views.sparse(150, 2000, 200, keep=20, k=2, alpha=(0.25, 0.15)), 40),
    Race("test-default", lambda: inference.permutation(2000, 20, 20, method="auto"), 400, 6),
    Race("test-groups", lambda: inference.permutation(2000, 20, 20, 1000, "auto", 200), 300, 4),
    Race("test-tall", lambda: inference.tall("significance", MILLION, 16, 16), None, 1),
    Race("bootstrap-tall", lambda: inference.tall("bootstrap", MILLION, 16, 16), None, 1),
    Race("vamp-cv", lambda: inference.vamp_cv(20, 10_000, 32, k=3), 25),
    Race("permutation", lambda: inference.permutation(2000, 20, 20), 200, 4),
    Race("shrinkage-grid", lambda: inference.shrinkage_grid(2000, 50, 50, k=5), 20),
    Race("bootstrap", lambda: inference.bootstrap(2000, 20, 20), None, 10),
    Race("kernel", lambda: nonlinear.kernel(100_000, 8, 8), 6, 2.5),
]

# A target also holds near its case: with unequal sides, odd widths and other layouts.
NEARBY = [
    Race("fit-small-odd", lambda: fitting.fit(173, 7, 3), 10, 5),
    Race("fit-tall-fortran", lambda: fitting.fit(MILLION, 16, 16, "Fortran order"), 13, 12),
    Race("fit-tall-odd", lambda: fitting.fit(999_983, 17, 13), 13, 12),
    Race("fit-tall-lopsided", lambda: fitting.fit(MILLION, 29, 3), 13, 12),
    Race("fit-medium-odd", lambda: fitting.fit(100_003, 149, 101), 4, 3),
    Race("fit-wide-odd", lambda: fitting.fit_shrunk(187, 15_001, 7003, k=7), 10),
    Race("cov-4-odd", lambda: fitting.from_covariance(5, 3), 15, 8),
    Race("cov-32-odd", lambda: fitting.from_covariance(37, 27), 4, 2),
    Race("cov-256-odd", lambda: fitting.from_covariance(283, 229), 25, 2.5),
    Race("encode-odd", lambda: using.encode(500_009, 71, 53, k=7), 6, 5),
    Race("lagged-odd", lambda: processes.lagged(999_983, 29, lag=7), 9, 9),
    Race("lyapunov-20-odd", lambda: processes.lyapunov(23), 4, 3),
    Race("lyapunov-200-odd", lambda: processes.lyapunov(187), 2, 1.8),
    Race("simulate-odd", lambda: processes.simulate(999_983, 17), 12),
    Race("lags-odd", lambda: processes.lags(99_991, (61, 3), (9, 29)), 20, 10),
    Race("var-odd", lambda: processes.fit_process(99_991, 19, order=7), 50, 8),
    Race("transfer-odd", lambda: processes.transfer(50_021, 29, order=7), 50, 5),
    Race("stream-1-odd", lambda: streams.plain(1, 17, 13), 200, 25),
    Race("stream-64-odd", lambda: streams.plain(61, 17, 13), 25, 8),
    Race("stream-4096-odd", lambda: streams.plain(4001, 17, 13), 7, 5),
    Race("stack-4-odd", lambda: fitting.covariance_stack(99_991, 5, 3), 600, 25),
    Race("stack-16-odd", lambda: fitting.covariance_stack(9973, 17, 13), 60, 12),
    Race("rolling-odd", lambda: streams.rolling(100_003, 5, 3, window=237), 35, 25),
    Race("views-odd", lambda: views.fit_views(7, 49_999, 37, k=3), 5, 2),
    Race("sparse-odd", lambda: views.sparse(163, 1777, 251, keep=17, k=2, alpha=(0.25, 0.15)), 40),
    Race("kernel-odd", lambda: nonlinear.kernel(100_003, 11, 6, features=243), 6, 2.5),
    Race("test-default-odd", lambda: inference.permutation(1987, 23, 17, method="auto"), 400, 6),
    Race("bootstrap-tall-odd", lambda: inference.tall("bootstrap", 999_983, 17, 13), None, 1),
    Race("permutation-odd", lambda: inference.permutation(1987, 23, 17), 200, 4),
]

UNTARGETED = [
    # With a light penalty IPLS is far slower, and keeps about 100 variables of x.
    Race("sparse-light", lambda: views.sparse(150, 2000, 200, keep=20, k=2, alpha=(0.02, 0.02))),
    Race("shared-map", lambda: views.shared_map(40, 10_000, 64, k=3)),
    Race("kernel-given", lambda: nonlinear.kernel(100_000, 8, 8, tuned=False)),
    Race("lagged-trajectories", lambda: processes.lagged(200, 32, lag=10, trajectories=1000)),
    Race("lagged-reversible", lambda: processes.lagged(200_000, 32, lag=10, reversible=True)),
    Race("lyapunov-continuous-20", lambda: processes.continuous_lyapunov(20)),
    Race("lyapunov-continuous-200", lambda: processes.continuous_lyapunov(200)),
    Race("stream-window-1", lambda: streams.windowed(1, 16, 16)),
    Race("stream-window-64", lambda: streams.windowed(64, 16, 16)),
    Race("stream-halflife-1", lambda: streams.fading(1, 16, 16)),
    Race("stream-halflife-64", lambda: streams.fading(64, 16, 16)),
    Race("stream-read", lambda: streams.update_and_read(1, 16, 16)),
]

RACES = HEADLINES + NEARBY + UNTARGETED


def ratio(name: str, work: str, measure: Callable[[], float], limit: float) -> Cost:
    return Cost(f"cost-{name}", work, measure, limit, "x")


def peak_memory(name: str, job: str, n: int, p: int, q: int) -> Cost:
    """The limit is the same at any number of rows, and well under any copy of them."""
    shape = f"{n:,} × {p}" if q == 1 else f"{n:,} × ({p:,}+{q:,})"
    work = f"peak beyond the input: {job}, {shape}"
    return Cost(f"memory-{name}", work, lambda: memory.megabytes(job, n, p, q), 16, " MB")


COSTS = [
    ratio(
        "ill-tall",
        "fit-tall at condition 1e7, over the same at 3",
        lambda: costs.ill_conditioned(*costs.TALL),
        4,
    ),
    ratio(
        "ill-medium",
        "fit-medium at condition 1e7, over the same at 3",
        lambda: costs.ill_conditioned(100_000, 128, 128),
        4,
    ),
    ratio(
        "ill-wide",
        "fit-wide with one row of 1e7, over the same without",
        lambda: costs.ill_conditioned_wide(shrinkage=0.5),
        4,
    ),
    ratio(
        "ill-wide-pca",
        "the same with pca = 30 in place of shrinkage",
        lambda: costs.ill_conditioned_wide(pca=30),
        4,
    ),
    ratio(
        "impute",
        "filling 5% of 100,000 × (100+100) and fitting, over fitting complete rows",
        lambda: costs.imputed(100_000, 100, 100),
        30,
    ),
    ratio(
        "impute-wide",
        "the same for fit-wide",
        lambda: costs.imputed(200, 20_000, 5000, shrinkage=0.5),
        8,
    ),
    ratio("pandas", "fit-tall from pandas, over arrays", lambda: costs.container("pandas"), 1.3),
    ratio("polars", "fit-tall from Polars, over arrays", lambda: costs.container("Polars"), 1.3),
    ratio("arrow", "fit-tall from Arrow, over arrays", lambda: costs.container("Arrow"), 1.3),
    ratio("sklearn", "fit-tall through PPA, over fit", costs.estimator, 1.3),
    ratio("rows", "fit-tall with ten times the rows, over fit-tall", costs.ten_times_the_rows, 11),
    ratio(
        "few-pairs", "cov-1024 with k = 10, over all pairs", lambda: costs.few_pairs(1024, 10), 1
    ),
    ratio("window", "rolling bits with window 10,000, over 100", costs.longer_window, 1.3),
    ratio(
        "bound",
        "information_bound of 10,000 × (5+5), over scikit-learn's GaussianMixture(32)",
        lambda: nonlinear.bound_over_mixture(spiral=False),
        0.5,
    ),
    ratio("bound-spiral", "the same on a spiral", lambda: nonlinear.bound_over_mixture(True), 0.5),
    Cost(
        "import",
        "import ppa_rs, after NumPy and threadpoolctl",
        costs.import_milliseconds,
        20,
        " ms",
    ),
    peak_memory("fit", "fit", MILLION, 16, 16),
    peak_memory("fit-10x", "fit", 10 * MILLION, 16, 16),
    peak_memory("f32", "float32", MILLION, 16, 16),
    peak_memory("fortran", "Fortran", MILLION, 16, 16),
    peak_memory("lagged", "lagged", MILLION, 32, 1),
    peak_memory("lags", "lags", MILLION, 64, 4),
    peak_memory("var", "var", MILLION, 20, 1),
    peak_memory("transfer", "transfer", MILLION, 20, 1),
    peak_memory("stream", "stream", MILLION, 16, 16),
    peak_memory("test", "test", 10 * MILLION, 16, 16),
    peak_memory("bootstrap", "bootstrap", 10 * MILLION, 16, 16),
    peak_memory("wide", "wide", 200, 20_000, 5000),
    peak_memory("shared-map", "shared map", 5000, 100 * 32, 32),
]
