"""Test loss and one-thread CPU time of every library with no parameters, on the real tables.

It reads the folder that GPUGBDT_DATA names. Each peer's fit is kept in results/defaults and is not run again.
It fails if a target is missed over the tables under squared error or log loss.
"""

import argparse
import json
import sys
import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics

import gpugbdt
from bench.peers import OURS
from bench.tables import data_folder

CACHE = Path("results/defaults")
PEERS = ("CatBoost", "LightGBM")
MAX_LOSS, MAX_WORST_LOSS, MAX_TIME = 0.995, 1.05, 1 / 3
"""As multiples of CatBoost's."""
MAX_ROWS = 20_000

TUNING = """amazon_access vehicle_coupon kc_house concrete magic_telescope splice spambase satimage pol wind
movielens gss_wages hotel_rates telco_churn bird_strikes""".split()  # noqa: SIM905
SET_ASIDE = """online_shoppers health_expenses coil2000 sleep pg15_claim mpls_stops loan_rate boston
california bike_sharing au_injury_severity adult bank_marketing higgs_sample mammography flights_delay
covertype_15k sylva letter""".split()  # noqa: SIM905


class Case(NamedTuple):
    table: str
    loss: str = ""
    """Empty for squared error or log loss."""


OTHER_LOSSES = [
    Case("be_mtpl_freq", "poisson"),
    Case("bike_sharing", "poisson"),
    Case("au_injury_severity", "gamma"),
    Case("health_expenses", "gamma"),
    Case("au_car_claims", "tweedie"),
    Case("california", "quantile"),
    Case("health_expenses", "quantile"),
    Case("lambdarank", "ranking"),
]
LEVEL, POWER = 0.9, 1.5
OBJECTIVES = {
    "poisson": ({}, {"objective": "poisson"}, "Poisson"),
    "gamma": ({}, {"objective": "gamma"}, "Tweedie:variance_power=1.999"),
    "tweedie": ({}, {"objective": "tweedie"}, f"Tweedie:variance_power={POWER}"),
    "quantile": ({"quantile": LEVEL}, {"objective": "quantile", "alpha": LEVEL}, f"Quantile:alpha={LEVEL}"),
}
"""Our parameters, LightGBM's, and CatBoost's loss, which has no gamma."""


def split_table(case):
    """The training rows and the test rows, each as (X, y, qid), and whether y holds classes."""
    folder = data_folder() / "suite"
    folder = folder if (folder / f"{case.table}.parquet").exists() else folder.parent
    task = next(
        e["task"] for e in json.loads((folder / "catalog.json").read_text()) if e["name"] == case.table
    )
    X = pd.read_parquet(folder / f"{case.table}.parquet")
    y, has_classes = X.pop("target").to_numpy(), task in ("binary", "multiclass")
    y = np.unique(y, return_inverse=True)[1] if has_classes else y
    if task == "ranking":
        qid = X.pop("qid").to_numpy()
        return [(X[rows], y[rows], qid[rows]) for rows in (qid % 4 > 0, qid % 4 == 0)], False
    order, n_trained = np.random.default_rng(0).permutation(len(y)), min(len(y) * 3 // 4, MAX_ROWS)
    parts = order[:n_trained], order[n_trained : n_trained + MAX_ROWS]
    return [(X.iloc[rows], y[rows], None) for rows in parts], has_classes


def for_peer(X, library):
    """The peers refuse text, and CatBoost also refuses a missing level."""
    text = X.select_dtypes(exclude=["number", "bool"])
    if library == "CatBoost":
        text = text.astype(object).fillna("missing").astype(str)
    return X.assign(**text.astype("category"))


def untuned(library, case, has_classes, X, qid):
    """An estimator, and the keywords of its fit."""
    kind = "Ranker" if case.loss == "ranking" else "Classifier" if has_classes else "Regressor"
    ours, lightgbm_loss, catboost_loss = OBJECTIVES.get(case.loss, (None, {}, None))
    if library == "LightGBM":
        import lightgbm

        groups = {} if qid is None else {"group": np.unique(qid, return_counts=True)[1]}
        return getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbosity=-1, **lightgbm_loss), groups
    if library == "CatBoost":
        import catboost

        options = {"loss_function": catboost_loss} if catboost_loss else {}
        model = getattr(catboost, f"CatBoost{kind}")(
            thread_count=1, verbose=False, allow_writing_files=False, **options
        )
        return model, {"cat_features": list(X.select_dtypes("category"))} | (
            {} if qid is None else {"group_id": qid}
        )
    options = {} if ours is None else {"loss": case.loss, **ours}
    return getattr(gpugbdt, f"GBDT{kind}")(n_jobs=1, device="cpu", **options), {} if qid is None else {
        "qid": qid
    }


def held_out_loss(model, case, has_classes, X, y, qid):
    if has_classes:
        return metrics.log_loss(y, model.predict_proba(X), labels=model.classes_)
    predicted = model.predict(X)
    if case.loss == "ranking":
        queries = [qid == query for query in np.unique(qid) if np.sum(qid == query) > 1]
        return 1 - np.mean(
            [metrics.ndcg_score([2.0 ** y[rows] - 1], [predicted[rows]], k=10) for rows in queries]
        )
    if case.loss == "quantile":
        return metrics.mean_pinball_loss(y, predicted, alpha=LEVEL)
    if case.loss:
        return metrics.mean_tweedie_deviance(
            y, predicted, power={"poisson": 1, "gamma": 2}.get(case.loss, POWER)
        )
    return metrics.root_mean_squared_error(y, predicted)


def measure(library, case):
    path = CACHE / f"{library}-{case.table}-{case.loss}.json"
    if library != OURS and path.exists():
        return json.loads(path.read_text())
    ((X, y, qid), (X_test, *test)), has_classes = split_table(case)
    if library != OURS:
        X, X_test = for_peer(X, library), for_peer(X_test, library)
    model, keywords = untuned(library, case, has_classes, X, qid)
    if library == OURS:  # Numba compiles or loads its code in the first fit.
        type(model)(**model.get_params() | {"n_estimators": 2, "cv": 2}).fit(X, y, **keywords)
    start = time.process_time()
    model.fit(X, y, **keywords)
    result = {"seconds": time.process_time() - start}
    result["loss"] = float(held_out_loss(model, case, has_classes, X_test, *test))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(result))
    return result


def compare(case):
    """Our loss over each peer's, and our time over CatBoost's."""
    ours, *peers = (measure(library, case) for library in (OURS, *PEERS))
    ratios = [ours["loss"] / peer["loss"] for peer in peers] + [ours["seconds"] / peers[0]["seconds"]]
    print_row(", ".join(filter(None, case)), f"{ours['loss']:.4g}", ratios, f"{ours['seconds']:.1f}")
    return ratios


def print_row(name, loss, ratios, seconds):
    print(f"| {' | '.join([name, loss, *(f'{ratio:.3f}' for ratio in ratios), seconds])} |", flush=True)


def summarise(title, rows):
    means = [geometric_mean(column) for column in zip(*rows, strict=True)]
    print_row(f"**{title}**", "", means, "")
    return means


def main():
    groups = {"tuning": list(map(Case, TUNING)), "aside": list(map(Case, SET_ASIDE)), "losses": OTHER_LOSSES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups), help=f"of {', '.join(groups)}")
    chosen = parser.parse_args().groups
    if data_folder() is None or not all(find_spec(peer.lower()) for peer in PEERS):
        return "This needs LightGBM, CatBoost, and GPUGBDT_DATA to name a folder of tables."

    warnings.simplefilter("ignore", gpugbdt.ColumnWarning)
    ratios = " | ".join(f"Over {peer}'s" for peer in PEERS)
    print(f"| Table | Our loss | {ratios} | Time over CatBoost's | Our seconds |\n|{' --- |' * 6}")
    judged = []
    for name in chosen:
        rows = list(map(compare, groups[name]))
        summarise({"tuning": "Tuned on", "aside": "Set aside", "losses": "Other losses"}[name], rows)
        judged += [] if name == "losses" else rows
    if not judged:
        return 0
    loss, _, seconds = summarise("Squared error and log loss", judged)
    return int(loss > MAX_LOSS or seconds > MAX_TIME or max(row[0] for row in judged) > MAX_WORST_LOSS)


if __name__ == "__main__":
    sys.exit(main())
