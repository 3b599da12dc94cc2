"""What this machine is, and the most that it has been seen to compute and to read."""

import os
import platform
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import ppa_rs as ppa

from .harness import best_time


def description() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    info = ppa.build_info()
    return (
        f"ppa-rs {info['version']} ({info['simd']}, {info['threads']} threads), "
        f"NumPy {np.__version__}, {model[1] if model else platform.machine()}"
    )


def peak_flops() -> float:
    """The rate of a large float64 matrix product in BLAS, on all cores."""
    n = 2000
    a, b, product = np.random.default_rng(0).random((3, n, n))
    return 2 * n**3 / best_time(lambda: np.matmul(a, b, out=product), seconds=1)


def peak_traffic() -> float:
    """Bytes a second, from the quickest of three ways to read a gigabyte on all cores."""
    values = np.ones(2**27)
    cores = os.cpu_count() or 1
    pieces, table = np.array_split(values, cores), values.reshape(-1, 2048)
    with ThreadPoolExecutor(cores) as pool:
        readers = (
            lambda: list(pool.map(np.max, pieces)),
            lambda: values @ values,
            lambda: table @ table[0],
        )
        return values.nbytes / min(best_time(read, seconds=0.3) for read in readers)
