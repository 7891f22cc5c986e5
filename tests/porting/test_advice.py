"""Whatever a script keeps of another library gets one error, with our word for each thing."""

import inspect
import pickle

import numpy as np
import pytest
from sklearn import ensemble

import gpugbdt
from gpugbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival, ModelFileError, cross_validate
from gpugbdt.porting import advice, names
from tests.importing.train_older import FOLDER

lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")

X = np.arange(40.0).reshape(20, 2)
y = np.arange(20) % 2
OURS = {name for kind in (GBDTRegressor, GBDTClassifier) for name in kind().get_params()}


def lines_of(error, call, *positional, **given):
    with pytest.raises(error) as raised:
        call(*positional, **given)
    return [line.strip() for line in str(raised.value).splitlines()[1:-1]]


def test_a_constructor_and_set_params_name_every_edit_at_once():
    given = {"objective": "Quantile:alpha=0.9", "alpha": 0.9, "num_trees": 5, "tree_method": "hist"}
    given |= {"learning_rat": 0.1, "scale_pos_weight": 2, "n_estimators": 5, "max_depth": -1, "device": "gpu"}
    lines = lines_of(TypeError, GBDTRegressor, **given)
    assert lines.pop(3).startswith("tree_method: There is no such parameter. Splits always")
    assert lines == [
        "objective: Use loss. 'Quantile:alpha=0.9' is GBDTRegressor(loss='quantile', quantile=...) here.",
        "alpha: Use reg_alpha for XGBoost's, and quantile for LightGBM or scikit-learn's.",
        "num_trees: Use n_estimators.",
        "learning_rat: Did you mean learning_rate?",
        "scale_pos_weight: This estimator has no class_weight, which is for another kind of target.",
        "max_depth: No limit is None, not -1.",
        "device: 'gpu' is 'cuda' here.",
    ]
    model = GBDTRegressor()
    assert lines_of(ValueError, model.set_params, **given) == lines_of(TypeError, GBDTRegressor, **given)
    assert model.n_estimators is None


def test_fit_names_its_arguments_its_data_and_the_estimator_s_values_at_once():
    model, callbacks = GBDTClassifier(eval_metric=["auc", "merror"]), [lightgbm.early_stopping(3)]
    given = {"weight": y, "callbacks": callbacks, "cat_features": [0], "eval_set": [lightgbm.Dataset(X, y)]}
    assert lines_of(TypeError, model.fit, X, y, **given) == [
        "weight: Use sample_weight.",
        "callbacks: Give the constructor callbacks. Remove EarlyStoppingCallback. "
        "Give the constructor early_stopping_rounds.",
        "cat_features: Give the constructor categorical_features.",
        "lightgbm.Dataset: Pass the table and y themselves, or gpugbdt.Dataset(X, y), which is binned once.",
        "eval_metric: For 'merror' write 'accuracy'.",
    ]


def test_foreign_values_of_our_parameters_come_in_one_error():
    class Own(xgboost.callback.TrainingCallback):
        pass

    callbacks = [lightgbm.log_evaluation(), xgboost.callback.EarlyStopping(rounds=2), Own(), print]
    model = GBDTClassifier(loss="multi:softprob", eval_metric="mlogloss", verbose=-1, callbacks=callbacks)
    lines = lines_of(ValueError, model.fit, X, y)
    assert set(lines_of(ValueError, cross_validate, GBDTClassifier(verbose=-1), X, y)) & set(lines)
    words = ["loss='log_loss'", "write 'log_loss'", "verbose=True", "early_stopping_rounds", "Own", "False"]
    assert len(lines) == len(words)
    assert all(any(word in line for line in lines) for word in words)


def test_values_that_mean_no_limit_or_are_text_come_in_one_error():
    given = {
        "max_leaf_nodes": 0,
        "n_jobs": 0,
        "categorical_features": "auto",
        "monotone_constraints": "(1,0)",
    }
    lines = lines_of(ValueError, GBDTRegressor(**given).fit, X, y)
    assert {line.partition(":")[0] for line in lines} == given.keys()


def test_a_dataset_and_cross_validate_name_every_edit_at_once():
    assert lines_of(TypeError, gpugbdt.Dataset, data=X, label=y, cat_features=[0], free_raw_data=False) == [
        "data: Use X.",
        "label: Use y.",
        "cat_features: Give the estimator categorical_features.",
        "free_raw_data: There is no such parameter. Leave it out.",
    ]
    assert lines_of(TypeError, cross_validate, GBDTRegressor(), X, y, nfold=3, num_boost_round=5) == [
        "nfold: Use cv.",
        "num_boost_round: Give the estimator n_estimators.",
    ]


def test_a_foreign_table_is_named_wherever_a_table_goes():
    model, table = GBDTRegressor(n_estimators=1).fit(X, y), xgboost.DMatrix(X, y)
    for call in (model.predict, model.fit, lambda table: model.fit(gpugbdt.Dataset(table, y))):
        with pytest.raises(TypeError, match=r"xgboost\.DMatrix: Pass the table"):
            call(table)


def test_load_names_a_foreign_file(tmp_path):
    for path in FOLDER.glob("*-*"):
        with pytest.raises(ModelFileError, match=rf"(?i)is an? {path.name.partition('-')[0]} .*import_model"):
            gpugbdt.load(path)
    (tmp_path / "model").write_bytes(pickle.dumps(GBDTRegressor()))
    with pytest.raises(ModelFileError, match="a pickle"):
        gpugbdt.load(tmp_path / "model")


@pytest.mark.parametrize("form", ["cbm", "json"])
def test_catboost_s_files_and_tables_are_named(form, tmp_path):
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostRegressor(iterations=1, verbose=False, allow_writing_files=False, thread_count=1)
    model.fit(X, y).save_model(str(tmp_path / "model"), form)
    for call in (gpugbdt.load, gpugbdt.import_model):
        with pytest.raises(ModelFileError, match="a CatBoost model"):
            call(tmp_path / "model")
    with pytest.raises(TypeError, match=r"catboost\.Pool: Pass"):
        GBDTRegressor().fit(catboost.Pool(X, y))
    listed = {name for cells in names.PARAMETERS.values() for name in cells[3].split()}
    calls = catboost.CatBoostClassifier, catboost.CatBoostClassifier.fit, catboost.cv
    assert listed <= {name for call in calls for name in inspect.signature(call).parameters}


PEERS = [xgboost.XGBClassifier, xgboost.XGBRanker, lightgbm.LGBMClassifier, lightgbm.LGBMRanker]
PEERS += [ensemble.HistGradientBoostingRegressor, ensemble.GradientBoostingRegressor]


@pytest.mark.parametrize("peer", PEERS)
def test_every_parameter_and_fit_argument_of_a_peer_has_advice(peer):
    arguments = inspect.signature(GBDTRanker.fit).parameters
    lines = [advice.on_parameter(name, None, OURS) for name in peer().get_params().keys() - OURS]
    for name in inspect.signature(peer.fit).parameters.keys() - arguments.keys():
        lines.append(advice.on_fit_argument(name, None, arguments, OURS))
    assert [line for line in lines if "no such name" in line or "Did you mean" in line] == []


def test_the_advice_for_each_loss_is_a_call_that_works():
    kinds = {kind.__name__: kind for kind in (GBDTRegressor, GBDTClassifier, GBDTRanker, GBDTSurvival)}
    for ours, cells in names.LOSSES.items():
        for theirs in set(" ".join(cells).split()) - {ours}:
            (line,) = advice.on_values({"loss": theirs})
            call = line.partition(" is ")[2].removesuffix(" here.").replace("...", "None")
            assert eval(call, kinds)._given()["loss"] == ours


def test_a_subclass_may_have_a_parameter_with_a_foreign_name():
    class Own(GBDTRegressor):
        def __init__(self, eta=0.1):
            super().__init__(n_estimators=2, learning_rate=eta)
            self.eta = eta

    assert Own(eta=0.2).set_params(eta=0.3).fit(X, y).n_estimators_ == 2
