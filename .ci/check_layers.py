"""Fails if a folder of the Rust core uses one that is not above it in `lib.rs`, if the files of a
folder use each other in a circle, or if anything but `linalg` names faer or nalgebra."""

import graphlib
import re
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "rust" / "core" / "src"


def code_of(path: Path) -> str:
    """Without its comments and its tests."""
    code = path.read_text("utf-8").partition("#[cfg(test)]")[0]
    return "" if path.name == "tests.rs" else re.sub(r"//.*", "", code)


def uses(code: str, root: str) -> set[str]:
    """The names that directly follow ``root::``, in braces or not."""
    groups = re.findall(rf"\b{root}::(\{{[^;]*\}}|\w+)", code)
    return {name for group in groups for name in re.findall(r"(?<!::)\b\w+", group)}


def problems() -> list[str]:
    paragraphs = [
        re.findall(r"pub mod (\w+);", p) for p in code_of(SOURCE / "lib.rs").split("\n\n")
    ]
    level = {folder: i for i, folders in enumerate(paragraphs) for folder in folders}
    found = []
    for path in sorted(SOURCE.glob("*/**/*.rs")):
        name, code = path.relative_to(SOURCE), code_of(path)
        own = name.parts[0]
        below = {used for used in uses(code, "crate") - {own} if level.get(used, -1) >= level[own]}
        found += [f"{name} uses {used}, which is not above {own}" for used in sorted(below)]
        if own != "linalg" and re.search(r"\b(faer|nalgebra)::", code):
            found.append(f"{name} names faer or nalgebra")
    for folder in (path.parent for path in SOURCE.glob("*/**/mod.rs")):
        files = [path for path in folder.glob("*.rs") if path.name != "mod.rs"]
        graph = {path.stem: uses(code_of(path), "super") for path in files}
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            found.append(f"{folder.name} has a circle: {' → '.join(error.args[1])}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
