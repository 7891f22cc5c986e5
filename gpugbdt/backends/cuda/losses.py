from gpugbdt.backends.reference.losses import ReferenceLosses


class CudaLosses(ReferenceLosses):
    def __init__(self, runtime):
        self.runtime = runtime
