"""The rows that are kept from the trees, to judge when to stop."""

from gpugbdt import hashing
from gpugbdt.arrays import Array, any_true
from gpugbdt.losses.outcomes import Outcomes

HOLDING_OUT = -1
"""The counter of the key, which no round has."""


def held_out_rows(outcomes: Outcomes, fraction: float, n_classes: int | None, seed: int) -> Array:
    """A mask of the rows with the smallest hashes: that share of each class, or of the queries, rounded down.

    So every class keeps a row to train on.
    """
    xp, reducer = outcomes.xp, outcomes.reducer
    is_ranking = outcomes.query_ids is not None
    count = outcomes.queries.starts.shape[0] - 1 if is_ranking else outcomes.n_rows
    numbers = (
        xp.arange(count, device=outcomes.device) if outcomes.row_numbers is None else outcomes.row_numbers
    )
    key = hashing.derive(hashing.mix(seed), HOLDING_OUT)
    hashes = xp.astype(hashing.row_hash(key, numbers), xp.float64)
    classes = (
        xp.astype(outcomes.targets[0, :], xp.int32) if n_classes else xp.zeros_like(numbers, dtype=xp.int32)
    )
    grouped = outcomes.grouped(hashes[None, :], classes[None, :], n_classes or 1)._replace(masses=None)
    limits = outcomes.primitives.quantiles(grouped, outcomes.asarray([fraction]), reducer)[0, :]
    is_held = hashes < xp.take(limits, classes)
    if not any(reducer.gather(any_true(is_held))):
        raise ValueError(
            f"validation_fraction={fraction} holds out nothing from {sum(reducer.gather(count))} "
            f"{'queries' if is_ranking else 'sample(s)'}. Raise it, or pass eval_set"
        )
    if not is_ranking:
        return is_held
    return xp.take(xp.take(is_held, outcomes.queries.query_at), xp.argsort(outcomes.queries.rows))
