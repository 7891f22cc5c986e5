"""Whether a column of text is a category, or numbers or dates that were read as text."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

from gpugbdt.tables.cells import NUMBER, TRUTHS, is_mark_of_missing, parse, time_kind, time_kind_of
from gpugbdt.tables.spelling import has_leading_zero

MAX_MARKS = 5
"""A column with more distinct words than this is a category, whatever numbers or dates it also has."""

MAX_NUMBERED_LEVELS = 32
"""Up to this many numbers beside a word ("2", "3", "4", "5more") may well be a category."""

_OTHERWISE = "If it is a category, list it in categorical_features."

_COMMA_NUMBER = re.compile(r"\s*[-+]?\d[\d. ]*(,\d+)+(\.\d+)?([eE][-+]?\d+)?\s*")
_LOOKALIKES = {
    "dates": re.compile(r"(\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]|[A-Za-z]{3,9} \d\d?,? )\d{1,4}([ T].*)?"),
    "amounts": re.compile(r"[-+(\u2212]?[$€£¥₹]? ?-?\d[\d,. ]*[$€£¥₹%]?[-)]?"),
}


class ColumnWarning(UserWarning):
    """A column was read in a way that the user should check."""


Note = tuple[str, str]
"""A column's name, and what was found of it."""

_held_warnings: ContextVar[list[Note] | None] = ContextVar("held_warnings", default=None)


def warn_of_columns(notes: Iterable[Note]) -> None:
    """Give one ColumnWarning for each finding, which names all the columns that share it."""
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


def _is_number(text: str) -> bool:
    try:
        parse(text, NUMBER)
    except ValueError:
        return False
    return text.lower() not in TRUTHS


def _listed(marks: Sequence[str]) -> str:
    return ", ".join(map(repr, sorted(marks)[:MAX_MARKS]))


def _warn_of_lookalikes(texts: Sequence[str], name: str) -> None:
    """Warn of amounts or dates in an unknown format, which lose their order as levels of a category."""
    if _warn_of_words_among_times(texts, name):
        return
    for what, pattern in _LOOKALIKES.items():
        if all(pattern.fullmatch(text.strip()) or is_mark_of_missing(text) for text in texts):
            examples = _listed(sorted(texts)[:2])
            finding = f"seems to hold {what}, such as {examples}. Convert them to keep their order."
            _warn(name, f"is read as a category, but it {finding}")
            return


def _warn(name: str, finding: str) -> None:
    warn_of_columns([(name, f"{finding} {_OTHERWISE}")])


def warn_of_single_rows(example: str, name: str) -> None:
    """Warn of a category in which most rows have a level of their own, from which trees learn nothing."""
    finding = (
        "teaches the model next to nothing: it is read as a category, and most of its cells, such as "
        f"{example!r:.60}, are the only one of their level. If it stands for numbers or dates, convert it. "
        "If it is an identifier or free text, drop it or turn it into features."
    )
    _warn(name, finding)


def _warn_of_words_among_times(texts: Sequence[str], name: str) -> bool:
    """Warn if only a few texts keep a column from being ISO 8601 times. Returns whether it did."""
    others = (text for text in texts if not time_kind_of(text) and not is_mark_of_missing(text))
    words = list(islice(others, MAX_MARKS + 1))
    if len(words) > MAX_MARKS or sum(bool(time_kind_of(text)) for text in texts) <= len(words):
        return False
    finding = f"holds dates or times but for {_listed(words)}. Replace those with times or with gaps."
    if not words:
        finding = "mixes kinds of time, such as with and without a time zone. Write them all alike."
    _warn(name, f"is read as a category, but it {finding}")
    return True


def kind_of_text(texts: Sequence[str], n_numbers: int, name: str) -> str | None:
    """The kind of a column with these distinct texts and `n_numbers` numbers. None is a category."""
    if not n_numbers and (kind := time_kind(texts)):
        return kind
    if all(text.lower() in TRUTHS or is_mark_of_missing(text) for text in texts) and any(
        text.lower() in TRUTHS for text in texts
    ):
        return NUMBER

    gaps: list[str] = []
    numbers: list[str] = []
    commas: list[str] = []
    words: list[str] = []
    for text in texts:
        if is_mark_of_missing(text):
            gaps.append(text)
        elif _is_number(text):
            numbers.append(text)
        else:
            (commas if _COMMA_NUMBER.fullmatch(text) else words).append(text)
            if len(words) > MAX_MARKS:
                _warn_of_lookalikes(texts, name)
                return None
    count = n_numbers + len(numbers) + len(commas)
    if count <= len(words):
        if not n_numbers:
            _warn_of_words_among_times(texts, name)
        return None
    if not commas and any(map(has_leading_zero, numbers)):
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
