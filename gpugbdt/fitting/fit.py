"""The way of every fit: read, plan, bin, boost."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from gpugbdt.backends.interface import Backend
from gpugbdt.boosting.loop import boost
from gpugbdt.boosting.monitor import Results, about
from gpugbdt.boosting.progress import ProgressBar
from gpugbdt.boosting.training import Training
from gpugbdt.fitting.binning import binned, binned_like
from gpugbdt.fitting.dataset import Input
from gpugbdt.fitting.defaults import resolve_parameters
from gpugbdt.fitting.examples import Examples, read
from gpugbdt.fitting.memory import require_room_to_fit
from gpugbdt.fitting.planning import make_plan
from gpugbdt.fitting.splits import held_out_rows
from gpugbdt.fitting.tasks import Task
from gpugbdt.fitting.warm_start import check_continuation
from gpugbdt.model.model import Model
from gpugbdt.workers.reducer import Reducer


class Fitted(NamedTuple):
    """What a fit leaves on its estimator."""

    model: Model
    parameters: dict[str, Any]
    device: str
    evals_result: Results
    best_iteration: int | None


@dataclass(frozen=True, eq=False)
class Run:
    """A training, with what is needed to make a model of it at any round."""

    training: Training
    examples: Examples
    parameters: dict[str, Any]

    def evals_result(self) -> Results:
        results = self.training.monitor.results()
        return {name: {metric: list(values) for metric, values in results[name].items()} for name in results}

    def fitted(self, best_rounds: int | None = None) -> Fitted:
        """With early stopping, the model ends at its own best round unless it is given another."""
        training, examples = self.training, self.examples
        (loss, classes), has_offsets = examples.goal, examples.outcomes.offsets is not None
        model = Model(
            examples.schema,
            loss.without_code(),
            training.base_scores,
            training.forest(),
            classes,
            has_offsets,
        )
        best_iteration = None
        if training.plan.patience:
            model = model.first_rounds(min(best_rounds or training.stopping.best_rounds(), training.rounds))
            best_iteration = model.forest.n_rounds - 1
        return Fitted(model, self.parameters, examples.backend.name, self.evals_result(), best_iteration)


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
                    "it must be a Dataset with an offset exactly when the training rows have one"
                )
            watched[f"validation_{number}"] = own.weighted(class_weights)
    return examples.weighted(class_weights), watched


def set_up(
    task: Task, examples: Examples, eval_sets: dict[str, Examples], earlier: Fitted | None = None
) -> Run:
    """Plan and bin, so that only boosting is left."""
    backend, outcomes, loss = examples.backend, examples.outcomes, examples.goal.loss
    parameters = resolve_parameters(
        task.given,
        outcomes,
        loss,
        has_eval_set=bool(eval_sets),
        n_features=examples.schema.n_features,
        earlier_rounds=earlier.model.forest.n_rounds if earlier else 0,
        earlier_rate=earlier.parameters.get("learning_rate") if earlier else None,
    )
    if earlier:
        check_continuation(parameters, examples, earlier.model, earlier.parameters)
    plan, is_held_out = make_plan(parameters, task, examples, bool(eval_sets)), None
    require_room_to_fit(plan, parameters, examples, eval_sets.values())
    if fraction := parameters["validation_fraction"]:
        is_held_out = held_out_rows(outcomes, fraction, loss.n_classes, parameters["random_state"])

    rows = binned(examples, parameters["max_bin"])
    watched = {name: binned_like(own, rows.binned.bins) for name, own in eval_sets.items()}
    training = Training(backend, plan, rows, watched, is_held_out, earlier.model if earlier else None)
    return Run(training, examples, parameters)


def train(
    run: Run, bar: ProgressBar, watchers: Sequence[Callable[[Run], bool]], keep: Callable[[Fitted], Any]
) -> None:
    """Boost, and hand the result to `keep`. Ctrl-C hands over the finished rounds."""
    training = run.training
    with closing(training), bar.stage(training):
        try:
            boost(training, [bar, *(partial(_watch, watcher, run) for watcher in watchers)])
        except KeyboardInterrupt:
            if training.rounds > training.first_round:
                keep(run.fitted())
            raise
    keep(run.fitted())


def _watch(watcher: Callable[[Run], bool], run: Run, _: Training) -> bool:
    """Of several workers, the first asks the watcher for all."""
    reducer = run.examples.outcomes.reducer
    return reducer.gather(not reducer.rank and watcher(run))[0]
