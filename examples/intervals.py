"""Prediction intervals from several quantiles in one model, calibrated on rows that it has not seen."""

import numpy as np

from gpugbdt import GBDTRegressor

random = np.random.default_rng(0)


def deliveries(n_rows):
    """Made-up delivery times, which vary more on long trips."""
    distance, hour = random.uniform(1, 30, n_rows), random.uniform(0, 24, n_rows)
    minutes = 10 + 2 * distance + 8 * (abs(hour - 17) < 2) + random.gamma(2, 0.5 + distance / 5)
    return {"distance": distance, "hour": hour}, minutes


model = GBDTRegressor(
    loss="quantile", quantile=[0.05, 0.5, 0.95], n_estimators=150, learning_rate=0.1, max_depth=3
)
model.fit(*deliveries(4000))

# Fitted quantiles hug their training rows. Widen them until they cover 90% of other rows (split conformal).
X, y = deliveries(2000)
low, _, high = model.predict(X).T
margin = np.quantile(np.maximum(low - y, y - high), 0.9 * (1 + 1 / len(y)), method="higher")

X, y = deliveries(10_000)
low, _, high = model.predict(X).T
print(f"Coverage as fitted: {np.mean((low <= y) & (y <= high)):.3f}")
print(f"Coverage when calibrated: {np.mean((low - margin <= y) & (y <= high + margin)):.3f}")

for distance in (3, 25):
    low, median, high = model.predict({"distance": distance, "hour": 12})[0]
    print(f"{distance} km at noon: {median:.0f} minutes, from {low - margin:.0f} to {high + margin:.0f}")
