"""A table from which every kind of column is derived, and models of it."""

from functools import cache

import array_api_strict
import numpy as np
import pandas as pd

from gpugbdt import GBDTClassifier, GBDTRegressor
from gpugbdt.arrays import to_host
from gpugbdt.backends.selection import select_backend
from gpugbdt.features.table import with_derived
from gpugbdt.structures.table import dense_blocks
from gpugbdt.tables.array_table import ArrayTable

EVERY_KIND = ["calendar", "statistics", "pairs"]
SETTINGS = {
    "n_estimators": 12,
    "learning_rate": 0.4,
    "max_depth": 4,
    "derived_features": EVERY_KIND,
    "device": "cpu",
    "n_jobs": 1,
}
SIZES = ["tiny", "small", "medium", "large", "huge"]
STRICT_DEVICE = array_api_strict.Device("device1")


def shops(n_rows=900, seed=0, n_cities=40):
    """The target follows the weekday, a city, a pair of city and brand, an ordered size and a price."""
    random = np.random.default_rng(seed)
    city, brand, size = (random.integers(count, size=n_rows) for count in (n_cities, 3, len(SIZES)))
    seconds = pd.to_timedelta(random.integers(400 * 24, size=n_rows) * 3600, unit="s")
    when = (pd.Timestamp("2023-01-01", tz="UTC") + seconds).tz_convert("America/New_York")
    frame = pd.DataFrame(
        {
            "price": random.normal(size=n_rows),
            "city": [f"city {number}" for number in city],
            "when": when,
            "size": pd.Categorical.from_codes(size, SIZES, ordered=True),
            "brand": pd.Categorical(brand * 5),
        }
    )
    y = frame["price"] + 2 * np.sin(city) + 3 * (when.day_of_week >= 5) + 3 * ((city + brand) % 2) + size
    for name in ("city", "when", "size"):
        frame[name] = frame[name].mask(random.random(n_rows) < 0.05)
    return frame, y.to_numpy()


def new_shops():
    """With cities that `shops` lacks."""
    return shops(200, seed=1, n_cities=45)[0]


@cache
def fitted(task="regression", dropped=(), kinds=tuple(EVERY_KIND)):
    X, y = shops()
    X, settings = X.drop(columns=list(dropped)), SETTINGS | {"derived_features": list(kinds)}
    if task == "regression":
        return GBDTRegressor(**settings).fit(X, y)
    return GBDTClassifier(**settings).fit(X, np.array(["low", "mid", "top"])[np.digitize(y, [3, 6])])


def derived_names(model):
    """Of the derived columns that trees split."""
    return set(model.trees_table()["derived"]) - {None}


def derived_values(matrix, derived):
    """(rows, derived), after checking that compiled code in either order of memory and array code agree."""
    strict = array_api_strict.asarray(matrix, device=STRICT_DEVICE)
    results = []
    for cells in (np.ascontiguousarray(matrix), np.asfortranarray(matrix), strict):
        table = with_derived(ArrayTable(cells), derived, select_backend("cpu", "reference", 2, cells))
        results.append(np.concatenate([to_host(block) for block in dense_blocks(table)]))
        np.testing.assert_array_equal(results[-1][:, : matrix.shape[1]], matrix)
        np.testing.assert_array_equal(results[-1], results[0])
    return results[0][:, matrix.shape[1] :]
