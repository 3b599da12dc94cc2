"""A progress bar for long work, shown only when a person is watching."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .._base import core

DELAY = 1.0
"""Seconds of work before a bar appears."""


@contextmanager
def shown(label: str) -> Iterator[core.Progress]:
    """A counter for the core to advance. A thread draws it, so the workers never need the GIL."""
    progress = core.Progress()
    if not _is_interactive():
        yield progress
        return
    finished = threading.Event()
    drawer = threading.Thread(target=_draw, args=(progress, label, finished), daemon=True)
    drawer.start()
    try:
        yield progress
    finally:
        finished.set()
        drawer.join()


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _draw(progress: core.Progress, label: str, finished: threading.Event) -> None:
    if finished.wait(DELAY):
        return
    try:
        from tqdm import tqdm  # type: ignore[import-untyped]
    except ImportError:
        return
    done, planned = progress.read()
    with tqdm(desc=label, initial=done, total=planned, leave=False) as bar:
        while not finished.wait(0.1):
            done, bar.total = progress.read()
            bar.update(done - bar.n)
