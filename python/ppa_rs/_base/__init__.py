"""What every other folder uses: the core, options, extras, the runtime, reports and files."""

from os import PathLike
from typing import IO, TypeAlias

from .. import _ppa_core as core

__all__ = ["core"]

File: TypeAlias = str | PathLike[str] | IO[bytes]
"""A path, or a file that is open in binary mode."""

FORMAT_VERSION = 2
"""Of saved files and pickles."""
