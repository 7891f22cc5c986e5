from gpugbdt.backends.loss_interface import LossPrimitives


class CpuLosses(LossPrimitives):
    def __init__(self, n_threads):
        self.n_threads = n_threads
