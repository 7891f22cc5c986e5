"""The package's source of randomness."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gpugbdt.arithmetic import hashing

KEYS = hashing.tree_key(0, np.arange(20_000), 0)
UNLIKELY = 1e-4


def test_mix_agrees_with_unbounded_integers_and_has_no_collisions():
    large = [2**32 - 1, 2**31, 2**31 - 1, 123_456_789]
    assert hashing.mix(np.array(large)).tolist() == [hashing.mix(value) for value in large]
    assert len(np.unique(hashing.mix(np.arange(200_000)))) == 200_000


def test_each_input_bit_flips_each_output_bit_half_the_time():
    for bit in range(32):
        flipped = hashing.mix(KEYS) ^ hashing.mix(KEYS ^ (1 << bit))
        assert_allclose(((flipped[:, None] >> np.arange(32)) & 1).mean(axis=0), 0.5, atol=0.02)


def test_row_hashes_are_uniform_and_independent_between_trees():
    first, second = (hashing.row_hash(key, np.arange(100_000)) >> 28 for key in KEYS[:2])
    assert stats.chisquare(np.bincount(16 * first + second, minlength=256)).pvalue > UNLIKELY


@pytest.mark.parametrize("size", [1, 2, 3, 7, 32, 33, 2000])
def test_shuffle_is_a_permutation(size):
    shuffled = hashing.shuffle(KEYS[:50, None], np.arange(size), size)
    assert_array_equal(np.sort(shuffled, axis=1), np.tile(np.arange(size), (50, 1)))


@pytest.mark.parametrize("size", [2, 3, 10, 33])
def test_shuffle_sends_each_position_anywhere_equally_often(size):
    for position in (0, size - 1):
        places = hashing.shuffle(KEYS, np.full(len(KEYS), position), size)
        assert stats.chisquare(np.bincount(places, minlength=size)).pvalue > UNLIKELY


def test_neighbouring_features_are_drawn_together_about_as_often_as_any():
    is_drawn = (hashing.shuffle(KEYS[:, None], np.arange(30), 30) < 10).astype(float)
    together = (is_drawn.T @ is_drawn / len(KEYS))[np.triu_indices(30, 1)]
    assert_allclose(together, 10 * 9 / (30 * 29), atol=0.015)


@pytest.mark.parametrize(
    ("n_features", "per_tree", "per_node"), [(1, 1, 1), (10, 10, 3), (70, 21, 4), (9, 5, 5)]
)
def test_features_are_drawn_in_exact_numbers(n_features, per_tree, per_node):
    trees, nodes = KEYS[:20, None, None], KEYS[None, 20:220, None]
    is_drawn = hashing.is_feature_drawn(np.arange(n_features), trees, nodes, n_features, per_tree, per_node)
    assert_array_equal(is_drawn.sum(axis=2), per_node)
    assert_array_equal(is_drawn.any(axis=1).sum(axis=1), per_tree)
