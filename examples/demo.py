"""Train a regressor and a classifier on tables that ship with scikit-learn."""

from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from gpugbdt import GBDTClassifier, GBDTRegressor


def split(dataset):
    """Rows become dicts of columns, so that the rules can name them."""
    X, X_test, y, y_test = train_test_split(dataset.data, dataset.target, random_state=0)
    names = [str(name) for name in dataset.feature_names]
    return dict(zip(names, X.T, strict=True)), dict(zip(names, X_test.T, strict=True)), y, y_test


print("The first fit compiles the hot loops, which later runs find in a cache.\n")

X, X_test, y, y_test = split(load_diabetes(scaled=False))
regressor = GBDTRegressor(n_estimators=100, learning_rate=0.05, max_depth=2).fit(X, y)
print(f"Diabetes progression: {len(y)} rows, trained on {regressor.device_}")
print(f"  R2 on {len(y_test)} other rows: {regressor.score(X_test, y_test):.3f}")

X, X_test, y, y_test = split(load_breast_cancer())
classifier = GBDTClassifier(n_estimators=100, learning_rate=0.1, max_depth=2).fit(X, y)
print(f"Breast cancer: {len(y)} rows, trained on {classifier.device_}")
print(f"  accuracy on {len(y_test)} other rows: {classifier.score(X_test, y_test):.3f}")
print(f"  log loss: {log_loss(y_test, classifier.predict_proba(X_test)):.3f}")

print("\nWhat its first tree adds to the log odds that a tumour is benign:")
for rule in classifier.rules(tree=0):
    print(" ", rule)
