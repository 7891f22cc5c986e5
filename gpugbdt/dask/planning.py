"""Keeping the rows of a Dask frame in step with those of its vectors.

Dask plans each computation anew, and joins Parquet partitions by how many columns the plan reads. After a
merge, a frame and its own column therefore come in different orders unless they share one plan.
"""

from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import collections_to_expr
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._merge import Merge
from dask.dataframe.dask_expr._shuffle import BaseSetIndexSortValues, ShuffleBase
from dask.dataframe.dask_expr.io.parquet import ReadParquet
from dask.delayed import Delayed


def require_one_order(X: Any, vectors: Sequence[Any]) -> None:
    """Refuse an array beside a frame whose order of rows depends on its plan, which an array cannot share."""
    arrays = [own for own in vectors if isinstance(own, da.Array) or not dask.is_dask_collection(own)]
    if isinstance(X, da.Array) or all(own is None or np.isscalar(own) for own in arrays):
        return
    steps = list(X.expr.walk())
    kinds = (ReadParquet, Merge | ShuffleBase | BaseSetIndexSortValues)
    if all(any(isinstance(step, kind) for step in steps) for kind in kinds):
        raise ValueError(
            "After a merge or shuffle of Parquet files, Dask orders the rows anew for each computation. "
            "Give the vectors as columns of the same Dask frame, or persist it before taking them from it"
        )


def planned_together(collections: Sequence[Any]) -> list[list[Delayed]]:
    """The partitions of each array, frame or series, from one plan. Arrays must hold whole rows in each."""
    frames = [own for own in collections if not isinstance(own, da.Array)]
    plans = iter(_plans(frames, are_all=len(frames) == len(collections)) if frames else ())
    return [
        own.to_delayed().ravel().tolist()
        if isinstance(own, da.Array)
        else new_collection(next(plans)).to_delayed(optimize_graph=False)
        for own in collections
    ]


def _plans(frames: list[Any], are_all: bool) -> list[Any]:
    together = collections_to_expr(frames)
    best = together.optimize(fuse=False)
    if not are_all or len({_inputs(plan) for plan in best.operands}) > 1:
        # Each input would have its partitions joined in its own way, so leave out that step of the optimizer.
        best = together.simplify().lower_completely().simplify()
    return best.fuse().operands


def _inputs(plan: Any) -> frozenset[str]:
    return frozenset(step._name for step in plan.walk() if not step.dependencies())
