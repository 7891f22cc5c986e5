"""The primitives of losses and metrics, in array code."""

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arithmetic import formulas, hashing, loss_formulas
from gpugbdt.arithmetic.fixed_point import wide_bits
from gpugbdt.arrays import Array, pick
from gpugbdt.backends.loss_interface import (
    DERIVATIVES,
    FUNCTIONS,
    RUNNING_WORDS,
    SPREAD_DERIVATIVES,
    TOP_RANKS,
    Family,
    Function,
    Grouped,
    LossPrimitives,
    Pointwise,
    Queries,
)
from gpugbdt.backends.reference.sum_by_key import sum_by_key
from gpugbdt.backends.workspace import Workspace
from gpugbdt.workers.reducer import Reducer

_POWERS_OF_TWO = np.ldexp(1.0, np.arange(-1022, 1024))


class ReferenceLosses(LossPrimitives):
    def apply(self, function: Function, values: Array) -> Array:
        return FUNCTIONS[function](values)

    def write_derivatives(self, loss: Pointwise, parameters: Array, work: Workspace) -> None:
        work.write_weighted(*DERIVATIVES[loss](work.scores, work.targets, parameters[:, None]))

    def write_spread_derivatives(self, family: Family, targets: Array, units: Array, work: Workspace) -> None:
        xp, rows = work.xp, (work.scores[0, :], work.scores[1, :], targets[0, :], targets[-1, :])
        derivatives = SPREAD_DERIVATIVES[family](*rows, units[0])
        work.write_weighted(xp.stack(derivatives[::2]), xp.stack(derivatives[1::2]))

    def running_sums(self, values: Array) -> Array:
        xp, size = array_namespace(values), values.shape[0]
        sums = xp.zeros(size + 1, dtype=xp.float64, device=device(values))
        if size:
            largest, base = xp.maximum(xp.max(values), 1e-200), 2.0 ** wide_bits(size)
            rest, total, worth = values / largest, 0.0, 1.0
            for word in range(1, RUNNING_WORDS + 1):
                rest, worth = rest * base, worth / base
                whole = xp.floor(rest) if word < RUNNING_WORDS else xp.ceil(rest)
                running = xp.cumulative_sum(xp.astype(whole, xp.int64))
                rest, total = rest - whole, total + xp.astype(running, xp.float64) * worth
            sums[1:] = total * largest
        return sums

    def later_masses(self, ranks: Array, masses: Array, starts: Array, probes: Array) -> tuple[Array, Array]:
        """Rows are parted by each bit of their rank in turn, and a probe follows those that share it."""
        xp, n_rows = array_namespace(ranks), ranks.shape[0]

        def between(terms: Array, firsts: Array, ends: Array) -> Array:
            running = xp.cumulative_sum(terms, include_initial=True)
            return xp.take(running, ends) - xp.take(running, firsts)

        firsts, ends, below = starts, xp.full_like(starts, n_rows), xp.zeros_like(starts)
        for shift in reversed(range(n_rows.bit_length())):
            bits, is_set = (ranks >> shift) & 1, ((probes >> shift) & 1) == 1
            below = below + xp.where(is_set, between((1 - bits) * masses, firsts, ends), 0)
            zeros = xp.cumulative_sum(1 - bits, include_initial=True)
            firsts, ends = (
                xp.where(is_set, zeros[-1] + place - xp.take(zeros, place), xp.take(zeros, place))
                for place in (firsts, ends)
            )
            order = xp.argsort(xp.astype(bits, xp.int8), stable=True)
            ranks, masses = xp.take(ranks, order), xp.take(masses, order)
        return below, between(masses, firsts, ends)

    def sampled_leaves(self, leaves: Array, work: Workspace) -> Array:
        rows = work.numbered_rows()
        keys = hashing.derive(work.trees["key"][:, None], hashing.SAMPLING)
        return work.xp.where(hashing.row_hash(keys, rows) < work.rules.sample_below, leaves, -1)

    def quantiles(self, grouped: Grouped, levels: Array, reducer: Reducer) -> Array:
        xp = array_namespace(levels)
        totals = _sum_groups(grouped, _masses(grouped))[..., 0]
        reducer.sum(totals)
        share = levels[:, None] * xp.astype(totals, xp.float64)
        keys = _ordered_keys(grouped.values)
        lower, upper = (
            _select(grouped, keys, xp.maximum(xp.minimum(xp.astype(rank, xp.int64), totals), 1), reducer)
            for rank in (xp.ceil(share), xp.floor(share) + 1.0)
        )
        lower, upper = (_values_of(xp.where(totals > 0, key, 0)) for key in (lower, upper))
        return 0.5 * (lower + upper)

    def clipped_sums(self, grouped: Grouped, centres: Array, bounds: Array, scale: float) -> Array:
        xp = array_namespace(centres)
        shares = loss_formulas.clip((grouped.values - pick(centres, grouped.groups)) / bounds[:, None], 1.0)
        terms = xp.round(shares * (xp.astype(_masses(grouped), xp.float64) * scale))
        return _sum_groups(grouped, xp.astype(terms, xp.int64))[..., 0]

    def equal_ranges(self, ordered: Array, probes: Array) -> tuple[Array, Array]:
        xp = array_namespace(ordered)
        return xp.searchsorted(ordered, probes, side="left"), xp.searchsorted(ordered, probes, side="right")

    def rank_rows(self, scores: Array, queries: Queries) -> Array:
        xp = array_namespace(scores)
        places = xp.argsort(0.0 - xp.take(scores, queries.rows), stable=True)
        places = xp.take(places, xp.argsort(xp.take(queries.query_at, places), stable=True))
        return xp.take(queries.rows, places)

    def write_pair_derivatives(self, ranked: Array, gains: Array, queries: Queries, work: Workspace) -> None:
        """Axes are (top ranks, places): each row is paired with those ranked above it among the top."""
        xp, n_rows = work.xp, work.n_rows
        places = xp.arange(n_rows, device=work.device)
        first, end = (xp.take(queries.starts, queries.query_at + side) for side in (0, 1))
        top = xp.arange(min(TOP_RANKS, queries.discounts.shape[0]), device=work.device)[:, None]
        above = xp.minimum(first + top, places)

        score, gain = xp.take(work.scores[0, :], ranked), xp.take(gains, ranked)
        odds, discount = formulas.exp(score - pick(score, first)), pick(queries.discounts, places - first)
        is_worse = gain < pick(gain, above)
        pull, hessian = (
            xp.astype(units, xp.int64)
            for units in loss_formulas.pair_derivatives(
                (gain - pick(gain, above)) * (discount - pick(discount, above)),
                score - pick(score, above),
                xp.where(is_worse, pick(odds, above), odds),
                xp.where(is_worse, odds, pick(odds, above)),
                pick(score, first) != pick(score, end - 1),
            )
        )
        gradient = xp.where(is_worse, pull, -pull)
        sums = sum_by_key(above, [-gradient, hessian], n_rows)
        sums = sums + xp.stack([xp.sum(gradient, axis=0), xp.sum(hessian, axis=0)])
        total = sum_by_key(queries.query_at, [xp.sum(pull, axis=0)], queries.starts.shape[0] - 1)[0, :]
        scale = xp.take(loss_formulas.query_scale(xp.astype(total, xp.float64)), queries.query_at)
        by_row = xp.take(xp.astype(sums, xp.float64) * scale, xp.argsort(ranked), axis=1)
        work.write_weighted(by_row[:1, :], xp.maximum(by_row[1:, :], formulas.MIN_HESSIAN))


def _masses(grouped: Grouped) -> Array:
    xp = array_namespace(grouped.values)
    return xp.ones_like(grouped.groups, dtype=xp.int64) if grouped.masses is None else grouped.masses


def _sum_groups(grouped: Grouped, terms: Array, digits: Array = 0, radix: int = 1) -> Array:
    """int64 (outputs, groups, radix). Digits outside the radix are left out."""
    xp, n_outputs = array_namespace(terms), grouped.values.shape[0]
    outputs = xp.arange(n_outputs, device=device(terms))[:, None]
    cells = (outputs * grouped.n_groups + xp.astype(grouped.groups, xp.int64)) * radix + digits
    cells = xp.where((grouped.groups >= 0) & (digits >= 0) & (digits < radix), cells, -1)
    sums = sum_by_key(cells, [terms], n_outputs * grouped.n_groups * radix)
    return xp.reshape(sums, (n_outputs, grouped.n_groups, radix))


def _select(grouped: Grouped, keys: Array, rank: Array, reducer: Reducer) -> Array:
    """The least key of each group with a mass of `rank` at or below it, a digit at a time from the top."""
    xp, bits = array_namespace(keys), grouped.digit_bits
    found = xp.full_like(rank, -(2 ** (bits - 1)))
    for shift in range(64 - bits, -1, -bits):
        counts = _sum_groups(
            grouped, _masses(grouped), (keys >> shift) - pick(found, grouped.groups), 2**bits
        )
        reducer.sum(counts)
        is_passed = xp.cumulative_sum(counts, axis=-1) < rank[..., None]
        rank = rank - xp.sum(xp.where(is_passed, counts, 0), axis=-1)
        found = (found + xp.sum(xp.astype(is_passed[..., :-1], xp.int64), axis=-1)) * (
            2**bits if shift else 1
        )
    return found


def _ordered_keys(values: Array) -> Array:
    """Integers in the order of the values: the bits of |value|, with its sign."""
    xp = array_namespace(values)
    powers, size = xp.asarray(_POWERS_OF_TWO, device=device(values)), xp.abs(values)
    exponent = xp.searchsorted(powers[1:], xp.reshape(size, (-1,)), side="right")
    exponent = xp.reshape(xp.astype(exponent, xp.int64), values.shape)
    bits = (exponent << 52) + xp.astype(size / pick(powers, exponent) * 2.0**52, xp.int64)
    return xp.where(values < 0, -bits, bits)


def _values_of(keys: Array) -> Array:
    xp = array_namespace(keys)
    exponent = xp.maximum((xp.abs(keys) >> 52) - 1, 0)
    size = xp.astype(xp.abs(keys) - (exponent << 52), xp.float64) * 2.0**-52
    size = size * pick(xp.asarray(_POWERS_OF_TWO, device=device(keys)), exponent)
    return xp.where(keys < 0, -size, size)
