"""A fit that advances a round at a time. Several may share one binned table, each holding out other rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend
from gpugbdt.boosting.booster import Booster, Plan
from gpugbdt.boosting.monitor import Monitor
from gpugbdt.data.bins import BinnedTable, Bins
from gpugbdt.data.schema import Schema
from gpugbdt.data.table import Table
from gpugbdt.losses.base import Loss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Metric
from gpugbdt.model.forest import Forest
from gpugbdt.model.model import Model, starting_scores

TRAINING, HELD_OUT = "training", "held_out"


class Rows(NamedTuple):
    table: Table
    outcomes: Outcomes
    binned_like: Callable[[Bins], BinnedTable]


@dataclass(frozen=True, eq=False)
class Problem:
    """All that a fit needs, checked and on its backend."""

    backend: Backend
    schema: Schema
    loss: Loss
    classes: np.ndarray | None
    rows: Rows
    eval_sets: dict[str, Rows]
    plan: Plan
    metrics: list[Metric]
    watches_training: bool = False
    patience: int | None = None
    """The rounds without a better metric after which the fit stops."""
    base_scores: np.ndarray | None = None
    """None for the best constant."""
    earlier: Model | None = None
    """A model to continue."""


class Training:
    def __init__(
        self,
        problem: Problem,
        table: BinnedTable,
        is_held_out: Array | None = None,
        learned: Outcomes | None = None,
    ) -> None:
        """Held-out rows get weight 0, so that no tree learns from them but their scores are kept.

        `learned` gives the weights to train with, where more rows than those are left out.
        """
        self.problem, self.rounds = problem, problem.earlier.forest.n_rounds if problem.earlier else 0
        self.first_round, backend, outcomes = self.rounds, problem.backend, problem.rows.outcomes
        watched = {TRAINING: outcomes} if problem.watches_training else {}
        watched |= {name: rows.outcomes for name, rows in problem.eval_sets.items()}
        if is_held_out is not None:
            self.held_out = backend.xp.nonzero(is_held_out)[0]
            watched[HELD_OUT] = outcomes.subset(self.held_out)
            outcomes = learned or outcomes.without(is_held_out)
        self.monitor = Monitor(problem.loss, problem.metrics, watched, self.rounds)

        given = problem.earlier.base_scores if problem.earlier else problem.base_scores
        self.base_scores = problem.loss.best_constant(outcomes) if given is None else given
        self.eval_tables = {name: rows.binned_like(table.bins) for name, rows in problem.eval_sets.items()}
        self.eval_scores = {name: self._first_scores(rows) for name, rows in problem.eval_sets.items()}
        self.booster = Booster(
            backend,
            problem.plan,
            problem.loss,
            table,
            outcomes,
            self._first_scores(problem.rows),
            self.rounds,
        )
        if problem.earlier and problem.patience:
            self.monitor.record_start(self.scores_of)

    def step(self) -> None:
        """Add a round of trees, and measure the model."""
        self.booster.add_round()
        self.rounds += 1
        xp, values = self.problem.backend.xp, self.booster.work.nodes["value"]
        for name, table in self.eval_tables.items():
            leaves = self.booster.primitives.find_leaves(table)
            if values.shape[0] == 1:
                self.eval_scores[name] += xp.take(values[0, :], leaves[0, :])
            else:
                self.eval_scores[name] += xp.take_along_axis(values, leaves, axis=1)
        self.monitor.record(self.scores_of)

    def scores_of(self, name: str) -> Array:
        """The raw scores of a watched set of rows, as (outputs, rows)."""
        scores = self.booster.work.scores
        if name == HELD_OUT:
            return self.problem.backend.xp.take(scores, self.held_out, axis=1)
        return scores if name == TRAINING else self.eval_scores[name]

    def latest(self) -> dict[str, dict[str, float]]:
        return self.monitor.latest()

    @property
    def has_stalled(self) -> bool:
        patience = self.problem.patience
        return patience is not None and self.rounds - self.monitor.best_rounds >= patience

    def wait(self) -> None:
        """Until the device has done every round that it was given."""
        int(self.booster.work.trees["round"][0])
        self.monitor.results()

    def model(self) -> Model:
        """Of the rounds so far, or with early stopping, of those up to the best."""
        problem = self.problem
        parts = [problem.earlier.forest] if problem.earlier else []
        forest = Forest.join(
            parts + ([self.booster.history.forest()] if self.rounds > self.first_round else [])
        )
        if not np.isfinite(forest.value[forest.left < 0]).all():
            raise ValueError("Training diverged: a leaf's value is not finite. Lower learning_rate")
        has_offsets = problem.rows.outcomes.offsets is not None
        model = Model(
            problem.schema,
            problem.loss.without_code(),
            self.base_scores,
            forest,
            problem.classes,
            has_offsets,
        )
        return (
            replace(model, forest=forest.first_rounds(self.monitor.best_rounds))
            if problem.patience
            else model
        )

    def _first_scores(self, rows: Rows) -> Array:
        backend, earlier, offsets = self.problem.backend, self.problem.earlier, rows.outcomes.offsets
        scores = starting_scores(
            self.base_scores, rows.outcomes.n_rows, None if offsets is None else offsets.T, backend
        )
        if earlier:
            earlier.add_rounds(0, self.first_round, rows.table, scores, backend)
        return by_output(scores, backend)


def by_output(values: Array, backend: Backend) -> Array:
    """(rows, outputs) as C-contiguous (outputs, rows), on the backend's device."""
    xp, values = backend.xp, backend.asarray(values)
    turned = xp.empty(values.shape[::-1], dtype=values.dtype, device=backend.device)
    turned[...] = values.T
    return turned
