"""Losses as plain data, for saving and export."""

import math
from dataclasses import fields
from typing import Any

from gpugbdt.losses.base import Link, Loss
from gpugbdt.losses.classification import AdaBoost, Exponential, Logistic, Softmax
from gpugbdt.losses.custom import CustomLoss
from gpugbdt.losses.line_search import AbsoluteError, Huber, Quantile
from gpugbdt.losses.ranking import LambdaRank
from gpugbdt.losses.regression import Gamma, Poisson, Shares, SquaredError, Tweedie
from gpugbdt.losses.spread import Normal
from gpugbdt.losses.survival import AcceleratedFailure, Cox

LOSSES: dict[str, type[Loss]] = {
    loss.name: loss
    for loss in (
        *(SquaredError, AbsoluteError, Huber, Quantile, Poisson, Gamma, Tweedie, Shares, Normal),
        *(Logistic, Softmax, Exponential, AdaBoost, LambdaRank, Cox, AcceleratedFailure, CustomLoss),
    )
}


def _is_count(value: Any) -> bool:
    return type(value) is int and 1 <= value < 2**20


def _is_level(value: Any) -> bool:
    return type(value) is float and 0 < value < 1


def _ascends(value: Any) -> bool:
    are_floats = isinstance(value, list) and all(type(own) is float and math.isfinite(own) for own in value)
    return are_floats and value == sorted(value)


_VALID_FIELDS = {
    "baseline_times": _ascends,
    "baseline_log_hazards": _ascends,
    "risk_factor": lambda value: type(value) is float and 1 <= value < math.inf,
    "n_outputs": _is_count,
    "n_targets": _is_count,
    "level": _is_level,
    "levels": lambda value: isinstance(value, list) and len(value) > 0 and all(map(_is_level, value)),
    "power": lambda value: type(value) in (int, float) and 1 <= value <= 2,
    "link": lambda value: value in list(Link) and value != Link.FIRST,
}


def _saved_fields(loss: Any) -> list[str]:
    return [field.name for field in fields(loss) if field.metadata.get("is_saved", True)]


def describe_loss(loss: Loss) -> dict[str, Any]:
    """Its `name`, `link`, `n_outputs` and own fields, in JSON's types. The user's function is left out."""
    own = {name: getattr(loss, name) for name in _saved_fields(loss)}
    own = {name: list(value) if isinstance(value, tuple) else value for name, value in own.items()}
    return {"name": loss.name, **own, "link": loss.link.value, "n_outputs": loss.n_outputs}


def loss_from(description: Any) -> Loss:
    """The loss that `describe_loss` described. Anything else raises ValueError."""
    name = description.get("name") if isinstance(description, dict) else None
    if not isinstance(name, str) or name not in LOSSES:
        raise ValueError(f"The loss must be one of {', '.join(LOSSES)}, not {description!r}")
    own = {field: description.get(field) for field in _saved_fields(LOSSES[name])}
    for field, value in own.items():
        if not _VALID_FIELDS[field](value):
            raise ValueError(f"The {name} loss cannot have {field}={value!r:.80}")
    loss = LOSSES[name](**{field: tuple(v) if isinstance(v, list) else v for field, v in own.items()})
    if describe_loss(loss) != description:
        raise ValueError(f"The loss should read {describe_loss(loss)!r}, not {description!r}")
    return loss
