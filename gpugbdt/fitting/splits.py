"""Which rows are held out from the trees, to judge them."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice, pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, PredefinedSplit, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from gpugbdt.arithmetic import hashing
from gpugbdt.arrays import Array, any_true, to_host
from gpugbdt.boosting.monitor import about
from gpugbdt.inputs.examples import Examples
from gpugbdt.runs.memory import require_room_for_splits
from gpugbdt.tables.batches import Batch
from gpugbdt.tables.classes import check_labels
from gpugbdt.tables.vectors import as_groups, as_query_ids, has_columns

Split = tuple[np.ndarray, np.ndarray]
"""Masks of rows on the host: those to train on, and those held out."""

HOLDING_OUT = -1
"""The counter of the key, which no round has."""


class Fold(NamedTuple):
    """For each example, on the backend: a mask, or the share of its weight."""

    trained: Array
    held_out: Array


def hold_out(parameters: dict[str, Any], examples: Examples) -> tuple[Examples, Array | None]:
    """The examples of a fit, and the mask of those that `validation_fraction` holds out.

    The last fold of a splitter takes its place, and rows on neither side of that fold are dropped.
    """
    fraction, cv = parameters["validation_fraction"], parameters["cv"]
    if not fraction:
        return examples, None
    if cv is not None and not isinstance(cv, Real):
        trained, held_out = folds_of(cv, examples, parameters["random_state"])[-1]
        is_used = trained | held_out
        return (
            (examples.share(is_used), held_out[is_used])
            if _has_rows(~is_used, examples)
            else (examples, held_out)
        )
    (is_held_out,) = _smallest_hashes(examples, [fraction], parameters["random_state"])
    if not _has_rows(is_held_out, examples):
        outcomes = examples.outcomes
        n_units = _count_groups(examples)
        noun = (
            "groups"
            if examples.groups is not None
            else "sample(s)"
            if outcomes.query_ids is None
            else "queries"
        )
        raise ValueError(
            f"validation_fraction={fraction} holds out nothing from {n_units} {noun}. "
            "Raise it, or pass eval_set"
        )
    return examples, is_held_out


def folds_of(cv: Any, examples: Examples, seed: int, copies: Array | None = None) -> list[Fold]:
    """Those with rows on both sides. `cv` is a number of folds, the share of one, a splitter or a list.

    Unless there are groups, rows with the same number in `copies` stay together.
    """
    xp = examples.backend.xp
    if isinstance(cv, Real) and examples.groups is not None and _count_groups(examples) < 2:
        examples = replace(examples, groups=None)  # As in a fold of cross_validate that trains on one group.
    if isinstance(cv, Real) and examples.groups is None:
        below = _smallest_hashes(examples, fold_bounds(cv), seed, copies)
        masks = [below[0], *(upper & ~lower for lower, upper in pairwise(below))]
        folds = [Fold(~mask, mask) for mask in masks]
    else:
        folds = [
            Fold(*(xp.asarray(mask, device=examples.backend.device) for mask in own))
            for own in _given_splits(cv, examples)
        ]
    folds = [fold for fold in folds if all(_has_rows(mask, examples) for mask in fold)]
    if not folds and not isinstance(cv, Real):
        raise ValueError("cv gives no fold with rows of positive weight on both sides")
    return folds


def fold_bounds(cv: Any) -> list[float]:
    """For a number of folds or the share of one, the share of the rows that each fold's own end at."""
    return [(fold + 1) / int(cv) for fold in range(int(cv))] if isinstance(cv, Integral) else [cv]


def holding_key(seed: int) -> int:
    return hashing.derive(hashing.mix(seed), HOLDING_OUT)


def _count_groups(examples: Examples) -> int:
    """Or without any, the queries or the rows."""
    return len(np.unique(examples.numbering.everywhere(to_host(examples.units))))


def _has_rows(mask: Array, examples: Examples) -> bool:
    return any(examples.outcomes.reducer.gather(any_true(mask)))


def _smallest_hashes(
    examples: Examples, shares: list[float], seed: int, copies: Array | None = None
) -> list[Array]:
    """Masks of the rows with the smallest hashes: a share of each stratum or of the queries, rounded down.

    So every class keeps a row to train on.
    """
    outcomes, xp, units = examples.outcomes, examples.backend.xp, examples.units if copies is None else copies
    by_query = examples.groups is None and outcomes.query_ids is not None
    numbers = xp.arange(outcomes.queries.starts.shape[0] - 1, device=outcomes.device) if by_query else units
    strata, n_strata = xp.zeros_like(numbers, dtype=xp.int32), 1
    if examples.groups is None and not by_query:
        strata, n_strata = examples.goal.loss.strata(outcomes)
    hashes = xp.astype(hashing.row_hash(holding_key(seed), numbers), xp.float64)
    grouped = outcomes.grouped(hashes[None, :], strata[None, :], n_strata)._replace(masses=None)
    limits = (
        outcomes.primitives.quantiles(grouped, outcomes.asarray([share]), outcomes.reducer)
        for share in shares
    )
    masks = [hashes < xp.take(own[0, :], strata) for own in limits]
    return [xp.take(mask, units) for mask in masks] if by_query else masks


def _given_splits(cv: Any, examples: Examples) -> list[Split]:
    """Of this worker's examples. A splitter sees every worker's, and a list numbers all given rows."""
    numbering, outcomes = examples.numbering, examples.outcomes
    is_list = not isinstance(cv, Real) and (isinstance(cv, PredefinedSplit) or not hasattr(cv, "split"))
    if is_list:
        whole = examples.whole_numbering
        splits = _masks(check_cv(cv).split(), whole.total)
        numbers = examples.kept(whole.numbers())
    else:
        targets = numbering.everywhere(to_host(outcomes.targets).T)
        has_groups = examples.groups is not None or (outcomes.query_ids is not None and _takes_groups(cv))
        groups = numbering.everywhere(to_host(examples.units)) if has_groups else None
        n_used = None
        if isinstance(cv, Real):
            n_folds, n_used = max(2, round(1 / fold_bounds(cv)[0])), len(fold_bounds(cv))
            cv = GroupKFold(min(n_folds, _count_groups(examples)))
        y = targets.squeeze(axis=1) if targets.shape[1] == 1 else targets
        own = _masks(islice(cv.split(targets[:, :0], y, groups), n_used), len(targets))
        # A splitter that shuffles without a seed would give each worker other folds.
        splits, numbers = (
            outcomes.reducer.gather([] if outcomes.reducer.rank else own)[0],
            numbering.numbers(),
        )
    splits = [(trained[numbers], held_out[numbers]) for trained, held_out in splits]
    if outcomes.query_ids is not None:
        _check_queries(splits, to_host(outcomes.query_ids))
    return splits


def _takes_groups(cv: Any) -> bool:
    return isinstance(cv, Integral) or bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def splits_by(cv: Any, opened: Batch, has_classes: bool) -> list[Split]:
    """Of every row that the user gave."""
    n_rows, y = opened.X.shape[0], to_host(opened.y)
    queries = None if opened.qid is None else to_host(as_query_ids(opened.qid, n_rows))
    groups = None if opened.groups is None else as_groups(opened.groups, n_rows)
    if groups is None and _takes_groups(cv):
        groups = queries
    is_grouped = isinstance(cv, Integral) and groups is not None
    has_classes = has_classes and not has_columns(y)
    if has_classes:
        check_labels(y)
    splitter = GroupKFold(cv) if is_grouped else check_cv(cv, y, classifier=has_classes)
    rows = np.empty((n_rows, 0))
    if hasattr(splitter, "get_n_splits"):
        require_room_for_splits(splitter.get_n_splits(rows, y, groups), n_rows)
    splits = _masks(splitter.split(rows, y, groups), n_rows)
    if queries is not None:
        _check_queries(splits, queries)
    if not splits:
        raise ValueError("cv gives no folds")
    return splits


def _check_queries(splits: list[Split], queries: np.ndarray) -> None:
    """A row's gradient depends on the relevance of every other row of its query."""
    for number, (is_trained, _) in enumerate(splits):
        if np.isin(queries[is_trained], queries[~is_trained]).any():
            raise ValueError(
                f"In fold {number}: cv cuts a query in two. "
                "Use a splitter that keeps groups whole, with groups=qid"
            )


def _masks(row_numbers: Iterable[tuple[Any, Any]], n_rows: int) -> list[Split]:
    splits = []
    for number, (train, test) in enumerate(row_numbers):
        with about(f"fold {number}"):
            is_trained, is_held_out = _mask(train, n_rows), _mask(test, n_rows)
            if (is_trained & is_held_out).any():
                raise ValueError(f"row {np.argmax(is_trained & is_held_out)} is both trained on and held out")
        splits.append((is_trained, is_held_out))
    return splits


def _mask(rows: Any, n_rows: int) -> np.ndarray:
    try:
        counts = np.bincount(np.arange(n_rows)[np.asarray(rows) if len(rows) else []], minlength=n_rows)
    except IndexError as error:
        raise ValueError(f"cv must give numbers of the {n_rows:,} rows: {error}") from error
    if counts.max() > 1:
        raise ValueError(f"cv lists row {counts.argmax()} twice. Use sample_weight to repeat a row")
    return counts > 0
