"""Dask's shuffles (merge, set_index, sort_values), which order their rows anew on every run.

Two arguments pair up only if one run of the same shuffle serves them both.
"""

from collections.abc import Iterable, Mapping
from typing import Any

_UNORDERED = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")


def shuffles_in(graph: Any) -> frozenset[str]:
    """The names of a graph's shuffles. Layers of array operations hold none, and stay unbuilt."""
    layers: Iterable[Any] = [graph]
    if hasattr(graph, "layers"):
        layers = (layer for layer in graph.layers.values() if layer.is_materialized())
    names = {key[0] for layer in layers for key in layer if isinstance(key, tuple)}
    return frozenset(name for name in names if str(name).startswith(_UNORDERED))


def check_shuffles(shuffles: Mapping[str, frozenset[str]], indexed: Iterable[str]) -> None:
    """Refuse arguments from different shuffles. Those that are `indexed` are sorted by their index,
    which is compared with the others', so they pair with whatever was not shuffled too."""
    unsorted = [shuffles[label] for label in shuffles.keys() - set(indexed)]
    if not any(unsorted):
        return
    shuffled = next(label for label, found in shuffles.items() if found)
    for label, found in shuffles.items():
        if found != shuffles[shuffled]:
            raise ValueError(
                f"{shuffled} comes from a Dask merge, sort or shuffle that {label} does not share. "
                "Dask orders such rows anew on every run, so they would not pair up. Pass columns "
                "of one frame, not arrays made from it; or call persist() on the frame first, and "
                "take every argument from the result"
            )
