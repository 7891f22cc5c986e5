"""Choosing a fit's length, and then its depth, regularisers and derived columns, by held-out rows.

A *length* is rounds times learning rate. Trials learn at a high rate, which finds nearly the same length in
a fraction of the rounds, and the final fit covers it in smaller steps.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpugbdt.fitting.defaults import MAX_ROUNDS, two_digits
from gpugbdt.fitting.deriving import PAIRS, may_gain_by_pairs
from gpugbdt.fitting.examples import Examples
from gpugbdt.fitting.trials import Trial, Trials

TRIAL_RATE, TRIAL_ROUNDS, PATIENCE = 0.1, 400, 20
LARGE_ROWS, LARGE_TRIAL_RATE = 200_000, 0.3
"""A larger table gets one quick trial, which chooses its length alone."""

BUDGET = 2500
"""Other parameters are tried until the rounds of all trials, each counted once a fold, pass this."""

STRETCH = 1.25
"""The final fit has more rows and takes smaller steps, and each lets it go further."""
FINAL_RATE, MIN_FINAL_RATE, FINAL_ROUNDS = 0.025, 0.01, (100, 1500)
"""The rate is the first, unless that would take fewer or more rounds than these."""

DEPTHS = (1, 2, 4, 6, 8, 10)
FEATURE_SHARES = (0.1, 0.2, 0.4, 0.7, 1.0)
SHRINKAGE_STEP = 6.0


def search(
    trials: Trials,
    given: dict[str, Any],
    examples: Examples,
    by_rule: dict[str, Any],
    count_unit: float | None,
) -> tuple[dict[str, Any], float]:
    """The parameters of the final fit, and the loss's metric that held-out rows saw with them."""
    is_large = examples.numbering.total > LARGE_ROWS
    rate = max(given["learning_rate"] or 0.0, LARGE_TRIAL_RATE if is_large else TRIAL_RATE)
    first = _first_parameters(given, examples, by_rule, count_unit)
    best = trials.run(first | {"learning_rate": rate, "n_estimators": TRIAL_ROUNDS}, "trial 1", PATIENCE)
    spent, n_trials = best.n_rounds, 1
    for ways in () if is_large else _alternatives(given, examples, best):
        # Walk one way for as long as each step gains. If its first does not, try the other.
        for way in ways:
            before = best
            for change in way:
                if spent * len(trials.parts) > BUDGET:
                    break
                n_trials += 1
                trial = trials.run(best.parameters | change, f"trial {n_trials}", PATIENCE)
                spent += trial.n_rounds
                if not _certainty(best.best_losses - trial.best_losses):
                    break
                best = trial
            if best is not before:
                break
    length = rate * best.best_rounds * _certainty(best.losses[0] - best.best_losses)
    cv_score = float(best.own_metric[round(length / rate)].mean())
    # A trial that was still improving at its end has not shown how far the fit can go.
    length *= 2 * STRETCH if best.best_rounds > TRIAL_ROUNDS - PATIENCE else STRETCH
    least_rounds = 3 * best.n_rounds if is_large else 0
    return best.parameters | _schedule(length, given["learning_rate"], least_rounds), cv_score


def _first_parameters(
    given: dict[str, Any], examples: Examples, by_rule: dict[str, Any], count_unit: float | None
) -> dict[str, Any]:
    """With a length that suits the table, trees need less holding back than the fixed rule gives them."""
    outcomes, loss = examples.outcomes, examples.goal.loss
    scale = count_unit / outcomes.weight_unit if count_unit else 1.0
    first = {name: by_rule[name] * scale for name in ("reg_lambda", "min_child_weight", "category_smoothing")}
    if not loss.searches_line:
        first["min_child_weight"] = 0.1 * outcomes.weight_unit * scale * loss.hessian_scale(outcomes)
    if count_unit:
        first["subsample"] = 1.0
    if by_rule["max_features"] != 1.0:
        first["max_features"] = 0.5
    return by_rule | {name: value for name, value in first.items() if given[name] is None}


def _alternatives(
    given: dict[str, Any], examples: Examples, first: Trial
) -> Iterator[list[list[dict[str, Any]]]]:
    """For each parameter that is ours to choose, the ways to walk from the first trial, the likelier first."""
    parameters = first.parameters
    # Few rounds show a weak signal, which simpler trees suit.
    is_weak = first.best_rounds < 150

    def ways(name: str, simpler: list[Any], richer: list[Any]) -> list[list[dict[str, Any]]]:
        return [
            [{name: value} for value in way] for way in ((simpler, richer) if is_weak else (richer, simpler))
        ]

    if given["derived_features"] is None and may_gain_by_pairs(examples):
        yield [[{"derived_features": [*parameters["derived_features"], PAIRS]}]]
    if given["max_depth"] == "auto" and not given["max_leaf_nodes"]:
        yield ways("max_depth", [4, 2, 1], [8, 10])
    if given["max_features"] is None and examples.schema.n_features >= 4:
        yield ways(
            "max_features",
            [0.25, 0.12] if parameters["max_features"] < 1 else [0.5, 0.25],
            [0.9] if parameters["max_features"] < 1 else [],
        )
    if given["reg_lambda"] is None and (shrinkage := parameters["reg_lambda"]):
        yield ways(
            "reg_lambda",
            [shrinkage * SHRINKAGE_STEP, shrinkage * SHRINKAGE_STEP**2],
            [shrinkage / SHRINKAGE_STEP],
        )


def _certainty(gains: np.ndarray) -> float:
    """From 0 to 1: the share of the folds' mean gain that their disagreement leaves standing."""
    mean = math.fsum(gains) / len(gains)
    if mean <= 0 or len(gains) == 1:
        return float(mean > 0)
    variance = math.fsum((gains / mean - 1) ** 2) / (len(gains) - 1)
    return max(0.0, 1 - variance / len(gains))


def _schedule(length: float, given_rate: float | None, least_rounds: int) -> dict[str, Any]:
    rounds = min(max(length / FINAL_RATE, FINAL_ROUNDS[0], least_rounds), FINAL_ROUNDS[1])
    rate = given_rate or two_digits(max(length / rounds, MIN_FINAL_RATE))
    return {"learning_rate": rate, "n_estimators": max(1, round(min(length / rate, MAX_ROUNDS)))}
