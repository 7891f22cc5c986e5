"""Sampling rows, rounding their derivatives, and starting the trees from the totals.

A sampled row travels down its tree as one int64 entry: from the top, its narrow gradient in 16 bits, its
narrow hessian in 16, and its number in 32. Wide values are rounded afresh wherever they are needed.
"""

import math

import numpy as np

from gpugbdt.arithmetic import hashing
from gpugbdt.arithmetic.fixed_point import MAX_NARROW_RATIO, MIN_EXPONENT, NARROW_BITS, NARROW_MAX
from gpugbdt.backends.cpu.draw_rows import TILE_ROWS, Population, draw_rows, hash_rows
from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import atomic_add, float_bits, int64, local_array
from gpugbdt.backends.cpu.launching import is_mine
from gpugbdt.backends.cpu.views import Sample, Trees
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import inlined, kernel, subroutine

PIECE_ROWS = 8 * TILE_ROWS


@inlined
def entry_row(entry: int) -> np.uint32:
    return np.uint32(entry)


@inlined
def narrow_values(entry: int) -> tuple[int, int]:
    return entry >> 48, (entry >> 32) & 0xFFFF


@inlined
def wide_values(gradient: float, hessian: float, per_gradient: float, per_hessian: float) -> tuple[int, int]:
    """Units are powers of two, so multiplying by a reciprocal gives the same bits as dividing."""
    return int64(np.rint(gradient * per_gradient)), max(int64(np.rint(hessian * per_hessian)), 1)


@inlined
def _rounded(units: float) -> int:
    """As `wide_values` rounds, up to 2^52, in a form that vectorises without AVX-512."""
    size = float_bits(abs(units) + 2.0**52) - float_bits(2.0**52)
    return -size if units < 0 else size


@subroutine
def _unit_for(largest: float, bits: int) -> float:
    bounded = max(largest, math.ldexp(0.5, MIN_EXPONENT)) if largest < 2.0**1022 else 2.0**1022
    return math.ldexp(1.0, math.frexp(bounded)[1] - bits)


@kernel
def quantize_gradients(
    thread: int,
    turns: np.ndarray,
    trees: Trees,
    rules: Rules,
    sample: Sample,
    population: Population,
    wide_bits: int,
    n_sampled: np.ndarray,
) -> None:
    """Fill each tree's first list, and count this worker's entries in `n_sampled`, which starts at 0."""
    if leads(turns, this_call()):
        return
    n_trees, n_rows = sample.gradients.shape
    is_whole = population.sample_below >= hashing.HASH_RANGE and not (
        len(population.weights) or rules.gradient_share
    )
    rows, noise = local_array(TILE_ROWS, np.uint32), local_array(TILE_ROWS, np.uint32)
    drawn = local_array(TILE_ROWS, np.float64), local_array(TILE_ROWS, np.float64)
    for output in range(n_trees):
        tree, scale = trees.heads[output], trees.scales[output]
        key = hashing.tree_key(rules.seed, tree.round, output)
        sampling, rounding = hashing.derive(key, hashing.SAMPLING), hashing.derive(key, hashing.ROUNDING)
        rates = scale.chance_per_gradient, scale.chance_per_hessian
        per_narrow_gradient = 1.0 / _unit_for(scale.max_gradient, int64(NARROW_BITS))
        per_narrow_hessian = 1.0 / _unit_for(scale.max_hessian, int64(NARROW_BITS))
        per_gradient = 1.0 / _unit_for(scale.max_gradient, wide_bits)
        per_hessian = 1.0 / _unit_for(scale.max_hessian, wide_bits)
        all_gradients, all_hessians = sample.gradients[output], sample.hessians[output]
        for piece in range(0, n_rows, PIECE_ROWS):
            if not is_mine(thread, turns):
                continue
            total = narrow_gradient = narrow_hessian = magnitude = square = wide_gradient = wide_hessian = 0
            # A piece's entries wait in the other list until their number, and so their place, is known.
            entries = sample.lists[0 if is_whole else 1, output, piece:]
            for first in range(piece, min(piece + PIECE_ROWS, n_rows), TILE_ROWS):
                count = min(TILE_ROWS, n_rows - first)
                gradients, hessians = all_gradients[first:], all_hessians[first:]
                for place in range(count):
                    rows[place] = first + place
                if not is_whole:
                    count = draw_rows(population, sampling, rates, gradients, hessians, count, rows, drawn)
                    gradients, hessians = drawn
                hash_rows(rounding, rows, count, population.numbers, noise)
                for place in range(count):
                    gradient = _dither(gradients[place] * per_narrow_gradient, noise[place] & 0xFFFF)
                    hessian = _dither(hessians[place] * per_narrow_hessian, noise[place] >> 16)
                    entries[np.uint64(total + place)] = (
                        gradient << 48 | (hessian & 0xFFFF) << 32 | rows[place]
                    )
                    narrow_gradient += gradient
                    narrow_hessian += hessian
                    magnitude += abs(gradient)
                    square += gradient * gradient
                for place in range(count):
                    wide_gradient += _rounded(gradients[place] * per_gradient)
                    wide_hessian += max(_rounded(hessians[place] * per_hessian), 1)
                total += count
            atomic_add(tree, "rows", total)
            atomic_add(tree, "narrow_gradient", narrow_gradient)
            atomic_add(tree, "narrow_hessian", narrow_hessian)
            atomic_add(tree, "narrow_magnitude", magnitude)
            atomic_add(tree, "narrow_square", square)
            atomic_add(tree, "wide_gradient", wide_gradient)
            atomic_add(tree, "wide_hessian", wide_hessian)
            packed = sample.lists[0, output, atomic_add(n_sampled, output, total) :]
            for place in range(0 if is_whole else total):
                packed[place] = entries[place]


@inlined
def _dither(units: float, noise: int) -> int:
    """By way of int32, which AVX2 converts as vectors."""
    return min(int64(np.int32(np.floor(units + np.int32(noise) * 2.0**-16))), NARROW_MAX)


@kernel
def plant_roots(trees: Trees, rules: Rules, wide_bits: int, always_wide: bool, n_sampled: np.ndarray) -> None:
    """Choose each tree's precision and write its root, in a node table that must be all zeros."""
    for output in range(len(trees.heads)):
        tree, scale, nodes = trees.heads[output], trees.scales[output], trees.nodes[output]
        for number in range(len(nodes)):
            node, real = nodes[number], trees.reals[output, number]
            node.left = node.feature = node.parent = node.rank = -1
            real.lower, real.upper = -rules.max_step, rules.max_step

        typical = min(tree.narrow_magnitude, tree.narrow_hessian)
        tree.wide = always_wide or typical < tree.rows * ((1 << NARROW_BITS) // MAX_NARROW_RATIO)
        tree.key = hashing.tree_key(rules.seed, tree.round, output)
        bits = wide_bits if tree.wide else NARROW_BITS
        scale.gradient_unit = _unit_for(scale.max_gradient, bits)
        scale.hessian_unit = _unit_for(scale.max_hessian, bits)
        scale.wide_gradient_unit = _unit_for(scale.max_gradient, wide_bits)
        scale.wide_hessian_unit = _unit_for(scale.max_hessian, wide_bits)
        narrow_unit = _unit_for(scale.max_gradient, int64(NARROW_BITS))
        squares = tree.narrow_square * narrow_unit * narrow_unit
        hessian = max(tree.wide_hessian, 1) * scale.wide_hessian_unit
        scale.level_cost = rules.category_penalty * (squares / hessian)

        root = nodes[0]
        root.key = hashing.derive(tree.key, hashing.ROOT)
        root.count, root.local_count, root.built = tree.rows, n_sampled[output], 1
        root.gradient = tree.wide_gradient if tree.wide else tree.narrow_gradient
        root.hessian = tree.wide_hessian if tree.wide else tree.narrow_hessian
        tree.round += 1
        tree.size = 1
