from gpugbdt.backends.loss_interface import LossPrimitives


class ReferenceLosses(LossPrimitives):
    pass
