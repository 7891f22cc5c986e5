"""Prediction intervals: of one width from a default model, and following the row under the normal loss."""

import numpy as np

from gpugbdt import GBDTRegressor

random = np.random.default_rng(0)


def deliveries(n_rows):
    """Made-up delivery times, which vary more on long trips."""
    distance, hour = random.uniform(1, 30, n_rows), random.uniform(0, 24, n_rows)
    minutes = 10 + 2 * distance + 8 * (abs(hour - 17) < 2) + random.gamma(2, 0.5 + distance / 5)
    return {"distance": distance, "hour": hour}, minutes


(X, y), (X_test, y_test) = deliveries(4000), deliveries(10_000)
for loss in ("squared_error", "normal"):
    model = GBDTRegressor(loss=loss).fit(X, y)
    low, high = model.predict_interval(X_test, coverage=0.9).T
    print(f"Coverage under {loss}: {np.mean((low <= y_test) & (y_test <= high)):.3f}")

for distance in (3, 25):
    trip = {"distance": distance, "hour": 12}
    (mean,), (std,) = model.predict(trip, return_std=True)
    low, high = model.predict_interval(trip)[0]
    print(f"Width at {distance} km: {high - low:.1f} minutes, around {mean:.0f} ± {std:.1f}")
