"""Early stopping, warm starts, callbacks, interruption and the progress bar."""

import gc
import pickle
import signal
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from gpugbdt import Dataset, GBDTClassifier, GBDTRegressor, load
from gpugbdt.boosting import progress
from tests.fitting.reading import held_out_rows
from tests.losses.cases import EVERY_LOSS, SMALL, case, fitted, wavy
from tests.models import EXACT, assert_same_model


def test_everything_uses_the_best_iteration(backend, tmp_path):
    model, X, y, _ = case("squared_error", **backend, n_estimators=200, early_stopping_rounds=3)
    new_X, new_y = wavy(seed=1)
    results = model.fit(X, y, eval_set=[(X, y), (new_X, new_y)]).evals_result_
    errors = results["validation_1"]["rmse"]
    assert np.argmin(errors) == model.best_iteration_ == model.n_estimators_ - 1 == len(errors) - 4
    assert np.all(np.diff(results["validation_0"]["rmse"]) < 0)

    plain = clone(model).set_params(n_estimators=model.n_estimators_, early_stopping_rounds=None).fit(X, y)
    assert (plain.best_iteration_, plain.evals_result_) == (None, {})
    model.save(tmp_path / "model.json")
    for copy in (model, load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_same_model(copy, plain)
        assert copy.best_iteration_ == model.best_iteration_
    assert np.sqrt(np.mean((model.shap_values(new_X).sum(axis=1) - new_y) ** 2)) == pytest.approx(min(errors))


def test_without_early_stopping_every_round_grows_on_every_row():
    model, X, y, _ = case("squared_error", n_estimators=40)
    errors = model.fit(X, y, eval_set=[wavy(seed=1)]).evals_result_["validation_0"]["rmse"]
    table = model.trees_table()
    assert np.argmin(errors) < 30 and model.n_estimators_ == len(errors) == 40
    assert set(table["count"][table["node"] == 0]) == {len(y)}


def test_held_out_rows_teach_nothing(backend):
    model, X, y, _ = case(
        "absolute_error", **backend, early_stopping_rounds=5, validation_fraction=0.25, random_state=3
    )
    is_held = held_out_rows(model, X, y)
    errors = model.fit(X, y).evals_result_["held_out"]["mae"]
    assert is_held.sum() == 60
    np.testing.assert_allclose(errors, [abs(stage - y)[is_held].mean() for stage in model.staged_predict(X)])
    assert_same_model(model, clone(model).fit(X, y + 0.01 * is_held))


def test_an_eval_set_is_read_through_the_training_schema(backend):
    X, y = wavy()
    frame = pd.DataFrame({"size": X[:, 1], "kind": np.array(list("abcd"))[(4 * X[:, 0]).astype(int)]})
    other = frame.assign(kind=frame["kind"].replace("a", "new"))[["kind", "size"]]
    model = GBDTRegressor(**SMALL | backend, eval_metric="mae", monotone_constraints={"size": 1})
    model.fit(frame, y, offset=X[:, 2], eval_set=[Dataset(other, y, offset=1.0)])
    assert model.evals_result_["validation_0"]["mae"][-1] == pytest.approx(
        abs(model.predict(other, offset=1) - y).mean()
    )


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_ten_and_ten_rounds_are_twenty(loss):
    model, X, y, extra = case(loss, n_estimators=20, subsample=0.5, max_features=2)
    extra["offset"] = np.cos(X) if loss == "softmax" else np.cos(X[:, 0])
    continued = clone(model).set_params(n_estimators=10, warm_start=True).fit(X, y, **extra)
    assert_same_model(continued.set_params(n_estimators=20).fit(X, y, **extra), model.fit(X, y, **extra))
    assert_same_model(continued.fit(X, y, **extra), model)


def test_a_warm_start_fits_the_residuals_of_new_data(backend):
    model, _ = fitted("squared_error", **EXACT | backend, warm_start=True)
    X, y = wavy(seed=1)
    before = model.predict(X)
    tree = GBDTRegressor(**EXACT | backend, n_estimators=1, max_depth=3, base_score=0).fit(X, y - before)
    model.set_params(n_estimators=4).fit(X, y)
    np.testing.assert_allclose(model.predict(X), before + tree.predict(X))
    np.testing.assert_array_equal(model.predict(X, rounds=3), before)


def test_a_loaded_model_goes_on_with_the_constraints_that_it_had(tmp_path):
    X, y = wavy()
    X[:, 2] = np.round(3 * X[:, 2])
    given = SMALL | {"monotone_constraints": {0: 1}, "categorical_features": np.array([2]), "base_score": 2}
    GBDTRegressor(**given, warm_start=True).fit(X, y).save(tmp_path / "model.json")
    continued = load(tmp_path / "model.json").set_params(n_estimators=5, monotone_constraints=[1, 0, 0])
    assert_same_model(continued.fit(X, y), GBDTRegressor(**given | {"n_estimators": 5}).fit(X, y))


def test_a_warm_start_keeps_classes_that_the_new_data_lacks():
    model, X, y, _ = case("softmax", warm_start=True)
    model.fit(X, y).set_params(n_estimators=5).fit(X[y > 0], y[y > 0])
    assert model.predict_proba(X).shape == (len(X), 3) and model.n_estimators_ == 5


def test_a_warm_start_that_only_harms_is_dropped_by_early_stopping():
    model, X, y, _ = case("squared_error", warm_start=True)
    model.fit(X, y).set_params(n_estimators=20, early_stopping_rounds=2).fit(X, -y, eval_set=[(X, y)])
    assert (model.n_estimators_, len(model.evals_result_["validation_0"]["rmse"])) == (3, 2)


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({"n_estimators": 2}, {}, "counts the 3 rounds"),
        ({"loss": "gamma"}, {}, "cannot go on from a model of SquaredError"),
        ({"base_score": 7}, {}, "cannot change base_score"),
        ({"categorical_features": [0]}, {}, "cannot change categorical_features"),
        ({"monotone_constraints": {0: 1}}, {}, "cannot add monotone_constraints"),
        ({}, {"offset": 1.0}, "needs an offset exactly when"),
        ({"n_estimators": 9, "callbacks": [lambda _: int("pruned")]}, {}, "pruned"),
    ],
)
def test_a_failed_fit_leaves_the_earlier_model(change, arguments, message):
    model, X, y, _ = case("squared_error", warm_start=True)
    earlier = model.fit(X, y).model_
    with pytest.raises(ValueError, match=message):
        model.set_params(**change).fit(X, y, **arguments)
    assert model.model_ is earlier and model.parameters_["n_estimators"] == 3


def test_callbacks_watch_checkpoint_and_stop(backend):
    seen, checkpoints = [], []
    callbacks = [
        lambda now: np.int64(now.rounds) == 4,
        lambda now: seen.append(now.metrics["training"]["mae"]),
        lambda now: checkpoints.append((pickle.dumps(now.estimator()), now.evals_result)) or "not True",
    ]
    model, X, y, _ = case("huber", **backend, n_estimators=9, eval_metric="mae", callbacks=callbacks)
    assert (
        model.fit(X, y).evals_result_ == {"training": {"mae": seen}} and model.n_estimators_ == len(seen) == 4
    )
    second, results = pickle.loads(checkpoints[1][0]), checkpoints[1][1]
    assert second.evals_result_ == results == {"training": {"mae": seen[:2]}}
    assert_same_model(second.set_params(warm_start=True, n_estimators=4).fit(X, y), model)


def test_ctrl_c_within_a_round_leaves_the_finished_rounds(backend):
    calls = []

    def squared(y, raw):
        calls.append(None)
        if len(calls) == 4:
            signal.raise_signal(signal.SIGINT)
        return raw - y, 1.0

    model, X, y, _ = case("squared_error", **backend, base_score=0, reg_lambda=1.0, min_child_weight=1.0)
    interrupted = clone(model).set_params(loss=squared, n_estimators=50)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupted.fit(X, y)
    finally:
        assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert_same_model(interrupted, model.fit(X, y))


@pytest.mark.parametrize(
    ("verbose", "at_terminal", "quiet_seconds", "is_shown"),
    [
        (None, True, 0, True),
        (None, True, 1e6, False),
        (None, False, 0, False),
        (True, False, 1e6, True),
        (0, True, 0, False),
    ],
)
def test_the_bar_shows_only_where_it_is_wanted(
    capsys, monkeypatch, verbose, at_terminal, quiet_seconds, is_shown
):
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: at_terminal)
    model, _ = fitted("poisson", verbose=verbose, eval_metric="mae")
    out, err = capsys.readouterr()
    last = f"training mae={model.evals_result_['training']['mae'][-1]:.5g}"
    assert out == "" and (("3/3" in err and last in err) if is_shown else err == "")


@pytest.mark.parametrize("loss", ["huber", "softmax", "lambdarank"])
def test_no_cycle_keeps_the_arrays_of_a_fit(backend, loss):
    alive = []
    gc.disable()
    try:
        # Compiling leaves cycles of its own, through the frames of its callers.
        for _ in range(2):
            callbacks = [lambda now: alive.append(weakref.ref(now._run.training.booster.work))]
            fitted(loss, **backend, early_stopping_rounds=2, callbacks=callbacks)
        assert alive[-1]() is None
    finally:
        gc.enable()


def test_a_random_state_object_gives_the_seed():
    model, _ = fitted("squared_error", subsample=0.5, random_state=np.random.RandomState(0))
    assert_same_model(
        model, fitted("squared_error", subsample=0.5, random_state=model.parameters_["random_state"])[0]
    )
    assert model.parameters_["random_state"] != 0


@pytest.mark.parametrize("metric", ["accuracy", "auc", "average_precision"])
def test_a_metric_that_is_flat_at_first_does_not_end_an_unlearned_classifier(metric):
    X, y = load_breast_cancer(return_X_y=True)
    for seed in range(4):
        X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=seed)
        model = GBDTClassifier(early_stopping_rounds=10, eval_metric=metric).fit(X_train, y_train)
        assert model.score(X_test, y_test) > 0.9
    assert_same_model(model, GBDTClassifier(**model.parameters_).fit(X_train, y_train))
    values = model.set_params(learning_rate=0.01).fit(X_train, y_train).evals_result_["held_out"][metric]
    assert model.best_iteration_ == np.argmax(values) == len(values) - 11
