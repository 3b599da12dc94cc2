"""Runs the Python blocks of the README and of each page of the manual, a page at a time."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^( *)```python\b[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def program(page):
    """The page's code with blank lines in place of its prose, so tracebacks give its lines."""
    text, code = page.read_text("utf-8"), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n"))
        code += textwrap.dedent(block[2])
    return code


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if program(page)]


def test_code_keeps_its_order_and_line_numbers(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Text\n```python\na\n```\n```sh\nno\n```\n- item\n  ```python\n  b\n  ```\n")
    assert dict(enumerate(program(page).splitlines(), 1)) == {
        **dict.fromkeys(range(1, 11), ""),
        3: "a",
        10: "b",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", program(page)],
        cwd=tmp_path,
        env={**os.environ, "MPLBACKEND": "Agg", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
