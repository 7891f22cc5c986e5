"""The metrics that a fit reports."""

import numpy as np

from gpugbdt import Dataset
from tests.losses.cases import case


def reported(loss, names, backend, **parameters):
    """The last round's metrics on new, weighted rows with gaps, and the model and those rows."""
    model, X, y, extra = case(loss, eval_metric=names, **backend | parameters)
    _, new_X, new_y, new_extra = case(loss, n_rows=150, seed=1)
    new_X[::7, 0] = np.nan
    weights = (new_extra.get("qid", np.arange(150)) % 4) / 3
    model.fit(X, y, **extra, eval_set=[Dataset(new_X, new_y, sample_weight=weights, **new_extra)])
    found = {name: values[-1] for name, values in model.evals_result_["validation_0"].items()}
    return found, model, Dataset(new_X, new_y, sample_weight=weights, **new_extra)
