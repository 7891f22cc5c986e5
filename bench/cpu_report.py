"""The results of `bench.cpu`: printed as they come, and kept as Markdown with one chart."""

import statistics

from bench.peers import OURS
from bench.stages import stage_lines

COLUMNS = (
    *("Table", "Library", "First call, s", "Fits", "Fit, s", "Ratio", "Test loss", "Peak, MB"),
    *("Batch, ms", "Ratio", "One row, µs", "Ratio"),
)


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

    def add_row(self, library, row):
        results = self.cases[self.case]
        results[library] = row

        def ratio(key):
            return row[key] / results[OURS][key] if OURS in results and library != OURS else None

        peak = row["peak"] / 1e6 if "peak" in row else None
        cells = [self.case, library, row["first"], str(row["fits"]), row["fit"], ratio("fit")]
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

    def finish(self):
        ratios = {
            name: {peer: row["fit"] / results[OURS]["fit"] for peer, row in results.items() if peer != OURS}
            for name, results in self.cases.items()
            if OURS in results and len(results) > 1
        }
        if ratios:
            least = {name: min(by_peer.values()) for name, by_peer in ratios.items()}
            mean, worst = statistics.geometric_mean(least.values()), min(least, key=least.get)
            self.note(
                f"Against the fastest peer: geometric mean {mean:.2f}, least {least[worst]:.2f} ({worst})."
            )
            chart = self.options.output.with_suffix(".png")
            draw_chart(ratios, chart)
            self.sections += ["", f"![Each peer's fit time over ours]({chart.name})"]
        self.write()


def draw_chart(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.5 + 0.3 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    peers = dict.fromkeys(peer for by_peer in ratios.values() for peer in by_peer)
    for peer, marker in zip(peers, "osD^", strict=False):
        points = [(by_peer[peer], row) for row, by_peer in enumerate(ratios.values()) if peer in by_peer]
        axes.scatter(*zip(*points, strict=True), marker=marker, label=peer, alpha=0.8, zorder=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.3g}")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set(ylim=(len(ratios) - 0.5, -0.5), xlabel="Fit time over gpugbdt's (above 1, gpugbdt is faster)")
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=len(peers), frameon=False)
    figure.savefig(path, dpi=150)
