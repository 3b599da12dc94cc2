"""The file format: an ``.npz`` archive of arrays and one JSON manifest, with no pickle inside."""

import json
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import FORMAT_VERSION

FORMAT = "ppa-rs"


def write(path: str | os.PathLike[str], kind: str, fields: Mapping[str, Any]) -> None:
    """Save arrays and JSON values so that `path` holds the whole old file or the whole new one."""
    arrays: dict[str, Any] = {name: v for name, v in fields.items() if isinstance(v, np.ndarray)}
    values = {name: value for name, value in fields.items() if name not in arrays}
    manifest = {"format": FORMAT, "version": FORMAT_VERSION, "kind": kind}
    arrays["manifest"] = np.array(json.dumps(manifest | {"arrays": list(arrays), "values": values}))
    target = Path(path).resolve()
    draft = target.with_name(f".ppa-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror}; nothing was saved", str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str], makers: Mapping[str, Callable[..., Any]]) -> Any:
    """Open a saved file, and hand its fields to the maker for its kind."""
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                if archive.zip is None or archive.zip.testzip() is not None:
                    raise ValueError("a checksum does not match")
                manifest = json.loads(archive["manifest"].item())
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
