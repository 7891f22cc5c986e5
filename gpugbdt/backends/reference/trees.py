"""The steps of a round, with a node number kept for each row."""

import numpy as np

from gpugbdt.arithmetic.formulas import CATEGORY_BUCKETS
from gpugbdt.arrays import Array, pick
from gpugbdt.backends.interface import FusedLoss, TreePrimitives
from gpugbdt.backends.reference import expand_nodes, quantize_gradients
from gpugbdt.backends.reference.assign_bins import bin_matrix
from gpugbdt.backends.reference.score_splits import SplitSearch
from gpugbdt.backends.reference.sum_by_key import sum_by_key
from gpugbdt.backends.workspace import Workspace
from gpugbdt.structures.bins import BinnedTable

MAX_HISTOGRAM_CELLS = 2**21


class ReferenceTrees(TreePrimitives):
    fuses_losses = False

    def __init__(self, work: Workspace) -> None:
        super().__init__(work)
        xp, bins = work.xp, work.table.bins
        self.bins = bin_matrix(work.table)
        self.value_bins = xp.asarray(bins.value_bins, device=work.device)
        self.categorical = xp.asarray(bins.categorical, device=work.device)
        self.n_bins = 1 + int(max(bins.value_bins.max(), CATEGORY_BUCKETS * bins.categorical.any()))
        self.max_width = max(
            1, MAX_HISTOGRAM_CELLS // (2 * work.n_trees * len(bins.value_bins) * self.n_bins)
        )
        self.node_of_row = xp.zeros(work.scores.shape, dtype=xp.int64, device=work.device)

    def update_scores(self, fused: FusedLoss) -> None:
        self.work.scores += pick(self.work.nodes["value"], self.node_of_row)

    def measure_gradients(self) -> None:
        work = self.work
        if work.n_rows:
            work.trees["max_gradient"] = work.xp.max(work.xp.abs(work.gradients), axis=1)
            work.trees["max_hessian"] = work.xp.max(work.hessians, axis=1)

    def quantize_gradients(self) -> None:
        self.in_histograms, self.in_leaves = quantize_gradients.quantize_gradients(self.work)

    def plant_roots(self) -> None:
        quantize_gradients.plant_roots(self.work)
        self.node_of_row = self.work.xp.zeros_like(self.node_of_row)

    def rank_splits(self) -> None:
        expand_nodes.rank_splits(self.work)

    def expand_nodes(self, width: int) -> None:
        expand_nodes.expand_nodes(self.work, width)

    def partition_rows(self, width: int) -> None:
        self.node_of_row = self._descend(self.bins, self.node_of_row)

    def build_histograms(self, width: int) -> None:
        work, xp, quantized = self.work, self.work.xp, self.in_histograms
        n_features, n_new = self.bins.shape[0], max(1, 2 * width)
        place = self.node_of_row - work.trees["first_new"][:, None]
        outputs = xp.arange(work.n_trees, device=work.device)[:, None]
        features = xp.arange(n_features, device=work.device)[:, None]
        bins = xp.where(self.bins == self.value_bins[:, None], self.n_bins - 1, self.bins)
        keys = ((outputs * n_new + place)[:, None, :] * n_features + features) * self.n_bins + bins
        is_wide = work.trees["wide"][:, None] == 1
        channels = [
            xp.where(is_wide, quantized.wide_gradient, quantized.narrow_gradient)[:, None, :],
            xp.where(is_wide, quantized.wide_hessian, quantized.narrow_hessian)[:, None, :],
            quantized.rows[:, None, :],
        ]
        shape = (work.n_trees, n_new, n_features, self.n_bins)
        sums = sum_by_key(xp.where(place[:, None, :] >= 0, keys, -1), channels, int(np.prod(shape)))
        self.histograms = xp.reshape(sums, (len(channels), *shape))
        counts = xp.sum(self.histograms[2, :, :, 0, :], axis=-1)
        self._write_new_nodes({"count": counts, "local_count": counts})

    def built_histograms(self) -> list[Array]:
        return [self.histograms]

    def score_splits(self, width: int) -> None:
        work, xp = self.work, self.work.xp
        batch = work.trees["first_new"][:, None] + xp.arange(self.histograms.shape[2], device=work.device)
        self._write_new_nodes(*SplitSearch(work, batch, self.histograms).best())

    def assign_leaves(self) -> Array:
        work, xp, quantized = self.work, self.work.xp, self.in_leaves
        self.node_of_row = self._walk(self.bins)
        keys = xp.arange(work.n_trees, device=work.device)[:, None] * work.capacity + self.node_of_row
        channels = [quantized.rows, quantized.wide_gradient, quantized.wide_hessian]
        sums = sum_by_key(keys, channels, work.n_trees * work.capacity)
        work.nodes.span("leaf_count", "leaf_hessian")[...] = xp.reshape(sums.T, (work.n_trees, -1, 3))
        return xp.astype(self.node_of_row, xp.int32)

    def find_leaves(self, table: BinnedTable) -> Array:
        return self.work.xp.astype(self._walk(bin_matrix(table)), self.work.xp.int32)

    def _write_new_nodes(self, fields: dict[str, Array], category_words: Array | None = None) -> None:
        work, xp = self.work, self.work.xp
        ids = xp.arange(work.capacity, device=work.device)[None, :]
        place = ids - work.trees["first_new"][:, None]
        is_new = (place >= 0) & (ids < work.trees["size"][:, None])
        for name, values in fields.items():
            work.nodes[name] = xp.where(is_new, pick(values, place), work.nodes[name])
        if category_words is not None:
            for word in range(category_words.shape[-1]):
                words = pick(category_words[..., word], place)
                work.categories[..., word] = xp.where(is_new, words, work.categories[..., word])

    def _walk(self, bins: Array) -> Array:
        work, xp = self.work, self.work.xp
        nodes = xp.zeros((work.n_trees, bins.shape[1]), dtype=xp.int64, device=work.device)
        while xp.any(pick(work.nodes["left"], nodes) >= 0):
            nodes = self._descend(bins, nodes)
        return nodes

    def _descend(self, bins: Array, nodes: Array) -> Array:
        """Move each row one level down, unless it is at a leaf."""
        work, xp = self.work, self.work.xp
        left, feature = pick(work.nodes["left"], nodes), pick(work.nodes["feature"], nodes)
        row_bins = pick(bins.T, feature.T).T
        goes_left = row_bins <= pick(work.nodes["bin"], nodes)
        if n_words := work.categories.shape[-1]:
            words = pick(xp.reshape(work.categories, (work.n_trees, -1)), nodes * n_words + row_bins // 32)
            is_listed = (xp.astype(words, xp.int64) >> (row_bins % 32)) & 1 == 1
            goes_left = xp.where(pick(self.categorical, feature), is_listed, goes_left)
        is_missing = row_bins == pick(self.value_bins, feature)
        goes_left = xp.where(is_missing, pick(work.nodes["missing_left"], nodes) == 1, goes_left)
        return xp.where(left < 0, nodes, xp.where(goes_left, left, left + 1))
