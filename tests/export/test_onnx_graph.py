"""The exported graph, checked by ONNX and run by ONNX Runtime."""

import json

import numpy as np
import pytest

from gpugbdt import GBDTClassifier, GBDTRegressor
from gpugbdt.export import encode, to_onnx
from gpugbdt.tables.schema import Schema
from tests.export import cases
from tests.export.cases import SETTINGS, every_case, fitted, predictions, probes, raw_scores
from tests.forests import N_LEVELS, draw_forest, draw_rows

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def runner(proto):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return lambda X: dict(zip(names, session.run(None, {"X": X}), strict=True))


@every_case
def test_it_predicts_alike_in_a_batch_and_row_by_row(case):
    model = fitted(case)
    run, X = runner(to_onnx(model)), probes(model)
    X[::7, :3] = np.copysign(np.inf, X[::7, :3])
    for rows in [X, *X[::25, None, :]]:
        found = run(rows)
        np.testing.assert_allclose(found["raw"], raw_scores(model, rows), rtol=0, atol=1e-13)
        if hasattr(model, "classes_"):
            np.testing.assert_allclose(found["probabilities"], model.predict_proba(rows), rtol=1e-9)
            assert found["label"].tolist() == model.predict(rows).tolist()
        else:
            np.testing.assert_allclose(found["prediction"], predictions(model, rows), rtol=1e-9)
        if case == "normal":
            np.testing.assert_allclose(
                found["spread"][:, 0], model.predict(rows, return_std=True)[1], rtol=1e-9
            )


@pytest.mark.parametrize("seed", range(4))
def test_drawn_forests(seed):
    schema = Schema(None, (None, tuple(range(N_LEVELS)), tuple(range(N_LEVELS))))
    model = cases.with_forest(draw_forest(seed, 3, 8, categorical=(1, 2)), schema)
    X = draw_rows(seed, 300, 3, (1, 2))
    X[::5, 1] += 0.5
    np.testing.assert_allclose(runner(to_onnx(model))(X)["raw"], raw_scores(model, X), rtol=0, atol=1e-13)


def test_splits_finer_than_float32_and_boolean_labels():
    X, y = np.array([[1_700_000_000.0], [1_700_000_001.0]] * 20), [False, True] * 20
    assert runner(to_onnx(GBDTClassifier(**SETTINGS).fit(X, y)))(X)["label"].tolist() == y


def test_its_metadata_is_enough_to_prepare_a_frame():
    frame, y = cases.awkward_frame()
    model = GBDTRegressor(**SETTINGS).fit(frame, y)
    with pytest.warns(UserWarning, match="export.encode"):
        proto = to_onnx(model)
    X = np.empty(frame.shape)
    for place, feature in enumerate(json.loads(proto.metadata_props[0].value)):
        column = frame[feature["name"]]
        if "levels" in feature:
            column = column.astype(object).map(dict(zip(feature["levels"], feature["codes"], strict=True)))
        X[:, place] = column.dt.total_seconds() if feature["kind"] == "duration" else column
    np.testing.assert_array_equal(X, encode(model, frame.iloc[:, ::-1]))
    np.testing.assert_allclose(runner(proto)(X)["prediction"][:, 0], model.predict(frame), atol=1e-13)
