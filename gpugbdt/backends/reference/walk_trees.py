"""Sending raw rows down fitted trees."""

from dataclasses import replace

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, pick, to_float64
from gpugbdt.backends.reference.assign_bins import sparse_cells
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import SparseBlock


def walk_trees(forest: Forest, trees: range, block: Array | SparseBlock) -> Array:
    """int64 (rows, trees): each row's leaf, numbered across the forest."""
    values = to_float64(block.values if isinstance(block, SparseBlock) else block)
    xp, on = array_namespace(values), device(values)
    integers = forest.left, forest.feature, forest.category_starts, np.append(forest.category_words, 0)
    left, feature, category_starts, category_words = (
        xp.asarray(own.astype(np.int64), device=on) for own in integers
    )
    threshold, missing_left = (xp.asarray(own, device=on) for own in (forest.threshold, forest.missing_left))
    rows = xp.arange(block.shape[0], device=on)[:, None]
    roots = xp.asarray(forest.tree_starts[trees.start : trees.stop], device=on)[None, :]
    nodes = roots + 0 * rows
    while xp.any(pick(left, nodes) >= 0):
        if isinstance(block, SparseBlock):
            cells = sparse_cells(replace(block, values=values), rows, pick(feature, nodes), 0.0)
        else:
            cells = pick(values, pick(feature, nodes))
        first_word = pick(category_starts, nodes)
        is_categorical = pick(category_starts, nodes + 1) > first_word
        codes = xp.astype(xp.where(is_categorical & ~xp.isnan(cells), cells, 0.0), xp.int64)
        is_listed = (pick(category_words, first_word + codes // 32) >> (codes % 32)) & 1 == 1
        goes_left = xp.where(is_categorical, is_listed, cells <= pick(threshold, nodes))
        goes_left = xp.where(xp.isnan(cells), pick(missing_left, nodes), goes_left)
        child = roots + pick(left, nodes)
        nodes = xp.where(child < roots, nodes, xp.where(goes_left, child, child + 1))
    return nodes
