"""The scatter-add that the array API lacks."""

from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array


def sum_by_key(keys: Array, channels: list[Array], n_keys: int) -> Array:
    """int64 (channels, n_keys): each channel's integers summed by key. Other keys are left out."""
    xp = array_namespace(keys)
    flat_keys = xp.reshape(keys, (-1,))
    order = xp.argsort(flat_keys, stable=False)
    bounds = xp.searchsorted(xp.take(flat_keys, order), xp.arange(n_keys + 1, device=device(keys)))
    sums = []
    for channel in channels:
        ordered = xp.take(xp.reshape(xp.broadcast_to(channel, keys.shape), (-1,)), order)
        # A running total may wrap around, but its differences are still exact.
        running = xp.take(xp.cumulative_sum(ordered, include_initial=True), bounds)
        sums.append(running[1:] - running[:-1])
    return xp.stack(sums)
