"""Many classes, beside XGBoost's vector leaves. Times are process times on one thread.

python -m bench.outputs               100 classes, on a small and a large table
python -m bench.outputs --defaults    both strategies' default fits, on the tables of GPUGBDT_DATA
python -m bench.outputs --memory      the peak memory of 1,000 classes on 100,000 rows
"""

import argparse
import resource
import time
from functools import partial
from operator import itemgetter

import numpy as np
from sklearn.metrics import log_loss

from bench.tables import Shape, generate, read_table, split
from gpugbdt import GBDTClassifier

VECTORS = {"multi_strategy": "multi_output_tree", "n_jobs": 1}
N_CLASSES, N_COLUMNS, TEST_ROWS = 100, 40, 20_000
REAL_TABLES = ("suite/satimage", "covertype_15k", "mnist_5k", "letter")


def timed(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def report(name, model, train, test):
    fitting, _ = timed(partial(model.fit, train.X, train.y))
    predicting, probabilities = min(
        (timed(partial(model.predict_proba, test.X)) for _ in range(3)), key=itemgetter(0)
    )
    one_row = min(timed(partial(model.predict_proba, test.X[:1]))[0] for _ in range(100))
    loss = log_loss(test.y, probabilities / probabilities.sum(axis=1, keepdims=True), labels=model.classes_)
    print(
        f"  {name:<20} fit {fitting:7.2f} s   predict {1e3 * predicting:7.1f} ms   "
        f"one row {1e6 * one_row:5.0f} µs   log loss {loss:.4f}",
        flush=True,
    )
    return loss


def beside_xgboost(n_rows, rounds):
    """XGBoost keeps its defaults. We take its rate of 0.3, and the fewest rounds that reach its loss."""
    from xgboost import XGBClassifier

    shape = Shape(n_rows, N_COLUMNS, N_CLASSES)
    train, test = generate(shape), generate(shape._replace(rows=TEST_ROWS), first_row=n_rows)
    print(f"{n_rows:,} rows, {N_CLASSES} classes")
    loss = report(f"xgboost, {rounds} rounds", XGBClassifier(**VECTORS, n_estimators=rounds), train, test)
    ours = GBDTClassifier(**VECTORS, n_estimators=5 * rounds, learning_rate=0.3, device="cpu")
    curve = ours.fit(train.X, train.y, eval_set=[(test.X, test.y)]).evals_result_["validation_0"]["log_loss"]
    needed = 1 + int(np.argmin(np.maximum(curve, loss)))
    report(f"gpugbdt, {needed} rounds", ours.set_params(n_estimators=needed), train, test)
    report("gpugbdt, defaults", GBDTClassifier(n_jobs=1, device="cpu"), train, test)


def compare_defaults():
    for name in REAL_TABLES:
        train, test = split(read_table(name), 0)
        print(f"{name}, {train.classes} classes")
        for strategy in ("multi_output_tree", "one_output_per_tree"):
            report(strategy, GBDTClassifier(multi_strategy=strategy, n_jobs=1, device="cpu"), train, test)


def measure_memory(rounds):
    X = generate(Shape(100_000, N_COLUMNS, 0)).X
    y = np.argsort(np.argsort(X[:, 0] + X[:, 4])) // 100
    seconds, _ = timed(partial(GBDTClassifier(**VECTORS, n_estimators=rounds, device="cpu").fit, X, y))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"1,000 classes, 100,000 rows, {rounds} rounds: {seconds:.0f} s, {peak / 1e9:.2f} GB at the peak")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", nargs="+", type=int, default=[3_000, 50_000])
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--defaults", action="store_true")
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    # This compiles the kernels.
    rows = np.eye(3), [0, 1, 2]
    GBDTClassifier(**VECTORS, n_estimators=1, device="cpu").fit(*rows, eval_set=[rows]).predict_proba(rows[0])
    if options.memory:
        measure_memory(options.rounds)
    elif options.defaults:
        compare_defaults()
    else:
        for n_rows in options.rows:
            beside_xgboost(n_rows, options.rounds)


if __name__ == "__main__":
    main()
