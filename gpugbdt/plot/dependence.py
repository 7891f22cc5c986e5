"""How the mean prediction moves with one feature."""

from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from gpugbdt.arrays import to_host
from gpugbdt.backends import selection
from gpugbdt.estimators.explaining import Explaining, model_of
from gpugbdt.features.lookups import RANK, Lookup
from gpugbdt.model import inspection
from gpugbdt.model.model import Model
from gpugbdt.plot.features import LABEL_WIDTH, chosen_output
from gpugbdt.plot.style import BLUE, GREY, RED, axes_or_new, labelled_rows
from gpugbdt.plot.text import literal, wrap
from gpugbdt.structures.table import dense_blocks
from gpugbdt.tables.array_table import ArrayTable
from gpugbdt.tables.cells import DATETIME, DURATION, INSTANT, NUMBER, TIME, describe_value

MAX_ROWS, MAX_POINTS, MAX_CYCLIC_POINTS, MAX_LEVELS = 1000, 100, 500, 25
DAY = 86_400
SECONDS_IN = {"days": DAY, "hours": 3600, "minutes": 60, "seconds": 1}


def partial_dependence(
    model: Explaining, X: Any, feature: str | int, *, output: Any = None, ax: Axes | None = None
) -> Axes:
    """The mean prediction for X's rows when `feature`, a name or a position, is set to each of its values.

    A category shows its 25 commonest levels, and a gap is shown if X has any. An offset is taken as 0,
    unless it is a column of X.
    """
    fitted = model_of(model)
    schema, (place, about) = fitted.schema, chosen_output(fitted, output)
    column = schema.position_of(feature, "feature")
    rows, cells = _sample(fitted, X, column)
    present, backend = cells[~np.isnan(cells)], selection.select_backend("cpu", model.kernels, model.n_jobs)
    offset = 0.0 if schema.offset_feature is None else None

    def mean_at(value: float) -> float:
        rows[:, column] = value
        scores = fitted.raw_scores(fitted.as_trees_read(ArrayTable(rows), backend), offset, backend)
        return float(fitted.linked(scores, backend)[:, place].mean())

    name = wrap(inspection.shown_name(fitted, column), 2 * LABEL_WIDTH, 1)
    measure = f"Mean {'prediction' if fitted.classes is None else 'probability'}{about}"
    measure += ", at offset 0" * (fitted.needs_offset and offset == 0)
    has_gaps, kind, levels = len(present) < len(cells), schema.kind_of(column), schema.levels[column]
    if levels is not None:
        codes, counts = np.unique(present.astype(np.int64), return_counts=True)
        mean_of = {code: mean_at(code) for code in codes[np.argsort(-counts, kind="stable")[:MAX_LEVELS]]}
        shown = _in_order(fitted, column, mean_of)
        labels = [wrap(describe_value(levels[code], kind), LABEL_WIDTH, 2) for code in shown]
        means = [mean_of[code] for code in shown] + [mean_at(np.nan)] * has_gaps
        ax = labelled_rows(ax, labels + ["missing"] * has_gaps, measure)
        ax.scatter(means, range(len(means)), s=30, color=[BLUE] * len(shown) + [RED] * has_gaps)
        name += f" ({len(shown)} commonest of {len(codes):,} levels)" * (len(shown) < len(codes))
        ax.set_title(name, loc="left", fontsize=10, **literal([name]))
        return ax

    grid = np.unique(present := present[np.isfinite(present)])
    # A weekday or an hour repeats faster than a grid follows. Lines would show cycles that are not there.
    is_cyclic = kind in (DATETIME, INSTANT) and any(column in own.sources for own in fitted.derived)
    if len(grid) > (n_points := MAX_CYCLIC_POINTS if is_cyclic else MAX_POINTS):
        grid = np.unique(np.quantile(present, np.linspace(0.005, 0.995, n_points), method="nearest"))
    ax = axes_or_new(ax, 3.6)
    places, unit = _on_axis(ax, grid, kind, schema.origin_of(column))
    ax.plot(
        places,
        list(map(mean_at, grid)),
        color=BLUE,
        marker="o",
        markersize=2.5,
        linewidth=0 if is_cyclic else 1.2,
    )
    if has_gaps:
        ax.axhline(mean_at(np.nan), color=RED, linestyle="--", linewidth=1, label="missing")
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, frameon=False, fontsize=9)
    ax.set_xlabel(f"{name} ({unit})" if unit else name, **literal([name]))
    ax.set_ylabel(measure, **literal([measure]))
    ax.grid(color=GREY, alpha=0.25)
    return ax


def date_axis(model: Explaining, feature: str | int, ax: Axes) -> Axes:
    """Mark with dates, in UTC, the x axis on which one of shap's plots has drawn `feature` as seconds."""
    schema = model_of(model).schema
    column = schema.position_of(feature, "feature")
    if schema.kind_of(column) not in (DATETIME, INSTANT) or schema.levels[column] is not None:
        raise ValueError(f"feature must be a column of dates, which {schema.name_of(column)!r} is not")
    low, high = ax.get_xlim()
    zero = dates.date2num(np.datetime64(schema.origin_of(column), "s"))
    locator = dates.AutoDateLocator(tz="UTC")
    days = np.asarray(locator.tick_values(*dates.num2date(zero + np.array([low, high]) / DAY, tz="UTC")))
    formatter = dates.ConciseDateFormatter(locator, tz="UTC")
    ax.set_xticks((days - zero) * DAY, formatter.format_ticks(list(days)), rotation=0)
    ax.annotate(formatter.get_offset(), (1, 0), (0, -32), "axes fraction", "offset points", ha="right")
    ax.set_xlim(low, high)
    return ax


def _in_order(model: Model, column: int, mean_of: dict[int, float]) -> list[int]:
    """The codes of a category's levels in their declared order, or else from the highest mean down."""
    codes = list(mean_of)
    for own in model.derived:
        if isinstance(own, Lookup) and own.meaning == RANK and own.sources == (column,):
            ranks = own.values([np.array(codes, np.float64)], slice(None), np.asarray)
            return [codes[place] for place in np.argsort(ranks)]
    return sorted(codes, key=mean_of.__getitem__, reverse=True)


def _sample(model: Model, X: Any, column: int) -> tuple[np.ndarray, np.ndarray]:
    """A copy of up to `MAX_ROWS` rows, drawn alike at each call, and all of one column."""
    table = model.reader.read(X)
    if not (n_rows := table.shape[0]):
        raise ValueError("X has no rows to draw")
    is_drawn = np.zeros(n_rows, bool)
    is_drawn[np.random.default_rng(0).choice(n_rows, min(n_rows, MAX_ROWS), replace=False)] = True
    rows, cells, first = [], np.empty(n_rows), 0
    for block in map(to_host, dense_blocks(table)):
        span = slice(first, first := first + len(block))
        rows.append(block[is_drawn[span]])
        cells[span] = block[:, column]
    return np.concatenate(rows).astype(np.float64), cells


def _on_axis(ax: Axes, values: np.ndarray, kind: str, origin: int) -> tuple[np.ndarray, str]:
    """The values as they are plotted, with ticks that suit their kind, and any unit for the axis's label."""
    if kind in (DATETIME, INSTANT):
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return np.round((values + float(origin)) * 1e6).astype("datetime64[us]"), "UTC" * (kind == INSTANT)
    if kind in (DURATION, TIME) and not origin:
        longest = np.abs(values).max(initial=0)
        unit = next((name for name, seconds in SECONDS_IN.items() if longest >= 2 * seconds), "seconds")
        unit = "hours" if kind == TIME else unit
        return values / SECONDS_IN[unit], unit
    if kind != NUMBER or origin:
        ax.xaxis.set_major_formatter(
            ticker.FuncFormatter(lambda at, _: describe_value(float(at), kind, origin))
        )
        ax.locator_params(axis="x", nbins=3)
    elif np.array_equal(values, np.round(values)):
        ax.locator_params(axis="x", integer=True)
    return values, ""
