"""Every loss, with the controls that it meets, gives one model and one set of metrics everywhere."""

import numpy as np
import pytest

from gpugbdt import Dataset
from gpugbdt.backends.cpu import losses as cpu_losses
from tests.losses.cases import EVERY_LOSS, case
from tests.models import assert_same_model

CONTROLS = {
    "plain": {},
    "by gradient": {"subsample": 0.4, "sampling_method": "gradient_based"},
    "sampled": {"subsample": 0.7, "early_stopping_rounds": 2, "validation_fraction": 0.2, "gamma": 0.01},
    "bounded": {"max_depth": None, "max_leaf_nodes": 5, "reg_alpha": 0.1, "max_delta_step": 0.5},
}


def fit(loss, controls, convert=np.asarray, **parameters):
    model, X, y, extra = case(loss, **CONTROLS[controls] | parameters)
    if controls == "sampled":
        extra["sample_weight"] = extra.get("qid", np.arange(len(y))) % 4 * 0.7
    if controls == "bounded":
        extra["offset"] = np.sin(X) if loss == "softmax" else np.sin(X[:, 0])
        model.set_params(monotone_constraints=None if loss == "softmax" else [1, 0, -1])
    dataset = Dataset(
        convert(X), convert(y * 1.0), **{name: convert(values) for name, values in extra.items()}
    )
    return model.fit(dataset, eval_set=[dataset]), dataset


@pytest.mark.parametrize("controls", CONTROLS)
@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_every_backend_gives_the_same_bits(backends, monkeypatch, loss, controls):
    monkeypatch.setattr(cpu_losses, "MIN_THREAD_ROWS", 50)
    (expected, dataset), *others = (fit(loss, controls, **backend, n_jobs=3) for backend in backends)
    method = "predict_proba" if hasattr(expected, "classes_") else "predict"
    for model, _ in others:
        assert_same_model(expected, model)
        assert model.evals_result_ == expected.evals_result_
        np.testing.assert_array_equal(
            *(getattr(m, method)(dataset.X, offset=dataset.offset) for m in (model, expected))
        )


@pytest.mark.parametrize("precision", ["narrow"], indirect=True)
@pytest.mark.parametrize("loss", ["quantile", "tweedie", "adaboost", "lambdarank"])
def test_narrow_histograms_give_the_same_bits(backends, precision, loss):
    expected, *others = (fit(loss, "sampled", **backend)[0] for backend in backends)
    for model in others:
        assert_same_model(expected, model)


@pytest.mark.parametrize(
    ("loss", "controls", "metrics"),
    [
        ("huber", "sampled", ["huber", "rmse"]),
        ("quantiles", "bounded", None),
        ("tweedie", "bounded", None),
        ("normal", "bounded", ["huber", "normal"]),
        ("shares", "bounded", None),
        ("cox", "sampled", ["concordance", "cox"]),
        ("aft", "bounded", ["concordance", "aft"]),
        ("adaboost", "sampled", ["auc", "accuracy", "exponential"]),
        ("softmax", "plain", ["average_precision", "log_loss"]),
        ("lambdarank", "sampled", None),
    ],
)
def test_policy_code_keeps_to_the_array_api(loss, controls, metrics):
    strict = pytest.importorskip("array_api_strict")
    settings = {"kernels": "reference", "eval_metric": metrics, "n_estimators": 2}
    model, _ = fit(
        loss, controls, lambda array: strict.asarray(array, device=strict.Device("device1")), **settings
    )
    expected, _ = fit(loss, controls, **settings)
    assert_same_model(expected, model)
    assert model.evals_result_ == expected.evals_result_


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_arrays_on_the_gpu_give_the_same_bits(gpu, loss):
    (expected, on_host), (model, on_gpu) = (
        fit(loss, "sampled"),
        fit(loss, "sampled", gpu.asarray, device="cuda"),
    )
    assert_same_model(expected, model)
    np.testing.assert_array_equal(model.predict(on_gpu.X).get(), expected.predict(on_host.X))


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_a_large_table_gives_the_same_bits_on_the_gpu(gpu, loss):
    models = []
    for device in ("cpu", "cuda"):
        model, X, y, extra = case(loss, n_rows=300_000, max_depth=8, subsample=0.8, device=device)
        models.append(model.fit(X, y, **{name: np.arange(len(y)) % 2500 for name in extra}))
    assert_same_model(*models)
