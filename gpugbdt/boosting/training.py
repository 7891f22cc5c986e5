"""Boosting on binned rows, a round at a time, with its metrics."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend
from gpugbdt.boosting.booster import Booster
from gpugbdt.boosting.monitor import HELD_OUT, TRAINING, Monitor, Watched
from gpugbdt.boosting.plan import Plan
from gpugbdt.boosting.stopping import Stopping
from gpugbdt.boosting.vector_booster import VectorBooster
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.model.model import Model, starting_scores
from gpugbdt.structures.bins import BinnedTable
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import Table


class BinnedRows(NamedTuple):
    binned: BinnedTable
    outcomes: Outcomes
    earlier_table: Table
    """As the trees of an earlier model read the rows."""


class Training:
    def __init__(
        self,
        backend: Backend,
        plan: Plan,
        rows: BinnedRows,
        eval_sets: dict[str, BinnedRows],
        is_held_out: Array | None = None,
        earlier: Model | None = None,
    ) -> None:
        """Held-out rows get weight 0, so that no tree learns from them but their scores are kept."""
        self.backend, self.plan, self.earlier = backend, plan, earlier
        self.rounds = self.first_round = earlier.forest.n_rounds if earlier else 0
        learned = rows.outcomes if is_held_out is None else rows.outcomes.without(is_held_out)
        given = earlier.base_scores if earlier else plan.base_scores
        self.base_scores = plan.loss.best_constant(learned) if given is None else given

        scores = self._first_scores(rows)
        sets = {TRAINING: Watched(rows.outcomes, scores)} if plan.watches_training else {}
        for name, own in eval_sets.items():
            sets[name] = Watched(own.outcomes, self._first_scores(own), own.binned)
        if is_held_out is not None:
            held_out = backend.xp.nonzero(is_held_out)[0]
            sets[HELD_OUT] = Watched(rows.outcomes.subset(held_out), scores, rows=held_out)
        self.monitor = monitor = Monitor(plan, sets, self.rounds)
        first_value = monitor.values_now()[-1] if earlier and plan.patience else None
        self.stopping = Stopping(plan, monitor.values_from, self.rounds, first_value)

        booster_type = VectorBooster if plan.has_vector_leaves else Booster
        self.booster = booster_type(backend, plan, rows.binned, learned, scores, self.rounds)
        follow_round = partial(monitor.follow_round, self.booster)
        # Only planned growth keeps its node table in one place.
        is_repeatable = (
            self.booster.grower.is_planned and monitor.is_device_code and not learned.reducer.is_distributed
        )
        self._follow_round = backend.repeatable(follow_round) if is_repeatable else follow_round

    def step(self) -> None:
        """Add a round of trees, and measure the model."""
        self.booster.add_round()
        self.rounds += 1
        if self.monitor.sets:
            self._follow_round()
            self.monitor.record()

    def latest(self) -> dict[str, dict[str, float]]:
        return self.monitor.latest()

    def wait(self) -> None:
        """Until the device has done every round that it was given."""
        int(self.booster.work.trees["round"][0])
        self.stopping.best_rounds()

    def close(self) -> None:
        self.booster.close()

    def new_forest(self) -> Forest | None:
        """Of the rounds that this training has added, if any."""
        if self.rounds == self.first_round:
            return None
        forest = self.booster.history.forest()
        if not np.isfinite(forest.value).T[..., forest.left < 0].all():
            raise ValueError("Training diverged: a leaf's value is not finite. Lower learning_rate")
        return forest

    def _first_scores(self, rows: BinnedRows) -> Array:
        backend, offsets = self.backend, rows.outcomes.offsets
        scores = starting_scores(
            self.base_scores, rows.outcomes.n_rows, None if offsets is None else offsets.T, backend
        )
        if self.earlier:
            self.earlier.add_rounds(0, self.first_round, rows.earlier_table, scores, backend)
        return transposed(scores, backend)


def transposed(values: Array, backend: Backend) -> Array:
    """(rows, columns) as C-contiguous (columns, rows), on the backend's device."""
    xp, values = backend.xp, backend.asarray(values)
    turned = xp.empty(values.shape[::-1], dtype=values.dtype, device=backend.device)
    turned[...] = values.T
    return turned
