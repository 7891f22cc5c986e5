"""Vectors in compiled code give NumPy's bits."""

import numpy as np
import pytest
from numba import njit

from gpugbdt.arithmetic import formulas, hashing
from gpugbdt.arithmetic.elementwise import where
from gpugbdt.backends.cpu import vectors
from gpugbdt.backends.cpu.vectors import as_vector, count_true, lanes_of, load, store


@njit
def apply_formulas(integers, reals, drawn, similarities):
    store(drawn, 0, hashing.is_feature_drawn(load(integers, 0, 8), 7, 11, 1000, 600, 300))
    gradients, hessians = load(reals, 0, 8), load(integers, 0, 8) * 0.25
    step = formulas.bounded_step(gradients, hessians, 1.0, 0.5, -0.01, 0.02)
    store(similarities, 0, formulas.step_similarity(step, gradients, hessians, 1.0, 0.5))


@njit
def rearrange(values, halves, odd):
    vector = load(values, 0, 16)
    store(halves, 0, vector >> 1)
    store(odd, 0, as_vector(lanes_of(where(vector < 9, 255, vector - 9), 1, 2), 8, np.int64))
    return count_true(vector >= 128)


@pytest.mark.parametrize("seed", range(20))
def test_formulas_take_vectors(seed):
    random = np.random.default_rng(seed)
    integers, reals = random.integers(1000, size=8), random.normal(0, 2, 8)
    drawn, similarities = np.empty(8, np.int64), np.empty(8)
    apply_formulas(integers, reals, drawn, similarities)
    np.testing.assert_array_equal(drawn, hashing.is_feature_drawn(integers, 7, 11, 1000, 600, 300))
    step = formulas.bounded_step(reals, integers * 0.25, 1.0, 0.5, -0.01, 0.02)
    np.testing.assert_array_equal(
        similarities, formulas.step_similarity(step, reals, integers * 0.25, 1.0, 0.5)
    )


@pytest.mark.parametrize("seed", range(20))
def test_bytes_are_unsigned_and_keep_their_order(seed):
    values = np.random.default_rng(seed).integers(256, size=16, dtype=np.uint8)
    halves, odd = np.empty(16, np.uint8), np.empty(8, np.int64)
    assert rearrange(values, halves, odd) == np.sum(values >= 128)
    np.testing.assert_array_equal(halves, values >> 1)
    np.testing.assert_array_equal(odd, np.where(values < 9, 255, values - 9)[1::2])


def test_integers_round_alike_on_a_processor_without_the_instruction(monkeypatch):
    monkeypatch.setattr(vectors, "_has_feature", lambda context, name: name == "sse2")

    @njit
    def convert(integers, reals):
        for index in range(0, len(integers), 8):
            store(reals, index, load(integers, index, 8))

    random = np.random.default_rng(0)
    integers = random.integers(-(2**63), 2**63, 8000) >> random.integers(64, size=8000)
    integers[:6] = -(2**63), 2**63 - 1, 2**53 + 1, 2**53 + 3, -(2**32), 0
    reals = np.empty(len(integers))
    convert(integers, reals)
    np.testing.assert_array_equal(reals, integers.astype(np.float64))
