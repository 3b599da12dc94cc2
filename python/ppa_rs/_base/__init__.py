"""What every other folder uses: the core, options, extras, the runtime, reports and files."""

from .. import _ppa_core as core

__all__ = ["core"]

FORMAT_VERSION = 2
"""Of saved files and pickles."""
