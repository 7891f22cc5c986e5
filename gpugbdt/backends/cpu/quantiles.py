"""Every group's weighted quantile at once, by finding its bits from the top, a digit at a time.

`patterns` are the bits of float64 values, as int64 (outputs, rows). Empty `masses` count each row once.
"""

import numpy as np

from gpugbdt.arithmetic.loss_formulas import clip
from gpugbdt.backends.cpu.intrinsics import int64
from gpugbdt.compiling import compiled, formula, kernel

MAX_KEY = 2**63 - 1


@formula
def key_of(pattern: int) -> int:
    """Integers in the order of the values: the bits of |value|, with its sign."""
    sign = pattern >> 63
    return ((pattern & MAX_KEY) ^ sign) - sign


def values_of(keys: np.ndarray) -> np.ndarray:
    return np.copysign(np.abs(keys).view(np.float64), keys)


@kernel
def count_digits(
    first: int,
    end: int,
    counts: np.ndarray,
    sizes: np.ndarray,
    patterns: np.ndarray,
    groups: np.ndarray,
    masses: np.ndarray,
    found: np.ndarray,
    shift: int,
    bits: int,
    candidates: np.ndarray,
) -> None:
    """Add the mass of each next digit, after dropping the candidates that differ in the earlier ones.

    The span's part of `candidates` starts with the `sizes` rows that are left.
    """
    radix = 1 << bits
    for output in range(len(patterns)):
        pattern, group_of, lowest = patterns[output], groups[output], found[output]
        rows, table, size = candidates[output, first:end], counts[output], 0
        # Every row is written and only the count moves on, since a branch here could not be predicted.
        if shift + bits == 64:
            for group in range(len(lowest)):
                lowest[group] = -(radix // 2)
            for row in range(first, end):
                rows[np.uint64(size)] = row
                size += group_of[np.uint64(row)] >= 0
        else:
            for place in range(sizes[output]):
                row = rows[place]
                rows[np.uint64(size)] = row
                digit = (key_of(pattern[row]) >> shift) - lowest[np.uint32(group_of[row])]
                size += digit >> bits == 0
        sizes[output] = size
        for place in range(size):
            row = rows[place]
            digit = ((key_of(pattern[row]) >> shift) - lowest[np.uint32(group_of[row])]) & (radix - 1)
            table[np.uint32(group_of[row]), np.uint64(digit)] += masses[row] if len(masses) else 1


@kernel
def choose_digits(
    counts: np.ndarray,
    levels: np.ndarray,
    shift: int,
    bits: int,
    found: np.ndarray,
    ranks: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Choose each group's next digit from its counts, and zero them.

    `ranks` is the mass still to be passed, or 0 for an empty group. `ties` says whether the share is met
    exactly, so that the next value counts too.
    """
    radix = 1 << bits
    for output in range(len(counts)):
        for group in range(counts.shape[1]):
            own, rank = counts[output, group], ranks[output, group]
            if shift + bits == 64:
                total = 0
                for digit in range(radix):
                    total += own[digit]
                share = levels[output] * total
                rank = min(max(int64(np.ceil(share)), 1), total)
                ties[output, group] = min(int64(np.floor(share) + 1.0), total) > rank
            if rank == 0:
                found[output, group] = 0
                continue
            chosen = 0
            while own[chosen] < rank:
                rank -= own[chosen]
                chosen += 1
            if shift == 0 and own[chosen] > rank:
                ties[output, group] = 0
            found[output, group] = (found[output, group] + chosen) * (radix if shift else 1)
            ranks[output, group] = rank
            for digit in range(radix):
                own[digit] = 0


@compiled
def find_next(
    first: int, end: int, patterns: np.ndarray, groups: np.ndarray, masses: np.ndarray, found: np.ndarray
) -> np.ndarray:
    """Minus the least key above each group's own."""
    negated = np.empty_like(found)
    for output in range(len(patterns)):
        pattern = patterns[output, first:end]
        group_of = groups[output, first:end]
        own = found[output]
        best = negated[output]
        for group in range(len(best)):
            best[group] = -MAX_KEY
        for row in range(len(pattern)):
            key, group = key_of(pattern[row]), max(group_of[row], 0)
            # Unsigned, a key at or below the group's wraps around, so one rare branch tests both ends.
            is_nearer = np.uint64(key - own[group] - 1) < np.uint64(-best[group] - own[group] - 1)
            if is_nearer and group_of[row] >= 0 and (len(masses) == 0 or masses[first + row] > 0):
                best[group] = -key
    return negated


@compiled
def clipped_sums(
    first: int,
    end: int,
    values: np.ndarray,
    groups: np.ndarray,
    masses: np.ndarray,
    centres: np.ndarray,
    bounds: np.ndarray,
    scale: float,
) -> np.ndarray:
    sums = np.zeros(centres.shape, np.int64)
    for output in range(len(values)):
        value, group_of = values[output, first:end], groups[output, first:end]
        for row in range(len(value)):
            group = max(group_of[row], 0)
            share = clip((value[row] - centres[output, group]) / bounds[output], 1.0)
            term = np.int64(np.rint(share * (masses[first + row] * scale if len(masses) else scale)))
            sums[output, group] += term * (group_of[row] >= 0)
    return sums
