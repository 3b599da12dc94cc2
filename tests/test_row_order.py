"""Series cut into groups, and tables sorted by a condition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ppa_rs as ppa
import ridge

MONTHS = np.arange(600) // 30


def walks(rng, rows=600, columns=3):
    return rng.normal(size=(2, rows, columns)).cumsum(axis=1)


def sorted_table(rng, rows):
    levels = np.repeat(3 * np.eye(3), rows // 3, axis=0)
    return levels + rng.normal(size=(2, rows, 3))


@pytest.mark.parametrize("groups", [MONTHS, np.arange(600) // 100, np.sqrt(np.arange(600)) // 1])
def test_groups_do_not_make_unrelated_walks_significant(rng, groups):
    tests = [ppa.significance(*walks(rng), groups=groups, resamples=39, seed=s) for s in range(40)]
    assert sum(test.count() > 0 for test in tests) <= 6


def test_related_series_in_groups_are_found_and_kept_in_runs(rng):
    x, noise = (ridge.autoregressive(rng, 600, 3, 0.97) for _ in range(2))
    y = x + 0.3 * noise
    test = ppa.significance(x, y, groups=MONTHS, resamples=99, seed=0)
    assert (test.serial, test.count()) == (True, 3)
    assert ppa.bootstrap(x, y, groups=MONTHS, resamples=50, seed=0).block > 1
    assert ppa.cross_validate(x, y, groups=MONTHS).folds.tolist() == [i // 120 for i in range(600)]


def test_independent_groups_move_whole_even_if_sorted_or_each_a_series(rng):
    trials = rng.normal(size=(2, 20, 30, 3)).cumsum(axis=2).reshape(2, 600, 3)
    subjects = np.repeat(sorted_table(rng, 60), 10, axis=1) + rng.normal(size=(2, 600, 3))
    for sides, groups in ((trials, MONTHS), (subjects, np.arange(600) // 10)):
        assert not ppa.significance(*sides, groups=groups, resamples=20).serial
        found = ppa.bootstrap(*sides, groups=groups, resamples=20, seed=0)
        assert found.grouped and found.block == 1
        assert not ppa.cross_validate(*sides, groups=groups).serial


@pytest.mark.parametrize("rows", [150, 6000, 60_000])
def test_a_sorted_table_gives_what_a_shuffled_one_does(rng, rows):
    x, y = sorted_table(rng, rows)
    # The levels add a variance of 3 to the noise's 1.
    assert_allclose(ppa.cross_validate(x, y, k=1).correlations, 0.75, atol=0.08)
    order = rng.permutation(rows)
    given, shuffled = (ppa.bootstrap(x[o], y[o], resamples=200, seed=0) for o in (..., order))
    assert given.block == 1
    assert_allclose(np.diff(given.mutual_information), np.diff(shuffled.mutual_information), 0.4)


def test_drifts_and_unshared_steps_stay_series_and_say_so(rng):
    jumps = [4.0 * (np.arange(600) >= row)[:, None] for row in (250, 330)]
    for signal in (0.2 * walks(rng), walks(rng), jumps):
        x, y = signal + rng.normal(size=(2, 600, 3))
        check = ppa.cross_validate(x, y)
        assert (np.diff(check.folds) >= 0).all()
        assert "taken as a series" in repr(check)
        assert "block=1" in repr(ppa.bootstrap(x, y, resamples=50, seed=0))


def test_penguins_sorted_by_species(data_dir):
    table = pd.read_csv(data_dir / "messy" / "penguins_raw.csv")
    x, y = table.filter(regex="Culmen|Flipper|Mass"), table.filter(like="Delta")
    assert ppa.cross_validate(x, y, missing="drop").correlations[0] > 0.75
    low, high = ppa.bootstrap(x, y, missing="drop", seed=0).correlations[0]
    assert 0.7 < low < high < 0.85
    # Within a species the sexes alternate, and the isotopes step with the season.
    assert "within=" not in repr(ppa.significance(x, y, missing="drop", within=table.Species))


@pytest.mark.parametrize("grid", [[0.1, 0.2], np.array([0.1, 0.2])])
def test_a_grid_is_never_read_as_one_shrinkage_per_side(rng, grid):
    x, y = rng.normal(size=(2, 50, 3))
    assert ppa.cross_validate(x, y, shrinkage=grid).grid.tolist() == [[0.1, 0.1], [0.2, 0.2]]
    assert ppa.cross_validate(x, y, shrinkage=[grid]).shrinkage == (0.1, 0.2)
    with pytest.raises(ValueError, match="tuple"):
        ppa.fit(x, y, shrinkage=grid)


def test_the_sample_of_a_long_table_needs_no_weight_of_its_own(rng):
    x, y = sorted_table(rng, 30_000)
    pairs = ppa.fit(x, y, weights=np.full(30_000, 1 / 1500), weight_kind="counts", shrinkage="auto")
    assert pairs.n_samples == pytest.approx(20)


def test_a_block_design_finds_a_smooth_response(rng):
    x = (np.arange(400) % 20 < 10) * 1.0
    response = 3 * np.convolve(x, np.hanning(8) / np.hanning(8).sum())[:400]
    y = response + rng.normal(size=400)
    assert ppa.significance(x, y, seed=0).p_values[0] < 0.005
    held_out = ppa.cross_validate(x, y).correlations[0]
    assert held_out == pytest.approx(np.corrcoef(x, y)[0, 1], abs=0.05)
