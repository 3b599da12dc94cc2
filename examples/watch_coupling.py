"""Watch the bits between two groups of channels change, and resume from a checkpoint.

Usage: python examples/watch_coupling.py [FOLDER]    (the files go to build by default)
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import ppa_rs as ppa

ROWS, CHUNK, HALFLIFE = 120_000, 200, 1000


def record() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Five and three channels that share one source, at a correlation that comes and goes."""
    rng = np.random.default_rng(0)
    r = np.interp(np.arange(ROWS) / ROWS, [0.15, 0.4, 0.65, 0.651, 0.8], [0, 0.8, 0.8, 0.2, 0.5])
    x, y = rng.normal(size=(ROWS, 5)), rng.normal(size=(ROWS, 3))
    y[:, 0] = r * x[:, 0] + np.sqrt(1 - r**2) * y[:, 0]
    return x @ rng.normal(size=(5, 5)), y @ rng.normal(size=(3, 3)), -np.log2(1 - r**2) / 2


def watch(stream: ppa.Covariance, x: np.ndarray, y: np.ndarray) -> list[float]:
    bits = []
    for start in range(0, len(x), CHUNK):
        stream.update(x[start : start + CHUNK], y[start : start + CHUNK])
        bits.append(stream.mutual_information)
    return bits


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    x, y, true_bits = record()
    stop, checkpoint = ROWS // 2, folder / "watch_coupling.npz"

    stream = ppa.Covariance(5, 3, halflife=HALFLIFE)
    bits = watch(stream, x[:stop], y[:stop])
    stream.save(checkpoint)

    resumed = ppa.load(checkpoint)  # As a new process would.
    bits += watch(resumed, x[stop:], y[stop:])
    unbroken = watch(ppa.Covariance(5, 3, halflife=HALFLIFE), x, y)
    print(f"Identical to a run that never stopped: {bits == unbroken}")
    print(resumed.pairs())

    figure, ax = plt.subplots(figsize=(7, 3), layout="constrained")
    ax.plot(true_bits, color="0.6", label="true")
    ax.plot(range(CHUNK, ROWS + 1, CHUNK), bits, label=f"stream, half-life {HALFLIFE:,} rows")
    ax.axvline(stop, color="black", linestyle=":", label="checkpoint")
    ax.set(xlabel="row", ylabel="bits between the groups")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(folder / "watch_coupling.png", dpi=120)
    print(f"Saved {folder / 'watch_coupling.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build"))
