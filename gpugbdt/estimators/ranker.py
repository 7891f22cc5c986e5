"""Boosted trees that order the rows of each query."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from gpugbdt.boosting.training import transposed
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.descriptions import documented
from gpugbdt.estimators.fitted import without_single_output
from gpugbdt.estimators.foreign_names import refusing_foreign_arguments, refusing_foreign_names
from gpugbdt.estimators.parameters import FUNCTION, one_of
from gpugbdt.inputs.dataset import Input, eval_inputs
from gpugbdt.inputs.examples import read
from gpugbdt.inputs.tasks import Goal, Ranking
from gpugbdt.metrics.base import Scored
from gpugbdt.workers.reducer import ALONE


@documented
@refusing_foreign_names
@dataclass(kw_only=True, eq=False, repr=False)
class GBDTRanker(GBDTEstimator):
    """LambdaMART. A target is a relevance from 0 to 31, and a higher score ranks a row earlier."""

    _task_type = Ranking

    loss: Annotated[Any, one_of("lambdarank") | FUNCTION] = "lambdarank"

    @refusing_foreign_arguments
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        offset: Any = None,
        eval_set: Any = None,
        groups: Any = None,
    ) -> Self:
        """Train a model. `qid` is each row's query, in any order.

        `eval_set` lists `Dataset`s, each with its `qid`. Queries with the same value in `groups` stay
        together when rows are held out.
        """
        return self._fit(
            Input.of(X, y, sample_weight=sample_weight, offset=offset, qid=qid, groups=groups),
            eval_inputs(eval_set),
        )

    def predict(
        self, X: Any, *, rounds: int | None = None, raw: bool = False, offset: Any = None
    ) -> np.ndarray:
        """Each row's score. A ranker has no link, so they are the raw scores."""
        return without_single_output(self._predictions(X, rounds, raw, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """The scores after each round."""
        return map(without_single_output, self._stages(X, False, offset))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, offset: Any = None
    ) -> float:
        """NDCG at rank 10, as a mean over the queries."""
        model, backend = self._model.pruned, self._open(X)[1]
        task = Ranking({"categorical_features": None, "eval_metric": None})
        with backend.activate():
            given = Input.of(X, y, sample_weight=sample_weight, offset=offset, qid=qid).opened(ALONE)
            examples = read(given, task, backend, ALONE, model.schema, Goal(model.loss))
            scores = examples.kept(
                model.raw_scores(
                    model.as_trees_read(examples.whole_table, backend), given.rows.offset, backend
                )
            )
            measure = task.own_metric(model.loss).prepare(model.loss, examples.outcomes)
            return float(measure(Scored(transposed(scores, backend), model.loss, examples.outcomes)))
