"""Awkward tables and parameters, each drawn from a seed, so that a test's name is enough to repeat it."""

import os
from typing import NamedTuple

import numpy as np

from gpugbdt import GBDTClassifier, GBDTRegressor

SHORT = (2, 33, 97, 161, 255, 257, 389, 513, 700, 1001)
LONG = (2049, 4099, 5000, 9001)

MAX_HISTOGRAM_CELLS = 400_000
"""Leaves times features times bins times classes, which is what the reference's time follows."""


class Case(NamedTuple):
    estimator: type
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    X_new: np.ndarray
    """Other rows, with gaps and values that training never saw."""
    parameters: dict

    def fit(self, backend, X=None):
        model = self.estimator(**self.parameters, **backend)
        return model.fit(self.X if X is None else X, self.y, sample_weight=self.weights)


def seeds(count):
    """GPUGBDT_DRAWS=10 draws ten times as many cases."""
    return range(count * int(os.environ.get("GPUGBDT_DRAWS", "1")))


def pick(random, *options):
    return options[random.integers(len(options))]


def draw_column(random, n_rows):
    normal = random.normal(size=n_rows)
    column = pick(
        random,
        normal,
        normal,
        np.exp(3 * normal),
        np.round(2 * normal),
        np.round(40 * normal),
        1.0 * (normal > 1),
        np.where(random.random(n_rows) < 0.9, 0.0, normal),
        np.where(np.abs(normal) > 1.2, np.copysign(np.inf, normal), normal),
        np.round(3 * normal) * 2.0**-149,  # float32 denormals, and zeros of both signs.
        1.7e9 + np.round(normal),
        np.full(n_rows, pick(random, 0.0, 3.0, np.nan)),
    )
    return np.where(random.random(n_rows) < pick(random, 0, 0, 0.02, 0.5), np.nan, column)


def draw_levels(random, n_rows, n_levels):
    codes = np.floor(n_levels * random.random(n_rows) ** pick(random, 1, 3))
    return np.where(random.random(n_rows) < pick(random, 0, 0.1), np.nan, codes)


def draw_signal(random, X):
    """Depends on the order of a few columns and on their gaps, whatever their scale."""
    signal = pick(random, 0.0, 0.3, 0.3) * random.normal(size=len(X))
    for column in X.T[random.permutation(X.shape[1])[:6]]:
        values, ranks = np.unique(column, return_inverse=True)
        signal += np.sin(random.uniform(2, 9) * ranks / len(values)) + random.normal() * np.isnan(column)
    return signal


def draw_weights(random, n_rows):
    uniform = random.random(n_rows)
    weights = pick(
        random, None, None, uniform + 0.1, np.floor(3 * uniform), 1e-8 * (uniform + 1), np.exp(14 * uniform)
    )
    if weights is not None:
        weights[:8] = weights.max() or 1.0  # The first rows hold every class.
    return weights


def draw_parameters(random, n_features, categorical):
    def sometimes(usual, *others):
        return pick(random, *others) if random.random() < 0.3 else usual

    directions = random.integers(-1, 2, n_features)
    directions[categorical] = 0
    groups = [random.permutation(n_features)[: random.integers(1, 6)].tolist() for _ in range(70)]
    return {
        "n_estimators": pick(random, 2, 3),
        "learning_rate": pick(random, 0.1, 0.5, 1.0),
        "max_depth": pick(random, 1, 2, 3, 4, 5, 6, 6, 8, None, None),
        "max_leaf_nodes": sometimes(None, 2, 5, 12, 37),
        "min_samples_split": sometimes(2, 3, 40),
        "min_samples_leaf": sometimes(1, 2, 7, 30),
        "max_bin": pick(random, 2, 3, 16, 33, 64, 255, 256, 256, 257, 1024),
        "reg_lambda": pick(random, 0.0, 1.0, None),
        "reg_alpha": sometimes(0.0, 0.01, 0.5),
        "gamma": sometimes(0.0, 0.05, 2.0),
        "min_child_weight": pick(random, 0.0, 0.0, 1e-3, None),
        "max_delta_step": sometimes(0.0, 0.1, 0.7),
        "category_smoothing": pick(random, 0.0, 1.0, 20.0),
        "subsample": sometimes(1.0, 0.05, 0.5, 0.8),
        "colsample_bytree": sometimes(1.0, 0.3, 0.7),
        "max_features": sometimes(1.0, 1, 0.5, "sqrt", "log2"),
        "random_state": int(random.integers(2**32)),
        "categorical_features": categorical or None,
        "monotone_constraints": sometimes(None, directions.tolist()),
        "interaction_constraints": sometimes(None, groups[:1], groups[:3], groups),
        "sampling_method": pick(random, "uniform", "gradient_based"),
    }


def draw_case(seed, *, rows=SHORT, levels=(), zeros=0.0):
    """`levels` lists the sizes of categorical columns to add, and `zeros` is the share of cells to clear."""
    random = np.random.default_rng([seed, max(rows), len(levels), int(100 * zeros)])
    n_rows, n_new = pick(random, *rows), 45
    n_numeric = pick(random, 1, 2, 3, 5, 8, 13, 16, 17, 31, 32, 33, 70)
    columns = [draw_column(random, n_rows + n_new) for _ in range(n_numeric)]
    columns += [draw_levels(random, n_rows + n_new, n_levels) for n_levels in levels]
    order = random.permutation(len(columns))
    categorical = np.flatnonzero(order >= n_numeric).tolist()
    table = np.column_stack(columns)[:, order].astype(pick(random, np.float32, np.float64), order="C")
    table[random.random(table.shape) < zeros] = 0
    X, X_new = table[:n_rows], table[n_rows:]
    X_new[random.random(X_new.shape) < 0.1] = np.nan

    y = draw_signal(random, X)
    for feature, n_levels in zip(categorical, np.take(levels, order[categorical] - n_numeric), strict=True):
        y += random.normal(size=int(n_levels))[np.nan_to_num(X[:, feature]).astype(int)]
    n_classes = min(pick(random, 0, 0, 2, 2, 3, 5), n_rows)
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.sort(random.random(n_classes - 1))), y)
        y[:n_classes] = np.arange(n_classes)
    else:
        y = pick(random, y, y, np.round(y), np.exp(2 * y))

    parameters = draw_parameters(random, X.shape[1], categorical)
    if n_classes > 2:
        parameters["monotone_constraints"] = None
    bins = min(n_rows, max([parameters["max_bin"], *levels]))
    leaves = max(4, MAX_HISTOGRAM_CELLS // (X.shape[1] * bins * max(1, n_classes)))
    if leaves < min(n_rows, 2 ** (parameters["max_depth"] or 30), parameters["max_leaf_nodes"] or n_rows):
        parameters["max_depth"] = leaves.bit_length() - 1
    weights = draw_weights(random, n_rows)
    for name in ("gamma", "reg_alpha", "min_child_weight", "reg_lambda", "category_smoothing"):
        if weights is not None and parameters[name]:
            parameters[name] *= float(weights.mean())
    parameters["splitter"] = pick(random, "best", "best", "random")
    estimator = GBDTClassifier if n_classes else GBDTRegressor
    return Case(estimator, X, y, weights, X_new, parameters)
