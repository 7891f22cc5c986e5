"""Dask collections as partitions of rows, and the workers that hold them."""

from collections import Counter
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, Future, futures_of, wait

from gpugbdt.dask.planning import planned_together, require_one_order
from gpugbdt.tables.batches import VECTORS, Batch


def by_rows(values: Any) -> Any:
    """The same collection, with whole rows in each partition."""
    return values.rechunk({1: -1}) if isinstance(values, da.Array) and values.numblocks[1:] > (1,) else values


def cut_like(X: Any, values: Any, name: str) -> Any:
    """A vector with the partitions of X. None, a number and a column's name stay as they are."""
    if values is None or np.isscalar(values):
        return values
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        if not dask.is_dask_collection(values):
            values = da.from_array(np.asarray(values), chunks=-1)
        if isinstance(values, da.Array) and not np.isnan(values.shape[0]):
            if values.shape[0] != X.shape[0]:
                raise ValueError(f"{name} has {values.shape[0]} values, but X has {X.shape[0]} rows")
            values = values.rechunk({0: X.chunks[0]})
    if not dask.is_dask_collection(values):
        raise TypeError(f"{name} must be a Dask array or series with the partitions of X")
    values = by_rows(values)
    if values.npartitions != X.npartitions:
        raise ValueError(f"{name} has {values.npartitions} partitions, but X has {X.npartitions}")
    return values


def persisted(client: Client, dataset: Batch) -> list[Batch]:
    """Start computing the table and its vectors. Gives the futures of each partition, in order."""
    if not dask.is_dask_collection(dataset.X):
        raise TypeError(
            f"X must be a Dask array or frame, not {type(dataset.X).__name__}. "
            "GBDTRegressor and GBDTClassifier train on a table that is on one machine"
        )
    if getattr(dataset.X, "ndim", None) != 2:
        raise ValueError("X must be a table with rows and columns")
    X = by_rows(dataset.X)
    require_one_order(X, dataset[1:])
    given = {"X": X} | {name: cut_like(X, getattr(dataset, name), name) for name in VECTORS}
    lazy = {name: values for name, values in given.items() if dask.is_dask_collection(values)}
    planned = planned_together(list(lazy.values()))
    # One call, so that what the collections have in common is computed once.
    kept = iter(client.persist([part for parts in planned for part in parts]))
    futures = {
        name: [futures_of(next(kept))[0] for _ in parts] for name, parts in zip(lazy, planned, strict=True)
    }
    constants = {
        name: values for name, values in given.items() if name not in lazy and not isinstance(values, str)
    }
    return [
        Batch(**constants, **dict(zip(futures, row, strict=True)))
        for row in zip(*futures.values(), strict=True)
    ]


def holders(client: Client, partitions: list[Batch]) -> list[str]:
    """The worker that holds each partition of X. Where several do, the one that has been given fewest."""
    futures = [part for partition in partitions for part in partition if isinstance(part, Future)]
    wait(futures)
    for future in futures:
        if future.status != "finished":
            future.result()
    who_has, burdens, chosen = client.who_has(futures), Counter[str](), []
    for partition in partitions:
        chosen.append(min(sorted(who_has[partition.X.key]), key=burdens.__getitem__))
        burdens[chosen[-1]] += 1
    return chosen
