"""Which rows are held out from the trees, to judge them."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from gpugbdt.arithmetic import hashing
from gpugbdt.arrays import Array, any_true, to_host
from gpugbdt.boosting.monitor import about
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.tables.batches import Batch
from gpugbdt.tables.classes import check_labels
from gpugbdt.tables.vectors import as_query_ids, per_row

Split = tuple[np.ndarray, np.ndarray]
"""Masks of rows on the host: those to train on, and those held out."""

HOLDING_OUT = -1
"""The counter of the key, which no round has."""


def held_out_rows(outcomes: Outcomes, fraction: float, n_classes: int | None, seed: int) -> Array:
    """A mask of the rows with the smallest hashes: that share of each class, or of the queries, rounded down.

    So every class keeps a row to train on.
    """
    xp, reducer = outcomes.xp, outcomes.reducer
    is_ranking = outcomes.query_ids is not None
    count = outcomes.queries.starts.shape[0] - 1 if is_ranking else outcomes.n_rows
    numbers = (
        xp.arange(count, device=outcomes.device) if outcomes.row_numbers is None else outcomes.row_numbers
    )
    key = hashing.derive(hashing.mix(seed), HOLDING_OUT)
    hashes = xp.astype(hashing.row_hash(key, numbers), xp.float64)
    classes = (
        xp.astype(outcomes.targets[0, :], xp.int32) if n_classes else xp.zeros_like(numbers, dtype=xp.int32)
    )
    grouped = outcomes.grouped(hashes[None, :], classes[None, :], n_classes or 1)._replace(masses=None)
    limits = outcomes.primitives.quantiles(grouped, outcomes.asarray([fraction]), reducer)[0, :]
    is_held = hashes < xp.take(limits, classes)
    if not any(reducer.gather(any_true(is_held))):
        raise ValueError(
            f"validation_fraction={fraction} holds out nothing from {sum(reducer.gather(count))} "
            f"{'queries' if is_ranking else 'sample(s)'}. Raise it, or pass eval_set"
        )
    if not is_ranking:
        return is_held
    return xp.take(xp.take(is_held, outcomes.queries.query_at), xp.argsort(outcomes.queries.rows))


def splits_by(cv: Any, groups: Any, opened: Batch, has_classes: bool) -> list[Split]:
    """Of every row that the user gave."""
    n_rows, y = opened.X.shape[0], to_host(opened.y)
    queries = None if opened.qid is None else to_host(as_query_ids(opened.qid, n_rows))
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
