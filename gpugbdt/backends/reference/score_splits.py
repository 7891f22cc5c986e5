"""The best split of each node of a batch, from its histograms."""

import numpy as np

from gpugbdt.arithmetic import formulas
from gpugbdt.arithmetic.formulas import CATEGORY_BUCKETS
from gpugbdt.arithmetic.hashing import drawn_cut, is_feature_drawn
from gpugbdt.arrays import Array, pick
from gpugbdt.backends.reference.sum_by_key import sum_by_key
from gpugbdt.backends.workspace import Workspace

GRADIENT, HESSIAN, COUNT = 0, 1, 2


class SplitSearch:
    """Arrays have the axes (outputs, nodes, features, bins). Sums have a channel axis before those.

    Every feature is padded to the same number of bins, and the last of them holds missing values.
    """

    def __init__(self, work: Workspace, batch: Array, histograms: Array) -> None:
        self.work, self.xp, self.batch, self.histograms = work, work.xp, batch, histograms
        self.totals = self.xp.sum(histograms[:, :, :, :1, :], axis=-1, keepdims=True)
        self.bins = self.xp.arange(histograms.shape[-1] - 1, device=work.device)

    def node(self, name: str) -> Array:
        return pick(self.work.nodes[name], self.batch)[..., None, None]

    def tree(self, name: str) -> Array:
        return self.work.trees[name][:, None, None, None]

    def feature(self, values: np.ndarray) -> Array:
        return self.xp.asarray(values, device=self.work.device)[:, None]

    def reals(self, sums: Array) -> tuple[Array, Array]:
        """Gradient and hessian. An empty side is never chosen, and gets one unit to divide by."""
        xp = self.xp
        gradient = xp.astype(sums[GRADIENT, ...], xp.float64) * self.tree("gradient_unit")
        return gradient, xp.astype(xp.maximum(sums[HESSIAN, ...], 1), xp.float64) * self.tree("hessian_unit")

    def bounded(self, sums: Array) -> tuple[Array, Array]:
        """The step within the node's bounds, and its similarity."""
        penalties = self.work.rules.reg_lambda, self.work.rules.reg_alpha
        step = formulas.bounded_step(*self.reals(sums), *penalties, self.node("lower"), self.node("upper"))
        return step, formulas.step_similarity(step, *self.reals(sums), *penalties)

    def parent_similarity(self) -> Array:
        if self.work.is_bounded:
            return self.bounded(self.totals)[1]
        return formulas.similarity(*self.reals(self.totals), self.work.rules.reg_lambda)

    def gains(self, left: Array, cost: Array) -> Array:
        """The gain of sending `left` left, or -inf where that is not allowed."""
        work, rules = self.work, self.work.rules
        right = self.totals - left
        is_allowed = True
        for side in (left, right):
            is_allowed = is_allowed & (side[HESSIAN, ...] > 0) & (side[COUNT, ...] >= rules.min_samples_leaf)
            is_allowed = is_allowed & (self.reals(side)[1] >= rules.min_child_weight)
        if work.is_bounded:
            left_step, left_similarity = self.bounded(left)
            right_step, right_similarity = self.bounded(right)
            children = left_similarity + right_similarity
            if work.monotone is not None:
                is_allowed = is_allowed & (self.feature(work.monotone * 1.0) * (right_step - left_step) >= 0)
        else:
            children = formulas.pair_similarity(*self.reals(left), *self.reals(right), rules.reg_lambda)
        gains = formulas.round_gain(children - (self.parent_similarity() + cost))
        return self.xp.where(is_allowed & (gains > 0), gains, -np.inf)

    def buckets(self) -> tuple[Array, Array]:
        """The bin in which each bin is scanned, and what each feature's levels cost.

        A level goes to the bucket of its statistic, or with the missing values if the node lacks it.
        """
        xp, work, n_bins = self.xp, self.work, self.histograms.shape[-1]
        own = xp.arange(n_bins, device=work.device)
        is_present = (self.histograms[HESSIAN, ...] > 0) & (own < n_bins - 1)
        gradient, hessian = self.reals(self.totals)
        statistic = formulas.level_statistic(
            *self.reals(self.histograms), gradient / hessian, work.rules.category_smoothing
        )
        lowest = xp.min(xp.where(is_present, statistic, 1e300), axis=-1, keepdims=True)
        highest = xp.max(xp.where(is_present, statistic, -1e300), axis=-1, keepdims=True)
        position = formulas.bucket_position(xp.where(is_present, statistic, lowest), lowest, highest)
        bucket = xp.where(is_present, xp.astype(position, xp.int64), n_bins - 1)
        levels = xp.sum(xp.astype(is_present, xp.int64), axis=-1, keepdims=True)
        cost = xp.astype(xp.maximum(levels - 2, 0), xp.float64) * self.tree("level_cost")
        categorical = self.feature(work.table.bins.categorical)
        return xp.where(categorical, bucket, own), xp.where(categorical, cost, 0.0)

    def open_features(self) -> Array:
        xp, work, rules = self.xp, self.work, self.work.rules
        n_features = work.table.shape[1]
        is_open = (self.node("depth") < rules.max_depth) & (self.node("count") >= rules.min_samples_split)
        is_open = is_open & is_feature_drawn(
            self.feature(np.arange(n_features)),
            self.tree("key"),
            self.node("key"),
            n_features,
            rules.tree_features,
            rules.node_features,
        )
        if work.interaction_sets is None:
            return is_open
        sets = xp.asarray(work.interaction_sets, device=work.device)
        shared, ancestor = sets, pick(work.nodes["parent"], self.batch)
        while True:
            used = xp.reshape(pick(work.nodes["feature"], ancestor), (-1,))
            sets_of_used = xp.reshape(xp.take(sets, xp.maximum(used, 0), axis=0), (*ancestor.shape, 1, -1))
            shared = shared & xp.where(ancestor[..., None, None] >= 0, sets_of_used, -1)
            if not xp.any(ancestor > 0):
                return is_open & xp.any(shared != 0, axis=-1, keepdims=True)
            ancestor = xp.where(ancestor > 0, pick(work.nodes["parent"], ancestor), -1)

    def drawn_cuts(self, histograms: Array) -> Array:
        """One cut for each node and feature, among the bins that the node's hessians span."""
        xp, is_occupied = self.xp, histograms[HESSIAN, ..., :-1] > 0
        lowest = xp.min(xp.where(is_occupied, self.bins, self.bins.shape[0]), axis=-1, keepdims=True)
        highest = xp.max(xp.where(is_occupied, self.bins, 0), axis=-1, keepdims=True)
        return drawn_cut(self.feature(np.arange(self.work.table.shape[1])), self.node("key"), lowest, highest)

    def best(self) -> tuple[dict[str, Array], Array]:
        """The fields of each node's best split, and its words of category bits."""
        xp, bins, histograms = self.xp, self.work.table.bins, self.histograms
        n_bins, cost = histograms.shape[-1], 0.0
        if bins.categorical.any():
            buckets, cost = self.buckets()
            size = int(np.prod(buckets.shape))
            firsts = xp.reshape(xp.arange(0, size, n_bins, device=self.work.device), (*buckets.shape[:-1], 1))
            channels = [histograms[channel, ...] for channel in (GRADIENT, HESSIAN, COUNT)]
            histograms = xp.reshape(sum_by_key(firsts + buckets, channels, size), histograms.shape)

        values, missing = xp.cumulative_sum(histograms[..., :-1], axis=-1), histograms[..., -1:]
        has_missing = missing[HESSIAN, ...] > 0
        scanned = self.feature(np.where(bins.categorical, CATEGORY_BUCKETS, bins.value_bins))
        is_candidate = self.open_features() & (self.bins < scanned)
        if self.work.rules.draws_cuts:
            is_candidate = is_candidate & (self.bins == self.drawn_cuts(histograms))
        # Without a weight of their own, missing values follow the heavier child.
        follows_left = ~has_missing & (2 * values[HESSIAN, ...] >= self.totals[HESSIAN, ...])
        lefts = (xp.where(follows_left, values + missing, values), values + missing)
        gains = [
            xp.where(is_candidate, self.gains(lefts[0], cost), -np.inf),
            xp.where(is_candidate & has_missing, self.gains(lefts[1], cost), -np.inf),
        ]

        def flat(options: list[Array]) -> Array:
            return xp.reshape(xp.stack(options, axis=-1), (*self.batch.shape, -1))

        # The first maximum is the lowest feature, then the lowest bin, then missing values going right.
        winner = xp.argmax(flat(gains), axis=-1, keepdims=True)
        gain = pick(flat(gains), winner)[..., 0]
        is_split = gain > formulas.GAIN_NOISE * xp.abs(self.parent_similarity()[..., 0, 0])
        feature = winner[..., 0] // (2 * (n_bins - 1))
        split = {
            "gain": xp.where(is_split, gain, 0.0),
            "feature": xp.where(is_split, feature, -1),
            "bin": winner[..., 0] // 2 % (n_bins - 1),
            "missing_left": xp.astype(
                pick(flat([follows_left, xp.ones_like(follows_left)]), winner)[..., 0], xp.int64
            ),
            "left_gradient": pick(flat([left[GRADIENT, ...] for left in lefts]), winner)[..., 0],
            "left_hessian": pick(flat([left[HESSIAN, ...] for left in lefts]), winner)[..., 0],
        }
        return split, self.category_words(split, buckets) if bins.categorical.any() else None

    def category_words(self, split: dict[str, Array], buckets: Array) -> Array:
        xp, work, n_bins = self.xp, self.work, buckets.shape[-1]
        levels = xp.arange(32 * work.categories.shape[-1], device=work.device)
        feature = split["feature"][..., None]
        bucket = pick(xp.reshape(buckets, (*self.batch.shape, -1)), feature * n_bins + levels)
        goes_left = xp.where(
            bucket == n_bins - 1, split["missing_left"][..., None] == 1, bucket <= split["bin"][..., None]
        )
        exists = levels < pick(self.feature(work.table.bins.value_bins)[:, 0], feature)
        bits = xp.astype(goes_left & exists, xp.int64) << (levels % 32)
        return xp.astype(xp.sum(xp.reshape(bits, (*self.batch.shape, -1, 32)), axis=-1), xp.uint32)
