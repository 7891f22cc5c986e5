"""The time until a machine fails, learned from machines of which many are still running."""

import numpy as np

from gpugbdt import GBDTSurvival

random = np.random.default_rng(0)


def machines(n_rows):
    """Made-up lifetimes in days, which heat and load shorten."""
    heat, load = random.uniform(20, 90, n_rows), random.uniform(0, 1, n_rows)
    lifetimes = 1500 * np.exp(-heat / 60 - load * (heat > 60)) * random.weibull(2, n_rows)
    return {"heat": heat, "load": load}, lifetimes


def observed(lifetimes):
    """Each machine is watched for a while. One that outlasts that is censored."""
    watched = random.uniform(100, 900, len(lifetimes))
    return np.column_stack([np.minimum(lifetimes, watched), lifetimes <= watched])


(X, lifetimes), (X_test, test_lifetimes) = machines(5000), machines(20_000)
y, y_test = observed(lifetimes), observed(test_lifetimes)
for loss in ("aft", "cox"):
    model = GBDTSurvival(loss=loss).fit(X, y)
    print(f"Concordance of {loss}: {model.score(X_test, y_test):.3f}")

print(f"Still running, as predicted: {model.predict_survival(X_test, 365).mean():.3f} after a year")
print(f"Still running, in truth: {np.mean(test_lifetimes > 365):.3f}")
for heat in (30, 80):
    curve = model.predict_survival({"heat": heat, "load": 0.9}, [90, 365, 730])[0]
    print(f"At {heat} degrees, the chances of lasting 3, 12 and 24 months are {curve.round(2)}")
