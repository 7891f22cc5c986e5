"""The categorical splits of the new nodes, once their numeric splits are known."""

import numpy as np

from gpugbdt import formulas
from gpugbdt.backends.cpu.build_histograms import GRADIENT, HESSIAN, sibling_of
from gpugbdt.backends.cpu.intrinsics import int64
from gpugbdt.backends.cpu.score_splits import Limits, Search, can_split, is_open, scan_bins, start_search
from gpugbdt.backends.cpu.tasks import is_mine
from gpugbdt.backends.cpu.views import Trees
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import inlined, kernel
from gpugbdt.formulas import CATEGORY_BUCKETS

ABSENT = CATEGORY_BUCKETS
"""The bucket of the levels that a node lacks, which go with the missing values."""


@kernel
def score_categories(
    thread: int,
    turns: np.ndarray,
    trees: Trees,
    rules: Rules,
    limits: Limits,
    features: np.ndarray,
    bucketed: np.ndarray,
    pool: np.ndarray,
    categories: np.ndarray,
    scratches: np.ndarray,
    bucket_sums: np.ndarray,
    level_buckets: np.ndarray,
) -> None:
    """`bucketed` describes each of the categorical `features` as its buckets lie in `bucket_sums[thread]`."""
    sums, buckets = bucket_sums[thread], level_buckets[thread]
    for output in range(len(trees.heads)):
        tree, scale, nodes = trees.heads[output], trees.scales[output], trees.nodes[output]
        for number in range(tree.first_new, tree.size):
            node, real = nodes[number], trees.reals[output, number]
            has_histogram = node.built or nodes[sibling_of(number)].built
            if not (has_histogram and can_split(node, scale, rules) and is_mine(thread, turns)):
                continue
            histogram = pool[output, node.slot]
            search = start_search(node, real, scale, rules, limits.is_bounded)
            for index in range(len(features)):
                feature = features[index]
                if not is_open(feature.number, tree, nodes, number, rules, limits):
                    continue
                first, last = feature.cell, feature.cell + feature.value_bins
                gradients, hessians = histogram[GRADIENT, first:last], histogram[HESSIAN, first:last]
                n_present = _sort_levels(search, gradients, hessians, rules.category_smoothing, buckets)
                for channel in range(len(sums)):
                    for bucket in range(ABSENT + 1):
                        sums[channel, bucket] = 0
                    for level in range(feature.value_bins):
                        sums[channel, buckets[level]] += histogram[channel, first + level]
                cost = max(n_present - 2, 0) * scale.level_cost
                scan_bins(search, bucketed[index], cost, sums, scratches[thread], node, real)
                if node.feature == feature.number:
                    words = categories[output, number]
                    for word in range(len(words)):
                        words[word] = 0
                    for level in range(feature.value_bins):
                        if node.missing_left if buckets[level] == ABSENT else buckets[level] <= node.bin:
                            words[level >> 5] |= 1 << (level & 31)


@inlined
def _sort_levels(
    search: Search, gradients: np.ndarray, hessians: np.ndarray, smoothing: float, buckets: np.ndarray
) -> int:
    """Write each level's bucket, and return how many levels the node has."""
    mean = search.gradient * search.gradient_unit / (max(search.hessian, 1) * search.hessian_unit)
    lowest, highest, n_present = 1e300, -1e300, 0
    for level in range(len(gradients)):
        if hessians[level] > 0:
            statistic = _statistic(search, gradients[level], hessians[level], mean, smoothing)
            lowest, highest, n_present = min(lowest, statistic), max(highest, statistic), n_present + 1
    for level in range(len(gradients)):
        buckets[level] = ABSENT
        if hessians[level] > 0:
            statistic = _statistic(search, gradients[level], hessians[level], mean, smoothing)
            buckets[level] = int64(formulas.bucket_position(statistic, lowest, highest))
    return n_present


@inlined
def _statistic(search: Search, gradient: int, hessian: int, mean: float, smoothing: float) -> float:
    return formulas.level_statistic(
        gradient * search.gradient_unit, hessian * search.hessian_unit, mean, smoothing
    )
