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
        self.learning_rate, rules, self.max_searched_step = plan.learning_rate, plan.rules, math.inf
        if loss.searches_line:
            # The grower's steps are then in other units than the leaves', and must not be bounded.
            rules, self.max_searched_step = rules._replace(max_step=math.inf), rules.max_step
        self.work = work = Workspace(
            table,
            rules,
            outcomes.targets,
            outcomes.weights,
            scores,
            outcomes.reducer,
            plan.monotone,
            plan.interaction_sets,
            first_round,
            outcomes.row_numbers,
        )
        self.objective = loss.objective(work, outcomes)
        self.primitives = backend.tree_primitives(work)
        self.grower = Grower(self.primitives, plan.gamma)
        self.history = History(work)
        self.fused = loss.fused if self.primitives.fuses_losses else FusedLoss.NONE
        is_repeatable = (
            self.grower.is_planned and self.objective.is_device_code and not work.reducer.is_distributed
        )
        self._replay = backend.repeatable(self._play_round) if is_repeatable else None
        self._update_scores()

    def add_round(self) -> None:
        (self._replay or self._play_round)()
        self.history.record_round()

    def close(self) -> None:
        """Let go of the recorded round, whose reference to this object would keep its memory in use."""
        self._replay = None

    def _play_round(self) -> None:
        steps = self.objective.leaf_steps(self.grower.grow())
        if self.max_searched_step < math.inf:
            steps = clip(steps, self.max_searched_step)
        self.work.nodes["value"] = steps * self.learning_rate
        self._update_scores()

    def _update_scores(self) -> None:
        """Add the latest trees to the scores, and work out the next round's gradients."""
        self.primitives.update_scores(self.fused)
        if self.fused is FusedLoss.NONE:
            self.objective.write_derivatives()
            self.primitives.measure_gradients()
