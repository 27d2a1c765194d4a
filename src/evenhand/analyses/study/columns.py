"""The columns of the study's tables. Those of `scores` and `grid` depend on the audit file."""

from typing import Any

import pandas as pd

FIGURES = dict.fromkeys(["parity", "selection_rate", "accuracy", "balanced_accuracy"], "float64")
TABLES: dict[str, dict[str, str]] = {
    "scores": {},
    "reliability": {
        "scale": "str",
        **dict.fromkeys(["items", "n"], "int64"),
        "alpha": "float64",
        **dict.fromkeys(["suspect_items", "reason"], "str"),
    },
    "grid": {},
    "tree": {
        "node": "int64",
        "parent": "Int64",
        **dict.fromkeys(["side", "question"], "str"),
        "n": "int64",
        "share_positive": "float64",
        "people": "int64",
    },
    "trained_on": {"id_hash": "UInt64", "day": "datetime64[ms]"},
    "repeats": {
        **dict.fromkeys(["protocol", "method"], "str"),
        "repeat": "int64",
        **dict.fromkeys(["measure", "group"], "str"),
        **dict.fromkeys(["before", "after"], "float64"),
        "reason": "str",
    },
    "improvement": {
        **dict.fromkeys(["protocol", "method", "measure", "group"], "str"),
        **dict.fromkeys(["before", "after", "percent_improvement"], "float64"),
        "improved": "boolean",
        "t": "float64",
        "df": "Int64",
        "p_value": "float64",
        "p_corrected": "float64",
        "reason": "str",
    },
    "changes": {
        **dict.fromkeys(["method", "group"], "str"),
        **dict.fromkeys(["n", "gained", "lost", "group_size", "people"], "int64"),
    },
    "methods": {"method": "str", **FIGURES},
    "alternatives": {
        **dict.fromkeys(["method", "setting"], "str"),
        **FIGURES,
        **dict.fromkeys(["auc", "agreement"], "float64"),
        "chosen": "bool",
        "threshold": "float64",
        "reason": "str",
    },
    "proxies": {"feature": "str", "proxy_auc": "float64"},
}


def typed(rows: Any, name: str) -> pd.DataFrame:
    """A frame, or a list of records, with the columns and types of the table of that name."""
    return pd.DataFrame(rows, columns=list(TABLES[name])).astype(TABLES[name])
