"""`fit_views`, with a map for each view and with one for all."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import ppa_rs as ppa
from oracle import assert_close, column_correlations, complete, delayed, refused, reopened
from routes import each, on_dask
from views_oracle import (
    ROUTES,
    correlated_components,
    exact_maxvar,
    maxvar,
    related,
    residuals,
    stream_of,
)

both_kinds = pytest.mark.parametrize("shared", [False, True], ids=["maxvar", "shared"])


def subjects(rng, n=150, count=4, width=4):
    return related(rng, n, [width] * count)


def answer(views, shared, shrinkage=0.0):
    return (correlated_components if shared else maxvar)(views, shrinkage)


def assert_answer(found, expected, atol=1e-9):
    k = len(found)
    assert_close(found.correlations, expected.correlations[:k], atol)
    assert_close(found.information, expected.information[:k], atol)
    if not (found.shared_map and any(found.shrinkage)):  # Its shares are of the real scores.
        assert_close(found.shares, expected.shares[:k], atol)
    signs = np.sign(np.sum(found.maps[0] * expected.maps[0][:k], axis=1, keepdims=True))
    for own, wanted in zip(found.maps, expected.maps, strict=True):
        assert_close(own, wanted[:k] * signs, 100 * atol * np.abs(wanted[:k]).max())


def test_russett(data_dir):
    rows = np.loadtxt(data_dir / "views/russett.csv", delimiter=",", skiprows=1)
    found = ppa.fit_views(np.hsplit(rows, [3, 5]))
    assert found.rank == (3, 2, 5)
    assert_close(found.correlations, [0.62996993, 0.34660005], 1e-8)
    assert_close(found.information[0], 0.95762981, 1e-8)


@each(ROUTES)
@both_kinds
@pytest.mark.parametrize("shrinkage", [0.0, 0.3])
def test_every_route_gives_the_definition(fit, shared, shrinkage, rng):
    views = subjects(rng) if shared else related(rng)
    found = fit(views, shared_map=shared, shrinkage=shrinkage)
    assert len(found) == min(view.shape[1] for view in views)
    assert_answer(found, answer(views, shared, shrinkage))
    assert_close(found.score(views), found.fitted_correlations)
    assert shrinkage or np.array_equal(found.fitted_correlations, found.correlations)
    for view, scores, loadings in zip(views, found.encode(views), found.loadings, strict=True):
        assert_close(loadings, column_correlations(scores, view), 1e-10)


@pytest.mark.parametrize("options", [{}, {"k": 1}, {"shrinkage": (0.1, 0.6)}, {"pca": (2, None)}])
@pytest.mark.parametrize("n", [8, 150])
def test_two_views_are_exactly_the_pairs(options, n, rng):
    x, y = related(rng, n, (4, 3))
    found, pairs = ppa.fit_views([x, y], **options), ppa.fit(x, y, **options)
    for own, wanted in [
        (found.correlations, pairs.correlations),
        (found.information, pairs.information),
        *zip(found.maps, (pairs.x_map, pairs.y_map), strict=True),
        *zip(found.loadings, (pairs.x_loadings, pairs.y_loadings), strict=True),
    ]:
        assert_close(own, wanted, 0)
    assert_close(found.fitted_correlations, pairs.fitted_correlations)
    assert_close(found.score([x, y]), pairs.score(x, y))


@each(ROUTES)
@pytest.mark.parametrize(("widths", "shared"), [((90, 5, 70), False), ((70,) * 3, True)])
def test_wide_views(fit, widths, shared, rng):
    views = related(rng, 20, widths)
    shrinkage = 0.4 if shared else (0.5, 0.1, 0.3)
    found = fit(views, k=3, shared_map=shared, shrinkage=shrinkage)
    assert_answer(found, answer(views, shared, shrinkage))
    assert_close(found.score(views), found.fitted_correlations, 1e-10)


def test_twenty_thousand_columns(rng):
    shared = rng.normal(size=(30, 1))
    views = [shared + rng.normal(size=(30, p)) for p in (20_000, 9000, 3)]
    scores = ppa.fit_views(views, k=1, shrinkage=0.5).encode(views)
    assert abs(np.corrcoef(scores[0][:, 0], shared[:, 0])[0, 1]) > 0.8


@both_kinds
@pytest.mark.parametrize("n", [12, 150])
def test_pca_comes_first(shared, n, rng):
    views = subjects(rng, n, 3, 15)
    centred = [view - view.mean(axis=0) for view in views]
    bases = [np.linalg.svd(np.vstack(centred) if shared else own)[2][:3].T for own in centred]
    expected = answer([own @ basis for own, basis in zip(centred, bases, strict=True)], shared)
    found = ppa.fit_views(views, pca=3, shared_map=shared)
    assert_close(found.correlations, expected.correlations, 1e-9)


@both_kinds
def test_weights_confounds_and_gaps_together(shared, rng):
    views, confounds = subjects(rng), rng.normal(size=(150, 2))
    views = [view + confounds @ rng.normal(size=(2, 4)) for view in views]
    counts, views[1][5, 2], views[3][9, 0] = rng.integers(0, 4, 150), np.nan, np.nan
    options = {"confounds": confounds, "missing": "drop"}
    found = ppa.fit_views(views, weights=counts, shared_map=shared, **options)
    *repeated, removed = complete(*(np.repeat(t, counts, axis=0) for t in (*views, confounds)))
    assert_answer(found, answer(residuals(repeated, removed), shared))
    assert (found.n_samples, found.rows_dropped) == (len(removed), 2)
    assert_close(found.score(repeated, confounds=removed), found.correlations)
    assert_close(found.score([*map(on_dask, repeated)], confounds=removed), found.correlations)
    assert np.isnan(found.encode(views, **options)[1][5]).all()
    relative = ppa.fit_views(views, weights=counts / 7, shared_map=shared, **options)
    assert_close(relative.correlations, found.correlations)
    assert_close(relative.information, found.information)


@both_kinds
def test_trials_lags_and_sparse_matrices(shared, rng):
    views = subjects(rng, 120, 3)
    trials = [view.reshape(10, 12, 4) for view in views]
    found = ppa.fit_views(trials, trials="residual", shared_map=shared)
    assert_answer(found, answer([(t - t.mean(axis=0)).reshape(120, 4) for t in trials], shared))
    assert found.encode(trials)[2].shape == (10, 12, 4)
    lags = {0: [0, 2], 1: [-1, 0], 2: [1, 0]}
    found = ppa.fit_views(views, lags=lags, shared_map=shared)
    assert_answer(found, answer(complete(*map(delayed, views, lags.values())), shared))
    assert_close(found.score(views), found.correlations)
    thinned = [view * (rng.random(view.shape) < 0.2) for view in views]
    found = ppa.fit_views([*map(scipy.sparse.csr_array, thinned)], shared_map=shared)
    assert_answer(found, answer(thinned, shared))


@both_kinds
def test_units_means_and_types_change_nothing(shared, rng):
    views = [np.round(view * 64) / 64 for view in subjects(rng)]
    expected = answer(views, shared)
    units = 10.0 ** np.array([-150, -7, 20, 150])
    for changed in (
        [view * units for view in views],
        [view + 1e9 * (i + 1) for i, view in enumerate(views)],
        [(view + 1000).astype(np.float32) for view in views],
        [np.asfortranarray(view[::-1]).astype(">f8") for view in views],
        np.array(views),
    ):
        found = ppa.fit_views(changed, shared_map=shared)
        assert_close(found.correlations, expected.correlations, 1e-10)
        assert_close(found.information, expected.information, 1e-9)


@each(ROUTES)
@both_kinds
def test_redundant_columns_are_dropped(fit, shared, rng):
    views = subjects(rng)
    padded = [np.column_stack([v, np.full(150, 0.1), v[:, 0], 1 - v.sum(axis=1)]) for v in views]
    found, expected = fit(padded, shared_map=shared), answer(views, shared)
    assert found.rank == (4,) * 4
    assert_close(found.correlations, expected.correlations, 1e-9)
    assert_close(found.information, expected.information, 1e-9)
    assert len(fit(padded, shared_map=True, shrinkage=0.2)) == 4


def test_constant_views(rng):
    views = subjects(rng)
    views[2] = np.full((150, 4), 0.1)
    found = ppa.fit_views(views)
    assert (len(found), found.rank[2], found.score(views).shape) == (0, 0, (0,))
    assert "views[2] has rank 0" in found.summary()
    assert len(ppa.fit_views([views[2]] * 3, shared_map=True)) == 0
    # One flat subject is a subject who shares nothing.
    found = ppa.fit_views(views, shared_map=True)
    rest = correlated_components([views[0], views[1], views[3]])
    assert_close(found.correlations, rest.correlations * 2 / 3)
    assert_close(found.information, rest.information, 1e-10)
    assert_close(found.shares[:, 2], np.zeros(4))
    assert_close(found.maps[2], found.maps[0], 0)


def test_a_view_that_is_orthogonal_to_the_rest_carries_nothing():
    a, b, c = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], float)
    found = ppa.fit_views([c, a, a + b])
    assert_close(found.shares, [[0, 0.5, 0.5]])
    assert_close(found.correlations, [0.5**0.5 / 2])
    assert_close(found.information, [0.5])


def test_a_signal_in_a_tiny_direction(rng):
    signal, large = rng.normal(size=(2, 200, 1))
    hidden = np.hstack([large, large + 1e-9 * signal])
    views = [hidden, *(signal + rng.normal(size=(200, 2)) for _ in range(2))]
    assert_close(ppa.fit_views(views).correlations[0], exact_maxvar(views)[0], 1e-6)


@pytest.mark.parametrize("k", [1, None])
def test_nearly_exact_components_keep_their_bits(k, rng):
    shared = rng.normal(size=(100, 2))
    noises = rng.normal(size=(3, 100, 2)) * [1.4e-6, 3e-6]
    views = [(shared + noise) @ rng.normal(size=(2, 2)) for noise in noises]
    assert_close(ppa.fit_views(views, k=k).information[0], exact_maxvar(views)[1], 1e-3)


@each(ROUTES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_exact_views_have_infinite_bits(fit, dtype, rng):
    x, other = rng.normal(size=(2, 100, 3))
    views = [(x @ rng.normal(size=(3, 3))).astype(dtype) for _ in range(3)]
    for found in fit(views), fit([x.astype(dtype) + i for i in range(3)], shared_map=True):
        assert found.correlations.tolist() == [1] * 3
        assert np.isinf(found.information).all()
    partly = fit([*views[:2], other])
    assert np.isinf(partly.information).all()
    assert (partly.correlations < 0.6).all()


def test_tiny_correlations_keep_their_digits(rng):
    basis = np.linalg.qr(np.column_stack([np.ones(50), rng.normal(size=(50, 3))]))[0][:, 1:]
    views = np.hsplit(basis + 1e-9 * basis.sum(axis=1, keepdims=True), 3)
    found, (r, bits) = ppa.fit_views(views), exact_maxvar(views)
    assert_close([found.correlations[0] / r, found.information[0] / bits], [1, 1], 1e-5)


@both_kinds
def test_more_views_than_rows_have_no_bits(shared, rng):
    found = ppa.fit_views(subjects(rng, 12, 15, 2), shared_map=shared)
    assert np.isnan(found.information).all()
    assert np.isfinite(found.correlations).all()
    assert "no more rows than views" in found.summary()


def test_a_shared_map_never_forms_the_square_of_all_columns(rng):
    stimulus = rng.normal(size=(60, 1)) * rng.normal(size=50)
    views = (stimulus + rng.normal(size=(700, 60, 50))).astype(np.float32)
    with refused("too many for a square matrix"):
        ppa.fit_views(views, shrinkage=0.5)
    tracemalloc.start()
    found = ppa.fit_views(views, k=1, shared_map=True)
    assert tracemalloc.get_traced_memory()[1] < views.nbytes
    tracemalloc.stop()
    assert found.correlations[0] > 0.95


def test_refusals(rng):
    a, b, c = related(rng, 9, (4, 3, 5))
    with refused("one table", "two or more"):
        ppa.fit_views([a])
    with refused("one ndarray", "list or a dict", error=TypeError):
        ppa.fit_views(a)
    with refused("9 rows", r"views\['b'\] has 8"):
        ppa.fit_views({"a": a, "b": b[1:]})
    with refused("view 0 has rank 4", "view 2 has rank 5", "shrinkage"):
        ppa.fit_views([a, b, c])
    assert len(ppa.fit_views([a, b, c], shrinkage={2: 0.2})) == 3
    with refused("k is 4", "at most 3"):
        ppa.fit_views([a, b, c], k=4)
    with refused("shared_map", "view 1 has 3"):
        ppa.fit_views([a, b], shared_map=True)
    with refused("shared_map", "one value of shrinkage"):
        ppa.fit_views([a, a], shared_map=True, shrinkage=(0.1, 0.2))
    with refused("force a correlation of 1", "shrinkage"):
        ppa.fit_views(subjects(rng, 4, 3, 7), shared_map=True)
    with refused("shrinkage has 2 values", "3 views"):
        ppa.fit_views([a, b, c], shrinkage=(0.1, 0.2))
    with refused("pca has the key 'd'"):
        ppa.fit_views({"a": a, "b": b}, pca={"d": 2})
    with refused("mean over trials"):
        ppa.fit_views(rng.normal(size=(3, 2, 10, 6)), trials="residual")
    with refused("two or more"):
        stream_of([a]).views()
    b[2, 1] = np.nan
    for shared in (False, True):
        with refused(r"views\[1\]", "row 2", "column 1"):
            ppa.fit_views([a[:, :3], b, c[:, :3]], shared_map=shared)


@pytest.fixture
def frames(rng):
    views = zip(("rna", "<b>", "protein"), related(rng), strict=True)
    return {name: pd.DataFrame(view).add_prefix(name[0]) for name, view in views}


def test_names_of_views_and_columns_are_followed(frames):
    found = ppa.fit_views(frames)
    assert found.maps["protein"] is found.maps[2]
    scores = found.encode({"protein": frames["protein"].iloc[:, ::-1]}, labelled=True)
    assert scores["rna"] is None
    assert_close(scores["protein"].to_numpy(), found.encode([*frames.values()])[2])
    assert list(scores["protein"]) == ["component 1", "component 2", "component 3"]
    assert_close(found.score(dict(reversed(frames.items()))), found.correlations)
    assert "share of &lt;b&gt;" in found._repr_html_()
    table = found.to_frame("loadings").set_index(["view", "variable"])
    assert table.loc["protein", "p4"]["component 2"] == found.loadings["protein"][1, 4]
    assert_close(found.to_frame()["share of rna"], found.shares[:, 0])
    with refused("key 'dna'"):
        found.encode({"dna": frames["rna"]})
    with refused("needs every view", "protein"):
        found.score({"rna": frames["rna"], "<b>": frames["<b>"]})
    with refused("index"):
        ppa.fit_views(frames | {"rna": frames["rna"][::-1]})
    stream = ppa.Covariance(4, 3, 5)
    stream.update(*frames.values())
    assert stream.views().column_names == found.column_names


def test_saving_keeps_everything(frames, rng, tmp_path):
    frames["rna"]["empty"] = np.nan
    frames["protein"]["stamp"] = 1_700_000_000_000_000_000 + rng.integers(0, 300, 150)
    options = {"confounds": pd.Series(rng.choice(["u", "v", "w"], 150)), "missing": "drop"}
    found = ppa.fit_views(frames, shrinkage={"rna": 0.2}, **options).top(2)
    again = reopened(found, tmp_path)
    assert again.summary() == found.summary()
    assert_close(again.score(frames, **options), found.fitted_correlations, 1e-10)
    assert np.isnan(again.loadings["rna"][:, -1]).all()
    with refused("immutable", error=AttributeError):
        again.shares = None
    for damage in ({"view1_map": np.zeros((2, 9))}, {"rank": (4, 3)}, {"view7_map": np.eye(2)}):
        file = io.BytesIO()
        ppa.Components(vars(found) | damage).save(file)
        file.seek(0)
        with refused("damaged"):
            ppa.load(file)


def test_numbered_views_go_by_their_numbers(rng):
    layers = dict(zip((2, 1, 3), related(rng), strict=True))
    found = ppa.fit_views(layers)
    for depth, layer in layers.items():
        scores = (layer - layer.mean(axis=0)) @ found.maps[depth].T
        assert_close(found.encode(layers)[depth], scores)
    with refused("no view is called '0'", error=KeyError):
        found.maps[0]


def test_a_shared_map_never_joins_different_variables(rng):
    views = [pd.DataFrame(view, columns=["Fz", "Cz", "Pz"]) for view in subjects(rng, 3, 50, 3)]
    mixed = [*views[:2], views[2][["Cz", "Fz", "Pz"]]]
    stream = ppa.Covariance(3, 3, 3)
    stream.update(*mixed)
    for fit in (lambda **options: ppa.fit_views(mixed, **options), stream.views):
        with refused("Cz' is column 1", r"column 0 of views\[2\]", "one order"):
            fit(shared_map=True)
    xr, values = pytest.importorskip("xarray"), rng.normal(size=(50, 2, 2))
    field = xr.DataArray(values, dims=("time", "lat", "lon"), coords={"lat": [10, 20]})
    for other in (field.transpose("time", "lon", "lat"), field.isel(lat=[1, 0])):
        with refused("one order"):
            ppa.fit_views([field, other], shared_map=True)
    own_names = [view.add_prefix(f"{i} ") for i, view in enumerate(views)]
    assert_close(*(ppa.fit_views(v, shared_map=True).correlations for v in (views, own_names)))


@pytest.mark.parametrize("shared", [False, True])
def test_the_summary_says_when_chance_matters(shared, rng):
    noise = rng.normal(size=(12, 3000, 4))
    assert "Chance" in ppa.fit_views(noise[:, :100], shared_map=shared).summary()
    assert "Chance" not in ppa.fit_views(noise, shared_map=shared).summary()


@pytest.mark.parametrize("shared", [False, True])
def test_auto_shrinkage_gives_a_correlation_that_holds(shared, rng):
    signal = rng.normal(size=(2100, 1)) * rng.normal(size=120)
    views = 0.2 * signal + rng.normal(size=(3, 2100, 120))
    found = ppa.fit_views(views[:, :100], k=1, shrinkage="auto", shared_map=shared)
    assert found.shrinkage[0] > 0.2
    assert_close(found.held_out_correlations, found.score(views[:, 100:]), 0.12)
    tall = ppa.fit_views(views[..., :4], shrinkage="auto", shared_map=shared)
    assert not any(tall.shrinkage)


def test_auto_shrinkage_of_two_views_is_that_of_the_pairs(rng):
    x, y = related(rng, 40, (30, 25))
    found, pairs = (
        ppa.fit_views([x, y], k=2, shrinkage="auto"),
        ppa.fit(x, y, k=2, shrinkage="auto"),
    )
    assert found.shrinkage == pairs.shrinkage
    assert_close(found.held_out_correlations, pairs.held_out_correlations)


def test_messages_call_views_by_their_names(rng):
    a, b = rng.normal(size=(2, 10, 6))
    assert "0.5 for view 0 and 0 for view 1" in str(
        ppa.fit_views([a, b[:, :2]], shrinkage=(0.5, 0))
    )
    for others in ({}, {"age": a[:, 0] * b[:, 0]}):
        with pytest.raises(ValueError, match=r"views\['eeg'\] has rank 6 and views\['meg'\]"):
            ppa.fit_views(others | {"eeg": a, "meg": b})
