"""Pictures with a row for each feature."""

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from scipy.stats import rankdata

from gpugbdt.arrays import to_host
from gpugbdt.backends import selection
from gpugbdt.estimators.explaining import Explaining, model_of
from gpugbdt.model import credit, inspection
from gpugbdt.model.model import Model
from gpugbdt.plot.style import BLUE, GREY, INK, RED, check_count, labelled_rows
from gpugbdt.plot.text import cell_number, number, statement, wrap
from gpugbdt.structures.table import dense_blocks

LABEL_WIDTH = 20
SWARM_BINS = 80
LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#9b6fb5", RED]).with_extremes(bad=GREY)
IMPORTANCE_LABELS = {"gain": "Total gain", "cover": "Total cover", "count": "Number of splits"}


def importances(
    model: Explaining, kind: str = "gain", *, max_features: int | None = 20, ax: Axes | None = None
) -> Axes:
    """Bars of `model.importances(kind)`, the largest first."""
    fitted = model_of(model)
    totals = model.importances(kind)
    shown = _largest(totals, max_features)
    ax = labelled_rows(ax, _names(fitted, shown), IMPORTANCE_LABELS[kind] + _share_shown(shown, totals))
    bars = ax.barh(range(len(shown)), totals[shown], height=0.68, color=BLUE)
    ax.bar_label(bars, [number(total) for total in totals[shown]], padding=3, fontsize=8, color=INK)
    ax.set_xlim(0, 1.16 * totals.max() or 1)
    ax.locator_params(axis="x", nbins=6, integer=kind == "count")
    return ax


def shap_summary(
    model: Explaining, X: Any, *, output: Any = None, max_features: int | None = 15, ax: Axes | None = None
) -> Axes:
    """A dot for each row and feature, at its SHAP value, and coloured by the rank of the feature's value.

    For a model with several outputs, `output` is a class, a quantile, or the number of a target.
    """
    fitted = model_of(model)
    place, about = chosen_output(fitted, output)
    values = np.atleast_3d(to_host(model.shap_values(X)))[:, :-1, place]
    if len(values) == 0:
        raise ValueError("X has no rows to draw")
    sizes = np.abs(values).mean(axis=0)
    shown, cells = _largest(sizes, max_features), inspection.host_matrix(fitted, X)
    ax = labelled_rows(ax, _names(fitted, shown), f"SHAP value{about}{_share_shown(shown, sizes)}")
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0.9)
    random, span = np.random.default_rng(0), (values[:, shown].min(), values[:, shown].max())
    for row, feature in enumerate(shown):
        # In a random order, so that no colour hides another.
        order = random.permutation(len(values))
        dots = values[order, feature]
        bins = np.digitize(dots, np.linspace(*span, SWARM_BINS))
        crowding = (np.bincount(bins) - 1)[bins]
        heights = row + random.uniform(-0.4, 0.4, len(dots)) * np.sqrt(crowding / max(crowding.max(), 1))
        ranks = rankdata(cells[order, feature], nan_policy="omit")
        low, high = np.nanmin(ranks, initial=np.inf), np.nanmax(ranks, initial=0)
        is_ordered = fitted.schema.levels[feature] is None
        colors = LOW_TO_HIGH((ranks - low) / (high - low or 1) if is_ordered else ranks * np.nan)
        ax.scatter(dots, heights, s=7, c=colors, alpha=0.8, linewidths=0, rasterized=len(dots) > 500)
    scale = ScalarMappable(Normalize(0, 1), LOW_TO_HIGH)
    bar = ax.figure.colorbar(scale, ax=ax, aspect=40, fraction=0.03, pad=0.02)
    bar.set_ticks([0, 1], labels=["low", "high"], fontsize=8)
    bar.set_label("Feature's value\n(grey: missing or a level)", fontsize=8, labelpad=-12)
    bar.ax.spines[:].set_visible(False)
    return ax


def contributions(
    model: Explaining,
    X: Any,
    row: int = 0,
    *,
    output: Any = None,
    max_features: int | None = 10,
    ax: Axes | None = None,
) -> Axes:
    """The steps from the expected raw score to that of X's row at position `row`, the largest first."""
    fitted = model_of(model)
    place, about = chosen_output(fitted, output)
    cells = _row_of(fitted, X, row)
    backend = selection.select_backend("cpu", model.kernels, 1)
    *values, expected = credit.shap_values(fitted, cells, False, backend)[0, :, place]
    expected += fitted.base_scores[place]
    shown = _largest(np.abs(values), max_features)
    texts = inspection.displayed_cells(fitted.schema, cells)[0]
    labels = [_cell_label(inspection.shown_name(fitted, feature), texts[feature]) for feature in shown]
    steps = [values[feature] for feature in shown]
    if n_others := len(values) - len(shown):
        labels.append(f"{n_others:,} other feature{'s' * (n_others > 1)}")
        steps.append(np.delete(values, shown).sum())
    ends = expected + np.cumsum([0, *steps])

    about += ", before the offset" * fitted.needs_offset
    ax = labelled_rows(ax, ["Expected", *labels, "This row"], f"Raw score{about}")
    places = np.arange(1, len(steps) + 1)
    bars = ax.barh(places, steps, 0.62, ends[:-1], color=[RED if step > 0 else BLUE for step in steps])
    for bar in bars:
        bar.sticky_edges.x.clear()
    ax.vlines(ends, np.append(0, places), np.append(places, len(ends)), color=GREY, linewidth=0.8, zorder=0.9)
    ax.scatter(ends[[0, -1]], [0, len(ends)], s=30, color=INK)
    # Enough digits for the two ends to show their difference, however far they are from 0.
    digits = 3 + int(np.log10(1 + np.abs(ends).max() / (np.ptp(ends) or np.inf)))
    notes = [number(ends[0], digits), *("+" * int(step > 0) + number(step) for step in steps)]
    rights = [ends[0], *np.maximum(ends[:-1], ends[1:]), ends[-1]]
    for height, (note, right) in enumerate(zip([*notes, number(ends[-1], digits)], rights, strict=True)):
        ax.annotate(note, (right, height), (5, 0), textcoords="offset points", va="center", size=8, color=INK)
    ax.margins(x=0.05)
    low, high = ax.get_xlim()
    ax.set_xlim(low, high + 0.15 * (high - low))
    ax.locator_params(axis="x", nbins=6)
    return ax


def _largest(sizes: np.ndarray, max_features: int | None) -> np.ndarray:
    check_count("max_features", max_features)
    return np.argsort(-sizes, kind="stable")[:max_features]


def _share_shown(shown: np.ndarray, sizes: np.ndarray) -> str:
    return f" (top {len(shown)} of {len(sizes):,} features)" if len(shown) < len(sizes) else ""


def _names(model: Model, features: np.ndarray) -> list[str]:
    return [wrap(inspection.shown_name(model, feature), LABEL_WIDTH, 2) for feature in features]


def _cell_label(name: str, cell: str | float) -> str:
    text = cell if isinstance(cell, str) else "missing" if np.isnan(cell) else cell_number(cell)
    return statement(name, f"= {text}", LABEL_WIDTH, 1)


def chosen_output(model: Model, output: Any) -> tuple[int, str]:
    """The position of the output with this label, and the words that name it on an axis."""
    place, outputs = inspection.output_position(model, output), inspection.output_ids(model)
    is_plain = model.classes is None and len(outputs) == 1
    about = "" if is_plain else f" for {wrap(inspection.output_name(model, outputs[place]), 16, 1)}"
    return place, about


def _row_of(model: Model, X: Any, row: int) -> np.ndarray:
    table = model.reader.read(X)
    remaining = int(row) if isinstance(row, Integral) else -1
    for block in dense_blocks(table) if remaining >= 0 else ():
        if remaining < block.shape[0]:
            return to_host(block[remaining : remaining + 1, :]).astype(np.float64)
        remaining -= block.shape[0]
    raise ValueError(f"row must be a position in X, which has {table.shape[0]:,} rows, not {row!r}")
