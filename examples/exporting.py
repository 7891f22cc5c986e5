"""Run one model in ONNX Runtime, Treelite and XGBoost. Needs the `export` extra, onnxruntime and xgboost."""

import numpy as np
import onnx
import onnxruntime
import treelite
import xgboost

from gpugbdt import GBDTRegressor, export

# Made-up flats, with a category and gaps.
random, n_rows = np.random.default_rng(0), 2000
area, district = random.integers(25, 150, n_rows), random.choice(["old town", "harbour", "hills"], n_rows)
rent = area * np.where(district == "harbour", 18, 12) * random.lognormal(0, 0.1, n_rows)
X = {"area": np.where(random.random(n_rows) < 0.05, np.nan, area), "district": district}
model = GBDTRegressor(loss="gamma", n_estimators=100, learning_rate=0.1).fit(X, rent)

# An exported model reads a matrix of numbers, which `encode` makes from anything that `predict` takes.
matrix = export.encode(model, X)

onnx.save(export.to_onnx(model), "rent.onnx")
from_onnx, _raw = onnxruntime.InferenceSession("rent.onnx").run(None, {"X": matrix})

from_treelite = treelite.gtil.predict(export.to_treelite(model), matrix)

# XGBoost rounds its input to float32. The export refuses a model in which that could change a branch.
export.to_xgboost(model, "rent.xgboost.json")
from_xgboost = xgboost.Booster(model_file="rent.xgboost.json").inplace_predict(matrix)

ours = model.predict(X)
for tool, theirs in {"ONNX": from_onnx, "Treelite": from_treelite, "XGBoost": from_xgboost}.items():
    print(f"Largest relative difference in {tool}: {abs(theirs.ravel() / ours - 1).max():.1e}")
