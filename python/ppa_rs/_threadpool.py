"""Lets threadpoolctl limit our threads, whichever of the two is imported first.

It finds only libraries that were registered with it. Importing it here would slow every import of
ppa_rs, so if it is not loaded yet, registration waits until somebody loads it.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from . import _ppa_core as core

if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec

_NAME = "threadpoolctl"


def register_when_loaded() -> None:
    if sys.modules.get(_NAME) is not None:
        _register(sys.modules[_NAME])
    else:
        sys.meta_path.insert(0, _Finder())


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # Before version 3.2.
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "ppa_rs"
        filename_prefixes = ("_ppa_core",)

        def get_num_threads(self) -> int:
            return core.build_info()[2]

        def set_num_threads(self, num_threads: int) -> None:
            # Putting the old count back must not pin it: the default follows the CPU affinity.
            core.set_threads(None)
            if num_threads != self.get_num_threads():
                core.set_threads(max(num_threads, 1))

        def get_version(self) -> str:
            return core.build_info()[0]

    threadpoolctl.register(Controller)


class _Finder:
    """Finds threadpoolctl as the other finders would, and gives it a `_Loader`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if name != _NAME:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        for finder in later:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """The module's own loader, followed by registration."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec, self._loader = spec, spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = self._spec.loader = self._loader
        module.__loader__.exec_module(module)
        _register(module)
