"""Reproduce Max Tegmark's "Optimal Latent Representations": its three figures and its numbers.

Usage: python examples/paper.py [FOLDER]    (the figures go to build/paper by default)

The expected values were computed independently, with NumPy and SciPy, from the paper's parameters.
The exit status is 1 if any of ours differs.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import ppa_rs as ppa
import ppa_rs.plot

LAG = 10
BLUE, VERMILION = "#0072B2", "#D55E00"

# A row of the printed table: what it is, our value, and the expected one to the digits known.
Check = tuple[str, float, str]

EXPECTED_FRONTIERS = {
    "ppa": ("2.34762", "5.93372", "9.55040", "12.70151"),
    "pca": ("0.27473", "1.22582", "3.35117", "8.00465"),
    "truncation": ("0.01951", "1.05680", "3.35363", "7.95215"),
    "shared": ("0.60543", "1.05830", "3.80497", "7.82609"),
    "tica": ("0.72279", "3.34254", "6.53670", "9.90055"),
}


def new_axes() -> plt.Axes:
    _, ax = plt.subplots(figsize=(7, 4.4), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def save(ax: plt.Axes, path: Path) -> None:
    ax.figure.savefig(path, dpi=130)
    plt.close(ax.figure)


def counterexample(path: Path) -> list[Check]:
    """Figure 1: one map for both sides keeps less than two."""
    matrix = np.eye(4)
    matrix[0, 1:3] = matrix[1:3, 0] = 0.5
    pairs = ppa.from_covariance(matrix, split=2)

    def shared_bits(angle: float) -> float:
        direction = [np.cos(angle), np.sin(angle)]
        return ppa.retained_information(matrix, direction, direction)

    angles = np.linspace(-np.pi / 2, np.pi / 2, 361)
    bits = [shared_bits(angle) for angle in angles]
    best = angles[np.argmax(bits)]
    for width in (1e-2, 1e-4, 1e-5):  # Newton's method, on finite differences.
        left, middle, right = (shared_bits(best + side * width) for side in (-1, 0, 1))
        best -= width / 2 * (right - left) / (right - 2 * middle + left)

    ax = new_axes()
    ax.axhline(pairs.mutual_information, color=BLUE, label="Two maps (PPA)")
    ax.plot(np.degrees(angles), bits, color=VERMILION, label="One shared map (cos θ, sin θ)")
    ax.plot(np.degrees(best), shared_bits(best), "o", color=VERMILION)
    ax.set(xlabel="Angle θ (degrees)", ylabel="Mutual information kept (bits)")
    ax.set(xlim=(-90, 90), ylim=(0, 0.31), xticks=range(-90, 91, 30))
    ax.legend(frameon=False, loc="upper right", bbox_to_anchor=(1, 0.9))
    save(ax, path)
    return [
        ("first correlation, 1/sqrt(3)", pairs.correlations[0], "0.5773502691896"),
        ("second correlation", pairs.correlations[1], "0.0000000000000"),
        ("ratio in the first row of F", pairs.x_map[0, 0] / pairs.x_map[0, 1], "-2.000000000000"),
        ("bits with two maps", pairs.mutual_information, "0.29248125036058"),
        ("bits with the best shared map", shared_bits(best), "0.24746171421457"),
        ("its angle", best, "-0.28077343"),
    ]


def evolution(path: Path) -> list[Check]:
    """Figure 2: ten coupled oscillators, damped by friction and kicked by noise."""
    process = ppa.oscillators()
    positions = process.simulate(101, seed=0)[:, :10]
    ax = new_axes()
    ax.set_prop_cycle(color=plt.colormaps["viridis"](np.linspace(0, 0.9, 10)))
    ax.plot(positions, linewidth=0.9)
    ax.set(xlabel="Time (steps)", ylabel="Position of each oscillator (units of σ)", xlim=(0, 100))
    save(ax, path)

    one_step, ten_steps = process.pairs(1), process.pairs(LAG)
    return [
        ("spectral radius", np.abs(np.linalg.eigvals(process.transition)).max(), "0.97530991"),
        ("lag 1: exact pairs", np.isinf(one_step.information).sum(), "10"),
        ("lag 1: largest other r", one_step.correlations[10], "0.95122942"),
        ("lag 1: smallest r", one_step.correlations[19], "0.95122942"),
        ("lag 2: bits", process.pairs(2).mutual_information, "49.597908479"),
        ("lag 10: bits", ten_steps.mutual_information, "15.18251570186"),
        ("lag 10: r of pair 1", ten_steps.correlations[0], "0.98050983"),
        ("lag 10: r of pair 2", ten_steps.correlations[1], "0.86704224"),
        ("lag 10: r of pair 3", ten_steps.correlations[2], "0.86704224"),
        ("lag 10: r of pair 20", ten_steps.correlations[19], "0.61858702"),
    ]


def frontier(path: Path) -> list[Check]:
    """Figure 3: the bits about the future that k numbers keep. The paper does not draw TICA."""
    curves = ppa.frontiers(ppa.oscillators().lagged_covariance(LAG))
    ax = ppa.plot.frontier(curves, ax=new_axes())
    k = np.linspace(0, 20, 101)
    ax.plot(k, curves["ppa"][-1] * (k / 20) ** 2, "k--", linewidth=1, label="Parabola", zorder=1)
    ax.set_title("Predicting ten coupled oscillators, ten steps ahead")
    ax.legend(frameon=False)
    save(ax, path)
    return [
        (f"{method}: bits at k = {k}", curves[method][k - 1], expected)
        for method, values in EXPECTED_FRONTIERS.items()
        for k, expected in zip((1, 5, 10, 15), values, strict=True)
    ]


def closing_result() -> list[Check]:
    """Positions alone look the same backwards in time, so one map serves both sides."""
    whole = ppa.oscillators().lagged_covariance(LAG)
    positions = np.r_[0:10, 20:30]
    part = whole[np.ix_(positions, positions)]

    def bits_lost(matrix: np.ndarray) -> float:
        """The most that one shared map keeps less than PPA does, at any k."""
        split = len(matrix) // 2
        shared = ppa.from_covariance(matrix, split=split, reversible=True).x_map
        kept = [
            ppa.retained_information(matrix, shared[:k], shared[:k]) for k in range(1, split + 1)
        ]
        return np.max(ppa.from_covariance(matrix, split=split).frontier - kept)

    signed = ppa.from_covariance(part, split=10, reversible=True).correlations
    return [
        ("positions: bits lost by one map", bits_lost(part), "0.0000000000"),
        ("positions: negative pairs", (signed < 0).sum(), "4"),
        ("with momenta: over 1 bit lost (1 = yes)", bits_lost(whole) > 1, "1"),
    ]


def report(title: str, checks: list[Check]) -> bool:
    """Print the values side by side; they agree if within one unit of the last digit known."""
    print(f"\n{title:<42}{'ppa-rs':>18}{'expected':>18}")
    verdicts = []
    for what, ours, expected in checks:
        digits = len(expected.partition(".")[2])
        verdicts.append(abs(ours - float(expected)) < 10.0**-digits)
        print(
            f"  {what:<40}{ours:>18.{digits}f}{expected:>18}  {'ok' if verdicts[-1] else 'DIFFERS'}"
        )
    return all(verdicts)


def main(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    verdicts = [
        report("Figure 1: the counterexample", counterexample(folder / "figure1.png")),
        report("Figure 2: the oscillators", evolution(folder / "figure2.png")),
        report("Figure 3: the frontiers at lag 10", frontier(folder / "figure3.png")),
        report("The closing result", closing_result()),
    ]
    print(f"\nWrote figure1.png, figure2.png and figure3.png in {folder}")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/paper")))
