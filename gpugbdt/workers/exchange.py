"""A reducer for workers that can send each other arrays on the host, whatever carries them."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, to_host
from gpugbdt.workers.reducer import Part, Reducer

MIN_SHARED_VALUES = 2**14
"""From here, each worker combines only its slice of the values, which takes two exchanges but fewer bytes."""

MIN_PACKED_VALUES = 2**10


class ExchangeReducer(Reducer, ABC):
    is_distributed = True

    def __init__(self, rank: int, n_workers: int) -> None:
        self.rank, self.n_workers, self.bytes_sent = rank, n_workers, 0

    @abstractmethod
    def exchange(self, messages: list[np.ndarray]) -> list[np.ndarray]:
        """Send each worker its message, and wait for theirs. No message is ever written to."""

    def sum(self, *integers: Array) -> None:
        self._combine(np.add, integers)

    def max(self, *values: Array) -> None:
        self._combine(np.maximum, values)

    def gather(self, part: Part) -> list[Part]:
        message = np.frombuffer(pickle.dumps(part, pickle.HIGHEST_PROTOCOL), np.uint8)
        return [pickle.loads(received.data) for received in self._swap([message] * self.n_workers)]

    def _swap(self, messages: list[np.ndarray]) -> list[np.ndarray]:
        self.bytes_sent += sum(message.nbytes for message in messages) - messages[self.rank].nbytes
        return self.exchange(messages)

    def _combine(self, operation: np.ufunc, arrays: Sequence[Array]) -> None:
        """Combine arrays of one dtype over the workers, in place. They travel as a single array."""
        xp = array_namespace(*arrays)
        flat = to_host(xp.concat([xp.reshape(array, (-1,)) for array in arrays]))

        def combined(parts: list[np.ndarray]) -> np.ndarray:
            first, *others = self._swap(parts)
            total = first.astype(flat.dtype)
            for other in others:
                operation(total, other, out=total)
            return total

        if self.n_workers <= 2 or flat.size < MIN_SHARED_VALUES:
            total = combined([_packed(flat)] * self.n_workers)
        else:
            bounds = (flat.size * worker // self.n_workers for worker in range(self.n_workers + 1))
            own = combined([_packed(flat[first:end]) for first, end in pairwise(bounds)])
            total = np.concatenate(self._swap([_packed(own)] * self.n_workers), dtype=flat.dtype)
        total, first = xp.asarray(total, device=device(arrays[0])), 0
        for array in arrays:
            array[...] = xp.reshape(total[first : first + array.size], array.shape)
            first += array.size


def _packed(values: np.ndarray) -> np.ndarray:
    """The values as int32 if they fit, as the histograms of deep nodes do, which are most of the traffic."""
    if values.dtype != np.int64 or values.size < MIN_PACKED_VALUES:
        return values
    return values.astype(np.int32) if values.min() >= -(2**31) and values.max() < 2**31 else values
