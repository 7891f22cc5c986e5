import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpugbdt.arrays import gpu_number
from gpugbdt.structures import table
from gpugbdt.tables import tally
from gpugbdt.tables.inference import infer
from gpugbdt.tables.reader import TableReader
from gpugbdt.tables.schema import Schema
from gpugbdt.tables.sources import open_source
from tests.models import assert_same_model
from tests.tables.reading import cells, exact_tree, own_cells, schema_of


def on_device(array):
    return strict.asarray(array, device=strict.Device("device1"))


def drawn_column(generator, dtype):
    pool = generator.choice(
        [np.arange(40), np.arange(3, 120, 7), np.arange(-20, 20)][generator.integers(3)], 12
    )
    column = generator.choice(np.abs(pool) if np.dtype(dtype).kind == "u" else pool, 60).astype(dtype)
    if column.dtype.kind == "f":
        column = column * generator.choice([1, 0.25]).astype(dtype)
        column[:3] = generator.choice([np.nan, 1, np.inf], 3)
    return column


@pytest.mark.parametrize("place", [np.asarray, on_device])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i4", "i8", "u2", "u8", "bool"])
def test_codes_match_a_dict(place, dtype, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CELLS", 50)
    monkeypatch.setattr(tally, "CHUNK_ROWS", 25)
    generator = np.random.default_rng(1)
    for _ in range(6):
        fitted, given = (
            drawn_column(generator, dtype),
            drawn_column(generator, generator.choice([dtype, "f8"])),
        )
        weights = generator.integers(0, 2, 60) * 1.0 if generator.integers(2) else None
        kept = fitted if weights is None else fitted[weights > 0]
        levels = sorted({value for value in kept.tolist() if value == value})
        schema = schema_of(place(np.c_[fitted, fitted]), [1], weights)
        assert schema.levels == (None, tuple(levels))
        for column in (fitted, given):
            codes = [levels.index(value) if value in levels else np.nan for value in column.tolist()]
            for rows in (slice(None), slice(5)):
                X = place(np.c_[column, column][rows])
                assert_array_equal(cells(schema, X), np.c_[column, codes][rows])


def test_values_that_are_their_codes_are_not_copied_but_only_in_the_table_that_was_counted():
    X = np.float32([[0, 5], [2, 6], [np.nan, 7], [1, 8]])
    source = open_source(X)
    inference = infer(source, [True, False])
    schema, own_codes = inference.schema, inference.own_codes
    assert next(TableReader(schema).read(source, own_codes).blocks()) is X
    assert_array_equal(
        cells(schema, np.float32([[3, 0], [-1, 0], [0.5, 0], [2, 0]]))[:, 0], [np.nan] * 3 + [2]
    )


def test_integer_levels_are_exact_beyond_float64():
    X = np.array([[2**63 + 1], [2**63], [5]], np.uint64)
    assert_array_equal(own_cells(X, [0]), [[2], [1], [0]])
    assert_array_equal(cells(schema_of(X, [0]), np.array([[2.0**63], [5.0]])), [[1], [0]])


def test_the_rarest_levels_leave_in_any_order(monkeypatch):
    monkeypatch.setattr(tally, "MANY_LEVELS", 3)
    monkeypatch.setattr(tally, "MAX_LEVELS", 5)
    for counts, kept in [([1, 2, 1], (0, 1, 2)), ([1, 2, 1, 3], (1, 3)), ([4, 2, 3, 2, 5, 6], (0, 2, 4, 5))]:
        values = np.arange(len(counts))[:, None]
        repeated = np.random.default_rng(0).permutation(np.repeat(values, counts, axis=0))
        assert schema_of(repeated, [0]).levels == (kept,)
        assert schema_of(values, [0], np.array(counts) * 1e-8).levels == (kept,)
        assert schema_of(repeated.astype(str), [0]).levels == (kept,)


def test_tallies_of_parts_join_to_that_of_the_whole():
    values = np.random.default_rng(0).integers(-5, 30, 100)
    joined = tally.Tally.join(
        [tally.tally(part, None, None) for part in (values[60:], values[:0], values[:60])]
    )
    assert_array_equal([joined.values, joined.masses], np.unique(values, return_counts=True))


def test_rows_of_weight_zero_leave_no_trace(backend):
    generator = np.random.default_rng(0)
    weights, y = generator.integers(0, 3, 90), generator.normal(size=90)
    X = {
        "text": np.where(weights > 0, generator.choice([*"bdf"], 90), "a"),
        "code": np.where(weights > 0, generator.integers(0, 4, 90), 9),
        "real": generator.normal(size=90),
    }
    kept = {name: column[weights > 0] for name, column in X.items()}
    model = exact_tree(backend, categorical_features=["code"], max_bin=8).fit(X, y, sample_weight=weights)
    dropped = exact_tree(backend, categorical_features=["code"], max_bin=8)
    dropped.fit(kept, y[weights > 0], sample_weight=weights[weights > 0])
    assert model.model_.schema == dropped.model_.schema
    assert_same_model(model, dropped)


def test_memory_layout_does_not_matter(backend, tmp_path):
    generator = np.random.default_rng(0)
    X = np.c_[generator.normal(size=(50, 2)), generator.integers(3, 9, 50)].astype(np.float32)
    y, original = X.sum(axis=1), X.copy()
    np.save(tmp_path / "X.npy", X)
    expected = exact_tree(backend, categorical_features=[2]).fit(X, y)
    for form in (
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1, ::-1].copy()[::-1, ::-1],
        np.asfortranarray(X),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        X.astype(">f8"),
    ):
        model = exact_tree(backend, categorical_features=[2]).fit(form, y)
        assert_same_model(model, expected)
        assert_array_equal(model.predict(form), expected.predict(X))
        assert_array_equal(form, original)


def test_infinity_is_not_missing(backend):
    X, y = np.array([[0], [1], [np.inf], [np.nan], [-np.inf]]), [0, 0, 0, 1, 0]
    assert_allclose(exact_tree(backend, max_depth=1).fit(X, y).predict(X), y, atol=1e-8)


@pytest.mark.parametrize("categorical_features", [None, [0]])
@pytest.mark.parametrize("heavier", [0, 1])
def test_a_gap_seen_only_at_predict_follows_the_heavier_child(backend, categorical_features, heavier):
    y = np.array([0.0, 1, heavier, heavier])
    model = exact_tree(backend, categorical_features=categorical_features).fit(y[:, None], y)
    assert_allclose(model.predict(np.array([[np.nan]])), [heavier], atol=1e-8)


def test_an_isolated_value_gets_its_own_bin(backend):
    x = np.r_[np.random.default_rng(0).normal(size=30_000), [999.0] * 25][:, None]
    model = exact_tree(backend, max_depth=1).fit(x, x[:, 0] == 999)
    assert_allclose(model.predict(np.array([[x[:-25].max()], [999]])), [0, 1], atol=1e-6)


def test_other_kinds_of_numpy_array():
    assert_array_equal(own_cells(np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])), [[1, np.nan], [3, 4]])
    assert_array_equal(own_cells(np.array([[0.5, 2]], np.float16), [1]), [[0.5, 0]])
    records = np.array([(1.5, b"b"), (2.5, b"a")], [("size", "f4"), ("kind", "S1")])
    assert schema_of(records) == Schema(("size", "kind"), (None, ("a", "b")))


@pytest.mark.parametrize("listed", [[2], [-1], ["a"], [True], [0.5]])
def test_bad_categorical_features_are_named(listed):
    with pytest.raises(ValueError, match=r"categorical_features (lists|has)"):
        schema_of(np.zeros((3, 2)), listed)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_dlpack_arrays_share_their_memory(library):
    xp = pytest.importorskip(library)
    X = np.float32([[0, 1], [2, 3], [4, 1]])
    tensor = xp.asarray(X, requires_grad=True) if library == "torch" else xp.asarray(X)
    assert not open_source(tensor).matrix.flags.owndata or gpu_number(tensor) is not None
    assert_array_equal(own_cells(xp.asarray(X, dtype=xp.bfloat16), [1]), [[0, 0], [2, 1], [4, 0]])
    assert_allclose(exact_tree({}).fit(tensor, tensor[:, 0]).predict(X), [0, 2, 4], atol=1e-8)


def test_categories_on_a_gpu_stay_there(gpu):
    generator = np.random.default_rng(0)
    X = np.c_[generator.integers(0, 7, 5000), generator.integers(1, 400, 5000) * 3].astype(np.float32)
    X[::9, 1], y, weights = np.nan, generator.normal(size=5000), generator.integers(0, 3, 5000) * 1.0
    for weight in (None, weights):
        expected = exact_tree({"device": "cpu"}, categorical_features=[0, 1]).fit(X, y, sample_weight=weight)
        model = exact_tree({"device": "cuda"}, categorical_features=[0, 1])
        assert_same_model(model.fit(gpu.asarray(X), y, sample_weight=weight), expected)
        assert_array_equal(model.predict(gpu.asarray(X + 3)).get(), expected.predict(X + 3))
