"""Every library at equal settings, behind one interface.

`fit` goes from the raw table to the finished model. `predict` gives values, the probability of class 1,
or the probabilities of many classes.
"""

import tempfile
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpugbdt.arrays import to_host
from gpugbdt.threads import thread_count

OURS = "gpugbdt"


class Settings(NamedTuple):
    trees: int
    depth: int | None
    leaves: int | None = None
    """Grows best-first."""
    rate: float = 0.1
    bins: int = 256
    reg_lambda: float = 1.0
    min_child_weight: float = 1.0
    category_smoothing: float = 10.0
    subsample: float = 1.0
    sampling_method: str = "uniform"
    """Only ours reads it."""
    colsample_bytree: float = 1.0
    max_features: float = 1.0
    device: str = "cpu"
    threads: int = thread_count(None)

    def for_hessian(self, share):
        """The same steps from a library whose hessians are this share of ours."""
        names = ("rate", "reg_lambda", "min_child_weight")
        return self._replace(**{name: share * getattr(self, name) for name in names})


class Library:
    name: str
    module: str
    predicts_on_gpu = True
    only_predicts = False
    """Whether it has a `load`, which takes XGBoost's model."""

    def obstacle(self, table, settings):
        """Why it cannot train on this table at these settings, or None."""
        return None

    @property
    def version(self):
        return getattr(import_module(self.module), "__version__", "this checkout")


class Estimator(Library):
    def predict(self, model, X):
        if not hasattr(model, "predict_proba"):
            return model.predict(X)
        probabilities = model.predict_proba(X)
        return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities


class Gpugbdt(Estimator):
    name = module = OURS

    def fit(self, table, settings):
        from gpugbdt import GBDTClassifier, GBDTRegressor

        return (GBDTClassifier if table.classes else GBDTRegressor)(
            n_estimators=settings.trees,
            learning_rate=settings.rate,
            max_depth=settings.depth,
            max_leaf_nodes=settings.leaves,
            max_bin=settings.bins,
            min_samples_split=2,
            min_samples_leaf=1,
            reg_lambda=settings.reg_lambda,
            reg_alpha=0.0,
            gamma=0.0,
            min_child_weight=settings.min_child_weight,
            max_delta_step=0.0,
            category_smoothing=settings.category_smoothing,
            subsample=settings.subsample,
            sampling_method=settings.sampling_method,
            colsample_bytree=settings.colsample_bytree,
            max_features=settings.max_features,
            random_state=0,
            derived_features=False,
            categorical_features=list(table.categorical) or None,
            device=settings.device,
            n_jobs=settings.threads,
        ).fit(table.X, table.y)


class XGBoost(Library):
    name, module = "XGBoost", "xgboost"

    def fit(self, table, settings):
        import xgboost

        types = ["c" if column in table.categorical else "q" for column in range(table.X.shape[1])]
        matrix = xgboost.QuantileDMatrix(
            table.X,
            table.y,
            max_bin=settings.bins,
            nthread=settings.threads,
            feature_types=types if table.categorical else None,
            enable_categorical=bool(table.categorical),
        )
        parameters = {
            "objective": {0: "reg:squarederror", 2: "binary:logistic"}.get(table.classes, "multi:softprob"),
            "tree_method": "hist",
            "learning_rate": settings.rate,
            "max_depth": settings.depth or 0,
            "max_leaves": settings.leaves or 0,
            "grow_policy": "lossguide" if settings.leaves else "depthwise",
            "max_bin": settings.bins,
            "reg_lambda": settings.reg_lambda,
            "reg_alpha": 0.0,
            "gamma": 0.0,
            "min_child_weight": settings.min_child_weight,
            "max_delta_step": 0.0,
            "subsample": settings.subsample,
            "colsample_bytree": settings.colsample_bytree,
            "colsample_bynode": settings.max_features,
            "seed": 0,
            "device": settings.device,
            "nthread": settings.threads,
        }
        if table.classes > 2:
            parameters["num_class"] = table.classes
        return xgboost.train(parameters, matrix, settings.trees)

    def predict(self, model, X):
        return model.inplace_predict(X)


class NvForest(XGBoost):
    """It only predicts, so it is given XGBoost's model. It has never been run."""

    name, module = "nvForest", "nvforest"
    only_predicts = True

    def load(self, model, X, settings):
        """Tuned for batches like X."""
        import nvforest

        with tempfile.TemporaryDirectory() as folder:
            model.save_model(path := Path(folder) / "model.ubj")
            forest = nvforest.load_model(path, device="gpu" if settings.device == "cuda" else "cpu")
        return forest.optimize(batch_size=len(X))

    def predict(self, model, X):
        values = getattr(model, "predict_proba", model.predict)(X).reshape(len(X), -1)
        return values[:, -1] if values.shape[1] <= 2 else values


class OneDal(XGBoost):
    """It only predicts, so it is given XGBoost's model."""

    name, module = "oneDAL", "daal4py"
    only_predicts = True

    @property
    def version(self):
        return metadata.version("scikit-learn-intelex")

    def obstacle(self, table, settings):
        if sparse.issparse(table.X):
            return "takes no sparse input"
        return "has no categorical splits" if table.categorical else None

    def load(self, model, X, settings):
        import daal4py

        daal4py.daalinit(settings.threads)
        return daal4py.mb.convert_model(model)

    def predict(self, model, X):
        if model.is_regressor_:
            return model.predict(X)
        probabilities = model.predict_proba(X)
        return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities


class Bonsai(Library):
    """It has no categorical splits, and reads a category's code as a number. It has run only on a CPU."""

    name = module = "bonsai"
    predicts_on_gpu = False

    def obstacle(self, table, settings):
        if sparse.issparse(table.X):
            return "takes no sparse input"
        if table.categorical:
            return "has no categorical splits"
        return "does not sample columns by node" if settings.max_features < 1 else None

    def fit(self, table, settings):
        import bonsai

        grower = "leafwise" if settings.leaves else "depthwise"
        if table.classes > 2:
            settings = settings.for_hessian(0.5)
        parameters = {
            "dispatch.objective_name": {0: "mse", 2: "logloss"}.get(table.classes, "softmax"),
            "dispatch.grower_name": f"cuda_{grower}" if settings.device == "cuda" else grower,
            "dispatch.sampler_name": "bernoulli" if settings.subsample < 1 else "all_rows",
            "booster.n_iters": settings.trees,
            "booster.learning_rate": settings.rate,
            "bin_mapper.max_bin": settings.bins - 1,
            "tree.max_depth": settings.depth or settings.leaves,
            "tree.max_leaves": settings.leaves or 2**settings.depth,
            "tree.min_data_in_leaf": 1,
            "tree.min_child_hess": settings.min_child_weight,
            "tree.lambda_l2": settings.reg_lambda,
            "tree.feature_fraction": settings.colsample_bytree * settings.max_features,
            "sampler.subsample": settings.subsample,
            "parallel.n_threads": settings.threads,
        }
        if table.classes > 2:
            parameters["objective.n_classes"] = table.classes
        # Its estimators would copy a table on the GPU to the host first.
        return bonsai.train(parameters, _float32(table.X), _float32(table.y)), table.classes

    def predict(self, model, X):
        (booster, classes), X = model, to_host(_float32(X))
        return booster.predict_proba(X) if classes > 2 else booster.predict(X)


def _float32(values):
    if hasattr(values, "iloc"):
        values = values.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
        values = values.to_numpy()
    return values.astype(np.float32, order="C", copy=False)


class LightGBM(Library):
    """Also its fork Falcata, which keeps its interface."""

    predicts_on_gpu = False

    def __init__(self, name, module, **parameters):
        self.name, self.module, self.parameters = name, module, parameters

    def fit(self, table, settings):
        library = import_module(self.module)
        if table.classes > 2:
            settings = settings.for_hessian(table.classes / (table.classes - 1) / 2)
        parameters = {
            "objective": {0: "regression", 2: "binary"}.get(table.classes, "multiclass"),
            "num_class": table.classes if table.classes > 2 else 1,
            "learning_rate": settings.rate,
            "max_depth": settings.depth or -1,
            "num_leaves": settings.leaves or 2**settings.depth,
            "max_bin": settings.bins - 1,  # 255 is the most that it stores in a byte.
            "min_data_in_leaf": 1,
            "lambda_l2": settings.reg_lambda,
            "lambda_l1": 0.0,
            "min_gain_to_split": 0.0,
            "min_sum_hessian_in_leaf": settings.min_child_weight,
            "max_delta_step": 0.0,
            "cat_smooth": settings.category_smoothing,
            "bagging_fraction": settings.subsample,
            "bagging_freq": int(settings.subsample < 1),
            "feature_fraction": settings.colsample_bytree,
            "feature_fraction_bynode": settings.max_features,
            "seed": 0,
            "device_type": settings.device,
            "num_threads": settings.threads,
            "verbosity": -1,
            **self.parameters,
        }
        dataset = library.Dataset(table.X, to_host(table.y), categorical_feature=list(table.categorical))
        return library.train(parameters, dataset, settings.trees)

    def predict(self, model, X):
        return model.predict(X if sparse.issparse(X) else to_host(X), num_threads=model.params["num_threads"])


class ScikitLearn(Estimator):
    name, module = "scikit-learn", "sklearn"

    def obstacle(self, table, settings):
        if sparse.issparse(table.X):
            return "takes no sparse input"
        if min(settings.subsample, settings.colsample_bytree) < 1:
            return "does not sample rows, or columns by tree"
        if settings.bins > 256:
            return "takes at most 256 bins"
        if any(len(np.unique(table.X[:, column])) > 255 for column in table.categorical):
            return "takes at most 255 levels"
        return None

    def fit(self, table, settings):
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        if table.classes > 2:
            settings = settings.for_hessian(0.5)
        # It has no min_child_weight, and takes its threads from OpenMP.
        return (HistGradientBoostingClassifier if table.classes else HistGradientBoostingRegressor)(
            max_iter=settings.trees,
            learning_rate=settings.rate,
            max_depth=settings.depth,
            max_leaf_nodes=settings.leaves,
            max_bins=settings.bins - 1,
            min_samples_leaf=1,
            l2_regularization=settings.reg_lambda,
            max_features=settings.max_features,
            categorical_features=list(table.categorical) or None,
            early_stopping=False,
            random_state=0,
        ).fit(table.X, table.y)


CPU_LIBRARIES = (
    Gpugbdt(),
    XGBoost(),
    LightGBM("LightGBM", "lightgbm"),
    LightGBM("LightGBM quantized", "lightgbm", use_quantized_grad=True),
    ScikitLearn(),
    Bonsai(),
    OneDal(),
)
GPU_LIBRARIES = (
    Gpugbdt(),
    XGBoost(),
    LightGBM("Falcata stochastic", "falcata", quant_mode="stochastic"),
    LightGBM("Falcata fixedpoint", "falcata", quant_mode="fixedpoint"),
    Bonsai(),
    NvForest(),
)


def installed(libraries, modules=None):
    """Those of the given modules, or all, that can be imported. The others are named."""
    libraries = [library for library in libraries if modules is None or library.module in modules]
    for library in libraries:
        if find_spec(library.module) is None:
            print(f"{library.name} is not installed, and is left out.", flush=True)
    return [library for library in libraries if find_spec(library.module)]


def held_out_loss(library, model, test):
    """Mean squared error, or log loss."""
    predictions, y = to_host(library.predict(model, test.X)).astype(np.float64), to_host(test.y)
    if not test.classes:
        return float(np.mean((predictions - y) ** 2))
    if test.classes == 2:
        predictions = np.column_stack([1 - predictions, predictions])
    return float(-np.mean(np.log(np.maximum(predictions[np.arange(len(y)), y.astype(int)], 1e-15))))
