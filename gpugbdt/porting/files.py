"""Telling other libraries' model files apart by their first bytes."""

import os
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


def advice_on(kind: ForeignFile) -> str:
    remedy = {
        ForeignFile.CATBOOST: "which cannot be imported. Fit anew",
        ForeignFile.PICKLE: "which runs code when it is opened. If you trust it, open it with joblib.load",
    }.get(kind, "which gpugbdt.import_model opens")
    return f"it is {kind}, {remedy}"


def advice_on_file(path: str | os.PathLike[str]) -> str | None:
    with open(path, "rb") as file:
        kind = foreign_file(file.read(HEAD_BYTES))
    return kind and advice_on(kind)
