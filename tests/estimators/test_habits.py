"""What users of other boosting libraries write without thinking."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_expit, log_softmax
from sklearn import config_context, metrics

import gpugbdt
from gpugbdt import Dataset, GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival, cross_validate

RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.normal(size=(300, 3)), RANDOM.uniform(0.5, 2, 300)
REAL = X[:, 0] + 0.5 * RANDOM.normal(size=300)
TWO, THREE = np.where(REAL > 0.3, "yes", "no"), np.array(["a", "b", "c"])[np.digitize(REAL, [-0.5, 0.5])]
LABELS = np.c_[REAL > 0, X[:, 1] > 0, REAL > 1].astype(int)
SMALL = {"n_estimators": 3, "learning_rate": 0.5, "max_depth": 2, "device": "cpu"}
STOPPING = SMALL | {"n_estimators": 60, "early_stopping_rounds": 3}


def test_a_bare_pair_is_one_eval_set():
    fit = GBDTRegressor(**SMALL).fit
    expected = fit(X, REAL, eval_set=[(X[:2], REAL[:2])]).evals_result_
    assert fit(X, REAL, eval_set=(X[:2], REAL[:2])).evals_result_ == expected
    assert len(fit(X, REAL, eval_set=((X, REAL), (X, REAL))).evals_result_) == 2
    with pytest.raises(ValueError, match="eval_set must be"):
        fit(X, REAL, eval_set=(X, REAL, WEIGHTS))


def test_a_series_is_one_row():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(300), "D")
    mixed = pd.DataFrame({"size": X[:, 0], "kind": THREE, "day": days, 7: np.arange(300)})
    mixed.loc[1, ["size", "kind", "day"]] = None
    for frame in (pd.DataFrame(X), mixed):
        model = GBDTRegressor(**SMALL).fit(frame, REAL)
        assert_array_equal(
            frame[:9].apply(lambda row, m=model: m.predict(row)[0], axis=1), model.predict(frame[:9])
        )
    assert_array_equal(model.shap_values(mixed.iloc[0].iloc[::-1]), model.shap_values(mixed[:1]))
    with pytest.raises(ValueError, match=r"lacks columns.*'kind'"):
        model.predict(mixed.iloc[0].drop("kind"))
    with pytest.raises(ValueError, match="Reshape your data"):
        model.predict(mixed["size"])


def test_one_row_of_zeros_is_answered_but_codes_are_not():
    frame = pd.DataFrame({"size": X[:, 0], "kind": THREE, "day": pd.date_range("2020", periods=300)})
    model = GBDTRegressor(**SMALL).fit(frame, REAL)
    assert model.predict(np.zeros((1, 3))) == model.predict({"size": 0, "kind": None, "day": None})
    for codes in (np.zeros((2, 3)), np.array([[1.0, 0, 0]])):
        with pytest.raises(ValueError, match="not their codes"):
            model.predict(codes)


@pytest.mark.parametrize(("y", "loss"), [(TWO, "exponential"), (THREE, "log_loss"), (LABELS, "log_loss")])
def test_log_probabilities(y, loss, backend):
    model = GBDTClassifier(**SMALL | backend, loss=loss).fit(X, y)
    assert_allclose(
        model.predict_log_proba(X, rounds=2), np.log(model.predict_proba(X, rounds=2)), atol=1e-12
    )
    offset = 5000.0 if y is TWO else np.tile([5000.0, 0, -5000], (300, 1))
    raw = model.decision_function(X, offset=offset)
    expected = (
        log_softmax(raw, axis=1) if y is THREE else log_expit(np.c_[-2 * raw, 2 * raw] if y is TWO else raw)
    )
    assert_allclose(model.predict_log_proba(X, offset=offset), expected, atol=1e-12)


def test_the_best_score_is_that_of_the_kept_model(tmp_path):
    assert GBDTRegressor(**SMALL).fit(X, REAL).best_score_ is None
    model, watched = (
        GBDTRegressor(**STOPPING, eval_metric=["rmse", "mae"], warm_start=True),
        (X[200:], REAL[200:]),
    )
    # The second fit improves on the first, and the third cannot.
    for y, n_estimators in [(REAL, 2), (REAL, 60), (-REAL, 70)]:
        model.set_params(n_estimators=n_estimators).fit(X[:200], y[:200], eval_set=watched)
        assert model.best_score_ == pytest.approx(
            metrics.mean_absolute_error(REAL[200:], model.predict(X[200:]))
        )
    model.save(tmp_path / "model.json")
    assert gpugbdt.load(tmp_path / "model.json").best_score_ == model.best_score_
    found = cross_validate(GBDTRegressor(**STOPPING), X, REAL, cv=3)
    assert [fold.best_score_ for fold in found.models] == list(found.scores["rmse"][found.best_iteration])


def test_a_line_every_so_many_rounds(capsys):
    model = GBDTRegressor(**SMALL | {"n_estimators": 5}, verbose=2).fit(X, REAL, eval_set=(X, REAL))
    curve = model.evals_result_["validation_0"]["rmse"]
    lines = "".join(f"round {n}/5  validation_0 rmse={curve[n - 1]:.5g}\n" for n in (2, 4, 5))
    assert tuple(capsys.readouterr()) == (lines, "")
    n_rounds = GBDTRegressor(verbose=10_000).fit(X, REAL).n_estimators_
    assert capsys.readouterr().out == f"round {n_rounds}/{n_rounds}\n"


@pytest.mark.parametrize(
    ("y", "name", "scorer"),
    [
        (REAL, "mape", metrics.get_scorer("neg_mean_absolute_percentage_error")),
        (REAL.round(), "mape", metrics.get_scorer("neg_mean_absolute_percentage_error")),
        (TWO, "f1", metrics.make_scorer(metrics.f1_score, pos_label="yes")),
        (THREE, "f1", metrics.get_scorer("f1_macro")),
        (LABELS, "f1", metrics.get_scorer("f1_macro")),
        (TWO == "yes", "brier", metrics.get_scorer("neg_brier_score")),
        (THREE, "log_loss", metrics.get_scorer("neg_log_loss")),
        (TWO, "auc", metrics.get_scorer("roc_auc")),
    ],
)
def test_metrics_and_scorers_give_scikit_learn_s_values(y, name, scorer, backends):
    estimator, results = GBDTRegressor if name == "mape" else GBDTClassifier, []
    for backend in backends:
        model = estimator(**SMALL | backend, eval_metric=[name, scorer])
        with config_context(enable_metadata_routing=True):
            model.fit(X, y, eval_set=Dataset(X, y, sample_weight=WEIGHTS))
        results.append(model.evals_result_["validation_0"])
    ours, theirs = results[0].values()
    assert theirs[-1] == pytest.approx(scorer(model, X, y, sample_weight=WEIGHTS))
    assert_allclose(ours, np.abs(theirs))
    assert all(own == results[0] for own in results)


def test_brier_and_f1_of_classes_and_of_labels_with_gaps():
    model = GBDTClassifier(**SMALL, eval_metric="brier").fit(X, THREE)
    errors = model.predict_proba(X) - (THREE[:, None] == model.classes_)
    assert model.evals_result_["training"]["brier"][-1] == pytest.approx((errors**2).sum(axis=1).mean())
    y = np.where(np.arange(900).reshape(300, 3) % 7, LABELS, np.nan)
    found = model.set_params(eval_metric=["brier", "f1"]).fit(X, y).evals_result_["training"]
    assert found["brier"][-1] == pytest.approx(np.nanmean((model.predict_proba(X) - y) ** 2))
    each = [
        metrics.f1_score(own[own >= 0], chosen[own >= 0])
        for own, chosen in zip(y.T, model.predict(X).T, strict=True)
    ]
    assert found["f1"][-1] == pytest.approx(np.mean(each))


def test_a_scorer_stops_a_fit_in_its_own_direction():
    expected = GBDTRegressor(**STOPPING, eval_metric="mae").fit(X, REAL)
    model = GBDTRegressor(**STOPPING, eval_metric=metrics.get_scorer("neg_mean_absolute_error")).fit(X, REAL)
    assert model.best_iteration_ == expected.best_iteration_ > 0
    assert list(model.evals_result_["held_out"]) == ["neg_mean_absolute_error"]
    with pytest.raises(TypeError, match="make_scorer"):
        model.set_params(eval_metric=metrics.r2_score).fit(X, REAL)
    with pytest.raises(ValueError, match=r"get_scorer\('r2'\)"):
        model.set_params(eval_metric="r2").fit(X, REAL)


@pytest.mark.parametrize(
    ("estimator", "y", "quality"),
    [
        (GBDTRegressor, REAL, metrics.r2_score),
        (GBDTClassifier, TWO, lambda y, p: -metrics.log_loss(y, p)),
        (GBDTClassifier, THREE, lambda y, p: -metrics.log_loss(y, p)),
        (GBDTRanker, np.digitize(REAL, [0, 1]), lambda y, p: np.mean((y - y.mean()) * p)),
        (
            GBDTSurvival,
            np.c_[np.exp(REAL), np.ones(300)],
            lambda y, p: -np.mean((y[:, 0] - y[:, 0].mean()) * p),
        ),
    ],
)
def test_an_unstated_direction_is_refused_only_where_it_is_wrong(estimator, y, quality):
    def good(y, prediction, weight, qid=None):
        return quality(y, prediction)

    def bad(y, prediction, weight, qid=None):
        return -quality(y, prediction)

    more = {"qid": np.arange(300) // 10} if estimator is GBDTRanker else {}
    with pytest.raises(ValueError, match=r"good\.greater_is_better = True"):
        estimator(**STOPPING, eval_metric=good).fit(X, y, **more)
    # Here the trees do harm, so a function for which lower is better rises as well.
    harmed = estimator(**STOPPING, eval_metric=bad).fit(X, y, eval_set=Dataset(-X, y, **more), **more)
    good.greater_is_better = False
    assert (
        harmed.best_iteration_
        == estimator(**STOPPING, eval_metric=good).fit(X, y, **more).best_iteration_
        == 0
    )


def test_an_unstated_direction_is_refused_even_where_the_curve_falls():
    def recall(y, prediction, weight):
        return metrics.recall_score(y, prediction > 0.5)

    model = GBDTClassifier(
        **STOPPING | {"learning_rate": 0.3, "early_stopping_rounds": 10}, eval_metric=recall
    )
    with pytest.raises(ValueError, match=r"recall\.greater_is_better = True"):
        model.fit(X, REAL > -0.7)


@pytest.mark.parametrize("n_rows", range(290, 298))
def test_a_function_that_ignores_the_order_of_rows_is_minimised(n_rows):
    def bias(y, prediction, weight):
        return abs(prediction.mean() - y.mean())

    assert GBDTRegressor(**STOPPING, eval_metric=bias).fit(X[:n_rows], REAL[:n_rows]).best_score_ < 1


def test_a_scorer_that_cannot_be_served_is_refused_by_name():
    model = GBDTClassifier(**SMALL, eval_metric=metrics.make_scorer(lambda y, chosen: np.mean(y == chosen)))
    model.fit(X, TWO)
    with pytest.raises(TypeError, match="class_weight, but the scorer <lambda> takes no sample_weight"):
        model.set_params(class_weight="balanced").fit(X, TWO)
    with pytest.raises(TypeError, match=r"takes \(estimator, X, y\)"):
        model.set_params(eval_metric=lambda fitted, X, y: fitted.score(X, y)).fit(X, TWO)
