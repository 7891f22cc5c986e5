"""Fit and predict on a GPU, beside XGBoost, Falcata, bonsai and nvForest.

A ratio is the peer's time over ours. nvForest only predicts, so it needs --predict.

Rehearse without a GPU:  python -m bench.gpu --machine emulator --scale 0.0001 --trees 2 --repeats 1 --stages
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path
from unittest import mock

from bench import stages
from bench.cpu import drawn_cases, in_new_process
from bench.machines import open_machine
from bench.peers import GPU_LIBRARIES, OURS, Gpugbdt, Settings, held_out_loss, installed
from bench.tables import Shape, generate, generate_split

SHAPES = {
    "notebook": (Shape(20_000, 20, 0), 6),
    "higgs": (Shape(10_500_000, 28, 2), 8),
    "epsilon": (Shape(400_000, 2_000, 2), 8),
    "year": (Shape(515_000, 90, 0), 10),
    "covertype": (Shape(581_000, 54, 7, flags=44), 8),
    "airline": (Shape(115_000_000, 13, 2, levels=(29, 347, 352)), 10),
}
"""Each with the depth of its trees."""

DRAWN_SCALE, DRAWN_LEVELS = 25, (12, 200)
"""Drawn shapes have this many times the rows of the CPU's, and none, one or both of these categories."""

SHORT_FIT_TREES = 5
"""The first call, which compiles, and the fit whose memory is sampled."""
STAGE_TREES = 40
PREDICT_ROWS = 1_000_000

HEADER = (
    f"{'shape':15}{'library':20}{'first s':>8}{'fit s':>9}{'ratio':>7}{'test loss':>11}{'peak MB':>9}"
    f"{'predict ms':>12}{'ratio':>7}"
)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shapes", nargs="+", choices=[*SHAPES, "drawn"], default=list(SHAPES))
    parser.add_argument("--seed", type=int, default=int.from_bytes(os.urandom(2)), help="of the drawn shapes")
    parser.add_argument("--libraries", nargs="+", choices=sorted({each.module for each in GPU_LIBRARIES}))
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    parser.add_argument("--host", action="store_true", help="fit from a NumPy array")
    parser.add_argument("--frame", action="store_true", help="fit from a pandas frame")
    parser.add_argument("--startup", action="store_true", help="also time a new process's first fit")
    parser.add_argument("--predict", action="store_true", help=f"also predict {PREDICT_ROWS:,} rows")
    parser.add_argument("--stages", action="store_true", help="also time our stages and kernels")
    parser.add_argument("--machine", choices=("cuda", "emulator", "cpu"), default="cuda")
    parser.add_argument("--output", type=Path, help="a JSON file, rewritten after each row")
    return parser.parse_args()


def chosen_shapes(options):
    for name in options.shapes:
        if name in SHAPES:
            yield name, *SHAPES[name]
        else:
            for number, (label, (shape, settings)) in enumerate(drawn_cases(options.seed)):
                yield (
                    label,
                    shape.scaled(DRAWN_SCALE)._replace(levels=DRAWN_LEVELS[:number]),
                    settings["depth"],
                )


def as_frame(table, shape):
    import pandas as pd

    table = table.on_host()
    frame = pd.DataFrame(table.X).add_prefix("x")
    for name, count in zip(frame, shape.levels, strict=False):
        frame[name] = pd.Categorical.from_codes(frame[name].astype(int), range(count))
    return table._replace(X=frame)


def first_fit(machine_name):
    """Of a host table, once the imports are done and the device has its context."""
    machine, (shape, depth) = open_machine(machine_name), SHAPES["notebook"]
    settings = Settings(SHORT_FIT_TREES, depth, device="cpu" if machine_name == "cpu" else "cuda")
    return machine.timed(partial(Gpugbdt().fit, generate(shape), settings))[0]


def startup(machine_name):
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"), folder)
        with mock.patch.dict(os.environ, caches):
            return {state: in_new_process(first_fit, machine_name) for state in ("cold", "cached")}


def measure(library, train, test, X_new, settings, machine, repeats):
    if library.only_predicts:
        forest = library.load(library.fit(train, settings), X_new, settings)
        seconds = machine.median_seconds(partial(library.predict, forest, X_new), 5)
        return {"loss": held_out_loss(library, forest, test), "predict_seconds": seconds}
    short_fit = partial(library.fit, train, settings._replace(trees=min(settings.trees, SHORT_FIT_TREES)))
    row = {"first_seconds": machine.timed(short_fit)[0], "peak_bytes": machine.peak_bytes(short_fit)}
    row["all_seconds"] = []
    for _ in range(repeats):
        model = None
        machine.release()
        seconds, model = machine.timed(partial(library.fit, train, settings))
        row["all_seconds"].append(seconds)
    row |= {"seconds": statistics.median(row["all_seconds"]), "loss": held_out_loss(library, model, test)}
    if X_new is not None and library.predicts_on_gpu:
        row["predict_seconds"] = machine.median_seconds(partial(library.predict, model, X_new), 5)
    return row


def format_row(row):
    def cell(key, width, digits, unit=1.0):
        return f"{row[key] * unit:{width}.{digits}f}" if key in row else " " * width

    return (
        f"{row['shape']:15}{row['library']:20}{cell('first_seconds', 8, 2)}{cell('seconds', 9, 3)}"
        f"{cell('ratio', 7, 2)}{cell('loss', 11, 5)}{cell('peak_bytes', 9, 0, 1e-6)}"
        f"{cell('predict_seconds', 12, 2, 1e3)}{cell('predict_ratio', 7, 2)}{row.get('error', '')}"
    )


def profile(library, train, shape, settings, machine, row):
    """Add our stages and the bandwidth floor to the row, and print them."""
    rounds = min(settings.trees, STAGE_TREES)
    find_stages = stages.kernel_stages if settings.device == "cuda" else stages.primitive_stages
    row["stages"] = find_stages(partial(library.fit, train, settings._replace(trees=rounds)), machine)
    bandwidth = machine.bandwidth()
    floor = sum(stages.floor_bytes(shape, settings.depth).values()) / bandwidth
    row |= {"stage_rounds": rounds, "floor_share": floor * settings.trees / row["seconds"]}
    print(*stages.stage_lines(row["stages"], rounds), sep="\n")
    print(
        f"  The floor is {1000 * floor:.3f} ms a round at {bandwidth / 1e9:.0f} GB/s: "
        f"{row['floor_share']:.0%} of the fit's {1000 * row['seconds'] / settings.trees:.3f} ms.",
        flush=True,
    )


def compare(name, shape, depth, libraries, machine, options):
    """Yield each library's row. One that fails does not cost the others their run."""
    shape = shape.scaled(options.scale)
    train, test = generate_split(shape, machine.xp)
    X_new = None
    if options.predict:
        X_new = generate(shape._replace(rows=PREDICT_ROWS).scaled(options.scale), machine.xp, 0, shape.rows).X
    if options.frame:
        train, test = as_frame(train, shape), as_frame(test, shape)
    elif options.host:
        train = train.on_host()
    ours = {}
    for library in libraries:
        on_gpu = options.machine == "cuda" or (options.machine == "emulator" and library.name == OURS)
        settings = Settings(options.trees, depth, device="cuda" if on_gpu else "cpu")
        row = {"shape": name, "rows": shape.rows, "library": library.name}
        try:
            row |= measure(library, train, test, X_new, settings, machine, options.repeats)
            if library.name == OURS:
                ours = row
            for ratio, seconds in (("ratio", "seconds"), ("predict_ratio", "predict_seconds")):
                if row is not ours and seconds in row and seconds in ours:
                    row[ratio] = row[seconds] / ours[seconds]
            print(format_row(row), flush=True)
            if options.stages and row is ours:
                profile(library, train, shape, settings, machine, row)
        except Exception as error:
            traceback.print_exc(limit=-4)
            row["error"] = f" {type(error).__name__}: {error}"[:300]
            print(format_row(row), flush=True)
        yield row


def main():
    options = parse_options()
    machine, libraries = open_machine(options.machine), installed(GPU_LIBRARIES, options.libraries)
    libraries = [library for library in libraries if options.predict or not library.only_predicts]
    versions = {library.module: library.version for library in libraries}
    rows = []
    report = {"machine": machine.name, "versions": versions, "options": vars(options), "rows": rows}
    print(f"{machine.name}; {versions}; {options.trees} trees; the first call is a short fit")
    if options.startup:
        report["startup"] = startup(options.machine)
        print("First fit: {cold:.2f} s with empty caches, then {cached:.2f} s".format(**report["startup"]))
    print(HEADER, flush=True)
    for case in chosen_shapes(options):
        for row in compare(*case, libraries, machine, options):
            rows.append(row)
            if options.output:
                options.output.parent.mkdir(parents=True, exist_ok=True)
                options.output.write_text(json.dumps(report, indent=1, default=str))
        machine.release()
    for library in libraries:
        if ratios := [row["ratio"] for row in rows if row["library"] == library.name and "ratio" in row]:
            mean = statistics.geometric_mean(ratios)
            print(f"{library.name}: geometric mean {mean:.2f}, least {min(ratios):.2f}")
    return any("error" in row for row in rows)


if __name__ == "__main__":
    sys.exit(main())
