"""The best split of a node among numeric features.

Threads offer splits to the node's record, which keeps the best, so their order does not matter.
"""

from typing import NamedTuple

import numpy as np

from gpugbdt import formulas
from gpugbdt.backends.cpu.build_histograms import COUNT, GRADIENT, HESSIAN, is_light
from gpugbdt.backends.cpu.intrinsics import atomic_swap, float_bits, int64
from gpugbdt.backends.cpu.views import Record, Trees
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import inlined, subroutine
from gpugbdt.hashing import is_feature_drawn

GAIN = 3
"""A thread's scratch has a row for each channel's running sums, and then this one for the bits of gains."""


class Limits(NamedTuple):
    """What restricts splits, beyond the `Rules`."""

    is_bounded: bool
    n_features: int
    interaction_sets: np.ndarray
    """Without columns if there are no constraints."""


class Search(NamedTuple):
    """The numbers that are the same for every candidate of a node."""

    gradient: int
    hessian: int
    rows: int
    gradient_unit: float
    hessian_unit: float
    least_hessian: float
    least_count: int
    reg_lambda: float
    reg_alpha: float
    is_bounded: bool
    lower: float
    upper: float
    similarity: float


@inlined
def can_split(node: Record, scale: Record, rules: Rules) -> bool:
    has_rows = node.count >= rules.min_samples_split
    return node.depth < rules.max_depth and has_rows and not is_light(node, scale, rules)


@inlined
def start_search(node: Record, real: Record, scale: Record, rules: Rules, is_bounded: bool) -> Search:
    gradient, hessian = node.gradient * scale.gradient_unit, max(node.hessian, 1) * scale.hessian_unit
    similarity = formulas.similarity(gradient, hessian, rules.reg_lambda)
    if is_bounded:
        step = formulas.bounded_step(
            gradient, hessian, rules.reg_lambda, rules.reg_alpha, real.lower, real.upper
        )
        similarity = formulas.step_similarity(step, gradient, hessian, rules.reg_lambda, rules.reg_alpha)
    return Search(
        node.gradient,
        node.hessian,
        node.count,
        scale.gradient_unit,
        scale.hessian_unit,
        max(rules.min_child_weight, scale.hessian_unit),
        rules.min_samples_leaf,
        rules.reg_lambda,
        rules.reg_alpha,
        is_bounded,
        real.lower,
        real.upper,
        similarity,
    )


@inlined
def is_open(feature: int, tree: Record, nodes: np.ndarray, number: int, rules: Rules, limits: Limits) -> bool:
    """Whether the node has drawn the feature, and its path may meet it."""
    if rules.node_features < limits.n_features and not is_feature_drawn(
        feature, tree.key, nodes[number].key, limits.n_features, rules.tree_features, rules.node_features
    ):
        return False
    sets = limits.interaction_sets
    for word in range(sets.shape[1]):
        shared, ancestor = sets[feature, word], nodes[number].parent
        while ancestor >= 0:
            shared &= sets[nodes[ancestor].feature, word]
            ancestor = nodes[ancestor].parent
        if shared:
            return True
    return sets.shape[1] == 0


@inlined
def score_features(
    trees: Trees,
    rules: Rules,
    limits: Limits,
    output: int,
    number: int,
    features: np.ndarray,
    histogram: np.ndarray,
    scratch: np.ndarray,
) -> None:
    tree, nodes = trees.heads[output], trees.nodes[output]
    node, real = nodes[number], trees.reals[output, number]
    search = start_search(node, real, trees.scales[output], rules, limits.is_bounded)
    for index in range(len(features) if can_split(node, trees.scales[output], rules) else 0):
        feature = features[index]
        if not feature.categorical and is_open(feature.number, tree, nodes, number, rules, limits):
            scan_bins(search, feature, 0.0, histogram, scratch, node, real)


@subroutine
def scan_bins(
    search: Search,
    feature: Record,
    cost: float,
    histogram: np.ndarray,
    scratch: np.ndarray,
    node: Record,
    real: Record,
) -> None:
    """Offer the node the best cut of one feature's bins."""
    n_bins, counts_rows = feature.value_bins, len(histogram) > COUNT
    gradients, hessians = histogram[GRADIENT, feature.cell :], histogram[HESSIAN, feature.cell :]
    # No cut leaves more on its right than the first does. This settles most mostly-zero features at once.
    if (search.hessian - hessians[0]) * search.hessian_unit < search.least_hessian:
        return
    left_gradients, left_hessians, left_counts = scratch[GRADIENT], scratch[HESSIAN], scratch[COUNT]
    gradient = hessian = count = 0
    for cut in range(n_bins):
        gradient, hessian = gradient + gradients[cut], hessian + hessians[cut]
        left_gradients[cut], left_hessians[cut] = gradient, hessian
    if counts_rows:
        counts = histogram[COUNT, feature.cell :]
        for cut in range(n_bins):
            count += counts[cut]
            left_counts[cut] = count
    missing = search.gradient - gradient, search.hessian - hessian, (search.rows - count) * counts_rows

    has_missing = missing[HESSIAN] > 0
    if not has_missing and (missing[GRADIENT] or missing[COUNT]):
        # Without a weight of their own, missing values follow the heavier child.
        for cut in range(n_bins):
            if 2 * left_hessians[cut] >= search.hessian:
                left_gradients[cut] += missing[GRADIENT]
                left_counts[cut] += missing[COUNT]

    for side in range(1 + has_missing):
        added = missing[GRADIENT] * side, missing[HESSIAN] * side, missing[COUNT] * side
        best = _score_cuts(search, n_bins, added, counts_rows, float(feature.direction), cost, scratch)
        if best <= float_bits(formulas.GAIN_NOISE * abs(search.similarity)) or best < float_bits(real.gain):
            continue
        cut = 0
        while scratch[GAIN, np.uint64(cut)] != best:
            cut += 1
        while atomic_swap(node, "lock", 1):
            pass
        is_earlier = feature.number < node.feature or (feature.number == node.feature and cut < node.bin)
        if best > float_bits(real.gain) or (best == float_bits(real.gain) and is_earlier):
            atomic_swap(real, "gain", best)
            node.feature, node.bin = feature.number, cut
            node.missing_left = side if has_missing else 2 * left_hessians[cut] >= search.hessian
            node.left_gradient = left_gradients[cut] + added[GRADIENT]
            node.left_hessian = left_hessians[cut] + added[HESSIAN]
        atomic_swap(node, "lock", 0)


@inlined
def _score_cuts(
    search: Search,
    n_bins: int,
    added: tuple[int, int, int],
    counts_rows: bool,
    direction: float,
    cost: float,
    scratch: np.ndarray,
) -> int:
    """Write the bits of each cut's gain, or 0 if it is not allowed, and return the highest."""
    gradients, hessians, counts, gains = scratch[GRADIENT], scratch[HESSIAN], scratch[COUNT], scratch[GAIN]
    best = 0
    # The loop is written out twice, so that each copy is free of branches and vectorises.
    if search.is_bounded:
        for cut in range(n_bins):
            sides, is_allowed = _sides(
                search, gradients[cut] + added[GRADIENT], hessians[cut] + added[HESSIAN]
            )
            left_step, left = _bounded(search, sides[0], sides[1])
            right_step, right = _bounded(search, sides[2], sides[3])
            is_allowed &= direction * (right_step - left_step) >= 0
            gains[cut] = _gain_bits(search, left + right, cost, is_allowed)
            best = max(best, gains[cut])
    else:
        for cut in range(n_bins):
            sides, is_allowed = _sides(
                search, gradients[cut] + added[GRADIENT], hessians[cut] + added[HESSIAN]
            )
            children = formulas.pair_similarity(sides[0], sides[1], sides[2], sides[3], search.reg_lambda)
            gains[cut] = _gain_bits(search, children, cost, is_allowed)
            best = max(best, gains[cut])
    if counts_rows:
        best = 0
        for cut in range(n_bins):
            count = counts[cut] + added[COUNT]
            gains[cut] &= -int64(min(count, search.rows - count) >= search.least_count)
            best = max(best, gains[cut])
    return best


@inlined
def _sides(search: Search, gradient: int, hessian: int) -> tuple[tuple[float, float, float, float], bool]:
    """The gradient and hessian of the left side and of the right, and whether both are heavy enough."""
    left, right = hessian * search.hessian_unit, (search.hessian - hessian) * search.hessian_unit
    sides = gradient * search.gradient_unit, left, (search.gradient - gradient) * search.gradient_unit, right
    return sides, (left >= search.least_hessian) & (right >= search.least_hessian)


@inlined
def _bounded(search: Search, gradient: float, hessian: float) -> tuple[float, float]:
    reg_lambda, reg_alpha = search.reg_lambda, search.reg_alpha
    step = formulas.bounded_step(gradient, hessian, reg_lambda, reg_alpha, search.lower, search.upper)
    return step, formulas.step_similarity(step, gradient, hessian, reg_lambda, reg_alpha)


@inlined
def _gain_bits(search: Search, children: float, cost: float, is_allowed: bool) -> int:
    gain = formulas.round_gain(children - (search.similarity + cost))
    return float_bits(gain) & -int64(is_allowed & (gain > 0))
