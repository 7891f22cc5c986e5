"""Launches `vector_leaves.cu`."""

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.arguments import BLOCKS_PER_MULTIPROCESSOR, THREADS, divide_up, pack
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.loss_interface import FusedLoss
from gpugbdt.backends.vector_interface import VectorPrimitives, VectorWorkspace
from gpugbdt.backends.workspace import Workspace

MAX_CACHED_NODES, CACHED_NODE_BYTES = 2047, 16


class CudaVectors(VectorPrimitives):
    def __init__(self, work: VectorWorkspace, runtime: Runtime) -> None:
        super().__init__(work)
        self.runtime, xp = runtime, runtime.xp
        self.packed = pack(
            runtime,
            "Outputs",
            **{
                name: getattr(work, name)
                for name in ("scores", "gradients", "hessians", "n_rows", "wide_bits")
            },
            targets=xp.ascontiguousarray(work.targets),
            weights=None if work.weights is None else xp.ascontiguousarray(work.weights),
            normalisers=xp.empty((2, work.n_rows * (work.fused is FusedLoss.SOFTMAX)), dtype=xp.float64),
            scales=work.trees.reals,
            target_stride=work.n_rows * (work.targets.shape[0] > 1),
            n_outputs=work.n_trees,
            loss=int(work.fused),
        )

    def _launch(self, kernel: str, shape: tuple[int, int], *arguments: Array, shared_bytes: int = 0) -> None:
        filling = divide_up(self.runtime.multiprocessors * BLOCKS_PER_MULTIPROCESSOR, shape[0])
        grid = min(divide_up(shape[1], THREADS), filling), shape[0]
        self.runtime.launch(f"vector_leaves.{kernel}", grid, THREADS, arguments, shared_bytes)

    def add_values(self, leaves: Array, scores: Array) -> None:
        capacity, n_rows = np.int64(self.work.capacity), np.int64(scores.shape[1])
        self._launch("add_values", scores.shape, self.work.values, capacity, leaves, n_rows, scores)

    def project_derivatives(self, direction: Array, tree: Workspace) -> None:
        self.work.trees.reals[...] = 0.0
        arguments = self.packed.struct, direction, tree.gradients, tree.hessians
        self._launch("project_derivatives", tree.gradients.shape, *arguments)

    def sum_vectors(self, leaves: Array) -> None:
        work, cached = self.work, min(self.work.capacity, MAX_CACHED_NODES)
        work.nodes.integers[...] = 0
        arguments = self.packed.struct, leaves, np.int64(work.capacity), np.int32(cached), work.nodes.integers
        self._launch("sum_vectors", work.scores.shape, *arguments, shared_bytes=cached * CACHED_NODE_BYTES)
