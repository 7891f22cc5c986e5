"""The reference and `help()` cannot drift from the code."""

import pydoc
import re
from dataclasses import dataclass, fields
from typing import Annotated

import numpy as np
import pytest

import gpugbdt
from gpugbdt import GBDTClassifier, GBDTRanker, GBDTRegressor
from gpugbdt.estimators import descriptions as manual
from gpugbdt.estimators.parameters import FLAG, integer
from tests.docs.pages import ROOT, table_names, text_of

pytest.importorskip("matplotlib")
pytest.importorskip("distributed")
from docs import generate_reference as generator

ESTIMATORS = (GBDTRegressor, GBDTClassifier, GBDTRanker)


def fitted(estimator):
    X, y = {"a": np.arange(40.0)}, np.arange(40) // 20
    queries = {"qid": np.arange(40) % 2} if estimator is GBDTRanker else {}
    return estimator(n_estimators=1, device="cpu", kernels="reference").fit(X, y, **queries)


def test_the_page_is_what_the_code_generates():
    assert text_of("docs/reference.md") == generator.reference(), "Run python -m docs.generate_reference"


def test_every_module_that_exports_names_is_on_the_page():
    exporting = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for path in ROOT.glob("gpugbdt/**/*.py")
        if re.search(r"^__all__", path.read_text(encoding="utf-8"), re.MULTILINE)
    }
    assert exporting == set(generator.PUBLIC_MODULES)


def test_no_text_outlives_what_it_describes():
    parameters = {name for estimator in ESTIMATORS for name in estimator().get_params()}
    assert {name for meanings in manual.MEANINGS.values() for name in meanings} == parameters
    page = generator.reference()
    assert all(re.search(rf"`\w+\([^`]*\b{name}\b", page) for name in generator.ARGUMENTS)


def test_the_attributes_are_those_that_a_fit_leaves():
    found = set()
    for estimator in ESTIMATORS:
        model = fitted(estimator)
        names = [name for name in dir(model) if name[0] != "_" and name[-1] == "_" and hasattr(model, name)]
        assert names == manual.attribute_names(estimator)
        found.update(names)
    assert found == set(manual.ATTRIBUTES)


def test_every_key_of_the_trees_table_is_explained():
    explained = {key for keys, _ in table_names("docs/explaining.md", "The trees") for key in keys}
    assert explained == set(fitted(GBDTRegressor).trees_table())


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_help_gives_each_parameter_with_its_default(estimator):
    shown = pydoc.plain(pydoc.render_doc(estimator))
    for name, default in estimator().get_params().items():
        assert re.search(rf" {name} : .*, default={re.escape(repr(default))}\n[ |]+\S", shown), name
    assert ("class_weight :" in shown) == (estimator is GBDTClassifier)
    assert "The number of rounds in the model" in shown


@dataclass(kw_only=True)
class NewParameter(GBDTRegressor):
    """Documented."""

    novelty: Annotated[bool, FLAG] = False


class NewAttribute(GBDTRegressor):
    """Documented."""

    novelty_: int


def no_docstring(X):
    return X


def new_argument(X, novelty):
    """Documented, but for one argument."""


@pytest.mark.parametrize("addition", [NewParameter, NewAttribute, no_docstring, new_argument])
def test_an_undocumented_export_fails(addition, monkeypatch):
    monkeypatch.setattr(gpugbdt, "addition", addition, raising=False)
    monkeypatch.setattr(gpugbdt, "__all__", [*gpugbdt.__all__, "addition"])
    with pytest.raises(generator.UndocumentedError, match=r"novelty|no_docstring"):
        generator.reference()


@pytest.mark.parametrize("member", [no_docstring, new_argument, property(no_docstring)])
def test_an_undocumented_method_fails(member, monkeypatch):
    monkeypatch.setattr(GBDTRanker, "addition", member, raising=False)
    with pytest.raises(generator.UndocumentedError, match="addition"):
        generator.reference()


@pytest.mark.parametrize("change", [("default", 3), ("type", Annotated[int, integer(3, 9)])])
def test_another_default_or_range_changes_the_page(change, monkeypatch):
    before = generator.reference()
    monkeypatch.setattr(next(field for field in fields(GBDTRanker) if field.name == "max_bin"), *change)
    assert generator.reference() != before
