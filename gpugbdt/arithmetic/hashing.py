"""All randomness, as hashes of counters. `kernels/hashing.cuh` repeats it.

Values are 32-bit and held in int64, where no product below overflows.
"""

from gpugbdt.arithmetic.elementwise import maximum, where
from gpugbdt.arrays import Array
from gpugbdt.compiling import formula

HASH_RANGE = 1 << 32

# What a key derived from a tree's or a node's key is for. The right child takes `CHILD + 1`.
SAMPLING, ROUNDING, FEATURES, ROOT, CHILD, CUTS = 1, 2, 3, 4, 5, 7

SHUFFLE_ROUNDS = 6


@formula
def mix(x: Array) -> Array:
    """A bijection of 32-bit values in which every input bit reaches every output bit."""
    x = x & 0xFFFFFFFF
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    x = ((x ^ (x >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return x ^ (x >> 15)


@formula
def derive(key: Array, counter: Array) -> Array:
    return mix(key + (counter + 1) * 0x1E3779B9)


@formula
def tree_key(seed: Array, round_number: Array, output: Array) -> Array:
    return derive(derive(mix(seed), round_number), output)


@formula
def row_hash(key: Array, row: Array) -> Array:
    return mix(key ^ row)


@formula
def shuffle(key: Array, position: Array, size: Array) -> Array:
    """Where a random permutation of range(size) sends `position`: a rotation, then swap-or-not rounds."""
    position = (position + ((derive(key, 0) * size) >> 32)) % size
    for round_number in range(1, SHUFFLE_ROUNDS + 1):
        round_key = derive(key, round_number)
        partner = ((round_key * size) >> 32) - position
        partner = where(partner < 0, partner + size, partner)
        position = where((mix(round_key ^ maximum(position, partner)) & 1) == 1, partner, position)
    return position


@formula
def is_feature_drawn(
    feature: Array, key_of_tree: Array, key_of_node: Array, n_features: int, per_tree: int, per_node: int
) -> Array:
    """Each tree draws exactly `per_tree` features, and each of its nodes `per_node` of those."""
    in_tree = shuffle(derive(key_of_tree, FEATURES), feature, n_features)
    in_node = shuffle(derive(key_of_node, FEATURES), in_tree % per_tree, per_tree)
    return (in_tree < per_tree) & (in_node < per_node)


@formula
def drawn_cut(feature: Array, key_of_node: Array, lowest: Array, highest: Array) -> Array:
    """The last bin to go left, drawn evenly from `lowest` to `highest - 1`, or `lowest` if they are equal."""
    return lowest + ((derive(derive(key_of_node, CUTS), feature) * maximum(highest - lowest, 0)) >> 32)
