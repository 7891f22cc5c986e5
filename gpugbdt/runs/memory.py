"""Refusing a fit that cannot finish in the memory at hand, before it starts."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpugbdt.backends.histogram_pool import MIN_SLOTS
from gpugbdt.backends.host_memory import require_host_memory
from gpugbdt.backends.interface import FusedLoss
from gpugbdt.boosting.plan import Plan
from gpugbdt.boosting.training import Training
from gpugbdt.inputs.examples import Examples
from gpugbdt.inputs.footprint import Footprint
from gpugbdt.structures.bins import Bins

NODE_BYTES = 45
"""The size of a node in the arrays of a `Forest`, apart from its values."""

SUMMING_BYTES = 13
"""For each row while its level is summed: its tenth, its group and a value."""


def require_room_to_fit(
    plan: Plan,
    parameters: dict[str, Any],
    examples: Examples,
    eval_sets: Iterable[Examples],
    n_derived: int = 0,
) -> None:
    """Before binning, by the least that the fit could need."""
    subject = _describe(examples) + (f" and {n_derived:,} derived columns" if n_derived else "")
    counts = np.pad(examples.footprint.least_bin_counts, (0, n_derived), constant_values=1)
    examples.backend.require_memory(_working_bytes(plan, examples, eval_sets, counts), subject)
    # The trees are held twice while they are joined into one forest.
    require_host_memory(
        2 * _model_bytes(plan, parameters, examples),
        f"A model of {plan.n_rounds:,} rounds for {subject}",
        "Lower n_estimators or max_depth",
    )


def require_room_for_folds(
    first: Training, parameters: dict[str, Any], trained: Examples, held_out: Examples, n_folds: int
) -> None:
    """Once the first fold is set up, judge the others by it. Under early stopping they all train at once."""
    plan, subject = first.plan, f"{n_folds:,} folds of {_describe(trained)}"
    if plan.patience:
        counts, n_slots = first.booster.work.table.features["bins"], 2 * first.booster.primitives.max_width
        # On a GPU the pools of later folds shrink to what memory is left, but on the host they do not.
        n_slots = n_slots if trained.backend.free_bytes() is None else MIN_SLOTS
        needed = (n_folds - 1) * _working_bytes(plan, trained, [held_out], counts, n_slots)
        trained.backend.require_memory(needed, f"{subject}, which early stopping trains at once,")
    require_host_memory(
        n_folds * _model_bytes(plan, parameters, trained),
        f"Keeping a model of {plan.n_rounds:,} rounds for each of {subject}",
        "Use fewer folds, or lower n_estimators or max_depth",
    )


def require_room_for_splits(n_folds: int, n_rows: int) -> None:
    """Each fold keeps two masks of the rows."""
    require_host_memory(
        2 * n_folds * n_rows, f"Marking {n_folds:,} folds of {n_rows:,} rows", "Use fewer folds"
    )


def require_room_for_statistics(examples: Examples, n_categories: int) -> None:
    """Summing targets by level holds two bytes of each category for a row, and one category's working."""
    needed = examples.outcomes.n_rows * (2 * n_categories + SUMMING_BYTES)
    examples.backend.require_memory(needed, f"{_describe(examples)}, {n_categories:,} of them categories,")


def require_room_to_bin(examples: Examples, bins: Bins, plan: Plan | None) -> None:
    """Once the edges are chosen, and with them the width of each feature's bins and histogram.

    Rows that are not trained on have no `plan`.
    """
    rows, counts, backend = examples.footprint, bins.value_bins + bins.has_missing, examples.backend
    training = _training_bytes(plan, rows, counts, MIN_SLOTS) if plan else 0
    backend.require_memory(rows.bin_bytes(counts, backend.reads_rows) + training, _describe(examples))


def has_room_for_table(examples: Examples, most_bins: np.ndarray, plan: Plan) -> bool:
    """Whether a GPU can hold the rows as float64 beside the whole training, in half of its free memory."""
    free, table_bytes = examples.backend.free_bytes(), 8 * math.prod(examples.table.shape)
    return free is not None and 2 * (table_bytes + _working_bytes(plan, examples, [], most_bins)) <= free


def _describe(examples: Examples) -> str:
    """The sizes that decide a fit's memory, in words."""
    loss, classes = examples.goal
    outputs = f" with {loss.n_outputs:,} {'outputs' if classes is None else 'classes'}"
    return examples.footprint.describe() + (outputs if loss.n_outputs > 1 else "")


def _working_bytes(
    plan: Plan,
    examples: Examples,
    eval_sets: Iterable[Examples],
    bin_counts: np.ndarray,
    n_slots: int = MIN_SLOTS,
) -> int:
    """What a training holds on the backend, beyond the targets and weights of its rows."""
    rows, watched = examples.footprint, [own.footprint for own in eval_sets]
    n_outputs, by_row = examples.goal.loss.n_outputs, examples.backend.reads_rows
    bins = sum(own.bin_bytes(bin_counts, by_row) for own in (rows, *watched) if not own.has_bins)
    watching = sum(own.watching_bytes(n_outputs) for own in watched)
    return bins + watching + _training_bytes(plan, rows, bin_counts, n_slots)


def _training_bytes(plan: Plan, rows: Footprint, bin_counts: np.ndarray, n_slots: int) -> int:
    if not plan.has_vector_leaves:
        return rows.training_bytes(plan.loss.n_outputs, bin_counts, n_slots)
    # Each output has its scores, and the derivatives of a loss that is not fused.
    cell_bytes = 24 if plan.loss.fused is FusedLoss.NONE else 8
    return (
        rows.training_bytes(1, bin_counts, n_slots) + cell_bytes * plan.loss.n_outputs * rows.table.shape[0]
    )


def _model_bytes(plan: Plan, parameters: dict[str, Any], examples: Examples) -> int:
    """A low estimate, so that a fit which could finish is not refused.

    Only the rounds that are sure to run count, and a tree has at most the square root of its rows as leaves.
    """
    n_rounds = 1 if parameters["callbacks"] else min(plan.n_rounds, plan.patience or plan.n_rounds)
    n_outputs, rules = plan.loss.n_outputs, plan.rules
    n_trees, width = (1, n_outputs) if plan.has_vector_leaves else (n_outputs, 1)
    by_rows = math.isqrt(examples.numbering.total // (n_trees * rules.min_samples_leaf)) or 1
    leaves = min(
        by_rows, 2 ** min(rules.max_depth, 31), rules.max_splits + 1 if rules.max_splits else by_rows
    )
    return n_rounds * n_trees * (2 * leaves - 1) * (NODE_BYTES + 8 * width)
