"""Time SHAP values against a background, beside shap's: `python -m bench.background_shap`."""

import numpy as np
from threadpoolctl import threadpool_limits

from bench.imported import seconds
from gpugbdt import GBDTRegressor, export

N_TREES, N_FEATURES, N_BACKGROUND = 200, 20, 100


def main():
    random = np.random.default_rng(0)
    X = random.normal(size=(10_000, N_FEATURES))
    y = np.sin(X[:, :10]).sum(axis=1) + X[:, 10] * X[:, 11] + random.normal(size=len(X))
    model = GBDTRegressor(n_estimators=N_TREES, max_depth=6, device="cpu", n_jobs=1).fit(X, y)
    background = X[-N_BACKGROUND:]
    explainer = export.to_shap(model, data=background)
    calls = (
        lambda rows: model.shap_values(rows, background=background),
        lambda rows: explainer.shap_values(rows, check_additivity=False),
    )
    for n_rows, repeats in ((1, 10), (1000, 1)):
        times = [f"{seconds(call, X[:n_rows], repeats) * 1e3:,.1f} ms" for call in calls]
        print("|", " | ".join([f"{n_rows:,}", *times]), "|")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
