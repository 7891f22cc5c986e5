"""Many classes in one tree a round, and several labels of which only some were measured."""

import numpy as np

from gpugbdt import GBDTClassifier

random = np.random.default_rng(0)

# Thirty species, each with typical measurements of its own.
typical = random.normal(size=(30, 8))
species = random.integers(30, size=4000)
X = typical[species] + random.normal(0, 0.5, (4000, 8))

model = GBDTClassifier(multi_strategy="multi_output_tree", n_estimators=150).fit(X[:3000], species[:3000])
print(f"Trees for 30 classes: {model.apply(X[:1]).shape[1]}")
print(f"Accuracy on new rows: {model.score(X[3000:], species[3000:]):.3f}")

# Three tests of a compound. Each was run on only half of the training rows.
X = random.normal(size=(4000, 5))
passes = np.column_stack([X[:, 0] > 0, X[:, 0] + X[:, 1] > 1, X[:, 2] * X[:, 3] > 0])
known = np.where(random.random((3000, 3)) < 0.5, passes[:3000], np.nan)

model = GBDTClassifier(n_estimators=100).fit(X[:3000], known)
print(f"Chance of passing each test, for one new row: {model.predict_proba(X[-1:])[0].round(2)}")
print(f"Rows with every label right: {model.score(X[3000:], passes[3000:]):.3f}")
model.fit(X[:3000], np.nan_to_num(known))
print(f"The same, with a gap taken for a failure: {model.score(X[3000:], passes[3000:]):.3f}")
