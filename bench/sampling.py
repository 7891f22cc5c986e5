"""The time to reach the test loss of the fastest peer that does not sample, on a million rows and up.

Ours samples by gradient and LightGBM by GOSS, each with as many trees as it needs. A ratio is the peer's
time over ours.
"""

import argparse
from functools import partial

from threadpoolctl import threadpool_limits

from bench.cpu import CASES, HOST, short_fit, timed_calls
from bench.cpu_report import table_line, table_lines
from bench.peers import CPU_LIBRARIES, OURS, Gpugbdt, LightGBM, Settings, held_out_loss, installed
from bench.tables import Shape, generate_split

TABLES = {
    "1m": CASES["1m"],
    "tall": CASES["tall"],
    "60-columns": (Shape(1_000_000, 60, 0, flags=10), {"depth": 7}),
    "classes": (Shape(1_200_000, 16, 3), {"depth": 6}),
}
GOSS = LightGBM("LightGBM with GOSS", "lightgbm", data_sample_strategy="goss")
COLUMNS = (
    "Table",
    "Fastest peer",
    "Its fit, s",
    "Our trees",
    "Our fit, s",
    "Ratio",
    "GOSS's trees",
    "Its ratio",
)
MORE_TREES = (1.0, 1.02, 1.05, 1.1, 1.15, 1.2, 1.3, 1.4, 1.5)
"""The multiples of the peer's trees that are tried, in turn."""


class FirstRounds:
    """Predicts as a library does, from a model's first rounds."""

    def __init__(self, library, rounds):
        self.library, self.rounds = library, rounds

    def predict(self, model, X):
        if self.library is GOSS:
            return model.predict(X, num_iteration=self.rounds)
        if not hasattr(model, "predict_proba"):
            return model.predict(X, rounds=self.rounds)
        probabilities = model.predict_proba(X, rounds=self.rounds)
        return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities


def time_to_reach(loss, library, train, test, settings, limits):
    """The trees that it needs, and their seconds. If the most that are tried fall short, "over" them."""
    counts = [round(multiple * settings.trees) for multiple in MORE_TREES]
    model = library.fit(train, settings._replace(trees=counts[-1]))
    enough = next((n for n in counts if held_out_loss(FirstRounds(library, n), model, test) <= loss), None)
    fit = partial(library.fit, train, settings._replace(trees=enough or counts[-1]))
    return str(enough or f"over {counts[-1]}"), timed_calls(fit, *limits)[0]


def compare(name, peers, options):
    shape, changes = TABLES[name]
    train, test = generate_split(shape.scaled(options.scale))
    settings = Settings(options.trees, **changes)
    limits, fits = (options.repeats, options.patience), []
    for peer in peers:
        short_fit(peer, train, settings)
        seconds, _, model = timed_calls(partial(peer.fit, train, settings), *limits)
        fits.append((seconds, peer.name, held_out_loss(peer, model, test)))
    seconds, fastest, loss = min(fits)
    sampled = settings._replace(subsample=options.subsample, sampling_method="gradient_based")
    trees, ours = time_to_reach(loss, Gpugbdt(), train, test, sampled, limits)
    goss_trees, goss = time_to_reach(loss, GOSS, train, test, settings, limits)
    return [name, fastest, seconds, trees, ours, seconds / ours, goss_trees, goss / ours]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--libraries", nargs="+", help="the modules of the peers; by default, all")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--subsample", type=float, default=0.2)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--patience", type=float, default=5, help="seconds after which a fit is not repeated")
    options = parser.parse_args()
    libraries = installed(CPU_LIBRARIES, options.libraries)
    peers = [own for own in libraries if own.name != OURS and not own.only_predicts]
    print(HOST.name, "", *table_lines(COLUMNS, []), sep="\n", flush=True)
    with threadpool_limits(Settings._field_defaults["threads"]):
        for name in options.tables:
            print(table_line(compare(name, peers, options)), flush=True)


if __name__ == "__main__":
    main()
