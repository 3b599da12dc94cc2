"""Under every combination of options, a fit's numbers are true of its rows and of nothing else."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
import ppa_rs as ppa
import ridge
import routes
from oracle import assert_close


class Study(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    confounds: np.ndarray | None
    weights: np.ndarray | None
    options: dict
    seed: int

    def fit(self):
        rows = {"confounds": self.confounds, "weights": self.weights}
        return ppa.fit(self.x, self.y, **rows, **self.options)

    def residuals(self):
        """Of x and y, with each row times the root of its weight."""
        roots = np.sqrt(np.ones(len(self.x)) if self.weights is None else self.weights)[:, None]
        design = np.ones(roots.shape)
        design = roots * (design if self.confounds is None else np.hstack([design, self.confounds]))
        basis = np.linalg.qr(design)[0]
        return [roots * side - basis @ (basis.T @ (roots * side)) for side in (self.x, self.y)]

    def __repr__(self):
        shapes = [np.shape(part) for part in self[:4]]
        return f"Study({shapes}, {self.options}, seed={self.seed})"


@st.composite
def studies(draw, dtype=float):
    """Tall and wide, with mixed units, an offset, and perhaps a redundant column."""
    seed, n = draw(st.integers(0, 2**32)), draw(st.sampled_from([30, 45, 300]))
    rng, sides, shrinkage, pca = np.random.default_rng(seed), [], [], []
    confounds = rng.normal(size=(n, 2)) if draw(st.booleans()) else None
    widths = [draw(st.sampled_from([1, 3, 6, 40, 110])) for _ in "xy"]
    for side in ridge.views(rng, n, *widths):
        width = side.shape[1]
        if confounds is not None:
            side += confounds @ rng.normal(size=(2, width)) * draw(st.sampled_from([1, 30]))
        if width > 2 and draw(st.booleans()):
            side[:, 0] = side[:, 1] - side[:, 2]
        sides.append(
            (side * 10 ** rng.uniform(0, draw(st.sampled_from([0, 3])), width)).astype(dtype)
        )
        remedies = [(0.5, None), (0.01, None), (0, 4), (0.3, 2)] + [(0, None)] * 3 * (4 * width < n)
        for chosen, value in zip((shrinkage, pca), draw(st.sampled_from(remedies)), strict=True):
            chosen.append(value)
    weights = draw(st.sampled_from([None, rng.integers(1, 4, n), rng.uniform(0.5, 2, n)]))
    options = {"shrinkage": tuple(shrinkage), "pca": tuple(pca)}
    options |= {
        "k": draw(st.sampled_from([None, 1])),
        "epsilon": draw(st.sampled_from([None, 0.02])),
    }
    return Study(*sides, confounds, weights, options, seed)


def cosines(a, b):
    return (a / np.linalg.norm(a, axis=0)).T @ (b / np.linalg.norm(b, axis=0))


@given(studies())
def test_a_fit_scores_its_own_rows_at_its_own_correlations_and_loadings(study):
    pairs, (x, y) = study.fit(), study.residuals()
    roots = 1 if study.weights is None else np.sqrt(study.weights)[:, None]
    u = roots * pairs.encode_x(study.x, confounds=study.confounds)
    v = roots * pairs.encode_y(study.y, confounds=study.confounds)
    assert_close(pairs.fitted_correlations, np.diag(cosines(u, v)), 1e-8)
    if study.weights is None:
        scored = pairs.score(study.x, study.y, confounds=study.confounds)
        assert_close(scored, pairs.fitted_correlations, 1e-8)
        assert pairs.shrinkage[0] or np.allclose(u.var(axis=0, ddof=1), 1)
    assert_close(pairs.x_loadings, cosines(u, x), 1e-8)
    assert_close(pairs.y_loadings, cosines(v, y), 1e-8)
    crossed = cosines(v, x), cosines(u, y)
    assert_close(pairs.x_cross_loadings, crossed[0], 1e-8)
    assert_close(pairs.y_cross_loadings, crossed[1], 1e-8)
    assert_close(pairs.redundancy, np.column_stack([np.mean(r**2, axis=1) for r in crossed]), 1e-8)


def with_constant_columns(study, rng):
    return study._replace(x=np.hstack([study.x, np.full((len(study.x), 70), 0.1, study.x.dtype)]))


def with_rows_shuffled(study, rng):
    order = rng.permutation(len(study.x))
    return Study(*(None if part is None else part[order] for part in study[:4]), *study[4:])


def with_columns_shuffled(study, rng):
    return study._replace(y=rng.permutation(study.y, axis=1))


def in_other_units(study, rng):
    """Principal components depend on the columns' units, but not on one common to them all."""
    count = study.y.shape[1] if study.options["pca"][1] is None else 1
    return study._replace(y=study.y * 2 ** rng.integers(-60, 60, count).astype(study.y.dtype))


def with_relative_weights_scaled(study, rng):
    relative = study.weights is not None and study.weights.dtype == float
    return study._replace(weights=study.weights * 10 ** rng.uniform(-200, 5)) if relative else study


def cast_up(study, rng):
    return study._replace(x=study.x.astype(float), y=study.y.astype(float))


CHANGES = [
    with_constant_columns,
    with_rows_shuffled,
    with_columns_shuffled,
    in_other_units,
    with_relative_weights_scaled,
    cast_up,
]


@given(studies() | studies(np.float32))
def test_irrelevant_changes_change_nothing(study):
    pairs, rng = study.fit(), np.random.default_rng(study.seed)
    for change in CHANGES:
        changed = change(study, rng).fit()
        assert changed.rank == pairs.rank, change
        assert changed.n_samples == pytest.approx(pairs.n_samples), change
        assert_close(changed.correlations, pairs.correlations, 1e-7)
        assert_close(changed.x_loadings[:1, : study.x.shape[1]], pairs.x_loadings[:1], 1e-6)


def with_sums_of_zero(study, dtype, offset):
    """An average reference of x, which leaves a direction of rounding error."""
    x = (study.x / study.x.std(axis=0) + offset).astype(dtype)
    return study._replace(x=np.float64(x - x.mean(axis=1, keepdims=True)))


@given(studies(), st.sampled_from([None, ("f8", 1e6), ("f4", 0), ("f4", 30)]))
def test_rounding_new_rows_moves_their_scores_only_as_the_condition_explains(study, earlier):
    if earlier and study.x.shape[1] > 1:
        study = with_sums_of_zero(study, *earlier)
    pairs, (x, _) = study.fit(), study.residuals()
    stds = np.linalg.norm(x, axis=0) / np.sqrt(len(x))
    sizes = np.linalg.svd(x / stds, compute_uv=False) / np.sqrt(len(x))
    least = sizes[sizes > 1e-4].min()  # The construction leaves only rounding error below that.
    least = min(least, np.sqrt(study.options["shrinkage"][0] or 1))  # A ridge keeps that too.
    new = study.x + 1e-3 * study.x[::-1]
    errors = np.linalg.norm((np.float32(new) - new) / stds, axis=1, keepdims=True)
    exact, rounded = (
        pairs.encode_x(rows, confounds=study.confounds) for rows in (new, np.float32(new))
    )
    assert np.all(np.abs(rounded - exact) <= 2 * errors / min(least, 0.5) + 1e-10)


@routes.each(routes.ALL)
@pytest.mark.parametrize("options", [{"shrinkage": 0.4}, {"pca": 2}, {"epsilon": 1e-4}])
def test_cross_loadings_on_every_route(fit, options, rng):
    x, y = ridge.views(rng, 80, 5, 3)
    pairs = fit(x, y, **options)
    assert_close(pairs.x_cross_loadings, oracle.column_correlations(pairs.encode_y(y), x), 1e-10)
    assert_close(pairs.y_cross_loadings, oracle.column_correlations(pairs.encode_x(x), y), 1e-10)


@pytest.mark.parametrize("options", [{}, {"pca": 2}, {"epsilon": 1e-4}])
def test_cross_loadings_of_a_stack(options, rng):
    x, y = (side.reshape(9, 40, -1) for side in ridge.views(rng, 360, 4, 3))
    stack = ppa.fit(x, y, stack=True, **options)
    r = oracle.column_correlations(stack[5].encode_y(y[5]), x[5])
    assert_close(stack.x_cross_loadings[5, : len(r)], r, 1e-10)
    assert_close(stack.swapped().redundancy[5, : len(r), 1], np.mean(r**2, axis=1), 1e-10)


@pytest.mark.parametrize("width", [6, 200])
def test_cross_loadings_of_a_shared_map(width, rng):
    z = ridge.autoregressive(rng, 50, width, 0.7)
    pairs = ppa.fit_lagged(z, lag=1, reversible=True, pca=3)
    now, later = np.vstack([z[:-1], z[1:]]), np.vstack([z[1:], z[:-1]])
    r = oracle.column_correlations(pairs.encode_y(later), now)
    assert_close(np.array([pairs.x_cross_loadings, pairs.y_cross_loadings]), [r, r], 1e-10)


def test_swapped_pairs_predict_x_by_least_squares(rng):
    (x, y), confounds = ridge.views(rng, 80, 5, 3), rng.normal(size=(80, 2))
    pairs = ppa.fit(x, y, confounds=confounds)
    swapped = pairs.swapped()
    assert (swapped.rank, swapped.swapped().summary()) == ((3, 5), pairs.summary())
    expected = x - ridge.residuals(x, np.hstack([y, confounds]))
    assert_close(swapped.predict(y, confounds=confounds), expected, 1e-10)
    assert_close(swapped.encode_x(y, confounds=confounds), pairs.encode_y(y, confounds=confounds))
    shrunk = ppa.fit(x, y, shrinkage=(0.1, 0.6), pca=(None, 2)).swapped()
    assert_close(shrunk.fitted_correlations, shrunk.score(y, x))


def test_real_loadings_under_shrinkage(data_dir):
    rows = np.loadtxt(data_dir / "two_view" / "nutrimouse.csv", delimiter=",", skiprows=1)
    x, y = rows[:, :120], rows[:, 120:]
    r = oracle.column_correlations(x @ ridge.solve(x, y, 0.5)[1][:3].T, x)
    pairs = ppa.fit(x, y, shrinkage=0.5, k=3)
    assert_close(np.abs(pairs.x_loadings), np.abs(r), 1e-10)
    assert_close(pairs.to_frame()["x variance"].to_numpy(), np.mean(r**2, axis=1), 1e-10)


def test_a_shrunk_fit_prints_no_bits_of_its_own(rng):
    x, y = rng.normal(size=(50, 90)), rng.normal(size=(50, 120))
    for pairs in ppa.fit(x, y, shrinkage=0.5), ppa.fit([x, x], [y, y], shrinkage=0.5, stack=True):
        title, headings, *_ = pairs.summary().splitlines()
        assert "bits" not in title + headings and "shrunk r" in headings


def test_a_chosen_shrinkage_prints_held_out_numbers_and_keeps_them(rng, tmp_path):
    x, y = ridge.views(rng, 50, 90, 120, signals=1)
    pairs, checked = ppa.fit(x, y, shrinkage="auto"), ppa.cross_validate(x, y)
    found = []
    for fold in range(5):
        held = checked.folds == fold
        _, f, g = ridge.solve(x[~held], y[~held], checked.shrinkage)
        found.append(ridge.correlations(x[held] @ f[:1].T, y[held] @ g[:1].T)[0])
    r = np.mean(found)
    _, headings, first, *_ = pairs.summary().splitlines()
    assert "held-out r  held-out bits" in headings
    assert first.split()[2:4] == [f"{r:.4f}", f"{oracle.information(r):.3f}"]
    assert np.isnan(pairs.held_out_correlations[-1]) and "nan" not in pairs.summary()
    pairs.save(tmp_path / "pairs")
    assert ppa.load(tmp_path / "pairs").summary() == pairs.summary()
    assert pairs.top(2).held_out_correlations.shape == (2,)


def test_the_kind_of_the_weights_is_printed(rng):
    x, y = oracle.ordinary(rng)
    assert "weights are counts" in ppa.fit(x, y, weights=np.full(len(x), 2)).summary()
    relative = ppa.fit(x, y, weights=np.exp(rng.normal(size=len(x)))).summary()
    assert "weights are relative" in relative and "bias" not in relative


def test_the_correction_for_bias_is_only_for_independent_rows(rng):
    x, y = oracle.ordinary(rng)
    assert "independent rows" in ppa.fit(x, y).summary()
    siblings = ppa.fit(x, y, groups=np.arange(len(x)) // 2)
    assert siblings.unbiased_information is None and "bias" not in siblings.summary()
