"""The same data, parameters and seed give the same bits, wherever they are worked out."""

import array_api_strict
import numpy as np
import pytest
from scipy import sparse

from gpugbdt import GBDTRegressor
from tests.drawing import LONG, SHORT, Case, draw_case, seeds
from tests.models import EXACT, assert_same_model

REFERENCE = {"device": "cpu", "kernels": "reference"}


def answers(model, X):
    methods = ("apply", "predict", "decision_function", "predict_proba")
    return {method: getattr(model, method)(X) for method in methods if hasattr(model, method)}


def assert_agree(case, backends, convert=np.asarray):
    """Every backend, given the converted tables, matches the reference on the plain ones."""
    X_new = np.concatenate([case.X[:100], case.X_new])
    expected = case.fit(REFERENCE)
    expected_answers = answers(expected, X_new)
    for backend in backends:
        try:
            model = case.fit(backend, convert(case.X))
            assert_same_model(expected, model)
            for method, answer in answers(model, convert(X_new)).items():
                np.testing.assert_array_equal(answer, expected_answers[method], err_msg=method, strict=True)
        except AssertionError as error:
            error.add_note(f"{backend} on {case.X.dtype} {case.X.shape}, {case.parameters}")
            raise
    return expected


@pytest.mark.parametrize("seed", seeds(24))
def test_small_tables(seed, backends, precision):
    assert_agree(draw_case(seed), backends[1:])


@pytest.mark.parametrize("seed", seeds(4))
def test_tables_of_several_blocks(seed, backends, precision):
    assert_agree(draw_case(seed, rows=LONG), backends[1:])


@pytest.mark.parametrize("seed", seeds(12))
def test_categories(seed, backends, precision):
    assert_agree(draw_case(seed, levels=(2, 7, 33, 300)), backends[1:])


@pytest.mark.parametrize("seed", seeds(2))
def test_thousands_of_levels(seed, backends, precision):
    assert_agree(draw_case(seed, rows=LONG, levels=(5, 4000)), backends[1:])


@pytest.mark.parametrize("seed", seeds(6))
def test_sparse_tables_give_the_dense_model(seed, backends, precision):
    case = draw_case(seed, rows=LONG if seed % 6 == 5 else SHORT, zeros=(0.5, 0.9)[seed % 2])
    assert_agree(case, backends, (sparse.csr_array, sparse.csc_matrix, sparse.coo_array)[seed % 3])


def plain_case(X, y, **parameters):
    return Case(GBDTRegressor, X, y, None, X[-20:], EXACT | {"n_estimators": 2} | parameters)


def test_sums_too_large_for_32_bits(backends):
    """One bin gets more than 2^17 rows, whose narrow gradients all lie near the largest."""
    X = np.random.default_rng(0).integers(100, size=(140_001, 2)).astype(np.float32)
    X[:, 0] = X[:, 0] < 3
    y = 1.99 - 0.05 * X[:, 0] - 1e-4 * X[:, 1]
    model = assert_agree(plain_case(X, y, max_depth=2, base_score=0.0, learning_rate=1.99), backends[1:])
    assert model.trees_table()["feature"][0] == 0


def test_a_tree_that_is_one_long_chain(backends):
    """Each split peels off the largest target, so the depth passes that of any planned tree."""
    X = np.arange(24.0)[:, None]
    model = assert_agree(plain_case(X, 3.0 ** X[:, 0], max_depth=None, base_score=0.0), backends[1:])
    assert max(rule.count(" and ") for rule in model.rules()) >= 20


def test_the_most_bins(backends):
    X = np.random.default_rng(0).normal(size=(70_001, 1))
    X[::9] = np.nan
    model = assert_agree(
        plain_case(X, np.nan_to_num(X[:, 0]) ** 3, max_depth=2, max_bin=65_535), backends[1:]
    )
    assert len(model.rules()) == 4


@pytest.mark.parametrize("growth", [{"max_depth": 11}, {"max_depth": None, "max_leaf_nodes": 700}], ids=str)
def test_levels_of_hundreds_of_nodes(backends, growth):
    X = np.random.default_rng(0).integers(6, size=(3001, 4)).astype(np.float32)
    case = plain_case(X, X @ [1.0, 1.1, 1.2, 1.3], max_bin=8, n_estimators=1, **growth)
    assert len(assert_agree(case, backends[1:]).rules()) >= 700


def test_the_draws_split_thousands_of_levels():
    models = [draw_case(seed, rows=LONG, levels=(5, 4000)).fit({"device": "cpu"}) for seed in range(2)]
    assert max(np.diff(model.model_.forest.category_starts).max() for model in models) > 1000 // 32


def test_the_draws_reach_every_kind_of_split():
    """Agreement on trees that never split would prove nothing."""
    cases = [draw_case(seed, levels=(2, 7, 33, 300)) for seed in range(12)]
    tables = [case.fit(REFERENCE).trees_table() for case in cases]
    nodes = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    on_levels = (nodes["left"] >= 0) & np.isnan(nodes["threshold"])
    for kind in (on_levels, np.isfinite(nodes["threshold"])):
        assert min(np.sum(kind & nodes["missing_left"]), np.sum(kind & ~nodes["missing_left"])) >= 10


@pytest.mark.parametrize("seed", seeds(6))
def test_policy_code_keeps_to_the_array_api(seed):
    def on_device(array):
        device = array_api_strict.Device("device1")
        return None if array is None else array_api_strict.asarray(array, device=device)

    case = draw_case(seed, rows=(33, 97))
    expected = assert_agree(case, [REFERENCE], on_device)
    moved = case._replace(X=on_device(case.X), y=on_device(case.y), weights=on_device(case.weights))
    assert_same_model(expected, moved.fit(REFERENCE))


def test_no_seed_means_seed_zero():
    case = draw_case(0, rows=(255,))
    sampled = case.parameters | {"subsample": 0.5}
    unseeded, zero, one = (
        case._replace(parameters=sampled | {"random_state": seed}).fit(REFERENCE) for seed in (None, 0, 1)
    )
    assert_same_model(unseeded, zero)
    with pytest.raises(AssertionError):
        assert_same_model(zero, one)
