"""The first step of a fit by itself."""

from gpugbdt.backends.selection import select_backend
from gpugbdt.fitting.splits import hold_out
from gpugbdt.inputs.dataset import Input
from gpugbdt.inputs.examples import read
from gpugbdt.workers.reducer import ALONE


def examples_of(model, X, y, **vectors):
    task, backend = model._task_type(model._given()), select_backend("cpu", "tuned", 1)
    return read(Input.of(X, y, **vectors).opened(ALONE), task, backend, ALONE)


def held_out_rows(model, X, y, **vectors):
    """The mask of those that the model's `validation_fraction` holds out."""
    return hold_out(model._given(), examples_of(model, X, y, **vectors))[1]
