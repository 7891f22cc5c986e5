"""Fit and predict on the CPU, beside XGBoost, LightGBM, scikit-learn, bonsai and oneDAL.

A ratio is a peer's time over ours. oneDAL only predicts, and is given XGBoost's model.
The real tables need GPUGBDT_DATA. A quick look:  python -m bench.cpu 10k --no-memory --stages
"""

import argparse
import math
import multiprocessing
import os
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from bench import cpu_report, stages
from bench.machines import Host
from bench.peers import CPU_LIBRARIES, OURS, Gpugbdt, Settings, XGBoost, held_out_loss, installed
from bench.tables import Shape, data_folder, generate, generate_split, read_table, split

CASES = {
    "10k": (Shape(10_000, 20, 2), {"depth": 6}),
    "1m": (Shape(1_000_000, 28, 2), {"depth": 8}),
    "500-columns": (Shape(50_000, 500, 2), {"depth": 6}),
    "tall": (Shape(3_000_000, 8, 0), {"depth": 6}),
    "wide": (Shape(10_000, 2_000, 0), {"depth": 6}),
    "small": (Shape(5_000, 10, 0), {"depth": 6}),
    "sparse": (Shape(200_000, 10_000, 2, density=0.002), {"depth": 6, "trees": 10}),
    "categorical": (Shape(300_000, 13, 2, levels=(4, 12, 29, 200, 3_000)), {"depth": 8}),
    "many-classes": (Shape(50_000, 54, 10, flags=30), {"depth": 6}),
    "deep": (Shape(200_000, 30, 0), {"depth": 12}),
    "best-first": (Shape(300_000, 30, 2), {"depth": None, "leaves": 127}),
    "sampling": (Shape(300_000, 50, 2), {"depth": 6, "subsample": 0.7, "max_features": 0.5}),
    "few-columns": (Shape(50_000, 500, 2), {"depth": 6, "colsample_bytree": 0.1}),
    "1024-bins": (Shape(200_000, 28, 2), {"depth": 6, "bins": 1024}),
    "one-hot": (Shape(100_000, 364, 0, one_hot=(30,) * 12), {"depth": 6}),
    "flights_delay": (None, {"depth": 8}),
    "mnist_5k": (None, {"depth": 6}),
    "sylva": (None, {"depth": 6}),
}
"""A generated shape, or None for the real table of that name, with its settings.

The sparse case has fewer trees, since a peer takes a second for each.
"""

OTHER_PARTS = ("drawn", "startup", "growth")
DRAWN_SHAPES = 3
GROWTH_SHAPE = Shape(100_000, 20, 2)
SHORT_FIT_TREES, SHORT_FIT_ROWS = 5, 1000
PREDICT_ROWS, ONE_ROW_CALLS = 100_000, 500
HOST = Host()


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"by default, all of: {', '.join([*CASES, *OTHER_PARTS])}")
    parser.add_argument("--libraries", nargs="+", choices=sorted({each.module for each in CPU_LIBRARIES}))
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--patience", type=float, default=math.inf, help="seconds after which a peer's call is not repeated"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows of generated tables")
    parser.add_argument("--threads", type=int, default=Settings._field_defaults["threads"])
    parser.add_argument("--seed", type=int, default=int.from_bytes(os.urandom(2)), help="of the drawn shapes")
    parser.add_argument("--stages", action="store_true", help="also time our primitives")
    parser.add_argument("--no-memory", action="store_true", help="skip the process that measures each peak")
    parser.add_argument(
        "--output", type=Path, default=Path("results/cpu.md"), help="the chart goes beside it"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - {*CASES, *OTHER_PARTS}:
        parser.error(f"there is no part called {', '.join(sorted(unknown))}")
    options.parts = options.parts or [*CASES, *OTHER_PARTS]
    return options


def drawn_cases(seed):
    """Shapes that nothing was tuned to, of 1 to 20 million cells."""
    random = np.random.default_rng(seed)
    for number in range(DRAWN_SHAPES):
        columns = int(5 * 60 ** random.random())
        rows = max(5_000, int(1e6 * 20 ** random.random() / columns))
        shape = Shape(rows, columns, int(random.choice([0, 2, 4])), flags=int(random.integers(columns // 2)))
        yield f"drawn-{seed}-{number}", (shape, {"depth": int(random.integers(4, 11))})


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def short_fit(library, train, settings):
    """Loads or compiles the library's code."""
    library.fit(train.take(slice(SHORT_FIT_ROWS)), settings._replace(trees=1))


def timed_calls(work, repeats, patience):
    """The median seconds, the number of calls and the last result."""
    times = []
    while not times or (len(times) < repeats and sum(times) < patience):
        seconds, result = HOST.timed(work)
        times.append(seconds)
    return statistics.median(times), len(times), result


def peak_bytes(library, train, settings):
    """Beyond the input and the loaded code. It needs a new process, whose heap has no room to spare."""
    short_fit(library, train, settings)
    with threadpool_limits(settings.threads):
        return HOST.peak_bytes(partial(library.fit, train, settings))


def measure(library, train, test, settings, options, models):
    """`models` keeps XGBoost's for a library that only predicts."""
    fit = partial(library.fit, train, settings)
    limits = options.repeats, math.inf if library.name == OURS else options.patience
    batch = test.X[np.arange(max(1, int(PREDICT_ROWS * min(options.scale, 1)))) % len(test.y)]
    if library.only_predicts:
        row, model = {}, library.load(models.get(XGBoost.name) or fit(), batch, settings)
    else:
        row = {"first": HOST.timed(partial(short_fit, library, train, settings))[0]}
        row["fit"], row["fits"], model = timed_calls(fit, *limits)
    if library.name == XGBoost.name:
        models[library.name] = model
    row |= {
        "loss": held_out_loss(library, model, test),
        "batch": timed_calls(partial(library.predict, model, batch), *limits)[0],
        "row": timed_calls(partial(library.predict, model, test.X[:1]), ONE_ROW_CALLS, limits[1])[0],
    }
    if not options.no_memory and library.name in (OURS, XGBoost.name):
        row["peak"] = in_new_process(peak_bytes, library, train, settings._replace(trees=SHORT_FIT_TREES))
    if options.stages and library.name == OURS:
        row["stages"] = stages.primitive_stages(fit, HOST), settings.trees
    return row


def compare(name, shape, changes, libraries, options, report):
    if shape is None and data_folder() is None:
        report.note(f"{name} is left out: GPUGBDT_DATA names no folder of tables.")
        return
    train, test = generate_split(shape.scaled(options.scale)) if shape else split(read_table(name), 0)
    settings = Settings(**{"trees": options.trees, "threads": options.threads} | changes)
    report.begin_case(name, train, changes)
    models = {}
    for library in libraries:
        if obstacle := library.obstacle(train, settings):
            report.note(f"{library.name} is left out of {name}: it {obstacle}.")
            continue
        try:
            report.add_row(library.name, measure(library, train, test, settings, options, models))
        except Exception as error:
            if library.name == OURS:
                raise
            report.note(f"{library.name} is left out of {name}: it failed with {type(error).__name__}.")


def first_calls(settings):
    table, library = generate(CASES["10k"][0]), Gpugbdt()
    seconds, model = HOST.timed(partial(library.fit, table, settings))
    return seconds, HOST.timed(partial(library.predict, model, table.X))[0]


def startup(options, report):
    settings = Settings(SHORT_FIT_TREES, 6, threads=options.threads)
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        rows = [[state, *in_new_process(first_calls, settings)] for state in ("empty", "filled")]
    report.add_section("Start-up, imports aside", ["Numba's cache", "First fit, s", "First predict, s"], rows)


def growth(options, report):
    shape, settings = GROWTH_SHAPE.scaled(options.scale), Settings(options.trees, 6, threads=options.threads)
    variants = {
        f"{shape.rows:,} x {shape.columns}, {settings.trees} trees": (shape, settings),
        "10 times the rows": (shape._replace(rows=10 * shape.rows), settings),
        "10 times the columns": (shape._replace(columns=10 * shape.columns), settings),
        "10 times the trees": (shape, settings._replace(trees=10 * settings.trees)),
    }
    rows, base = [], None
    for name, (shape, settings) in variants.items():
        table = generate(shape)
        seconds = HOST.median_seconds(partial(Gpugbdt().fit, table, settings), options.repeats)
        peak = max(1, in_new_process(peak_bytes, Gpugbdt(), table, settings))
        base = base or (seconds, peak)
        rows.append([name, seconds, seconds / base[0], peak / 1e6, peak / base[1]])
    report.add_section("Growth", ["Table", "Fit, s", "Times the first", "Peak, MB", "Times the first"], rows)


def main():
    options = parse_options()
    libraries = installed(CPU_LIBRARIES, options.libraries)
    report = cpu_report.Report(HOST.name, libraries, options)
    with threadpool_limits(options.threads):
        for part in options.parts:
            if part in ("startup", "growth"):
                {"startup": startup, "growth": growth}[part](options, report)
                continue
            for name, case in drawn_cases(options.seed) if part == "drawn" else [(part, CASES[part])]:
                compare(name, *case, libraries, options, report)
    report.finish()


if __name__ == "__main__":
    main()
