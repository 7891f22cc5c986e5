"""Prediction intervals, from how far held-out targets lay from their predictions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array
from gpugbdt.backends.loss_interface import LossPrimitives
from gpugbdt.losses.base import Loss
from gpugbdt.model.saving_json import array_member, expect


class Margins(NamedTuple):
    """Of one target: each of the `coverages` is the share of new rows within that one of the `sizes`."""

    coverages: np.ndarray
    """Ascending from 0, up to the most that the held-out rows can vouch for."""
    sizes: np.ndarray
    """In the loss's `error_units`."""

    def size_at(self, coverage: float) -> float:
        if coverage > self.coverages[-1]:
            raise ValueError(
                f"coverage={coverage!r} needs more held-out rows: those of this fit can vouch for "
                f"{np.floor(self.coverages[-1] * 1e6) / 1e6:g} at most"
            )
        return float(np.interp(coverage, self.coverages, self.sizes))


def interval_ends(loss: Loss, sizes: Sequence[float], scores: Array, primitives: LossPrimitives) -> Array:
    """(2 targets, rows): each target's lower end and then its upper, from a size for each target."""
    xp, (least, most) = array_namespace(scores), loss.target_range
    predictions = loss.prediction(scores, primitives)
    reaches = xp.asarray(sizes, dtype=xp.float64, device=device(scores))[:, None]
    reaches = reaches * loss.error_units(scores, primitives)
    ends = xp.stack(
        [xp.maximum(predictions - reaches, least), xp.minimum(predictions + reaches, most)], axis=1
    )
    return xp.reshape(ends, (2 * len(sizes), scores.shape[1]))


def describe_margins(margins: Sequence[Margins]) -> list[dict[str, Any]]:
    return [{name: values.tolist() for name, values in own._asdict().items()} for own in margins]


def margins_from(descriptions: Any, loss: Loss) -> tuple[Margins, ...]:
    problem = '"margins" must list, for each target or none, as many ascending "sizes" as "coverages", from 0'
    expect(isinstance(descriptions, list) and len(descriptions) in (0, loss.n_predictions), problem)
    margins = tuple(
        Margins(*(array_member(own, name, np.float64) for name in Margins._fields)) for own in descriptions
    )
    for coverages, sizes in margins:
        expect(len(coverages) == len(sizes) > 0 and coverages[0] == sizes[0] == 0, problem)
        expect(np.isfinite(sizes).all() and np.all(np.diff(sizes) >= 0), problem)
        expect(coverages[-1] <= 1 and np.all(np.diff(coverages) > 0), problem)
    return margins
