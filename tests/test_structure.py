"""Epochs of one recording, tables sorted by class, and gaps that both sides share."""

import numpy as np
import pytest
from sklearn.datasets import load_wine

import oracle
import ppa_rs as ppa
from oracle import refused


def rejects(*sides, **options):
    return ppa.significance(*sides, resamples=199, seed=0, **options).count() > 0


@pytest.mark.parametrize("trials", ["pool", "residual"])
def test_epochs_of_unrelated_random_walks_are_no_evidence(trials, rng):
    walks = rng.normal(size=(20, 2, 600, 2)).cumsum(axis=2).reshape(20, 2, 20, 30, 2)
    assert sum(rejects(x, y, trials=trials) for x, y in walks) <= 3


def test_a_response_that_every_trial_evokes_is_evidence(rng):
    evoked = np.sin(np.linspace(0, np.pi, 40))[:, None] ** 2
    noise = rng.normal(size=(10, 2, 16, 40, 2))
    assert sum(rejects(x + evoked, y + evoked, trials="pool") for x, y in noise) >= 9


@pytest.mark.parametrize("coded", [np.eye(3), np.arange(3)], ids=["indicators", "numbers"])
def test_a_table_sorted_by_class_holds_out_as_well_as_a_shuffled_one(coded):
    x, classes = load_wine(return_X_y=True)
    y = coded[classes].reshape(len(x), -1)
    fitted = oracle.correlations(oracle.joint_covariance(x, y), x.shape[1])
    assert np.abs(ppa.cross_validate(x, y).correlations - fitted[:2]).max() < 0.06


def test_a_flag_beside_an_unrelated_random_walk_holds_out_nothing(rng):
    walks = rng.normal(size=(20, 300, 3)).cumsum(axis=1)
    found = [ppa.cross_validate(x, np.arange(300) // 150) for x in walks]
    assert all(repr(check) for check in found)
    assert abs(np.mean([check.correlations[:1].sum() for check in found])) < 0.15


@pytest.mark.parametrize("method", ["wilks", "permutation"])
def test_tests_of_exchangeable_rows_refuse_gaps_filled_on_both_sides(method, rng):
    x, y = rng.normal(size=(2, 100, 3))
    x[:30, 0] = np.nan
    assert len(ppa.significance(x, y, method=method, missing="impute").p_values) == 3
    y[:30, 0] = np.nan
    with refused('method="auto"'):
        ppa.significance(x, y, method=method, missing="impute")
    assert len(ppa.significance(x, y, missing="impute").p_values) == 3


def test_too_many_variables_for_the_rows_names_keep(rng):
    with refused("smaller keep"):
        ppa.fit_sparse(*rng.normal(size=(2, 30, 50)), keep=20, shrinkage=0)


def test_nonlinear_pairs_of_unrelated_walks_claim_no_held_out_correlation(rng):
    walks = rng.normal(size=(8, 2, 500, 2)).cumsum(axis=2)
    found = [ppa.fit_nonlinear(x, y, k=1, features=64).correlations[0] for x, y in walks]
    assert np.nan_to_num(found).mean() < 0.15
    x = walks[0, 0, :, 0] / walks[0, 0, :, 0].std()
    assert ppa.fit_nonlinear(x, x**2 + 0.05 * rng.normal(size=500), k=1).correlations[0] > 0.9


def test_a_panel_of_firms_is_tested_as_the_groups_that_it_names():
    from statsmodels.datasets import grunfeld

    table = grunfeld.load_pandas().data
    assert rejects(table.invest, table[["value", "capital"]], groups=table.firm)
