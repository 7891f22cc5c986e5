"""A fit's summary of its held-out errors, from which the model makes prediction intervals."""

from collections.abc import Sequence

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.losses.base import Loss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.model.intervals import Margins
from gpugbdt.runs.target_tails import evenly_spaced

COVERAGES = np.concatenate(
    [np.arange(1, 48) / 50, np.arange(190, 198) / 200, np.arange(990, 1000) / 1000, [0.9995, 0.9999]]
)
"""Those that a model keeps. They are closer where the sizes rise faster."""

MAX_SIZE = 1e150
"""Keeps a size finite where a prediction has overflowed, or its unit has vanished."""


def measure_margins(loss: Loss, held_out: Sequence[Outcomes], scores: Sequence[Array]) -> tuple[Margins, ...]:
    """For each target, from the rows of every fold and their raw scores."""
    errors, weights = [], []
    for rows, own in zip(held_out, scores, strict=True):
        sizes = abs(rows.targets - loss.prediction(own, rows.primitives)) / loss.error_units(
            own, rows.primitives
        )
        counts = rows.xp.ones_like(sizes[0, :]) if rows.weights is None else rows.weights
        errors += rows.reducer.gather(evenly_spaced(sizes, rows))
        weights += rows.reducer.gather(evenly_spaced(counts, rows))
    pooled = np.concatenate(weights)
    return tuple(_summary(np.minimum(own, MAX_SIZE), pooled) for own in np.concatenate(errors, axis=1))


def _summary(sizes: np.ndarray, weights: np.ndarray) -> Margins:
    """A new row is as likely to fall in any of the n + 1 gaps among n held-out ones. NaN was not measured."""
    order = np.lexsort((weights, sizes))[: np.count_nonzero(sizes == sizes)]
    if not len(order):
        return Margins(np.zeros(1), np.zeros(1))
    running = np.cumsum(weights[order])
    shares = running / running[-1] * (len(order) / (len(order) + 1))
    coverages = np.append(COVERAGES[shares[-1] > COVERAGES], shares[-1])
    return Margins(
        np.append(0.0, coverages), np.append(0.0, sizes[order[np.searchsorted(shares, coverages)]])
    )
