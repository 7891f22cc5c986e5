"""Log a fit's parameters, curves and model with MLflow, and load the model back. Needs mlflow and pandas."""

import mlflow
import numpy as np
import pandas as pd

import gpugbdt

# Made-up orders, with a column of text.
random, n_rows = np.random.default_rng(0), 3000
orders = pd.DataFrame({"km": random.uniform(1, 30, n_rows), "van": random.choice(["small", "large"], n_rows)})
minutes = 10 + orders["km"] * orders["van"].map({"small": 2, "large": 3}) + random.normal(0, 3, n_rows)
X, y, X_valid, y_valid = orders[:2000], minutes[:2000], orders[2000:], minutes[2000:]

mlflow.set_tracking_uri("sqlite:///mlflow.db")
with mlflow.start_run() as run:
    model = gpugbdt.GBDTRegressor(learning_rate=0.2, early_stopping_rounds=5)
    model.fit(X, y, eval_set=(X_valid, y_valid))
    mlflow.log_params(model.parameters_)
    mlflow.log_metric("best_score", model.best_score_)
    for step, value in enumerate(model.evals_result_["validation_0"]["rmse"]):
        mlflow.log_metric("valid_rmse", value, step=step)

    # MLflow saves with skops, which loads only the classes that it is told to trust. The trees are plain
    # data, so that is the estimator's own class, and any callback or splitter that you gave it.
    logged = mlflow.sklearn.log_model(
        model,
        name="model",
        input_example=X[:3],
        skops_trusted_types=["gpugbdt.estimators.regressor.GBDTRegressor"],
        pip_requirements=[f"gpugbdt=={gpugbdt.__version__}", "pandas", "skops"],
    )

curve = mlflow.MlflowClient().get_metric_history(run.info.run_id, "valid_rmse")
served = mlflow.pyfunc.load_model(logged.model_uri)
print(f"Rounds logged: {len(curve)}")
print(f"Largest difference after loading: {abs(served.predict(X_valid) - model.predict(X_valid)).max()}")
