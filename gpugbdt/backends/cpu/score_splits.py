"""The best split of a node among a group of features, one in each lane of a vector.

Threads offer splits to the node's record, which keeps the best, so their order does not matter.
"""

from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arithmetic import formulas
from gpugbdt.arithmetic.elementwise import maximum, minimum, where
from gpugbdt.arithmetic.hashing import drawn_cut, is_feature_drawn
from gpugbdt.backends.cpu.build_histograms import COUNT, FOURS, GRADIENT, HESSIAN, PAIRS
from gpugbdt.backends.cpu.cell_layout import LANES
from gpugbdt.backends.cpu.intrinsics import atomic_swap, float_bits, local_array
from gpugbdt.backends.cpu.screen_cuts import (
    MIN_SCREENED_BINS,
    Screen,
    estimate_cuts,
    least_estimate,
    least_similarity,
    merge_to_contenders,
)
from gpugbdt.backends.cpu.vectors import as_vector, count_true, lanes_of, load, store
from gpugbdt.backends.cpu.views import Record
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import inlined, subroutine


class Constraints(NamedTuple):
    """What restricts splits, beyond the `Rules`. A fit without any has None, and compiles less."""

    is_bounded: bool
    interaction_sets: np.ndarray
    """As in the workspace, but of shape (features, 0) if there are no constraints."""
    monotone: np.ndarray


CANDIDATE = np.dtype(
    [("number", np.int64), ("missing_bin", np.int64), ("direction", np.float64), ("cost", np.float64)],
    align=True,
)
"""The feature in one lane of a search. Its number is -1 if the node may not split on it, and its missing
bin is -1 if it has none."""


class SearchScratch(NamedTuple):
    """Each array has the thread as its first axis, and room for the cells of any group."""

    similarities: np.ndarray
    estimates: np.ndarray
    merged: np.ndarray
    cuts: np.ndarray


class Search(NamedTuple):
    """What is the same for every candidate of a node."""

    channels: int
    scratch: SearchScratch
    """The thread's own."""
    screen: Screen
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
    draws_cuts: bool


@inlined
def is_light(node: Record, scale: Record, rules: Rules) -> bool:
    """Whether even its best-balanced split would leave one side too little hessian."""
    return (node.hessian >> 1) * scale.hessian_unit < rules.min_child_weight


@inlined
def can_split(node: Record, scale: Record, rules: Rules) -> bool:
    has_rows = node.count >= rules.min_samples_split
    return node.depth < rules.max_depth and has_rows and not is_light(node, scale, rules)


@inlined
def least_hessian(scale: Record, rules: Rules) -> float:
    return max(rules.min_child_weight, scale.hessian_unit)


@inlined
def start_search(
    node: Record,
    real: Record,
    scale: Record,
    rules: Rules,
    constraints: Constraints | None,
    channels: int,
    scratch: SearchScratch,
    screen: Screen,
) -> Search:
    gradient, hessian = node.gradient * scale.gradient_unit, max(node.hessian, 1) * scale.hessian_unit
    similarity = formulas.similarity(gradient, hessian, rules.reg_lambda)
    is_bounded = False
    if constraints is not None and constraints.is_bounded:
        is_bounded = True
        step = formulas.bounded_step(
            gradient, hessian, rules.reg_lambda, rules.reg_alpha, real.lower, real.upper
        )
        similarity = formulas.step_similarity(step, gradient, hessian, rules.reg_lambda, rules.reg_alpha)
    return Search(
        channels,
        scratch,
        screen,
        node.gradient,
        node.hessian,
        node.count,
        scale.gradient_unit,
        scale.hessian_unit,
        least_hessian(scale, rules),
        rules.min_samples_leaf,
        rules.reg_lambda,
        rules.reg_alpha,
        is_bounded,
        real.lower,
        real.upper,
        similarity,
        rules.draws_cuts,
    )


@inlined
def draw_features(
    features: np.ndarray, tree_key: int, node_key: int, counts: tuple[int, int, int], drawn: np.ndarray
) -> None:
    """Write the number of each feature of a group that a node has drawn, and -1 in the other lanes.

    `counts` are those of the table's features, the tree's and the node's.
    """
    for lane in range(LANES):
        drawn[lane] = features[lane].number if features[lane].bins else -1
    if counts[2] < counts[0]:
        numbers = load(drawn, 0, LANES)
        store(
            drawn, 0, where(is_feature_drawn(maximum(numbers, 0), tree_key, node_key, *counts), numbers, -1)
        )


@inlined
def may_meet(feature: int, nodes: np.ndarray, number: int, constraints: Constraints) -> bool:
    """Whether some interaction set holds the feature and the node's path."""
    sets = constraints.interaction_sets
    for word in range(sets.shape[1]):
        shared, ancestor = sets[feature, word], nodes[number].parent
        while ancestor >= 0:
            shared &= sets[nodes[ancestor].feature, word]
            ancestor = nodes[ancestor].parent
        if shared:
            return True
    return sets.shape[1] == 0


@subroutine
def scan_group(
    search: Search,
    constraints: Constraints | None,
    candidates: np.ndarray,
    n_bins: int,
    cells: np.ndarray,
    node: Record,
    real: Record,
) -> None:
    """Offer the node the best cut of a group with missing values going right, and then left."""
    channels, screen, (similarities, estimates, merged, cuts) = search.channels, search.screen, search.scratch
    missing, bases = local_array(FOURS, np.int64), local_array(LANES, np.float64)
    n_sides = 1
    for lane in range(LANES):
        first, missing_bin = lane * channels, candidates[lane].missing_bin
        for place in range(first, first + channels):
            cell = cells[np.uint64(max(missing_bin, 0) * LANES * channels + place)]
            missing[np.uint64(place)] = cell * (missing_bin >= 0)
        n_sides = 2 if missing[np.uint64(first + HESSIAN)] > 0 else n_sides

    first_cuts = local_array(LANES, np.int64)
    store(first_cuts, 0, as_vector(0, LANES, np.int64))
    if search.draws_cuts:
        # The bins up to a lane's drawn cut become one, so the only cut left to score is the drawn one.
        _merge_to_drawn_cuts(candidates, node.key, n_bins, channels, cells, first_cuts, merged)
        cells, n_bins = merged, 1
    is_plain = channels == 2 and not search.is_bounded and count_true(_follow_heavier(missing, 2)) == 0
    is_screened = is_plain and screen.is_usable and n_bins >= MIN_SCREENED_BINS

    for side in range(n_sides):
        # A cut's gain is its children's similarity less its lane's base.
        for lane in range(LANES):
            is_tried = candidates[lane].number >= 0 and (side == 0 or missing[lane * channels + HESSIAN] > 0)
            bases[lane] = search.similarity + candidates[lane].cost if is_tried else np.inf
        noise = formulas.GAIN_NOISE * abs(search.similarity)
        needed = hoped = max(real.gain, noise)
        if is_screened:
            highest = estimate_cuts(screen, node, load(missing, 0, PAIRS) * side, n_bins, cells, estimates)
            if count_true(highest >= least_estimate(screen, load(bases, 0, LANES) + needed)) == 0:
                continue
            store(similarities, 0, least_similarity(screen, highest) - load(bases, 0, LANES))
            for lane in range(LANES):
                hoped = max(hoped, similarities[lane])

        # The hope fails only if the highest estimate was of a cut that is not quite allowed.
        scored, n_cuts, best, number, gain = merged if is_screened else cells, n_bins, -1, -1, noise
        for wanted in (hoped, needed):
            if is_screened:
                least = least_estimate(screen, load(bases, 0, LANES) + wanted)
                n_cuts = merge_to_contenders(estimates, least, n_bins, cells, cuts, merged)
            children = _score_cuts(search, constraints, candidates, n_cuts, scored, missing, side)
            best, number, gain = _best_lane(_gain(children, load(bases, 0, LANES)), candidates, noise)
            if gain >= wanted or wanted == needed:
                break
        if best < 0 or gain < real.gain:
            continue

        cut, hessian, gradient = -1, 0, 0
        while cut < 0 or _gain(similarities[np.uint64(cut * LANES + best)], bases[best]) != gain:
            cut += 1
            hessian += scored[np.uint64((cut * LANES + best) * channels + HESSIAN)]
            gradient += scored[np.uint64((cut * LANES + best) * channels + GRADIENT)]
        cut, own_missing = cuts[cut] if is_screened else cut + first_cuts[best], missing[best * channels :]
        missing_left = side if own_missing[HESSIAN] > 0 else 2 * hessian >= search.hessian
        lock(node)
        if gain > real.gain or (gain == real.gain and (number, cut) < (node.feature, node.bin)):
            atomic_swap(real, "gain", float_bits(gain))
            node.feature, node.bin, node.missing_left = number, cut, missing_left
            node.left_gradient = gradient + missing_left * own_missing[GRADIENT]
            node.left_hessian = hessian + missing_left * own_missing[HESSIAN]
        unlock(node)


@subroutine
def _merge_to_drawn_cuts(
    candidates: np.ndarray,
    key: int,
    n_bins: int,
    channels: int,
    cells: np.ndarray,
    cuts: np.ndarray,
    merged: np.ndarray,
) -> None:
    """Draw each lane's cut among the bins that the node's hessians span, and sum the bins up to it as one."""
    stride = LANES * channels
    for lane in range(LANES):
        first, missing_bin = lane * channels, candidates[lane].missing_bin
        lowest, highest = 0, (n_bins if missing_bin < 0 else missing_bin) - 1
        if candidates[lane].number < 0:
            highest = 0
        while lowest < highest and cells[np.uint64(lowest * stride + first + HESSIAN)] <= 0:
            lowest += 1
        while lowest < highest and cells[np.uint64(highest * stride + first + HESSIAN)] <= 0:
            highest -= 1
        cuts[lane] = drawn_cut(candidates[lane].number, key, lowest, highest)
        for pair in range(first, first + channels, 2):
            sums = as_vector(0, 2, np.int64)
            for place in range(cuts[lane] + 1):
                sums = sums + load(cells, place * stride + pair, 2)
            store(merged, pair, sums)


@inlined
def lock(node: Record) -> None:
    while atomic_swap(node, "lock", 1):
        pass


@inlined
def unlock(node: Record) -> None:
    atomic_swap(node, "lock", 0)


@inlined
def _gain(children: Any, base: Any) -> Any:
    """A split's gain. It never falls as the children's similarity rises, so the best children gain most."""
    return formulas.round_gain(children - base)


@inlined
def _best_lane(lane_gains: Any, candidates: np.ndarray, gain: float) -> tuple[int, int, float]:
    """The lane that gains most, or -1 if none beats `gain`, with its feature and its gain."""
    best, number, gains = -1, -1, local_array(LANES, np.float64)
    store(gains, 0, lane_gains)
    for lane in range(LANES):
        if gains[lane] > gain or (gains[lane] == gain and candidates[lane].number < number):
            best, number, gain = lane, candidates[lane].number, gains[lane]
    return best, number, gain


@inlined
def _follow_heavier(missing: np.ndarray, channels: int) -> Any:
    """The lanes whose missing values have no weight of their own, and so follow the heavier child."""
    hessians, gradients, counts = _channels(missing, 0, channels)
    return (hessians == 0) & ((gradients | counts) != 0)


@inlined
def _score_cuts(
    search: Search,
    constraints: Constraints | None,
    candidates: np.ndarray,
    n_bins: int,
    cells: np.ndarray,
    missing: np.ndarray,
    side: int,
) -> Any:
    """Write the children's similarity at each cut, or -inf if it is not allowed, and return each lane's best.

    A cut at or past a lane's missing bin leaves no hessian on its right, so it is never allowed.
    """
    channels, follows = search.channels, _follow_heavier(missing, search.channels)
    gap_hessians, gap_gradients, gap_counts = _channels(missing, 0, channels)
    hessians, gradients, counts = gap_hessians * side, gap_gradients * side, gap_counts * side
    best, directions = as_vector(-np.inf, LANES, np.float64), local_array(LANES, np.float64)
    any_follow = count_true(follows) > 0
    for lane in range(LANES):
        directions[lane] = candidates[lane].direction
    for cut in range(n_bins):
        added = _channels(cells, cut * channels * LANES, channels)
        hessians = hessians + added[HESSIAN]
        gradients = gradients + added[GRADIENT]
        counts = counts + added[COUNT]
        left_gradients, left_rows = gradients, counts
        if any_follow:
            has_followed = follows & (hessians >= search.hessian - hessians)
            left_gradients = where(has_followed, gradients + gap_gradients, gradients)
            left_rows = where(has_followed, counts + gap_counts, counts)
        sides, is_allowed = _sides(search, left_gradients, hessians)
        if channels > 2:
            is_allowed = is_allowed & (minimum(left_rows, search.rows - left_rows) >= search.least_count)
        if constraints is not None and search.is_bounded:
            left_step, left = _bounded(search, sides[0], sides[1])
            right_step, right = _bounded(search, sides[2], sides[3])
            is_allowed = is_allowed & (load(directions, 0, LANES) * (right_step - left_step) >= 0.0)
            children = left + right
        else:
            children = formulas.pair_similarity(sides[0], sides[1], sides[2], sides[3], search.reg_lambda)
        children = where(is_allowed, children, -np.inf)
        store(search.scratch.similarities, cut * LANES, children)
        best = maximum(children, best)
    return best


@inlined
def _channels(cells: np.ndarray, first: int, channels: int) -> tuple[Any, Any, Any]:
    """The hessians, gradients and counts in one bin of a group."""
    if channels == 2:
        pairs = load(cells, first, PAIRS)
        return lanes_of(pairs, HESSIAN, 2), lanes_of(pairs, GRADIENT, 2), as_vector(0, LANES, np.int64)
    fours = load(cells, first, FOURS)
    return lanes_of(fours, HESSIAN, 4), lanes_of(fours, GRADIENT, 4), lanes_of(fours, COUNT, 4)


@inlined
def _sides(search: Search, gradient: Any, hessian: Any) -> tuple[tuple[Any, Any, Any, Any], Any]:
    """The gradient and hessian of the left side and of the right, and whether both are heavy enough."""
    left, right = hessian * search.hessian_unit, (search.hessian - hessian) * search.hessian_unit
    sides = gradient * search.gradient_unit, left, (search.gradient - gradient) * search.gradient_unit, right
    return sides, (left >= search.least_hessian) & (right >= search.least_hessian)


@inlined
def _bounded(search: Search, gradient: Any, hessian: Any) -> tuple[Any, Any]:
    reg_lambda, reg_alpha = search.reg_lambda, search.reg_alpha
    step = formulas.bounded_step(gradient, hessian, reg_lambda, reg_alpha, search.lower, search.upper)
    return step, formulas.step_similarity(step, gradient, hessian, reg_lambda, reg_alpha)
