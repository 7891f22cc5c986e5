"""A checksum of an array's bits, at about the speed at which memory is read."""

import hashlib
import math
from contextlib import nullcontext

import numpy as np
from array_api_compat import array_namespace, is_cupy_array

from gpugbdt.arrays import Array
from gpugbdt.compiling import JIT_IS_DISABLED, formula, kernel

MIN_COMPILED_BYTES = 2**12
"""Fewer bytes go through `hashlib`, which is ten times slower but needs no compiled code."""

BLOCK_CELLS = 2**22
"""Bounds the copy that a strided array needs, and the temporaries on a GPU."""

_STRIDE, _MULTIPLIER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93), np.uint64(32)


def checksum(array: Array) -> list[bytes | int]:
    """Of a NumPy or CuPy array. An array of objects counts by their addresses."""
    array = array.T if array.flags.f_contiguous else array
    array = array if array.ndim else array.reshape(1)
    step = max(1, BLOCK_CELLS * len(array) // max(1, array.size))
    of_block = _of_host_block if isinstance(array, np.ndarray) and not JIT_IS_DISABLED else _of_any_block
    with array.device if is_cupy_array(array) else nullcontext():
        return [of_block(array[first : first + step].ravel()) for first in range(0, len(array), step)]


def _bytes(block: Array) -> Array:
    return np.frombuffer(block.tobytes(), np.uint8) if block.dtype.hasobject else block.view(np.uint8)


def _of_host_block(block: np.ndarray) -> bytes:
    content = _bytes(block)
    end = len(content) // 8 * 8 if len(content) >= MIN_COMPILED_BYTES else 0
    words = content[:end].view(np.uint64)
    words.flags.writeable = False  # Numba would compile a second version for arrays that are writable.
    total = int(_sum_mixed(words)) if end else 0
    return hashlib.blake2b(content[end:].data, digest_size=16, salt=total.to_bytes(8)).digest()


def _of_any_block(block: Array) -> int:
    """In array code. The words are no wider than the cells, since a GPU cannot read unaligned ones."""
    xp, word_bytes = array_namespace(block), math.gcd(block.itemsize, 8)
    words = xp.astype(_bytes(block).view(f"u{word_bytes}"), xp.uint64)
    return int(xp.sum(_mixed(words, xp.arange(len(words), dtype=xp.uint64))))


@formula
def _mixed(word: Array, position: Array) -> Array:
    """Each step can be undone, so a change to one word always changes the sum."""
    word = word + position * _STRIDE
    word = (word ^ (word >> _HALF)) * _MULTIPLIER
    word = (word ^ (word >> _HALF)) * _MULTIPLIER
    return word ^ (word >> _HALF)


@kernel
def _sum_mixed(words: np.ndarray) -> np.uint64:
    total = np.uint64(0)
    for position in range(len(words)):
        total += _mixed(words[position], np.uint64(position))
    return total
