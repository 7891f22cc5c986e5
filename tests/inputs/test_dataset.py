import gc
import pickle
import tracemalloc
import weakref
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from gpugbdt import Dataset, GBDTClassifier, GBDTRanker, GBDTRegressor
from gpugbdt.binning import passes as binning
from gpugbdt.inputs import dataset_cache
from gpugbdt.structures.bins import BinnedTable
from tests.models import assert_same_model
from tests.uneven import GROWTH, spans, uneven_frame

X, Y = uneven_frame()
WEIGHTS = np.arange(300) % 4 * 0.5


@pytest.fixture
def tables(monkeypatch):
    """A weak reference to each table that gets binned."""
    made, allocate = [], BinnedTable.allocate

    def noted(*arguments, **keywords):
        table = allocate(*arguments, **keywords)
        made.append(weakref.ref(table))
        return table

    monkeypatch.setattr(BinnedTable, "allocate", noted)
    return made


def regressor(**parameters):
    return GBDTRegressor(**GROWTH | parameters)


def assert_same_fit(expected, model):
    assert model.model_.schema == expected.model_.schema
    assert_same_model(expected, model)


def test_a_dataset_is_binned_once_as_training_rows_and_as_an_eval_set(backend, tables):
    train, watched = Dataset(X, Y, sample_weight=WEIGHTS), Dataset(X[:50], Y[:50])
    changes = [{}, {"max_depth": 2, "random_state": 3}, {"loss": "huber"}]
    models = [regressor(**backend, **change).fit(train, eval_set=[watched]) for change in changes]
    assert len(tables) == 2
    for model, change in zip(models, changes, strict=True):
        expected = regressor(**change).fit(X, Y, WEIGHTS, eval_set=[(X[:50], Y[:50])])
        assert_same_model(expected, model)
        assert model.evals_result_ == expected.evals_result_


def test_whatever_changes_the_bins_gets_its_own(backends, tables):
    labels = Y > 1
    train, watched = Dataset(X, labels), Dataset(X[::2], labels[::2])
    changes = [
        *backends,
        {"max_bin": 5},
        {"categorical_features": ["stage"]},
        {"class_weight": "balanced"},
        {"class_weight": {True: 30.0}},
    ]
    for change in changes:
        model = GBDTClassifier(**GROWTH | change).fit(train, eval_set=[watched])
        expected = GBDTClassifier(**GROWTH | change).fit(X, labels, eval_set=[(X[::2], labels[::2])])
        assert_same_model(expected, model)
        assert model.evals_result_ == expected.evals_result_
    assert sum(table() is not None for table in tables) == 2 * dataset_cache.MAX_TABLES


def test_bins_go_with_release_or_the_dataset_and_a_plain_fit_keeps_none(backend, tables):
    gc.disable()
    try:
        matrix = X[["size", "noise"]].to_numpy(copy=True)
        dataset = Dataset(matrix, Y)
        models = [regressor(**backend).fit(*rows) for rows in ([matrix, Y], [dataset])]
        assert [table() is not None for table in tables] == [False, True]
        assert_same_model(models[0], regressor().fit(pickle.loads(pickle.dumps(dataset))))
        matrix *= -1
        dataset.release()
        assert tables[1]() is None
        assert_same_model(regressor().fit(matrix, Y), regressor(**backend).fit(dataset))
        del dataset
        assert not any(table() for table in tables)
    finally:
        gc.enable()


def test_a_table_too_large_for_the_card_is_refused_before_binning(cuda, monkeypatch, tables):
    matrix, labels = np.random.default_rng(0).normal(size=(20_000, 4)), np.arange(20_000) % 5
    model = GBDTClassifier(**GROWTH, device="cuda").fit(matrix[:100], labels[:100])
    before = model.predict_proba(matrix[:100])
    # The first is too little for one output, and the second for five.
    for free, needed in ((10**6, r"1,3\d\d,\d\d\d"), (4 * 10**6, r"4,4\d\d,\d\d\d")):
        with monkeypatch.context() as patch:
            patch.setattr(cuda, "free_bytes", lambda free=free: free)
            patch.setattr(cuda, "can_allocate", lambda n_bytes: False)
            with pytest.raises(
                MemoryError, match=f"at least {needed} more bytes on .*, but {free:,} are free"
            ):
                model.fit(matrix, labels)
    assert len(tables) == 1
    np.testing.assert_array_equal(model.predict_proba(matrix[:100]), before)
    np.testing.assert_array_equal(model.fit(matrix[:100], labels[:100]).predict_proba(matrix[:100]), before)


def test_a_fit_holds_no_copy_of_the_labels_beside_its_targets():
    random, held = np.random.default_rng(0), []
    matrix, labels = random.random((500_000, 2), np.float32), random.integers(0, 2, 500_000)
    watch = [lambda _: held.append(tracemalloc.get_traced_memory()[0])]
    model = GBDTClassifier(**GROWTH, device="cpu", n_jobs=1, callbacks=watch).fit(matrix, labels)
    tracemalloc.start()
    for n_rows in (250_000, 500_000):
        model.fit(matrix[:n_rows], labels[:n_rows])
    tracemalloc.stop()
    # 48 bytes a row for training, and the bins by row, padded, and by column.
    assert (held[-1] - held[-4]) / 250_000 < 48 + 16 + 2 + 2


@settings(max_examples=12)
@given(
    st.lists(st.integers(0, 300), max_size=6).map(sorted),
    st.sampled_from([pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]),
)
def test_batches_give_the_model_of_the_whole_table_however_they_are_cut(cuts, container):
    frame = X.assign(y=Y, weight=WEIGHTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(binning, "MIN_SAMPLE_ROWS", 100)
        patch.setattr(binning, "SAMPLE_ROWS_PER_BIN", 1)
        batches = Dataset(
            lambda: (container(frame[rows]) for rows in spans(cuts, 300)), "y", sample_weight="weight"
        )
        model = regressor(categorical_features=["stage"]).fit(batches)
        assert_same_fit(regressor(categorical_features=["stage"]).fit(X, Y, WEIGHTS), model)


@pytest.mark.parametrize("form", [np.asfortranarray, scipy.sparse.csr_array])
def test_batches_of_arrays_on_every_backend(backend, form):
    matrix, queries = np.nan_to_num(X.drop(columns="kind").to_numpy()), np.arange(300) % 20
    relevance = np.digitize(Y, [0, 1])

    def batches():
        for rows in spans([1, 1, 170], 300):
            yield Dataset(form(matrix[rows]), relevance[rows], qid=queries[rows], offset=0.5)

    model = GBDTRanker(**GROWTH, **backend).fit(Dataset(batches), eval_set=[Dataset(batches)])
    whole = Dataset(matrix, relevance, qid=queries, offset=0.5)
    expected = GBDTRanker(**GROWTH).fit(whole, eval_set=[whole])
    assert_same_fit(expected, model)
    assert model.evals_result_ == expected.evals_result_


def test_a_function_may_fill_one_array_again_and_again():
    matrix, buffer = np.c_[X["noise"], X["size"], Y], np.empty((100, 3), order="F")

    def batches():
        for rows in spans([100, 200], 300):
            buffer[...] = matrix[rows]
            yield buffer[:, :2], buffer[:, 2]

    assert_same_fit(regressor().fit(matrix[:, :2], Y), regressor().fit(Dataset(batches)))


def test_a_column_is_judged_by_all_of_its_batches():
    """Each batch's own reader would guess another type."""
    columns = {
        "late_text": [None] * 4 + ["a", "b"] * 2,
        "late_date": [None] * 4 + list(pd.date_range("2020", periods=4)),
        "late_number": [None] * 4 + [1.5, 2.5] * 2,
        "numbers_then_text": [1, 2, 1, 2, "a", "b", "c", "a"],
        "integers_then_reals": [1, 2, 3, 4, 0.5, 1.5, None, 2.0],
    }
    halves = [pd.DataFrame({name: cells[rows] for name, cells in columns.items()}) for rows in spans([4], 8)]
    halves[1] = halves[1].iloc[:, ::-1]
    model = regressor().fit(Dataset(lambda: halves, Y[:8]))
    assert_same_fit(regressor().fit(pd.DataFrame(columns), Y[:8]), model)
    assert model.model_.schema.levels == (("a", "b"), None, None, ("1", "2", "a", "b", "c"), None)


def test_parquet_files_are_read_in_the_order_of_their_numbers(tmp_path):
    frame = X.assign(y=Y).set_axis(np.arange(300) ** 2)
    for number, rows in enumerate(spans(range(25, 300, 25), 300)):
        frame[rows].to_parquet(tmp_path / f"part.{number}.parquet", row_group_size=10)
    expected, dataset = regressor(subsample=0.5).fit(X, Y), Dataset(tmp_path, "y")
    assert_same_fit(expected, regressor(subsample=0.5).fit(dataset))
    for table in (pyarrow.dataset.dataset(pa.table(X.assign(y=Y))), frame):
        assert_same_fit(expected, regressor(subsample=0.5).fit(Dataset(table, "y")))
    for path in tmp_path.iterdir():
        path.unlink()
    with pytest.raises(ValueError, match="holds no Parquet files"):
        regressor().fit(dataset)


def test_parquet_files_keep_their_own_types_and_must_have_the_same_columns(tmp_path):
    first = pd.DataFrame({"count": [1, 2] * 20, "note": None, "fine": np.float32(1), "y": Y[:40]})
    second = first.assign(count=[1.5, 2.5] * 20, note=list("abcd") * 10, fine=1 + 1e-12, y=Y[40:80] + 9)
    first.to_parquet(tmp_path / "0.parquet")
    second.to_parquet(tmp_path / "1.parquet")
    whole = pd.concat([first, second])
    assert_same_fit(regressor().fit(Dataset(whole, "y")), regressor().fit(Dataset(tmp_path, "y")))
    second.assign(later=1).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(ValueError, match="only some have 'later'"):
        regressor().fit(Dataset(tmp_path, "y"))


def test_folders_that_are_named_for_a_value_give_a_column_and_a_filter_is_obeyed(tmp_path):
    frame = X.assign(y=Y).sort_values("kind")
    frame.to_parquet(tmp_path, partition_cols=["kind"], index=False)
    whole = frame[["size", "stage", "noise", "y", "kind"]]
    assert_same_fit(regressor().fit(Dataset(whole, "y")), regressor().fit(Dataset(tmp_path, "y")))
    some = pyarrow.dataset.dataset(tmp_path, partitioning="hive").filter(pyarrow.dataset.field("stage") > 1)
    assert_same_fit(
        regressor().fit(Dataset(whole[whole["stage"] > 1], "y")), regressor().fit(Dataset(some, "y"))
    )


def test_a_column_may_have_the_name_of_any_attribute():
    frame = X.set_axis(["scanner", "X", "offset", "qid"], axis=1).assign(y=Y * 0, sample_weight=Y * 0)
    assert_same_fit(regressor().fit(frame, Y), regressor().fit(Dataset(lambda: [frame], Y)))


def changing(change, from_call):
    calls = Counter()

    def batches():
        calls["made"] += 1
        own = [(np.c_[Y[rows]], Y[rows]) for rows in spans([100, 200], 300)]
        return change(own) if calls["made"] >= from_call else own

    return batches


@pytest.mark.parametrize(
    ("source", "y", "message"),
    [
        (iter([X]), Y, "read only once"),
        (lambda: [], Y, "no batch has any"),
        (lambda: [X], "absent", "y names the column 'absent'"),
        (lambda: [X], None, "the target y is None"),
        (lambda: [(X, Y)], Y, "y is given twice"),
        (lambda: [(X, Y), X], None, "Some batches have y and some have none"),
        (lambda: [(X, Y), (X, Y[:5])], None, "In batch 1, y has 5 values"),
        (lambda: [(X, Y), (X.drop(columns="kind"), Y)], None, "only some have 'kind'"),
        (changing(lambda own: own * 2, 2), None, "differ from one pass"),
        (changing(lambda own: own[:2], 2), None, "differ from one pass"),
        (changing(lambda own: own[::-1], 2), None, "differ from one pass"),
        (changing(lambda own: [(x[::-1], y) for x, y in own], 3), None, "differ from one pass"),
        (changing(lambda own: [(x * np.nan, y) for x, y in own], 3), None, "differ from one pass"),
    ],
)
def test_bad_batches_are_refused(source, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        regressor().fit(Dataset(source, y))
