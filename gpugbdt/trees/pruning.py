"""Removing splits from grown trees. A node becomes a leaf when its `left` is -1."""

from gpugbdt.backends.workspace import Workspace


def prune(work: Workspace, gamma: float, max_height: int) -> None:
    xp, nodes = work.xp, work.nodes
    if work.rules.max_splits:
        # Batches expand some nodes that later turn out to be beyond the budget.
        nodes["left"] = xp.where(nodes["rank"] >= 0, nodes["left"], -1)
    if gamma > 0:
        is_split, left = nodes["left"] > 0, xp.maximum(nodes["left"], 0)
        right = xp.minimum(left + 1, work.capacity - 1)
        stays = is_split & (nodes["gain"] >= gamma)
        for _ in range(max_height - 1):
            below = xp.take_along_axis(stays, left, axis=1) | xp.take_along_axis(stays, right, axis=1)
            stays = stays | (is_split & below)
        nodes["left"] = xp.where(stays, left, -1)
