"""All that prediction needs."""

from dataclasses import dataclass

import numpy as np

from gpugbdt.data.schema import Schema
from gpugbdt.losses.base import Loss
from gpugbdt.model.forest import Forest


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    loss: Loss
    base_scores: np.ndarray
    """The raw score of each output before any tree."""
    forest: Forest
    classes: np.ndarray | None = None
    needs_offset: bool = False
