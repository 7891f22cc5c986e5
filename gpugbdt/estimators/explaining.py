from gpugbdt.estimators.fitted import FittedEstimator


class Explaining(FittedEstimator):
    pass
