"""Each point of a partial dependence is the mean of the model's own predictions."""

import numpy as np
import pytest

from gpugbdt import GBDTClassifier, GBDTRegressor, export
from tests.features import cases

pandas, plot = pytest.importorskip("pandas"), pytest.importorskip("gpugbdt.plot")

X, Y = cases.shops()


def test_a_class_s_probability_follows_a_number():
    model = GBDTClassifier(**cases.SETTINGS).fit(X, np.digitize(Y, [3, 6]))
    (line,) = plot.partial_dependence(model, X, 0, output=2).lines
    for price, mean in line.get_xydata()[::20]:
        assert mean == pytest.approx(model.predict_proba(X.assign(price=price))[:, 2].mean())


def test_dates_get_a_date_axis_and_gaps_a_line():
    model = cases.fitted()
    ax = plot.partial_dependence(model, X, "when")
    line, missing = ax.lines
    for when, mean in list(zip(*line.get_data(), strict=True))[::50]:
        assert mean == pytest.approx(model.predict(X.assign(when=pandas.Timestamp(when, tz="UTC"))).mean())
    assert missing.get_ydata()[0] == pytest.approx(model.predict(X.assign(when=None)).mean())
    assert "Jul" in [label.get_text() for label in ax.get_xticklabels()]


def test_a_category_shows_its_commonest_levels_and_its_gaps():
    model = cases.fitted()
    ax = plot.partial_dependence(model, X, "city")
    *levels, last = (label.get_text() for label in ax.get_yticklabels())
    assert (len(levels), last) == (25, "missing")
    assert X["city"].value_counts().index[0] in levels
    expected = [model.predict(X.assign(city=level)).mean() for level in [*levels, None]]
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 0], expected)


def test_ordered_levels_durations_and_whole_numbers_get_readable_axes():
    steps, sizes = np.arange(90), ["small", "medium", "large"]
    table = pandas.DataFrame({"wait": pandas.to_timedelta(steps, "D"), "flag": steps % 2 == 0})
    table["size"] = pandas.Categorical.from_codes(steps % 3, sizes, ordered=True)
    model = GBDTRegressor(n_estimators=5).fit(table, 10.0 * (steps % 3 == 1) + steps / 30)
    size, wait, flag = (plot.partial_dependence(model, table, name) for name in ("size", "wait", "flag"))
    assert [label.get_text() for label in size.get_yticklabels()] == sizes
    assert (wait.get_xlabel(), wait.lines[0].get_xdata()[-1]) == ("wait (days)", 89)
    assert all(tick == round(tick) for tick in flag.get_xticks())


def test_an_unknown_feature_and_an_empty_table_are_refused():
    with pytest.raises(ValueError, match="'cost'"):
        plot.partial_dependence(cases.fitted(), X, "cost")
    with pytest.raises(ValueError, match="no rows"):
        plot.partial_dependence(cases.fitted(), X[:0], "price")


def test_shap_s_scatter_gets_a_date_axis():
    shap, model = pytest.importorskip("shap"), cases.fitted()
    explanation = export.to_explanation(model, X, background=X[:9])
    assert np.array_equal(explanation.values, model.shap_values(X, background=X[:9])[:, :-1])
    ax = shap.plots.scatter(explanation[:, "when"], show=False)
    plot.date_axis(model, "when", ax)
    ticks = {label.get_text(): label.get_position()[0] for label in ax.get_xticklabels()}
    assert len(ticks) < 12
    assert ticks["2024"] == pandas.Timestamp("2024-01-01", tz="UTC").timestamp()
    with pytest.raises(ValueError, match="'price' is not"):
        plot.date_axis(model, "price", ax)
