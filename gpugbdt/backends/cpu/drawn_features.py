"""The features that each tree of a round has drawn, so that the others' cells need not be summed."""

from typing import NamedTuple

import numpy as np

from gpugbdt.backends.cpu.cell_layout import LANES
from gpugbdt.backends.cpu.intrinsics import local_array
from gpugbdt.backends.cpu.score_splits import draw_features
from gpugbdt.backends.cpu.views import Trees
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import kernel

DRAWN_FEATURE = np.dtype([(name, np.uint32) for name in ("byte", "sums_cell", "width")], align=True)
"""The fields of a feature that summing reads."""


class DrawnFeatures(NamedTuple):
    listed: np.ndarray
    """(outputs, features), group after group."""
    starts: np.ndarray
    """(outputs, groups + 1)."""


def all_features(features: np.ndarray, n_trees: int) -> DrawnFeatures:
    exists = features["bins"] > 0
    listed = features[exists][list(DRAWN_FEATURE.names or ())].astype(DRAWN_FEATURE)
    starts = np.append(0, np.cumsum(exists.sum(axis=1)))
    return DrawnFeatures(np.tile(listed, (n_trees, 1)), np.tile(starts, (n_trees, 1)))


@kernel
def list_drawn(trees: Trees, rules: Rules, features: np.ndarray, tree_features: DrawnFeatures) -> None:
    drawn = local_array(LANES, np.int64)
    counts = tree_features.listed.shape[1], rules.tree_features, rules.tree_features
    for output in range(len(trees.heads)):
        n_listed = 0
        for group in range(len(features)):
            draw_features(features[group], trees.heads[output].key, trees.nodes[output, 0].key, counts, drawn)
            for lane in range(LANES):
                if drawn[lane] >= 0:
                    feature, listed = features[group, lane], tree_features.listed[output, n_listed]
                    listed.byte = feature.byte
                    listed.sums_cell = feature.sums_cell
                    listed.width = feature.width
                    n_listed += 1
            tree_features.starts[output, group + 1] = n_listed
