"""What the launchers and the kernels must agree on."""

import re

import pytest

from gpugbdt.arithmetic import fixed_point, formulas
from gpugbdt.backends.cuda import trees
from gpugbdt.backends.cuda.arguments import WARP
from gpugbdt.backends.cuda.source import kernel_source, struct_fields
from gpugbdt.backends.interface import END_VALUES
from gpugbdt.backends.workspace import NODE_FIELDS, TREE_FIELDS
from gpugbdt.structures.bins import FEATURE_FIELDS, STRIP


@pytest.mark.parametrize(
    ("struct", "names"),
    [
        ("Node", NODE_FIELDS.integers),
        ("NodeReals", NODE_FIELDS.reals),
        ("Tree", TREE_FIELDS.integers),
        ("TreeReals", TREE_FIELDS.reals),
        ("Feature", FEATURE_FIELDS.integers),
    ],
)
def test_structs_match_the_records(struct, names):
    kind = "double" if struct.endswith("Reals") else "int64"
    assert struct_fields(struct) == [(kind, "", name) for name in names]


@pytest.mark.parametrize(
    ("file", "name", "value"),
    [
        ("partition_rows", "PHASE_TILES", trees.PHASE_TILES),
        ("partition_rows", "TILE_THREADS", trees.ROW_THREADS),
        ("partition_rows", "ROWS_PER_THREAD", trees.TILE_ROWS // trees.ROW_THREADS),
        ("assign_leaves", "THREADS", trees.LEAF_THREADS),
        ("score_splits", "THREADS", trees.SCORE_WARPS * WARP),
        ("score_splits", "LANE_BINS", trees.LANE_BINS),
        ("score_splits", "CATEGORY_BUCKETS", formulas.CATEGORY_BUCKETS),
        ("expand_nodes", "MAX_NEW_NODES", 2 * trees.MAX_WIDTH),
        ("assign_bins", "STRIP", STRIP),
        ("survey", "END_VALUES", END_VALUES),
        ("quantize_gradients", "NARROW_BITS", fixed_point.NARROW_BITS),
        ("quantize_gradients", "FIRST_TOTAL", TREE_FIELDS.integers.index("rows")),
    ],
)
def test_constants_match_the_kernels(file, name, value):
    assert re.findall(rf"constexpr int {name} = (\d+);", kernel_source(file)) == [str(value)]
