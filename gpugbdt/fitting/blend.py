"""`effort="high"`: deliberately different members, tried on shared folds and blended into one model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.boosting.monitor import TRAINING
from gpugbdt.fitting.blend_weights import blend_weights
from gpugbdt.fitting.defaults import Profile
from gpugbdt.fitting.measuring import correction_on
from gpugbdt.fitting.search import final_parameters, patience_of, search, trusted_rounds
from gpugbdt.fitting.trials import Trial, Trials
from gpugbdt.inputs.examples import Examples
from gpugbdt.inputs.tasks import Task
from gpugbdt.losses.outcomes import TINY_ROWS
from gpugbdt.metrics.base import Scored
from gpugbdt.model.blending import blended
from gpugbdt.model.model import Model
from gpugbdt.runs.deriving import ARITHMETIC, PAIRS, may_gain_by_pairs
from gpugbdt.runs.run import Fitted, Watcher, scores_of, start, train, with_baseline
from gpugbdt.runs.strategy import affordable_rounds

KINDS_OF_MEMBER: dict[str, dict[str, Any]] = {
    "random": {"splitter": "random", "max_depth": 12, "max_leaf_nodes": 64, "max_features": 0.7},
    "arithmetic": {"splitter": "random", "max_depth": 7, "max_features": 0.5, "derived_features": ARITHMETIC},
    "deep": {"max_depth": 9, "max_features": 0.3},
    "shallow": {"splitter": "random", "max_depth": 4, "max_features": 0.5},
    "pairs": {"splitter": "random", "max_depth": 4, "max_features": 0.5, "derived_features": PAIRS},
    "arithmetic, shallow": {"max_depth": 4, "max_features": 0.25, "derived_features": ARITHMETIC},
}
"""How each differs from the first member, which is the model of a normal fit."""

HASTE = 1.5
"""A blend averages away the noise of larger steps, so its members take fewer."""


class Member(NamedTuple):
    name: str
    parameters: dict[str, Any]
    """For its fit on all rows."""
    scores: list[Array]
    """Each fold's held-out raw scores."""
    models: list[Model]
    """Those of the folds, until it has been fitted on all rows."""


class Blending:
    """One fit's members so far, of which it can make a model at any time."""

    def __init__(
        self, task: Task, examples: Examples, eval_sets: dict[str, Examples], profile: Profile, trials: Trials
    ) -> None:
        self.task, self.examples, self.eval_sets, self.profile, self.trials = (
            task,
            examples,
            eval_sets,
            profile,
            trials,
        )
        self.members: list[Member] = []
        self.starts: list[Array] = []

    def fit(
        self, by_rule: dict[str, Any], watchers: Sequence[Watcher], keep: Callable[[Fitted], Any]
    ) -> None:
        """Ctrl-C hands `keep` a blend of the members whose folds have finished."""
        weights = None
        try:
            self._try_members(by_rule)
            weights = self._weights()
            self._fit_members(weights, watchers)
        except KeyboardInterrupt:
            if self.members:
                keep(self._fitted(self._weights() if weights is None else weights, by_rule))
            raise
        keep(self._fitted(weights, by_rule))

    def _try_members(self, by_rule: dict[str, Any]) -> None:
        given, trials, loss = self.task.given, self.trials, self.examples.goal.loss
        has_length = given["n_estimators"] is not None
        if has_length:
            first = trials.run(by_rule, "member 1")
        else:
            first = search(trials, given, self.examples, self.profile, by_rule)
        self.starts = trials.scores(first, 0)
        self._add("normal", first)
        others = dict(_other_members(given, self.examples, first.parameters))
        for number, (name, parameters) in enumerate(others.items(), 2):
            patience, leader = (None, None) if has_length else (patience_of(parameters, loss), first)
            self._add(name, trials.run(parameters, f"member {number} of {len(others) + 1}", patience, leader))

    def _add(self, name: str, trial: Trial) -> None:
        given, parameters, n_rounds = self.task.given, trial.parameters, trial.n_rounds
        if given["n_estimators"] is None:
            trusted = trusted_rounds(trial, self.examples, self.profile)
            parameters = final_parameters(trial, trusted, given, self.examples.goal.loss, self.profile, HASTE)
            n_rounds = round(trusted)
        models = [model.first_rounds(max(1, n_rounds)) for model in trial.models]
        self.members.append(Member(name, parameters, self.trials.scores(trial, n_rounds), models))

    def _weights(self) -> np.ndarray:
        return blend_weights(self.trials, self.starts, [member.scores for member in self.members])

    def _fit_members(self, weights: np.ndarray, watchers: Sequence[Watcher]) -> None:
        """The heaviest first. If a watcher stops one, it and the rest stay as their folds made them."""
        self.trials.release()
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        for place, number in enumerate(order, 1):
            member, results = self.members[number], list[Fitted]()
            # A seed of its own gives each member other rows and columns to err on.
            seed = (member.parameters["random_state"] + int(number)) % 2**32
            parameters = member.parameters | {"random_state": seed, "effort": "normal", "cv": None}
            run = start(parameters, self.task, self.trials.final_examples, self.eval_sets if watchers else {})
            train(run, self.trials.bar, watchers, results.append, f"fitting member {place} of {len(order)}")
            del run
            if results[0].model.forest.n_rounds < parameters["n_estimators"]:
                break
            self.members[number] = member._replace(parameters=parameters, models=[results[0].model])

    def _fitted(self, weights: np.ndarray, by_rule: dict[str, Any]) -> Fitted:
        task, examples, trials, loss = self.task, self.examples, self.trials, self.examples.goal.loss
        pairs = [(weight, member) for weight, member in zip(weights.tolist(), self.members, strict=True)]
        model = blended(
            [(weight / len(own.models), model) for weight, own in pairs if weight for model in own.models]
        )
        scores = [
            sum(weight * own.scores[fold] for weight, own in pairs) for fold in range(len(trials.parts))
        ]
        cv_score, corrected_on = trials.mean_metric(scores), trials.corrected_on
        is_held_out, shift = corrected_on == "held-out rows", None
        if corrected_on:
            shift, cv_score = (
                trials.correction(scores)
                if is_held_out
                else (correction_on(trials.totalled, model), cv_score)
            )
            model = replace(model, base_scores=model.base_scores + shift)
        model = replace(model, margins=trials.margins(scores, shift if is_held_out else None))

        model, results = with_baseline(model, examples), {}
        watched = self.eval_sets or ({} if task.given["eval_metric"] is None else {TRAINING: examples})
        for name, rows in watched.items():
            scored = Scored(scores_of(model, rows), loss, rows.outcomes)
            results[name] = {
                own.name: [float(own.prepare(loss, rows.outcomes)(scored))]
                for own in task.metrics(examples.goal)
            }
        members = [
            {
                "name": own.name,
                "weight": weight,
                "cv_score": trials.mean_metric(own.scores),
                "rounds": sum(model.forest.n_rounds for model in own.models) if weight else 0,
                "parameters": own.parameters,
            }
            for weight, own in pairs
        ]
        parameters = task.given | {"random_state": by_rule["random_state"]}
        return Fitted(model, parameters, examples.backend.name, results, None, cv_score, members)


def _other_members(
    given: dict[str, Any], examples: Examples, first: dict[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """What the user gave binds every member, and those that this makes alike are tried once."""
    is_open = {name for name, value in given.items() if value is None} - {"max_depth", "max_leaf_nodes"}
    if given["max_depth"] == "auto" and given["max_leaf_nodes"] is None:
        is_open |= {"max_depth", "max_leaf_nodes"}
    schema, tried = examples.schema, [dict[str, Any]()]
    has_arithmetic = np.sum(schema.level_counts == 0) > 1 and examples.outcomes.counted_rows > TINY_ROWS
    is_possible = {ARITHMETIC: has_arithmetic, PAIRS: may_gain_by_pairs(examples)}
    for name, changes in KINDS_OF_MEMBER.items():
        if (kind := changes.get("derived_features")) and "derived_features" in is_open:
            if not is_possible[kind]:
                continue
            changes = changes | {"derived_features": list(dict.fromkeys([*first["derived_features"], kind]))}
        changes = {key: value for key, value in changes.items() if key in is_open and value != first[key]}
        # Deep trees with a vector for each of many classes would take too much memory.
        is_affordable = affordable_rounds(first | changes, examples.goal.loss) >= min(
            first["n_estimators"], affordable_rounds(first, examples.goal.loss)
        )
        if changes not in tried and is_affordable:
            tried.append(changes)
            yield name, first | changes
