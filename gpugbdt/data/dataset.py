"""A table with what comes with its rows."""

import hashlib
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array, any_true, to_host
from gpugbdt.backends.interface import Backend
from gpugbdt.data.batches import VECTORS, Batch, Batches, comes_in_batches, open_batches
from gpugbdt.data.binning import apply_bins, bin_like, choose_bins
from gpugbdt.data.bins import STRIP, BinnedTable, Bins
from gpugbdt.data.keeping import Keeper
from gpugbdt.data.numbering import Numbering
from gpugbdt.data.schema import Schema
from gpugbdt.data.sources import open_source
from gpugbdt.data.table import RowSubset, Table, take_rows
from gpugbdt.data.vectors import as_query_ids, as_weights, check_weight_range, holds_numbers, per_row
from gpugbdt.lazy import cached_property
from gpugbdt.reduce import ALONE, Reducer

MAX_ROWS = 2**31 - 2**16
"""Row lists hold 32-bit numbers."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Stands in for `X, y` in `fit`, `eval_set` and `cross_validate`. It is binned once, by its first fit.

    `X` is a table, or a source of batches: a function that yields them, a PyArrow dataset, or the path of
    Parquet files. A batch is a table, an `(X, y)` pair or a `Dataset`. Where `X` gives frames, `y`,
    `sample_weight`, `offset` and `qid` may each be the name of a column, which is then no feature.

    `X` is not copied. After changing it or a vector, call `release`.
    """

    X: Any
    y: Any = None
    _: KW_ONLY
    sample_weight: Any = None
    offset: Any = None
    """Added to the raw score: for a log link, the logarithm of the exposure."""
    qid: Any = None
    """Each row's query, for ranking. The rows may come in any order."""

    _keeps: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self._keeps:
            weakref.finalize(self, self._keeper.release).atexit = False

    @cached_property
    def _keeper(self) -> Keeper:
        return Keeper(self._keeps)

    def release(self) -> None:
        """Free the bins, on the host or the GPU, as deleting the dataset does. The next fit bins it anew."""
        self._keeper.release()

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the bins."""
        return partial(type(self), **{name: getattr(self, name) for name in VECTORS}), (self.X,)

    def _as_batch(self) -> Batch:
        return Batch(self.X, *(getattr(self, name) for name in VECTORS))

    def _open(self, reducer: Reducer) -> Batch:
        given = self._as_batch()
        opened = (
            open_batches(given, reducer) if comes_in_batches(given) else given._replace(X=open_source(self.X))
        )
        n_rows = opened.X.shape[0]
        if n_rows > MAX_ROWS or not any(reducer.gather(n_rows)):
            raise ValueError(f"X must have between 1 and {MAX_ROWS:,} rows, but it has {n_rows:,}")
        if opened.y is None:
            raise ValueError("Training requires y to be passed, but the target y is None")
        opened = opened._replace(y=per_row(opened.y, "y", n_rows, max_dimensions=2))
        if opened.sample_weight is None:
            return opened
        weights = as_weights(opened.sample_weight, n_rows, reducer)
        # They decide which rows the kept bins hold, so the caller's array must not change them later.
        return opened._replace(
            sample_weight=array_namespace(weights).asarray(weights, copy=self._keeps or None)
        )


class SingleUse(Dataset):
    """What `fit` makes of `X, y`. It keeps nothing, so that a fit holds only what it still needs."""

    _keeps = False


class Examples:
    """A `Dataset`, checked and read through a schema: the given one, or else its own.

    Its vectors cover every row that was given, so that an error can name the user's row. Rows of weight 0
    leave through `kept`, before binning.
    """

    def __init__(
        self,
        dataset: Dataset,
        backend: Backend,
        schema: Schema | None,
        categorical_features: Any = None,
        reducer: Reducer = ALONE,
    ) -> None:
        self.backend, self.reducer, self._keeper = backend, reducer, dataset._keeper
        opened = self._keeper.value("opened", partial(dataset._open, reducer))
        source, self.given_y, weights, self.offset = opened[:4]
        self.n_rows, self._header = source.shape[0], source.header
        self._places: Sequence[int] = source.places if isinstance(source, Batches) else [0]
        self._sizes: list[int] = source.sizes if isinstance(source, Batches) else [self.n_rows]
        self.query_ids = None if opened.qid is None else as_query_ids(opened.qid, self.n_rows)
        listed = None if categorical_features is None else list(categorical_features)
        self.schema = schema or self._keeper.value(
            ("schema", repr(listed)), partial(Schema.infer, source, listed, weights, reducer)
        )
        self.whole_table = self._keeper.value(("table", self.schema), partial(self.schema.read, source))
        self._weighing: Hashable = None
        self._set_weights(None if weights is None else backend.asarray(weights))

    @cached_property
    def y(self) -> Array:
        return self.backend.asarray(self.given_y) if holds_numbers(self.given_y) else self.given_y

    def forget_vectors(self) -> None:
        """Once they have been copied into `Outcomes`."""
        for name in ("y", "given_y", "weights", "offset", "query_ids"):
            self.__dict__.pop(name, None)

    def _set_weights(self, weights: Array | None) -> None:
        self.weights, self.kept_rows, counts = weights, None, np.array(self._sizes, np.int64)
        if weights is not None and any_true(weights == 0):
            self.kept_rows = np.flatnonzero(to_host(weights > 0))
            counts = np.diff(np.searchsorted(self.kept_rows, np.cumsum(counts)), prepend=0)
        self.numbering = Numbering.agree(self._places, counts, self.reducer)

    def weigh_classes(self, factors: np.ndarray, row_factors: Array) -> None:
        weights = row_factors if self.weights is None else self.weights * row_factors
        check_weight_range(weights, "The weight with class_weight", self.reducer)
        self._set_weights(weights)
        self._weighing = factors.tobytes(), self.numbering.total

    def kept(self, values: Array | None) -> Array | None:
        return values if values is None or self.kept_rows is None else take_rows(values, self.kept_rows)

    @property
    def table(self) -> Table:
        """Of the kept rows."""
        return self.whole_table if self.kept_rows is None else RowSubset(self.whole_table, self.kept_rows)

    @property
    def bin_bytes(self) -> int:
        """About what the bins of the kept rows take: a copy by row and one by column, or the stored cells."""
        n_rows, n_features = self.table.shape
        if self._header.is_sparse:
            return 8 * n_rows + 6 * self._header.n_stored
        return n_rows * (n_features + -(-n_features // STRIP) * STRIP)

    @property
    def has_bins(self) -> bool:
        return self._keeper.has_table(self.backend)

    def binned(self, max_bin: int, weights: Array | None) -> BinnedTable:
        """`weights` are those of the kept rows."""

        def make() -> BinnedTable:
            bins = choose_bins(
                self.table, self.schema.level_counts, weights, max_bin, self.backend, self.numbering
            )
            return apply_bins(self.table, bins, self.backend)

        return self._kept_table(max_bin, make)

    def binned_like(self, bins: Bins) -> BinnedTable:
        """By the edges of another table."""
        edges = hashlib.blake2b(bins.edges.tobytes() + bins.value_bins.tobytes()).digest()
        return self._kept_table(edges, partial(bin_like, self.table, bins, self.backend))

    def _kept_table(self, edges: Hashable, make: Callable[[], BinnedTable]) -> BinnedTable:
        def make_if_it_fits() -> BinnedTable:
            self.backend.require_memory(self.bin_bytes)
            return make()

        return self._keeper.table(self.backend, (self.schema, self._weighing, edges), make_if_it_fits)
