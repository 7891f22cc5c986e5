"""Libraries that only an extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def from_extra(extra: str) -> Iterator[None]:
    """Around an import, says how to get a library that is absent."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{error}. Install gpugbdt with its `{extra}` extra: pip install 'gpugbdt[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from error
