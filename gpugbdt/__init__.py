"""Gradient-boosted trees that give the same model on a CPU and a GPU."""

from gpugbdt import export
from gpugbdt.estimators.classifier import GBDTClassifier
from gpugbdt.estimators.cross_validation import CrossValidation, cross_validate
from gpugbdt.estimators.persistence import ModelFileError, load
from gpugbdt.estimators.ranker import GBDTRanker
from gpugbdt.estimators.regressor import GBDTRegressor
from gpugbdt.estimators.survival import GBDTSurvival
from gpugbdt.importing.estimator import import_model
from gpugbdt.inputs.dataset import Dataset
from gpugbdt.tables.text import ColumnWarning

__version__ = "0.1.0"

__all__ = [
    "ColumnWarning",
    "CrossValidation",
    "Dataset",
    "GBDTClassifier",
    "GBDTRanker",
    "GBDTRegressor",
    "GBDTSurvival",
    "ModelFileError",
    "cross_validate",
    "export",
    "import_model",
    "load",
]
