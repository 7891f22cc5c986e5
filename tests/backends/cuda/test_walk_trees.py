"""What is particular to prediction in CUDA."""

import numpy as np
import pytest

from gpugbdt import GBDTRegressor
from gpugbdt.backends.cuda.walk_trees import MAX_STAGED_BYTES
from tests.backends.cuda.test_trees import table
from tests.models import EXACT


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_predictions_when_only_some_features_are_staged(cuda, dtype):
    X, y = table(400, 600)
    model = GBDTRegressor(device="cpu", n_estimators=40, max_depth=5, **EXACT | {"max_features": 1}).fit(X, y)
    assert np.count_nonzero(model.feature_importances_) > MAX_STAGED_BYTES // (128 * 4)
    on_cpu, model.device, model._saved_device = model.predict(X), "cuda", "cuda"
    np.testing.assert_array_equal(model.predict(X.astype(dtype)), on_cpu)
