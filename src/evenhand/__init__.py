"""evenhand: fairness audits of models and decisions.

Each public name loads on first use, so a parity test never pays for Prefect or scikit-learn.
"""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

from evenhand.errors import EvenhandError, RefusedError

if TYPE_CHECKING:
    from evenhand.api import audit, check, parity_table
    from evenhand.fairness_test.model_fairness import model_fairness
    from evenhand.fairness_test.result import FairnessTest
    from evenhand.flows.connection import run
    from evenhand.modeling.scales import score_scales
    from evenhand.modeling.thresholds import fit_rule
    from evenhand.pipeline.result import AuditResult, RunResult
    from evenhand.readers.options import ReadOptions
    from evenhand.rules.rule import Rule
    from evenhand.statistics.improvement import Improvement, improvement

__all__ = [
    "AuditResult",
    "EvenhandError",
    "FairnessTest",
    "Improvement",
    "ReadOptions",
    "RefusedError",
    "Rule",
    "RunResult",
    "audit",
    "check",
    "fit_rule",
    "improvement",
    "model_fairness",
    "parity_table",
    "run",
    "score_scales",
]
__version__ = "0.3.0"

_HOMES = {
    "AuditResult": "evenhand.pipeline.result",
    "FairnessTest": "evenhand.fairness_test.result",
    "Improvement": "evenhand.statistics.improvement",
    "ReadOptions": "evenhand.readers.options",
    "Rule": "evenhand.rules.rule",
    "RunResult": "evenhand.pipeline.result",
    "audit": "evenhand.api",
    "check": "evenhand.api",
    "fit_rule": "evenhand.modeling.thresholds",
    "improvement": "evenhand.statistics.improvement",
    "model_fairness": "evenhand.fairness_test.model_fairness",
    "parity_table": "evenhand.api",
    "run": "evenhand.flows.connection",
    "score_scales": "evenhand.modeling.scales",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
    with warnings.catch_warnings():  # Libraries add filters as they load.
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
