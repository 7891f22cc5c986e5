from gpugbdt.estimators.fitted import FittedEstimator


class Persistence(FittedEstimator):
    pass
