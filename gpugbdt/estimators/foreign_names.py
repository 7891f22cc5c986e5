"""One error for all that a call has kept of another library's names, in place of Python's for the first."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, TypeVar, cast

from gpugbdt.porting import advice

Estimator = TypeVar("Estimator", bound=type)
Method = TypeVar("Method", bound=Callable[..., Any])


def unknown_parameters(estimator: Any, given: dict[str, Any], known: frozenset[str]) -> str:
    unknown = [name for name in given if name not in known]
    lines = [advice.on_parameter(name, given[name], known) for name in unknown]
    lines += advice.on_values({name: value for name, value in given.items() if name in known})
    return (
        f"{type(estimator).__name__} has no parameter {', '.join(map(repr, unknown))}.{advice.edits(lines)}"
    )


def refusing_foreign_names(estimator: Estimator) -> Estimator:
    """For a dataclass of parameters. Its signature stays as it is, since no foreign name is accepted."""
    parameters, construct = frozenset(field.name for field in fields(estimator)), vars(estimator)["__init__"]

    @wraps(construct)
    def guarded(self: Any, /, *positional: Any, **given: Any) -> None:
        if not given.keys() <= parameters:
            raise TypeError(unknown_parameters(self, given, parameters))
        construct(self, *positional, **given)

    estimator.__init__ = guarded  # type: ignore[misc]
    return estimator


def refusing_foreign_arguments(fit: Method) -> Method:
    """For `fit`. The error also names foreign tables, and foreign values among the estimator's parameters."""
    arguments = list(inspect.signature(fit).parameters)[1:]

    @wraps(fit)
    def guarded(self: Any, /, *positional: Any, **given: Any) -> Any:
        parameters = {field.name: getattr(self, field.name) for field in fields(self)}
        unknown = [name for name in given if name not in arguments]
        lines = [advice.on_fit_argument(name, given[name], arguments, parameters) for name in unknown]
        sets = given.get("eval_set")
        tables = [*positional[:1], given.get("X"), *(sets if isinstance(sets, list | tuple) else [sets])]
        lines += dict.fromkeys(filter(None, map(advice.on_data, tables)))
        if lines:
            lines += advice.on_values(parameters)
            refused = ", ".join(map(repr, unknown)) or "another library's table"
            raise TypeError(f"{type(self).__name__}.fit does not take {refused}.{advice.edits(lines)}")
        return fit(self, *positional, **given)

    return cast(Method, guarded)
