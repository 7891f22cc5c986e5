"""A real cluster of processes, on loopback."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.metrics import get_scorer

import gpugbdt
from gpugbdt import Dataset, GBDTClassifier, GBDTRegressor, GBDTSurvival
from tests.models import assert_same_model
from tests.uneven import GROWTH, spans, uneven_frame

distributed = pytest.importorskip("distributed")

import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from gpugbdt.dask import DaskGBDTClassifier, DaskGBDTRegressor, DaskGBDTSurvival, WorkerLostError  # noqa: E402

X, Y = uneven_frame()
MATRIX = X.drop(columns="kind").to_numpy()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=3, threads_per_worker=1, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def spread(client, frame, cuts, holders):
    """A Dask frame whose partitions lie on the given workers."""
    addresses = sorted(client.nthreads())
    parts = [
        client.scatter([frame[rows]], workers=[addresses[holder]], hash=False)[0]
        for rows, holder in zip(spans(cuts, len(frame)), holders, strict=True)
    ]
    return dd.from_delayed(parts, meta=frame[:0]).persist()


def mailboxes(dask_worker):
    return [name for name in dask_worker.handlers if name.startswith("gpugbdt")]


def test_an_offset_column_travels_in_the_partitions(client):
    frame = X.assign(start=np.linspace(-1, 1, len(X)))
    rows, y = (dd.from_pandas(own, npartitions=4) for own in (frame, pd.Series(Y, frame.index)))
    model = DaskGBDTRegressor(offset_column="start", **GROWTH).fit(rows, y, eval_set=[(rows, y)])
    expected = GBDTRegressor(offset_column="start", **GROWTH).fit(frame, Y)
    assert_array_equal(model.predict(rows).compute(), expected.predict(frame))
    assert model.score(rows, y) == expected.score(frame, Y)


def test_scorers_and_log_probabilities(client):
    rows, y = da.from_array(MATRIX, chunks=(100, -1)), np.asarray(np.median(Y) < Y)
    options = GROWTH | {"eval_metric": ["f1", "brier", get_scorer("balanced_accuracy")]}
    model, expected = DaskGBDTClassifier(**options).fit(rows, y), GBDTClassifier(**options).fit(MATRIX, y)
    assert model.evals_result_ == expected.evals_result_
    assert_array_equal(model.predict_log_proba(rows).compute(), expected.predict_log_proba(MATRIX))


def test_spreads_and_survival_curves_come_lazily(client):
    y = np.c_[np.exp(Y), np.arange(len(Y)) % 3 > 0]
    rows, times = (da.from_array(own, chunks=(100, -1)) for own in (MATRIX, y))
    model = DaskGBDTSurvival(loss="aft", **GROWTH).fit(rows, times)
    expected = GBDTSurvival(loss="aft", **GROWTH).fit(MATRIX, y)
    assert_array_equal(
        model.predict_survival(rows, [1, 2]).compute(), expected.predict_survival(MATRIX, [1, 2])
    )
    assert model.score(rows, times) == expected.score(MATRIX, y)
    with pytest.raises(ValueError, match="cox loss cannot be spread"):
        DaskGBDTSurvival(**GROWTH).fit(
            spread(client, X, [100], [0, 1]), spread(client, pd.DataFrame(y), [100], [0, 1])
        )

    normal = GBDTRegressor(loss="normal", cv=2, **GROWTH).fit(MATRIX, Y)
    lazy = DaskGBDTRegressor.from_local(normal).predict(rows, return_std=True)
    assert_array_equal(da.compute(*lazy), normal.predict(MATRIX, return_std=True))
    lazy = DaskGBDTRegressor.from_local(normal).predict_interval(rows, 0.8)
    assert_array_equal(lazy.compute(), normal.predict_interval(MATRIX, 0.8))


def test_uneven_workers_give_the_single_machine_model(client):
    """Rows sorted by label, an empty partition, a worker with nothing else, and a level on one worker."""
    labels = np.array(["low", "middle", "high"])[np.digitize(Y, [0, 1.5])]
    frame = spread(client, X.assign(label=labels), [50, 50, 130, 220], [0, 2, 1, 0, 1])
    parameters = GROWTH | {
        "n_estimators": 40,
        "learning_rate": 1.0,
        "subsample": 0.7,
        "early_stopping_rounds": 2,
    }
    model = DaskGBDTClassifier(**parameters).fit(frame.drop(columns="label"), frame["label"])
    expected = GBDTClassifier(**parameters).fit(X, labels)
    assert_same_model(expected, model)
    assert model.evals_result_ == expected.evals_result_
    assert model.best_iteration_ == expected.best_iteration_ < 39

    lazy = model.predict_proba(frame)
    assert isinstance(lazy, da.Array)
    assert_array_equal(lazy.compute(), expected.predict_proba(X))
    assert_array_equal(model.predict(frame).compute(), expected.predict(X))
    assert_array_equal(
        model.decision_function(frame, rounds=1).compute(), expected.decision_function(X, rounds=1)
    )
    assert model.score(frame, frame["label"]) == expected.score(X, labels)
    assert not any(client.run(mailboxes).values())


@pytest.mark.parametrize("chunks", [(9000, 3), (40_000, -1)])
def test_a_large_array_with_weights_offsets_and_an_eval_set(client, chunks):
    """Large enough for sampled edges, 16-bit gradients and sums in slices."""
    random = np.random.default_rng(0)
    matrix = random.normal(size=(70_000, 6))
    y, weights, offset = matrix[:, 0] * matrix[:, 1], random.integers(0, 30, 70_000), random.random(70_000)
    lazy, parameters = (
        da.from_array(matrix, chunks=chunks),
        {"n_estimators": 3, "subsample": 0.5, "max_depth": 6},
    )

    def fit(estimator, table):
        watched = Dataset(table[:500], y[:500], offset=0.5)
        model = estimator(**parameters, random_state=np.random.RandomState(1))
        return model.fit(table, y, weights, offset=offset, eval_set=[watched])

    model, expected = fit(DaskGBDTRegressor, lazy), fit(GBDTRegressor, matrix)
    assert_same_model(expected, model)
    assert model.evals_result_ == expected.evals_result_
    assert model.predict(lazy, offset=offset).shape == (70_000,)
    assert_array_equal(model.predict(lazy, offset=offset).compute(), expected.predict(matrix, offset=offset))
    with pytest.raises(ValueError, match="needs offset"):
        model.predict(lazy)


SIDE = pd.DataFrame({"key": range(40), "extra": np.arange(40.0)})
STEPS = {
    "merge": lambda frame: frame.merge(dd.from_pandas(SIDE, npartitions=3), on="key"),
    "filter": lambda frame: frame[frame["x1"] > -0.5],
    "set_index": lambda frame: frame.set_index("key"),
}


@pytest.fixture
def stored(tmp_path):
    """Dask joins more partitions of Parquet files, the fewer of their columns it reads."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 8))).add_prefix("x").assign(key=random.integers(0, 40, 600))
    frame = frame.assign(y=frame["x0"] + 9 * frame["x2"], offset=9 * frame["x2"], weight=frame["key"] % 3)
    dd.from_pandas(frame, npartitions=7).to_parquet(tmp_path / "table")
    return tmp_path / "table"


@pytest.mark.parametrize("step", STEPS)
def test_a_frame_and_its_vectors_stay_in_step(client, stored, step):
    lazy, columns = STEPS[step](dd.read_parquet(stored)), ["x0", "x1", "x3", "x4", "x5"]

    def fit_and_score(estimator, frame):
        table, y, weights, offset = frame[columns], frame["y"], frame["weight"], frame["offset"]
        model = estimator(**GROWTH, subsample=1.0)
        model.fit(table, y, weights, offset=offset, eval_set=[Dataset(table, y, offset=offset)])
        return model, model.score(table, y, weights, offset=offset)

    whole = lazy.compute()
    (model, score), (expected, expected_score) = map(
        fit_and_score, (DaskGBDTRegressor, GBDTRegressor), (lazy, whole)
    )
    assert_same_model(expected, model)
    assert model.evals_result_ == expected.evals_result_
    assert score == pytest.approx(expected_score)
    assert_array_equal(
        np.sort(model.predict(lazy[columns], offset=lazy["offset"]).compute()),
        np.sort(expected.predict(whole, offset=whole["offset"])),
    )
    in_order = expected.predict(lazy[columns].compute(), offset=0.0)
    assert_array_equal(model.predict(lazy[columns], offset=0.0).compute(), in_order)


def test_an_array_cannot_go_with_a_merged_frame_until_that_is_persisted(client, stored):
    model = DaskGBDTRegressor.from_local(GBDTRegressor(**GROWTH).fit(Dataset(stored, "y")))
    merged = STEPS["merge"](dd.read_parquet(stored))
    for method in (model.fit, model.score):
        for y in (merged["y"].to_dask_array(), np.zeros(600)):
            with pytest.raises(ValueError, match="persist it"):
                method(merged, y)
    merged = merged.persist()
    assert model.score(merged, merged["y"].compute()) == model.score(merged, merged["y"]) > 0.3


def test_vectors_from_other_files_or_arrays_keep_the_partitions_that_they_declare(client, stored):
    copy = shutil.copytree(stored, stored.with_name("copy"))
    table, y = dd.read_parquet(stored)[["x0", "x1", "x2"]], dd.read_parquet(copy)["y"]
    whole, lengths = pd.read_parquet(stored), [len(pd.read_parquet(file)) for file in sorted(copy.iterdir())]
    expected = GBDTRegressor(**GROWTH).fit(whole[list(table)], whole["y"])
    for targets in (y, da.from_array(whole["y"].to_numpy(), chunks=(tuple(lengths),))):
        model = DaskGBDTRegressor(**GROWTH).fit(table, targets)
        assert_same_model(expected, model)
        assert model.score(table, targets) == expected.score(whole, whole["y"])


def test_workers_that_advertise_a_host_name(client):
    ports = [distributed.utils.open_port("127.0.0.1") for _ in range(2)]
    quiet = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    workers = {
        port: {
            "cls": distributed.Worker,
            "options": quiet | {"port": port, "contact_address": f"tcp://localhost:{port}", "nthreads": 1},
        }
        for port in ports
    }
    scheduler = {"cls": distributed.Scheduler, "options": quiet | {"port": 0}}
    with distributed.SpecCluster(workers, scheduler) as cluster, distributed.Client(cluster) as own:
        assert all("localhost" in name for name in own.run(lambda dask_worker: dask_worker.address).values())
        model = DaskGBDTRegressor(**GROWTH).fit(Dataset(spread(own, X.assign(y=Y), [100], [0, 1]), "y"))
    assert_same_model(GBDTRegressor(**GROWTH).fit(X, Y), model)


def test_rows_stay_on_their_workers(client):
    lazy = da.from_array(MATRIX, chunks=(50, -1)).map_blocks(np.negative).persist()
    distributed.wait(lazy)
    before = client.who_has(lazy)
    model = DaskGBDTRegressor(**GROWTH).fit(lazy, Y)
    moved = client.run(
        lambda dask_worker: [key for log in dask_worker.transfer_incoming_log for key in log["keys"]]
    )
    assert len({holders[0] for holders in before.values()}) > 1
    assert not set(before) & {key for keys in moved.values() for key in keys}
    assert_same_model(GBDTRegressor(**GROWTH).fit(-MATRIX, Y), model)


def test_bad_input_on_one_worker_ends_the_fit_and_keeps_the_model(client):
    frame = spread(
        client, X.assign(y=Y, bad=np.where(np.arange(300) == 250, np.nan, Y)), [100, 200], [0, 1, 2]
    )
    model = DaskGBDTRegressor(**GROWTH).fit(frame[list(X)], frame["y"])
    with pytest.raises(ValueError, match=r"(?s)y must be finite.*row 50.*partitions \[2\]"):
        model.fit(frame[list(X)], frame["bad"])
    with pytest.raises(ValueError, match="y has 1 partitions, but X has 3"):
        model.fit(frame, frame["y"].repartition(npartitions=1))
    with pytest.raises(TypeError, match="must be a Dask array or frame"):
        model.fit(X, Y)
    with pytest.raises(TypeError, match="is a Dask collection"):
        GBDTRegressor().fit(frame, Y)
    assert_same_model(GBDTRegressor(**GROWTH).fit(X, Y), model)
    assert_same_model(model, clone(model).fit(Dataset(frame.drop(columns="bad"), "y")))


def test_a_warning_about_a_column_reaches_the_client(client):
    frame = spread(client, X.assign(y=Y, price=["?", *map(str, Y[1:])]), [150], [0, 1])
    with pytest.warns(gpugbdt.ColumnWarning, match="'price' holds numbers but for '\\?'") as caught:
        model = DaskGBDTRegressor(**GROWTH).fit(Dataset(frame, "y"))
    assert len(caught) == 1
    assert model.model_.schema.levels[-1] is None


def test_two_fits_share_workers_of_one_thread(client):
    frame = spread(client, X.assign(y=Y), [100, 200], [0, 1, 2])
    with ThreadPoolExecutor(2) as pool:
        models = pool.map(
            lambda depth: DaskGBDTRegressor(**GROWTH | {"max_depth": depth}).fit(Dataset(frame, "y")), [2, 4]
        )
    for model in models:
        assert_same_model(GBDTRegressor(**model.get_params()).fit(X, Y), model)


def test_a_dead_worker_ends_the_fit_and_a_checkpoint_resumes(client, tmp_path):
    def checkpoint_and_die(path, progress):
        if progress.rounds == 4:
            progress.estimator().save(path)
            os._exit(1)

    parameters, path = GROWTH | {"n_estimators": 9, "subsample": 0.6}, tmp_path / "checkpoint.json"
    frame = spread(client, X.assign(y=Y), [100, 200], [0, 1, 2])
    model = DaskGBDTRegressor(**parameters, callbacks=[partial(checkpoint_and_die, path)])
    with pytest.raises(WorkerLostError, match="died or left during the fit"):
        model.fit(frame[list(X)], frame["y"])
    assert not hasattr(model, "model_")
    while any(client.processing().values()):
        time.sleep(0.05)

    frame = spread(client, X.assign(y=Y), [77], [0, 1])
    resumed = DaskGBDTRegressor.from_local(gpugbdt.load(path)).set_params(warm_start=True)
    assert resumed.n_estimators_ == 4
    resumed.fit(frame[list(X)], frame["y"]).save(path)
    assert_same_model(GBDTRegressor(**parameters).fit(X, Y), gpugbdt.load(path))
