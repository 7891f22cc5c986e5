import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gpugbdt import Dataset, GBDTClassifier, ModelFileError, export, load
from gpugbdt.tables.schema import Schema
from gpugbdt.tables.text import ColumnWarning
from gpugbdt.tables.vectors import as_query_ids
from tests.models import assert_same_model
from tests.tables.reading import cells, exact_tree, schema_of

pytestmark = pytest.mark.filterwarnings("error::gpugbdt.ColumnWarning")

STEPS = np.arange(40) % 4
MOMENTS = np.datetime64("2024-05-01T12:00:00", "ns") + STEPS
FINE = {
    "int64": 2**60 + STEPS,
    "edge": 2**53 - 1 + STEPS,
    "negative": -(2**63) + STEPS,
    "uint64": np.uint64(2**64 - 4) + STEPS.astype(np.uint64),
    "moments": MOMENTS,
    "zoned": pd.to_datetime(MOMENTS, utc=True),
    "durations": np.timedelta64(2**60, "ns") + STEPS,
    "decimals": [Decimal(10**25 + int(step)) for step in STEPS],
}


@pytest.mark.parametrize("name", FINE)
def test_values_that_float64_runs_together_are_separated(backend, name):
    frame = pd.DataFrame({"fine": FINE[name]})
    assert_allclose(exact_tree(backend).fit(frame, STEPS).predict(frame), STEPS, atol=1e-8)


@pytest.mark.parametrize("name", FINE)
def test_every_container_and_a_saved_model_count_from_the_same_origin(tmp_path, name):
    frame = pd.DataFrame({"fine": FINE[name]})
    model = exact_tree({}).fit(frame, STEPS)
    model.save(tmp_path / "model.json")
    texts = {"fine": [str(cell) for cell in frame["fine"]]} if name != "durations" else frame
    tables = [pl.from_pandas(frame), pa.table(frame), frame.to_dict("records"), frame.to_numpy(), texts]
    for own in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        for table in tables:
            assert_allclose(own.predict(table), STEPS, atol=1e-8)
        assert_allclose(own.predict(frame[:4]), STEPS[:4], atol=1e-8)


def test_the_origin_ignores_gaps_weightless_rows_and_the_cuts_of_batches():
    values = [*(2**60 + STEPS[::-1]).tolist(), None, 0]
    frame = pl.DataFrame({"id": values, "y": [*STEPS[::-1].tolist(), 9, 9], "w": [1.0] * 41 + [0.0]})
    whole = exact_tree({}).fit(frame[:41, ["id"]], frame[:41, "y"])
    cut = exact_tree({}).fit(Dataset(lambda: frame.iter_slices(1), "y", sample_weight="w"))
    assert whole.model_.schema.origins == cut.model_.schema.origins == (2**60,)
    assert_same_model(whole, cut)


def test_sparse_batches_are_counted_from_the_origin_of_the_training_rows():
    X = FINE["int64"][:, None]
    watched = Dataset(lambda: [(scipy.sparse.csr_array(X), STEPS)])
    model = exact_tree({}).fit(X, STEPS, eval_set=[watched])
    assert_allclose(model.evals_result_["validation_0"]["rmse"], [0], atol=1e-6)


@pytest.mark.parametrize("name", ["int64", "edge", "negative", "uint64"])
def test_a_sparse_matrix_gives_the_model_of_its_dense_form(backend, name):
    X = np.column_stack([(np.arange(40) < 9).astype(FINE[name].dtype), FINE[name]])
    stored = scipy.sparse.csr_array(X)
    model = exact_tree(backend).fit(stored, STEPS)
    assert_same_model(model, exact_tree(backend).fit(X, STEPS))
    assert_allclose(model.predict(stored), STEPS, atol=1e-8)
    assert model.model_.reader.read(stored).is_sparse


@pytest.mark.parametrize("far", [2**53, -(2**53) - 1, 2**62, 2**64 - 2])
def test_sparse_integers_that_no_origin_separates_are_reported(far):
    X = scipy.sparse.csr_array(np.array([[1, 0], [0, far], [0, far + 1]], "i8" if far < 2**63 else "u8"))
    y = np.arange(3.0)
    for table in (X, X.toarray()):
        with pytest.warns(ColumnWarning, match="'x1' has values too close"):
            assert_allclose(exact_tree({}).fit(table, y).predict(table), [0, 1.5, 1.5], atol=1e-8)
    assert_allclose(exact_tree({}, categorical_features=[1]).fit(X, y).predict(X), y, atol=1e-8)
    assert_allclose(exact_tree({}).fit(X, y, sample_weight=[1, 1, 0]).predict(X), [0, 1, 1], atol=1e-8)
    assert_allclose(exact_tree({}).fit(X.astype(float), y).predict(X), [0, 1.5, 1.5], atol=1e-8)


def test_sparse_integers_that_stay_apart_are_accepted():
    X = scipy.sparse.csr_array([[0, 2**60 + 1], [2**60, 0], [2**60, 0], [2**60 + 999, 0]])
    assert_allclose(exact_tree({}).fit(X, [0, 1, 1, 2]).predict(X), [0, 1, 1, 2], atol=1e-8)


@pytest.mark.parametrize("listed", [None, [0]])
def test_integers_beside_floats_in_a_list_of_rows_are_not_rounded(listed):
    rows = [[value, 0.5] for value in FINE["int64"].tolist()]
    assert_allclose(
        exact_tree({}, categorical_features=listed).fit(rows, STEPS).predict(rows), STEPS, atol=1e-8
    )


def test_a_list_finds_the_levels_that_were_rounded_in_training():
    rows = [[2**60 + 1000 * level + 1, 0.5] for level in range(6)]
    model = exact_tree({}, categorical_features=[0]).fit(np.array(rows), np.arange(6.0))
    assert_allclose(model.predict(rows), np.arange(6.0), atol=1e-8)


def test_labels_that_stay_apart_as_floats_can_be_scored():
    X, labels = np.arange(40.0)[:, None] % 2, [10**17 + 1, 2.0] * 20
    assert GBDTClassifier(n_estimators=5, min_samples_leaf=1).fit(X, labels).score(X, labels) == 1


def test_labels_and_query_ids_in_a_list_are_not_rounded():
    ids = [-1, 2**63 + 1, 2**63 + 2, 7] * 10
    model = GBDTClassifier(n_estimators=5, min_samples_leaf=1).fit(STEPS[:, None], ids)
    assert model.predict(STEPS[:, None]).tolist() == ids
    assert_array_equal(as_query_ids(ids, len(ids)), [0, 2, 3, 1] * 10)


def test_one_row_that_the_probe_misses_decides():
    values = np.full(10_000, 2**60)
    values[1] -= 1
    assert schema_of(values[:, None]).origins == (2**60 - 1,)
    values[1] = 0
    assert schema_of(values[:, None]).origins is None


def test_distances_are_those_of_exact_arithmetic():
    origin = 2**62 + 12_345
    values = [*np.random.default_rng(0).integers(-(2**63), 2**63, 200).tolist(), origin - 1, origin + 1]
    schema, exact = Schema(None, (None,), None, (origin,)), [[float(value - origin)] for value in values]
    assert_array_equal(cells(schema, np.array(values)[:, None]), exact)
    assert_array_equal(cells(schema, [{"x0": value} for value in values]), exact)
    assert_array_equal(cells(schema, np.array([[2.0**62], [np.inf]])), [[-12_345], [np.inf]])


@pytest.mark.parametrize(
    ("name", "bound"), [("int64", f"{2**60 + 1}.5"), ("zoned", "2024-05-01 12:00:00.0000000015+00:00")]
)
def test_rules_show_the_values_themselves(name, bound):
    model = exact_tree({}, max_depth=1).fit(pd.DataFrame({"fine": FINE[name]}), STEPS)
    assert f"fine <= {bound} " in model.rules()[0].replace(")", " ")


def test_an_export_takes_distances_and_says_so():
    treelite = pytest.importorskip("treelite")
    X = FINE["int64"][:, None]
    model = exact_tree({}).fit(X, STEPS)
    with pytest.warns(UserWarning, match="distances from an origin"):
        exported = export.to_treelite(model)
    assert_allclose(treelite.gtil.predict(exported, export.encode(model, X)).ravel(), STEPS, atol=1e-8)


@pytest.mark.parametrize("origin", [1, "", "1.5", "9" * 40, None])
def test_a_damaged_origin_is_refused(tmp_path, origin):
    exact_tree({}).fit(FINE["int64"][:, None], STEPS).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["columns"][0]["origin"] = origin
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match='"origin"'):
        load(path)
