"""Metrics for real targets, as a fit reports them, against scikit-learn's."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics

from tests.metrics.reporting import reported


def huber(y, predictions, sample_weight):
    quantile, repeated = (
        partial(np.quantile, method="averaged_inverted_cdf"),
        y.repeat(np.rint(3 * sample_weight).astype(int)),
    )
    deviations = abs(repeated - quantile(repeated, 0.5))
    delta, sizes = quantile(deviations[deviations > 0], 0.83), abs(y - predictions)
    return np.average(
        np.where(sizes < delta, sizes**2 / 2, delta * (sizes - delta / 2)), weights=sample_weight
    )


@pytest.mark.parametrize("loss", ["squared_error", "tweedie"])
def test_regression(backend, loss):
    oracles = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "huber": huber,
        "quantile": partial(metrics.mean_pinball_loss, alpha=0.83),
        "poisson": metrics.mean_poisson_deviance,
        "gamma": metrics.mean_gamma_deviance,
        "tweedie": partial(metrics.mean_tweedie_deviance, power=1.3),
    }
    found, model, rows = reported(loss, list(oracles), backend, quantile=0.83, tweedie_power=1.3)
    predictions = model.predict(rows.X)
    expected = {
        name: oracle(rows.y, predictions, sample_weight=rows.sample_weight)
        for name, oracle in oracles.items()
    }
    assert found == pytest.approx(expected, rel=1e-9)


def test_several_quantiles_report_the_mean_of_their_losses(backend):
    found, model, rows = reported("quantiles", None, backend)
    losses = [
        metrics.mean_pinball_loss(rows.y, column, alpha=level, sample_weight=rows.sample_weight)
        for level, column in zip(model.quantile, model.predict(rows.X).T, strict=True)
    ]
    assert found == pytest.approx({"quantile": np.mean(losses)})
