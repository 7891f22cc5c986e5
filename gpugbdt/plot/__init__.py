"""Pictures of a fitted model. Each function draws on the given Axes, or on a new figure, and returns it."""

from gpugbdt.extras import from_extra

with from_extra("plot"):
    from gpugbdt.plot.curves import learning_curve
    from gpugbdt.plot.dependence import date_axis, partial_dependence
    from gpugbdt.plot.features import contributions, importances, shap_summary
    from gpugbdt.plot.trees import tree

__all__ = [
    "contributions",
    "date_axis",
    "importances",
    "learning_curve",
    "partial_dependence",
    "shap_summary",
    "tree",
]
