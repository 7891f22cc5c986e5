"""The values of the parameters that the user left to the data. docs/defaults.md states the same rule.

The number of rounds times the learning rate is a fit's *length*. It decides how closely the model follows
the training rows, so the rule chooses a length, and then shares it out over the rounds.
"""

import math
from typing import Any

import numpy as np

from gpugbdt.arrays import to_host
from gpugbdt.estimators.tails import Tails, measure_tails
from gpugbdt.losses.base import Link, Loss
from gpugbdt.losses.classification import AdaBoost
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.regression import Deviance, SquaredError

MAX_LOG_STEP = 0.7
"""Under a log link, a Newton step on a few large counts overshoots without limit. This about doubles."""

MIN_ROWS = 100
"""Smaller tables get the defaults of this size, so that repeating a row is the same as weighting it."""
SMALL_ROWS = 1000
"""Below this, nothing is sampled."""
MIN_SAMPLED_FEATURES = 4
"""With fewer, a node that samples would be left one feature, and no choice."""

TYPICAL_ROWS, TYPICAL_DEPTH, MAX_COUNTED_DEPTH = 10_000, 6, 12
USUAL_MAX_ROUNDS = 1000
MIN_ROUNDS, MAX_ROUNDS = 10, 10_000
"""Whatever rate is given."""
MAX_RATE = 0.3
MAX_REGRESSION_RATE, MIN_REGRESSION_LENGTH = 0.2, 10.0
"""Under squared error a higher rate adds more noise than it removes, unless the fit would be this short."""
STOPPING_HEADROOM = 10
"""Under early stopping, the fit may go on this many times longer than the rule expects."""


def resolve_parameters(
    given: dict[str, Any],
    outcomes: Outcomes,
    loss: Loss,
    has_eval_set: bool,
    n_features: int,
    earlier_rounds: int,
    earlier_rate: float | None,
) -> dict[str, Any]:
    rows, hessian = max(MIN_ROWS, _counted_rows(outcomes)), _typical_hessian(outcomes, loss)
    tails = _tails(given, outcomes, loss, rows)
    # A tree that did not see an outlier, or the column that sets it apart, spreads it over its neighbours.
    samples = rows >= SMALL_ROWS and not tails.has_outlier and not isinstance(loss, AdaBoost)
    shrinkage, leaf_rows = _leaf_regularisers(tails, loss, rows)
    rounds, rate = _schedule(given, _length(given, outcomes, loss, rows), rows, loss, earlier_rate)
    defaults: dict[str, Any] = {
        "n_estimators": earlier_rounds + rounds,
        "learning_rate": rate,
        "reg_lambda": shrinkage * hessian,
        "min_child_weight": leaf_rows * hessian,
        "max_delta_step": MAX_LOG_STEP if isinstance(loss, Deviance) else 0.0,
        "category_smoothing": (10 if rows < SMALL_ROWS else 100) * hessian,
        "subsample": 0.8 if samples else 1.0,
        "max_features": 0.6 if samples and n_features >= MIN_SAMPLED_FEATURES else 1.0,
        "random_state": 0,
        "validation_fraction": 0.1 if given["early_stopping_rounds"] and not has_eval_set else None,
    }
    parameters = given | {name: value for name, value in defaults.items() if given[name] is None}
    if isinstance(parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = parameters["random_state"].randint(2**32, dtype=np.int64)
    return parameters | {"random_state": int(parameters["random_state"])}


def _counted_rows(outcomes: Outcomes) -> int:
    """Those of positive weight. Their total weight would not do, since its unit is the user's choice."""
    if outcomes.weights is None:
        return outcomes.total_rows
    return round(float(outcomes.total(outcomes.xp.astype(outcomes.weights > 0, outcomes.xp.float64))))


def _length(given: dict[str, Any], outcomes: Outcomes, loss: Loss, rows: int) -> float:
    """More rows bear a longer fit, and smaller trees need one."""
    depth = min(given["max_depth"] or MAX_COUNTED_DEPTH, MAX_COUNTED_DEPTH)
    if given["max_leaf_nodes"]:
        depth = min(depth, int(given["max_leaf_nodes"]).bit_length())
    # Square roots are exactly rounded on every machine, and powers are not.
    return _typical_length(outcomes, loss) * math.sqrt(math.sqrt(rows / TYPICAL_ROWS)) * TYPICAL_DEPTH / depth


def _typical_length(outcomes: Outcomes, loss: Loss) -> float:
    """A label of two classes says little about its row, and so does a count that is mostly 0."""
    if outcomes.query_ids is not None or loss.link in (Link.LOGIT, Link.HALF_LOGIT):
        return 10.0
    if isinstance(loss, SquaredError) or loss.link is Link.SOFTMAX:
        return 45.0
    if isinstance(loss, Deviance):
        is_positive = outcomes.xp.astype(outcomes.targets > 0, outcomes.xp.float64)
        return max(2.0, 30.0 * float(to_host(outcomes.mean(is_positive)).max()))
    return 30.0


def _schedule(
    given: dict[str, Any], length: float, rows: int, loss: Loss, earlier_rate: float | None
) -> tuple[int, float]:
    """The rounds to add and their rate. Whichever is known, the other makes up the length."""
    usual_rounds = min(USUAL_MAX_ROUNDS, 10 * round(math.sqrt(rows)))
    rounds, rate = given["n_estimators"] or usual_rounds, given["learning_rate"] or earlier_rate
    headroom = STOPPING_HEADROOM if given["early_stopping_rounds"] else 1
    if rate is not None:
        return max(MIN_ROUNDS, round(min(headroom * length / float(rate), MAX_ROUNDS))), rate
    # Under early stopping the rounds are only a limit, and a generous one must not slow the fit.
    expected_rounds = min(rounds, usual_rounds) if given["early_stopping_rounds"] else rounds
    rate = min(length / expected_rounds, MAX_RATE)
    if isinstance(loss, SquaredError):
        rate = min(rate, max(MAX_REGRESSION_RATE, MIN_REGRESSION_LENGTH / expected_rounds))
    return headroom * usual_rounds, _two_digits(rate)


def _tails(given: dict[str, Any], outcomes: Outcomes, loss: Loss, rows: int) -> Tails:
    """They are measured only if the gradients grow with the targets, and a default depends on them."""
    is_needed = any(given[name] is None for name in ("reg_lambda", "subsample", "max_features"))
    if not is_needed or rows < SMALL_ROWS or not isinstance(loss, SquaredError | Deviance):
        return Tails()
    if outcomes.offsets is not None and loss.link is Link.IDENTITY:
        return measure_tails(outcomes.targets - outcomes.offsets, outcomes, rows)
    return measure_tails(outcomes.targets, outcomes, rows)


def _leaf_regularisers(tails: Tails, loss: Loss, rows: int) -> tuple[float, float]:
    """`reg_lambda` and `min_child_weight`, in rows of hessian 1. A row of a class has a quarter at most."""
    if not isinstance(loss, SquaredError) or rows <= MIN_ROWS or tails.has_outlier:
        return 3.0, 1.0
    if rows < SMALL_ROWS:
        return 20.0, 10.0  # Larger leaves do the smoothing that sampling does for larger tables.
    # The mean of a small leaf of heavy-tailed targets is mostly luck.
    return max(20.0, _two_digits(min(tails.kurtosis * tails.kurtosis / 10, rows / 50))), 5.0


def _two_digits(value: float) -> float:
    """Easy to read and to pass back, and deaf to rounding error in the statistics behind it."""
    return float(f"{value:.2g}")


def _typical_hessian(outcomes: Outcomes, loss: Loss) -> float:
    """That of one row. Tiny weights or targets make tiny hessians, which fixed regularisers would swamp."""
    if isinstance(loss, AdaBoost):
        return 0.0  # Its rows' weights shrink without end, and only their ratios matter.
    hessian = 1.0
    if outcomes.weights is not None:
        hessian = min(1.0, outcomes.positive_median(outcomes.weights[None, :], is_weighted=False))
    if isinstance(loss, Deviance) and loss.power < 2:
        hessian *= outcomes.positive_median(outcomes.targets, is_weighted=True) ** (2 - loss.power)
    return hessian
