from gpugbdt.backends.loss_interface import LossPrimitives


class CudaLosses(LossPrimitives):
    def __init__(self, runtime):
        self.runtime = runtime
