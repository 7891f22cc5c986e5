"""The package's own exponential."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import special

from gpugbdt.arithmetic import formulas


def test_exp_is_accurate():
    x = np.linspace(-40, 40, 20_001)
    assert_allclose(formulas.exp(x), np.exp(x), rtol=1e-12)
    assert_allclose(formulas.sigmoid(x), special.expit(x), rtol=1e-12)
    assert formulas.exp(np.zeros(1)) == 1


def test_exp_stays_positive_finite_and_in_order():
    values = formulas.exp(np.r_[-np.inf, np.linspace(-800, 800, 20_001), np.inf])
    assert values[0] > 0 and np.isfinite(values[-1])
    assert np.all(np.diff(values) >= 0)
