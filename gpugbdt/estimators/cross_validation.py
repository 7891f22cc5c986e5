"""Cross-validation of an estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpugbdt.arrays import to_host
from gpugbdt.backends import selection
from gpugbdt.backends.interface import Backend
from gpugbdt.boosting.lockstep import side_by_side
from gpugbdt.boosting.monitor import HELD_OUT
from gpugbdt.boosting.progress import ProgressBar
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.classifier import every_class
from gpugbdt.estimators.fitted import without_single_output
from gpugbdt.fitting.folds import fit_folds
from gpugbdt.fitting.splits import Split, splits_by
from gpugbdt.inputs.dataset import Input
from gpugbdt.inputs.examples import Examples, read
from gpugbdt.inputs.tasks import Task
from gpugbdt.model.model import Model
from gpugbdt.porting.calls import refusing_foreign_keywords
from gpugbdt.structures.table import RowSubset, take_rows
from gpugbdt.tables.vectors import as_offsets
from gpugbdt.workers.reducer import ALONE


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """What `cross_validate` found."""

    scores: dict[str, np.ndarray]
    """By metric, its value on each fold's held-out rows, as (rounds, folds)."""
    predictions: np.ndarray
    """For each row, `predict` (a classifier's `predict_proba`) of the fold that held it out: NaN if none did,
    and the mean if several did."""
    models: list[Any]
    """The fitted estimator of each fold."""
    best_iteration: int | None
    """With early stopping, the round with the best mean score, counted from 0. The models end there."""

    @property
    def mean_scores(self) -> dict[str, np.ndarray]:
        """By metric, its mean over the folds after each round."""
        return {name: values.mean(axis=1) for name, values in self.scores.items()}


@refusing_foreign_keywords
def cross_validate(
    model: GBDTEstimator,
    X: Any,
    y: Any = None,
    *,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    qid: Any = None,
) -> CrossValidation:
    """Train a copy of `model`, fitted or not, for each fold. Each is the fit on its own rows alone.

    `X` may be a `Dataset`. `cv` is a scikit-learn splitter, a list of (train, test) row numbers, or a number
    of folds: by `groups` or else by query if there are any, and stratified for a classifier otherwise. With
    `early_stopping_rounds`, every fold stops when their mean score stalls.
    """
    if not isinstance(model, GBDTEstimator):
        raise TypeError(f"cross_validate needs a gpugbdt estimator, not {type(model).__name__}")
    for name in ("warm_start", "validation_fraction", "callbacks"):
        if getattr(model, name):
            raise ValueError(f"{name} is for fit: cross_validate trains new models, and watches their folds")
    if model.early_stopping_rounds and model.cv is not None:
        raise ValueError("cross_validate stops early on its own folds, so give cv to it and not to the model")
    task = model._task_type(model._given())
    given = Input.of(X, y, sample_weight=sample_weight, offset=offset, qid=qid)
    backend = selection.select_backend(model.device, model.kernels, model.n_jobs, given.rows.X)
    with backend.activate():
        opened = given.opened(ALONE)
        if isinstance(groups, str):
            raise ValueError(f"groups takes a value for each row. Name the column {groups!r} in a Dataset")
        if groups is not None:
            opened = opened._replace(rows=opened.rows._replace(groups=groups))
        return _cross_validate(model, task, opened, cv, backend)


def _cross_validate(
    model: GBDTEstimator, task: Task, opened: Input, cv: Any, backend: Backend
) -> CrossValidation:
    splits = splits_by(cv, opened.rows, is_classifier(model))
    examples = read(opened, task, backend, ALONE)
    folds = fit_folds(task, examples, splits, ProgressBar(model.verbose))
    results = [fold.evals_result[HELD_OUT] for fold in folds]
    stops = [fold.best_iteration for fold in folds if fold.best_iteration is not None]
    return CrossValidation(
        {name: side_by_side([own[name] for own in results]) for name in results[0]},
        _out_of_fold([fold.model for fold in folds], splits, examples, opened.rows.offset),
        [type(model)(**task.given)._keep(fold) for fold in folds],
        max(stops, default=None),
    )


def _out_of_fold(models: list[Model], splits: list[Split], examples: Examples, offset: Any) -> np.ndarray:
    """Of the whole table, which also has the rows of weight 0."""
    backend, table, n_outputs = examples.backend, examples.whole_table, examples.goal.loss.n_outputs
    offsets = None if offset is None else as_offsets(offset, table.shape[0], n_outputs)
    totals, counts = np.zeros((table.shape[0], examples.goal.loss.n_predictions)), np.zeros(table.shape[0])
    for model, (_, is_held_out) in zip(models, splits, strict=True):
        rows = np.flatnonzero(is_held_out)
        own_offsets = None if offsets is None else take_rows(offsets, rows)
        model = model.pruned
        scores = model.raw_scores(model.as_trees_read(RowSubset(table, rows), backend), own_offsets, backend)
        totals[rows] += to_host(model.linked(scores, backend))
        counts += is_held_out
    means = totals / np.where(counts, counts, np.nan)[:, None]
    return without_single_output(means) if models[0].classes is None else every_class(means)
