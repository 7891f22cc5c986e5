"""Boosting on folds, to see how a set of parameters does on rows that it did not learn from."""

import math
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.boosting.lockstep import Lockstep
from gpugbdt.boosting.loop import ROUNDS_AHEAD, boost
from gpugbdt.boosting.monitor import HELD_OUT
from gpugbdt.boosting.progress import ProgressBar
from gpugbdt.fitting.splits import Fold
from gpugbdt.fitting.wild_targets import Tamed
from gpugbdt.inputs.dataset_cache import DatasetCache, NoCache
from gpugbdt.inputs.examples import Examples
from gpugbdt.inputs.tasks import Task
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Scored
from gpugbdt.model.intervals import Margins
from gpugbdt.model.model import Model
from gpugbdt.runs.margins import measure_margins
from gpugbdt.runs.run import scores_of, start

PLAIN_LOSS = 0.25
"""A trial whose loss is this share above the leader's after the same rounds will not catch up."""


class Trial(NamedTuple):
    parameters: dict[str, Any]
    losses: np.ndarray
    """(rounds + 1, folds), from before the first tree. Lower is better."""
    own_metric: np.ndarray
    """Likewise for the loss's own metric, which is what users are shown."""
    models: list[Model]
    """Of each fold, with every round."""

    @property
    def n_rounds(self) -> int:
        return len(self.losses) - 1

    @property
    def best_rounds(self) -> int:
        """0 if no tree helps."""
        return int(np.argmin(self.losses.mean(axis=1)))

    @property
    def best_losses(self) -> np.ndarray:
        return self.losses[self.best_rounds]


class Trials:
    """The folds of one fit. They keep their bins from one trial to the next."""

    def __init__(
        self, task: Task, examples: Examples, tamed: Tamed | None, folds: list[Fold], bar: ProgressBar
    ) -> None:
        self.task, self.loss, self.bar = task, examples.goal.loss, bar
        usual = replace(examples, outcomes=tamed.outcomes) if tamed else examples
        self.final_examples = (
            replace(usual, cache=NoCache()) if tamed and not self.loss.is_robust else examples
        )
        """Trees that cannot tell wild targets from their neighbours would spread them over all rows."""
        self.totalled = usual if tamed and tamed.dominates else examples
        """The rows of a correction on training rows. It makes up for wild targets unless they dominate."""
        # A correction moves the base scores, so a given one rules it out.
        self.corrected_on = self.loss.corrected_on if task.given["base_score"] is None else None

        def part(rows: Examples, shares: Array) -> Examples:
            return replace(rows.share(shares), cache=DatasetCache())

        self.parts = [
            (
                part(usual, trained),
                ({} if usual is examples else {"unclipped": part(examples, held_out)})
                | {HELD_OUT: part(usual, held_out)},
            )
            for trained, held_out in folds
        ]
        """Each fold's training rows, and what it watches: the first set is shown, and the last judges."""
        self.parts = [part for part in self.parts if self.loss.can_learn(part[0].outcomes)]
        self.metric, self.judge = task.own_metric(self.loss), task.judge(self.loss, usual.outcomes)

    def run(
        self, parameters: dict[str, Any], title: str, patience: int | None = None, leader: Trial | None = None
    ) -> Trial:
        """It ends early if it plainly trails the `leader`."""
        metrics = list({own.name: own for own in (self.metric, self.judge)}.values())
        changes: dict[str, Any] = {"metrics": metrics, "patience": patience, "watches_training": False}
        with ExitStack() as stack:
            runs = [start(parameters, self.task, *part, None, None, **changes) for part in self.parts]
            trainings = [stack.enter_context(closing(run.training)) for run in runs]
            firsts = np.array([training.monitor.values_now() for training in trainings])
            lockstep = Lockstep(trainings)
            with self.bar.stage(lockstep, title, stays=False):
                boost(lockstep, [self.bar, *([partial(self._trails, leader)] if leader else [])])
        shown, judged = (
            np.vstack([firsts[:, place], np.column_stack([own.monitor.curves()[place] for own in trainings])])
            for place in (0, -1)
        )
        losses = -judged if self.judge.greater_is_better else judged
        return Trial(parameters, losses, shown, [run.model() for run in runs])

    def release(self) -> None:
        """Free the folds' bins."""
        for trained, watched in self.parts:
            for part in (trained, *watched.values()):
                part.cache.release()

    def _trails(self, leader: Trial, lockstep: Lockstep) -> bool:
        """Asked only in the rounds after which the host has waited for the device anyway."""
        rounds = lockstep.rounds
        if rounds % ROUNDS_AHEAD or 3 * rounds < leader.best_rounds:
            return False
        value, leading = (
            lockstep.latest()[HELD_OUT][self.judge.name],
            leader.losses[: rounds + 1].mean(axis=1).min(),
        )
        return (-value if self.judge.greater_is_better else value) - leading > PLAIN_LOSS * abs(leading)

    def scores(self, trial: Trial, n_rounds: int) -> list[Array]:
        """Each fold's held-out raw scores after so many rounds."""
        pairs = zip(trial.models, self.parts, strict=True)
        return [scores_of(model.first_rounds(n_rounds), watched[HELD_OUT]) for model, (_, watched) in pairs]

    @property
    def shown(self) -> list[Outcomes]:
        """Each fold's held-out rows, with the targets that the user gave."""
        return [next(iter(watched.values())).outcomes for _, watched in self.parts]

    def margins(self, scores: list[Array], shift: np.ndarray | None = None) -> tuple[Margins, ...]:
        """From each fold's held-out raw scores, with any correction. Empty unless the task has intervals."""
        if not self.task.gives_intervals(self.loss):
            return ()
        if shift is not None:
            scores = [own + self.shown[0].asarray(shift)[:, None] for own in scores]
        return measure_margins(self.loss, self.shown, scores)

    def mean_metric(self, scores: list[Array]) -> float:
        """The loss's own, over the folds, of their held-out raw scores."""
        values = (
            self.metric.prepare(self.loss, rows)(Scored(own, self.loss, rows))
            for rows, own in zip(self.shown, scores, strict=True)
        )
        return math.fsum(map(float, values)) / len(scores)

    def correction(self, scores: list[Array]) -> tuple[np.ndarray, float]:
        """What the held-out rows of all folds together ask to add to the scores, and the metric with it."""
        # A robust loss needs the wild targets where they are. Under another, they would decide the shift.
        held_out = self.shown if self.loss.is_robust else [own[HELD_OUT].outcomes for _, own in self.parts]
        first, xp = held_out[0], held_out[0].xp
        weights = None if first.weights is None else xp.concat([own.weights for own in held_out])
        targets = xp.concat([own.targets for own in held_out], axis=1)
        pooled = Outcomes(targets, weights, None, None, first.primitives, first.reducer)
        shift = self.loss.correction(pooled, xp.concat(scores, axis=1))
        return shift, self.mean_metric([own + first.asarray(shift)[:, None] for own in scores])
