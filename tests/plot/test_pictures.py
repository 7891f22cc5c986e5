"""What each picture shows, read back from its artists and from the file that it is saved to."""

import io
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

from gpugbdt import GBDTRegressor
from gpugbdt.tables.schema import Schema
from tests.export.cases import SETTINGS, fitted, table, with_forest
from tests.features import cases as derived_cases
from tests.forests import N_LEVELS, draw_forest
from tests.models import EXACT

pyplot = pytest.importorskip("matplotlib.pyplot")
plot = pytest.importorskip("gpugbdt.plot")

# Whether a font with these characters is installed is up to the machine.
pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing from font")

X, Y = table()


def texts(ax):
    return [text.get_text() for text in ax.texts]


def row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def every_picture(model, rows):
    return [
        lambda **options: plot.tree(model, max_depth=4, **options),
        lambda **options: plot.importances(model, **options),
        lambda **options: plot.shap_summary(model, rows, **options),
        lambda **options: plot.contributions(model, rows, **options),
    ]


def test_a_tree_shows_tests_ways_gains_covers_and_values():
    rows = {"size": [1.0, 1.0, 4.0, 4.0, np.nan, np.nan], "colour": ["red", "blue"] * 3}
    model = GBDTRegressor(**SETTINGS | EXACT).fit(rows, [-10, -10, 3, 7, 3, 7])
    shown, nodes = texts(plot.tree(model)), model.trees_table()
    assert shown[:5] == [
        "Tree 0",
        "size ≤ 2.5",
        f"gain {nodes['gain'][0]:.0f}, cover 6",
        "yes",
        "no or missing",
    ]
    assert shown[5:7] == ["-10", "cover 2"]
    assert shown[7] == f"colour in {{{nodes['left_levels'][2][0]}}}"
    assert {"+3", "+7"} < set(shown)


def test_a_vector_shows_its_largest_value_and_whose_that_is():
    model = GBDTRegressor(**SETTINGS | EXACT, multi_strategy="multi_output_tree")
    shown = texts(plot.tree(model.fit([[0], [1]], [[0, 10], [2, 4]])))
    assert {"Tree 0", "+3\nfor target 1", "-3\nfor target 1"} < set(shown)


def test_pictures_of_derived_columns_name_them_and_credit_the_users():
    model, rows = derived_cases.fitted(), derived_cases.new_shops()
    shown = " ".join(text for tree in range(3) for text in texts(plot.tree(model, tree, max_depth=4)))
    for test in (
        "when (day of week) ≤ 5",
        "city & brand (statistic of target) ≤",
        "city in {city ",
        "size in {",
    ):
        assert test in " ".join(shown.split())
    for ax in (plot.importances(model), plot.shap_summary(model, rows)):
        assert sorted(row_labels(ax)) == sorted(rows)
    assert float(texts(plot.contributions(model, rows))[-1]) == pytest.approx(
        model.predict(rows)[0], abs=0.01
    )


def test_a_column_named_by_a_number_does_not_read_as_a_value():
    rows = {"18": [1993.0, 1993.0, 1994.0, 1994.0]}
    model = GBDTRegressor(**SETTINGS | EXACT).fit(rows, [0, 0, 1, 1])
    assert "column 18 ≤ 1993.5" in texts(plot.tree(model))
    assert row_labels(plot.importances(model)) == ["column 18"]
    assert "column 18 = 1993" in row_labels(plot.contributions(model, rows))
    assert "column 18 <= 1993.5" in model.rules()[0]


def test_each_level_of_a_split_is_named_or_counted():
    makers = [f"{letter} aircraft company" for letter in "ABCDEFGHIJKLMNOPQRST"]
    model = GBDTRegressor(**SETTINGS | EXACT).fit({"maker": makers}, np.arange(20) % 2)
    shown = texts(plot.tree(model))[1].replace("\n", " ")
    assert shown.count("company") + int(shown.split(" and ")[1].split()[0]) == 10
    assert "…" not in shown


def test_a_deep_tree_is_cut_and_can_be_entered():
    model = with_forest(draw_forest(0, 3, 1500, n_trees=1, chain=True), Schema(None, (None,) * 3))
    ax, nodes = plot.tree(model, max_depth=3), model.trees_table()
    cut = int(np.flatnonzero(nodes["left"] >= 0)[3])
    assert len(ax.patches) == 7
    assert any(text.startswith(f"node {cut}, 1,498 leaves") for text in texts(ax))
    assert texts(plot.tree(model, node=cut))[0] == f"Tree 0, from node {cut}"
    last = int(np.flatnonzero(nodes["left"] >= 0)[-20])
    assert len(plot.tree(model, node=last, max_depth=None).patches) == 41


@pytest.mark.parametrize("seed", range(2))
def test_nothing_in_a_tree_overlaps_or_leaves_the_figure(seed):
    levels = tuple(f"level number {level:02} of many" for level in range(N_LEVELS))
    schema = Schema(("W" * 200, "a rather_long name " * 9, "x"), (None, levels, None))
    ax = plot.tree(with_forest(draw_forest(seed, 3, 5, categorical=(1,)), schema), max_depth=4)
    boxes, words = ([artist.get_window_extent() for artist in kind] for kind in (ax.patches, ax.texts))

    def holds(outer, inner):
        return outer.contains(*inner.min) and outer.contains(*inner.max)

    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(holds(box, word) for box in boxes for word in words if box.overlaps(word))
    assert all(holds(ax.figure.bbox, extent) for extent in boxes + words)


@pytest.mark.parametrize("kind", ["gain", "cover", "count"])
def test_importances_are_bars_in_order(kind):
    model = fitted("squared_error")
    ax, totals = plot.importances(model, kind, max_features=3), model.importances(kind)
    assert [bar.get_width() for bar in ax.patches] == sorted(totals, reverse=True)[:3]
    assert [totals[int(label[1:])] for label in row_labels(ax)] == sorted(totals, reverse=True)[:3]
    assert "top 3 of 4" in ax.get_xlabel()


def test_the_learning_curve_marks_the_best_round():
    noisy = Y + 3 * np.random.default_rng(0).normal(size=len(Y))
    options = {"n_estimators": 50, "early_stopping_rounds": 3, "eval_metric": ["mae", "rmse"]}
    model = GBDTRegressor(**SETTINGS | options).fit(X[:300], noisy[:300], eval_set=[(X[300:], noisy[300:])])
    results = model.evals_result_["validation_0"]
    curve, rule, best = plot.learning_curve(model).lines
    assert list(curve.get_ydata()) == results["rmse"]
    assert best.get_xydata().tolist() == [[np.argmin(results["rmse"]) + 1, min(results["rmse"])]]
    assert rule.get_xdata()[0] == model.n_estimators_ < len(results["rmse"])
    assert list(plot.learning_curve(model, "mae").lines[0].get_ydata()) == results["mae"]
    with pytest.raises(ValueError, match="metric must be one of 'mae', 'rmse', not 'auc'"):
        plot.learning_curve(model, "auc")


@pytest.mark.parametrize("patience", [None, 2])
def test_a_continued_fit_has_its_own_rounds_on_the_curve(patience):
    noisy = Y + np.random.default_rng(0).normal(size=len(Y))
    model = GBDTRegressor(**SETTINGS | {"n_estimators": 2}, warm_start=True).fit(X[:300], noisy[:300])
    model.set_params(n_estimators=40, early_stopping_rounds=patience)
    model.fit(X[:300], noisy[:300], eval_set=[(X[300:], noisy[300:])])
    _, given = pyplot.subplots()
    assert plot.learning_curve(model, ax=given) is given
    curve = dict(given.lines[0].get_xydata())
    assert min(curve) == 3
    assert curve[model.n_estimators_] == pytest.approx(
        np.mean((model.predict(X[300:]) - noisy[300:]) ** 2) ** 0.5
    )


def test_a_summary_has_a_dot_for_each_value():
    model = fitted("classes")
    ax, values = plot.shap_summary(model, X, output="low"), model.shap_values(X)[:, :, 1]
    features = [int(label[1:]) for label in row_labels(ax)]
    assert np.all(np.diff(np.abs(values[:, features]).mean(axis=0)) <= 0)
    for feature, dots in zip(features, ax.collections, strict=True):
        np.testing.assert_array_equal(np.sort(dots.get_offsets()[:, 0]), np.sort(values[:, feature]))
    # "low" grows less likely as x0 rises, so the red dots of its row lie on the left.
    dots = ax.collections[features.index(0)]
    redness = dots.get_facecolors()[:, 0] - dots.get_facecolors()[:, 2]
    assert np.corrcoef(dots.get_offsets()[:, 0], redness)[0, 1] < -0.5


@pytest.mark.parametrize(("case", "output", "place"), [("log_loss", None, 0), ("quantiles", 0.5, 1)])
def test_contributions_lead_from_the_expected_score_to_the_row(case, output, place):
    model = fitted(case)
    ax = plot.contributions(model, X, 7, output=output, max_features=2)
    values = np.atleast_3d(model.shap_values(X))[7, :, place]
    starts, steps = np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T
    np.testing.assert_allclose(steps[:2], sorted(values[:-1], key=abs, reverse=True)[:2])
    np.testing.assert_allclose([*starts, values.sum()], values[-1] + np.cumsum([0, *steps]))
    assert row_labels(ax)[-2:] == ["2 other features", "This row"]


def test_names_stay_text_in_a_saved_picture():
    names = [r"$\frac{a$", "$x_1$ <b>&", "年龄", "Город"]
    rows = dict(zip(names, X.T, strict=True))
    model = GBDTRegressor(**SETTINGS).fit(rows, Y + (X[:, 2] > 2))
    for draw in every_picture(model, rows):
        with pyplot.rc_context({"svg.fonttype": "none"}):
            draw().figure.savefig(file := io.StringIO(), format="svg")
        written = "".join(ElementTree.fromstring(file.getvalue()).itertext())
        assert [name for name in names if name not in written] == []


def test_a_model_without_splits_is_drawn_on_the_given_axes():
    for draw in every_picture(fitted("no split"), X[:1]):
        figure, given = pyplot.subplots()
        assert draw(ax=given) is given
        assert given.has_data()
        figure.canvas.draw()
    assert len(pyplot.get_fignums()) == 4


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda model: plot.tree(model, 12), "tree must be an integer from 0 to 11"),
        (lambda model: plot.tree(model, node=-1), "node must be an integer from 0"),
        (lambda model: plot.tree(model, max_depth=0), "max_depth must be a positive integer"),
        (lambda model: plot.importances(model, "weight"), "kind must be"),
        (lambda model: plot.importances(model, max_features=0), "max_features must be a positive integer"),
        (lambda model: plot.learning_curve(model), "fit it with eval_set"),
        (lambda model: plot.shap_summary(model, X), "output must be one of 'high', 'low', '年龄', not None"),
        (lambda model: plot.contributions(model, X, 600, output="low"), "which has 600 rows, not 600"),
        (lambda model: plot.contributions(model, X, -1, output="low"), "row must be a position"),
    ],
)
def test_a_bad_argument_is_named_and_opens_no_figure(draw, message):
    with pytest.raises(ValueError, match=message):
        draw(fitted("classes"))
    assert pyplot.get_fignums() == []


def test_a_threshold_keeps_the_digits_that_part_its_values():
    model = GBDTRegressor(**SETTINGS | EXACT).fit([[-122.419416], [-122.419415]] * 2, [0, 1] * 2)
    assert -122.419416 <= float(texts(plot.tree(model))[1].split("≤")[1]) < -122.419415


def test_a_quantile_of_several_targets_names_each_target():
    model = GBDTRegressor(**SETTINGS, loss="quantile", quantile=0.8).fit(X, np.column_stack([Y, -Y]))
    assert texts(plot.tree(model, 1))[0] == "Tree 1, for target 1"


def test_contributions_say_that_they_leave_out_an_offset():
    model = GBDTRegressor(**SETTINGS).fit(X, Y, offset=np.ones(len(Y)))
    assert plot.contributions(model, X).get_xlabel() == "Raw score, before the offset"
