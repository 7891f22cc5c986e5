"""What to write here in place of another library's word: a line of an error for each."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from gpugbdt.porting import names

PACKAGES = ("xgboost", "lightgbm", "catboost")

ESTIMATOR_OF_LOSS = {
    r"(?i)binary|multi(:|class|log)|logloss": "GBDTClassifier",
    r"(?i)rank|lambda": "GBDTRanker",
    r"(?i)survival|cox": "GBDTSurvival",
}
"""By the foreign name of a loss. The others are the regressor's."""


def edits(lines: list[str]) -> str:
    """The end of an error, after its first sentence."""
    return "".join(f"\n  {line}" for line in lines) + "\ndocs/migrating.md lists other libraries' names."


def on_parameter(name: str, value: Any, known: Collection[str]) -> str:
    """For a name that a constructor does not take."""
    if about_fit := _note(names.FIT_ARGUMENTS, name):
        return f"{name}: This belongs to fit. {about_fit}"
    return f"{name}: {_for_parameter(name, value, known, 'Use') or _guess(name, known)}"


def on_fit_argument(
    name: str,
    value: Any,
    arguments: Collection[str],
    parameters: Collection[str],
    owner: str = "the constructor",
) -> str:
    """For a name that `fit`, `cross_validate` or a `Dataset` does not take. `owner` takes `parameters`."""
    if own := [ours for ours in _ours(names.PARAMETERS, name) if ours in arguments]:
        return f"{name}: Use {own[0]}."
    advice = _note(names.FIT_ARGUMENTS, name) or _for_parameter(name, value, parameters, f"Give {owner}")
    return f"{name}: {advice or _guess(name, arguments)}"


def on_values(parameters: Mapping[str, Any]) -> list[str]:
    """For the foreign values that our own parameters hold."""
    return [f"{name}: {advice}" for name, value in parameters.items() for advice in _for_value(name, value)]


def on_data(table: Any) -> str | None:
    if _package_of(table) not in PACKAGES:
        return None
    kind = type(table).__name__
    return f"{_package_of(table)}.{kind}: {_note(names.DATA_OBJECTS, kind) or 'Pass the table itself.'}"


def _package_of(thing: Any) -> str:
    """A subclass counts as its base's library, and a function as that of its module."""
    modules = [base.__module__ for base in type(thing).__mro__] + [getattr(thing, "__module__", None) or ""]
    return next((own for module in modules if (own := module.partition(".")[0]) in PACKAGES), "")


def _note(table: dict[str, str], name: str) -> str:
    return next((note.replace("`", "") for listed, note in table.items() if name in listed.split()), "")


def _ours(table: Mapping[str, tuple[str, ...]], name: str) -> dict[str, list[str]]:
    """Our words for a name, each with the libraries that mean it so."""
    found: dict[str, list[str]] = {}
    for ours, cells in table.items():
        for library, cell in zip(names.LIBRARIES, cells, strict=True):
            if name in cell.split():
                found.setdefault(ours, []).append(library)
    return found


def _for_parameter(name: str, value: Any, known: Collection[str], verb: str) -> str:
    name = next((main for main, own in names.LIGHTGBM_ALIASES.items() if name in own.split()), name)
    meanings = {name: []} if name in names.PARAMETERS else _ours(names.PARAMETERS, name)
    if not meanings:
        return (note := _note(names.NO_COUNTERPART, name)) and f"There is no such parameter. {note}"
    meanings = {ours: libraries for ours, libraries in meanings.items() if ours in known} or meanings
    if len(meanings) > 1:
        choices = (f"{ours} for {' or '.join(libraries)}'s" for ours, libraries in meanings.items())
        return f"{verb} {', and '.join(choices)}."
    (ours,) = meanings
    if ours not in known:
        return f"This estimator has no {ours}, which is for another kind of target."
    conversion = _note(names.CONVERSIONS, name)
    return " ".join([f"{verb} {ours}.", *([conversion] if conversion else _for_value(ours, value))])


def _guess(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1, cutoff=0.8)
    return f"Did you mean {close[0]}?" if close else "There is no such name here."


def _for_value(name: str, value: Any) -> Iterator[str]:
    items = value if isinstance(value, list | tuple) else [value]
    if name == "loss" and isinstance(value, str):
        yield from _for_loss(value)
    elif name == "eval_metric":
        yield from (advice for item in items if isinstance(item, str) for advice in _for_metric(item))
    elif name == "callbacks":
        yield from (_for_callback(item) for item in items if _package_of(item) or _is_catboost_callback(item))
    elif name == "max_depth" and type(value) is int and value in (-1, 0):
        yield f"No limit is None, not {value}."
    elif name == "max_leaf_nodes" and type(value) is int and value == 0:
        yield "No limit is None, not 0."
    elif name == "n_jobs" and type(value) is int and value == 0:
        yield "Every core is None, not 0."
    elif name == "categorical_features" and isinstance(value, str) and value in ("auto", "from_dtype"):
        yield f"Write None for {value!r}."
    elif name in ("monotone_constraints", "interaction_constraints") and isinstance(value, str):
        yield "Give a list, not its text."
    elif name == "verbose" and type(value) is int and value < 0:
        yield f"Write False for {value}."
    elif name == "device" and isinstance(value, str) and value.lower().startswith("gpu"):
        yield f"{value!r} is {'cuda' + value[3:]!r} here."


def _for_loss(loss: str) -> Iterator[str]:
    """CatBoost writes a loss's parameters after a colon."""
    found = _ours(names.LOSSES, loss) or _ours(names.LOSSES, loss.partition(":")[0])
    for ours in () if loss in names.LOSSES else found:
        kind = next(
            (own for words, own in ESTIMATOR_OF_LOSS.items() if re.search(words, loss)), "GBDTRegressor"
        )
        kind = "GBDTClassifier" if ours == "adaboost" else kind
        parameter = {"quantile": ", quantile=...", "tweedie": ", tweedie_power=..."}.get(ours, "")
        yield f"{loss!r} is {kind}(loss={ours!r}{parameter}) here."


def _for_metric(metric: str) -> Iterator[str]:
    if metric not in names.METRICS and not metric.startswith("ndcg"):
        for ours in _ours(names.METRICS, re.split("[:@]", metric)[0]):
            yield f"For {metric!r} write {ours!r}."


def _for_callback(callback: Any) -> str:
    """LightGBM's functions return objects of private classes, like `_EarlyStoppingCallback`."""

    def letters(name: str) -> str:
        return name.replace("_", "").lower().removesuffix("callback")

    kind = type(callback).__name__
    spellings = (name for listed in names.CALLBACKS for name in listed.split())
    if name := next((name for name in spellings if letters(name) == letters(kind)), None):
        return f"Remove {kind.strip('_')}. {_note(names.CALLBACKS, name)}"
    return f"Replace {kind.strip('_')} with a function of one argument, which returns True to stop."


def _is_catboost_callback(callback: Any) -> bool:
    """They have no base class."""
    return hasattr(callback, "after_iteration") and not callable(callback)
