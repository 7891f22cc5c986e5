"""How much each member of a blend counts, chosen by the members' held-out scores."""

import math
from collections.abc import Callable

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.boosting.monitor import HELD_OUT
from gpugbdt.fitting.trials import Trials
from gpugbdt.metrics.base import Scored

SHARES = 10
"""Weights are tenths, which leaves little room to fit the held-out rows' noise."""

PATH_STEPS = 4


def blend_weights(trials: Trials, starts: list[Array], members: list[list[Array]]) -> np.ndarray:
    """Each share goes to the member that then gives the best blend (Caruana and others, 2004).

    Each member has a fold's held-out raw scores for each fold, and `starts` has those before any tree.
    """
    loss_of, counts = _judge(trials, starts), np.zeros(len(members))
    sums: list[Array] = [0.0] * len(starts)
    for dealt in range(1, SHARES + 1):
        candidates = (
            [(total + own) / dealt for total, own in zip(sums, member, strict=True)] for member in members
        )
        best = int(np.argmin(list(map(loss_of, candidates))))
        sums = [total + own for total, own in zip(sums, members[best], strict=True)]
        counts[best] += 1
    return counts / SHARES


def _judge(trials: Trials, starts: list[Array]) -> Callable[[list[Array]], float]:
    judge, loss = trials.judge, trials.loss
    held_out = [watched[HELD_OUT].outcomes for _, watched in trials.parts]
    measures = [judge.prepare(loss, rows) for rows in held_out]

    def of_fold(fold: int, scores: Array) -> float:
        rows, measure, start = held_out[fold], measures[fold], starts[fold]
        if judge.follows_path:
            measure = judge.prepare(loss, rows)
            for step in range(PATH_STEPS):
                measure(Scored(start + (scores - start) * (step / PATH_STEPS), loss, rows))
        return float(measure(Scored(scores, loss, rows)))

    sign = -1.0 if judge.greater_is_better else 1.0
    return lambda scores: sign * math.fsum(of_fold(*own) for own in enumerate(scores))
