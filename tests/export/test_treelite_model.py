"""The exported model, run by Treelite and compiled by TL2cgen."""

import numpy as np
import pytest

from gpugbdt.export import to_treelite
from tests.export.cases import NEEDS_RAW, columns, every_case, fitted, predictions, probes, raw_scores

treelite = pytest.importorskip("treelite")


def run(exported, X):
    return columns(treelite.gtil.predict(exported, X, nthread=1))


@every_case
def test_it_predicts_alike_in_a_batch_and_row_by_row(case):
    model = fitted(case)
    X = probes(model)
    X[::7, :3] = np.copysign(np.inf, X[::7, :3])
    np.testing.assert_allclose(run(to_treelite(model, raw=True), X), raw_scores(model, X), atol=1e-13)
    if case in NEEDS_RAW:
        with pytest.raises(ValueError, match=NEEDS_RAW[case]):
            to_treelite(model)
        return
    exported = treelite.Model.deserialize_bytes(to_treelite(model).serialize_bytes())
    np.testing.assert_allclose(run(exported, X), predictions(model, X), rtol=1e-6)
    alone = [run(exported, row[None, :])[0] for row in X[::10]]
    np.testing.assert_array_equal(alone, run(exported, X)[::10])


@pytest.mark.parametrize("case", ["exponential", "classes"])
def test_it_compiles_to_c(tmp_path, case):
    tl2cgen = pytest.importorskip("tl2cgen")
    model = fitted(case)
    X = probes(model)
    # TL2cgen takes a float64 whose low 32 bits are all set for a missing value.
    X = X[np.all(X.view(np.uint64).astype(np.uint32) != 2**32 - 1, axis=1)]
    tl2cgen.export_lib(to_treelite(model), toolchain="gcc", libpath=tmp_path / "model.so")
    found = tl2cgen.Predictor(tmp_path / "model.so", nthread=1).predict(tl2cgen.DMatrix(X, dtype="float64"))
    np.testing.assert_allclose(columns(found), predictions(model, X), rtol=1e-6)
