"""The loader, on the version 1 fixture and on damaged forms of it."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpugbdt import load
from gpugbdt.model import saving_json
from gpugbdt.model.saving_json import ModelFileError

FIXTURE = Path(__file__).with_name("version_1.json")
ROWS = [
    {"size": 0.5, "colour": "green", "年": "2024-01-20"},
    {"size": None, "colour": "red", "年": "2024-03-01"},
    {"size": float("inf"), "colour": "unseen", "年": None},
    {"size": -2.0, "colour": "blue", "年": "2024-02-10"},
]


def walk_as_documented(document, cells):
    """Raw scores from the file alone, for cells that are numbers, levels or None."""
    trees, columns, scores = document["trees"], document["columns"], list(document["base_scores"])
    first_words, total = [], 0
    for feature in trees["feature"]:
        first_words.append(total)
        if feature >= 0 and columns[feature]["levels"] is not None:
            total += -(-len(columns[feature]["levels"]) // 32)
    for tree, root in enumerate(trees["tree_starts"][:-1]):
        node = root
        while trees["left"][node] >= 0:
            cell, levels = cells[trees["feature"][node]], columns[trees["feature"][node]]["levels"]
            if cell is None or (levels is not None and cell not in levels):
                goes_left = trees["missing_left"][node]
            elif levels is None:
                goes_left = cell <= float(trees["threshold"][node])
            else:
                word, bit = divmod(levels.index(cell), 32)
                goes_left = trees["category_words"][first_words[node] + word] >> bit & 1
            node = root + trees["left"][node] + (not goes_left)
        scores[tree % len(scores)] += trees["value"][node]
    return scores


@pytest.fixture
def document():
    return json.loads(FIXTURE.read_bytes())


@pytest.fixture
def load_bytes(tmp_path):
    def load_bytes(content):
        (tmp_path / "model.json").write_bytes(content)
        return load(tmp_path / "model.json")

    return load_bytes


def test_a_version_1_file_predicts_as_documented(document, backend):
    expected = []
    for row in ROWS:
        moment = row["年"] and int(np.datetime64(row["年"], "s").astype(np.int64))
        expected.append(walk_as_documented(document, [row["size"], row["colour"], moment]))
    model = load(FIXTURE).set_params(**backend)
    model._saved_device = backend["device"]
    assert_array_equal(model.decision_function(ROWS), expected)
    assert_array_equal(model.predict(ROWS), ["high", "middle", "middle", "low"])


def test_other_line_ends_encodings_and_layouts_load(document, load_bytes):
    text = json.dumps(document, indent=1, sort_keys=True, ensure_ascii=False)
    for content in (
        FIXTURE.read_bytes().replace(b"\n", b"\r\n"),
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
    ):
        assert_array_equal(load_bytes(content).predict_proba(ROWS), load(FIXTURE).predict_proba(ROWS))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not whole, valid JSON"),
        (b'{"format":"gpugbdt","version":1,"columns":[{"na', "not whole, valid JSON"),
        (b'{"format":"gpugbdt","version":NaN}', "NaN is not JSON"),
        (b"[" * 200_000, "not whole, valid JSON"),
        (pickle.dumps({}), "it is a pickle"),
        (b'{"trees":{}}', "not a gpugbdt model"),
        (b'{"format":"gpugbdt","version":3}', "format version 3, and this gpugbdt reads up to version 2"),
    ],
    ids=range(7),
)
def test_what_is_no_model_is_named(content, message, load_bytes):
    with pytest.raises(ModelFileError, match=rf"Cannot load .*model\.json: .*{message}"):
        load_bytes(content)


def test_the_size_of_a_file_is_limited(monkeypatch):
    monkeypatch.setattr(saving_json, "MAX_FILE_BYTES", 100)
    with pytest.raises(ModelFileError, match="larger than 100 bytes"):
        load(FIXTURE)


def parent_of(document, path):
    for key in path[:-1]:
        document = document[key]
    return document


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("trees", "left", 0), 10**6, 'node 0 of tree 0 has "left" 1000000'),
        (("trees", "left", 0), 0, 'node 0 of tree 0 has "left" 0'),
        (("trees", "left", 1), 1, 'node 1 of tree 0 has "left" 1'),
        (("trees", "left", 0), 2**40, "list of int32"),
        (("trees", "left", 0), 1.5, "list of int32"),
        (("trees", "feature", 0), 3, 'has "feature" 3'),
        (("trees", "value", 2), None, "not finite"),
        (("trees", "cover", 0), 0, "too low"),
        (("trees", "category_words"), [], "category_words"),
        (("trees", "tree_starts", 1), 0, "must ascend"),
        (("columns", 1, "levels", 0), "zebra", "must ascend"),
        (("columns", 1, "name"), "size", "its own name"),
        (("base_scores",), [0.0], "3 finite"),
        (("classes", "values"), ["a", "b"], "does not suit"),
        (("classes", "dtype"), "V999999999", "distinct labels"),
        (("estimator",), "load", "must be one of"),
        (("estimator",), "GBDTRegressor", "cannot have this loss"),
        (("parameters", "predict"), 1, "no parameter 'predict'"),
        (("parameters", "n_jobs"), 10**9, "n_jobs must be"),
    ],
)
def test_damage_is_named(path, value, message, document, load_bytes):
    parent_of(document, path)[path[-1]] = value
    with pytest.raises(ModelFileError, match=message):
        load_bytes(json.dumps(document).encode())


def test_a_pickle_is_checked_as_a_file_is():
    model = load(FIXTURE)
    model.model_.forest.left[0] = 0
    with pytest.raises(ModelFileError, match="Cannot unpickle the model: node 0 of tree 0"):
        pickle.loads(pickle.dumps(model))


ODD_VALUES = [
    *(
        None,
        True,
        -1,
        0,
        1,
        2,
        3,
        7,
        -(2**31),
        2**31,
        2**63,
        10**400,
        0.5,
        1e-320,
        1e308,
        "inf",
        "nan",
        "",
        "cuda:9",
    ),
    *([], [[]], [None], {}, {"float": "nan"}, {"tuple": [[]]}, {"dict": [[[], 1]]}, {"unsaved": "f"}),
]


def paths_in(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from paths_in(item, (*path, key))


def mutated(content, generator):
    if generator.random() < 0.2:
        place = generator.randrange(len(content))
        inserted = generator.choice([b"", b"9", b"-", b"e999", b"\xff", b"[", b","])
        return content[:place] + inserted + content[place + generator.choice([0, 1, 9, len(content)]) :]
    document = json.loads(content)
    section = generator.choice([*document, *["trees"] * 6, "columns", "parameters"])
    path = generator.choice([(section,), *paths_in(document[section], (section,))])
    parent, choice = parent_of(document, path), generator.random()
    if choice < 0.15:
        del parent[path[-1]]
    elif choice < 0.4 and isinstance(parent, list):
        parent[path[-1]] = generator.choice(parent)
    else:
        parent[path[-1]] = generator.choice(ODD_VALUES)
    return json.dumps(document).encode()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_mutated_file_is_a_model_or_a_clear_error(load_bytes):
    generator, content, loaded = random.Random(0), FIXTURE.read_bytes(), 0
    for _ in range(3000):
        try:
            model = load_bytes(mutated(content, generator))
        except ModelFileError:
            continue
        loaded += 1
        schema = model.model_.schema
        rows = [[None] * schema.n_features, [levels[-1] if levels else None for levels in schema.levels]]
        scores = model.decision_function(rows, **({"offset": 0} if model.model_.needs_offset else {}))
        assert scores.shape == (2, 3) and model.shap_values(rows).shape == (2, schema.n_features + 1, 3)
        assert model.rules(0)
    assert 100 < loaded < 1500
