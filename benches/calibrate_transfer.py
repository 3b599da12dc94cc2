"""Measures the false alarms and the power of `transfer_entropy`'s p-values on simulated series.

Prints the table of docs/granger.md, and fails if a rate of false alarms is above 7.5%.
"""

from __future__ import annotations

import argparse
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import stats
from scipy.signal import butter, lfilter, sosfiltfilt

import ppa_rs as ppa

Array = np.ndarray
Noise = Callable[[Generator, int, int], Array]

MOST_FALSE_ALARMS = 0.075
BURN_IN = 100


def gaussian(rng: Generator, n: int, d: int) -> Array:
    return rng.standard_normal((n, d))


def student(freedom: float) -> Noise:
    return lambda rng, n, d: rng.standard_t(freedom, (n, d))


def log_normal(rng: Generator, n: int, d: int) -> Array:
    return np.exp(gaussian(rng, n, d)) - np.exp(0.5)


def falling(rng: Generator, n: int, d: int) -> Array:
    return 1 - rng.exponential(size=(n, d))


def events(rate: float) -> Noise:
    return lambda rng, n, d: (rng.random((n, d)) < rate) - rate


def correlated(r: float, noise: Noise = gaussian) -> Noise:
    return lambda rng, n, d: np.sqrt(r) * noise(rng, n, 1) + np.sqrt(1 - r) * noise(rng, n, d)


def garch(news: float, memory: float, noise: Noise = gaussian, leverage: float = 0.0) -> Noise:
    """One volatility for all columns, which the first column's shocks drive; falls more so."""

    def draw(rng: Generator, n: int, d: int) -> Array:
        shocks, variances = noise(rng, n, d), [1.0]
        first = shocks[:-1, 0] / shocks[:, 0].std()
        for growth in (memory + (news + leverage * (first < 0)) * first**2).tolist():
            variances.append(0.02 + growth * variances[-1])
        return np.sqrt(variances)[:, None] * shocks

    return draw


def volatile(width: float, memory: float = 0.95, noise: Noise = gaussian, kinds: int = 1) -> Noise:
    """Stochastic volatility whose logarithm has this deviation. Columns share each kind in turn."""

    def draw(rng: Generator, n: int, d: int) -> Array:
        gain = width * np.sqrt(1 - memory**2)
        logs = lfilter([gain], [1, -memory], gaussian(rng, n, kinds), axis=0)
        return np.exp(logs)[:, np.arange(d) % kinds] * noise(rng, n, d)

    return draw


def market(rng: Generator, n: int, d: int) -> Array:
    """A volatile factor, so that correlations rise in turbulent times."""
    return volatile(1)(rng, n, 1) * rng.uniform(0.5, 1.5, d) + gaussian(rng, n, d)


def crisis(size: float, share: float) -> Noise:
    """One stretch of the rows is louder."""

    def draw(rng: Generator, n: int, d: int) -> Array:
        loud = (np.arange(n) - rng.integers(BURN_IN, n * (1 - share))) % n < share * n
        return np.where(loud, size, 1)[:, None] * gaussian(rng, n, d)

    return draw


def filtered(poles: int, band: float | tuple[float, float], noise: Noise = gaussian) -> Noise:
    """Low-pass or band-pass, forwards and backwards. The band is in shares of Nyquist's rate."""
    sections = butter(poles, band, "bandpass" if np.ndim(band) else "lowpass", output="sos")
    return lambda rng, n, d: sosfiltfilt(sections, noise(rng, n + 400, d), axis=0)[200:-200]


def sizes(noise: Noise) -> Noise:
    """Absolute values, which have long memory if the volatility has."""
    return lambda rng, n, d: np.abs(noise(rng, n, d))


def averaged(window: int) -> Noise:
    """Overlapping sums, as of yearly growth that is given each month."""
    return lambda rng, n, d: lfilter(np.ones(window), [1], gaussian(rng, n, d), axis=0)


@dataclass(frozen=True)
class Case:
    """Each column follows its own past. For power, the first's last shock also moves the last."""

    name: str
    noise: Noise
    n: int
    d: int
    order: int | str
    effect: float
    own: tuple[float, ...] = (0.3,)
    halves: bool = False
    trials: int = 0

    def draw(self, rng: Generator, effect: float) -> Array:
        runs = []
        for _ in range(self.trials or 1):
            shocks = self.noise(rng, self.n + BURN_IN, self.d)
            z = lfilter([1], [1, *np.negative(self.own)], shocks, axis=0)
            z[1:, -1] += effect * z[:-1, 0]
            runs.append(z[BURN_IN:])
        return np.array(runs) + 3 * gaussian(rng, self.n, self.d) if self.trials else runs[0]

    def test(self, z: Array) -> tuple[float, float, float]:
        """p from the first to the last; the least p, by Bonferroni; and the classical p."""
        sets = 2 * np.arange(self.d) // self.d if self.halves else None
        trials = "residual" if self.trials else None
        found = ppa.transfer_entropy(z, order=self.order, sets=sets, trials=trials)
        count, size = len(found.bits), self.d // len(found.bits)
        freedom = (
            found.n_samples * (1 - 1 / (self.trials or found.n_samples)) - found.order * self.d
        )
        classical = stats.f.sf(found.f[0, -1], found.order * size**2, size * freedom)
        return found.p_values[0, -1], found.p_values.min() * count * (count - 1), classical

    def rates(self, runs: int, effect: float = 0.0) -> Array:
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), bool(effect)])
        found = [self.test(self.draw(rng, effect)) for _ in range(runs)]
        return np.mean(np.less_equal(found, 0.05), axis=0)


TUNED = [
    Case("Gaussian", gaussian, 200, 3, 2, 0.25),
    Case("few rows", gaussian, 30, 3, 2, 0.8),
    Case("many lags", gaussian, 150, 2, 12, 0.4),
    Case("GARCH(0.1, 0.88)", garch(0.1, 0.88, correlated(0.5)), 1000, 3, 3, 0.2, ()),
    Case("stochastic volatility", volatile(1), 1000, 3, 1, 0.3, ()),
    Case("the same, few rows", volatile(0.7), 40, 3, 2, 0.9),
    Case("the same, many columns", volatile(1), 200, 10, 8, 1.2),
    Case("the same, t with 3 d.f.", volatile(0.7, noise=student(3)), 500, 3, 2, 0.35),
    Case("t with 3 d.f.", student(3), 100, 3, 2, 0.4),
    Case("log-normal", log_normal, 200, 3, 1, 0.25, ()),
    Case("events in 1% of rows", events(0.01), 2000, 3, 3, 0.1, ()),
    Case("slow (0.95)", gaussian, 200, 3, 1, 0.3, (0.95,)),
    Case("random walks", gaussian, 200, 3, 2, 0.3, (1,)),
    Case("Gaussian, two sets", gaussian, 200, 8, 3, 0.5, halves=True),
    Case("stochastic volatility, two sets", volatile(0.7), 600, 16, 4, 1.5, halves=True),
    Case("a volatile market, two sets", market, 1000, 10, 2, 0.3, (), halves=True),
    Case("two volatilities, two sets", volatile(0.8, kinds=3), 1000, 6, 2, 0.5, halves=True),
    Case("cycles, order chosen", gaussian, 200, 6, "auto", 0.3, (0.6, -0.4)),
    Case("stochastic volatility, order chosen", volatile(0.8), 500, 3, "auto", 0.4),
    Case("band-passed, as EEG is", filtered(4, (0.016, 0.47)), 500, 3, "auto", 0.3, ()),
    Case("the same, too low an order", filtered(4, (0.016, 0.47)), 1000, 3, 5, 0.3, ()),
]

# These were first run once the method was fixed.
UNSEEN = [
    Case("GARCH(0.15, 0.84), t with 5 d.f.", garch(0.15, 0.84, student(5)), 2500, 2, 5, 0.25, ()),
    Case("GARCH with leverage", garch(0.02, 0.88, correlated(0.7), 0.16), 750, 5, 2, 0.4, ()),
    Case("ARCH(0.8)", garch(0.8, 0), 300, 2, 1, 0.5, ()),
    Case("GARCH, order chosen", garch(0.12, 0.86, correlated(0.3)), 1500, 4, "auto", 0.2, ()),
    Case("a crisis, cycles, order chosen", crisis(5, 0.15), 600, 2, "auto", 0.4, (0.9, -0.5, 0.2)),
    Case("short volatility, order chosen", volatile(0.9, 0.85), 250, 2, "auto", 0.5, ()),
    Case("a crisis, 8 times as loud", crisis(8, 0.05), 400, 4, 4, 1.0),
    Case("volatility with left skew", volatile(0.6, 0.98, falling), 250, 2, 2, 0.35),
    Case("15 rows", volatile(0.5, 0.9), 15, 2, 1, 1.3),
    Case("t with 1.5 d.f.", student(1.5), 300, 4, 3, 0.5),
    Case("events in 4% of rows, two sets", events(0.04), 800, 6, 4, 0.35, (), halves=True),
    Case("prices: summed GARCH", garch(0.08, 0.9, correlated(0.6)), 600, 4, 2, 0.35, (1,)),
    Case("GARCH, two sets", garch(0.1, 0.89, correlated(0.4)), 500, 12, 2, 0.9, halves=True),
    Case("3 trials with an evoked response", volatile(0.5), 120, 3, 2, 0.35, trials=3),
    Case("low-passed, t with 5 d.f.", filtered(2, 0.25, student(5)), 800, 2, "auto", 0.3, ()),
    Case("band-passed, two sets", filtered(3, (0.05, 0.6)), 600, 4, 8, 0.3, (), halves=True),
    Case("sums of 12 rows", averaged(12), 400, 2, 4, 0.15, ()),
    Case("absolute returns", sizes(volatile(0.5, 0.98, kinds=2)), 1500, 2, "auto", 0.15, ()),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only cases whose names hold these words")
    parser.add_argument("--tests", type=int, default=1000, help="data sets for each rate")
    arguments, broken = parser.parse_args(), []
    print(
        "| noise | rows × columns, order | false alarms | in any pair | F test's | effect | power |"
    )
    print("|---" * 7 + "|")
    for case in TUNED + UNSEEN:
        if any(name in case.name for name in arguments.names or [""]):
            alarms, power = (
                case.rates(arguments.tests),
                case.rates(arguments.tests // 4, case.effect),
            )
            cells = [f"{case.n} × {case.d}, {case.order}", *(f"{rate:.1%}" for rate in alarms)]
            print(
                "|",
                " | ".join([case.name, *cells, f"{case.effect}", f"{power[0]:.0%}"]),
                "|",
                flush=True,
            )
            if alarms[:2].max() > MOST_FALSE_ALARMS:
                broken.append(f"{case.name}: {alarms[:2].max():.1%} false alarms")
    if broken:
        sys.exit("Promises broken: " + "; ".join(broken))


if __name__ == "__main__":
    main()
