"""Derived columns in files and pickles, whole and damaged."""

import json
import pickle
import random

import pytest
from numpy.testing import assert_array_equal

from gpugbdt import GBDTClassifier, ModelFileError, load
from tests.features.cases import SETTINGS, derived_names, fitted, new_shops, shops
from tests.model.test_saving import ODD_VALUES, parent_of, paths_in
from tests.models import assert_same_model


@pytest.fixture
def document(tmp_path):
    fitted("classes").save(tmp_path / "saved.json")
    return json.loads((tmp_path / "saved.json").read_bytes())


@pytest.fixture
def load_document(tmp_path):
    def load_document(document):
        (tmp_path / "model.json").write_text(json.dumps(document))
        return load(tmp_path / "model.json")

    return load_document


def test_a_file_and_a_pickle_keep_the_model(document, load_document):
    model, X = fitted("classes"), new_shops()
    for copy in (load_document(document), pickle.loads(pickle.dumps(model))):
        assert_same_model(model, copy)
        assert copy.model_.pruned.derived == model.model_.pruned.derived
        assert_array_equal(copy.predict_proba(X), model.predict_proba(X))


def test_a_file_has_short_numbers_and_each_pairs_keys_once(document):
    pairs = [column for column in document["derived"] if "pairs" in column]
    assert [column["pairs"] is None for column in pairs] == [False, True, True]
    assert max(len(repr(number)) for number in pairs[0]["numbers"]) < 16


def test_statistics_that_no_tree_splits_are_not_saved():
    X, _ = shops()
    model = GBDTClassifier(**SETTINGS | {"max_depth": 1}, max_features=1.0).fit(X, X["price"] > 0)
    assert not derived_names(model) and len(model.model_.derived) == 9
    assert len(pickle.loads(pickle.dumps(model)).model_.derived) == 6


@pytest.mark.parametrize(
    ("having", "path", "value", "message"),
    [
        ("part", ("kind",), "moon", '"kind" must be one of'),
        ("part", ("part",), "season", '"part" must be one of'),
        ("part", ("sources",), [0], "one column of dates"),
        ("part", ("sources",), [5], "positions of distinct columns"),
        *(
            ("part", ("time_zone",), zone, "time zone .* is not known")
            for zone in ("Mars/Olympus", "", "+25:00", "../UTC", "Europe", "tzdata.zi", "UTC+02:00")
        ),
        ("signal", ("sources",), [0], "one category, or a pair"),
        ("signal", ("signal",), 3, "a class or a target"),
        ("signal", ("numbers",), [0.5], "41 finite numbers"),
        ("signal", ("numbers", 0), 1e39, "41 finite numbers"),
        ("signal", ("numbers", 0), None, "41 finite numbers"),
        ("pairs", ("sources",), [1, 1], "distinct columns"),
        ("pairs", ("pairs",), None, "may be null only after"),
        ("pairs", ("pairs", "steps"), [], "ascending keys"),
        ("pairs", ("pairs", "steps", 1), 0, "ascending keys"),
        ("pairs", ("pairs", "steps", 1), 2**31, "a level that its category lacks"),
        ("pairs", ("pairs", "first_digits"), [0], "must suit its category"),
    ],
)
def test_damage_is_named(having, path, value, message, document, load_document):
    column = next(column for column in document["derived"] if having in column)
    parent_of(column, path)[path[-1]] = value
    with pytest.raises(ModelFileError, match=rf"in derived column \d+, .*{message}"):
        load_document(document)


def test_a_split_of_a_derived_column_that_is_not_there_is_refused(document, load_document):
    with pytest.raises(ModelFileError, match="which it cannot split"):
        load_document(document | {"derived": document["derived"][:2]})


def test_mutated_columns_give_a_model_or_a_clear_error(document, load_document):
    generator, X, loaded = random.Random(0), new_shops()[:20], 0
    paths = [path for path in paths_in(document["derived"]) if not (type(path[-1]) is int and path[-1] > 9)]
    for path in generator.choices(paths, k=300):
        derived = json.loads(json.dumps(document["derived"]))
        if generator.random() < 0.2:
            del parent_of(derived, path)[path[-1]]
        else:
            parent_of(derived, path)[path[-1]] = generator.choice(ODD_VALUES)
        try:
            model = load_document(document | {"derived": derived})
        except ModelFileError:
            continue
        loaded += 1
        scores = model.decision_function(X)
        assert abs(model.shap_values(X).sum(axis=1) - scores).max() < 1e-9 and model.rules(0)
    assert 10 < loaded < 150
