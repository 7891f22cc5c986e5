"""SHAP values for tiles of rows, which are the lanes of each loop. `shap_tours.py` defines the terms."""

import numpy as np

from gpugbdt.arithmetic.elementwise import where
from gpugbdt.backends.cpu.intrinsics import local_array
from gpugbdt.backends.cpu.vectors import as_vector, load, store
from gpugbdt.backends.cpu.views import aligned_zeros
from gpugbdt.backends.shap_tours import (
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
    tours_of,
)
from gpugbdt.compiling import inlined, kernel
from gpugbdt.structures.forest import Forest
from gpugbdt.threads import map_in_threads

TILE = 128
"""Enough rows to hide the cost of a step, and few enough for the busy states to stay in the nearest cache."""

STATE_TILES = 3 * POINTS + 1
"""A state is one flat array, so that the compiler can see that its parts do not overlap. The reaches, means
and slopes have a tile for each point, and the leans have one. State 0 holds the running reach and mean.
"""


def shap_values(forest: Forest, block: np.ndarray, interactions: bool, n_threads: int) -> np.ndarray:
    tours = tours_of(forest)
    n_outputs, width, partners, n_rows = credit_shape(forest, block, interactions)
    result = np.empty((n_rows, width, partners, n_outputs) if interactions else (n_rows, width, n_outputs))
    step = max(1, min(TILE, -(-n_rows // n_threads)))
    lanes = TILE if step > 1 else None

    def explain_tile(first: int) -> None:
        tile = block[first : first + step]
        columns = np.array(tile.T, dtype=np.float64, order="C")
        credits = np.zeros(credit_shape(forest, tile, interactions))
        states = aligned_zeros(tours.n_heights, STATE_TILES * (lanes or 1)).view(np.float64)
        arguments = tours.splits, tours.steps, tours.spans, tours.points, tours.category_words
        _tour(*arguments, columns, states, credits, lanes)
        result[first : first + step] = arrange_credits(credits, tours)

    map_in_threads(explain_tile, range(0, n_rows, step), n_threads)
    return result


@inlined
def _write_trusts_and_rates(places: np.ndarray, share: float, trusts: np.ndarray, rates: np.ndarray) -> None:
    t, shares = load(places, 0, POINTS), as_vector(share, POINTS, np.float64)
    # In a deep tree, the processor could not guess a branch for a feature's first split.
    inverse = where(shares == 1.0, shares, 1 / (t + (1 - t) * shares))
    store(trusts, 0, t * inverse)
    store(rates, 0, shares * inverse * inverse)


@kernel
def _tour(
    splits: np.ndarray,
    steps: np.ndarray,
    spans: np.ndarray,
    points: np.ndarray,
    words: np.ndarray,
    columns: np.ndarray,
    states: np.ndarray,
    credits: np.ndarray,
    lanes: int | None,
) -> None:
    """Add every tour to the credits of one tile.

    With None for `lanes` it is compiled for exactly one row, so that the loops over rows fall away.
    """
    tile, n_rows = (1, 1) if lanes is None else (TILE, min(columns.shape[1], TILE))
    reaches, means, slopes, leans = 0, POINTS * tile, 2 * POINTS * tile, 3 * POINTS * tile
    interactions = credits.shape[2] > 1
    trusts, rates = local_array(POINTS, np.float64), local_array(POINTS, np.float64)
    for tour in range(len(spans)):
        output, rule = spans[tour, 2], points[spans[tour, 3]]
        places = rule[0]
        for point in range(POINTS):
            for row in range(n_rows):
                states[0, reaches + point * tile + row] = rule[1, point]
        for step in range(spans[tour, 0], spans[tour, 1]):
            code = steps[np.uint64(step)]
            split, action = splits[np.uint64(code // ACTIONS)], code % ACTIONS
            height, feature, share = (
                np.uint32(split["height"]),
                np.uint32(split["feature"]),
                split["left_share"],
            )
            if action in (LEFT_LEAF, RIGHT_LEAF):
                value = split["left_value"] if action == LEFT_LEAF else split["right_value"]
                for row in range(n_rows):
                    for point in range(POINTS):
                        states[0, means + point * tile + row] = value
                continue
            _write_trusts_and_rates(places, split["earlier_share"], trusts, rates)

            if action in (ENTER, TWIG):
                threshold, first_word = split["threshold"], split["first_word"]
                missing_lean = split["missing_left"] - share
                if first_word < 0:
                    for row in range(n_rows):
                        cell = columns[feature, row]
                        lean = 1 - share if cell <= threshold else -share
                        states[height, leans + row] = missing_lean if np.isnan(cell) else lean
                else:
                    for row in range(n_rows):
                        cell = columns[feature, row]
                        code = 0 if np.isnan(cell) else int(cell)
                        lean = (np.int64(words[first_word + (code >> 5)]) >> (code & 31) & 1) - share
                        states[height, leans + row] = missing_lean if np.isnan(cell) else lean
                way, earlier = float(split["earlier_way"]), split["earlier_height"]
                if way != 0:
                    for row in range(n_rows):
                        states[height, leans + row] *= 1.0 if states[earlier, leans + row] * way > 0 else 0.0

            if action == ENTER:
                for row in range(n_rows):
                    lean = states[height, leans + row]
                    for point in range(POINTS):
                        cell = point * tile + row
                        reach = states[0, reaches + cell]
                        states[height, reaches + cell] = reach
                        states[0, reaches + cell] = reach * (share + trusts[point] * lean)
            elif action == CROSS:
                for row in range(n_rows):
                    lean = states[height, leans + row]
                    for point in range(POINTS):
                        cell = point * tile + row
                        states[height, means + cell] = states[0, means + cell]
                        ratio = share + trusts[point] * lean
                        states[0, reaches + cell] = states[height, reaches + cell] * (1 - ratio)
            # The running reach is spent by now, so the last two actions leave each point's credit there.
            elif action == LEAVE:
                for row in range(n_rows):
                    lean = states[height, leans + row]
                    for point in range(POINTS):
                        cell = point * tile + row
                        gap = states[height, means + cell] - states[0, means + cell]
                        states[0, means + cell] += (share + trusts[point] * lean) * gap
                        states[0, reaches + cell] = states[height, reaches + cell] * lean * rates[point] * gap
            else:
                value, gap = split["right_value"], split["left_value"] - split["right_value"]
                for row in range(n_rows):
                    lean = states[0, leans + row]
                    for point in range(POINTS):
                        cell = point * tile + row
                        states[0, means + cell] = value + (share + trusts[point] * lean) * gap
                        states[0, reaches + cell] *= lean * (rates[point] * gap)

            if action in (LEAVE, TWIG):
                own = feature if interactions else 0
                for row in range(n_rows):
                    total = 0.0
                    for point in range(POINTS):
                        total += states[0, reaches + point * tile + row]
                    credits[output, feature, own, row] += total
                ancestor = split["parent"] if interactions else -1
                while ancestor >= 0:
                    partner, above = splits[ancestor]["feature"], splits[ancestor]["height"]
                    ancestor = splits[ancestor]["parent"]
                    for row in range(n_rows if partner != feature else 0):
                        total = 0.0
                        for point in range(POINTS):
                            cell = point * tile + row
                            total += states[0, reaches + cell] * states[above, slopes + cell]
                        credits[output, feature, partner, row] += total
            elif interactions:
                sign, start = (1.0, 0.0) if action == ENTER else (-1.0, 1.0)
                for row in range(n_rows):
                    lean = states[height, leans + row]
                    for point in range(POINTS):
                        taken = start + sign * (share + trusts[point] * lean)
                        slope = sign * lean * rates[point] / (1.0 if taken == 0 else taken)
                        states[height, slopes + point * tile + row] = slope
