"""The estimators for Dask collections."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import dask
import dask.array as da
import numpy as np
from distributed import default_client
from sklearn.metrics import accuracy_score, r2_score

from gpugbdt.arrays import Array, to_host
from gpugbdt.dask.fitting import fit_on_workers
from gpugbdt.dask.partitions import by_rows, cut_like
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.classifier import GBDTClassifier
from gpugbdt.estimators.fitted import on_host
from gpugbdt.estimators.manual import documented
from gpugbdt.estimators.parameters import with_drawn_seed
from gpugbdt.estimators.preparation import as_dataset, as_eval_sets
from gpugbdt.estimators.regressor import GBDTRegressor


class DaskEstimator(GBDTEstimator):
    _local_type: ClassVar[type[GBDTEstimator]]

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None, eval_set: Any = None
    ) -> Self:
        """Train on the current `distributed.Client`. If this fails, the earlier model stays whole.

        `X` is a Dask array or frame, or a `Dataset` of one. The vectors have the partitions of `X`.
        """
        self._check_parameters()
        datasets = [as_dataset(X, y, sample_weight=sample_weight, offset=offset), *as_eval_sets(eval_set)]
        local = self.to_local() if self.warm_start else self._local_type()
        local.set_params(**with_drawn_seed(self.get_params(deep=False)))
        fitted, self._bytes_sent = fit_on_workers(default_client(), local, datasets)
        own = {name: getattr(self, name) for name in ("n_jobs", "callbacks")}
        self.__dict__.update(
            model_=fitted.model_,
            parameters_=fitted.parameters_ | own,
            evals_result_=fitted.evals_result_,
            best_iteration_=fitted.best_iteration_,
            _saved_device=vars(fitted).get("device_") or fitted._saved_device,
        )
        self.__dict__.pop("device_", None)
        return self

    def to_local(self) -> Any:
        """The same parameters and model in an estimator that needs no Dask."""
        local = self._local_type()
        local.__dict__.update(self.__dict__)
        return local

    @classmethod
    def from_local(cls, model: GBDTEstimator) -> Self:
        """An estimator with the parameters and trees of `model`, to predict lazily or to train further."""
        if not isinstance(model, cls._local_type):
            raise TypeError(
                f"{cls.__name__} needs a {cls._local_type.__name__}, not a {type(model).__name__}"
            )
        spread = cls()
        spread.__dict__.update(model.__dict__)
        return spread

    def _lazily(self, method: str, X: Any, offset: Any, **options: Any) -> Array:
        """A method of the local estimator on each partition. Any other table is predicted at once."""
        local = self.to_local()
        if not dask.is_dask_collection(X):
            return getattr(local, method)(X, offset=offset, **options)
        X, local.callbacks = by_rows(X), None
        # One row of gaps gives the result's dtype and columns, and refuses wrong arguments at once.
        schema = self._model.schema
        gaps = {schema.name_of(feature): None for feature in range(schema.n_features)}
        blank = getattr(local, method)(gaps, offset=None if offset is None else 0.0, **options)[:0]
        offsets = cut_like(X, offset, "offset")
        offsets = offsets.to_delayed() if dask.is_dask_collection(offsets) else [offsets] * X.npartitions
        lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * X.npartitions
        # The model is one task of the graph, which each worker fetches once.
        model, predict = dask.delayed(local, traverse=False), dask.delayed(_predict_partition)
        return da.concatenate(
            [
                da.from_delayed(
                    predict(model, method, part, own, options, blank), (length, *blank.shape[1:]), meta=blank
                )
                for part, own, length in zip(_flat(X.to_delayed()), _flat(offsets), lengths, strict=True)
            ]
        )

    def _score(self, measure: Callable[..., float], X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
        predictions = dask.compute(self._lazily("predict", X, offset))[0]
        y, weights = dask.compute(y, sample_weight)
        return measure(on_host(y), on_host(predictions), sample_weight=on_host(weights))


def _flat(delayed: Any) -> list[Any]:
    return delayed.ravel().tolist() if isinstance(delayed, np.ndarray) else list(delayed)


def _predict_partition(
    model: GBDTEstimator, method: str, X: Any, offset: Any, options: dict[str, Any], blank: np.ndarray
) -> np.ndarray:
    return to_host(getattr(model, method)(X, offset=offset, **options)) if X.shape[0] else blank


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class DaskGBDTRegressor(GBDTRegressor, DaskEstimator):
    """`GBDTRegressor` for Dask arrays and frames. It gives the same model, however the rows are spread."""

    _local_type = GBDTRegressor

    def predict(self, X: Any, *, rounds: int | None = None, raw: bool = False, offset: Any = None) -> Array:
        """As `GBDTRegressor.predict`. A Dask collection gives a lazy Dask array."""
        return self._lazily("predict", X, offset, rounds=rounds, raw=raw)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R² of the predictions, which come to the client with the targets."""
        return self._score(r2_score, X, y, sample_weight, offset)


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class DaskGBDTClassifier(GBDTClassifier, DaskEstimator):
    """`GBDTClassifier` for Dask arrays and frames. It gives the same model, however the rows are spread."""

    _local_type = GBDTClassifier

    def predict(self, X: Any, *, rounds: int | None = None, raw: bool = False, offset: Any = None) -> Array:
        """As `GBDTClassifier.predict`. A Dask collection gives a lazy Dask array."""
        return self._lazily("predict", X, offset, rounds=rounds, raw=raw)

    def predict_proba(self, X: Any, *, rounds: int | None = None, offset: Any = None) -> Array:
        """As `GBDTClassifier.predict_proba`. A Dask collection gives a lazy Dask array."""
        return self._lazily("predict_proba", X, offset, rounds=rounds)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of the predictions, which come to the client with the labels."""
        return self._score(accuracy_score, X, y, sample_weight, offset)
