"""Times a fit of generated Dask blocks beside dask.array.cov: python -m benches.cluster

Two worker processes have 2 GB each, far less than the data. Making the blocks is part of both
times, and is also timed alone.
"""

import argparse
import functools
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import ppa_rs as ppa

from . import data, machine
from .harness import require_agreement

P = Q = 16
BLOCK_ROWS = 250_000  # 64 MB.


@functools.cache
def base_rows() -> np.ndarray:
    return np.hstack(data.two_views(BLOCK_ROWS, P, Q))


def make_block(block_id: tuple[int, int]) -> np.ndarray:
    """Fresh memory, a little moved from the other blocks: about the cost of a read from cache.

    Drawing normal numbers for every block would time NumPy's generator and nothing else.
    """
    return base_rows() + 0.1 * np.random.default_rng(block_id[0]).normal(size=P + Q)


def generated(gigabytes: float) -> da.Array:
    count = max(round(gigabytes * 1e9 / (8 * BLOCK_ROWS * (P + Q))), 1)
    chunks = ((BLOCK_ROWS,) * count, (P + Q,))
    return da.map_blocks(make_block, chunks=chunks, meta=np.empty((0, 0)))


def ours(z: da.Array) -> np.ndarray:
    return ppa.fit(z[:, :P], z[:, P:]).correlations


def dask_cov(z: da.Array) -> np.ndarray:
    """As it is written, this holds every block until the mean is known, so it spills to disk."""
    return ppa.from_covariance(da.cov(z, rowvar=False).compute(), split=P).correlations


def dask_two_passes(z: da.Array) -> np.ndarray:
    """What an expert would write: the blocks are made twice, and none is held."""
    centred = z - z.mean(axis=0).compute()
    matrix = (centred.T @ centred).compute() / (len(z) - 1)
    return ppa.from_covariance(matrix, split=P).correlations


def making_alone(z: da.Array) -> None:
    z.map_blocks(lambda block: block[:1].copy(), chunks=(1, P + Q), meta=z._meta).compute()


CONTESTANTS: dict[str, Callable[[da.Array], Any]] = {
    "ppa-rs": ours,
    "blocks-alone": making_alone,
    "two-passes": dask_two_passes,
    "dask.array.cov": dask_cov,
}


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.cluster", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=40.0)
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    arguments = parser.parse_args()
    z = generated(arguments.gigabytes)
    print(f"{machine.description()}; {data.describe(len(z), P, Q)}, {z.nbytes / 1e9:.0f} GB")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    reference = None
    for name in arguments.only:
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **options) as local,
            Client(local) as client,
        ):
            CONTESTANTS[name](generated(0.25))  # The workers import what they need.
            start = time.perf_counter()
            answer = CONTESTANTS[name](z)
            seconds = time.perf_counter() - start
            peak = max(client.run(peak_gigabytes).values())
        reference = answer if reference is None else reference
        if answer is not None:
            require_agreement(answer, reference, 1e-10)
        print(f"{name}: {seconds:.1f} s, peak {peak:.2f} GB per worker", flush=True)


if __name__ == "__main__":
    # By its own name, so that workers import these functions and keep `base_rows` between tasks.
    from benches.cluster import main as imported_main

    imported_main()
