"""From the values of a categorical column to the codes of its levels. Any other value becomes NaN."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array
from gpugbdt.compiling import compiled
from gpugbdt.lazy import cached_property
from gpugbdt.tables.cells import (
    KINDS,
    NUMBER,
    Level,
    interpret,
    is_mark_of_missing,
    is_missing,
    parse,
    time_kind_of,
)
from gpugbdt.tables.spelling import has_leading_zero, number_in, sole_texts, spellings, tidy
from gpugbdt.tables.tally import as_written

_KEY_TYPES: dict[str, Any] = {"f": np.float64, "i": np.int64, "u": np.uint64}


class Coder:
    """Finds a value's level exactly, or else the only level that is the same value written another way."""

    def __init__(self, levels: tuple[Level, ...], kind: str) -> None:
        self.levels, self.kind = levels, kind
        self._texts = [level for level in levels if isinstance(level, str)]
        exact = {level: float(code) for code, level in enumerate(levels)}
        numbers = {number: exact[text] for number, text in spellings(self._texts).items()}
        numbers |= {level: code for level, code in exact.items() if not isinstance(level, str)}
        self.codes: dict[Any, float] = (_float32_twins(numbers) if kind == NUMBER else {}) | numbers | exact
        """The code of each level, and of each other number that stands for one."""
        self.is_empty = not numbers and all(map(is_mark_of_missing, self._texts))
        """Whether the training column held nothing but gaps and their marks, so that any value may come."""
        self.takes_numbers = bool(numbers) or self.is_empty
        self.has_fine_integers = any(isinstance(number, int) and not _is_float(number) for number in numbers)
        self._own_types = (str, int, float) if kind == NUMBER else (str,)
        self._keys: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def code_of(self, value: Any) -> float:
        if type(value) in self._own_types and value in self.codes:
            return self.codes[value]
        if is_missing(value):
            return math.nan
        plain, kind = interpret(value)
        if isinstance(plain, str):
            return self._code_of_text(plain)
        self.check(kind, repr(value))
        return self.codes.get(plain, math.nan)

    def _code_of_text(self, text: str) -> float:
        if text in self.codes:
            return self.codes[text]
        if not (text := text.strip()):
            return math.nan
        for key_of, levels in self._loose_levels:
            if (key := key_of(text)) in levels:
                return self.codes.get(levels[key], math.nan)
        if self.kind != NUMBER:
            if kind := time_kind_of(text):
                self.check(kind, repr(text))
            return self.codes.get(parse(text, kind), math.nan) if kind else math.nan
        code = self.codes.get(number_in(text), math.nan)
        # Where a reader kept both as text, "0501" and "501" are different codes.
        is_text = code >= 0 and isinstance(level := self.levels[int(code)], str)
        return math.nan if is_text and (has_leading_zero(text) or has_leading_zero(str(level))) else code

    @cached_property
    def _loose_levels(self) -> list[tuple[Callable[[str], str], dict[str, str | None]]]:
        """The levels by their tidy text, and then by that without its case."""
        keys: list[Callable[[str], str]] = [tidy, lambda text: tidy(text).casefold()]
        return [(key_of, sole_texts(self._texts, key_of)) for key_of in keys]

    def check(self, kind: str | None, found: str) -> None:
        """Refuse values of another kind than the levels: a number given for text is most likely its code."""
        if not (self.is_empty or (self.takes_numbers and kind == self.kind)):
            expected = "text" if isinstance(self.levels[0], str) else KINDS[self.kind]
            raise ValueError(
                f"its levels are {expected}, such as {self.levels[0]!r}, but it holds {found}. "
                "Pass the values that the model was fitted on, not their codes"
            )

    def keys(self, key_type: str) -> tuple[np.ndarray, np.ndarray]:
        """The known numbers that a dtype holds, ascending, and their codes. A last pair ends a search."""
        if key_type not in self._keys:
            numbers = sorted(number for number in self.codes if not isinstance(number, str))
            if key_type == "f":
                held = [level for level in numbers if abs(level) == math.inf or _is_float(level)]
            else:
                limits = np.iinfo(_KEY_TYPES[key_type])
                held = [n for n in numbers if isinstance(n, int) and limits.min <= n <= limits.max]
            codes = np.array([*(self.codes[level] for level in held), math.nan], np.float32)
            self._keys[key_type] = np.array([*held, 0], _KEY_TYPES[key_type]), codes
        return self._keys[key_type]

    def encode(self, values: Array) -> Array:
        """float32 codes for an array of numbers, on its device."""
        if isinstance(values, np.ndarray):
            keys, codes = self.keys(values.dtype.kind if values.dtype.kind in _KEY_TYPES else "i")
            return _look_up(values.astype(keys.dtype), keys, codes)
        xp = array_namespace(values)
        is_real, is_unsigned = xp.isdtype(values.dtype, "real floating"), values.dtype == xp.uint64
        keys, codes = (
            xp.asarray(array, device=device(values))
            for array in self.keys("f" if is_real else "u" if is_unsigned else "i")
        )
        probes = xp.astype(values, keys.dtype)
        places = (
            xp.searchsorted(keys[:-1], probes) if keys.shape[0] > 1 else xp.zeros_like(probes, dtype=xp.int64)
        )
        return xp.where(xp.take(keys, places) == probes, xp.take(codes, places), codes[-1])


def _float32_twins(codes: dict[Any, float]) -> dict[float, float]:
    """Each fractional level as float32 rounds it, and as that prints, unless two levels round alike."""
    fractions = [number for number in codes if isinstance(number, float) and math.isfinite(number)]
    if not fractions:
        return {}
    narrow, first, counts = np.unique(np.array(fractions, np.float32), return_index=True, return_counts=True)
    twins = {}
    for place, rounded, written, count in zip(
        first, narrow.tolist(), as_written(narrow).tolist(), counts, strict=True
    ):
        if count == 1 and not rounded.is_integer():
            twins[rounded] = twins[written] = codes[fractions[place]]
    return twins


def _is_float(number: float) -> bool:
    return abs(number) < 1.7e308 and float(number) == number


@compiled
def _look_up(values: np.ndarray, keys: np.ndarray, codes: np.ndarray) -> np.ndarray:
    found = np.empty(len(values), np.float32)
    n_keys = len(keys) - 1
    for row in range(len(values)):
        value = values[row]
        # Levels are often consecutive integers, whose place needs no search.
        guess = float(value) - float(keys[0])
        place = int(guess) if 0 <= guess < n_keys else 0
        if keys[place] != value:
            place, size = 0, n_keys
            while size > 1:
                half = size // 2
                place += half if keys[place + half] <= value else 0
                size -= half
        found[row] = codes[place] if keys[place] == value else np.nan
    return found
