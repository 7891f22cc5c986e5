"""A fitted model as other tools' models. Each function imports its tool only when it is called."""

from gpugbdt.export.columns import encode, encoded_names
from gpugbdt.export.onnx_graph import to_onnx
from gpugbdt.export.shap_objects import to_explanation, to_shap
from gpugbdt.export.treelite_model import to_treelite
from gpugbdt.export.xgboost_json import to_xgboost

__all__ = ["encode", "encoded_names", "to_explanation", "to_onnx", "to_shap", "to_treelite", "to_xgboost"]
