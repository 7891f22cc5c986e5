"""The step of a fit that decides which columns to derive, and works out their numbers."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.features.arithmetic import Combination
from gpugbdt.features.calendar import MAX_SECONDS, PARTS, CalendarPart
from gpugbdt.features.derived import Derived
from gpugbdt.features.keys import digits_of
from gpugbdt.features.lookups import is_lasting, is_rank, ranks
from gpugbdt.features.statistics import OutOfTenth, Statistician
from gpugbdt.features.table import column_of
from gpugbdt.inputs.dataset_cache import storage_of
from gpugbdt.inputs.examples import Examples
from gpugbdt.model.model import Model
from gpugbdt.runs.combining import choose_combinations
from gpugbdt.runs.memory import require_room_for_statistics
from gpugbdt.runs.tree_rules import interaction_sets, monotone_directions
from gpugbdt.structures.table import numbered_blocks
from gpugbdt.tables.cells import DATETIME, INSTANT

CALENDAR, STATISTICS, PAIRS, ARITHMETIC = KINDS = "calendar", "statistics", "pairs", "arithmetic"

MIN_LEVELS = 17
"""Trees sort fewer levels well enough by themselves."""

MAX_PAIR_COLUMNS = 36
"""Those of the pairs of nine categories. Where a pair needs a column for each class, fewer are paired."""


class Recipe(NamedTuple):
    """The derived columns of one fit, as its training rows see them."""

    columns: tuple[Derived, ...] = ()

    @property
    def for_new_rows(self) -> tuple[Derived, ...]:
        return tuple(column.lookup if isinstance(column, OutOfTenth) else column for column in self.columns)

    @property
    def hidden(self) -> tuple[int, ...]:
        """Ordered categories, which only their ranks may split."""
        return tuple(column.sources[0] for column in self.columns if is_rank(column))

    def seen_in_training(self, earlier: Sequence[Derived]) -> list[Derived]:
        """An earlier model's columns. Those of these very rows are as its own training saw them."""
        own = dict(zip(self.for_new_rows, self.columns, strict=True))
        return [own.get(column, column) for column in earlier]


def may_gain_by_pairs(examples: Examples) -> bool:
    counts = examples.schema.level_counts[_unordered(examples, examples.inference.orders)]
    return len(counts) > 1 and counts.max() >= MIN_LEVELS


def derive(
    parameters: dict[str, Any], examples: Examples, is_held_out: Array | None, earlier: Model | None
) -> Recipe:
    if (kinds := parameters["derived_features"]) is False:
        return Recipe()
    if earlier:
        plain = [column for column in earlier.derived if is_lasting(column)]
    else:
        plain = [ranks(feature, order) for feature, order in sorted(examples.inference.orders.items())]
        plain += _calendar(parameters, examples) if CALENDAR in kinds else []
        plain += _arithmetic(parameters, examples, is_held_out) if ARITHMETIC in kinds else []
    categories = _unordered(examples, Recipe(tuple(plain)).hidden)
    singles = [f for f in categories if STATISTICS in kinds and examples.schema.level_counts[f] >= MIN_LEVELS]
    paired = categories if PAIRS in kinds and len(categories) > 1 else []
    if not (singles or paired):
        return Recipe(tuple(plain))

    sets = interaction_sets(parameters["interaction_constraints"], examples.schema)
    make = partial(_statistics, examples, is_held_out, singles, paired, sets)
    if is_held_out is not None or examples.groups is not None:
        return Recipe((*plain, *make()))
    key = examples.schema, examples.class_weights, examples.goal.loss, storage_of(examples.backend)
    wanted = tuple(singles), tuple(paired), None if sets is None else sets.tobytes()
    return Recipe((*plain, *examples.cache.value(("statistics", key, wanted), make)))


def _unordered(examples: Examples, ordered: Collection[int]) -> list[int]:
    return [f for f in np.flatnonzero(examples.schema.level_counts > 1).tolist() if f not in ordered]


def _calendar(parameters: dict[str, Any], examples: Examples) -> list[Derived]:
    """A prediction that may only rise with time cannot follow the day of the week."""
    schema, zones = examples.schema, examples.inference.time_zones
    monotone = monotone_directions(parameters["monotone_constraints"], schema, examples.inference.orders)
    return [
        CalendarPart((feature,), part, zones.get(feature), schema.origin_of(feature))
        for feature, kind in enumerate(schema.kinds or ())
        if kind in (DATETIME, INSTANT)
        and schema.levels[feature] is None
        and abs(schema.origin_of(feature)) < MAX_SECONDS
        and (monotone is None or not monotone[feature])
        for part in PARTS
    ]


def _arithmetic(
    parameters: dict[str, Any], examples: Examples, is_held_out: Array | None
) -> list[Combination]:
    schema = examples.schema
    monotone = monotone_directions(parameters["monotone_constraints"], schema, examples.inference.orders)
    return choose_combinations(
        examples, is_held_out, monotone, interaction_sets(parameters["interaction_constraints"], schema)
    )


def _statistics(
    examples: Examples,
    is_held_out: Array | None,
    singles: list[int],
    paired: list[int],
    sets: np.ndarray | None,
) -> list[OutOfTenth]:
    outcomes = examples.outcomes if is_held_out is None else examples.outcomes.without(is_held_out)
    signals, labels = examples.goal.loss.signals(outcomes)
    statistician = Statistician(signals, examples.units, signals.weight_unit)
    digits, counts = _digits(examples, sorted({*singles, *paired})), examples.schema.level_counts.tolist()
    sums = {f: statistician.sums((f,), [own], counts[f]) for f, own in digits.items()}
    columns = [
        own
        for f in singles
        for own in (*statistician.statistics(sums[f], labels), statistician.counts(sums[f]))
    ]

    useful = sorted(paired, key=lambda feature: -sums[feature].usefulness)
    pairs = sorted(combinations(range(min(len(useful), MAX_PAIR_COLUMNS)), 2), key=lambda pair: pair[::-1])
    allowed = [
        (useful[a], useful[b]) for a, b in pairs if sets is None or (sets[useful[a]] & sets[useful[b]]).any()
    ]
    for pair in allowed[: MAX_PAIR_COLUMNS // len(labels)]:
        columns += statistician.statistics(statistician.sums(pair, [digits[f] for f in pair], 0), labels)
    return columns


def _digits(examples: Examples, features: list[int]) -> dict[int, Array]:
    """The digits of these categories, from one pass over the table."""
    backend, xp = examples.backend, examples.backend.xp
    require_room_for_statistics(examples, len(features))
    digits = xp.empty((len(features), examples.outcomes.n_rows), dtype=xp.uint16, device=backend.device)
    for rows, block in numbered_blocks(examples.table):
        for place, feature in enumerate(features):
            digits[place, rows] = backend.asarray(digits_of(column_of(block, feature)))
    return {feature: digits[place, :] for place, feature in enumerate(features)}
