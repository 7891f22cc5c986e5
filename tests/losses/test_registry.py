"""Losses as plain data."""

import json

import pytest

from gpugbdt.losses.line_search import Quantile
from gpugbdt.losses.registry import LOSSES, describe_loss, loss_from
from gpugbdt.losses.regression import Tweedie


@pytest.mark.parametrize(
    "loss", [*(kind() for kind in LOSSES.values()), Quantile((0.1, 0.9)), Tweedie(2, 1.2)]
)
def test_a_description_survives_json(loss):
    assert loss_from(json.loads(json.dumps(describe_loss(loss)))) == loss


@pytest.mark.parametrize(
    "damage",
    [{"name": "cubic"}, {"name": []}, {"power": 3.0}, {"link": "logit"}, {"n_outputs": 0}, {"more": 1}],
)
def test_a_damaged_description_is_refused(damage):
    with pytest.raises(ValueError, match="loss"):
        loss_from(describe_loss(Tweedie()) | damage)
