"""Splits of one category's rank, count or statistic, rewritten as splits of the category itself.

A threshold on a number for each level sends a set of the levels left, and gaps go where their own number
does. So a forest that has *absorbed* those lookups takes every row to the same leaves without them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from gpugbdt.features.derived import Derived
from gpugbdt.features.lookups import Lookup
from gpugbdt.model.model import Model
from gpugbdt.structures.forest import NODE_ARRAYS, Forest

MAX_SECTION_WORDS = 2**22
"""The sets of levels that absorbing adds to one section of a forest. Each set of 65,000 levels takes 8 kB."""


def absorbed_lookups(model: Model) -> dict[int, Lookup]:
    """The derived columns that can be absorbed, by their number in `forest.feature`."""
    columns = enumerate(model.derived, model.schema.n_features)
    return {number: own for number, own in columns if isinstance(own, Lookup) and len(own.sources) == 1}


def appended_columns(model: Model) -> list[Derived]:
    """The derived columns that cannot be absorbed."""
    absorbing = absorbed_lookups(model)
    return [
        own for number, own in enumerate(model.derived, model.schema.n_features) if number not in absorbing
    ]


def goes_left(lookup: Lookup, threshold: float, missing_left: bool) -> np.ndarray:
    """bool (levels + 1): for a gap, and then for each level."""
    return np.where(np.isnan(lookup.numbers), missing_left, lookup.numbers <= np.float64(threshold))


def absorbed(model: Model) -> Model:
    """The model with an absorbed forest, and with only the derived columns that this still splits."""
    model = model.pruned
    if not (lookups := absorbed_lookups(model)):
        return model
    forest, added = model.forest, _added_words(model)
    sizes = np.diff(forest.category_starts) + added
    starts = np.concatenate([[0], np.cumsum(sizes)])
    words = np.empty(starts[-1], np.uint32)
    words[np.repeat(added == 0, sizes)] = forest.category_words
    feature, missing_left = forest.feature.copy(), forest.missing_left.copy()
    sets: dict[tuple[int, float, bool], tuple[bool, np.ndarray]] = {}
    for node in np.flatnonzero(added).tolist():
        split = forest.feature.item(node), forest.threshold.item(node), forest.missing_left.item(node)
        if split not in sets:
            sides = goes_left(lookups[split[0]], *split[1:])
            padded = np.pad(sides[1:], (0, 32 * sizes[node] - len(sides) + 1))
            sets[split] = sides[0], np.packbits(padded, bitorder="little").view("<u4")
        feature[node] = lookups[split[0]].sources[0]
        missing_left[node], words[starts[node] : starts[node + 1]] = sets[split]
    rewritten = replace(
        forest,
        feature=feature,
        threshold=np.where(added > 0, np.nan, forest.threshold),
        missing_left=missing_left,
        category_starts=starts,
        category_words=words,
    )
    return replace(model, forest=rewritten).pruned


_only_sections: WeakKeyDictionary[Model, Model] = WeakKeyDictionary()


def absorbed_sections(model: Model) -> Iterable[Model]:
    """Absorbed models of consecutive rounds, one at a time. A model that makes only one keeps it."""
    if model not in _only_sections:
        if not absorbed_lookups(model.pruned):
            return [model.pruned]
        if _added_words(model).sum() > MAX_SECTION_WORDS:
            return _sections(model)
        _only_sections[model] = absorbed(model)
    return [_only_sections[model]]


def _sections(model: Model) -> Iterator[Model]:
    forest = model.forest
    by_round = np.add.reduceat(_added_words(model), forest.tree_starts[: -1 : forest.trees_per_round])
    section_of_round = (np.cumsum(by_round) - by_round) // MAX_SECTION_WORDS
    firsts = np.unique(section_of_round, return_index=True)[1].tolist()
    for first, end in zip(firsts, [*firsts[1:], forest.n_rounds], strict=True):
        yield absorbed(replace(model, forest=_from_round(forest.first_rounds(end), first)))


def _from_round(forest: Forest, first: int) -> Forest:
    tree_starts = forest.tree_starts[first * forest.trees_per_round :]
    category_starts = forest.category_starts[tree_starts[0] :]
    return replace(
        forest,
        tree_starts=tree_starts - tree_starts[0],
        category_starts=category_starts - category_starts[0],
        category_words=forest.category_words[category_starts[0] :],
        **{name: getattr(forest, name)[tree_starts[0] :] for name in NODE_ARRAYS},
    )


def _added_words(model: Model) -> np.ndarray:
    """For each node, the size of the set of levels that absorbing gives it."""
    words, level_counts = np.zeros(model.n_columns + 1, np.int64), model.schema.level_counts
    for number, lookup in absorbed_lookups(model).items():
        words[number] = -(-level_counts[lookup.sources[0]] // 32)
    return words[model.forest.feature]
