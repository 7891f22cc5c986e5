"""The mathematics of SHAP values, and the tour of a forest that every backend follows to find them.

Let each feature be known with probability t, and otherwise let the row share itself out by cover. A
feature's Shapley value is the integral, over t from 0 to 1, of the expected score's derivative by that
feature's t. That is a polynomial of a degree below the number of distinct features on a path, so
Gauss-Legendre quadrature with half as many points is exact. At each point, a split has

    lean  = (1 if the row goes left, else 0) - left_share, or 0 if an earlier split
            of the same feature sent the row elsewhere, which shows that the feature is unknown
    trust = the probability that the feature is known, given that the row got here
    rate  = the derivative of trust by t
    ratio = left_share + trust * lean, the probability of going left
    reach = the probability of getting here, times the point's weight
    mean  = ratio * (the left child's mean) + (1 - ratio) * (the right child's mean)

and credits its feature with reach * lean * rate * (left mean - right mean). Its interaction with an
ancestor's feature is that credit times the ancestor's slope: the derivative of the logarithm of the
probability of the way taken there. Every row visits every split, so rows run side by side.
"""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array
from gpugbdt.compiling import compiled
from gpugbdt.structures.forest import Forest

POINTS = 4
"""The points of one tour, which are exact to depth 8. A deeper tree is toured once for every four."""

ENTER, LEFT_LEAF, CROSS, RIGHT_LEAF, LEAVE, TWIG = range(6)
"""The actions of a depth-first tour. A twig is a split with two leaves, and takes only one step."""
ACTIONS = 8

MIN_SHARE = 2.0**-52
"""Keeps a lean from being 0 by chance, so that its sign tells which way the row went."""

SPLIT = np.dtype(
    [
        ("threshold", np.float64),
        ("left_share", np.float64),
        # The product of the shares of the ways taken at earlier splits of the same feature.
        ("earlier_share", np.float64),
        ("left_value", np.float64),
        ("right_value", np.float64),
        ("feature", np.int32),
        ("parent", np.int32),
        # Where a tour keeps the split's state: its height above the twigs, so the lowest are the busiest.
        ("height", np.int32),
        # The nearest earlier split of the same feature, and the way taken there: 1 left, -1 right, 0 none.
        ("earlier_height", np.int32),
        ("first_word", np.int32),
        ("earlier_way", np.int16),
        ("missing_left", np.int16),
    ]
)


class Tours(NamedTuple):
    splits: np.ndarray
    """`SPLIT` records. `parent` is -1 at a root, and `first_word` is -1 unless categories are split."""
    steps: np.ndarray
    """int64: split * ACTIONS + action."""
    spans: np.ndarray
    """int64 (tours, 4): the first step, the step after the last, the output and the row of `points`."""
    points: np.ndarray
    """float64 (rows, 2, POINTS): values of t, and their weights."""
    category_words: np.ndarray
    expected: np.ndarray
    """The mean score of each output, by cover."""
    largest_score: float
    """The sum of every tree's largest |value|."""
    n_heights: int


_known_tours: WeakKeyDictionary[Forest, Tours] = WeakKeyDictionary()


def tours_of(forest: Forest) -> Tours:
    """The forest's tours. They are kept as long as it is, since a table arrives a block at a time."""
    if forest not in _known_tours:
        _known_tours[forest] = _new_tours(forest)
    return _known_tours[forest]


_shared_tours: WeakKeyDictionary[Forest, tuple[Tours, np.ndarray, np.ndarray, np.ndarray]] = (
    WeakKeyDictionary()
)


def each_output(forest: Forest) -> Iterator[Forest]:
    """A forest of vector leaves, for one output at a time. Their tours differ only in the leaves' values."""
    if forest not in _shared_tours:
        _shared_tours[forest] = _new_shared_tours(forest)
    tours, left, expected, largest = _shared_tours[forest]
    for output in range(forest.n_outputs):
        part, splits = forest.of_output(output), tours.splits.view(np.int64).copy().view(SPLIT)
        splits["left_value"], splits["right_value"] = part.value[left], part.value[left + 1]
        _known_tours[part] = tours._replace(
            splits=splits, expected=expected[output : output + 1], largest_score=float(largest[output])
        )
        yield part


def _new_shared_tours(forest: Forest) -> tuple[Tours, np.ndarray, np.ndarray, np.ndarray]:
    """The first output's tours, each split's left child, and each output's `expected` and `largest_score`."""
    tours, nodes = _new_tours(forest.of_output(0)), np.flatnonzero(forest.left >= 0)
    left = (np.repeat(forest.tree_starts[:-1], np.diff(forest.tree_starts)) + forest.left)[nodes]
    reaches = _leaf_reaches(len(forest.left), nodes, left, tours.splits["left_share"].copy())
    ends = (extreme.reduceat(forest.value, forest.tree_starts[:-1]) for extreme in (np.minimum, np.maximum))
    return (
        tours,
        left,
        np.einsum("n,no->o", reaches, forest.value),
        np.maximum(*map(np.abs, ends)).sum(axis=0),
    )


@compiled
def _leaf_reaches(n_nodes: int, splits: np.ndarray, left: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The share of its tree's cover that reaches each leaf, and 0 at a split."""
    reaches = np.ones(n_nodes)
    for index, node in enumerate(splits):
        reaches[left[index]] = reaches[node] * shares[index]
        reaches[left[index] + 1] = reaches[node] * (1 - shares[index])
        reaches[node] = 0.0
    return reaches


def _new_tours(forest: Forest) -> Tours:
    nodes = np.flatnonzero(forest.left >= 0)
    roots = np.repeat(forest.tree_starts[:-1], np.diff(forest.tree_starts))
    left = (roots + forest.left)[nodes]
    covers = forest.cover[left] + forest.cover[left + 1]
    shares = np.divide(forest.cover[left], covers, out=np.full(len(nodes), 0.5), where=covers > 0)
    first_words = np.where(np.diff(forest.category_starts) > 0, forest.category_starts[:-1], -1)

    splits = np.zeros(len(nodes), SPLIT)
    splits["left_share"] = np.clip(shares, MIN_SHARE, 1 - MIN_SHARE)
    splits["left_value"], splits["right_value"] = forest.value[left], forest.value[left + 1]
    splits["first_word"] = first_words[nodes]
    for name in ("threshold", "feature", "missing_left"):
        splits[name] = getattr(forest, name)[nodes]
    split_of = np.full(len(roots), -1)
    split_of[nodes] = np.arange(len(nodes))
    children = np.stack([split_of[left], split_of[left + 1]], axis=1)
    means = forest.value[forest.tree_starts[:-1]]
    steps, step_starts, distinct = _order_steps(
        splits, children, split_of[forest.tree_starts[:-1]], means, int(forest.feature.max(initial=0)) + 1
    )

    n_tours = -(-distinct // (2 * POINTS))
    points, first_points = [np.empty((0, 2, POINTS))], np.zeros(forest.n_trees, np.int64)
    for count in np.unique(n_tours[n_tours > 0]):
        first_points[n_tours == count] = sum(map(len, points))
        places, weights = np.polynomial.legendre.leggauss(count * POINTS)
        points.append(np.stack([places.reshape(count, -1) + 1, weights.reshape(count, -1)], axis=1) / 2)
    tree = np.repeat(np.arange(forest.n_trees), n_tours)
    turn = np.arange(len(tree)) - (np.cumsum(n_tours) - n_tours)[tree]
    spans = [step_starts[tree], step_starts[tree + 1], forest.output_of(tree), first_points[tree] + turn]
    leaf_values = np.where(forest.left < 0, forest.value, 0.0)
    return Tours(
        splits,
        steps,
        np.stack(spans, axis=1),
        np.concatenate(points),
        np.append(forest.category_words, np.uint32(0)),
        means.reshape(-1, forest.n_outputs).sum(axis=0),
        float(np.maximum.reduceat(np.abs(leaf_values), forest.tree_starts[:-1]).sum()),
        int(splits["height"].max(initial=0)) + 1,
    )


@compiled
def _order_steps(
    splits: np.ndarray, children: np.ndarray, roots: np.ndarray, means: np.ndarray, n_features: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps of all trees, where each tree's steps start, and the most distinct features on its paths.

    It also completes `splits`, and writes the mean of each tree that has a split.
    """
    split_means = np.empty(len(splits))
    for index in range(len(splits) - 1, -1, -1):
        split, left, right = splits[index], children[index, 0], children[index, 1]
        split["parent"] = -1
        for child in (left, right):
            if child >= 0:
                splits[child]["parent"] = index
                split["height"] = max(split["height"], splits[child]["height"] + 1)
        left_mean = split["left_value"] if left < 0 else split_means[left]
        right_mean = split["right_value"] if right < 0 else split_means[right]
        split_means[index] = right_mean + split["left_share"] * (left_mean - right_mean)

    steps, n_steps = np.empty(4 * len(splits), np.int64), 0
    step_starts, most_distinct = np.zeros(len(roots) + 1, np.int64), np.zeros(len(roots), np.int64)
    latest, earlier = np.full(n_features, -1), np.empty(len(splits), np.int64)
    # How many of its children each split has been left for.
    visits = np.zeros(len(splits), np.int64)
    for tree, index in enumerate(roots):
        if index >= 0:
            means[tree] = split_means[index]
        distinct = 0
        while index >= 0:
            split, visit = splits[index], visits[index]
            if visit == 0:
                earlier[index], latest[split["feature"]] = latest[split["feature"]], index
                if earlier[index] < 0:
                    split["earlier_share"] = 1.0
                    distinct += 1
                    most_distinct[tree] = max(most_distinct[tree], distinct)
                else:
                    before, went_left = splits[earlier[index]], visits[earlier[index]] == 1
                    share = before["left_share"] if went_left else 1 - before["left_share"]
                    split["earlier_share"] = before["earlier_share"] * share
                    split["earlier_height"], split["earlier_way"] = before["height"], 1 if went_left else -1
            action = TWIG if split["height"] == 0 else (ENTER, CROSS, LEAVE)[visit]
            steps[n_steps] = index * ACTIONS + action
            n_steps += 1
            visits[index] += 1
            if action in (TWIG, LEAVE):
                latest[split["feature"]] = earlier[index]
                distinct -= earlier[index] < 0
                index = split["parent"]
            elif children[index, visit] >= 0:
                index = children[index, visit]
            else:
                steps[n_steps] = index * ACTIONS + (LEFT_LEAF, RIGHT_LEAF)[visit]
                n_steps += 1
        step_starts[tree + 1] = n_steps
    return steps[:n_steps].copy(), step_starts, most_distinct


def credit_shape(forest: Forest, block: Array, interactions: bool) -> tuple[int, int, int, int]:
    """What tours add to: (outputs, features + 1, the same or else 1, rows).

    With interactions, [i, i] is all of feature i's credit, and [i, j] what it shares with ancestors on j.
    """
    n_rows, n_features = block.shape
    return forest.n_outputs, n_features + 1, n_features + 1 if interactions else 1, n_rows


def arrange_credits(credits: Array, tours: Tours) -> Array:
    """As (rows, features + 1, outputs), with the middle axis twice for interactions. It spoils `credits`."""
    xp, on = array_namespace(credits), device(credits)
    credits[:, -1, -1, :] = xp.asarray(tours.expected, device=on)[:, None]
    if credits.shape[2] == 1:
        return xp.permute_dims(credits[:, :, 0, :], (2, 1, 0))
    is_own = xp.eye(credits.shape[1], dtype=xp.bool, device=on)[None, :, :, None]
    shared = xp.where(is_own, 0.0, (credits + xp.permute_dims(credits, (0, 2, 1, 3))) / 2)
    # A running sum has one order, whatever the number of rows.
    given_away = xp.cumulative_sum(shared, axis=2)[:, :, -1:, :]
    return xp.permute_dims(xp.where(is_own, credits - given_away, shared), (3, 1, 2, 0))
