"""A picture of one tree. Its root is on the left, which leaves room for long names and many leaves."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import FancyBboxPatch

from gpugbdt.estimators.explaining import Explaining, model_of
from gpugbdt.model import inspection
from gpugbdt.model.model import Model
from gpugbdt.plot.style import BLUE, GREY, INK, RED, check_count
from gpugbdt.plot.text import grouped, literal, number, statement, wrap
from gpugbdt.tables.cells import describe_value

# In points, before the picture is shrunk to fit.
FONT, SMALL_FONT, LINE = 8.5, 7.0, 10.5
BOX_WIDTH, END_WIDTH, PADDING, ROW_GAP, COLUMN_GAP, TITLE_HEIGHT = 140.0, 104.0, 7.0, 7.0, 10.0, 20.0
MAX_POINTS = 72 * 100
"""The longest side of a new figure."""
MAX_LEVELS = 6


@dataclass
class _Box:
    node: int
    """Numbered across the forest."""
    depth: int
    text: str
    note: str
    is_open: bool
    """Whether its children are drawn."""
    children: list["_Box"] = field(default_factory=list)
    y: float = 0.0

    @property
    def x(self) -> float:
        return self.depth * (BOX_WIDTH + COLUMN_GAP)

    @property
    def width(self) -> float:
        return BOX_WIDTH if self.is_open else END_WIDTH

    @property
    def height(self) -> float:
        return (self.text.count("\n") + self.note.count("\n") + 2) * LINE + PADDING


def tree(
    model: Explaining, tree: int = 0, *, node: int = 0, max_depth: int | None = 3, ax: Axes | None = None
) -> Axes:
    """One tree, from `node` down, numbered as in `trees_table`. Splits below `max_depth` are summed up."""
    fitted = model_of(model)
    forest, root = fitted.forest, inspection.tree_root(fitted, tree)
    n_nodes = int(forest.tree_starts[tree + 1]) - root
    if not isinstance(node, Integral) or not 0 <= node < n_nodes:
        raise ValueError(f"node must be an integer from 0 to {n_nodes - 1}, not {node!r}")
    check_count("max_depth", max_depth)
    boxes, height = _lay_out(fitted, root, root + node, max_depth)
    width = max(2 * BOX_WIDTH, *(box.x + box.width for box in boxes))

    size = np.array([width + 2 * PADDING, height + TITLE_HEIGHT + PADDING])
    if ax is None:
        ax = pyplot.figure(figsize=size * min(1, MAX_POINTS / size.max()) / 72).add_axes((0, 0, 1, 1))
    room = ax.bbox.size * 72 / ax.figure.dpi
    scale = min(1.25, *(room / size))
    ax.set(xlim=(-PADDING, room[0] / scale - PADDING), ylim=(room[1] / scale - TITLE_HEIGHT, -TITLE_HEIGHT))
    ax.set_axis_off()

    title = f"Tree {tree}" + (f", from node {node}" if node else "")
    if forest.trees_per_round > 1:
        output = inspection.output_ids(fitted)[forest.output_of(tree)]
        title += f", for {wrap(inspection.output_name(fitted, output), 14, 1)}"
    ax.text(0, -TITLE_HEIGHT / 2, title, size=1.2 * FONT * scale, va="center", color=INK, **literal([title]))
    largest = max(abs(_shown_value(fitted, box.node)[0]) for box in boxes) or 1.0
    for box in boxes:
        _draw_box(ax, box, _shown_value(fitted, box.node)[0] / largest, forest.left[box.node] < 0, scale)
        if box.is_open:
            _draw_branches(
                ax, box, inspection.missing_side(fitted, inspection.split_at(fitted, box.node)), scale
            )
    return ax


def _lay_out(model: Model, root: int, top: int, max_depth: int | None) -> tuple[list[_Box], float]:
    """The boxes, parents first, and their total height."""
    boxes: list[_Box] = []
    pending: list[tuple[int, _Box | None]] = [(top, None)]
    while pending:
        node, parent = pending.pop()
        depth, left = parent.depth + 1 if parent else 0, int(model.forest.left[node])
        is_open = left >= 0 and depth != max_depth
        boxes.append(box := _Box(node, depth, *_texts(model, root, node, is_open), is_open))
        if parent:
            parent.children.append(box)
        if is_open:
            pending += [(root + left + 1, box), (root + left, box)]

    # A row is as tall as its parent too, so that the branches leave the parent's top and bottom.
    parent_heights = {child.node: box.height for box in boxes for child in box.children}
    height = 0.0
    for box in boxes:
        if not box.is_open:
            row = max(box.height, parent_heights.get(box.node, 0.0)) + ROW_GAP
            box.y, height = height + row / 2, height + row
    for box in reversed(boxes):
        if box.is_open:
            box.y = (box.children[0].y + box.children[1].y) / 2
    return boxes, height


def _shown_value(model: Model, node: int) -> tuple[float, str]:
    """A node's value and a line about it. Of a vector it is the largest in size, and the line says whose."""
    value = model.forest.value[node] + 0.0
    if not model.forest.has_vector_leaves:
        return value, ""
    output = np.argmax(np.abs(value))
    name = inspection.output_name(model, inspection.output_ids(model)[output])
    return value[output], f"\n{wrap(f'for {name}', (END_WIDTH - PADDING) / FONT, 1)}"


def _texts(model: Model, root: int, node: int, is_open: bool) -> tuple[str, str]:
    forest, schema = model.forest, model.schema
    cover, value = f"cover {number(forest.cover[node])}", "{:+.4g}{}".format(*_shown_value(model, node))
    if forest.left[node] < 0:
        return value, cover
    if not is_open:
        below = [node]
        for split in below:
            below += [root + forest.left[split] + side for side in (0, 1) if forest.left[split] >= 0]
        return f"mean {value}", f"node {node - root}, {len(below) // 2 + 1:,} leaves\n{cover}"

    column, threshold, _, levels = inspection.split_at(model, node)
    name, width = inspection.shown_name(model, column), (BOX_WIDTH - PADDING) / FONT
    if levels is not None:
        test = _membership(levels, schema.kind_of(column), width)
    elif threshold == np.inf:
        test = "is present"
    else:
        test = f"≤ {grouped(inspection.threshold_text(model, node))}"
    note = f"gain {number(forest.gain[node])}, {cover}"
    return statement(name, test, width, 2), wrap(note, width * FONT / SMALL_FONT, 2)


def _membership(levels: tuple[Any, ...], kind: str, width: float) -> str:
    """The test "in {a, b and 3 more}", with as many levels as three lines hold."""
    listed = [wrap(describe_value(level, kind), 12, 1) for level in levels[:MAX_LEVELS]]
    while True:
        more = f" and {len(levels) - len(listed):,} more" if len(levels) > len(listed) else ""
        test = f"in {{{', '.join(listed)}{more}}}"
        if len(listed) <= 1 or wrap(test, width, 4).count("\n") < 3:
            return test
        listed.pop()


def _draw_box(ax: Axes, box: _Box, strength: float, is_leaf: bool, scale: float) -> None:
    tint = 1 - 0.5 * abs(strength) * (1 - np.array(to_rgb(RED if strength > 0 else BLUE)))
    top, middle = box.y - box.height / 2, box.x + box.width / 2
    outline: dict[str, Any] = {
        "edgecolor": GREY,
        "linewidth": 0.8 * scale,
        "linestyle": "-" if box.is_open or is_leaf else "--",
    }
    face = "#f6f7f9" if box.is_open else tint
    shape = "round,pad=0,rounding_size=4"
    ax.add_patch(
        FancyBboxPatch((box.x, top), box.width, box.height, shape, facecolor=face, zorder=2, **outline)
    )
    for text, size in [(box.text, FONT), (box.note, SMALL_FONT)]:
        height = (text.count("\n") + 1) * LINE
        place = middle, top + (PADDING + height) / 2
        ax.text(*place, text, size=size * scale, ha="center", va="center", color=INK, **literal([text]))
        top += height


def _draw_branches(ax: Axes, box: _Box, missing_side: int | None, scale: float) -> None:
    """Draw the "yes" line from the top of a split's box to its child, and the "no" line from the bottom."""
    x = box.x + BOX_WIDTH / 2
    for side, (child, word) in enumerate(zip(box.children, ("yes", "no"), strict=True)):
        ax.plot([x, x, child.x], [box.y, child.y, child.y], color=GREY, linewidth=0.9 * scale, zorder=1)
        label = f"{word} or missing" if side == missing_side else word
        place = child.x - 4, child.y + (1.5 if side else -1.5)
        ax.text(*place, label, size=SMALL_FONT * scale, ha="right", va="top" if side else "bottom", color=INK)
