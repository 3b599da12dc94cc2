"""Dask's shuffles (merge, set_index, sort_values), which order their rows anew on every run.

Two arguments pair up only if one run of the same shuffle serves them both.
"""

from collections.abc import Iterable, Mapping
from typing import Any

_UNORDERED = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")
_REORDERING = ("shuffle", "broadcastjoin", "hashjoinp2p")
"""These include the shuffles that give the same order on every run, which is still not time's."""
_SORTING = ("sortvaluesblockwise", "sortindexblockwise")


def shuffles_in(graph: Any) -> frozenset[str]:
    return frozenset(name for name in _task_names(graph) if name.startswith(_UNORDERED))


def _task_names(graph: Any) -> set[str]:
    """Layers of array operations hold no shuffle, and stay unbuilt."""
    layers: Iterable[Any] = [graph]
    if hasattr(graph, "layers"):
        layers = (layer for layer in graph.layers.values() if layer.is_materialized())
    return {str(key[0]) for layer in layers for key in layer if isinstance(key, tuple)}


def check_sequence(values: Any, label: str) -> None:
    """Refuse to lag a Dask collection whose rows were shuffled, and not sorted afterwards."""
    if hasattr(values, "chunks"):  # An array's graph is fused, so a later sort does not show.
        names = {name.rpartition("-")[0] for name in _task_names(values.dask)}
        # Dask's arrays have a plain "shuffle" of their own, which takes rows in a given order.
        marks = ("diskshuffle", "p2pshuffle", "taskshuffle", "simpleshuffle", *_REORDERING[1:])
        is_mixed = any(mark in name for name in names for mark in marks)
    else:
        # Optimising drops some shuffles, and adds one to a grouping of many partitions.
        plans = values.expr.lower_completely(), values.expr.optimize(fuse=False)
        is_mixed = any(map(_is_mixed, plans))
    if is_mixed:
        raise ValueError(
            f"{label} comes from a Dask merge, grouping or shuffle, which leaves rows in an "
            "arbitrary order, so lags would pair the wrong ones. Sort the frame afterwards, as "
            'set_index("time") or sort_values("time") does, or group with sort=True; and pass its '
            "columns, not arrays made from it"
        )


def _is_mixed(expression: Any) -> bool:
    """Whether any path back from the result meets a shuffle before it meets a sort."""
    waiting, seen = [expression], set()
    while waiting:
        kind = type(step := waiting.pop()).__name__.lower()
        follows_right = kind == "blockwisemerge" and step.left.npartitions < step.right.npartitions
        if kind.endswith(_REORDERING) or follows_right:
            return True
        if kind not in _SORTING and step._name not in seen:
            seen.add(step._name)
            waiting += step.dependencies()
    return False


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
                "of one frame, not arrays made from it; or call persist() once, on the whole "
                "frame, and take every argument from that one result. Arguments that are persisted "
                "or computed one by one do not pair up"
            )
