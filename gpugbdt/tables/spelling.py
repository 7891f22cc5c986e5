"""One level for each value of a category, whether a reader gave it as text, as a number or as a date."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from gpugbdt.tables.cells import (
    NUMBER,
    TRUTHS,
    Level,
    as_level,
    is_mark_of_missing,
    parse,
    time_kind,
    time_kind_of,
)
from gpugbdt.tables.tally import Tally

Key = TypeVar("Key", bound=Hashable)

_NUMBER = re.compile(r"[-+]?(?:(\d{1,300})|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf)", re.IGNORECASE)
_MAY_BE_NUMBER = re.compile(r"\s*(?:[-+.\d]|inf|true|false)", re.IGNORECASE)
"""A quick first look, since most levels of a large category are words."""


def number_in(text: str) -> int | float | None:
    """The number that a text spells, with every digit of an integer. "true" and "false" are 1 and 0."""
    if found := _NUMBER.fullmatch(text := text.strip()):
        return int(text) if found[1] else as_level(float(text))  # type: ignore[return-value]
    return TRUTHS.get(text.lower())


def has_leading_zero(text: str) -> bool:
    """Whether a text is digits that start with 0, like the postcode 02134, and so a code and no number."""
    text = text.strip()
    return len(text) > 1 and text[0] == "0" and text.isdigit()


def sole_texts(texts: Iterable[str], key_of: Callable[[str], Key | None]) -> dict[Key, str | None]:
    """For each key, the one text that has it, or None if several do."""
    found: dict[Key, str | None] = {}
    for text in texts:
        if (key := key_of(text)) is not None:
            found[key] = None if key in found else text
    return found


def spellings(texts: Sequence[str]) -> dict[int | float, str]:
    """The text that stands for each number: the only one that spells it, or else Python's own spelling."""
    known = set(filter(_MAY_BE_NUMBER.match, texts))
    found = {number: text or str(number) for number, text in sole_texts(known, number_in).items()}
    return {number: text for number, text in found.items() if text in known}


def texts_of(counted: Tally) -> list[str]:
    return (
        [value for value in counted.values.tolist() if type(value) is str]
        if counted.values.dtype == object
        else []
    )


def tidy(text: str) -> str:
    """A text without the spaces around it, and with its accents composed, which looks no different."""
    return unicodedata.normalize("NFC", text.strip())


def tidied(counted: Tally) -> Tally:
    """The tally with its texts made `tidy`, and without blanks."""
    texts = texts_of(counted)
    if all(texts) and texts == list(map(tidy, texts)):
        return counted
    return counted.renamed(lambda value: tidy(value) or None if isinstance(value, str) else value)


def of_one_type(counted: Tally, kind: str) -> tuple[str, Tally]:
    """A category's kind and values as a reader that saw the whole column would type them.

    They are all numbers or all times where that runs no two texts together, and otherwise all text.
    """
    if not (texts := texts_of(counted)):
        return kind, counted
    is_all_text = len(texts) == len(counted.values)
    if is_all_text and (found := time_kind(texts)):
        times = as_times(counted, found)
        if len(times.values) == len(texts):
            return found, times
    if kind != NUMBER:
        return kind, as_times(counted, kind)
    are_numbers = all(number_in(text) is not None and not has_leading_zero(text) for text in texts)
    if are_numbers and len(set(map(number_in, texts))) == len(texts):
        return kind, counted.renamed(lambda value: number_in(value) if isinstance(value, str) else value)
    return kind, counted if is_all_text else as_texts(counted)


def as_times(counted: Tally, kind: str) -> Tally:
    """The tally with its ISO 8601 texts as seconds, and without marks of a gap."""

    def seconds_of(value: Level) -> Level | None:
        if not isinstance(value, str):
            return value
        if time_kind_of(value) == kind:
            return as_level(parse(value, kind))
        return None if is_mark_of_missing(value) else value

    return counted.renamed(seconds_of)


def as_texts(counted: Tally) -> Tally:
    """The tally with each number as text, spelled as its other cells spell it."""
    known = spellings(texts_of(counted))
    return counted.renamed(lambda value: value if isinstance(value, str) else known.get(value, str(value)))
