"""What `multi_strategy=None` picks, and the size of the model that a fit with vector leaves chooses."""

import numpy as np
import pytest

from gpugbdt import GBDTClassifier, GBDTRegressor
from gpugbdt.fitting import search
from gpugbdt.fitting.trials import Trials
from gpugbdt.runs import strategy
from tests.models import assert_same_model

X = np.random.default_rng(0).normal(size=(240, 3))
RANKS = np.argsort(np.argsort(X[:, 0]))


@pytest.mark.parametrize(
    ("model", "y", "expected"),
    [
        (GBDTClassifier(), RANKS // 24, "multi_output_tree"),
        (GBDTClassifier(), RANKS // 27, "one_output_per_tree"),
        (GBDTClassifier(n_estimators=2), RANKS // 24, "one_output_per_tree"),
        (GBDTRegressor(), np.tile(X, 4), "one_output_per_tree"),
    ],
    ids=["ten classes", "nine classes", "given rounds", "targets"],
)
def test_the_choice_is_recorded_and_gives_the_same_model_again(model, y, expected):
    model.set_params(device="cpu", max_depth=2, cv=0.2).fit(X, y)
    assert model.parameters_["multi_strategy"] == expected
    assert model.model_.forest.has_vector_leaves == (expected == "multi_output_tree")
    assert_same_model(model, type(model)(**model.parameters_).fit(X, y))


def test_a_chosen_model_keeps_within_its_size_and_its_rate(monkeypatch):
    monkeypatch.setattr(strategy, "MAX_CHOSEN_VALUES", 1)
    monkeypatch.setattr(strategy, "MIN_AFFORDABLE_ROUNDS", 20)
    model = GBDTClassifier(device="cpu", cv=0.2).fit(X, RANKS // 24)
    assert (model.parameters_["n_estimators"], model.parameters_["learning_rate"]) == (20, 0.5)
    assert model.parameters_["max_depth"] <= 6
    assert model.score(X, RANKS // 24) > 0.9


def test_the_trials_of_vector_leaves_take_larger_steps_and_go_further(monkeypatch):
    schedules, run = set(), Trials.run

    def spy(trials, parameters, *rest):
        schedules.add((parameters["learning_rate"], parameters["n_estimators"]))
        return run(trials, parameters, *rest)

    monkeypatch.setattr(Trials, "run", spy)
    model = GBDTClassifier(device="cpu", cv=0.2, max_depth=2, effort="high").fit(X, RANKS // 15)
    assert schedules == {(4 * search.TRIAL_RATE, search.TRIAL_LENGTH / search.TRIAL_RATE)}
    assert model.model_.forest.has_vector_leaves
    assert model.score(X, RANKS // 15) > 0.9
