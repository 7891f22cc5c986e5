"""Cross-validation on one binned table."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from gpugbdt.arrays import Array, to_host
from gpugbdt.backends import selection
from gpugbdt.backends.interface import Backend
from gpugbdt.boosting.folds import Folds
from gpugbdt.boosting.loop import boost
from gpugbdt.boosting.monitor import about
from gpugbdt.boosting.progress import ProgressBar
from gpugbdt.boosting.training import Training
from gpugbdt.data.dataset import Dataset, Examples
from gpugbdt.data.labels import check_labels
from gpugbdt.data.table import numbered_blocks, take_rows
from gpugbdt.data.vectors import as_offsets, per_row
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.classifier import every_class, with_class_weights
from gpugbdt.estimators.fitted import linked, without_single_output
from gpugbdt.estimators.parameters import with_drawn_seed
from gpugbdt.estimators.preparation import as_dataset, prepare, read
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.model.model import Model, starting_scores

Split = tuple[np.ndarray, np.ndarray]
"""Masks of the given rows: those to train on, and those held out."""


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
    """Train a copy of `model`, fitted or not, for each fold. All share one binned table.

    `X` may be a `Dataset`. `cv` is a scikit-learn splitter, a list of (train, test) row numbers, or a number
    of folds: by `groups` or else by query if there are any, and stratified for a classifier otherwise. With
    `early_stopping_rounds`, every fold stops when their mean score stalls.
    """
    if not isinstance(model, GBDTEstimator):
        raise TypeError(f"cross_validate needs a gpugbdt estimator, not {type(model).__name__}")
    model._check_parameters()
    for name in ("warm_start", "validation_fraction", "callbacks"):
        if getattr(model, name):
            raise ValueError(f"{name} is for fit: cross_validate trains new models, and watches their folds")
    dataset = as_dataset(X, y, sample_weight=sample_weight, offset=offset, qid=qid)
    backend = selection.select_backend(model.device, model.kernels, model.n_jobs, dataset.X)
    with backend.activate():
        return _cross_validate(model, dataset, cv, groups, backend)


def _cross_validate(
    model: GBDTEstimator, dataset: Dataset, cv: Any, groups: Any, backend: Backend
) -> CrossValidation:
    given = with_drawn_seed(model._given())
    # Class weights may follow from the targets, so they must not shape the bins that the folds share.
    unweighted: dict[str, Any] = given | {"class_weight": None} if "class_weight" in given else given
    task = type(model)(**unweighted)._task()
    examples = Examples(dataset, backend, None, given["categorical_features"])
    splits = _splits(cv, groups, examples, is_classifier(model))
    offset = examples.offset
    reading = read(task, given, examples, [], None, len(splits))
    table = reading.binned(given["max_bin"])

    with ExitStack() as stack:
        trainings, resolved = [], []
        for number, split in enumerate(splits):
            with about(f"fold {number}"):
                is_trained, is_held_out = (backend.asarray(examples.kept(mask)) for mask in split)
                outcomes = reading.rows.outcomes
                learned = _only(outcomes, is_trained, "to train on")
                if task.classes is not None and given["class_weight"] is not None:
                    outcomes = with_class_weights(given["class_weight"], task.classes, outcomes, learned)
                    learned = _only(outcomes, is_trained, "to train on")
                _only(outcomes, is_held_out, "to hold out")
                own = replace(reading, rows=reading.rows._replace(outcomes=outcomes))
                problem, parameters = prepare(task, given, own, None, {}, learned)
                trainings.append(Training(replace(problem, patience=None), table, is_held_out, learned))
            stack.callback(trainings[-1].booster.close)
            resolved.append(parameters)
        lengths = [parameters["n_estimators"] for parameters in resolved]
        folds, n_rounds = Folds(trainings, lengths, resolved[0]["early_stopping_rounds"]), max(lengths)
        with closing(ProgressBar(n_rounds, model.verbose)) as bar:
            boost(folds, n_rounds, [bar])
            bar.finish(folds)

    best = folds.best_rounds - 1 if folds.patience else None
    models = [type(model)(**given)._keep(*fold) for fold in zip(trainings, resolved, strict=True)]
    if best is not None:
        for fitted in models:
            fitted.best_iteration_ = last = min(best, fitted.n_estimators_ - 1)
            fitted.model_ = replace(fitted.model_, forest=fitted.model_.forest.first_rounds(last + 1))
    predictions = _out_of_fold([fitted.model_ for fitted in models], splits, examples, offset)
    return CrossValidation(folds.scores(), predictions, models, best)


def _splits(cv: Any, groups: Any, examples: Examples, has_classes: bool) -> list[Split]:
    n_rows, y = examples.n_rows, to_host(examples.given_y)
    queries = None if examples.query_ids is None else to_host(examples.query_ids)
    if isinstance(groups, str):
        raise ValueError(f"groups takes a value for each row, not a column's name such as {groups!r}")
    if groups is not None:
        groups = to_host(per_row(groups, "groups", n_rows))
    elif isinstance(cv, Integral) or get_routing_for_object(cv).consumes("split", ["groups"]):
        groups = queries
    is_grouped = isinstance(cv, Integral) and groups is not None
    if has_classes:
        check_labels(y)
    splitter = GroupKFold(cv) if is_grouped else check_cv(cv, y, classifier=has_classes)
    splits = []
    for number, (train, test) in enumerate(splitter.split(np.empty((n_rows, 0)), y, groups)):
        with about(f"fold {number}"):
            is_trained, is_held_out = _mask(train, n_rows), _mask(test, n_rows)
            if (is_trained & is_held_out).any():
                raise ValueError(f"row {np.argmax(is_trained & is_held_out)} is both trained on and held out")
            # A row's gradient depends on the relevance of every other row of its query.
            if queries is not None and np.isin(queries[is_trained], queries[~is_trained]).any():
                raise ValueError(
                    "cv cuts a query in two. Use a splitter that keeps groups whole, with groups=qid"
                )
        splits.append((is_trained, is_held_out))
    if not splits:
        raise ValueError("cv gives no folds")
    return splits


def _mask(rows: Any, n_rows: int) -> np.ndarray:
    try:
        counts = np.bincount(np.arange(n_rows)[np.asarray(rows) if len(rows) else []], minlength=n_rows)
    except IndexError as error:
        raise ValueError(f"cv must give numbers of the {n_rows:,} rows: {error}") from error
    if counts.max() > 1:
        raise ValueError(f"cv lists row {counts.argmax()} twice. Use sample_weight to repeat a row")
    return counts > 0


def _only(outcomes: Outcomes, is_kept: Array, purpose: str) -> Outcomes:
    kept = outcomes.without(~is_kept)
    if not kept.total_weight:
        raise ValueError(f"there is no row of positive weight {purpose}")
    return kept


def _out_of_fold(models: list[Model], splits: list[Split], examples: Examples, offset: Any) -> np.ndarray:
    """From one pass over the raw table, which also has the rows of weight 0."""
    backend, n_rows, n_outputs = examples.backend, examples.n_rows, models[0].forest.n_outputs
    offsets = None if offset is None else as_offsets(offset, n_rows, n_outputs)
    totals = np.zeros((n_rows, n_outputs))
    for span, block in numbered_blocks(examples.whole_table):
        for model, (_, is_held_out) in zip(models, splits, strict=True):
            if len(rows := np.flatnonzero(is_held_out[span])):
                own = None if offsets is None else backend.asarray(take_rows(offsets, span.start + rows))
                scores = starting_scores(model.base_scores, len(rows), own, backend)
                backend.add_trees(model.forest, range(model.forest.n_trees), take_rows(block, rows), scores)
                totals[span.start + rows] += to_host(linked(model, scores, backend))
    counts = np.sum([is_held_out for _, is_held_out in splits], axis=0)
    means = totals / np.where(counts, counts, np.nan)[:, None]
    return without_single_output(means) if models[0].classes is None else every_class(means)
