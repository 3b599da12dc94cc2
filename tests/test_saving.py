"""Saving, loading and pickling `Pairs`."""

import copy
import json
import pickle
import typing

import numpy as np
import pytest

import oracle
import ppa_rs as ppa
from oracle import refused
from ppa_rs._data.arrays import Floats
from ppa_rs._model.fields import FIELDS

MEMBERS = [*FIELDS, "frontier", "mutual_information", "unbiased_information"]
FITS = {
    "plain": ppa.fit,
    "top": lambda x, y: ppa.fit(x, y).top(2),
    "shrunk": lambda x, y: ppa.fit(x, y, shrinkage=(0.1, 0.2)),
    "weighted": lambda x, y: ppa.fit(x, y, weights=np.linspace(0.1, 1.3, len(x))),
    "rows dropped": lambda x, y: ppa.fit(np.where(x > 2, np.nan, x), y, missing="drop"),
    "exact": lambda x, y: ppa.fit(x, x[:, :3]),
    "nearly exact": lambda x, y: ppa.fit(x, x[:, :3] + 1e-10 * y),
    "no pairs": lambda x, y: ppa.fit(x, np.ones_like(y)),
    "bare covariance": lambda x, y: ppa.from_covariance(oracle.joint_covariance(x, y), split=4),
}


def through_a_file(pairs, folder):
    pairs.save(folder / "pairs.npz")
    return ppa.load(folder / "pairs.npz")


ROUND_TRIPS = {
    "file": through_a_file,
    "pickle": lambda pairs, _: pickle.loads(pickle.dumps(pairs)),
    "deepcopy": lambda pairs, _: copy.deepcopy(pairs),
}


@pytest.fixture
def pairs(rng):
    return ppa.fit(*oracle.ordinary(rng))


@pytest.fixture
def path(pairs, tmp_path):
    pairs.save(tmp_path / "pairs.npz")
    return tmp_path / "pairs.npz"


def contents(path):
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


@pytest.mark.parametrize("trip", ROUND_TRIPS)
@pytest.mark.parametrize("kind", FITS)
def test_a_round_trip_changes_nothing(kind, trip, rng, tmp_path):
    x, y = oracle.ordinary(rng)
    pairs = FITS[kind](x, y)
    again = ROUND_TRIPS[trip](pairs, tmp_path)
    assert type(again) is type(pairs)
    for member in MEMBERS:
        assert type(getattr(again, member)) is type(getattr(pairs, member)), member
        assert np.array_equal(getattr(again, member), getattr(pairs, member)), member
    assert np.array_equal(again.predict(x), pairs.predict(x))
    assert np.array_equal(again.signal(x, y), pairs.signal(x, y))
    assert str(again.summary()) == str(pairs.summary())


@pytest.mark.parametrize("name", ["pairs", "pairs.v2.bin", "pär s.npz"])
@pytest.mark.parametrize("as_text", [False, True])
def test_the_file_is_at_exactly_that_path_and_alone(name, as_text, pairs, tmp_path):
    path = str(tmp_path / name) if as_text else tmp_path / name
    pairs.save(path)
    assert [file.name for file in tmp_path.iterdir()] == [name]
    assert np.array_equal(ppa.load(path).x_map, pairs.x_map)


def test_a_bare_file_name_is_in_the_working_folder(pairs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs.save("pairs.npz")
    assert ppa.load(tmp_path / "pairs.npz").rank == pairs.rank


def test_the_file_has_the_permissions_of_any_other(path):
    other = path.with_name("other")
    other.touch()
    assert path.stat().st_mode == other.stat().st_mode


def test_saving_replaces_the_file_and_never_rewrites_it(pairs, path):
    old = path.read_bytes()
    link = path.with_name("link")
    link.hardlink_to(path)
    pairs.top(1).save(path)
    assert link.read_bytes() == old
    assert len(ppa.load(path).correlations) == 1


def test_a_failed_save_leaves_nothing_behind(pairs, tmp_path):
    (tmp_path / "folder").mkdir()
    for path in tmp_path / "folder", tmp_path / "absent" / "pairs.npz":
        with pytest.raises(OSError):
            pairs.save(path)
    assert [file.name for file in tmp_path.rglob("*")] == ["folder"]


def test_an_absent_file_is_not_called_damaged(tmp_path):
    with pytest.raises(FileNotFoundError):
        ppa.load(tmp_path / "absent.npz")


def test_a_truncated_file_is_refused(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        with refused("pairs.npz"):
            ppa.load(path)


def test_a_changed_byte_is_refused_or_harmless(pairs, path):
    whole = path.read_bytes()
    for place in range(0, len(whole), 19):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            again = ppa.load(path)
        except ValueError:
            continue
        for member in MEMBERS:
            assert np.array_equal(getattr(again, member), getattr(pairs, member)), place


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"x,y\n1,2\n"),
        lambda file: np.save(file, np.eye(3)),
        lambda file: np.savez(file, correlations=np.ones(3)),
        lambda file: pickle.dump({"correlations": [0.5]}, file),
    ],
    ids=["text", "npy", "another npz", "pickle"],
)
def test_a_foreign_file_is_refused(write, path):
    with path.open("wb") as file:
        write(file)
    with refused("pairs.npz"):
        ppa.load(path)


def test_a_newer_format_is_refused(path):
    arrays = contents(path)
    manifest = json.loads(arrays["manifest"].item())
    manifest["version"] += 1
    np.savez(path, **{**arrays, "manifest": json.dumps(manifest)})
    with refused("newer|upgrade"):
        ppa.load(path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda a: a[..., :-1],
        lambda a: a[None],
        lambda a: a * np.nan,
        lambda a: np.full(a.shape, "a"),
        None,
    ],
    ids=["shorter", "extra axis", "NaN", "text", "absent"],
)
def test_arrays_that_do_not_make_a_fit_are_refused(spoil, path):
    arrays = contents(path)
    names = [name for name, array in arrays.items() if array.dtype == float and array.size > 2]
    assert names
    for name in names:
        others = {key: array for key, array in arrays.items() if key != name}
        np.savez(path, **others, **({name: spoil(arrays[name])} if spoil else {}))
        with refused("pairs.npz"):
            ppa.load(path)


def test_the_table_of_fields_agrees_with_the_annotations():
    def annotation(name, field):
        entry = {"array": Floats, "real": float, "count": int, "flag": bool}.get(field.kind, str)
        entry = dict[str, typing.Any] if field.kind == "record" else entry
        if field.kind != "array" and field.axes:
            entry = tuple[entry, entry] if field.axes == "v" else tuple[entry, ...]
        return entry | None if getattr(ppa.Pairs, name, ...) is None else entry

    expected = {name: annotation(name, field) for name, field in FIELDS.items()}
    hints = typing.get_type_hints(ppa.Pairs)
    assert {name: hint for name, hint in hints.items() if name[0] != "_"} == expected


@pytest.mark.parametrize(
    "change",
    [
        {"rank": [4, 3, 1]},
        {"rank": [4.5, 3]},
        {"rank": None},
        {"n_samples": -1},
        {"n_samples": [120]},
        {"lag": 0},
        {"reversible": "no"},
        {"shrinkage": [0.1, 1.5]},
        {"x_names": ["a", "b", "c"]},
        {"x_names": "abcd"},
        {"y_names": [1, 2, 3]},
        {"summary": 1},
    ],
    ids=str,
)
def test_values_that_no_fit_gives_are_refused(change, path):
    arrays = contents(path)
    manifest = json.loads(arrays["manifest"].item())
    manifest["values"] |= change
    np.savez(path, **{**arrays, "manifest": json.dumps(manifest)})
    with refused("pairs.npz"):
        ppa.load(path)
