"""What each parameter and fitted attribute means. `help()` and `docs/reference.md` are both made from this.

Defaults and allowed values are not repeated here: they are read from the parameters' declarations.
"""

import inspect
import textwrap
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar

from gpugbdt.estimators.parameters import allowed_for

Estimator = TypeVar("Estimator", bound=type)

CHOSEN = "None leaves it to the data."

MEANINGS = {
    "Ensemble": {
        "loss": "What training minimises. Where a function is allowed, it takes `(y, raw)`, and `qid` for a "
        "ranker, and returns each row's gradient and hessian.",
        "effort": "'high' tries several kinds of model on shared folds, and blends them into one. It is more "
        "accurate, and takes several times as long to fit and to predict.",
        "n_estimators": "The number of rounds, or with early stopping the most. A round grows one tree for "
        f"each output, or one for all: see `multi_strategy`. {CHOSEN}",
        "learning_rate": f"What each tree is multiplied by. A lower rate needs more rounds. {CHOSEN}",
        "base_score": "The prediction before any tree, in the target's units or as a probability. None is "
        "the constant that minimises the loss, or a raw score of 0 for AdaBoost and ranking. It must be None "
        "for survival and for the 'normal' loss.",
        "warm_start": "Whether `fit` adds rounds to the model that it has, up to `n_estimators` in all.",
    },
    "Tree": {
        "max_depth": "The most splits on a path from the root to a leaf. None is no limit. 'auto' is 6, "
        "unless held-out rows prefer another depth.",
        "max_leaf_nodes": "The most leaves in a tree, which then grows best-first, still within `max_depth`. "
        "None grows level by level.",
        "min_samples_split": "The fewest rows that a node needs to be split, whatever their weights.",
        "min_samples_leaf": "The fewest rows in a leaf, whatever their weights. Above 1 it slows training, "
        "which `min_child_weight` does not.",
        "multi_strategy": "With several outputs, 'one_output_per_tree' grows a tree for each in a round, and "
        f"'multi_output_tree' grows one with a vector in each leaf. {CHOSEN}",
        "max_bin": "The most bins for a column of numbers, counting one for missing values if it has any.",
    },
    "Regularisation": {
        "reg_lambda": f"The L2 penalty on leaf values: it is added to each node's sum of hessians. {CHOSEN}",
        "reg_alpha": "The L1 penalty on leaf values: it moves each node's sum of gradients toward 0.",
        "gamma": "The gain that a split needs. A grown tree is pruned from the bottom up, so a weak split "
        "stays if it leads to a strong one.",
        "min_child_weight": "The least sum of hessians in a leaf. Under squared error that is its rows' "
        f"total weight. {CHOSEN}",
        "max_delta_step": "The largest size of a leaf's value, before the learning rate. 0 is no bound. "
        "None leaves it to the loss.",
        "category_smoothing": "Added to each level's sum of hessians when a split sorts the levels, so that "
        f"rare ones count for less. 0 also removes the cost of having many levels. {CHOSEN}",
    },
    "Sampling": {
        "subsample": f"The share of the rows that is drawn for each tree. {CHOSEN}",
        "sampling_method": "'uniform' gives every row the same chance. 'gradient_based' prefers rows with "
        "large gradients, so that a small sample finds nearly the same splits, and all rows then set the "
        f"leaves. {CHOSEN}",
        "colsample_bytree": "The share of the columns that is drawn for each tree.",
        "max_features": "How many of the tree's columns are drawn for each node. An integer is a count and "
        f"a float is a share, so 1 is one column and 1.0 is all. {CHOSEN}",
        "splitter": "'best' tries every threshold of a column, and 'random' one that is drawn for each node, "
        f"as in extremely randomised trees. {CHOSEN}",
        "random_state": "The seed of every draw. None is seed 0, so a fit always repeats.",
    },
    "Domain": {
        "categorical_features": "The columns to read as categories, besides those of text or of a "
        "categorical type: names, positions, or one flag for each column.",
        "offset_column": "The column of X, by name or position, that is added to the raw score and is never "
        "split. The offset then reaches every method, eval set and scikit-learn tool inside X.",
        "monotone_constraints": "1 where the prediction may only rise with a column, -1 where it may only "
        "fall, and 0 elsewhere: a list for all columns, or a dict by name or position.",
        "interaction_constraints": "Lists of columns, by name or position. A path through a tree uses the "
        "columns of one list only. Those in no list form one more.",
        "derived_features": "The kinds of column that the model computes from yours. None is 'calendar' and "
        "'statistics', and 'pairs' where held-out rows show a gain; 'arithmetic' is tried by effort='high'. "
        "False is none, and also reads an ordered "
        "category as an unordered one.",
        "class_weight": "A factor on the weight of each class's rows, in eval sets too. 'balanced' gives "
        "every class the same total weight.",
        "quantile": "The level for the 'quantile' loss, or its levels in ascending order; None is 0.5. For "
        "'huber', the share of the residuals that are squared; None is 0.9.",
        "tweedie_power": "The power for the 'tweedie' loss, from Poisson's 1 to gamma's 2. None is 1.5.",
    },
    "Monitoring": {
        "cv": "The folds on which a fit measures itself: their number, the share of the rows in one "
        "hold-out, a splitter, or row numbers. None leaves them to the size of the table, and runs none if "
        "`n_estimators` is given.",
        "eval_metric": "What is measured after each round. None is the loss's own metric. A function takes "
        "`(y, prediction, weight)`, and `qid` for a ranker, and returns a number. Lower is better unless "
        "it has `greater_is_better = True`. A scikit-learn scorer brings its own direction.",
        "early_stopping_rounds": "Stop once the last metric on the last set of rows has not improved for "
        "this many rounds, and cut the model to the best round.",
        "validation_fraction": "The share of the rows that early stopping holds out. None is 0.1 without an "
        "`eval_set`, and no rows with one.",
        "callbacks": "Functions that are given a `Progress` after each round. Returning True stops the fit.",
        "verbose": "Whether to show a progress bar. None shows it for a long fit at a terminal or in a "
        "notebook. An integer from 2 prints a line every that many rounds in its place.",
    },
    "Where it runs": {
        "device": "Where to train. 'auto' is the GPU if there is one. The model is the same on any device.",
        "kernels": "'tuned' is Numba or CUDA code. 'reference' is the plain array code that specifies it, "
        "which gives the same model slowly and compiles no loops of its own.",
        "n_jobs": "The number of CPU threads. None or -1 is every core that the process may use, and -2 is "
        "all but one. The model does not depend on it.",
    },
}

ATTRIBUTES = {
    "parameters_": "The parameters that the fit used, with those left to the data filled in.",
    "cv_score_": "The loss's own metric on held-out rows, as a mean over the folds that the fit ran to "
    "choose its parameters. None if it ran none.",
    "members_": "After effort='high', a dict for each member, with its name, weight, cv_score, rounds and "
    "parameters. Otherwise None.",
    "n_estimators_": "The number of rounds in the model.",
    "best_iteration_": "With early stopping, the best round, counted from 0, which is the model's last. "
    "Otherwise None.",
    "best_score_": "With early stopping, the value at that round of the metric that it followed. Otherwise "
    "None, as in a model of format version 1.",
    "evals_result_": "Each metric after each round of the latest fit, as `evals_result_[rows][metric]`. "
    "`rows` is 'validation_0' and so on, 'held_out' or 'training'.",
    "feature_importances_": "Each feature's share of the gain of all splits.",
    "n_features_in_": "The number of columns in the training table.",
    "feature_names_in_": "Their names. It exists only after a fit on named columns.",
    "classes_": "The labels, in the order of the columns of `predict_proba`.",
    "device_": "Where the model was fitted, and where it predicts large tables.",
    "model_": "The trees and columns in internal form, which may change. `trees_table()` is the stable view.",
}


class Entry(NamedTuple):
    name: str
    group: str
    default: Any
    allowed: str
    meaning: str


def parameter_entries(estimator: type) -> list[Entry]:
    declared = {field.name: field for field in fields(estimator)}
    return [
        Entry(name, group, declared[name].default, allowed_for(declared[name]).description, meaning)
        for group, meanings in MEANINGS.items()
        for name, meaning in meanings.items()
        if name in declared
    ]


def attribute_names(estimator: type) -> list[str]:
    """Those that scikit-learn's convention marks as fitted, be they properties or only annotated."""
    annotated = (name for base in estimator.__mro__ for name in inspect.get_annotations(base))
    return sorted({name for name in (*dir(estimator), *annotated) if name[0] != "_" and name[-1] == "_"})


def documented(estimator: Estimator) -> Estimator:
    """Add the parameters and attributes to a class's docstring, in the layout that scikit-learn reads."""
    parameters = [
        _item(f"{entry.name} : {entry.allowed}, default={entry.default!r}", entry.meaning)
        for entry in parameter_entries(estimator)
    ]
    names = attribute_names(estimator)
    attributes = [_item(name, meaning) for name, meaning in ATTRIBUTES.items() if name in names]
    summary = inspect.cleandoc(estimator.__doc__ or "")
    estimator.__doc__ = "\n".join(
        [summary, "\nParameters\n----------", *parameters, "\nAttributes\n----------", *attributes]
    )
    return estimator


def _item(heading: str, meaning: str) -> str:
    return f"{heading}\n{textwrap.indent(textwrap.fill(meaning, 84), '    ')}"
