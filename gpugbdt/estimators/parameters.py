"""The parameters of every estimator, and the values that each may take."""

import math
import re
from collections.abc import Callable
from dataclasses import Field, dataclass, fields
from numbers import Integral, Real
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

import numpy as np
from sklearn.base import BaseEstimator

from gpugbdt.estimators.foreign_names import unknown_parameters
from gpugbdt.porting import advice
from gpugbdt.runs.deriving import KINDS
from gpugbdt.runs.strategy import TREE_PER_OUTPUT, VECTOR_LEAVES
from gpugbdt.runs.tree_rules import is_list
from gpugbdt.tables.vectors import MAX_TARGET

Estimator = TypeVar("Estimator", bound="Parameters")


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


def list_of(allowed: Allowed, description: str, least: int = 1) -> Allowed:
    def accepts(value: Any) -> bool:
        is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
        return is_list and len(value) >= least and all(map(allowed.accepts, value))

    return Allowed(f"a list of {description}", accepts)


NONE = Allowed("None", lambda value: value is None)
FINITE = Allowed("a finite number", lambda value: _is_number(value) and abs(value) < math.inf)
TARGET = Allowed(
    f"a finite number within ±{MAX_TARGET:g}", lambda value: _is_number(value) and abs(value) <= MAX_TARGET
)
NON_NEGATIVE = Allowed("a finite number of 0 or more", lambda value: FINITE.accepts(value) and value >= 0)
POSITIVE = Allowed("a finite number above 0", lambda value: FINITE.accepts(value) and value > 0)
FRACTION = Allowed("a fraction above 0 and up to 1", lambda value: _is_number(value) and 0 < value <= 1)
LEVEL = Allowed("a number above 0 and below 1", lambda value: _is_number(value) and 0 < value < 1)
FLAG = Allowed("True or False", lambda value: isinstance(value, Integral | np.bool_) and value in (0, 1))
FUNCTION = Allowed("a function", callable)
METRIC = Allowed("a metric's name", lambda value: isinstance(value, str)) | FUNCTION
COLUMN_NAME = Allowed("a column's name", lambda value: isinstance(value, str))
RANDOM_STATE = Allowed("a RandomState", lambda value: isinstance(value, np.random.RandomState))
LIST = Allowed("a list", is_list)
COLLECTION = Allowed("a list or a dict", lambda value: is_list(value) or isinstance(value, dict))
OFF = Allowed("False", lambda value: isinstance(value, bool | np.bool_) and not value)
SPLITTER = Allowed(
    "a scikit-learn splitter or a list of (train, test) row numbers",
    lambda value: (
        hasattr(value, "get_n_splits")
        or (isinstance(value, list | tuple) and all(is_list(fold) and len(fold) == 2 for fold in value))
    ),
)
DEVICE = Allowed(
    "'auto', 'cpu', 'cuda' or 'cuda:N'",
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", value)),
)


def allowed_for(declared: Field[Any]) -> Allowed:
    """It is kept in the annotation, so that an editor shows the parameter's plain default."""
    allowed = get_args(declared.type)[1]
    return allowed | NONE if declared.default is None else allowed


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters(BaseEstimator):
    """Where None means "chosen from the data", `fitting/defaults.py` chooses."""

    effort: Annotated[str, one_of("normal", "high")] = "normal"
    n_estimators: Annotated[int | None, integer(1)] = None
    learning_rate: Annotated[float | None, POSITIVE] = None
    base_score: Annotated[float | None, TARGET] = None
    warm_start: Annotated[bool, FLAG] = False

    max_depth: Annotated[int | str | None, integer(1) | one_of("auto") | NONE] = "auto"
    max_leaf_nodes: Annotated[int | None, integer(2, 2**17)] = None
    min_samples_split: Annotated[int, integer(2)] = 2
    min_samples_leaf: Annotated[int, integer(1)] = 1
    max_bin: Annotated[int, integer(2, 65_535)] = 256
    multi_strategy: Annotated[str | None, one_of(TREE_PER_OUTPUT, VECTOR_LEAVES)] = None

    reg_lambda: Annotated[float | None, NON_NEGATIVE] = None
    reg_alpha: Annotated[float, NON_NEGATIVE] = 0.0
    gamma: Annotated[float, NON_NEGATIVE] = 0.0
    min_child_weight: Annotated[float | None, NON_NEGATIVE] = None
    max_delta_step: Annotated[float | None, NON_NEGATIVE] = None
    category_smoothing: Annotated[float | None, NON_NEGATIVE] = None

    subsample: Annotated[float | None, FRACTION] = None
    sampling_method: Annotated[str | None, one_of("uniform", "gradient_based")] = None
    colsample_bytree: Annotated[float, FRACTION] = 1.0
    max_features: Annotated[int | float | str | None, integer(1) | FRACTION | one_of("sqrt", "log2")] = None
    splitter: Annotated[str | None, one_of("best", "random")] = None
    random_state: Annotated[int | np.random.RandomState | None, integer(0, 2**32 - 1) | RANDOM_STATE] = None

    categorical_features: Annotated[Any, LIST] = None
    offset_column: Annotated[str | int | None, COLUMN_NAME | integer(0)] = None
    monotone_constraints: Annotated[Any, COLLECTION] = None
    interaction_constraints: Annotated[Any, LIST] = None
    derived_features: Annotated[
        Any, OFF | list_of(one_of(*KINDS), " and ".join(map(repr, KINDS)), least=0)
    ] = None

    cv: Annotated[Any, integer(2, 1000) | LEVEL | SPLITTER] = None
    eval_metric: Annotated[Any, METRIC | list_of(METRIC, "them")] = None
    early_stopping_rounds: Annotated[int | None, integer(1)] = None
    validation_fraction: Annotated[float | None, LEVEL] = None
    callbacks: Annotated[Any, list_of(FUNCTION, "functions", least=0)] = None
    verbose: Annotated[int | None, FLAG | integer(2)] = None

    device: Annotated[str, DEVICE] = "auto"
    kernels: Annotated[str, one_of("tuned", "reference")] = "tuned"
    n_jobs: Annotated[int | None, integer(1, 4096) | integer(-4096, -1)] = None

    def set_params(self: Estimator, **params: Any) -> Estimator:
        """Change the parameters that `params` names. If a name is unknown, none changes."""
        known = frozenset(self._get_param_names())
        if not all(name.partition("__")[0] in known for name in params):
            raise ValueError(unknown_parameters(self, params, known))
        return super().set_params(**params)

    def _given(self) -> dict[str, Any]:
        """The checked parameters of one fit. A `RandomState` gives one seed for all folds or workers."""
        given, foreign = {}, advice.on_values({own.name: getattr(self, own.name) for own in fields(self)})
        edits = advice.edits(foreign) if foreign else ""
        for declared in fields(self):
            allowed, value = allowed_for(declared), getattr(self, declared.name)
            if not allowed.accepts(value):
                raise ValueError(f"{declared.name} must be {allowed.description}, not {value!r}{edits}")
            if isinstance(value, np.random.RandomState):
                value = value.randint(2**32, dtype=np.int64)
            # A narrow NumPy integer would overflow in a count of bytes.
            given[declared.name] = value.item() if isinstance(value, np.generic) else value
        if foreign:
            raise ValueError(f"{type(self).__name__} has values that are another library's.{edits}")
        if (
            given["validation_fraction"]
            and not given["early_stopping_rounds"]
            and given["eval_metric"] is None
        ):
            raise ValueError(
                "validation_fraction holds rows out for early stopping: set early_stopping_rounds too"
            )
        if given["effort"] == "high" and (given["early_stopping_rounds"] or given["validation_fraction"]):
            raise ValueError(
                'With effort="high", folds choose when each member stops. Leave out early_stopping_rounds '
                "and validation_fraction, and give cv for folds of your own"
            )
        if is_list(kinds := given["derived_features"]):
            given["derived_features"] = [kind for kind in KINDS if kind in kinds]
        return given
