"""Fits on workers that are threads, so that every backend, the emulator too, meets the reducer."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from threading import Lock

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

from gpugbdt import Dataset, GBDTClassifier, GBDTRegressor, GBDTSurvival
from gpugbdt.binning import passes as binning
from gpugbdt.inputs.dataset import Input
from gpugbdt.tables.batches import Batch, Partitions
from gpugbdt.trees import gradient_sampling
from gpugbdt.workers import exchange
from tests.models import assert_same_model
from tests.uneven import GROWTH, spans, uneven_frame

X, Y = uneven_frame()
WEIGHTS = np.where(np.arange(300) < 40, 0.0, np.linspace(0.1, 9, 300))
CUTS, HOLDERS = [40, 41, 41, 130, 220], [2, 0, 1, 1, 0, 1]
"""Partitions interleave. Worker 2 has only the rows of weight 0, and worker 3 has none."""


class ThreadReducer(exchange.ExchangeReducer):
    """Workers take turns, since the emulator runs one kernel at a time."""

    def __init__(self, rank, queues, turn):
        super().__init__(rank, len(queues))
        self.queues, self.turn = queues, turn

    def exchange(self, messages):
        for queue, message in zip(self.queues[self.rank], messages, strict=True):
            queue.put(message)
        self.turn.release()
        received = [row[self.rank].get() for row in self.queues]
        self.turn.acquire()
        if any(message is None for message in received):
            raise ConnectionError
        return received


def on_workers(work, n_workers=4):
    queues, turn = [[SimpleQueue() for _ in range(n_workers)] for _ in range(n_workers)], Lock()

    def run(rank):
        try:
            with turn:
                return work(ThreadReducer(rank, queues, turn))
        finally:
            for queue in queues[rank]:
                queue.put(None)

    with ThreadPoolExecutor(n_workers) as pool:
        futures = [pool.submit(run, rank) for rank in range(n_workers)]
    futures.sort(key=lambda future: isinstance(future.exception(), ConnectionError))
    return [future.result() for future in futures]


def share(dataset, rank, holders):
    whole = dataset._as_batch()
    parts = {
        place: Batch(*(None if values is None else values[rows] for values in whole))
        for place, rows in enumerate(spans(CUTS, len(dataset.y)))
        if holders[place] == rank
    }
    return Input.of(Partitions(parts))


def assert_one_model(model, dataset, eval_sets=()):
    def fit(reducer):
        watched = [share(rows, reducer.rank, [3, 3, 3, 0, 3, 0]) for rows in eval_sets]
        return clone(model)._fit(share(dataset, reducer.rank, HOLDERS), watched, reducer)

    expected = clone(model).set_params(device="cpu", kernels="tuned").fit(dataset, eval_set=list(eval_sets))
    assert expected.trees_table()["left"].max() > 0
    for fitted in on_workers(fit):
        assert fitted.model_.schema == expected.model_.schema
        assert_same_model(expected, fitted)
        assert fitted.evals_result_ == expected.evals_result_
        np.testing.assert_equal(fitted.model_.margins, expected.model_.margins)


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """So that edges come from a sample, as on a large table."""
    monkeypatch.setattr(binning, "MIN_SAMPLE_ROWS", 100)
    monkeypatch.setattr(binning, "SAMPLE_ROWS_PER_BIN", 1)


@pytest.mark.parametrize("size", [6, 2**15])
def test_sums_and_maxima_replace_strided_views(size):
    values = np.random.default_rng(0).integers(-(2**31), 2**31, (3, size, 2))
    values[1] <<= 20

    def work(reducer):
        own, reals = values[reducer.rank].copy(), values[reducer.rank] / 3
        reducer.sum(own[: size // 2, 0], own[size // 2 :, :1])
        reducer.max(reals.T)
        return own, reals, reducer.gather(reducer.rank)

    for rank, (own, reals, ranks) in enumerate(on_workers(work, 3)):
        np.testing.assert_array_equal(own, np.c_[values.sum(axis=0)[:, 0], values[rank, :, 1]])
        np.testing.assert_array_equal(reals, values.max(axis=0) / 3)
        assert ranks == [0, 1, 2]


def test_workers_share_spreads_and_pairs_but_not_risk_sets(backend):
    assert_one_model(
        GBDTRegressor(loss="normal", cv=2, **GROWTH, **backend), Dataset(X, Y, sample_weight=WEIGHTS)
    )
    rows = Dataset(X, np.c_[np.exp(Y), np.arange(300) % 3 > 0], sample_weight=WEIGHTS)
    model = GBDTSurvival(loss="aft", eval_metric=["aft", "concordance"], **GROWTH, **backend)
    assert_one_model(model, rows, [rows])
    with pytest.raises(ValueError, match="cox loss cannot be spread over several workers"):
        assert_one_model(GBDTSurvival(**GROWTH, **backend), rows)


def test_workers_share_vector_leaves(backend):
    model = GBDTClassifier(**GROWTH, **backend, multi_strategy="multi_output_tree")
    assert_one_model(model, Dataset(X, np.digitize(Y, np.quantile(Y, [0.3, 0.6])), sample_weight=WEIGHTS))


@pytest.mark.parametrize("estimator", [GBDTClassifier, GBDTRegressor])
def test_workers_share_targets_that_only_some_measured(estimator):
    y = np.c_[np.median(Y) < Y, np.where(np.arange(300) < 200, np.nan, np.quantile(Y, 0.3) < Y)]
    assert_one_model(estimator(max_depth=2, cv=0.3, device="cpu"), Dataset(X, y, sample_weight=WEIGHTS))


def test_uneven_workers_give_the_single_machine_model(backend, precision):
    model = GBDTRegressor(**GROWTH, **backend, subsample=0.7, max_features=3, early_stopping_rounds=2)
    assert_one_model(model, Dataset(X, Y, sample_weight=WEIGHTS))


def test_workers_draw_the_same_rows_by_their_gradients(backend, precision, monkeypatch):
    monkeypatch.setattr(gradient_sampling, "PROBED_ROWS", 40)
    model = GBDTRegressor(**GROWTH, **backend, subsample=0.3, sampling_method="gradient_based")
    assert_one_model(model, Dataset(X, Y, sample_weight=WEIGHTS))


def test_classes_and_metrics_are_those_of_all_workers(backend):
    def order_matters(y, probabilities, weights):
        return float(probabilities[5, 0] + y[100] + weights[200])

    labels = np.array(["low", "middle", "high"])[np.digitize(Y, [0, 1.5])]
    metrics = ["auc", "average_precision", "accuracy", order_matters, "log_loss"]
    model = GBDTClassifier(**GROWTH, **backend, class_weight="balanced", eval_metric=metrics)
    assert_one_model(
        model.set_params(n_estimators=2), Dataset(X, labels), [Dataset(X, labels, sample_weight=WEIGHTS)]
    )


@pytest.mark.parametrize("loss", ["huber", "quantile", "poisson"])
def test_losses_that_search_or_scale(backend, loss):
    model = GBDTRegressor(**GROWTH | {"n_estimators": 1}, **backend, loss=loss, subsample=0.8)
    assert_one_model(model, Dataset(X, np.exp(Y), offset=np.linspace(0, 1, 300)))


def test_best_first_growth_on_a_sparse_table(backend):
    matrix = scipy.sparse.random_array(
        (300, 5), density=0.5, format="csr", random_state=np.random.default_rng(0)
    )
    growth = GROWTH | {"max_depth": None, "max_leaf_nodes": 6, "min_samples_leaf": 9, "n_estimators": 2}
    labels = matrix @ np.arange(5) > 2
    assert_one_model(GBDTClassifier(**growth, **backend), Dataset(matrix, labels, sample_weight=WEIGHTS))


@pytest.mark.parametrize("outlier", [0.0, 1e6])
def test_defaults_follow_from_the_rows_of_all_workers(outlier):
    frame, y = uneven_frame(1500)
    y[-1] += outlier
    assert_one_model(GBDTRegressor(n_estimators=3), Dataset(frame, y, sample_weight=np.resize(WEIGHTS, 1500)))


def test_a_callback_runs_once_and_stops_every_worker():
    seen = []
    model = GBDTRegressor(**GROWTH, device="cpu", callbacks=[lambda state: seen.append(state.rounds) or True])
    fitted = on_workers(
        lambda reducer: clone(model)._fit(share(Dataset(X, Y), reducer.rank, HOLDERS), [], reducer)
    )
    assert seen == [1]
    assert [own.n_estimators_ for own in fitted] == [1] * 4
