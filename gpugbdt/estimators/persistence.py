"""Saving and pickling, which hold the same state and check it in the same way."""

import os
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from gpugbdt.estimators.fitted import FittedEstimator
from gpugbdt.estimators.parameters import allowed_for
from gpugbdt.losses.survival import SurvivalLoss
from gpugbdt.model.saving import describe_classes, describe_model, model_from
from gpugbdt.model.saving_json import (
    ModelFileError,
    Unsaved,
    expect,
    from_plain,
    member,
    read_json,
    to_plain,
    write_json,
)
from gpugbdt.porting.files import advice_on_file
from gpugbdt.runs.strategy import TREE_PER_OUTPUT

if TYPE_CHECKING:
    from gpugbdt.estimators.any_estimator import AnyEstimator
else:
    AnyEstimator = Any

ESTIMATORS = ("GBDTRegressor", "GBDTClassifier", "GBDTRanker", "GBDTSurvival")

CODE_PARAMETERS = ("loss", "eval_metric", "callbacks", "cv")

RECORDS_OF_FIT: dict[str, tuple[type, ...]] = {
    "parameters_": (dict,),
    "evals_result_": (dict,),
    "best_iteration_": (int, type(None)),
    "best_score_": (float, type(None)),
    "cv_score_": (float, type(None)),
    "members_": (list, type(None)),
}
"""What a file keeps beside the model and its device, with their types."""


_types_by_name: dict[str, Any] = {}


class Persistence(FittedEstimator):
    def __init_subclass__(cls, **options: Any) -> None:
        """The estimators are built on this module, so `load` cannot import them."""
        super().__init_subclass__(**options)
        if cls.__name__ in ESTIMATORS:
            _types_by_name.setdefault(cls.__name__, cls)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON that `gpugbdt.load` reads. If this fails, an earlier file stays whole."""
        document = describe_model(self._model)
        trees, state = document.pop("trees"), vars(self)
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        if isinstance(given["random_state"], np.random.RandomState | np.random.Generator):
            given["random_state"] = self.parameters_["random_state"]
        try:
            if document["classes"] is not None:
                document["classes"] = describe_classes(document["classes"])
            document |= {
                "estimator": next(
                    base.__name__ for base in type(self).__mro__ if base.__name__ in ESTIMATORS
                ),
                "parameters": {name: to_plain(value) for name, value in given.items()},
                "device": self._saved_device,
                "fit": {name: to_plain(state[name]) for name in RECORDS_OF_FIT if name in state},
                "trees": trees,
            }
            _estimator_from(document)
            write_json(document, path)
        except ModelFileError as error:
            raise ModelFileError(f"Cannot save the model to {os.fspath(path)}: {error}") from error

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "model_" in state:
            state["model_"] = describe_model(self.model_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "model_" in state:
            try:
                state = _with_later_records(state) | {"model_": model_from(state["model_"])}
            except ModelFileError as error:
                raise ModelFileError(f"Cannot unpickle the model: {error}") from error
        super().__setstate__(state)


def load(path: str | os.PathLike[str]) -> AnyEstimator:
    """The estimator that `save` wrote. The file is checked in full, and nothing in it is run."""
    try:
        return _estimator_from(read_json(path))
    except ModelFileError as error:
        raise ModelFileError(f"Cannot load {os.fspath(path)}: {advice_on_file(path) or error}") from error


def _estimator_from(document: Any) -> Any:
    model, name = model_from(document), member(document, "estimator", str)
    expect(name in ESTIMATORS, f'"estimator" must be one of {", ".join(ESTIMATORS)}')
    estimator = _types_by_name[name]()
    kinds = is_classifier(estimator), name == "GBDTSurvival"
    has_kinds = model.classes is not None, isinstance(model.loss, SurvivalLoss)
    expect(kinds == has_kinds, f"a {name} cannot have this loss")

    allowed = {field.name: allowed_for(field) for field in fields(estimator)}
    for parameter, plain in member(document, "parameters", dict).items():
        expect(parameter in allowed, f"a {name} has no parameter {parameter!r}")
        value = from_plain(plain)
        expect(
            (parameter in CODE_PARAMETERS and _holds_code(value)) or _accepts(allowed[parameter], value),
            f"{parameter} must be {allowed[parameter].description}, not {value!r:.80}",
        )
        setattr(estimator, parameter, value)
    # A warm start needs every record, so one that the file lacks gets what a plain fit would have left.
    given = {field.name: getattr(estimator, field.name) for field in fields(estimator)}
    records: dict[str, Any] = {"parameters_": {}, "evals_result_": {}, "best_iteration_": None}
    for record, plain in member(document, "fit", dict).items():
        value = records[record] = from_plain(plain)
        expect(type(value) in RECORDS_OF_FIT.get(record, ()), f'"fit" cannot have {record} = {value!r:.80}')
    records = _with_later_records(records)
    vars(estimator).update(records, parameters_=given | records["parameters_"])
    estimator.model_, estimator._saved_device = model, member(document, "device", str)
    return estimator


def _with_later_records(records: dict[str, Any]) -> dict[str, Any]:
    """A fit of format version 1 had no folds, derived columns, vector leaves or sampling by gradient."""
    later = {"cv": None, "derived_features": False, "multi_strategy": TREE_PER_OUTPUT}
    parameters = later | {"sampling_method": "uniform"} | records["parameters_"]
    return dict.fromkeys(("best_score_", "cv_score_", "members_")) | records | {"parameters_": parameters}


def _accepts(allowed: Any, value: Any) -> bool:
    try:
        return bool(allowed.accepts(value))
    except (OverflowError, TypeError):
        return False


def _holds_code(value: Any) -> bool:
    items = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
    )
    return any(isinstance(item, Unsaved) for item in items)
