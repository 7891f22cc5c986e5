"""Choosing a fit's length, and then its derived columns, depth and regularisers, by held-out rows.

A *length* is rounds times learning rate. Trials learn at a high rate, which finds nearly the same length in
a fraction of the rounds, and the final fit covers it in smaller steps.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpugbdt.fitting.defaults import (
    MAX_ROUNDS,
    MIN_SAMPLED_FEATURES,
    Profile,
    gradient_share,
    is_faint,
    two_digits,
)
from gpugbdt.fitting.trials import Trial, Trials
from gpugbdt.inputs.examples import Examples
from gpugbdt.losses.base import Link, Loss
from gpugbdt.runs.deriving import PAIRS, may_gain_by_pairs
from gpugbdt.runs.strategy import MAX_VECTOR_RATE, affordable_rounds, cover_share, has_vector_leaves, pace

Way = list[dict[str, Any]]
"""Changes to the parameters, each going further than the one before."""

TRIAL_RATE, TRIAL_LENGTH, PATIENT_LENGTH = 0.125, 40.0, 2.0
"""A trial ends at the second, or once it has gone the third without improving."""
LARGE_ROWS, LARGE_TRIAL_RATE = 200_000, 0.3
"""A larger table gets one quick trial, which chooses its length alone."""

ROW_DRAW = ("subsample", "sampling_method")
"""These are chosen together, or not at all."""
GRADIENT_SAMPLING_ROWS = 500_000
"""A larger table also tries a small sample by gradient, which about halves the time of the final fit."""
TOLERATED_LOSS, TOLERATED_GAIN = 0.003, 0.02
"""That sample may cost the lesser of these shares: of the loss, and of the gain over a constant."""

BUDGET = 2400
"""No trial starts that, being as long as the first, would take the rounds of all folds past this."""
WEAK_LENGTH = 15.0
"""A shorter fit shows a weak signal, for which simpler trees are tried first."""
SHRINKAGE_STEP = 6.0

LENGTH_DOUBT = 2.0
"""The best of many rounds and trials often beats a constant by luck, so that gain must be clearer."""
LUCKY_ROWS = 1.5
"""A chance pattern runs through every fold, and is worth about the loss of this many rows."""
BEYOND_DOUBT = 20.0
"""A gain of this many times what chance gives counts whatever the folds say."""
STRETCH = 1.25
"""The final fit has more rows and takes smaller steps, and each lets it go further."""
FINAL_RATE, MIN_FINAL_RATE, MIN_FINAL_ROUNDS, MAX_FINAL_ROUNDS = 0.025, 0.01, 100, 1500
"""The rate is the first, unless that would take too few rounds or too many."""


def search(
    trials: Trials, given: dict[str, Any], examples: Examples, profile: Profile, by_rule: dict[str, Any]
) -> Trial:
    """The best trial of a greedy walk through the open parameters."""
    loss = examples.goal.loss
    rate = pace(by_rule, loss) * (LARGE_TRIAL_RATE if profile.rows > LARGE_ROWS else TRIAL_RATE)
    rate = max(given["learning_rate"] or 0.0, min(rate, MAX_VECTOR_RATE))
    schedule = {
        "learning_rate": rate,
        "n_estimators": max(10, round(pace(by_rule, loss) * TRIAL_LENGTH / rate)),
    }
    first = _first_parameters(given, examples, profile, by_rule) | schedule
    best = trials.run(first, "trial 1", patience_of(first, loss))
    rounds, is_single = [best.n_rounds], profile.rows > LARGE_ROWS or profile.tails.has_outlier
    for ways in () if is_single else _choices(given, examples, best):
        # Go one way for as long as each step gains. If its first does not, try the other.
        before = best
        for way in ways:
            for change in way if best is before else ():
                if (sum(rounds) + rounds[0]) * len(trials.parts) > BUDGET:
                    break
                trial = trials.run(
                    best.parameters | change, f"trial {len(rounds) + 1}", patience_of(first, loss), best
                )
                rounds.append(trial.n_rounds)
                if not _certainty(best.best_losses - trial.best_losses):
                    break
                best = trial
    is_open = all(given[name] is None for name in ROW_DRAW) and given["effort"] == "normal"
    if is_open and first["subsample"] < 1 and profile.rows > GRADIENT_SAMPLING_ROWS:
        return _by_gradient_if_harmless(trials, best, gradient_share(profile.rows))
    return best


def _by_gradient_if_harmless(trials: Trials, usual: Trial, share: float) -> Trial:
    """The usual trial still gives the length, since the noise of a small sample can end a trial early."""
    parameters = usual.parameters | {"sampling_method": "gradient_based", "subsample": share}
    trial = trials.run(parameters, "trial 2", patience_of(parameters, trials.loss), usual)
    constant, before, after = map(math.fsum, (usual.losses[0], usual.best_losses, trial.best_losses))
    is_harmless = after - before <= min(TOLERATED_LOSS * abs(before), TOLERATED_GAIN * (constant - before))
    return usual._replace(parameters=parameters) if is_harmless else usual


def patience_of(parameters: dict[str, Any], loss: Loss) -> int:
    return max(10, round(pace(parameters, loss) * PATIENT_LENGTH / parameters["learning_rate"]))


def final_parameters(
    trial: Trial, trusted: float, given: dict[str, Any], loss: Loss, profile: Profile, haste: float = 1.0
) -> dict[str, Any]:
    """Those of a trial, with the rounds and the rate for a fit on all rows. `haste` divides the rounds."""
    parameters = trial.parameters
    # A trial that was still improving at its end has not shown how far the fit can go.
    is_cut_short = trial.best_rounds > parameters["n_estimators"] - patience_of(parameters, loss)
    length = parameters["learning_rate"] * trusted * (2 * STRETCH if is_cut_short else STRETCH)
    least = 3 * trial.n_rounds if profile.rows > LARGE_ROWS else MIN_FINAL_ROUNDS
    rounds = max(length / (pace(parameters, loss) * FINAL_RATE), least)
    rounds = min(rounds, MAX_FINAL_ROUNDS, 20 * math.sqrt(profile.rows)) / haste
    if has_vector_leaves(parameters, loss) and not given["learning_rate"]:
        # A depth that the user gave is the user's to afford.
        rounds = min(rounds, affordable_rounds(parameters, loss)) if given["max_depth"] == "auto" else rounds
        length = min(length, rounds * MAX_VECTOR_RATE)
    rate = given["learning_rate"] or two_digits(max(MIN_FINAL_RATE, length / rounds))
    return parameters | {"learning_rate": rate, "n_estimators": max(1, round(min(length / rate, MAX_ROUNDS)))}


def trusted_rounds(trial: Trial, examples: Examples, profile: Profile) -> float:
    """The best rounds of a trial, cut back by the share of their gain over a constant that may be luck."""
    outcomes, gains = examples.outcomes, trial.losses[0] - trial.best_losses
    if not trial.best_rounds:
        return 0.0
    n_rows = outcomes.total_weight / (profile.count_unit or outcomes.weight_unit)
    by_chance = LUCKY_ROWS / n_rows * abs(math.fsum(trial.losses[0])) / max(math.fsum(gains), 1e-300)
    certainty = max(0.0, _certainty(gains, LENGTH_DOUBT) - by_chance)
    # A rare signal lies in few folds, which then disagree however strong it is.
    beyond_doubt = 1 - BEYOND_DOUBT * by_chance if trial.losses[0].all() else 0.0
    return trial.best_rounds * max(certainty, beyond_doubt)


def _first_parameters(
    given: dict[str, Any], examples: Examples, profile: Profile, by_rule: dict[str, Any]
) -> dict[str, Any]:
    """With a length that suits the table, leaves may be smaller than the fixed rule lets them be."""
    first: dict[str, Any] = {}
    loss = examples.goal.loss
    if not (loss.searches_line or profile.tails.has_outlier):
        first["min_child_weight"] = 0.1 * profile.hessian * cover_share(by_rule, loss)
    if loss.link is not Link.IDENTITY and not loss.searches_line and by_rule["reg_lambda"]:
        # The rows of a rare class or count start with hessians near 0, and must be able to form a leaf.
        first["min_child_weight"] = 0.0
    if profile.count_unit:
        first["subsample"] = 1.0
    if by_rule["max_features"] != 1.0:
        first["max_features"] = 0.5
    return by_rule | {name: value for name, value in first.items() if given[name] is None}


def _choices(given: dict[str, Any], examples: Examples, first: Trial) -> Iterator[list[Way]]:
    """For each parameter that is ours to choose, the ways from the first trial, the likelier one first."""
    parameters, loss = first.parameters, examples.goal.loss
    is_weak = first.best_rounds * parameters["learning_rate"] < WEAK_LENGTH * pace(parameters, loss)
    if is_weak and is_faint(loss, examples.outcomes.counted_rows):
        return  # Which trial does best is then mostly luck.

    def ways(name: str, simpler: list[Any], richer: list[Any]) -> list[Way]:
        both = (simpler, richer) if is_weak else (richer, simpler)
        return [[{name: value} for value in values] for values in both]

    if given["derived_features"] is None and may_gain_by_pairs(examples):
        yield [[{"derived_features": [*parameters["derived_features"], PAIRS]}]]
    if given["max_depth"] == "auto" and not given["max_leaf_nodes"]:
        rounds = {depth: affordable_rounds(parameters | {"max_depth": depth}, loss) for depth in (8, 10)}
        yield ways("max_depth", [4, 2, 1], [depth for depth in rounds if rounds[depth] >= MAX_FINAL_ROUNDS])
    if given["max_features"] is None and examples.schema.n_features >= MIN_SAMPLED_FEATURES:
        share = parameters["max_features"]
        yield ways("max_features", [share / 2, share / 4], [1.0] * (share < 1))
    if given["reg_lambda"] is None and (shrinkage := parameters["reg_lambda"]):
        more = [shrinkage * SHRINKAGE_STEP, shrinkage * SHRINKAGE_STEP * SHRINKAGE_STEP]
        yield ways("reg_lambda", more, [shrinkage / SHRINKAGE_STEP])


def _certainty(gains: np.ndarray, doubt: float = 1.0) -> float:
    """From 0 to 1: the share of the folds' mean gain that their disagreement leaves standing."""
    mean = math.fsum(gains) / len(gains)
    if mean <= 0 or len(gains) == 1:
        return float(mean > 0)
    variance = math.fsum(np.square(gains / mean - 1)) / (len(gains) - 1)
    return max(0.0, 1 - doubt * variance / len(gains))
