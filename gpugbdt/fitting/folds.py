"""Fits on parts of the rows, each of which watches the rows that it leaves out."""

from contextlib import ExitStack, closing

import numpy as np

from gpugbdt.boosting.lockstep import Lockstep
from gpugbdt.boosting.loop import boost
from gpugbdt.boosting.monitor import HELD_OUT, about
from gpugbdt.boosting.progress import ProgressBar
from gpugbdt.fitting.fit import fit, set_up
from gpugbdt.fitting.splits import Split
from gpugbdt.inputs.examples import Examples, require_measurements
from gpugbdt.inputs.tasks import Task
from gpugbdt.runs.memory import require_room_for_folds
from gpugbdt.runs.run import Fitted


def fit_folds(task: Task, examples: Examples, splits: list[Split], bar: ProgressBar) -> list[Fitted]:
    """Each fold is a fit on its own rows alone, with its own bins, class weights and defaults.

    They take turns, unless early stopping must see the mean of them all.
    """
    numbers = range(len(splits))
    folds: list[Fitted] = []
    if task.given["effort"] == "high":
        for number, split in enumerate(splits):
            with about(f"fold {number}"):
                trained, held_out = _sides(task, examples, split)
                fit(task, trained, {HELD_OUT: held_out}, bar, folds.append)
        return folds
    for together in [numbers] if task.given["early_stopping_rounds"] else [[number] for number in numbers]:
        folds += _fit_together(
            task, examples, {number: splits[number] for number in together}, len(splits), bar
        )
    return folds


def _fit_together(
    task: Task, examples: Examples, splits: dict[int, Split], n_folds: int, bar: ProgressBar
) -> list[Fitted]:
    with ExitStack() as stack:
        runs = []
        for number, split in splits.items():
            with about(f"fold {number}"):
                trained, held_out = _sides(task, examples, split)
                runs.append(set_up(task, trained, {HELD_OUT: held_out}, bar))
            stack.enter_context(closing(runs[-1].training))
            if number == 0:
                require_room_for_folds(runs[0].training, runs[0].parameters, trained, held_out, n_folds)
        lockstep = Lockstep([run.training for run in runs])
        with bar.stage(lockstep, "folds" if len(runs) > 1 else f"fold {number}"):
            boost(lockstep, [bar])
    return [run.finished(lockstep.stopping.best_rounds()) for run in runs]


def _sides(task: Task, examples: Examples, split: Split) -> tuple[Examples, Examples]:
    """A fold's training rows and its held-out rows, with the class weights of the first."""
    trained, held_out = _part(examples, split[0], "to train on"), _part(examples, split[1], "to hold out")
    require_measurements(trained.outcomes, is_trained_on=True)
    class_weights = task.class_weights(examples.goal, trained.outcomes)
    return trained.weighted(class_weights), held_out.weighted(class_weights)


def _part(examples: Examples, is_in_part: np.ndarray, purpose: str) -> Examples:
    part = examples.subset(np.flatnonzero(examples.kept(is_in_part)))
    if not part.numbering.total:
        raise ValueError(f"there is no row of positive weight {purpose}")
    return part
