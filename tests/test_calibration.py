"""Short, seeded runs of `make calibrate`.

A scenario alone has too few data sets to tell 10% false alarms from 5%, so the rate over all of
them has a limit too.
"""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

calibrate = runpy.run_path(str(Path(__file__).parents[1] / "benches" / "calibrate.py"))
SCENARIOS = {scenario.name: scenario for scenario in calibrate["SCENARIOS"]}
RUNS = 100


def most_false_alarms(runs, risk):
    """The count that a true rate of 5% exceeds with at most this probability."""
    return binom.isf(risk, runs, 0.05)


@pytest.mark.parametrize("real", [0, 1])
def test_false_alarms_are_rare_and_real_pairs_are_found(real):
    rates = {
        name: calibrate["rejections"](scenario, real, RUNS, resamples=39)
        for name, scenario in SCENARIOS.items()
    }
    alarms = {name: round(rate[real] * RUNS) for name, rate in rates.items()}
    assert max(alarms.values()) <= most_false_alarms(RUNS, 0.001), alarms
    total = RUNS * len(SCENARIOS)
    limit = most_false_alarms(total, 0.001)
    assert binom.cdf(limit, total, 0.10) < 0.001, "too few data sets to catch a rate of 10%"
    assert sum(alarms.values()) <= limit, alarms
    if real:
        assert min(rate[0] for rate in rates.values()) >= 0.4, rates


def test_row_shuffles_and_wilks_are_fooled_by_series():
    for method in ("permutation", "wilks"):
        assert calibrate["rejections"](SCENARIOS["autocorrelated (0.9)"], 0, 20, method)[0] > 0.9


def test_intervals_cover():
    covered = {
        name: calibrate["coverage"](scenario, runs=40, resamples=40)[0]
        for name, scenario in SCENARIOS.items()
        if scenario.has_population
    }
    assert np.min(list(covered.values())) >= 0.8, covered
    assert np.mean(list(covered.values()), axis=0).min() >= calibrate["LEAST_COVERAGE"], covered
