"""Forests drawn at random, with shapes that training would seldom give."""

import numpy as np

from gpugbdt.structures.forest import Forest

N_LEVELS = 40
"""Of a categorical feature: more than one word of bits."""


def draw_forest(seed, n_features, depth, *, n_trees=3, n_outputs=1, categorical=(), stop=0.2, chain=False):
    """Thresholds are small whole numbers or inf. A `chain` has a leaf under every split."""
    random = np.random.default_rng(seed)
    trees = []
    for _ in range(n_trees * n_outputs):
        depths, covers, left, words = [0], [100.0], [], []
        for node, level in enumerate(depths):
            if level >= depth or (node > 0 and not chain and random.random() < stop):
                left.append(-1)
                continue
            left.append(len(depths))
            share, below = random.uniform(0.02, 0.98), [level + 1, level + 1]
            if chain:
                ends = random.integers(2)
                share, below[ends] = abs(ends - share / 20), depth
            depths += below
            covers += [covers[node] * share, covers[node] * (1 - share)]
        left, size = np.array(left, np.int32), len(left)
        feature = np.where(left < 0, -1, random.integers(n_features, size=size)).astype(np.int32)
        is_categorical = np.isin(feature, categorical)
        threshold = random.choice([-2.0, -1.0, 0.0, 0.0, 1.0, 2.0, np.inf], size)
        words = random.integers([2**32, 2 ** (N_LEVELS - 32)], size=(is_categorical.sum(), 2))
        trees.append(
            Forest(
                n_outputs,
                tree_starts=np.array([0, size]),
                left=left,
                feature=feature,
                threshold=np.where((left < 0) | is_categorical, np.nan, threshold),
                missing_left=(random.random(size) < 0.5) & (left >= 0) & (threshold < np.inf),
                gain=np.where(left < 0, 0.0, random.random(size)),
                cover=np.array(covers),
                count=np.ceil(covers).astype(np.int64),
                value=random.normal(size=size),
                category_starts=np.cumsum([0, *(2 * is_categorical)]),
                category_words=words.ravel().astype(np.uint32),
            )
        )
    return Forest.join(trees)


def draw_rows(seed, n_rows, n_features, categorical=()):
    """Many cells lie on a threshold, and some are missing."""
    random = np.random.default_rng(seed)
    rows = random.integers(-6, 7, size=(n_rows, n_features)) / 2
    rows[:, list(categorical)] = random.integers(N_LEVELS, size=(n_rows, len(categorical)))
    rows[random.random(rows.shape) < 0.15] = np.nan
    return rows
