"""Launches `walk_trees.cu`."""

from weakref import WeakKeyDictionary

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.arguments import Packed, blocks_for, pack, pack_block
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.data.table import SparseBlock
from gpugbdt.model.forest import Forest

THREADS = 128
MAX_STAGED_BYTES = 48 * 1024
"""More would leave too few warps on a multiprocessor to hide the latency of a walk."""

PACKED_NODE = np.dtype([("number", np.float64), ("to_left", np.int32), ("test", np.int32)])
MISSING_LEFT, CATEGORICAL, FLAG_BITS = 1, 2, 2

# Kept on the host, so that a model holds no device memory between calls.
_packed_nodes: WeakKeyDictionary[Forest, np.ndarray] = WeakKeyDictionary()


def _pack_nodes(forest: Forest) -> np.ndarray:
    is_leaf, is_categorical = forest.left < 0, np.diff(forest.category_starts) > 0
    own = np.arange(len(is_leaf)) - np.repeat(forest.tree_starts[:-1], np.diff(forest.tree_starts))
    nodes = np.empty(len(is_leaf), PACKED_NODE)
    nodes["number"] = np.select(
        [is_leaf, is_categorical], [forest.value, forest.category_starts[:-1]], forest.threshold
    )
    nodes["to_left"] = np.where(is_leaf, 0, forest.left - own)
    nodes["test"] = (
        forest.feature << FLAG_BITS | forest.missing_left * MISSING_LEFT | is_categorical * CATEGORICAL
    )
    return nodes.view(np.int64)


def pack_forest(runtime: Runtime, forest: Forest) -> Packed:
    if forest not in _packed_nodes:
        _packed_nodes[forest] = _pack_nodes(forest)
    return pack(
        runtime,
        "Forest",
        nodes=runtime.upload(_packed_nodes[forest]),
        tree_starts=runtime.upload(forest.tree_starts),
        category_words=runtime.upload(forest.category_words),
        n_outputs=forest.n_outputs,
    )


def walk_trees(
    runtime: Runtime,
    forest: Packed,
    trees: range,
    block: Array | SparseBlock,
    scores: Array | None = None,
    leaves: Array | None = None,
) -> None:
    staged_bytes = 4 * THREADS * block.shape[1]
    is_staged = (
        not isinstance(block, SparseBlock) and block.itemsize == 4 and staged_bytes <= MAX_STAGED_BYTES
    )
    packed, results = pack_block(runtime, block), pack(runtime, "Results", scores=scores, leaves=leaves)
    arguments = (
        forest.struct,
        packed.struct,
        results.struct,
        *np.int32([trees.start, trees.stop, is_staged]),
    )
    grid = (blocks_for(block.shape[0], THREADS), forest.members["n_outputs"])
    runtime.launch("walk_trees", grid, THREADS, arguments, staged_bytes * is_staged)
