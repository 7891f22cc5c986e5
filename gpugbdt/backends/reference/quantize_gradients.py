"""Sampling rows, rounding their derivatives, and starting the trees from the totals."""

from typing import NamedTuple

from gpugbdt.arithmetic import formulas, hashing
from gpugbdt.arithmetic.fixed_point import MAX_NARROW_RATIO, NARROW_BITS, NARROW_MAX, to_units, unit_for
from gpugbdt.arrays import Array
from gpugbdt.backends.workspace import Workspace


class Quantized(NamedTuple):
    """int64 (outputs, rows), named as the trees' totals of them are, and 0 outside the sample."""

    rows: Array
    narrow_gradient: Array
    narrow_hessian: Array
    narrow_magnitude: Array
    narrow_square: Array
    wide_gradient: Array
    wide_hessian: Array


def _tree_keys(work: Workspace) -> Array:
    outputs = work.xp.arange(work.n_trees, device=work.device)
    return hashing.tree_key(work.rules.seed, work.trees["round"], outputs)


def quantize_gradients(work: Workspace) -> tuple[Quantized, Quantized]:
    """What the rows add to histograms, which is totalled, and what they add to leaves."""
    xp, trees = work.xp, work.trees
    draws = hashing.row_hash(
        hashing.derive(_tree_keys(work)[:, None], hashing.SAMPLING), work.numbered_rows()
    )
    sampled = draws < work.rules.sample_below
    if work.weights is not None:
        sampled = sampled & (work.weights > 0)
    in_histograms = in_leaves = _quantized(work, sampled, work.gradients, work.hessians)
    if work.rules.gradient_share:
        rates = (trees[f"chance_per_{name}"][:, None] for name in ("gradient", "hessian"))
        squared = formulas.squared_chance(work.gradients, work.hessians, *rates)
        drawn, weights = (
            formulas.is_drawn(xp.astype(draws, xp.float64), squared),
            formulas.drawn_weight(squared),
        )
        in_histograms = _quantized(work, drawn, work.gradients * weights, work.hessians * weights)
    for name, channel in in_histograms._asdict().items():
        trees[name] = xp.sum(channel, axis=1)
    return in_histograms, in_leaves


def _quantized(work: Workspace, sampled: Array, gradients: Array, hessians: Array) -> Quantized:
    xp, trees = work.xp, work.trees
    noise = hashing.row_hash(
        hashing.derive(_tree_keys(work)[:, None], hashing.ROUNDING), work.numbered_rows()
    )

    def narrow(values: Array, largest: Array, noise: Array) -> Array:
        dither = xp.astype(noise, xp.float64) * 2.0**-16
        rounded = xp.floor(values / unit_for(largest, NARROW_BITS)[:, None] + dither)
        return xp.minimum(xp.astype(rounded, xp.int64), NARROW_MAX)

    def wide(values: Array, largest: Array) -> Array:
        return to_units(values, unit_for(largest, work.wide_bits)[:, None])

    gradient = narrow(gradients, trees["max_gradient"], noise & 0xFFFF)
    channels = (
        xp.ones_like(gradient),
        gradient,
        narrow(hessians, trees["max_hessian"], noise >> 16),
        xp.abs(gradient),
        gradient * gradient,
        wide(gradients, trees["max_gradient"]),
        # A floor of one unit keeps every leaf's step finite.
        xp.maximum(wide(hessians, trees["max_hessian"]), 1),
    )
    return Quantized(*(xp.where(sampled, channel, 0) for channel in channels))


def plant_roots(work: Workspace) -> None:
    xp, trees, nodes = work.xp, work.trees, work.nodes
    typical = xp.minimum(trees["narrow_magnitude"], trees["narrow_hessian"])
    is_wide = (typical < trees["rows"] * (2**NARROW_BITS // MAX_NARROW_RATIO)) | work.always_wide
    trees["wide"] = xp.astype(is_wide, xp.int64)
    trees["key"] = _tree_keys(work)

    nodes.integers[...] = 0
    nodes.reals[...] = 0.0
    for name in ("left", "feature", "parent", "rank"):
        nodes[name] = -1
    nodes["key"][:, 0] = hashing.derive(trees["key"], hashing.ROOT)
    nodes["count"][:, 0] = trees["rows"]
    nodes["lower"], nodes["upper"] = -work.rules.max_step, work.rules.max_step
    narrow_units = {}
    for channel in ("gradient", "hessian"):
        narrow_units[channel] = unit_for(trees[f"max_{channel}"], NARROW_BITS)
        trees[f"wide_{channel}_unit"] = wide_unit = unit_for(trees[f"max_{channel}"], work.wide_bits)
        trees[f"{channel}_unit"] = xp.where(is_wide, wide_unit, narrow_units[channel])
        nodes[channel][:, 0] = xp.where(is_wide, trees[f"wide_{channel}"], trees[f"narrow_{channel}"])

    squares = (
        xp.astype(trees["narrow_square"], xp.float64) * narrow_units["gradient"] * narrow_units["gradient"]
    )
    hessian = xp.astype(xp.maximum(trees["wide_hessian"], 1), xp.float64) * trees["wide_hessian_unit"]
    trees["level_cost"] = work.rules.category_penalty * (squares / hessian)

    trees["round"] += 1
    trees["size"] = 1
    trees.span("first_new", "wide_hessian")[...] = 0
    trees.span("max_gradient", "max_hessian")[...] = 0.0
