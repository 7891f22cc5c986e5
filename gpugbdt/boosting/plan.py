"""Everything that a training is told, apart from its rows."""

from dataclasses import dataclass

import numpy as np

from gpugbdt.backends.workspace import Rules
from gpugbdt.losses.base import Loss
from gpugbdt.metrics.base import Metric


@dataclass(frozen=True, eq=False)
class Plan:
    loss: Loss
    base_scores: np.ndarray | None
    """None for the best constant."""
    n_rounds: int
    """The most, an earlier model's included."""
    learning_rate: float
    rules: Rules
    gamma: float
    monotone: np.ndarray | None
    interaction_sets: np.ndarray | None
    metrics: list[Metric]
    """The last one decides when to stop."""
    watches_training: bool
    patience: int | None
    """The rounds without a better metric after which the training stops."""
    has_vector_leaves: bool = False
    """Whether a round is one tree for all outputs."""
    min_rounds: int = 1
    """No earlier round counts as the best, unless the training ends before it."""
