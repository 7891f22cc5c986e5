"""How far the largest targets lie from the rest, which says how far a fit can trust a few rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpugbdt.arrays import Array, to_host
from gpugbdt.losses.outcomes import Outcomes

MAX_STUDIED_ROWS = 2**16
CLIPPED_ONE_IN = 1000
"""At each end, so that a few wild values are not taken for a heavy tail."""


class Tails(NamedTuple):
    kurtosis: float = 3.0
    """Of the clipped values: 3 for a bell curve. With several outputs, the least."""
    has_outlier: bool = False
    """Whether one row's squared distance from the clipped values outweighs all their squared deviations."""


def measure_tails(values: Array, outcomes: Outcomes, n_rows: int) -> Tails:
    """`values` is (outputs, rows). Each of the `n_rows` rows of positive weight counts once."""
    if outcomes.measured is not None:
        return _measure_each(outcomes.where_measured(values), outcomes)
    studied = _studied_values(values, outcomes)
    if not studied.size:
        return Tails()
    cut = studied.shape[1] // CLIPPED_ONE_IN
    low, high = studied[:, cut, None], studied[:, -1 - cut, None]
    clipped = np.clip(studied, low, high)
    middle = clipped.mean(axis=1, keepdims=True)
    # In units of the clipped range, where fourth powers neither overflow nor vanish.
    squares = np.square((clipped - middle) / np.where(high > low, high - low, 1.0))
    variance = squares.mean(axis=1)
    kurtosis = np.square(squares).mean(axis=1) / np.where(variance > 0, variance * variance, 1.0)
    reach = (high - low)[:, 0] * np.sqrt(n_rows * variance)
    lowest, highest = _extremes(values, low, outcomes)
    has_outlier = np.any(highest - high[:, 0] > reach) or np.any(low[:, 0] - lowest > reach)
    return Tails(float(kurtosis.min()), bool(has_outlier))


def _measure_each(values: Array, outcomes: Outcomes) -> Tails:
    """For targets that were measured on different rows."""
    parts = map(outcomes.of_target, range(values.shape[0]))
    each = [measure_tails(values[n : n + 1, :], own, own.counted_rows) for n, own in enumerate(parts)]
    return Tails(min(own.kurtosis for own in each), any(own.has_outlier for own in each))


def evenly_spaced(array: Array, outcomes: Outcomes) -> np.ndarray:
    """Along the last axis, this worker's part of the same `MAX_STUDIED_ROWS` rows or fewer."""
    xp, stride = outcomes.xp, max(1, -(-outcomes.total_rows // MAX_STUDIED_ROWS))
    if outcomes.row_numbers is None:
        return to_host(xp.asarray(array[..., ::stride], copy=True))
    return to_host(xp.take(array, xp.nonzero(outcomes.row_numbers % stride == 0)[0], axis=array.ndim - 1))


def _studied_values(values: Array, outcomes: Outcomes) -> np.ndarray:
    """Those of evenly spaced rows, sorted, so that it does not matter which worker holds which."""
    spaced = partial(evenly_spaced, outcomes=outcomes)
    own = spaced(values) if outcomes.weights is None else spaced(values)[:, spaced(outcomes.weights) > 0]
    return np.sort(np.concatenate(outcomes.reducer.gather(own), axis=1), axis=1)


def _extremes(values: Array, ordinary: np.ndarray, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """Each output's least and greatest value. An `ordinary` one stands in for a row of no weight."""
    xp, ends = outcomes.xp, [ordinary[:, 0]]
    if outcomes.weights is not None:
        values = xp.where(outcomes.weights > 0, values, outcomes.asarray(ordinary))
    if outcomes.n_rows:
        # CuPy has a reduction of a whole array ready, and would compile one along an axis.
        rows = [values[output, :] for output in range(values.shape[0])]
        ends += [np.array([float(end(row)) for row in rows]) for end in (xp.min, xp.max)]
    every = np.concatenate(outcomes.reducer.gather(np.array(ends)))
    return every.min(axis=0), every.max(axis=0)
