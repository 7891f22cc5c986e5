import array_api_compat.numpy

from gpugbdt.backends.cpu.losses import CpuLosses
from gpugbdt.backends.cpu.shap_values import shap_values
from gpugbdt.backends.reference.backend import ReferenceBackend


class CpuBackend(ReferenceBackend):
    def __init__(self, n_threads):
        super().__init__("cpu", array_api_compat.numpy, "cpu", n_threads)

    def loss_primitives(self):
        return CpuLosses(self.n_threads)

    def shap_values(self, forest, block, interactions):
        return shap_values(forest, self.asarray(block), interactions, self.n_threads)
