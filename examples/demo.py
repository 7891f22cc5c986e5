"""Cross-validate a regressor and a classifier on tables that ship with scikit-learn."""

from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics import accuracy_score, log_loss, r2_score

from gpugbdt import GBDTClassifier, GBDTRegressor, cross_validate


def named(dataset):
    """The rows become a dict of columns, so that the rules can name them."""
    return dict(zip(map(str, dataset.feature_names), dataset.data.T, strict=True)), dataset.target


print("The first fit compiles the hot loops, which later runs find in a cache.\n", flush=True)

X, y = named(load_diabetes(scaled=False))
folds = cross_validate(GBDTRegressor(max_depth=2, n_estimators=100, learning_rate=0.05), X, y)
print(f"Diabetes progression: {len(y)} rows in 5 folds, trained on {folds.models[0].device_}")
print(f"  held-out R2: {r2_score(y, folds.predictions):.3f}")

X, y = named(load_breast_cancer())
folds = cross_validate(GBDTClassifier(max_depth=2, n_estimators=100, learning_rate=0.1), X, y)
print(f"Breast cancer: {len(y)} rows in 5 folds, trained on {folds.models[0].device_}")
print(f"  held-out accuracy: {accuracy_score(y, folds.predictions.argmax(axis=1)):.3f}")
print(f"  held-out log loss: {log_loss(y, folds.predictions):.3f}")

print("\nWhat one fold's first tree adds to the log odds that a tumour is benign:")
for rule in folds.models[0].rules(tree=0):
    print(" ", rule)
