"""The schema of a training table, from what each part of each column holds."""

from dataclasses import dataclass, field
from typing import Any

from gpugbdt.arrays import Array, any_true
from gpugbdt.tables.batches import Batches
from gpugbdt.tables.cells import INSTANT
from gpugbdt.tables.evidence import gather_evidence, row_masses, weighed_parts
from gpugbdt.tables.origins import far_integers, merged_features
from gpugbdt.tables.schema import ColumnType, Schema
from gpugbdt.tables.sources import Source
from gpugbdt.tables.text import holding_warnings, warn_of_columns
from gpugbdt.workers.reducer import ALONE, Reducer


@dataclass(frozen=True)
class Inference:
    schema: Schema
    own_codes: set[int] = field(default_factory=set)
    """The categories of this table whose every value is its own code, so that reading can skip them."""
    time_zones: dict[int, str] = field(default_factory=dict)
    """For each column of kind INSTANT, an IANA name or an offset like "+02:00". "UTC" if its cells differ."""
    orders: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """For each ordered category, the codes of its levels from lowest to highest."""


def infer(
    source: Source | Batches,
    categorical_features: Any = None,
    weights: Array | None = None,
    reducer: Reducer = ALONE,
) -> Inference:
    """Settle each column's type and levels from the rows of all workers. Rows of weight 0 have no say."""
    header = source.header
    columns = [ColumnType()] * header.n_features
    blank = Schema.of(header.names, columns)
    listed = blank.listed(categorical_features)

    masses, lightest = row_masses(weights if listed or not header.is_plain else None, reducer)
    has_every_row = masses is None or not any_true(masses == 0)
    # To open every column of a sparse table would take as long as if it were dense.
    merged = _merged_features(source, masses, reducer) if header.is_sparse and not header.is_plain else set()
    examined = sorted(listed | merged) if header.is_plain or header.is_sparse else range(header.n_features)
    evidence = gather_evidence(blank, source, examined, listed, masses, reducer)
    own_codes, time_zones, orders = set(), {}, {}
    with holding_warnings() as notes:
        for feature, found in evidence.items():
            with blank.about(feature):
                columns[feature] = column = found.conclude(
                    blank.name_of(feature), feature in listed, lightest
                )
            if column.kind == INSTANT:
                time_zones[feature] = found.time_zone()
            if column.levels is None:
                continue
            if order := found.order(column.levels, column.kind):
                orders[feature] = order
            if has_every_row and found.holds_only_codes(column.levels):
                own_codes.add(feature)
    warn_of_columns(notes)
    return Inference(Schema.of(header.names, columns), own_codes, time_zones, orders)


def _merged_features(source: Source | Batches, masses: Array | None, reducer: Reducer) -> set[int]:
    """The columns of a sparse table in which float64 runs two integers together, on any of the workers."""
    found = [far_integers(part.matrix, own_masses) for part, own_masses in weighed_parts(source, masses)]
    return merged_features(part for parts in reducer.gather(found) for part in parts)
