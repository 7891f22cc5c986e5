"""Each loss against finite differences of its definition."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

from gpugbdt.arithmetic.loss_formulas import huber_derivatives
from gpugbdt.backends.reference.losses import ReferenceLosses
from gpugbdt.losses.classification import Exponential, Logistic, Softmax
from gpugbdt.losses.line_search import AbsoluteError, Quantile
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.regression import Gamma, Poisson, Shares, SquaredError, Tweedie
from gpugbdt.workers.reducer import Reducer

RANDOM = np.random.default_rng(0)
REALS, FLAGS = RANDOM.gamma(2, size=(1, 61)), RANDOM.integers(2, size=(1, 61)) * 1.0
SMOOTH = [
    (SquaredError(), REALS, lambda f, y: (f - y) ** 2 / 2),
    (Poisson(), REALS, lambda f, y: np.exp(f) - y * f),
    (Gamma(), REALS, lambda f, y: f + y * np.exp(-f)),
    (Tweedie(power=1.3), REALS, lambda f, y: np.exp(0.7 * f) / 0.7 + y * np.exp(-0.3 * f) / 0.3),
    (Logistic(), FLAGS, lambda f, y: np.logaddexp(0, f) - y * f),
    (Shares(), REALS / (1 + REALS), lambda f, y: np.logaddexp(0, f) - y * f),
    (Exponential(), FLAGS, lambda f, y: np.exp((1 - 2 * y) * f)),
]
KINKED = [
    (AbsoluteError(), REALS, lambda f, y: abs(f - y) / 2),
    (Quantile((0.8,)), REALS, lambda f, y: np.maximum(0.8 * (y - f), 0.2 * (f - y))),
]
SCORES, STEP = RANDOM.normal(size=(1, 61)), 1e-4


def differences(definition, targets):
    below, at, above = (definition(SCORES + step, targets) for step in (-STEP, 0, STEP))
    return (above - below) / (2 * STEP), (above - 2 * at + below) / STEP**2


@pytest.mark.parametrize(("loss", "targets", "definition"), SMOOTH)
def test_derivatives_of_smooth_losses(loss, targets, definition):
    np.testing.assert_allclose(loss.derivatives(SCORES, targets), differences(definition, targets), atol=1e-5)


@pytest.mark.parametrize(("loss", "targets", "definition"), KINKED)
def test_kinked_losses_fit_their_gradient_with_unit_hessians(loss, targets, definition):
    gradients, hessians = loss.derivatives(SCORES, targets)
    np.testing.assert_allclose(gradients, differences(definition, targets)[0], atol=1e-8)
    assert np.all(hessians == 1)


def test_gradient_of_huber():
    def huber(f, y):
        return np.where(abs(f - y) < 1.5, (f - y) ** 2 / 2, 1.5 * (abs(f - y) - 0.75))

    np.testing.assert_allclose(
        huber_derivatives(SCORES, REALS, 1.5)[0], differences(huber, REALS)[0], atol=1e-6
    )


@pytest.mark.parametrize("has_offsets", [False, True])
@pytest.mark.parametrize(
    ("loss", "targets", "definition"),
    [
        *SMOOTH,
        *KINKED,
        (
            Softmax(3),
            FLAGS + (REALS > 2),
            lambda f, y: logsumexp(f, 0) - np.take_along_axis(f, y.astype(int), 0),
        ),
    ],
)
def test_no_constant_beats_the_start(loss, targets, definition, has_offsets):
    random = np.random.default_rng(1)
    weights, offsets = random.random(61), random.normal(1, 2, (loss.n_outputs, 61)) * has_offsets
    start = loss.best_constant(
        Outcomes(targets, weights, offsets if has_offsets else None, None, ReferenceLosses(), Reducer())
    )

    def total(constant):
        return np.sum(weights * definition(offsets + constant[:, None], targets))

    assert total(start) <= minimize(total, start + 0.3, method="Nelder-Mead", tol=1e-9).fun + 1e-8
