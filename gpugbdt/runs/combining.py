"""Choosing which sums, products and ratios of numeric columns to derive, from a sample on the host."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from gpugbdt.arithmetic.hashing import derive
from gpugbdt.arrays import Array, to_host
from gpugbdt.binning.passes import sample_rows
from gpugbdt.features.arithmetic import MAX_TERMS, Combination
from gpugbdt.inputs.examples import Examples
from gpugbdt.structures.table import RowSubset, dense_blocks, take_rows
from gpugbdt.tables.cells import NUMBER

MAX_STUDIED_ROWS, MAX_STUDIED_CELLS = 4096, 2**23
BUCKETS = 16
"""A column's usefulness is what the mean signals of this many equal ranges of it explain."""

PAIRED, SUMMED = 7, 32
"""How many of the most useful columns are combined in pairs, and drawn for signed sums."""
DRAWN_SUMS, DRAWING_KEY = 150, 0x51635
KEPT_BEST, KEPT_DRAWN = 24, 24
"""Those that gain most on their sources, and signed sums as drawn, which may matter deep in a tree."""


def choose_combinations(
    examples: Examples, is_held_out: Array | None, monotone: np.ndarray | None, sets: np.ndarray | None
) -> list[Combination]:
    """Of columns that have no direction to keep, and that `sets` allow to meet."""
    schema = examples.schema
    cells, signals, weights = _sample(examples, is_held_out)
    if not weights.any():
        return []
    deviations = signals - np.array([math.fsum(own * weights) for own in signals])[:, None] / math.fsum(
        weights
    )

    def usefulness(values: np.ndarray) -> float:
        ordered = np.sort(values[~np.isnan(values)])
        buckets = np.searchsorted(
            ordered[len(ordered) * np.arange(1, BUCKETS) // BUCKETS] if len(ordered) else [], values
        )
        buckets[np.isnan(values)] = BUCKETS
        totals = np.bincount(buckets, weights)
        sums = np.array([np.bincount(buckets, own * weights) for own in deviations])
        return math.fsum((sums * sums / np.where(totals > 0, totals, 1.0)).ravel())

    scales = {
        feature: scale
        for feature in range(schema.n_features)
        if schema.levels[feature] is None and schema.kind_of(feature) == NUMBER
        if (monotone is None or not monotone[feature]) and (scale := _scale(cells[feature]))
    }
    worth = {feature: usefulness(cells[feature]) for feature in scales}
    useful = sorted(scales, key=lambda feature: -worth[feature])

    def allowed(candidates: Iterator[Combination]) -> list[Combination]:
        distinct = dict.fromkeys(candidates)
        return [
            own for own in distinct if sets is None or np.bitwise_and.reduce(sets[list(own.sources)]).any()
        ]

    def gain(column: Combination) -> float:
        values = column.values([cells[source] for source in column.sources], slice(None), np.asarray)
        return usefulness(values) - max(worth[source] for source in column.sources)

    drawn = allowed(_signed_sums(useful[:SUMMED], scales))
    best = sorted([*allowed(_of_pairs(useful[:PAIRED])), *drawn], key=gain, reverse=True)
    return list(dict.fromkeys([*best[:KEPT_BEST], *drawn[:KEPT_DRAWN]]))


def _sample(examples: Examples, is_held_out: Array | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of every worker's rows, in their order: (features, rows), (signals, rows) and the weights."""
    numbering, n_features = examples.numbering, examples.schema.n_features
    outcomes = examples.outcomes if is_held_out is None else examples.outcomes.without(is_held_out)
    signals, _ = examples.goal.loss.signals(outcomes)
    rows = numbering.own_rows(
        sample_rows(numbering.total, min(MAX_STUDIED_ROWS, MAX_STUDIED_CELLS // n_features + 1))
    )
    cells = np.concatenate(
        [np.empty((0, n_features)), *map(to_host, dense_blocks(RowSubset(examples.table, rows)))]
    )
    weights = np.ones(len(rows)) if signals.weights is None else to_host(take_rows(signals.weights, rows))
    own = cells, to_host(take_rows(signals.targets.T, rows)), weights
    cells, targets, weights = map(numbering.of_subset(rows).everywhere, own)
    return np.ascontiguousarray(cells.T), np.ascontiguousarray(targets.T), weights


def _scale(values: np.ndarray) -> float:
    """What gives a column a spread of about 1, in two digits. 0 for one with too few values to combine."""
    finite = np.sort(values[np.isfinite(values)])
    if np.count_nonzero(finite[1:] != finite[:-1]) < 2:
        return 0.0
    ranges = (float(finite[-1 - cut]) - float(finite[cut]) for cut in (len(finite) // 20, 0))
    scale = float(f"{3 / next(filter(None, ranges)):.2g}")
    return scale if math.isfinite(scale) else 0.0


def _of_pairs(features: list[int]) -> Iterator[Combination]:
    for pair in combinations(features, 2):
        yield Combination(pair, "sum", (1.0, -1.0))
        yield from (Combination(pair, operation, (1.0, 1.0)) for operation in ("sum", "product", "ratio"))


def _signed_sums(features: list[int], scales: dict[int, float]) -> Iterator[Combination]:
    for number in range(DRAWN_SUMS if len(features) > 1 else 0):
        key = derive(DRAWING_KEY, number)
        shuffled = sorted(features, key=lambda feature: derive(key, feature))
        first, *others = sorted(shuffled[: 2 + key % (MAX_TERMS - 1)])
        signed = (scales[feature] * (1 - 2 * (derive(key, feature) & 1)) for feature in others)
        yield Combination((first, *others), "sum", (scales[first], *signed))
