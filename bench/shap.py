"""SHAP values beside XGBoost, on one model that both hold. A ratio is XGBoost's time over ours.

python -m bench.shap                 on the CPU
python -m bench.shap --device cuda   on a million rows of a CuPy array
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import xgboost

from bench.machines import Gpu, Host
from bench.peers import Gpugbdt, Settings
from bench.tables import Shape, generate
from gpugbdt.arrays import to_host
from gpugbdt.export import to_xgboost

CHECKED_ROWS = 200
PEER_CELLS = 2**29
"""XGBoost is given rows in parts of this many values, so that both results fit in memory."""


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--features", nargs="+", type=int, default=[28, 2000])
    parser.add_argument("--rows", type=int, help="to explain: 1,000 on the CPU and 1,000,000 on a GPU")
    parser.add_argument("--training-rows", type=int, help="50,000 on the CPU and 400,000 on a GPU")
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--depth", type=int, default=8)
    parser.add_argument("--threads", type=int, default=Settings._field_defaults["threads"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--interactions", action="store_true")
    return parser.parse_args()


def load_in_xgboost(model, settings):
    with tempfile.TemporaryDirectory() as folder:
        to_xgboost(model, Path(folder) / "model.json")
        parameters = {"device": settings.device, "nthread": settings.threads}
        return xgboost.Booster(parameters, model_file=Path(folder) / "model.json")


def compare(n_features, options, machine):
    is_gpu = options.device == "cuda"
    settings = Settings(options.trees, options.depth, device=options.device, threads=options.threads)
    shape = Shape(options.training_rows or (400_000 if is_gpu else 50_000), n_features, 2)
    model = Gpugbdt().fit(generate(shape, machine.xp), settings)
    booster = load_in_xgboost(model, settings)
    n_rows = options.rows or (1_000_000 if is_gpu else 1_000)
    X = generate(shape._replace(rows=n_rows), machine.xp, first_row=shape.rows).X
    print(f"{n_features:,} features, {len(model.trees_table()['tree']):,} nodes, {n_rows:,} rows", flush=True)

    ours = model.shap_interactions if options.interactions else model.shap_values
    flag = {"pred_interactions" if options.interactions else "pred_contribs": True}
    predict = partial(booster.predict, **flag)
    first_seconds, values = machine.timed(lambda: ours(X[:CHECKED_ROWS]))
    difference = abs(to_host(values) - predict(xgboost.DMatrix(X[:CHECKED_ROWS]))).max()
    print(f"  first call {first_seconds:.2f} s, largest difference {difference:.1e}", flush=True)

    machine.release()
    our_seconds = statistics.median(machine.timed(lambda: ours(X))[0] for _ in range(options.repeats))
    print(f"  gpugbdt {our_seconds:9.4f} s", flush=True)
    if is_gpu:
        # XGBoost's result lands on the host, so ours is also timed with that trip.
        seconds = machine.timed(lambda: to_host(ours(X)))[0]
        print(f"  gpugbdt {seconds:9.4f} s with the result copied to the host", flush=True)
    machine.release()
    step = max(1, PEER_CELLS // values[0].size)
    parts = [X[first : first + step] for first in range(0, n_rows, step)]
    # Building XGBoost's matrix is not counted.
    their_seconds = statistics.median(
        sum(machine.timed(partial(predict, xgboost.DMatrix(part)))[0] for part in parts)
        for _ in range(options.repeats)
    )
    print(f"  XGBoost {their_seconds:9.4f} s, ratio {their_seconds / our_seconds:.1f}", flush=True)


def main():
    options = parse_options()
    machine = Gpu() if options.device == "cuda" else Host()
    print(f"{machine.name}; XGBoost {xgboost.__version__}; {options.trees} trees of depth {options.depth}")
    for n_features in options.features:
        compare(n_features, options, machine)
        machine.release()


if __name__ == "__main__":
    main()
