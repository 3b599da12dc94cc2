"""Where a save goes: permissions, special files, open files, and a user's metadata."""

import contextlib
import gzip
import io
import os
import pickle
import stat

import numpy as np
import pytest

import ppa_rs as ppa
from oracle import refused

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture
def pairs():
    return ppa.fit([1, 2, 3], [1, 3, 2])


@pytest.fixture
def path(tmp_path):
    (tmp_path / "old").write_text("old")
    return tmp_path / "old"


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o666])
def test_a_draft_is_never_more_readable_than_its_target(pairs, path, mode, monkeypatch):
    seen, savez = [], np.savez

    def watched(*arguments, **arrays):
        seen.extend(stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir())
        savez(*arguments, **arrays)

    monkeypatch.setattr(np, "savez", watched)
    path.chmod(mode)
    pairs.save(path)
    assert len(seen) == 2 and not any(found & ~mode for found in seen)
    assert stat.S_IMODE(path.stat().st_mode) == mode


@pytest.fixture
def others_path(path):
    try:
        os.chown(path, 4321, 8765)
    except PermissionError:
        pytest.skip("this user cannot give a file away")
    path.chmod(0o664)
    return path


@posix_only
def test_owner_and_group_are_kept(pairs, others_path):
    pairs.save(others_path)
    assert (others_path.stat().st_uid, others_path.stat().st_gid) == (4321, 8765)


@posix_only
def test_another_group_does_not_inherit_the_old_ones_rights(pairs, others_path, monkeypatch):
    def forbidden(*_):
        raise PermissionError

    monkeypatch.setattr(os, "fchown", forbidden)
    pairs.save(others_path)
    assert stat.S_IMODE(others_path.stat().st_mode) == 0o644


@posix_only
@pytest.mark.parametrize("kind", [stat.S_IFIFO, stat.S_IFCHR], ids=["pipe", "device"])
def test_a_special_file_is_not_replaced(pairs, tmp_path, kind):
    special, link = tmp_path / "special", tmp_path / "link"
    with contextlib.suppress(PermissionError):
        os.mknod(special, kind | 0o600, os.stat(os.devnull).st_rdev)
    if not special.exists():
        pytest.skip("this user cannot make a device")
    link.symlink_to(special)
    for target in special, link:
        with refused("regular file", error=OSError):
            pairs.save(target)
    assert stat.S_IFMT(special.stat().st_mode) == kind and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("opened", "mode"), [(open, "wb"), (open, "ab"), (gzip.open, "wb")])
def test_an_open_file_is_written_and_left_open(pairs, tmp_path, opened, mode):
    with opened(tmp_path / "file", mode) as file:
        pairs.save(file)
        assert not file.closed
    with opened(tmp_path / "file", "rb") as file:
        assert ppa.load(file).correlations == pytest.approx([0.5])


def test_a_pipe_carries_a_model(pairs):
    reading, writing = os.pipe()
    with open(writing, "wb") as file:
        pairs.save(file)
    with open(reading, "rb") as file:
        assert ppa.load(file).correlations == pytest.approx([0.5])


def test_what_is_no_binary_file_is_refused(pairs):
    for target in io.StringIO(), 3, None:
        for call in pairs.save, ppa.load:
            with refused("binary file", error=TypeError):
                call(target)
    with refused("damaged"):
        ppa.load(io.BytesIO(b"PK"))


def test_metadata_comes_back_and_stays_with_the_model(pairs, path):
    pairs.save(path, metadata={"offset": np.int64(2**60), "sites": ("a", "ç"), "more": {"x": None}})
    loaded, plain = ppa.load(path), {"offset": 2**60, "sites": ["a", "ç"], "more": {"x": None}}
    loaded.metadata.clear()
    assert (pairs.metadata, loaded.metadata) == ({}, plain)
    loaded.top(1).save(path)
    assert ppa.load(path).metadata == pickle.loads(pickle.dumps(loaded)).metadata == plain
    loaded.save(path, metadata={})
    assert ppa.load(path).metadata == {}


def test_a_checkpoints_metadata_is_not_passed_on_once_stale(path):
    stream, file = ppa.Covariance(1, 1), io.BytesIO()
    stream.update([1, 2], [1, 3])
    stream.save(file, metadata={"offset": 2})
    resumed = ppa.load(io.BytesIO(file.getvalue()))
    assert resumed.metadata == pickle.loads(pickle.dumps(resumed)).metadata == {"offset": 2}
    resumed.update([3], [2])
    resumed.save(path)
    assert (ppa.load(path).metadata, ppa.load(path).n_samples) == ({}, 3)


@pytest.mark.parametrize("metadata", [[1], {"offsets": {0: 5}}, {"when": np.datetime64(1, "ns")}])
def test_metadata_that_would_not_come_back_is_refused(pairs, path, metadata):
    with refused("metadata", error=TypeError):
        pairs.save(path, metadata=metadata)
    assert path.read_text() == "old"
