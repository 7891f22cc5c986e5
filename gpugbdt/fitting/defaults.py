"""The fixed rule for the parameters that the user left open, where no held-out rows choose them.

The number of rounds times the learning rate is a fit's *length*. It decides how closely the model follows
the training rows, so the rule chooses a length, and then shares it out over the rounds.
"""

import math
from numbers import Real
from typing import Any, NamedTuple

from gpugbdt.fitting.repeats import count_unit
from gpugbdt.fitting.splits import fold_bounds
from gpugbdt.inputs.examples import Examples
from gpugbdt.losses.base import Loss
from gpugbdt.losses.outcomes import TINY_ROWS, Outcomes
from gpugbdt.runs.deriving import CALENDAR, STATISTICS
from gpugbdt.runs.strategy import MAX_VECTOR_RATE, chosen_strategy, cover_share, has_vector_leaves, pace
from gpugbdt.runs.target_tails import Tails, measure_tails

SMALL_ROWS = 1000
"""Below this, nothing is sampled."""
UNIFORM_SHARE = 0.8
MIN_GRADIENT_SHARE, GRADIENT_SAMPLE_ROWS = 0.2, 200_000
"""A draw by gradient takes this share, or this many rows if that is more."""
MIN_SAMPLED_FEATURES = 4
"""With fewer, a node that samples would be left one feature, and no choice."""

TYPICAL_ROWS, TYPICAL_DEPTH, MAX_COUNTED_DEPTH = 10_000, 6, 12
FAINT_DEPTH = 3
"""For a small table of noisy targets."""
USUAL_MAX_ROUNDS = 1000
MIN_ROUNDS, MAX_ROUNDS = 10, 10_000
"""Whatever rate is given."""
MAX_RATE = 0.3
MAX_REGRESSION_RATE, MIN_REGRESSION_LENGTH = 0.2, 10.0
"""Under squared error a higher rate adds more noise than it removes, unless the fit would be this short."""
STOPPING_HEADROOM = 10
"""Under early stopping, the fit may go on this many times longer than the rule expects."""


class Profile(NamedTuple):
    """What the defaults know of the training rows."""

    rows: int
    n_features: int
    hessian: float
    """Of a typical row. It is the unit of the regularisers."""
    count_unit: float | None
    """In a table of counts, the weight of one counted row."""
    tails: Tails


def profile_of(given: dict[str, Any], examples: Examples) -> Profile:
    """What no open parameter depends on is not measured."""
    outcomes, loss = examples.outcomes, examples.goal.loss
    rows = max(TINY_ROWS, outcomes.rows_per_target)
    is_open = {name for name, value in given.items() if value is None}
    needs_unit = is_open & {"n_estimators", "reg_lambda", "min_child_weight", "category_smoothing"}
    unit = count_unit(examples) if needs_unit or given["cv"] else None
    needs_tails = is_open & {"n_estimators", "reg_lambda", "subsample", "max_features"} or given["cv"]
    values = loss.unbounded_targets(outcomes) if needs_tails and rows >= SMALL_ROWS else None
    tails = Tails() if values is None else measure_tails(values, outcomes, rows)
    hessian = (unit or outcomes.weight_unit) * loss.hessian_scale(outcomes)
    n_features = examples.schema.n_features - (examples.schema.offset_feature is not None)
    return Profile(rows, n_features, hessian, unit, tails)


def by_rule(
    given: dict[str, Any],
    examples: Examples,
    profile: Profile,
    has_eval_set: bool,
    earlier_rounds: int,
    earlier_rate: float | None,
) -> dict[str, Any]:
    """The parameters, with none left open."""
    outcomes, loss, (rows, n_features, hessian, _, tails) = examples.outcomes, examples.goal.loss, profile
    given = (
        given | {"max_depth": FAINT_DEPTH if is_faint(loss, rows) else TYPICAL_DEPTH}
        if given["max_depth"] == "auto"
        else given
    )
    given = given | {"multi_strategy": given["multi_strategy"] or chosen_strategy(given, loss)}
    # A tree that did not see an outlier, or the column that sets it apart, spreads it over its neighbours.
    samples = rows >= SMALL_ROWS and not tails.has_outlier and loss.allows_sampling
    is_by_gradient = given["sampling_method"] == "gradient_based"
    shrinkage, leaf_rows = _leaf_regularisers(tails, loss, rows)
    rounds, rate = _schedule(given, _length(given, outcomes, loss, rows), rows, loss, earlier_rate)
    defaults: dict[str, Any] = {
        "n_estimators": earlier_rounds + rounds,
        "learning_rate": rate,
        "reg_lambda": shrinkage * hessian,
        "min_child_weight": leaf_rows * hessian * cover_share(given, loss),
        "max_delta_step": loss.max_step,
        "category_smoothing": (10 if rows < SMALL_ROWS else 100) * hessian,
        "subsample": gradient_share(rows) if is_by_gradient else UNIFORM_SHARE if samples else 1.0,
        "sampling_method": "uniform",
        "max_features": 0.6 if samples and n_features >= MIN_SAMPLED_FEATURES else 1.0,
        "splitter": "random" if is_faint(loss, rows) else "best",
        "random_state": 0,
        "derived_features": [CALENDAR, STATISTICS],
        "validation_fraction": _stopping_share(given, has_eval_set),
    }
    return given | {name: value for name, value in defaults.items() if given[name] is None}


def gradient_share(rows: int) -> float:
    return two_digits(min(UNIFORM_SHARE, max(MIN_GRADIENT_SHARE, GRADIENT_SAMPLE_ROWS / rows)))


def _stopping_share(given: dict[str, Any], has_eval_set: bool) -> float | None:
    """Early stopping holds out one fold of a given `cv`, and else a tenth unless it has an eval set."""
    cv = given["cv"]
    if not given["early_stopping_rounds"] or (has_eval_set and cv is None):
        return None
    return fold_bounds(cv)[0] if isinstance(cv, Real) else 0.1


def is_faint(loss: Loss, rows: int) -> bool:
    """Whether the table is small and its targets noisy, so that it bears only simple trees."""
    return loss.has_noisy_targets and rows < SMALL_ROWS


def _length(given: dict[str, Any], outcomes: Outcomes, loss: Loss, rows: int) -> float:
    """More rows bear a longer fit, and smaller trees need one."""
    depth = min(given["max_depth"] or MAX_COUNTED_DEPTH, MAX_COUNTED_DEPTH)
    if given["max_leaf_nodes"]:
        depth = min(depth, int(given["max_leaf_nodes"]).bit_length())
    typical = loss.typical_length(outcomes) * pace(given, loss)
    # Square roots are exactly rounded on every machine, and powers are not.
    return typical * math.sqrt(math.sqrt(rows / TYPICAL_ROWS)) * TYPICAL_DEPTH / depth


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
    rate = min(length / expected_rounds, MAX_VECTOR_RATE if has_vector_leaves(given, loss) else MAX_RATE)
    if loss.averages_targets:
        rate = min(rate, max(MAX_REGRESSION_RATE, MIN_REGRESSION_LENGTH / expected_rounds))
    return headroom * usual_rounds, two_digits(rate)


def _leaf_regularisers(tails: Tails, loss: Loss, rows: int) -> tuple[float, float]:
    """`reg_lambda` and `min_child_weight`, in rows of hessian 1. A row of a class has a quarter at most."""
    if not loss.averages_targets and rows <= TINY_ROWS:
        return 3.0, 0.1
    if not loss.averages_targets or rows <= TINY_ROWS or tails.has_outlier:
        return 3.0, 1.0
    if rows < SMALL_ROWS:
        return 20.0, 10.0  # Larger leaves do the smoothing that sampling does for larger tables.
    # The mean of a small leaf of heavy-tailed targets is mostly luck.
    return max(20.0, two_digits(min(tails.kurtosis * tails.kurtosis / 10, rows / 50))), 5.0


def two_digits(value: float) -> float:
    """Easy to read and to pass back, and deaf to rounding error in the statistics behind it."""
    return float(f"{value:.2g}")
