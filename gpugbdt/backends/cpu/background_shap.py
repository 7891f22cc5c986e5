"""Interventional SHAP values. `reference/background_shap.py` defines the terms.

A row goes down a tree with the background rows as a set of bits. Those that would go its way stay with it.
The others are followed both ways: with the split's player taken from the row, and taken from them. So the
cost grows with the distinct ways of disagreeing, and a further background row costs about one bit.
"""

import numpy as np

from gpugbdt.arrays import to_float64
from gpugbdt.backends.reference.background_shap import coalition_weights
from gpugbdt.compiling import compiled, subroutine
from gpugbdt.structures.forest import Forest
from gpugbdt.threads import map_in_threads

MIN_THREAD_ROWS = 8
"""Each thread sends the background down the trees itself, which costs as much as a few rows."""


def background_shap(
    forest: Forest, players: np.ndarray, block: np.ndarray, background: np.ndarray, n_threads: int
) -> np.ndarray:
    cells, others = np.ascontiguousarray(to_float64(block)), np.ascontiguousarray(to_float64(background).T)
    credits = np.zeros((len(cells), int(players.max()) + 1))
    depth = _depth(forest.tree_starts, forest.left)
    weights = coalition_weights(min(depth, credits.shape[1]))
    trees = forest.tree_starts, forest.left, forest.feature, forest.value
    tests = forest.threshold, forest.missing_left, forest.category_starts, forest.category_words
    step = max(MIN_THREAD_ROWS, -(-len(cells) // n_threads))
    map_in_threads(
        lambda rows: _add_credits(trees, tests, players, weights, depth, cells[rows], others, credits[rows]),
        [slice(first, first + step) for first in range(0, len(cells), step)],
        n_threads,
    )
    return credits / len(background)


@compiled
def _depth(tree_starts: np.ndarray, left: np.ndarray) -> int:
    depths = np.zeros(len(left), np.int32)
    for tree in range(len(tree_starts) - 1):
        for node in range(tree_starts[tree], tree_starts[tree + 1]):
            if left[node] >= 0:
                child = tree_starts[tree] + left[node]
                depths[child] = depths[child + 1] = depths[node] + 1
    return depths.max()


@subroutine
def _goes_left(tests: tuple, node: int, value: float) -> bool:
    threshold, missing_left, category_starts, category_words = tests
    if value != value:
        return missing_left[node]
    if threshold[node] == threshold[node]:
        return value <= threshold[node]
    return (category_words[category_starts[node] + int(value) // 32] >> (int(value) % 32)) & 1 == 1


@subroutine
def _count_bits(word: np.uint64) -> int:
    count = 0
    while word:  # LLVM makes one instruction of this loop.
        word &= word - np.uint64(1)
        count += 1
    return count


@compiled
def _add_credits(
    trees: tuple,
    tests: tuple,
    players: np.ndarray,
    weights: np.ndarray,
    depth: int,
    cells: np.ndarray,
    others: np.ndarray,
    credits: np.ndarray,
) -> None:
    """`others` is (columns, background rows). Adds to `credits` the sum over them."""
    tree_starts, left, feature, value = trees
    n_others, n_words = others.shape[1], (others.shape[1] + 63) // 64
    most_nodes = np.max(tree_starts[1:] - tree_starts[:-1])
    others_left, everyone = np.zeros((most_nodes, n_words), np.uint64), np.zeros(n_words, np.uint64)
    for other in range(n_others):
        everyone[other // 64] |= np.uint64(1) << np.uint64(other % 64)
    row_left = np.zeros(most_nodes, np.bool_)
    # A visit that waits: its node, how many players are settled, and the last of them. A settled player p is
    # written p + 1 if it is taken from the row, and -(p + 1) if from the background.
    visits, sets = np.zeros((2 * depth + 3, 3), np.int64), np.zeros((2 * depth + 3, n_words), np.uint64)
    settled = np.zeros(depth + 1, np.int64)

    for tree in range(len(tree_starts) - 1):
        root, n_nodes = tree_starts[tree], tree_starts[tree + 1] - tree_starts[tree]
        for node in range(n_nodes):
            if left[root + node] >= 0:
                for word in range(n_words):
                    bits = np.uint64(0)
                    for other in range(64 * word, min(64 * word + 64, n_others)):
                        is_left = _goes_left(tests, root + node, others[feature[root + node], other])
                        bits |= np.uint64(is_left) << np.uint64(other & 63)
                    others_left[node, word] = bits
        for row in range(len(cells)):
            for node in range(n_nodes):
                if left[root + node] >= 0:
                    row_left[node] = _goes_left(tests, root + node, cells[row, feature[root + node]])
            top = 0
            visits[0, 0] = visits[0, 1] = visits[0, 2] = 0
            for word in range(n_words):
                sets[0, word] = everyone[word]
            while top >= 0:
                node, n_settled, last = visits[top, 0], visits[top, 1], visits[top, 2]
                settled[n_settled] = last
                if left[root + node] < 0:
                    count, a = 0, 0
                    for word in range(n_words):
                        count += _count_bits(sets[top, word])
                    for place in range(1, n_settled + 1):
                        a += settled[place] > 0
                    b, total = n_settled - a, count * value[root + node]
                    gain, loss = total * weights[max(a - 1, 0), b], -total * weights[a, max(b - 1, 0)]
                    for place in range(1, n_settled + 1):
                        credits[row, abs(settled[place]) - 1] += gain if settled[place] > 0 else loss
                    top -= 1
                    continue

                player, taken = players[feature[root + node]] + 1, 0
                for place in range(1, n_settled + 1):
                    taken = settled[place] if abs(settled[place]) == player else taken
                toward = left[root + node] + (not row_left[node])
                away = left[root + node] + row_left[node]
                visits[top, 0] = toward
                if taken > 0:
                    continue
                flip = np.uint64(0) if row_left[node] else ~np.uint64(0)
                any_with = any_against = np.uint64(0)
                for word in range(n_words):
                    any_with |= sets[top, word] & (others_left[node, word] ^ flip)
                    any_against |= sets[top, word] & ~(others_left[node, word] ^ flip)
                if not any_against:
                    continue
                place = top + (any_with != 0)
                for word in range(n_words):
                    against = sets[top, word] & ~(others_left[node, word] ^ flip)
                    sets[top, word] ^= against
                    sets[place, word] = sets[place + 1, word] = against
                if taken:
                    visits[place, 0], visits[place, 1], visits[place, 2] = away, n_settled, last
                    top = place
                else:
                    visits[place, 0], visits[place, 1], visits[place, 2] = away, n_settled + 1, -player
                    top = place + 1
                    visits[top, 0], visits[top, 1], visits[top, 2] = toward, n_settled + 1, player
