import copy
import datetime as dt
import io
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from gpugbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, load
from gpugbdt.model.saving_json import ModelFileError
from tests.models import assert_same_model

SMALL = {"n_estimators": 3, "learning_rate": 0.5, "max_depth": 3, "device": "cpu"}


def mixed_table(n_rows=120):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a[0]": generator.choice([-np.inf, -1e300, 1e-310, 1 / 3, np.inf, np.nan], n_rows),
            "年龄": generator.normal(size=n_rows),
            'a,"b\n': generator.choice(["inf", "é", "null", *map(str, range(40)), *"uvwxyz"], n_rows),
            "x<5": pd.Categorical(generator.choice([1, 2.5, np.inf], n_rows)),
            "when": np.datetime64("2024-01-01") + generator.integers(0, 99, n_rows),
        }
    )
    return X, X["年龄"] + 2 * X["a[0]"].isna() + 3 * (X["a[0]"] == -np.inf) + (
        X["x<5"] == 2.5
    ) + generator.random(n_rows)


def through_file(model, folder):
    model.save(folder / "model.json")
    return load(folder / "model.json")


def through_pickle(model, folder):
    return pickle.loads(pickle.dumps(model))


def through_joblib(model, folder):
    joblib.dump(model, folder / "model.joblib")
    return joblib.load(folder / "model.joblib", mmap_mode="r")


ROUTES = pytest.mark.parametrize("travel", [through_file, through_pickle, through_joblib])


@ROUTES
def test_a_model_comes_back_bit_for_bit(travel, backend, tmp_path):
    X, y = mixed_table()
    constraints = {"monotone_constraints": {1: 1, "when": 0}, "interaction_constraints": [(0, 1, 3), [2]]}
    model = GBDTRegressor(**SMALL | backend, **constraints).fit(X, y)
    copied = travel(model, tmp_path)
    assert type(copied) is GBDTRegressor and copied.model_.schema == model.model_.schema
    assert (copied.get_params(), copied.parameters_) == (model.get_params(), model.parameters_)
    assert copied.device_ == model.device_
    assert_same_model(model, copied)
    assert_array_equal(copied.predict(X[X.columns[::-1]]), model.predict(X))
    assert_array_equal(copied.shap_values(X[:3]), model.shap_values(X[:3]))


@pytest.mark.parametrize(
    "model",
    [
        *(GBDTRegressor(loss=loss, **SMALL) for loss in ("absolute_error", "huber", "poisson", "gamma")),
        GBDTRegressor(loss="tweedie", tweedie_power=1.2, **SMALL),
        GBDTRegressor(loss="quantile", quantile=np.array([0.1, 0.9]), **SMALL),
        GBDTClassifier(loss="exponential", class_weight={1: 2.0, 2: 1.0}, **SMALL),
        GBDTClassifier(loss="adaboost", **SMALL),
        GBDTRanker(**SMALL),
    ],
    ids=lambda model: model.loss,
)
def test_every_loss_comes_back(model, tmp_path):
    X, y = mixed_table()
    model.fit(X, 1 + (y > 1), **({"qid": np.arange(len(y)) // 10} if isinstance(model, GBDTRanker) else {}))
    copied = through_file(model, tmp_path)
    assert type(copied) is type(model) and copied.model_.loss == model.model_.loss
    assert_array_equal(copied.predict(X), model.predict(X))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([2, 5], np.uint8),
        np.array([-1.0, 0, 1], np.float32),
        np.array([False, True]),
        np.array(["no", "ja", "是"]),
        np.array(["no", "\ud800"], object),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
    ],
    ids=lambda labels: labels.dtype.name,
)
def test_labels_keep_their_values_and_type(labels, tmp_path):
    X = np.arange(60.0)[:, None] % len(labels)
    model = GBDTClassifier(**SMALL).fit(X, labels[X[:, 0].astype(int)])
    copied = through_file(model, tmp_path)
    assert_array_equal(copied.predict(X[: len(labels)]), labels, strict=True)
    assert_array_equal(copied.predict_proba(X), model.predict_proba(X))


@ROUTES
def test_the_best_iteration_and_the_offset_come_back(travel, tmp_path):
    X, y = mixed_table()
    model = GBDTRegressor(**SMALL | {"n_estimators": 50, "learning_rate": 1.0}, early_stopping_rounds=2)
    copied = travel(model.fit(X[:80], y[:80], eval_set=[(X[80:], y[80:])]), tmp_path)
    assert (
        copied.best_iteration_ == model.best_iteration_ < 48 and copied.evals_result_ == model.evals_result_
    )
    assert_array_equal(copied.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="offset"):
        travel(GBDTRegressor(**SMALL).fit(X, y, offset=y / 2), tmp_path).predict(X)


@ROUTES
def test_training_continues_after_a_trip(travel, tmp_path):
    X, y = mixed_table()
    copied = travel(GBDTRegressor(**SMALL, subsample=0.5).fit(X, y), tmp_path)
    copied.set_params(warm_start=True, n_estimators=6).fit(X, y)
    assert_same_model(copied, GBDTRegressor(**SMALL | {"n_estimators": 6}, subsample=0.5).fit(X, y))


def test_a_generator_is_saved_as_the_seed_that_it_gave(tmp_path):
    X, y = mixed_table()
    model = GBDTRegressor(**SMALL, subsample=0.5, random_state=np.random.RandomState(3)).fit(X, y)
    assert_same_model(through_file(model, tmp_path).fit(X, y), model)


def squared_error(y, scores):
    return scores - y, 1.0


def test_code_stays_out_of_a_file_and_must_be_given_again(tmp_path):
    X, y = mixed_table()
    model = GBDTRegressor(loss=squared_error, **SMALL).fit(X, y)
    copied = through_file(model, tmp_path)
    assert_array_equal(copied.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="squared_error, which is code and so was not saved"):
        through_file(copied, tmp_path).fit(X, y)
    assert_same_model(through_pickle(model, tmp_path).fit(X, y), model)


def test_the_file_is_strict_json_and_stable(tmp_path):
    copied = through_file(GBDTRegressor(**SMALL).fit(*mixed_table()), tmp_path)
    text = (tmp_path / "model.json").read_text("utf-8")
    assert "-inf" in json.loads(text, parse_constant=pytest.fail)["trees"]["threshold"] and "年龄" in text
    copied.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text("utf-8") == text


def test_a_pickle_holds_no_rows_and_no_classes_but_the_estimator():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    content, modules = pickle.dumps(GBDTRegressor(**SMALL).fit(X, X[:, 0], eval_set=[(X, X[:, 0])])), set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    Recorder(io.BytesIO(content)).load()
    assert len(content) < 10_000
    assert {module for module in modules if not module.startswith("numpy")} == {GBDTRegressor.__module__}


def test_a_model_from_a_gpu_predicts_where_there_is_no_cupy(cuda, tmp_path):
    X = np.random.default_rng(0).normal(size=(12_000, 2))
    model = GBDTRegressor(**SMALL | {"device": "cuda"}).fit(X[:200], X[:200, 0])
    model.save(tmp_path / "model.json")
    (tmp_path / "all.pickle").write_bytes(pickle.dumps((model, X, model.predict(X[:50]))))
    (tmp_path / "cupy.py").write_text("raise ImportError")
    script = f"""
import pickle, sys
sys.path.insert(0, {str(tmp_path)!r})
import gpugbdt
pickled, X, expected = pickle.load(open({str(tmp_path / "all.pickle")!r}, "rb"))
for model in (pickled, gpugbdt.load({str(tmp_path / "model.json")!r})):
    assert (model.predict(X)[:50] == expected).all() and model.device_ == "cpu"
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


def test_a_failed_save_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    X, y = mixed_table()
    path, model = tmp_path / "model.json", GBDTRegressor(**SMALL).fit(X, y)
    path.write_text("earlier")
    with pytest.raises(NotFittedError):
        GBDTRegressor().save(path)
    with pytest.raises(ModelFileError, match=r"Cannot save .*max_depth must be"):
        copy.copy(model).set_params(max_depth=-1).save(path)
    dated = GBDTClassifier(**SMALL).fit(X, [dt.date(2020, 1, 1 + (value > 1)) for value in y])
    with pytest.raises(ModelFileError, match="labels that are numbers or text"):
        dated.save(path)
    assert_array_equal(through_pickle(dated, tmp_path).predict(X), dated.predict(X))
    with pytest.raises(FileNotFoundError, match=r"absent[/\\]+model\.json"):
        model.save(tmp_path / "absent" / "model.json")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_saving_keeps_permissions_and_links(tmp_path):
    (tmp_path / "private.json").touch(0o600)
    (tmp_path / "model.json").symlink_to("private.json")
    through_file(GBDTRegressor(**SMALL).fit(*mixed_table()), tmp_path)
    assert (tmp_path / "model.json").is_symlink() and (
        tmp_path / "private.json"
    ).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("fit", [{}, {"parameters_": {"dict": []}}])
def test_a_file_without_records_of_its_fit_can_be_trained_further(fit, tmp_path):
    (X, y), path = mixed_table(), tmp_path / "model.json"
    model = GBDTRegressor(warm_start=True, **SMALL).fit(X, y)
    model.save(path)
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | {"fit": fit}))
    assert_same_model(*(own.set_params(n_estimators=5).fit(X, y) for own in (load(path), model)))
