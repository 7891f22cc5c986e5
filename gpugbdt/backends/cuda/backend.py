from gpugbdt.backends.cuda.losses import CudaLosses
from gpugbdt.backends.cuda.shap_values import shap_values
from gpugbdt.backends.reference.backend import ReferenceBackend


class CudaBackend(ReferenceBackend):
    def __init__(self, runtime, n_threads):
        super().__init__(runtime.name, runtime.xp, None, n_threads)
        self.runtime = runtime

    def loss_primitives(self):
        return CudaLosses(self.runtime)

    def shap_values(self, forest, block, interactions):
        return shap_values(forest, self.asarray(block), interactions, self.runtime)
