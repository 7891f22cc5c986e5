"""Small fits that between them launch every kernel, for a sanitizer to watch: on the GPU if there is one.

With --races they run in the emulator, which looks for races in shared memory.
"""

import re
import sys

import numpy as np
from scipy import sparse

from emulator import EmulatedRuntime
from emulator.tracer import TracingRuntime
from gpugbdt import GBDTClassifier, GBDTRanker, GBDTRegressor
from gpugbdt.arithmetic import fixed_point
from gpugbdt.backends import selection
from gpugbdt.backends.cuda.source import KERNEL_FOLDER
from gpugbdt.binning import passes
from gpugbdt.estimators import fitted


def fit_everything():
    random = np.random.default_rng(0)
    X = random.normal(size=(2500, 35)).astype(np.float32)
    X[:, 0], X[::9, 1] = random.integers(300, size=len(X)), np.nan
    y = X[:, 2] * X[:, 3] + X[:, 0] % 3
    few = {"device": "cuda", "n_estimators": 2, "max_depth": 3}
    labels = np.digitize(y, [0, 1])

    GBDTRegressor(**few).fit(X, y, eval_set=[(X[:99], y[:99])]).predict(X)
    GBDTRegressor(**few, categorical_features=[0], min_samples_leaf=9).fit(X[:, :4], y)
    fixed_point.MIN_NARROW_ROWS = 0
    model = GBDTClassifier(**few, subsample=0.7, categorical_features=[0]).fit(X, labels)
    model.apply(X.astype(np.float64))
    model.shap_values(X[:70])
    model.shap_interactions(X[:5])
    GBDTClassifier(**few, max_leaf_nodes=5, max_bin=1000, min_samples_leaf=9).fit(X[:, :4], y > 1)
    stored = sparse.csr_matrix(np.where(X > 1, X, 0))
    GBDTRegressor(**few, loss="poisson").fit(stored, np.abs(y)).predict(stored)
    GBDTRegressor(**few, loss="quantile", quantile=[0.2, 0.8]).fit(X[:, :4], y)
    GBDTRegressor(**few, loss="huber", subsample=0.5).fit(X[:, :4], y)
    GBDTRanker(**few).fit(X[:, :4], labels, qid=np.arange(len(X)) // 40)


def main():
    if "--races" in sys.argv or selection.count_gpus() == 0:
        emulator = TracingRuntime() if "--races" in sys.argv else EmulatedRuntime()
        selection.open_gpu = lambda number: emulator
    runtime, launched = selection.open_gpu(None), set()
    launch = runtime.launch
    runtime.launch = lambda name, *rest: (launched.add(name.rpartition(".")[2]), launch(name, *rest))
    fitted.MIN_GPU_ROWS = 0
    # The survey finds the ends of columns only in a table that outgrows the sample.
    passes.MIN_SAMPLE_ROWS, passes.SAMPLE_ROWS_PER_BIN = 1024, 4
    fit_everything()
    text = "".join(path.read_text() for path in KERNEL_FOLDER.glob("*.cu"))
    unused = set(re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", text)) - launched
    assert not unused, f"never launched: {sorted(unused)}"
    print("every kernel ran")


if __name__ == "__main__":
    main()
