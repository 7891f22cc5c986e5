"""Cross-validate rows that come in groups, and let the folds choose the number of rounds."""

import numpy as np
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold

from gpugbdt import Dataset, GBDTRegressor, cross_validate

random = np.random.default_rng(0)


def visits(n_patients, n_visits=8):
    """Made-up blood pressures. Each patient has a level of their own, which no column explains."""
    patient = np.repeat(np.arange(n_patients), n_visits)
    age, weight, level = random.normal([55, 80, 0], [12, 15, 8], (n_patients, 3))[patient].T
    dose = random.uniform(0, 10, len(patient))
    pressure = 90 + 0.5 * age + 0.2 * weight - 2 * dose + level + random.normal(0, 2, len(patient))
    return {"age": age, "weight": weight, "dose": dose}, pressure, patient


X, y, patient = visits(300)
dataset = Dataset(X, y)  # Binned once, for every fold and the final fit.
model = GBDTRegressor(n_estimators=300, learning_rate=0.1, max_depth=5, early_stopping_rounds=20)

# With a patient's visits on both sides of a split, the model is rewarded for recognising the patient.
leaky = cross_validate(model, dataset, cv=KFold(5, shuffle=True, random_state=0))
honest = cross_validate(model, dataset, cv=5, groups=patient)
print(f"Out-of-fold RMSE with folds by visit: {root_mean_squared_error(y, leaky.predictions):.2f}")
print(f"Out-of-fold RMSE with folds by patient: {root_mean_squared_error(y, honest.predictions):.2f}")

model.set_params(n_estimators=honest.best_iteration + 1, early_stopping_rounds=None).fit(dataset)
X_new, y_new, _ = visits(1000)
print(f"Rounds chosen: {model.n_estimators_}")
print(f"RMSE on new patients: {root_mean_squared_error(y_new, model.predict(X_new)):.2f}")
