"""The package's own logarithm."""

import numpy as np

from gpugbdt.arithmetic import loss_formulas


def test_log_is_accurate():
    x = 10 ** np.linspace(-60, 60, 999)
    np.testing.assert_allclose(loss_formulas.log(x), np.log(x), rtol=2e-12, atol=1e-12)
