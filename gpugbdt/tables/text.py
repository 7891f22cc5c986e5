"""Whether a column of text is a category, or numbers or dates that were read as text."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from gpugbdt.tables.cells import DATETIME, INSTANT, NUMBER, is_mark_of_missing, parse

MAX_MARKS = 5
"""With more distinct words than this, a column is a category that has some numbers among its levels."""

MAX_NUMBERED_LEVELS = 32
"""Up to this many numbers beside a word ("2", "3", "4", "5more") may well be a category."""

_OTHERWISE = "If it is a category, list it in categorical_features."

_COMMA_NUMBER = re.compile(r"\s*[-+]?\d[\d. ]*(,\d+)+(\.\d+)?([eE][-+]?\d+)?\s*")
_LOOKALIKES = {
    "dates": re.compile(r"(\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]|[A-Za-z]{3,9} \d\d?,? )\d{1,4}([ T].*)?"),
    "amounts": re.compile(r"[-+(\u2212]?[$€£¥₹]? ?-?\d[\d,. ]*[$€£¥₹%]?[-)]?"),
}
_ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")


class ColumnWarning(UserWarning):
    """A column was read in a way that the user should check."""


Note = tuple[str, str]
"""A column's name, and what was found of it."""

_held_warnings: ContextVar[list[Note] | None] = ContextVar("held_warnings", default=None)


def warn_of_columns(notes: Iterable[Note]) -> None:
    """Columns with the same finding share one warning."""
    if (held := _held_warnings.get()) is not None:
        held.extend(notes)
        return
    names: dict[str, list[str]] = {}
    for name, finding in dict.fromkeys(notes):
        names.setdefault(finding, []).append(repr(name))
    for finding, (first, *others) in names.items():
        also = f" The same goes for {', '.join(others)}." if others else ""
        warnings.warn(f"Column {first} {finding}{also}", ColumnWarning, 2)


@contextmanager
def holding_warnings() -> Iterator[list[Note]]:
    """Collects this thread's column warnings, to give them together or for a worker to pass to its client."""
    held: list[Note] = []
    token = _held_warnings.set(held)
    try:
        yield held
    finally:
        _held_warnings.reset(token)


def _parses(text: str, kind: str) -> bool:
    try:
        parse(text, kind)
    except ValueError:
        return False
    return True


def _listed(marks: Sequence[str]) -> str:
    return ", ".join(map(repr, sorted(marks)[:MAX_MARKS]))


def _warn_of_lookalikes(texts: Sequence[str], name: str) -> None:
    """As a category they lose their order, but their format cannot be known."""
    for what, pattern in _LOOKALIKES.items():
        if all(pattern.fullmatch(text.strip()) or is_mark_of_missing(text) for text in texts):
            finding = f"seems to hold {what}, such as {_listed(texts[:2])}. Convert them to keep their order."
            _warn(name, f"is read as a category, but it {finding}")
            return


def _warn(name: str, finding: str) -> None:
    warn_of_columns([(name, f"{finding} {_OTHERWISE}")])


def kind_of_text(texts: Sequence[str], n_numbers: int, name: str) -> str | None:
    """The kind of a column with these distinct texts and `n_numbers` other values. None is a category."""
    if not n_numbers and any(_ISO_DATE.match(text) for text in texts[: 2 * MAX_MARKS]):
        for kind in (DATETIME, INSTANT):
            if all(is_mark_of_missing(t) or (_ISO_DATE.match(t) and _parses(t, kind)) for t in texts):
                return kind

    gaps: list[str] = []
    numbers: list[str] = []
    commas: list[str] = []
    words: list[str] = []
    for text in texts:
        if is_mark_of_missing(text):
            gaps.append(text)
        elif _parses(text, NUMBER):
            numbers.append(text)
        else:
            (commas if _COMMA_NUMBER.fullmatch(text) else words).append(text)
            if len(words) > MAX_MARKS:
                _warn_of_lookalikes(texts, name)
                return None
    count = n_numbers + len(numbers) + len(commas)
    if count <= len(words):
        return None
    # Digits alone that someone kept as text are codes, like postcodes.
    if not (n_numbers or gaps or commas or words) and all(text.isdigit() for text in numbers):
        return None

    if commas:
        raise ValueError(
            f"it holds numbers with a comma, such as {_listed(commas)}, which may mark decimals or "
            f'thousands. Say which when you read the file (pandas: decimal=","). {_OTHERWISE}'
        )
    if words:
        finding = f"holds numbers but for {_listed(words + gaps)}. Replace those with numbers or with gaps."
        if count > MAX_NUMBERED_LEVELS:
            raise ValueError(f"it {finding} {_OTHERWISE}")
        _warn(name, f"is read as a category, but it {finding}")
        return None
    if gaps:
        _warn(name, f"holds numbers but for {_listed(gaps)}, so it is read as numbers with those as missing.")
    return NUMBER
