"""Explain a model in numbers and in pictures. Needs pandas and the `plot` extra."""

import numpy as np
from sklearn.datasets import load_diabetes

from gpugbdt import GBDTRegressor, plot

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
model = GBDTRegressor(
    n_estimators=300, learning_rate=0.05, max_depth=3, early_stopping_rounds=30, validation_fraction=0.2
).fit(X, y)

# One column for each feature, and then the expected score. A row adds up to its raw prediction.
values = model.shap_values(X)
print(f"The first patient's prediction: {model.predict(X)[0]:.2f}")
print(f"The sum of their SHAP values: {values[0].sum():.2f}")
for feature in np.argsort(-abs(values[0, :-1]))[:3]:
    print(f"  {X.columns[feature]} = {X.iloc[0, feature]:g} adds {values[0, feature]:+.1f}")

strength = np.triu(abs(model.shap_interactions(X)[:, :-1, :-1]).mean(axis=0), k=1)
first, second = np.unravel_index(strength.argmax(), strength.shape)
print(f"The strongest interaction is of {X.columns[first]} and {X.columns[second]}")

pictures = {
    "tree": plot.tree(model),
    "importances": plot.importances(model),
    "learning_curve": plot.learning_curve(model),
    "shap_summary": plot.shap_summary(model, X),
    "contributions": plot.contributions(model, X, row=0),
}
for name, axes in pictures.items():
    axes.figure.savefig(f"{name}.png")
    print(f"Wrote {name}.png")
