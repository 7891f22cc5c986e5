"""Boosted trees that order the rows of each query."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from gpugbdt.arrays import Array, any_true
from gpugbdt.boosting.training import Rows, by_output
from gpugbdt.data.dataset import Examples, SingleUse
from gpugbdt.data.vectors import as_reals
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.fitted import without_single_output
from gpugbdt.estimators.manual import documented
from gpugbdt.estimators.parameters import FUNCTION, one_of, parameter
from gpugbdt.estimators.preparation import Task, as_dataset
from gpugbdt.losses.custom import CustomLoss
from gpugbdt.losses.ranking import LambdaRank
from gpugbdt.metrics.base import Metric, Scored
from gpugbdt.metrics.registry import as_list, choose_metrics, ranking_metrics
from gpugbdt.model.model import Model
from gpugbdt.reduce import Reducer


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GBDTRanker(GBDTEstimator):
    """LambdaMART. A target is a relevance from 0 to 31, and a higher score ranks a row earlier."""

    loss: Any = parameter("lambdarank", one_of("lambdarank") | FUNCTION)

    def _task(self) -> Task:
        return Ranking(self.loss, self.eval_metric)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        offset: Any = None,
        eval_set: Any = None,
    ) -> Self:
        """Train a model. `qid` is each row's query, in any order.

        `eval_set` lists `Dataset`s, each with its `qid`.
        """
        return self._fit(
            as_dataset(X, y, sample_weight=sample_weight, offset=offset, qid=qid), eval_set, Reducer()
        )

    def predict(self, X: Any, *, rounds: int | None = None, raw: bool = False, offset: Any = None) -> Array:
        """Each row's score. A ranker has no link, so they are the raw scores."""
        return without_single_output(self._predictions(X, rounds, raw, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """The scores after each round."""
        return map(without_single_output, self._stages(X, False, offset))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, offset: Any = None
    ) -> float:
        """NDCG at rank 10, as a mean over the queries."""
        scores, backend = self._predictions(X, None, True, offset), self._read(X)[1]
        task = Ranking("lambdarank", None)
        (metric,) = choose_metrics([task.default_metric], task.known_metrics())
        with backend.activate():
            examples = Examples(
                SingleUse(X, y, sample_weight=sample_weight, qid=qid), backend, self._model.schema
            )
            outcomes = task.rows(examples, task.targets(examples)).outcomes
            scored = Scored(by_output(examples.kept(scores), backend), task.loss, outcomes)
            return float(metric.prepare(task.loss, outcomes)(scored))


class Ranking(Task):
    has_queries = True
    default_metric = LambdaRank.metric

    def __init__(self, choice: Any, eval_metric: Any) -> None:
        self.loss = CustomLoss(function=choice) if callable(choice) else LambdaRank()
        self.wanted_metrics = as_list(eval_metric)

    def study(self, examples: Examples, earlier: Model | None) -> Array:
        return self.targets(examples)

    def targets(self, examples: Examples) -> Array:
        y = as_reals(examples.y, "y")
        if y.ndim == 2 and y.shape[1] > 1:
            raise ValueError(f"y must have one relevance for each row, but its shape is {y.shape}")
        LambdaRank().check_targets(y)
        return y[:, None] if y.ndim == 1 else y

    def rows(self, examples: Examples, targets: Array) -> Rows:
        rows = super().rows(examples, targets)
        outcomes, xp = rows.outcomes, examples.backend.xp
        if outcomes.weights is not None:
            queries = outcomes.queries
            weights = xp.take(outcomes.weights, queries.rows)
            if any_true(weights != xp.take(weights, xp.take(queries.starts, queries.query_at))):
                raise ValueError(
                    "sample_weight weighs a whole query, so its rows must have the same weight, or 0"
                )
        return rows

    def known_metrics(self) -> list[Metric]:
        return ranking_metrics(self.wanted_metrics)
