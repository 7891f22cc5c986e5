"""Launches `walk_trees.cu`, which describes the packed nodes and their keys."""

from weakref import WeakKeyDictionary

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.arguments import THREADS, Packed, divide_up, ints, pack, pack_block
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.vector_interface import in_groups
from gpugbdt.lazy import cached_property
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import SparseBlock

MISSING_LEFT, CATEGORICAL, FLAG_BITS = 1, 2, 2
SMALL_NODE = np.dtype([("key", np.uint32), ("test", np.uint16), ("to_left", np.uint16)])
LARGE_NODE = np.dtype([("key", np.uint64), ("test", np.int32), ("to_left", np.int32)])

MAX_THREADS = 1024
MAX_STAGED_BYTES = 192 * 1024
"""Bounds the keys in shared memory, which comes out of the cache, which must still hold a few trees."""


class _HostNodes:
    """A forest's nodes in the kernel's two layouts, each of which is packed when it is first needed."""

    def __init__(self, forest: Forest) -> None:
        self.threshold, self.missing_left = forest.threshold, forest.missing_left
        self.first_word = forest.category_starts[:-1]
        self.is_categorical = np.diff(forest.category_starts) > 0
        self.is_leaf = forest.left < 0
        own = np.arange(len(forest.left)) - np.repeat(forest.tree_starts[:-1], np.diff(forest.tree_starts))
        self.to_left = np.where(self.is_leaf, 0, forest.left - own)

        feature = np.maximum(forest.feature, 0)
        visits = np.bincount(feature, np.where(self.is_leaf, 0, forest.count + 1))
        by_visits = np.argsort(-visits, kind="stable")
        self.features = by_visits[: max(1, np.count_nonzero(visits))].astype(np.int32)
        flags = self.missing_left * MISSING_LEFT | self.is_categorical * CATEGORICAL
        self.test = np.where(self.is_leaf, 0, np.argsort(by_visits)[feature] << FLAG_BITS | flags)
        self.fit_small = max(self.test.max(), self.to_left.max()) < 2**16

    @cached_property
    def small(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            nearest = self.threshold.astype(np.float32)
        return self._pack(
            SMALL_NODE, np.where(nearest > self.threshold, np.nextafter(nearest, -np.inf), nearest)
        )

    @cached_property
    def large(self) -> np.ndarray:
        return self._pack(LARGE_NODE, self.threshold)

    def _pack(self, layout: np.dtype, thresholds: np.ndarray) -> np.ndarray:
        highest = layout["key"].type(np.iinfo(layout["key"]).max)
        sign, magnitude = highest // 2 + 1, np.abs(thresholds).view(layout["key"])
        nodes = np.empty(len(thresholds), layout)
        nodes["key"] = np.where(thresholds < 0, sign - magnitude, sign + magnitude) + self.missing_left
        nodes["key"][self.is_leaf] = highest
        nodes["key"][self.is_categorical] = self.first_word[self.is_categorical]
        nodes["test"], nodes["to_left"] = self.test, self.to_left
        return nodes.view(np.int64)


_host_nodes: WeakKeyDictionary[Forest, _HostNodes] = WeakKeyDictionary()
_latest_upload: WeakKeyDictionary[Forest, tuple[Runtime, bool, Packed]] = WeakKeyDictionary()
"""Only the forest that predicted last stays on a device, so kept models do not add up there."""


def _uploaded(runtime: Runtime, forest: Forest, nodes: _HostNodes, is_small: bool) -> Packed:
    latest = _latest_upload.get(forest)
    if latest and latest[:2] == (runtime, is_small):
        return latest[2]
    arrays = {
        "nodes": nodes.small if is_small else nodes.large,
        "values": forest.value,
        "tree_starts": forest.tree_starts,
        "category_words": forest.category_words,
        "features": nodes.features,
    }
    members = {name: runtime.upload(array) for name, array in arrays.items()}
    packed = pack(runtime, "Forest", n_outputs=forest.trees_per_round, **members)
    _latest_upload.clear()
    _latest_upload[forest] = (runtime, is_small, packed)
    return packed


def walk_trees(
    runtime: Runtime,
    forest: Forest,
    trees: range,
    block: Array | SparseBlock,
    scores: Array | None = None,
    leaves: Array | None = None,
) -> Packed:
    """Add the trees' values to `scores`, or else write each row's leaves to `leaves`.

    It returns the forest as the device holds it.
    """
    if (nodes := _host_nodes.get(forest)) is None:
        nodes = _host_nodes[forest] = _HostNodes(forest)
    n_rows, n_tested = block.shape[0], len(nodes.features)
    is_small = bool(not isinstance(block, SparseBlock) and block.itemsize == 4 and nodes.fit_small)
    key_bytes = 4 if is_small else 8
    keys = min(MAX_STAGED_BYTES, runtime.max_shared_bytes) // key_bytes
    # Half a thread block, if that stages more features; and less, if the rows would not fill the device.
    threads = MAX_THREADS if n_tested * MAX_THREADS <= keys else MAX_THREADS // 2
    threads = min(threads, 128 * divide_up(n_rows * forest.trees_per_round, 128 * runtime.multiprocessors))
    n_staged = min(n_tested, keys // threads)
    is_plain = n_staged == n_tested and not len(forest.category_words)

    packed, results = pack_block(runtime, block), pack(runtime, "Results", scores=scores, leaves=leaves)
    numbers = ints(trees.start, trees.stop, n_staged, is_small, is_plain)
    uploaded = _uploaded(runtime, forest, nodes, is_small)
    arguments = (uploaded.struct, packed.struct, results.struct, *numbers)
    grid = (divide_up(n_rows, threads), forest.trees_per_round)
    runtime.launch("walk_trees", grid, threads, arguments, n_staged * threads * key_bytes)
    return uploaded


def add_vectors(
    runtime: Runtime, forest: Forest, trees: range, block: Array | SparseBlock, scores: Array
) -> None:
    for group in in_groups(trees, block.shape[0]):
        leaves = runtime.xp.empty((block.shape[0], len(group)), dtype=np.int32)
        uploaded = walk_trees(runtime, forest, group, block, leaves=leaves)
        numbers = np.int64(scores.size), *ints(group.start, len(group), forest.n_outputs)
        grid = (divide_up(scores.size, THREADS),)
        runtime.launch("walk_trees.add_vectors", grid, THREADS, (uploaded.struct, leaves, scores, *numbers))
