"""Time an imported model beside the library that trained it: `python -m bench.imported`."""

import time

import lightgbm
import numpy as np
import xgboost
from sklearn import ensemble
from threadpoolctl import threadpool_limits

import gpugbdt

N_TREES, N_FEATURES, N_ROWS = 300, 20, 100_000


def seconds(call, argument, repeats):
    """Processor time for a call, as the best of three runs."""
    runs = []
    for _ in range(3):
        start = time.process_time()
        for _ in range(repeats):
            call(argument)
        runs.append((time.process_time() - start) / repeats)
    return min(runs)


def main():
    random = np.random.default_rng(0)
    X = random.normal(size=(N_ROWS, N_FEATURES))
    y = np.sin(X[:, :10]).sum(axis=1) + X[:, 10] * X[:, 11] + random.normal(size=N_ROWS)
    sources = [
        xgboost.XGBRegressor(n_estimators=N_TREES, n_jobs=1),
        lightgbm.LGBMRegressor(n_estimators=N_TREES, n_jobs=1, verbose=-1),
        ensemble.HistGradientBoostingRegressor(max_iter=N_TREES, early_stopping=False),
    ]
    for source in sources:
        ours = gpugbdt.import_model(source.fit(X[:5000], y[:5000])).set_params(n_jobs=1, device="cpu")
        # Each library's quickest call, which skips its estimator's checks.
        booster = (
            source.get_booster() if hasattr(source, "get_booster") else getattr(source, "booster_", source)
        )
        calls = getattr(booster, "inplace_predict", booster.predict), ours.predict
        row = [f"{seconds(call, X[:1], 100) * 1e6:,.0f} µs" for call in calls]
        table = [f"{seconds(call, X, 1):.2f} s" for call in calls]
        importing = f"{seconds(gpugbdt.import_model, source, 1):.2f} s"
        print("|", " | ".join([type(source).__name__, importing, *row, *table]), "|")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
