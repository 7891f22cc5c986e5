"""Where thresholds are placed, and how they are shown."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpugbdt import GBDTRegressor
from gpugbdt.binning.edges import choose_edges
from gpugbdt.structures.thresholds import FLOAT32_MAX, are_float32_safe, shown_threshold


def sampled_edges(values, max_bins):
    return choose_edges(np.sort(values).astype(np.float64), np.empty(0, np.int64), max_bins)


def between(values):
    return sampled_edges(np.asarray(values), len(values))[:-1]


def rounded(values):
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def test_float32_cannot_cross_a_threshold_unless_it_runs_the_two_values_together():
    random = np.random.default_rng(0)
    drawn = random.normal(size=500) * 10.0 ** random.integers(-50, 45, 500)
    near = [drawn * (1 + 10.0 ** random.uniform(-16, -5, 500)) for _ in range(3)]
    ends = np.array([0, 5e-324, 1, 1 + 2**-52, 2**24, 2**24 + 1, FLOAT32_MAX, 1e300, np.inf])
    values = np.unique(np.concatenate([drawn, *near, ends, -ends]))
    thresholds, are_apart = between(values), rounded(values[:-1]) != rounded(values[1:])
    assert np.all((values[:-1] <= thresholds) & (thresholds < values[1:]))
    assert_array_equal(are_float32_safe(thresholds), are_apart)
    safe = thresholds[are_apart]
    for cells in (safe, np.nextafter(safe, np.inf), np.nextafter(safe, -np.inf)):
        assert_array_equal(rounded(cells) <= safe, cells <= safe)


@pytest.mark.parametrize(("start", "decimals"), [(-3, 1), (0, 3), (-122.42, 6), (12345, 2), (1.7e9, 0)])
def test_a_shown_threshold_parts_the_same_values(start, decimals):
    steps = np.random.default_rng(0).integers(1, 40, 1000).cumsum()
    values = np.round(start + steps / 10**decimals, decimals)
    shown = np.array([shown_threshold(float(threshold)) for threshold in between(values)])
    # A short decimal stands for all that round to its float32.
    is_left = (values[:-1] <= shown) | ((rounded(values[:-1]) == rounded(shown)) & (shown == shown.round(4)))
    assert np.all(is_left & (shown < values[1:]))


@pytest.mark.parametrize(
    ("lower", "upper", "shown"),
    [(55.6, 55.7, 55.65), (-1, 1, 0), (-0.3, 0.31, 0.005), (123456, 123457, 123456.5), (1e6, 2e6, 1.5e6)],
)
def test_short_decimals_show_their_middle_in_either_float_type(lower, upper, shown):
    (threshold,) = between(np.float64([lower, upper]))
    assert threshold == between(np.float32([lower, upper]))[0]
    assert shown <= threshold and shown_threshold(float(threshold)) == shown


def test_crowded_values_get_safe_edges_without_losing_resolution():
    random = np.random.default_rng(0)
    edges = sampled_edges(random.normal(1000, 10, 60_000), 255)
    assert len(edges) > 250 and are_float32_safe(edges[:-1]).all()
    assert len(sampled_edges(1.7e9 + np.arange(1000), 255)) == 255


def test_a_float32_caller_gets_the_same_predictions_on_unseen_prices(backend):
    X = np.arange(1, 200)[:, None] / 10
    model = GBDTRegressor(n_estimators=5, min_samples_leaf=1, **backend).fit(X, np.sin(X[:, 0] * 7))
    unseen = np.round(X + 0.05, 2)
    assert_array_equal(model.predict(unseen.astype(np.float32)), model.predict(unseen))
