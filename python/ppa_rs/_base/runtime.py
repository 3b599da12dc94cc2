"""Threads, memory, and what this build is."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from itertools import accumulate
from typing import TypedDict

from . import core
from .options import as_count

_MOST_THREADS = 1024


class BuildInfo(TypedDict):
    version: str
    simd: str
    threads: int


def limit_memory_to_the_machine(root: str = "") -> None:
    """Windows refuses an impossible allocation by itself; macOS and Linux grant it, and then kill.

    The system's files are read under `root`.
    """
    limits = list(_cgroup_limits(root))
    if "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ()):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    core.set_memory_limit(min([sys.maxsize, *(limit for limit in limits if limit > 0)]))


def _cgroup_limits(root: str) -> Iterator[int]:
    """Those of this process's control groups and their ancestors, of which any may be hidden."""
    for line in _contents(f"{root}/proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:
            mount, name = "", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = f"/{controllers}", "memory.limit_in_bytes"
        else:
            continue
        for folder in accumulate(part + "/" for part in group.rstrip("/").split("/")):
            if (limit := _contents(f"{root}/sys/fs/cgroup{mount}{folder}{name}")).isdecimal():
                yield int(limit)


def _contents(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""


def register_with_threadpoolctl() -> None:
    """threadpoolctl limits only the libraries that were registered with it."""
    try:
        from threadpoolctl import LibController, register
    except ImportError:  # Not installed, or older than 3.2.
        return

    class Controller(LibController):  # type: ignore[misc]
        user_api = internal_api = "ppa_rs"
        filename_prefixes = ("_ppa_core",)

        def get_num_threads(self) -> int:
            return build_info()["threads"]

        def set_num_threads(self, num_threads: int) -> None:
            # Putting the old count back must not pin it: the default follows the CPU affinity.
            core.set_threads(None)
            if num_threads != self.get_num_threads():
                core.set_threads(max(num_threads, 1))

        def get_version(self) -> str:
            return build_info()["version"]

    register(Controller)


def set_threads(n: int | None) -> None:
    """Use `n` threads from now on. Results do not depend on it beyond rounding.

    None restores the default: the cores that this process may use, capped by ``OMP_NUM_THREADS``.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.set_threads(1)
    >>> ppa.build_info()["threads"]
    1
    >>> ppa.set_threads(None)
    """
    if n is not None and (n := as_count(n, "the thread count n")) > _MOST_THREADS:
        raise ValueError(f"the thread count n is {n}; give at most {_MOST_THREADS}")
    core.set_threads(n)


def build_info() -> BuildInfo:
    """The ``version``, the ``simd`` instruction set in use, and the number of ``threads``.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> sorted(ppa.build_info())
    ['simd', 'threads', 'version']
    """
    version, simd, threads = core.build_info()
    return {"version": version, "simd": simd, "threads": threads}
