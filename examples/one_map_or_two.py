"""Test the conjecture that ends Tegmark's paper: that one nonlinear map is enough for a reversible
process, while a process that differs in reverse does better with two.

A particle diffuses in a double well. The drive turns the force by a fixed angle, which makes it
circulate but leaves the distribution of its position as it was. So only reversibility changes.

Usage: python examples/one_map_or_two.py
"""

import numpy as np

import ppa_rs as ppa

STEP = 0.002
LAG_STEPS = 200
SETTLING_STEPS = 1000
DRIVES = (0.0, 0.5, 1.0, 2.0)


def now_and_later(drive: float, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Independent particles in the potential (a² − 1)² + b² / 2, and the same ones a lag later."""
    rng, turned = np.random.default_rng(seed), 1 + 1j * drive
    z, kept = rng.choice([-1.0, 1.0], count) + 1j * rng.normal(size=count), []
    for steps in (SETTLING_STEPS, LAG_STEPS):
        for _ in range(steps):
            gradient = 4 * z.real * (z.real**2 - 1) + 1j * z.imag
            kick = rng.standard_normal(2 * count).view(complex)
            z = z - STEP * turned * gradient + np.sqrt(2 * STEP) * kick
        kept.append(np.column_stack([z.real, z.imag]))
    return kept[0], kept[1]


def bits_kept(drive: float, count: int = 20_000) -> tuple[float, float, float]:
    """By the whole position, by two maps, and by one, each of them to a single number.

    Maps are fitted to half the particles, and measured on the others.
    """
    now, later = now_and_later(drive, count, seed=0)
    trajectories, now, later = np.stack([now, later], axis=1)[::2], now[1::2], later[1::2]
    two = ppa.fit_nonlinear(trajectories, lag=1, k=1)
    shared = ppa.fit_nonlinear(trajectories, lag=1, k=1, reversible=True)
    ones = (shared.encode_x, two.encode_x, two.encode_y)
    return (
        ppa.information_bound(now, later).bits,
        ppa.information_bound(two.encode_x(now), two.encode_y(later)).bits,
        max(ppa.information_bound(one(now), one(later)).bits for one in ones),
    )


def main() -> None:
    print("Bits between now and later. With no drive the process is reversible. One map is the")
    print("best of three: the reversible fit's, and either of the two maps used at both times.\n")
    print("drive  whole position  two maps  one map")
    for drive in DRIVES:
        whole, two, one = bits_kept(drive)
        print(f"{drive:>5}{whole:>16.2f}{two:>10.2f}{one:>9.2f}")


if __name__ == "__main__":
    main()
