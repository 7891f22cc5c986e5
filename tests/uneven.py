"""Tables whose parts differ as much as they can."""

from itertools import pairwise

import numpy as np
import pandas as pd

GROWTH = {"n_estimators": 3, "learning_rate": 0.3, "max_depth": 3, "max_bin": 16}


def uneven_frame(n_rows=300, seed=0):
    """Sorted by target, with a level, gaps and a few-valued column's values that only some rows have."""
    random = np.random.default_rng(seed)
    size, kind = random.normal(size=n_rows), random.integers(0, 5, n_rows)
    y = size + kind % 2 + 0.3 * random.normal(size=n_rows)
    order, rows = np.argsort(y), np.arange(n_rows)
    frame = pd.DataFrame(
        {
            "size": np.where(rows % 7 + (rows > n_rows // 10), size[order], np.nan),
            "kind": np.where(rows >= n_rows - 12, "last", np.array(list("abcde"))[kind[order]]),
            "stage": rows * 6 // n_rows + (random.random(n_rows) < 0.5),
            "noise": random.normal(size=n_rows).astype(np.float32),
        }
    )
    return frame, y[order]


def spans(cuts, n_rows):
    return [slice(*bounds) for bounds in pairwise([0, *cuts, n_rows])]
