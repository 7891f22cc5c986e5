"""Every page's links and calls are checked, and the code of the guides is run."""

import ast
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import gpugbdt
from gpugbdt import Dataset, GBDTClassifier, GBDTRegressor, export
from tests.docs.pages import PAGES, ROOT, code_blocks, section, text_of

pandas = pytest.importorskip("pandas")

PUBLIC = {name: getattr(gpugbdt, name) for name in gpugbdt.__all__}


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^):\s]+)\)", text_of(page)):
        name, _, anchor = target.partition("#")
        path = (ROOT / page).parent / name if name else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(text_of(path)), target


@pytest.mark.parametrize("page", PAGES)
def test_code_imports_and_passes_only_what_exists(page):
    known = dict(PUBLIC)
    for node in ast.walk(ast.parse("\n".join(code_blocks(text_of(page))))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gpugbdt"):
            exec(ast.unparse(node), known)
        elif isinstance(node, ast.Call):
            function = known.get(ast.unparse(node.func).removeprefix("gpugbdt."))
            if function is not None:
                inspect.signature(function).bind_partial(
                    **{word.arg: 0 for word in node.keywords if word.arg}
                )


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """The variables that the guides suppose their reader to have, in a folder with `customers.csv`."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    X = pandas.DataFrame(random.integers(0, 9, (120, 4)), columns=["age", "price", "latitude", "longitude"])
    y, ones = (X["age"] + random.integers(0, 4, len(X)) > 5).to_numpy(int), np.ones(len(X))
    X[["age"]].assign(plan="family", joined="2020-01-01", churned=y).to_csv("customers.csv", index=False)
    given = {"X": X, "y": y, "w": ones, "relevance": y, "query": np.arange(len(X)) % 6}
    copies = {f"{name}_{use}": given[name] for name in given for use in ("train", "valid", "test", "new")}
    others = {
        "o": ones,
        "claims": y,
        "clicks": y,
        "views": 2 * ones,
        "days": X["age"] + 1,
        "has_event": y,
        "exposure": ones,
        "new_exposure": ones,
        "background": X.to_numpy(float),
    }
    modules = {"gpugbdt": gpugbdt, "export": export, "np": np, "pandas": pandas}
    return PUBLIC | given | copies | others | modules


GUIDES = [
    "accuracy",
    "data",
    "defaults",
    "derived",
    "explaining",
    "exporting",
    "losses",
    "model-format",
    "outputs",
    "survival",
    "training",
    "uncertainty",
]
BLOCKS = {
    f"{guide}-{number}": block
    for guide in GUIDES
    for number, block in enumerate(code_blocks(text_of(f"docs/{guide}.md")))
}


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("name", BLOCKS)
def test_the_code_of_a_guide_runs(name, reader):
    block, pyplot = BLOCKS[name], pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    for library in re.findall(r"\b(onnxruntime|shap|tl2cgen|xgboost)\.", block):
        reader[library] = pytest.importorskip(library)
    estimator = GBDTClassifier if "probability" in block else GBDTRegressor
    reader["model"] = estimator(n_estimators=3, max_depth=2).fit(reader["X"], reader["y"])
    exec(block, reader)
    pyplot.close("all")
    # A block may only set a model up, or go on from another, so see that its parameters can be trained.
    for node in ast.parse(block).body:
        if isinstance(node, ast.Expr) and re.fullmatch(
            r"GBDT\w+", ast.unparse(getattr(node.value, "func", node))
        ):
            assert eval(ast.unparse(node), reader).fit(reader["X"], reader["y"]).n_estimators_ > 0


def define(heading, reader):
    exec(*code_blocks(section("docs/training.md", heading)), reader)


def test_the_metric_of_the_guide_is_maximised(reader):
    define("Metrics", reader)
    model = GBDTRegressor(eval_metric=reader["share_within_ten"], early_stopping_rounds=50, n_estimators=50)
    X, y = reader["X"], 40.0 * reader["y"]
    model.set_params(learning_rate=0.1).fit(X, y, eval_set=[(X, y)])
    shares = model.evals_result_["validation_0"]["share_within_ten"]
    assert shares[0] < max(shares) == np.mean(abs(y - model.predict(X)) < 10)


def test_the_checkpoint_of_the_guide_can_be_loaded(reader):
    define("Callbacks", reader)
    model = GBDTRegressor(n_estimators=130, callbacks=[reader["checkpoint"]]).fit(reader["X"], reader["y"])
    saved = gpugbdt.load(Path("checkpoint.json"))
    assert np.array_equal(saved.predict(reader["X"]), model.predict(reader["X"], rounds=100))


def test_optuna_prunes_through_the_callback_of_the_guide(reader):
    optuna = reader["optuna"] = pytest.importorskip("optuna")
    define("Callbacks", reader)
    rows = Dataset(reader["X"], reader["y"])

    def objective(trial):
        reader["trial"] = trial
        model = GBDTRegressor(n_estimators=10, learning_rate=0.1**trial.number, callbacks=[reader["prune"]])
        return model.fit(rows, eval_set=[rows]).evals_result_["validation_0"]["rmse"][-1]

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=3))
    study.optimize(objective, n_trials=2)
    outcomes = [(trial.state.name, trial.last_step) for trial in study.trials]
    assert outcomes == [("COMPLETE", 10), ("PRUNED", 3)]
