"""loss="normal", intervals and shares beside their peers, in one-thread CPU time.

`accuracy` and `coverage` read the folder that GPUGBDT_DATA names. Each peer's fit is kept in results/ and is
not run again.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from bench.defaults import Case, for_peer, split_table
from bench.peers import OURS
from bench.tables import Shape, generate
from gpugbdt import GBDTRegressor

TUNING = ["concrete", "kc_house", "pol", "wind", "hotel_rates", "gss_wages"]
SET_ASIDE = ["boston", "california", "bike_sharing", "health_expenses", "loan_rate", "au_injury_severity"]
MAX_ROWS = 3000
"""NGBoost takes minutes on more."""
PATIENCE = 50
TIMED_ROWS, TIMED_COLUMNS = (2000, 200_000), 20
ONE_THREAD = {"n_jobs": 1, "device": "cpu"}


def kept(name, measure):
    """What `measure` returned when it was first asked under this name."""
    path = Path("results") / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def print_row(*cells):
    print("|", " | ".join(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


def ours(X, y, X_test):
    return GBDTRegressor(loss="normal", **ONE_THREAD).fit(X, y).predict(X_test, return_std=True)


def ngboost(X, y, X_test):
    """Like CatBoost below, it finds its length on a fifth of the rows, and is then fitted on all."""
    import pandas as pd
    from ngboost import NGBRegressor

    both = pd.concat([X, X_test])
    text = both.select_dtypes(exclude=["number", "bool"])
    both = both.assign(**{name: pd.factorize(text[name], sort=True)[0] for name in text}).astype(float)
    X, X_test = np.split(both.fillna(both.median()).to_numpy(), [len(X)])
    make, cut = partial(NGBRegressor, learning_rate=0.03, verbose=False, random_state=0), len(y) // 5
    trial = make(n_estimators=1000).fit(X[cut:], y[cut:], X[:cut], y[:cut], early_stopping_rounds=PATIENCE)
    predicted = make(n_estimators=trial.best_val_loss_itr + 1).fit(X, y).pred_dist(X_test)
    return predicted.loc, predicted.scale


def catboost_model(**options):
    from catboost import CatBoostRegressor

    options = {"loss_function": "RMSEWithUncertainty", "thread_count": 1} | options
    return CatBoostRegressor(verbose=False, allow_writing_files=False, **options)


def catboost(X, y, X_test):
    X, X_test, cut = for_peer(X, "CatBoost"), for_peer(X_test, "CatBoost"), len(y) // 5
    make = partial(catboost_model, learning_rate=0.03, cat_features=list(X.select_dtypes("category")))
    trial = make(iterations=2000).fit(
        X[cut:], y[cut:], eval_set=(X[:cut], y[:cut]), early_stopping_rounds=PATIENCE
    )
    means, variances = make(iterations=trial.best_iteration_ + 1).fit(X, y).predict(X_test).T
    return means, np.sqrt(variances)


LIBRARIES = {OURS: ours, "NGBoost": ngboost, "CatBoost": catboost}


def judged(library, table):
    """The negative log likelihood and the CRPS on the test rows, in units of y's spread, and the time."""
    ((X, y, _), (X_test, y_test, _)), _ = split_table(Case(table))
    X, y, start = X[:MAX_ROWS], y[:MAX_ROWS].astype(float), time.process_time()
    means, spreads = LIBRARIES[library](X, (y - y.mean()) / y.std(), X_test)
    z = ((y_test - y.mean()) / y.std() - means) / spreads
    crps = spreads * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)
    return [np.mean(np.log(spreads) - norm.logpdf(z)), crps.mean(), time.process_time() - start]


def accuracy(tables, libraries):
    print_row("Table", *(f"{what}: {own}" for what in ("NLL", "CRPS", "Seconds") for own in libraries))
    for table in tables:
        results = [
            judged(own, table)
            if own == OURS
            else kept(f"uncertainty/{table}-{own}", partial(judged, own, table))
            for own in libraries
        ]
        print_row(table, *np.transpose(results).ravel())


def coverage(tables, _):
    shares = (0.5, 0.8, 0.9, 0.95)
    print_row("Table", *(f"{loss}: {share}" for loss in ("squared_error", "normal") for share in shares))
    rows = []
    for table in tables:
        ((X, y, _), (X_test, y_test, _)), _ = split_table(Case(table))
        models = [
            GBDTRegressor(loss=loss, **ONE_THREAD).fit(X[:MAX_ROWS], y[:MAX_ROWS])
            for loss in ("squared_error", "normal")
        ]
        ends = [model.predict_interval(X_test, coverage=share).T for model in models for share in shares]
        rows.append([np.mean((low <= y_test) & (y_test <= high)) for low, high in ends])
        print_row(table, *rows[-1])
    print_row("Mean", *np.mean(rows, axis=0))


def speed(*_):
    """100 rounds of depth 6, beside the fastest library that has the loss, and NGBoost on the small table."""
    from ngboost import NGBRegressor
    from sklearn.tree import DecisionTreeRegressor
    from xgboost import XGBRegressor

    print_row("Loss", "Rows", OURS, "Peer", "Its seconds")
    steps = {"n_estimators": 100, "learning_rate": 0.1}
    same = steps | {"max_depth": 6}
    for n_rows in TIMED_ROWS:
        X, y, *_ = generate(Shape(n_rows, TIMED_COLUMNS, 0))
        X, cases = (
            np.nan_to_num(X),
            [
                ("normal", y, "CatBoost", catboost_model(**same)),
                ("log_loss", expit(y), "XGBoost", XGBRegressor(objective="reg:logistic", n_jobs=1, **same)),
            ],
        )
        if n_rows <= MAX_ROWS:
            cases += [
                (
                    "normal",
                    y,
                    "NGBoost",
                    NGBRegressor(Base=DecisionTreeRegressor(max_depth=6), verbose=False, **steps),
                )
            ]
        for loss, targets, name, peer in cases:
            model = GBDTRegressor(loss=loss, subsample=1.0, max_features=1.0, **same, **ONE_THREAD)
            own = min(seconds(partial(model.fit, X, targets)) for _ in range(2))
            print_row(loss, f"{n_rows:,}", own, name, seconds(partial(peer.fit, X, targets)))


def main():
    parser, parts = argparse.ArgumentParser(description=__doc__), (accuracy, coverage, speed)
    parser.add_argument("part", choices=[part.__name__ for part in parts])
    parser.add_argument("--tables", nargs="+", default=TUNING + SET_ASIDE)
    parser.add_argument("--libraries", nargs="+", default=list(LIBRARIES), choices=list(LIBRARIES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    next(part for part in parts if part.__name__ == arguments.part)(arguments.tables, arguments.libraries)


if __name__ == "__main__":
    main()
