"""One round of boosting: gradients -> trees -> leaf values -> scores."""

import math

from gpugbdt.arithmetic.loss_formulas import clip
from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend, FusedLoss
from gpugbdt.backends.workspace import Workspace
from gpugbdt.boosting.plan import Plan
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.structures.bins import BinnedTable
from gpugbdt.trees.grower import Grower
from gpugbdt.trees.history import History


class Booster:
    def __init__(
        self,
        backend: Backend,
        plan: Plan,
        table: BinnedTable,
        outcomes: Outcomes,
        scores: Array,
        first_round: int,
    ) -> None:
        loss = plan.loss
        self.loss, self.outcomes = loss, outcomes
        self.learning_rate, rules, self.max_searched_step = plan.learning_rate, plan.rules, math.inf
        if loss.searches_line:
            # The grower's steps are then in other units than the leaves', and must not be bounded.
            rules, self.max_searched_step = rules._replace(max_step=math.inf), rules.max_step
        self.work = work = Workspace(
            table,
            rules,
            outcomes.targets,
            outcomes.weights,
            self._grown_scores(scores, backend),
            outcomes.reducer,
            plan.monotone,
            plan.interaction_sets,
            first_round,
            outcomes.row_numbers,
        )
        self.primitives = backend.tree_primitives(work)
        self.grower = Grower(self.primitives, plan.gamma)
        self.fused = loss.fused if self.primitives.fuses_losses else FusedLoss.NONE
        self._start(backend, scores)
        is_repeatable = (
            self.grower.is_planned and self.objective.is_device_code and not work.reducer.is_distributed
        )
        self._replay = backend.repeatable(self._play_round) if is_repeatable else None

    def _grown_scores(self, scores: Array, backend: Backend) -> Array:
        """The scores that get a tree each."""
        return scores

    def _start(self, backend: Backend, scores: Array) -> None:
        self.objective = self.loss.objective(self.work, self.outcomes)
        self.history = History(self.work)
        self._update_scores()

    def add_round(self) -> None:
        (self._replay or self._play_round)()
        self.history.record_round()

    def add_latest(self, table: BinnedTable, scores: Array) -> None:
        """Add the latest round to the scores of other rows, of shape (outputs, rows)."""
        xp, values, leaves = self.work.xp, self.work.nodes["value"], self.primitives.find_leaves(table)
        if values.shape[0] == 1:
            scores += xp.take(values[0, :], leaves[0, :])
        else:
            scores += xp.take_along_axis(values, leaves, axis=1)

    def close(self) -> None:
        """Let go of the recorded round, whose reference to this object would keep its memory in use."""
        self._replay = None

    def _play_round(self) -> None:
        self.work.nodes["value"] = self._leaf_values(self.grower.grow())
        self._update_scores()

    def _leaf_values(self, leaves: Array) -> Array:
        steps = self.objective.leaf_steps(leaves)
        if self.max_searched_step < math.inf:
            steps = clip(steps, self.max_searched_step)
        return steps * self.learning_rate

    def _update_scores(self) -> None:
        """Add the latest trees to the scores, and work out the next round's gradients."""
        self.primitives.update_scores(self.fused)
        if self.fused is FusedLoss.NONE:
            self.objective.write_derivatives()
        if self._clear_unmeasured(self.work) or self.fused is FusedLoss.NONE:
            self.primitives.measure_gradients()

    def _clear_unmeasured(self, work: Workspace) -> bool:
        """Zero the derivatives of any targets that were not measured, and say whether there are some."""
        if self.outcomes.measured is None:
            return False
        for derivatives in (work.gradients, work.hessians):
            derivatives[...] = self.outcomes.where_measured(derivatives)
        work.trees.span("max_gradient", "max_hessian")[...] = 0.0
        return True
