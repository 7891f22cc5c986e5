"""From the values of a categorical column to the codes of its levels. Any other value becomes NaN."""

import math
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array
from gpugbdt.compiling import compiled
from gpugbdt.tables.cells import KINDS, NUMBER, Level, interpret, is_missing, parse

_KEY_TYPES: dict[str, Any] = {"f": np.float64, "i": np.int64, "u": np.uint64}


class Coder:
    def __init__(self, levels: tuple[Level, ...], kind: str) -> None:
        self.levels, self.kind = levels, kind
        self.codes = {level: float(code) for code, level in enumerate(levels)}
        self.has_text = bool(levels) and isinstance(levels[-1], str)
        self.has_numbers = bool(levels) and not isinstance(levels[0], str)
        self.has_fine_integers = any(isinstance(level, int) and not _is_float(level) for level in levels)
        self._own_types = (str, int, float) if kind == NUMBER else (str,)
        self._keys: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def code_of(self, value: Any) -> float:
        if type(value) in self._own_types and value in self.codes:
            return self.codes[value]
        if is_missing(value):
            return math.nan
        plain, kind = interpret(value)
        if isinstance(plain, str) and self.kind != NUMBER:
            plain, kind = parse(plain, self.kind), self.kind
        self.check(kind, repr(value))
        return self.codes.get(plain, math.nan)

    def check(self, kind: str | None, found: str) -> None:
        """A number given for text may be a code or that text, so it is refused, as is the reverse."""
        if self.levels and not (self.has_text if kind is None else self.has_numbers and kind == self.kind):
            expected = KINDS[self.kind] if self.has_numbers else "text"
            raise ValueError(
                f"its levels are {expected}, such as {self.levels[0]!r}, but it holds {found}. "
                "Pass the values that the model was fitted on, not their codes or another spelling"
            )

    def keys(self, key_type: str) -> tuple[np.ndarray, np.ndarray]:
        """The levels that a type holds exactly, ascending, and their codes. One more pair ends a search."""
        if key_type not in self._keys:
            numbers = [level for level in self.levels if not isinstance(level, str)]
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
        wide = xp.astype(values, keys.dtype)
        places = (
            xp.searchsorted(keys[:-1], wide) if keys.shape[0] > 1 else xp.zeros_like(wide, dtype=xp.int64)
        )
        return xp.where(xp.take(keys, places) == wide, xp.take(codes, places), codes[-1])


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
