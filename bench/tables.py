"""The tables of the benchmarks: generated where they will be used, or read from GPUGBDT_DATA.

Cells are hashes of their row and column, so NumPy and CuPy run the same code and need no other library.
"""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arithmetic.hashing import mix
from gpugbdt.arrays import to_host
from gpugbdt.threads import map_in_threads, thread_count

TEST_ROWS = 200_000
INFORMATIVE_COLUMNS = 24
HOST_CHUNK_CELLS, DEVICE_CHUNK_CELLS = 2**18, 2**26
"""A chunk stays in the processor's cache, or is worth a kernel launch."""


class Shape(NamedTuple):
    rows: int
    columns: int
    classes: int
    """0 for regression."""
    levels: tuple[int, ...] = ()
    """Of the first columns, which are categories."""
    flags: int = 0
    """How many of the last columns hold only 0 and 1."""
    density: float | None = None
    """Makes a SciPy CSR matrix, with this share of its cells stored."""
    one_hot: tuple[int, ...] = ()
    """Of categories that are spread over the last columns, one for each level."""

    def scaled(self, scale):
        return self._replace(rows=max(200, int(self.rows * scale)))


class Table(NamedTuple):
    X: Any
    y: Any
    classes: int
    categorical: tuple[int, ...] = ()

    def take(self, rows):
        return self._replace(X=self.X[rows], y=self.y[rows])

    def on_host(self):
        return self._replace(X=to_host(self.X), y=to_host(self.y))


def generate_split(shape, xp=np, seed=0):
    """A training table, and a test table with the same signal."""
    test = generate(shape._replace(rows=min(TEST_ROWS, shape.rows)), xp, seed, first_row=shape.rows)
    return generate(shape, xp, seed), test


def generate(shape, xp=np, seed=0, first_row=0):
    """float32. A quarter of the numeric columns are skewed, a quarter few-valued, and a seventh have gaps."""
    if shape.density:
        return _generate_sparse(shape, seed, first_row)
    if shape.one_hot:
        return _generate_one_hot(shape, seed, first_row)
    recipe = _Recipe(shape, xp, seed)
    X, y = xp.empty((shape.rows, shape.columns), xp.float32), xp.empty(shape.rows, xp.float32)
    step = max(1, (HOST_CHUNK_CELLS if xp is np else DEVICE_CHUNK_CELLS) // shape.columns)

    def fill(start):
        stop = min(start + step, shape.rows)
        X[start:stop], y[start:stop] = recipe.rows(first_row + start, first_row + stop)

    map_in_threads(fill, range(0, shape.rows, step), thread_count(None) if xp is np else 1)
    return Table(X, y, shape.classes, tuple(range(len(shape.levels))))


class _Recipe:
    def __init__(self, shape, xp, seed):
        random = np.random.default_rng(seed)
        self.shape, self.xp = shape, xp
        self.n_outputs = shape.classes if shape.classes > 2 else 1
        self.keys = xp.asarray(random.integers(2**32, size=shape.columns + self.n_outputs, dtype=np.uint32))
        informative = len(shape.levels) + random.permutation(shape.columns - len(shape.levels))
        self.informative = xp.asarray(informative[:INFORMATIVE_COLUMNS])
        size = (self.n_outputs, len(self.informative))
        self.slopes, self.pairs = (self.floats(random.normal(size=size) * 3 / size[1] ** 0.5) for _ in "ab")
        self.frequencies = self.floats(random.uniform(0.5, 2.5, size[1]))
        self.effects = [self.floats(random.normal(0, 0.6, (self.n_outputs, count))) for count in shape.levels]
        self.flag_cuts = self.floats(random.uniform(0.3, 2.5, shape.flags))

    def floats(self, values):
        return self.xp.asarray(values.astype(np.float32))

    def rows(self, start, stop):
        xp, shape = self.xp, self.shape
        bits = mix(mix(xp.arange(start, stop, dtype=xp.uint32))[:, None] + self.keys)
        uniform = ((bits >> 9).astype(xp.float32) + 0.5) * 2.0**-23
        bell = 0.55 * xp.log(uniform / (1 - uniform))  # Logistic, with a variance of 1.
        X, noise = bell[:, : shape.columns], bell[:, shape.columns :]
        first, last = len(shape.levels), shape.columns - shape.flags
        X[:, last:] = X[:, last:] > self.flag_cuts
        X[:, first + 2 : last : 4] = xp.rint(2 * X[:, first + 2 : last : 4]) / 2

        causes = X[:, self.informative]
        waves = xp.sin(causes * self.frequencies)
        products = waves * xp.tanh(xp.roll(causes, 1, axis=1))
        scores = 1.8 * noise
        for output in range(self.n_outputs):
            scores[:, output] += (waves * self.slopes[output] + products * self.pairs[output]).sum(axis=1)
        for column, count in enumerate(shape.levels):
            codes = (count * uniform[:, column] ** 2).astype(xp.int32)
            X[:, column] = codes
            scores += self.effects[column][:, codes].T

        X[:, first + 1 : last : 4] = xp.exp(X[:, first + 1 : last : 4])
        gappy = slice(first + 3, last, 7)
        X[:, gappy] = xp.where((bits[:, gappy] & 15) == 0, xp.float32("nan"), X[:, gappy])
        return X, _targets(scores, shape.classes)


def _targets(scores, classes):
    return scores.argmax(axis=1) if classes > 2 else scores[:, 0] > 0 if classes else scores[:, 0]


def _generate_one_hot(shape, seed, first_row):
    sizes = shape.one_hot
    coded = shape._replace(columns=shape.columns - sum(sizes) + len(sizes), levels=sizes, one_hot=())
    X, y, classes, _ = generate(coded, np, seed, first_row)
    spread = [X[:, [column]] == np.arange(size) for column, size in enumerate(sizes)]
    return Table(np.hstack([X[:, len(sizes) :], *spread], dtype=np.float32), y, classes)


def _generate_sparse(shape, seed, first_row):
    """Like counts of words: the first columns are common and the last are rare."""
    from scipy import sparse

    n_outputs = shape.classes if shape.classes > 2 else 1
    slopes = np.random.default_rng(seed).normal(size=(shape.columns, n_outputs))
    random = np.random.default_rng([seed, first_row + 1])
    per_row = max(1, round(shape.density * shape.columns))
    stored = shape.rows * per_row
    columns = (shape.columns * random.random(stored) ** 3).astype(np.int32)
    values = random.exponential(size=stored).astype(np.float32)
    X = sparse.csr_matrix((values, columns, np.arange(0, stored + 1, per_row)), (shape.rows, shape.columns))
    X.sum_duplicates()
    scores = X @ slopes + random.logistic(size=(shape.rows, n_outputs))
    return Table(X, _targets(scores, shape.classes).astype(np.float32), shape.classes)


def data_folder():
    """The folder of real tables, or None."""
    folder = Path(os.environ.get("GPUGBDT_DATA", "absent"))
    return folder if (folder / "catalog.json").exists() else None


def read_table(name, numeric_only=False):
    """A real table as float32, with its categories as codes or left out."""
    import pandas as pd

    path = data_folder() / name
    entry = next(e for e in json.loads(path.with_name("catalog.json").read_text()) if e["name"] == path.name)
    frame = pd.read_parquet(path.with_suffix(".parquet"))
    y, classes = frame.pop("target").to_numpy(), 0
    if entry["task"] in ("binary", "multiclass"):
        labels, y = np.unique(y, return_inverse=True)
        classes = len(labels)
    categories = entry.get("categorical_columns", [])
    if numeric_only:
        frame, categories = frame.drop(columns=categories), []
    for column in categories:
        codes = pd.factorize(frame[column])[0]
        frame[column] = np.where(codes < 0, np.nan, codes)
    X = np.ascontiguousarray(frame.to_numpy(np.float32))
    return Table(X, y.astype(np.float32), classes, tuple(map(frame.columns.get_loc, categories)))


def split(table, seed):
    """Four fifths of the rows to train on, and the rest to test on."""
    order = np.random.default_rng(seed).permutation(len(table.y))
    return table.take(order[len(order) // 5 :]), table.take(order[: len(order) // 5])
