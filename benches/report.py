"""Results as terminal lines, Markdown tables and one picture. Only the terminal shows targets."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from .cases import Cost, Race
from .harness import Outcome

Row = Sequence[str]

RACE_HEADER = "case", "ppa-rs", "fastest library", "over it", "NumPy", "over it", "work"
RACE_WIDTHS = 20, 9, 28, 21, 9, 19, 0
COST_HEADER = "case", "measured", "what"
COST_WIDTHS = 20, 24, 0
PEAK_HEADER = "case", "arithmetic", "memory traffic"
PEAK_WIDTHS = 20, 22, 0
START, END = "<!-- benchmark results -->", "<!-- end of benchmark results -->"


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds / 1e-9)} ns"


def beside_target(ratio: float | None, target: float | None) -> str:
    if ratio is None:
        return ""
    if target is None:
        return f"{figure(ratio)}x"
    return f"{figure(ratio)}x ({'≥' if ratio >= target else 'misses'} {target:g}x)"


def race_row(race: Race, outcome: Outcome, *, targets: bool) -> Row:
    return (
        race.name,
        duration(outcome.ours),
        f"{outcome.library} {duration(outcome.published)}".strip(),
        beside_target(outcome.over_published, race.over_published if targets else None),
        duration(outcome.numpy),
        beside_target(outcome.over_numpy, race.over_numpy if targets else None),
        outcome.work,
    )


def cost_row(cost: Cost, value: float, *, targets: bool) -> Row:
    limit = f" ({'≤' if value <= cost.limit else 'misses'} {cost.limit:g}{cost.unit})"
    return cost.name, f"{figure(value)}{cost.unit}{limit if targets else ''}", cost.work


def peak_rows(results: Iterable[tuple[Race, Outcome]], flops: float, traffic: float) -> list[Row]:
    """The share of the machine's peaks that each case reaches, counting only unavoidable work."""

    def share(rate: float, peak: float, unit: str) -> str:
        return f"{figure(rate / 1e9)} {unit} ({rate / peak:.0%})"

    rates = [("machine's peak", flops, traffic)]
    rates += [(race.name, o.flops / o.ours, o.traffic / o.ours) for race, o in results]
    return [(name, share(f, flops, "GFLOP/s"), share(t, traffic, "GB/s")) for name, f, t in rates]


def show(row: Row, widths: Sequence[int]) -> None:
    cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
    print(" ".join(cells), flush=True)


def write_markdown(path: Path, caption: str, tables: Iterable[Sequence[Row]]) -> None:
    """Replaces the page's marked section, or adds one at its end. A table's first row heads it."""
    parts = [START, caption]
    for header, *rows in tables:
        lines = (header, ["---"] * len(header), *rows)
        parts += ["\n".join(f"| {' | '.join(line)} |" for line in lines)] if rows else []
    before, _, rest = (path.read_text("utf-8") if path.exists() else "").partition(START)
    after = rest.partition(END)[2] or "\n"
    path.write_text(before + "\n\n".join([*parts, END]) + after, "utf-8")


def draw(path: Path, caption: str, results: Sequence[tuple[Race, Outcome]]) -> None:
    from matplotlib.figure import Figure

    picture = Figure(figsize=(8, 1.4 + 0.36 * len(results)), layout="constrained")
    axes = picture.subplots()
    series = (
        ("over_published", "over the fastest published library", "#0072B2", -0.2),
        ("over_numpy", "over hand-written NumPy", "#E69F00", 0.2),
    )
    for attribute, label, colour, offset in series:
        ratios = {i + offset: getattr(o, attribute) for i, (_, o) in enumerate(results)}
        ratios = {place: ratio for place, ratio in ratios.items() if ratio is not None}
        lengths = [ratio - 1 for ratio in ratios.values()]
        bars = axes.barh(list(ratios), lengths, 0.38, left=1, color=colour, label=label)
        axes.bar_label(bars, [f"{figure(r)}x" for r in ratios.values()], padding=2, fontsize=7)
    axes.set_yticks(range(len(results)), [race.name for race, _ in results])
    axes.set(xscale="log", xlabel="times as fast", ylim=(len(results) - 0.4, -0.6))
    axes.xaxis.set_major_formatter("{x:,g}x")
    axes.margins(x=0.08)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(caption, fontsize=9)
    picture.legend(loc="outside lower center", ncols=2, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.savefig(path, dpi=130)
