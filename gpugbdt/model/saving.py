"""A model as plain data and arrays: the one state behind files and pickles."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from gpugbdt.features.lookups import is_lasting
from gpugbdt.losses.base import Link
from gpugbdt.losses.registry import describe_loss, loss_from
from gpugbdt.model.intervals import describe_margins, margins_from
from gpugbdt.model.model import Model
from gpugbdt.model.saving_derived import derived_from, describe_derived
from gpugbdt.model.saving_json import ModelFileError, array_member, expect, from_plain, member, to_plain
from gpugbdt.model.saving_trees import describe_forest, forest_from
from gpugbdt.structures.forest import Forest
from gpugbdt.tables.cells import KINDS, MAX_ORIGIN, Level, as_level
from gpugbdt.tables.schema import ColumnType, Schema
from gpugbdt.tables.tally import MAX_LEVELS, level_order

FORMAT, VERSION = "gpugbdt", 2

MAX_LABEL_CHARACTERS = 2**26
"""The most characters in a file's class labels, each padded to the longest as NumPy holds them."""

MIN_ROWS_PER_LEVEL = 4
"""A version 1 category with fewer training rows for each level may be an identifier."""

_LABEL_DTYPE = re.compile(
    r"bool|u?int(8|16|32|64)|float(16|32|64)|str|object|datetime64\[([YMWDhms]|[mun]s)\]"
)
_SCALARS = {str, int, float, bool}


def describe_model(model: Model) -> dict[str, Any]:
    """The model as plain data. `classes` stays an array, which `describe_classes` spells for a file."""
    schema, model = model.schema, model.without_unused(is_lasting)
    return {
        "format": FORMAT,
        "version": VERSION,
        "columns": [
            {
                "name": None if schema.names is None else schema.names[feature],
                "kind": schema.kind_of(feature),
                "levels": None if levels is None else to_plain(list(levels)),
            }
            | ({"origin": str(origin)} if (origin := schema.origin_of(feature)) else {})
            | ({"recurring": True} if feature in schema.recurring else {})
            for feature, levels in enumerate(schema.levels)
        ],
        **({"refuses_sparse": True} if schema.refuses_sparse else {}),
        "derived": describe_derived(model.derived),
        "loss": describe_loss(model.loss),
        "classes": model.classes,
        "needs_offset": bool(model.needs_offset),
        **({} if schema.offset_feature is None else {"offset_column": schema.offset_feature}),
        "base_scores": np.asarray(model.base_scores, np.float64),
        "margins": describe_margins(model.margins),
        "trees": describe_forest(model.forest),
    }


def model_from(document: Any) -> Model:
    """The model that a document describes. Raises ModelFileError unless its trees are safe to walk."""
    expect(isinstance(document, dict) and document.get("format") == FORMAT, f"it is not a {FORMAT} model")
    version = member(document, "version", int)
    expect(
        version <= VERSION,
        f"it has format version {version}, and this {FORMAT} reads up to version {VERSION}. Upgrade {FORMAT}",
    )
    expect(version >= 1, f"there is no format version {version}")
    schema, description = _schema_from(member(document, "columns", list)), member(document, "loss")
    try:
        loss = loss_from(description)
    except ValueError as error:
        raise ModelFileError(str(error)) from error
    base_scores = array_member(document, "base_scores", np.float64)
    expect(
        len(base_scores) == loss.n_outputs and np.isfinite(base_scores).all(),
        f'"base_scores" must hold {loss.n_outputs} finite number(s)',
    )
    classes = member(document, "classes")
    if classes is not None:
        classes = np.array(classes) if isinstance(classes, np.ndarray) else _classes_from(classes)
    expect(
        (None if classes is None else len(classes)) == loss.n_classes
        and (loss.link is not Link.SOFTMAX or loss.n_outputs > 1)
        and (loss.link is not Link.HALF_LOGIT or loss.n_outputs == 1),
        f'"classes" does not suit the {loss.name} loss with {loss.n_outputs} output(s)',
    )
    derived = derived_from(member(document, "derived", list), schema, loss) if version > 1 else ()
    forest = forest_from(member(document, "trees", dict), schema, len(derived), loss.n_outputs)
    schema = _with_recurring_guessed(schema, forest) if version == 1 else schema
    if "refuses_sparse" in document:
        schema = replace(schema, refuses_sparse=member(document, "refuses_sparse", bool))
    needs_offset, margins = member(document, "needs_offset", bool), document.get("margins", [])
    if "offset_column" in document:
        feature = member(document, "offset_column", int)
        expect(
            needs_offset and 0 <= feature < schema.n_features and schema.column(feature) == ColumnType(),
            '"offset_column" must be the position of a column of numbers, in a model that "needs_offset"',
        )
        schema = replace(schema, offset_feature=feature)
    return Model(
        schema, loss, base_scores, forest, classes, needs_offset, derived, margins_from(margins, loss)
    )


def _schema_from(columns: list[Any]) -> Schema:
    expect(columns, '"columns" is empty')
    names = tuple(member(column, "name", str, type(None)) for column in columns)
    has_names = set(names) != {None}
    expect(
        not has_names or (None not in names and len(set(names)) == len(names)),
        "every column must have its own name, or none may have one",
    )
    return Schema.of(names if has_names else None, list(map(_column_from, columns)))


def _column_from(column: dict[str, Any]) -> ColumnType:
    kind, levels = member(column, "kind", str), _levels_from(member(column, "levels", list, type(None)))
    expect(kind in KINDS, f'"kind" must be one of {", ".join(KINDS)}')
    is_recurring = "recurring" in column and member(column, "recurring", bool)
    expect(levels or not is_recurring, '"recurring" is for a column with levels')
    return ColumnType(kind, levels, _origin_from(column), is_recurring)


def _with_recurring_guessed(schema: Schema, forest: Forest) -> Schema:
    """Version 1 did not record whose levels recur. Trees seldom split a category whose levels do not."""
    recurring = (
        feature
        for feature in np.unique(forest.feature[forest.left >= 0]).tolist()
        if 0 < MIN_ROWS_PER_LEVEL * len(schema.levels[feature] or ()) <= forest.count[0]
    )
    return replace(schema, recurring=frozenset(recurring))


def _origin_from(column: dict[str, Any]) -> int:
    """An origin is written as text, since many readers of JSON would round it."""
    if "origin" not in column:
        return 0
    digits = member(column, "origin", str)
    expect(
        re.fullmatch("-?[0-9]{1,40}", digits) and abs(int(digits)) < MAX_ORIGIN and column["levels"] is None,
        '"origin" must be the digits of an integer below 2^128, in a column that is no category',
    )
    return int(digits)


def _levels_from(plain: list[Any] | None) -> tuple[Level, ...] | None:
    if plain is None:
        return None
    expect(len(plain) <= MAX_LEVELS, f"a column has more than {MAX_LEVELS:,} levels")
    levels = from_plain(plain)
    expect(
        all(type(level) in _SCALARS and level == level for level in levels), "a level is not a number or text"
    )
    expect(
        all(first < second for first, second in pairwise(map(level_order, levels))),
        '"levels" must ascend, numbers before text, with none twice',
    )
    return tuple(map(as_level, levels))


def describe_classes(classes: np.ndarray) -> dict[str, Any]:
    dtype = "str" if classes.dtype.kind in "UT" else classes.dtype.name
    values = to_plain((classes.astype(np.int64) if classes.dtype.kind == "M" else classes).tolist())
    expect(
        _LABEL_DTYPE.fullmatch(dtype) and set(map(type, values)) <= _SCALARS,
        f"a file holds labels that are numbers or text, not {classes[0]!r}. Use pickle, or other labels",
    )
    return {"dtype": dtype, "values": values}


def _classes_from(description: Any) -> np.ndarray:
    dtype, values = member(description, "dtype", str), member(description, "values", list)
    problem = '"classes" must hold distinct labels of its "dtype"'
    expect(_LABEL_DTYPE.fullmatch(dtype) and values and set(map(type, values)) <= _SCALARS, problem)
    longest = max(len(value) if isinstance(value, str) else 1 for value in values)
    expect(longest * len(values) <= MAX_LABEL_CHARACTERS, '"classes" has labels that are too long')
    try:
        with np.errstate(all="ignore"):
            classes = np.array(values, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise ModelFileError(problem) from error
    expect(len(set(values)) == len(values) and describe_classes(classes)["values"] == values, problem)
    return classes
