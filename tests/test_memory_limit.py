"""Work beyond the machine's memory is refused even where the system would grant the allocation."""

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
        pairs.encode_x(np.broadcast_to(1.0, (2_000_000, 1)))
