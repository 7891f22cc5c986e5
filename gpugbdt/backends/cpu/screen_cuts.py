"""Finding the few cuts of a group that may be the best, so that only those need their exact gain.

A cut's *estimate* is its children's similarity in float32, from the top 32 bits of its sums. It takes a
quarter of the instructions, and its error is bounded, so no cut that could win or tie is left out.
"""

from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arithmetic import formulas
from gpugbdt.arithmetic.elementwise import maximum, minimum, sqrt, where
from gpugbdt.arithmetic.fixed_point import NARROW_BITS
from gpugbdt.backends.cpu.build_histograms import GRADIENT, HESSIAN, PAIRS
from gpugbdt.backends.cpu.cell_layout import LANES
from gpugbdt.backends.cpu.vectors import as_vector, count_true, lanes_of, load, picker, store
from gpugbdt.backends.cpu.views import Record
from gpugbdt.compiling import inlined

WIDE_SHIFT = 32
"""Without this many low bits, a wide sum is at most 2^30."""

MIN_SCREENED_BINS = 8

MARGIN = 2.0**-18
"""Far more than all the rounding in an estimate and in an exact gain, as a share of a square root."""

# AVX2 parts pairs in a third of the instructions if it may put the even lanes first.
_pick_hessians = picker(*(2 * lane + HESSIAN for lane in (0, 2, 4, 6, 1, 3, 5, 7)))
_pick_gradients = picker(*(2 * lane + GRADIENT for lane in (0, 2, 4, 6, 1, 3, 5, 7)))
_put_in_order = picker(0, 4, 1, 5, 2, 6, 3, 7)


def narrow_shift(n_rows: int) -> int:
    """Without this many low bits, a narrow sum is at most 2^30."""
    return max(n_rows.bit_length() + NARROW_BITS - 30, 0)


class Screen(NamedTuple):
    """The numbers of one tree, in the coarse units of sums that have lost `shift` bits."""

    is_usable: bool
    shift: int
    least_hessian: np.float32
    reg_lambda: Any
    """float32. It is one unit less, so that no denominator is too large."""
    per_similarity: float
    hessian_error: np.float32
    """The share by which the lost bits of hessians may raise an estimate."""
    gradient_error: np.float32
    """How far the lost bits of gradients may move an estimate's square root, which is a norm of them."""


@inlined
def screen_of(scale: Record, shift: int, least_hessian: float, reg_lambda: float) -> Screen:
    gradient_unit, hessian_unit = scale.gradient_unit * (1 << shift), scale.hessian_unit * (1 << shift)
    least, added = np.floor(least_hessian / hessian_unit), reg_lambda / hessian_unit - 1.0
    # Beyond these ranges, an estimate or the exact formula could divide by 0, overflow or underflow.
    are_moderate = min(gradient_unit, hessian_unit) > 1e-60 and max(gradient_unit, hessian_unit) < 1e60
    error = np.float32(2.0 / (least + added))
    return Screen(
        are_moderate and 4.0 <= least + added < 2.0**60,
        shift,
        np.float32(least),
        np.float32(added),
        hessian_unit / (gradient_unit * gradient_unit),
        error,
        sqrt(error),
    )


@inlined
def estimate_cuts(
    screen: Screen, node: Record, sums: Any, n_bins: int, cells: np.ndarray, estimates: np.ndarray
) -> Any:
    """Write each cut's estimate, or 0 if it cannot be allowed, and return each lane's highest.

    `sums` are the pairs that go left before the first bin.
    """
    hessian, gradient = np.int32(node.hessian >> screen.shift), np.int32(node.gradient >> screen.shift)
    highest = as_vector(0.0, LANES, np.float32)
    for cut in range(n_bins):
        sums = sums + load(cells, cut * PAIRS, PAIRS)
        coarse = as_vector(as_vector(sums, PAIRS, np.uint64) >> screen.shift, PAIRS, np.int32)
        left, right = _sides(_pick_hessians(coarse), hessian)
        gradients = _sides(_pick_gradients(coarse), gradient)
        estimate = formulas.pair_similarity(gradients[0], left, gradients[1], right, screen.reg_lambda)
        estimate = _put_in_order(
            where(minimum(left, right) >= screen.least_hessian, estimate, np.float32(0.0))
        )
        store(estimates, cut * LANES, estimate)
        highest = maximum(estimate, highest)
    return highest


@inlined
def _sides(left: Any, total: Any) -> tuple[Any, Any]:
    return as_vector(left, LANES, np.float32), as_vector(total - left, LANES, np.float32)


@inlined
def least_estimate(screen: Screen, similarities: Any) -> Any:
    """The lowest estimate that an allowed cut can have, if its children have this similarity."""
    return _lowered(screen, as_vector(similarities * screen.per_similarity, LANES, np.float32))


@inlined
def least_similarity(screen: Screen, estimates: Any) -> Any:
    """The lowest similarity that the children of a cut with this estimate can have."""
    lowered = _lowered(screen, estimates - estimates * screen.hessian_error)
    return as_vector(lowered, LANES, np.float64) / screen.per_similarity


@inlined
def _lowered(screen: Screen, values: Any) -> Any:
    root = maximum(sqrt(values) * np.float32(1.0 - MARGIN) - screen.gradient_error, np.float32(0.0))
    return root * root


@inlined
def merge_to_contenders(
    estimates: np.ndarray, least: Any, n_bins: int, cells: np.ndarray, cuts: np.ndarray, merged: np.ndarray
) -> int:
    """List the cuts where some lane's estimate reaches its `least`, and sum the bins between them as one."""
    n_cuts, sums = 0, as_vector(0, PAIRS, np.int64)
    for cut in range(n_bins):
        added, contends = load(cells, cut * PAIRS, PAIRS), load(estimates, cut * LANES, LANES) >= least
        sums = sums + added
        if count_true(contends) == 0:
            continue
        # A cut after an empty bin ties with the one before it, which wins.
        if cut == 0 or count_true(contends & ((lanes_of(added, 0, 2) | lanes_of(added, 1, 2)) != 0)):
            store(merged, n_cuts * PAIRS, sums)
            cuts[np.uint64(n_cuts)] = cut
            n_cuts, sums = n_cuts + 1, as_vector(0, PAIRS, np.int64)
    return n_cuts
