"""Telling other libraries' model files apart by their first bytes."""

import re
from enum import StrEnum

HEAD_BYTES = 256

BINARY_OBJECTIVE = re.compile(rb"\0{7}([a-z]+:[a-z]+)[\x04-\x08]\0{7}(?:gbtree|dart|gblinear)")
"""XGBoost's old binary format has no mark, but names the objective and the booster after its header."""


class ForeignFile(StrEnum):
    XGBOOST = "an XGBoost model"
    XGBOOST_BINARY = "an XGBoost model in its old binary format"
    LIGHTGBM = "a LightGBM model"
    CATBOOST = "a CatBoost model"
    PICKLE = "a pickle"


_STARTS = {
    ForeignFile.XGBOOST: rb'\s*\{\s*"(learner|Config)"|\{L\0{7}[\x06\x07](learner|Config)',
    ForeignFile.LIGHTGBM: rb"tree\r?\nversion=",
    ForeignFile.CATBOOST: rb'CBM1|\s*\{\s*"(ctr_data|features_info)"',
    ForeignFile.PICKLE: rb"\x80[\x02-\x05][\x95c\]}(]",
}


def foreign_file(head: bytes) -> ForeignFile | None:
    if BINARY_OBJECTIVE.search(head[:HEAD_BYTES]):
        return ForeignFile.XGBOOST_BINARY
    return next((kind for kind, start in _STARTS.items() if re.match(start, head)), None)
