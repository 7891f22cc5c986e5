"""One task for each worker that holds rows, and the watch over them."""

import time
import uuid
from concurrent.futures import CancelledError
from contextlib import suppress
from copy import copy
from typing import Any

from distributed import Client, Future, KilledWorker, get_worker, secede, wait

from gpugbdt.dask.messages import DaskReducer, close_mailbox, open_mailbox
from gpugbdt.dask.partitions import holders, persisted
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.inputs.dataset import Input
from gpugbdt.runs.run import Fitted
from gpugbdt.tables.batches import Batch, Partitions, named_columns
from gpugbdt.tables.text import Note, holding_warnings, warn_of_columns

WATCH_SECONDS = 0.5


class WorkerLostError(RuntimeError):
    """A worker left the cluster during a fit."""


def fit_on_workers(
    client: Client, estimator: GBDTEstimator, datasets: list[Batch]
) -> tuple[Fitted, list[int]]:
    """Fit on the first dataset and watch the others. Also gives the bytes that each worker sent."""
    partitions = [persisted(client, dataset) for dataset in datasets]
    held_by = [holders(client, own) for own in partitions]
    addresses = list(dict.fromkeys(address for own in held_by for address in own))
    columns = [named_columns(dataset) for dataset in datasets]
    name, tasks = f"gpugbdt_{uuid.uuid4().hex}", []
    try:
        client.run(open_mailbox, name, workers=addresses)
        for rank, address in enumerate(addresses):
            shares = [
                [[place, *own[place]] for place, holder in enumerate(own_holders) if holder == address]
                for own, own_holders in zip(partitions, held_by, strict=True)
            ]
            arguments = estimator, shares, columns, name, addresses, rank
            tasks.append(
                client.submit(_train, *arguments, key=f"gpugbdt-fit-{rank}{name[8:]}", workers=[address])
            )
        _watch(client, tasks, addresses)
        fitted, sent, held = zip(*client.gather(tasks), strict=True)
    except (OSError, KilledWorker, CancelledError):
        # A peer may notice a death before the scheduler does.
        time.sleep(WATCH_SECONDS)
        _check_alive(client, addresses)
        raise
    finally:
        client.cancel(tasks)
        if alive := _alive(client, addresses):
            client.run(close_mailbox, name, workers=alive, on_error="ignore")
    warn_of_columns(note for own in held for note in own)
    return fitted[0], list(sent)


def _train(
    estimator: GBDTEstimator,
    shares: list[list[list[Any]]],
    columns: list[dict[str, str]],
    name: str,
    addresses: list[str],
    rank: int,
) -> tuple[Fitted | None, int, list[Note]]:
    worker = get_worker()
    reducer = DaskReducer(worker, name, addresses, rank)
    # Two fits that each held one worker's only thread would wait for each other for ever.
    secede()
    dataset, *eval_sets = (
        Input.of(Partitions({place: Batch(*parts) for place, *parts in share}), **named)
        for share, named in zip(shares, columns, strict=True)
    )
    # Workers that are threads of one process may be handed the same object.
    estimator = copy(estimator).set_params(n_jobs=estimator.n_jobs or worker.state.nthreads)
    try:
        with holding_warnings() as held:
            estimator._fit(dataset, eval_sets, reducer)
    except ValueError as error:
        places = [place for place, *_ in shares[0]]
        error.add_note(
            f"Rows are counted within the worker at {worker.address}, which holds partitions {places}"
        )
        raise
    return None if reducer.rank else estimator._fitted(), reducer.bytes_sent, held


def _watch(client: Client, tasks: list[Future], addresses: list[str]) -> None:
    """Wait for the tasks, and raise if a worker dies. Dask alone would wait for ever for it to come back."""
    while tasks:
        with suppress(TimeoutError):
            wait(tasks, WATCH_SECONDS, return_when="FIRST_COMPLETED")
        _check_alive(client, addresses)
        done = [task for task in tasks if task.done()]
        for task in done:
            if task.status != "finished":
                task.result()
        tasks = [task for task in tasks if task not in done]


def _alive(client: Client, addresses: list[str]) -> list[str]:
    return list(client.nthreads(addresses))


def _check_alive(client: Client, addresses: list[str]) -> None:
    if lost := sorted(set(addresses) - set(_alive(client, addresses))):
        raise WorkerLostError(
            f"The worker at {lost[0]} died or left during the fit, and its log says why. "
            "The estimator is as it was. To go on from a checkpoint, use from_local(gpugbdt.load(path)) "
            "with warm_start=True"
        )
