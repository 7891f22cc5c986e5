"""The SHAP primitive, against the definition of Shapley values."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations
from math import comb

import numpy as np
import pytest

from gpugbdt.arrays import to_host
from gpugbdt.backends import selection
from gpugbdt.backends.cuda import shap_values as launcher
from tests.forests import draw_forest, draw_rows


def explain(backend, forest, rows, interactions=False, n_jobs=2):
    chosen = selection.select_backend(backend["device"], backend["kernels"], n_jobs)
    with chosen.activate():
        return to_host(chosen.shap_values(forest, rows, interactions))


def goes_left(forest, node, rows):
    cells = rows[:, forest.feature[node]]
    if np.isnan(forest.threshold[node]):
        present = np.isin(cells, forest.left_codes(node))
    else:
        present = cells <= forest.threshold[node]
    return np.where(np.isnan(cells), forest.missing_left[node], present)


def expectation(forest, rows, known):
    """(rows, outputs): the mean score when only the `known` features steer a row."""

    def mean(root, node):
        if forest.left[node] < 0:
            return forest.value[node]
        left = root + forest.left[node]
        if forest.feature[node] in known:
            share = goes_left(forest, node, rows)
        else:
            share = forest.cover[left] / forest.cover[node] if forest.cover[node] else 0.5
        return share * mean(root, left) + (1 - share) * mean(root, left + 1)

    scores = np.zeros((len(rows), forest.n_outputs))
    for tree, root in enumerate(forest.tree_starts[:-1]):
        scores[:, tree % forest.n_outputs] += mean(root, root)
    return scores


def brute_force(forest, rows):
    """Shapley values and interactions, from every subset of the features."""
    n = rows.shape[1]
    subsets = [frozenset(subset) for size in range(n + 1) for subset in combinations(range(n), size)]
    worth = {subset: expectation(forest, rows, subset) for subset in subsets}
    values = np.zeros((len(rows), n + 1, forest.n_outputs))
    pairs = np.zeros((len(rows), n + 1, n + 1, forest.n_outputs))
    values[:, n] = worth[frozenset()]
    for subset in subsets:
        others = set(range(n)) - subset
        for i in others:
            values[:, i] += (worth[subset | {i}] - worth[subset]) / (n * comb(n - 1, len(subset)))
            for j in others - {i}:
                joint = worth[subset | {i, j}] - worth[subset | {i}] - worth[subset | {j}] + worth[subset]
                pairs[:, i, j] += joint / (2 * (n - 1) * comb(n - 2, len(subset)))
    pairs[:, range(n + 1), range(n + 1)] = values - pairs.sum(axis=2)
    return values, pairs


def assert_brute_force(backends, forest, rows):
    values, pairs = brute_force(forest, rows)
    for backend in backends:
        np.testing.assert_allclose(explain(backend, forest, rows), values, rtol=0, atol=1e-12)
        np.testing.assert_allclose(explain(backend, forest, rows, True), pairs, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("n_features", "depth", "options"),
    [
        (1, 1, {}),
        (1, 5, {}),
        (3, 0, {}),
        (3, 7, {"categorical": (1,)}),
        (5, 4, {"n_outputs": 3, "categorical": (0, 4)}),
        (6, 6, {"stop": 0.0, "n_trees": 1}),
        (4, 70, {"chain": True, "categorical": (2,)}),
        (10, 30, {"chain": True, "n_trees": 1}),
    ],
)
def test_values_and_interactions_follow_the_definition(backends, n_features, depth, options):
    rows = draw_rows(depth, 21, n_features, options.get("categorical", ()))
    assert_brute_force(backends, draw_forest(depth, n_features, depth, **options), rows)


@pytest.mark.parametrize("tiny", [0.0, 1e-300, 1e-17, 1e-9])
def test_nodes_with_next_to_no_cover(backends, tiny):
    forest = draw_forest(1, 3, 6, n_trees=1, stop=0.1)
    cover = np.where(np.random.default_rng(0).random(len(forest.left)) < 0.6, tiny, 1.0)
    for node in np.flatnonzero(forest.left >= 0)[::-1]:
        cover[node] = cover[forest.left[node]] + cover[forest.left[node] + 1]
    assert_brute_force(backends, replace(forest, cover=cover), draw_rows(1, 40, 3))


@pytest.mark.parametrize("depth", [8, 9, 16, 17, 150])
def test_a_long_conjunction_is_shared_equally(backends, depth):
    """The tree gives 1 if every feature is at most 0, and each of its splits keeps 7/8 of the cover."""
    forest = draw_forest(0, depth, depth, n_trees=1, chain=True)
    nodes = np.arange(2 * depth + 1)
    level, is_last = (nodes + 1) // 2, nodes == 2 * depth - 1
    is_split = ((nodes % 2 == 1) | (nodes == 0)) & ~is_last
    forest = replace(
        forest,
        left=np.where(is_split, 2 * level + 1, -1).astype(np.int32),
        feature=np.where(is_split, level, -1).astype(np.int32),
        threshold=np.where(is_split, 0.0, np.nan),
        cover=(7 / 8) ** level / np.where(is_split | is_last, 1, 7),
        value=is_last * 1.0,
    )
    expected = Fraction(7, 8) ** depth
    answer = [float((1 - expected) / depth)] * depth + [float(expected)]
    for backend in backends:
        np.testing.assert_allclose(
            explain(backend, forest, np.zeros((1, depth)))[0, :, 0], answer, rtol=1e-11
        )


@pytest.mark.parametrize("interactions", [False, True])
def test_backends_agree_on_many_tiles_of_deep_trees(backends, monkeypatch, interactions):
    monkeypatch.setattr(launcher, "CACHED_CELLS", 2 * launcher.TILE * 3 * 21)
    forest = draw_forest(2, 20, 13, n_trees=1, n_outputs=2, categorical=(3,), stop=0.25)
    rows = draw_rows(2, 600, 20, (3,)).astype(np.float32)
    reference, *others = (explain(backend, forest, rows, interactions) for backend in backends)
    scores = reference.sum(axis=(1, 2) if interactions else 1)
    np.testing.assert_allclose(scores, expectation(forest, rows, range(20)), rtol=0, atol=1e-12)
    for other in others:
        np.testing.assert_allclose(other, reference, rtol=0, atol=1e-12)


@pytest.mark.parametrize("interactions", [False, True])
def test_a_row_gets_the_same_bits_in_any_company(backend, interactions):
    forest, rows = draw_forest(3, 12, 6), draw_rows(3, 150, 12)
    together = explain(backend, forest, rows, interactions)
    np.testing.assert_array_equal(explain(backend, forest, rows[::-1], interactions, 1)[::-1], together)
    np.testing.assert_array_equal(explain(backend, forest, rows[140:141], interactions), together[140:141])


@pytest.mark.parametrize("unit", [0.0, 1e-280, 1e-5, 1e20, 1e300])
def test_units_do_not_matter(backend, unit):
    forest, rows = draw_forest(4, 4, 4), draw_rows(4, 10, 4)
    scaled = explain(backend, replace(forest, value=forest.value * unit), rows)
    np.testing.assert_allclose(scaled, explain(backend, forest, rows) * unit, rtol=0, atol=1e-12 * unit)


def test_a_float32_denormal_is_not_zero(backends):
    forest = draw_forest(0, 1, 1, n_trees=1)
    forest = replace(forest, threshold=np.array([0.0, np.nan, np.nan]))
    assert_brute_force(backends, forest, np.array([[0.0], [1e-42], [-1e-42], [np.inf]], np.float32))
