"""Refusing a fit that cannot finish in the memory at hand, before it starts."""

import math
from collections.abc import Iterable
from typing import Any

from gpugbdt.backends.host_memory import require_host_memory
from gpugbdt.boosting.plan import Plan
from gpugbdt.fitting.examples import Examples

NODE_BYTES = 53
"""Of a node in the arrays of a `Forest`."""


def require_room_to_fit(
    plan: Plan, parameters: dict[str, Any], examples: Examples, eval_sets: Iterable[Examples]
) -> None:
    subject = _describe(examples)
    examples.backend.require_memory(_working_bytes(parameters, examples, eval_sets), subject)
    # The trees are held twice while they are joined into one forest.
    require_host_memory(
        2 * _model_bytes(plan, parameters, examples),
        f"A model of {plan.n_rounds:,} rounds for {subject}",
        "Lower n_estimators or max_depth",
    )


def require_room_for_folds(
    plan: Plan, parameters: dict[str, Any], trained: Examples, held_out: Examples, n_folds: int
) -> None:
    """Once the first fold is set up, judge the others by it. Under early stopping they all train at once."""
    subject = f"{n_folds:,} folds of {_describe(trained)}"
    if plan.patience:
        needed = (n_folds - 1) * _working_bytes(parameters, trained, [held_out])
        trained.backend.require_memory(needed, f"{subject}, which early stopping trains at once,")
    require_host_memory(
        n_folds * _model_bytes(plan, parameters, trained),
        f"Keeping a model of {plan.n_rounds:,} rounds for each of {subject}",
        "Use fewer folds, or lower n_estimators or max_depth",
    )


def require_room_to_bin(examples: Examples) -> None:
    """For a `Dataset` whose kept bins turn out not to serve this fit."""
    rows, backend = examples.footprint, examples.backend
    backend.require_memory(rows.bin_bytes(rows.bin_counts(max_bin=2), backend.reads_rows), rows.describe())


def _describe(examples: Examples) -> str:
    """The sizes that decide a fit's memory, in words."""
    loss, classes = examples.goal
    outputs = f" with {loss.n_outputs:,} {'outputs' if classes is None else 'classes'}"
    return examples.footprint.describe() + (outputs if loss.n_outputs > 1 else "")


def _working_bytes(parameters: dict[str, Any], examples: Examples, eval_sets: Iterable[Examples]) -> int:
    """What a training holds on the backend, beyond the targets and weights of its rows."""
    rows, watched = examples.footprint, [own.footprint for own in eval_sets]
    n_outputs, max_bin = examples.goal.loss.n_outputs, parameters["max_bin"]
    counts, by_row = rows.bin_counts(max_bin), examples.backend.reads_rows
    bins = sum(own.bin_bytes(counts, by_row) for own in (rows, *watched) if not own.has_bins)
    return (
        bins + rows.training_bytes(n_outputs, max_bin) + sum(own.watching_bytes(n_outputs) for own in watched)
    )


def _model_bytes(plan: Plan, parameters: dict[str, Any], examples: Examples) -> int:
    """A low estimate, so that a fit which could finish is not refused.

    Only the rounds that are sure to run count, and a tree has at most the square root of its rows as leaves.
    """
    n_rounds = 1 if parameters["callbacks"] else min(plan.n_rounds, plan.patience or plan.n_rounds)
    n_trees, rules = plan.loss.n_outputs, plan.rules
    by_rows = math.isqrt(examples.numbering.total // (n_trees * rules.min_samples_leaf)) or 1
    leaves = min(
        by_rows, 2 ** min(rules.max_depth, 31), rules.max_splits + 1 if rules.max_splits else by_rows
    )
    return n_rounds * n_trees * (2 * leaves - 1) * NODE_BYTES
