"""Which rows are held out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GroupShuffleSplit, KFold, PredefinedSplit, TimeSeriesSplit

from gpugbdt import GBDTClassifier, GBDTRanker, GBDTRegressor
from gpugbdt.fitting.splits import folds_of
from tests.fitting.reading import examples_of, held_out_rows

ROWS = np.arange(222)
X, CODES = ROWS[:, None] * 1.0, np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [200, 21, 1]))
STOPPING = {"early_stopping_rounds": 1, "validation_fraction": 0.25}


def test_the_share_held_out_is_of_each_class():
    first, second = (
        held_out_rows(GBDTClassifier(**STOPPING, random_state=seed), X, CODES) for seed in (0, 1)
    )
    assert np.bincount(CODES, first).tolist() == [50, 5, 0] and np.any(first != second)


@pytest.mark.parametrize(("kind", "name"), [(GBDTRanker, "qid"), (GBDTRegressor, "groups")])
def test_queries_and_groups_are_held_out_whole(kind, name):
    units = ROWS % 20
    is_held = held_out_rows(kind(**STOPPING, random_state=0), X, CODES, **{name: units})
    shares = np.bincount(units, is_held) / np.bincount(units)
    assert set(shares) == {0, 1} and shares.sum() in (4, 5)


def test_early_stopping_holds_out_the_last_fold_of_a_splitter():
    model = GBDTRegressor(**STOPPING, cv=TimeSeriesSplit(2))
    assert np.flatnonzero(held_out_rows(model, X, CODES)).tolist() == ROWS[148:].tolist()


@settings(max_examples=20)
@given(st.integers(2, 7), st.integers(0, 1000))
def test_folds_share_out_each_class_and_leave_it_a_row_to_train_on(n_folds, seed):
    folds = folds_of(n_folds, examples_of(GBDTClassifier(), X, CODES), seed)
    counts = np.array([np.bincount(CODES, fold.held_out) for fold in folds])
    assert len(folds) == n_folds and np.all(np.ptp(counts, axis=0) <= 2)
    assert counts.sum(axis=0).tolist() == [199, 20, 0]
    assert all(np.array_equal(fold.trained, ~fold.held_out) for fold in folds)


def test_the_only_count_above_0_is_never_held_out():
    y = np.c_[ROWS == 5, ROWS % 2]
    folds = folds_of(5, examples_of(GBDTRegressor(loss="poisson"), X, y), 0)
    assert not any(fold.held_out[5] for fold in folds)


@pytest.mark.parametrize("cv", [3, 0.3, GroupShuffleSplit(2, random_state=0)])
def test_no_fold_parts_a_group(cv):
    groups = np.array(list("abcdefghij"))[ROWS % 10]
    folds = folds_of(cv, examples_of(GBDTRegressor(), X, CODES, groups=groups), 0)
    assert folds and all(set(groups[trained]).isdisjoint(groups[held_out]) for trained, held_out in folds)


def test_a_list_numbers_the_given_rows_and_a_splitter_those_that_have_weight():
    examples, kept = examples_of(GBDTRegressor(), X, CODES, sample_weight=ROWS >= 22), ROWS[22:]
    for cv in ([(ROWS[:100], ROWS[100:])], PredefinedSplit(np.where(ROWS < 100, -1, 0))):
        assert kept[folds_of(cv, examples, 0)[0].held_out].tolist() == ROWS[100:].tolist()
    assert kept[folds_of(KFold(2), examples, 0)[0].held_out].tolist() == ROWS[22:122].tolist()


@pytest.mark.parametrize(
    ("model", "vectors", "message"),
    [
        (GBDTRegressor(), {"groups": [None, *ROWS[1:]]}, "groups must be present for every row, but row 0"),
        (GBDTRegressor(), {"groups": ROWS[:5]}, "groups has 5 values"),
        (GBDTRanker(), {"qid": ROWS // 10, "groups": ROWS % 2}, "groups cuts a query"),
        (GBDTRanker(cv=KFold(4)), {"qid": ROWS // 10}, "cv cuts a query"),
        (GBDTRegressor(cv=[([0, 1], [1, 2])]), {}, "row 1 is both"),
        (GBDTRegressor(cv=[([0], [1])]), {"sample_weight": ROWS > 5}, "no fold with rows of positive weight"),
        (GBDTRegressor(cv="time"), {}, "cv must be"),
    ],
)
def test_bad_folds_are_refused(model, vectors, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, CODES, **vectors)
