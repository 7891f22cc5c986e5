"""Training on a Dask cluster, with the model of a single machine."""

from gpugbdt.extras import from_extra

with from_extra("dask"):
    from gpugbdt.dask.estimators import DaskGBDTClassifier, DaskGBDTRegressor, DaskGBDTSurvival
    from gpugbdt.dask.fitting import WorkerLostError

__all__ = ["DaskGBDTClassifier", "DaskGBDTRegressor", "DaskGBDTSurvival", "WorkerLostError"]
