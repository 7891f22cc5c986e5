"""What losses and metrics ask of a backend. `reference/losses.py` is the specification."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from array_api_compat import array_namespace

from gpugbdt.arithmetic import fixed_point, formulas, loss_formulas
from gpugbdt.arrays import Array, sum_in_order
from gpugbdt.backends.workspace import Workspace
from gpugbdt.workers.reducer import Reducer

TOP_RANKS = 32
"""LambdaMART learns from the pairs that have a row ranked this high."""

MAX_COUNTED_QUERY = 2**13
"""The tuned backends rank queries of up to this many rows by counting, and sort if one is larger."""

RUNNING_WORDS = 3
"""A running sum takes this many integers, since its first terms may be 10^30 times below its last."""


class FusedLoss(IntEnum):
    """The losses whose derivatives the tuned backends work out while they update the scores."""

    NONE = 0
    SQUARED_ERROR = 1
    LOGISTIC = 2
    SOFTMAX = 3


class Function(IntEnum):
    EXP = 0
    LOG = 1
    SIGMOID = 2


class Pointwise(IntEnum):
    """The derivatives in `loss_formulas.py` that take a score, a target and one parameter."""

    POISSON = 0
    GAMMA = 1
    TWEEDIE = 2
    EXPONENTIAL = 3
    PINBALL = 4
    HUBER = 5


class Family(IntEnum):
    """The derivatives in `loss_formulas.py` that take a location and the log of a spread."""

    NORMAL = 0
    LOG_LOGISTIC = 1


FUNCTIONS = {Function.EXP: formulas.exp, Function.LOG: loss_formulas.log, Function.SIGMOID: formulas.sigmoid}
DERIVATIVES = {
    Pointwise.POISSON: loss_formulas.poisson_derivatives,
    Pointwise.GAMMA: loss_formulas.gamma_derivatives,
    Pointwise.TWEEDIE: loss_formulas.tweedie_derivatives,
    Pointwise.EXPONENTIAL: loss_formulas.exponential_derivatives,
    Pointwise.PINBALL: loss_formulas.pinball_derivatives,
    Pointwise.HUBER: loss_formulas.huber_derivatives,
}
SPREAD_DERIVATIVES = {
    Family.NORMAL: loss_formulas.normal_derivatives,
    Family.LOG_LOGISTIC: loss_formulas.log_logistic_derivatives,
}


class Grouped(NamedTuple):
    """Weighted values in groups, such as residuals in leaves. Every array is C-contiguous."""

    values: Array
    """float64 (outputs, rows)."""
    groups: Array
    """int32 (outputs, rows), and -1 for a row in no group."""
    n_groups: int
    masses: Array | None
    """int64 (rows): the weights in fixed point. None counts each row once."""
    total_rows: int
    """The number of rows on all workers together."""

    @property
    def digit_bits(self) -> int:
        """How many bits of a quantile one pass finds. Small groups cannot fill a large table of counts."""
        return 8 if self.total_rows >= 64 * self.n_groups else 4


class Queries(NamedTuple):
    """Rows grouped by query. A place is a position in `rows`."""

    rows: Array
    """int64 (rows): those of the first query, ascending, then those of the next."""
    starts: Array
    """int64 (queries + 1): each query's first place."""
    query_at: Array
    """int64 (rows): the query of each place."""
    discounts: Array
    """float64 (the largest query's rows): 1 / log2(rank + 2)."""


def softmax(scores: Array, exp: Callable[[Array], Array] = formulas.exp) -> Array:
    odds = exp(scores - array_namespace(scores).max(scores, axis=0))
    return odds * (1.0 / sum_in_order(odds))


class LossPrimitives(ABC):
    """The work of losses and metrics. Tuned forms never wait for the device, so rounds can be recorded."""

    def exact_sum(self, values: Array, n_rows: int, reducer: Reducer) -> Array:
        """The float64 sum along the last axis, the same in any order. `n_rows` counts every worker's."""
        return fixed_point.exact_sum(values, n_rows, reducer)

    def softmax(self, scores: Array) -> Array:
        """The probabilities for float64 scores of shape (classes, rows)."""
        return softmax(scores, partial(self.apply, Function.EXP))

    @abstractmethod
    def apply(self, function: Function, values: Array) -> Array:
        """A new array with the function of each float64 value."""

    @abstractmethod
    def write_derivatives(self, loss: Pointwise, parameters: Array, work: Workspace) -> None:
        """Fill the weighted gradients and hessians. `parameters` is float64 (outputs)."""

    @abstractmethod
    def write_spread_derivatives(self, family: Family, targets: Array, units: Array, work: Workspace) -> None:
        """Fill those of both outputs. `targets` is (1 or 2, rows), and `units[0]` the location's unit."""

    @abstractmethod
    def running_sums(self, values: Array) -> Array:
        """float64 (values + 1): the sums of the first 0, 1, 2... of a vector of values above or at 0.

        A value's share of the largest is cut into `RUNNING_WORDS` integers of `wide_bits`, the last rounded
        up. Each word has a sum of its own.
        """

    @abstractmethod
    def later_masses(self, ranks: Array, masses: Array, starts: Array, probes: Array) -> tuple[Array, Array]:
        """For each probe, the mass of the rows from its start on whose rank is below it, and equal to it.

        All are int64 vectors. Ranks are below the number of rows, and the starts ascend.
        """

    @abstractmethod
    def sampled_leaves(self, leaves: Array, work: Workspace) -> Array:
        """A copy of `leaves` with -1 for the rows that the latest trees did not draw."""

    @abstractmethod
    def quantiles(self, grouped: Grouped, levels: Array, reducer: Reducer) -> Array:
        """float64 (outputs, groups): each group's weighted quantile at its output's level, or 0 if empty.

        It is the least value with that share of the mass at or below it. Where the share is met exactly,
        it lies halfway to the next value. Only integer counts and maxima pass between workers.
        """

    @abstractmethod
    def clipped_sums(self, grouped: Grouped, centres: Array, bounds: Array, scale: float) -> Array:
        """int64 (outputs, groups): this worker's sums of round(clip((value - centre) / bound) mass scale).

        The clip is to ±1. `centres` is float64 (outputs, groups), and `bounds` positive float64 (outputs).
        """

    @abstractmethod
    def equal_ranges(self, ordered: Array, probes: Array) -> tuple[Array, Array]:
        """For each probe, how many values are below it, and how many are not above. Both arrays ascend."""

    @abstractmethod
    def rank_rows(self, scores: Array, queries: Queries) -> Array:
        """`queries.rows` with each query in order of falling score, and then of row."""

    @abstractmethod
    def write_pair_derivatives(self, ranked: Array, gains: Array, queries: Queries, work: Workspace) -> None:
        """Fill LambdaMART's weighted derivatives. `gains` is each row's, over its query's best DCG."""
