"""The scores of the rows that a fit measures after each round."""

from dataclasses import dataclass

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import TreePrimitives
from gpugbdt.boosting.monitor import Monitor
from gpugbdt.data.bins import BinnedTable

TRAINING, HELD_OUT = "training", "held_out"


@dataclass(eq=False)
class Watched:
    primitives: TreePrimitives
    monitor: Monitor
    eval_tables: dict[str, BinnedTable]
    eval_scores: dict[str, Array]
    held_out: Array | None
    """The numbers of the training rows that no tree learns from."""

    def follow_round(self) -> None:
        """Add the latest trees to the scores, and measure the model. It changes nothing on the host."""
        xp, values = self.primitives.work.xp, self.primitives.work.nodes["value"]
        for name, table in self.eval_tables.items():
            leaves = self.primitives.find_leaves(table)
            if values.shape[0] == 1:
                self.eval_scores[name] += xp.take(values[0, :], leaves[0, :])
            else:
                self.eval_scores[name] += xp.take_along_axis(values, leaves, axis=1)
        self.monitor.measure(self.scores_of)

    def scores_of(self, name: str) -> Array:
        """The raw scores of a set of rows, as (outputs, rows)."""
        work = self.primitives.work
        if name == HELD_OUT:
            return work.xp.take(work.scores, self.held_out, axis=1)
        return work.scores if name == TRAINING else self.eval_scores[name]
