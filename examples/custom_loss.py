"""Your own loss and metric: a forecast for which falling short costs five times as much as overshooting."""

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split

from gpugbdt import GBDTRegressor

SHORTAGE_COST = 5.0


# Both functions get NumPy arrays on a CPU and CuPy arrays on a GPU. Operators and methods work on either.
def cost_of(error):
    return 1.0 + (SHORTAGE_COST - 1.0) * (error < 0)


def asymmetric_loss(y, raw):
    """The gradient and hessian of half the cost times the squared error."""
    error = raw - y
    return cost_of(error) * error, cost_of(error)


def mean_cost(y, prediction, weight):
    error = prediction - y
    return (weight * cost_of(error) * error**2).sum() / weight.sum()


X, X_test, y, y_test = train_test_split(*make_friedman1(4000, noise=2.0, random_state=0), random_state=0)
shared = {"n_estimators": 500, "learning_rate": 0.1, "max_depth": 3, "early_stopping_rounds": 20}
models = {
    "squared error": GBDTRegressor(**shared),
    "our own loss": GBDTRegressor(loss=asymmetric_loss, eval_metric=mean_cost, **shared),
}
for name, model in models.items():
    forecast = model.fit(X, y).predict(X_test)
    cost = mean_cost(y_test, forecast, np.ones(len(y_test)))
    print(f"Cost with {name}: {cost:.2f}, falling short on {np.mean(forecast < y_test):.0%} of the rows")
