from gpugbdt.backends.reference.losses import ReferenceLosses


class CpuLosses(ReferenceLosses):
    def __init__(self, n_threads):
        self.n_threads = n_threads
