"""The way of every fit: read, measure on held-out rows, start a run, boost."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gpugbdt.backends.interface import Backend
from gpugbdt.boosting.monitor import about
from gpugbdt.boosting.progress import ProgressBar
from gpugbdt.fitting.blend import Blending
from gpugbdt.fitting.defaults import by_rule, profile_of
from gpugbdt.fitting.measuring import measure, open_trials
from gpugbdt.fitting.splits import hold_out
from gpugbdt.inputs.dataset import Input
from gpugbdt.inputs.examples import Examples, read
from gpugbdt.inputs.survival_task import Survival
from gpugbdt.inputs.tasks import Task
from gpugbdt.model.model import Model
from gpugbdt.runs.run import Fitted, Run, Watcher, start, train
from gpugbdt.runs.warm_start import check_continuation
from gpugbdt.workers.reducer import Reducer

LEFT_TO_DATA = {"derived_features": None, "multi_strategy": None, "max_depth": "auto"}
"""With these values, a warm start keeps what the earlier fit chose."""
CHOSEN_BY_FOLDS = ("max_features", "reg_lambda", "min_child_weight")
"""After a fit with folds, it keeps these too."""

MIN_JUDGED_LENGTH = 3.0
"""Rounds times rate after which a model has covered 95% of its way, so that AUC or the like can judge it."""


def read_all(
    given: Input,
    eval_sets: Sequence[Input],
    task: Task,
    backend: Backend,
    reducer: Reducer,
    earlier: Model | None,
) -> tuple[Examples, dict[str, Examples]]:
    """The training rows, and the eval sets by name."""
    examples = read(given.opened(reducer), task, backend, reducer, earlier.schema if earlier else None)
    class_weights, watched = task.class_weights(examples.goal, examples.outcomes), {}
    for number, eval_set in enumerate(eval_sets):
        with about(f"eval_set[{number}]"):
            own = read(eval_set.opened(reducer), task, backend, reducer, examples.schema, examples.goal)
            if (own.outcomes.offsets is None) != (examples.outcomes.offsets is None):
                raise ValueError(
                    "it must be a Dataset with an offset exactly when the training rows have one. "
                    "With offset_column=, every X brings its own"
                )
            watched[f"validation_{number}"] = own.weighted(class_weights)
    return examples.weighted(class_weights), watched


def fit(
    task: Task,
    examples: Examples,
    eval_sets: dict[str, Examples],
    bar: ProgressBar,
    keep: Callable[[Fitted], Any],
    watchers: Sequence[Watcher] = (),
    earlier: Fitted | None = None,
) -> None:
    """Hand `keep` the result, or after Ctrl-C what has been finished."""
    if task.given["effort"] == "high":
        profile = profile_of(task.given, examples)
        parameters = by_rule(task.given, examples, profile, bool(eval_sets), 0, None)
        if found := open_trials(task, examples, profile, parameters, bar):
            return Blending(task, examples, eval_sets, profile, found[0]).fit(parameters, watchers, keep)
    return train(set_up(task, examples, eval_sets, bar, earlier), bar, watchers, keep)


def set_up(
    task: Task,
    examples: Examples,
    eval_sets: dict[str, Examples],
    bar: ProgressBar,
    earlier: Fitted | None = None,
) -> Run:
    """Everything before the boosting of the final model."""
    given, loss = task.given, examples.goal.loss
    if earlier:
        kept = LEFT_TO_DATA | (dict.fromkeys(CHOSEN_BY_FOLDS) if earlier.cv_score is not None else {})
        if earlier.cv_score is not None and given["subsample"] is None:
            # Folds chose only the method. The share follows from the size of the table, which may be another.
            kept |= {"sampling_method": None}
        given = given | {name: earlier.parameters[name] for name, left in kept.items() if given[name] == left}
    profile = profile_of(given, examples)
    rounds, rate = (
        (earlier.model.forest.n_rounds, earlier.parameters["learning_rate"]) if earlier else (0, None)
    )
    parameters = by_rule(given, examples, profile, bool(eval_sets), rounds, rate)
    if earlier:
        check_continuation(parameters, examples, earlier.model, earlier.parameters)
    elif not given["early_stopping_rounds"] and (
        measured := measure(task, examples, profile, parameters, bar)
    ):
        parameters, cv_score, correction, margins, examples = measured
        examples, is_held_out = hold_out(parameters, examples)
        run = start(parameters, task, examples, eval_sets, is_held_out)
        return replace(run, cv_score=cv_score, correction=correction, margins=margins)

    min_rounds = 1
    if (
        given["early_stopping_rounds"]
        and not given["learning_rate"]
        and (loss.n_classes or isinstance(task, Survival))
    ):
        min_rounds = (
            1
            if task.metrics(examples.goal)[-1].is_smooth
            else round(MIN_JUDGED_LENGTH / parameters["learning_rate"])
        )
    (examples, is_held_out), model = hold_out(parameters, examples), earlier.model if earlier else None
    run = start(parameters, task, examples, eval_sets, is_held_out, model, min_rounds=min_rounds)
    if not (given["early_stopping_rounds"] and task.gives_intervals(loss)):
        return run
    return replace(
        run, judges=[*eval_sets.values()][-1] if is_held_out is None else examples.share(is_held_out)
    )
