"""Among several targets or labels, NaN is a cell that was not measured."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score

from gpugbdt import Dataset, GBDTClassifier, GBDTRegressor, cross_validate
from tests.models import EXACT, assert_same_model

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(9, size=(400, 3)).astype(float)
WHOLE = np.exp(X[:, :2] / 4 + RANDOM.normal(0, 0.3, (400, 2)))
IS_GAP = RANDOM.random(WHOLE.shape) < [0.2, 0.6]
Y, LABELS = np.where(IS_GAP, np.nan, WHOLE), np.where(IS_GAP, np.nan, WHOLE > 3)
WEIGHTS = RANDOM.uniform(0.5, 2, 400)
SETTINGS = EXACT | {"n_estimators": 3, "max_depth": 2, "learning_rate": 0.5, "device": "cpu"}
STRATEGIES = ["one_output_per_tree", "multi_output_tree"]


def own_loss(y, raw):
    return raw - y, np.ones_like(raw)


CASES = {
    **{loss: (GBDTRegressor(loss=loss), Y) for loss in ("squared_error", "huber", "poisson", "gamma")},
    "quantile": (GBDTRegressor(loss="quantile", quantile=0.7), Y),
    "own loss": (GBDTRegressor(loss=own_loss), Y),
    "labels": (GBDTClassifier(), LABELS),
}
every_case = pytest.mark.parametrize("case", CASES)


@every_case
def test_each_target_gets_the_model_of_its_measured_rows(case):
    model, y = clone(CASES[case][0]).set_params(**SETTINGS), CASES[case][1]
    offsets = X[:, 2] / 20
    together = model.fit(X, y, WEIGHTS, offset=offsets).predict(X, raw=True, offset=0)
    for target, rows in enumerate(~IS_GAP.T):
        alone = clone(model).fit(X[rows], y[rows, target], WEIGHTS[rows], offset=offsets[rows])
        np.testing.assert_allclose(
            together[rows, target], alone.predict(X[rows], raw=True, offset=0), atol=1e-7
        )


@every_case
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_backend_gives_the_same_bits(case, strategy, backends):
    model, y = clone(CASES[case][0]).set_params(**SETTINGS, multi_strategy=strategy), CASES[case][1]
    expected, *others = (
        clone(model).set_params(**backend).fit(X, y, WEIGHTS, eval_set=[(X[:50], y[:50])])
        for backend in backends
    )
    for other in others:
        assert_same_model(expected, other)
        assert other.evals_result_ == expected.evals_result_


def test_a_shared_leaf_takes_the_mean_of_each_target_s_measured_rows():
    model = GBDTRegressor(**SETTINGS | EXACT, multi_strategy="multi_output_tree").fit(X, Y)
    leaves = model.apply(X)[:, 0]
    means = [np.nanmean(Y[leaves == leaf], axis=0) for leaf in leaves]
    np.testing.assert_allclose(model.predict(X, rounds=1), means)


def test_metrics_pool_the_measured_cells_and_the_score_averages_the_targets():
    watched = np.c_[Y[:, 0], np.full(400, np.nan)]
    model = GBDTRegressor(**SETTINGS, eval_metric=["mae", "poisson", "rmse"])
    predictions = model.fit(X, Y, eval_set=[Dataset(X, Y, sample_weight=WEIGHTS), (X, watched)]).predict(X)
    errors, weights = (predictions - Y)[~IS_GAP], np.c_[WEIGHTS, WEIGHTS][~IS_GAP]
    both, first = ({name: curve[-1] for name, curve in own.items()} for own in model.evals_result_.values())
    assert both["mae"] == pytest.approx(np.average(abs(errors), weights=weights))
    assert both["rmse"] == pytest.approx(np.average(errors**2, weights=weights) ** 0.5)
    assert first["poisson"] == pytest.approx(
        2 * np.nanmean(watched * np.log(watched / predictions) - watched + predictions)
    )
    each = [
        r2_score(Y[rows, n], predictions[rows, n], sample_weight=WEIGHTS[rows])
        for n, rows in enumerate(~IS_GAP.T)
    ]
    assert model.score(X, Y, WEIGHTS) == pytest.approx(np.mean(each))


def test_target_statistics_count_only_measured_rows():
    random = np.random.default_rng(1)
    levels = np.arange(3000) % 20
    y = np.c_[levels % 2, levels % 2].astype(float)
    y[(levels >= 10) & (random.random(3000) < 0.7), 1] = np.nan
    model = GBDTRegressor(**SETTINGS, categorical_features=[0]).fit(levels[:, None], y)
    (numbers,) = (own.numbers[1:] for own in model.model_.derived if own.signal == 1)
    counts = np.bincount(levels[~np.isnan(y[:, 1])])
    expected = (np.arange(20) % 2 - np.nanmean(y[:, 1])) * counts / (counts + 5)
    np.testing.assert_allclose(numbers / numbers[1], expected / expected[1], rtol=1e-5)


@pytest.mark.parametrize("case", ["squared_error", "poisson", "quantile", "labels"])
def test_a_default_fit_measures_itself_and_corrects_on_measured_cells(case):
    model, y = clone(CASES[case][0]).set_params(device="cpu", max_depth=2), CASES[case][1]
    model.fit(np.tile(X, (3, 1)), np.tile(y, (3, 1)))
    assert np.isfinite(model.cv_score_)
    assert model.score(X, y) > 0.6
    predictions = np.where(IS_GAP, np.nan, model.predict(X))
    if case == "poisson":
        np.testing.assert_allclose(np.nansum(predictions, axis=0), np.nansum(Y, axis=0))
    if case == "quantile":
        np.testing.assert_allclose((predictions >= Y).sum(axis=0) / (~IS_GAP).sum(axis=0), 0.7, atol=0.05)


def test_every_fold_keeps_a_target_that_was_measured_once():
    y = np.c_[WHOLE[:, 0], np.where(np.arange(400) == 7, 500.0, np.nan)]
    model = GBDTRegressor(**SETTINGS, cv=5).fit(X, y)
    assert model.cv_score_ < 3
    np.testing.assert_allclose(model.predict(X)[:, 1], 500)


def test_gaps_of_a_frame_are_not_measured():
    frame = pytest.importorskip("pandas").DataFrame(LABELS).astype("boolean")
    assert_same_model(GBDTClassifier(**SETTINGS).fit(X, LABELS), GBDTClassifier(**SETTINGS).fit(X, frame))
    assert cross_validate(GBDTClassifier(**SETTINGS), X, frame, cv=2).predictions.shape == (400, 2)


@pytest.mark.parametrize("estimator", [GBDTRegressor, GBDTClassifier])
@pytest.mark.parametrize(
    ("y", "problem"),
    [
        (LABELS[:, 0], "no NaN"),
        (np.c_[LABELS, np.full(400, np.nan)], "Column 2 of y is NaN in every row"),
        (np.where(IS_GAP, np.inf, LABELS), "is inf"),
    ],
    ids=["single", "empty column", "infinity"],
)
def test_what_stays_an_error(estimator, y, problem):
    with pytest.raises(ValueError, match=problem):
        estimator(**SETTINGS).fit(X, y)
