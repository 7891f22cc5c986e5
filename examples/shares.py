"""Click rates, of which some rest on a few views and others on many."""

import numpy as np

from gpugbdt import GBDTRegressor

random = np.random.default_rng(0)
position, price = random.integers(1, 11, 3000), random.uniform(5, 100, 3000)
rates = 0.4 / position * np.exp(-price / 80)
views = random.integers(1, 200, 3000)
shares = random.binomial(views, rates) / views

X = {"position": position, "price": price}
model = GBDTRegressor(loss="log_loss").fit(X, shares, sample_weight=views)

print(f"Error of the observed shares: {np.mean(abs(shares - rates)):.4f}")
print(f"Error of the model: {np.mean(abs(model.predict(X) - rates)):.4f}")
