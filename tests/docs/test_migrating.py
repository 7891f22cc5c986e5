"""The page for users of other libraries names real things, and its conversions give their models."""

import inspect
import math
import re

import numpy as np
import pytest
from sklearn import ensemble

from docs import generate_migrating
from gpugbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from gpugbdt.losses.registry import LOSSES
from tests.docs.pages import code_blocks, section, table_names, text_of

lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")

PAGE = "docs/migrating.md"
ESTIMATORS = (GBDTRegressor, GBDTClassifier, GBDTRanker, GBDTSurvival)
OURS = {name for estimator in ESTIMATORS for name in estimator().get_params()}
PEERS = {
    1: [xgboost.XGBRegressor, xgboost.XGBClassifier],
    2: [lightgbm.LGBMRegressor],
    3: [ensemble.HistGradientBoostingRegressor, ensemble.GradientBoostingRegressor],
}

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 12, (1000, 4)).astype(float)
SIGNAL = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 30 + X[:, 3] / 6
REAL, COUNTS = SIGNAL + RANDOM.normal(0, 0.5, len(X)), RANDOM.poisson(np.exp(SIGNAL / 3))
FOUR_CLASSES = np.digitize(REAL, np.quantile(REAL, [0.25, 0.5, 0.75]))


def names_in(column, heading="Parameters"):
    return {name for row in table_names(PAGE, heading) for name in row[column]}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_another_library_s_name_fails(estimator):
    foreign = set().union(*map(names_in, range(1, 5)), names_in(0, "With no counterpart")) - OURS
    assert foreign > {"num_leaves", "eta", "max_iter"}
    for name in foreign:
        with pytest.raises(TypeError, match=f"'{name}'"):
            estimator(**{name: 1})
        with pytest.raises(ValueError, match=f"'{name}'"):
            estimator().set_params(**{name: 1})


def test_each_of_our_parameters_and_losses_has_a_row():
    assert names_in(0) == OURS - {"kernels"}
    assert names_in(0, "Losses") >= set(LOSSES) - {"custom", "softmax", "logistic"}
    for loss in names_in(0, "Losses"):
        assert any(f"'{loss}'" in str(kind.__dataclass_fields__["loss"].type) for kind in ESTIMATORS)


@pytest.mark.parametrize("column", PEERS)
def test_each_parameter_of_a_peer_s_estimator_is_placed(column):
    releases = re.findall(
        r"\d+\.\d+", section(PAGE, "Coming from XGBoost, LightGBM, scikit-learn or CatBoost")
    )
    library = inspect.getmodule(PEERS[column][0]).__name__.partition(".")[0]
    if not __import__(library).__version__.startswith(f"{releases[column - 1]}."):
        pytest.skip("the page describes another release")
    theirs = {name for peer in PEERS[column] for name in peer().get_params()}
    assert theirs - names_in(column) - names_in(0, "With no counterpart") == set()


def assert_same_predictions(ours, theirs, y):
    method = "predict_proba" if isinstance(ours, GBDTClassifier) else "predict"
    predictions = [getattr(model.fit(X, y), method)(X) for model in (ours, theirs)]
    np.testing.assert_allclose(*predictions, atol=2e-5)


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("like_xgboost", xgboost.XGBRegressor(n_jobs=1)),
        ("like_lightgbm", lightgbm.LGBMRegressor(n_jobs=1, verbose=-1)),
        ("like_lightgbm", ensemble.HistGradientBoostingRegressor()),
        ("like_classic", ensemble.GradientBoostingRegressor(random_state=0)),
    ],
)
def test_the_recipes_give_the_peers_default_models(name, peer):
    variables = {"GBDTRegressor": GBDTRegressor}
    exec(*code_blocks(section(PAGE, "The same model")), variables)
    assert_same_predictions(variables[name], peer, REAL)


SHARED = {"n_estimators": 5, "learning_rate": 0.1, "max_depth": 3, "reg_lambda": 2, "min_child_weight": 1}
LIGHTGBM = SHARED | {"min_child_samples": 1, "verbose": -1, "n_jobs": 1}


def ours(estimator, hessian_ratio=1.0, **parameters):
    scaled = {
        name: SHARED[name] * hessian_ratio for name in ("learning_rate", "reg_lambda", "min_child_weight")
    }
    plain = {"derived_features": False, "splitter": "best", "multi_strategy": "one_output_per_tree"}
    return estimator(
        **SHARED | scaled | plain | parameters, subsample=1.0, max_features=1.0, min_samples_leaf=1
    )


CONVERSIONS = {
    "XGBoost's classes": (ours(GBDTClassifier), xgboost.XGBClassifier(**SHARED), FOUR_CLASSES),
    "LightGBM's classes": (
        ours(GBDTClassifier, 2 * 3 / 4),
        lightgbm.LGBMClassifier(**LIGHTGBM),
        FOUR_CLASSES,
    ),
    "scikit-learn's classes": (
        ours(GBDTClassifier, 2, min_child_weight=0.002),
        ensemble.HistGradientBoostingClassifier(
            max_iter=5, max_depth=3, l2_regularization=2, min_samples_leaf=1
        ),
        FOUR_CLASSES,
    ),
    "LightGBM's Poisson": (
        ours(GBDTRegressor, math.exp(-0.7), loss="poisson", max_delta_step=0),
        lightgbm.LGBMRegressor(**LIGHTGBM, objective="poisson"),
        COUNTS,
    ),
    "scale_pos_weight": (
        ours(GBDTClassifier, class_weight={1: 3}, base_score=0.5),
        xgboost.XGBClassifier(**SHARED, scale_pos_weight=3, base_score=0.5),
        FOUR_CLASSES // 3,
    ),
    "min_impurity_decrease": (
        ours(GBDTRegressor, max_depth=2, reg_lambda=0, gamma=0.1 * len(X)),
        ensemble.GradientBoostingRegressor(n_estimators=5, max_depth=2, min_impurity_decrease=0.1),
        REAL,
    ),
}


@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_a_converted_value_gives_the_peer_s_model(conversion):
    assert_same_predictions(*CONVERSIONS[conversion])


def test_the_tables_are_those_of_the_errors():
    assert text_of(PAGE) == generate_migrating.migrating(), "Run python -m docs.generate_migrating"


def test_the_error_on_the_page_is_the_real_one():
    call, shown = re.search(r">>> (.*?)\nTypeError: (.*?)\n```", text_of(PAGE), re.DOTALL).groups()
    with pytest.raises(TypeError) as raised:
        eval(call)
    assert str(raised.value) == shown


@pytest.mark.parametrize(("number", "library"), [(0, "catboost"), (1, "gpugbdt")])
def test_the_script_runs_before_and_after(number, library, tmp_path, monkeypatch):
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip(library)
    monkeypatch.chdir(tmp_path)
    frame = pandas.DataFrame(X, columns=list("abcd")).assign(
        plan=np.array(["x", "y", None])[FOUR_CLASSES % 3]
    )
    y = FOUR_CLASSES // 2
    variables = {"X_train": frame[:700], "y_train": y[:700], "X_valid": frame[700:], "y_valid": y[700:]}
    exec(code_blocks(section(PAGE, "A whole script"))[number], variables)
    assert np.mean((variables["probability"] > 0.5) == y[700:]) > 0.8
    np.testing.assert_allclose(1 / (1 + np.exp(-variables["reasons"].sum(axis=1))), variables["probability"])
