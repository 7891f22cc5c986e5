"""Each loss and control beside the peers that have it: `python -m bench.losses speed` or `accuracy`.

`speed` times fits on a generated table. `accuracy` compares test losses on the tables of GPUGBDT_DATA.
"""

import argparse
import statistics
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from bench import tables
from bench.machines import Gpu, Host
from gpugbdt import Dataset, GBDTClassifier, GBDTRanker, GBDTRegressor
from gpugbdt.arrays import to_host
from gpugbdt.threads import thread_count

LEVELS = [0.1, 0.5, 0.9]
QUERY_ROWS = 100


class Settings(NamedTuple):
    trees: int
    depth: int
    device: str = "cpu"
    threads: int = thread_count(None)
    rate: float = 0.1


class Case(NamedTuple):
    """What each library adds to the equal settings. None for one that lacks the feature."""

    target: str
    ours: dict[str, Any]
    xgboost: dict[str, Any] | None
    lightgbm: dict[str, Any] | None
    scikit_learn: dict[str, Any] | None = None
    is_watched: bool = False


def squared_error(y, raw):
    return raw - y, 0 * raw + 1


def loss_case(target, loss, xgboost, lightgbm, has_scikit_learn=False):
    peers = (name and {"objective": name} for name in (xgboost, lightgbm))
    return Case(target, {"loss": loss}, *peers, {"loss": loss} if has_scikit_learn else None)


def watched_case(target, ours, xgboost, lightgbm):
    return Case(
        target, {"eval_metric": ours}, {"eval_metric": xgboost}, {"metric": lightgbm}, is_watched=True
    )


def cases(n_columns):
    directions = [1, -1] + [0] * (n_columns - 2)
    groups = [list(range(n_columns // 2)), list(range(n_columns // 2, n_columns))]
    bounded = {"max_delta_step": 0.7}
    return {
        "squared_error": loss_case("real", "squared_error", "reg:squarederror", "l2", True),
        "absolute_error": loss_case("real", "absolute_error", "reg:absoluteerror", "l1", True),
        "huber": loss_case("real", "huber", "reg:pseudohubererror", "huber"),
        "quantile": Case(
            "real",
            {"loss": "quantile", "quantile": 0.8},
            {"objective": "reg:quantileerror", "quantile_alpha": 0.8},
            {"objective": "quantile", "alpha": 0.8},
            {"loss": "quantile", "quantile": 0.8},
        ),
        "quantiles": Case(
            "real",
            {"loss": "quantile", "quantile": LEVELS},
            {"objective": "reg:quantileerror", "quantile_alpha": LEVELS},
            None,
        ),
        # By default both peers double Poisson's hessians, which halves their rate.
        "poisson": Case(
            "positive",
            {"loss": "poisson"},
            {"objective": "count:poisson", "max_delta_step": 0},
            {"objective": "poisson", "poisson_max_delta_step": 1e-12},
            {"loss": "poisson"},
        ),
        "gamma": loss_case("positive", "gamma", "reg:gamma", "gamma", True),
        "tweedie": loss_case("positive", "tweedie", "reg:tweedie", "tweedie"),
        "several_targets": Case("pair", {}, {}, None),
        "log_loss": loss_case("binary", "log_loss", "binary:logistic", "binary", True),
        "exponential": loss_case("binary", "exponential", None, None),
        "adaboost": loss_case("binary", "adaboost", None, None),
        "lambdarank": loss_case("relevance", "lambdarank", "rank:ndcg", "lambdarank"),
        "own_loss": loss_case("real", squared_error, squared_error, squared_error),
        "class_weight": Case(
            "binary", {"class_weight": {1: 3}}, *[{"scale_pos_weight": 3}] * 2, {"class_weight": {1: 3}}
        ),
        "best_first": Case(
            "real",
            {"max_depth": None, "max_leaf_nodes": 63},
            {"max_depth": 0, "max_leaves": 63, "grow_policy": "lossguide"},
            {"max_depth": -1, "num_leaves": 63},
            {"max_depth": None, "max_leaf_nodes": 63},
        ),
        "reg_alpha": Case("real", *[{"reg_alpha": 1.0}] * 3),
        "max_delta_step": Case("real", bounded, bounded, bounded),
        "monotone": Case(
            "real",
            {"monotone_constraints": directions},
            {"monotone_constraints": tuple(directions)},
            {"monotone_constraints": directions},
            {"monotonic_cst": directions},
        ),
        "interactions": Case(
            "real",
            {"interaction_constraints": groups},
            {"interaction_constraints": str(groups)},
            {"interaction_constraints": groups},
            {"interaction_cst": groups},
        ),
        "watch_rmse": watched_case("real", "rmse", "rmse", "rmse"),
        "watch_log_loss": watched_case("binary", "log_loss", "logloss", "binary_logloss"),
        "watch_auc": watched_case("binary", "auc", "auc", "auc"),
        "watch_ndcg": watched_case("relevance", "ndcg@10", "ndcg@10", "ndcg"),
    }


def n_classes(case, rows):
    return int(rows.y.max()) + 1 if case.target == "classes" else 2


def fit_ours(case, rows, watched, settings):
    """Each of these returns a function from a `Dataset` to predictions."""
    kind = {"binary": GBDTClassifier, "classes": GBDTClassifier, "relevance": GBDTRanker}.get(
        case.target, GBDTRegressor
    )
    model = kind(
        n_estimators=settings.trees,
        learning_rate=settings.rate,
        max_depth=settings.depth,
        max_bin=256,
        reg_lambda=1.0,
        min_child_weight=1.0,
        max_delta_step=0.0,
        subsample=1.0,
        max_features=1.0,
        device=settings.device,
        n_jobs=settings.threads,
    )
    model.set_params(**case.ours).fit(rows, eval_set=watched)
    return lambda test: getattr(model, "predict_proba", model.predict)(test.X, offset=test.offset)


def fit_xgboost(case, rows, watched, settings):
    import xgboost

    def matrix(rows, **reference):
        extra = {"base_margin": rows.offset, "qid": rows.qid, "nthread": settings.threads}
        return xgboost.QuantileDMatrix(rows.X, rows.y, max_bin=256, **extra, **reference)

    parameters = {
        "eta": settings.rate,
        "max_depth": settings.depth,
        "device": settings.device,
        "nthread": settings.threads,
    }
    parameters |= {
        "binary": {"objective": "binary:logistic"},
        "classes": {"objective": "multi:softprob", "num_class": n_classes(case, rows)},
        "relevance": {"objective": "rank:ndcg"},
    }.get(case.target, {}) | case.xgboost
    own = parameters.pop("objective") if callable(parameters.get("objective")) else None
    training = matrix(rows)
    model = xgboost.train(
        parameters,
        training,
        settings.trees,
        evals=[(matrix(other, ref=training), "watched") for other in watched],
        obj=own and (lambda raw, _: own(rows.y if isinstance(raw, type(rows.y)) else to_host(rows.y), raw)),
        verbose_eval=False,
    )
    return lambda test: model.inplace_predict(test.X, base_margin=test.offset)


def fit_lightgbm(case, rows, watched, settings):
    import lightgbm

    def table(rows, **reference):
        sizes = None if rows.qid is None else np.unique(rows.qid, return_counts=True)[1]
        return lightgbm.Dataset(rows.X, rows.y, init_score=rows.offset, group=sizes, **reference)

    classes = n_classes(case, rows)
    # Its hessians for softmax and for pairs are this share of ours and XGBoost's.
    share = 0.5 if case.target == "relevance" else classes / (classes - 1) / 2
    parameters = {
        "learning_rate": settings.rate * share,
        "lambda_l2": share,
        "min_sum_hessian_in_leaf": share,
    }
    parameters |= {"max_depth": settings.depth, "num_leaves": 2**settings.depth, "min_data_in_leaf": 1}
    parameters |= {"num_threads": settings.threads, "verbosity": -1, "eval_at": [10]}
    parameters |= {
        "binary": {"objective": "binary"},
        "classes": {"objective": "multiclass", "num_class": classes},
        "relevance": {"objective": "lambdarank"},
    }.get(case.target, {}) | case.lightgbm
    if callable(own := parameters.get("objective")):
        parameters["objective"] = lambda raw, _: own(rows.y, raw)
    training = table(rows)
    model = lightgbm.train(
        parameters, training, settings.trees, [table(other, reference=training) for other in watched]
    )
    return lambda test: model.predict(test.X) * (1 if test.offset is None else np.exp(test.offset))


def fit_scikit_learn(case, rows, watched, settings):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    model = (HistGradientBoostingClassifier if case.target == "binary" else HistGradientBoostingRegressor)(
        max_iter=settings.trees,
        learning_rate=settings.rate,
        max_depth=settings.depth,
        max_leaf_nodes=None,
        min_samples_leaf=1,
        l2_regularization=1.0,
        early_stopping=False,
    )
    with threadpool_limits(settings.threads):
        model.set_params(**case.scikit_learn).fit(rows.X, rows.y)
    return lambda test: model.predict(test.X)


FITS = {"ours": fit_ours, "xgboost": fit_xgboost, "lightgbm": fit_lightgbm, "scikit_learn": fit_scikit_learn}


def generated_rows(table, target, xp):
    real, qid = table.y, None
    if target == "relevance":
        y, qid = xp.clip(xp.floor(real / 2), 0, 4), xp.arange(len(real)) // QUERY_ROWS
    elif target == "pair":
        y = xp.stack([real, xp.abs(real)], axis=1)
    else:
        y = {"real": real, "positive": xp.exp(real / 4), "binary": (real > 0).astype(real.dtype)}[target]
    return Dataset(table.X, y, qid=qid)


def report_speed(options, settings):
    machine = Gpu() if settings.device == "cuda" else Host()
    shape = tables.Shape(options.rows, options.columns, 0)
    train, test = (
        tables.generate(part, machine.xp, 0, first)
        for part, first in ((shape, 0), (shape.scaled(0.25), shape.rows))
    )
    libraries = ["ours", "xgboost"] if settings.device == "cuda" else list(FITS)
    print(
        f"{machine.name}; {shape.rows:,} x {shape.columns}; {settings}; median seconds of {options.repeats}"
    )
    print(f"| Case | gpugbdt | {' | '.join(libraries[1:])} | Fastest peer / gpugbdt |")
    print("| --- " * (len(libraries) + 2) + "|")
    for name, case in cases(shape.columns).items():
        if options.only and name not in options.only:
            continue
        rows = generated_rows(train, case.target, machine.xp)
        watched = [generated_rows(test, case.target, machine.xp)] if case.is_watched else []
        seconds = {}
        for library in libraries:
            if getattr(case, library) is not None:
                FITS[library](case, rows, watched, settings._replace(trees=2))
                work = partial(FITS[library], case, rows, watched, settings)
                seconds[library] = statistics.median(machine.timed(work)[0] for _ in range(options.repeats))
        cells = [f"{seconds[library]:.2f}" if library in seconds else "" for library in libraries]
        ours = seconds.pop("ours")
        print(
            f"| {name} | {' | '.join(cells)} | {f'{min(seconds.values()) / ours:.2f}' if seconds else ''} |",
            flush=True,
        )


def ndcg_shortfall(test, scores):
    queries = [test.qid == query for query in np.unique(test.qid)]
    return 1 - np.mean(
        [
            metrics.ndcg_score([2 ** test.y[own] - 1], [scores[own]], k=10)
            for own in queries
            if own.sum() > 1 and test.y[own].any()
        ]
    )


def on_targets(metric, **parameters):
    return lambda test, predictions: metric(test.y, predictions, **parameters)


def log_loss(test, probabilities):
    return metrics.log_loss(
        test.y,
        probabilities / probabilities.sum(axis=1, keepdims=True)
        if probabilities.ndim == 2
        else probabilities,
    )


REAL_TABLES = [
    ("be_mtpl_freq", "poisson", on_targets(metrics.mean_poisson_deviance)),
    ("au_car_claims", "tweedie", on_targets(metrics.mean_tweedie_deviance, power=1.5)),
    ("au_injury_severity", "gamma", on_targets(metrics.mean_gamma_deviance)),
    ("bike_sharing", "poisson", on_targets(metrics.mean_poisson_deviance)),
    ("bike_sharing", "absolute_error", on_targets(metrics.mean_absolute_error)),
    ("bike_sharing", "quantile", on_targets(metrics.mean_pinball_loss, alpha=0.8)),
    ("mammography", "log_loss", log_loss),
    ("letter", "softmax", log_loss),
    ("lambdarank", "lambdarank", ndcg_shortfall),
]


def real_splits(name, n_splits):
    """Training and test rows. Exposure becomes an offset, and queries stay whole."""
    import pandas as pd

    table = tables.read_table(name)
    columns = pd.read_parquet(tables.data_folder() / f"{name}.parquet").columns.drop("target")
    X, extra = table.X[:, ~columns.isin(["exposure", "qid"])], {}
    if "exposure" in columns:
        exposure = table.X[:, columns.get_loc("exposure")]
        # The peers start from 0 when given an offset, so it carries the overall rate too.
        extra["offset"] = np.log(exposure * (table.y.sum() / exposure.sum()))
    if "qid" in columns:
        extra["qid"] = table.X[:, columns.get_loc("qid")].astype(int)
    units = extra.get("qid", np.arange(len(X)))
    for seed in range(n_splits):
        is_test = np.random.default_rng(seed).permutation(units.max() + 1)[units] % 5 == 0
        yield [
            Dataset(X[rows], table.y[rows], **{key: extra[key][rows] for key in extra})
            for rows in (~is_test, is_test)
        ]


def mean_test_losses(name, loss, measure, settings, n_splits=5):
    case = Case("classes", {}, {}, {}) if loss == "softmax" else cases(2)[loss]
    libraries = ("ours", "xgboost", "lightgbm")
    losses = [
        [
            measure(test, np.asarray(FITS[library](case, train, [], settings)(test), np.float64))
            for library in libraries
        ]
        for train, test in real_splits(name, n_splits)
    ]
    return np.mean(losses, axis=0)


def report_accuracy(options, settings):
    if tables.data_folder() is None:
        raise SystemExit("Set GPUGBDT_DATA to the folder of real tables.")
    print(f"{settings}; mean test loss of {options.splits} splits")
    print(f"| Table | Loss | gpugbdt | XGBoost | LightGBM | Beyond the better peer |\n{'| --- ' * 6}|")
    for name, loss, measure in REAL_TABLES:
        if not options.only or {name, loss} & set(options.only):
            ours, *peers = losses = mean_test_losses(name, loss, measure, settings, options.splits)
            cells = " | ".join(f"{value:.5g}" for value in losses)
            print(f"| {name} | {loss} | {cells} | {ours / min(peers) - 1:+.2%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=["speed", "accuracy"])
    parser.add_argument("only", nargs="*", help="names of cases, or of tables")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    for name, default in {
        "rows": 200_000,
        "columns": 28,
        "trees": 100,
        "depth": 6,
        "repeats": 3,
        "splits": 5,
        "threads": thread_count(None),
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_intermixed_args()
    settings = Settings(options.trees, options.depth, options.device, options.threads)
    (report_speed if options.report == "speed" else report_accuracy)(options, settings)


if __name__ == "__main__":
    main()
