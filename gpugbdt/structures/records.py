"""Tables of named fields that array code, Numba and CUDA can all read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from gpugbdt.arrays import Array, Namespace


@dataclass(frozen=True)
class Fields:
    integers: Sequence[str]
    reals: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Records:
    """The array API has no structs, so fields lie along the last axis of an int64 and a float64 array.

    A kernel sees each of the two as an array of structs. `records["name"]` is a view of one field.
    """

    fields: Fields
    integers: Array
    reals: Array

    @classmethod
    def zeros(cls, fields: Fields, shape: tuple[int, ...], xp: Namespace, device: object) -> Self:
        return cls(
            fields,
            xp.zeros((*shape, len(fields.integers)), dtype=xp.int64, device=device),
            xp.zeros((*shape, len(fields.reals)), dtype=xp.float64, device=device),
        )

    def _locate(self, name: str) -> tuple[Array, int]:
        if name in self.fields.reals:
            return self.reals, self.fields.reals.index(name)
        return self.integers, self.fields.integers.index(name)

    def __getitem__(self, name: str) -> Array:
        array, position = self._locate(name)
        return array[..., position]

    def __setitem__(self, name: str, values: Array) -> None:
        array, position = self._locate(name)
        array[..., position] = values

    def span(self, first: str, last: str) -> Array:
        """A view of the neighbouring fields from `first` to `last`."""
        array, start = self._locate(first)
        return array[..., start : self._locate(last)[1] + 1]
