"""The few functions that formulas need beyond operators, for arrays and for compiled scalars."""

import math
from collections.abc import Callable
from typing import Any

from array_api_compat import array_namespace
from numba import types

from gpugbdt.arrays import Array
from gpugbdt.compiling.pipeline import define_callee


def maximum(first: Array, second: Array) -> Array:
    return array_namespace(first, second).maximum(first, second)


def minimum(first: Array, second: Array) -> Array:
    return array_namespace(first, second).minimum(first, second)


def sqrt(values: Array) -> Array:
    return array_namespace(values).sqrt(values)


def where(condition: Array, first: Array, second: Array) -> Array:
    return array_namespace(condition).where(condition, first, second)


def _on_scalars(function: Callable[..., Array], scalar_form: Callable[..., Any]) -> None:
    define_callee(function, scalar_form, is_inlined=True, takes=(types.Number, types.Boolean))


_on_scalars(maximum, lambda first, second: first if first > second else second)
_on_scalars(minimum, lambda first, second: first if first < second else second)
_on_scalars(sqrt, lambda values: math.sqrt(values))
_on_scalars(where, lambda condition, first, second: first if condition else second)
