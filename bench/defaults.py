"""Test loss and one-thread CPU time of every library with no parameters, on the real tables.

It reads the folder that GPUGBDT_DATA names. Each peer's fit is kept in results/defaults and is not run again.
With --high it also fits effort="high". It fails if a target is missed under squared error or log loss.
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
HIGH = f"{OURS}, high"
TARGETS = {OURS: (0.995, 1.05, 1 / 3), HIGH: (0.975, 1.02, 2.0)}
"""The most for the mean loss, the worst loss and the mean time, as multiples of CatBoost's."""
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
    return getattr(gpugbdt, f"GBDT{kind}")(
        n_jobs=1, device="cpu", **options, effort="high" if library == HIGH else "normal"
    ), {} if qid is None else {"qid": qid}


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
    if library in PEERS and path.exists():
        return json.loads(path.read_text())
    ((X, y, qid), (X_test, *test)), has_classes = split_table(case)
    if library in PEERS:
        X, X_test = for_peer(X, library), for_peer(X_test, library)
    model, keywords = untuned(library, case, has_classes, X, qid)
    if library not in PEERS:  # Numba compiles or loads its code in the first fit.
        type(model)(**model.get_params() | {"n_estimators": 2, "cv": 2}).fit(X, y, **keywords).predict(X_test)
    start = time.process_time()
    model.fit(X, y, **keywords)
    fitted = time.process_time()
    loss = float(held_out_loss(model, case, has_classes, X_test, *test))
    again = time.process_time()
    model.predict(X_test)
    result = {"seconds": fitted - start, "loss": loss, "predict": time.process_time() - again}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(result))
    return result


def compare(case, libraries):
    """Each library's loss and time over CatBoost's, and a blend's time to predict over the default's."""
    catboost, results = measure("CatBoost", case), [measure(library, case) for library in libraries]
    row = [own[key] / catboost[key] for own in results for key in ("loss", "seconds")]
    row += [results[-1]["predict"] / results[-2]["predict"]] if HIGH in libraries else []
    print_row(", ".join(filter(None, case)), row)
    return row


def print_row(name, ratios):
    print(f"| {name} | {' | '.join(f'{ratio:.3f}' for ratio in ratios)} |", flush=True)


def summarise(title, rows):
    means = [geometric_mean(column) for column in zip(*rows, strict=True)]
    print_row(f"**{title}**", means)
    return means


def draw_chart(rows, libraries, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes, columns = figure.subplots(), np.transpose(rows)
    for number, library in enumerate(libraries):
        losses, seconds = columns[2 * number], columns[2 * number + 1]
        axes.scatter(seconds, losses, s=12, alpha=0.4, color=f"C{number}")
        axes.scatter(
            geometric_mean(seconds),
            geometric_mean(losses),
            s=110,
            color=f"C{number}",
            label=library,
            zorder=3,
        )
    axes.scatter(1, 1, s=110, color="black", label="CatBoost", zorder=3)
    axes.set(xscale="log", xlabel="Fit time over CatBoost's", ylabel="Test loss over CatBoost's")
    axes.set_title("Each table, and large: the geometric mean", fontsize="medium")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(color="0.9")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def main():
    groups = {"tuning": list(map(Case, TUNING)), "aside": list(map(Case, SET_ASIDE)), "losses": OTHER_LOSSES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups), help=f"of {', '.join(groups)}")
    parser.add_argument("--high", action="store_true", help='also fit effort="high", and draw the chart')
    options = parser.parse_args()
    if data_folder() is None or not all(find_spec(peer.lower()) for peer in PEERS):
        return "This needs LightGBM, CatBoost, and GPUGBDT_DATA to name a folder of tables."

    warnings.simplefilter("ignore", gpugbdt.ColumnWarning)
    libraries = ["LightGBM", OURS, *[HIGH] * options.high]
    columns = [f"{library}: {key}" for library in libraries for key in ("loss", "time")] + [
        "Predict"
    ] * options.high
    print(f"| Table | {' | '.join(columns)} |\n|{' --- |' * (1 + len(columns))}")
    judged = []
    for name in options.groups:
        rows = [compare(case, libraries) for case in groups[name]]
        summarise({"tuning": "Tuned on", "aside": "Set aside", "losses": "Other losses"}[name], rows)
        judged += [] if name == "losses" else rows
    if not judged:
        return 0
    means, worst = summarise("Squared error and log loss", judged), np.max(judged, axis=0)
    if options.high:
        draw_chart(judged, libraries, CACHE.parent / "accuracy.png")
    reached = {own: (means[2 * at], worst[2 * at], means[2 * at + 1]) for at, own in enumerate(libraries)}
    return int(any(np.any(np.greater(reached[own], TARGETS[own])) for own in libraries[1:]))


if __name__ == "__main__":
    sys.exit(main())
