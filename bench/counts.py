"""What each kernel of a round moves, counted in the emulator. These are counts, and not timings.

"Rows" and "Histograms" are the 32-byte sectors that a launch reads plus those that it writes, each counted
once, as behind a perfect cache that starts empty. Histograms do not shrink with the rows, so they are kept
apart. "Requested" is all that warps ask for, as if there were no cache. A conflict is a wavefront of shared
memory beyond the least that a request of its width takes.
"""

import argparse
from collections import Counter, defaultdict
from unittest import mock

from bench.gpu import SHAPES
from bench.peers import Gpugbdt, Settings
from bench.stages import floor_bytes
from bench.tables import generate
from emulator.ledger import LedgerRuntime
from emulator.tracer import TracingRuntime
from gpugbdt.backends import selection

HEADER = (
    "| Kernel | Launches | Rows, MB | Floor | Ratio | Histograms, MB | Requested, MB "
    "| Wavefronts a shared atomic | A load or store | Conflicts |\n" + "| --- " * 10 + "|"
)


def count_round(table, depth):
    """By kernel, the counts of one round."""
    runtime, counts = TracingRuntime(), defaultdict(Counter)
    with mock.patch.object(selection, "open_gpu", lambda number: runtime):
        Gpugbdt().fit(table, Settings(1, depth, device="cuda"))
    start = [launch.kernel for launch in runtime.traffic].index("quantize_gradients")
    for kernel, requested, distinct, plain, atomic in runtime.traffic[start:]:
        counts[kernel].update(
            launches=1,
            rows=distinct.total() - distinct["histograms"],
            histograms=distinct["histograms"],
            requested=requested.total(),
            plain_requests=plain.requests,
            plain_wavefronts=plain.wavefronts,
            atomic_requests=atomic.requests,
            atomic_wavefronts=atomic.wavefronts,
            conflicts=plain.conflicts + atomic.conflicts,
        )
    return counts


def count_memory(table, depth):
    """The most device memory that a fit holds beyond its input, on a card with plenty."""
    with LedgerRuntime(free_bytes=2**36).installed() as ledger:
        table = table._replace(X=ledger.upload(table.X), y=ledger.upload(table.y))
        given = ledger.held_bytes
        Gpugbdt().fit(table, Settings(1, depth, device="cuda"))
    return ledger.peak_bytes - given


def format_row(name, own, floor):
    def ratio(above, below):
        return f"{above / below:.2f}" if below else ""

    cells = (
        *(
            name,
            own["launches"],
            ratio(own["rows"], 1e6),
            floor and ratio(floor, 1e6),
            ratio(own["rows"], floor),
        ),
        *(ratio(own[key], 1e6) for key in ("histograms", "requested")),
        *(ratio(own[f"{kind}_wavefronts"], own[f"{kind}_requests"]) for kind in ("atomic", "plain")),
        own["conflicts"],
    )
    return f"| {' | '.join(str(cell or '') for cell in cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rows", type=int, default=200_000, help="the most of any shape")
    parser.add_argument("--columns", type=int, default=200, help="the most of any shape")
    parser.add_argument("--memory", action="store_true", help="count the peak of device memory instead")
    options = parser.parse_args()
    for name in options.shapes:
        shape, depth = SHAPES[name]
        shape = shape._replace(
            rows=min(shape.rows, options.rows), columns=min(shape.columns, options.columns)
        )
        print(f"\n{name}: {shape.rows:,} x {shape.columns}, depth {depth}", flush=True)
        if options.memory:
            print(f"{count_memory(generate(shape), depth) / 1e6:,.0f} MB beyond the input")
            continue
        counts, floors = count_round(generate(shape), depth), floor_bytes(shape, depth)
        print(f"\n{HEADER}")
        for kernel, own in counts.items():
            print(format_row(kernel, own, floors.get(kernel, 0)))
        print(format_row("All", sum(counts.values(), Counter()), sum(floors.values())), flush=True)


if __name__ == "__main__":
    main()
