"""The estimators for Dask collections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from distributed import default_client

from gpugbdt.arrays import Array, to_host
from gpugbdt.dask.fitting import fit_on_workers
from gpugbdt.dask.partitions import by_rows, cut_like
from gpugbdt.dask.planning import planned_together, require_one_order
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.classifier import GBDTClassifier
from gpugbdt.estimators.descriptions import documented
from gpugbdt.estimators.foreign_names import refusing_foreign_arguments, refusing_foreign_names
from gpugbdt.estimators.regressor import GBDTRegressor
from gpugbdt.estimators.survival import GBDTSurvival
from gpugbdt.inputs.dataset import Input, eval_inputs
from gpugbdt.tables.vectors import as_array


class DaskEstimator(GBDTEstimator):
    _local_type: ClassVar[type[GBDTEstimator]]

    @refusing_foreign_arguments
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        eval_set: Any = None,
        groups: Any = None,
    ) -> Self:
        """Train on the current `distributed.Client`. If this fails, the earlier model stays whole.

        `X` is a Dask array or frame, or a `Dataset` of one. The vectors, `groups` too, have
        the partitions of `X`.
        """
        inputs = [
            Input.of(X, y, sample_weight=sample_weight, offset=offset, groups=groups),
            *eval_inputs(eval_set),
        ]
        local = (self.to_local() if self.warm_start else self._local_type()).set_params(**self._given())
        fitted, self._bytes_sent = fit_on_workers(default_client(), local, [given.rows for given in inputs])
        own = {name: getattr(self, name) for name in ("n_jobs", "callbacks")}
        return self._keep(fitted._replace(parameters=fitted.parameters | own))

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
        if not dask.is_dask_collection(X):
            return getattr(self.to_local(), method)(X, offset=offset, **options)
        blank, (parts,) = self._planned(method, X, offset, options)
        lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
        return da.concatenate(
            [
                da.from_delayed(part, (length, *blank.shape[1:]), meta=blank)
                for part, length in zip(parts, lengths, strict=True)
            ]
        )

    def _computed(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> tuple[Any, ...]:
        """The predictions, the targets and the weights, on the client."""
        if not dask.is_dask_collection(X):
            return self._lazily("predict", X, offset), *dask.compute(y, sample_weight)
        require_one_order(X, [y, sample_weight])
        lazy = [by_rows(values) for values in (y, sample_weight) if dask.is_dask_collection(values)]
        computed = map(_joined, dask.compute(*self._planned("predict", X, offset, {}, lazy)[1]))
        return next(computed), *(
            next(computed) if dask.is_dask_collection(values) else values for values in (y, sample_weight)
        )

    def _planned(
        self, method: str, X: Any, offset: Any, options: dict[str, Any], vectors: Sequence[Any] = ()
    ) -> tuple[np.ndarray, list[list[Delayed]]]:
        """The method's result for no rows, and the partitions of its result for X and of each vector."""
        X, local = by_rows(X), self.to_local()
        local.callbacks = None
        # One row of gaps gives the result's dtype and columns, and refuses wrong arguments at once.
        schema = self._model.schema
        gaps = {schema.name_of(feature): None for feature in range(schema.n_features)}
        has_offset = offset is not None or schema.offset_feature is not None
        blank = getattr(local, method)(gaps, offset=0.0 if has_offset else None, **options)[:0]
        require_one_order(X, [offset])
        offset = cut_like(X, offset, "offset")
        is_lazy = dask.is_dask_collection(offset)
        tables, *others = planned_together([X, *vectors, *[offset] * is_lazy])
        offsets = others.pop() if is_lazy else [offset] * len(tables)
        # The model is one task of the graph, which each worker fetches once.
        model, predict = dask.delayed(local, traverse=False), dask.delayed(_predict_partition)
        results = [predict(model, method, *own, options, blank) for own in zip(tables, offsets, strict=True)]
        return blank, [results, *others]


def _joined(parts: list[Any]) -> np.ndarray:
    """An empty partition may have another dtype than the rest."""
    return np.concatenate([to_host(as_array(part)) for part in [own for own in parts if len(own)] or parts])


def _predict_partition(
    model: GBDTEstimator, method: str, X: Any, offset: Any, options: dict[str, Any], blank: np.ndarray
) -> np.ndarray:
    return to_host(getattr(model, method)(X, offset=offset, **options)) if X.shape[0] else blank


@documented
@refusing_foreign_names
@dataclass(kw_only=True, eq=False, repr=False)
class DaskGBDTRegressor(GBDTRegressor, DaskEstimator):
    """`GBDTRegressor` for Dask arrays and frames. It gives the same model, however the rows are spread."""

    _local_type = GBDTRegressor

    def predict(
        self,
        X: Any,
        *,
        rounds: int | None = None,
        raw: bool = False,
        offset: Any = None,
        return_std: bool = False,
    ) -> Array:
        """As `GBDTRegressor.predict`, with `return_std` too. A Dask collection gives lazy Dask arrays."""
        if not return_std:
            return self._lazily("predict", X, offset, rounds=rounds, raw=raw)
        both = self._lazily("_means_and_spreads", X, offset, rounds=rounds, raw=raw)
        return both[:, 0], both[:, 1]

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Array:
        """As `GBDTRegressor.predict_interval`, at this `coverage`. A Dask collection gives a lazy array."""
        return self._lazily("predict_interval", X, offset, coverage=coverage)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R² of the predictions, which come to the client with the targets."""
        return self._score(*self._computed(X, y, sample_weight, offset))


@documented
@refusing_foreign_names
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

    def predict_log_proba(self, X: Any, *, rounds: int | None = None, offset: Any = None) -> Array:
        """As `GBDTClassifier.predict_log_proba`. A Dask collection gives a lazy Dask array."""
        return self._lazily("predict_log_proba", X, offset, rounds=rounds)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of the predictions, which come to the client with the labels."""
        return self._score(*self._computed(X, y, sample_weight, offset))


@documented
@refusing_foreign_names
@dataclass(kw_only=True, eq=False, repr=False)
class DaskGBDTSurvival(GBDTSurvival, DaskEstimator):
    """`GBDTSurvival` for Dask arrays and frames. Only `loss="aft"` can be spread over several workers."""

    _local_type = GBDTSurvival

    def predict(self, X: Any, *, rounds: int | None = None, raw: bool = False, offset: Any = None) -> Array:
        """As `GBDTSurvival.predict`. A Dask collection gives a lazy Dask array."""
        return self._lazily("predict", X, offset, rounds=rounds, raw=raw)

    def predict_survival(self, X: Any, times: Any, *, offset: Any = None) -> Array:
        """As `GBDTSurvival.predict_survival`, at these `times`. A Dask collection gives a lazy Dask array."""
        return self._lazily("predict_survival", X, offset, times=times)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The concordance of the risks, which come to the client with the times."""
        return self._score(*self._computed(X, y, sample_weight, offset))
