"""Other libraries' words, and ours for each. The errors and docs/migrating.md are both written from these.

A row of `PARAMETERS`, `LOSSES` or `METRICS` has a cell for each of `LIBRARIES`. Names are parted by spaces.
"""

LIBRARIES = ("XGBoost", "LightGBM", "scikit-learn", "CatBoost")

PARAMETERS = {
    "loss": ("objective", "objective", "loss", "loss_function objective"),
    "effort": ("", "", "", ""),
    "n_estimators": (
        "n_estimators num_boost_round",
        "n_estimators num_iterations",
        "max_iter n_estimators",
        "iterations",
    ),
    "learning_rate": ("learning_rate eta", "learning_rate", "learning_rate", "learning_rate"),
    "base_score": ("base_score", "boost_from_average", "init", "boost_from_average"),
    "warm_start": ("xgb_model", "init_model", "warm_start", "init_model"),
    "max_depth": ("max_depth", "max_depth", "max_depth", "depth"),
    "max_leaf_nodes": ("max_leaves grow_policy", "num_leaves", "max_leaf_nodes", "max_leaves grow_policy"),
    "min_samples_split": ("", "", "min_samples_split", "min_data_in_leaf"),
    "min_samples_leaf": ("", "min_child_samples min_data_in_leaf", "min_samples_leaf", ""),
    "max_bin": ("max_bin", "max_bin", "max_bins", "border_count"),
    "multi_strategy": ("multi_strategy", "", "", ""),
    "reg_lambda": ("reg_lambda lambda", "reg_lambda lambda_l2", "l2_regularization", "l2_leaf_reg"),
    "reg_alpha": ("reg_alpha alpha", "reg_alpha lambda_l1", "", ""),
    "gamma": ("gamma min_split_loss", "min_split_gain min_gain_to_split", "min_impurity_decrease", ""),
    "min_child_weight": (
        "min_child_weight",
        "min_child_weight min_sum_hessian_in_leaf",
        "min_weight_fraction_leaf",
        "",
    ),
    "max_delta_step": ("max_delta_step", "max_delta_step", "", ""),
    "category_smoothing": ("", "cat_smooth", "", ""),
    "subsample": ("subsample", "subsample bagging_fraction", "subsample", "subsample"),
    "sampling_method": ("sampling_method", "data_sample_strategy", "", "bootstrap_type"),
    "colsample_bytree": ("colsample_bytree", "colsample_bytree feature_fraction", "", ""),
    "max_features": ("colsample_bynode", "feature_fraction_bynode", "max_features", "rsm"),
    "splitter": ("", "extra_trees", "", "random_strength"),
    "random_state": ("random_state seed", "random_state seed", "random_state", "random_seed"),
    "categorical_features": (
        "feature_types enable_categorical",
        "categorical_feature",
        "categorical_features",
        "cat_features",
    ),
    "offset_column": ("", "", "", ""),
    "monotone_constraints": (
        "monotone_constraints",
        "monotone_constraints",
        "monotonic_cst",
        "monotone_constraints",
    ),
    "interaction_constraints": ("interaction_constraints", "interaction_constraints", "interaction_cst", ""),
    "derived_features": ("", "", "", "simple_ctr combinations_ctr max_ctr_complexity"),
    "class_weight": (
        "scale_pos_weight",
        "class_weight scale_pos_weight is_unbalance",
        "class_weight",
        "class_weights auto_class_weights",
    ),
    "quantile": ("quantile_alpha", "alpha", "quantile alpha", ""),
    "tweedie_power": ("tweedie_variance_power", "tweedie_variance_power", "", ""),
    "cv": ("nfold folds", "nfold folds", "", "fold_count has_time"),
    "eval_metric": (
        "eval_metric custom_metric",
        "eval_metric metric feval",
        "scoring",
        "eval_metric custom_metric",
    ),
    "early_stopping_rounds": (
        "early_stopping_rounds",
        "early_stopping_round",
        "n_iter_no_change early_stopping",
        "early_stopping_rounds od_wait",
    ),
    "validation_fraction": ("", "", "validation_fraction", "eval_fraction"),
    "callbacks": ("callbacks", "callbacks", "monitor", "callbacks"),
    "verbose": (
        "verbose verbosity verbose_eval",
        "verbosity",
        "verbose",
        "verbose silent logging_level metric_period",
    ),
    "device": ("device gpu_id", "device_type gpu_device_id", "", "task_type devices"),
    "n_jobs": ("n_jobs nthread", "n_jobs num_threads", "", "thread_count"),
}

CONVERSIONS = {
    "xgb_model init_model": (
        "Start from `gpugbdt.import_model(earlier)`, or from our own estimator, and count its rounds in "
        "`n_estimators`."
    ),
    "boost_from_average init": "The start is the best constant unless a number is given.",
    "grow_policy": "Trees grow best-first if that is given, and else level by level. None is symmetric.",
    "border_count": "Add 1.",
    "min_impurity_decrease": "Multiply by the total weight of the rows.",
    "min_weight_fraction_leaf": "Multiply by the total weight of the rows, under squared error.",
    "colsample_bynode feature_fraction_bynode rsm": "Write a fraction as a float: `1` is a single column.",
    "data_sample_strategy bootstrap_type": "GOSS and MVS are `'gradient_based'`, and the rest `'uniform'`.",
    "extra_trees random_strength": "`splitter='random'` draws one threshold for each column and node.",
    "feature_types enable_categorical": (
        "Text and categorical columns are always categories. List only the others."
    ),
    "simple_ctr combinations_ctr max_ctr_complexity": (
        "`'statistics'` gives target statistics of categories, and `'pairs'` those of two together."
    ),
    "scale_pos_weight": "A weight `w` is `{1: w}`, with your positive label as the key.",
    "is_unbalance auto_class_weights": "Write `class_weight='balanced'`.",
    "class_weights": "Give a dict from labels to weights.",
    "has_time": "For rows in time, give `cv=TimeSeriesSplit()`.",
    "early_stopping": "Give the rounds to wait, or leave it out for no early stopping.",
    "verbosity verbose_eval silent logging_level": (
        "`True` or `False` for a progress bar, or the number of rounds between lines of a log."
    ),
    "gpu_id device_type gpu_device_id task_type devices": (
        "`'cpu'`, `'cuda'` or `'cuda:N'`. A GPU is used by default if there is one."
    ),
}
"""For the parameters whose value does not carry over as it is."""

NO_COUNTERPART = {
    "booster boosting boosting_type num_parallel_tree linear_tree": (
        "There is no DART, ordered boosting, random forest or linear model. In place of GOSS, give "
        "`sampling_method='gradient_based'`."
    ),
    "tree_method subsample_for_bin min_data_in_bin feature_border_type": (
        "Splits always come from histograms. A column whose distinct values fit in `max_bin` gets every "
        "exact split."
    ),
    "colsample_bylevel feature_weights": "Use `max_features`. Columns are drawn with equal chances.",
    "subsample_freq bagging_freq bagging_temperature": ("`subsample` draws rows for every tree."),
    "top_rate other_rate mvs_reg": "With `sampling_method='gradient_based'`, `subsample` is the whole share.",
    "bagging_seed feature_fraction_seed": "`random_state` seeds every draw.",
    "max_cat_to_onehot max_cat_threshold cat_l2 min_data_per_group one_hot_max_size": (
        "`category_smoothing` is the one control of splits on categories."
    ),
    "missing zero_as_missing use_missing nan_mode": (
        "Each split learns a way for NaN. Replace any other marker with NaN first."
    ),
    "text_features embedding_features": (
        "Turn those columns into numbers first, as in a scikit-learn pipeline."
    ),
    "ignored_features feature_name feature_names": "Choose and name the columns in the frame.",
    "importance_type": "It is the argument of `importances(kind)`.",
    "ccp_alpha": "`gamma` is the nearest.",
    "tol od_type od_pval first_metric_only use_best_model": (
        "Early stopping follows the last metric, counts any improvement, and keeps the best round."
    ),
    "num_class classes_count class_names use_label_encoder": (
        "Classes are found from `y`, whose labels need no encoding."
    ),
    "save_snapshot snapshot_file snapshot_interval plot log_cout log_cerr": (
        "A function in `callbacks` can save, draw or print after any round."
    ),
    "criterion validate_parameters deterministic force_col_wise force_row_wise predictor "
    "allow_writing_files train_dir free_raw_data reference ref": "Leave it out.",
}

FIT_ARGUMENTS = {
    "base_margin init_score baseline": (
        "Use `offset`, or put it in `X` and give the constructor `offset_column`. It adds to the fitted "
        "constant, and `predict` needs one too."
    ),
    "weight": "Use `sample_weight`.",
    "data": "Use `X`.",
    "label": "Use `y`.",
    "group": "Use `qid`, an id for each row: `np.repeat(np.arange(len(group)), group)`.",
    "group_id": "Use `qid`.",
    "group_weight": "Use `sample_weight`, the same throughout a query.",
    "evals valid_sets eval_X eval_y X_val y_val": "Use `eval_set=[(X_valid, y_valid)]`.",
    "sample_weight_eval_set eval_sample_weight sample_weight_val": (
        "Use `eval_set=[Dataset(X_valid, y_valid, sample_weight=w)]`."
    ),
    "base_margin_eval_set eval_init_score": "Use `eval_set=[Dataset(X_valid, y_valid, offset=o)]`.",
    "eval_group eval_qid": "Use `eval_set=[Dataset(X_valid, y_valid, qid=q)]`.",
    "eval_class_weight": "The constructor's `class_weight` weighs eval sets too.",
    "eval_names valid_names": "They are called `'validation_0'`, `'validation_1'` and so on.",
    "eval_at": "Give the constructor `eval_metric='ndcg@k'`.",
}

LOSSES = {
    "squared_error": (
        "reg:squarederror reg:linear",
        "regression regression_l2 l2 mse",
        "squared_error",
        "RMSE MultiRMSE",
    ),
    "absolute_error": ("reg:absoluteerror", "regression_l1 l1 mae", "absolute_error", "MAE"),
    "huber": ("reg:pseudohubererror", "huber", "huber", "Huber"),
    "quantile": ("reg:quantileerror", "quantile", "quantile", "Quantile MultiQuantile"),
    "poisson": ("count:poisson", "poisson", "poisson", "Poisson"),
    "gamma": ("reg:gamma", "gamma", "gamma", ""),
    "tweedie": ("reg:tweedie", "tweedie", "", "Tweedie"),
    "normal": ("", "", "", "RMSEWithUncertainty"),
    "log_loss": (
        "binary:logistic binary:logitraw multi:softprob multi:softmax reg:logistic",
        "binary multiclass cross_entropy",
        "log_loss",
        "Logloss MultiClass MultiLogloss CrossEntropy",
    ),
    "exponential": ("", "", "exponential", ""),
    "adaboost": ("", "", "AdaBoostClassifier", ""),
    "lambdarank": ("rank:ndcg rank:pairwise", "lambdarank rank_xendcg", "", "LambdaMart YetiRank"),
    "cox": ("survival:cox", "", "", "Cox"),
    "aft": ("survival:aft", "", "", "SurvivalAft"),
}

METRICS = {
    "rmse": ("rmse", "rmse l2 mse", "neg_root_mean_squared_error neg_mean_squared_error", "RMSE"),
    "mae": ("mae", "mae l1", "neg_mean_absolute_error", "MAE"),
    "mape": ("mape", "mape mean_absolute_percentage_error", "neg_mean_absolute_percentage_error", "MAPE"),
    "huber": ("mphe", "huber", "", "Huber"),
    "quantile": ("quantile", "quantile", "", "Quantile"),
    "poisson": ("poisson-nloglik", "poisson", "neg_mean_poisson_deviance", "Poisson"),
    "gamma": ("gamma-deviance gamma-nloglik", "gamma gamma_deviance", "neg_mean_gamma_deviance", ""),
    "tweedie": ("tweedie-nloglik", "tweedie", "", "Tweedie"),
    "log_loss": (
        "logloss mlogloss",
        "binary_logloss multi_logloss cross_entropy",
        "neg_log_loss",
        "Logloss MultiClass",
    ),
    "accuracy": ("error merror", "binary_error multi_error", "accuracy", "Accuracy"),
    "brier": ("", "", "neg_brier_score", "BrierScore"),
    "f1": ("", "", "f1 f1_macro", "F1"),
    "auc": ("auc", "auc", "roc_auc", "AUC"),
    "average_precision": ("aucpr", "average_precision", "average_precision", "PRAUC"),
    "ndcg": ("ndcg", "ndcg", "", "NDCG"),
    "cox": ("cox-nloglik", "", "", "Cox"),
    "aft": ("aft-nloglik", "", "", "SurvivalAft"),
}

CALLBACKS = {
    "EarlyStopping early_stopping": "Give the constructor `early_stopping_rounds`.",
    "EvaluationMonitor log_evaluation": (
        "Give the constructor `verbose=True` for a bar, or `verbose=50` for a line every 50 rounds."
    ),
    "record_evaluation": "Read `evals_result_` after the fit.",
    "TrainingCheckPoint": "Give a function that calls `progress.estimator().save(path)`.",
    "LearningRateScheduler reset_parameter": (
        "Fit in stages, with `warm_start=True` and a `learning_rate` for each."
    ),
}

DATA_OBJECTS = {
    "DMatrix QuantileDMatrix Dataset Pool": (
        "Pass the table and `y` themselves, or `gpugbdt.Dataset(X, y)`, which is binned once."
    ),
}

LIGHTGBM_ALIASES = {
    "objective": "application objective_type",
    "num_iterations": "n_iter nrounds num_tree num_trees num_round num_rounds num_iteration",
    "learning_rate": "shrinkage_rate",
    "num_leaves": "max_leaf num_leaf",
    "min_child_samples": "min_data min_data_per_leaf",
    "min_sum_hessian_in_leaf": "min_hessian min_sum_hessian min_sum_hessian_per_leaf",
    "max_delta_step": "max_leaf_output max_tree_output",
    "lambda_l1": "l1_regularization",
    "bagging_fraction": "bagging sub_row",
    "feature_fraction": "sub_feature",
    "feature_fraction_bynode": "sub_feature_bynode",
    "extra_trees": "extra_tree",
    "categorical_feature": "cat_column cat_feature categorical_column",
    "monotone_constraints": "mc monotone_constraint",
    "is_unbalance": "unbalance unbalanced_sets",
    "metric": "metrics metric_types",
    "num_threads": "nthreads num_thread",
    "num_class": "num_classes",
}
"""LightGBM's rarer spellings of names above. The errors know them, and the page leaves them out."""
