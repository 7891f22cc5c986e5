"""Write docs/reference.md from the code: `python -m docs.generate_reference`.

Whatever is public and has no description is an error, so the page cannot be incomplete.
"""

import ast
import inspect
import re
from dataclasses import fields, is_dataclass
from importlib import import_module
from itertools import groupby, pairwise
from pathlib import Path

from gpugbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from gpugbdt.estimators import descriptions
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.callbacks import Progress
from gpugbdt.lazy import cached_property

PAGE = Path(__file__).with_name("reference.md")
PUBLIC_MODULES = ("gpugbdt", "gpugbdt.plot", "gpugbdt.export", "gpugbdt.dask")
ESTIMATORS = {
    GBDTRegressor: "regressor",
    GBDTClassifier: "classifier",
    GBDTRanker: "ranker",
    GBDTSurvival: "survival",
}

INTRODUCTION = """\
<!-- Written by `python -m docs.generate_reference`. Edit the docstrings or estimators/descriptions.py. -->
# Reference

[Parameters](#parameters) · [Attributes](#attributes) · [Methods](#methods) · [Arguments](#arguments) ·
{modules}

`GBDTRegressor`, `GBDTClassifier`, `GBDTRanker` and `GBDTSurvival` are scikit-learn estimators, so they have
`get_params`, `set_params` and metadata routing. Parameters are given by keyword, and `fit` checks them.
[Defaults](defaults.md) says how a value is chosen when it is left to the data. [Losses](losses.md) and
[metrics](training.md#metrics) have tables of their own, and [migrating](migrating.md) gives other
libraries' names."""

ARGUMENTS = {
    "X": "A table: a data frame, an array, a sparse matrix or dicts. See [data](data.md).",
    "y": "Each row's target, label or relevance, or its time and event. A regressor also takes a column for "
    "each of several targets.",
    "sample_weight": "Each row's weight. 2 counts the row twice in every sum, and 0 drops it.",
    "offset": "Added to the raw score: a number, a value for each row, or a column for each output. A model "
    "that was fitted with one needs one to predict. In a prediction, it replaces that of `offset_column`.",
    "qid": "Each row's query, as numbers or text in any order.",
    "eval_set": "An `(X, y)` pair, a `Dataset` or a list of them, on which `eval_metric` is measured.",
    "rounds": "Use only this many rounds, from the first. None is all.",
    "raw": "Give the raw score, before the loss's link turns it into a mean or a probability.",
    "tree": "A tree's number, from 0. Trees come in order of round and then of output.",
    "kind": 'An importance: `"gain"`, `"cover"` or `"count"`.',
    "path": "A file's name, as text or a `Path`.",
    "model": "A fitted estimator.",
    "output": "Which of several outputs to draw or explain: a class, a quantile, or the number of a target.",
    "max_features": "In a plot, the most features to show. None is all.",
    "ax": "The matplotlib Axes to draw on. None makes a new figure.",
}
"""Those that several functions share. Any other must be named in its function's docstring."""


class UndocumentedError(Exception):
    pass


def require(is_documented, what):
    if not is_documented:
        raise UndocumentedError(what)


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def docstring(thing, name):
    """Without the signature that a dataclass makes up, or the sections that `descriptions` adds."""
    text = inspect.cleandoc(thing.__doc__ or "").partition("\nParameters\n-")[0].strip()
    require(text and not text.startswith(f"{name}("), f"{name} needs a docstring")
    return text


def call(function, name):
    """The signature with no annotations, whose spelling depends on the versions installed."""
    arguments = [
        argument.replace(annotation=argument.empty)
        for argument in inspect.signature(function).parameters.values()
        if argument.name not in ("self", "cls")
    ]
    explained = {*ARGUMENTS, *re.findall(r"`(\w+)", function.__doc__ or "")}
    if inspect.isclass(function):
        explained |= set(field_docstrings(function))
    for argument in arguments:
        require(argument.name in explained, f"The docstring of {name} must explain `{argument.name}`")
    return f"`{name}{inspect.Signature(arguments)}`"


def field_docstrings(kind):
    """The strings under assignments, which Python does not keep."""
    found = {}
    for node in ast.walk(ast.parse(inspect.getsource(kind))):
        for first, second in pairwise(node.body if isinstance(node, ast.ClassDef | ast.FunctionDef) else ()):
            is_text = isinstance(second, ast.Expr) and isinstance(second.value, ast.Constant)
            if is_text and isinstance(first, ast.Assign | ast.AnnAssign):
                target = first.target if isinstance(first, ast.AnnAssign) else first.targets[0]
                found[ast.unparse(target).removeprefix("self.")] = second.value.value
    return {name: text for name, text in found.items() if name[0] != "_"}


def members(kind):
    """The methods and properties that this package gives a class, without those that scikit-learn adds."""
    found = {}
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        owner = next(base for base in kind.__mro__ if name in vars(base))
        is_code = isinstance(member, property | cached_property | classmethod) or inspect.isfunction(member)
        if name[0] != "_" and is_code and owner.__module__.startswith("gpugbdt"):
            found[name] = getattr(kind, name)
    return found


def member_row(name, member):
    return call(member, name) if callable(member) else f"`{name}`", docstring(member, name)


def merged(rows_of):
    """The estimators' rows, each once, with a last cell that names those who have it unless all do."""
    owners = {}
    for estimator, noun in ESTIMATORS.items():
        for row in rows_of(estimator):
            owners.setdefault(row, []).append(noun)
    return [
        (*row, "" if len(nouns) == len(ESTIMATORS) else f" ({', '.join(nouns)})")
        for row, nouns in owners.items()
    ]


def parameters_of(estimator):
    entries = descriptions.parameter_entries(estimator)
    absent = {field.name for field in fields(estimator)} - {entry.name for entry in entries}
    require(not absent, f"descriptions.MEANINGS lacks {sorted(absent)}")
    return entries


def attributes_of(estimator):
    names = descriptions.attribute_names(estimator)
    absent = set(names) - set(descriptions.ATTRIBUTES)
    require(not absent, f"descriptions.ATTRIBUTES lacks {sorted(absent)}")
    return [(name,) for name in names]


def methods_of(estimator):
    attributes = descriptions.attribute_names(estimator)
    return [member_row(name, member) for name, member in members(estimator).items() if name not in attributes]


def parameter_sections():
    order = [name for meanings in descriptions.MEANINGS.values() for name in meanings]
    entries = sorted(merged(parameters_of), key=lambda row: order.index(row[0]))
    for group, members_of_group in groupby(entries, key=lambda row: row[1]):
        rows = [
            (f"`{name}`{owners}", f"`{default!r}`", allowed, meaning)
            for name, _, default, allowed, meaning, owners in members_of_group
        ]
        yield from (f"### {group}", table(["Parameter", "Default", "Allowed", "Meaning"], rows))


def estimator_sections():
    yield from ("## Parameters", *parameter_sections())
    owners = dict(merged(attributes_of))
    rows = [
        (f"`{name}`{owners[name]}", text) for name, text in descriptions.ATTRIBUTES.items() if name in owners
    ]
    yield from ("## Attributes", table(["After `fit`", "Holds"], rows))
    methods = sorted(merged(methods_of), key=lambda row: row[0].partition("(")[0])
    rows = [(signature + nouns, text) for signature, text, nouns in methods]
    yield from ("## Methods", table(["Method", "Does or gives"], rows))
    rows = [(f"`{name}`", text) for name, text in ARGUMENTS.items()]
    yield from ("## Arguments", table(["Of any method or function", "Is"], rows))


def class_sections(kind):
    name = kind.__name__
    yield f"### {name}"
    if issubclass(kind, GBDTEstimator):
        yield from (docstring(kind, name), "See its [parameters](#parameters) and [methods](#methods).")
        shared = {row for estimator in ESTIMATORS for row in methods_of(estimator)}
        rows = [row for row in methods_of(kind) if row not in shared]
        parameters_of(kind), attributes_of(kind)
    elif issubclass(kind, Exception):
        yield f"{docstring(kind, name)} It is a `{kind.__base__.__name__}`."
        rows = []
    else:
        if kind.__name__ in import_module("gpugbdt").__all__:
            yield call(kind, name)
        yield docstring(kind, name)
        described = field_docstrings(kind)
        declared = (
            [field.name for field in fields(kind)] if is_dataclass(kind) else getattr(kind, "_fields", ())
        )
        absent = {field for field in declared if field[0] != "_"} - {*described, *ARGUMENTS}
        require(not absent, f"The fields {sorted(absent)} of {name} need docstrings")
        rows = [(f"`{field}`", text) for field, text in described.items()]
        rows += [member_row(*member) for member in members(kind).items()]
    if rows:
        yield table(["Member", "Is or does"], rows)


def module_sections(module_name):
    module = import_module(module_name)
    things = [getattr(module, name) for name in module.__all__]
    functions = list(filter(inspect.isfunction, things))
    yield from (f"## {module_name}", docstring(module, module_name))
    if functions:
        rows = [member_row(function.__name__, function) for function in functions]
        yield table(["Function", "Does or gives"], rows)
    # Users meet these classes without importing them.
    returned = [inspect.signature(function, eval_str=True).return_annotation for function in functions]
    returned = [kind for kind in returned if getattr(kind, "__module__", "").startswith("gpugbdt")]
    given = [Progress] if module_name == "gpugbdt" else []
    for kind in dict.fromkeys(filter(inspect.isclass, [*things, *returned, *given])):
        yield from class_sections(kind)


def reference():
    links = " · ".join(f"[{name}](#{name.replace('.', '')})" for name in PUBLIC_MODULES)
    modules = [section for name in PUBLIC_MODULES for section in module_sections(name)]
    return "\n\n".join([INTRODUCTION.format(modules=links), *estimator_sections(), *modules]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
