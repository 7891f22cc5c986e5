"""SHAP values, one step of the tour at a time. `shap_tours.py` defines the terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, to_float64
from gpugbdt.backends.shap_tours import (
    ACTIONS,
    CROSS,
    ENTER,
    LEAVE,
    LEFT_LEAF,
    RIGHT_LEAF,
    TWIG,
    Tours,
    arrange_credits,
    credit_shape,
    tours_of,
)
from gpugbdt.structures.forest import Forest


@dataclass
class _Visit:
    """A split on the current path. Arrays broadcast to (points, rows)."""

    feature: int
    reach: Array
    lean: Array
    rate: Array
    ratio: Array
    left_mean: Array = None
    """None while the tour is under the left child."""

    def slope(self) -> Array:
        xp = array_namespace(self.ratio)
        sign, way = (1.0, self.ratio) if self.left_mean is None else (-1.0, 1.0 - self.ratio)
        return sign * self.lean * self.rate / xp.where(way == 0, 1.0, way)


def shap_values(forest: Forest, block: Array, interactions: bool) -> Array:
    tours, cells = tours_of(forest), to_float64(block)
    xp, on = array_namespace(cells), device(cells)
    credits = xp.zeros(credit_shape(forest, block, interactions), dtype=xp.float64, device=on)
    words = xp.asarray(tours.category_words.astype(np.int64), device=on)
    for first, last, output, points in tours.spans.tolist():
        places, weights = (xp.asarray(part[:, None], device=on) for part in tours.points[points])
        _tour(tours, tours.steps[first:last], places, weights, cells, words, credits[output, ...])
    return arrange_credits(credits, tours)


def _tour(
    tours: Tours, steps: np.ndarray, places: Array, reach: Array, cells: Array, words: Array, credits: Array
) -> None:
    xp, interactions = array_namespace(cells), credits.shape[1] > 1
    path: dict[int, _Visit] = {}
    mean: Array = None
    for step in steps.tolist():
        index, action = divmod(step, ACTIONS)
        split = dict(zip(tours.splits.dtype.names or (), tours.splits[index].item(), strict=True))
        height, feature = split["height"], split["feature"]
        if action in (ENTER, TWIG):
            lean = xp.astype(_goes_left(split, cells[:, feature], words), xp.float64) - split["left_share"]
            if split["earlier_way"]:
                lean = xp.where(path[split["earlier_height"]].lean * split["earlier_way"] > 0, lean, 0.0)
            arrival = places + (1.0 - places) * split["earlier_share"]
            ratio = split["left_share"] + places / arrival * lean
            path[height] = _Visit(feature, reach, lean, split["earlier_share"] / arrival**2, ratio)
            reach = reach * ratio
        visit = path[height]
        if action in (LEFT_LEAF, TWIG):
            mean = split["left_value"]
        if action in (CROSS, TWIG):
            visit.left_mean, reach = mean, visit.reach * (1.0 - visit.ratio)
        if action in (RIGHT_LEAF, TWIG):
            mean = split["right_value"]
        if action in (LEAVE, TWIG):
            del path[height]
            gap = visit.left_mean - mean
            mean = mean + visit.ratio * gap
            credit = visit.reach * visit.lean * visit.rate * gap
            credits[feature, feature if interactions else 0, :] += xp.sum(credit, axis=0)
            for ancestor in path.values() if interactions else ():
                if ancestor.feature != feature:
                    credits[feature, ancestor.feature, :] += xp.sum(credit * ancestor.slope(), axis=0)


def _goes_left(split: dict[str, Any], column: Array, words: Array) -> Array:
    xp = array_namespace(column)
    is_missing = xp.isnan(column)
    if split["first_word"] < 0:
        goes_left = column <= split["threshold"]
    else:
        codes = xp.astype(xp.where(is_missing, 0.0, column), xp.int64)
        goes_left = (xp.take(words, split["first_word"] + codes // 32) >> (codes % 32)) & 1 == 1
    return goes_left | is_missing if split["missing_left"] else goes_left & ~is_missing
