"""One round of boosting: gradients -> trees -> leaf values -> scores."""

from gpugbdt.backends.interface import Backend, FusedLoss
from gpugbdt.backends.workspace import Workspace
from gpugbdt.losses.base import Loss
from gpugbdt.trees.grower import Grower
from gpugbdt.trees.history import History
from gpugbdt.trees.leaf_values import newton_steps


class Booster:
    def __init__(
        self, backend: Backend, work: Workspace, loss: Loss, learning_rate: float, gamma: float
    ) -> None:
        self.work, self.loss, self.learning_rate = work, loss, learning_rate
        self.primitives = backend.tree_primitives(work)
        self.grower = Grower(self.primitives, gamma)
        self.history = History(work)
        self.fused = loss.fused if self.primitives.fuses_losses else FusedLoss.NONE
        is_repeatable = self.grower.is_planned and not work.reducer.is_distributed
        self._play = backend.repeatable(self._play_round) if is_repeatable else self._play_round
        self._update_scores()

    def add_round(self) -> None:
        self._play()
        self.history.record_round()

    def _play_round(self) -> None:
        self.grower.grow()
        self.work.nodes["value"] = newton_steps(self.work) * self.learning_rate
        self._update_scores()

    def _update_scores(self) -> None:
        """Add the latest trees to the scores, and work out the next round's gradients."""
        work = self.work
        self.primitives.update_scores(self.fused)
        if self.fused is FusedLoss.NONE:
            gradients, hessians = self.loss.derivatives(work.scores, work.targets)
            work.gradients[...] = gradients if work.weights is None else gradients * work.weights
            work.hessians[...] = hessians if work.weights is None else hessians * work.weights
            self.primitives.measure_gradients()
