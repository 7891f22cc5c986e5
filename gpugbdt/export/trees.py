"""A model's trees in the terms that the formats share."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real

import numpy as np

from gpugbdt.export.columns import exported_codes
from gpugbdt.losses.base import Link
from gpugbdt.model.model import Model
from gpugbdt.structures.forest import NODE_ARRAYS


@dataclass(frozen=True)
class Tree:
    """The node arrays of `Forest`, for one tree."""

    output: int
    left: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    gain: np.ndarray
    cover: np.ndarray
    count: np.ndarray
    value: np.ndarray
    listed: dict[int, list[int]]
    """For each categorical split, the ascending codes that do not go the way of missing values.

    Listing that side makes any other tool treat an unseen level as missing.
    """


def exported_link(model: Model, raw: bool) -> Link:
    """The link to write in a format that cannot sort quantiles. XGBoost 3.4 sorts them, but 3.2 does not."""
    if model.loss.link is Link.SORT and not raw:
        raise ValueError(
            "This format cannot put several quantiles in order, as the model does. Pass raw=True and sort "
            "each row of its predictions, or export with to_onnx"
        )
    if model.loss.link is Link.FIRST and not raw:
        raise ValueError(
            f"This format cannot tell the {model.loss.name} loss's two raw scores apart. Pass raw=True: its "
            "first column is the prediction, and its second the log of the spread. Or export with to_onnx"
        )
    return Link.IDENTITY if raw else model.loss.link


def check_offset(model: Model, offset: float | None) -> None:
    """For a format with no input for an offset: the caller must agree to leave it out."""
    if offset is None and model.needs_offset:
        raise ValueError(
            "This model was fitted with an offset, which this format cannot take. Export with to_onnx, which "
            "takes it as an input, or pass offset=0 and add the offset to the raw scores yourself"
        )
    if offset is not None and not (isinstance(offset, Real) and offset == 0):
        raise ValueError("offset can only be 0, since this format cannot take one. Export with to_onnx")


def exported_trees(model: Model, *, with_base: bool) -> Iterator[Tree]:
    """The model's trees in order. `with_base` adds the base scores to the values of the first round."""
    forest = model.forest
    codes = [None if levels is None else exported_codes(levels) for levels in model.schema.levels]
    for tree in range(forest.n_trees):
        root, end = forest.tree_starts[tree : tree + 2]
        listed = {}
        for node in np.flatnonzero(np.diff(forest.category_starts[root : end + 1])).tolist():
            every_code = codes[forest.feature[root + node]]
            assert every_code is not None
            goes_left = np.isin(np.arange(len(every_code)), forest.left_codes(root + node), kind="table")
            listed[node] = np.sort(every_code[goes_left != forest.missing_left[root + node]]).tolist()
        arrays = {name: getattr(forest, name)[root:end].copy() for name in NODE_ARRAYS}
        # XGBoost refuses an absorbed split that lists nothing. A bound sends rows the way of missing values.
        for node in [node for node, codes in listed.items() if not codes]:
            del listed[node]
            arrays["threshold"][node] = np.inf if arrays["missing_left"][node] else -np.inf
        if with_base and tree < forest.trees_per_round:
            arrays["value"] = arrays["value"] + model.base_scores[tree]
        yield Tree(forest.output_of(tree), **arrays, listed=listed)
