"""Tune with Optuna, which abandons poor trials through a callback. Needs optuna."""

import optuna
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from gpugbdt import Dataset, GBDTRegressor

X, y = make_friedman1(4000, noise=1.0, random_state=0)
X, X_test, y, y_test = train_test_split(X, y, random_state=0)
X, X_valid, y, y_valid = train_test_split(X, y, random_state=0)
# A Dataset is binned once, for all the trials.
training, validation = Dataset(X, y), Dataset(X_valid, y_valid)


def fit(parameters, callbacks=None):
    # Early stopping finds the number of rounds, so it need not be searched.
    model = GBDTRegressor(n_estimators=400, early_stopping_rounds=20, callbacks=callbacks, **parameters)
    return model.fit(training, eval_set=[validation])


def objective(trial):
    def prune(progress):
        if progress.rounds % 25 == 0:
            trial.report(progress.metrics["validation_0"]["rmse"], progress.rounds)
            if trial.should_prune():
                raise optuna.TrialPruned

    parameters = {
        "learning_rate": trial.suggest_float("learning_rate", 0.05, 0.3, log=True),
        "max_depth": trial.suggest_int("max_depth", 2, 6),
        "reg_lambda": trial.suggest_float("reg_lambda", 0.1, 100, log=True),
        "subsample": trial.suggest_float("subsample", 0.5, 1),
    }
    model = fit(parameters, callbacks=[prune])
    return model.evals_result_["validation_0"]["rmse"][model.best_iteration_]


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(
    sampler=optuna.samplers.TPESampler(seed=0), pruner=optuna.pruners.MedianPruner(n_warmup_steps=100)
)
study.optimize(objective, n_trials=20)

best = fit(study.best_params)
print(f"Pruned trials: {len(study.get_trials(states=[optuna.trial.TrialState.PRUNED]))} of 20")
print("Best:", {name: round(value, 3) for name, value in study.best_params.items()})
print(f"Test RMSE: {root_mean_squared_error(y_test, best.predict(X_test)):.3f} (the noise alone is 1)")
