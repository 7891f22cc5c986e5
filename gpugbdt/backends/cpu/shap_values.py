def shap_values(forest, block, interactions, n_threads):
    raise NotImplementedError
