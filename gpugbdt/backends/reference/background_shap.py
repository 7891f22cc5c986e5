"""Interventional SHAP values, as products of matrices over each leaf's path.

A *player* is one or more columns that are taken together from a row or from a background row. A mix of the
two reaches a leaf if no player turns both off its path. Say that a players turn only the background row
off it, and b only the row. Each of the a then gains `weights[a - 1, b]` of the leaf's value, and each of the
b loses `weights[a, b - 1]` of it.
"""

from functools import cache
from math import comb

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, pick, to_float64
from gpugbdt.structures.forest import Forest

CHUNK_CELLS = 2**21
"""The (leaves, rows, background rows) that are worked out at one time."""


@cache
def coalition_weights(depth: int) -> np.ndarray:
    """`weights[a, b]` is a! b! / (a + b + 1)!."""
    sizes = range(depth + 1)
    return np.array([[1 / ((a + b + 1) * comb(a + b, a)) for b in sizes] for a in sizes])


def background_shap(forest: Forest, players: np.ndarray, block: Array, background: Array) -> Array:
    cells, others = to_float64(block), to_float64(background)
    xp, on, n_others = array_namespace(cells), device(cells), others.shape[0]
    credits = xp.zeros((cells.shape[0], int(players.max()) + 1), dtype=xp.float64, device=on)
    leaves, splits, is_left = _paths(forest)
    if not (depth := splits.shape[1]):
        return credits
    # One more row and column of zeros, where a - 1 or b - 1 is -1.
    weights = xp.asarray(np.pad(coalition_weights(depth), (1, 0)).ravel(), device=on)
    row_step = max(1, min(cells.shape[0], CHUNK_CELLS // (64 * max(n_others, depth))))
    leaf_step = max(
        1, CHUNK_CELLS // max(max(row_step, depth) * max(n_others, depth), depth * credits.shape[1])
    )
    for start in range(0, len(leaves), leaf_step):
        own, ways = splits[start : start + leaf_step], is_left[start : start + leaf_step]
        playing = np.where(own >= 0, players[forest.feature[own]], -1)
        # A player that splits a path twice is counted at its first step.
        first_step = np.argmax(playing[:, :, None] == playing[:, None, :], axis=2)
        merging = xp.asarray((first_step[:, :, None] == np.arange(depth)).astype(np.float64), device=on)
        values = forest.value[leaves[start : start + leaf_step], None, None]
        paying = (playing[:, :, None] == np.arange(credits.shape[1])) * values
        payments = xp.asarray(paying.reshape(-1, credits.shape[1]), device=on)
        others_off = _turned_off(forest, own, ways, merging, others)
        a = xp.astype(xp.sum(others_off, axis=2), xp.int64)[:, None, :]
        for first in range(0, cells.shape[0], row_step):
            rows = slice(first, min(first + row_step, cells.shape[0]))
            off = _turned_off(forest, own, ways, merging, cells[rows, :])
            b = xp.astype(xp.sum(off, axis=2), xp.int64)[:, :, None]
            is_reached = off @ xp.matrix_transpose(others_off) == 0
            gains = xp.where(is_reached, pick(weights, a * (depth + 2) + b + 1), 0.0)
            losses = xp.where(is_reached, pick(weights, (a + 1) * (depth + 2) + b), 0.0)
            shares = gains @ others_off - xp.sum(losses, axis=2, keepdims=True) * off
            credits[rows, :] += xp.reshape(xp.permute_dims(shares, (1, 0, 2)), (off.shape[1], -1)) @ payments
    return credits / n_others


def _paths(forest: Forest) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The leaves, the splits above each as (leaves, depth) with -1 past the root, and which it is left of."""
    splits, leaves = np.flatnonzero(forest.left >= 0), np.flatnonzero(forest.left < 0)
    left = forest.left + np.repeat(forest.tree_starts[:-1], np.diff(forest.tree_starts))
    parent = np.full(len(left) + 1, -1)
    parent[left[splits]] = parent[left[splits] + 1] = splits
    climb = [leaves]
    while (above := parent[climb[-1]]).max() >= 0:
        climb.append(above)
    nodes = np.column_stack(climb)
    return leaves, nodes[:, 1:], left[nodes[:, 1:]] == nodes[:, :-1]


def _turned_off(
    forest: Forest, splits: np.ndarray, is_left: np.ndarray, merging: Array, cells: Array
) -> Array:
    """(leaves, rows, depth): 1 where the player of a step turns a row off the leaf's path, and else 0."""
    xp, on = array_namespace(cells), device(cells)

    def each(values: np.ndarray) -> Array:
        return xp.asarray(values[:, None, :], device=on)

    columns = xp.take(cells, xp.asarray(np.maximum(forest.feature[splits], 0).ravel(), device=on), axis=1)
    values = xp.permute_dims(xp.reshape(columns, (cells.shape[0], *splits.shape)), (1, 0, 2))
    is_categorical = each(np.isnan(forest.threshold[splits]) & (splits >= 0))
    codes = xp.astype(xp.where(is_categorical & ~xp.isnan(values), values, 0.0), xp.int64)
    words = xp.asarray(np.append(forest.category_words, 0).astype(np.int64), device=on)
    is_listed = (pick(words, each(forest.category_starts[splits]) + codes // 32) >> (codes % 32)) & 1 == 1
    goes_left = xp.where(is_categorical, is_listed, values <= each(forest.threshold[splits]))
    goes_left = xp.where(xp.isnan(values), each(forest.missing_left[splits]), goes_left)
    is_off = (goes_left != each(is_left)) & each(splits >= 0)
    return xp.astype(xp.astype(is_off, xp.float64) @ merging > 0, xp.float64)
