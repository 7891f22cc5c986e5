"""The primitives. `reference/` is their specification, and the others give the same bits faster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array, Namespace, to_host
from gpugbdt.backends.host_memory import require_host_memory
from gpugbdt.backends.loss_interface import FusedLoss as FusedLoss
from gpugbdt.backends.loss_interface import LossPrimitives
from gpugbdt.backends.vector_interface import VectorPrimitives, VectorWorkspace
from gpugbdt.backends.workspace import Workspace
from gpugbdt.structures.bins import BinnedTable
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import SparseBlock

END_VALUES = 16
"""Of a column with many distinct values, a survey keeps this many at each end."""


class Survey(NamedTuple):
    """What a pass over every row finds out about each column."""

    values: list[np.ndarray]
    """float64, distinct and ascending: all of a complete column's, or else those at its two ends."""
    is_complete: np.ndarray
    """Whether the column has no more distinct values than the limit."""
    has_missing: np.ndarray

    @classmethod
    def of_sets(
        cls, sets: np.ndarray, ends: np.ndarray, is_complete: np.ndarray, has_missing: np.ndarray
    ) -> "Survey":
        """From a kernel's float64 arrays, whose empty places hold NaN.

        `sets` is (features, places). `ends` is (features, 2, `END_VALUES`): the lowest values, and the lowest
        negated values.
        """
        ends = np.sort(np.hstack([ends[:, 0], -ends[:, 1]]))
        # The two ends overlap in a column of few values.
        is_kept = ~np.isnan(ends)
        is_kept[:, 1:] &= ends[:, 1:] != ends[:, :-1]
        values = [
            np.sort(own[~np.isnan(own)]) if is_complete[feature] else ends[feature, is_kept[feature]]
            for feature, own in enumerate(sets)
        ]
        return cls(values, is_complete, has_missing)


def end_values(distinct: np.ndarray) -> np.ndarray:
    """The lowest and the highest `END_VALUES` of ascending values."""
    return np.delete(distinct, slice(END_VALUES, -END_VALUES))


class TreePrimitives(ABC):
    """The steps of a round, on one `Workspace`. Each serves every tree of the round at once.

    `width` bounds the nodes that one tree expands in a step. It is 0 for the step that has only roots.
    """

    max_width: int
    """The largest `width` whose histograms fit. The trees do not depend on it."""
    fuses_losses = True

    def __init__(self, work: Workspace) -> None:
        self.work = work

    @abstractmethod
    def update_scores(self, fused: FusedLoss) -> None:
        """Add each row's leaf value to its score, which adds 0 before the first tree.

        With a fused loss, also write the weighted gradients and hessians, and measure them.
        """

    @abstractmethod
    def measure_gradients(self) -> None:
        """Record each tree's largest |gradient| and hessian, after array code has written them."""

    @abstractmethod
    def quantize_gradients(self) -> None:
        """Draw each tree's sample of rows, round their derivatives to fixed point, and total them."""

    @abstractmethod
    def plant_roots(self) -> None:
        """Choose each tree's precision from its totals, and start it anew from a root."""

    @abstractmethod
    def rank_splits(self) -> None:
        """Merge the new nodes' splits into the order in which best-first growth would make them."""

    @abstractmethod
    def expand_nodes(self, width: int) -> None:
        """Give children to the next nodes that have a split: in level order, or else by rank."""

    @abstractmethod
    def partition_rows(self, width: int) -> None:
        """Hand the sampled rows of the expanded nodes to the new nodes. Those at `max_depth` need none."""

    @abstractmethod
    def build_histograms(self, width: int) -> None:
        """Sum this worker's rows by feature and bin for the new nodes, and set their counts."""

    @abstractmethod
    def built_histograms(self) -> list[Array]:
        """Views of what `build_histograms` summed, laid out alike on every worker."""

    @abstractmethod
    def score_splits(self, width: int) -> None:
        """Write the best split of each new node."""

    @abstractmethod
    def assign_leaves(self) -> Array:
        """Each row's leaf, as int32 (outputs, rows), valid for this round. It also sums the leaves."""

    @abstractmethod
    def find_leaves(self, table: BinnedTable) -> Array:
        """The leaves of another table's rows, binned by the same edges."""

    def find_splits(self, width: int) -> None:
        self.build_histograms(width)
        if self.work.reducer.is_distributed:
            nodes = self.work.nodes
            nodes["count"] = nodes["local_count"]
            self.work.reducer.sum(nodes["count"], *self.built_histograms())
        self.score_splits(width)


class Backend(ABC):
    name: str
    """The device's name, as the `device` parameter spells it."""
    xp: Namespace
    device: object
    n_threads: int
    """The threads that work on the host may use."""
    reads_rows = False
    """Whether its primitives need `BinnedTable.rows`."""

    def activate(self) -> AbstractContextManager[object]:
        """The context in which this backend and its arrays are used."""
        return nullcontext()

    def free_bytes(self) -> int | None:
        """What the device can still allocate. None for the host, and for a device that does not say."""
        return None

    def require_memory(self, needed: int, rows: str) -> None:
        """Refuse a fit that needs more than this backend can allocate. `rows` gives its size in words."""
        if self.name == "cpu":
            require_host_memory(needed, f"A fit on {rows}", "Memory grows with each of these numbers")
        elif (free := self.free_bytes()) is not None and needed > free:
            raise MemoryError(
                f"A fit on {rows} needs at least {needed:,} more bytes on {self.name}, "
                f"but {free:,} are free. "
                "Pass the table from the host or in batches, release Datasets that are not in use, spread "
                'the rows over GPUs with gpugbdt.dask, or pass device="cpu"'
            )

    def return_memory(self) -> None:
        """Give the driver the memory that no array uses, as the end of `activate` does."""
        with self.activate():
            pass

    def asarray(self, array: Array) -> Array:
        """An array of any namespace, on this backend's device."""
        native = array if array_namespace(array) is self.xp else to_host(array)
        return self.xp.asarray(native, device=self.device)

    def asblock(self, block: Array | SparseBlock) -> Array | SparseBlock:
        return block.moved(self.asarray) if isinstance(block, SparseBlock) else self.asarray(block)

    def repeatable(self, work: Callable[[], None]) -> Callable[[], None]:
        """A faster way to call `work` many times, if it reads nothing on the host that changes."""
        return work

    @abstractmethod
    def survey(self, blocks: Iterable[Array], n_features: int, max_distinct: int, finds_ends: bool) -> Survey:
        """Read every block, wherever it lies. Without `finds_ends`, an incomplete column gets no values."""

    @abstractmethod
    def assign_bins(self, blocks: Iterable[Array], table: BinnedTable) -> None:
        """Fill the table from its dense blocks, in order."""

    @abstractmethod
    def tree_primitives(self, work: Workspace) -> TreePrimitives: ...

    @abstractmethod
    def vector_primitives(self, work: VectorWorkspace) -> VectorPrimitives: ...

    @abstractmethod
    def loss_primitives(self) -> LossPrimitives: ...

    @abstractmethod
    def add_trees(self, forest: Forest, trees: range, block: Array | SparseBlock, scores: Array) -> None:
        """Add whole rounds of trees, in order, to C-contiguous float64 scores of shape (rows, outputs)."""

    @abstractmethod
    def walk_trees(self, forest: Forest, block: Array | SparseBlock) -> Array:
        """Each row's leaf in each tree, counted from its root, as int32 (rows, trees)."""

    @abstractmethod
    def shap_values(self, forest: Forest, block: Array, interactions: bool) -> Array:
        """The trees' path-dependent SHAP values, or interaction values, for the rows of a dense block."""

    @abstractmethod
    def background_shap(self, forest: Forest, players: np.ndarray, block: Array, background: Array) -> Array:
        """(rows, players): one output's interventional SHAP values. `players` has each column's player."""
