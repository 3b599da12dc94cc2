"""Fixtures and settings that every test shares."""

import json
import os
import signal
from pathlib import Path

# Set before NumPy loads: on a busy machine its spinning threads slow the oracles tenfold.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import ppa_rs

# doctest finds the examples of only those names that have been used.
for name in ppa_rs.__all__:
    getattr(ppa_rs, name)

# A shell's background job ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("PPA_TEST_EXAMPLES", "60")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_dir():
    """Third-party reference data, which is not distributed with the project."""
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("PPA_TEST_DATA", beside))
    if not (folder / "expected.json").exists():
        pytest.skip("the reference data sets are absent; PPA_TEST_DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def expected(data_dir):
    """The reference answers, by case name."""
    return {case["name"]: case for case in json.loads((data_dir / "expected.json").read_text())}
