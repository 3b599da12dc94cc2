"""The file format: an ``.npz`` archive of arrays and one JSON manifest, with no pickle inside."""

import contextlib
import io
import json
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from . import FORMAT_VERSION, File

FORMAT = "ppa-rs"
_POINTER = "\0array"


def metadata_fields(metadata: Mapping[str, Any] | None) -> dict[str, str]:
    """A user's metadata as the field that holds it, which is JSON text."""
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata is a {type(metadata).__name__}; give a dict")
    return {"metadata_json": json.dumps(_plain(metadata, "metadata"))}


def _plain(value: Any, place: str) -> Any:
    """Python's own types. `json` would turn other keys into text without a word."""
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufU":
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(entry, f"{place}[{i}]") for i, entry in enumerate(value)]
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"{place} has the key {key!r}, but JSON's keys are text; use str")
        return {key: _plain(entry, f"{place}[{key!r}]") for key, entry in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(
        f"{place} is a {type(value).__name__}, which JSON cannot hold; give text or a number"
    )


def write(target: File, kind: str, fields: Mapping[str, Any]) -> None:
    """Save arrays and JSON values. A path then holds the whole old file or the whole new one."""
    arrays: dict[str, Any] = {name: v for name, v in fields.items() if isinstance(v, np.ndarray)}
    values = {name: value for name, value in fields.items() if name not in arrays}
    manifest = {"format": FORMAT, "version": FORMAT_VERSION, "kind": kind}
    manifest |= {"arrays": list(arrays), "values": values}

    def set_aside(array: Any) -> dict[str, str]:
        """Arrays within values get entries of their own, which the manifest points to."""
        arrays[name := f"within_{len(arrays)}"] = array
        return {_POINTER: name}

    arrays["manifest"] = np.array(json.dumps(manifest, default=set_aside))
    with _opened(target, "write", _replacing) as file:
        # A zip writer goes back to fill in sizes, which a file opened to append, or one that
        # compresses, says it can do and cannot.
        np.savez(_Sequential(file), **arrays)


class _Sequential(io.RawIOBase):
    """A file that only takes bytes at its end."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def write(self, data: Any) -> int:
        self.file.write(data)
        return memoryview(data).nbytes


def _opened(
    given: File, method: str, open_path: Callable[[Path], Any]
) -> contextlib.AbstractContextManager[IO[bytes]]:
    if isinstance(given, str | os.PathLike):
        return open_path(Path(given))  # type: ignore[no-any-return]
    if isinstance(given, io.TextIOBase) or not hasattr(given, method):
        raise TypeError(
            f"expected a path or a binary file, but got a {type(given).__name__}; "
            f'give a path, or a file opened with mode "{method[0]}b"'
        )
    return contextlib.nullcontext(given)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A draft that takes the place of `path` once it is whole, and is never more readable."""
    old = path.stat() if path.exists() else None
    if old is not None and not stat.S_ISREG(old.st_mode):
        raise io.UnsupportedOperation(
            f"{path} is a folder, a pipe or a device, which saving would replace; give the path of "
            'a regular file, or a file opened with mode "wb"'
        )
    target = path.resolve()
    draft = target.with_name(f".ppa-{os.urandom(8).hex()}.tmp")
    mode = 0o666 if old is None else old.st_mode & 0o600
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if old is not None and os.name == "posix":
                _inherit(file.fileno(), old)
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror}; nothing was saved", str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _inherit(descriptor: int, old: os.stat_result) -> None:
    """The old file's group, owner and mode, as far as this user and the file system allow."""
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    mode = stat.S_IMODE(old.st_mode)
    if os.fstat(descriptor).st_gid != old.st_gid:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # To the old file they were others.
    with contextlib.suppress(PermissionError):
        os.fchmod(descriptor, mode)


def read(source: File, makers: Mapping[str, Callable[..., Any]]) -> Any:
    """Open a saved file, and hand its fields to the maker for its kind."""
    path = source if isinstance(source, str | os.PathLike) else "the file"
    with _opened(source, "read", lambda path: path.open("rb")) as file:
        # An archive's index is at its end.
        file = file if getattr(file, "seekable", bool)() else io.BytesIO(file.read())
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                if archive.zip is None or archive.zip.testzip() is not None:
                    raise ValueError("a checksum does not match")
                manifest = json.loads(
                    archive["manifest"].item(),
                    object_hook=lambda value: (
                        archive[value[_POINTER]] if _POINTER in value else value
                    ),
                )
                if manifest["format"] != FORMAT:
                    raise ValueError("it is in another format")
                if (version := manifest["version"]) <= FORMAT_VERSION:
                    arrays = {name: archive[name] for name in manifest["arrays"]}
                    saved = manifest["values"] | arrays | {"version": version}
                    return makers[manifest["kind"]](saved)
        except MemoryError as error:
            raise MemoryError(
                f"{path} needs more memory than this process can have, or is damaged and only "
                f"claims to ({error}); free some memory, or restore the file from a copy"
            ) from error
        # Damage can surface as nearly any exception from zipfile, NumPy or json.
        except Exception as error:
            raise ValueError(
                f"{path} is damaged, or was not saved by ppa-rs ({type(error).__name__}: {error}); "
                "restore it from a copy, or save it again"
            ) from error
    raise ValueError(
        f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
        "ppa-rs reads; upgrade ppa-rs"
    )
