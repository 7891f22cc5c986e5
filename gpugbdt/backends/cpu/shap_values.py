"""SHAP values for tiles of rows, which are the lanes of each loop. `shap_plan.py` defines the terms."""

import numpy as np

from gpugbdt.backends.shap_plan import (
    ACTIONS,
    CROSS,
    ENTER,
    LEAVE,
    LEFT_LEAF,
    POINTS,
    RIGHT_LEAF,
    TWIG,
    arrange_credits,
    credit_shape,
    plan_tours,
)
from gpugbdt.compiling import inlined, kernel
from gpugbdt.model.forest import Forest
from gpugbdt.threads import map_in_threads

TILE = 128
"""Enough rows to hide the cost of a step, and few enough for the busy slots to stay in the nearest cache."""

# A slot is one flat array with these parts, so that the compiler can see that they do not overlap.
# The part of a point starts `point * TILE` further on. Slot 0 holds the running reach and mean.
REACH, MEAN, SLOPE, LEAN = (part * POINTS * TILE for part in range(4))
SLOT_SIZE = LEAN + TILE

Four = tuple[float, float, float, float]


def shap_values(forest: Forest, block: np.ndarray, interactions: bool, n_threads: int) -> np.ndarray:
    plan = plan_tours(forest)
    n_outputs, width, partners, n_rows = credit_shape(forest, block, interactions)
    result = np.empty((n_rows, width, partners, n_outputs) if interactions else (n_rows, width, n_outputs))
    step = max(1, min(TILE, -(-n_rows // n_threads)))

    def explain_tile(first: int) -> None:
        tile = block[first : first + step]
        columns = np.array(tile.T, dtype=np.float64, order="C")
        credits, slots = (
            np.zeros(credit_shape(forest, tile, interactions)),
            np.empty((plan.n_slots, SLOT_SIZE)),
        )
        _tour(plan.splits, plan.steps, plan.tours, plan.points, plan.category_words, columns, slots, credits)
        result[first : first + step] = arrange_credits(credits, plan)

    map_in_threads(explain_tile, range(0, n_rows, step), n_threads)
    return result


@inlined
def _trusts_and_rates(places: Four, share: float) -> tuple[Four, Four]:
    t0, t1, t2, t3 = places
    if share == 1.0:
        return places, (1.0, 1.0, 1.0, 1.0)
    i0, i1 = 1 / (t0 + (1 - t0) * share), 1 / (t1 + (1 - t1) * share)
    i2, i3 = 1 / (t2 + (1 - t2) * share), 1 / (t3 + (1 - t3) * share)
    rates = share * i0 * i0, share * i1 * i1, share * i2 * i2, share * i3 * i3
    return (t0 * i0, t1 * i1, t2 * i2, t3 * i3), rates


@kernel
def _tour(
    splits: np.ndarray,
    steps: np.ndarray,
    tours: np.ndarray,
    points: np.ndarray,
    words: np.ndarray,
    columns: np.ndarray,
    slots: np.ndarray,
    credits: np.ndarray,
) -> None:
    """Add every tour to the credits of one tile."""
    n_rows, interactions = min(columns.shape[1], TILE), credits.shape[2] > 1
    for tour in range(len(tours)):
        output, rule = tours[tour, 2], points[tours[tour, 3]]
        places = rule[0, 0], rule[0, 1], rule[0, 2], rule[0, 3]
        for point in range(POINTS):
            for row in range(n_rows):
                slots[0, REACH + point * TILE + row] = rule[1, point]
        for step in range(tours[tour, 0], tours[tour, 1]):
            split, action = splits[steps[step] // ACTIONS], steps[step] % ACTIONS
            slot, feature, share = split["slot"], split["feature"], split["left_share"]
            if action in (LEFT_LEAF, RIGHT_LEAF):
                value = split["left_value"] if action == LEFT_LEAF else split["right_value"]
                for row in range(n_rows):
                    for point in range(POINTS):
                        slots[0, MEAN + point * TILE + row] = value
                continue
            trusts, rates = _trusts_and_rates(places, split["earlier_share"])

            if action in (ENTER, TWIG):
                threshold, first_word = split["threshold"], split["first_word"]
                missing_lean = split["missing_left"] - share
                if first_word < 0:
                    for row in range(n_rows):
                        cell = columns[feature, row]
                        lean = 1 - share if cell <= threshold else -share
                        slots[slot, LEAN + row] = missing_lean if np.isnan(cell) else lean
                else:
                    for row in range(n_rows):
                        cell = columns[feature, row]
                        code = 0 if np.isnan(cell) else int(cell)
                        lean = (np.int64(words[first_word + (code >> 5)]) >> (code & 31) & 1) - share
                        slots[slot, LEAN + row] = missing_lean if np.isnan(cell) else lean
                way, earlier = float(split["earlier_way"]), split["earlier_slot"]
                if way != 0:
                    for row in range(n_rows):
                        slots[slot, LEAN + row] *= 1.0 if slots[earlier, LEAN + row] * way > 0 else 0.0

            if action == ENTER:
                for row in range(n_rows):
                    lean = slots[slot, LEAN + row]
                    for point in range(POINTS):
                        cell = point * TILE + row
                        reach = slots[0, REACH + cell]
                        slots[slot, REACH + cell] = reach
                        slots[0, REACH + cell] = reach * (share + trusts[point] * lean)
            elif action == CROSS:
                for row in range(n_rows):
                    lean = slots[slot, LEAN + row]
                    for point in range(POINTS):
                        cell = point * TILE + row
                        slots[slot, MEAN + cell] = slots[0, MEAN + cell]
                        ratio = share + trusts[point] * lean
                        slots[0, REACH + cell] = slots[slot, REACH + cell] * (1 - ratio)
            # The running reach is spent by now, so the last two actions leave each point's credit there.
            elif action == LEAVE:
                for row in range(n_rows):
                    lean = slots[slot, LEAN + row]
                    for point in range(POINTS):
                        cell = point * TILE + row
                        gap = slots[slot, MEAN + cell] - slots[0, MEAN + cell]
                        slots[0, MEAN + cell] += (share + trusts[point] * lean) * gap
                        slots[0, REACH + cell] = slots[slot, REACH + cell] * lean * rates[point] * gap
            else:
                value, gap = split["right_value"], split["left_value"] - split["right_value"]
                for row in range(n_rows):
                    lean = slots[0, LEAN + row]
                    for point in range(POINTS):
                        cell = point * TILE + row
                        slots[0, MEAN + cell] = value + (share + trusts[point] * lean) * gap
                        slots[0, REACH + cell] *= lean * (rates[point] * gap)

            if action in (LEAVE, TWIG):
                own = feature if interactions else 0
                for row in range(n_rows):
                    total = 0.0
                    for point in range(POINTS):
                        total += slots[0, REACH + point * TILE + row]
                    credits[output, feature, own, row] += total
                ancestor = split["parent"] if interactions else -1
                while ancestor >= 0:
                    partner, above = splits[ancestor]["feature"], splits[ancestor]["slot"]
                    ancestor = splits[ancestor]["parent"]
                    for row in range(n_rows if partner != feature else 0):
                        total = 0.0
                        for point in range(POINTS):
                            cell = point * TILE + row
                            total += slots[0, REACH + cell] * slots[above, SLOPE + cell]
                        credits[output, feature, partner, row] += total
            elif interactions:
                sign, start = (1.0, 0.0) if action == ENTER else (-1.0, 1.0)
                for row in range(n_rows):
                    lean = slots[slot, LEAN + row]
                    for point in range(POINTS):
                        taken = start + sign * (share + trusts[point] * lean)
                        slope = sign * lean * rates[point] / (1.0 if taken == 0 else taken)
                        slots[slot, SLOPE + point * TILE + row] = slope
