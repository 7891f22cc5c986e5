"""A fit's look at held-out rows: it chooses what the user left open, and finds any correction."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.boosting.progress import ProgressBar
from gpugbdt.fitting.count_tables import count_folds
from gpugbdt.fitting.defaults import Profile
from gpugbdt.fitting.deriving import derive
from gpugbdt.fitting.examples import Examples
from gpugbdt.fitting.memory import require_room_to_fit
from gpugbdt.fitting.planning import make_plan
from gpugbdt.fitting.run import Run
from gpugbdt.fitting.search import search
from gpugbdt.fitting.splits import folds_of
from gpugbdt.fitting.tasks import Task
from gpugbdt.fitting.trials import Trials
from gpugbdt.model.model import Model

MIN_SPLIT_ROWS, MIN_SPLIT_QUERIES = 20, 10
"""On fewer, held-out rows say less than a fixed rule does."""

DEFAULT_CV = {3000: 5, 30_000: 3, 500_000: 0.2}
"""Up to so many rows, the number of folds or the share of one hold-out. Beyond, it is a tenth."""


class Measured(NamedTuple):
    parameters: dict[str, Any]
    cv_score: float
    correction: Callable[[Run, Model], np.ndarray] | None


def measure(
    task: Task, examples: Examples, profile: Profile, by_rule: dict[str, Any], bar: ProgressBar
) -> Measured | None:
    """None if the fit needs no folds or cannot have any, and so keeps the parameters `by_rule`."""
    given, loss, seed, cv = task.given, examples.goal.loss, by_rule["random_state"], by_rule["cv"]
    is_asked = cv is not None
    if given["n_estimators"] is not None and not is_asked:
        return None
    unit = None if examples.groups is not None else profile.count_unit
    if not is_asked and not unit and _is_too_small(examples):
        return None
    if cv is None:
        cv = next((own for rows, own in DEFAULT_CV.items() if examples.numbering.total <= rows), 0.1)
    # What is wrong with the whole fit should be said of it, and not of a fold.
    no_statistics = by_rule | {"derived_features": by_rule["derived_features"] and []}
    recipe = derive(no_statistics, examples, None, None)
    require_room_to_fit(
        make_plan(by_rule | {"max_features": 1.0}, task, examples, recipe, False), by_rule, examples, []
    )
    folds = (
        count_folds(cv, examples, unit, seed)
        if unit and isinstance(cv, Real)
        else folds_of(cv, examples, seed)
    )
    if not folds:
        return None

    trials, parameters, cv_score = Trials(task, examples, profile.tails, folds, bar), by_rule, None
    if given["n_estimators"] is None:
        parameters, cv_score = search(trials, given, examples, profile, by_rule)
    corrected_on = loss.corrected_on if given["base_score"] is None else None
    if corrected_on:
        parameters = parameters | {"cv": cv}
    if corrected_on == "held-out rows":
        shift, cv_score = trials.correction(trials.run(parameters, "calibrating"))
        return Measured(parameters, cv_score, lambda run, model: shift)
    if cv_score is None:
        cv_score = float(trials.run(parameters, "folds").own_metric[-1].mean())
    return Measured(parameters, cv_score, _on_training_rows if corrected_on else None)


def _is_too_small(examples: Examples) -> bool:
    outcomes = examples.outcomes
    has_few_queries = outcomes.query_ids is not None and outcomes.queries.starts.shape[0] <= MIN_SPLIT_QUERIES
    return outcomes.total_rows < MIN_SPLIT_ROWS or has_few_queries


def _on_training_rows(run: Run, model: Model) -> np.ndarray:
    return model.loss.correction(run.examples.outcomes, run.predicted_scores(model))
