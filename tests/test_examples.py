"""Each example runs as a script, and shows what it says that it shows."""

import runpy
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(request, tmp_path, monkeypatch, capsys):
    """Runs the test's namesake in an empty folder. Gives its variables, and the number after a caption."""
    monkeypatch.chdir(tmp_path)

    def run_example(*needs):
        for library in needs:
            pytest.importorskip(library)
        script = FOLDER / f"{request.node.name.removeprefix('test_')}.py"
        variables = runpy.run_path(str(script), run_name="__main__")
        output = capsys.readouterr().out
        return variables, lambda caption: float(output.split(f"{caption}: ")[1].split()[0].rstrip(","))

    return run_example


def test_every_example_has_a_test_and_a_line_in_the_index():
    index = (FOLDER / "README.md").read_text(encoding="utf-8")
    for script in FOLDER.glob("*.py"):
        assert f"test_{script.stem}" in globals()
        assert f"({script.name})" in index


def test_demo(run):
    _, printed = run()
    assert printed("held-out R2") > 0.4
    assert printed("held-out accuracy") > 0.93


def test_first_model(run):
    variables, printed = run("pandas")
    assert printed("Test AUC") > 0.75
    assert variables["served"].classes_[0] == "left"
    assert printed("caller leaves") > 0.7


def test_tuning(run):
    _, printed = run("optuna")
    assert 0 < printed("Pruned trials") < 20
    assert 1 < printed("Test RMSE") < 1.35


def test_cross_validation(run):
    _, printed = run()
    truth = printed("RMSE on new patients")
    assert printed("by patient") == pytest.approx(truth, rel=0.15)
    assert printed("by visit") < 0.7 * truth


def test_insurance(run):
    variables, printed = run("pandas")
    assert printed("Deviance of the model") < 0.96 * printed("Deviance of one rate for all")
    assert variables["expected"].sum() == pytest.approx(variables["y_test"].sum(), rel=0.1)
    rates = variables["model"].predict(variables["quotes"], offset=0)
    assert (np.diff(rates) <= 0).all()
    assert rates[-1] < rates[0] / 2


def test_intervals(run):
    _, printed = run()
    for loss in ("squared_error", "normal"):
        assert printed(f"Coverage under {loss}") == pytest.approx(0.9, abs=0.02)
    assert printed("Width at 25 km") > 2 * printed("Width at 3 km")


def test_survival(run):
    _, printed = run()
    assert min(printed("Concordance of cox"), printed("Concordance of aft")) > 0.68
    assert printed("Still running, as predicted") == pytest.approx(
        printed("Still running, in truth"), abs=0.02
    )


def test_shares(run):
    _, printed = run()
    assert printed("Error of the model") < 0.3 * printed("Error of the observed shares")


def test_many_outputs(run):
    _, printed = run()
    assert printed("30 classes") == 150
    assert printed("new rows") > 0.85
    assert printed("every label right") > 0.9 > 0.6 > printed("for a failure")


def test_ranking(run):
    _, printed = run()
    assert printed("all features") > printed("match alone") + 0.1


def test_custom_loss(run):
    _, printed = run()
    assert printed("our own loss") < 0.85 * printed("squared error")


def test_explaining(run):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    _, printed = run("pandas")
    pyplot.close("all")
    assert printed("SHAP values") == printed("prediction")
    assert [pyplot.imread(path).std() > 0 for path in Path().glob("*.png")] == [True] * 5


def test_exporting(run):
    _, printed = run("onnx", "onnxruntime", "treelite", "xgboost")
    assert max(printed("ONNX"), printed("Treelite")) < 1e-10
    assert printed("XGBoost") < 1e-4


def test_backtest(run):
    variables, printed = run("pandas")
    assert printed("MAPE of the model") < 0.8 * printed("MAPE of four weeks before")
    days = variables["X"]["day"]
    assert all(days.iloc[past].max() < days.iloc[future].min() for past, future in variables["months"])


def test_free_text(run):
    _, printed = run("pandas")
    assert printed("with the message") > printed("without it") + 0.05


def test_conformal(run):
    _, printed = run("pandas", "mapie")
    assert printed("Coverage of the intervals") == pytest.approx(0.9, abs=0.03)
    assert printed("Coverage of the sets") == pytest.approx(0.9, abs=0.03)


def test_tracking(run, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    variables, printed = run("pandas", "mlflow")
    assert printed("Rounds logged") == variables["model"].n_estimators_ + 5
    assert printed("after loading") == 0
