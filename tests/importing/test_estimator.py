"""Models that the real libraries train predict the same once imported."""

import json
import pickle
import re

import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble, linear_model
from sklearn.base import is_classifier

import gpugbdt
from gpugbdt import GBDTClassifier, GBDTRanker, ModelFileError, import_model

pandas, lightgbm, xgboost = map(pytest.importorskip, ("pandas", "lightgbm", "xgboost"))

from tests.importing import train_older  # noqa: E402

N_ROWS = 400
RANDOM = np.random.default_rng(0)
NUMBERS = pandas.DataFrame(
    {
        "real": RANDOM.normal(size=N_ROWS),
        "tenths": RANDOM.integers(-9, 9, N_ROWS) / 10,
        "seconds": 1.7e9 + RANDOM.integers(0, 2000, N_ROWS),
    }
)
FRAME = NUMBERS.assign(
    gaps=np.where(RANDOM.random(N_ROWS) < 0.3, np.nan, RANDOM.normal(size=N_ROWS)),
    town=pandas.Categorical.from_codes(
        RANDOM.integers(-1, 40, N_ROWS), [f"t{n * 7 % 40}" for n in range(40)]
    ),
    shop=pandas.Categorical.from_codes(RANDOM.integers(0, 3, N_ROWS), [70, 3, 5]),
)
SIGNAL = (
    FRAME["real"]
    + 2 * (FRAME["tenths"] >= 0)
    + (FRAME["seconds"] - 1.7e9) / 1000
    + 2 * FRAME["gaps"].isna()
    + FRAME["town"].cat.codes % 3
    + (FRAME["shop"] == 3)
).to_numpy()
REAL, THREE = np.exp(SIGNAL / 4), np.digitize(SIGNAL, np.quantile(SIGNAL, [0.3, 0.6]))
TWO, WORDS = THREE // 2, np.array(["low", "middle", "high"])[THREE]
SMALL = {"n_estimators": 4, "max_depth": 4, "n_jobs": 1}


def xgb(kind="Regressor", **parameters):
    return getattr(xgboost, f"XGB{kind}")(**SMALL | {"enable_categorical": True} | parameters)


def lgb(kind="Regressor", **parameters):
    return getattr(lightgbm, f"LGBM{kind}")(
        **SMALL | parameters, verbose=-1, min_data_per_group=5, cat_smooth=1
    )


def histogram(kind="Regressor", **parameters):
    return getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=4, **parameters)


def classic(kind="Regressor", **parameters):
    return getattr(ensemble, f"GradientBoosting{kind}")(n_estimators=4, random_state=0, **parameters)


def hard_rows(X, model, has_gaps=True):
    """The training rows, then with values on and beside each threshold, then with gaps in every column."""
    random, forest, edged = np.random.default_rng(1), model.model_.forest, pandas.concat([X] * 4)
    for feature, name in enumerate(X):
        at = forest.threshold[(forest.feature == feature) & np.isfinite(forest.threshold)]
        if len(at):
            narrow = at.astype(np.float32)
            near = [
                np.nextafter(own, own + step * (1 + abs(own))) for own in (at, narrow) for step in (-1, 0, 1)
            ]
            edged[name] = random.choice(np.concatenate([*near, [0.0]]), len(edged))
    gapped = [X.mask(random.random(X.shape) < 0.3)] if has_gaps else []
    return pandas.concat([X, edged, *gapped], ignore_index=True)


def assert_same(ours, theirs, X):
    tolerance = 1e-5 if "xgboost" in type(theirs).__module__ else 1e-11
    method = "predict_proba" if is_classifier(theirs) else "predict"
    expected = getattr(theirs, method)(X)
    np.testing.assert_allclose(getattr(ours, method)(X), expected, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(getattr(ours, method)(X[:1]), expected[:1], rtol=tolerance, atol=tolerance)


XGB_OBJECTIVES = ["reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror", "reg:squaredlogerror"]
XGB_OBJECTIVES += ["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"]
LGB_OBJECTIVES = ["l2", "l1", "huber", "fair", "mape", "quantile", "poisson", "gamma", "tweedie"]
PAIR = np.column_stack([REAL, -SIGNAL])


def own_loss(y, raw):
    return raw - y, np.ones(len(y))


CASES = {
    **{f"xgboost {name}": (xgb(objective=name), REAL) for name in XGB_OBJECTIVES},
    "xgboost quantile": (xgb(objective="reg:quantileerror", quantile_alpha=0.8), REAL),
    "xgboost quantiles": (xgb(objective="reg:quantileerror", quantile_alpha=[0.4, 0.5]), REAL),
    "xgboost own loss": (xgb(objective=own_loss), REAL),
    "xgboost shares": (xgb(objective="reg:logistic"), THREE / 2),
    "xgboost shares by the classes' name": (xgb(objective="binary:logistic"), THREE / 2),
    "lightgbm shares": (lgb(objective="cross_entropy"), THREE / 2),
    "lightgbm classes by the shares' name": (lgb("Classifier", objective="cross_entropy"), TWO),
    "xgboost two classes": (xgb("Classifier"), TWO),
    "xgboost classes": (xgb("Classifier"), THREE),
    "xgboost labels": (xgb("Classifier"), np.column_stack([TWO, THREE == 0])),
    "xgboost parallel trees": (xgb("Classifier", num_parallel_tree=3, subsample=0.5), THREE),
    "xgboost dart": (xgb(booster="dart", rate_drop=0.5, one_drop=1), REAL),
    "xgboost targets": (xgb(), PAIR),
    "xgboost no split": (xgb(gamma=1e9), REAL),
    "xgboost pruned, numbers": (
        xgb(tree_method="exact", gamma=3, max_depth=6, enable_categorical=False),
        REAL,
    ),
    "xgboost vector leaves, numbers": (xgb(multi_strategy="multi_output_tree"), PAIR),
    **{f"lightgbm {name}": (lgb(objective=name), REAL) for name in LGB_OBJECTIVES},
    "lightgbm own loss": (lgb(objective=own_loss), REAL),
    "lightgbm two classes": (lgb("Classifier", sigmoid=0.7), TWO == 1),
    "lightgbm classes": (lgb("Classifier"), WORDS),
    "lightgbm dart": (lgb(boosting_type="dart", skip_drop=0, drop_rate=0.5), REAL),
    "lightgbm forest": (lgb("Classifier", boosting_type="rf", subsample=0.5, subsample_freq=1), WORDS),
    "lightgbm without missing": (lgb(use_missing=False), REAL),
    "lightgbm no split": (lgb(min_split_gain=1e9), REAL),
    **{f"histogram {name}": (histogram(loss=name), REAL) for name in ("absolute_error", "poisson", "gamma")},
    "histogram quantile": (histogram(loss="quantile", quantile=0.2), REAL),
    "histogram two classes": (histogram("Classifier"), TWO),
    "histogram classes, numbers": (histogram("Classifier"), WORDS),
    **{f"classic {name}": (classic(loss=name), REAL) for name in ("squared_error", "huber", "quantile")},
    "classic from zero": (classic(init="zero"), REAL),
    "classic exponential": (classic("Classifier", loss="exponential"), TWO),
    "classic classes": (classic("Classifier"), WORDS),
}


@pytest.mark.parametrize("case", CASES)
def test_an_imported_model_predicts_like_its_source_and_survives_saving(case, tmp_path):
    (theirs, y), is_classic = CASES[case], case.startswith("classic")
    X = NUMBERS if is_classic or case.endswith("numbers") else FRAME
    ours = import_model(theirs.fit(X, y))
    rows = hard_rows(X, ours, has_gaps=not is_classic)
    assert_same(ours, theirs, rows)
    if is_classifier(theirs):
        assert np.array_equal(ours.predict(X), theirs.predict(X))
    ours.save(tmp_path / "model.json")
    for copy in (gpugbdt.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(ours))):
        assert np.array_equal(copy.predict(rows[rows.columns[::-1]], raw=True), ours.predict(rows, raw=True))


@pytest.mark.parametrize("seed", range(8))
def test_drawn_settings(seed):
    random = np.random.default_rng(seed)
    depth, leaves, bins, one_hot = (int(random.integers(2, most)) for most in (12, 60, 255, 60))
    shared = {"max_depth": depth, "learning_rate": random.uniform(0.05, 1), "random_state": seed}
    sampled = shared | {
        "max_bin": bins,
        "max_cat_to_onehot": one_hot,
        "colsample_bytree": random.uniform(0.5, 1),
    }
    for theirs in (
        xgb(**sampled, max_leaves=leaves, grow_policy="lossguide", tree_method=["hist", "approx"][seed % 2]),
        lgb(**sampled, num_leaves=leaves, min_child_samples=2, extra_trees=seed % 2 == 0),
        histogram(**shared, max_leaf_nodes=leaves, max_bins=max(bins, 41), min_samples_leaf=2),
    ):
        ours = import_model(theirs.fit(FRAME, REAL, sample_weight=random.uniform(0, 2, N_ROWS)))
        assert_same(ours, theirs, hard_rows(FRAME, ours))


@pytest.mark.parametrize("make", [lgb, histogram])
def test_infinity_and_unseen_levels_go_the_library_s_way(make):
    theirs = make().fit(FRAME, REAL)
    for value in (np.inf, -np.inf):
        rows = FRAME.assign(gaps=value, town=FRAME["town"].cat.rename_categories({"t0": "new"}))
        assert_same(import_model(theirs), theirs, rows)


def test_every_backend_walks_imported_trees(backend, monkeypatch):
    model = import_model(xgb("Classifier").fit(FRAME, THREE))
    expected = model.predict(FRAME, raw=True)
    model._saved_device = backend["device"]
    monkeypatch.setattr("gpugbdt.estimators.fitted.MIN_GPU_ROWS", 1)
    assert np.array_equal(model.set_params(**backend).predict(FRAME, raw=True), expected)


def test_shap_values_are_the_library_s_own():
    first, second = xgb().fit(FRAME, REAL), lgb().fit(FRAME, REAL)
    expected = first.get_booster().predict(
        xgboost.DMatrix(FRAME, enable_categorical=True), pred_contribs=True
    )
    np.testing.assert_allclose(import_model(first).shap_values(FRAME), expected, atol=1e-5)
    expected = second.predict(FRAME, pred_contrib=True)
    np.testing.assert_allclose(import_model(second).shap_values(FRAME), expected, atol=1e-10)


@pytest.mark.parametrize("make", [xgb, lgb, histogram])
@pytest.mark.parametrize(("kind", "y"), [("Regressor", REAL), ("Classifier", THREE)])
def test_a_warm_start_keeps_the_imported_trees_and_improves_on_them(make, kind, y):
    model = import_model(make(kind, learning_rate=0.05).fit(FRAME, y))
    before, score = model.predict(FRAME, raw=True), model.score(FRAME, y)
    model.set_params(warm_start=True, n_estimators=30).fit(FRAME, y)
    assert np.array_equal(model.predict(FRAME, raw=True, rounds=4), before)
    assert model.score(FRAME, y) > score
    assert model.parameters_["learning_rate"] == 0.05


@pytest.mark.parametrize(
    "theirs",
    [
        xgb(monotone_constraints="(0,-1)"),
        lgb(monotone_constraints=[0, -1, 0]),
        histogram(monotonic_cst={"tenths": -1}),
    ],
)
def test_a_warm_start_keeps_monotone_constraints(theirs):
    model = import_model(theirs.fit(NUMBERS, REAL)).set_params(warm_start=True, n_estimators=12)
    model.fit(NUMBERS, REAL)
    assert np.all(model.predict(NUMBERS.assign(tenths=0.5)) <= model.predict(NUMBERS.assign(tenths=-0.5)))


@pytest.mark.parametrize("booster", ["gbtree", "dart"])
def test_settings_come_from_a_booster_and_from_xgboost_s_other_names(booster):
    settings = {"booster": booster, "eta": 0.01, "max_depth": 0, "max_leaves": 5}
    settings |= {"monotone_constraints": "(0,-1)", "nthread": 1}
    trained = xgboost.train(settings, xgboost.DMatrix(NUMBERS, REAL), 2)
    for theirs in (trained, xgb(**settings).fit(NUMBERS, REAL)):
        model = import_model(theirs)
        assert (model.learning_rate, model.max_depth, model.max_leaf_nodes) == (0.01, None, 5)
        assert model.monotone_constraints == [0, -1, 0]
    assert import_model(xgboost.Booster(model_file=trained.save_raw())).learning_rate is None


def test_a_warm_start_names_the_classes_that_a_booster_has_for_labels():
    model = import_model(lgb("Classifier").fit(NUMBERS, WORDS).booster_)
    with pytest.raises(ValueError, match=r"first trained on, \[0, 1, 2\]"):
        model.set_params(warm_start=True, n_estimators=6).fit(NUMBERS, WORDS)


def test_a_loss_that_we_lack_goes_on_only_as_a_function():
    model = import_model(lgb(objective="fair").fit(FRAME, REAL)).set_params(warm_start=True, n_estimators=6)
    with pytest.raises(ValueError, match="cannot go on"):
        model.fit(FRAME, REAL)
    assert model.set_params(loss=own_loss).fit(FRAME, REAL).n_estimators_ == 6


def test_rankers():
    queries = np.arange(N_ROWS) // 20
    for theirs in (
        xgb("Ranker").fit(FRAME, THREE, qid=queries),
        xgb("Ranker", objective="rank:pairwise").fit(FRAME, THREE, qid=queries),
        lgb("Ranker").fit(FRAME, THREE, group=np.bincount(queries)),
    ):
        ours = import_model(theirs)
        assert isinstance(ours, GBDTRanker)
        assert_same(ours, theirs, FRAME)


def test_an_offset_takes_the_place_of_base_margin_and_init_score():
    offset = np.linspace(-1, 1, N_ROWS)
    first = xgb(objective="count:poisson").fit(FRAME, REAL, base_margin=offset)
    second = lgb(objective="poisson").fit(FRAME, REAL, init_score=offset)
    for theirs, expected in (
        (first, first.predict(FRAME, base_margin=offset)),
        (second, second.predict(FRAME) * np.exp(offset)),
    ):
        ours = import_model(theirs, has_offset=True)
        np.testing.assert_allclose(ours.predict(FRAME, offset=offset), expected, rtol=1e-5)


def test_early_stopping_ends_where_the_source_s_predictions_do(tmp_path):
    worse = [(FRAME, REAL[::-1])]
    theirs = xgb(n_estimators=20, early_stopping_rounds=3).fit(FRAME, REAL, eval_set=worse, verbose=False)
    assert import_model(theirs.get_booster()).n_estimators_ == theirs.best_iteration + 4
    for source in (theirs, tmp_path / "model.json", tmp_path / "model.ubj"):
        if source is not theirs:
            theirs.save_model(source)
        assert_same(import_model(source), theirs, FRAME)
    booster = lightgbm.train(
        {"verbose": -1, "early_stopping_round": 3, "num_threads": 1},
        lightgbm.Dataset(FRAME, REAL),
        valid_sets=[lightgbm.Dataset(*worse[0])],
        keep_training_booster=True,
    )
    np.testing.assert_allclose(import_model(booster).predict(FRAME), booster.predict(FRAME))


def test_categories_that_were_given_as_codes():
    codes = np.column_stack([FRAME["real"], FRAME["town"].cat.codes.replace(-1, np.nan)])
    first, second = (
        xgb(feature_types=["q", "c"]).fit(codes, REAL),
        lgb().fit(codes, REAL, categorical_feature=[1]),
    )
    with pytest.raises(ValueError, match=r"levels of column 1 .* X=X_train"):
        import_model(first)
    assert_same(import_model(first, codes), first, codes)
    assert_same(import_model(second), second, codes)
    third = histogram(categorical_features=[1]).fit(codes, REAL)
    assert_same(import_model(third), third, codes)


@pytest.mark.parametrize("levels", [["éa", "b", "年"], np.array([200, 3, 5], np.uint8), ["", "NA", " a"]])
@pytest.mark.parametrize("make", [xgb, lgb, histogram])
def test_unusual_levels(make, levels):
    X = FRAME[["real"]].assign(shop=FRAME["shop"].cat.rename_categories(levels))
    theirs = make().fit(X, 3 * FRAME["shop"].cat.codes + REAL)
    if make is xgb and levels[0] == "éa":
        with pytest.raises(ValueError, match="levels of column 'shop'"):
            import_model(theirs)
    assert_same(import_model(theirs, X), theirs, X)


def test_lightgbm_s_ordered_categories_are_found_or_asked_for():
    X = FRAME.assign(town=FRAME["town"].cat.as_ordered())
    theirs = lgb().fit(X, REAL)
    assert_same(import_model(theirs), theirs, X)
    X = X.assign(flag=TWO)[["flag", *X]]
    theirs.fit(X, REAL)
    with pytest.raises(ValueError, match="which columns its levels belong to"):
        import_model(theirs)
    assert_same(import_model(theirs, X), theirs, X)


def test_a_listed_column_of_codes_is_not_given_the_levels_of_an_ordered_category():
    grade = pandas.Categorical.from_codes(FRAME["town"].cat.codes % 5, [1, 2, 3, 4, 5], ordered=True)
    X = FRAME[["real"]].assign(grade=grade, region=THREE)
    theirs = lgb().fit(X, REAL + grade.codes, categorical_feature=["region"])
    with pytest.raises(ValueError, match="which columns its levels belong to"):
        import_model(theirs)
    assert_same(import_model(theirs, X), theirs, X)


def test_the_training_table_restores_names_that_lightgbm_changed():
    X = FRAME.rename(columns={"real": "a real"})
    theirs = lgb().fit(X, REAL)
    with pytest.raises(ValueError, match="X=X_train"):
        import_model(theirs).predict(X)
    assert_same(import_model(theirs, X), theirs, X)
    with pytest.raises(ValueError, match="training columns in order"):
        import_model(theirs, X[X.columns[::-1]])


def test_a_sparse_matrix_is_read_like_lightgbm_and_refused_for_xgboost():
    X = sparse.csr_matrix(NUMBERS.to_numpy())
    theirs = lgb().fit(X, REAL)
    assert_same(import_model(theirs), theirs, X)
    model = pickle.loads(pickle.dumps(import_model(xgb().fit(X, REAL))))
    model.set_params(warm_start=True, n_estimators=5).fit(X.toarray(), REAL)
    for call in (model.predict, model.shap_values, lambda X: model.fit(X, REAL)):
        with pytest.raises(ValueError, match="absent cell"):
            call(X)


REFUSED = {
    "gblinear": (xgboost.XGBRegressor(booster="gblinear", n_estimators=1), REAL),
    "binary:hinge": (xgb("Classifier", objective="binary:hinge"), TWO),
    "missing=0": (xgb(missing=0), REAL),
    "linear_tree": (lgb(linear_tree=True), REAL),
    "reg_sqrt": (lgb(reg_sqrt=True), REAL),
    "zero_as_missing": (lgb(zero_as_missing=True), (NUMBERS["tenths"] > 0.4) | (NUMBERS["tenths"] == 0)),
    "multiclassova": (lgb("Classifier", objective="multiclassova"), THREE),
    "LinearRegression": (classic(init=linear_model.LinearRegression()), REAL),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_represented_is_refused_by_name(name):
    theirs, y = REFUSED[name]
    with pytest.raises(ValueError, match=name):
        import_model(theirs.fit(NUMBERS, y))


def test_other_objects_and_unfitted_models_are_refused():
    with pytest.raises(TypeError, match="not RandomForestRegressor"):
        import_model(ensemble.RandomForestRegressor())
    first, second = xgb().fit(NUMBERS, REAL).get_booster(), lgb().fit(NUMBERS, REAL).booster_
    for content in (first.save_raw(), first.save_raw("json").decode(), second.model_to_string()):
        with pytest.raises(TypeError, match="not the file's content"):
            import_model(content)
    for make in (xgb, lgb, histogram, classic):
        with pytest.raises(ValueError, match="fit"):
            import_model(make())


OLDER = json.loads((train_older.FOLDER / "predictions.json").read_text())


@pytest.mark.parametrize("name", OLDER)
def test_files_of_older_releases_predict_what_those_did(name):
    pytest.importorskip("treelite")
    numbers, frame, _ = train_older.tables()
    X = frame if "categories" in name else numbers
    model = import_model(train_older.FOLDER / name, X if name.endswith(".ubj") else None)
    predict = model.predict_proba if isinstance(model, GBDTClassifier) else model.predict
    np.testing.assert_allclose(predict(X[: train_older.N_RECORDED]), OLDER[name], rtol=1e-5)
    if "1.0.2-classes" in name:
        assert model.classes_.tolist() == ["high", "low", "middle"]


@pytest.mark.parametrize(
    "ending", ["1.7.6-classes.json", "1.7.6-categories.ubj", "1.7.6-two.bin", "4.1.0-categories.txt"]
)
def test_a_file_that_is_cut_short_is_refused(ending, tmp_path):
    content = next(train_older.FOLDER.glob(f"*-{ending}")).read_bytes()
    (tmp_path / "cut").write_bytes(content[: len(content) // 8 + 200])
    with pytest.raises(ModelFileError, match="Cannot import"):
        import_model(tmp_path / "cut")


@pytest.mark.parametrize("child", [0, 99])
def test_a_damaged_child_is_refused(child, tmp_path):
    document = json.loads(xgb().fit(NUMBERS, REAL).get_booster().save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][1] = child
    (tmp_path / "model.json").write_text(json.dumps(document))
    text = lgb().fit(NUMBERS, REAL).booster_.model_to_string()
    (tmp_path / "model.txt").write_text(re.sub(r"left_child=\S+", f"left_child={child}", text))
    for name in ("model.json", "model.txt"):
        with pytest.raises(ModelFileError):
            import_model(tmp_path / name)


def test_a_lightgbm_file_with_windows_line_ends_opens(tmp_path):
    theirs = lgb().fit(FRAME, REAL)
    (tmp_path / "model.txt").write_text(theirs.booster_.model_to_string(), newline="\r\n")
    assert_same(import_model(tmp_path / "model.txt"), theirs, FRAME)


def test_a_pickle_is_not_opened(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(classic()))
    with pytest.raises(ModelFileError, match=r"joblib\.load"):
        import_model(tmp_path / "model.pkl")
