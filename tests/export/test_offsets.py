"""No export drops a model's offset unasked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpugbdt import GBDTRegressor, export
from tests.export.cases import CASES, SETTINGS, columns, table

X, SIGNAL = table()
OFFSET = np.random.default_rng(0).normal(size=len(X))


@pytest.fixture(scope="module")
def model():
    return GBDTRegressor(**SETTINGS).fit(X, SIGNAL, offset=OFFSET)


@pytest.mark.parametrize("case", ["poisson", "log_loss", "classes"])
def test_onnx_takes_it_before_the_link(case):
    onnxruntime = pytest.importorskip("onnxruntime")
    estimator, parameters, targets = CASES[case]
    offset = OFFSET[:, None] * [1, -1, 2] if case == "classes" else OFFSET
    model = estimator(**SETTINGS, **parameters).fit(X, targets(SIGNAL), offset=offset)
    session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
    *_, linked, raw = session.run(None, {"X": X, "offset": columns(offset)})
    assert_allclose(raw, columns(model.predict(X, offset=offset, raw=True)), atol=1e-12)
    assert_allclose(linked, columns(getattr(model, "predict_proba", model.predict)(X, offset=offset)))


@pytest.mark.parametrize("tool", ["treelite", "xgboost", "shap"])
def test_the_others_leave_it_out_only_when_told(model, tool, tmp_path):
    library, path = pytest.importorskip(tool), tmp_path / "model.json"

    def predictions(**options):
        if tool == "treelite":
            return library.gtil.predict(export.to_treelite(model, **options), X).ravel()
        if tool == "shap":
            return export.to_shap(model, **options).model.predict(X)
        export.to_xgboost(model, path, **options)
        return library.Booster(model_file=path).inplace_predict(X)

    with pytest.raises(ValueError, match="fitted with an offset"):
        predictions()
    with pytest.raises(ValueError, match="offset can only be 0"):
        predictions(offset=OFFSET)
    assert_allclose(predictions(offset=0), model.predict(X, offset=0), atol=1e-5)


def test_an_explanation_holds_it_in_its_base_values(model):
    pytest.importorskip("shap")
    with pytest.raises(ValueError, match="fitted with an offset"):
        export.to_explanation(model, X)
    found = export.to_explanation(model, X, offset=OFFSET)
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(X, offset=OFFSET), atol=1e-12)


@pytest.mark.parametrize("loss", ["squared_error", "normal"])
def test_onnx_and_explanations_read_an_offset_column(loss):
    onnxruntime, _ = pytest.importorskip("onnxruntime"), pytest.importorskip("shap")
    rows = np.c_[OFFSET, X]
    model = GBDTRegressor(**SETTINGS, loss=loss, offset_column=0).fit(rows, SIGNAL + OFFSET)
    session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
    raw, found = model.predict(rows, raw=True), export.to_explanation(model, rows)
    assert_allclose(session.run(["raw"], {"X": rows})[0], columns(raw), atol=1e-12)
    assert_allclose(found.base_values + found.values.sum(axis=1), raw, atol=1e-12)
    with pytest.raises(ValueError, match="fitted with an offset"):
        export.to_shap(model)
