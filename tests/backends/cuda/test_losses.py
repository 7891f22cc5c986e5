"""What is particular to the CUDA primitives of losses and metrics."""

import numpy as np
import pytest

from gpugbdt.arithmetic.fixed_point import exact_sum
from gpugbdt.arrays import to_host
from gpugbdt.backends.cuda.losses import CudaLosses
from gpugbdt.workers.reducer import ALONE


@pytest.mark.parametrize("shape", [(0,), (1,), (5000,), (3, 777)])
@pytest.mark.parametrize("scale", [0.0, 1e-300, 1.0, 1e200])
def test_exact_sums_equal_the_array_code(cuda, shape, scale):
    values = scale * np.random.default_rng(0).standard_cauchy(shape[::-1]).T
    for n_rows in (shape[-1] + 1, 2**31):
        found = CudaLosses(cuda).exact_sum(cuda.upload(values), n_rows, ALONE)
        np.testing.assert_array_equal(to_host(found), exact_sum(values, n_rows, ALONE), strict=True)
