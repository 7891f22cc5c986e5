import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance, root_mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

from gpugbdt import Dataset, GBDTClassifier, GBDTRanker, GBDTRegressor, cross_validate
from tests.models import assert_same_model
from tests.uneven import GROWTH

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 4, (240, 4)).astype(float)
"""Every fold has every value, so its own bins would be those of the whole table."""
Y = X[:, 0] * X[:, 1] + RANDOM.normal(size=240)
LABELS = np.array(["a", "b", "c"])[np.digitize(Y, [1, 5])]
GROUPS = np.arange(240) % 12
SHUFFLED = KFold(3, shuffle=True, random_state=0)


@pytest.mark.parametrize(
    "cv",
    [
        SHUFFLED,
        GroupKFold(3),
        TimeSeriesSplit(2, gap=10),
        ShuffleSplit(3, test_size=0.3, train_size=0.5, random_state=0),
    ],
)
def test_each_fold_is_a_fit_on_its_training_rows(backend, cv):
    model, groups = GBDTRegressor(**GROWTH, **backend), GROUPS if isinstance(cv, GroupKFold) else None
    weights, offset = np.arange(240) % 7 * 0.5, X[:, 2] / 3
    result = cross_validate(model, X, Y, cv=cv, groups=groups, sample_weight=weights, offset=offset)
    expected = np.ma.masked_all((cv.get_n_splits(), 240))
    for fold, (train, test) in enumerate(cv.split(X, Y, groups)):
        alone = GBDTRegressor(**GROWTH).fit(X[train], Y[train], weights[train], offset=offset[train])
        stages = list(alone.staged_predict(X[test], offset=offset[test]))
        errors = [root_mean_squared_error(Y[test], stage, sample_weight=weights[test]) for stage in stages]
        assert_allclose(result.scores["rmse"][:, fold], errors, rtol=1e-9)
        assert_allclose(result.models[fold].predict(X[test], offset=offset[test]), stages[-1], atol=1e-9)
        expected[fold, test] = stages[-1]
    assert_allclose(result.predictions, expected.mean(axis=0).filled(np.nan), atol=1e-9)
    assert result.best_iteration is None
    assert not hasattr(model, "model_")


def test_each_fold_gets_the_defaults_of_its_own_rows():
    cv = TimeSeriesSplit(3)
    result = cross_validate(GBDTRegressor(learning_rate=0.1), X, Y, cv=cv)
    alone = [GBDTRegressor(learning_rate=0.1).fit(X[train], Y[train]) for train, _ in cv.split(X)]
    lengths = [model.n_estimators_ for model in alone]
    assert [model.n_estimators_ for model in result.models] == lengths != [max(lengths)] * 3
    errors = [root_mean_squared_error(Y[test], result.predictions[test]) for _, test in cv.split(X)]
    assert_allclose(result.scores["rmse"][max(lengths) - 1], errors)


def test_classes_are_stratified_and_weighed_by_each_folds_own_rows():
    model = GBDTClassifier(**GROWTH, class_weight="balanced")
    result = cross_validate(model, X, LABELS, cv=3)
    for train, test in StratifiedKFold(3).split(X, LABELS):
        assert_allclose(
            result.predictions[test],
            clone(model).fit(X[train], LABELS[train]).predict_proba(X[test]),
            atol=1e-9,
        )


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (GBDTRegressor(), Y),
        (GBDTRegressor(loss="huber"), Y),
        (GBDTRegressor(loss="absolute_error"), Y),
        (GBDTRegressor(loss="tweedie"), np.exp(Y / 4)),
        (GBDTClassifier(class_weight="balanced"), np.digitize(Y, [1, 5])),
        (GBDTClassifier(loss="adaboost", class_weight={1: 5.0}), np.digitize(Y, [1])),
        (GBDTRanker(), np.digitize(Y, [1, 5])),
    ],
)
def test_no_target_outside_a_folds_training_rows_reaches_its_model(backend, model, y):
    model = clone(model).set_params(**GROWTH | {"n_estimators": 2}, **backend, subsample=0.8)
    table, qid = X + RANDOM.random(X.shape), GROUPS if isinstance(model, GBDTRanker) else None
    cv = [(np.flatnonzero(GROUPS < 6), np.flatnonzero(GROUPS > 8))]
    changed = np.where(GROUPS < 6, y, 1 if y.dtype.kind == "i" else 1e6)
    first, second = (cross_validate(model, table, targets, cv=cv, qid=qid) for targets in (y, changed))
    assert_same_model(first.models[0], second.models[0])
    assert first.models[0].trees_table()["left"].max() > 0
    assert_array_equal(first.predictions, second.predictions)


@pytest.mark.parametrize("estimator", [GBDTRegressor, GBDTClassifier])
def test_held_out_targets_do_not_move_the_defaults_of_a_larger_table(estimator):
    table, rows = np.random.default_rng(1).normal(size=(2400, 4)), np.arange(2400)
    y = (table[:, 0] > 1) * 1.0 if estimator is GBDTClassifier else table[:, 0]
    changed = np.where(rows < 1200, y, 1.0 if estimator is GBDTClassifier else 1e9 * (rows == 2000))
    cv = [(rows[:1200], rows[1200:])]
    first, second = (cross_validate(estimator(), table, targets, cv=cv).models[0] for targets in (y, changed))
    assert first.parameters_ == second.parameters_
    assert_same_model(first, second)


def test_folds_stop_together_on_the_mean_score():
    model = GBDTClassifier(
        **GROWTH | {"n_estimators": 200}, early_stopping_rounds=4, eval_metric=["auc", "log_loss"]
    )
    dataset = Dataset(lambda: [(X[:100], LABELS[:100]), (X[100:], LABELS[100:])])
    result = cross_validate(model, dataset, cv=SHUFFLED)
    best, means = result.best_iteration, result.mean_scores["log_loss"]
    assert best == means.argmin() == len(means) - 5 < 190
    assert [fold.n_estimators_ for fold in result.models] == [best + 1] * 3
    losses = [log_loss(LABELS[test], result.predictions[test]) for _, test in SHUFFLED.split(X)]
    assert_allclose(result.scores["log_loss"][best], losses, rtol=1e-9)


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_queries_are_the_groups_of_a_ranker(cv):
    relevance = np.digitize(Y, [1, 5])
    result = cross_validate(GBDTRanker(**GROWTH), X, relevance, qid=GROUPS, cv=cv)
    for fold, (_, test) in enumerate(GroupKFold(3).split(X, groups=GROUPS)):
        score = result.models[fold].score(X[test], relevance[test], qid=GROUPS[test])
        assert result.scores["ndcg@10"][-1, fold] == pytest.approx(score)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (GBDTRanker(), {"qid": GROUPS, "cv": KFold(2)}, "cuts a query"),
        (GBDTRegressor(), {"cv": [([0, 1], [1, 2])]}, "row 1 is both"),
        (GBDTRegressor(), {"cv": [([0, 0], [1])]}, "row 0 twice"),
        (GBDTRegressor(), {"cv": [([0], [240])]}, "numbers of the 240 rows"),
        (GBDTRegressor(), {"cv": [([0], [])]}, "fold 0: there is no row of positive weight to hold out"),
        (GBDTRegressor(), {"cv": []}, "no folds"),
        (GBDTRegressor(), {"groups": GROUPS[:5]}, "groups has 5 values"),
        (GBDTRegressor(callbacks=[print]), {}, "callbacks is for fit"),
    ],
)
def test_bad_folds_are_refused(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(model, X, np.abs(Y), **arguments)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "quantile"])
def test_a_default_model_is_scored_as_fit_would_give_it(loss):
    table, y = X + RANDOM.random(X.shape), np.abs(Y)
    model, cv = GBDTRegressor(loss=loss, max_depth=2, max_features=1.0, reg_lambda=3), KFold(2)
    result = cross_validate(model, table, y, cv=cv)
    metric = {
        "squared_error": root_mean_squared_error,
        "poisson": mean_poisson_deviance,
        "quantile": mean_pinball_loss,
    }[loss]
    for fold, (train, test) in enumerate(cv.split(table)):
        alone = clone(model).fit(table[train], y[train])
        assert_same_model(alone, result.models[fold])
        assert next(iter(result.scores.values()))[-1, fold] == pytest.approx(
            metric(y[test], alone.predict(table[test]))
        )


def test_later_rows_do_not_place_the_edges_of_a_fold_in_time():
    time = np.arange(2000.0)[:, None]
    model, cv = GBDTRegressor(**GROWTH), TimeSeriesSplit(3)
    result = cross_validate(model, time, np.sin(time[:, 0] / 40), cv=cv)
    for fitted, (train, _) in zip(result.models, cv.split(time), strict=True):
        assert_same_model(fitted, clone(model).fit(time[train], np.sin(time[train, 0] / 40)))


def test_a_fold_needs_a_measured_cell_of_every_target_to_train_on():
    y = np.c_[Y, np.where(np.arange(240) < 80, Y, np.nan)]
    with pytest.raises(ValueError, match="Column 1 of y is NaN in every row") as raised:
        cross_validate(GBDTRegressor(n_estimators=2, device="cpu"), X, y, cv=3)
    raised.match("fold 0")
