"""One small real table against the peers. `python -m bench.losses accuracy` runs them all."""

import pytest

from bench.losses import REAL_TABLES, Settings, mean_test_losses


@pytest.mark.parametrize(("name", "loss", "measure"), [row for row in REAL_TABLES if row[1] == "gamma"])
def test_the_test_loss_is_within_one_percent_of_the_better_peer(data_folder, name, loss, measure):
    pytest.importorskip("xgboost")
    pytest.importorskip("lightgbm")
    ours, *peers = mean_test_losses(name, loss, measure, Settings(trees=60, depth=4, threads=1))
    assert ours < 1.01 * min(peers)
