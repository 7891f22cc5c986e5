"""Messages between the workers of one fit, over the connections that Dask's workers keep to each other."""

import asyncio
from collections import defaultdict
from threading import Condition

import numpy as np
from distributed import Worker
from distributed.protocol import to_serialize

from gpugbdt.workers.exchange import ExchangeReducer

PATIENCE_SECONDS = 1.0
"""A waiting worker checks this often that someone still wants its result."""


class Mailbox:
    """The handler of one fit's messages on one worker. It runs on that worker's event loop."""

    def __init__(self) -> None:
        self.changed = Condition()
        self.by_step: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
        self.failure: str | None = None

    def receive(self, step: int, sender: int, message: np.ndarray) -> None:
        with self.changed:
            self.by_step[step][sender] = message
            self.changed.notify()

    def fail(self, reason: str) -> None:
        with self.changed:
            self.failure = self.failure or reason
            self.changed.notify()


def open_mailbox(name: str, dask_worker: Worker) -> None:
    dask_worker.handlers[name] = Mailbox().receive


def close_mailbox(name: str, dask_worker: Worker) -> None:
    if handler := dask_worker.handlers.pop(name, None):
        handler.__self__.fail("The fit has ended on another worker")  # type: ignore[attr-defined]


class DaskReducer(ExchangeReducer):
    def __init__(self, worker: Worker, name: str, addresses: list[str], rank: int) -> None:
        """Made in the task that trains, after every worker has opened its mailbox.

        `addresses` are the scheduler's, in which a host name that a worker advertises has been resolved.
        """
        super().__init__(rank, len(addresses))
        self.worker, self.name, self.addresses, self.step = worker, name, addresses, 0
        self.mailbox: Mailbox = worker.handlers[name].__self__  # type: ignore[attr-defined]
        self.task = worker.state.tasks[worker.get_current_task()]

    def exchange(self, messages: list[np.ndarray]) -> list[np.ndarray]:
        self.step += 1
        for rank, address in enumerate(self.addresses):
            if rank != self.rank:
                self.worker.loop.add_callback(self._send, address, self.step, messages[rank])
        mailbox = self.mailbox
        with mailbox.changed:
            arrived = mailbox.by_step[self.step]
            arrived[self.rank] = messages[self.rank]
            while True:
                if mailbox.failure or self.task.state == "cancelled":
                    raise ConnectionError(mailbox.failure or "The fit was cancelled")
                if len(arrived) == self.n_workers:
                    del mailbox.by_step[self.step]
                    return [arrived[rank] for rank in range(self.n_workers)]
                mailbox.changed.wait(PATIENCE_SECONDS)

    async def _send(self, address: str, step: int, message: np.ndarray) -> None:
        try:
            send = getattr(self.worker.rpc(address), self.name)
            await send(step=step, sender=self.rank, message=to_serialize(message), reply=False)
        except (Exception, asyncio.CancelledError) as error:
            self.mailbox.fail(f"The worker at {address} cannot be reached: {error!r}")
