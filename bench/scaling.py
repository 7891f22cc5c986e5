"""Dataset, batches, cross-validation and Dask: `python -m bench.scaling --help`."""

import argparse
import resource
import sys

import numpy as np
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

from bench.machines import Host
from bench.tables import Shape, generate, generate_split
from gpugbdt import Dataset, GBDTClassifier, GBDTRegressor, cross_validate
from gpugbdt.threads import thread_count

HOST = Host()
BATCH_ROWS = 25_000
SAME_AS_XGBOOST = {
    "learning_rate": 0.1,
    "max_bin": 256,
    "subsample": 1.0,
    "reg_lambda": 1.0,
    "min_child_weight": 1.0,
}


def classifier(settings, estimator=GBDTClassifier, **more):
    shared = {"n_estimators": settings.trees, "max_depth": settings.depth, "max_features": 1.0}
    return estimator(**shared | SAME_AS_XGBOOST | more, device="cpu", verbose=False)


def xgboost_parameters(settings):
    return SAME_AS_XGBOOST | {"objective": "binary:logistic", "max_depth": settings.depth, "verbosity": 0}


def compare(contenders, repeats):
    """The median seconds and the result of each. They take turns, so that all meet the same noise."""
    first = {name: HOST.timed(work) for name, work in contenders.items()}
    runs = np.array([[HOST.timed(work)[0] for work in contenders.values()] for _ in range(repeats)])
    for (name, (seconds, result)), later in zip(first.items(), runs.T, strict=True):
        yield f"{name}: {np.median(later):.2f} s (first call {seconds:.2f} s)", result


def reuse(settings):
    """Fits from an array, and from a Dataset that has its bins."""
    X, y, *_ = generate(Shape(settings.rows, settings.columns, 2))
    dataset, model = Dataset(X, y), classifier(settings)
    for line, _ in compare(
        {"array": lambda: model.fit(X, y), "Dataset": lambda: model.fit(dataset)}, settings.repeats
    ):
        print(line)


def batches(settings):
    """The peak memory of this process, beside the bytes of the Arrow table that it never holds."""
    import pyarrow as pa

    n_text, sizes = settings.text_columns, {}
    levels = pa.array([f"{level:08x}-0000-4000-8000-{level:012x}" for level in range(200)])

    def produce():
        for first in range(0, settings.rows, BATCH_ROWS):
            random = np.random.default_rng(first)
            numbers = random.random((settings.columns - n_text, BATCH_ROWS))
            codes = random.integers(0, len(levels), (n_text, BATCH_ROWS))
            columns = [*numbers, *(levels.take(own) for own in codes)]
            table = pa.table(columns, names=[f"column {number}" for number in range(len(columns))])
            sizes[first] = table.nbytes
            yield table, numbers[0] * numbers[1] + codes[:1].sum(axis=0) % 2

    model = GBDTRegressor(
        n_estimators=settings.trees, max_depth=settings.depth, learning_rate=0.3, device="cpu"
    )
    seconds, _ = HOST.timed(lambda: model.fit(Dataset(produce)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    raw = sum(sizes.values())
    print(f"table {raw / 1e9:.2f} GB, peak {peak / 1e9:.2f} GB, ratio {raw / peak:.2f}, {seconds:.0f} s")
    print(f"R² on the first batch: {model.score(*next(produce())):.3f}")


def folds(settings):
    """Five folds, from the raw table to the scores."""
    import xgboost

    X, y, *_ = generate(Shape(settings.rows, settings.columns, 2))
    splits = list(KFold(5, shuffle=True, random_state=0).split(X))

    def ours():
        return cross_validate(classifier(settings), X, y, cv=splits).mean_scores["log_loss"][-1]

    def theirs():
        table, parameters = xgboost.DMatrix(X, y), xgboost_parameters(settings)
        return xgboost.cv(parameters, table, settings.trees, folds=splits, as_pandas=False)[
            "test-logloss-mean"
        ][-1]

    for line, loss in compare({"gpugbdt": ours, "xgboost.cv": theirs}, settings.repeats):
        print(f"{line}, log loss {loss:.4f}")


def cluster(settings):
    """Workers that are processes on this machine, with the table already spread over them."""
    import dask.array as da
    import distributed
    import xgboost.dask

    from gpugbdt.dask import DaskGBDTClassifier

    train, test = generate_split(Shape(settings.rows, settings.columns, 2))
    threads = max(1, thread_count(None) // settings.workers)
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=settings.workers, threads_per_worker=threads, **local) as workers,
        distributed.Client(workers) as client,
    ):
        X, y = (
            da.concatenate(
                [
                    da.from_delayed(client.scatter([part], workers=[address])[0], part.shape, part.dtype)
                    for part, address in zip(
                        np.array_split(whole, 4 * settings.workers), 4 * list(client.nthreads()), strict=True
                    )
                ]
            ).persist()
            for whole in (train.X, train.y)
        )
        distributed.wait([X, y])

        def theirs():
            table = xgboost.dask.DaskQuantileDMatrix(client, X, y, max_bin=256)
            # Without an address, its tracker would look for this machine's outward one.
            tracker = xgboost.collective.Config(tracker_host_ip="127.0.0.1")
            return xgboost.dask.train(
                client, xgboost_parameters(settings), table, settings.trees, coll_cfg=tracker
            )["booster"]

        contenders = {
            "gpugbdt.dask": lambda: classifier(settings, DaskGBDTClassifier).fit(X, y),
            "gpugbdt in one process": lambda: classifier(settings).fit(train.X, train.y),
        } | ({} if settings.no_peer else {"xgboost.dask": theirs})
        fitted = []
        for line, model in compare(contenders, settings.repeats):
            fitted.append(model)
            predict = getattr(model, "predict_proba", None) or model.inplace_predict
            print(f"{line}, log loss {log_loss(test.y, predict(test.X)):.4f}")
        one_tree = max(classifier(settings, DaskGBDTClassifier, n_estimators=1).fit(X, y)._bytes_sent)
        per_tree = (max(fitted[0]._bytes_sent) - one_tree) / (settings.trees - 1)
        print(f"a worker sends {per_tree / 1e6:.2f} MB a tree, and {one_tree / 1e6:.1f} MB up to the first")


def main():
    parts = {part.__name__: part for part in (reuse, batches, folds, cluster)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", choices=parts, help=" ".join(f"{name}: {part.__doc__}" for name, part in parts.items())
    )
    defaults = {
        "rows": 1_000_000,
        "columns": 28,
        "text-columns": 0,
        "trees": 100,
        "depth": 8,
        "workers": 2,
        "repeats": 3,
    }
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--no-peer", action="store_true", help="leave xgboost.dask out")
    settings = parser.parse_args()
    print(HOST.name, vars(settings))
    parts[settings.part](settings)


if __name__ == "__main__":
    main()
