"""Short fits and predictions that between them launch every CUDA kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpugbdt.arithmetic.fixed_point import MIN_NARROW_ROWS
from gpugbdt.arrays import Array
from gpugbdt.binning.passes import MIN_SAMPLE_ROWS
from gpugbdt.estimators.classifier import GBDTClassifier
from gpugbdt.estimators.fitted import MIN_GPU_ROWS
from gpugbdt.estimators.ranker import GBDTRanker
from gpugbdt.estimators.regressor import GBDTRegressor
from gpugbdt.estimators.survival import GBDTSurvival

FEW_ROWS = 2400
MANY_ROWS = max(MIN_NARROW_ROWS, 2 * MIN_SAMPLE_ROWS, MIN_GPU_ROWS)
"""Enough for 16-bit gradients, edges from a sample, and predicting a host table on the GPU."""


class Outcome(NamedTuple):
    model: Any
    exact: tuple[Array, ...] = ()
    """Results that are the same on every device, bit for bit."""
    close: tuple[Array, ...] = ()
    """SHAP values, whose sums are rounded in another order on a GPU."""


def checks(
    device: str, upload: Callable[[Array], Array], n_rows: int = MANY_ROWS
) -> dict[str, Callable[[], Outcome]]:
    """By name. `upload` puts an array on the device, so that even a few rows are predicted there."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 35)).astype(np.float32)
    X[:, 0], X[::9, 1] = random.integers(300, size=n_rows), np.nan
    y = X[:, 2] * X[:, 3] + X[:, 0] % 3
    labels, narrow, few = np.digitize(y, [0, 1]), X[:, :4], slice(FEW_ROWS)
    short: dict[str, Any] = {"device": device, "n_estimators": 2, "max_depth": 3}

    def regression() -> Outcome:
        model = GBDTRegressor(**short).fit(X[few], y[few], eval_set=[(X[:99], y[:99])])
        return Outcome(
            model, (model.predict(upload(X[few])), np.array(model.evals_result_["validation_0"]["rmse"]))
        )

    def categories() -> Outcome:
        model = GBDTRegressor(**short, categorical_features=[0], min_samples_leaf=9, reg_alpha=0.1)
        return Outcome(model.fit(narrow[few], y[few]))

    def classes_and_shap() -> Outcome:
        model = GBDTClassifier(**short, subsample=0.7, categorical_features=[0]).fit(X, labels)
        explained = model.shap_values(upload(X[:70])), model.shap_interactions(upload(X[:5]))
        return Outcome(model, (model.apply(X.astype(np.float64)), model.apply(X[:3])), explained)

    def vector_leaves() -> Outcome:
        model = GBDTClassifier(**short, multi_strategy="multi_output_tree").fit(narrow[few], labels[few])
        return Outcome(model, (model.predict_proba(upload(narrow[few])),))

    def named_columns() -> Outcome:
        columns = {"text": np.array(["a", "b", "c"])[labels], "count": labels, "real": y.astype(np.float64)}
        model = GBDTClassifier(**short).fit(columns, X[:, 2] > 0)
        one_row = {name: values[:1] for name, values in columns.items()}
        return Outcome(model, (model.predict_proba(columns), model.predict_proba(one_row)))

    def best_first() -> Outcome:
        model = GBDTClassifier(**short, max_leaf_nodes=5, max_bin=1000, min_samples_leaf=9).fit(narrow, y > 1)
        return Outcome(model, (model.predict_proba(narrow),))

    def drawn_thresholds() -> Outcome:
        model = GBDTRegressor(**short, splitter="random", categorical_features=[0], max_bin=300)
        return Outcome(model.fit(narrow, y))

    def rare_flags() -> Outcome:
        model = GBDTRegressor(**short, min_samples_leaf=9, colsample_bytree=0.5)
        return Outcome(model.fit(np.c_[narrow, X > 2.5, X < -2.5], y))

    def sampling_by_gradient() -> Outcome:
        model = GBDTClassifier(**short, subsample=0.3, sampling_method="gradient_based")
        # Few rows have wide histograms, and many have narrow ones.
        gains = model.fit(narrow[few], labels[few]).trees_table()["gain"]
        return Outcome(model.fit(narrow, labels), (gains,))

    def sparse_poisson() -> Outcome:
        stored = sparse.csr_matrix(np.where(X > 1, X, 0))
        model = GBDTRegressor(**short, loss="poisson").fit(stored, np.abs(y))
        return Outcome(model, (model.predict(stored), model.predict(stored[:3])))

    def quantiles() -> Outcome:
        return Outcome(GBDTRegressor(**short, loss="quantile", quantile=[0.2, 0.8]).fit(narrow, y))

    def huber() -> Outcome:
        return Outcome(
            GBDTRegressor(**short, loss="huber", subsample=0.5, colsample_bytree=0.5).fit(narrow, y)
        )

    def ranking() -> Outcome:
        return Outcome(GBDTRanker(**short).fit(narrow, labels, qid=np.arange(n_rows) // 40))

    def normal() -> Outcome:
        model = GBDTRegressor(**short, loss="normal").fit(narrow[few], y[few])
        return Outcome(model, model.predict(upload(narrow[few]), return_std=True))

    def survival(loss: str) -> Outcome:
        times = np.c_[np.abs(y) + 1, X[:, 4] > 0]
        model = GBDTSurvival(**short, loss=loss).fit(narrow[few], times[few])
        return Outcome(model, (model.predict_survival(upload(narrow[few]), [1.5, 3.0]),))

    def cox() -> Outcome:
        return survival("cox")

    def aft() -> Outcome:
        return survival("aft")

    def blend() -> Outcome:
        model = GBDTRegressor(**short, effort="high", cv=2, categorical_features=[0], reg_lambda=3)
        model.fit(narrow[few], y[few], np.abs(X[few, 5]))
        return Outcome(model, (model.predict(upload(narrow[few])), np.array(model.cv_score_)))

    tables = (regression, categories, classes_and_shap, named_columns, best_first, drawn_thresholds)
    losses = (sparse_poisson, quantiles, huber, ranking, vector_leaves, normal, cox, aft)
    others = (rare_flags, sampling_by_gradient, blend)
    return {check.__name__.replace("_", " "): check for check in (*tables, *losses, *others)}
