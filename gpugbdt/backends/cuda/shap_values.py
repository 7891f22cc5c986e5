"""The launcher of `kernels/shap_values.cu`."""

import math

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.arguments import pack
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.shap_tours import POINTS, Tours, arrange_credits, credit_shape, tours_of
from gpugbdt.structures.forest import Forest

# As in the kernel.
TILE = 128
STATE_PARTS = 1 + 3 * POINTS
CREDIT_BITS = 58

CACHED_CELLS = 2**21
"""The cells and credits in use at one time: 16 MiB, which the second-level cache holds."""
MAX_SPILL_CELLS = 2**25
"""Trees that are hundreds of levels deep get fewer thread blocks, so that their states fit in 256 MiB."""


def shap_values(forest: Forest, block: Array, interactions: bool, runtime: Runtime) -> Array:
    tours, xp = tours_of(forest), runtime.xp
    credits = xp.zeros(credit_shape(forest, block, interactions), dtype=xp.int64)
    _, exponent = math.frexp(tours.largest_score)
    scale = math.ldexp(1.0, CREDIT_BITS - max(exponent, -960))
    if len(tours.spans) and block.shape[0]:
        _take_tours(tours, _float64_columns(block, runtime), credits, scale, runtime)
    return arrange_credits(credits / scale, tours)


def _float64_columns(block: Array, runtime: Runtime) -> Array:
    xp = runtime.xp
    if block.dtype == xp.float64:
        return xp.ascontiguousarray(block.T)
    bits = xp.ascontiguousarray(block.view(xp.uint32).T)
    columns = xp.empty(block.shape[::-1], dtype=xp.float64)
    grid_size = min(-(-bits.size // TILE), 16 * runtime.multiprocessors)
    runtime.launch("shap_values.cells_to_double", (grid_size,), TILE, [bits, np.int64(bits.size), columns])
    return columns


def _take_tours(tours: Tours, columns: Array, credits: Array, scale: float, runtime: Runtime) -> None:
    _, width, partners, n_rows = credits.shape
    kernel, resident_blocks = ("shap_values", 5) if partners == 1 else ("shap_values.shap_interactions", 4)
    n_tiles = -(-n_rows // TILE)
    n_groups = -(-n_tiles // max(1, CACHED_CELLS // (TILE * (width + credits.size // n_rows))))
    tiles_together = -(-n_tiles // n_groups)
    n_tasks = n_groups * tiles_together * len(tours.spans)
    spill_cells = tours.n_heights * STATE_PARTS * TILE
    grid_size = min(
        n_tasks, resident_blocks * runtime.multiprocessors, max(1, MAX_SPILL_CELLS // spill_cells)
    )
    job = pack(
        runtime,
        "ShapJob",
        splits=runtime.upload(tours.splits.view(np.int64)),
        steps=runtime.upload(tours.steps),
        tours=runtime.upload(tours.spans),
        points=runtime.upload(tours.points * [[1.0], [scale]]),
        category_words=runtime.upload(tours.category_words),
        spill=runtime.xp.empty(grid_size * spill_cells, dtype=runtime.xp.float64),
        columns=columns,
        credits=credits,
        n_rows=n_rows,
        n_tours=len(tours.spans),
        n_tasks=n_tasks,
        tiles_together=tiles_together,
        n_heights=tours.n_heights,
        width=width,
    )
    runtime.launch(kernel, (grid_size,), TILE, [job.struct])
