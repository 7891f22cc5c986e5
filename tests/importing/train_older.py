"""Write the files in `older`. Run it as a script where an older XGBoost and LightGBM are installed."""

import json
from pathlib import Path

import numpy as np
import pandas

FOLDER = Path(__file__).with_name("older")
N_RECORDED = 16


def tables():
    """Numbers with gaps, the same with a category, and a target."""
    random = np.random.RandomState(0)
    numbers = pandas.DataFrame(random.randint(0, 20, (200, 2)) / 10, columns=["a", "b"])
    kind = pandas.Categorical.from_codes(random.randint(0, 4, 200), ["z", "b", "q", "a"])
    y = numbers["a"] * numbers["b"] + kind.codes % 2
    numbers.loc[::5, "a"] = np.nan
    return numbers, numbers.assign(kind=kind), y.to_numpy()


def main():
    import lightgbm
    import xgboost

    numbers, frame, y = tables()
    labels, record = np.digitize(y, [0.7, 1.6]), {}

    def keep(library, model, ending, X):
        name = f"{library.__name__}-{library.__version__}-{ending}"
        getattr(model, "booster_", model).save_model(str(FOLDER / name))
        record[name] = getattr(model, "predict_proba", model.predict)(X[:N_RECORDED]).tolist()

    small = {"n_estimators": 2, "max_depth": 2, "n_jobs": 1}
    is_first = xgboost.__version__ < "1.6"
    binary = "bin" if xgboost.__version__ < "2" else "deprecated"
    for ending in ("json", binary):
        texts = np.array(["high", "low", "middle"])[labels] if is_first else labels
        keep(xgboost, xgboost.XGBClassifier(**small).fit(numbers, texts), f"classes.{ending}", numbers)
    keep(
        xgboost,
        xgboost.XGBClassifier(**small, base_score=0.3).fit(numbers, labels // 2),
        f"two.{binary}",
        numbers,
    )
    poisson = xgboost.XGBRegressor(**small, objective="count:poisson").fit(numbers, y)
    keep(xgboost, poisson, f"poisson.{'json' if is_first else binary}", numbers)
    if not is_first:
        stopped = xgboost.XGBRegressor(**small | {"n_estimators": 9}, early_stopping_rounds=2)
        stopped.fit(numbers, y, eval_set=[(numbers, 2 - y)], verbose=False)
        keep(xgboost, stopped, f"stopped.{binary}", numbers)
        model = xgboost.XGBRegressor(**small, tree_method="hist", enable_categorical=True).fit(frame, y)
        keep(xgboost, model, "categories.ubj", frame)
    small |= {"verbose": -1, "min_data_per_group": 5}
    keep(lightgbm, lightgbm.LGBMClassifier(**small).fit(frame, labels), "categories.txt", frame)

    path = FOLDER / "predictions.json"
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | record) + "\n")


if __name__ == "__main__":
    main()
