"""Times every public function and interface on seeded random shapes, and lists the worst first.

The floor is twice the speed of the fastest published library, and the speed of hand-written NumPy.
The exit status is 1 if ppa-rs fails or no rival agrees with it.
"""

import argparse
import math
import sys
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial

import numpy as np

from . import data, harness, machine, report
from .cases import Race
from .contests import fitting, inference, inputs, nonlinear, processes, streams, using, views
from .harness import Contest, Outcome

OVER_PUBLISHED, OVER_NUMPY = 2, 1


class Draw:
    """Random sizes, even on a log scale, within budgets that keep the slowest rival to seconds."""

    def __init__(self, seed: int, index: int) -> None:
        self.rng = np.random.default_rng([seed, index])

    def size(self, low: float, high: float) -> int:
        return int(math.exp(self.rng.uniform(math.log(low), math.log(max(low, high) + 1))))

    def widths(self, widest: int) -> tuple[int, int]:
        p = self.size(1, widest)
        lopsided = self.rng.random() < 0.5
        return p, self.size(1, widest) if lopsided else self.size(max(1, p / 2), p)

    def rows(self, d: int, budget: float = 1.0, per_column: int = 2) -> int:
        most = min(1e7, budget * 2e7 / d, budget * 4e9 / d**2)
        return self.size(per_column * d + 6, most)

    def table(
        self, widest: int = 1000, budget: float = 1.0, per_column: int = 2
    ) -> tuple[int, int, int]:
        p, q = self.widths(widest)
        return self.rows(p + q, budget, per_column), p, q

    def table_and_k(self, widest: int = 1000, **limits: float) -> tuple[int, int, int, int]:
        n, p, q = self.table(widest, **limits)
        return n, p, q, self.size(1, min(p, q, 20))

    def layout(self) -> str:
        return str(self.rng.choice(list(data.LAYOUTS)))


def few_pairs(draw: Draw) -> Contest:
    p, q = draw.size(50, 1000), draw.size(50, 1000)
    return fitting.fit(draw.rows(p + q), p, q, k=draw.size(1, 10))


def wide(draw: Draw) -> Contest:
    n = draw.size(10, 400)
    return fitting.fit_shrunk(n, draw.size(n, 20_000), draw.size(5, 5000), k=draw.size(1, 5))


def stack(draw: Draw, fewest: int = 2) -> tuple[int, int, int]:
    p, q = draw.widths(64)
    return draw.size(fewest, 2e6 / (p + q + 2) ** 2), p, q


def row_stack(draw: Draw) -> Contest:
    n, p, q = draw.table(32, budget=1e-3)
    return fitting.row_stack(draw.size(2, min(1e5, 5e6 / (n * (p + q)))), n, p, q)


def lagged(draw: Draw, many: bool = False, reversible: bool = False) -> Contest:
    d, lag, count = draw.size(1, 300), draw.size(1, 50), draw.size(2, 3000) if many else 1
    n = lag + 2 + draw.rows(2 * d, per_column=10) // count
    return processes.lagged(n, d, lag, count, reversible, draw.layout())


def simulate(draw: Draw, many: bool) -> Contest:
    d, paths = draw.size(1, 200), draw.size(2, 2000) if many else None
    return processes.simulate(10 + draw.rows(d, budget=0.2) // (paths or 1), d, paths)


def chunk(draw: Draw) -> tuple[int, int, int]:
    p, q = draw.widths(200)
    return draw.size(1, 5e5 / (p + q)), p, q


def rolling(draw: Draw, bits: bool) -> Contest:
    p, q = draw.widths(16)
    window = draw.size(3 * (p + q), 2000)
    n = window + draw.size(10, 5e6 / (p + q + 2) ** 2)
    return streams.rolling(n, p, q, window, int(draw.rng.choice([1, 1, 7, window])), bits)


def resampled(draw: Draw) -> tuple[int, int, int, int]:
    return *draw.table(50, budget=0.005, per_column=20), 200


def wilks(draw: Draw) -> Contest:
    n, p, q = draw.table(200, budget=0.2, per_column=20)
    return inference.wilks(n, p + 1, q)  # The only rival needs two columns on one side.


def retained_information(draw: Draw) -> Contest:
    p, q = draw.widths(500)
    return processes.retained_information(p, q, draw.size(1, min(p, q)))


def trials(draw: Draw, residual: bool) -> Contest:
    n, p, q = draw.table(200, per_column=20)
    count = draw.size(4, min(500, n / 4))
    return inputs.trials(count, n // count, p, q, residual)


def grids(draw: Draw) -> Contest:
    p, q = draw.widths(100)
    return inputs.grids(draw.rows(3 * (p + q)), p, q)


def with_order(draw: Draw, fewest: int = 2) -> tuple[int, int, int]:
    """Rows, columns and a number of lags."""
    d, order = draw.size(fewest, 32), draw.size(2, 16)
    return 50 + draw.rows(2 * d * order, budget=0.5, per_column=20), d, order


def lagged_copies(draw: Draw) -> Contest:
    n, p, lags = with_order(draw, fewest=1)
    return inputs.lagged_copies(n, p, draw.size(1, 2 * p), lags)


def many_views(draw: Draw, most: int = 10, budget: float = 1.0) -> tuple[int, int, int]:
    count, p = draw.size(3, most), draw.size(2, 1000 / most)
    return count, draw.rows(count * p, budget), p


def sparse(draw: Draw) -> Contest:
    n, p, q = draw.size(150, 1000), draw.size(100, 3000), draw.size(50, 300)
    return views.sparse(n, p, q, draw.size(10, 20), draw.size(1, 2), alpha=(0.25, 0.15))


def kernel(draw: Draw) -> Contest:
    n, p, q = draw.size(2000, 100_000), draw.size(3, 12), draw.size(3, 12)
    return nonlinear.kernel(n, p, q, draw.size(100, 400), k=draw.size(1, 3), tuned=False)


KINDS: dict[str, Callable[[Draw], Contest]] = {
    "fit": lambda d: fitting.fit(*d.table(2000)),
    **{
        f"fit-{layout.lower().replace(' ', '-')}": lambda d, layout=layout: fitting.fit(
            *d.table(), layout
        )
        for layout in filter(None, data.LAYOUTS)
    },
    **{
        f"fit-{kind.lower().replace(' ', '-')}": lambda d, kind=kind: fitting.fit_container(
            *d.table(300), kind
        )
        for kind in data.CONTAINERS
    },
    "fit-sklearn": lambda d: fitting.fit_estimator(*d.table(300)),
    "fit-weights": lambda d: fitting.fit_weighted(*d.table()),
    "fit-missing": lambda d: fitting.fit_missing(*d.table()),
    "fit-confounds": lambda d: fitting.fit_confounded(*d.table()),
    "fit-redundant": lambda d: fitting.fit_redundant(*d.table()),
    "fit-ill": lambda d: fitting.fit_ill_conditioned(*d.table(500, budget=0.5)),
    "fit-pca": lambda d: fitting.fit_pca(*d.table()),
    "fit-shrinkage": lambda d: fitting.fit_shrunk(*d.table_and_k()),
    "fit-few-pairs": few_pairs,
    "fit-wide": wide,
    "fit-stack": row_stack,
    "fit-csr": lambda d: fitting.fit_csr(
        d.size(5000, 200_000), *d.widths(600), d.size(1, 10) / 100
    ),
    "fit-int16": lambda d: inputs.integers(*d.table(), "int16"),
    "fit-int64": lambda d: inputs.integers(*d.table(), "int64"),
    "fit-trials": lambda d: trials(d, residual=False),
    "fit-trials-residual": lambda d: trials(d, residual=True),
    "fit-categories": lambda d: inputs.categories(*d.table(200, 0.5, 30), d.size(2, 20)),
    "fit-xarray": grids,
    "fit-lags": lagged_copies,
    "views": lambda d: views.fit_views(*many_views(d), k=d.size(1, 2)),
    "shared-map": lambda d: views.shared_map(*many_views(d, most=40), k=d.size(1, 2)),
    "pairwise": lambda d: views.pairwise(*many_views(d, budget=0.3)),
    "sparse": sparse,
    "kernel": kernel,
    "cov": lambda d: fitting.from_covariance(*d.widths(450)),
    "cov-stack": lambda d: fitting.covariance_stack(*stack(d)),
    "bits": lambda d: fitting.information(*d.table()),
    "bits-cov": lambda d: fitting.covariance_information(1, *d.widths(450)),
    "bits-stack": lambda d: fitting.covariance_information(*stack(d)),
    "signal-noise": lambda d: fitting.signal_noise(*d.widths(1000)),
    "components": lambda d: fitting.principal_components(d.size(1, 1000)),
    "encode": lambda d: using.encode(*d.table_and_k(300), d.layout()),
    "predict": lambda d: using.predict(*d.table_and_k(300), d.layout()),
    "score": lambda d: using.score(*d.table_and_k(300), d.layout()),
    "signal": lambda d: using.signal(*d.table_and_k(300), d.layout()),
    "lagged": lagged,
    "lagged-many": lambda d: lagged(d, many=True),
    "lagged-reversible": lambda d: lagged(d, reversible=True),
    "lagged-dates": lambda d: inputs.dates(*with_order(d, fewest=1)),
    "lagged-delays": lambda d: inputs.delays(*with_order(d, fewest=1)),
    "var": lambda d: processes.fit_process(*with_order(d)),
    "transfer": lambda d: processes.transfer(*with_order(d)),
    "forecast": lambda d: inputs.forecast(d.size(2, 50), d.size(1, 8), d.size(1, 100)),
    "lyapunov-continuous": lambda d: processes.continuous_lyapunov(d.size(1, 500)),
    "lyapunov": lambda d: processes.lyapunov(d.size(1, 700), 1 - 1 / 2 ** d.size(1, 10)),
    "simulate": lambda d: simulate(d, many=False),
    "simulate-paths": lambda d: simulate(d, many=True),
    "process-fit": lambda d: processes.fit_process(*d.table(100, 0.2, per_column=100)[:2]),
    "process-pairs": lambda d: processes.process_pairs(d.size(1, 500), d.size(1, 20)),
    "frontiers": lambda d: processes.frontiers(d.size(1, 300)),
    "retained": retained_information,
    "stream": lambda d: streams.plain(*chunk(d)),
    "stream-halflife": lambda d: streams.fading(*chunk(d)),
    "stream-window": lambda d: streams.windowed(*chunk(d)),
    "stream-read": lambda d: streams.update_and_read(*chunk(d)),
    "stream-lagged": lambda d: streams.lagged(*chunk(d)[:2], lag=d.size(1, 50)),
    "stream-merge": lambda d: streams.merge(*d.widths(500)),
    "rolling-bits": lambda d: rolling(d, bits=True),
    "rolling-cov": lambda d: rolling(d, bits=False),
    "permutation": lambda d: inference.permutation(*resampled(d)),
    "shift": lambda d: inference.permutation(*resampled(d), method="shift"),
    "test": lambda d: inference.permutation(*resampled(d), method="auto"),
    "wilks": wilks,
    "bootstrap": lambda d: inference.bootstrap(*resampled(d)),
    "cross-validate": lambda d: inference.shrinkage_grid(
        *d.table(100, 0.005, per_column=20), k=1, values=d.size(3, 20)
    ),
    "gaussianize": lambda d: inference.gaussianize(*d.table(200, 0.2)[:2]),
}


def margin(outcome: Outcome) -> float:
    """Under 1 where either floor is missed."""
    over_published, over_numpy = outcome.over_published or math.inf, outcome.over_numpy or math.inf
    return min(over_published / OVER_PUBLISHED, over_numpy / OVER_NUMPY)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benches.sweep", description=__doc__, epilog=f"kinds: {', '.join(KINDS)}"
    )
    parser.add_argument("kinds", nargs="*", default=["*"], help="names or globs; default: all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=2 * len(KINDS), help="how many shapes")
    parser.add_argument("--start", type=int, default=0, help="the number of the first shape")
    arguments = parser.parse_args()
    arguments.kinds = [k for k in KINDS if any(fnmatchcase(k, glob) for glob in arguments.kinds)]
    if not arguments.kinds:
        parser.error("no kind matches; --help lists them")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    print(f"{machine.description()}, seed {arguments.seed}")
    results, notes, failed = [], [], False
    for index in range(arguments.start, arguments.start + arguments.count):
        kind = arguments.kinds[index % len(arguments.kinds)]
        draw = Draw(arguments.seed, index)
        race = Race(f"{index} {kind}", partial(KINDS[kind], draw), OVER_PUBLISHED, OVER_NUMPY)
        print(race.name.ljust(40), end="\r", file=sys.stderr, flush=True)
        try:
            outcome = harness.race(race.contest(), harness.QUICK)
        except Exception as error:  # One broken shape should not cost the rest of a long run.
            notes.append(f"{race.name}: FAILED: {error!r}")
            failed = True
            continue
        notes += [f"{race.name} ({outcome.work}): without {line}" for line in outcome.disputes]
        if math.isinf(margin(outcome)):
            notes.append(f"{race.name}: FAILED: no rival agrees")
            failed = True
        results.append((race, outcome))

    widths = (28, *report.RACE_WIDTHS[1:])
    report.show(report.RACE_HEADER, widths)
    for race, outcome in sorted(results, key=lambda result: margin(result[1])):
        report.show(report.race_row(race, outcome, targets=True), widths)
    below = sum(margin(outcome) < 1 for _, outcome in results)
    print("", *notes, f"{below} of {len(results)} shapes are below the floor.", sep="\n")
    print("To time shape N again, add --start N --count 1.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
