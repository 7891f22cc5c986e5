"""Users' text in a picture: wrapped, in a font that has its characters, and never read as mathematics."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams

BREAKS = " _-,/."
"""A line ends after one of these where it can."""


def literal(texts: Iterable[str]) -> dict[str, Any]:
    """The matplotlib `Text` properties that show any of these texts as written."""
    fallbacks = {_family_with(character) for text in texts for character in text if not character.isascii()}
    families = [*rcParams["font.family"], *sorted(family for family in fallbacks if family)]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


@cache
def _family_with(character: str) -> str | None:
    """An installed font family that has the character, or None if the default font has it or none does."""
    if _default_font().get_char_index(ord(character)):
        return None
    for entry in sorted(
        font_manager.fontManager.ttflist, key=lambda entry: ("Sans" not in entry.name, entry.name)
    ):
        # Last Resort has a placeholder for every character.
        is_plain = (
            entry.style == "normal" and entry.weight == 400 and not entry.name.startswith("Last Resort")
        )
        if is_plain and font_manager.get_font(entry.fname).get_char_index(ord(character)):
            return entry.name
    return None


def _default_font() -> Any:
    return font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))


def _width(character: str) -> float:
    """A close upper bound on a character's width, in units of the font's size."""
    if unicodedata.combining(character):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%…":
        return 1.0
    return 0.36 if character in " iljtfI.,:;'|!" else 0.74 if character.isupper() else 0.64


def _fitting(text: str, width: float) -> int:
    """How many of the first characters fit."""
    for count, character in enumerate(text):
        width -= _width(character)
        if width < 0:
            return count
    return len(text)


def wrap(text: str, width: float, max_lines: int) -> str:
    """Lines of up to `width` times the font's size. Too long a text keeps its ends, where names differ."""
    rest = "".join(" " if unicodedata.category(character) == "Cc" else character for character in text)
    lines: list[str] = []
    while (end := _fitting(rest, width)) < len(rest):
        if len(lines) == max_lines - 1:
            head, tail = _fitting(rest, width / 3), _fitting(rest[::-1], width * 2 / 3 - 1)
            rest = f"{rest[:head]}…{rest[-tail:]}"
            break
        last_break = max(rest.rfind(mark, end // 2, end) for mark in BREAKS)
        end = last_break + 1 or end
        lines.append(rest[:end].rstrip())
        rest = rest[end:].lstrip()
    return "\n".join([*lines, rest])


def statement(name: str, predicate: str, width: float, max_lines: int) -> str:
    """A name and its test, on one line if they fit and no right-to-left text would turn the test around."""
    whole = wrap(f"{name} {predicate}", width, 2)
    if "\n" in whole or any(unicodedata.bidirectional(character) in ("R", "AL") for character in name):
        return f"{wrap(name, width, max_lines)}\n{wrap(predicate, width, 2 * max_lines - 1)}"
    return whole


def number(value: float, digits: int = 3) -> str:
    """A value to `digits` significant digits, or to more where its whole part, below a trillion, has more."""
    if 1 <= abs(value) < 1e12:
        digits = max(digits, int(math.log10(abs(value) + 0.5)) + 1)
    return f"{value + 0.0:,.{digits}g}"


def grouped(text: str) -> str:
    """The text of a number with commas between its thousands. A year, and any other text, stays as it is."""
    return re.sub(r"^-?[1-9]\d{4,}(?=\.|$)", lambda whole: f"{int(whole[0]):,}", text)


def cell_number(value: float) -> str:
    """A cell, to six digits or to as many as tell whole numbers apart."""
    digits = len(f"{abs(value):.0f}") + 1 if 1e5 <= abs(value) < 1e15 else 6
    return grouped(f"{value + 0.0:.{digits}g}")
