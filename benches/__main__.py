"""Times ppa-rs beside the published libraries and hand-written NumPy.

The exit status is 1 if a case fails or the answers disagree; a missed target is only printed.
"""

import argparse
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from . import cases, harness, machine, report

PEAK = "peak"
BIG = 50e6  # Bytes of input from which a case is compared with the machine's peaks.
NAMES = [case.name for case in (*cases.RACES, *cases.COSTS)] + [PEAK]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benches", description=__doc__, epilog=f"cases: {', '.join(NAMES)}"
    )
    parser.add_argument("cases", nargs="*", default=["*"], help="names or globs; default: all")
    parser.add_argument("--ours", action="store_true", help="time ppa-rs alone, unchecked")
    parser.add_argument("--markdown", type=Path, help="put the tables in this page")
    parser.add_argument("--picture", type=Path, help="draw the headline ratios in this file")
    arguments = parser.parse_args()
    arguments.chosen = set()
    for pattern in arguments.cases:
        matches = {name for name in NAMES if fnmatchcase(name, pattern)}
        if not matches:
            parser.error(f"no case matches {pattern!r}; --help lists them")
        arguments.chosen |= matches
    return arguments


def complain(failures: list[str], name: str, problem: object) -> None:
    failures.append(name)
    print(f"{name}: FAILED: {problem}", flush=True)


def run_races(
    races: list[cases.Race], alone: bool, failures: list[str]
) -> list[tuple[cases.Race, harness.Outcome]]:
    results = []
    for race in races:
        try:
            outcome = harness.race(race.contest(), harness.THOROUGH, alone=alone)
        except Exception as error:  # One broken case should not cost the rest of a long run.
            complain(failures, race.name, repr(error))
            continue
        if outcome.disputes:
            complain(failures, race.name, "; ".join(outcome.disputes))
            continue
        results.append((race, outcome))
        report.show(report.race_row(race, outcome, targets=True), report.RACE_WIDTHS)
    return results


def run_costs(costs: list[cases.Cost], failures: list[str]) -> list[tuple[cases.Cost, float]]:
    results = []
    for cost in costs:
        try:
            results.append((cost, cost.measure()))
        except Exception as error:
            complain(failures, cost.name, repr(error))
            continue
        report.show(report.cost_row(*results[-1], targets=True), report.COST_WIDTHS)
    return results


def main() -> int:
    arguments = parse_arguments()
    races = [race for race in cases.RACES if race.name in arguments.chosen]
    costs = [cost for cost in cases.COSTS if cost.name in arguments.chosen]
    failures: list[str] = []
    caption = machine.description()
    print(caption)

    if races:
        report.show(report.RACE_HEADER, report.RACE_WIDTHS)
    results = run_races(races, arguments.ours, failures)
    headlines = [(race, outcome) for race, outcome in results if race in cases.HEADLINES]

    if costs:
        print()
        report.show(report.COST_HEADER, report.COST_WIDTHS)
    measured = run_costs(costs, failures)

    peak_rows = []
    if PEAK in arguments.chosen:
        big = [(race, outcome) for race, outcome in headlines if outcome.traffic >= BIG]
        peak_rows = report.peak_rows(big, machine.peak_flops(), machine.peak_traffic())
        print()
        for row in (report.PEAK_HEADER, *peak_rows):
            report.show(row, report.PEAK_WIDTHS)

    if arguments.markdown:
        tables = (
            [report.RACE_HEADER, *(report.race_row(*result, targets=False) for result in results)],
            [report.COST_HEADER, *(report.cost_row(*cost, targets=False) for cost in measured)],
            [report.PEAK_HEADER, *peak_rows],
        )
        report.write_markdown(arguments.markdown, f"Measured with {caption}.", tables)
    if arguments.picture:
        report.draw(arguments.picture, caption, headlines or results)
    if failures:
        print(f"\nFailed: {', '.join(failures)}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
