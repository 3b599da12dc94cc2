"""Times a fit of CUDA tensors beside the same fit in plain PyTorch: python -m benches.gpu

Both sum in float64, and both give the maps. Memory is the peak on the device beyond the input.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import ppa_rs as ppa

from . import machine
from .harness import best_time, require_agreement

# Rows, columns, type and mean. Rows with a mean near 0 need no shift, which saves us a pass.
CASES = [
    (1_000_000, 16, 16, torch.float64, 10),
    (50_000_000, 16, 16, torch.float64, 10),
    (50_000_000, 16, 16, torch.float64, 0),
    (50_000_000, 16, 16, torch.float32, 10),
    (9_999_991, 17, 13, torch.float64, 10),
    (5_000_000, 128, 128, torch.float32, 10),
    (500_000, 1024, 1024, torch.float32, 10),
]


def two_views(n: int, p: int, q: int, dtype: torch.dtype, mean: float) -> list[torch.Tensor]:
    torch.manual_seed(0)
    normal = functools.partial(torch.randn, dtype=dtype, device="cuda")
    x = normal(n, p)
    return [x + mean, x @ normal(p, q) / p**0.5 + normal(n, q) + mean]


def plain_pytorch(x: torch.Tensor, y: torch.Tensor) -> np.ndarray:
    """Centre, three products, Cholesky whitening and one SVD, all on the device."""
    solve = torch.linalg.solve_triangular
    x, y = (rows - rows.mean(0, dtype=torch.float64) for rows in (x, y))
    x_root, y_root = (torch.linalg.cholesky(rows.T @ rows) for rows in (x, y))
    whitened = solve(y_root, solve(x_root, x.T @ y, upper=False).T, upper=False).T
    left, correlations, right = torch.linalg.svd(whitened, full_matrices=False)
    solve(x_root.T, left, upper=True), solve(y_root.T, right.T, upper=True)
    return correlations.cpu().numpy()


def ours(x: torch.Tensor, y: torch.Tensor) -> np.ndarray:
    return ppa.fit(x, y).correlations


def measure(run: Callable[[], Any]) -> tuple[float, float]:
    """The best time in milliseconds and the extra memory in gigabytes."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    seconds = best_time(run, seconds=1.0)
    return 1e3 * seconds, (torch.cuda.max_memory_allocated() - before) / 1e9


def main() -> None:
    print(f"{machine.description()}; {torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for n, p, q, dtype, mean in CASES:
        x, y = two_views(n, p, q, dtype, mean)
        require_agreement(ours(x, y), plain_pytorch(x, y), 1e-10)
        (our_time, our_memory), (time, memory) = (
            measure(functools.partial(fit, x, y)) for fit in (ours, plain_pytorch)
        )
        print(
            f"{n:,} × ({p}+{q}), {dtype}, mean {mean}: "
            f"ppa-rs {our_time:.1f} ms, {our_memory:.2f} GB; "
            f"PyTorch {time:.1f} ms, {memory:.2f} GB; {time / our_time:.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
