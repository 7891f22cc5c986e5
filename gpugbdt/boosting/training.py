"""A fit that advances a round at a time. Several may share one binned table, each holding out other rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend
from gpugbdt.boosting.booster import Booster, Plan
from gpugbdt.boosting.monitor import Monitor
from gpugbdt.boosting.watched import HELD_OUT, TRAINING, Watched
from gpugbdt.data.bins import BinnedTable, Bins
from gpugbdt.data.schema import Schema
from gpugbdt.data.table import Table
from gpugbdt.losses.base import Loss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Metric
from gpugbdt.model.forest import Forest
from gpugbdt.model.model import Model, starting_scores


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
        held_out = None
        if is_held_out is not None:
            held_out = backend.xp.nonzero(is_held_out)[0]
            watched[HELD_OUT] = outcomes.subset(held_out)
            outcomes = learned or outcomes.without(is_held_out)
        self.monitor = Monitor(problem.loss, problem.metrics, watched, self.rounds)

        given = problem.earlier.base_scores if problem.earlier else problem.base_scores
        self.base_scores = problem.loss.best_constant(outcomes) if given is None else given
        eval_tables = {name: rows.binned_like(table.bins) for name, rows in problem.eval_sets.items()}
        eval_scores = {name: self._first_scores(rows) for name, rows in problem.eval_sets.items()}
        self.booster = Booster(
            backend,
            problem.plan,
            problem.loss,
            table,
            outcomes,
            self._first_scores(problem.rows),
            self.rounds,
        )
        follower = Watched(self.booster.primitives, self.monitor, eval_tables, eval_scores, held_out)
        self._follow_round: Callable[[], None] = follower.follow_round
        # Only planned growth keeps its node table in one place.
        if (
            self.booster.grower.is_planned
            and self.monitor.is_device_code
            and not outcomes.reducer.is_distributed
        ):
            self._follow_round = backend.repeatable(follower.follow_round)
        if problem.earlier and problem.patience:
            self.monitor.record_start(follower.scores_of)

    def step(self) -> None:
        """Add a round of trees, and measure the model."""
        self.booster.add_round()
        self.rounds += 1
        if self.monitor.sets:
            self._follow_round()
            self.monitor.record()

    def latest(self) -> dict[str, dict[str, float]]:
        return self.monitor.latest()

    @property
    def has_stalled(self) -> bool:
        patience = self.problem.patience
        return patience is not None and self.monitor.has_stalled(patience)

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
