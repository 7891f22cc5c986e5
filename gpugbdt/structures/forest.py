"""The fitted trees, as flat arrays on the host."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

NODE_ARRAYS = ("left", "feature", "threshold", "missing_left", "gain", "cover", "count", "value")


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees in order of round and then output, each with its nodes in breadth-first order."""

    n_outputs: int
    """The raw scores of a row."""
    tree_starts: np.ndarray
    """int64 (trees + 1): where each tree's root lies in the node arrays."""
    left: np.ndarray
    """int32: counted from the tree's root, and -1 at a leaf. The right child is the next node."""
    feature: np.ndarray
    """int32: -1 at a leaf."""
    threshold: np.ndarray
    """float64: a value at or below it goes left. NaN at a leaf and at a categorical split."""
    missing_left: np.ndarray
    gain: np.ndarray
    cover: np.ndarray
    """float64: the sum of the hessians of the sampled rows."""
    count: np.ndarray
    """int64: the sampled rows."""
    value: np.ndarray
    """float64, with the learning rate applied. At a split, the mean of its leaves, weighted by cover.

    It is (nodes, outputs) if the leaves hold vectors.
    """
    category_starts: np.ndarray
    """int64 (nodes + 1): each node's span of `category_words`, empty unless it splits categories."""
    category_words: np.ndarray
    """uint32: the level of code c goes left if bit c % 32 of the node's word c // 32 is set."""

    @property
    def n_trees(self) -> int:
        return len(self.tree_starts) - 1

    @property
    def has_vector_leaves(self) -> bool:
        return self.value.ndim == 2

    @property
    def trees_per_round(self) -> int:
        return 1 if self.value.ndim == 2 else self.n_outputs

    @property
    def n_rounds(self) -> int:
        return self.n_trees // self.trees_per_round

    def trees_of(self, first_round: int, end_round: int) -> range:
        return range(first_round * self.trees_per_round, end_round * self.trees_per_round)

    def output_of(self, tree: Any) -> Any:
        """The raw score that a tree, or each of an array of trees, adds to. With vector leaves, the first."""
        return tree % self.trees_per_round

    def left_codes(self, node: int) -> np.ndarray:
        """The codes of the levels that a node, numbered across the forest, sends left."""
        words = self.category_words[self.category_starts[node] : self.category_starts[node + 1]]
        return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))

    def first_rounds(self, n_rounds: int) -> Self:
        n_trees = n_rounds * self.trees_per_round
        n_nodes = self.tree_starts[n_trees]
        return type(self)(
            self.n_outputs,
            tree_starts=self.tree_starts[: n_trees + 1],
            category_starts=self.category_starts[: n_nodes + 1],
            category_words=self.category_words[: self.category_starts[n_nodes]],
            **{name: getattr(self, name)[:n_nodes] for name in NODE_ARRAYS},
        )

    def of_output(self, output: int) -> Self:
        """Vector leaves' trees, with the values of one output alone."""
        return replace(self, n_outputs=1, value=np.ascontiguousarray(self.value[:, output]))

    def trees_for(self, output: int) -> Self:
        """The forest of one raw score."""
        if self.has_vector_leaves or self.n_outputs == 1:
            return self.of_output(output) if self.has_vector_leaves else self
        tree_starts, nodes = _spans(self.tree_starts, np.arange(output, self.n_trees, self.n_outputs))
        category_starts, words = _spans(self.category_starts, nodes)
        return type(self)(
            1,
            tree_starts=tree_starts,
            category_starts=category_starts,
            category_words=self.category_words[words],
            **{name: getattr(self, name)[nodes] for name in NODE_ARRAYS},
        )

    def with_scalar_leaves(self) -> Self:
        """The same scores from a tree for each output: a tree of vectors is repeated."""
        if not self.has_vector_leaves:
            return self
        trees, outputs = np.divmod(np.arange(self.n_trees * self.n_outputs), self.n_outputs)
        tree_starts, nodes = _spans(self.tree_starts, trees)
        category_starts, words = _spans(self.category_starts, nodes)
        return type(self)(
            self.n_outputs,
            tree_starts=tree_starts,
            value=self.value[nodes, np.repeat(outputs, np.diff(tree_starts))],
            category_starts=category_starts,
            category_words=self.category_words[words],
            **{name: getattr(self, name)[nodes] for name in NODE_ARRAYS if name != "value"},
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        def joined_starts(name: str) -> np.ndarray:
            return np.cumsum(np.concatenate([[0], *(np.diff(getattr(part, name)) for part in parts)]))

        if len(parts) == 1:
            return parts[0]
        if not all(part.has_vector_leaves for part in parts):
            parts = [part.with_scalar_leaves() for part in parts]
        return cls(
            parts[0].n_outputs,
            tree_starts=joined_starts("tree_starts"),
            category_starts=joined_starts("category_starts"),
            **{
                name: np.concatenate([getattr(part, name) for part in parts])
                for name in (*NODE_ARRAYS, "category_words")
            },
        )


def _spans(starts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some spans of an array, laid end to end: where each now starts, and where each element came from."""
    sizes = np.diff(starts)[chosen]
    new_starts = np.concatenate([[0], np.cumsum(sizes)])
    return new_starts, np.arange(new_starts[-1]) + np.repeat(starts[chosen] - new_starts[:-1], sizes)
