"""What the pictures have in common."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes

from gpugbdt.plot.text import literal

# Told apart with any kind of colour blindness.
BLUE, RED, GREY, INK = "#2b6cb0", "#d1495b", "#9aa0a6", "#30343a"

WIDTH = 7.5
"""The width of a new figure in inches, which is that of a page's text."""


def axes_or_new(ax: Axes | None, height: float) -> Axes:
    ax = ax or pyplot.subplots(figsize=(WIDTH, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def labelled_rows(ax: Axes | None, labels: Sequence[str], x_label: str) -> Axes:
    """Axes with a row for each label, the first on top."""
    n_lines = max(label.count("\n") + 1 for label in labels)
    ax = axes_or_new(ax, 1.1 + len(labels) * max(0.3, 0.06 + 0.15 * n_lines))
    ax.set_yticks(range(len(labels)), labels, fontsize=9, **literal(labels))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.set_xlabel(x_label, **literal([x_label]))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color="#e8eaed")
    return ax


def check_count(name: str, value: Any) -> None:
    if value is not None and (not isinstance(value, Integral) or value < 1):
        raise ValueError(f"{name} must be a positive integer or None, not {value!r}")
