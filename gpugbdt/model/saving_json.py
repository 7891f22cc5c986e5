"""Strict JSON files, and the spelling in them of what JSON has no type for."""

import json
import math
import os
from collections.abc import Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from gpugbdt.model.files import write_whole

MAX_FILE_BYTES = 2**31
MAX_NESTING = 16
NOT_FINITE = ("inf", "-inf", "nan")


class ModelFileError(ValueError):
    """A saved model is damaged, or is of a version that this one cannot read."""


def expect(holds: Any, problem: str) -> None:
    if not holds:
        raise ModelFileError(problem)


def member(parent: Any, key: str, *types: type) -> Any:
    """A member of an object, of exactly one of the types if any are given."""
    expect(isinstance(parent, dict) and key in parent, f'"{key}" is missing')
    expect(not types or type(parent[key]) in types, f'"{key}" cannot be a {type(parent[key]).__name__}')
    return parent[key]


@dataclass(frozen=True)
class Unsaved:
    """Stands where a parameter held code, so that fitting again cannot silently go without it."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, which is code and so was not saved: give it again with set_params>"


def to_plain(value: Any) -> Any:
    """A value in JSON's types. What JSON lacks becomes an object whose one key says what it holds."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, Mapping):
        return {"dict": [[to_plain(key), to_plain(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": list(map(to_plain, value))}
    if isinstance(value, list | range | Set):
        return list(map(to_plain, sorted(value, key=repr) if isinstance(value, Set) else value))
    for method in ("tolist", "to_list"):
        if hasattr(value, method):
            return to_plain(getattr(value, method)())
    name = value.name if isinstance(value, Unsaved) else getattr(value, "__name__", type(value).__name__)
    return {"unsaved": str(name)}


def from_plain(plain: Any, depth: int = 0) -> Any:
    expect(depth <= MAX_NESTING, f"a value is nested more than {MAX_NESTING} deep")
    if isinstance(plain, list):
        return [from_plain(item, depth + 1) for item in plain]
    if not isinstance(plain, dict):
        return plain
    match list(plain.items()):
        case [("float", str(text))] if text in NOT_FINITE:
            return float(text)
        case [("tuple", list(items))]:
            return tuple(from_plain(items, depth))
        case [("unsaved", str(name))]:
            return Unsaved(name)
        case [("dict", list(pairs))] if all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            try:
                return dict(from_plain(pairs, depth))
            except TypeError as error:
                raise ModelFileError(f"a dict has a key that cannot be one ({error})") from error
    raise ModelFileError(f"an object with the keys {list(plain)[:5]} is not a value")


def _listed(array: np.ndarray) -> list[Any]:
    """An array as a JSON list, with NaN as null and the infinities as text."""
    if array.dtype == np.float32:
        # Through the shortest digits of each, unless rounding them twice would give another float32.
        short = array.astype(str).astype(np.float64)
        array = np.where(short.astype(np.float32) == array, short, array)
    items = array.tolist()
    if array.dtype.kind == "f":
        for place in np.flatnonzero(~np.isfinite(array)).tolist():
            items[place] = None if math.isnan(items[place]) else str(items[place])
    return items


def array_member(parent: Any, key: str, dtype: type) -> np.ndarray:
    """A member of an object as a new vector. A file holds it as a list, and a pickle as an array."""
    items, kind = member(parent, key), np.dtype(dtype).kind
    problem = f'"{key}" must be a list of {np.dtype(dtype).name} values'
    if isinstance(items, np.ndarray):
        expect(items.ndim == 1 and items.dtype.name == np.dtype(dtype).name, problem)
    else:
        allowed: set[type] = (
            {float, int, str, type(None)} if kind == "f" else {bool} if kind == "b" else {int}
        )
        expect(isinstance(items, list) and (found := set(map(type, items))) <= allowed, problem)
        expect(str not in found or all(item in NOT_FINITE for item in items if type(item) is str), problem)
    try:
        with np.errstate(over="ignore"):
            return np.array(items, dtype)
    except OverflowError as error:
        raise ModelFileError(problem) from error


def write_json(document: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Write the whole file or none of it, with each member of the document on its own line."""
    lines = (
        f'"{key}":'
        + json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_listed)
        for key, value in document.items()
    )
    # A lone surrogate has no UTF-8 form, and Python's escape for it is also JSON's.
    content = ("{\n" + ",\n".join(lines) + "\n}\n").encode("utf-8", "backslashreplace")
    expect(len(content) <= MAX_FILE_BYTES, f"it takes more than the {MAX_FILE_BYTES:,} bytes of a model file")
    write_whole(path, content)


def _refuse(token: str) -> NoReturn:
    raise ValueError(f"{token} is not JSON")


def read_json(path: str | os.PathLike[str]) -> Any:
    expect(os.path.getsize(path) <= MAX_FILE_BYTES, f"it is larger than {MAX_FILE_BYTES:,} bytes")
    try:
        return json.loads(Path(path).read_bytes(), parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"it is not whole, valid JSON ({error})") from error
