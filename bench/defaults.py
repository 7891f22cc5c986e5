"""Test loss and one-thread CPU time of every library with no parameters, on the real tables.

It reads the folder that GPUGBDT_DATA names. Each fit is kept in results/defaults and is not run again,
so a run can be stopped and resumed; ours are run again when the files of the rule change.
It fails if a target is missed over both halves together.
"""

import argparse
import hashlib
import json
import sys
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from bench.peers import OURS, Estimator, held_out_loss
from bench.tables import Table, data_folder
from gpugbdt import GBDTClassifier, GBDTRegressor
from gpugbdt.fitting import defaults, tree_rules
from gpugbdt.fitting import target_tails as tails

CACHE = Path("results/defaults")
PEERS = {"XGBoost": 1.0, "LightGBM": 1.0, "CatBoost": 1.01}
"""The most that our loss may be, as a multiple of each one's."""
MAX_TIME = 0.5
"""As a multiple of CatBoost's."""

TUNING = (
    "boston",
    "california",
    "higgs_sample",
    "mammography",
    "bank_marketing",
    "flights_delay",
    "covertype_15k",
)
HELD_OUT = ("bike_sharing", "au_injury_severity", "adult", "sylva", "letter", "mnist_5k")
OUTSIDE = ("au_car_claims", "be_mtpl_freq", "agaricus")
"""In neither half: claims of almost pure noise under squared error, and a table with no noise at all."""

ROWS = {"flights_delay": 50_000, "be_mtpl_freq": 50_000}
SPLITS = {"mnist_5k": 1, "au_car_claims": 2, "be_mtpl_freq": 2, "agaricus": 1}
"""Fewer rows or splits, for every library, where CatBoost takes longest. --full lifts both limits."""


def read_frame(name, rows):
    """The table as it is stored, with classes numbered: so many random rows, or all."""
    entry = next(e for e in json.loads((data_folder() / "catalog.json").read_text()) if e["name"] == name)
    frame = pd.read_parquet(data_folder() / entry["file"])
    if rows:
        frame = frame.sample(rows, random_state=0)
    y, classes = frame.pop("target").to_numpy(), 0
    if entry["task"] in ("binary", "multiclass"):
        labels, y = np.unique(y, return_inverse=True)
        classes = len(labels)
    return Table(frame, y, classes, tuple(entry["categorical_columns"]))


def split_frame(table, seed):
    order = np.random.default_rng(seed).permutation(len(table.y))
    parts = order[len(order) // 5 :], order[: len(order) // 5]
    return [table._replace(X=table.X.iloc[rows], y=table.y[rows]) for rows in parts]


def as_categories(table, library):
    """The peers refuse text, and CatBoost also refuses a missing level."""
    text = table.X[list(table.categorical)]
    if library == "CatBoost":
        text = text.fillna("missing")
    return table._replace(X=table.X.assign(**text.astype("category")))


def untuned(library, is_classifier):
    if library == "XGBoost":
        from xgboost import XGBClassifier, XGBRegressor

        return (XGBClassifier if is_classifier else XGBRegressor)(n_jobs=1, enable_categorical=True)
    if library == "LightGBM":
        from lightgbm import LGBMClassifier, LGBMRegressor

        return (LGBMClassifier if is_classifier else LGBMRegressor)(n_jobs=1, verbosity=-1)
    if library == "CatBoost":
        from catboost import CatBoostClassifier, CatBoostRegressor

        kind = CatBoostClassifier if is_classifier else CatBoostRegressor
        return kind(thread_count=1, verbose=False, allow_writing_files=False)
    return (GBDTClassifier if is_classifier else GBDTRegressor)(n_jobs=1, device="cpu")


@cache
def rule_digest():
    sources = [Path(module.__file__).read_bytes() for module in (defaults, tails, tree_rules)]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]


def measure(library, name, rows, seed):
    path = CACHE / f"{library}{rule_digest() if library == OURS else ''}-{name}-{rows or 'all'}-{seed}.json"
    if not path.exists():
        table = read_frame(name, rows)
        train, test = split_frame(table if library == OURS else as_categories(table, library), seed)
        model = untuned(library, bool(table.classes))
        keywords = {"cat_features": list(table.categorical)} if library == "CatBoost" else {}
        if library == OURS:  # Numba compiles or loads its code in the first fit.
            untuned(OURS, bool(table.classes)).set_params(n_estimators=2).fit(train.X, train.y)
        start = time.process_time()
        model.fit(train.X, train.y, **keywords)
        seconds = time.process_time() - start
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"loss": held_out_loss(Estimator(), model, test), "seconds": seconds}))
    return json.loads(path.read_text())


def compare(name, n_splits, is_full):
    """Our loss over each peer's, and our time over CatBoost's, as geometric means over the splits."""
    rows = None if is_full else ROWS.get(name)
    seeds = range(n_splits if is_full else min(n_splits, SPLITS.get(name, n_splits)))
    fits = {library: [measure(library, name, rows, seed) for seed in seeds] for library in (OURS, *PEERS)}

    def mean(library, key):
        return geometric_mean(fit[key] for fit in fits[library])

    ours, theirs = mean(OURS, "seconds"), mean("CatBoost", "seconds")
    ratios = [mean(OURS, "loss") / mean(peer, "loss") for peer in PEERS] + [ours / theirs]
    print_row(name, len(seeds), f"{mean(OURS, 'loss'):.4g}", ratios, f"{ours:.1f}, {theirs:.1f}")
    return ratios


def print_row(name, splits, loss, ratios, seconds):
    cells = [name, str(splits), loss, *(f"{ratio:.3f}" for ratio in ratios), seconds]
    print(f"| {' | '.join(cells)} |", flush=True)


def summarise(title, rows):
    means = [geometric_mean(column) for column in zip(*rows, strict=True)]
    print_row(f"**{title}**", "", "", means, "")
    return means


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--full", action="store_true", help="all rows and splits of every table")
    options = parser.parse_args()
    if data_folder() is None or not all(find_spec(peer.lower()) for peer in PEERS):
        return "This needs XGBoost, LightGBM, CatBoost, and GPUGBDT_DATA to name a folder of tables."

    ratios = " | ".join(f"Over {peer}'s" for peer in PEERS)
    print(f"| Table | Splits | Our loss | {ratios} | Time over CatBoost's | Seconds: ours, its |")
    print(f"|{' --- |' * 8}")
    both = []
    for title, names in (("Tuning half", TUNING), ("Held-out half", HELD_OUT)):
        rows = [compare(name, options.splits, options.full) for name in names]
        summarise(title, rows)
        both += rows
    means = summarise("Both halves", both)
    for name in OUTSIDE:
        compare(name, options.splits, options.full)
    return int(any(mean > most for mean, most in zip(means, [*PEERS.values(), MAX_TIME], strict=True)))


if __name__ == "__main__":
    sys.exit(main())
