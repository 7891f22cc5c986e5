"""The features that each tree of a round has drawn, so that the others' cells need not be summed."""

from typing import NamedTuple

import numpy as np

from gpugbdt.backends.cpu.cell_layout import LANES
from gpugbdt.backends.cpu.intrinsics import local_array
from gpugbdt.backends.cpu.score_splits import draw_features
from gpugbdt.backends.cpu.views import Trees
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import kernel

MEMBER = np.dtype([(name, np.uint32) for name in ("byte", "sums_cell", "width")], align=True)
"""The fields of a feature that summing reads."""


class Members(NamedTuple):
    listed: np.ndarray
    """(outputs, features), group after group."""
    starts: np.ndarray
    """(outputs, groups + 1)."""


def all_members(features: np.ndarray, n_trees: int) -> Members:
    exists = features["bins"] > 0
    listed = features[exists][list(MEMBER.names or ())].astype(MEMBER)
    starts = np.append(0, np.cumsum(exists.sum(axis=1)))
    return Members(np.tile(listed, (n_trees, 1)), np.tile(starts, (n_trees, 1)))


@kernel
def list_members(trees: Trees, rules: Rules, features: np.ndarray, members: Members) -> None:
    drawn, counts = (
        local_array(LANES, np.int64),
        (members.listed.shape[1], rules.tree_features, rules.tree_features),
    )
    for output in range(len(trees.heads)):
        n_listed = 0
        for group in range(len(features)):
            draw_features(features[group], trees.heads[output].key, trees.nodes[output, 0].key, counts, drawn)
            for lane in range(LANES):
                if drawn[lane] >= 0:
                    feature, member = features[group, lane], members.listed[output, n_listed]
                    member.byte, member.sums_cell, member.width = (
                        feature.byte,
                        feature.sums_cell,
                        feature.width,
                    )
                    n_listed += 1
            members.starts[output, group + 1] = n_listed
