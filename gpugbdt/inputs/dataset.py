"""A table with what comes with its rows."""

import weakref
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, NamedTuple

from gpugbdt.inputs.dataset_cache import DatasetCache, NoCache
from gpugbdt.lazy import cached_property
from gpugbdt.porting.calls import refusing_foreign_keywords
from gpugbdt.tables.batches import VECTORS, Batch, comes_in_batches, open_batches
from gpugbdt.tables.other_gpus import within_reach
from gpugbdt.tables.sources import open_source
from gpugbdt.tables.vectors import as_weights, per_row
from gpugbdt.workers.reducer import Reducer

MAX_ROWS = 2**31 - 2**16
"""The kernels number the rows of one worker with 32-bit integers."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Stands in for `X, y` in `fit`, `eval_set` and `cross_validate`. It is binned once, by its first fit.

    `X` is a table, or a source of batches: a function that yields them, a PyArrow dataset, or the path of
    Parquet files. A batch is a table, an `(X, y)` pair or a `Dataset`. Where `X` gives frames, `y`,
    `sample_weight`, `offset`, `qid` and `groups` may each name a column, which is then no feature.

    `X` is not copied. Each fit checks whether it or a vector has changed, and if so bins it anew.
    """

    X: Any
    y: Any = None
    _: KW_ONLY
    sample_weight: Any = None
    offset: Any = None
    """Added to the raw score: for a log link, the logarithm of the exposure."""
    qid: Any = None
    """Each row's query, for ranking. The rows may come in any order."""
    groups: Any = None
    """Rows with the same value stay together wherever rows are held out."""

    def __post_init__(self) -> None:
        weakref.finalize(self, self._cache.release).atexit = False

    @cached_property
    def _cache(self) -> DatasetCache:
        return DatasetCache()

    def release(self) -> None:
        """Free the bins, on the host or the GPU, as deleting the dataset does. The next fit bins it anew."""
        self._cache.release()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy leaves the bins out."""
        return partial(type(self), **{name: getattr(self, name) for name in VECTORS}), (self.X,)

    def _as_batch(self) -> Batch:
        return Batch(self.X, *(getattr(self, name) for name in VECTORS))


Dataset.__init__ = refusing_foreign_keywords(Dataset.__init__)  # type: ignore[method-assign]


class Input(NamedTuple):
    """Rows as the user gave them, and where what is worked out from them may be kept."""

    rows: Batch
    cache: DatasetCache

    @classmethod
    def of(cls, X: Any, y: Any = None, **vectors: Any) -> "Input":
        if not isinstance(X, Dataset):
            return cls(Batch(X, y, **vectors), NoCache())
        for name, values in {"y": y, **vectors}.items():
            if values is not None:
                raise ValueError(f"X is a Dataset, so {name} belongs inside it")
        return cls(X._as_batch(), X._cache)

    def opened(self, reducer: Reducer) -> "Input":
        """The same rows with a `Source` or `Batches` for X, and with y and the weights checked against it."""
        return self._replace(rows=self.cache.opened(self.rows, partial(self._open, reducer)))

    @staticmethod
    def _open(reducer: Reducer, rows: Batch) -> Batch:
        given = Batch(*map(within_reach, rows))
        opened = (
            open_batches(given, reducer)
            if comes_in_batches(given)
            else given._replace(X=open_source(given.X))
        )
        n_rows = opened.X.shape[0]
        if n_rows > MAX_ROWS or not any(reducer.gather(n_rows)):
            raise ValueError(f"X must have between 1 and {MAX_ROWS:,} rows, but it has {n_rows:,}")
        if opened.y is None:
            raise ValueError("Training requires y to be passed, but the target y is None")
        opened = opened._replace(y=per_row(opened.y, "y", n_rows, max_dimensions=2))
        if opened.sample_weight is None:
            return opened
        return opened._replace(sample_weight=as_weights(opened.sample_weight, n_rows, reducer))


def eval_inputs(eval_set: Any) -> list[Input]:
    if eval_set is None:
        return []
    sets = [eval_set] if isinstance(eval_set, Dataset) else eval_set
    if isinstance(sets, list | tuple) and all(
        isinstance(entry, Dataset) or (isinstance(entry, tuple | list) and len(entry) == 2) for entry in sets
    ):
        return [Input.of(entry) if isinstance(entry, Dataset) else Input.of(*entry) for entry in sets]
    if (
        isinstance(sets, tuple)
        and len(sets) == 2
        and not any(isinstance(own, Dataset | tuple) for own in sets)
    ):
        return [Input.of(*sets)]
    raise ValueError(
        "eval_set must be an (X, y) pair, a Dataset or a list of them, like [(X_valid, y_valid)]"
    )
