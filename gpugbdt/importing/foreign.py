"""What each library's reader hands over: a fitted model in our terms, but for the order of its parts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.importing.trees import Tree
from gpugbdt.losses.base import Link, Loss
from gpugbdt.losses.classification import Logistic, Softmax
from gpugbdt.losses.custom import CustomLoss
from gpugbdt.losses.line_search import AbsoluteError, Quantile
from gpugbdt.losses.ranking import LambdaRank
from gpugbdt.losses.regression import Gamma, Poisson, Shares, SquaredError, Tweedie


class Foreign(NamedTuple):
    trees: Sequence[Tree]
    """In order of round and then output."""
    base_scores: np.ndarray
    loss: Loss
    n_features: int
    names: Sequence[str] | None
    levels: Mapping[int, Mapping[int, Any]]
    """For each category, the level that each of the library's codes stands for."""
    classes: np.ndarray | None
    """None if the library numbers them from 0, or if there are none."""
    parameters: dict[str, Any]
    """Those that a warm start should keep, in our words. None is unknown."""
    is_ranker: bool = False
    refuses_sparse: bool = False

    def of_kind(self, estimator_type: str | None) -> "Foreign":
        """A logistic objective gives classes or shares, by the kind of the library's estimator."""
        if not isinstance(self.loss, Logistic | Shares) or estimator_type not in ("classifier", "regressor"):
            return self
        return self._replace(
            loss=(Logistic if estimator_type == "classifier" else Shares)(self.loss.n_outputs)
        )


def loss_named(name: str, n_outputs: int, parameter: float = 0.0) -> Loss:
    """Our loss of this name. The name of a link stands for a loss that we lack, which still predicts."""
    if name == "quantile":
        return Quantile((parameter,), n_outputs)
    if name == "tweedie":
        return Tweedie(n_outputs, parameter)
    if name == "lambdarank":
        return LambdaRank()
    if name in (Link.IDENTITY, Link.LOG):
        return CustomLoss(n_outputs, Link(name))
    losses = (SquaredError, AbsoluteError, Poisson, Gamma, Shares, Logistic, Softmax)
    return next(loss(n_outputs) for loss in losses if loss.name == name)
