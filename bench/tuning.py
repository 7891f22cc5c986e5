"""effort="high" beside what people do by hand: a five-fold bag of CatBoost, and LightGBM tuned by Optuna.

Optuna gets ten times our CPU time. Losses are over default CatBoost's, on the split of `bench.defaults`.
"""

import argparse
import time
import warnings

import lightgbm
import numpy as np
import optuna
from sklearn.model_selection import KFold

from bench.defaults import HIGH, Case, for_peer, held_out_loss, measure, print_row, split_table, untuned

TABLES = ["health_expenses", "boston", "mammography", "higgs_sample"]
FOLDS = KFold(5, shuffle=True, random_state=0)


class Bag:
    """The mean prediction of a model for each fold."""

    def __init__(self, models):
        self.models, self.classes_ = models, getattr(models[0], "classes_", None)

    def predict(self, X):
        return np.mean([model.predict(X) for model in self.models], axis=0)

    def predict_proba(self, X):
        return np.mean([model.predict_proba(X) for model in self.models], axis=0)


def bag(library, case, has_classes, X, y, **parameters):
    """Each model stops early on its held-out fold. Also their mean loss there."""
    models, losses = [], []
    for train, test in FOLDS.split(X):
        model, keywords = untuned(library, case, has_classes, X, None)
        if library == "LightGBM":
            keywords["callbacks"] = [lightgbm.early_stopping(50, verbose=False)]
        models.append(model.set_params(**parameters))
        model.fit(X.iloc[train], y[train], eval_set=[(X.iloc[test], y[test])], **keywords)
        losses.append(held_out_loss(model, case, has_classes, X.iloc[test], y[test], None))
    return Bag(models), np.mean(losses)


def tuned_lightgbm(case, has_classes, X, y, seconds):
    study, best = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0)), (None, np.inf)
    end = time.process_time() + seconds
    while time.process_time() < end:
        trial = study.ask()
        parameters = {
            "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.2, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 4, 128, log=True),
            "min_child_samples": trial.suggest_int("min_child_samples", 1, 100, log=True),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.3, 1),
            "subsample": trial.suggest_float("subsample", 0.5, 1),
            "reg_lambda": trial.suggest_float("reg_lambda", 0.01, 100, log=True),
        }
        found = bag("LightGBM", case, has_classes, X, y, n_estimators=3000, subsample_freq=1, **parameters)
        study.tell(trial, found[1])
        best = min(best, found, key=lambda own: own[1])
    return best[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    warnings.filterwarnings("ignore", ".*eval_set")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print('| Table | effort="high" | Bag of CatBoost | Tuned bag of LightGBM |\n| --- | --- | --- | --- |')
    for case in map(Case, parser.parse_args().tables):
        ((X, y, _), (X_test, y_test, _)), has_classes = split_table(case)
        ours = measure(HIGH, case)
        rivals = {
            "CatBoost": bag("CatBoost", case, has_classes, for_peer(X, "CatBoost"), y)[0],
            "LightGBM": tuned_lightgbm(case, has_classes, for_peer(X, "LightGBM"), y, 10 * ours["seconds"]),
        }
        losses = (
            held_out_loss(model, case, has_classes, for_peer(X_test, library), y_test, None)
            for library, model in rivals.items()
        )
        print_row(case.table, [loss / measure("CatBoost", case)["loss"] for loss in (ours["loss"], *losses)])


if __name__ == "__main__":
    main()
