"""Finished trees on their way from the node table to a `Forest`.

They wait on the device and cross to the host in bulk, so that a round never waits for a transfer.
"""

from dataclasses import replace

import numpy as np

from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.vector_interface import VectorWorkspace
from gpugbdt.backends.workspace import Workspace
from gpugbdt.compiling import compiled, kernel
from gpugbdt.structures.bins import Bins
from gpugbdt.structures.forest import Forest

BUFFER_BYTES = 2**23

# The first fields of a node's record, which are all that a model needs.
LEFT, FEATURE, BIN, MISSING_LEFT, COUNT = range(5)
GAIN, VALUE, COVER = range(3)


class History:
    def __init__(self, work: Workspace, outputs: VectorWorkspace | None = None) -> None:
        """With `outputs`, the leaves hold their vectors."""
        self.work, self.outputs = work, outputs
        self.buffers: list[Array] = []
        self.waiting = 0
        self.parts: list[Forest] = []

    def record_round(self) -> None:
        work = self.work
        kept = [work.nodes.span("left", "leaf_count"), work.nodes.span("gain", "cover"), work.categories]
        kept += [self.outputs.values[None, ...]] if self.outputs else []
        if not self.buffers or self.buffers[0].shape[1:] != kept[0].shape:
            self._collect()
            rounds = max(1, BUFFER_BYTES // sum(8 * array.size for array in kept))
            self.buffers = [
                work.xp.empty((rounds, *array.shape), dtype=array.dtype, device=work.device) for array in kept
            ]
        elif self.waiting == self.buffers[0].shape[0]:
            self._collect()
        for buffer, array in zip(self.buffers, kept, strict=True):
            buffer[self.waiting, ...] = array
        self.waiting += 1

    def forest(self) -> Forest:
        """The trees of every round so far. At least one round must have been recorded."""
        self._collect()
        self.parts = [Forest.join(self.parts)]
        return self.parts[0]

    def _collect(self) -> None:
        if not self.waiting:
            return
        bins, n_trees = self.work.table.bins, self.waiting * self.work.n_trees
        integers, reals, categories, *vectors = (
            np.require(to_host(buffer[: self.waiting, ...]), requirements=["C", "W"]).reshape(
                n_trees, *buffer.shape[2:]
            )
            for buffer in self.buffers
        )
        source, *arrays = _collect_trees(integers, reals, categories, bins)
        forest = Forest(self.work.n_trees, *arrays)
        if self.outputs:
            value = _collect_vectors(vectors[0], source, forest.tree_starts, forest.left, forest.cover)
            forest = replace(forest, n_outputs=self.outputs.n_trees, value=value)
        self.parts, self.waiting = [*self.parts, forest], 0


@compiled
def _collect_vectors(
    vectors: np.ndarray, source: np.ndarray, tree_starts: np.ndarray, left: np.ndarray, cover: np.ndarray
) -> np.ndarray:
    """`Forest.value`, from each tree's (outputs, nodes) in the node table."""
    value = np.empty((len(left), vectors.shape[1]))
    for tree in range(len(vectors)):
        root = tree_starts[tree]
        for node in range(tree_starts[tree + 1] - 1, root - 1, -1):
            child = root + left[node]
            for output in range(value.shape[1]):
                if left[node] < 0:
                    value[node, output] = vectors[tree, output, source[node]]
                else:
                    weighted = (
                        cover[child] * value[child, output] + cover[child + 1] * value[child + 1, output]
                    )
                    value[node, output] = weighted / cover[node]
    return value


def _collect_trees(
    integers: np.ndarray, reals: np.ndarray, categories: np.ndarray, bins: Bins
) -> tuple[np.ndarray, ...]:
    """Each node's place in the node table, and then the arrays of a `Forest`, in order."""
    n_trees, capacity = integers.shape[:2]
    words_of_feature = np.where(bins.categorical, -(-bins.value_bins // 32), 0)
    source, tree_starts = np.empty(n_trees * capacity, np.int32), np.zeros(n_trees + 1, np.int64)
    words = np.empty(_number_nodes(integers, words_of_feature, source, tree_starts), np.uint32)
    kinds = np.int32, np.int32, np.float64, np.bool_, np.float64, np.float64, np.int64, np.float64
    by_node = (np.empty(tree_starts[-1], kind) for kind in kinds)
    arrays = tree_starts, *by_node, np.full(tree_starts[-1] + 1, len(words), np.int64), words
    _write_nodes(integers, reals, categories, bins.edges, bins.first_edge, words_of_feature, source, arrays)
    return source, *arrays


@kernel
def _number_nodes(
    integers: np.ndarray, words_of_feature: np.ndarray, source: np.ndarray, tree_starts: np.ndarray
) -> int:
    """Number nodes afresh, which drops pruned ones and hides the batches. Count the words of categories."""
    size = n_words = 0
    for tree in range(len(integers)):
        node = size
        source[size] = 0
        size += 1
        while node < size:
            record = integers[tree, source[node]]
            if record[LEFT] >= 0:
                source[size], source[size + 1] = record[LEFT], record[LEFT] + 1
                size += 2
                n_words += words_of_feature[record[FEATURE]]
            node += 1
        tree_starts[tree + 1] = size
    return n_words


@kernel
def _write_nodes(
    integers: np.ndarray,
    reals: np.ndarray,
    categories: np.ndarray,
    edges: np.ndarray,
    first_edge: np.ndarray,
    words_of_feature: np.ndarray,
    source: np.ndarray,
    arrays: tuple[np.ndarray, ...],
) -> None:
    tree_starts, left, feature, threshold, missing_left, gain, cover, count, value, word_starts, words = (
        arrays
    )
    n_words = len(words)
    # From the last node back, so that children are summed before their parent.
    for tree in range(len(integers) - 1, -1, -1):
        root, child = tree_starts[tree], tree_starts[tree + 1]
        for node in range(child - 1, root - 1, -1):
            record, real = integers[tree, source[node]], reals[tree, source[node]]
            threshold[node] = np.nan
            if record[LEFT] < 0:
                left[node], feature[node], missing_left[node], gain[node] = -1, -1, False, 0.0
                count[node], cover[node], value[node] = record[COUNT], real[COVER], real[VALUE]
            else:
                child -= 2
                left[node], feature[node] = child - root, record[FEATURE]
                missing_left[node], gain[node] = record[MISSING_LEFT], real[GAIN]
                count[node], cover[node] = count[child] + count[child + 1], cover[child] + cover[child + 1]
                weighted = cover[child] * value[child] + cover[child + 1] * value[child + 1]
                value[node] = weighted / cover[node]
                node_words = words_of_feature[record[FEATURE]]
                n_words -= node_words
                for word in range(node_words):
                    words[n_words + word] = categories[tree, source[node], word]
                if node_words == 0:
                    threshold[node] = edges[first_edge[record[FEATURE]] + record[BIN]]
            word_starts[node] = n_words
