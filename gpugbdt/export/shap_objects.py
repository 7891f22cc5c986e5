"""The shap library's explainer, and its container of values."""

from typing import Any

import numpy as np

from gpugbdt.arrays import to_host
from gpugbdt.backends import selection
from gpugbdt.estimators.explaining import Explaining, model_of
from gpugbdt.export.columns import encode, warn_of_derived_columns, warn_of_recoded_numbers
from gpugbdt.export.trees import check_offset, exported_trees
from gpugbdt.extras import from_extra
from gpugbdt.losses.base import Link
from gpugbdt.model import inspection
from gpugbdt.model.absorbing import absorbed
from gpugbdt.tables.array_table import ArrayTable


def to_shap(model: Explaining, *, offset: float | None = None, **options: Any) -> Any:
    """A `shap.TreeExplainer` of the raw score. `options` go to it, such as background `data`.

    A model that was fitted with an offset needs `offset=0`, and is exported without it.
    """
    with from_extra("export"):
        import shap

        from gpugbdt.export.shap_background import RankedExplainer

    fitted = absorbed(model_of(model))
    check_offset(fitted, offset)
    schema, forest = fitted.schema, fitted.forest
    categorical = np.unique(forest.feature[np.diff(forest.category_starts) > 0])
    if len(categorical):
        raise ValueError(
            "shap's TreeExplainer takes no categorical splits from another library, and this model splits "
            f"{', '.join(repr(schema.name_of(feature)) for feature in categorical)}. Use to_explanation, "
            "whose result shap's plots take"
        )
    warn_of_recoded_numbers(schema)
    warn_of_derived_columns(fitted)
    trees = []
    for tree in exported_trees(fitted, with_base=False):
        is_leaf, values = tree.left < 0, np.zeros((len(tree.left), forest.n_outputs))
        values[:, slice(None) if forest.has_vector_leaves else tree.output] = tree.value
        trees.append(
            {
                "children_left": tree.left,
                "children_right": np.where(is_leaf, -1, tree.left + 1),
                "children_default": np.where(is_leaf, -1, tree.left + ~tree.missing_left),
                "features": tree.feature,
                "thresholds": np.where(is_leaf, 0.0, tree.threshold),
                "values": values,
                "node_sample_weight": tree.cover,
            }
        )
    description = {
        "trees": trees,
        "base_offset": fitted.base_scores.copy(),
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
    }
    # shap knows only these two links, and refuses to explain another model's probabilities or loss.
    if fitted.loss.link is Link.LOGIT:
        description |= {"tree_output": "log_odds", "objective": "binary_crossentropy"}
    elif fitted.loss.name == "squared_error":
        description |= {"tree_output": "raw_value", "objective": "squared_error"}
    options = {"feature_names": inspection.column_names(fitted), **options}
    if options.get("data") is None:
        return shap.TreeExplainer(description, **options)
    return RankedExplainer(fitted, description, **options)


def to_explanation(model: Explaining, X: Any, *, offset: Any = None, background: Any = None) -> Any:
    """The model's own `shap_values(X)` as a `shap.Explanation`, for shap's plots.

    `offset` is as in `predict`, and goes into each row's base value. `background` is as in `shap_values`.
    """
    with from_extra("export"):
        import shap

    fitted, values = model_of(model), to_host(model.shap_values(X, background=background))
    # shap's plots show the base value plus the SHAP values as the row's raw score.
    cells, backend = inspection.host_matrix(fitted, X), selection.select_backend("cpu", model.kernels, 1)
    starts = fitted.starting_scores(ArrayTable(cells), offset, backend)
    offsets = (starts - fitted.base_scores).reshape(values[:, -1].shape)
    return shap.Explanation(
        values[:, :-1],
        base_values=values[:, -1] + offsets,
        data=encode(model, X)[:, : fitted.schema.n_features],
        display_data=inspection.displayed_cells(fitted.schema, cells),
        feature_names=inspection.feature_names(fitted),
        output_names=list(map(str, inspection.output_ids(fitted))) if values.ndim == 3 else None,
    )
