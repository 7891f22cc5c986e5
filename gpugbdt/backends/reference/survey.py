"""Each column's missing values and its distinct values, or only those at its ends if they are many."""

from collections.abc import Iterable

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array, to_float64, to_host
from gpugbdt.backends.interface import Survey, end_values


def survey(blocks: Iterable[Array], n_features: int, max_distinct: int, finds_ends: bool) -> Survey:
    values = [np.empty(0)] * n_features
    is_complete, has_missing = np.ones(n_features, bool), np.zeros(n_features, bool)
    for raw in blocks:
        xp, block = array_namespace(raw), to_float64(raw)
        has_missing |= to_host(xp.any(xp.isnan(block), axis=0))
        for feature, known in enumerate(values):
            if not is_complete[feature] and not finds_ends:
                continue
            column = block[:, feature]
            merged = np.union1d(known, to_host(xp.unique_values(column[~xp.isnan(column)])))
            is_complete[feature] &= len(merged) <= max_distinct
            values[feature] = (
                merged if is_complete[feature] else end_values(merged) if finds_ends else merged[:0]
            )
    return Survey(values, is_complete, has_missing)
