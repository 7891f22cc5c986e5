"""Where a fit's time goes, found by wrapping the product from outside."""

import time
from collections import defaultdict
from contextlib import ExitStack
from unittest import mock

from gpugbdt.backends import selection
from gpugbdt.backends.interface import TreePrimitives
from gpugbdt.fitting import fit as fit_steps
from gpugbdt.runs import run as run_steps
from gpugbdt.trees.history import History


class Stopwatch:
    """Seconds on the host's clock and calls, by stage. A stage does not count those inside it."""

    def __init__(self, machine):
        self.machine, self.inner = machine, 0.0
        self.seconds, self.calls = defaultdict(float), defaultdict(int)

    def wrap(self, stage, function):
        def timed(*arguments, **keywords):
            self.machine.wait()
            outer, self.inner, start = self.inner, 0.0, time.perf_counter()
            result = function(*arguments, **keywords)
            self.machine.wait()
            elapsed = time.perf_counter() - start
            self.seconds[stage] += elapsed - self.inner
            self.calls[stage] += 1
            self.inner = outer + elapsed
            return result

        return timed

    def run(self, fit, instrument):
        """Fit with `instrument` applied to the backend, and time the stages that every backend shares."""
        select = selection.select_backend

        def select_backend(*arguments, **keywords):
            backend = select(*arguments, **keywords)
            for stage in ("survey", "assign_bins"):
                setattr(backend, stage, self.wrap(stage, getattr(backend, stage)))
            instrument(backend)
            return backend

        with ExitStack() as patches:
            patches.enter_context(mock.patch.object(selection, "select_backend", select_backend))
            for stage, owner, method in (
                ("check input", fit_steps, "read"),
                ("choose edges", run_steps, "binned"),
                ("collect trees", History, "_collect"),
            ):
                patches.enter_context(
                    mock.patch.object(owner, method, self.wrap(stage, getattr(owner, method)))
                )
            self.wrap("other", fit)()
        return {stage: {"seconds": self.seconds[stage], "calls": self.calls[stage]} for stage in self.calls}


def primitive_stages(fit, machine):
    """Seconds and calls of each primitive."""
    watch = Stopwatch(machine)

    def instrument(backend):
        make_primitives = watch.wrap("allocate", backend.tree_primitives)

        def tree_primitives(work):
            primitives = make_primitives(work)
            # A backend may build and score histograms together, in `find_splits`.
            for stage in (*TreePrimitives.__abstractmethods__, "find_splits"):
                setattr(primitives, stage, watch.wrap(stage, getattr(primitives, stage)))
            return primitives

        backend.tree_primitives = tree_primitives

    return watch.run(fit, instrument)


def kernel_stages(fit, machine):
    """The stages around the rounds by the host's clock, then each kernel by the device's.

    Rounds run without their graph. "round" is all of one, and "array code" what its kernels leave of that.
    """
    watch, spans, in_round = Stopwatch(machine), defaultdict(list), []

    def marked(name, work):
        start = machine.mark()
        work()
        spans[name].append((start, machine.mark()))

    def repeatable(work):
        def play():
            machine.stall()
            in_round.append(True)
            marked("round", work)
            in_round.clear()

        return watch.wrap("round", play)

    def instrument(backend):
        backend.repeatable = repeatable
        backend.tree_primitives = watch.wrap("allocate", backend.tree_primitives)

    runtime_type = type(selection.open_gpu(None))
    real_launch = runtime_type.launch

    def launch(runtime, kernel, *arguments, **keywords):
        name = f"{'round' if in_round else 'once'}: {kernel}"
        marked(name, lambda: real_launch(runtime, kernel, *arguments, **keywords))

    with mock.patch.object(runtime_type, "launch", launch):
        stages = watch.run(fit, instrument)
    for name, pairs in spans.items():
        stages[name] = {"seconds": sum(machine.between(*pair) for pair in pairs), "calls": len(pairs)}
    if "round" in stages:
        kernels = sum(stage["seconds"] for name, stage in stages.items() if name.startswith("round: "))
        stages["round: array code"] = stages["round"] | {"seconds": stages["round"]["seconds"] - kernels}
    return stages


def floor_bytes(shape, depth):
    """An estimate of the least that one round must move, by kernel, if every split halves its node.

    A row in a list is 8 bytes: its number and its packed derivatives. Histograms read the root's rows and
    half of those of each later level, a byte a column. Each level reads a row's bin and moves the row.
    The gradient pass reads a leaf and a target, updates a score and writes the row.
    """
    rows = shape.rows * (shape.classes if shape.classes > 2 else 1)
    return {
        "build_histograms": rows * (1 + (depth - 1) / 2) * (shape.columns + 8),
        "partition_rows": rows * depth * (1 + 2 * 8),
        "update_softmax" if shape.classes > 2 else "update_scores": rows * (4 + 8 + 2 * 8 + 8),
    }


def stage_lines(stages, rounds):
    yield f"  {'stage':44}{'total ms':>10}{'ms a round':>12}{'calls':>8}"
    for name, stage in sorted(
        stages.items(), key=lambda item: (item[0].startswith("round"), -item[1]["seconds"])
    ):
        milliseconds = 1000 * stage["seconds"]
        yield f"  {name:44}{milliseconds:10.1f}{milliseconds / rounds:12.3f}{stage['calls']:8}"
