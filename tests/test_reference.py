"""Published answers: the paper's counterexample, and real data solved to 80 digits."""

import csv

import numpy as np
import pytest

import oracle
import ppa_rs as ppa
from oracle import assert_close

COUNTEREXAMPLE = np.array([[1, 0.5, 0.5, 0], [0.5, 1, 0, 0], [0.5, 0, 1, 0], [0, 0, 0, 1]])
WELL_CONDITIONED = ["mmreg", "linnerud", "life_cycle_savings", "frets", "olive"]
NIST = ["longley", "filip", "wampler5"]
CASES = [*WELL_CONDITIONED, *NIST, "penguins"]


def views(data_dir, case):
    with (data_dir / case["file"]).open(newline="") as file:
        records = list(csv.DictReader(file))
    return [
        np.array(
            [[float(row[name].replace("NA", "nan")) for name in case[side]] for row in records]
        )
        for side in "xy"
    ]


def test_the_counterexample_has_one_pair_along_2_minus_1():
    pairs = ppa.from_covariance(COUNTEREXAMPLE, split=2)
    assert_close(pairs.correlations, [3**-0.5, 0], 1e-15)
    assert_close(pairs.x_map[0], np.array([2, -1]) / 3**0.5, 1e-14)
    assert_close(pairs.y_map[0], [1, 0], 1e-14)
    assert_close(pairs.mutual_information, 0.29248125036058, 1e-14)
    assert_close(ppa.mutual_information(COUNTEREXAMPLE, split=2), 0.29248125036058, 1e-14)
    oracle.assert_decorrelates(pairs, COUNTEREXAMPLE, 1e-14)


def test_no_shared_direction_keeps_all_of_the_counterexample():
    def kept(angle):
        both = np.kron(np.eye(2), [np.cos(angle), np.sin(angle)])
        return ppa.mutual_information(both @ COUNTEREXAMPLE @ both.T, split=1)

    assert_close(kept(-0.28077343), 0.24746171421457, 1e-13)
    assert max(map(kept, np.linspace(-np.pi / 2, np.pi / 2, 181))) < 0.24746171421457


def test_every_unlagged_reference_case_is_listed(expected):
    unlagged = {name for name, case in expected.items() if not {"lag", "wide"} & set(case)}
    assert unlagged == set(CASES)


@pytest.mark.parametrize("swap", [False, True], ids=["x-y", "y-x"])
@pytest.mark.parametrize("name", CASES)
def test_real_data(name, swap, data_dir, expected):
    case = expected[name]
    x, y = views(data_dir, case)[:: -1 if swap else 1]
    options = {"missing": "drop"} if "rows_dropped" in case else {}
    pairs = ppa.fit(x, y, **options)
    assert pairs.n_samples == case["rows"]
    assert tuple(pairs.rank) == (x.shape[1], y.shape[1])
    assert_close(pairs.correlations, case["correlations"], case["tolerance"])
    assert_close(pairs.mutual_information, case["bits"], case["bits_tolerance"])
    assert_close(ppa.mutual_information(x, y, **options), case["bits"], case["bits_tolerance"])


@pytest.mark.parametrize("name", WELL_CONDITIONED)
def test_real_data_through_its_covariance(name, data_dir, expected):
    case = expected[name]
    matrix = oracle.joint_covariance(*views(data_dir, case))
    pairs = ppa.from_covariance(matrix, split=len(case["x"]))
    assert_close(pairs.correlations, case["correlations"], case["tolerance"])
    assert_close(pairs.mutual_information, case["bits"], case["bits_tolerance"])


@pytest.mark.parametrize("name", NIST)
def test_prediction_reaches_the_r_squared_that_nist_certifies(name, data_dir, expected):
    x, y = views(data_dir, expected[name])
    residual = y - ppa.fit(x, y).predict(x)
    explained = 1 - np.sum(residual**2) / np.sum((y - y.mean()) ** 2)
    assert_close(explained, expected[name]["certified_r_squared"], expected[name]["tolerance"])


@pytest.mark.parametrize("name", ["linnerud", *NIST])
def test_the_oracle_reproduces_the_reference(name, data_dir, expected):
    answer = oracle.exact(*views(data_dir, expected[name]))
    assert_close(answer.correlations, expected[name]["correlations"], 1e-15)
    assert_close(answer.bits, expected[name]["bits"], 1e-14)
