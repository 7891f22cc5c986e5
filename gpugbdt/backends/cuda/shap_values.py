"""The launcher of `kernels/shap_values.cu`."""

import math

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.cuda.source import pack_struct
from gpugbdt.backends.shap_plan import POINTS, Tours, arrange_credits, credit_shape, plan_tours
from gpugbdt.structures.forest import Forest

# As in the kernel.
TILE = 128
SLOT_PARTS = 1 + 3 * POINTS
CREDIT_BITS = 58

CACHED_CELLS = 2**21
"""The cells and credits in use at one time: 16 MiB, which the second-level cache holds."""
MAX_SPILL_CELLS = 2**25
"""Trees that are hundreds of levels deep get fewer blocks, so that their slots fit in 256 MiB."""


def shap_values(forest: Forest, block: Array, interactions: bool, runtime: Runtime) -> Array:
    plan, xp = plan_tours(forest), runtime.xp
    credits = xp.zeros(credit_shape(forest, block, interactions), dtype=xp.int64)
    _, exponent = math.frexp(plan.largest_score)
    scale = math.ldexp(1.0, CREDIT_BITS - max(exponent, -960))
    if len(plan.tours) and block.shape[0]:
        _take_tours(plan, _float64_columns(block, runtime), credits, scale, runtime)
    return arrange_credits(credits / scale, plan)


def _float64_columns(block: Array, runtime: Runtime) -> Array:
    xp = runtime.xp
    if block.dtype == xp.float64:
        return xp.ascontiguousarray(block.T)
    bits, columns = (
        xp.ascontiguousarray(block.view(xp.uint32).T),
        xp.empty(block.shape[::-1], dtype=xp.float64),
    )
    blocks = min(-(-bits.size // TILE), 16 * runtime.multiprocessors)
    runtime.launch("shap_values.widen_cells", (blocks,), TILE, [bits, np.int64(bits.size), columns])
    return columns


def _take_tours(plan: Tours, columns: Array, credits: Array, scale: float, runtime: Runtime) -> None:
    _, width, partners, n_rows = credits.shape
    kernel, resident_blocks = ("shap_values", 5) if partners == 1 else ("shap_values.shap_interactions", 4)
    n_tiles = -(-n_rows // TILE)
    n_groups = -(-n_tiles // max(1, CACHED_CELLS // (TILE * (width + credits.size // n_rows))))
    tiles_together = -(-n_tiles // n_groups)
    n_tasks = n_groups * tiles_together * len(plan.tours)
    spill_cells = plan.n_slots * SLOT_PARTS * TILE
    blocks = min(n_tasks, resident_blocks * runtime.multiprocessors, max(1, MAX_SPILL_CELLS // spill_cells))
    arrays = {
        "splits": runtime.upload(plan.splits.view(np.int64)),
        "steps": runtime.upload(plan.steps),
        "tours": runtime.upload(plan.tours),
        "points": runtime.upload(plan.points * [[1.0], [scale]]),
        "category_words": runtime.upload(plan.category_words),
        "spill": runtime.xp.empty(blocks * spill_cells, dtype=runtime.xp.float64),
    }
    job = pack_struct(
        runtime,
        "ShapJob",
        **arrays,
        columns=columns,
        credits=credits,
        n_rows=n_rows,
        n_tours=len(plan.tours),
        n_tasks=n_tasks,
        tiles_together=tiles_together,
        n_slots=plan.n_slots,
        width=width,
    )
    runtime.launch(kernel, (blocks,), TILE, [job])
