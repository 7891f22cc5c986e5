"""Each column's missing values, and its distinct values while they are few."""

from collections.abc import Iterable

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array, to_float64, to_host
from gpugbdt.backends.interface import Survey


def survey(blocks: Iterable[Array], n_features: int, max_distinct: int) -> Survey:
    distinct: list[np.ndarray | None] = [np.empty(0)] * n_features
    has_missing = np.zeros(n_features, bool)
    for raw in blocks:
        xp, block = array_namespace(raw), to_float64(raw)
        has_missing |= to_host(xp.any(xp.isnan(block), axis=0))
        for feature, known in enumerate(distinct):
            if known is not None:
                column = block[:, feature]
                merged = np.union1d(known, to_host(xp.unique_values(column[~xp.isnan(column)])))
                distinct[feature] = merged if len(merged) <= max_distinct else None
    return Survey(distinct, has_missing)
