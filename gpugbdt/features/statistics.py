"""Target statistics and counts of levels, such that no row's own target reaches its columns.

The training rows are dealt into tenths, and each is given the numbers of the other nine. New rows get those
of all ten. Sums are integers, so that they are the same on every backend and for any number of workers.
"""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arithmetic.hashing import row_hash
from gpugbdt.arrays import Array, to_host
from gpugbdt.features.derived import Derived, Filler, Upload
from gpugbdt.features.keys import KnownPairs, PackedLookups, Placed, keys_of, places_of
from gpugbdt.features.lookups import COUNT, STATISTIC, Lookup
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.tables.tally import MAX_LEVELS, Tally, tally

TENTHS = 10
DEALING_KEY = 0x7A46E7
"""Like the edges, the tenths do not depend on `random_state`, so that one binned table serves any fit."""

PRIOR_ROWS = 5
"""A level's mean is shrunk as if it had this many more rows with the mean of the table."""

UNCLIPPED_SHARE = 0.99
"""A target counts as at most two to four times as far from the median as this share of those that differ."""


@dataclass(frozen=True)
class OutOfTenth(Derived):
    """A lookup as the training rows see it."""

    lookup: Lookup
    digest: bytes
    """Stands for the arrays when columns are compared."""
    by_tenth: np.ndarray = field(compare=False)
    """float32 (places, TENTHS): the lookup's numbers without the rows of each tenth."""
    tenths: Array = field(compare=False)
    """int8 (rows)."""

    @property
    def sources(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.lookup.sources

    def values(self, columns: Sequence[Array], rows: slice, upload: Upload) -> Array:
        xp, places = array_namespace(*columns), self.lookup.places(columns, upload)
        numbers = xp.reshape(upload(self.by_tenth), (-1,))
        return xp.take(numbers, places * TENTHS + xp.astype(upload(self.tenths)[rows], xp.int64))

    @classmethod
    def fillers(cls, columns: Mapping[int, Self]) -> Sequence[Filler]:
        """One for each column, since packing them together would copy their numbers."""
        return [
            PackedLookups.of({position: Placed(own.sources, own.lookup.known, own.by_tenth)}, own.tenths)
            for position, own in columns.items()
        ]

    def name(self, sources: Sequence[str], signal_name: Callable[[int], str]) -> str:
        return self.lookup.name(sources, signal_name)


class LevelSums(NamedTuple):
    """By place and tenth, in units of a typical row's weight."""

    sources: tuple[int, ...]
    known: KnownPairs | None
    weights: np.ndarray
    """float64 (places, TENTHS + 1): of the rows outside each tenth, and last of all rows."""
    deviations: np.ndarray
    """float64 (signals, places, TENTHS + 1): likewise, the sums of the signals less their mean.

    A signal's unit is the power of two at which it is clipped, so that any target's statistics fit float32.
    """

    signal_weights: np.ndarray
    """float64 (1 or signals, places, TENTHS + 1): `weights`, of the rows where a signal was measured."""

    @property
    def statistics(self) -> np.ndarray:
        return self.deviations / (self.signal_weights + PRIOR_ROWS)

    @property
    def usefulness(self) -> float:
        """How much of the rows' squared deviations the statistics of the other tenths explain."""
        own_weights, own = (
            sums[..., -1:] - sums[..., :-1] for sums in (self.signal_weights, self.deviations)
        )
        others = self.statistics[..., :-1]
        return math.fsum((others * (2 * own - own_weights * others)).ravel())


class Statistician:
    """Sums the signals of one set of training rows by level."""

    def __init__(self, signals: Outcomes, units: Array, typical_weight: float) -> None:
        """Rows with the same one of the integer `units` share a tenth."""
        self.signals, xp = signals, signals.xp
        self.tenths = xp.astype(row_hash(DEALING_KEY, units) % TENTHS, xp.int8)
        n_signals = signals.targets.shape[0]
        medians = signals.quantiles(signals.targets, signals.asarray([0.5] * n_signals))
        distances = abs(signals.targets - medians[:, None])
        reaches = signals.positive_quantiles(distances, signals.asarray([UNCLIPPED_SHARE] * n_signals))
        self.centres, self.bounds = to_host(medians), np.ldexp(2.0, np.frexp(to_host(reaches))[1])
        self.scale = 2.0**signals.mass_bits if signals.weights is None else 1.0
        self.unit = signals.mass_unit / self.scale / typical_weight

    def sums(self, sources: tuple[int, ...], digits: Sequence[Array], n_levels: int) -> LevelSums:
        """Of one category of `n_levels`, or of a pair."""
        signals, xp, known = self.signals, self.signals.xp, None
        if len(sources) > 1:
            counted = Tally.join(signals.reducer.gather(tally(keys_of(digits), None, signals.masses)))
            order = np.lexsort((counted.values, -counted.masses))
            known = KnownPairs(np.sort(counted.values[order[:MAX_LEVELS]]).astype(np.int64))
        n_places = (n_levels if known is None else len(known.keys)) + 1
        groups = xp.astype(places_of(digits, known, partial(xp.asarray, device=signals.device)), xp.int32)
        groups *= TENTHS
        groups += self.tenths

        def summed(values: Array, centre: float, bound: float) -> tuple[np.ndarray, np.ndarray]:
            """For each place, and over all places."""
            grouped = signals.grouped(values, groups[None, :], n_places * TENTHS)
            centres = xp.full((1, grouped.n_groups), float(centre), dtype=xp.float64, device=signals.device)
            sums = signals.primitives.clipped_sums(grouped, centres, signals.asarray([bound]), self.scale)
            signals.reducer.sum(sums)
            by_tenth = to_host(sums).reshape(n_places, TENTHS)
            whole = by_tenth.sum(axis=1, keepdims=True)
            outside = np.concatenate([whole - by_tenth, whole], axis=1)
            return outside * self.unit, outside.sum(axis=0) * self.unit

        weights, total_weights = summed(xp.ones_like(signals.targets[:1, :]), 0.0, 1.0)
        deviations, measured_weights = [], []
        for signal, (centre, bound) in enumerate(zip(self.centres, self.bounds, strict=True)):
            values, own_weights = signals.targets[signal : signal + 1, :], weights
            if signals.measured is not None:
                own_weights, total_weights = summed(0.0 * values + 1.0, 0.0, 1.0)  # NaN stays NaN.
                measured_weights.append(own_weights)
            sums, totals = summed(values, centre, bound)
            deviations.append(sums - own_weights * (totals / np.where(total_weights > 0, total_weights, 1.0)))
        return LevelSums(
            sources, known, weights, np.array(deviations), np.array(measured_weights or [weights])
        )

    def statistics(self, sums: LevelSums, labels: Sequence[int]) -> list[OutOfTenth]:
        """A column for each signal, which `labels` number."""
        pairs = zip(labels, sums.statistics, strict=True)
        return [self._column(sums, STATISTIC, label, numbers) for label, numbers in pairs]

    def counts(self, sums: LevelSums) -> OutOfTenth:
        """Nine tenths of the rows are scaled up to what new rows will meet."""
        return self._column(sums, COUNT, 0, sums.weights * [*[TENTHS / (TENTHS - 1)] * TENTHS, 1.0])

    def _column(self, sums: LevelSums, meaning: str, label: int, numbers: np.ndarray) -> OutOfTenth:
        # A GPU would flush a smaller float32 to 0.
        narrow = np.where(np.abs(numbers) < 1e-30, 0.0, np.minimum(numbers, 1e30)).astype(np.float32)
        lookup = Lookup(sums.sources, meaning, label, sums.known, narrow[:, -1].copy())
        return OutOfTenth(
            lookup, hashlib.blake2b(narrow.tobytes()).digest(), narrow[:, :-1].copy(), self.tenths
        )
