"""Work beyond the machine's memory is refused even where the system would grant the allocation."""

import sys

import numpy as np
import pytest

import ppa_rs as ppa
from ppa_rs._base import runtime


@pytest.fixture
def tiny_machine(monkeypatch):
    sizes = {"SC_PHYS_PAGES": 1024, "SC_PAGE_SIZE": 4096}
    with monkeypatch.context() as patch:
        patch.setattr("os.sysconf", sizes.get)
        runtime.limit_memory_to_the_machine()
    yield
    runtime.limit_memory_to_the_machine()


@pytest.mark.usefixtures("tiny_machine")
def test_results_larger_than_the_machine_are_refused():
    process, pairs = ppa.oscillators(), ppa.fit([1, 2, 3], [1, 3, 2])
    assert process.simulate(10_000).shape == (10_000, 20)
    with pytest.raises(MemoryError, match="steps"):
        process.simulate(100_000)
    with pytest.raises(MemoryError, match="the result needs"):
        pairs.encode_x(np.broadcast_to(1.0, (700_000, 1)))  # Under twice the memory.


SMALL, NONE = str(2**22), str(2**63 - 4096)
CONTAINERS = {
    "v2": ("0::/a/b", {"a/b/memory.max": SMALL, "a/memory.max": "max"}),
    "v2, on a parent": ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": SMALL}),
    "v2, in a namespace": ("0::/", {"memory.max": SMALL}),
    "v1": (
        "5:cpu:/c\n4:memory:/a:b\n0::/",
        {"memory/a:b/memory.limit_in_bytes": SMALL, "memory/memory.limit_in_bytes": NONE},
    ),
    "v1, mounted at its group": ("4:memory:/docker/1", {"memory/memory.limit_in_bytes": SMALL}),
}


@pytest.fixture
def contain(tmp_path):
    def contain(groups, limits):
        files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
        for name, text in (files | {"proc/self/cgroup": groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        runtime.limit_memory_to_the_machine(str(tmp_path))

    yield contain
    runtime.limit_memory_to_the_machine()


def encode(megabytes):
    return ppa.fit([1, 2, 3], [1, 3, 2]).encode_x(np.broadcast_to(1.0, (megabytes << 17, 1)))


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_container_sets_the_limit(kind, contain):
    contain(*CONTAINERS[kind])
    assert encode(3).nbytes == 3 << 20
    with pytest.raises(MemoryError):
        encode(5)


def test_other_groups_and_unreadable_limits_set_none(contain):
    limits = {"b/memory.max": SMALL, "a/memory.max": "", "memory/memory.limit_in_bytes": NONE}
    contain("0::/a\n3:cpu:/b\n4:memory:/\nnonsense", limits)
    assert encode(5).nbytes == 5 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what a process holds")
def test_what_the_process_holds_counts_against_the_limit(contain):
    rows = np.ones(64 << 17)
    contain("0::/", {"memory.max": str(rows.nbytes + (32 << 20))})
    with pytest.raises(MemoryError, match="beside what it holds"):
        encode(40)
