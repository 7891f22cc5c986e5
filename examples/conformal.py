"""MAPIE's split conformal intervals and sets, on a frame with text and gaps. Needs mapie and pandas."""

import numpy as np
import pandas as pd
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor

from gpugbdt import GBDTClassifier, GBDTRegressor

# Made-up flats, of which some have no known area.
random, n_rows = np.random.default_rng(0), 6000
area, district = random.uniform(20, 120, n_rows), random.choice(["centre", "ring", "edge"], n_rows)
X = pd.DataFrame({"area": np.where(random.random(n_rows) < 0.05, np.nan, area), "district": district})
rent = area * X["district"].map({"centre": 20, "ring": 14, "edge": 10}) + random.normal(0, 150, n_rows)
band = np.array(["low", "middle", "high"])[np.digitize(rent, [700, 1200])]
train, calibrate, test = slice(0, 2000), slice(2000, 4000), slice(4000, None)

regressor = GBDTRegressor(n_estimators=100).fit(X[train], rent[train])
intervals = SplitConformalRegressor(regressor, confidence_level=0.9).conformalize(
    X[calibrate], rent[calibrate]
)
low, high = intervals.predict_interval(X[test])[1][:, :, 0].T
print(f"Coverage of the intervals: {rent[test].between(low, high).mean():.3f}")

classifier = GBDTClassifier(n_estimators=100).fit(X[train], band[train])
sets = SplitConformalClassifier(classifier, confidence_level=0.9).conformalize(X[calibrate], band[calibrate])
is_in_set = sets.predict_set(X[test])[1][:, :, 0]
print(f"Coverage of the sets: {is_in_set[band[test][:, None] == classifier.classes_].mean():.3f}")
