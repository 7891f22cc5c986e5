"""How a metric moved during training."""

from itertools import cycle

from matplotlib.axes import Axes

from gpugbdt.estimators.explaining import Explaining, model_of
from gpugbdt.plot.style import BLUE, GREY, INK, RED, axes_or_new
from gpugbdt.plot.text import literal, number, wrap

COLORS = (BLUE, RED, "#e0a030", "#2a9d8f", "#7b5ea7", GREY)


def learning_curve(model: Explaining, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """One `metric` of `evals_result_` on each set, with the round that early stopping kept.

    By default it is the last metric, which is the one that early stopping follows.
    """
    n_rounds = model_of(model).forest.n_rounds
    metrics = list(dict.fromkeys(name for results in model.evals_result_.values() for name in results))
    if not metrics:
        raise ValueError("The model recorded no metric: fit it with eval_set or early_stopping_rounds")
    if metric is None:
        metric = metrics[-1]
    elif metric not in metrics:
        raise ValueError(f"metric must be one of {', '.join(map(repr, metrics))}, not {metric!r}")
    curves = {name: results[metric] for name, results in model.evals_result_.items() if metric in results}

    judged = list(curves.values())[-1]
    first = _first_round(model, len(judged))
    ax = axes_or_new(ax, 4.0)
    for (name, values), color in zip(curves.items(), cycle(COLORS)):
        marker = "o" if len(values) == 1 else ""
        ax.plot(range(first, first + len(values)), values, color=color, marker=marker, label=name)
    if model.best_iteration_ is not None:
        label = f"best: {n_rounds:,} round{'s' * (n_rounds > 1)}"
        ax.axvline(n_rounds, color=GREY, linewidth=0.8, linestyle="--", label=label)
        if n_rounds >= first:
            best = judged[n_rounds - first]
            ax.plot(n_rounds, best, "o", color=INK, markersize=5, label=number(best, 4))
    ax.set_xlabel("Rounds")
    ax.set_ylabel(wrap(metric, 22, 2), **literal([metric]))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.grid(axis="y", color="#e8eaed")
    ax.legend(frameon=False)
    return ax


def _first_round(model: Explaining, n_recorded: int) -> int:
    """The first recorded round, counted from 1. A warm start records only the rounds that it adds."""
    used, last = model.parameters_, model.n_estimators_
    if not used["warm_start"]:
        return 1
    if model.best_iteration_ is not None:
        last = min(last + used["early_stopping_rounds"], used["n_estimators"])
    return max(1, last - n_recorded + 1)
