def shap_values(forest, block, interactions):
    raise NotImplementedError
