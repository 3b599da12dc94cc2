"""Find the slow modes hidden in a noisy series, and forecast from them.

Usage: python examples/slow_modes.py [FOLDER]    (the picture goes to build by default)
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import ppa_rs as ppa
import ppa_rs.plot

LAG = 20
SLOW_TIMES = [200.0, 60.0]


def record() -> tuple[np.ndarray, np.ndarray]:
    """Twelve channels that mix two quiet, slow modes with ten loud, fast ones; and the slow two."""
    keep = np.exp(-1 / np.array([*SLOW_TIMES, *np.linspace(1, 4, 10)]))
    variances = np.array([1.0] * 2 + [4.0] * 10)
    process = ppa.ARProcess(np.diag(keep), np.diag(variances * (1 - keep**2)))
    modes = process.simulate(400_000, seed=1)
    mixing, _ = np.linalg.qr(np.random.default_rng(1).normal(size=(12, 12)))
    return modes @ mixing, modes[:, :2]


def main(folder: Path) -> None:
    z, hidden = record()
    half = len(z) // 2
    past, unseen, hidden = z[:half], z[half:], hidden[half:]

    pairs = ppa.fit_lagged(past, lag=LAG, reversible=True)
    slow = pairs.top(fraction=0.95)
    print(pairs.top(4).summary())
    print(f"\n{len(slow)} pairs keep 95% of the bits.")
    print(f"Their timescales are {slow.timescales.round(0)} rows; the truth is {SLOW_TIMES}.")

    now, later = unseen[:-LAG], unseen[LAG:]
    loudest = ppa.fit_lagged(past, lag=LAG, pca=len(slow))
    forecasts = {
        "the slow pairs": slow.predict(now),
        "all twelve pairs": pairs.predict(now),
        "as many principal components": loudest.predict(now),
        "assuming no change": now,
    }
    print(f"\nShare of the variance foreseen {LAG} rows ahead, on unseen rows")
    for name, forecast in forecasts.items():
        print(f"  {name:<30}{1 - np.mean((later - forecast) ** 2) / later.var(axis=0).mean():8.1%}")
    print("Most of the variance is fast, so no forecast can foresee much of it.")

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    fits = [ppa.fit_lagged(past, lag=lag, reversible=True, k=4) for lag in (1, 2, 5, 10, 15, 20)]
    ppa.plot.timescales(fits, ax=left)
    found, truth = slow.encode_x(unseen[:1000])[:, 0], hidden[:1000, 0]
    right.plot(unseen[:1000, 0], color="0.8", linewidth=0.6, label="One channel")
    right.plot(truth, color="black", linewidth=2.5, label="The slowest hidden mode")
    right.plot(found * np.sign(found @ truth), color="#E69F00", linewidth=1, label="Pair 1")
    right.set(xlabel="Time (rows)", ylabel="Value (standard deviations of the mode)")
    right.legend(ncols=3, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "slow_modes.png", dpi=130)
    print(f"\nWrote {folder / 'slow_modes.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build"))
