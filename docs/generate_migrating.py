"""Write the tables of names in docs/migrating.md: `python -m docs.generate_migrating`."""

import re
from pathlib import Path

from docs.generate_reference import table
from gpugbdt.porting import names

PAGE = Path(__file__).with_name("migrating.md")


def code(listed):
    return ", ".join(f"`{name}`" for name in listed.split())


def by_library(rows):
    return table(
        ["gpugbdt", *names.LIBRARIES], [list(map(code, (ours, *cells))) for ours, cells in rows.items()]
    )


def notes(rows):
    return table(["Theirs", "Here"], [[code(listed), note] for listed, note in rows.items()])


TABLES = {
    "Parameters": by_library(names.PARAMETERS),
    "Values to convert": notes(names.CONVERSIONS),
    "With no counterpart": notes(names.NO_COUNTERPART),
    "Losses": by_library(names.LOSSES),
    "Metrics": by_library(names.METRICS),
    "Arguments of fit": notes(names.FIT_ARGUMENTS),
    "Callbacks and data objects": notes(names.CALLBACKS | names.DATA_OBJECTS),
}
"""Each takes the place of the table that follows its heading."""


def migrating():
    text = PAGE.read_text(encoding="utf-8")
    for heading, rows in TABLES.items():
        before, after = re.split(rf"(?<=# {heading}\n\n)(?:\|.*\n)+", text)
        text = f"{before}{rows}\n{after}"
    return text


if __name__ == "__main__":
    PAGE.write_text(migrating(), encoding="utf-8")
