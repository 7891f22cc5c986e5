"""For editors and type checkers alone: the type of an estimator whose kind only its file knows."""

from gpugbdt.estimators.classifier import GBDTClassifier
from gpugbdt.estimators.ranker import GBDTRanker
from gpugbdt.estimators.regressor import GBDTRegressor
from gpugbdt.estimators.survival import GBDTSurvival


class AnyEstimator(GBDTRegressor, GBDTClassifier, GBDTSurvival, GBDTRanker):  # type: ignore[misc]
    """It has the methods of every kind. With a union, a type checker would refuse `predict_proba`."""
