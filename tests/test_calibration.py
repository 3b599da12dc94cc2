"""Short, seeded runs of `make calibrate`.

A case alone has too few data sets to tell 12% false alarms from 5%, so each kind of case is also
judged as a whole, with enough of them that a true 12% would fail.
"""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

sys.path.insert(0, str(Path(__file__).parents[1]))
from benches import calibrate
from benches.scenarios import TUNED

DATA_SETS = 400
KINDS = {
    "plain": "^(independent|few rows|heavy|rare|log-normal|40 confounds)",
    "volatility": "volatility|GARCH|such returns",
    "series": r"^(AR\(0.[89]\), [^w]|random walks|oscillations|noise on|twice|low-pass).* \d{3} ×",
    "interpolated": "^interpolated",
    "labels": "within|groups|trials|imputed|seasons",
    "views": "independent|groups|shared",
    "wide": r"^(wide(, 30|, 5|, AR|, pca)|after 3|\"auto)",
}


def named(cases, pattern, model=""):
    """Those of one model, which is what a name has before any colon."""
    found = [c for c in cases if c.name.rpartition(":")[0] == model and re.search(pattern, c.name)]
    assert found
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_false_alarms_are_rare(kind):
    cases = named(TUNED.false_alarms, KINDS[kind], "views" if kind == "views" else "")
    runs = -(-DATA_SETS // len(cases))
    alarms = {c.name: round(runs * calibrate.rejections(c, runs, resamples=39)[0]) for c in cases}
    assert max(alarms.values()) <= binom.isf(1e-4, runs, 0.05), alarms
    limit = binom.isf(0.005, runs * len(cases), 0.05)
    assert binom.cdf(limit, runs * len(cases), 0.12) < 0.01, "too few data sets to catch 12%"
    assert sum(alarms.values()) <= limit, alarms


def test_searches_of_noise_find_no_sparse_pair():
    for case in named(TUNED.false_alarms, "walks|slow column", "sparse"):
        assert 15 * calibrate.rejections(case, 15)[0] <= binom.isf(0.005, 15, 0.05), case.name


def test_real_pairs_are_found():
    cases = named(
        TUNED.power, "sin|on and off|before|itself|factor,|sorted|^(indep|random|wide, 30)"
    )
    rates = {case.name: calibrate.rejections(case, 10, resamples=99)[0] for case in cases}
    assert min(rates.values()) >= 0.6 and np.mean(list(rates.values())) >= 0.9, rates


def test_row_shuffles_and_wilks_are_fooled_by_series():
    case = named(TUNED.false_alarms, r"^AR\(0.9\), 600")[0]
    for method in ("permutation", "wilks"):
        assert calibrate.rejections(case, 20, 39, method)[0] > 0.9


def test_intervals_cover():
    cases = named(TUNED.coverage, r"^(independent, 200|AR\(0.9\)|groups of|GARCH|stochastic)")
    covered = {case.name: calibrate.coverage(case, runs=30, resamples=40)[0] for case in cases}
    assert np.nanmin(list(covered.values())) >= 0.75, covered
    assert np.nanmean(list(covered.values()), axis=0).min() >= calibrate.LEAST_COVERAGE, covered


def test_unrelated_series_do_not_hold_up():
    for case in named(TUNED.held_out, "oscillations|walks"):
        assert abs(calibrate.held_out(case, 20)[0]) < 0.2, case.name
