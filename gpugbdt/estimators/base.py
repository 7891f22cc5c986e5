"""Fitting, which every estimator shares."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, Self

from gpugbdt.backends import selection
from gpugbdt.boosting.holdout import held_out_rows
from gpugbdt.boosting.loop import boost
from gpugbdt.boosting.progress import ProgressBar
from gpugbdt.boosting.training import Training
from gpugbdt.data.dataset import Dataset
from gpugbdt.estimators.callbacks import Progress, copy_results
from gpugbdt.estimators.explaining import Explaining
from gpugbdt.estimators.persistence import Persistence
from gpugbdt.estimators.preparation import Task, as_dataset, as_eval_sets, prepare
from gpugbdt.reduce import Reducer


class GBDTEstimator(Explaining, Persistence):
    def _task(self) -> Task:
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None, eval_set: Any = None
    ) -> Self:
        """Train a model. If this fails, the earlier one stays whole; Ctrl-C keeps the finished rounds.

        `X` may be a `Dataset`. `eval_set` is a list of `(X, y)` pairs or of `Dataset`s.
        """
        return self._fit(as_dataset(X, y, sample_weight=sample_weight, offset=offset), eval_set, Reducer())

    def _fit(self, dataset: Dataset, eval_set: Any, reducer: Reducer) -> Self:
        self._check_parameters()
        earlier = getattr(self, "model_", None) if self.warm_start else None
        backend = selection.select_backend(self.device, self.kernels, self.n_jobs, dataset.X)
        with backend.activate():
            problem, examples, parameters = prepare(
                self._task(),
                self.get_params(deep=False),
                dataset,
                as_eval_sets(eval_set),
                earlier,
                self.parameters_["learning_rate"] if earlier else None,
                backend,
                reducer,
            )
            is_held_out = None
            if parameters["validation_fraction"]:
                n_classes = None if problem.classes is None else len(problem.classes)
                is_held_out = held_out_rows(
                    problem.rows.outcomes,
                    parameters["validation_fraction"],
                    n_classes,
                    parameters["random_state"],
                )
            training = Training(problem, examples.binned(parameters["max_bin"]), is_held_out)
            with closing(training.booster):
                self._train(training, parameters)
            # The device gets back only the memory that is free when its context ends.
            del problem, examples, is_held_out, training
        return self

    def _train(self, training: Training, parameters: dict[str, Any]) -> None:
        snapshot = partial(self._snapshot, training, parameters)
        watchers = [partial(_call_back, callback, snapshot) for callback in self.callbacks or ()]
        with closing(ProgressBar(parameters["n_estimators"], self.verbose)) as bar:
            try:
                boost(training, parameters["n_estimators"], [bar, *watchers])
            except KeyboardInterrupt:
                if training.rounds > training.first_round:
                    self._keep(training, parameters)
                raise
            bar.finish(training)
        self._keep(training, parameters)

    def _keep(self, training: Training, parameters: dict[str, Any]) -> Self:
        model, results = training.model(), copy_results(training)
        self.__dict__.update(
            model_=model,
            parameters_=parameters,
            device_=training.problem.backend.name,
            evals_result_=results,
            best_iteration_=model.forest.n_rounds - 1 if training.problem.patience else None,
        )
        return self

    def _snapshot(self, training: Training, parameters: dict[str, Any]) -> Self:
        unwatched = type(self)(**self.get_params(deep=False) | {"callbacks": None})
        return unwatched._keep(training, parameters | {"callbacks": None})


def _call_back(callback: Callable[[Progress], Any], snapshot: Callable[[], Any], training: Training) -> bool:
    """Only True stops the fit, so that a callback may end with a call that returns something else."""
    answer = callback(Progress(training, snapshot))
    return answer is True or (getattr(answer, "dtype", None) == "bool" and bool(answer))
