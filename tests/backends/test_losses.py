"""The primitives of losses and metrics, against NumPy and against the reference."""

import numpy as np
import pytest
from scipy.special import softmax

from gpugbdt.arrays import to_host
from gpugbdt.backends.cpu import losses as cpu_losses
from gpugbdt.backends.loss_interface import Function, Grouped
from gpugbdt.backends.reference.losses import ReferenceLosses
from gpugbdt.backends.selection import select_backend
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.workers.reducer import Reducer
from tests.workers.test_fits import on_workers


@pytest.fixture
def place(backend, monkeypatch):
    monkeypatch.setattr(cpu_losses, "MIN_THREAD_ROWS", 16)
    chosen = select_backend(backend["device"], backend["kernels"], 3)
    with chosen.activate():
        yield chosen


def quantiles(place, values, groups, n_groups, masses, levels, total_rows, reducer):
    values, groups, levels = (
        place.asarray(np.ascontiguousarray(array)) for array in (values, groups, levels)
    )
    grouped = Grouped(values, groups, n_groups, None if masses is None else place.asarray(masses), total_rows)
    return to_host(place.loss_primitives().quantiles(grouped, levels, reducer))


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (Function.EXP, np.linspace(-40, 40, 999)),
        (Function.LOG, 10 ** np.linspace(-60, 60, 999)),
        (Function.SIGMOID, np.linspace(-40, 40, 999)),
    ],
)
def test_functions_are_the_same_everywhere(place, function, values):
    values = values.reshape(-1, 3)
    results = to_host(place.loss_primitives().apply(function, place.asarray(values).T))
    np.testing.assert_array_equal(results, ReferenceLosses().apply(function, values.T))


@pytest.mark.parametrize("shape", [(3, 1), (10, 7), (4, 500)])
def test_softmax_is_accurate_and_the_same_everywhere(place, shape):
    scores = np.random.default_rng(0).normal(0, 5, shape[::-1])
    results = to_host(place.loss_primitives().softmax(place.asarray(scores).T))
    np.testing.assert_allclose(results, softmax(scores.T, axis=0), rtol=1e-11)
    np.testing.assert_array_equal(results, ReferenceLosses().softmax(scores.T))


def drawn_groups(seed, n_rows, n_groups):
    random = np.random.default_rng(seed)
    spread = random.normal(size=n_rows) * 10.0 ** random.integers(-30, 30, n_rows)
    tied = random.integers(-2, 3, n_rows) * random.choice([-1.0, 1.0], n_rows)
    values = np.stack([spread, tied, 1e9 + random.random(n_rows) * 1e-5])
    groups = random.integers(-1, max(1, n_groups - 1), values.shape).astype(np.int32)
    return values, groups, random.integers(0, 4, n_rows), random.permutation([0.5, 0.25, 0.875])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("n_rows", "n_groups"), [(1, 1), (70, 20), (1300, 6)])
def test_quantiles_are_those_of_the_repeated_rows(place, n_rows, n_groups, is_weighted):
    values, groups, masses, levels = drawn_groups(n_rows, n_rows, n_groups)
    found = quantiles(
        place, values, groups, n_groups, masses if is_weighted else None, levels, n_rows, Reducer()
    )
    for output, group in np.ndindex(found.shape):
        members = np.repeat(values[output], (groups[output] == group) * (masses if is_weighted else 1))
        expected = np.quantile(members, levels[output], method="averaged_inverted_cdf") if len(members) else 0
        assert found[output, group] == pytest.approx(expected, rel=3e-16, abs=0)


def test_workers_find_the_quantiles_of_one_machine(place):
    values, groups, masses, levels = drawn_groups(5, 200, 4)
    spans = [slice(0, 150), slice(150, 150), slice(150, 200)]

    def work(reducer):
        rows = spans[reducer.rank]
        return quantiles(place, values[:, rows], groups[:, rows], 4, masses[rows], levels, 200, reducer)

    whole = quantiles(place, values, groups, 4, masses, levels, 200, Reducer())
    for found in on_workers(work, 3):
        np.testing.assert_array_equal(found, whole)


@pytest.mark.parametrize("sizes", [(1, 2, 31, 32, 33, 100), (9000, 3)])
def test_rows_are_ranked_by_query_then_score_then_row(place, sizes):
    random = np.random.default_rng(0)
    ids = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    scores = random.integers(-9, 9, len(ids)) * random.choice([-1.0, 1.0], len(ids))
    primitives = place.loss_primitives()
    outcomes = Outcomes(place.asarray(scores[None]), None, None, place.asarray(ids), primitives, Reducer())
    ranked = primitives.rank_rows(place.asarray(scores), outcomes.queries)
    np.testing.assert_array_equal(to_host(ranked), np.lexsort((-scores, ids)))


@pytest.mark.parametrize("size", [0, 1, 300])
def test_running_sums_keep_small_terms_beside_large_ones(place, size):
    values = 10 ** np.linspace(-25, 5, size) * (np.arange(size) % 7 != 3)
    sums = to_host(place.loss_primitives().running_sums(place.asarray(values)))
    np.testing.assert_array_equal(sums, ReferenceLosses().running_sums(values))
    np.testing.assert_allclose(sums, np.cumulative_sum(values, include_initial=True), rtol=1e-12)
