"""One error for the other libraries' arguments in a call that gives rows but belongs to no estimator."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from gpugbdt.porting import advice, names

Function = TypeVar("Function", bound=Callable[..., Any])


def refusing_foreign_keywords(function: Function) -> Function:
    """For `cross_validate` and the constructor of `Dataset`."""
    arguments = inspect.signature(function).parameters.keys() - {"self"}

    @wraps(function)
    def guarded(*positional: Any, **given: Any) -> Any:
        if unknown := [name for name in given if name not in arguments]:
            lines = [
                advice.on_fit_argument(name, given[name], arguments, names.PARAMETERS, "the estimator")
                for name in unknown
            ]
            called, refused = function.__qualname__.removesuffix(".__init__"), ", ".join(map(repr, unknown))
            raise TypeError(f"{called} does not take {refused}.{advice.edits(lines)}")
        return function(*positional, **given)

    return cast(Function, guarded)
