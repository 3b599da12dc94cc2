"""`pairwise`: bits, mean correlations and CKA among many views."""

import itertools
import pickle

import numpy as np
import pytest

import ppa_rs as ppa
from oracle import assert_close, by_qr, complete, information, refused
from routes import on_dask
from views_oracle import cka, related, residuals, stream_of


def each_two(views, measure, diagonal):
    found = np.full((len(views),) * 2, float(diagonal))
    for i, j in itertools.permutations(range(len(views)), 2):
        found[i, j] = measure(views[i], views[j])
    return found


def assert_plain(found, views, atol=1e-10):
    assert_close(
        found.bits, each_two(views, lambda *xy: information(by_qr(*xy)).sum(), np.inf), atol
    )
    assert_close(found.mean_correlation, each_two(views, lambda *xy: by_qr(*xy).mean(), 1), atol)


def test_the_definitions_from_rows_a_cluster_and_a_stream(rng):
    views = related(rng, 150, (4, 9, 1, 5))
    for found in ppa.pairwise(views), ppa.pairwise([*map(on_dask, views)]):
        assert_plain(found, views)
        assert_close(found.cka, each_two(views, cka, 1), 1e-10)
    streamed = stream_of(views).pairwise()
    assert_plain(streamed, views)
    assert streamed.cka is None
    with refused("CKA needs the rows"):
        streamed.to_frame("cka")


@pytest.mark.parametrize("options", [{"pca": 3}, {"pca": 0.6}, {"shrinkage": 0.3}])
@pytest.mark.parametrize("n", [14, 150])
def test_options_give_what_fit_gives_and_leave_cka_alone(options, n, rng):
    views = related(rng, n, (30, 5, 25))
    views[1][:, 4] = views[1][:, 3]
    found, fit = ppa.pairwise(views, **options), lambda *xy: ppa.fit(*xy, **options)
    assert_close(found.bits, each_two(views, lambda *xy: fit(*xy).mutual_information, np.inf), 1e-9)
    mean = each_two(views, lambda *xy: fit(*xy).correlations.mean(), 1)
    assert_close(found.mean_correlation, mean, 1e-10)
    assert_close(found.cka, each_two(views, cka, 1), 1e-10)


@pytest.mark.parametrize("widths", [(4, 3, 5), (70, 3, 90)])
def test_counts_repeat_rows_and_gaps_drop_them(widths, rng):
    views, counts = related(rng, 40, widths), rng.integers(0, 4, 40)
    views[1][7, 0] = np.nan
    found = ppa.pairwise(views, weights=counts, missing="drop", shrinkage=0.5)
    repeated = complete(*(np.repeat(view, counts, axis=0) for view in views))
    assert_close(found.cka, each_two(repeated, cka, 1), 1e-10)
    assert (found.n_samples, found.rows_dropped) == (len(repeated[0]), 1)


@pytest.mark.parametrize("strength", [1, 1e5])
def test_confounds_are_removed(strength, rng):
    views, confounds = related(rng, 400), rng.normal(size=(400, 2))
    mixed = [v + strength * confounds @ rng.normal(size=(2, v.shape[1])) for v in views]
    found, left = ppa.pairwise(mixed, confounds=confounds), residuals(views, confounds)
    assert_plain(found, left, 1e-6)
    assert_close(found.cka, each_two(left, cka, 1), 1e-3)


@pytest.mark.parametrize("option", [None, "confounds", "weights"])
@pytest.mark.parametrize("width", [150, 400])
def test_cka_of_wide_noise_is_near_zero_where_correlations_are_forced(option, width, rng):
    views = [*rng.normal(size=(2, 200, width)), rng.normal(size=(200, 2))]
    given = {"confounds": rng.normal(size=(200, 30)), "weights": rng.uniform(0.1, 2, 200)}
    found = ppa.pairwise(views, **{option: given[option]} if option else {})
    assert abs(found.cka[0, 1]) < 0.04
    assert np.isnan([found.bits[0, 1], found.mean_correlation[1, 0]]).all()
    assert "use pca or shrinkage" in found.summary()
    if option is None:
        assert np.isfinite(found.bits[0, 2]) == (width == 150)
        with refused("force a correlation of 1", "shrinkage"):
            stream_of(views[:2]).pairwise()


def test_exact_nearly_exact_and_constant_views(rng):
    x = rng.normal(size=(100, 3))
    turned, near = x @ np.linalg.qr(rng.normal(size=(3, 3)))[0], x + 1e-6 * rng.normal(size=x.shape)
    found = ppa.pairwise([x * 1e150, turned * 1e-150, near + 1e3, np.full(100, 0.1)])
    assert (found.bits[0, 1], found.mean_correlation[0, 1]) == (np.inf, 1)
    assert_close(found.cka[:3, :3], np.ones((3, 3)), 1e-10)
    assert_close(found.bits[0, 2], ppa.mutual_information(x, near + 1e3), 1e-3)
    assert_close(found.bits[3], np.zeros(4))
    assert np.isnan([found.cka[3], found.mean_correlation[3]]).all()


def test_tables_and_pickles(rng):
    views = dict(zip(["view", "<i>", "c"], related(rng), strict=True))
    found = pickle.loads(pickle.dumps(ppa.pairwise(views)))
    table = found.to_frame().set_index(["view", "with"])
    assert table.loc["<i>", "c"].tolist() == [
        m[1, 2] for m in (found.bits, found.mean_correlation, found.cka)
    ]
    assert_close(found.to_frame("cka").iloc[:, 1:].to_numpy(), found.cka)
    assert "&lt;i&gt;" in found._repr_html_()
    assert "bits" not in ppa.pairwise(related(rng), shrinkage=0.5).summary()


@pytest.mark.parametrize("least", [0.1, 3e-5, 1e-7, 0])
def test_small_correlations_keep_their_digits_in_the_mean(least, rng):
    basis = np.linalg.qr(np.column_stack([np.ones(300), rng.normal(size=(300, 90))]))[0][:, 1:]
    r = np.linspace(0.99, least, 40)
    x = np.hstack([basis[:, :40], basis[:, 80:]]) @ np.linalg.qr(rng.normal(size=(50, 50)))[0]
    y = basis[:, :40] * r + basis[:, 40:80] * np.sqrt(1 - r**2)
    found = ppa.pairwise([x, y @ np.linalg.qr(rng.normal(size=(40, 40)))[0]])
    assert_close(found.mean_correlation[0, 1], r.mean(), 1e-11)
    assert_close(found.bits[0, 1], -np.log2(1 - r**2).sum() / 2, 1e-11)
