"""A first model from a data frame that has text, dates and gaps. Needs pandas."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import gpugbdt

# Made-up customers, in place of pd.read_csv. Those who call often, or are new on a monthly plan, leave.
random, n_rows = np.random.default_rng(0), 4000
days = random.integers(1, 1500, n_rows)
customers = pd.DataFrame(
    {
        "plan": random.choice(["monthly", "yearly", "family"], n_rows),
        "joined": pd.Timestamp("2025-01-01") - pd.to_timedelta(days, unit="D"),
        "support_calls": random.poisson(1.5, n_rows),
        "age": np.where(random.random(n_rows) < 0.2, np.nan, random.integers(18, 80, n_rows)),
    }
)
log_odds = -3 + 0.8 * customers["support_calls"] + 3 * ((customers["plan"] == "monthly") & (days < 500))
outcome = np.where(random.logistic(size=n_rows) < log_odds, "left", "stayed")
X, X_test, y, y_test = train_test_split(customers, outcome, random_state=0)

# Nothing is encoded, imputed or scaled first.
model = gpugbdt.GBDTClassifier().fit(X, y)
print(f"Trained {model.n_estimators_} rounds on {model.device_}; the classes are {model.classes_}")
print(f"Test accuracy: {model.score(X_test, y_test):.3f}")
print(f"Test AUC: {roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]):.3f}")
for name, share in zip(model.feature_names_in_, model.feature_importances_, strict=True):
    print(f"  {name}: {share:.0%} of the gain")

# A server loads the file and predicts from a plain dict.
model.save("churn.json")
served = gpugbdt.load("churn.json")
customer = {"plan": "monthly", "joined": "2024-11-01", "support_calls": 4, "age": None}
print(f"Chance that a new caller leaves: {served.predict_proba(customer)[0, 0]:.2f}")
