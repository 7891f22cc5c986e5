"""The parameters of every estimator, and the values that each may take."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator


class Allowed(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(lowest: int, highest: int = 2**31 - 1) -> Allowed:
    return Allowed(
        f"an integer from {lowest} to {highest:,}",
        lambda value: _is_number(value, Integral) and lowest <= value <= highest,
    )


def one_of(*names: str) -> Allowed:
    return Allowed(" or ".join(map(repr, names)), lambda value: isinstance(value, str) and value in names)


NONE = Allowed("None", lambda value: value is None)
FINITE = Allowed("a finite number", lambda value: _is_number(value) and math.isfinite(value))
NON_NEGATIVE = Allowed("a finite number of 0 or more", lambda value: FINITE.accepts(value) and value >= 0)
POSITIVE = Allowed("a finite number above 0", lambda value: FINITE.accepts(value) and value > 0)
FRACTION = Allowed("a fraction above 0 and up to 1", lambda value: _is_number(value) and 0 < value <= 1)
COLLECTION = Allowed(
    "a list or a dict", lambda value: hasattr(value, "__len__") and not isinstance(value, str)
)
DEVICE = Allowed(
    "'auto', 'cpu', 'cuda' or 'cuda:N'",
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", value)),
)


def parameter(default: Any, allowed: Allowed) -> Any:
    return field(default=default, metadata={"allowed": allowed | NONE if default is None else allowed})


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters(BaseEstimator):
    """Where None means "chosen from the data", `defaults.py` chooses."""

    n_estimators: int | None = parameter(None, integer(1))
    learning_rate: float | None = parameter(None, POSITIVE)
    base_score: float | None = parameter(None, FINITE)

    max_depth: int | None = parameter(6, integer(1) | NONE)
    max_leaf_nodes: int | None = parameter(None, integer(2, 2**17))
    min_samples_split: int = parameter(2, integer(2))
    min_samples_leaf: int = parameter(1, integer(1))
    max_bin: int = parameter(256, integer(2, 65_535))

    reg_lambda: float | None = parameter(None, NON_NEGATIVE)
    reg_alpha: float = parameter(0.0, NON_NEGATIVE)
    gamma: float = parameter(0.0, NON_NEGATIVE)
    min_child_weight: float | None = parameter(None, NON_NEGATIVE)
    max_delta_step: float | None = parameter(None, NON_NEGATIVE)
    category_smoothing: float | None = parameter(None, NON_NEGATIVE)

    subsample: float | None = parameter(None, FRACTION)
    colsample_bytree: float = parameter(1.0, FRACTION)
    max_features: int | float | str | None = parameter(None, integer(1) | FRACTION | one_of("sqrt", "log2"))
    random_state: int | None = parameter(None, integer(0, 2**32 - 1))

    categorical_features: Any = parameter(None, COLLECTION)
    monotone_constraints: Any = parameter(None, COLLECTION)
    interaction_constraints: Any = parameter(None, COLLECTION)

    device: str = parameter("auto", DEVICE)
    kernels: str = parameter("tuned", one_of("tuned", "reference"))
    n_jobs: int | None = parameter(None, integer(1, 4096) | integer(-4096, -1))

    def _check_parameters(self) -> None:
        for declared in fields(self):
            allowed, value = declared.metadata["allowed"], getattr(self, declared.name)
            if not allowed.accepts(value):
                raise ValueError(f"{declared.name} must be {allowed.description}, not {value!r}")
