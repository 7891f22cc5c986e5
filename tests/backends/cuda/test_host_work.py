"""What the host does in a round, and the device memory of a fit, as the emulator's ledger counts them."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from bench.counts import count_memory
from bench.tables import Shape, generate
from emulator import KernelError
from emulator.ledger import DeviceArray, LedgerRuntime
from gpugbdt import Dataset, GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from gpugbdt.arrays import to_host
from gpugbdt.backends.cuda import survey
from gpugbdt.boosting.loop import ROUNDS_AHEAD
from gpugbdt.trees import history
from tests.models import assert_same_model

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(8, size=(120, 3)).astype(np.float32)
Y = X[:, 0] * X[:, 1] + RANDOM.exponential(size=len(X))
CLASSES = np.digitize(Y, [5, 20])
REAL, BINARY, MANY = Dataset(X, Y), Dataset(X, Y > 9), Dataset(X, CLASSES)
TIMES = Dataset(X, np.c_[np.ceil(Y), X[:, 2] > 2])
QUERIES = Dataset(X, CLASSES, qid=np.arange(len(X)) // 20)


def host_work(model, rows, is_watched=False):
    """The counts of ROUNDS_AHEAD rounds: a fit's, less those of a shorter one."""
    counts = []
    for rounds in (2, 2 + ROUNDS_AHEAD):
        with LedgerRuntime().installed() as ledger:
            model.set_params(device="cuda", n_estimators=rounds, max_depth=2)
            model.fit(rows, eval_set=[rows] * is_watched)
            rows.release()
        assert ledger.held_bytes == 0
        counts.append(ledger.counts)
    return counts[1] - counts[0]


def test_the_ledger_gives_known_answers():
    with LedgerRuntime().installed() as ledger:
        values = ledger.upload(np.arange(1000.0))
        tail = (values + 1)[500:]
        assert float(ledger.xp.sum(tail)) == to_host(tail).sum() == 375_250
        assert ledger.counts == Counter({"uploads": 1, "array calls": 2, "waits": 2})
        assert ledger.peak_bytes == 2 * 8192 + 512
        with ledger.activate():
            del tail
            assert ledger.held_bytes == 2 * 8192 + 512
        assert ledger.held_bytes == 8192
        for work in (lambda: bool(values[0]), lambda: ledger.xp.sort(values), lambda: ledger.xp.asarray(Y)):
            with pytest.raises(KernelError, match="a graph cannot capture"):
                ledger.record(work)()


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (GBDTRegressor(categorical_features=[0], subsample=0.5, gamma=0.1), REAL),
        (GBDTRegressor(loss="huber", monotone_constraints=[1, 0, 0], subsample=0.5), REAL),
        (GBDTRegressor(loss="quantile", quantile=[0.2, 0.8], interaction_constraints=[[0, 1], [2]]), REAL),
        (GBDTRegressor(loss="poisson"), Dataset(sparse.csr_matrix(X), Y, sample_weight=Y)),
        (GBDTClassifier(loss="adaboost"), BINARY),
        (GBDTClassifier(max_features=2), MANY),
        (GBDTClassifier(subsample=0.3, sampling_method="gradient_based"), MANY),
        (GBDTRanker(), QUERIES),
        (GBDTRegressor(loss="huber"), Dataset(X, np.c_[Y, np.where(Y > 9, Y, np.nan)])),
        (GBDTClassifier(multi_strategy="multi_output_tree"), MANY),
        (GBDTRegressor(multi_strategy="multi_output_tree", loss="quantile", quantile=[0.2, 0.8]), REAL),
        (GBDTRegressor(loss="normal"), REAL),
        (GBDTSurvival(), TIMES),
        (GBDTSurvival(loss="aft"), TIMES),
    ],
    ids=[
        "categories",
        "huber",
        "quantiles",
        "sparse",
        "adaboost",
        "softmax",
        "by gradient",
        "ranking",
        "unmeasured",
        "vectors",
        "searched vectors",
        "normal",
        "cox",
        "aft",
    ],
)
def test_a_round_is_one_graph_and_a_few_copies(model, rows):
    counts = host_work(model, rows)
    assert (counts["graphs"], counts["launches"], counts["uploads"]) == (ROUNDS_AHEAD, 0, 0)
    copies = 3 + model.model_.forest.has_vector_leaves
    assert (counts["array calls"], counts["waits"]) == (copies * ROUNDS_AHEAD + 1, 1)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (
            GBDTRegressor(eval_metric=["mae", "huber", "quantile", "poisson", "gamma", "tweedie", "rmse"]),
            REAL,
        ),
        (GBDTRegressor(early_stopping_rounds=ROUNDS_AHEAD + 1), Dataset(X, Y, sample_weight=Y)),
        (GBDTClassifier(eval_metric=["exponential", "accuracy", "log_loss"]), BINARY),
        (GBDTClassifier(eval_metric=["accuracy", "log_loss"]), MANY),
        (GBDTRegressor(loss="normal"), REAL),
        (GBDTRegressor(loss="log_loss"), Dataset(X, Y / (1 + Y))),
        (GBDTSurvival(), TIMES),
        (GBDTSurvival(loss="aft"), TIMES),
    ],
    ids=["regression", "early-stopping", "binary", "softmax", "normal", "shares", "cox", "aft"],
)
def test_watching_adds_one_graph_and_one_copy(model, rows):
    counts = host_work(model, rows, is_watched=True)
    assert (counts["graphs"], counts["launches"], counts["uploads"]) == (2 * ROUNDS_AHEAD, 0, 0)
    assert (counts["array calls"], counts["waits"]) == (4 * ROUNDS_AHEAD + 1, 2)
    on_cpu = type(model)(**model.get_params() | {"device": "cpu"}).fit(rows, eval_set=[rows])
    assert_same_model(on_cpu, model)
    assert on_cpu.evals_result_ == model.evals_result_


@pytest.mark.parametrize(
    ("model", "rows", "waits"),
    [
        (GBDTRegressor(max_leaf_nodes=3), REAL, 1),
        (GBDTClassifier(eval_metric="auc"), BINARY, 2),
        (GBDTRanker(), QUERIES, 0),
    ],
    ids=["best-first", "auc", "ndcg"],
)
def test_what_cannot_be_recorded_waits_seldom(model, rows, waits):
    assert host_work(model, rows, is_watched=True)["waits"] == waits * ROUNDS_AHEAD + 2


@pytest.mark.parametrize(
    ("shape", "bin_bytes"),
    [
        (Shape(250_000, 28, 2), 32 + 28),
        # Two categories take two bytes in each copy, and a row is padded to 16.
        (Shape(150_000, 13, 2, levels=(29, 347, 352)), 16 + 15),
        (Shape(100_000, 10, 3), 16 + 10),
        (Shape(250_000, 64, 0), 64 + 64),
    ],
    ids=["higgs", "airline", "classes", "wide"],
)
def test_peak_memory_is_two_copies_of_the_bins_and_48_bytes_a_row(monkeypatch, shape, bin_bytes):
    """The limits for large tables shrink with these. A megabyte is left for edges and histograms."""
    monkeypatch.setattr(survey, "MIN_RETURNED_CELLS", 0)
    monkeypatch.setattr(history, "BUFFER_BYTES", 2**10)
    outputs = shape.classes if shape.classes > 2 else 1
    least = shape.rows * (bin_bytes + 40 * outputs)
    assert least < count_memory(generate(shape), 1) < least + 8 * outputs * shape.rows + 2**20


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(("has_room", "n_uploads"), [(True, 1), (False, 2)])
def test_host_rows_are_uploaded_once_where_there_is_room(monkeypatch, container, has_room, n_uploads):
    rows, shapes, upload = np.tile(X, (20, 7)), [], LedgerRuntime.upload

    def noted(self, array, *others, **keywords):
        shapes.extend([] if isinstance(array, DeviceArray) else [np.shape(array)])
        return upload(self, array, *others, **keywords)

    monkeypatch.setattr(LedgerRuntime, "upload", noted)
    monkeypatch.setattr(LedgerRuntime, "free_bytes", lambda self: 2**30 if has_room else 16 * rows.size)
    model = GBDTRegressor(n_estimators=1, max_depth=2, device="cuda")
    with LedgerRuntime().installed():
        model.fit(container(rows), np.tile(Y, 20))
    assert shapes.count(rows.shape) == n_uploads
    assert_same_model(model, clone(model).set_params(device="cpu").fit(container(rows), np.tile(Y, 20)))
