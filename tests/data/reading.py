"""What the tests of input share."""

import numpy as np

from gpugbdt import GBDTRegressor
from gpugbdt.arrays import to_host
from gpugbdt.data.schema import Schema
from gpugbdt.data.table import dense_blocks
from tests.models import EXACT


def cells(schema, X):
    """The floats that the trees see."""
    return np.concatenate([to_host(block) for block in dense_blocks(schema.read(X))])


def own_cells(X, categorical_features=None):
    return cells(Schema.infer(X, categorical_features), X)


def exact_tree(backend, **parameters):
    return GBDTRegressor(**{"n_estimators": 1, "max_depth": 4, **EXACT, **backend, **parameters})
