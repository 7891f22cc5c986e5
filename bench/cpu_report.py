"""The results of `bench.cpu`: printed as they come, and kept as Markdown with one chart."""

import statistics
from itertools import cycle

from bench.peers import CPU_LIBRARIES, OURS, OneDal, XGBoost
from bench.stages import stage_lines

COLUMNS = (
    *("Table", "Library", "First call, s", "Fits", "Fit, s", "Ratio", "Test loss", "Peak, MB"),
    *("Batch, ms", "Ratio", "One row, µs", "Ratio"),
)
LARGE_ROWS, LARGE_COLUMNS = 100_000, 200


def table_line(cells):
    def text(cell):
        if not isinstance(cell, float):
            return "" if cell is None else cell
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:#.3g}"

    return f"| {' | '.join(map(text, cells))} |"


def table_lines(columns, rows):
    return [table_line(cells) for cells in (columns, ["---"] * len(columns), *rows)]


class Report:
    def __init__(self, machine, libraries, options):
        self.options, self.cases, self.rows, self.sections, self.notes = options, {}, [], [], []
        self.large = set()
        versions = ", ".join(dict.fromkeys(f"{library.module} {library.version}" for library in libraries))
        self.heading = (
            f"{machine}; {options.threads} threads; {versions}. {options.trees} trees, rate 0.1, 256 bins, "
            "and the median of the fits. The first call fits one tree to 1,000 rows, peak memory is that of "
            "five trees, and a batch is 100,000 rows"
            f"{'' if options.scale == 1 else f' (rows scaled by {options.scale:g})'}. "
            "A ratio is the peer's time over ours."
        )
        print(self.heading, "", *table_lines(COLUMNS, []), sep="\n", flush=True)

    def begin_case(self, name, table, settings):
        task = f"{table.classes} classes" if table.classes else "regression"
        changes = ", ".join(f"{key} {value}" for key, value in settings.items())
        self.notes.append(f"{name}: {table.X.shape[0]:,} x {table.X.shape[1]:,}, {task}, {changes}.")
        self.case, self.cases[name] = name, {}
        if table.X.shape[0] >= LARGE_ROWS or table.X.shape[1] >= LARGE_COLUMNS:
            self.large.add(name)

    def add_row(self, library, row):
        self.cases[self.case][library] = row

        def ratio(key):
            return self.ratios(key).get(self.case, {}).get(library)

        peak = row["peak"] / 1e6 if "peak" in row else None
        cells = [self.case, library, row.get("first"), str(row.get("fits", "")), row.get("fit"), ratio("fit")]
        cells += [f"{row['loss']:.5g}", peak]
        self.rows.append([*cells, 1e3 * row["batch"], ratio("batch"), 1e6 * row["row"], ratio("row")])
        print(table_line(self.rows[-1]), flush=True)
        if "stages" in row:
            lines = list(stage_lines(*row["stages"]))
            print(*lines, sep="\n", flush=True)
            self.sections += ["", f"## Stages of {self.case}", "", "```", *lines, "```"]
        self.write()

    def add_section(self, title, columns, rows):
        lines = ["", f"## {title}", "", *table_lines(columns, rows)]
        print(*lines, sep="\n", flush=True)
        self.sections += lines
        self.write()

    def note(self, text):
        print(text, flush=True)
        self.notes.append(text)

    def write(self):
        lines = ["# On the CPU", "", self.heading, "", *table_lines(COLUMNS, self.rows), ""]
        lines += [f"- {note}" for note in self.notes] + self.sections
        self.options.output.parent.mkdir(parents=True, exist_ok=True)
        self.options.output.write_text("\n".join(lines) + "\n", encoding="utf-8")

    def ratios(self, key, peers=None):
        """Each case's ratios by peer, for these peers or all. A case without any is left out."""
        ratios = {
            name: {
                peer: row[key] / results[OURS][key]
                for peer, row in results.items()
                if peer != OURS and key in row and (peers is None or peer in peers)
            }
            for name, results in self.cases.items()
            if OURS in results
        }
        return {name: by_peer for name, by_peer in ratios.items() if by_peer}

    def finish(self):
        fits = self.ratios("fit")
        batches = self.ratios("batch", (XGBoost.name, OneDal.name))
        large = f"{LARGE_ROWS:,} rows or {LARGE_COLUMNS} columns and up"
        measures = {
            (f"Fit, {large}", "the fastest"): {name: fits[name] for name in fits if name in self.large},
            ("Fit, smaller", "the fastest"): {name: fits[name] for name in fits if name not in self.large},
            ("Batch", "the faster of XGBoost and oneDAL"): batches,
            **{("One row", peer): self.ratios("row", (peer,)) for peer in (XGBoost.name, OneDal.name)},
        }
        rows = [[*names, *summary(ratios)] for names, ratios in measures.items() if ratios]
        if rows:
            self.add_section("Summary", ["Measure", "Peer", "Tables", "Geometric mean", "Least", "On"], rows)
        if fits:
            chart = self.options.output.with_suffix(".png")
            draw_chart({"Fit": fits, "Batch prediction": batches}, chart)
            self.sections += ["", f"![Each peer's time over ours]({chart.name})"]
        self.write()


def summary(ratios):
    """Against each case's fastest peer: the cases, their geometric mean, the least ratio and its case."""
    least = {name: min(by_peer.values()) for name, by_peer in ratios.items()}
    worst = min(least, key=least.get)
    return str(len(least)), statistics.geometric_mean(least.values()), least[worst], worst


def draw_chart(panels, path):
    """Side by side, the ratios of each measure by case and peer."""
    from matplotlib.figure import Figure

    panels = {title: ratios for title, ratios in panels.items() if ratios}
    cases = list(dict.fromkeys(name for ratios in panels.values() for name in ratios))
    figure = Figure(figsize=(10, 1.8 + 0.3 * len(cases)), layout="constrained")
    every_axes, shown = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], {}
    peers = [library.name for library in CPU_LIBRARIES if library.name != OURS]
    for axes, (title, ratios) in zip(every_axes, panels.items(), strict=True):
        for number, (peer, marker) in enumerate(zip(peers, cycle("osD^PX"))):
            points = [(ratios[name][peer], cases.index(name)) for name in ratios if peer in ratios[name]]
            if points:
                style = {"marker": marker, "color": f"C{number}", "alpha": 0.8, "zorder": 3}
                shown[peer] = axes.scatter(*zip(*points, strict=True), **style)
        axes.axvline(1, color="black", linewidth=1)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:.3g}")
        axes.set_yticks(range(len(cases)), cases)
        axes.set(title=title, ylim=(len(cases) - 0.5, -0.5))
        axes.grid(color="0.9")
    figure.supxlabel("Time over gpugbdt's (above 1, gpugbdt is faster)", fontsize="medium")
    figure.legend(shown.values(), shown, loc="outside upper center", ncols=len(shown), frameon=False)
    figure.savefig(path, dpi=150)
