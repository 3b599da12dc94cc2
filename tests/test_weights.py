"""Weights that count rows and weights that are relative, on every route."""

import dask.array as da
import numpy as np
import pytest

import ppa_rs as ppa
from oracle import assert_close, by_qr, ordinary, refused
from ppa_rs.sklearn import PPA


def lagged(x, y, weights, **options):
    """Trajectories of two rows, one from each side."""
    return ppa.fit_lagged(np.stack([x, y], axis=1), lag=1, weights=weights, **options)


def in_chunks(x, y, weights, **options):
    estimator = PPA(**options).fit(x[:50], y[:50], weights[:50])
    for rows in slice(50, 53), slice(53, None):
        estimator.partial_fit(x[rows], y[rows], weights[rows])
    return estimator.pairs_


ROUTES = {
    "fit": lambda x, y, w, **o: ppa.fit(x, y, weights=w, **o),
    "stack": lambda x, y, w, **o: ppa.fit(x, y, weights=[w, w[::-1]], stack=True, **o)[0],
    "lagged": lagged,
    "Dask": lambda x, y, w, **o: ppa.fit(x, y, weights=da.from_array(w, chunks=50), **o),
    "estimator": lambda x, y, w, **o: PPA(**o).fit(x, y, w).pairs_,
}
every_route = pytest.mark.parametrize("fit", ROUTES.values(), ids=ROUTES)


@every_route
@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1 / 120, 1, 1e200])
def test_the_scale_of_relative_weights_changes_nothing(fit, scale, rng):
    (x, y), weights = ordinary(rng, q=4), rng.uniform(0.5, 2, 120)
    pairs = fit(x, y, weights * scale)
    assert (pairs.weight_kind, pairs.unbiased_information) == ("relative", None)
    assert pairs.n_samples == pytest.approx(weights.sum() ** 2 / np.sum(weights**2))
    assert_close(pairs.correlations, by_qr(x, y, weights=weights), 1e-11)
    assert_close(np.cov(pairs.encode_x(x).T, aweights=weights), np.eye(4), 1e-11)


@every_route
def test_whole_numbers_count_rows_unless_told_otherwise(fit, rng):
    (x, y), counts = ordinary(rng, q=4), rng.integers(0, 4, 120)
    pairs = fit(x, y, counts.astype(float))
    assert (pairs.weight_kind, pairs.n_samples) == ("counts", counts.sum())
    assert_close(np.cov(pairs.encode_x(x).T, fweights=counts), np.eye(4), 1e-11)
    relative = fit(x, y, counts, weight_kind="relative")
    assert relative.n_samples == pytest.approx(counts.sum() ** 2 / np.sum(counts**2))
    assert fit(x, y, counts / 2, weight_kind="counts").n_samples == counts.sum() / 2
    late = np.append(counts[:-1], 0.5)
    assert fit(x, y, late).weight_kind == "relative"
    with refused("weight_kind", "counts", "relative"):
        fit(x, y, counts, weight_kind="frequency")


@pytest.mark.parametrize("kind", [None, "counts"])
def test_partial_fit_takes_fractional_weights_after_whole_ones(kind, rng):
    (x, y), weights = ordinary(rng), np.append(rng.integers(1, 4, 50), rng.uniform(0.1, 2, 70))
    alone = PPA(weight_kind=kind)
    for top in range(0, 120, 5):
        alone.partial_fit(*(part[top : top + 5] for part in (x, y, weights)))
    count = weights.sum() if kind else weights.sum() ** 2 / np.sum(weights**2)
    for pairs in alone.pairs_, in_chunks(x, y, weights, weight_kind=kind):
        assert (pairs.weight_kind, pairs.n_samples) == (kind or "relative", pytest.approx(count))
        assert_close(pairs.correlations, by_qr(x, y, weights=weights), 1e-11)


def test_partial_fit_never_keeps_pairs_that_leave_a_chunk_out(rng):
    x, y = ordinary(rng)
    estimator = PPA().partial_fit(x[:60], y[:60])
    with refused("2.0 effective rows"):
        estimator.partial_fit(x[60:62], y[60:62], [1e5 + 0.5] * 2)
    assert_close(estimator.partial_fit(x[60:], y[60:]).correlations_, by_qr(x, y), 1e-11)


def test_uneven_weights_are_not_said_to_force_a_correlation(rng):
    x, y, weights = rng.normal(size=(8, 2)), rng.normal(size=(8, 5)), np.tile([0.5, 1.5], 4)
    with refused("6.4 effective rows", "inflate", "more than 7 effective rows"):
        ppa.fit(x, y, weights=weights)
    with refused("only 7 rows", "force a correlation of 1"):
        ppa.fit(x[:7], y[:7], weights=weights[:7])
    with refused("6.4 effective rows", "inflate"):
        ppa.fit_views(list(rng.normal(size=(2, 8, 7))), weights=weights, shared_map=True)


def test_the_kind_is_decided_once_for_a_stack_whose_members_have_their_own_scales(rng):
    (x, y), weights = ordinary(rng), rng.uniform(0.5, 2, 120)
    stack = ppa.fit(x, y, weights=[np.full(120, 2), weights * 1e-200, weights * 1e200], stack=True)
    effective = weights.sum() ** 2 / np.sum(weights**2)
    assert_close(stack.n_samples, [120, effective, effective], 1e-10)


def test_a_bad_weight_is_named_by_its_trajectory_and_row(rng):
    runs, weights = rng.normal(size=(2, 30, 2)), np.ones((2, 30))
    weights[1, 29] = -1
    with refused(r"weights\[1\]", "row 29"):
        ppa.fit_lagged(runs, lag=2, weights=weights)


def test_automatic_shrinkage_and_partial_fit_take_relative_weights(rng):
    (x, y), weights = ordinary(rng), rng.uniform(0.5, 2, 120)
    chosen = {ppa.fit(x, y, weights=weights * s, shrinkage="auto").shrinkage for s in (1e-200, 1)}
    assert len(chosen) == 1
    weights = np.append(weights[:60] / 1000, np.ones(60))
    pairs = PPA().fit(x[:60], y[:60], weights[:60]).partial_fit(x[60:], y[60:]).pairs_
    assert pairs.n_samples == pytest.approx(weights.sum() ** 2 / np.sum(weights**2))
