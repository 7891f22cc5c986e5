"""The user's own loss: a function from targets and raw scores to gradients and hessians."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_array_api_obj

from gpugbdt.arithmetic.formulas import MIN_HESSIAN
from gpugbdt.arrays import Array, any_true
from gpugbdt.backends.workspace import Workspace
from gpugbdt.losses.base import Link, Loss, Objective, newton_constant
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.tables.vectors import MAX_TARGET, require


@dataclass(frozen=True)
class CustomLoss(Loss):
    """A regressor or ranker predicts its raw scores. A classifier reads them as log odds."""

    n_outputs: int = 1
    link: Link = Link.IDENTITY
    function: Callable[..., Any] | None = field(
        default=None, compare=False, repr=False, metadata={"is_saved": False}
    )
    """None in a fitted model, which can predict without it."""
    name = "custom"

    def __post_init__(self) -> None:
        object.__setattr__(self, "link", Link(self.link))

    @property
    def metric(self) -> str:
        return "rmse" if self.link is Link.IDENTITY else "log_loss"

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        self._check_function(outcomes)
        if outcomes.query_ids is not None:
            return np.zeros(1)
        return newton_constant(partial(self.call, outcomes), np.zeros(self.n_outputs), outcomes)

    def objective(self, work: Workspace, outcomes: Outcomes) -> Objective:
        self._check_function(outcomes)
        return CustomObjective(self, work, outcomes)

    def _check_function(self, outcomes: Outcomes) -> None:
        assert self.function is not None
        check_arguments(self.function, "loss", ["y", "raw"], outcomes)

    def without_code(self) -> Loss:
        return CustomLoss(self.n_outputs, self.link)

    def call(self, outcomes: Outcomes, scores: Array, targets: Array) -> tuple[Array, Array]:
        """The function's derivatives, checked, as (outputs, rows)."""
        assert self.function is not None
        raw = for_user(scores)
        result = self.function(for_user(targets), raw, *query_argument(outcomes))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"loss must return (gradient, hessian), but it returned {type(result).__name__}")
        gradients, hessians = _like(raw, result[0], "gradient"), _like(raw, result[1], "hessian")
        if outcomes.measured is not None:
            gradients, hessians = (outcomes.where_measured(part.T).T for part in (gradients, hessians))
        xp, finite = outcomes.xp, f"finite and within ±{MAX_TARGET:g}"
        require(xp.abs(gradients) <= MAX_TARGET, gradients, "The gradient that loss returns", finite)
        is_valid = (hessians >= 0) & (hessians <= MAX_TARGET)
        require(is_valid, hessians, "The hessian that loss returns", f"non-negative, {finite}")
        is_curved, has_slope = any_true(hessians > 0), any_true(gradients != 0)
        if not any(outcomes.reducer.gather(is_curved)) and any(outcomes.reducer.gather(has_slope)):
            raise ValueError(
                "The hessian that loss returns is 0 for every row. Return 1 for a loss without one"
            )
        hessians = xp.where(hessians == 0, MIN_HESSIAN, hessians)
        return tuple(part[None, :] if part.ndim == 1 else part.T for part in (gradients, hessians))


class CustomObjective(Objective):
    is_device_code = False
    loss: CustomLoss

    def write_derivatives(self) -> None:
        self.work.write_weighted(*self.loss.call(self.outcomes, self.work.scores, self.work.targets))


def for_user(values: Array) -> Array:
    """(outputs, rows) as (rows) or (rows, outputs). It is a copy, so that the user may write to it."""
    return array_namespace(values).asarray(values[0, :] if values.shape[0] == 1 else values.T, copy=True)


def query_argument(outcomes: Outcomes) -> list[Array]:
    return [] if outcomes.query_ids is None else [outcomes.xp.asarray(outcomes.query_ids, copy=True)]


def check_arguments(function: Callable[..., Any], what: str, names: list[str], outcomes: Outcomes) -> None:
    names = names if outcomes.query_ids is None else [*names, "qid"]
    try:
        inspect.signature(function).bind(*names)
    except ValueError:
        pass  # A compiled function may have no signature to check.
    except TypeError as error:
        raise TypeError(f"{what} must take ({', '.join(names)}) by position: {error}") from error


def is_one_number(value: Any) -> bool:
    return isinstance(value, int | float) or getattr(value, "shape", None) == ()


def _like(raw: Array, part: Any, name: str) -> Array:
    xp = array_namespace(raw)
    if is_one_number(part):
        return xp.full_like(raw, float(part))
    if not is_array_api_obj(part) or array_namespace(part) is not xp:
        raise TypeError(
            f"The {name} that loss returns must be an array like its arguments ({type(raw).__module__}), "
            f"not {type(part).__module__}.{type(part).__name__}"
        )
    if part.shape != raw.shape:
        raise ValueError(f"The {name} that loss returns must have shape {raw.shape}, not {part.shape}")
    return xp.astype(part, xp.float64, copy=False)
