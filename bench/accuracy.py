"""Test loss beside XGBoost at equal settings on real tables, as a mean of five splits.

It reads the folder that GPUGBDT_DATA names, and fails if a loss is more than 1% above XGBoost's.
"""

import argparse
import sys

import numpy as np
from scipy import stats

from bench.peers import Gpugbdt, Settings, XGBoost, held_out_loss, installed
from bench.tables import data_folder, read_table, split

TABLES = ("higgs_sample", "covertype_15k", "california")
MAX_RATIO = 1.01


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=TABLES, help="only their numeric columns are used")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--depth", type=int, default=6)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=Settings._field_defaults["threads"])
    options = parser.parse_args()
    libraries = installed([Gpugbdt(), XGBoost()])
    if data_folder() is None or len(libraries) < 2:
        return "This needs XGBoost, and GPUGBDT_DATA to name a folder of tables."

    settings = Settings(options.trees, options.depth, device=options.device, threads=options.threads)
    print(f"{settings}\n\n| Table | Loss | gpugbdt | XGBoost | Ratio | Its standard error |\n|{' --- |' * 6}")
    ratios = []
    for name in options.tables:
        table = read_table(name, numeric_only=True)
        losses = [
            [held_out_loss(library, library.fit(train, settings), test) for library in libraries]
            for train, test in (split(table, seed) for seed in range(options.splits))
        ]
        ours, theirs = np.mean(losses, axis=0)
        ratios.append(ours / theirs)
        error = stats.sem(np.divide(*np.transpose(losses)))
        loss = "log loss" if table.classes else "squared error"
        print(f"| {name} | {loss} | {ours:.5g} | {theirs:.5g} | {ratios[-1]:.4f} | {error:.4f} |", flush=True)
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
