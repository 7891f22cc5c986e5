"""What the tests of input share."""

import numpy as np

from gpugbdt import GBDTRegressor
from gpugbdt.arrays import to_host
from gpugbdt.structures.table import dense_blocks
from gpugbdt.tables.inference import infer
from gpugbdt.tables.reader import TableReader
from gpugbdt.tables.sources import open_source
from tests.models import EXACT


def schema_of(X, categorical_features=None, weights=None):
    return infer(open_source(X), categorical_features, weights).schema


def cells(schema, X):
    """The floats that the trees see."""
    return np.concatenate([to_host(block) for block in dense_blocks(TableReader(schema).read(X))])


def own_cells(X, categorical_features=None):
    return cells(schema_of(X, categorical_features), X)


def exact_tree(backend, **parameters):
    return GBDTRegressor(**{"n_estimators": 1, "max_depth": 4, **EXACT, **backend, **parameters})
