"""Comparing fitted models."""

import numpy as np

EXACT = {
    "learning_rate": 1.0,
    "reg_lambda": 0.0,
    "min_child_weight": 0.0,
    "max_delta_step": 0.0,
    "category_smoothing": 0.0,
    "subsample": 1.0,
    "max_features": 1.0,
}
"""No shrinking, regularisation or sampling, as in the textbook."""


def assert_same_model(first, second):
    """Bit for bit."""
    np.testing.assert_array_equal(first.model_.base_scores, second.model_.base_scores)
    expected, actual = first.trees_table(), second.trees_table()
    for name in expected:
        columns = [np.stack(own[name]) if name == "value" else own[name] for own in (actual, expected)]
        np.testing.assert_array_equal(*columns, err_msg=name)
