"""The manual's pages, and their parts."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    "CONTRIBUTING.md",
    "examples/README.md",
    *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md")),
]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def code_blocks(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def section(page, heading):
    return re.split(r"\n##+ ", text_of(page).split(f"# {heading}\n")[1])[0]


def table_names(page, heading):
    """For each row of the section's table and each cell, the names that it sets as code."""
    rows = [line for line in section(page, heading).splitlines() if line.startswith("|")][2:]
    return [[re.findall(r"`([^`]+)`", cell) for cell in row.split("|")[1:-1]] for row in rows]
