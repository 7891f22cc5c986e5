"""effort="high": a blend is better than its members, and is one ordinary model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

import gpugbdt
from gpugbdt import Dataset, GBDTClassifier, GBDTRanker, GBDTRegressor, cross_validate, export
from gpugbdt.fitting.trials import Trials
from tests.models import assert_same_model
from tests.workers.test_fits import assert_one_model

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(5300, 4)), RANDOM.normal(size=5300)
Y = 2 * np.sign(X[:, 0] - X[:, 1]) + X[:, 2] * X[:, 3] + NOISE / 2
SEEN, NEW = slice(300), slice(300, None)
SHORT = {"effort": "high", "n_estimators": 4, "learning_rate": 0.4, "cv": 2}
FRAME = pd.DataFrame(X[SEEN], columns=list("abcd")).assign(
    shop=RANDOM.integers(0, 20, 300).astype(str) + np.array("s"), kind=RANDOM.choice(list("xyz"), 300)
)


@pytest.fixture(scope="module")
def blend():
    return GBDTRegressor(effort="high", cv=3).fit(X[SEEN], Y[SEEN])


def test_a_blend_finds_what_a_normal_fit_follows_as_a_staircase(blend):
    normal = GBDTRegressor(cv=3).fit(X[SEEN], Y[SEEN])
    ours, theirs = (root_mean_squared_error(Y[NEW], model.predict(X[NEW])) for model in (blend, normal))
    assert ours < 0.8 * theirs and blend.cv_score_ == pytest.approx(ours, rel=0.25)
    assert normal.members_ is None and blend.members_[0]["cv_score"] == pytest.approx(normal.cv_score_)


def test_a_blend_is_the_weighted_mean_of_its_members(blend):
    members = [member for member in blend.members_ if member["weight"]]
    alone = [
        own["weight"] * GBDTRegressor(**own["parameters"]).fit(X[SEEN], Y[SEEN]).predict(X[:500])
        for own in members
    ]
    assert_allclose(blend.predict(X[:500]), sum(alone), atol=1e-9)
    assert sum(own["rounds"] for own in members) == blend.n_estimators_
    assert blend.cv_score_ <= min(own["cv_score"] for own in blend.members_) * 1.001


def test_a_blend_saves_explains_and_exports(tmp_path):
    model = GBDTRegressor(**SHORT).fit(FRAME, Y[SEEN])
    assert {"arithmetic", "pairs"} <= {member["name"] for member in model.members_}
    model.save(tmp_path / "blend.json")
    for same in (gpugbdt.load(tmp_path / "blend.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(same.predict(FRAME), model.predict(FRAME))
        assert same.members_ == model.members_
    assert_allclose(model.shap_values(FRAME).sum(axis=1), model.predict(FRAME), atol=1e-9)
    assert model.feature_importances_.shape == (6,)
    with pytest.warns(UserWarning, match="encode"):
        exported = export.to_treelite(model)
    assert_allclose(
        treelite.gtil.predict(exported, export.encode(model, FRAME)).ravel(), model.predict(FRAME)
    )
    assert_same_model(model, GBDTRegressor(**model.parameters_).fit(FRAME, Y[SEEN]))


@pytest.mark.parametrize(
    ("model", "y", "vectors"),
    [
        (GBDTRegressor(loss="huber"), np.c_[Y, X[:, 0]], {"sample_weight": np.arange(300) % 3}),
        (GBDTRegressor(loss=lambda y, raw: (raw - y, 1.0)), Y, {}),
        (GBDTClassifier(), np.digitize(Y, [-2, 1]), {}),
        (GBDTClassifier(multi_strategy="multi_output_tree"), np.digitize(Y, [-2, 1]), {}),
        (GBDTClassifier(loss="adaboost"), Y > 0, {}),
        (GBDTRanker(), np.digitize(Y, [-2, 1]), {"qid": np.arange(300) // 10}),
    ],
)
def test_every_kind_of_loss_is_blended(model, y, vectors):
    model = clone(model).set_params(**SHORT).fit(X[SEEN], y[SEEN], **vectors)
    queries = {"qid": np.arange(5000) // 10} if "qid" in vectors else {}
    assert model.score(X[NEW], y[NEW], **queries) > 0.6


def test_a_blend_keeps_the_promises_of_its_loss():
    counts, offset = RANDOM.poisson(np.exp(Y[SEEN] / 3)), X[SEEN, 3] / 3
    model = GBDTRegressor(**SHORT, loss="poisson").fit(X[SEEN], counts, offset=offset)
    assert model.predict(X[SEEN], offset=offset).sum() == pytest.approx(counts.sum())
    model = GBDTRegressor(effort="high", loss="quantile", quantile=0.9, max_depth=3, cv=3).fit(
        X[:1000], Y[:1000]
    )
    assert np.mean(Y[1000:] <= model.predict(X[1000:])) == pytest.approx(0.9, abs=0.03)


def test_what_the_user_gives_binds_every_member():
    given = {"max_depth": 2, "splitter": "best", "monotone_constraints": [1, 0, 0, 0], "reg_lambda": 7}
    model = GBDTRegressor(**SHORT, **given, interaction_constraints=[[0, 1], [2, 3]]).fit(X[SEEN], Y[SEEN])
    assert len(model.members_) > 1
    assert all((given | {"n_estimators": 4}).items() <= own["parameters"].items() for own in model.members_)
    steps = [model.predict(np.c_[np.full(100, first), X[:100, 1:]]) for first in np.linspace(-3, 3, 30)]
    assert np.diff(steps, axis=0).min() >= 0
    assert not model.shap_interactions(X[:20])[:, :2, 2:4].any()


def test_every_backend_gives_the_same_blend(backends):
    model = GBDTRegressor(**SHORT | {"n_estimators": 2}, max_depth=2, max_bin=16)
    first, *others = (clone(model).set_params(**backend).fit(X[:80], Y[:80]) for backend in backends)
    for other in others:
        assert_same_model(first, other)
        assert_array_equal(other.predict(X[:200]), first.predict(X[:200]))


def test_workers_give_the_same_blend():
    model = GBDTRegressor(**SHORT | {"n_estimators": 2}, max_depth=2, device="cpu")
    assert_one_model(model, Dataset(FRAME, Y[SEEN], sample_weight=np.arange(300) % 3))


def test_eval_sets_and_cross_validation_score_the_finished_blend():
    model = GBDTRegressor(**SHORT, eval_metric="mae").fit(X[SEEN], Y[SEEN], eval_set=[(X[NEW], Y[NEW])])
    error = mean_absolute_error(Y[NEW], model.predict(X[NEW]))
    assert model.evals_result_ == {"validation_0": {"mae": [pytest.approx(error)]}}
    result = cross_validate(model, X, Y, cv=[(np.arange(300), np.arange(300, 5300))])
    assert_allclose(result.scores["mae"], [[error]])


def test_ctrl_c_keeps_a_blend_of_the_finished_members(monkeypatch):
    run = Trials.run

    def interrupted(self, parameters, title, *others):
        if title.startswith("member 3"):
            raise KeyboardInterrupt
        return run(self, parameters, title, *others)

    monkeypatch.setattr(Trials, "run", interrupted)
    model = GBDTRegressor(**SHORT)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[SEEN], Y[SEEN])
    assert len(model.members_) == 2 and model.score(X[NEW], Y[NEW]) > 0.4


def test_a_callback_sees_the_members_fits_and_can_end_them(capsys):
    seen = []
    model = GBDTRegressor(
        **SHORT, verbose=True, callbacks=[lambda now: seen.append(now.rounds) or len(seen) == 3]
    )
    assert model.fit(X[SEEN], Y[SEEN]).score(X[NEW], Y[NEW]) > 0.5 and seen == [1, 2, 3]
    shown = capsys.readouterr().err
    assert f"member 2 of {len(model.members_)}" in shown and "fitting member 1" in shown


def test_what_has_no_meaning_for_a_blend_is_refused(blend):
    with pytest.raises(ValueError, match="first rounds are no model"):
        blend.predict(X[:5], rounds=3)
    with pytest.raises(ValueError, match="first rounds are no model"):
        next(blend.staged_predict(X[:5]))
    with pytest.raises(ValueError, match="warm_start cannot add rounds to a blend"):
        pickle.loads(pickle.dumps(blend)).set_params(warm_start=True, effort="normal").fit(X[SEEN], Y[SEEN])
    with pytest.raises(ValueError, match="Leave out early_stopping_rounds"):
        GBDTRegressor(effort="high", early_stopping_rounds=5).fit(X[SEEN], Y[SEEN])


def test_a_table_too_small_for_folds_gets_the_normal_fit():
    assert_same_model(*(GBDTRegressor(effort=effort).fit(X[:9], Y[:9]) for effort in ("normal", "high")))
