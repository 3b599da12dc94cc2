"""Short, seeded runs of `make calibrate`, with limits that allow for their few data sets."""

import runpy
from pathlib import Path

import pytest

calibrate = runpy.run_path(str(Path(__file__).parents[1] / "benches" / "calibrate.py"))
SCENARIOS = {scenario.name: scenario for scenario in calibrate["SCENARIOS"]}


@pytest.mark.parametrize("name", SCENARIOS)
def test_false_alarms_are_rare_and_real_pairs_are_found(name):
    def rate(pairs, runs):
        return calibrate["rejections"](SCENARIOS[name], pairs, runs, resamples=39)

    assert rate(0, 48)[0] <= 0.15
    first, second = rate(1, 48)
    assert first >= 0.4
    assert second <= 0.15


def test_row_shuffles_and_wilks_are_fooled_by_series():
    for method in ("permutation", "wilks"):
        assert calibrate["rejections"](SCENARIOS["autocorrelated (0.9)"], 0, 20, method)[0] > 0.9


@pytest.mark.parametrize("name", [name for name, s in SCENARIOS.items() if s.has_population])
def test_intervals_cover(name):
    covered, _ = calibrate["coverage"](SCENARIOS[name], runs=40, resamples=40)
    assert covered.min() >= 0.8
