"""Whether a round grows a tree for each output, or one tree with a vector in each leaf."""

import math
from typing import Any

from gpugbdt.losses.base import Link, Loss

TREE_PER_OUTPUT, VECTOR_LEAVES = "one_output_per_tree", "multi_output_tree"

MIN_VECTOR_CLASSES = 10
"""From here vector leaves are more accurate as well as faster. docs/outputs.md has the figures."""

MAX_PACE, MAX_VECTOR_RATE = 4.0, 0.5

MAX_CHOSEN_VALUES = 8 * 10**7
"""In the vectors of a model whose size is ours to choose: 640 MB, which a model file can still hold."""
MIN_AFFORDABLE_ROUNDS = 100


def chosen_strategy(given: dict[str, Any], loss: Loss) -> str:
    """Vector leaves need more rounds, so they are chosen only where the number of rounds is ours too."""
    has_many_classes = loss.link is Link.SOFTMAX and loss.n_outputs >= MIN_VECTOR_CLASSES
    return VECTOR_LEAVES if has_many_classes and given["n_estimators"] is None else TREE_PER_OUTPUT


def has_vector_leaves(parameters: dict[str, Any], loss: Loss) -> bool:
    """With one output, the two strategies are the same."""
    return parameters["multi_strategy"] == VECTOR_LEAVES and loss.n_outputs > 1


def pace(parameters: dict[str, Any], loss: Loss) -> float:
    """The factor on lengths and rates. A tree that all outputs share takes each only a part of its way."""
    return min(MAX_PACE, math.sqrt(loss.n_outputs)) if has_vector_leaves(parameters, loss) else 1.0


def affordable_rounds(parameters: dict[str, Any], loss: Loss) -> float:
    """The most rounds that a fit may choose for itself, if every tree is full."""
    if not has_vector_leaves(parameters, loss):
        return math.inf
    leaves = min(2 ** min(parameters["max_depth"] or 31, 31), parameters["max_leaf_nodes"] or math.inf)
    return max(MIN_AFFORDABLE_ROUNDS, MAX_CHOSEN_VALUES // (2 * leaves * loss.n_outputs))


def cover_share(parameters: dict[str, Any], loss: Loss) -> float:
    """The factor on `min_child_weight`. A shared leaf's cover is a mean over classes, most of them absent."""
    return 1 / loss.n_outputs if has_vector_leaves(parameters, loss) and loss.link is Link.SOFTMAX else 1.0
