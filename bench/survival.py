"""GBDTSurvival beside XGBoost and scikit-survival, in one-thread CPU time.

`accuracy` uses the tables that scikit-survival ships. Each peer's fit is kept in results/ and is not run
again.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np

import gpugbdt
from bench.peers import OURS
from bench.tables import Shape, generate
from bench.uncertainty import ONE_THREAD, PATIENCE, TIMED_COLUMNS, TIMED_ROWS, kept, print_row, seconds

TUNING, SET_ASIDE = ["gbsg2", "whas500", "veterans_lung_cancer"], ["aids", "breast_cancer", "flchain"]
SPLITS = 5


def read_table(name):
    """With one column for each level, a gap as the median, and an event on day 0 at noon."""
    from sksurv import datasets
    from sksurv.column import encode_categorical

    X, y = getattr(datasets, f"load_{name}")()
    # The cause of death gives the event away.
    X = encode_categorical(X.drop(columns="chapter", errors="ignore")).astype(float)
    events, times = (y[field] for field in y.dtype.names)
    return X.fillna(X.median()).to_numpy(), np.c_[np.maximum(times, 0.5), events]


def ours(loss, X, y, X_test):
    return gpugbdt.GBDTSurvival(loss=loss, **ONE_THREAD).fit(X, y).predict(X_test)


def xgboost_rows(loss, X, y):
    from xgboost import DMatrix

    times, events = y.T
    if loss == "cox":
        return DMatrix(X, np.where(events, times, -times), nthread=1)
    return DMatrix(X, label_lower_bound=times, label_upper_bound=np.where(events, times, np.inf), nthread=1)


def xgboost(loss, X, y, X_test):
    """Its defaults overfit, so it gets smaller trees and steps, and the length that five folds choose."""
    import xgboost

    options = {"objective": f"survival:{loss}", "eta": 0.05, "max_depth": 3, "subsample": 0.8, "nthread": 1}
    options |= {"base_score": np.median(y[:, 0])} if loss == "aft" else {}
    rows = xgboost_rows(loss, X, y)
    curve = xgboost.cv(options, rows, 1000, nfold=5, early_stopping_rounds=PATIENCE)
    scores = xgboost.train(options, rows, len(curve)).predict(xgboost.DMatrix(X_test), output_margin=True)
    return scores if loss == "cox" else -scores


def scikit_survival(X, y, X_test):
    from sksurv.ensemble import GradientBoostingSurvivalAnalysis
    from sksurv.util import Surv

    model = GradientBoostingSurvivalAnalysis(random_state=0)
    return model.fit(X, Surv.from_arrays(y[:, 1] > 0, y[:, 0])).predict(X_test)


LIBRARIES = {
    **{f"{OURS} {loss}": partial(ours, loss) for loss in ("cox", "aft")},
    **{f"XGBoost {loss}": partial(xgboost, loss) for loss in ("cox", "aft")},
    "scikit-survival": scikit_survival,
}


def judged(library, table):
    """The concordance on a fifth of the rows and the time of a fit, as means over the five fifths."""
    from sksurv.metrics import concordance_index_censored

    (X, y), results = read_table(table), []
    fifths = np.random.default_rng(0).permutation(len(y)) % SPLITS
    for is_test in fifths == np.arange(SPLITS)[:, None]:
        start = time.process_time()
        risks = LIBRARIES[library](X[~is_test], y[~is_test], X[is_test])
        spent = time.process_time() - start
        results.append([concordance_index_censored(y[is_test, 1] > 0, y[is_test, 0], risks)[0], spent])
    return np.mean(results, axis=0).tolist()


def accuracy(tables, libraries):
    print_row("Table", *(f"{what}: {own}" for what in ("Concordance", "Seconds") for own in libraries))
    rows = []
    for table in tables:
        results = [
            judged(own, table)
            if own.startswith(OURS)
            else kept(f"survival/{table}-{own}", partial(judged, own, table))
            for own in libraries
        ]
        rows.append(np.transpose(results).ravel())
        print_row(table, *rows[-1])
    print_row("Mean", *np.mean(rows, axis=0))


def speed(*_):
    """100 rounds of depth 6, with half of the rows censored."""
    import xgboost

    def fit_peer(loss, X, y):
        options = {"objective": f"survival:{loss}", "eta": 0.1, "max_depth": 6, "nthread": 1}
        xgboost.train(options, xgboost_rows(loss, X, y), 100)

    print_row("Loss", "Rows", OURS, "XGBoost")
    same = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.1, "subsample": 1.0, "max_features": 1.0}
    for n_rows in TIMED_ROWS:
        X, signal, *_ = generate(Shape(n_rows, TIMED_COLUMNS, 0))
        times = np.exp(signal / 3)
        ends = np.random.default_rng(0).permutation(times)
        y = np.c_[np.minimum(times, ends), times <= ends]
        for loss in ("cox", "aft"):
            fits = gpugbdt.GBDTSurvival(loss=loss, **same, **ONE_THREAD).fit, partial(fit_peer, loss)
            print_row(loss, f"{n_rows:,}", *(min(seconds(partial(f, X, y)) for _ in range(2)) for f in fits))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "speed"])
    parser.add_argument("--tables", nargs="+", default=TUNING + SET_ASIDE)
    parser.add_argument("--libraries", nargs="+", default=list(LIBRARIES), choices=list(LIBRARIES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    (accuracy if arguments.part == "accuracy" else speed)(arguments.tables, arguments.libraries)


if __name__ == "__main__":
    main()
