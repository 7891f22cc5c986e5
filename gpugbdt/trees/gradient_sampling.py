"""Drawing the rows of a tree by their gradients: minimal-variance sampling (arXiv 1910.13204).

A row's chance grows with the size of its derivatives, up to 1, and a drawn row counts for 1 / chance rows.
So a histogram's sums are right on average, with the least noise that the size of the sample allows.
"""

import numpy as np

from gpugbdt.arithmetic.hashing import mix
from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.workspace import Workspace

PROBED_ROWS = 4096
"""These set the scale of the chances. An error in it changes only the size of the sample."""

UNITS = 2.0**48
"""Sizes are rounded to this many parts of the largest, so that their sums are exact."""

HESSIAN_SHARE = 0.5
"""A typical hessian adds this much to a row's size, where a typical gradient adds 1."""

REFINEMENTS = 3
"""Each brings the sample closer to its share, from below."""

HEADROOM = 1 + 2.0**-20
"""For the rounding error of a drawn row's derivatives."""


class GradientSampling:
    def __init__(self, work: Workspace) -> None:
        self.work = work
        self.probed = work.xp.asarray(_probed_rows(work), device=work.device)

    def set_chances(self) -> None:
        """Write each tree's `chance_per_gradient` and `chance_per_hessian`, and raise its maxima to match."""
        work, xp = self.work, self.work.xp
        maxima = work.trees.span("max_gradient", "max_hessian")
        # Of shape (trees, 2, probed rows), and then (trees, 2).
        probed = xp.stack(
            [xp.take(own, self.probed, axis=1) for own in (work.gradients, work.hessians)], axis=1
        )
        units = xp.round(xp.abs(probed) / xp.maximum(maxima, 1e-300)[..., None] * UNITS)
        totals = xp.maximum(self._total(units), 1.0)

        shares = units / totals[..., None]
        gradients, hessians = shares[:, 0, :], shares[:, 1, :] * HESSIAN_SHARE
        sizes = xp.round(xp.sqrt(gradients * gradients + hessians * hessians) * UNITS)
        # A row with this gradient, or with this hessian, is sure to be drawn.
        sure = self._sure_size(sizes)[:, None] / UNITS * (totals / UNITS) * maxima
        sure[:, 1] /= HESSIAN_SHARE
        sure = xp.maximum(sure, 1e-300)
        work.trees.span("chance_per_gradient", "chance_per_hessian")[...] = 1.0 / sure
        maxima[...] = xp.maximum(maxima, sure * HEADROOM)

    def _sure_size(self, sizes: Array) -> Array:
        """Newton's method for the size at which the chances, min(1, size / it), add up to the share."""
        xp = self.work.xp
        wanted = self._total(sizes > 0) * self.work.rules.gradient_share
        sure = xp.maximum(self._total(sizes) / xp.maximum(wanted, 1e-3), 1.0)
        for _ in range(REFINEMENTS):
            is_sure = sizes > sure[:, None]
            left = xp.maximum(wanted - self._total(is_sure), 1e-3)
            sure = xp.maximum(self._total(xp.where(is_sure, 0.0, sizes)) / left, 1.0)
        return sure

    def _total(self, whole_numbers: Array) -> Array:
        """float64, over the probed rows of all workers."""
        xp = self.work.xp
        total = xp.sum(xp.astype(whole_numbers, xp.int64), axis=-1)
        self.work.reducer.sum(total)
        return xp.astype(total, xp.float64)


def _probed_rows(work: Workspace) -> np.ndarray:
    """This worker's part of one drawn row from each equal stretch of the table."""
    stretch = max(1, work.total_rows // PROBED_ROWS)
    stretches = np.arange(work.total_rows // stretch)
    numbers = stretches * stretch + mix(stretches) % stretch
    return (
        numbers if work.row_numbers is None else np.flatnonzero(np.isin(to_host(work.row_numbers), numbers))
    )
