def shap_values(forest, block, interactions, runtime):
    raise NotImplementedError
