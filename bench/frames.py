"""Fit and predict on the CPU from frames, dicts and a sparse matrix, beside XGBoost and LightGBM.

A peer that takes no text, or no such container, is timed with the conversion that its user has to write.
A ratio is a peer's time over ours. A quick look:  python -m bench.frames --scale 0.1
"""

import argparse
from functools import partial
from types import SimpleNamespace

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import xgboost
from scipy import sparse

from bench.machines import Host
from bench.peers import Gpugbdt, LightGBM, Settings, XGBoost, held_out_loss
from gpugbdt.backends.selection import select_backend
from gpugbdt.binning.passes import apply_bins, choose_bins
from gpugbdt.tables.inference import infer
from gpugbdt.tables.reader import TableReader
from gpugbdt.tables.sources import open_source

HOST = Host()
LEVELS = (4, 12, 50, 200)
CALLS = 200
"""Of a prediction for one row, in one timing."""


def mixed_frame(n_rows, seed):
    """12 floats with gaps, 4 integers and 4 text columns, and a target."""
    effects, generator = np.random.default_rng(0), np.random.default_rng(seed)
    reals, counts = generator.normal(size=(12, n_rows)), generator.poisson(5, (4, n_rows))
    y = reals[0] * reals[1] + np.sin(reals[2]) + 0.2 * counts[0] + generator.normal(size=n_rows)
    reals[generator.random(reals.shape) < 0.02] = np.nan
    columns = {f"real{n}": real for n, real in enumerate(reals)} | {
        f"count{n}": c for n, c in enumerate(counts)
    }
    for size in LEVELS:
        codes = generator.integers(0, size, n_rows)
        y += 0.5 * effects.normal(size=size)[codes]
        columns[f"text{size}"] = np.array([f"level {code}" for code in range(size)], object)[codes]
    return pd.DataFrame(columns), y


def sparse_matrix(n_rows, seed):
    generator = np.random.default_rng(seed)
    X = sparse.random_array((n_rows, 10_000), density=0.001, format="csr", dtype=np.float32, rng=generator)
    slopes = np.random.default_rng(0).normal(size=10_000) * (np.arange(10_000) < 100) * 10
    return sparse.csr_matrix(X), X @ slopes + generator.normal(size=n_rows)


class Peer:
    """Takes text only as the category type of a frame, with the same levels at fit and predict."""

    def __init__(self, library):
        self.library, self.name, self.types = library, library.name, None

    def converted(self, X):
        if sparse.issparse(X):
            return X
        if isinstance(X, pl.DataFrame) and isinstance(self.library, XGBoost):
            return X.cast({name: pl.Enum(kind.categories.tolist()) for name, kind in self.types.items()})
        frame = X.to_pandas() if isinstance(X, pl.DataFrame) else pd.DataFrame([X] if type(X) is dict else X)
        return frame.astype(self.types)

    def fit(self, table, settings):
        texts = [] if sparse.issparse(table.X) else [f"text{size}" for size in LEVELS]
        self.types = {name: pd.CategoricalDtype(sorted(table.X[name].unique())) for name in texts}
        X = self.converted(table.X)
        shared = {"learning_rate": settings.rate, "max_depth": settings.depth, "nthread": settings.threads}
        shared |= {"reg_lambda": settings.reg_lambda, "min_child_weight": settings.min_child_weight}
        if isinstance(self.library, XGBoost):
            matrix = xgboost.QuantileDMatrix(X, table.y, enable_categorical=True, nthread=settings.threads)
            return xgboost.train(shared | {"max_bin": settings.bins}, matrix, settings.trees)
        shared |= {"num_leaves": 2**settings.depth, "min_data_in_leaf": 1, "max_bin": settings.bins - 1}
        return lightgbm.train(shared | {"verbosity": -1}, lightgbm.Dataset(X, table.y), settings.trees)

    def predict(self, model, X):
        if isinstance(self.library, XGBoost):
            return model.inplace_predict(self.converted(X))
        return model.predict(self.converted(X), num_threads=model.params["nthread"])


def as_table(X, y):
    return SimpleNamespace(X=X, y=y, classes=0, categorical=())


def read_and_bin(X, settings):
    backend, source = select_backend("cpu", "tuned", settings.threads), open_source(X)
    inference = infer(source)
    schema, own_codes = inference.schema, inference.own_codes
    table = TableReader(schema).read(source, own_codes)
    return apply_bins(table, choose_bins(table, schema.level_counts, None, settings.bins, backend), backend)


def report(task, figures, unit, scale=1.0):
    ratios = ["", *(f" ({figure / figures[0]:.2f}x)" for figure in figures[1:])]
    cells = (f"{figure * scale:.4g}{unit}{ratio}" for figure, ratio in zip(figures, ratios, strict=True))
    print(f"| {task} | {' | '.join(cells)} |", flush=True)


def compare(name, train, test, libraries, settings, repeats):
    """Returns each library's model."""
    small = as_table(train.X[:2000], train.y[:2000])
    libraries[0].fit(small, settings._replace(trees=2))  # Compiles.
    runs = [[HOST.timed(partial(each.fit, train, settings)) for _ in range(repeats)] for each in libraries]
    pairs = [(each, fits[-1][1]) for each, fits in zip(libraries, runs, strict=True)]
    report(f"{name}: fit", [np.median([seconds for seconds, _ in fits]) for fits in runs], " s")
    reading = HOST.median_seconds(partial(read_and_bin, train.X, settings), repeats)
    print(f"| {name}: of which reading and binning | {reading:.4g} s | | |")
    report(f"{name}: test error", [held_out_loss(each, model, test) for each, model in pairs], "")
    calls = [partial(each.predict, model, test.X) for each, model in pairs]
    report(
        f"{name}: predict {len(test.y):,} rows", [HOST.median_seconds(call, repeats) for call in calls], " s"
    )
    return pairs


def per_call(call, repeats):
    return HOST.median_seconds(lambda: [call() for _ in range(CALLS)], repeats) / CALLS


def compare_serving(pairs, frame, repeats):
    record = frame[:1].to_dict("records")[0]
    for task, X in [
        ("one dict", record),
        ("100 dicts", frame[:100].to_dict("records")),
        ("one row of pandas", frame[:1]),
    ]:
        report(
            f"predict {task}",
            [per_call(partial(each.predict, model, X), repeats) for each, model in pairs],
            " µs",
            1e6,
        )
    (_, ours), (_, boosted), (_, light) = pairs
    coded = next(ours.model_.reader.read(record).blocks())
    calls = (
        partial(ours.predict, record),
        partial(boosted.inplace_predict, coded),
        partial(light.predict, coded),
    )
    report(
        "one dict, beside peers given a coded array", [per_call(call, repeats) for call in calls], " µs", 1e6
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["frames", "sparse"])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows, a million by default")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=Settings._field_defaults["threads"])
    options = parser.parse_args()
    n_rows, settings = int(1_000_000 * options.scale), Settings(options.trees, 6, threads=options.threads)
    libraries = [Gpugbdt(), Peer(XGBoost()), Peer(LightGBM("LightGBM", "lightgbm"))]
    print(f"{HOST.name}; {n_rows:,} rows, {options.trees} trees of depth 6, {options.threads} thread(s)\n")
    print(f"| | {' | '.join(each.name for each in libraries)} |\n| --- | --- | --- | --- |")
    run = partial(compare, libraries=libraries, settings=settings, repeats=options.repeats)

    if options.only != "sparse":
        (X, y), (X_test, y_test) = mixed_frame(n_rows, 1), mixed_frame(n_rows // 10, 2)
        run("polars", as_table(pl.from_pandas(X), y), as_table(pl.from_pandas(X_test), y_test))
        compare_serving(run("pandas", as_table(X, y), as_table(X_test, y_test)), X_test, options.repeats)
    if options.only != "frames":
        train, test = as_table(*sparse_matrix(n_rows, 1)), as_table(*sparse_matrix(n_rows // 10, 2))
        fewer = settings._replace(trees=max(1, settings.trees // 10))  # The peers take seconds for each.
        run(f"10,000 sparse columns, {fewer.trees} trees", train, test, settings=fewer)


if __name__ == "__main__":
    main()
