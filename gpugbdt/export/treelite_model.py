"""Treelite's model, from which TL2cgen compiles C and NVIDIA's forest inference loads."""

from typing import Any

from gpugbdt.estimators.explaining import Explaining, model_of
from gpugbdt.export.columns import warn_of_derived_columns, warn_of_recoded_numbers
from gpugbdt.export.trees import Tree, check_offset, exported_link, exported_trees
from gpugbdt.extras import from_extra
from gpugbdt.losses.base import Link
from gpugbdt.model.absorbing import absorbed

EVERY_OUTPUT = -1

_TASKS_AND_POSTPROCESSORS = {
    Link.IDENTITY: ("kRegressor", "identity"),
    Link.LOG: ("kRegressor", "exponential"),
    Link.LOGIT: ("kBinaryClf", "sigmoid"),
    Link.HALF_LOGIT: ("kBinaryClf", "sigmoid"),
    Link.SOFTMAX: ("kMultiClf", "softmax"),
}


def to_treelite(model: Explaining, *, raw: bool = False, offset: float | None = None) -> Any:
    """A `treelite.Model` in float64. `raw` leaves out the link.

    A model that was fitted with an offset needs `offset=0`, and is exported without it.
    """
    with from_extra("export"):
        from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

    fitted = absorbed(model_of(model))
    check_offset(fitted, offset)
    forest, link = fitted.forest, exported_link(fitted, raw)
    warn_of_recoded_numbers(fitted.schema)
    warn_of_derived_columns(fitted)
    task, postprocessor = _TASKS_AND_POSTPROCESSORS[link]
    outputs, zeros = list(map(forest.output_of, range(forest.n_trees))), [0] * forest.n_trees
    has_classes, width = link is Link.SOFTMAX, forest.n_outputs // forest.trees_per_round
    outputs = [EVERY_OUTPUT] * forest.n_trees if forest.has_vector_leaves else outputs
    builder = ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=Metadata(
            num_feature=fitted.n_columns,
            task_type=task,
            average_tree_output=False,
            num_target=1 if has_classes else forest.n_outputs,
            num_class=[forest.n_outputs] if has_classes else [1] * forest.n_outputs,
            leaf_vector_shape=(1, width) if has_classes else (width, 1),
        ),
        tree_annotation=TreeAnnotation(
            num_tree=forest.n_trees,
            target_id=zeros if has_classes else outputs,
            class_id=outputs if has_classes else zeros,
        ),
        postprocessor=PostProcessorFunc(postprocessor, sigmoid_alpha=2.0 if link is Link.HALF_LOGIT else 1.0),
        base_scores=fitted.base_scores.tolist(),
    )
    for tree in exported_trees(fitted, with_base=False):
        _add_tree(builder, tree)
    return builder.commit()


def _add_tree(builder: Any, tree: Tree) -> None:
    builder.start_tree()
    arrays = (tree.left, tree.feature, tree.threshold, tree.missing_left, tree.value)
    rows = zip(*(array.tolist() for array in arrays), strict=True)
    for node, (left, feature, threshold, missing_left, value) in enumerate(rows):
        builder.start_node(node)
        ways = {"default_left": missing_left, "left_child_key": left, "right_child_key": left + 1}
        if left < 0:
            builder.leaf(value)
        elif node in tree.listed:
            builder.categorical_test(
                feature, category_list=tree.listed[node], category_list_right_child=missing_left, **ways
            )
        else:
            builder.numerical_test(feature, threshold, opname="<=", **ways)
        builder.data_count(int(tree.count[node]))
        builder.sum_hess(float(tree.cover[node]))
        if left >= 0:
            builder.gain(float(tree.gain[node]))
        builder.end_node()
    builder.end_tree()
