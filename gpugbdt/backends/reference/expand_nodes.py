"""Choosing the nodes that get children next."""

from gpugbdt.arithmetic import hashing
from gpugbdt.arithmetic.formulas import bounded_step
from gpugbdt.arrays import Array, pick
from gpugbdt.backends.workspace import NO_LIMIT, Workspace


def rank_splits(work: Workspace) -> None:
    """A new split is made just before the first split after its parent's that it beats.

    One split beats another by gain, then by key. Adding a split never reorders the others.
    """
    xp, nodes, trees = work.xp, work.nodes, work.trees
    ids = xp.arange(work.capacity, device=work.device)[None, :]
    rank, gain, key = xp.where(ids < trees["size"][:, None], nodes["rank"], -1), nodes["gain"], nodes["key"]
    is_new = (ids >= trees["first_new"][:, None]) & (ids < trees["size"][:, None]) & (nodes["feature"] >= 0)
    parent_rank = xp.where(ids == 0, -1, pick(rank, nodes["parent"]))

    ranked = xp.argsort(xp.where(rank >= 0, rank, NO_LIMIT), axis=1)[
        :, : min(work.rules.max_splits, work.capacity)
    ]
    other_rank, other_gain, other_key = (pick(field, ranked)[:, None, :] for field in (rank, gain, key))
    beats = (gain[..., None] > other_gain) | ((gain[..., None] == other_gain) & (key[..., None] < other_key))
    end = trees["ranked"][:, None, None]
    gap = xp.min(xp.where(beats & (other_rank > parent_rank[..., None]), other_rank, end), axis=2)

    place = xp.where(is_new, 2 * gap, xp.where(rank >= 0, 2 * rank + 1, NO_LIMIT))
    order = xp.argsort(key, axis=1)
    for criterion in (-gain, place):
        order = pick(order, xp.argsort(pick(criterion, order), axis=1))
    merged = xp.argsort(order, axis=1)
    is_kept = (place < NO_LIMIT) & (merged < work.rules.max_splits)
    nodes["rank"] = xp.where(is_kept, merged, -1)
    trees["ranked"] = xp.sum(xp.astype(is_kept, xp.int64), axis=1)


def expand_nodes(work: Workspace, width: int) -> None:
    xp, nodes, trees = work.xp, work.nodes, work.trees
    ids = xp.arange(work.capacity, device=work.device)[None, :]
    if work.rules.max_splits:
        turn = xp.where((nodes["rank"] >= 0) & (nodes["left"] < 0), nodes["rank"], NO_LIMIT)
    else:
        end = xp.minimum(trees["cursor"] + width, trees["size"])
        is_next = (ids >= trees["cursor"][:, None]) & (ids < end[:, None])
        turn = xp.where(is_next & (nodes["feature"] >= 0), ids, NO_LIMIT)
        trees["cursor"] = end
    queue = xp.argsort(turn, axis=1)
    place = xp.argsort(queue, axis=1)
    is_chosen = (turn < NO_LIMIT) & (place < width)

    trees["first_new"] = trees["size"]
    trees["size"] += 2 * xp.sum(xp.astype(is_chosen, xp.int64), axis=1)
    first_new = trees["first_new"][:, None]
    nodes["left"] = xp.where(is_chosen, first_new + 2 * place, nodes["left"])
    is_new = (ids >= first_new) & (ids < trees["size"][:, None])
    for name, values in _child_records(work, pick(queue, (ids - first_new) // 2), (ids + 1) % 2).items():
        nodes[name] = xp.where(is_new, values, nodes[name])


def _child_records(work: Workspace, parent: Array, is_right: Array) -> dict[str, Array]:
    xp, rules = work.xp, work.rules

    def inherited(name: str) -> Array:
        return pick(work.nodes[name], parent)

    records = {
        "parent": parent,
        "depth": inherited("depth") + 1,
        "key": hashing.derive(inherited("key"), hashing.CHILD + is_right),
        "lower": inherited("lower"),
        "upper": inherited("upper"),
        "left": -1,
        "feature": -1,
        "rank": -1,
    }
    sides: list[list[Array]] = [[], []]
    for channel in ("gradient", "hessian"):
        left = inherited(f"left_{channel}")
        right = inherited(channel) - left
        records[channel] = xp.where(is_right == 1, right, left)
        for side, total in zip(sides, (left, right), strict=True):
            total = xp.maximum(total, 1) if channel == "hessian" else total
            side.append(xp.astype(total, xp.float64) * work.trees[f"{channel}_unit"][:, None])

    if work.monotone is not None:
        lower, upper = records["lower"], records["upper"]
        left, right = (bounded_step(g, h, rules.reg_lambda, rules.reg_alpha, lower, upper) for g, h in sides)
        middle = 0.5 * (left + right)
        direction = pick(xp.asarray(work.monotone, device=work.device), inherited("feature")) * (
            2 * is_right - 1
        )
        records["lower"] = xp.where(direction > 0, middle, lower)
        records["upper"] = xp.where(direction < 0, middle, upper)
    return records
