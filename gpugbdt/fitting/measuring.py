"""A fit's look at held-out rows: it chooses what the user left open, and finds any correction."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.boosting.progress import ProgressBar
from gpugbdt.fitting.count_tables import count_folds
from gpugbdt.fitting.defaults import Profile
from gpugbdt.fitting.repeats import copy_numbers
from gpugbdt.fitting.search import final_parameters, search, trusted_rounds
from gpugbdt.fitting.splits import folds_of
from gpugbdt.fitting.trials import Trials
from gpugbdt.fitting.wild_targets import tame
from gpugbdt.inputs.examples import Examples
from gpugbdt.inputs.tasks import Task
from gpugbdt.model.intervals import Margins
from gpugbdt.model.model import Model
from gpugbdt.runs.deriving import derive
from gpugbdt.runs.memory import require_room_to_fit
from gpugbdt.runs.planning import make_plan
from gpugbdt.runs.run import scores_of

MIN_SPLIT_ROWS, MIN_SPLIT_QUERIES = 20, 10
"""On fewer, held-out rows say less than a fixed rule does."""

DEFAULT_CV = {3000: 5, 30_000: 3, 500_000: 0.2}
"""Up to so many rows, the number of folds or the share of one hold-out. Beyond, it is a tenth."""

WILD_TRIAL = {"n_estimators": 20, "learning_rate": 0.3, "max_depth": 4, "subsample": 1.0, "max_features": 1.0}
MAX_FORESEEN_LOSS = 0.75


class Measured(NamedTuple):
    parameters: dict[str, Any]
    cv_score: float
    correction: Callable[[Model], np.ndarray] | None
    margins: tuple[Margins, ...]
    examples: Examples
    """To train the final model on."""


def measure(
    task: Task, examples: Examples, profile: Profile, by_rule: dict[str, Any], bar: ProgressBar
) -> Measured | None:
    """None if the fit needs no folds or cannot have any, and so keeps the parameters `by_rule`."""
    given = task.given
    if given["n_estimators"] is not None and given["cv"] is None:
        return None
    if not (found := open_trials(task, examples, profile, by_rule, bar)):
        return None
    (trials, cv), parameters, loss = found, by_rule, examples.goal.loss
    corrected_on, is_searched = trials.corrected_on, given["n_estimators"] is None
    if is_searched:
        trial = search(trials, given, examples, profile, by_rule)
        trusted = trusted_rounds(trial, examples, profile)
        parameters, n_rounds = final_parameters(trial, trusted, given, loss, profile), round(trusted)
    if corrected_on or trials.final_examples.outcomes is not examples.outcomes:
        parameters = parameters | {"cv": cv}
    if corrected_on == "held-out rows" or not is_searched:
        trial = trials.run(parameters, "calibrating" if corrected_on == "held-out rows" else "folds")
        n_rounds = trial.n_rounds
    if corrected_on == "held-out rows":
        scores = trials.scores(trial, n_rounds)
        shift, cv_score = trials.correction(scores)
        return Measured(
            parameters, cv_score, lambda model: shift, trials.margins(scores, shift), trials.final_examples
        )
    margins = trials.margins(trials.scores(trial, n_rounds)) if task.gives_intervals(loss) else ()
    correction = partial(correction_on, trials.totalled) if corrected_on else None
    return Measured(
        parameters, float(trial.own_metric[n_rounds].mean()), correction, margins, trials.final_examples
    )


def correction_on(examples: Examples, model: Model) -> np.ndarray:
    return model.loss.correction(examples.outcomes, scores_of(model, examples))


def open_trials(
    task: Task, examples: Examples, profile: Profile, by_rule: dict[str, Any], bar: ProgressBar
) -> tuple[Trials, Any] | None:
    """With the value of `cv` that asks for the same folds. None if the table is too small for any."""
    seed, cv = by_rule["random_state"], by_rule["cv"]
    unit = None if examples.groups is not None else profile.count_unit
    if cv is None and not unit and _is_too_small(examples):
        return None
    if cv is None:
        cv = next((own for rows, own in DEFAULT_CV.items() if examples.numbering.total <= rows), 0.1)
    examples = examples.in_memory()
    # What is wrong with the whole fit should be said of it, and not of a fold.
    no_statistics = by_rule | {"derived_features": by_rule["derived_features"] and []}
    recipe = derive(no_statistics, examples, None, None)
    require_room_to_fit(
        make_plan(by_rule | {"max_features": 1.0}, task, examples, recipe, False), by_rule, examples, []
    )
    if not isinstance(cv, Real):
        folds = folds_of(cv, examples, seed)
    else:
        folds = (
            count_folds(cv, examples, unit, seed)
            if unit
            else folds_of(cv, examples, seed, copy_numbers(examples))
        )
    trials = Trials(task, examples, None, folds, bar)
    tamed = tame(examples.goal.loss, examples.outcomes)
    if tamed and trials.parts and not _foresees_wild_targets(trials, profile, by_rule):
        del trials  # Its bins go before the next ones come.
        trials = Trials(task, examples, tamed, folds, bar)
    return (trials, cv) if trials.parts else None


def _foresees_wild_targets(trials: Trials, profile: Profile, by_rule: dict[str, Any]) -> bool:
    """If held-out rows show that the features flag them, they are a signal to learn."""
    regularisers = {"reg_lambda": profile.hessian, "min_child_weight": 0.0}
    trial = trials.run(by_rule | WILD_TRIAL | regularisers, "far targets", patience=5)
    return bool(trial.best_losses.sum() < MAX_FORESEEN_LOSS * trial.losses[0].sum())


def _is_too_small(examples: Examples) -> bool:
    outcomes = examples.outcomes
    has_few_queries = outcomes.query_ids is not None and outcomes.queries.starts.shape[0] <= MIN_SPLIT_QUERIES
    return outcomes.total_rows < MIN_SPLIT_ROWS or has_few_queries
