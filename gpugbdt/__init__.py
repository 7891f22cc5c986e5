"""Gradient-boosted trees that give the same model on a CPU and a GPU."""

from gpugbdt.estimators.classifier import GBDTClassifier
from gpugbdt.estimators.regressor import GBDTRegressor

__all__ = ["GBDTClassifier", "GBDTRegressor"]
