"""Claim frequency with exposure, under constraints that a pricing team can defend. Needs pandas."""

import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, train_test_split

from gpugbdt import GBDTRegressor

# Made-up policies, each in force for part of a year.
random, n_rows = np.random.default_rng(0), 40_000
policies = pd.DataFrame(
    {
        "driver_age": random.integers(18, 85, n_rows),
        "engine_power": random.integers(40, 250, n_rows),
        "claim_free_years": random.integers(0, 11, n_rows),
        "region": random.choice(["city", "suburb", "country"], n_rows),
    }
)
true_rate = (
    0.15
    * (1 + 2 * np.exp((18 - policies["driver_age"]) / 6))
    * (policies["engine_power"] / 100) ** 0.6
    * 0.9 ** policies["claim_free_years"]
    * policies["region"].map({"city": 1.5, "suburb": 1.0, "country": 0.7})
)
years = random.uniform(0.1, 1, n_rows)
claims = random.poisson(true_rate * years)
# The offset is added to the log of the mean, so twice the exposure means twice the claims.
policies["log_years"] = np.log(years)
X, X_test, y, y_test, exposure, exposure_test = train_test_split(policies, claims, years, random_state=0)

model = GBDTRegressor(
    loss="poisson",
    offset_column="log_years",
    n_estimators=500,
    learning_rate=0.1,
    early_stopping_rounds=20,
    monotone_constraints={"engine_power": 1, "claim_free_years": -1},
)
search = GridSearchCV(model, {"max_depth": [2, 4]}, scoring="neg_mean_poisson_deviance", cv=2).fit(X, y)
model = search.best_estimator_

expected = model.predict(X_test)
flat = exposure_test * y.sum() / exposure.sum()
print(f"Test claims: {y_test.sum()} made and {expected.sum():.0f} expected")
print(f"Deviance of one rate for all: {mean_poisson_deviance(y_test, flat):.4f}")
print(f"Deviance of the model: {mean_poisson_deviance(y_test, expected):.4f}")

# An offset of 0 is an exposure of one year. The constraint holds for every driver, not only on average.
driver = {"driver_age": 30, "engine_power": 120, "region": "city", "log_years": 0}
quotes = [driver | {"claim_free_years": n} for n in range(11)]
print("Claims a year, by claim-free years:", *model.predict(quotes).round(3))
