"""Metrics for real targets."""

from dataclasses import replace

from gpugbdt.arithmetic.loss_formulas import MAX_LOG_MEAN, clip
from gpugbdt.arrays import Array, any_true
from gpugbdt.backends.loss_interface import Function
from gpugbdt.losses.base import Link, Loss
from gpugbdt.losses.classification import MIN_PRIOR
from gpugbdt.losses.line_search import Huber
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.regression import Shares, Tweedie
from gpugbdt.losses.spread import MIN_VARIANCE, Normal
from gpugbdt.metrics.base import Measure, Scored, overall_mean

MAX_ERROR = 1e100
"""Bounds a row's error, since a log link's predictions can be so large that their squares overflow."""

MIN_DIVISOR = 2.0**-52
"""What a target of 0 counts as in a relative error, as in scikit-learn."""

HALF_LOG_TWO_PI = 0.9189385332046727


def rmse(loss: Loss, outcomes: Outcomes) -> Measure:
    def measure(scored: Scored) -> Array:
        errors = scored.predictions - outcomes.targets
        errors = clip(errors, MAX_ERROR) if loss.link is Link.LOG else errors
        errors *= errors
        return outcomes.xp.sqrt(overall_mean(errors, outcomes))

    return measure


def mae(loss: Loss, outcomes: Outcomes) -> Measure:
    return lambda scored: overall_mean(abs(scored.predictions - outcomes.targets), outcomes)


def mape(loss: Loss, outcomes: Outcomes) -> Measure:
    sizes = outcomes.xp.maximum(abs(outcomes.targets), MIN_DIVISOR)
    return lambda scored: overall_mean(abs(scored.predictions - outcomes.targets) / sizes, outcomes)


def pinball(levels: tuple[float, ...], loss: Loss, outcomes: Outcomes) -> Measure:
    level = outcomes.asarray(levels)[:, None]

    def measure(scored: Scored) -> Array:
        residuals = outcomes.targets - scored.predictions
        return overall_mean(outcomes.xp.maximum(level * residuals, (level - 1.0) * residuals), outcomes)

    return measure


def huber(level: float, loss: Loss, outcomes: Outcomes) -> Measure:
    """Huber's loss, with the threshold that it has before any tree, so that rounds can be compared."""
    offsets = outcomes.offsets
    offsets = offsets[:1, :] if offsets is not None and loss.link is Link.FIRST else offsets
    thresholds = Huber(loss.n_predictions, level).spread(replace(outcomes, offsets=offsets))[2][:, None]

    def measure(scored: Scored) -> Array:
        sizes = abs(outcomes.targets - scored.predictions)
        near = outcomes.xp.minimum(sizes, thresholds)
        return overall_mean(near * (sizes - 0.5 * near), outcomes)

    return measure


def deviance(power: float, loss: Loss, outcomes: Outcomes) -> Measure:
    """Twice the loss at the predictions, less twice its least value, which it has at the targets."""
    xp, targets, apply = outcomes.xp, outcomes.targets, outcomes.primitives.apply
    if any_true(targets <= 0 if power == 2 else targets < 0):
        Tweedie(power=power).check_targets(targets[0, :] if targets.shape[0] == 1 else targets.T)

    def losses(logs: Array) -> Array:
        if power == 1:
            return apply(Function.EXP, logs) - targets * logs
        if power == 2:
            return logs + targets * apply(Function.EXP, -logs)
        expected = apply(Function.EXP, (2 - power) * logs) / (2 - power)
        return expected + targets * apply(Function.EXP, (1 - power) * logs) / (power - 1)

    least = xp.where(targets > 0, losses(apply(Function.LOG, targets)), 0.0)

    def measure(scored: Scored) -> Array:
        logs = scored.scores if loss.link is Link.LOG else apply(Function.LOG, scored.predictions)
        return 2.0 * overall_mean(losses(clip(logs, MAX_LOG_MEAN)) - least, outcomes)

    return measure


def log_loss(loss: Loss, outcomes: Outcomes) -> Measure:
    """Of shares. Under a loss without their link, a prediction counts as lying between 0 and 1."""
    xp, targets, apply = outcomes.xp, outcomes.where_measured(outcomes.targets), outcomes.primitives.apply
    Shares().check_targets(targets[0, :] if targets.shape[0] == 1 else targets.T)

    def measure(scored: Scored) -> Array:
        if loss.link is Link.LOGIT:
            shares, others = scored.predictions, apply(Function.SIGMOID, -scored.scores)
        else:
            shares = xp.minimum(xp.maximum(scored.predictions, MIN_PRIOR), 1.0 - MIN_PRIOR)
            others = 1.0 - shares
        logs = targets * apply(Function.LOG, shares) + (1.0 - targets) * apply(Function.LOG, others)
        return -overall_mean(logs, outcomes)

    return measure


def normal(is_rescaled: bool, loss: Loss, outcomes: Outcomes) -> Measure:
    """The negative log likelihood, with the spreads as they are or times the one factor that is best."""
    if not isinstance(loss, Normal):
        raise ValueError(f"The normal metric needs the spreads of loss='normal', not {loss.name!r}")

    def measure(scored: Scored) -> Array:
        deviations = loss.deviations(scored.scores, outcomes)
        misfit = overall_mean(deviations * deviations, outcomes)
        if is_rescaled:
            misfit = 1.0 + outcomes.primitives.apply(Function.LOG, misfit + MIN_VARIANCE)
        log_spreads = clip(scored.scores[1:, :], MAX_LOG_MEAN)
        return overall_mean(log_spreads, outcomes) + 0.5 * misfit + HALF_LOG_TWO_PI

    return measure
