"""Fitting, which every estimator shares."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

from gpugbdt.backends import selection
from gpugbdt.boosting.progress import ProgressBar
from gpugbdt.estimators.callbacks import Progress
from gpugbdt.estimators.explaining import Explaining
from gpugbdt.estimators.foreign_names import refusing_foreign_arguments
from gpugbdt.estimators.persistence import Persistence
from gpugbdt.fitting.fit import fit, read_all
from gpugbdt.inputs.dataset import Input, eval_inputs
from gpugbdt.inputs.tasks import Task
from gpugbdt.runs.run import Fitted, Run
from gpugbdt.runs.warm_start import widened
from gpugbdt.workers.reducer import ALONE, Reducer

Estimator = TypeVar("Estimator", bound="GBDTEstimator")
"""For `Self`, which Jedi, the completer of notebooks, takes for the base class."""

FITTED_ATTRIBUTES = (
    "model_",
    "parameters_",
    "_saved_device",
    "evals_result_",
    "best_iteration_",
    "cv_score_",
    "members_",
    "best_score_",
)
"""Where an estimator keeps each field of `Fitted`."""


class GBDTEstimator(Explaining, Persistence):
    _task_type: ClassVar[type[Task]]
    # With metadata routing, groups that are meant for a splitter would otherwise be refused.
    __metadata_request__fit: ClassVar = {"groups": False}

    @refusing_foreign_arguments
    def fit(
        self: Estimator,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        eval_set: Any = None,
        groups: Any = None,
    ) -> Estimator:
        """Train a model. If this fails, the earlier one stays whole; Ctrl-C keeps the finished rounds.

        `X` may be a `Dataset`. `eval_set` is an `(X, y)` pair, a `Dataset`, or a list of them. Rows with the
        same value in `groups` stay together when rows are held out.
        """
        return self._fit(
            Input.of(X, y, sample_weight=sample_weight, offset=offset, groups=groups), eval_inputs(eval_set)
        )

    def _fit(self, given: Input, eval_sets: Sequence[Input], reducer: Reducer = ALONE) -> Self:
        earlier = self._fitted() if self.warm_start and hasattr(self, "model_") else None
        if earlier and (earlier.members or self.effort == "high"):
            raise ValueError(
                'warm_start cannot add rounds to a blend, or a blend to a model: effort="high" fits anew'
            )
        model = earlier.model if earlier else None
        task = self._task_type(self._given(), model.classes if model else None)
        backend = selection.select_backend(self.device, self.kernels, self.n_jobs, given.rows.X)
        if len(set(reducer.gather(type(backend)))) > 1:
            raise ValueError('Only some workers have a GPU. Give each one, or pass device="cpu"')
        bar = ProgressBar(False if reducer.rank else self.verbose)
        watchers = [partial(self._call_back, callback) for callback in self.callbacks or ()]
        # No name here holds the run, since the device gets back only what is free when its context ends.
        with backend.activate():
            if earlier:
                model = widened(earlier.model, earlier.parameters, given, reducer)
                earlier = earlier._replace(model=model)
            fit(
                task,
                *read_all(given, eval_sets, task, backend, reducer, model),
                bar,
                self._keep,
                watchers,
                earlier,
            )
        return self

    def _keep(self, fitted: Fitted) -> Self:
        self.__dict__.update(zip(FITTED_ATTRIBUTES, fitted, strict=True))
        return self

    def _fitted(self) -> Fitted:
        return Fitted(*(getattr(self, name) for name in FITTED_ATTRIBUTES))

    def _call_back(self, callback: Callable[[Progress], Any], run: Run) -> bool:
        """Only True stops the fit, so that a callback may end with a call that returns something else."""
        answer = callback(Progress(run, partial(self._snapshot, run)))
        return answer is True or (getattr(answer, "dtype", None) == "bool" and bool(answer))

    def _snapshot(self, run: Run) -> Self:
        unwatched = type(self)(**self.get_params(deep=False) | {"callbacks": None})
        return unwatched._keep(run.fitted()._replace(parameters=run.parameters | {"callbacks": None}))
