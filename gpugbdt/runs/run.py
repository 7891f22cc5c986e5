"""One training, from parameters that leave nothing to the data: derive, plan, bin, and later the model."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.boosting.loop import boost
from gpugbdt.boosting.monitor import Results
from gpugbdt.boosting.progress import ProgressBar
from gpugbdt.boosting.training import BinnedRows, Training, transposed
from gpugbdt.features.derived import Derived
from gpugbdt.features.table import with_derived
from gpugbdt.inputs.examples import Examples
from gpugbdt.inputs.tasks import Task
from gpugbdt.model.intervals import Margins
from gpugbdt.model.model import Model, starting_scores
from gpugbdt.runs.binning import binned, binned_like
from gpugbdt.runs.deriving import derive
from gpugbdt.runs.margins import measure_margins
from gpugbdt.runs.memory import require_room_to_fit
from gpugbdt.runs.planning import make_plan


class Fitted(NamedTuple):
    """What a fit leaves on its estimator."""

    model: Model
    parameters: dict[str, Any]
    device: str
    evals_result: Results
    best_iteration: int | None
    cv_score: float | None
    members: list[dict[str, Any]] | None = None
    best_score: float | None = None


@dataclass(frozen=True, eq=False)
class Run:
    """A training, with what is needed to make a model of it at any round."""

    training: Training
    examples: Examples
    derived: tuple[Derived, ...]
    parameters: dict[str, Any]
    cv_score: float | None = None
    correction: Callable[[Model], np.ndarray] | None = None
    """Gives what to add to the base scores of the finished model."""
    margins: tuple[Margins, ...] = ()
    """What the folds found for a model with every round of the plan."""
    judges: Examples | None = None
    """The rows that stop the training early, if its margins are to come from them."""

    def evals_result(self) -> Results:
        results = self.training.monitor.results()
        return {name: {metric: list(values) for metric, values in results[name].items()} for name in results}

    def fitted(self, best_rounds: int | None = None) -> Fitted:
        """With early stopping, the model ends at its own best round unless it is given another."""
        training, model, results = self.training, self.model(), self.evals_result()
        parameters, best_iteration, best_score = self.parameters, None, None
        if training.plan.patience:
            model = model.first_rounds(min(best_rounds or training.stopping.best_rounds(), training.rounds))
            best_iteration = model.forest.n_rounds - 1
            best_score = training.stopping.value_after(model.forest.n_rounds)
        if training.plan.min_rounds > 1:
            # Passed back, the rate would be a given one, under which any round may be the best.
            parameters = parameters | {"n_estimators": model.forest.n_rounds, "early_stopping_rounds": None}
        if self.correction:
            shift = self.correction(model)
            model = replace(model, base_scores=model.base_scores + shift)
            if results:
                corrected = iter(training.monitor.values_now(self.examples.outcomes.asarray(shift)[:, None]))
                for curve in (curve for metrics in results.values() for curve in metrics.values()):
                    curve[-1] = next(corrected)
        model = with_baseline(model, self.examples)
        device = self.examples.backend.name
        return Fitted(
            model, parameters, device, results, best_iteration, self.cv_score, best_score=best_score
        )

    def finished(self, best_rounds: int | None = None) -> Fitted:
        """`fitted` with its margins. Every worker must ask, which a callback's snapshot cannot."""
        fitted, training = self.fitted(best_rounds), self.training
        if training.plan.patience:
            training.monitor.check_direction()
        model, margins = fitted.model, self.margins if training.rounds == training.plan.n_rounds else ()
        if self.judges:
            margins = measure_margins(model.loss, [self.judges.outcomes], [scores_of(model, self.judges)])
        return fitted._replace(model=replace(model, margins=margins)) if margins else fitted

    def model(self) -> Model:
        """Of every round so far, without a correction."""
        training, (loss, classes) = self.training, self.examples.goal
        earlier, forest = training.earlier, training.new_forest()
        if earlier:
            return earlier.with_trees(forest, self.derived) if forest else earlier
        assert forest
        has_offsets = self.examples.outcomes.offsets is not None
        schema = self.examples.schema
        return Model(
            schema, loss.without_code(), training.base_scores, forest, classes, has_offsets, self.derived
        )


Watcher = Callable[[Run], bool]
"""Called after each round. True stops the fit."""


def scores_of(model: Model, examples: Examples) -> Array:
    """The raw scores that a model predicts for examples, as (outputs, rows)."""
    # A device keeps the trees that it has walked for as long as their forest lives, so it walks a copy.
    model = replace(model, forest=replace(model.forest)).pruned
    backend, outcomes = examples.backend, examples.outcomes
    offsets = None if outcomes.offsets is None else outcomes.offsets.T
    scores = starting_scores(model.base_scores, outcomes.n_rows, offsets, backend)
    if n_rounds := model.forest.n_rounds:
        model.add_rounds(0, n_rounds, model.as_trees_read(examples.table, backend), scores, backend)
    return transposed(scores, backend)


def with_baseline(model: Model, examples: Examples) -> Model:
    """A finished model with what its loss keeps of the training rows, if anything."""
    if not model.loss.keeps_baseline:
        return model
    return replace(model, loss=model.loss.with_baseline(examples.outcomes, scores_of(model, examples)))


def start(
    parameters: dict[str, Any],
    task: Task,
    examples: Examples,
    eval_sets: dict[str, Examples],
    is_held_out: Array | None = None,
    earlier: Model | None = None,
    **plan_changes: Any,
) -> Run:
    backend, recipe = examples.backend, derive(parameters, examples, is_held_out, earlier)
    plan = replace(make_plan(parameters, task, examples, recipe, bool(eval_sets)), **plan_changes)
    require_room_to_fit(plan, parameters, examples, eval_sets.values(), len(recipe.columns))
    table, derived = binned(examples, recipe, parameters["max_bin"], plan), recipe.for_new_rows
    earlier_columns = earlier.derived if earlier else ()
    earlier_table = with_derived(examples.table, recipe.seen_in_training(earlier_columns), backend)
    watched = {
        name: BinnedRows(
            binned_like(own, derived, table.bins),
            own.outcomes,
            with_derived(own.table, earlier_columns, backend),
        )
        for name, own in eval_sets.items()
    }
    rows = BinnedRows(table, examples.outcomes, earlier_table)
    return Run(Training(backend, plan, rows, watched, is_held_out, earlier), examples, derived, parameters)


def train(
    run: Run, bar: ProgressBar, watchers: Sequence[Watcher], keep: Callable[[Fitted], Any], title: str = ""
) -> None:
    """Boost, and hand the result to `keep`. Ctrl-C hands over the finished rounds."""
    training = run.training
    with closing(training), bar.stage(training, title):
        try:
            boost(training, [bar, *(partial(_watch, watcher, run) for watcher in watchers)])
        except KeyboardInterrupt:
            if training.rounds > training.first_round:
                keep(run.fitted())
            raise
    keep(run.finished())


def _watch(watcher: Watcher, run: Run, _: Training) -> bool:
    """Of several workers, the first asks the watcher for all."""
    reducer = run.examples.outcomes.reducer
    return reducer.gather(not reducer.rank and watcher(run))[0]
