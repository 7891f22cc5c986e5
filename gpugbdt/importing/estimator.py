"""`import_model`: choosing a reader, and making an estimator of what it gives."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from gpugbdt.estimators.classifier import GBDTClassifier
from gpugbdt.estimators.persistence import AnyEstimator
from gpugbdt.estimators.ranker import GBDTRanker
from gpugbdt.estimators.regressor import GBDTRegressor
from gpugbdt.importing import from_lightgbm, from_xgboost, from_xgboost_binary
from gpugbdt.importing.foreign import Foreign
from gpugbdt.importing.trees import forest_of
from gpugbdt.losses.line_search import Huber, Quantile
from gpugbdt.losses.regression import Tweedie
from gpugbdt.model.model import Model
from gpugbdt.model.saving import describe_model, model_from
from gpugbdt.model.saving_json import ModelFileError
from gpugbdt.porting.files import BINARY_OBJECTIVE, ForeignFile, advice_on, foreign_file
from gpugbdt.runs.run import Fitted
from gpugbdt.runs.strategy import TREE_PER_OUTPUT, VECTOR_LEAVES
from gpugbdt.tables.cells import NUMBER, as_level, interpret
from gpugbdt.tables.schema import ColumnType, Schema
from gpugbdt.tables.tally import MANY_LEVELS, level_order


def import_model(source: Any, X: Any = None, *, has_offset: bool = False) -> AnyEstimator:
    """Our estimator with the trees of `source`: a fitted XGBoost, LightGBM or scikit-learn boosting model,
    or the path of an XGBoost or LightGBM file.

    `X` is the table that it was trained on, which is needed only for names and levels that the library has
    not kept. `has_offset` says that it was trained with `base_margin` or `init_score`, which no library
    records. Predictions then take that as `offset`.
    """
    if isinstance(source, bytes | bytearray) or (
        isinstance(source, str) and source.startswith(("tree\n", '{"'))
    ):
        raise TypeError(
            "import_model takes a model or the path of its file, not the file's content. Pass "
            "xgboost.Booster(model_file=bytearray(content)) or lightgbm.Booster(model_str=content)"
        )
    if not isinstance(source, str | os.PathLike):
        try:
            return _estimator(_from_object(source, X, has_offset), has_offset)
        except ValueError as error:
            raise ValueError(f"Cannot import this {type(source).__name__}: {error}") from error
    try:
        return _estimator(_from_file(Path(source), X), has_offset)
    except (OSError, ImportError):
        raise
    except Exception as error:  # Each library has an error of its own for a damaged file.
        cause = str(error).partition("\n")[0]
        raise ModelFileError(f"Cannot import {os.fspath(source)}: {cause}") from error


def _from_object(source: Any, X: Any, has_offset: bool) -> Foreign:
    # scikit-learn's ensembles are slow to import.
    from gpugbdt.importing import from_sklearn

    classes = {(base.__module__.partition(".")[0], base.__name__) for base in type(source).__mro__}
    if classes & {("xgboost", "Booster"), ("xgboost", "XGBModel")}:
        foreign = from_xgboost.from_object(source, X)
    elif classes & {("lightgbm", "Booster"), ("lightgbm", "LGBMModel")}:
        foreign = from_lightgbm.from_object(source, X)
    elif isinstance(source, from_sklearn.HISTOGRAM + from_sklearn.CLASSIC):
        if has_offset:
            raise ValueError("scikit-learn trains with no offset, so has_offset must be False")
        foreign = from_sklearn.from_object(source, X)
    else:
        raise TypeError(
            "import_model takes a model of XGBoost or LightGBM, the path of its file, or scikit-learn's "
            f"GradientBoosting or HistGradientBoosting, not {type(source).__name__}. From a pipeline or a "
            "search, pass the model inside: pipeline[-1] or search.best_estimator_"
        )
    return foreign.of_kind(get_tags(source).estimator_type) if isinstance(source, BaseEstimator) else foreign


def _from_file(path: Path, X: Any) -> Foreign:
    content = path.read_bytes()
    match foreign_file(content):
        case ForeignFile.XGBOOST:
            return from_xgboost.from_file(content, X)
        case ForeignFile.XGBOOST_BINARY:
            return from_xgboost_binary.from_file(
                path, content, BINARY_OBJECTIVE.findall(content)[0].decode(), X
            )
        case ForeignFile.LIGHTGBM:
            return from_lightgbm.from_file(content, X)
        case ForeignFile() as other:
            raise ValueError(advice_on(other))
    raise ValueError("it is no model of XGBoost or LightGBM. Files that `save` wrote open with gpugbdt.load")


def _column(levels: Any) -> tuple[ColumnType, np.ndarray | None]:
    """A column with its levels in our order, and the library's code of each."""
    if levels is None:
        return ColumnType(), None
    read = {code: interpret(level) for code, level in levels.items()}
    codes = sorted(read, key=lambda code: level_order(read[code][0]))
    kind = next((kind for _, kind in read.values() if kind), NUMBER)
    own = tuple(as_level(read[code][0]) for code in codes)
    return ColumnType(kind, own, is_recurring=0 < len(own) <= MANY_LEVELS), np.array(codes, np.int64)


def _model(foreign: Foreign, has_offset: bool) -> Model:
    loss, names = foreign.loss, None if foreign.names is None else tuple(map(str, foreign.names))
    columns, codes = zip(*(_column(foreign.levels.get(f)) for f in range(foreign.n_features)), strict=True)
    classes = None
    if loss.n_classes:
        classes = np.arange(loss.n_classes) if foreign.classes is None else foreign.classes
    model = Model(
        replace(Schema.of(names, columns), refuses_sparse=foreign.refuses_sparse),
        loss,
        # XGBoost's base_margin takes the place of its base score.
        np.zeros(loss.n_outputs) if has_offset else foreign.base_scores,
        forest_of(foreign.trees, loss.n_outputs, codes),
        classes,
        has_offset,
    )
    # The checks of a saved model, after which every backend may walk the trees.
    return model_from(describe_model(model))


def _estimator(foreign: Foreign, has_offset: bool) -> Any:
    model, loss = _model(foreign, has_offset), foreign.loss
    parameters: dict[str, Any] = foreign.parameters | {
        "n_estimators": model.forest.n_rounds,
        "derived_features": False,
        "multi_strategy": VECTOR_LEAVES if model.forest.has_vector_leaves else TREE_PER_OUTPUT,
    }
    if foreign.levels:
        parameters["categorical_features"] = [
            model.schema.names[feature] if model.schema.names else feature
            for feature in sorted(foreign.levels)
        ]
    if loss.name not in ("custom", "logistic", "softmax"):
        parameters["loss"] = loss.name
    if isinstance(loss, Quantile | Huber):
        parameters["quantile"] = loss.level if isinstance(loss, Huber) else loss.levels[0]
    if isinstance(loss, Tweedie):
        parameters["tweedie_power"] = loss.power
    kind = GBDTRanker if foreign.is_ranker else GBDTClassifier if loss.n_classes else GBDTRegressor
    estimator = kind(**parameters)
    return estimator._keep(Fitted(model, estimator._given(), "cpu", {}, None, None))
