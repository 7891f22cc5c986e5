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
from gpugbdt.data.dataset import Dataset, Examples
from gpugbdt.estimators.callbacks import Progress, copy_results
from gpugbdt.estimators.explaining import Explaining
from gpugbdt.estimators.persistence import Persistence
from gpugbdt.estimators.preparation import Task, as_dataset, as_eval_sets, prepare, read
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
        if len(set(reducer.gather(type(backend)))) > 1:
            raise ValueError('Only some workers have a GPU. Give each one, or pass device="cpu"')
        with backend.activate():
            task, given = self._task(), self._given()
            schema = earlier.schema if earlier else None
            examples = Examples(dataset, backend, schema, self.categorical_features, reducer)
            reading = read(task, given, examples, as_eval_sets(eval_set), earlier)
            problem, parameters = prepare(task, given, reading, earlier, self.parameters_ if earlier else {})
            is_held_out = None
            if parameters["validation_fraction"]:
                n_classes = None if problem.classes is None else len(problem.classes)
                is_held_out = held_out_rows(
                    problem.rows.outcomes,
                    parameters["validation_fraction"],
                    n_classes,
                    parameters["random_state"],
                )
            training = Training(problem, reading.binned(parameters["max_bin"]), is_held_out)
            with closing(training.booster):
                self._train(training, parameters)
            # The device gets back only the memory that is free when its context ends.
            del problem, examples, reading, is_held_out, training
        return self

    def _train(self, training: Training, parameters: dict[str, Any]) -> None:
        snapshot = partial(self._snapshot, training, parameters)
        watchers = [partial(_call_back, callback, snapshot) for callback in self.callbacks or ()]
        verbose = False if training.booster.work.reducer.rank else self.verbose
        with closing(ProgressBar(parameters["n_estimators"], verbose)) as bar:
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
    """Only True stops the fit, so that a callback may end with a call that returns something else.

    Of several workers, the first calls it for all.
    """
    reducer = training.booster.work.reducer
    answer = None if reducer.rank else callback(Progress(training, snapshot))
    return reducer.gather(answer is True or (getattr(answer, "dtype", None) == "bool" and bool(answer)))[0]
